//! How a search is set up and started.

use std::error::Error as StdError;
use std::fmt;
use std::ops::{Bound, Range, RangeBounds};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::{Failure, Faults, Sim, Summary, search};
use crate::kernel::Kernel;
use crate::model::{Limits, Result, SessionId};
use crate::session::SessionOptions;
use crate::state::State;

/// A search for a seed under which a scenario fails. The [module](super) has an example.
///
/// Three environment variables override what the code asks for:
///
/// | Variable | Meaning |
/// |---|---|
/// | `ZOOKERNEL_SEED` | Replays one run, given as a report prints it. |
/// | `ZOOKERNEL_SEEDS` | The seeds to search: a count, or a range such as `500000..1000000`. |
/// | `ZOOKERNEL_THREADS` | The number of threads. |
#[derive(Debug, Clone)]
#[must_use]
pub struct Simulation(Settings);

#[derive(Debug, Clone)]
pub(super) struct Settings {
    pub(super) seeds: Range<u64>,
    pub(super) replay: Option<String>,
    pub(super) faults: Faults,
    pub(super) threads: Option<usize>,
    pub(super) options: SessionOptions,
    pub(super) limits: Limits,
    pub(super) step_limit: u64,
    pub(super) watchdog: Duration,
    pub(super) start: Option<Arc<Start>>,
    pub(super) timeline_dir: Option<PathBuf>,
    pub(super) reads_environment: bool,
}

/// A tree that every run starts from.
pub(super) struct Start {
    pub(super) state: State,
    /// The owners of its ephemerals.
    pub(super) sessions: Vec<SessionId>,
    pub(super) newest_millisecond: i64,
}

impl Simulation {
    /// Seeds 0 to 999, with all faults, on every core.
    pub fn new() -> Self {
        Self(Settings {
            seeds: 0..1_000,
            replay: None,
            faults: Faults::all(),
            threads: None,
            options: SessionOptions::new(),
            limits: Limits::default(),
            step_limit: 5_000_000,
            watchdog: Duration::from_secs(20),
            start: None,
            timeline_dir: None,
            reads_environment: true,
        })
    }

    /// The seeds to search.
    pub fn seeds(mut self, seeds: impl RangeBounds<u64>) -> Self {
        let edge = |bound: Bound<&u64>, is_start: bool| match bound {
            Bound::Included(&seed) => seed.saturating_add(u64::from(!is_start)),
            Bound::Excluded(&seed) => seed.saturating_add(u64::from(is_start)),
            Bound::Unbounded if is_start => 0,
            Bound::Unbounded => u64::MAX,
        };
        self.0.seeds = edge(seeds.start_bound(), true)..edge(seeds.end_bound(), false);
        self
    }

    /// Makes just one run: a seed, or a shrunk run as [`Failure::replay`] gives it.
    pub fn replay(mut self, run: &str) -> Self {
        self.0.replay = Some(run.into());
        self
    }

    /// The kinds of fault that seeds draw from.
    pub fn faults(mut self, faults: Faults) -> Self {
        self.0.faults = faults;
        self
    }

    /// The most threads to search on. The result is the same on any number.
    pub fn threads(mut self, threads: usize) -> Self {
        self.0.threads = Some(threads);
        self
    }

    /// The options that sessions are opened with. Drawn partitions and pauses scale with the timeout.
    pub fn session_options(mut self, options: SessionOptions) -> Self {
        self.0.options = options;
        self
    }

    /// The bounds on requests and queues.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.0.limits = limits;
        self
    }

    /// How many steps a run may take before it counts as a livelock. The default is 5,000,000.
    pub fn max_steps(mut self, steps: u64) -> Self {
        self.0.step_limit = steps;
        self
    }

    /// How long one step may take in real time. The default is 20 seconds.
    ///
    /// A step that takes longer is stuck, most likely on a `std` mutex that another process holds across a call. No
    /// thread can be stopped from outside, so the watchdog says who is where, and ends the program with status 101.
    pub fn watchdog(mut self, limit: Duration) -> Self {
        self.0.watchdog = limit;
        self
    }

    /// Starts every run from a copy of the kernel's tree as it is now, and with its limits. The owners of its
    /// ephemerals are not there, so those go after the session timeout. Copying takes time in each seed.
    pub fn starting_from(mut self, kernel: &Kernel) -> Self {
        let state = kernel.replica();
        let mut sessions: Vec<_> = state.inspect_all().filter_map(|node| node.stat().ephemeral_owner).collect();
        sessions.sort_unstable();
        sessions.dedup();
        let newest_millisecond = state.inspect_all().map(|node| node.stat().mtime).max().unwrap_or(0);
        self.0.limits = state.limits();
        self.0.start = Some(Arc::new(Start { state, sessions, newest_millisecond }));
        self
    }

    /// Where a failure's HTML timeline is written. The default is `zookernel` in Cargo's target directory.
    pub fn timeline_dir(mut self, directory: impl Into<PathBuf>) -> Self {
        self.0.timeline_dir = Some(directory.into());
        self
    }

    /// Makes the environment variables have no effect, for a test that depends on its exact seeds.
    pub fn ignore_environment(mut self) -> Self {
        self.0.reads_environment = false;
        self
    }

    /// Runs `scenario` for each seed, and returns the report of the lowest that fails.
    ///
    /// A few seeds are run twice, to see that the scenario is deterministic, and a failing one many times, to shrink
    /// it. So each call of `scenario` must make its own state.
    pub fn explore(&self, scenario: impl Fn(Sim) -> Result<()> + Sync) -> Result<Summary, Failure> {
        self.explore_fallible(scenario)
    }

    /// As [`explore`](Self::explore), for a scenario with an error type of its own.
    pub fn explore_fallible<E>(&self, scenario: impl Fn(Sim) -> Result<(), E> + Sync) -> Result<Summary, Failure>
    where
        E: Into<Box<dyn StdError>>,
    {
        search::explore(self.0.clone(), &|sim| scenario(sim).map_err(Into::into))
    }

    /// As [`explore`](Self::explore), and prints the summary.
    ///
    /// # Panics
    ///
    /// With the report, if a seed fails.
    #[track_caller]
    pub fn check(&self, scenario: impl Fn(Sim) -> Result<()> + Sync) {
        self.check_fallible(scenario);
    }

    /// As [`check`](Self::check), for a scenario with an error type of its own.
    ///
    /// ```
    /// use zookernel::CreateMode;
    /// use zookernel::sim::Simulation;
    ///
    /// Simulation::new().seeds(0..10).check_fallible(|sim| -> Result<(), Box<dyn std::error::Error>> {
    ///     sim.connect()?.create("/port", b"8080", CreateMode::Persistent)?;
    ///     sim.run()?;
    ///     let (port, _) = sim.connect()?.get("/port")?;
    ///     assert_eq!(str::from_utf8(&port)?.parse::<u16>()?, 8080);
    ///     Ok(())
    /// });
    /// ```
    #[track_caller]
    pub fn check_fallible<E: Into<Box<dyn StdError>>>(&self, scenario: impl Fn(Sim) -> Result<(), E> + Sync) {
        match self.explore_fallible(scenario) {
            Ok(summary) => println!("{summary}"),
            Err(failure) => panic!("{failure}"),
        }
    }
}

impl Default for Simulation {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Start {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Start").field("nodes", &self.state.node_count()).finish_non_exhaustive()
    }
}
