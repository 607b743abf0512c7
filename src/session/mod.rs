//! [`Session`] and [`Watcher`], over one private trait that every back end implements.

mod backend;
mod cancel;
mod channel;
mod cleanup;
mod mailbox;
mod operations;
mod options;
mod request;
mod runtime;
mod subtree;
pub(crate) mod threads;
mod views;
mod watcher;

use std::fmt;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

pub use cancel::Cancel;
pub use channel::Channel;
pub use options::SessionOptions;
pub use runtime::Task;
pub use watcher::Watcher;

pub(crate) use backend::{Awaited, Backend, Job, Work};
pub(crate) use mailbox::Mailbox;

use crate::model::{Acl, Credential, Error, EventKind, Limits, Refusal, Result, SessionId, SessionState, ZnodePath};

/// A handle to a session: the way to read and write the tree.
///
/// Clones share the session. It lives while a handle to it exists and it is connected, and dropping the last handle
/// closes it and deletes its ephemerals. Watchers, guards and recipes hold handles of their own.
///
/// ```
/// use zookernel::{CreateMode, Kernel, Version};
///
/// let kernel = Kernel::new();
/// let (worker, monitor) = (kernel.connect()?, kernel.connect()?);
/// worker.create_with_parents("/workers/a", b"idle", CreateMode::Ephemeral)?;
/// worker.set("/workers/a", b"busy", Version::ANY)?;
/// assert_eq!(monitor.get("/workers/a")?.0, b"busy");
///
/// drop(worker);
/// assert!(monitor.children("/workers")?.is_empty());
/// # Ok::<(), zookernel::Error>(())
/// ```
#[derive(Clone)]
pub struct Session {
    scope: Arc<Scope>,
    /// When waits give up, by the back end's clock.
    deadline: Option<Duration>,
    /// The user's line that this handle's calls are made for.
    origin: Option<&'static Location<'static>>,
}

/// The parts of a handle that seldom change, behind one reference count.
#[derive(Clone)]
struct Scope {
    backend: Arc<dyn Backend>,
    /// `None` in a weak handle.
    keeper: Option<Arc<Keeper>>,
    limits: Limits,
    root: Option<ZnodePath>,
    default_acl: Option<Arc<[Acl]>>,
    cancels: Vec<Cancel>,
}

/// Closes the session when the last strong handle goes.
struct Keeper(Arc<dyn Backend>);

impl Drop for Keeper {
    fn drop(&mut self) {
        self.0.release();
    }
}

impl Session {
    pub(crate) fn new(backend: Arc<dyn Backend>) -> Self {
        let keeper = Some(Arc::new(Keeper(backend.clone())));
        let scope =
            Scope { limits: backend.limits(), backend, keeper, root: None, default_acl: None, cancels: Vec::new() };
        Self { scope: Arc::new(scope), deadline: None, origin: None }
    }

    #[inline]
    pub(crate) fn backend(&self) -> &dyn Backend {
        &*self.scope.backend
    }

    /// The session's id, as in [`Stat::ephemeral_owner`](crate::Stat::ephemeral_owner).
    pub fn id(&self) -> SessionId {
        self.backend().id()
    }

    /// How long the session survives being cut off, or a lease survives without being renewed.
    pub fn timeout(&self) -> Duration {
        self.backend().timeout()
    }

    /// The bounds on its requests.
    pub fn limits(&self) -> Limits {
        self.scope.limits
    }

    /// What the session knows of itself now.
    pub fn state(&self) -> SessionState {
        self.backend().state()
    }

    /// Adds a credential in the digest scheme. Any password is accepted: a wrong one just matches no ACL.
    pub fn add_digest(&self, user: &str, password: &str) -> Result<()> {
        self.backend().add_credential(Credential::new(user, password)).map_err(|refusal| self.own_error(refusal))
    }

    /// Gives a [lease](SessionOptions::lease) its whole timeout again. For any other session it only checks that
    /// the session is connected.
    pub fn renew(&self) -> Result<()> {
        self.backend().renew().map_err(|refusal| self.own_error(refusal))
    }

    /// Ends the session for every handle, and deletes its ephemerals. If it is cut off they stay until it times out.
    pub fn close(&self) {
        self.backend().close();
    }

    /// Opens a new session with the same back end, options and credentials, seen through the same view.
    ///
    /// ```
    /// # use zookernel::{CreateMode, Kernel};
    /// let kernel = Kernel::new();
    /// let first = kernel.connect()?;
    /// kernel.expire(first.id())?;
    /// assert!(first.exists("/").is_err());
    /// assert!(first.successor()?.exists("/")?.is_some());
    /// # Ok::<(), zookernel::Error>(())
    /// ```
    #[track_caller]
    pub fn successor(&self) -> Result<Self> {
        let backend = self.backend().successor(self)?;
        let keeper = Some(Arc::new(Keeper(backend.clone())));
        Ok(self.with_scope(|scope| (scope.backend, scope.keeper) = (backend, keeper)))
    }

    /// Waits until the session is connected. It fails if the session ends first.
    #[track_caller]
    pub fn wait_connected(&self) -> Result<()> {
        let watcher = self.watcher();
        while self.state() != SessionState::Connected {
            if watcher.recv()?.kind == EventKind::Reconnected {
                break;
            }
        }
        Ok(())
    }

    fn own_error(&self, refusal: Refusal) -> Error {
        refusal.into_error(self.id(), "/")
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("id", &self.id()).field("root", &self.root()).finish_non_exhaustive()
    }
}
