//! Tasks, and the choice of which runs next.

use std::cell::{Cell, RefCell};
use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::task::{Wake, Waker};

use crossbeam_utils::atomic::AtomicCell;
use parking_lot::Mutex;

use super::agenda::{Pace, Turn};
use super::{NEVER, Origin, ProcessId, RunId, TEST, TaskId, Time, World};
use crate::session::Awaited;
use crate::sim::fiber::{Fiber, Order};
use crate::sim::panics;
use crate::sim::plan::Point;
use crate::sim::report::Cause;

/// How many calls a task that is being unwound may make before its stack is abandoned.
const UNWINDING_CALLS: u32 = 2_000;
/// How many steps busy daemons get once everything else has finished and healed.
const SETTLING_STEPS: u32 = 10_000;

thread_local! {
    /// Kept apart from the world, since a waker can be woken while that is borrowed.
    static WOKEN: RefCell<Vec<(RunId, TaskId)>> = const { RefCell::new(Vec::new()) };
    static HAS_WOKEN: Cell<bool> = const { Cell::new(false) };
}

pub(super) struct TaskState {
    pub(super) card: Arc<Card>,
    pub(super) process: ProcessId,
    pub(super) life: u32,
    pub(super) status: Status,
    pub(super) pace: Pace,
    /// Added to its next turn.
    pub(super) delay: Time,
    refusals: u16,
    turn: Turn,
    fiber: Option<Box<Fiber>>,
}

impl TaskState {
    #[inline]
    fn next_turn(&mut self, id: TaskId, from: Time) -> Turn {
        let time = from + self.pace.latency() + std::mem::take(&mut self.delay);
        self.pace.turn(id, time)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Status {
    Ready,
    Parked(Awaited),
    /// Running, ended or frozen.
    Off,
}

/// What can be known of a task from outside its thread. It is the task's waker too.
pub(super) struct Card {
    run: RunId,
    task: TaskId,
    pub(super) name: Arc<str>,
    /// The line of its latest call, until it ends.
    pub(super) origin: AtomicCell<Option<Origin>>,
}

impl Wake for Card {
    fn wake(self: Arc<Self>) {
        // At a thread's exit there is no run left to wake.
        let _ = WOKEN.try_with(|woken| woken.borrow_mut().push((self.run, self.task)));
        HAS_WOKEN.set(true);
    }
}

/// A task's name, and the line of its latest call.
type Place = (Arc<str>, Option<Origin>);

/// A worker thread's signs of life, for the watchdog. Aligned, so that workers share no cache line.
#[derive(Default)]
#[repr(align(128))]
pub(in crate::sim) struct Pulse {
    beats: AtomicU64,
    seed: AtomicU64,
    running: AtomicU32,
    cards: Mutex<Vec<Arc<Card>>>,
}

impl Pulse {
    pub(super) fn start(&self, seed: u64) {
        self.seed.store(seed, Relaxed);
        self.cards.lock().clear();
        self.beat(TEST);
    }

    #[inline]
    fn beat(&self, task: TaskId) {
        self.beats.store(self.beats.load(Relaxed) + 1, Relaxed);
        self.running.store(task, Relaxed);
    }

    pub(in crate::sim) fn beats(&self) -> u64 {
        self.beats.load(Relaxed)
    }

    /// The seed, then each live task's place, with the running task first.
    pub(in crate::sim) fn whereabouts(&self) -> (u64, Vec<Place>) {
        let (cards, running) = (self.cards.lock(), self.running.load(Relaxed));
        let others = cards.iter().filter(|card| card.task != running && card.origin.load().is_some());
        let places = cards.get(running as usize).into_iter().chain(others);
        (self.seed.load(Relaxed), places.map(|card| (card.name.clone(), card.origin.load())).collect())
    }
}

/// What the scheduler is to do.
pub(in crate::sim) enum Next {
    Resume(Box<Fiber>),
    /// Something happened on the servers.
    CheckInvariants,
    ReturnToTest,
}

/// How a task gets past a place where it would block.
pub(in crate::sim) enum Passage {
    Suspend,
    /// The scenario has no fiber, so it runs the scheduler until its own turn comes.
    Schedule,
    Continue,
    Unwind,
    Abandon,
    /// An invariant made a call.
    Forbidden,
}

impl World {
    pub(super) fn add_task(&mut self, process: ProcessId, name: Arc<str>, fiber: Option<Box<Fiber>>) -> TaskId {
        let task = self.tasks.len() as TaskId;
        let card = Arc::new(Card { run: self.run, task, name, origin: AtomicCell::new(None) });
        self.pulse.cards.lock().push(card.clone());
        let owner = &mut self.processes[process as usize];
        owner.tasks += 1;
        let (life, pace) = (owner.life, self.agenda.pace(u64::from(process) << 32 | u64::from(owner.tasks)));
        self.tasks.push(TaskState {
            card,
            process,
            life,
            status: Status::Off,
            pace,
            delay: 0,
            refusals: 0,
            turn: Turn::NONE,
            fiber,
        });
        task
    }

    /// Starts `work` as a task of `process`.
    pub(in crate::sim) fn start_task(&mut self, process: ProcessId, name: Arc<str>, work: impl FnOnce() + 'static) {
        let stack = match Fiber::stack() {
            Ok(stack) => stack,
            Err(error) => {
                // Dropping it could make a call.
                std::mem::forget(work);
                return self.fail(Cause::misuse(format!("there is no room for another task's stack: {error}")));
            }
        };
        let run = self.run;
        let fiber = Fiber::new(stack, move |order| {
            if let Err(panic) = panics::catch(move || (order == Order::Continue).then(work)) {
                run.with(|world| world.fail(Cause::panic(&world.task_name(), panic)));
            }
        });
        let task = self.add_task(process, name, Some(fiber));
        self.make_ready(task, self.now);
    }

    pub(in crate::sim) fn current_process(&self) -> ProcessId {
        self.tasks[self.current.unwrap_or(TEST) as usize].process
    }

    pub(in crate::sim) fn task_name(&self) -> Arc<str> {
        self.tasks[self.current.unwrap_or(TEST) as usize].card.name.clone()
    }

    pub(in crate::sim) fn waker(&self) -> Waker {
        self.tasks[self.current.unwrap_or(TEST) as usize].card.clone().into()
    }

    /// Whether the running task must carry on alone. The count of panics belongs to the thread, so another task
    /// would take itself to be panicking too, and poison its mutexes.
    #[inline]
    pub(super) fn is_hurried(&self) -> bool {
        self.is_over || std::thread::panicking()
    }

    /// Ends the running task's step. It is ready again at once.
    #[inline(always)]
    pub(in crate::sim) fn step(&mut self, origin: Origin) -> Passage {
        let Some(task) = self.current else { return Passage::Forbidden };
        if self.is_hurried() {
            return self.hurry(task, false);
        }
        self.take_wakes();
        let state = &mut self.tasks[task as usize];
        let turn = state.next_turn(task, self.now);
        // If the scheduler would only hand the thread straight back, it need not be asked.
        let process = &self.processes[state.process as usize];
        let is_free = state.life == process.life && process.paused_until <= self.now && self.unfinished > 0;
        if is_free && self.agenda.is_next(turn) && self.invariants.is_empty() && self.tally.steps < self.step_limit {
            state.card.origin.store(Some(origin));
            self.now = turn.time();
            self.tally.steps += 1;
            self.switch_to(task);
            return Passage::Continue;
        }
        self.book(turn);
        self.leave_task(task, origin)
    }

    /// As [`step`](Self::step), at a place where a fault may strike.
    pub(in crate::sim) fn risky_step(&mut self, origin: Origin) -> Passage {
        self.reach(Point::Wait);
        self.step(origin)
    }

    /// A step for a call that does not know its line.
    pub(in crate::sim) fn step_in_place(&mut self) -> Passage {
        let latest = self.tasks[self.current.unwrap_or(TEST) as usize].card.origin.load();
        self.step(latest.unwrap_or(Location::caller()))
    }

    /// A slow step, for a call that fails without being sent. A loop of them soon reaches the end of an outage.
    pub(in crate::sim) fn refused_step(&mut self, origin: Origin) -> Passage {
        if let Some(id) = self.current {
            let task = &mut self.tasks[id as usize];
            task.refusals = task.refusals.saturating_add(1);
            task.delay += Time::from(task.refusals / 16) * 1_000_000;
        }
        self.step(origin)
    }

    /// Counts a look at something that only another step can change. A long run of them is a busy wait.
    #[inline]
    pub(in crate::sim) fn is_spinning(&mut self) -> bool {
        self.spins += 1;
        self.spins > 256 && self.current.is_some()
    }

    #[inline]
    pub(in crate::sim) fn park(&mut self, origin: Origin, until: Time, on: Awaited) -> Passage {
        let Some(id) = self.current else { return Passage::Forbidden };
        if self.is_hurried() {
            self.now = if until < NEVER { self.now.max(until) } else { self.now };
            return self.hurry(id, true);
        }
        let task = &mut self.tasks[id as usize];
        task.status = Status::Parked(on);
        self.reach(Point::Wait);
        let task = &mut self.tasks[id as usize];
        if task.status != Status::Ready {
            let delay = if until < NEVER { std::mem::take(&mut task.delay) } else { 0 };
            task.turn = task.pace.turn(id, until.max(self.now + 1) + delay);
            self.agenda.book(task.turn);
        }
        self.leave_task(id, origin)
    }

    #[inline]
    fn leave_task(&mut self, task: TaskId, origin: Origin) -> Passage {
        self.tasks[task as usize].card.origin.store(Some(origin));
        if task == TEST { Passage::Schedule } else { Passage::Suspend }
    }

    #[cold]
    fn hurry(&mut self, task: TaskId, is_waiting: bool) -> Passage {
        self.spins += 1;
        let is_patient = self.spins < UNWINDING_CALLS;
        match (task == TEST, std::thread::panicking()) {
            // The scenario's own values are dropped without a panic, after `run` has failed.
            (true, false) if is_waiting || !is_patient => Passage::Unwind,
            (true, _) => Passage::Continue,
            (false, true) if is_patient => Passage::Continue,
            // It has caught the unwinding.
            (false, false) if is_patient => Passage::Unwind,
            (false, _) => {
                if let Some(panic) = panics::take_latest() {
                    self.fail(Cause::panic(&self.task_name(), panic));
                }
                Passage::Abandon
            }
        }
    }

    #[inline]
    fn make_ready(&mut self, id: TaskId, from: Time) {
        let turn = self.tasks[id as usize].next_turn(id, from);
        self.book(turn);
    }

    #[inline]
    fn book(&mut self, turn: Turn) {
        let task = &mut self.tasks[turn.task() as usize];
        self.ready += u32::from(task.status != Status::Ready);
        (task.status, task.turn) = (Status::Ready, turn);
        self.agenda.book(turn);
    }

    #[inline]
    fn take_wakes(&mut self) {
        if HAS_WOKEN.replace(false) {
            WOKEN.with_borrow_mut(|woken| {
                let own = self.run;
                woken.drain(..).filter(|&(run, _)| run == own).for_each(|(_, task)| self.wake(task));
            });
        }
    }

    pub(super) fn wake(&mut self, task: TaskId) {
        if matches!(self.tasks[task as usize].status, Status::Parked(_)) {
            self.make_ready(task, self.now);
        }
    }

    /// Takes back the fiber that has just run, if it has not ended.
    #[inline]
    pub(in crate::sim) fn stow(&mut self, fiber: Option<Box<Fiber>>) {
        let task = &mut self.tasks[self.current.take().expect("a task has run") as usize];
        if fiber.is_none() {
            task.card.origin.store(None);
        }
        task.fiber = fiber;
    }

    /// Makes way for the scheduler on the scenario's stack.
    pub(in crate::sim) fn stow_the_test(&mut self) {
        self.current = None;
    }

    pub(in crate::sim) fn resume_the_test(&mut self) {
        self.switch_to(TEST);
    }

    #[inline]
    pub(in crate::sim) fn next(&mut self) -> Next {
        self.take_wakes();
        if self.tally.steps >= self.step_limit {
            self.fail_as_livelock();
        }
        while !self.is_over && !self.has_settled() {
            let Some(turn) = self.agenda.pop_turn(|turn| self.tasks[turn.task() as usize].turn == turn) else {
                self.ring_next_alarm();
                return Next::CheckInvariants;
            };
            let (id, task) = (turn.task(), &mut self.tasks[turn.task() as usize]);
            self.ready -= u32::from(task.status == Status::Ready);
            (task.status, task.turn) = (Status::Off, Turn::NONE);
            let process = &self.processes[task.process as usize];
            if task.life != process.life {
                continue;
            }
            self.now = self.now.max(turn.time());
            if process.paused_until > self.now {
                self.make_ready(id, process.paused_until);
                continue;
            }
            let fiber = task.fiber.take();
            self.tally.steps += 1;
            self.switch_to(id);
            return fiber.map_or(Next::ReturnToTest, Next::Resume);
        }
        self.tasks[TEST as usize].status = Status::Off;
        self.switch_to(TEST);
        Next::ReturnToTest
    }

    #[inline]
    fn switch_to(&mut self, task: TaskId) {
        (self.current, self.spins) = (Some(task), 0);
        self.pulse.beat(task);
    }

    /// Whether `run` can return: the processes have finished, every fault has played out, and the daemons are idle.
    #[inline]
    fn has_settled(&mut self) -> bool {
        if self.unfinished > 0 || !self.is_running {
            return false;
        }
        self.is_perilous = false;
        if self.has_aftermath() {
            return false;
        }
        self.settling_steps += 1;
        self.is_running = self.ready > 0 && self.settling_steps <= SETTLING_STEPS;
        !self.is_running
    }

    /// The next fiber to unwind. The youngest goes first, since an older one's `Drop` may join it.
    pub(in crate::sim) fn next_to_unwind(&mut self, below: &mut usize) -> Option<Box<Fiber>> {
        let live = self.tasks[..self.tasks.len().min(*below)].iter().rposition(|task| task.fiber.is_some());
        *below = live.unwrap_or(0);
        self.switch_to(*below as TaskId);
        self.tasks[*below].fiber.take()
    }
}
