//! The barrier and the double barrier.

use zookernel::recipes::{Barrier, DoubleBarrier};
use zookernel::{Result, Session};

use crate::scenarios::meeting::{self, Entry, PATH};
use crate::scenarios::{Form, Shared, ephemerals_under, search, work};

fn enter(session: &Session, size: usize, form: Form) -> Result<Option<Entry>> {
    let barrier = DoubleBarrier::new(session, PATH, size);
    let inside = form.call(|| barrier.enter(), || barrier.try_enter(), |timeout| barrier.enter_timeout(timeout))?;
    Ok(inside.map(|inside| Entry { round: Some(inside.round()), leave: Box::new(|| inside.leave()) }))
}

#[test]
fn members_enter_together_and_leave_together() {
    search().check(|sim| meeting::run(sim, (3, 3, 1), enter));
}

#[test]
fn a_double_barrier_serves_round_after_round_with_members_to_spare() {
    search().check(|sim| meeting::run(sim, (3, 2, 2), enter));
}

#[test]
fn a_crowd_too_large_to_read_at_each_arrival_still_goes_through_in_rounds() {
    search().check(|sim| meeting::run(sim, (8, [3, 7][sim.seed() as usize % 2], 1), enter));
}

#[test]
fn nobody_passes_a_closed_barrier_and_opening_it_frees_everyone() {
    search().check(|sim| {
        Barrier::new(&sim.connect()?, "/gate").close()?;
        let is_opening = Shared::new(false.into());
        for name in ["a", "b"] {
            let is_opening = is_opening.clone();
            sim.spawn(name, move |session| {
                let gate = Barrier::new(&session, "/gate");
                let has_passed = match Form::draw(sim) {
                    Form::Blocking => false,
                    Form::Try => gate.try_wait()?,
                    Form::Timed(timeout) => gate.wait_timeout(timeout)?,
                };
                if !has_passed {
                    gate.wait()?;
                }
                assert!(*is_opening.borrow(), "{name} passed a closed barrier");
                Ok(())
            });
        }
        sim.process("keeper").keep_session().spawn(move |session| {
            let gate = Barrier::new(&session, "/gate");
            gate.close()?;
            work(sim, &session);
            is_opening.replace(true);
            gate.open()
        });
        sim.run()?;
        assert_eq!((sim.tree().exists("/gate"), ephemerals_under(sim.tree(), "/")), (None, vec![]));
        Ok(())
    });
}

#[test]
fn an_open_that_is_retried_never_undoes_a_later_close() {
    search().check(|sim| {
        Barrier::new(&sim.connect()?, "/gate").close()?;
        sim.process("opener").without_restart().spawn(|session| Barrier::new(&session, "/gate").open());
        let is_closed_again = Shared::new(false.into());
        let record = is_closed_again.clone();
        sim.process("closer").daemon().without_faults().spawn(move |session| {
            let gate = Barrier::new(&session, "/gate");
            gate.wait().and_then(|()| gate.close())?;
            record.replace(true);
            Ok(())
        });
        sim.run()?;
        assert!(!*is_closed_again.borrow() || sim.tree().exists("/gate").is_some());
        Ok(())
    });
}
