//! Passes the thread between the scenario, the scheduler and the tasks.

use super::fiber::{self, Order, Pause};
use super::panics;
use super::report::Cause;
use super::world::{Next, Passage, RunId, World};
use super::{FailureKind, Tree};

/// Takes the running task past a place where it would block.
#[inline(always)]
#[track_caller]
pub(super) fn pass(run: RunId, passage: Passage) {
    match passage {
        Passage::Suspend => {
            if fiber::suspend(Pause::Blocked) == Order::Unwind {
                panics::unwind();
            }
        }
        Passage::Continue => {}
        unusual => pass_unusually(run, &unusual),
    }
}

#[inline(never)]
#[track_caller]
fn pass_unusually(run: RunId, passage: &Passage) {
    match passage {
        Passage::Schedule => schedule(run),
        Passage::Suspend | Passage::Continue => {}
        Passage::Unwind => panics::unwind(),
        Passage::Abandon => drop(fiber::suspend(Pause::Hopeless)),
        Passage::Forbidden => {
            panic!("an invariant cannot make calls that take a step: it reads the tree that it is given")
        }
    }
}

/// Runs tasks and alarms until it is the scenario's turn.
fn schedule(run: RunId) {
    let shared = run.world().expect(RunId::OUTSIDE);
    let mut world = shared.borrow_mut();
    world.stow_the_test();
    loop {
        if !world.invariants.is_empty() {
            drop(world);
            check_invariants(run);
            world = shared.borrow_mut();
        }
        match world.next() {
            Next::Resume(fiber) => {
                drop(world);
                let survivor = fiber.resume(Order::Continue);
                world = shared.borrow_mut();
                world.stow(survivor);
            }
            Next::CheckInvariants => {}
            Next::ReturnToTest => return,
        }
    }
}

pub(super) fn check_invariants_at_the_end(run: RunId) {
    if run.with(|world| !world.invariants.is_empty()) {
        run.with(World::stow_the_test);
        check_invariants(run);
        run.with(World::resume_the_test);
    }
}

fn check_invariants(run: RunId) {
    let Some(invariants) = run.with(|world| (!world.is_over).then(|| world.invariants.clone())) else { return };
    for (name, holds) in invariants.iter() {
        let detail = match panics::catch(|| holds(Tree::new(run))) {
            Ok(None | Some(None)) => continue,
            Ok(Some(Some(detail))) => detail,
            Err(panic) => format!("{} (at {})", panic.message, panic.location),
        };
        let text = format!("the invariant {name:?} is broken{}{detail}", if detail.is_empty() { "" } else { ": " });
        return run.with(|world| world.fail(Cause::new(FailureKind::Invariant, name.to_string(), text)));
    }
}

/// Unwinds every task that has not ended. This is the first time that a crashed process's `Drop` code runs.
pub(super) fn unwind_all(run: RunId) {
    let mut below = usize::MAX;
    while let Some(fiber) = run.with(|world| world.next_to_unwind(&mut below)) {
        let survivor = fiber.resume(Order::Unwind);
        debug_assert!(survivor.is_none(), "no call blocks once the run is over");
    }
}
