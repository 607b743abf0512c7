//! The ways in which coroutines differ from processes, and what the simulator does about each.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use zookernel::CreateMode::Ephemeral;
use zookernel::recipes::Lock;
use zookernel::sim::{FailureKind, FaultKind};
use zookernel::{Channel, Error};

use crate::support::*;

#[test]
fn a_crash_runs_no_drop_until_the_verdict_is_in() {
    let (runs, drops) = (AtomicU32::new(0), Arc::new(AtomicU32::new(0)));
    calm(20).threads(1).check(|sim| {
        assert_eq!(runs.fetch_add(1, Relaxed), drops.load(Relaxed), "each earlier run was unwound in the end");
        let (before, counter) = (drops.load(Relaxed), drops.clone());
        sim.process("victim").without_restart().spawn(move |session| {
            let _witness = OnDrop(|| _ = counter.fetch_add(1, Relaxed));
            let _guard = Lock::new(&session, "/job").acquire()?;
            sim.inject("victim", FaultKind::Crash);
            unreachable!("it has crashed")
        });
        sim.process("heir").after(SECOND).spawn(move |session| {
            let guard = Lock::new(&session, "/job").acquire()?;
            assert!(sim.now() >= TIMEOUT, "the lock was released before its session could time out");
            guard.release()
        });
        sim.run()?;
        assert_eq!(drops.load(Relaxed), before);
        Ok(())
    });
}

#[test]
fn a_drop_that_blocks_does_not_stop_the_teardown() {
    let finished = Arc::new(AtomicU32::new(0));
    calm(1).check(|sim| {
        let finished = finished.clone();
        sim.process("server").daemon().spawn(move |session| {
            let _farewell = OnDrop(|| {
                session.sleep(TIMEOUT);
                drop(session.get("/"));
                drop(session.watcher().recv_timeout(SECOND));
                finished.fetch_add(1, Relaxed);
            });
            Channel::<()>::new().recv(&session)
        });
        sim.run()
    });
    assert!(finished.load(Relaxed) > 0);
}

#[test]
fn a_drop_that_unwraps_its_delete_survives_the_teardown_of_a_crashed_process() {
    let deleted = Arc::new(AtomicU32::new(0));
    calm(20).check(|sim| {
        let deleted = deleted.clone();
        sim.at(SECOND, "victim", FaultKind::Crash);
        sim.process("victim").without_restart().spawn(move |session| {
            session.create("/mine", b"", Ephemeral)?;
            let _tidy = OnDrop(|| {
                session.delete("/mine", ANY).unwrap();
                deleted.fetch_add(1, Relaxed);
            });
            session.sleep(TIMEOUT);
            unreachable!("it has crashed")
        });
        sim.run()?;
        assert!(sim.tree().exists("/mine").is_none(), "its session has timed out");
        Ok(())
    });
    assert!(deleted.load(Relaxed) >= 20);
}

#[test]
fn a_drop_that_aborts_the_teardown_names_its_seed_first() {
    if is_child() {
        return calm(1).seeds(41..42).check(|sim| {
            sim.process("server").daemon().spawn(|session| {
                let _reckless = OnDrop(|| drop(session.get("/never-made").unwrap()));
                Channel::<()>::new().recv(&session)
            });
            sim.run()
        });
    }
    let (status, output) = finish(child().current_dir(env!("CARGO_TARGET_TMPDIR")));
    assert!(!status.success());
    assert_has(output, &["seed 41 panicked while unwinding", file!(), "/never-made"]);
}

#[test]
fn one_process_unwinding_does_not_look_like_a_panic_to_another() {
    calm(50).check(|sim| {
        sim.spawn("unwinder", |session| {
            let caught = catch_unwind(AssertUnwindSafe(|| {
                let _chatty = OnDrop(|| (0..20).for_each(|_| drop(session.exists("/"))));
                std::panic::resume_unwind(Box::new(()))
            }));
            assert!(caught.is_err());
            Ok(())
        });
        sim.spawn("bystander", |session| {
            let mutex = Mutex::new(());
            for _ in 0..20 {
                let guard = mutex.lock().expect("nothing has poisoned it");
                session.exists("/")?;
                assert!(!std::thread::panicking());
                drop(guard);
            }
            Ok(())
        });
        sim.run()
    });
}

#[test]
fn a_drop_that_retries_for_ever_is_abandoned_and_later_seeds_get_a_clean_thread() {
    let summary = calm(12).threads(1).explore(|sim| {
        assert!(!std::thread::panicking());
        sim.process("stubborn").daemon().spawn(|session| {
            let _retrier = OnDrop(|| while session.get("/never-made").is_err() {});
            Channel::<()>::new().recv(&session)
        });
        sim.run()
    });
    assert_eq!(summary.unwrap().seeds(), 12);
}

#[test]
fn a_panic_is_reported_though_a_drop_on_its_way_out_never_ends() {
    let failure = fails(calm(1), FailureKind::Panic, |sim| {
        sim.spawn("stubborn", |session| {
            let _waiter = OnDrop(|| drop(Channel::<()>::new().recv(&session)));
            panic!("the first cause")
        });
        sim.run()
    });
    assert_has(failure.message(), &["stubborn panicked", "the first cause"]);
}

#[test]
fn a_loop_that_catches_every_unwinding_is_abandoned() {
    let summary = calm(3).explore(|sim| {
        sim.process("supervisor").daemon().spawn(|session| {
            loop {
                drop(catch_unwind(AssertUnwindSafe(|| session.sleep(SECOND))));
            }
        });
        sim.run()
    });
    assert_eq!(summary.unwrap().seeds(), 3);
}

#[test]
fn a_std_mutex_held_across_a_call_is_named_by_the_watchdog() {
    let holding_line = line!() + 7;
    if is_child() {
        return calm(1).watchdog(SECOND).check(|sim| {
            let mutex = Arc::new(Mutex::new(()));
            let rival = mutex.clone();
            sim.spawn("holder", move |session| {
                let _held = mutex.lock();
                session.sleep(TIMEOUT);
                Ok(())
            });
            sim.process("blocked").after(MS * 100).spawn(move |session| {
                session.exists("/")?;
                drop(rival.lock());
                Ok(())
            });
            sim.run()
        });
    }
    let (status, output) = finish(&mut child());
    assert_eq!(status.code(), Some(101));
    let holder = format!("holder is suspended in the call at {}:{holding_line}:", file!());
    let since = format!("since {}:{}:", file!(), holding_line + 4);
    assert_has(output, &["Seed 0 hangs: blocked", &since, &holder, "ZOOKERNEL_SEED=0 cargo test"]);
}

#[test]
fn a_process_has_a_stack_as_deep_as_a_threads_and_later_seeds_reuse_it() {
    const DEPTH_BYTES: usize = 1_800 << 10;
    fn descend(top: usize, bottom: &dyn Fn()) {
        let frame = std::hint::black_box([0_u8; 4_096]);
        if top.abs_diff(frame.as_ptr().addr()) < DEPTH_BYTES {
            descend(top, bottom)
        } else {
            bottom()
        }
        std::hint::black_box(&frame);
    }
    let tops = Arc::new(Mutex::new(BTreeSet::new()));
    let mappings = Mutex::new(Vec::new());
    calm(20).threads(1).check(|sim| {
        // It would take the place of a stack that had been freed.
        mappings.lock().unwrap().push(Vec::<u8>::with_capacity(2 << 20));
        let tops = tops.clone();
        sim.spawn("deep", move |session| {
            let top = std::ptr::from_ref(&session).addr();
            tops.lock().unwrap().insert(top);
            descend(top, &|| session.sleep(MS));
            Ok(())
        });
        sim.run()
    });
    assert_eq!(tops.lock().unwrap().len(), 1);
}

#[test]
fn a_crossbeam_receiver_is_refused_since_it_would_block_every_process() {
    let failure = fails(calm(1), FailureKind::Error, |sim| {
        sim.spawn("selector", |session| session.watcher().receiver().map(drop));
        sim.run()
    });
    assert_has(failure.message(), &["selector", "would block the simulator"]);
}

#[test]
fn a_session_that_leaves_its_run_or_its_thread_gives_an_error() {
    let escaped = Mutex::new(Vec::new());
    calm(2).threads(1).check(|sim| {
        let session = sim.connect()?;
        let elsewhere = std::thread::scope(|scope| scope.spawn(|| session.exists("/")).join().unwrap());
        assert!(matches!(elsewhere, Err(Error::Misuse { .. })));
        let mut escaped = escaped.lock().unwrap();
        assert!(escaped.iter().all(|old: &zookernel::Session| old.exists("/").is_err()));
        escaped.push(session);
        Ok(())
    });
    assert_has(escaped.lock().unwrap()[0].get("/").unwrap_err(), &["a simulated run that has ended"]);
}
