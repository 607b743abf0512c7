//! A local copy of a subtree that reports its changes.
//!
//! **Layout.** It makes no nodes. One recursive watch covers the subtree, whose root need not exist.
//!
//! **Guarantee.** Once the subtree stops changing the copy equals it, and so does the sum of the changes reported.
//! A parent is added before its children and removed after them. Changes to one node that come close together may be
//! reported as one. Nodes that the session may not read are left out, with all below them.
//!
//! **Connection loss.** The server replays nothing to a recursive watch, so after each reconnect the cache reads
//! everything again and reports the differences. After expiry it does the same in a successor session. Meanwhile it
//! answers from what it last saw.
//!
//! ```
//! use zookernel::recipes::{Cache, ChangeKind};
//! use zookernel::{CreateMode, Kernel, Version};
//!
//! let session = Kernel::new().connect()?;
//! session.create_with_parents("/app/db", b"v1", CreateMode::Persistent)?;
//! let mut cache = Cache::new(&session, "/app");
//! assert_eq!(cache.refresh()?.len(), 2);
//!
//! session.set("/app/db", b"v2", Version::ANY)?;
//! let change = cache.recv()?;
//! assert_eq!((change.kind, change.path.as_str()), (ChangeKind::Updated, "/app/db"));
//! assert_eq!(cache.get("/app/db").unwrap().0, b"v2");
//! # Ok::<(), zookernel::Error>(())
//! ```

mod live;
mod view;

use std::collections::VecDeque;
use std::ops::Deref;
use std::time::Duration;

pub use live::LiveCache;
pub use view::{CacheView, Change, ChangeKind};

use super::Lineage;
use super::parts::{Patience, Vigil, or_empty, unless_cut_off};
use crate::{Error, Event, EventKind, Result, Session, Watcher, ZnodePath};

/// A copy of a subtree that moves on when it is asked to, or by itself after [`spawn`](Self::spawn). It dereferences
/// to the [`CacheView`] that answers reads. See the [module](self) for its guarantee.
#[derive(Debug)]
pub struct Cache {
    vigil: Vigil,
    copy: Replica,
}

#[derive(Debug)]
struct Replica {
    view: CacheView,
    is_watching: bool,
    /// Nodes to read again, each with whether to go on to all below it.
    unread: VecDeque<(ZnodePath, bool)>,
    unreported: VecDeque<Change>,
}

impl Cache {
    /// An empty cache of the subtree at `root`. Nothing is sent until it is used, and the nodes that are there by
    /// then are reported as added.
    pub fn new(lineage: impl Into<Lineage>, root: &str) -> Self {
        let view = CacheView::new(root);
        let copy = Replica { view, is_watching: false, unread: VecDeque::new(), unreported: VecDeque::new() };
        Self { vigil: Vigil::new(lineage.into()), copy }
    }

    /// Brings the copy up to date with every write that has finished, and returns the changes not yet reported.
    #[track_caller]
    pub fn refresh(&mut self) -> Result<Vec<Change>> {
        self.vigil.run(&Patience::none(&self.vigil.view()), |watcher, patience, is_new| {
            self.copy.is_watching &= !is_new;
            patience.retry(|session| session.sync(self.copy.view.root()))?;
            self.copy.catch_up(watcher, patience)
        })?;
        Ok(self.copy.unreported.drain(..).collect())
    }

    /// Waits for the next change. The copy may be some changes ahead of it.
    #[track_caller]
    pub fn recv(&mut self) -> Result<Change> {
        self.next(&Patience::endless(&self.vigil.view()))
    }

    /// The next change, if there is one now. While the session is cut off there are no new ones.
    #[track_caller]
    pub fn try_recv(&mut self) -> Result<Option<Change>> {
        unless_cut_off(self.next(&Patience::hasty(&self.vigil.view())))
    }

    /// Waits up to `timeout` for the next change.
    #[track_caller]
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<Option<Change>> {
        Patience::limited(&self.vigil.view(), timeout).attempt(|patience| self.next(patience))
    }

    /// Refreshes the copy, and then keeps it fresh from a background task. `on_change` is told of every change: of
    /// those so far before this returns, and of the rest in that task. If it panics there it is told no more and
    /// [`LiveCache::failure`] says so, but the copy stays fresh.
    #[track_caller]
    pub fn spawn(mut self, mut on_change: impl FnMut(Change) + Send + 'static) -> Result<LiveCache> {
        self.refresh()?.into_iter().for_each(&mut on_change);
        LiveCache::start(self, on_change)
    }

    pub(super) fn session_view(&self) -> Session {
        self.vigil.view()
    }

    pub(super) fn next(&mut self, patience: &Patience) -> Result<Change> {
        if let Some(change) = self.copy.unreported.pop_front() {
            return Ok(change);
        }
        let outcome = self.vigil.run(patience, |watcher, patience, is_new| {
            self.copy.is_watching &= !is_new;
            loop {
                self.copy.catch_up(watcher, patience)?;
                if let Some(change) = self.copy.unreported.pop_front() {
                    return Ok(change);
                }
                self.copy.note(patience.wait(watcher)?);
            }
        });
        // What was read before a failure is news all the same. A lasting failure comes again after it.
        outcome.or_else(|error| self.copy.unreported.pop_front().ok_or(error))
    }
}

impl Replica {
    fn catch_up(&mut self, watcher: &Watcher, patience: &Patience) -> Result<()> {
        if !self.is_watching {
            patience.retry(|_| watcher.watch_recursive(self.view.root()))?;
            self.is_watching = true;
            self.start_over();
        }
        while let Some(event) = watcher.try_recv()? {
            self.note(event);
        }
        while let Some((path, is_deep)) = self.unread.front().cloned() {
            patience.retry(|session| self.read(session, &path, is_deep))?;
            self.unread.pop_front();
            if patience.is_overdue() {
                break;
            }
        }
        Ok(())
    }

    fn note(&mut self, event: Event) {
        match event.kind {
            EventKind::Reconnected | EventKind::Overflow => self.start_over(),
            // Even a delete is read again, since the event may be older than the copy.
            kind if kind.is_node_change() => self.unread.push_back((event.path, false)),
            _ => {}
        }
    }

    fn start_over(&mut self) {
        self.unread.clear();
        self.unread.push_back((self.view.root().clone(), true));
    }

    fn read(&mut self, session: &Session, path: &ZnodePath, is_deep: bool) -> Result<()> {
        let node = match session.get(path) {
            Err(Error::NoNode { .. }) => None,
            Err(Error::NoAuth { .. }) if path != self.view.root() => None,
            found => Some(found?),
        };
        if is_deep && let Some((_, stat)) = &node {
            let mut below = self.view.children(path);
            if stat.num_children > 0 {
                below.extend(or_empty(session.children(path))?.iter().map(|name| ZnodePath::join(path, name)));
                below.sort_unstable();
                below.dedup();
            }
            self.unread.extend(below.into_iter().map(|child| (child, true)));
        }
        self.view.update(path, node, &mut self.unreported);
        Ok(())
    }
}

impl Deref for Cache {
    type Target = CacheView;

    fn deref(&self) -> &CacheView {
        &self.copy.view
    }
}
