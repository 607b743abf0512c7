//! Leader election.
//!
//! **Layout.** Each candidate creates an ephemeral sequential `<path>/_c_<uuid>-latch-<seq>` that holds its id, as
//! Curator's leader latch does. The lowest `<seq>` leads, and each of the others watches the node just ahead.
//!
//! **Guarantee.** At most one live session leads, and candidates take over in the order in which they stood. A leader
//! may learn late that it has been replaced, so fence its writes as [`Guard`] describes.
//!
//! **Connection loss.** A candidate keeps its node for as long as its session lasts, and never takes another's node
//! for its own. A leader that is cut off should stop leading until it is connected again. After its session expires it
//! can stand again through a [successor](Session::successor). An observer carries on by itself.
//!
//! ```
//! use zookernel::Kernel;
//! use zookernel::recipes::Election;
//!
//! let kernel = Kernel::new();
//! let (a, b) = (Election::new(&kernel.connect()?, "/leader"), Election::new(&kernel.connect()?, "/leader"));
//! let term = a.campaign(b"a")?;
//! assert!(b.try_campaign(b"b")?.is_none());
//! assert_eq!(b.leader()?.unwrap().id, b"a");
//!
//! let mut observer = b.observe();
//! assert_eq!(observer.recv()?.unwrap().id, b"a");
//! term.resign()?;
//! assert_eq!(observer.recv()?, None);
//! # Ok::<(), zookernel::Error>(())
//! ```

use std::time::Duration;

use super::parts::{Line, Patience, Role};
use super::{Contender, Dialect, Guard, Subscription};
use crate::{Result, Session};

/// An election. See the [module](self) for its layout and guarantee.
#[derive(Debug, Clone)]
pub struct Election {
    line: Line,
}

impl Election {
    /// The election at `path`. Nothing is sent until it is used.
    pub fn new(session: &Session, path: &str) -> Self {
        Self { line: Line::new(session, path) }
    }

    /// Names its nodes as `dialect` does, to share the election with that library.
    #[must_use]
    pub fn dialect(self, dialect: Dialect) -> Self {
        Self { line: self.line.dialect(dialect) }
    }

    /// Stands as `id`, and waits to be elected for as long as the session lives.
    #[track_caller]
    pub fn campaign(&self, id: &[u8]) -> Result<Guard> {
        self.line.take_turn(Role::Leader, id, &Patience::endless(self.line.session()))
    }

    /// Becomes the leader if there is no other candidate.
    #[track_caller]
    pub fn try_campaign(&self, id: &[u8]) -> Result<Option<Guard>> {
        Patience::none(self.line.session()).attempt(|patience| self.line.take_turn(Role::Leader, id, patience))
    }

    /// Stands as `id`, and withdraws if not elected within `timeout`.
    #[track_caller]
    pub fn campaign_timeout(&self, id: &[u8], timeout: Duration) -> Result<Option<Guard>> {
        Patience::limited(self.line.session(), timeout)
            .attempt(|patience| self.line.take_turn(Role::Leader, id, patience))
    }

    /// The present leader, if there is any candidate.
    #[track_caller]
    pub fn leader(&self) -> Result<Option<Contender>> {
        Patience::none(self.line.session()).retry(|session| Line::front(session, self.line.path(), None))
    }

    /// The leader, and then the other candidates in the order in which they will take over.
    #[track_caller]
    pub fn candidates(&self) -> Result<Vec<Contender>> {
        self.line.contenders()
    }

    /// Follows who leads, without standing.
    pub fn observe(&self) -> Subscription<Option<Contender>> {
        let path = self.line.path().clone();
        Subscription::new(self.line.session(), move |watcher| Line::front(watcher.session(), &path, Some(watcher)))
    }
}
