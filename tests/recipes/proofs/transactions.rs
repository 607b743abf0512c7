//! Two-phase commit.

use std::collections::BTreeMap;

use zookernel::recipes::{Decision, TwoPhase, Vote};

use crate::scenarios::{MS, Shared, any_span, run_until_quiet, search, work};

const NAMES: [&str; 2] = ["a", "b"];

/// What was said and learned of one transaction. It stands for the participants' own disks, so it survives a crash.
#[derive(Default)]
struct History {
    promises: Vec<&'static str>,
    decision: Option<Decision>,
    applied: Vec<&'static str>,
}

impl History {
    fn learn(&mut self, decision: Decision) {
        assert_eq!(*self.decision.get_or_insert(decision), decision, "two decisions");
        assert!(decision == Decision::Abort || NAMES.iter().all(|name| self.promises.contains(name)), "not all voted");
    }
}

#[test]
fn all_learn_one_decision_whoever_dies_and_then_it_is_cleaned_up() {
    search().check(|sim| {
        let (committed, aborted) = (sim.sometimes("one commits"), sim.sometimes("one is aborted against every vote"));
        let histories: Shared<BTreeMap<String, History>> = Shared::default();
        let known = histories.clone();
        sim.spawn("coordinator", move |session| {
            let transaction = TwoPhase::new(&session, "/site").begin(&NAMES, b"work", any_span(sim) + 2 * MS)?;
            known.borrow_mut().entry(transaction.id().into()).or_default();
            let decision = match sim.random_below(6) {
                0 => None,
                1 => Some(transaction.abort()?),
                _ => Some(transaction.outcome()?),
            };
            decision.inspect(|&decision| known.borrow_mut().get_mut(transaction.id()).unwrap().learn(decision));
            Ok(())
        });
        for name in NAMES {
            let histories = histories.clone();
            sim.process(name).daemon().spawn(move |session| {
                let participant = TwoPhase::new(&session, "/site").participant(name);
                let mut left_over = participant.open()?.into_iter();
                loop {
                    let ballot = left_over.next().map_or_else(|| participant.recv(), Ok)?;
                    assert_eq!(ballot.payload(), b"work");
                    let record = |note: &dyn Fn(&mut History)| {
                        note(histories.borrow_mut().entry(ballot.id().into()).or_default())
                    };
                    if ballot.earlier_vote().is_none() {
                        work(sim, &session);
                        let vote = if sim.random_below(6) == 0 { Vote::No } else { Vote::Yes };
                        record(&|history| history.promises.extend((vote == Vote::Yes).then_some(name)));
                        ballot.vote(vote)?;
                    }
                    let decision = ballot.outcome()?;
                    record(&|history| {
                        history.learn(decision);
                        history.applied.push(name);
                        committed.observe(decision == Decision::Commit);
                        aborted.observe(decision == Decision::Abort && history.promises.len() == 2);
                    });
                    ballot.acknowledge()?;
                }
            });
        }
        run_until_quiet(sim)?;
        assert_eq!(sim.tree().children("/site"), [""; 0]);
        for (id, history) in &*histories.borrow() {
            assert!(NAMES.iter().all(|name| history.applied.contains(name)), "{id} went before all had applied it");
        }
        Ok(())
    });
}
