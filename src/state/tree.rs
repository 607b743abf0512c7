//! The znode tree: one hash table from full path to a slot in a slab.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, Hasher as _};
use std::sync::Arc;

use hashbrown::HashTable;
use slab::Slab;

use super::Hasher;
use super::acls::{AclList, Acls};
use super::apply::Stamp;
use super::family::{ChildIds, Family};
use super::node::{Node, NodeId, Owner};
use crate::model::{Acl, Children, Data, Perms, Stat, Version, Zxid};

const ROOT: NodeId = 0;
/// An index up to this size stays in the processor's nearer caches.
const CACHED_BUCKETS: usize = 1 << 15;

/// Every change to a node goes through [`insert`](Self::insert), [`remove`](Self::remove), [`set_data`](Self::set_data)
/// or [`node_mut`](Self::node_mut), so a snapshot in progress can keep its earlier value in one place.
#[derive(Clone)]
pub(super) struct Tree {
    nodes: Slab<Node>,
    index: HashTable<NodeId>,
    /// The watch table must have the same one, since it is given the hashes of paths.
    pub(super) hasher: Hasher,
    families: Slab<Family>,
    pub(super) acls: Acls,
    /// The containers and TTL nodes.
    perishables: BTreeSet<NodeId>,
    reap_hint: bool,
    /// The length of every node's path and data.
    bytes: usize,
}

/// A node to insert.
pub(super) struct NewNode<'a> {
    pub(super) path: &'a str,
    pub(super) data: Option<&'a [u8]>,
    pub(super) acl: &'a AclList,
    pub(super) owner: Owner,
    /// The parent's count of creations, this one included.
    pub(super) creations: i32,
}

impl Tree {
    pub(super) fn new(hasher: Hasher) -> Self {
        const ROOM: usize = 14;
        let mut tree = Self {
            nodes: Slab::with_capacity(ROOM),
            index: HashTable::with_capacity(ROOM),
            families: Slab::with_capacity(4),
            acls: Acls::new(hasher.clone()),
            hasher,
            perishables: BTreeSet::new(),
            reap_hint: false,
            bytes: 0,
        };
        let mut add = |parent: NodeId, path: &str, acl: AclList| {
            let node = NewNode { path, data: Some(&[]), acl: &acl, owner: Owner::NONE, creations: 0 };
            tree.insert(parent, tree.hash(path.as_bytes()), node, Stamp { zxid: 0, time_ms: 0 })
        };
        add(ROOT, "/", None);
        let reserved = add(ROOT, "/zookeeper", None);
        add(reserved, "/zookeeper/quota", None);
        let config = add(reserved, "/zookeeper/config", Some(Arc::new([Acl::world(Perms::READ)])));
        tree.node_mut(config).aversion = Version(-1);
        tree
    }

    pub(super) fn len(&self) -> usize {
        self.nodes.len()
    }

    #[cfg(feature = "server")]
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline]
    pub(super) fn hash(&self, path: &[u8]) -> u64 {
        hash_path(&self.hasher, path)
    }

    #[inline(always)]
    pub(super) fn get(&self, path: &str) -> Option<NodeRef<'_>> {
        self.find(self.hash(path.as_bytes()), path)
    }

    #[inline(always)]
    pub(super) fn find(&self, hash: u64, path: &str) -> Option<NodeRef<'_>> {
        if self.index.num_buckets() > CACHED_BUCKETS {
            // The table reads a tag and only then its bucket. Touching the likely bucket now overlaps the two misses.
            std::hint::black_box(self.index.get_bucket(hash as usize & (self.index.num_buckets() - 1)).copied());
        }
        // The first candidate is nearly always right, and a search that only takes it is inlined.
        let first = self.node(*self.index.find(hash, |_| true)?);
        if first.node.body.is_at(path.as_bytes()) {
            Some(first)
        } else {
            self.search(hash, path).map(|id| self.node(id))
        }
    }

    #[inline(never)]
    fn search(&self, hash: u64, path: &str) -> Option<NodeId> {
        self.index.find(hash, |&id| self.nodes[id as usize].body.is_at(path.as_bytes())).copied()
    }

    #[inline(always)]
    pub(super) fn node(&self, id: NodeId) -> NodeRef<'_> {
        NodeRef { tree: self, node: &self.nodes[id as usize], id }
    }

    #[inline]
    pub(super) fn node_mut(&mut self, id: NodeId) -> &mut Node {
        &mut self.nodes[id as usize]
    }

    /// Returns the node, for the caller to stamp.
    #[inline(always)]
    pub(super) fn set_data(&mut self, id: NodeId, data: Option<&[u8]>) -> &mut Node {
        let node = &mut self.nodes[id as usize];
        self.bytes = self.bytes + data.map_or(0, <[u8]>::len) - node.body.data_length() as usize;
        node.body.set_data(data);
        node
    }

    /// Adds a node whose path, which has this `hash`, is free.
    #[inline(always)]
    pub(super) fn insert(&mut self, parent: NodeId, hash: u64, new: NewNode<'_>, stamp: Stamp) -> NodeId {
        let id = NodeId::try_from(self.nodes.vacant_key()).expect("fewer than 2^32 nodes");
        let position = if id == ROOT { 0 } else { self.adopt(parent, id, new.creations, stamp.zxid) };
        let node = self.nodes.vacant_entry().insert(Node::BLANK);
        (node.czxid, node.mzxid, node.ctime, node.mtime) = (stamp.zxid, stamp.zxid, stamp.time_ms, stamp.time_ms);
        (node.owner, node.acl, node.parent, node.position) = (new.owner, self.acls.retain(new.acl), parent, position);
        node.body.fill(new.path.as_bytes(), new.data);
        self.bytes += new.path.len() + new.data.map_or(0, <[u8]>::len);
        self.index.insert_unique(hash, id, |&id| hash_path(&self.hasher, self.nodes[id as usize].body.path()));
        if new.owner.is_perishable() {
            self.perishables.insert(id);
            self.reap_hint |= new.owner != Owner::CONTAINER;
        }
        id
    }

    /// Lists a new child under its parent, and returns its position.
    #[inline(always)]
    fn adopt(&mut self, parent: NodeId, child: NodeId, creations: i32, zxid: Zxid) -> u32 {
        let family = self.nodes[parent as usize].family().unwrap_or_else(|| self.start_family(parent));
        let family = &mut self.families[family];
        // Once the counter has stuck at its maximum, ZooKeeper stops moving pzxid too.
        if creations > family.creations {
            (family.creations, family.pzxid) = (creations, zxid);
        }
        family.add(child)
    }

    fn start_family(&mut self, parent: NodeId) -> usize {
        let family = self.families.insert(Family::new(self.nodes[parent as usize].czxid));
        self.node_mut(parent).link = family as u32;
        family
    }

    /// Removes a childless node whose path has this `hash`.
    #[inline(always)]
    pub(super) fn remove(&mut self, id: NodeId, hash: u64, zxid: Zxid) {
        self.index.find_entry(hash, |&other| other == id).expect("every node is indexed").remove();
        let node = &self.nodes[id as usize];
        let (parent, position) = (node.parent, node.position);
        self.bytes -= node.body.len();
        if let Some(family) = node.family() {
            self.families.remove(family);
        }
        if node.owner.is_perishable() {
            self.perishables.remove(&id);
        }
        self.acls.release(node.acl);
        self.nodes.remove(id as usize);

        let Node { link, owner, .. } = self.nodes[parent as usize];
        let family = &mut self.families[link as usize];
        family.pzxid = zxid;
        family.lose(parent, position, &mut self.nodes);
        self.reap_hint |= family.count() == 0 && owner.is_perishable();
    }

    /// The nodes that the server will delete by itself, each with the time from which it may.
    pub(super) fn perishables(&self) -> impl Iterator<Item = (NodeRef<'_>, i64)> {
        let childless = self.perishables.iter().map(|&id| self.node(id)).filter(|node| node.child_ids().is_empty());
        childless.filter_map(|node| match node.node.owner.ttl_ms() {
            Some(ttl_ms) => Some((node, node.node.mtime.saturating_add(ttl_ms + 1))),
            None => (node.creations() > 0).then_some((node, i64::MIN)),
        })
    }

    #[inline]
    pub(super) fn take_reap_hint(&mut self) -> bool {
        // Stores only if set: a cache line that is only read stays shared.
        self.reap_hint && std::mem::take(&mut self.reap_hint)
    }
}

/// For writing and loading snapshots.
#[cfg(feature = "store")]
impl Tree {
    /// Every node's id is below this.
    pub(super) fn slots(&self) -> usize {
        self.nodes.capacity()
    }

    pub(super) fn slot(&self, id: NodeId) -> Option<NodeRef<'_>> {
        self.nodes.get(id as usize).map(|node| NodeRef { tree: self, node, id })
    }

    pub(super) fn reserve(&mut self, nodes: usize) {
        self.index.reserve(nodes, |&id| hash_path(&self.hasher, self.nodes[id as usize].body.path()));
    }

    /// The node is not ephemeral.
    pub(super) fn set_family(&mut self, id: NodeId, creations: i32, pzxid: Zxid) {
        let family = self.nodes[id as usize].family().unwrap_or_else(|| self.start_family(id));
        (self.families[family].creations, self.families[family].pzxid) = (creations, pzxid);
    }
}

#[inline(always)]
pub(super) fn hash_path(hasher: &Hasher, path: &[u8]) -> u64 {
    let mut hasher = hasher.build_hasher();
    match (path.first_chunk::<16>(), path.last_chunk::<16>()) {
        // The hasher's own code for these lengths is not inlined.
        (Some(head), Some(tail)) if path.len() <= 32 => {
            hasher.write(head);
            hasher.write(tail);
        }
        _ => hasher.write(path),
    }
    hasher.finish()
}

/// A node in a tree, for reading.
#[derive(Clone, Copy)]
pub(crate) struct NodeRef<'a> {
    tree: &'a Tree,
    pub(super) node: &'a Node,
    pub(super) id: NodeId,
}

impl<'a> NodeRef<'a> {
    pub(crate) fn path(self) -> &'a str {
        str::from_utf8(self.node.body.path()).expect("paths are stored from text")
    }

    #[inline(always)]
    pub(crate) fn data(self) -> Data {
        self.node.body.data()
    }

    #[inline(always)]
    pub(crate) fn stat(self) -> Stat {
        let node = self.node;
        let (num_children, creations, pzxid) = match self.family() {
            Some(family) => (family.count(), family.creations, family.pzxid),
            None => (0, 0, node.czxid),
        };
        Stat {
            czxid: node.czxid,
            mzxid: node.mzxid,
            pzxid,
            ctime: node.ctime,
            mtime: node.mtime,
            ephemeral_owner: node.owner.session(),
            version: node.version,
            cversion: creations.wrapping_mul(2).wrapping_sub(num_children as i32),
            aversion: node.aversion,
            data_length: node.body.data_length(),
            num_children,
        }
    }

    #[inline]
    pub(crate) fn children(self) -> Children {
        let list = || self.names_of(self.child_ids().iter().copied());
        self.family().map_or_else(Children::default, |family| family.listing.get_or_init(list).clone())
    }

    pub(super) fn names_of(self, children: impl Iterator<Item = NodeId>) -> Children {
        let prefix = if self.id == ROOT { 1 } else { self.node.body.path().len() + 1 };
        Children::from_bytes(children.map(|id| &self.tree.nodes[id as usize].body.path()[prefix..]))
    }

    pub(super) fn descendant_count(self) -> usize {
        if self.id == ROOT {
            return self.tree.len() - 1;
        }
        let (mut count, mut lists) = (0, vec![self.child_ids()]);
        while let Some(list) = lists.pop() {
            count += list.len();
            lists.extend(list.iter().map(|&id| self.tree.node(id).child_ids()).filter(|list| !list.is_empty()));
        }
        count
    }

    /// `None` is the open ACL.
    #[inline(always)]
    pub(crate) fn acl(self) -> Option<&'a Arc<[Acl]>> {
        self.tree.acls.get(self.node.acl)
    }

    #[inline(always)]
    pub(super) fn parent(self) -> Self {
        self.tree.node(self.node.parent)
    }

    /// This node, its parent, and so on up to the root.
    pub(super) fn ancestry(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |node| (node.id != ROOT).then(|| node.parent()))
    }

    #[inline(always)]
    pub(super) fn creations(self) -> i32 {
        self.family().map_or(0, |family| family.creations)
    }

    #[inline(always)]
    pub(super) fn child_ids(self) -> ChildIds<'a> {
        ChildIds { family: self.family(), parent: self.id, nodes: &self.tree.nodes }
    }

    #[inline(always)]
    fn family(self) -> Option<&'a Family> {
        self.node.family().and_then(|family| self.tree.families.get(family))
    }
}
