//! Processes, and the supervisor that restarts them.

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use smallvec::SmallVec;

use super::tasks::Status;
use super::{Alarm, Origin, Passage, ProcessId, TEST, Time, World, nanos};
use crate::kernel::roster::ClientId;
use crate::session::{Awaited, Session, SessionOptions};
use crate::sim::plan::Stream;
use crate::sim::process::{self, Exit};
use crate::sim::report::{Cause, Topic};
use crate::sim::{Claim, FaultKind, Mishap};

/// A process that needs more lives than this is failing for a reason other than the faults.
const MOST_LIVES: u32 = 1_000;

pub(in crate::sim) type Body = Rc<dyn Fn(Session) -> Exit>;

/// How a process was asked to behave.
#[derive(Debug, Clone, Default)]
pub(in crate::sim) struct Traits {
    pub(in crate::sim) is_daemon: bool,
    pub(in crate::sim) stays_down: bool,
    pub(in crate::sim) expects_losses: bool,
    pub(in crate::sim) keeps_session: bool,
    pub(in crate::sim) is_sheltered: bool,
    pub(in crate::sim) start_delay: Duration,
    pub(in crate::sim) options: Option<SessionOptions>,
}

pub(super) struct ProcessState {
    pub(super) name: Arc<str>,
    pub(super) traits: Traits,
    pub(super) body: Option<Body>,
    pub(super) stage: Stage,
    /// How many times it has been stopped. A task of an earlier life is frozen.
    pub(super) life: u32,
    pub(super) tasks: u32,
    pub(super) points: u32,
    /// The sessions of this life that have not ended.
    pub(super) clients: SmallVec<[ClientId; 2]>,
    pub(super) paused_until: Time,
    pub(super) unreachable_until: Time,
    /// The fates of its next requests, each with the claim of the cue that scripted it.
    pub(super) losses: VecDeque<(Mishap, Option<Claim>)>,
    pub(super) random: Rng,
    pub(super) network: Rng,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    Waiting,
    Down,
    Up,
    Finished,
}

impl World {
    pub(super) fn add_the_test(&mut self) {
        let name: Arc<str> = "(test)".into();
        self.add_process(name.clone(), Traits { is_sheltered: true, ..Traits::default() }, None);
        self.add_task(TEST, name, None);
    }

    fn add_process(&mut self, name: Arc<str>, traits: Traits, body: Option<Body>) -> ProcessId {
        let id = self.processes.len() as ProcessId;
        self.processes.push(ProcessState {
            name,
            traits,
            stage: if body.is_some() { Stage::Waiting } else { Stage::Up },
            body,
            life: 0,
            tasks: 0,
            points: 0,
            clients: SmallVec::new(),
            paused_until: 0,
            unreachable_until: 0,
            losses: VecDeque::new(),
            random: Stream::Process.open(self.seed, id.into()),
            network: Stream::Network.open(self.seed, id.into()),
        });
        id
    }

    pub(in crate::sim) fn spawn_process(&mut self, name: &str, traits: Traits, body: Body) {
        self.unfinished += u32::from(!traits.is_daemon);
        let id = self.add_process(name.into(), traits, Some(body));
        if self.is_running {
            self.launch(id);
        }
    }

    /// The processes with this name.
    pub(super) fn named(&self, name: &str) -> SmallVec<[ProcessId; 2]> {
        (1..).zip(&self.processes[1..]).filter(|(_, process)| *process.name == *name).map(|(id, _)| id).collect()
    }

    pub(in crate::sim) fn process_names(&self) -> Vec<Arc<str>> {
        self.processes.iter().map(|process| process.name.clone()).collect()
    }

    pub(in crate::sim) fn process_name(&self, process: ProcessId) -> &str {
        &self.processes[process as usize].name
    }

    pub(in crate::sim) fn life(&self) -> u32 {
        self.processes[self.current_process() as usize].life
    }

    pub(in crate::sim) fn random(&mut self) -> &mut Rng {
        let process = self.current_process();
        &mut self.processes[process as usize].random
    }

    /// Starts the processes, and parks the scenario until they have settled.
    pub(in crate::sim) fn begin(&mut self, origin: Origin) -> Passage {
        if self.current != Some(TEST) {
            self.fail(Cause::misuse(format!("{} called Sim::run, which only the scenario may", self.task_name())));
        }
        if self.is_over {
            return Passage::Continue;
        }
        (self.is_running, self.settling_steps) = (true, 0);
        for id in 0..self.processes.len() {
            if self.processes[id].stage == Stage::Waiting {
                self.launch(id as ProcessId);
            }
        }
        self.release_held_cues();
        self.reconsider_peril();
        let test = &mut self.tasks[TEST as usize];
        // Nothing wakes a task that is off.
        test.status = Status::Off;
        test.card.origin.store(Some(origin));
        Passage::Schedule
    }

    /// A scenario that never ran its processes, or gave the faults no time, would otherwise pass.
    pub(in crate::sim) fn untested(&mut self, has_faults: bool) -> Option<Cause> {
        let spawned = &self.processes[1..];
        if has_faults && !spawned.is_empty() && spawned.iter().all(|process| process.traits.is_daemon) {
            let reason = "every process is a daemon, so no fault can strike: add one that the run waits for";
            return Some(Cause::misuse(reason.into()));
        }
        let name = &self.processes.iter().find(|process| process.stage == Stage::Waiting)?.name;
        Some(Cause::misuse(format!("the scenario returned without running {name}: end it with Sim::run")))
    }

    fn launch(&mut self, id: ProcessId) {
        let process = &mut self.processes[id as usize];
        process.stage = Stage::Down;
        match process.traits.start_delay {
            Duration::ZERO => self.start_life(id),
            delay => self.agenda.set_alarm(Alarm::Start(id), self.after(delay)),
        }
    }

    pub(super) fn start_life(&mut self, id: ProcessId) {
        let options = self.options_for(id).clone();
        let process = &mut self.processes[id as usize];
        let (Some(body), run, life) = (process.body.clone(), self.run, process.life) else { return };
        process.stage = Stage::Up;
        let (name, keeps_session) = (process.name.clone(), process.traits.keeps_session);
        self.start_task(id, name, move || process::live(run, options, keeps_session, &*body));
        if life > 0 {
            self.tally.restarts += 1;
            self.tell(id, Topic::Life, |_| format!("restarts, in life {life}"));
        }
    }

    /// The running process has returned.
    pub(in crate::sim) fn end_life(&mut self, exit: Exit, session: Option<Session>) {
        self.kept.extend(session);
        let id = self.current_process();
        if self.is_over {
            return;
        }
        match exit {
            Exit::Done => {
                self.tell(id, Topic::Life, |_| "finishes".into());
                self.finish(id);
            }
            Exit::Failed { message, class } => self.fail(Cause::error(self.process_name(id), &message, class)),
            Exit::Interrupted(message)
                if self.tally.fault_count() == 0 && !self.processes[id as usize].traits.expects_losses =>
            {
                let message = format!("{message} (no fault had struck: if that is meant, use Process::expect_losses)");
                self.fail(Cause::error(self.process_name(id), &message, "no fault".into()));
            }
            Exit::Interrupted(message) => {
                self.tell(id, Topic::Life, |_| format!("exits with: {message}"));
                self.clients_of(id).into_iter().for_each(|client| self.close(client));
                let delay = self.processes[id as usize].network.u64(nanos(Duration::from_millis(1))..20_000_000);
                self.stop(id, delay);
                if self.processes[id as usize].life >= MOST_LIVES {
                    self.fail(Cause::restart_loop(self.process_name(id), MOST_LIVES, &message));
                }
            }
        }
    }

    pub(super) fn crash(&mut self, id: ProcessId, downtime: Time) {
        self.clients_of(id).into_iter().for_each(|client| self.desert(client));
        self.stop(id, downtime);
    }

    /// Freezes a process's tasks, and plans its next life.
    fn stop(&mut self, id: ProcessId, downtime: Time) {
        let process = &mut self.processes[id as usize];
        (process.life, process.paused_until, process.stage) = (process.life + 1, 0, Stage::Down);
        process.clients.clear();
        if process.traits.stays_down {
            self.finish(id);
        } else {
            self.agenda.set_alarm(Alarm::Start(id), self.now + downtime);
        }
    }

    fn finish(&mut self, id: ProcessId) {
        let process = &mut self.processes[id as usize];
        process.stage = Stage::Finished;
        self.unfinished -= u32::from(!process.traits.is_daemon);
    }

    pub(super) fn clients_of(&self, process: ProcessId) -> SmallVec<[ClientId; 2]> {
        self.processes[process as usize].clients.clone()
    }

    pub(in crate::sim) fn options_for(&self, process: ProcessId) -> &SessionOptions {
        self.processes[process as usize].traits.options.as_ref().unwrap_or(&self.options)
    }

    /// Whether a script makes this process's server lag, which the leader cannot.
    pub(super) fn needs_follower(&self, process: ProcessId) -> bool {
        let name = self.process_name(process);
        self.script.iter().any(|cue| cue.mishap.kind == Some(FaultKind::Lag) && *cue.process == *name)
    }

    /// Parks the running task until a server can be reached, or `None` if one can be now.
    pub(in crate::sim) fn wait_for_route(&mut self, origin: Origin) -> Option<Passage> {
        self.outage().map(|left| self.park(origin, self.after(left), Awaited::Time))
    }

    /// For how much longer the running process can reach no server.
    pub(in crate::sim) fn outage(&self) -> Option<Duration> {
        let process = &self.processes[self.current_process() as usize];
        let until = process.unreachable_until.max(self.ensemble.down_until);
        (until > self.now && !process.traits.is_sheltered && !self.is_over)
            .then(|| Duration::from_nanos(until - self.now))
    }
}
