//! A session and its successors.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::parts::Patience;
use crate::{Error, Result, Session, SessionState};

/// A session that is replaced by a [successor](Session::successor) whenever it expires.
///
/// Recipes that outlive a session take one of these, or a `&Session` from which they start their own. Give several
/// the same lineage and they share each successor. Clones share it, and dropping the last lets go of the session.
/// Closing the present session ends the lineage. The successor of a [lease](crate::SessionOptions::lease) is a lease
/// too, to be renewed through [`current`](Self::current).
///
/// ```
/// use zookernel::Kernel;
/// use zookernel::recipes::Lineage;
///
/// let kernel = Kernel::new();
/// let lineage = Lineage::new(&kernel.connect()?);
/// let first = lineage.current()?;
/// kernel.expire(first.id())?;
/// assert_ne!(lineage.current()?.id(), first.id());
/// # Ok::<(), zookernel::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Lineage {
    head: Arc<Mutex<Head>>,
    /// `None` in a background task's handle.
    owner: Option<Arc<Owner>>,
}

#[derive(Debug)]
struct Head {
    session: Session,
    has_ended: bool,
}

#[derive(Debug)]
struct Owner(Arc<Mutex<Head>>);

impl Lineage {
    /// A lineage that starts with `session`.
    pub fn new(session: &Session) -> Self {
        let head = Arc::new(Mutex::new(Head { session: session.clone(), has_ended: false }));
        Self { owner: Some(Arc::new(Owner(head.clone()))), head }
    }

    /// The present session, which is opened now if the last has expired. While no server can be reached it keeps
    /// trying, for as long as the first session's view allows.
    #[track_caller]
    pub fn current(&self) -> Result<Session> {
        self.live(&Patience::endless(&self.latest()))
    }

    /// The session opened last, even if it has expired. This never waits.
    pub fn latest(&self) -> Session {
        let session = self.head.lock().session.clone();
        if self.owner.is_some() { session } else { session.weak() }
    }

    /// Closes the present session, and opens no more.
    pub fn close(&self) {
        self.head.lock().has_ended = true;
        self.latest().close();
    }

    pub(super) fn weak(&self) -> Self {
        Self { head: self.head.clone(), owner: None }
    }

    pub(super) fn live(&self, patience: &Patience) -> Result<Session> {
        const LONGEST_PAUSE: Duration = Duration::from_secs(2);
        let mut pause = Duration::from_millis(50);
        loop {
            let last = self.latest();
            match last.state() {
                SessionState::Connected | SessionState::Disconnected => return Ok(last),
                SessionState::Expired if !self.head.lock().has_ended => {}
                _ => return Err(Error::SessionClosed { session: last.id() }),
            }
            // Opening a session takes time, which even a `try_` form must give it.
            let opener = if patience.may_wait() { last.waiting_as(patience.session()) } else { last.clone() };
            match opener.successor() {
                Ok(next) => self.succeed(&last, next.waiting_as(&last)),
                Err(error) if patience.may_wait() && error.is_transient() => {
                    patience.session().rest(pause)?;
                    pause = LONGEST_PAUSE.min(pause * 2);
                }
                // A `try_` form would take this for having found nothing.
                Err(Error::TimedOut) if !patience.may_wait() => {
                    return Err(Error::Unreachable { cause: "no session opened before the view's deadline".into() });
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Several may open a successor at once, since no lock is held meanwhile. The first to get here wins.
    fn succeed(&self, last: &Session, mut next: Session) {
        let mut head = self.head.lock();
        if head.session.id() == last.id() && !head.has_ended {
            std::mem::swap(&mut head.session, &mut next);
        }
        // Dropping a session can block.
        drop(head);
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        let mut head = self.0.lock();
        head.has_ended = true;
        let weak = head.session.weak();
        let _strong = std::mem::replace(&mut head.session, weak);
        drop(head);
    }
}

impl From<&Session> for Lineage {
    fn from(session: &Session) -> Self {
        Self::new(session)
    }
}

impl From<&Lineage> for Lineage {
    fn from(lineage: &Lineage) -> Self {
        lineage.clone()
    }
}
