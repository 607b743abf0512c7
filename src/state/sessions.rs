//! The open sessions and the ephemerals that each owns.

use std::time::Duration;

use hashbrown::HashMap;

use super::Hasher;
use super::node::NodeId;
use crate::model::SessionId;

#[derive(Clone)]
pub(super) struct Sessions(HashMap<SessionId, Entry, Hasher>);

#[derive(Clone)]
struct Entry {
    #[cfg_attr(not(any(feature = "server", feature = "store")), allow(dead_code))]
    timeout: Duration,
    ephemerals: Vec<NodeId>,
}

impl Sessions {
    pub(super) fn new(hasher: Hasher) -> Self {
        Self(HashMap::with_hasher(hasher))
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn contains(&self, id: SessionId) -> bool {
        self.0.contains_key(&id)
    }

    #[cfg(any(feature = "server", feature = "store"))]
    pub(super) fn timeouts(&self) -> impl Iterator<Item = (SessionId, Duration)> {
        self.0.iter().map(|(&id, entry)| (id, entry.timeout))
    }

    pub(super) fn open(&mut self, id: SessionId, timeout: Duration) {
        self.0.insert(id, Entry { timeout, ephemerals: Vec::new() });
    }

    /// As [`open`](Self::open), but one that is open already keeps its nodes.
    #[cfg(feature = "store")]
    pub(super) fn reopen(&mut self, id: SessionId, timeout: Duration) {
        self.0.entry(id).or_insert(Entry { timeout, ephemerals: Vec::new() }).timeout = timeout;
    }

    /// Returns the nodes that it owned.
    pub(super) fn close(&mut self, id: SessionId) -> Vec<NodeId> {
        self.0.remove(&id).map_or_else(Vec::new, |entry| entry.ephemerals)
    }

    pub(super) fn ephemerals(&self, id: SessionId) -> &[NodeId] {
        self.0.get(&id).map_or(&[], |entry| &entry.ephemerals)
    }

    #[cfg(feature = "server")]
    pub(super) fn ephemeral_count(&self) -> usize {
        self.0.values().map(|entry| entry.ephemerals.len()).sum()
    }

    /// Returns the node's position in the session's list.
    pub(super) fn own(&mut self, id: SessionId, node: NodeId) -> u32 {
        let list = self.list(id);
        list.push(node);
        list.len() as u32 - 1
    }

    /// Removes the node at `position`, and returns the one that takes its place.
    pub(super) fn disown(&mut self, id: SessionId, position: u32) -> Option<NodeId> {
        let list = self.list(id);
        list.swap_remove(position as usize);
        list.get(position as usize).copied()
    }

    fn list(&mut self, id: SessionId) -> &mut Vec<NodeId> {
        &mut self.0.get_mut(&id).expect("an ephemeral's owner is open").ephemerals
    }
}
