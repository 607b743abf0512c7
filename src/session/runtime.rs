//! Time, randomness, tasks and waiting, as the back end provides them.

use std::task::Waker;
use std::time::{Duration, SystemTime};

use smallvec::SmallVec;

use super::{Awaited, Channel, Session};
use crate::model::{Error, Result};

/// # Time and tasks
///
/// Code that uses these in place of `std::time`, `std::thread` and a global random source follows a manual clock,
/// and can be run deterministically.
impl Session {
    /// Monotonic time, counted from a moment that only the back end knows. Subtract two to measure a span.
    pub fn now(&self) -> Duration {
        self.backend().now()
    }

    /// The time of day, by the clock that stamps nodes.
    pub fn wall_clock(&self) -> SystemTime {
        self.backend().wall_clock()
    }

    /// Blocks for `duration`. Nothing cuts it short: [`rest`](Self::rest) is the form that can be.
    #[track_caller]
    pub fn sleep(&self, duration: Duration) {
        let deadline = self.now().saturating_add(duration);
        loop {
            self.backend().park(self, Some(deadline), Awaited::Time);
            if self.now() >= deadline {
                return;
            }
        }
    }

    /// Blocks for `duration`, and fails as soon as this view is cancelled or its deadline passes. This is the pause
    /// for a loop that must be able to stop.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # let session = zookernel::Kernel::new().connect()?;
    /// let stop = zookernel::Cancel::new();
    /// let poller = session.with_cancel(&stop).spawn("poller", |session| {
    ///     while session.rest(Duration::from_secs(3_600)).is_ok() { /* The hourly work. */ }
    /// })?;
    /// stop.cancel();
    /// poller.join()?;
    /// # Ok::<(), zookernel::Error>(())
    /// ```
    #[track_caller]
    pub fn rest(&self, duration: Duration) -> Result<()> {
        Channel::<()>::new().recv_timeout(self, duration).map(drop)
    }

    /// Sixty-four random bits, not fit for secrets.
    pub fn random(&self) -> u64 {
        self.backend().random()
    }

    /// Runs `work` in the background. It gets a [weak](Self::weak) handle, so it does not keep the session open, with
    /// this view's cancellation but not its deadline. Spawn from a [detached](Self::detached) view to pass on neither.
    ///
    /// ```
    /// # let session = zookernel::Kernel::new().connect()?;
    /// let task = session.spawn("counter", |session| session.descendant_count("/"))?;
    /// assert_eq!(task.join()??, 3);
    /// # Ok::<(), zookernel::Error>(())
    /// ```
    pub fn spawn<T, F>(&self, name: &str, work: F) -> Result<Task<T>>
    where
        T: Send + 'static,
        F: FnOnce(Session) -> T + Send + 'static,
    {
        let session = Self { deadline: None, origin: None, ..self.weak() };
        // Cancelling work and then joining it is the usual way to stop it, so the join must not be cancelled too.
        let joiner = session.detached();
        let task = Task { session: joiner, name: name.into(), outcome: Channel::new() };
        let outcome = Closer(task.outcome.clone());
        self.backend().spawn(name, Box::new(move || drop({ outcome }.0.send(work(session)))))?;
        Ok(task)
    }

    /// The one way to wait: parks until `source` has something, or `deadline` passes, or this view is cancelled.
    #[track_caller]
    pub(super) fn wait<S: Source>(&self, source: &S, deadline: Option<Duration>, awaited: Awaited) -> Result<S::Item> {
        if let Some(item) = source.poll(None) {
            return Ok(item);
        }
        let (waker, cancels) = (self.backend().waker(), &self.scope.cancels);
        let outcome = loop {
            if let Some(item) = source.poll(Some(&waker)) {
                break Ok(item);
            }
            if cancels.iter().any(|cancel| cancel.poll(Some(&waker)).is_some()) {
                break Err(Error::Cancelled);
            }
            if deadline.is_some_and(|deadline| self.now() >= deadline) {
                break Err(Error::TimedOut);
            }
            self.backend().park(self, deadline, awaited);
        };
        if outcome.is_err() {
            source.forget(&waker);
        }
        cancels.iter().for_each(|cancel| cancel.forget(&waker));
        outcome
    }

    /// As [`wait`](Self::wait), but `None` after `timeout`. The view's own deadline is still an error, so that a
    /// loop around this ends.
    #[track_caller]
    pub(super) fn wait_for<S: Source>(
        &self,
        source: &S,
        timeout: Duration,
        awaited: Awaited,
    ) -> Result<Option<S::Item>> {
        if let Some(item) = source.poll(None) {
            return Ok(Some(item));
        }
        let deadline = self.deadline_in(timeout);
        match self.wait(source, deadline, awaited) {
            Err(Error::TimedOut) if deadline != self.deadline => Ok(None),
            outcome => outcome.map(Some),
        }
    }
}

/// Something to wait on.
pub(super) trait Source {
    type Item;

    /// Takes the next item. If there is none, `waker` is woken when there may be.
    fn poll(&self, waker: Option<&Waker>) -> Option<Self::Item>;

    fn forget(&self, waker: &Waker);
}

/// Those who wait on a [`Source`].
#[derive(Debug, Default)]
pub(super) struct Waiters(SmallVec<[Waker; 1]>);

impl Waiters {
    #[inline]
    pub(super) fn add(&mut self, waker: Option<&Waker>) {
        if let Some(waker) = waker.filter(|waker| !self.0.iter().any(|known| known.will_wake(waker))) {
            self.0.push(waker.clone());
        }
    }

    pub(super) fn remove(&mut self, waker: &Waker) {
        self.0.retain(|known| !known.will_wake(waker));
    }

    /// Hands them over, to be woken once no lock is held.
    #[inline]
    pub(super) fn move_to(&mut self, wakes: &mut Vec<Waker>) {
        if !self.0.is_empty() {
            wakes.extend(self.0.drain(..));
        }
    }

    pub(super) fn wake(self) {
        self.0.into_iter().for_each(Waker::wake);
    }
}

/// Work started by [`Session::spawn`]. Dropping this lets it run on.
#[derive(Debug)]
pub struct Task<T> {
    session: Session,
    name: Box<str>,
    outcome: Channel<T>,
}

impl<T> Task<T> {
    /// Waits for the work to finish, and returns what it did. No deadline or cancellation cuts this short.
    ///
    /// # Panics
    ///
    /// If the work panicked.
    #[track_caller]
    pub fn join(self) -> Result<T> {
        let outcome = self.session.wait(&self.outcome, None, Awaited::Task)?;
        // A second panic, from a `Drop` that joins, would abort the program.
        assert!(outcome.is_ok() || std::thread::panicking(), "the task {:?} panicked", self.name);
        outcome
    }

    /// Whether the work has returned or panicked.
    pub fn is_finished(&self) -> bool {
        self.outcome.is_closed()
    }
}

/// Closes a task's channel however the task ends.
struct Closer<T>(Channel<T>);

impl<T> Drop for Closer<T> {
    fn drop(&mut self) {
        self.0.close();
    }
}
