//! A gate at which any number wait until someone opens it.
//!
//! **Layout.** It is closed while the persistent node `<path>` exists, as in Curator and kazoo. So any node below it
//! closes it too, another closed barrier included. Closing makes missing parents, and keeps a
//! [receipt](super::parts::Receipts) beside the node for the length of the call. Opening makes nothing.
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
        let create = Op::create(&self.path, b"", CreateMode::Persistent);
        // Before its parents are made for the receipt.
        self.session.validate(&create)?;
        let receipts = Receipts::new(&self.session, self.path.parent().unwrap_or("/"));
        match receipts.multi(&[create], &Patience::prompt(&self.session)) {
            Err(error) if matches!(error.cause(), Error::NodeExists { .. }) => Ok(()),
            outcome => outcome.map(drop).map_err(|error| error.cause().clone()),
        }
    }

    /// Lets everyone through. It is no error if it is open already.
    #[track_caller]
    pub fn open(&self) -> Result<()> {
        self.remove(&Patience::prompt(&self.session))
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

    /// A receipt would need the parent, and making that could close another barrier. The node's `czxid` serves
    /// instead: once it has gone, the barrier has been open during this call.
    fn remove(&self, patience: &Patience) -> Result<()> {
        let look = |session: &Session| {
            session.sync(&self.path)?;
            Ok(session.exists(&self.path)?.map(|stat| stat.czxid))
        };
        let delete = |session: &Session| if_present(session.delete(&self.path, Version::ANY)).map(drop);
        let closed_at = match patience.retry(look) {
            Ok(Some(czxid)) => czxid,
            Ok(None) => return Ok(()),
            // Deleting needs no right to read, but a lost reply then stays unknown.
            Err(Error::NoAuth { .. }) => return delete(patience.session()),
            Err(error) => return Err(error),
        };
        match delete(patience.session()) {
            Err(unknown @ Error::ConnectionLoss { .. }) => {
                let again =
                    |session: &Session| if look(session)? == Some(closed_at) { delete(session) } else { Ok(()) };
                patience.in_doubt().retry(again).map_err(|error| match error {
                    Error::NotEmpty { .. } | Error::Reserved { .. } => error,
                    _ => unknown,
                })
            }
            outcome => outcome,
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
