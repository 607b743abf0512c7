//! Processes, their tasks, their time and their supervisor.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Mutex;

use zookernel::CreateMode::{Ephemeral, Persistent, PersistentSequential};
use zookernel::sim::{Call, FailureKind, FaultKind, Sim};
use zookernel::{Channel, Error, Kernel, Result, SessionOptions};

use crate::support::*;

#[test]
fn a_process_is_restarted_on_a_new_session_after_a_crash_or_an_error_that_a_fault_explains() {
    let summary = calm(10).explore(|sim| {
        let ([lives, seen], storage) = (shared(), sim.fenced("storage"));
        sim.spawn("worker", move |session| {
            lives.borrow_mut().push((sim.life(), session.id()));
            match sim.life() {
                0 => sim.inject("worker", FaultKind::Crash),
                1 => sim.inject("worker", FaultKind::LostRequest),
                2 => sim.inject("worker", FaultKind::Disconnect.lasting(TIMEOUT)),
                3 => {
                    sim.inject("worker", FaultKind::Expiry);
                    session.sleep(SECOND);
                }
                4 => storage.write(1_001, 0).and(storage.write(1_000, 0))?,
                5 => {
                    sim.inject("worker", FaultKind::Partition.lasting(TIMEOUT));
                    let error = session.successor().unwrap_err();
                    assert!(matches!(error, Error::Unreachable { .. }), "a real ensemble would not say: {error}");
                    return Err(error);
                }
                _ => {}
            }
            session.exists("/").map(drop)
        });
        sim.run()?;
        let (lives, sessions): (Vec<_>, BTreeSet<_>) = seen.take().into_iter().unzip();
        assert_eq!((lives, sessions.len()), (vec![0, 1, 2, 3, 4, 5, 6], 7));
        Ok(())
    });
    assert_eq!(summary.unwrap().restarts(), 60);
}

#[test]
fn a_process_without_restart_stays_down_and_counts_as_finished() {
    for fault in [FaultKind::Crash, FaultKind::LostRequest] {
        let summary = calm(5).explore(|sim| {
            sim.on(Call::create(), "once", fault);
            sim.process("once").without_restart().spawn(|session| session.create("/done", b"", Persistent).map(drop));
            sim.run()?;
            assert!(sim.tree().exists("/done").is_none());
            Ok(())
        });
        assert_eq!(summary.unwrap().restarts(), 0);
    }
}

#[test]
fn any_other_error_or_a_panic_fails_the_seed_with_its_message() {
    let failure = fails(calm(1), FailureKind::Error, |sim| {
        sim.spawn("reader", |session| session.get("/missing").map(drop));
        sim.run()
    });
    assert_eq!(failure.message(), "reader returned an error: /missing does not exist");

    fails(calm(1), FailureKind::Error, |sim| {
        sim.spawn("saver", |_| {
            Err(Error::Io { kind: std::io::ErrorKind::StorageFull, cause: "the disk is full".into() })
        });
        sim.run()
    });

    let line = line!() + 3;
    let failure = fails(calm(1), FailureKind::Panic, |sim| {
        sim.spawn("parent", |session| {
            session.spawn("helper", |_| panic!("{} went wrong", 42))?;
            Channel::<()>::new().recv(&session)
        });
        sim.run()
    });
    assert_has(failure.message(), &[&format!("parent/helper panicked at {}:{line}:", file!()), "42 went wrong"]);

    let failure = fails(calm(1), FailureKind::Panic, |_| std::panic::resume_unwind(Box::new("passed on")));
    assert_has(failure.message(), &["the scenario panicked", "passed on"]);
}

#[derive(Debug, thiserror::Error)]
enum OwnError {
    #[error("cannot save")]
    Saving(#[source] Error),
    #[error(transparent)]
    Plain(Error),
    #[error("the books do not balance")]
    Unbalanced,
}

#[test]
fn an_own_error_type_restarts_the_process_if_it_wraps_a_fault_in_any_way() {
    type Wrap = fn(Error) -> Box<dyn std::error::Error>;
    let wraps: [Wrap; 4] = [
        |error| error.into(),
        |error| OwnError::Saving(error).into(),
        |error| OwnError::Plain(error).into(),
        |error| std::io::Error::other(OwnError::Saving(error)).into(),
    ];
    let faults = [FaultKind::LostReply.into(), FaultKind::Disconnect.lasting(TIMEOUT), FaultKind::Expiry.into()];
    for (wrap, fault) in wraps.into_iter().flat_map(|wrap| faults.map(|fault| (wrap, fault))) {
        let summary = calm(1).explore(|sim| {
            sim.at(SECOND, "worker", fault);
            sim.process("worker").spawn_fallible(move |session| {
                session.sleep(2 * SECOND);
                session.exists("/").map(drop).map_err(wrap)
            });
            sim.run()
        });
        assert_eq!(summary.unwrap().restarts(), 1);
    }
}

#[test]
fn an_own_error_that_no_fault_explains_fails_the_seed_with_its_causes() {
    let message_of = |body: fn(zookernel::Session) -> Result<(), OwnError>| {
        let failure = fails(calm(1), FailureKind::Error, |sim| {
            sim.process("clerk").spawn_fallible(body);
            sim.run()
        });
        failure.message().strip_prefix("clerk returned an error: ").unwrap().to_owned()
    };
    assert_eq!(message_of(|_| Err(OwnError::Unbalanced)), "the books do not balance");
    assert_eq!(message_of(|on| on.get("/a").map(drop).map_err(OwnError::Saving)), "cannot save: /a does not exist");
    assert_eq!(message_of(|on| on.get("/a").map(drop).map_err(OwnError::Plain)), "/a does not exist");
}

#[test]
fn a_run_does_not_wait_for_a_daemon_but_lets_it_hear_the_last_change() {
    calm(50).check(|sim| {
        let [heard, seen] = shared();
        sim.process("listener").daemon().spawn(move |session| {
            let watcher = session.watcher();
            watcher.watch_persistent("/news")?;
            loop {
                let event = watcher.recv()?;
                heard.borrow_mut().push(event.to_string());
            }
        });
        sim.process("busy").daemon().spawn(|session| {
            loop {
                session.sleep(SECOND);
            }
        });
        sim.process("author").after(SECOND).spawn(|session| session.create("/news", b"", Ephemeral).map(drop));
        sim.run()?;
        assert_eq!(seen.take(), ["Created /news", "Deleted /news"]);
        Ok(())
    });
}

#[test]
fn a_run_waits_for_a_daemon_that_is_kept_from_opening_its_session() {
    for kind in [FaultKind::Partition, FaultKind::QuorumLoss] {
        calm(5).check(|sim| {
            sim.process("member").daemon().keep_session().spawn(|on| on.create("/member", b"", Ephemeral).map(drop));
            sim.at(std::time::Duration::ZERO, "member", kind.lasting(TIMEOUT));
            sim.process("brief").without_faults().spawn(|_| Ok(()));
            sim.run()?;
            assert!(sim.now() >= TIMEOUT && sim.tree().exists("/member").is_some());
            Ok(())
        });
    }
}

#[test]
fn a_kept_session_shows_the_node_that_closing_would_hide() {
    calm(5).check(|sim| {
        sim.spawn("closes", |session| session.create("/hidden", b"", Ephemeral).map(drop));
        sim.process("keeps").keep_session().spawn(|session| session.create("/orphan", b"", Ephemeral).map(drop));
        sim.run()?;
        assert_eq!(sim.tree().children("/"), ["orphan", "zookeeper"]);
        Ok(())
    });
}

#[test]
fn a_crash_freezes_the_tasks_of_its_process_too() {
    calm(10).check(|sim| {
        plant(sim, &["/ticks"])?;
        sim.at(MS * 3_500, "parent", FaultKind::Crash);
        let ticks = Channel::new();
        let sender = ticks.clone();
        sim.process("parent").without_restart().spawn(move |session| {
            let sender = sender.clone();
            let ticker = session.spawn("ticker", move |session| {
                while sender.send(()).is_ok() {
                    session.sleep(SECOND);
                }
            });
            ticker?.join()
        });
        sim.run()?;
        assert_eq!(std::iter::from_fn(|| ticks.try_recv().unwrap()).count(), 4);
        Ok(())
    });
}

#[test]
fn processes_talk_over_channels_and_a_century_of_waiting_takes_a_few_steps() {
    const CENTURY: std::time::Duration = std::time::Duration::from_secs(100 * 365 * 86_400);
    let summary = calm(1).explore(|sim| {
        let (post, letterbox) = (Channel::new(), Channel::new());
        let (to, from) = (post.clone(), letterbox.clone());
        sim.spawn("sender", move |session| {
            session.sleep(CENTURY);
            to.send("late")
        });
        sim.spawn("receiver", move |session| {
            assert_eq!(post.recv_timeout(&session, TIMEOUT)?, None);
            assert!((TIMEOUT..TIMEOUT + SECOND).contains(&session.now()));
            from.send(post.recv(&session)?)
        });
        sim.run()?;
        assert!(sim.now() >= CENTURY);
        assert_eq!(letterbox.try_recv()?, Some("late"));
        Ok(())
    });
    assert!(summary.unwrap().steps() < 20);
}

#[test]
fn concurrent_requests_arrive_in_every_order() {
    let orders = Mutex::new(BTreeSet::new());
    calm(100).check(|sim| {
        for name in ["a", "b", "c"] {
            sim.spawn(name, move |session| session.create(&format!("/{name}"), b"", Persistent).map(drop));
        }
        sim.run()?;
        let mut names = ["a", "b", "c"];
        names.sort_by_key(|name| sim.tree().exists(&format!("/{name}")).unwrap().czxid);
        orders.lock().unwrap().insert(names);
        Ok(())
    });
    assert_eq!(orders.into_inner().unwrap().len(), 6);
}

#[test]
fn some_seeds_starve_a_process_for_longer_than_fair_chance_would() {
    calm(300).check(|sim| {
        let (starved, steps) = (sim.sometimes("one takes 40 steps before the other starts"), Rc::new(Cell::new(0)));
        let taken = steps.clone();
        sim.spawn("hare", move |session| {
            (0..40).try_for_each(|_| session.exists("/").map(|_| steps.update(|n| n + 1)))
        });
        sim.spawn("tortoise", move |_| {
            starved.observe(taken.get() == 40);
            Ok(())
        });
        sim.run()
    });
}

#[test]
fn children_are_listed_in_every_order() {
    let orders = Mutex::new(BTreeSet::new());
    calm(100).check(|sim| {
        plant(sim, &["/p", "/p/a", "/p/b", "/p/c"])?;
        orders.lock().unwrap().insert(sim.connect()?.children("/p")?.iter().collect::<String>());
        Ok(())
    });
    assert_eq!(Vec::from_iter(orders.into_inner().unwrap()), ["abc", "acb", "bac", "bca", "cab", "cba"]);
}

#[test]
fn set_up_final_checks_and_sheltered_processes_meet_no_fault() {
    let fill = |session: &zookernel::Session| {
        (0..10).for_each(|_| _ = session.create("/n-", b"", PersistentSequential).unwrap());
        Ok(())
    };
    let summary = stormy(200).explore(|sim| {
        let own = sim.connect()?;
        fill(&own)?;
        sim.process("operator").without_faults().spawn(move |session| fill(&session));
        sim.spawn("exposed", |session| (0..10).try_for_each(|_| session.exists("/").map(drop)));
        sim.run()?;
        fill(&own)?;
        assert_eq!(own.children("/")?.len(), 31);
        Ok(())
    });
    assert!(summary.unwrap().faults(FaultKind::QuorumLoss) > 0);
}

#[test]
fn every_session_of_a_process_has_its_options() {
    calm(1).session_options(SessionOptions::new().timeout(5 * SECOND)).check(|sim| {
        let expect = move |timeout| {
            move |session: zookernel::Session| {
                assert_eq!([session.timeout(), sim.connect()?.timeout(), session.successor()?.timeout()], [timeout; 3]);
                Ok(())
            }
        };
        sim.spawn("usual", expect(5 * SECOND));
        sim.process("hasty").session_options(SessionOptions::new().timeout(SECOND)).spawn(expect(SECOND));
        sim.run()
    });
}

#[test]
fn a_scenario_can_run_in_phases_and_a_process_can_spawn_another() {
    let mark = |sim: Sim, path: &'static str| sim.spawn(path, move |on| on.create(path, b"", Persistent).map(drop));
    calm(5).check(|sim| {
        mark(sim, "/first");
        sim.run()?;
        sim.spawn("parent", move |_| {
            mark(sim, "/first/second");
            Ok(())
        });
        sim.run()?;
        assert!(sim.tree().exists("/first/second").is_some());
        Ok(())
    });
}

#[test]
fn every_seed_starts_from_its_own_copy_of_a_kernels_tree() -> Result<()> {
    let kernel = Kernel::new();
    let owner = kernel.connect()?;
    owner.create("/config", b"v1", Persistent)?;
    let leader = owner.create("/leader", b"", Ephemeral)?.stat;
    stormy(100).starting_from(&kernel).check(|sim| {
        assert_eq!(sim.connect()?.set("/config", b"v2", ANY)?.version, 1);
        assert_eq!(sim.tree().exists("/leader"), Some(leader));
        sim.spawn("successor", move |session| {
            let watcher = session.watcher();
            while watcher.exists("/leader")?.is_some() {
                watcher.recv()?;
            }
            assert!(sim.now() >= TIMEOUT);
            let own = session.create("/n-", b"", PersistentSequential)?.stat;
            assert!(own.czxid > leader.czxid && own.ctime >= leader.ctime);
            Ok(())
        });
        sim.run()
    });
    assert_eq!(owner.get("/config")?.0, b"v1");
    Ok(())
}

#[test]
fn a_scenario_that_is_set_up_wrongly_is_told_how() {
    let message_of = |scenario: fn(Sim) -> Result<()>| fails(calm(1), FailureKind::Misuse, scenario).to_string();
    let forgets_to_run = |sim: Sim| {
        sim.spawn("idle", |_| Ok(()));
        Ok(())
    };
    assert_has(message_of(forgets_to_run), &["without running idle", "Sim::run"]);
    let runs_inside = |sim: Sim| {
        sim.spawn("nested", move |_| sim.run());
        sim.run()
    };
    assert_has(message_of(runs_inside), &["nested called Sim::run"]);
    let aims_at_nobody = |sim: Sim| {
        sim.spawn("worker", |_| Ok(()));
        sim.inject("wroker", FaultKind::Crash);
        sim.run()
    };
    assert_has(message_of(aims_at_nobody), &["\"wroker\"", "no process has that name"]);
    let strikes_too_soon = |sim: Sim| {
        sim.spawn("worker", |_| Ok(()));
        sim.inject("worker", FaultKind::Crash);
        sim.run()
    };
    assert_has(message_of(strikes_too_soon), &["before worker has started"]);
}
