//! A process: a function that is given a session, and restarted when a fault ends it.

use std::error::Error as StdError;
use std::panic::Location;
use std::rc::Rc;
use std::time::Duration;

use super::Sim;
use super::backend::{NO_SERVER, Simulated};
use super::world::{RunId, Traits};
use crate::model::{Error, Result, SessionId, ZnodePath};
use crate::session::{Session, SessionOptions};

/// A process that is yet to be spawned, from [`Sim::process`].
///
/// ```
/// use zookernel::CreateMode;
/// use zookernel::sim::Simulation;
///
/// Simulation::new().seeds(0..50).check(|sim| {
///     sim.process("listener").daemon().spawn(|session| {
///         let watcher = session.watcher();
///         watcher.watch_recursive("/")?;
///         loop {
///             watcher.recv()?;
///         }
///     });
///     sim.process("member").without_faults().keep_session().spawn(|session| {
///         session.create("/member", b"", CreateMode::Ephemeral).map(drop)
///     });
///     sim.run()?;
///     assert!(sim.tree().exists("/member").is_some());
///     Ok(())
/// });
/// ```
#[derive(Debug)]
#[must_use = "a process does nothing until it is spawned"]
pub struct Process<'a> {
    pub(super) sim: Sim,
    pub(super) name: &'a str,
    pub(super) traits: Traits,
}

impl Process<'_> {
    /// The run need not wait for it to finish. Faults strike only until the other processes have.
    pub fn daemon(mut self) -> Self {
        self.traits.is_daemon = true;
        self
    }

    /// Once it crashes, or returns an error that a fault explains, it stays down and counts as finished.
    pub fn without_restart(mut self) -> Self {
        self.traits.stays_down = true;
        self
    }

    /// It is restarted for a lost session or grant even if no fault has struck, as when the scenario itself deletes
    /// its node or lets its lease lapse. Otherwise such an error can only come from a bug, and fails the seed.
    pub fn expect_losses(mut self) -> Self {
        self.traits.expects_losses = true;
        self
    }

    /// Its session stays open after it returns `Ok`. Closing would delete its ephemerals, and so hide any that it
    /// has left behind by mistake.
    pub fn keep_session(mut self) -> Self {
        self.traits.keeps_session = true;
        self
    }

    /// No drawn fault touches it, and it reads from the leader. This suits an observer or an operator.
    pub fn without_faults(mut self) -> Self {
        self.traits.is_sheltered = true;
        self
    }

    /// It starts this long after the others.
    pub fn after(mut self, delay: Duration) -> Self {
        self.traits.start_delay = delay;
        self
    }

    /// The options of its sessions, in place of the [simulation's](super::Simulation::session_options).
    pub fn session_options(mut self, options: SessionOptions) -> Self {
        self.traits.options = Some(options);
        self
    }

    /// As [`Sim::spawn`].
    pub fn spawn(self, body: impl Fn(Session) -> Result<()> + 'static) {
        self.spawn_fallible(body);
    }

    /// As [`spawn`](Self::spawn), for a body with an error type of its own. The process is restarted if that is, or
    /// has among its [sources](StdError::source), an [`Error`] that a fault explains. A wrapper that displays as the
    /// error inside it, as `anyhow::Error` and `#[error(transparent)]` do, counts as that error.
    pub fn spawn_fallible<E>(self, body: impl Fn(Session) -> Result<(), E> + 'static)
    where
        E: Into<Box<dyn StdError>> + 'static,
    {
        let body = Rc::new(move |session| body(session).map_or_else(Exit::of, |()| Exit::Done));
        self.sim.run.with(|world| world.spawn_process(self.name, self.traits, body));
    }
}

/// How a life ended.
pub(super) enum Exit {
    Done,
    /// By an error that a fault explains.
    Interrupted(String),
    /// `class` is the same for errors that differ only in their details.
    Failed {
        message: String,
        class: String,
    },
}

impl Exit {
    pub(super) fn of<E: Into<Box<dyn StdError>>>(error: E) -> Self {
        let error: Box<dyn StdError> = error.into();
        let chain = || std::iter::successors(Some(&*error), |&error| error.source());
        let mut message = error.to_string();
        for source in chain().skip(1).map(ToString::to_string) {
            if !message.contains(&source) {
                message = format!("{message}: {source}");
            }
        }
        match chain().find_map(|error| error.downcast_ref::<Error>()).map(Error::cause) {
            Some(own) if is_explained_by_a_fault(own) => Self::Interrupted(message),
            None if chain().any(|error| reads_as_a_fault(&error.to_string())) => Self::Interrupted(message),
            own => Self::Failed { message, class: format!("{:?}", own.map(std::mem::discriminant)) },
        }
    }
}

fn is_explained_by_a_fault(error: &Error) -> bool {
    error.is_transient() || matches!(error, Error::GrantLost { .. })
}

/// A transparent wrapper hides its error from both `downcast_ref` and `source`, so only the text can tell.
fn reads_as_a_fault(text: &str) -> bool {
    let (session, blank) = (SessionId::NOBODY, SessionId::NOBODY.to_string());
    let path = || ZnodePath::new(&blank);
    let samples = [
        Error::ConnectionLoss { path: path() },
        Error::NotConnected { path: path() },
        Error::GrantLost { path: path() },
        Error::SessionExpired { session },
    ];
    let fits = |(start, end): (&str, &str)| text.starts_with(start) && text.ends_with(end);
    text == NO_SERVER || samples.iter().any(|sample| sample.to_string().split_once(&blank).is_some_and(fits))
}

/// One life of the running process.
pub(super) fn live(run: RunId, options: SessionOptions, keeps_session: bool, body: &dyn Fn(Session) -> Exit) {
    let (exit, kept) = match Simulated::open(run, options, Location::caller()).map(Session::new) {
        Ok(session) => {
            let kept = keeps_session.then(|| session.clone());
            (body(session), kept)
        }
        Err(error) => (Exit::of(error), None),
    };
    run.with(|world| world.end_life(exit, kept));
}
