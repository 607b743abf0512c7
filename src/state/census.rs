//! Counts what the state holds, and lists it in no particular order.

use super::{State, WatchSummary};
use crate::model::{SessionId, WatchKind, WatcherId, ZnodePath};

impl State {
    pub(crate) fn ephemerals_of(&self, session: SessionId) -> impl Iterator<Item = &str> {
        self.sessions.ephemerals(session).iter().map(|&id| self.tree.node(id).path())
    }

    pub(crate) fn watches(&self) -> impl Iterator<Item = (WatcherId, WatchKind, &ZnodePath)> {
        self.watches.iter()
    }

    pub(crate) fn is_watching(&self, watcher: WatcherId, kind: WatchKind, path: &str) -> bool {
        self.watches.contains(watcher, kind, path)
    }

    /// The bytes of every node's path and data.
    pub(crate) fn data_bytes(&self) -> usize {
        self.tree.bytes()
    }

    pub(crate) fn ephemeral_count(&self) -> usize {
        self.sessions.ephemeral_count()
    }

    pub(crate) fn watch_summary(&self) -> WatchSummary {
        self.watches.summary()
    }
}
