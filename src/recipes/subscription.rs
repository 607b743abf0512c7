//! Following a value as it changes.

use std::fmt;
use std::time::Duration;

use super::Lineage;
use super::parts::{Patience, Vigil, unless_cut_off};
use crate::{Result, Watcher};

/// A value read from the tree, received once as it is now and then each time that it differs.
///
/// It may skip values that come and go between two calls, but never goes back to an older state, and always ends on
/// the latest. That holds across lost connections, and after expiry it carries on in a successor session. It has no
/// task of its own and keeps only the last value, so a slow reader costs nothing.
///
/// ```
/// use zookernel::recipes::Subscription;
/// use zookernel::{CreateMode, Kernel};
///
/// let session = Kernel::new().connect()?;
/// let mut is_paused = Subscription::new(&session, |watcher| Ok(watcher.exists("/paused")?.is_some()));
/// assert!(!is_paused.recv()?);
/// session.create("/paused", b"", CreateMode::Persistent)?;
/// assert!(is_paused.recv()?);
/// assert_eq!(is_paused.try_recv()?, None);
/// # Ok::<(), zookernel::Error>(())
/// ```
pub struct Subscription<T> {
    vigil: Vigil,
    read: Reader<T>,
    last: Option<T>,
    is_stale: bool,
}

type Reader<T> = Box<dyn FnMut(&Watcher) -> Result<T> + Send + Sync>;

impl<T: Clone + PartialEq> Subscription<T> {
    /// Follows what `read` returns. It must leave a watch on everything that its result depends on, and is called
    /// again after every event.
    pub fn new(lineage: impl Into<Lineage>, read: impl FnMut(&Watcher) -> Result<T> + Send + Sync + 'static) -> Self {
        Self { vigil: Vigil::new(lineage.into()), read: Box::new(read), last: None, is_stale: true }
    }

    /// Waits for a value that differs from the last one received.
    #[track_caller]
    pub fn recv(&mut self) -> Result<T> {
        self.next(&Patience::endless(&self.vigil.view()))
    }

    /// The value, if it differs from the last one received. While the session is cut off there is none.
    #[track_caller]
    pub fn try_recv(&mut self) -> Result<Option<T>> {
        unless_cut_off(self.next(&Patience::hasty(&self.vigil.view())))
    }

    /// Waits up to `timeout` for a value that differs from the last one received.
    #[track_caller]
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<Option<T>> {
        Patience::limited(&self.vigil.view(), timeout).attempt(|patience| self.next(patience))
    }

    /// The last value received.
    pub fn last(&self) -> Option<&T> {
        self.last.as_ref()
    }

    fn next(&mut self, patience: &Patience) -> Result<T> {
        self.vigil.run(patience, |watcher, patience, is_new| {
            self.is_stale |= is_new;
            loop {
                while watcher.try_recv()?.is_some() {
                    self.is_stale = true;
                }
                if self.is_stale {
                    let value = patience.retry(|_| (self.read)(watcher))?;
                    self.is_stale = false;
                    if self.last.as_ref() != Some(&value) {
                        return Ok(self.last.insert(value).clone());
                    }
                }
                patience.wait(watcher)?;
                self.is_stale = true;
            }
        })
    }
}

impl<T: fmt::Debug> fmt::Debug for Subscription<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscription").field("last", &self.last).finish_non_exhaustive()
    }
}
