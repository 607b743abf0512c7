//! Rebuilds a state from a snapshot's nodes and the transactions after it.
//!
//! ZooKeeper writes a snapshot while the tree changes, so some transactions find their own effects, or later ones,
//! already there. The rules here are those under which replaying them all still ends in the right tree.

use std::time::Duration;

use super::apply::Stamp;
use super::check::Place;
use super::node::{NodeId, Owner};
use super::tree::{NewNode, NodeRef};
use super::txn::{Change, Txn};
use super::{AclList, Effects, State};
use crate::model::{Event, Identity, SessionId, Version, WatcherId, Zxid, parent_of};

/// A node as a snapshot stores it.
pub(crate) struct NodeImage<'a> {
    pub(crate) path: &'a str,
    pub(crate) data: Option<&'a [u8]>,
    pub(crate) acl: &'a AclList,
    pub(crate) czxid: Zxid,
    pub(crate) mzxid: Zxid,
    pub(crate) ctime: i64,
    pub(crate) mtime: i64,
    pub(crate) version: Version,
    /// How many children were ever created, which ZooKeeper stores in place of `cversion`.
    pub(crate) creations: i32,
    pub(crate) aversion: Version,
    pub(crate) owner: Owner,
    pub(crate) pzxid: Zxid,
}

/// A state that is being rebuilt, and has no watches.
pub(crate) struct Image {
    state: State,
    /// The nodes that every tree starts with have the ids below this.
    built_in: NodeId,
    /// Siblings tend to come together.
    last_parent: NodeId,
}

impl Image {
    /// `state` is new.
    pub(crate) fn new(state: State) -> Self {
        Self { built_in: state.node_count() as NodeId, last_parent: 0, state }
    }

    /// Makes room for more nodes, since growing the index visits every node again.
    pub(crate) fn reserve(&mut self, nodes: usize) {
        self.state.tree.reserve(nodes);
    }

    /// Adds a node with a valid path, or says why it cannot be part of the tree. No transaction has been applied yet.
    pub(crate) fn add_node(&mut self, image: &NodeImage<'_>) -> Result<(), &'static str> {
        let tree = &mut self.state.tree;
        let hash = tree.hash(image.path.as_bytes());
        let id = match tree.find(hash, image.path).map(|node| node.id) {
            Some(id) if id < self.built_in && image.owner == Owner::NONE => {
                tree.set_data(id, image.data);
                self.set_acl(id, image.acl);
                self.state.tree.set_family(id, image.creations, image.pzxid);
                id
            }
            Some(_) => return Err("is there twice"),
            None => self.insert(hash, image)?,
        };
        let node = self.state.tree.node_mut(id);
        (node.czxid, node.mzxid, node.ctime, node.mtime) = (image.czxid, image.mzxid, image.ctime, image.mtime);
        (node.version, node.aversion) = (image.version, image.aversion);
        Ok(())
    }

    fn insert(&mut self, hash: u64, image: &NodeImage<'_>) -> Result<NodeId, &'static str> {
        let tree = &mut self.state.tree;
        let parent_path = parent_of(image.path).unwrap_or_default();
        if tree.node(self.last_parent).node.body.path() != parent_path.as_bytes() {
            self.last_parent = tree.get(parent_path).filter(can_have_children).ok_or("has no parent to hold it")?.id;
        }
        let new =
            NewNode { path: image.path, data: image.data, acl: image.acl, owner: image.owner, creations: i32::MIN };
        let id = tree.insert(self.last_parent, hash, new, Stamp { zxid: image.czxid, time_ms: image.ctime });
        if let Some(session) = image.owner.session() {
            self.assume_session(session);
            self.state.tree.node_mut(id).link = self.state.sessions.own(session, id);
        } else if (image.creations, image.pzxid) != (0, image.czxid) {
            tree.set_family(id, image.creations, image.pzxid);
        }
        Ok(id)
    }

    /// Keeps any nodes that the session owns already.
    pub(crate) fn open_session(&mut self, session: SessionId, timeout: Duration) {
        self.state.sessions.reopen(session, timeout);
    }

    /// A node may come before its session does. One that never comes is left with no time to live.
    fn assume_session(&mut self, session: SessionId) {
        if !self.state.has_session(session) {
            self.open_session(session, Duration::ZERO);
        }
    }

    /// Deletes whatever the session still owns.
    pub(crate) fn close_session(&mut self, session: SessionId, zxid: Zxid) {
        while let Some(&id) = self.state.sessions.ephemerals(session).last() {
            self.delete_tree(id, zxid);
        }
        self.state.sessions.close(session);
    }

    /// Applies a change whose path is valid, as far as it fits.
    pub(crate) fn apply(&mut self, change: &Change<'_>, zxid: Zxid, time_ms: i64) {
        let (tree, path, stamp) = (&self.state.tree, change.path(), Stamp { zxid, time_ms });
        let hash = tree.hash(path.as_bytes());
        let parent = || parent_of(path).and_then(|parent| tree.get(parent)).filter(can_have_children);
        match (change, tree.find(hash, path).map(|node| node.id)) {
            (&Change::Create { ref acl, owner, creations, .. }, existing) => {
                let Some((parent, counted)) = parent().map(|parent| (parent.id, parent.creations())) else { return };
                if let Some(id) = existing {
                    self.set_acl(id, acl);
                    if creations > counted {
                        self.state.tree.set_family(parent, creations, zxid);
                    }
                } else {
                    owner.session().into_iter().for_each(|session| self.assume_session(session));
                    self.state.apply_change(change, Place { id: parent, hash }, stamp, &mut Unobserved);
                }
            }
            (Change::Delete { .. }, Some(id)) if id >= self.built_in => self.delete_tree(id, zxid),
            (Change::Delete { .. }, _) => {
                if let Some(parent) = parent().filter(|parent| parent.stat().pzxid < zxid) {
                    let (id, creations) = (parent.id, parent.creations());
                    self.state.tree.set_family(id, creations, zxid);
                }
            }
            (_, Some(id)) => drop(self.state.apply_change(change, Place { id, hash }, stamp, &mut Unobserved)),
            (_, None) => {}
        }
    }

    /// Any children are from a later life of the node, and later transactions create them again.
    fn delete_tree(&mut self, top: NodeId, zxid: Zxid) {
        // A delete stamps the parent with the state's zxid, and must not lower what a later one left there.
        self.state.zxid = zxid.max(self.state.tree.node(top).parent().stat().pzxid);
        let (stamp, mut id) = (Stamp { zxid, time_ms: 0 }, top);
        loop {
            let node = self.state.tree.node(id);
            if let Some(&child) = node.child_ids().last() {
                id = child;
                continue;
            }
            let (parent, hash) = (node.parent().id, self.state.tree.hash(node.node.body.path()));
            self.state.apply_change(&Change::Delete { path: "".into() }, Place { id, hash }, stamp, &mut Unobserved);
            if std::mem::replace(&mut id, parent) == top {
                return;
            }
        }
    }

    fn set_acl(&mut self, id: NodeId, acl: &AclList) {
        let tree = &mut self.state.tree;
        let new = tree.acls.retain(acl);
        let old = std::mem::replace(&mut tree.node_mut(id).acl, new);
        tree.acls.release(old);
    }

    pub(crate) fn node(&self, path: &str) -> Option<NodeRef<'_>> {
        self.state.node(path)
    }

    /// Gives a node its parent's ACL.
    pub(crate) fn inherit_acl(&mut self, path: &str) {
        if let Some(node) = self.node(path) {
            let acl = if path == "/" { None } else { node.parent().acl().cloned() };
            self.set_acl(node.id, &acl);
        }
    }

    /// Makes the next sequence number under `path` at least `creations`.
    pub(crate) fn raise_creations(&mut self, path: &str, creations: i32) {
        if let Some(node) = self.node(path).filter(|node| can_have_children(node) && node.creations() < creations) {
            let (id, pzxid) = (node.id, node.stat().pzxid);
            self.state.tree.set_family(id, creations, pzxid);
        }
    }

    /// `zxid` is the last transaction, and no node is newer.
    pub(crate) fn finish(self, zxid: Zxid) -> State {
        State { zxid, ..self.state }
    }
}

fn can_have_children(node: &NodeRef<'_>) -> bool {
    node.node.owner.session().is_none()
}

impl State {
    /// Changes a node's data and not its `Stat`, with no transaction.
    pub(crate) fn overwrite(&mut self, path: &str, data: &[u8]) {
        if let Some(id) = self.node(path).map(|node| node.id) {
            self.tree.set_data(id, Some(data));
        }
    }

    /// Ends a session in a state that has no watches and no journal.
    pub(crate) fn close_unobserved(&mut self, session: SessionId) {
        self.close_session(session, 0, &mut Unobserved);
    }
}

impl<'a> NodeRef<'a> {
    pub(crate) fn owner(self) -> Owner {
        self.node.owner
    }

    /// This node and everything under it: each before its children, and those in order of name.
    pub(crate) fn walk(self, state: &'a State) -> impl Iterator<Item = Self> {
        let mut stack = vec![self];
        std::iter::from_fn(move || {
            let (node, start) = (stack.pop()?, stack.len());
            stack.extend(node.child_ids().iter().map(|&id| state.tree.node(id)));
            stack[start..].sort_unstable_by(|a, b| b.node.body.path().cmp(a.node.body.path()));
            Some(node)
        })
    }
}

/// The effects of a state that nobody watches.
struct Unobserved;

impl Effects for Unobserved {
    fn commit(&mut self, _: &Txn<'_>) {}

    fn notify(&mut self, _: WatcherId, _: &Event) {}

    fn identity(&self, _: WatcherId) -> &Identity {
        unreachable!("there are no watchers")
    }
}
