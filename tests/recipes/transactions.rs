//! Two-phase commit.

use std::time::Duration;

use zookernel::recipes::Decision::{Abort, Commit};
use zookernel::recipes::TwoPhase;
use zookernel::recipes::Vote::{No, Yes};
use zookernel::{CreateMode, Error, Kernel, KernelOptions, Limits, Result};

use crate::support::{ANY, MS, refusal, start, under_every_run_of_losses};

const TIMEOUT: Duration = Duration::from_secs(5);

#[test]
fn participants_commit_without_their_coordinator_and_one_settles_after_a_restart() -> Result<()> {
    let (kernel, [coordinator, a, b]) = start();
    let _transaction = TwoPhase::new(&coordinator, "/t").begin(&["a", "b"], b"x\ny", TIMEOUT)?;
    kernel.expire(coordinator.id())?;
    TwoPhase::new(&a, "/t").participant("a").recv()?.vote(Yes)?;
    kernel.expire(a.id())?;

    let ballot = TwoPhase::new(&b, "/t").participant("b").recv()?;
    assert_eq!((ballot.vote(Yes)?, ballot.vote(No)?, ballot.outcome()?), (Yes, Yes, Commit));
    ballot.acknowledge()?;
    let [ballot] = TwoPhase::new(&a.successor()?, "/t").participant("a").open()?.try_into().unwrap();
    assert_eq!((ballot.earlier_vote(), ballot.outcome()?, &ballot.payload()[..]), (Some(Yes), Commit, &b"x\ny"[..]));
    ballot.acknowledge()?;
    assert!(b.children("/t")?.is_empty());
    Ok(())
}

#[test]
fn a_silent_participant_aborts_it_at_the_deadline_and_cannot_bring_it_back() -> Result<()> {
    let (kernel, [session]) = start();
    let site = TwoPhase::new(&session, "/t");
    let transaction = site.begin(&["slow"], b"", TIMEOUT)?;
    let (late, later) = (site.participant("slow").recv()?, site.participant("slow").recv()?);
    kernel.advance(TIMEOUT - MS)?;
    assert_eq!(transaction.try_outcome()?, None);
    assert!(refusal(site.participant("slow").recv()?.acknowledge()).contains("before it is decided"));
    kernel.advance(2 * MS)?;
    assert_eq!(transaction.outcome()?, Abort);
    late.vote(Yes)?;
    assert_eq!(late.outcome()?, Abort);
    late.acknowledge()?;
    drop(transaction);

    assert!(matches!((later.vote(Yes), later.outcome()), (Err(Error::NoNode { .. }), Err(Error::NoNode { .. }))));
    assert!(session.children("/t")?.is_empty());
    Ok(())
}

#[test]
fn a_deleted_vote_counts_against_and_an_edited_decision_is_not_believed() -> Result<()> {
    let (_, [session]) = start();
    let site = TwoPhase::new(&session, "/t");
    let transaction = site.begin(&["a", "b"], b"", TIMEOUT)?;
    let path = format!("/t/{}", transaction.id());
    session.delete(&format!("{path}/vote-b"), ANY)?;
    site.participant("a").recv()?.vote(Yes)?;
    assert_eq!(transaction.outcome()?, Abort);
    session.set(&path, b"commit 0 a/b\n", ANY)?;
    assert!(refusal(transaction.outcome()).contains("has been edited"));
    assert!(refusal(site.begin(&[], b"", TIMEOUT)).contains("at least one"));
    Ok(())
}

#[test]
fn no_run_of_losses_begins_a_transaction_twice() {
    under_every_run_of_losses(|session, lose| {
        let site = TwoPhase::new(session, "/t");
        for count in 1..=2 {
            lose();
            let transaction = site.begin(&["a"], b"", TIMEOUT).unwrap();
            let open = site.participant("a").open().unwrap();
            assert_eq!((open.len(), open[count - 1].id()), (count, transaction.id()));
        }
    });
}

#[test]
fn an_edited_transaction_is_reported_once_to_each_participant_and_passed_over() -> Result<()> {
    let (kernel, [session]) = start();
    let site = TwoPhase::new(&session, "/t");
    let (edited, sound) = (site.begin(&["a", "b"], b"", TIMEOUT)?, site.begin(&["a", "b"], b"", TIMEOUT)?);
    session.set(&format!("/t/{}", edited.id()), b"oops", ANY)?;
    let a = site.participant("a");
    assert!(refusal(a.recv()).contains(edited.id()) && refusal(site.participant("b").open()).contains(edited.id()));
    kernel.disconnect(session.id())?;
    kernel.reconnect(session.id())?;
    for participant in [a, site.participant("b")] {
        assert_eq!((participant.recv()?.id(), participant.open()?.len()), (sound.id(), 1));
    }
    Ok(())
}

#[test]
fn a_vote_with_a_strangers_child_is_reported_once_and_passed_over() -> Result<()> {
    let (_, [session]) = start();
    let site = TwoPhase::new(&session, "/t");
    let (stuck, participant) = (site.begin(&["a"], b"", TIMEOUT)?, site.participant("a"));
    session.create(&format!("/t/{}/vote-a/note", stuck.id()), b"", CreateMode::Persistent)?;
    let ballot = participant.recv()?;
    assert_eq!((ballot.vote(Yes)?, ballot.outcome()?), (Yes, Commit));
    assert!(refusal(ballot.acknowledge()).ends_with("it has a child"));
    assert!(participant.try_recv()?.is_none());
    Ok(())
}

#[test]
fn a_recv_makes_two_reads_however_many_transactions_wait_for_another() -> Result<()> {
    let (kernel, [session]) = start();
    let site = TwoPhase::new(&session, "/t");
    let participant = site.participant("live");
    for round in 0..300 {
        site.begin(&["live", "dead"], b"", TIMEOUT)?.abort()?;
        let before = kernel.counters().reads;
        let ballot = participant.recv()?;
        assert!(round == 0 || kernel.counters().reads - before == 2);
        assert_eq!(ballot.outcome()?, Abort);
        ballot.acknowledge()?;
    }
    Ok(())
}

#[test]
fn a_participant_gets_transactions_in_order_even_if_it_falls_behind_its_events() -> Result<()> {
    for backlog in [2, 1_000] {
        let options = KernelOptions::new().limits(Limits::new().watcher_backlog(backlog));
        let site = TwoPhase::new(&Kernel::with_options(options).connect()?, "/");
        let participant = site.participant("a");
        for count in 0..9 {
            if count % 3 == 0 {
                assert_eq!(
                    Vec::from_iter(participant.open()?.iter().map(|b| b.payload()[0])),
                    Vec::from_iter(0..count)
                );
            }
            site.begin(&["a"], &[count], TIMEOUT)?;
            site.begin(&["aa"], b"", TIMEOUT)?;
        }
    }
    Ok(())
}
