//! Applies transactions: the only code that changes the tree.

use super::check::Place;
use super::node::NodeId;
use super::tree::NewNode;
use super::txn::{Action, Change, Txn};
use super::{Effects, State};
use crate::model::{Created, EventKind, OpResult, ZnodePath, Zxid, parent_of};

/// What a transaction leaves on the nodes that it changes.
#[derive(Clone, Copy)]
pub(super) struct Stamp {
    pub(super) zxid: Zxid,
    pub(super) time_ms: i64,
}

impl State {
    /// Applies the transaction that follows the last one, wherever it was checked.
    pub(crate) fn apply(&mut self, txn: &Txn<'_>, effects: &mut impl Effects) {
        self.zxid = txn.zxid;
        let stamp = Stamp { zxid: txn.zxid, time_ms: txn.time_ms };
        let session = || txn.session.expect("a session's transaction names it");
        match txn.action {
            Action::OpenSession { timeout } => self.sessions.open(session(), timeout),
            Action::CloseSession => {
                // From the end, since that leaves the fewest gaps among their siblings.
                for id in self.sessions.close(session()).into_iter().rev() {
                    let hash = self.tree.hash(self.tree.node(id).node.body.path());
                    self.remove(Place { id, hash }, effects);
                }
            }
            Action::Failed(_) => {}
            Action::Single(change) => drop(self.locate_and_apply(change, stamp, effects)),
            Action::Multi(changes) => changes.iter().for_each(|each| drop(self.locate_and_apply(each, stamp, effects))),
        }
    }

    pub(super) fn locate_and_apply(&mut self, change: &Change<'_>, stamp: Stamp, fx: &mut impl Effects) -> OpResult {
        let path = change.path();
        let hash = self.tree.hash(path.as_bytes());
        let node = match change {
            Change::Create { .. } => parent_of(path).and_then(|parent| self.tree.get(parent)),
            _ => self.tree.find(hash, path),
        };
        let id = node.expect("a transaction fits the tree that it was checked against").id;
        self.apply_change(change, Place { id, hash }, stamp, fx)
    }

    #[inline(always)]
    pub(super) fn apply_change(
        &mut self,
        change: &Change<'_>,
        place: Place,
        stamp: Stamp,
        effects: &mut impl Effects,
    ) -> OpResult {
        match *change {
            Change::Create { ref path, ref data, ref acl, owner, creations } => {
                let new = NewNode { path, data: data.as_deref(), acl, owner, creations };
                let id = self.tree.insert(place.id, place.hash, new, stamp);
                if let Some(session) = owner.session() {
                    self.tree.node_mut(id).link = self.sessions.own(session, id);
                }
                self.announce(id, place.hash, EventKind::Created, effects);
                OpResult::Created(Created { path: ZnodePath::new(path), stat: self.tree.node(id).stat() })
            }
            Change::Delete { .. } => {
                let node = self.tree.node(place.id).node;
                if let (Some(session), position) = (node.owner.session(), node.link)
                    && let Some(moved) = self.sessions.disown(session, position)
                {
                    self.tree.node_mut(moved).link = position;
                }
                self.remove(place, effects);
                OpResult::Deleted
            }
            Change::Set { ref data, version, .. } => {
                let node = self.tree.set_data(place.id, data.as_deref());
                (node.version, node.mzxid, node.mtime) = (version, stamp.zxid, stamp.time_ms);
                self.announce(place.id, place.hash, EventKind::DataChanged, effects);
                OpResult::Set(self.tree.node(place.id).stat())
            }
            Change::SetAcl { ref acl, version, .. } => {
                let acl = self.tree.acls.retain(acl);
                let node = self.tree.node_mut(place.id);
                node.aversion = version;
                let old = std::mem::replace(&mut node.acl, acl);
                self.tree.acls.release(old);
                OpResult::Set(self.tree.node(place.id).stat())
            }
            Change::Check { .. } => OpResult::Checked,
        }
    }

    #[inline(always)]
    fn remove(&mut self, place: Place, effects: &mut impl Effects) {
        // First, because the node's own ACL decides who hears of it.
        self.announce(place.id, place.hash, EventKind::Deleted, effects);
        self.tree.remove(place.id, place.hash, self.zxid);
    }

    /// Fires the watches on a node, and then those on its parent if its children have changed.
    #[inline(always)]
    fn announce(&mut self, id: NodeId, hash: u64, kind: EventKind, effects: &mut impl Effects) {
        if self.watches.len() > 0 {
            let node = self.tree.node(id);
            self.watches.fire(node, hash, kind, self.zxid, effects);
            if kind != EventKind::DataChanged && self.watches.any_on_children() {
                let parent = node.parent();
                let hash = self.tree.hash(parent.node.body.path());
                self.watches.fire(parent, hash, EventKind::ChildrenChanged, self.zxid, effects);
            }
        }
    }
}
