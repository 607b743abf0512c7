//! How long a recipe's call waits, and riding out a lost connection within that time.

use std::time::Duration;

use crate::{Error, Event, Result, Session, Watcher};

/// The session of one call to a recipe, bound to that call's deadline. Running out of it is [`Error::TimedOut`].
///
/// ```
/// use std::time::Duration;
/// use zookernel::recipes::parts::Patience;
/// use zookernel::{Kernel, Result};
///
/// fn await_node(path: &str, patience: &Patience) -> Result<()> {
///     let watcher = patience.session().watcher();
///     while patience.retry(|_| watcher.exists(path))?.is_none() {
///         patience.wait(&watcher)?;
///     }
///     Ok(())
/// }
///
/// let session = Kernel::new().connect()?;
/// let patience = Patience::limited(&session, Duration::from_millis(1));
/// assert_eq!(patience.attempt(|patience| await_node("/ready", patience))?, None);
/// # Ok::<(), zookernel::Error>(())
/// ```
#[derive(Debug)]
pub struct Patience {
    session: Session,
    kind: Kind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    None,
    Prompt,
    /// The session's deadline is the call's own.
    Limited,
    /// The session's deadline, if it has one, is the view's.
    Endless,
}

impl Patience {
    /// Waits for as long as the session lives and its view allows.
    #[track_caller]
    pub fn endless(session: &Session) -> Self {
        Self { session: session.at_caller(), kind: Kind::Endless }
    }

    /// Waits up to `timeout` in all, for a `_timeout` form.
    #[track_caller]
    pub fn limited(session: &Session, timeout: Duration) -> Self {
        let limited = session.at_caller().with_timeout(timeout);
        let kind = if limited.deadline() == session.deadline() { Kind::Endless } else { Kind::Limited };
        Self { session: limited, kind }
    }

    /// Waits for nobody else, and fails if the session is cut off, for a `try_` form.
    #[track_caller]
    pub fn none(session: &Session) -> Self {
        Self { session: session.at_caller(), kind: Kind::None }
    }

    /// As [`none`](Self::none), except that after a lost reply [`Receipts`](super::Receipts) waits for the
    /// connection, to learn the outcome. This suits a write that has no turn to wait for.
    #[track_caller]
    pub fn prompt(session: &Session) -> Self {
        Self { session: session.at_caller(), kind: Kind::Prompt }
    }

    /// As [`none`](Self::none), and does not wait even for a connection that is coming back.
    #[track_caller]
    pub(crate) fn hasty(session: &Session) -> Self {
        Self::none(&session.without_waiting())
    }

    /// The view to make the call's requests and watchers from.
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// Runs the body of a `try_` or `_timeout` form, and gives `None` if this patience runs out. The deadline of the
    /// view that it was made from is still an error, so that a loop around a `_timeout` form ends.
    #[inline]
    pub fn attempt<T>(&self, body: impl FnOnce(&Self) -> Result<T>) -> Result<Option<T>> {
        match body(self) {
            Err(Error::TimedOut) if self.kind != Kind::Endless => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    /// Makes a call that is safe to repeat, again after each lost connection.
    pub fn retry<T>(&self, mut call: impl FnMut(&Session) -> Result<T>) -> Result<T> {
        loop {
            match call(&self.session) {
                Err(error) => self.ride_out(error)?,
                done => return done,
            }
        }
    }

    /// Waits for the next event of a watcher that was made from [`session`](Self::session).
    pub fn wait(&self, watcher: &Watcher) -> Result<Event> {
        self.check_may_wait()?;
        watcher.recv()
    }

    /// As [`wait`](Self::wait), but `None` after `pause`.
    pub(crate) fn wait_at_most(&self, watcher: &Watcher, pause: Duration) -> Result<Option<Event>> {
        self.check_may_wait()?;
        watcher.recv_timeout(pause)
    }

    /// A stream of events never makes a watcher time out, so the clock is read here as well.
    pub(crate) fn check_may_wait(&self) -> Result<()> {
        if self.may_wait() && !self.is_overdue() { Ok(()) } else { Err(Error::TimedOut) }
    }

    pub(crate) fn may_wait(&self) -> bool {
        matches!(self.kind, Kind::Limited | Kind::Endless)
    }

    pub(crate) fn is_overdue(&self) -> bool {
        self.may_wait() && self.session.deadline().is_some_and(|deadline| self.session.now() >= deadline)
    }

    /// Returns once it is worth trying again after `error`, and otherwise gives it back.
    pub(crate) fn ride_out(&self, error: Error) -> Result<()> {
        match error {
            Error::ConnectionLoss { .. } => Ok(()),
            Error::NotConnected { .. } if self.may_wait() => self.session.wait_connected(),
            _ => Err(error),
        }
    }

    /// The patience for finding out whether a write went through.
    pub(crate) fn in_doubt(&self) -> Self {
        Self { session: self.session.clone(), kind: if self.kind == Kind::Prompt { Kind::Endless } else { self.kind } }
    }

    /// What is left of this patience, on another session.
    pub(crate) fn on(&self, session: &Session) -> Self {
        Self { session: session.waiting_as(&self.session), kind: self.kind }
    }
}

/// The time of day that it will be after `delay`, in milliseconds since the Unix epoch, rounded up.
pub(crate) fn epoch_ms(session: &Session, delay: Duration) -> u64 {
    u64::try_from(since_epoch(session).saturating_add(delay).as_nanos().div_ceil(1_000_000)).unwrap_or(u64::MAX)
}

/// How long it is until a time that [`epoch_ms`] gave.
pub(crate) fn time_until(session: &Session, epoch_ms: u64) -> Duration {
    Duration::from_millis(epoch_ms).saturating_sub(since_epoch(session))
}

fn since_epoch(session: &Session) -> Duration {
    session.wall_clock().duration_since(std::time::UNIX_EPOCH).unwrap_or_default()
}
