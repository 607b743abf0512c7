//! A scenario that tests nothing, or whose bug looks like a fault, does not pass.

use zookernel::recipes::Lock;
use zookernel::sim::{Call, FailureKind, FaultKind, Sim};
use zookernel::{Error, ReadOp, Result};

use crate::support::*;

/// A meddler deletes the holder's node.
fn meddled_with(sim: Sim, is_meant: bool) -> Result<()> {
    let holder = if is_meant { sim.process("holder").expect_losses() } else { sim.process("holder") };
    holder.spawn(|session| {
        let guard = Lock::new(&session, "/lock").acquire()?;
        session.sleep(2 * SECOND);
        session.multi(&[guard.check()]).map(drop)
    });
    sim.process("meddler").after(SECOND).spawn(|session| session.delete_recursive("/lock"));
    sim.run()
}

#[test]
fn a_lost_grant_that_no_fault_explains_fails_unless_it_is_expected() {
    assert_has(fails(calm(5), FailureKind::Error, |sim| meddled_with(sim, false)), &["lost", "no fault had struck"]);
    assert_eq!(calm(5).explore(|sim| meddled_with(sim, true)).unwrap().restarts(), 5);
}

#[test]
fn a_scripted_loss_with_no_request_to_strike_fails() {
    fails(calm(5), FailureKind::Unreached, |sim| {
        sim.at(SECOND, "sleeper", FaultKind::LostReply);
        sim.spawn("sleeper", |session| session.rest(2 * SECOND));
        sim.run()
    });
}

#[test]
fn daemons_alone_meet_no_fault_and_so_fail() {
    let failure = fails(stormy(5), FailureKind::Misuse, |sim| {
        sim.process("daemon").daemon().spawn(|session| session.rest(SECOND));
        sim.run()
    });
    assert_has(failure, &["every process is a daemon"]);
}

#[test]
fn an_invariant_that_is_added_last_is_checked() {
    fails(calm(1), FailureKind::Invariant, |sim| {
        sim.run()?;
        sim.invariant("there is a config", |tree| tree.exists("/config").is_some());
        Ok(())
    });
}

#[test]
fn a_script_can_aim_at_any_read_of_a_multi_read() {
    calm(5).check(|sim| {
        sim.on(Call::get().under("/second"), "reader", FaultKind::LostRequest);
        sim.spawn("reader", |session| {
            let outcome = session.multi_read(&[ReadOp::children("/"), ReadOp::get("/second")]);
            assert!(matches!(outcome, Err(Error::ConnectionLoss { .. })));
            Ok(())
        });
        sim.run()
    });
}
