//! Timing that every benchmark shares. Rows are `name`, `value` and `unit`, with tabs between, as the peers print them.
//!
//! A benchmark takes `--quick` for a smoke test, and any other words as filters on the rows' names.

#![allow(dead_code, reason = "each benchmark uses a part")]

use std::sync::LazyLock;
use std::time::{Duration, Instant};

static ARGUMENTS: LazyLock<Vec<String>> = LazyLock::new(|| std::env::args().skip(1).collect());

pub(crate) fn is_quick() -> bool {
    ARGUMENTS.iter().any(|argument| argument == "--quick")
}

/// Whether the command line selects the row called `name`.
pub(crate) fn is_wanted(name: &str) -> bool {
    let mut filters = ARGUMENTS.iter().filter(|argument| !argument.starts_with("--")).peekable();
    filters.peek().is_none() || filters.any(|filter| name.contains(filter.as_str()))
}

pub(crate) fn row(name: &str, value: f64, unit: &str) {
    println!("{name}\t{value:.1}\t{unit}");
}

/// The head of a Markdown table of shapes.
pub(crate) fn shape_header(columns: &[impl std::borrow::Borrow<str>]) {
    println!("| Shape | Sizes | ns for each | {} |", columns.join(" | "));
    println!("|---|--:|---|{}", "--:|".repeat(columns.len()));
}

/// A row of that table. A cell is the cost of one unit at `size` and at ten times that.
pub(crate) fn shape_row(name: &str, size: usize, unit: &str, cells: impl IntoIterator<Item = (f64, f64)>) {
    let cells: Vec<_> = cells.into_iter().map(|(small, large)| format!("{small:.0} / {large:.0}")).collect();
    println!("| `{name}` | {size} / {} | {unit} | {} |", size * 10, cells.join(" | "));
}

/// The processor time that this thread spends in `body`.
pub(crate) fn cpu(body: impl FnOnce()) -> Duration {
    let start = cpu_time::ThreadTime::now();
    body();
    start.elapsed()
}

pub(crate) fn wall(body: impl FnOnce()) -> Duration {
    let start = Instant::now();
    body();
    start.elapsed()
}

/// Repeats `round`, which returns how long its timed part took, and prints the median for each of its `operations`.
pub(crate) fn measure(name: &str, operations: usize, round: impl FnMut() -> Duration) {
    if is_wanted(name) {
        row(name, median(round).as_nanos() as f64 / operations as f64, "ns/op");
    }
}

/// The median of a second's worth of rounds, once the first third have warmed the caches.
pub(crate) fn median(mut round: impl FnMut() -> Duration) -> Duration {
    let (span, at_least) = if is_quick() { (Duration::from_millis(150), 3) } else { (Duration::from_secs(1), 9) };
    let (start, mut samples) = (Instant::now(), Vec::new());
    while samples.len() < at_least || start.elapsed() < span {
        samples.push(round());
    }
    let mut warm = samples.split_off(samples.len() / 3);
    warm.sort();
    warm[warm.len() / 2]
}

/// This process's resident memory in bytes, on Linux.
pub(crate) fn resident_bytes() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").expect("memory is measured through /proc");
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).expect("a VmRSS line");
    line.trim_end_matches("kB").trim().parse::<f64>().expect("a number of kilobytes") * 1024.0
}
