//! A fair, exclusive lock.
//!
//! **Layout.** Each contender creates an ephemeral sequential `<path>/_c_<uuid>-lock-<seq>`, as Curator's mutex does.
//! The lowest `<seq>` holds the lock, and each of the others watches the node just ahead. Missing parents are made as
//! containers. [`Dialect::Kazoo`] names the node `<hex>__lock__<seq>`.
//!
//! **Guarantee.** At most one live session holds the lock, and it is granted in `<seq>` order. A holder may learn
//! late that it has expired, so fence its writes as [`Guard`] describes. The lock is not re-entrant: a second acquire
//! waits for the first, even on the same session.
//!
//! **Connection loss.** A contender whose create went unanswered looks for its `<uuid>` before trying again. A waiter
//! keeps its place while it is cut off, and a holder keeps its node but should pause its work. If the session expires,
//! the lock or the place in line is lost, and is not taken again automatically.
//!
//! ```
//! use zookernel::Kernel;
//! use zookernel::recipes::Lock;
//!
//! let kernel = Kernel::new();
//! let (alice, bob) = (kernel.connect()?, kernel.connect()?);
//! let first = Lock::new(&alice, "/locks/report").acquire()?;
//! let rival = Lock::new(&bob, "/locks/report");
//! assert!(rival.try_acquire()?.is_none());
//!
//! kernel.expire(alice.id())?;
//! assert!(rival.acquire()?.token() > first.token());
//! # Ok::<(), zookernel::Error>(())
//! ```

use std::time::Duration;

use super::parts::{Line, Patience, Role};
use super::{Contender, Dialect, Guard};
use crate::{Result, Session};

/// A fair, exclusive lock. See the [module](self) for its layout and guarantee.
#[derive(Debug, Clone)]
pub struct Lock {
    line: Line,
    role: Role,
    id: Box<[u8]>,
}

impl Lock {
    /// The lock at `path`. Nothing is sent until it is acquired.
    pub fn new(session: &Session, path: &str) -> Self {
        Self::on(Line::new(session, path), Role::Holder)
    }

    pub(super) fn on(line: Line, role: Role) -> Self {
        Self { line, role, id: Box::default() }
    }

    /// Names its nodes as `dialect` does, to share the lock with that library.
    #[must_use]
    pub fn dialect(self, dialect: Dialect) -> Self {
        Self { line: self.line.dialect(dialect), ..self }
    }

    /// Stores `id` in its nodes, so that others can see who holds the lock or waits for it.
    #[must_use]
    pub fn id(self, id: &[u8]) -> Self {
        Self { id: id.into(), ..self }
    }

    /// Waits for the lock for as long as the session lives.
    #[track_caller]
    pub fn acquire(&self) -> Result<Guard> {
        self.take(&Patience::endless(self.line.session()))
    }

    /// Takes the lock if that needs no wait for a holder or an earlier waiter.
    #[track_caller]
    pub fn try_acquire(&self) -> Result<Option<Guard>> {
        Patience::none(self.line.session()).attempt(|patience| self.take(patience))
    }

    /// Waits up to `timeout` for the lock.
    #[track_caller]
    pub fn acquire_timeout(&self, timeout: Duration) -> Result<Option<Guard>> {
        Patience::limited(self.line.session(), timeout).attempt(|patience| self.take(patience))
    }

    /// Who holds the lock, and then who waits for it, in order.
    #[track_caller]
    pub fn contenders(&self) -> Result<Vec<Contender>> {
        self.line.contenders()
    }

    fn take(&self, patience: &Patience) -> Result<Guard> {
        self.line.take_turn(self.role, &self.id, patience)
    }
}
