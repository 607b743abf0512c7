//! The state machine: the tree, the watches and the sessions.
//!
//! It has no clock, lock, thread, randomness or I/O, and hash order never reaches a result or an event. A write is
//! checked and becomes a [`Txn`], and applying one is the only way that the tree changes.

mod acls;
mod apply;
mod catch_up;
#[cfg(feature = "server")]
mod census;
mod check;
mod draft;
mod family;
#[cfg(feature = "store")]
mod image;
mod node;
mod read;
#[cfg(feature = "sim")]
pub(crate) mod replica;
mod sessions;
#[cfg(feature = "store")]
mod snapshot;
mod tree;
mod txn;
mod watches;

use std::time::Duration;

pub(crate) use catch_up::SavedWatches;
pub(crate) use node::Owner;
pub(crate) use tree::NodeRef;
pub(crate) use txn::{Action, Change, Journal, Txn};
#[cfg(feature = "server")]
pub(crate) use watches::WatchSummary;
#[cfg(feature = "store")]
pub(crate) use {acls::AclList, image::Image, image::NodeImage};

use crate::model::{
    Caller, Event, Identity, Limits, Op, OpResult, Read, Refusal, Reply, Request, SessionId, WatchKind, WatcherId,
    Write, ZnodePath, Zxid,
};
use check::Checker;
use draft::Draft;
use sessions::Sessions;
use tree::Tree;
use watches::Watches;

type Hasher = foldhash::fast::FixedState;

/// One server's view of the world.
#[derive(Clone)]
pub(crate) struct State {
    tree: Tree,
    sessions: Sessions,
    watches: Watches,
    limits: Limits,
    zxid: Zxid,
    #[cfg(feature = "store")]
    scan: snapshot::ScanSlot,
}

/// Takes what the state machine puts out, in order.
pub(crate) trait Effects {
    /// A new transaction is about to be applied.
    fn commit(&mut self, txn: &Txn<'_>);
    fn notify(&mut self, watcher: WatcherId, event: &Event);
    /// Whose permissions decide what `watcher` may hear.
    fn identity(&self, watcher: WatcherId) -> &Identity;
}

impl State {
    /// A new tree. `hash_seed` only places keys in tables, so that callers cannot aim for collisions.
    pub(crate) fn new(limits: Limits, hash_seed: u64) -> Self {
        let hasher = Hasher::with_seed(hash_seed);
        Self {
            tree: Tree::new(hasher.clone()),
            sessions: Sessions::new(hasher.clone()),
            watches: Watches::new(hasher),
            limits,
            zxid: 0,
            #[cfg(feature = "store")]
            scan: snapshot::ScanSlot::default(),
        }
    }

    pub(crate) fn starting_after(self, zxid: Zxid) -> Self {
        Self { zxid, ..self }
    }

    /// The last transaction applied.
    #[inline]
    pub(crate) fn zxid(&self) -> Zxid {
        self.zxid
    }

    /// The node at `path`, whatever its ACL says.
    #[cfg(any(feature = "console", feature = "sim", feature = "store"))]
    pub(crate) fn node(&self, path: &str) -> Option<NodeRef<'_>> {
        self.tree.get(path)
    }

    /// The open sessions in hash order, each with the timeout that it was opened with.
    #[cfg(any(feature = "server", feature = "store"))]
    pub(crate) fn session_timeouts(&self) -> Vec<(SessionId, Duration)> {
        self.sessions.timeouts().collect()
    }

    pub(crate) fn node_count(&self) -> usize {
        self.tree.len()
    }

    pub(crate) fn session_count(&self) -> usize {
        self.sessions.len()
    }

    pub(crate) fn watch_count(&self) -> usize {
        self.watches.len()
    }

    pub(crate) fn has_session(&self, session: SessionId) -> bool {
        self.sessions.contains(session)
    }

    /// Carries out any request. `time_ms` matters only to writes.
    pub(crate) fn execute(
        &mut self,
        caller: &Caller,
        time_ms: i64,
        request: Request<'_>,
        effects: &mut impl Effects,
    ) -> Result<Reply, Refusal> {
        match request {
            Request::Read(..) | Request::MultiRead(_) => self.query(caller, request),
            Request::ReadAndWatch(read, path, watcher) => {
                let reply = self.read(caller, read, path);
                if reply.is_ok() {
                    let kind = if read == Read::Children { WatchKind::Children } else { WatchKind::Data };
                    self.watches.add(watcher, kind, path);
                }
                reply
            }
            Request::Write(write) => self.write(caller, time_ms, write, effects).map(Reply::Written),
            Request::Multi(ops) => self.multi(caller, time_ms, ops, effects).map(Reply::Multi),
            Request::Watch(kind, path, watcher) => {
                self.watches.add(watcher, kind, path);
                Ok(Reply::Done)
            }
            Request::Unwatch(only, path, watcher) => {
                let kinds = WatchKind::ALL.into_iter().filter(|&kind| only.is_none_or(|only| only == kind));
                let removed = kinds.filter(|&kind| self.watches.remove(watcher, kind, path)).count();
                if removed > 0 { Ok(Reply::Done) } else { Err(Refusal::NoWatch) }
            }
        }
    }

    /// Carries out one write. It takes a zxid even if it fails.
    #[inline(always)]
    pub(crate) fn write(
        &mut self,
        caller: &Caller,
        time_ms: i64,
        write: &Write<'_>,
        effects: &mut impl Effects,
    ) -> Result<OpResult, Refusal> {
        match (Checker { view: &self.tree, caller, limits: &self.limits }).check(write) {
            Ok((change, place)) => {
                let changes = [change];
                let txn = self.begin(Some(caller.session), time_ms, Action::Single(&changes[0]), effects);
                Ok(self.apply_change(&changes[0], place, txn, effects))
            }
            Err(refusal) => Err(self.fail(caller, time_ms, refusal, effects)),
        }
    }

    fn multi(
        &mut self,
        caller: &Caller,
        time_ms: i64,
        ops: &[Op<'_>],
        effects: &mut impl Effects,
    ) -> Result<Vec<OpResult>, Refusal> {
        match Draft::check_all(&self.tree, caller, &self.limits, ops) {
            Ok(changes) => {
                let txn = self.begin(Some(caller.session), time_ms, Action::Multi(&changes), effects);
                Ok(changes.iter().map(|change| self.locate_and_apply(change, txn, effects)).collect())
            }
            Err(refusal) => Err(self.fail(caller, time_ms, refusal, effects)),
        }
    }

    #[cold]
    fn fail(&mut self, caller: &Caller, time_ms: i64, refusal: Refusal, effects: &mut impl Effects) -> Refusal {
        self.commit(Some(caller.session), time_ms, Action::Failed(&refusal), effects);
        refusal
    }

    pub(crate) fn open_session(&mut self, id: SessionId, timeout: Duration, time_ms: i64, effects: &mut impl Effects) {
        self.commit(Some(id), time_ms, Action::OpenSession { timeout }, effects);
    }

    /// Ends a session and deletes its ephemerals, all in one transaction.
    pub(crate) fn close_session(&mut self, id: SessionId, time_ms: i64, effects: &mut impl Effects) {
        self.commit(Some(id), time_ms, Action::CloseSession, effects);
    }

    /// Deletes the empty containers and lapsed TTL nodes, in a transaction each. Nested ones go a level a pass.
    pub(crate) fn reap(&mut self, time_ms: i64, effects: &mut impl Effects) {
        let due = self.tree.perishables().filter(|&(_, due_ms)| due_ms <= time_ms);
        let mut paths: Vec<ZnodePath> = due.map(|(node, _)| ZnodePath::new(node.path())).collect();
        // So that the order depends on the tree alone, and not on the slots that its history left free.
        paths.sort_unstable();
        for path in paths {
            self.commit(None, time_ms, Action::Single(&Change::Delete { path: (&path).into() }), effects);
        }
    }

    /// The earliest time at which [`reap`](Self::reap) would find something, if nothing else is written.
    pub(crate) fn next_reapable_ms(&self) -> Option<i64> {
        self.tree.perishables().map(|(_, due_ms)| due_ms).min()
    }

    /// Whether a write since the last call may have given [`reap`](Self::reap) more to do.
    #[inline]
    pub(crate) fn take_reap_hint(&mut self) -> bool {
        self.tree.take_reap_hint()
    }

    /// Raises a parent's sequence counter to `next` by creating and deleting a child in one transaction.
    pub(crate) fn skip_sequence(
        &mut self,
        parent: &str,
        next: i32,
        time_ms: i64,
        effects: &mut impl Effects,
    ) -> Result<(), Refusal> {
        let node = self.tree.get(parent).ok_or(Refusal::NoNode)?;
        if node.stat().ephemeral_owner.is_some() {
            return Err(Refusal::EphemeralParent);
        }
        if node.creations() < next {
            let mut names = (0u64..).map(|number| ZnodePath::join(parent, &format!("skipped-{number}")));
            let path = names.find(|path| self.tree.get(path).is_none()).expect("some name is free");
            let changes = [
                Change::Create { path: (&path).into(), data: None, acl: None, owner: Owner::NONE, creations: next },
                Change::Delete { path: (&path).into() },
            ];
            self.commit(None, time_ms, Action::Multi(&changes), effects);
        }
        Ok(())
    }

    /// Removes all of a watcher's watches, so that its id can be used again.
    pub(crate) fn forget_watcher(&mut self, watcher: WatcherId) {
        self.watches.remove_all(watcher, |_, _| {});
    }

    fn commit(&mut self, session: Option<SessionId>, time_ms: i64, action: Action<'_>, effects: &mut impl Effects) {
        #[cfg(feature = "store")]
        self.preserve(session, action);
        let txn = Txn { zxid: self.zxid + 1, time_ms, session, action };
        effects.commit(&txn);
        self.apply(&txn, effects);
    }

    /// Starts a transaction whose changes the caller then applies, to collect their results.
    #[inline(always)]
    fn begin(
        &mut self,
        session: Option<SessionId>,
        time_ms: i64,
        action: Action<'_>,
        effects: &mut impl Effects,
    ) -> apply::Stamp {
        #[cfg(feature = "store")]
        self.preserve(session, action);
        self.zxid += 1;
        effects.commit(&Txn { zxid: self.zxid, time_ms, session, action });
        apply::Stamp { zxid: self.zxid, time_ms }
    }
}
