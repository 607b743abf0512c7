//! The command that replays a run.

use std::fmt::Display;

/// The name of the test that this thread runs, if it runs one.
pub(super) fn test_name() -> Option<String> {
    std::thread::current().name().filter(|&name| name != "main").map(String::from)
}

/// Call this on the thread that started the search.
pub(super) fn replay(run: impl Display) -> String {
    let program = std::env::current_exe().unwrap_or_default();
    let is_cargo_test = program.parent().is_some_and(|folder| folder.ends_with("deps"));
    let words: Vec<String> = match test_name().filter(|_| is_cargo_test) {
        // Through Cargo, so that it can be run again after each edit. Cargo does not say which features are on, and
        // without the right ones it would find no such test, and pass.
        Some(test) => {
            let package = std::env::var("CARGO_PKG_NAME");
            let start = ["cargo", "test"].into_iter().chain(package.iter().flat_map(|name| ["-p", name]));
            start.chain(["--all-features", "--", "--exact", "--include-ignored", &test]).map(String::from).collect()
        }
        None => std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect(),
    };
    format!("ZOOKERNEL_SEED={run} {}", shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default())
}
