//! What a scenario is given to build and drive one run.

use std::fmt::Display;
use std::panic::Location;
use std::rc::Rc;
use std::time::Duration;

use super::backend::Simulated;
use super::report::{Topic, words};
use super::script::Cue;
use super::switch::pass;
use super::world::{RunId, Traits, World};
use super::{Call, Fenced, Mishap, Process, Tree};
use crate::model::{Error, Result};
use crate::session::{Session, SessionOptions};

/// One seed's run. It is `Copy`, so any process or task can take it along with `move`.
///
/// A scenario sets the tree up, spawns processes, calls [`run`](Self::run), and then makes its final checks. An error
/// or a panic at any of those stages fails the seed.
///
/// ```
/// use zookernel::sim::Simulation;
/// use zookernel::{CreateMode, Version};
///
/// Simulation::new().seeds(0..100).check(|sim| {
///     sim.connect()?.create("/config", b"old", CreateMode::Persistent)?;
///     let restarted = sim.sometimes("the writer needs a second life");
///     sim.spawn("writer", move |session| {
///         restarted.observe(sim.life() > 0);
///         session.set("/config", b"new", Version::ANY).map(drop)
///     });
///     sim.invariant("the node stays", |tree| tree.exists("/config").is_some());
///     sim.run()?;
///     assert_eq!(sim.connect()?.get("/config")?.0, b"new");
///     Ok(())
/// });
/// ```
///
/// # Panics
///
/// Its methods panic if they are called from another thread, or after the scenario has returned.
#[derive(Debug, Clone, Copy)]
pub struct Sim {
    pub(super) run: RunId,
}

impl Sim {
    /// Adds a process, which starts in [`run`](Self::run) with a session of its own.
    ///
    /// If it crashes, or returns an error of a lost connection, session or grant, it is restarted on a new session, as
    /// a supervisor would. Any other error or a panic fails the seed, and so does one of those when no fault has
    /// struck. [`process`](Self::process) has the options.
    pub fn spawn(self, name: &str, body: impl Fn(Session) -> Result<()> + 'static) {
        self.process(name).spawn(body);
    }

    /// Begins a process that has options, or an error type of its own.
    pub fn process(self, name: &str) -> Process<'_> {
        Process { sim: self, name, traits: Traits::default() }
    }

    /// Runs the processes under faults until all but the daemons have finished. Then the faults stop and play out:
    /// connections come back, dead processes' sessions time out, followers catch up and the daemons go idle.
    ///
    /// It fails if the seed has failed. A scenario can spawn more processes and call it again.
    #[track_caller]
    pub fn run(self) -> Result<()> {
        let origin = Location::caller();
        pass(self.run, self.run.with(|world| world.begin(origin)));
        self.run.with(|world| world.cause.as_ref().map_or(Ok(()), |cause| Err(Error::misuse(&*cause.text))))
    }

    /// Opens a session. The scenario's own sessions meet no faults and read from the leader, so they suit set-up and
    /// final checks. Inside a process, it opens one more session of that process, with its options.
    #[track_caller]
    pub fn connect(self) -> Result<Session> {
        self.connect_with(self.run.with(|world| world.options_for(world.current_process()).clone()))
    }

    /// As [`connect`](Self::connect), with options.
    #[track_caller]
    pub fn connect_with(self, options: SessionOptions) -> Result<Session> {
        Simulated::open(self.run, options, Location::caller()).map(Session::new)
    }

    /// The true tree, as the leader has it.
    pub fn tree(self) -> Tree {
        Tree::new(self.run)
    }

    /// Checks something after every step from now on. It may read the tree and the test's own state.
    pub fn invariant<V: Verdict>(self, name: &str, holds: impl Fn(Tree) -> V + 'static) {
        let invariant = (name.into(), Rc::new(move |tree| holds(tree).objection()) as Rc<_>);
        self.run.with(|world| Rc::make_mut(&mut world.invariants).push(invariant));
    }

    /// Claims that some seed gets somewhere. The search fails if none does, since it has then not tested that case.
    pub fn sometimes(self, name: &str) -> Claim {
        self.run.with(|world| {
            let known = world.claims.iter().position(|(known, _)| **known == *name);
            let index = known.unwrap_or_else(|| {
                world.claims.push((name.into(), false));
                world.claims.len() - 1
            });
            Claim { run: self.run, index }
        })
    }

    /// A resource outside the tree that checks fencing tokens.
    pub fn fenced(self, name: &str) -> Fenced {
        Fenced::new(self.run, name)
    }

    /// Scripts a fault for a process, at a [time](Self::now). The search fails if it strikes in no seed.
    ///
    /// ```
    /// use std::time::Duration;
    /// use zookernel::sim::{FaultKind, Faults, Simulation};
    ///
    /// Simulation::new().seeds(0..10).faults(Faults::none()).check(|sim| {
    ///     sim.at(Duration::from_secs(1), "sleeper", FaultKind::Pause.lasting(Duration::from_secs(60)));
    ///     sim.spawn("sleeper", move |session| {
    ///         session.sleep(Duration::from_secs(2));
    ///         assert_eq!(session.exists("/").is_err(), sim.life() == 0);
    ///         Ok(())
    ///     });
    ///     sim.run()
    /// });
    /// ```
    pub fn at(self, time: Duration, process: &str, fault: impl Into<Mishap>) {
        self.cue(process, fault.into(), None, Some(time), format_args!("at {}", words::span(time)));
    }

    /// Scripts a fault for a process, just before one of its requests reaches the server. The search fails if it
    /// strikes in no seed.
    ///
    /// ```
    /// use zookernel::sim::{Call, FaultKind, Faults, Simulation};
    /// use zookernel::{CreateMode, Error};
    ///
    /// Simulation::new().seeds(0..10).faults(Faults::none()).check(|sim| {
    ///     sim.on(Call::create().under("/job"), "worker", FaultKind::LostReply);
    ///     sim.spawn("worker", |session| {
    ///         let outcome = session.create("/job", b"", CreateMode::Persistent);
    ///         assert!(matches!(outcome, Err(Error::ConnectionLoss { .. })));
    ///         assert!(session.exists("/job")?.is_some());
    ///         Ok(())
    ///     });
    ///     sim.run()
    /// });
    /// ```
    pub fn on(self, call: Call, process: &str, fault: impl Into<Mishap>) {
        self.cue(process, fault.into(), Some(call.clone()), None, format_args!("on {call}"));
    }

    fn cue(self, process: &str, mishap: Mishap, call: Option<Call>, time: Option<Duration>, when: impl Display) {
        let claim = self.sometimes(&format!("the scripted {mishap} strikes {process} {when}"));
        self.run.with(|world| world.add_cue(Cue { process: process.into(), mishap, call, matches: 0, claim }, time));
    }

    /// Makes a fault strike a process now. A process can aim one at itself, to crash at an exact line.
    ///
    /// One that has nothing to strike, such as a crash of a process that has finished, has no effect.
    #[track_caller]
    pub fn inject(self, process: &str, fault: impl Into<Mishap>) {
        let (mishap, origin) = (fault.into(), Location::caller());
        self.run.with(|world| world.inject(process, mishap));
        pass(self.run, self.run.with(|world| world.step(origin)));
    }

    /// Lets the others run, and a fault strike. A test's own mock of an outside service calls this.
    #[track_caller]
    pub fn step(self) {
        let origin = Location::caller();
        pass(self.run, self.run.with(|world| world.risky_step(origin)));
    }

    /// Adds a line to the story of a failure. It is only formatted then, so pass `format_args!`.
    pub fn note(self, text: impl Display) {
        if self.run.with(|world| world.story.is_some()) {
            let text = text.to_string();
            self.run.with(|world| world.tell(world.current_process(), Topic::Note, |_| text));
        }
    }

    /// How many times the calling process has been restarted: 0 in its first life.
    pub fn life(self) -> u32 {
        self.run.with(|world| world.life())
    }

    /// The seed of this run.
    pub fn seed(self) -> u64 {
        self.run.with(|world| world.seed)
    }

    /// The virtual time since the run began, which is what every session's [`now`](Session::now) gives.
    pub fn now(self) -> Duration {
        Duration::from_nanos(self.run.with(|world| world.now))
    }

    /// A seeded number below `bound`, from the calling process's own stream.
    ///
    /// # Panics
    ///
    /// If `bound` is 0.
    #[track_caller]
    pub fn random_below(self, bound: u64) -> u64 {
        assert!(bound > 0, "no number is below 0");
        self.run.with(|world| world.random().u64(..bound))
    }
}

/// Something that should happen in some seed, from [`Sim::sometimes`].
#[derive(Debug, Clone, Copy)]
#[must_use = "a claim that is never reached fails the search"]
pub struct Claim {
    run: RunId,
    index: usize,
}

impl Claim {
    /// It has happened.
    pub fn reach(self) {
        self.run.with(|world| self.reach_in(world));
    }

    /// It has happened, if `has_happened`.
    pub fn observe(self, has_happened: bool) {
        if has_happened {
            self.reach();
        }
    }

    pub(super) fn reach_in(self, world: &mut World) {
        world.claims[self.index].1 |= !world.is_over;
    }
}

/// What an [invariant](Sim::invariant) returns: a `bool`, a `Result` whose error says what is wrong, or nothing if it
/// uses `assert!`.
pub trait Verdict {
    /// `None` if the invariant holds, and otherwise any details.
    fn objection(self) -> Option<String>;
}

impl Verdict for bool {
    fn objection(self) -> Option<String> {
        (!self).then(String::new)
    }
}

impl Verdict for () {
    fn objection(self) -> Option<String> {
        None
    }
}

impl<E: Display> Verdict for Result<(), E> {
    fn objection(self) -> Option<String> {
        self.err().map(|error| error.to_string())
    }
}
