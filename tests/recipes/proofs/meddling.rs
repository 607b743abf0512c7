//! An operator deletes and edits a recipe's nodes, and strangers leave theirs among them, while faults strike too.
//! Whatever happens is right or a clear error, and nobody hangs.

use std::time::Duration;

use zookernel::recipes::{
    Barrier, Cache, Config, Counter, DoubleBarrier, Group, Lock, Partitioner, Queue, Semaphore, ShareEvent, TwoPhase,
    Vote,
};
use zookernel::sim::Sim;
use zookernel::{CreateMode, Error, Result, Session, Version, ZnodePath};

use crate::scenarios::sharing::Holders;
use crate::scenarios::{MS, Shared, must_reach, nodes_under, run_until_quiet, search, work};

const PATH: &str = "/it";

fn meddle(sim: Sim) {
    sim.process("operator").without_faults().spawn(move |session| {
        for _ in 0..3 {
            session.sleep(Duration::from_micros(sim.random_below(4_000)));
            let nodes = nodes_under(sim.tree(), PATH);
            let Some((path, _)) = nodes.get(sim.random_below(nodes.len().max(1) as u64) as usize) else { continue };
            let stranger = ZnodePath::join(path, ["0", "notes-0000000001"][sim.random_below(2) as usize]);
            // The node may be gone by now, or be unable to have children.
            drop(match sim.random_below(4) {
                0 => session.set(path, b"edited", Version::ANY).map(drop),
                1 => session.create(&stranger, b"", CreateMode::Persistent).map(drop),
                _ => session.delete_recursive(path),
            });
        }
        Ok(())
    });
}

/// An error that says which node was tampered with is a fair outcome.
fn forgive(outcome: Result<()>) -> Result<()> {
    match outcome {
        Err(Error::Unexpected { .. } | Error::NotEmpty { .. }) => Ok(()),
        outcome => outcome,
    }
}

fn among(sim: Sim, names: &[&str], body: impl Fn(&Session) -> Result<()> + Clone + 'static) -> Result<()> {
    meddle(sim);
    for name in names {
        let body = body.clone();
        sim.process(name).expect_losses().keep_session().spawn(move |session| forgive(body(&session)));
    }
    sim.run()
}

#[test]
fn a_lock_or_semaphore_still_has_no_more_holders_than_it_may() {
    search().check(|sim| {
        let (holders, permits) = (Holders::default(), 1 + sim.seed() as usize % 2);
        let names = if sim.seed() % 8 == 0 { &["a", "b", "c", "d", "e", "f", "g"][..] } else { &["a", "b", "c"] };
        among(sim, names, move |session| {
            let guard = match permits {
                1 => Lock::new(session, PATH).acquire()?,
                _ => Semaphore::new(session, PATH, permits).acquire()?,
            };
            holders.add(sim, guard.path(), 1, permits);
            work(sim, session);
            guard.release()
        })
    });
}

#[test]
fn a_double_barrier_still_lets_members_through() {
    search().check(|sim| {
        let passes = Shared::new(0.into());
        for name in ["a", "b"] {
            let passes = passes.clone();
            sim.process(name).expect_losses().daemon().spawn(move |session| {
                while *passes.borrow() < 6 {
                    let pass = DoubleBarrier::new(&session, PATH, 2).enter().and_then(|inside| inside.leave());
                    *passes.borrow_mut() += usize::from(pass.is_ok());
                    forgive(pass)?;
                }
                Ok(())
            });
        }
        must_reach(sim, "members go through", move || *passes.borrow() >= 6);
        meddle(sim);
        sim.run()
    });
}

#[test]
fn a_queue_still_delivers_no_item_twice() {
    search().check(|sim| {
        let delivered: Shared<Vec<_>> = Shared::default();
        among(sim, &["a", "b"], move |session| {
            let queue = Queue::new(session, PATH).bounded(2);
            for _ in 0..2 {
                queue.put_timeout(&session.random().to_be_bytes(), 50 * MS)?;
                let Some(claim) = queue.claim_timeout(50 * MS)? else { continue };
                let item = claim.data().clone();
                claim.acknowledge()?;
                assert!(item == b"edited" || !delivered.borrow().contains(&item), "an item came twice");
                delivered.borrow_mut().push(item);
            }
            Ok(())
        })
    });
}

#[test]
fn records_and_their_followers_still_answer() {
    search().check(|sim| {
        among(sim, &["a", "b"], move |session| match sim.seed() % 4 {
            0 => (0..3).try_for_each(|_| Counter::new(session, PATH).add(1).map(|sum| assert!(sum > 0))),
            1 => Config::new(session, PATH).update_all(&["x", "y/z"], |values| values.fill(Some(vec![1]))),
            2 => Barrier::new(session, "/it/gate").close().and_then(|()| Barrier::new(session, "/it/gate").open()),
            _ => {
                let (group, mut cache) = (Group::new(session, PATH), Cache::new(session, PATH));
                let _membership = group.join(&session.id().to_string(), b"")?;
                cache.refresh().and(group.members()).map(drop)
            }
        })
    });
}

#[test]
fn a_transaction_still_has_at_most_one_outcome() {
    search().check(|sim| {
        let site = TwoPhase::new(&sim.connect()?, PATH);
        drop(site.begin(&["a", "b"], b"", Duration::from_secs(60))?);
        let outcome = Shared::new(None.into());
        for name in ["a", "b"] {
            let outcome = outcome.clone();
            sim.process(name).expect_losses().spawn(move |session| {
                let settle = || {
                    for ballot in TwoPhase::new(&session, PATH).participant(name).open()? {
                        ballot.vote(Vote::Yes)?;
                        let decision = ballot.outcome()?;
                        assert_eq!(*outcome.borrow_mut().get_or_insert(decision), decision);
                        ballot.acknowledge()?;
                    }
                    Ok(())
                };
                match settle() {
                    Err(Error::NoNode { .. }) => Ok(()),
                    settled => forgive(settled),
                }
            });
        }
        meddle(sim);
        sim.run()
    });
}

#[test]
fn partitions_still_end_up_with_one_holder_each() {
    search().check(|sim| {
        let holders: [Holders; 2] = Default::default();
        for name in ["a", "b"] {
            let holders = holders.clone();
            sim.process(name).expect_losses().daemon().spawn(move |session| {
                let mut member = Partitioner::new(&session, PATH, ["0", "1"]);
                loop {
                    if let ShareEvent::Gained { partition, .. } = member.recv()? {
                        let node = member.share(&partition).unwrap().path();
                        holders[usize::from(partition == "1")].add(sim, node, 1, 1);
                    }
                }
            });
        }
        meddle(sim);
        run_until_quiet(sim)?;
        for partition in ["/it/locks/0", "/it/locks/1"] {
            let holders = sim.tree().children(partition).into_iter().filter(|name| name.contains("-lock-"));
            assert_eq!(holders.count(), 1, "{partition}");
        }
        Ok(())
    });
}
