//! `zookernel serve`.

use std::error::Error;
use std::io::{self, Write};
use std::net::{SocketAddr, ToSocketAddrs};
use std::time::Duration;
use std::{panic, process, thread};

use clap::{Args, value_parser};
use log::LevelFilter;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use zookernel::KernelOptions;
use zookernel::console::{ConsoleOptions, LogTail};
use zookernel::server::ServerOptions;

use crate::directory::Storage;
use crate::logger::StderrLogger;

#[derive(Args)]
pub(crate) struct Serve {
    /// Where to listen. Port 0 picks a free one
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:2181", value_parser = resolve)]
    listen: SocketAddr,

    /// The unit of session timeouts, which are kept within 2 to 20 ticks
    #[arg(long, value_name = "N", default_value_t = 2_000)]
    #[arg(value_parser = value_parser!(u64).range(1..=ServerOptions::MAX_TICK.as_millis() as u64))]
    tick_ms: u64,

    /// The time between passes that delete empty containers and lapsed TTL nodes [default: 60000, or a tick if longer]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    reap_ms: Option<u64>,

    /// What to log to standard error: off, error, warn, info, debug or trace
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: LevelFilter,

    /// Open the telnet console here. It has no login. Port 0 picks a free one
    #[arg(long, value_name = "HOST:PORT", value_parser = resolve, help_heading = "Console")]
    console: Option<SocketAddr>,

    /// Let the console change things: write nodes, inject faults, take snapshots and set the log level
    #[arg(long, requires = "console", help_heading = "Console")]
    console_write: bool,

    /// Stop the clock, except when the console's faults.advance moves it
    #[arg(long, help_heading = "Console")]
    manual_clock: bool,

    #[command(flatten)]
    storage: Storage,
}

impl Serve {
    pub(crate) fn run(self) -> Result<(), Box<dyn Error>> {
        log::set_boxed_logger(Box::new(LogTail::new(StderrLogger::start()?)))?;
        log::set_max_level(self.log_level);
        exit_on_panic();
        // Before the first line, since whoever reads it may send a signal at once.
        let mut signals = Signals::new([SIGINT, SIGTERM])?;
        if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
            log::warn!("cannot raise the limit on open files: {error}");
        }

        let reap_interval = Duration::from_millis(self.reap_ms.unwrap_or(self.tick_ms.max(60_000)));
        let kernel =
            self.storage.open(KernelOptions::new().reap_interval(reap_interval).manual_clock(self.manual_clock))?;
        let server =
            ServerOptions::new().listen(self.listen).tick(Duration::from_millis(self.tick_ms)).start(&kernel)?;
        let start_console =
            |at| ConsoleOptions::new().listen(at).writable(self.console_write).server(&server).start(&kernel);
        let console = self.console.map(start_console).transpose()?;
        announce(&format!("listening on {}", server.address()));
        if !self.listen.ip().is_loopback() {
            log::warn!("anyone who can reach {} can open a session, and nothing is encrypted", server.address());
        }
        if let Some(console) = &console {
            announce(&format!("console on {}", console.address()));
            if !console.address().ip().is_loopback() {
                log::warn!("anyone who can reach {} can use the console, which has no login", console.address());
            }
        }
        if self.manual_clock && !self.console_write {
            log::warn!("nothing can move the clock without --console and --console-write");
        }

        // Only opening it again revives a kernel whose store has failed, so leave that to the supervisor.
        let (failures, waiting) = (kernel.failure_receiver(), signals.handle());
        thread::spawn(move || failures.recv().map(|_| waiting.close()));
        let signal = signals.forever().next();
        kernel.failure().map_or(Ok(()), Err)?;
        let name = if signal == Some(SIGINT) { "SIGINT" } else { "SIGTERM" };
        log::info!("stopping on {name}");
        Ok(())
    }
}

/// A server is still of use when nobody reads its output.
fn announce(line: &str) {
    drop(writeln!(io::stdout(), "{line}"));
}

/// A process whose server thread has died must not look alive to its supervisor.
fn exit_on_panic() {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        report(panic);
        process::exit(101);
    }));
}

/// A name such as `localhost` gives its IPv4 address if it has one, since that is what most clients try.
fn resolve(text: &str) -> Result<SocketAddr, String> {
    let found = text.trim().to_socket_addrs().map_err(|error| match error.kind() {
        io::ErrorKind::InvalidInput => "expected a host and a port from 0 to 65535, such as 127.0.0.1:2181".to_owned(),
        _ => error.to_string(),
    })?;
    found.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| "the host has no address".to_owned())
}
