//! Running a failure again, from code and from the environment.

use zookernel::sim::{Failure, FailureKind, FaultKind, Simulation};

use crate::support::*;

/// The timed lines of a report.
fn story(report: &str) -> Vec<&str> {
    let lines: Vec<_> = report.lines().filter(|line| line.contains(" ms  ")).collect();
    assert!(!lines.is_empty(), "{report}");
    lines
}

/// A failure that shrinking has changed, so that its shrunk run is more than a seed.
fn shrunk_failure() -> Failure {
    let next = |from: u64| Some(fails(stormy(1).seeds(from..from + 1_000), FailureKind::Deadlock, careless_lock));
    let failures = std::iter::successors(next(0), |failure| next(failure.seed() + 1));
    failures.take(20).find(|failure| failure.replay().contains("lost-reply")).expect("some run can be shrunk")
}

#[test]
fn a_seed_and_its_shrunk_run_each_replay_to_the_same_story() {
    let found = shrunk_failure();
    for run in [found.seed().to_string(), found.replay()] {
        let again = fails(stormy(1).replay(&run), FailureKind::Deadlock, careless_lock);
        assert_eq!((again.seed(), again.replay(), again.message()), (found.seed(), found.replay(), found.message()));
        assert_eq!(story(&again.to_string()), story(&found.to_string()));
    }
}

#[test]
fn the_variable_in_the_printed_command_replays_however_it_is_typed() {
    if is_child() {
        return Simulation::new().seeds(0..0).timeline_dir(env!("CARGO_TARGET_TMPDIR")).check(careless_lock);
    }
    let (_, found) = finish(child().env("ZOOKERNEL_SEEDS", format!("{0}..={0}", shrunk_failure().seed())));
    let command = found.lines().rfind(|line| line.starts_with("Replay it")).expect("a report has a command");
    let (run, rest) = command.split_once("ZOOKERNEL_SEED=").unwrap().1.split_once(' ').unwrap();
    assert_eq!(
        rest,
        format!(
            "cargo test -p zookernel --all-features -- --exact --include-ignored {}",
            std::thread::current().name().unwrap()
        )
    );
    let spaced = run.replace(':', " : ");
    for typed in [run, &format!("  {run}\r\n"), &run.to_uppercase(), &spaced, &format!("\u{feff}{run}")] {
        let (status, again) = finish(child().env("ZOOKERNEL_SEED", typed));
        assert!(!status.success());
        assert_eq!(story(&again), story(&found), "{typed:?}");
    }
}

#[test]
fn the_environment_sets_the_seeds_and_junk_in_it_is_refused_by_name() {
    if is_child() {
        Simulation::new().seeds(0..5).check(|_| Ok(()));
        return calm(9).check(|_| Ok(()));
    }
    let cases = [
        ("ZOOKERNEL_SEED", " \r\n", "5 seeds passed"),
        ("ZOOKERNEL_SEED", "1,000", "1 seed passed"),
        ("ZOOKERNEL_SEEDS", " 1_200\r\n", "1,200 seeds passed"),
        ("ZOOKERNEL_SEEDS", "10 .. 17", "7 seeds passed"),
        ("ZOOKERNEL_SEEDS", "10..=17", "8 seeds passed"),
        ("ZOOKERNEL_THREADS", "3 ", "5 seeds passed"),
    ];
    for (name, value, expected) in cases {
        assert_has(finish(child().env(name, value)).1, &[expected, "9 seeds passed"]);
    }
    let junk = [
        ("ZOOKERNEL_SEED", "banana", "ZOOKERNEL_SEED: \"banana\" is not a whole number"),
        ("ZOOKERNEL_SEED", "\x1b[2J", "\\u{1b}[2J"),
        ("ZOOKERNEL_SEEDS", "3,7", "ZOOKERNEL_SEEDS: \"3,7\" is not a whole number"),
        ("ZOOKERNEL_SEEDS", "9..2", "no seeds in 9..2"),
        ("ZOOKERNEL_THREADS", "-1", "ZOOKERNEL_THREADS: \"-1\""),
    ];
    for (name, value, expected) in junk {
        let (status, output) = finish(child().env(name, value));
        assert!(!status.success());
        assert_has(output, &[expected]);
    }
}

#[test]
fn a_run_that_cannot_be_read_is_refused_with_the_part_at_fault() {
    let cases = [
        ("", "\"\" is not a whole number"),
        ("18446744073709551616", "in range"),
        ("1:x", "\"x\""),
        ("1:0:1.2.crash", "\"1.2.crash\" is not a fault"),
        ("1:0:1.2.meteor.1.0", "\"meteor\" is not a kind of fault"),
    ];
    for (text, reason) in cases {
        assert_has(fails(stormy(1).replay(text), FailureKind::Misuse, careless_lock), &["cannot replay", reason]);
    }
}

#[test]
fn a_shrunk_run_of_some_other_scenario_never_breaks_the_simulator() {
    for (kind, point) in FaultKind::ALL.into_iter().flat_map(|kind| [2, 3].map(|point| (kind, point))) {
        let faults = [(0, 0, 0), (9, 1, 0), (1, 9, 5), (2, 0, 5), (3, 3, u64::MAX)];
        let faults = faults.map(|(process, victim, micros)| format!(":{process}.{point}.{kind}.{victim}.{micros}"));
        if let Err(failure) = stormy(1).replay(&format!("1:0{}", faults.concat())).explore(careless_lock) {
            assert_eq!(failure.kind(), FailureKind::Deadlock, "{failure}");
        }
    }
}
