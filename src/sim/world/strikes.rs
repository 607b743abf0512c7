//! Makes faults happen, whether they are drawn or scripted.

use std::time::Duration;

use super::ensemble::SERVERS;
use super::links::Wire;
use super::lives::Stage;
use super::{Alarm, NEVER, ProcessId, TEST, TaskId, World, nanos};
use crate::model::Request;
use crate::sim::plan::{Occasion, Point};
use crate::sim::report::{Cause, Topic};
use crate::sim::script::Cue;
use crate::sim::{Claim, FaultKind, Mishap};

impl World {
    pub(super) fn reconsider_peril(&mut self) {
        let has_losses = || self.processes.iter().any(|process| !process.losses.is_empty());
        self.is_perilous = self.is_running && (!self.plan.is_spent() || !self.script.is_empty() || has_losses());
    }

    /// The running task has come to a place where a fault can strike.
    #[inline]
    pub(super) fn reach(&mut self, point: Point) {
        if self.is_perilous {
            self.consult_plan(point);
        }
    }

    fn consult_plan(&mut self, point: Point) {
        let (id, processes) = (self.current_process(), self.processes.len() as u32);
        if self.plan.is_spent() || self.processes[id as usize].traits.is_sheltered || self.is_hurried() {
            return;
        }
        self.processes[id as usize].points += 1;
        let count = self.processes[id as usize].points;
        let timeout = self.options_for(id).timeout;
        if let Some(strike) = self.plan.strike(&Occasion { process: id, count, point, processes, timeout }) {
            let is_exposed = !self.processes[strike.victim as usize].traits.is_sheltered;
            if is_exposed && self.inflict(strike.victim, strike.kind.lasting(Duration::from_micros(strike.micros))) {
                self.strikes.push(strike);
            }
            self.reconsider_peril();
        }
    }

    /// Whether a fault has just delayed the running task, or paused or killed its process.
    pub(super) fn must_give_way(&self) -> bool {
        self.current.is_some_and(|task| {
            let task = &self.tasks[task as usize];
            let process = &self.processes[task.process as usize];
            task.delay > 0 || task.life != process.life || process.paused_until > self.now
        })
    }

    pub(in crate::sim) fn add_cue(&mut self, cue: Cue, time: Option<Duration>) {
        if let Some(time) = time {
            self.held_cues.push((self.script.len(), nanos(time)));
        }
        self.script.push(cue);
        if self.is_running {
            self.release_held_cues();
            self.reconsider_peril();
        }
    }

    pub(super) fn release_held_cues(&mut self) {
        for (index, time) in std::mem::take(&mut self.held_cues) {
            self.agenda.set_alarm(Alarm::Cue(index), time);
        }
    }

    pub(super) fn play_cues_on(&mut self, request: Request<'_>) {
        let process = self.current_process();
        for index in 0..self.script.len() {
            let cue = &mut self.script[index];
            let (mishap, claim) = (cue.mishap, cue.claim);
            if cue.is_due(&self.processes[process as usize].name, request) {
                self.inflict_scripted(process, mishap, Some(claim));
            }
        }
    }

    pub(super) fn play_timed_cue(&mut self, index: usize) {
        let cue = &self.script[index];
        let (name, mishap, claim) = (cue.process.clone(), cue.mishap, cue.claim);
        self.inflict_by_name(&name, mishap, Some(claim));
    }

    pub(in crate::sim) fn inject(&mut self, name: &str, mishap: Mishap) {
        let is_early = self.named(name).iter().any(|&id| self.processes[id as usize].stage == Stage::Waiting);
        if !self.inflict_by_name(name, mishap, None) && is_early {
            self.fail(Cause::misuse(format!("a {mishap} is injected before {name} has started: use Sim::at")));
        }
    }

    fn inflict_by_name(&mut self, name: &str, mishap: Mishap, claim: Option<Claim>) -> bool {
        let victims = self.named(name);
        if victims.is_empty() {
            self.fail(Cause::misuse(format!("a fault is aimed at {name:?}, and no process has that name")));
        }
        let struck =
            victims.into_iter().filter(|&victim| !self.is_over && self.inflict_scripted(victim, mishap, claim)).count();
        self.reconsider_peril();
        struck > 0
    }

    /// A script means the victim to feel a lag, so the victim leaves the leader first.
    fn inflict_scripted(&mut self, victim: ProcessId, mishap: Mishap, claim: Option<Claim>) -> bool {
        if mishap.kind == Some(FaultKind::Lag) && !self.processes[victim as usize].traits.is_sheltered {
            self.clients_of(victim).into_iter().for_each(|client| self.leave_the_leader(client));
        }
        let has_struck = self.inflict(victim, mishap);
        let is_loss = matches!(mishap.kind, Some(FaultKind::LostRequest | FaultKind::LostReply));
        match self.processes[victim as usize].losses.back_mut() {
            // It is only queued, and strikes if there is another request.
            Some((_, queued)) if is_loss => *queued = claim,
            _ => claim.into_iter().filter(|_| has_struck).for_each(|claim| claim.reach_in(self)),
        }
        has_struck
    }

    /// Returns whether it had any effect.
    fn inflict(&mut self, victim: ProcessId, mishap: Mishap) -> bool {
        let Some(kind) = mishap.kind else { return self.heal(victim) };
        let (duration, until) = (mishap.duration, self.after(mishap.duration));
        let (clients, is_serving) = (self.clients_of(victim), self.ensemble.down_until <= self.now);
        let process = &mut self.processes[victim as usize];
        let is_possible = match kind {
            FaultKind::LostRequest | FaultKind::LostReply => {
                process.losses.push_back((mishap, None));
                return true;
            }
            FaultKind::Lag => return self.lag_server_of(victim, duration),
            FaultKind::Reap => is_serving && self.reap_now(),
            FaultKind::LeaderChange | FaultKind::QuorumLoss => is_serving,
            _ if process.stage != Stage::Up => false,
            FaultKind::Pause => process.paused_until <= self.now,
            FaultKind::Expiry => is_serving && !clients.is_empty(),
            FaultKind::Disconnect => !clients.is_empty(),
            FaultKind::Delay | FaultKind::Partition | FaultKind::Crash => true,
        };
        if !is_possible {
            return false;
        }
        self.count_fault(victim, kind, duration);
        let process = &mut self.processes[victim as usize];
        match kind {
            FaultKind::Delay => self.delay(victim, duration),
            FaultKind::Disconnect => {
                for client in clients {
                    let link = self.link_mut(client);
                    link.blocked_until = link.blocked_until.max(until);
                    self.reset(client);
                }
            }
            FaultKind::Partition => {
                process.unreachable_until = process.unreachable_until.max(until);
                self.agenda.set_alarm(Alarm::Recovery(victim), process.unreachable_until + 1);
                clients.into_iter().for_each(|client| self.silence(client, nanos(duration)));
            }
            FaultKind::Expiry => clients.into_iter().for_each(|client| self.expire(client, "is expired")),
            FaultKind::Pause => {
                process.paused_until = until;
                for client in clients {
                    // A connection outlasts a short pause, and its events wait to be read.
                    if duration >= self.link(client).timeout / 3 * 2 {
                        self.silence(client, 0);
                    }
                }
            }
            FaultKind::Crash => self.crash(victim, nanos(duration)),
            FaultKind::LeaderChange | FaultKind::QuorumLoss => {
                self.elect(duration);
                self.agenda.set_alarm(Alarm::Recovery(TEST), self.ensemble.down_until + 1);
            }
            FaultKind::LostRequest | FaultKind::LostReply | FaultKind::Lag | FaultKind::Reap => {}
        }
        true
    }

    /// Delays the victim's running task, or else all of them.
    fn delay(&mut self, victim: ProcessId, duration: Duration) {
        let only = self.current.filter(|_| self.current_process() == victim).map(|task| task as usize);
        let tasks = only.map_or(0..self.tasks.len(), |task| task..task + 1);
        for task in self.tasks[tasks].iter_mut().filter(|task| task.process == victim) {
            task.delay = (task.delay + nanos(duration)).min(NEVER);
        }
    }

    /// If the victim is with the leader, some follower lags in its place.
    fn lag_server_of(&mut self, victim: ProcessId, duration: Duration) -> bool {
        let leader = self.ensemble.leader;
        let own = self.processes[victim as usize].clients.last().map(|&client| self.link(client).server);
        self.lag(own.filter(|&own| own != leader).unwrap_or((leader + 1) % SERVERS), duration)
    }

    pub(super) fn lag(&mut self, server: u8, duration: Duration) -> bool {
        let has_begun = self.start_lag(server, duration);
        if has_begun {
            self.tally.faults[FaultKind::Lag as usize] += 1;
            self.last_fault_step = self.tally.steps;
            self.tell_lag(server, duration);
        }
        has_begun
    }

    fn heal(&mut self, victim: ProcessId) -> bool {
        let was_partitioned = std::mem::take(&mut self.processes[victim as usize].unreachable_until) > self.now;
        self.agenda.cancel(Alarm::Recovery(victim));
        // One that is waiting to open a session has no client yet. An early wake-up does the others no harm.
        for task in 0..self.tasks.len() {
            if was_partitioned && self.tasks[task].process == victim {
                self.wake(task as TaskId);
            }
        }
        let mut cut_off = self.clients_of(victim);
        cut_off.retain(|client| !self.link(*client).is_up());
        for &client in &cut_off {
            self.link_mut(client).blocked_until = 0;
            let alarm = if self.link(client).wire == Wire::Silent { Alarm::Notice } else { Alarm::Reconnect };
            self.agenda.set_alarm(alarm(client), self.now);
        }
        let has_healed = was_partitioned || !cut_off.is_empty();
        if has_healed {
            self.tell(victim, Topic::Session, |_| "can reach the servers again".into());
        }
        has_healed
    }

    pub(super) fn count_fault(&mut self, victim: ProcessId, kind: FaultKind, duration: Duration) {
        self.tally.faults[kind as usize] += 1;
        self.last_fault_step = self.tally.steps;
        self.tell_fault(victim, kind, duration);
    }
}
