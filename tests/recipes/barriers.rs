//! The barrier and the double barrier.

use zookernel::recipes::{Barrier, DoubleBarrier};
use zookernel::{Acl, CreateMode, Perms, Result};

use crate::support::{ANY, blocked, refusal, start, under_every_run_of_losses};

#[test]
fn a_barrier_that_is_closed_again_at_once_lets_its_waiters_through() -> Result<()> {
    let (kernel, [keeper, waiter]) = start();
    let (gate, id) = (Barrier::new(&keeper, "/deep/gate"), waiter.id());
    gate.close()?;
    let waiting = blocked(&kernel, move || Barrier::new(&waiter, "/deep/gate").wait());
    kernel.disconnect(id)?;
    gate.open()?;
    gate.close()?;
    kernel.reconnect(id)?;
    waiting.join().unwrap()?;
    assert!(!gate.try_wait()?);
    Ok(())
}

#[test]
fn closing_and_opening_leave_no_other_node_whatever_is_lost() {
    under_every_run_of_losses(|session, lose| {
        let gate = Barrier::new(session, "/gate");
        lose();
        gate.close().unwrap();
        assert_eq!(session.children("/").unwrap().sorted(), ["gate", "zookeeper"]);
        lose();
        gate.open().unwrap();
        assert_eq!(session.children("/").unwrap().sorted(), ["zookeeper"]);
    });
}

#[test]
fn opening_an_open_barrier_writes_nothing() -> Result<()> {
    let (kernel, [session]) = start();
    let writes = kernel.counters().writes;
    Barrier::new(&session, "/m/db").open()?;
    assert_eq!(kernel.counters().writes, writes);
    assert!(Barrier::new(&session, "/m").try_wait()?);
    Ok(())
}

#[test]
fn a_member_that_dies_inside_does_not_hold_up_the_rest() -> Result<()> {
    let (kernel, [a, b]) = start();
    let (barrier, other) = (DoubleBarrier::new(&a, "/b", 2), DoubleBarrier::new(&b, "/b", 2));
    a.create_with_parents("/b/ready", b"", CreateMode::Persistent)?;
    assert!(barrier.try_enter()?.is_none());
    let entering = blocked(&kernel, move || other.enter());
    let (mut inside, doomed) = (barrier.try_enter()?.unwrap(), entering.join().unwrap()?);
    assert_eq!(inside.round(), doomed.round());
    assert!(!inside.try_leave()?);
    kernel.expire(b.id())?;
    assert!(inside.try_leave()?);
    Ok(())
}

#[test]
fn a_member_is_told_if_it_disagrees_on_the_size_or_is_edited() -> Result<()> {
    let (kernel, [a, b]) = start();
    let barrier = DoubleBarrier::new(&a, "/b", 3);
    let entering = blocked(&kernel, move || barrier.enter());
    assert_eq!(refusal(DoubleBarrier::new(&b, "/b", 2).enter()), "/b is in use with a size of 3, not 2");
    assert!(refusal(DoubleBarrier::new(&b, "/b", 0).enter()).contains("at least one"));
    b.set(&a.ephemerals()?[0], b"oops", ANY)?;
    assert!(refusal(entering.join().unwrap()).ends_with("has been edited"));
    assert!(b.children("/b")?.is_empty());
    Ok(())
}

#[test]
fn an_arrival_that_cannot_fill_a_round_reads_only_the_first_who_waits() -> Result<()> {
    let (kernel, [session]) = start();
    let plant = |data: &str, perms| {
        let acl = [Acl::world(perms)];
        session.create_with_acl("/b/x-member-", data.as_bytes(), CreateMode::EphemeralSequential, &acl).map(drop)
    };
    let reads_to_try = || {
        let before = kernel.counters().reads;
        assert!(DoubleBarrier::new(&session, "/b", 50).try_enter().unwrap().is_none());
        kernel.counters().reads - before
    };
    // One request can read many nodes, so those that must not be read refuse it.
    session.ensure_path("/b", CreateMode::Persistent)?;
    (0..50).try_for_each(|number| plant("inside 0 49", if number == 41 { Perms::ALL } else { Perms::WRITE }))?;
    (0..40).try_for_each(|place| plant("waiting 50", if place == 0 { Perms::ALL } else { Perms::WRITE }))?;
    // The listing, one who is inside, the first who waits, and its own node.
    assert_eq!(reads_to_try(), 4);
    let inside = session.ephemerals()?;
    inside[..50].iter().try_for_each(|member| session.delete(member, ANY))?;
    assert_eq!(reads_to_try(), 3);
    assert_eq!(refusal(DoubleBarrier::new(&session, "/b", 60).enter()), "/b is in use with a size of 50, not 60");
    Ok(())
}

#[test]
fn whoever_may_delete_a_barrier_may_open_it() -> Result<()> {
    let (_, [session]) = start();
    session.create_with_acl("/gate", b"", CreateMode::Persistent, &[Acl::digest(Perms::ALL, "owner", "secret")])?;
    Barrier::new(&session, "/gate").open()?;
    assert_eq!(session.exists("/gate")?, None);
    Ok(())
}
