//! A gate at which any number wait until someone opens it.
//!
//! **Layout.** It is closed while the persistent node `<path>` exists, as in Curator and kazoo. Closing and opening
//! each keep a [receipt](super::parts::Receipts) beside it for the length of the call.
//!
//! **Guarantee.** A wait ends only if the barrier has been open at some moment since the wait began. One that is
//! closed again at once still lets through those who were waiting.
//!
//! **Connection loss.** A waiter carries on after a reconnect, and fails if its session expires. A close or an open
//! happens at most once, so a retry never undoes what another did in between. The barrier outlives whoever closed it.
//!
//! ```
//! use zookernel::Kernel;
//! use zookernel::recipes::Barrier;
//!
//! let gate = Barrier::new(&Kernel::new().connect()?, "/maintenance");
//! gate.close()?;
//! assert!(!gate.try_wait()?);
//! gate.open()?;
//! gate.wait()?;
//! # Ok::<(), zookernel::Error>(())
//! ```

use std::time::Duration;

use super::parts::{Patience, Receipts, if_present};
use crate::{CreateMode, Error, EventKind, Op, Result, Session, Version, ZnodePath};

/// A barrier. See the [module](self) for its layout and guarantee.
#[derive(Debug, Clone)]
pub struct Barrier {
    session: Session,
    path: ZnodePath,
}

impl Barrier {
    /// The barrier at `path`, which is open until someone closes it. Nothing is sent until it is used.
    pub fn new(session: &Session, path: &str) -> Self {
        Self { session: session.clone(), path: path.into() }
    }

    /// Makes others wait. It is no error if it is closed already.
    #[track_caller]
    pub fn close(&self) -> Result<()> {
        self.change(Op::create(&self.path, b"", CreateMode::Persistent), &Patience::prompt(&self.session))
    }

    /// Lets everyone through. It is no error if it is open already.
    #[track_caller]
    pub fn open(&self) -> Result<()> {
        self.change(Op::delete(&self.path, Version::ANY), &Patience::prompt(&self.session))
    }

    /// Waits until it is open, for as long as the session lives.
    #[track_caller]
    pub fn wait(&self) -> Result<()> {
        self.pass(&Patience::endless(&self.session))
    }

    /// Whether it is open now.
    #[track_caller]
    pub fn try_wait(&self) -> Result<bool> {
        Ok(Patience::none(&self.session).attempt(|patience| self.pass(patience))?.is_some())
    }

    /// Whether it opens within `timeout`.
    #[track_caller]
    pub fn wait_timeout(&self, timeout: Duration) -> Result<bool> {
        Ok(Patience::limited(&self.session, timeout).attempt(|patience| self.pass(patience))?.is_some())
    }

    fn change(&self, op: Op<'_>, patience: &Patience) -> Result<()> {
        // This also refuses an invalid path before its parents are made.
        patience.retry(|session| session.sync(&self.path))?;
        match Receipts::new(&self.session, self.path.parent().unwrap_or("/")).multi(&[op], patience) {
            Err(error) if matches!(error.cause(), Error::NodeExists { .. } | Error::NoNode { .. }) => Ok(()),
            outcome => outcome.map(drop).map_err(|error| error.cause().clone()),
        }
    }

    fn pass(&self, patience: &Patience) -> Result<()> {
        // A server that lags may not have heard that it was closed.
        patience.retry(|session| session.sync(&self.path))?;
        let (watcher, mut closed_at) = (patience.session().watcher(), None);
        while let Some((_, stat)) = patience.retry(|_| if_present(watcher.get(&self.path)))? {
            if *closed_at.get_or_insert(stat.czxid) != stat.czxid || patience.wait(&watcher)?.kind == EventKind::Deleted
            {
                break;
            }
        }
        Ok(())
    }
}
