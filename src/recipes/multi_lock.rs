//! Several locks taken together.
//!
//! **Layout.** That of a [mutex](super::lock) at each path.
//!
//! **Guarantee.** The caller gets all of the locks or none. They are taken in the order of their paths, however they
//! were given, so two callers never wait for each other. That holds as long as nobody waits for one of these locks
//! while it holds a later one by other means.
//!
//! **Connection loss.** As for the mutex. The locks share a session, so expiry loses them all.
//!
//! ```
//! use zookernel::recipes::{Lock, MultiLock};
//! use zookernel::{CreateMode, Kernel, Op};
//!
//! let session = Kernel::new().connect()?;
//! let both = MultiLock::new(&session, ["/accounts/bob", "/accounts/alice"]).acquire()?;
//! assert!(Lock::new(&session, "/accounts/bob").try_acquire()?.is_none());
//!
//! let transfer = Op::create("/transfer", b"alice to bob", CreateMode::Persistent);
//! session.multi(&both.checks().chain([transfer]).collect::<Vec<_>>())?;
//! both.release()?;
//! # Ok::<(), zookernel::Error>(())
//! ```

use std::collections::BTreeSet;
use std::time::Duration;

use super::parts::{Line, Patience};
use super::{Dialect, Guard};
use crate::{Op, Result, Session, ZnodePath};

/// A set of mutexes. See the [module](self) for its guarantee.
#[derive(Debug, Clone)]
pub struct MultiLock {
    session: Session,
    paths: BTreeSet<ZnodePath>,
    dialect: Dialect,
}

/// All the locks of a [`MultiLock`], held until this is released or dropped.
#[derive(Debug)]
#[must_use = "dropping a guard gives up the grant"]
pub struct MultiGuard {
    guards: Vec<Guard>,
}

impl MultiLock {
    /// The mutexes at `paths`. One that is named twice is taken once.
    pub fn new(session: &Session, paths: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let paths = paths.into_iter().map(|path| path.as_ref().into()).collect();
        Self { session: session.clone(), paths, dialect: Dialect::default() }
    }

    /// Names its nodes as `dialect` does, to share the locks with that library.
    #[must_use]
    pub fn dialect(self, dialect: Dialect) -> Self {
        Self { dialect, ..self }
    }

    /// Waits for all the locks for as long as the session lives.
    #[track_caller]
    pub fn acquire(&self) -> Result<MultiGuard> {
        self.take_all(&Patience::endless(&self.session))
    }

    /// Takes all the locks if each is free.
    #[track_caller]
    pub fn try_acquire(&self) -> Result<Option<MultiGuard>> {
        Patience::none(&self.session).attempt(|patience| self.take_all(patience))
    }

    /// Waits up to `timeout` in all for the locks.
    #[track_caller]
    pub fn acquire_timeout(&self, timeout: Duration) -> Result<Option<MultiGuard>> {
        Patience::limited(&self.session, timeout).attempt(|patience| self.take_all(patience))
    }

    fn take_all(&self, patience: &Patience) -> Result<MultiGuard> {
        let take = |path: &ZnodePath| Line::new(&self.session, path).dialect(self.dialect).reach_front(b"", patience);
        Ok(MultiGuard { guards: self.paths.iter().map(take).collect::<Result<_>>()? })
    }
}

impl MultiGuard {
    /// The grant of each lock, in the order of their paths.
    pub fn guards(&self) -> &[Guard] {
        &self.guards
    }

    /// The grant of the lock at `path`, if it is one of them.
    pub fn guard(&self, path: &str) -> Option<&Guard> {
        self.guards.iter().find(|guard| guard.path().parent() == Some(path))
    }

    /// Operations that fail a multi unless every lock is held when it commits.
    pub fn checks(&self) -> impl Iterator<Item = Op<'_>> {
        self.guards.iter().map(Guard::check)
    }

    /// Gives up every lock. It fails if any turns out to have been lost, as [`Guard::release`] does.
    #[track_caller]
    pub fn release(self) -> Result<()> {
        let mut outcome = Ok(());
        for guard in self.guards.into_iter().rev() {
            outcome = outcome.and(guard.release());
        }
        outcome
    }
}
