//! Runs that cannot finish, and what their reports say.

use std::time::Duration;

use zookernel::Channel;
use zookernel::CreateMode::Ephemeral;
use zookernel::recipes::Lock;
use zookernel::sim::{FailureKind, FaultKind};

use crate::support::*;

fn here(line: u32) -> String {
    format!("at {}:{line}:", file!())
}

/// The line of a report that is about one task.
#[track_caller]
fn line_of<'a>(message: &'a str, name: &str) -> &'a str {
    let line = message.lines().find(|line| line.starts_with(&format!("  {name} ")));
    line.unwrap_or_else(|| panic!("{name} is not in:\n{message}"))
}

#[test]
fn a_deadlock_in_recipes_names_each_path_its_owner_and_the_users_own_line() {
    let line = line!() + 6;
    let failure = fails(calm(1), FailureKind::Deadlock, |sim| {
        for (name, first, second) in [("alice", "/fork", "/knife"), ("bob", "/knife", "/fork")] {
            sim.spawn(name, move |session| {
                let _held = Lock::new(&session, first).acquire()?;
                session.sleep(SECOND);
                Lock::new(&session, second).acquire()?.release()
            });
        }
        sim.run()
    });
    assert_has(line_of(failure.message(), "alice"), &["waits on /knife/", "(owned by bob)", &here(line)]);
    assert_has(line_of(failure.message(), "bob"), &["waits on /fork/", "(owned by alice)", &here(line)]);
}

#[test]
fn a_deadlock_says_what_each_kind_of_waiter_waits_for() {
    let failure = fails(calm(1), FailureKind::Deadlock, |sim| {
        sim.spawn("early", |session| {
            let watcher = session.watcher();
            watcher.exists("/late")?;
            watcher.children("/zookeeper")?;
            watcher.recv().map(drop)
        });
        sim.spawn("forgetful", |session| session.watcher().recv().map(drop));
        sim.spawn("parent", |session| session.spawn("reader", |task| Channel::<()>::new().recv(&task))?.join()?);
        for (name, kind) in [("frozen", FaultKind::Pause), ("dead", FaultKind::Crash), ("lost", FaultKind::Partition)] {
            sim.at(SECOND, name, kind.lasting(Duration::MAX));
            sim.spawn(name, |session| {
                session.sleep(2 * SECOND);
                session.exists("/").map(drop)
            });
        }
        sim.run()
    });
    assert_has(
        failure.message(),
        &[
            "early waits on /late (which does not exist) and the children of /zookeeper",
            "forgetful waits on a watcher that has no watch set",
            "parent waits for a task",
            "parent/reader waits for a message",
            "frozen is paused",
            "dead is down",
            "lost waits while it is cut off",
        ],
    );
}

#[test]
fn a_deadlock_of_a_crowd_lists_only_the_first() {
    let failure = fails(calm(1), FailureKind::Deadlock, |sim| {
        (0..100).for_each(|index| sim.spawn(&format!("p{index}"), |session| session.watcher().recv().map(drop)));
        sim.run()
    });
    assert_has(failure.message(), &["p0 waits", "and 80 more"]);
    assert!(failure.to_string().lines().count() < 100);
}

#[test]
fn a_livelock_names_the_path_that_is_polled_and_the_line() {
    let line = line!() + 3;
    let failure = fails(calm(1).max_steps(2_000), FailureKind::Livelock, |sim| {
        sim.spawn("poller", |session| {
            while session.exists("/ready")?.is_none() {}
            Ok(())
        });
        sim.spawn("napper", |session| {
            while session.create("/no/parent", b"", Ephemeral).is_err() {
                session.sleep(SECOND);
            }
            Ok(())
        });
        sim.run()
    });
    assert_has(failure.message(), &["after 2000 steps", "max_steps"]);
    assert_has(line_of(failure.message(), "poller"), &["exists /ready -> no", &here(line)]);
}

#[test]
fn a_loop_that_only_looks_at_the_clock_or_a_watcher_lets_the_others_run() {
    calm(3).check(|sim| {
        sim.spawn("spinner", |session| {
            let watcher = session.watcher();
            if watcher.exists("/flag")?.is_none() {
                while watcher.try_recv()?.is_none() {}
            }
            while session.now() < 10 * MS {}
            Ok(())
        });
        sim.process("setter").after(2 * MS).keep_session().spawn(|on| on.create("/flag", b"", Ephemeral).map(drop));
        sim.run()
    });
}

#[test]
fn a_process_that_never_stops_being_restarted_is_a_livelock() {
    let failure = fails(calm(1), FailureKind::Livelock, |sim| {
        let storage = sim.fenced("storage");
        storage.write(2_000_000, 0)?;
        sim.process("stale").expect_losses().spawn(move |_| storage.write(1_000_000, 0));
        sim.run()
    });
    assert_has(failure.message(), &["stale was restarted 1000 times", "the grant at storage has been lost"]);
}
