//! Handles that see the same session differently.

use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use super::{Cancel, Scope, Session};
use crate::model::{Acl, Result, ZnodePath};

/// # Views
///
/// Each returns another handle to the same session. Watchers and recipes made from a view behave as it does.
impl Session {
    /// A view in which `/` is the node at `root`, for calls, results, errors and events alike. The node need not
    /// exist yet: [`create_with_parents`](Self::create_with_parents) makes it.
    ///
    /// ```
    /// # use zookernel::{CreateMode, Kernel};
    /// # let session = Kernel::new().connect()?;
    /// let app = session.chroot("/apps/billing")?;
    /// assert_eq!(app.create_with_parents("/config", b"v1", CreateMode::Persistent)?.path, "/config");
    /// assert!(session.exists("/apps/billing/config")?.is_some());
    /// # Ok::<(), zookernel::Error>(())
    /// ```
    pub fn chroot(&self, root: &str) -> Result<Self> {
        let root = ZnodePath::new(&self.absolute(root, false)?);
        Ok(self.with_scope(|scope| scope.root = (root != "/").then_some(root)))
    }

    /// The absolute path of this view's root.
    pub fn root(&self) -> &str {
        self.scope.root.as_deref().unwrap_or("/")
    }

    /// A view that gives `acl` to every node that it creates without naming one, parents and recipes' nodes included.
    #[must_use]
    pub fn with_default_acl(&self, acl: &[Acl]) -> Self {
        self.with_scope(|scope| scope.default_acl = Some(acl.into()))
    }

    /// A view whose waits fail with [`Error::Cancelled`](crate::Error::Cancelled) once `cancel` is set off.
    /// Calls that need no wait still work, so that there is a way to clean up.
    #[must_use]
    pub fn with_cancel(&self, cancel: &Cancel) -> Self {
        self.with_scope(|scope| scope.cancels.push(cancel.clone()))
    }

    /// A view whose waits all end `timeout` from now, with [`Error::TimedOut`](crate::Error::TimedOut), unless this
    /// one's end sooner. Calls that need no wait still work after that.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { deadline: self.deadline_in(timeout), ..self.clone() }
    }

    /// When this view's waits end, by the clock of [`now`](Self::now), if they do.
    #[inline]
    pub fn deadline(&self) -> Option<Duration> {
        self.deadline
    }

    /// A view whose time is already up, so that it waits for nothing but replies: not even for a connection that is
    /// coming back.
    #[must_use]
    pub fn without_waiting(&self) -> Self {
        Self { deadline: Some(Duration::ZERO), ..self.clone() }
    }

    /// A view with no deadline and no cancellation, for background work that must outlast the call that starts it.
    #[must_use]
    pub fn detached(&self) -> Self {
        Self { deadline: None, ..self.with_scope(|scope| scope.cancels.clear()) }
    }

    /// A view of this session that waits as `other` does: with its deadline, its cancellation and its
    /// [caller](Self::at_caller), in place of this one's. `other` must be on the same clock, as a successor is.
    #[must_use]
    pub fn waiting_as(&self, other: &Self) -> Self {
        let view = if self.scope.cancels.is_empty() && other.scope.cancels.is_empty() {
            self.clone()
        } else {
            self.with_scope(|scope| scope.cancels.clone_from(&other.scope.cancels))
        };
        Self { deadline: other.deadline, origin: other.origin, ..view }
    }

    /// A handle that does not keep the session open. Once the others are gone, its calls fail as closed.
    #[must_use]
    pub fn weak(&self) -> Self {
        self.with_scope(|scope| scope.keeper = None)
    }

    /// A view whose calls count as made from the caller's line. A `#[track_caller]` recipe starts with this, so that
    /// a report of a deadlock points to its user's code rather than its own.
    #[must_use]
    #[track_caller]
    pub fn at_caller(&self) -> Self {
        Self { origin: Some(self.origin()), ..self.clone() }
    }

    #[track_caller]
    pub(crate) fn origin(&self) -> &'static Location<'static> {
        self.origin.unwrap_or(Location::caller())
    }

    pub(super) fn deadline_in(&self, timeout: Duration) -> Option<Duration> {
        let deadline = self.now().saturating_add(timeout);
        Some(self.deadline.map_or(deadline, |own| own.min(deadline)))
    }

    pub(super) fn with_scope(&self, change: impl FnOnce(&mut Scope)) -> Self {
        let mut scope = Scope::clone(&self.scope);
        change(&mut scope);
        Self { scope: Arc::new(scope), deadline: self.deadline, origin: self.origin }
    }
}

/// An absolute path as seen from a chroot at `root`, if it is inside.
pub(super) fn relative<'a>(root: &str, path: &'a str) -> Option<&'a str> {
    match path.strip_prefix(root)? {
        "" => Some("/"),
        rest => rest.starts_with('/').then_some(rest),
    }
}
