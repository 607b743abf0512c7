//! `log`.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use humantime::format_rfc3339_millis;
use log::{LevelFilter, Log, Metadata, Record};
use parking_lot::Mutex;

use super::ConsoleOptions;
use super::parse::{self, Failure};
use super::text::escape;

const KEPT_BYTES: usize = 64 << 10;
const DEFAULT_BYTES: usize = 2 << 10;

/// The process has one logger, and so one tail.
static TAIL: Mutex<Tail> = Mutex::new(Tail { bytes: VecDeque::new(), written: 0, modified: None });
static IS_KEPT: AtomicBool = AtomicBool::new(false);

struct Tail {
    bytes: VecDeque<u8>,
    written: u64,
    modified: Option<SystemTime>,
}

/// Wraps the program's logger, and keeps the last 64 KiB for the console's `log` command to show.
///
/// The console never installs a logger, since a process can do that only once. A program with none of its own installs
/// [`LogTail::alone`].
///
/// ```
/// # struct Mine;
/// # impl log::Log for Mine {
/// #     fn enabled(&self, _: &log::Metadata<'_>) -> bool { true }
/// #     fn log(&self, _: &log::Record<'_>) {}
/// #     fn flush(&self) {}
/// # }
/// # let my_logger = Mine;
/// log::set_boxed_logger(Box::new(zookernel::console::LogTail::new(my_logger)))?;
/// log::set_max_level(log::LevelFilter::Info);
/// # Ok::<(), log::SetLoggerError>(())
/// ```
pub struct LogTail(Option<Box<dyn Log>>);

impl LogTail {
    /// Every record is also passed on to `logger`.
    pub fn new(logger: impl Log + 'static) -> Self {
        IS_KEPT.store(true, Ordering::Relaxed);
        Self(Some(Box::new(logger)))
    }

    /// A logger that only keeps the tail.
    pub fn alone() -> Self {
        IS_KEPT.store(true, Ordering::Relaxed);
        Self(None)
    }
}

impl Log for LogTail {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.level() <= log::max_level()
    }

    fn log(&self, record: &Record<'_>) {
        let now = SystemTime::now();
        let line = escape(&format!("{} {:5} {}", format_rfc3339_millis(now), record.level(), record.args())) + "\n";
        let end = &line.as_bytes()[line.len().saturating_sub(KEPT_BYTES)..];
        let mut tail = TAIL.lock();
        let excess = (tail.bytes.len() + end.len()).saturating_sub(KEPT_BYTES);
        tail.bytes.drain(..excess);
        tail.bytes.extend(end);
        (tail.written, tail.modified) = (tail.written + line.len() as u64, Some(now));
        drop(tail);
        self.0.iter().filter(|logger| logger.enabled(record.metadata())).for_each(|logger| logger.log(record));
    }

    fn flush(&self) {
        self.0.iter().for_each(|logger| logger.flush());
    }
}

impl std::fmt::Debug for LogTail {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("LogTail").finish_non_exhaustive()
    }
}

pub(super) fn command(arguments: &str, options: &ConsoleOptions) -> Result<Vec<String>, Failure> {
    let word = parse::optional_word(arguments)?;
    let mut lines = match word.map(|word| (word, word.parse())) {
        None => show(DEFAULT_BYTES),
        Some((_, Ok(bytes))) => show(bytes),
        Some((word, Err(_))) => {
            let level = if word.eq_ignore_ascii_case("all") { Ok(LevelFilter::max()) } else { word.parse() };
            let mistake = format!("Illegal level {word}, must be one of: all trace debug info warn error off");
            let level = level.or(Err(Failure::Mistake(mistake)))?;
            options.allow_change(format_args!("log {word}"))?;
            log::set_max_level(level);
            Vec::new()
        }
    };
    lines.extend([format!("CURRENT LOG LEVEL:{}", log::max_level()), "CURRENT LOG APPENDER:console".into()]);
    Ok(lines)
}

fn show(bytes: usize) -> Vec<String> {
    if !IS_KEPT.load(Ordering::Relaxed) {
        return vec!["This program keeps no log to show. It can install zookernel::console::LogTail.".into()];
    }
    let tail = TAIL.lock();
    let end = tail.bytes.range(tail.bytes.len().saturating_sub(bytes)..).copied();
    let end: Vec<u8> = end.skip_while(|byte| byte & 0xc0 == 0x80).collect();
    let mut lines: Vec<String> = format!("content:{}", String::from_utf8_lossy(&end)).lines().map(Into::into).collect();
    let modified = tail.modified.map_or_else(|| "never".into(), |time| format_rfc3339_millis(time).to_string());
    lines.extend([format!("modified:{modified}"), format!("size:{}", tail.written)]);
    lines
}
