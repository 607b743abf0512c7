//! The recipes by which sessions hand over work, meet and decide.

use zookernel::recipes::{Barrier, Counter, Decision, DoubleBarrier, Item, Queue, TwoPhase, Vote};
use zookernel::{Fault, Result, Session};

use crate::worlds::World;
use crate::{MOMENT, PATIENCE};

on_every_back_end![
    a_queue_keeps_its_order_its_delays_and_its_bound,
    an_item_is_put_and_taken_once_whatever_is_lost,
    an_expired_consumers_claim_goes_to_another,
    a_barrier_holds_everyone_until_it_opens,
    nobody_passes_a_double_barrier_before_all_have_come,
    a_counter_adds_once_whatever_is_lost,
    a_transaction_commits_only_if_all_vote_for_it,
];

const LOSSES: [Fault; 2] = [Fault::LoseNextRequest, Fault::LoseNextReply];

fn a_queue_keeps_its_order_its_delays_and_its_bound(world: &World<'_>) -> Result<()> {
    let [producer, consumer] = world.connect()?.map(|session| Queue::new(&session, "/jobs").bounded(4));
    producer.put(Item::new(b"later").delay(MOMENT))?;
    producer.put(b"first")?;
    producer.put(b"second")?;
    producer.put(Item::new(b"urgent").priority(-1))?;
    assert!(!producer.try_put(b"surplus")? && consumer.len()? == 4);
    for expected in ["urgent", "first", "second", "later"] {
        assert_eq!(consumer.take()?, expected);
    }
    assert!(consumer.take_timeout(MOMENT)?.is_none());
    Ok(())
}

fn an_item_is_put_and_taken_once_whatever_is_lost(world: &World<'_>) -> Result<()> {
    let [session] = world.connect()?;
    let queue = Queue::new(&session, "/jobs");
    queue.put(b"0")?;
    for (fault, [oldest, newest]) in LOSSES.into_iter().zip([[b"0", b"1"], [b"1", b"2"]]) {
        world.inject(&session, fault)?;
        queue.put(newest)?;
        world.inject(&session, fault)?;
        assert_eq!(queue.take()?, oldest);
        assert_eq!(queue.len()?, 1);
    }
    Ok(())
}

fn an_expired_consumers_claim_goes_to_another(world: &World<'_>) -> Result<()> {
    let [first, second] = world.connect()?;
    let (early, late) = (Queue::new(&first, "/jobs"), Queue::new(&second, "/jobs"));
    early.put(b"job")?;
    let stale = early.claim()?;
    assert!(late.try_claim()?.is_none());
    world.inject(&first, Fault::Expire)?;
    let claim = late.claim()?;
    assert_eq!((&claim.data()[..], claim.deliveries()), (&b"job"[..], 2));
    assert!(stale.acknowledge().is_err());
    world.inject(&second, Fault::LoseNextReply)?;
    claim.acknowledge()?;
    assert!(late.is_empty()?);
    Ok(())
}

fn a_barrier_holds_everyone_until_it_opens(world: &World<'_>) -> Result<()> {
    let [keeper, waiter] = world.connect()?;
    let gate = Barrier::new(&keeper, "/gate");
    gate.close()?;
    let task = waiter.spawn("waiter", |session| Barrier::new(&session, "/gate").wait())?;
    assert!(!gate.wait_timeout(MOMENT)? && !task.is_finished());
    gate.open()?;
    task.join()?
}

fn nobody_passes_a_double_barrier_before_all_have_come(world: &World<'_>) -> Result<()> {
    let sessions: [Session; 3] = world.connect()?;
    let take_part = |session: Session| {
        let (barrier, arrivals) = (DoubleBarrier::new(&session, "/phase", 3), Counter::new(&session, "/arrivals"));
        (1..=3).try_for_each(|round| {
            arrivals.add(1)?;
            let inside = barrier.enter()?;
            assert_eq!(arrivals.get()?, 3 * round);
            inside.leave()
        })
    };
    let tasks = sessions.each_ref().map(|session| session.spawn("party", take_part));
    tasks.into_iter().try_for_each(|task| task?.join()?)
}

fn a_counter_adds_once_whatever_is_lost(world: &World<'_>) -> Result<()> {
    let [session, other] = world.connect()?;
    let counter = Counter::new(&session, "/count");
    let rival =
        other.spawn("rival", |other| (0..10).try_for_each(|_| Counter::new(&other, "/count").add(100).map(drop)))?;
    for fault in LOSSES.repeat(2) {
        world.inject(&session, fault)?;
        counter.add(1)?;
    }
    rival.join()??;
    assert!(!counter.compare_and_set(1_003, 0)? && counter.compare_and_set(1_004, 0)?);
    Ok(())
}

fn a_transaction_commits_only_if_all_vote_for_it(world: &World<'_>) -> Result<()> {
    let [coordinator, a, b] = world.connect()?;
    let [site, site_a, site_b] = [&coordinator, &a, &b].map(|session| TwoPhase::new(session, "/transfers"));
    for (vote, timeout, outcome) in [
        (Some(Vote::Yes), PATIENCE, Decision::Commit),
        (Some(Vote::No), PATIENCE, Decision::Abort),
        (None, MOMENT, Decision::Abort),
    ] {
        let transaction = site.begin(&["a", "b"], b"move 10", timeout)?;
        let ballots = [site_a.participant("a").recv()?, site_b.participant("b").recv()?];
        world.inject(&a, Fault::LoseNextReply)?;
        ballots[0].vote(Vote::Yes)?;
        vote.map(|vote| ballots[1].vote(vote)).transpose()?;
        assert_eq!([transaction.outcome()?, ballots[0].outcome()?, ballots[1].outcome()?], [outcome; 3]);
        ballots.into_iter().try_for_each(|ballot| ballot.acknowledge())?;
    }
    Ok(())
}
