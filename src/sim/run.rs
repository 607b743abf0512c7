//! One run of a scenario, from an empty world to its verdict.

use std::sync::Arc;
use std::thread;

use super::plan::Strike;
use super::process::Exit;
use super::replay::Replay;
use super::report::{Cause, Story, Tally};
use super::simulation::Settings;
use super::world::{Pulse, World};
use super::{Faults, Sim, panics, switch};

pub(super) type Scenario<'a> = &'a (dyn Fn(Sim) -> Result<(), Box<dyn std::error::Error>> + Sync);

/// Runs a scenario on one worker thread.
pub(super) struct Runner<'a> {
    pub(super) settings: &'a Settings,
    pub(super) scenario: Scenario<'a>,
    pub(super) pulse: &'a Arc<Pulse>,
}

/// What a run keeps, beyond its verdict.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Detail {
    pub(super) fingerprint: bool,
    pub(super) story: bool,
    /// Whether panics are printed as they happen.
    pub(super) is_loud: bool,
    /// In place of the simulation's.
    pub(super) step_limit: Option<u64>,
}

pub(super) struct Outcome {
    pub(super) cause: Option<Cause>,
    pub(super) tally: Tally,
    pub(super) strikes: Vec<Strike>,
    pub(super) last_fault_step: u64,
    pub(super) claims: Vec<(Box<str>, bool)>,
    pub(super) fingerprint: Option<u64>,
    pub(super) story: Option<Box<Story>>,
}

impl Runner<'_> {
    pub(super) fn run(&self, replay: &Replay, detail: Detail) -> Outcome {
        // A stack that was abandoned while it unwound leaves its thread counted as panicking for good.
        if thread::panicking() {
            return thread::scope(|scope| {
                scope.spawn(|| self.run(replay, detail)).join().expect("a run catches its panics")
            });
        }
        panics::watch(replay.seed, detail.is_loud, || self.run_here(replay, detail))
    }

    fn run_here(&self, replay: &Replay, detail: Detail) -> Outcome {
        let mut world = World::new(self.settings, replay, self.pulse);
        world.fingerprint = detail.fingerprint.then_some(0);
        world.step_limit = detail.step_limit.unwrap_or(world.step_limit);
        if detail.story {
            world.start_story();
        }
        let run = world.run;
        world.enter();

        // An invariant that was added after the last step has not been checked yet.
        let scenario = || (self.scenario)(Sim { run }).map(|()| switch::check_invariants_at_the_end(run));
        let cause = match panics::catch(|| scenario().map_err(Exit::of)) {
            Ok(None | Some(Ok(()) | Err(Exit::Done))) => {
                run.with(|world| world.untested(self.settings.faults != Faults::none()))
            }
            Ok(Some(Err(Exit::Interrupted(message)))) => Some(Cause::error("the scenario", &message, String::new())),
            Ok(Some(Err(Exit::Failed { message, class }))) => Some(Cause::error("the scenario", &message, class)),
            Err(panic) => Some(Cause::panic("the scenario", panic)),
        };
        let outcome = run.with(|world| {
            cause.into_iter().for_each(|cause| world.fail(cause));
            world.is_over = true;
            world.tally.virtual_nanos = world.now.into();
            let mut story = world.story.take();
            story.iter_mut().for_each(|story| story.processes = world.process_names());
            Outcome {
                cause: world.cause.clone(),
                tally: world.tally.clone(),
                strikes: std::mem::take(&mut world.strikes),
                last_fault_step: world.last_fault_step,
                claims: world.claims.clone(),
                fingerprint: world.fingerprint,
                story,
            }
        });

        switch::unwind_all(run);
        // The verdict is in, so whatever these do changes nothing.
        drop(panics::catch(|| drop(run.with(World::take_belongings))));
        drop(panics::catch(|| drop(World::leave())));
        outcome
    }
}
