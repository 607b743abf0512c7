//! Counts and lists what a kernel holds, for an operator. A list takes time in proportion to its length, under the read
//! lock, so what a monitor polls is only counted.

use std::time::Duration;

use super::Kernel;
use crate::model::{SessionId, SessionState, WatchKind, ZnodePath};
use crate::state::WatchSummary;

/// An open session.
pub(crate) struct SessionEntry {
    pub(crate) id: SessionId,
    pub(crate) timeout: Duration,
    /// Whether a client has it, and is not cut off.
    pub(crate) is_connected: bool,
    pub(crate) ephemerals: Vec<ZnodePath>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct WatchEntry {
    pub(crate) session: SessionId,
    pub(crate) path: ZnodePath,
    pub(crate) kind: WatchKind,
}

impl Kernel {
    /// In order of id.
    pub(crate) fn list_sessions(&self) -> Vec<SessionEntry> {
        let engine = self.shared.engine.read();
        let entry = |(id, first_timeout)| {
            let client = engine.clients_by_session.get(&id).map(|&client| &engine.roster.clients[client]);
            SessionEntry {
                id,
                timeout: client.map_or(first_timeout, |client| client.extra.timeout),
                is_connected: client.is_some_and(|it| it.state == SessionState::Connected && !it.extra.is_abandoned),
                ephemerals: engine.state.ephemerals_of(id).map(ZnodePath::new).collect(),
            }
        };
        let mut sessions: Vec<SessionEntry> = engine.state.session_timeouts().into_iter().map(entry).collect();
        drop(engine);
        sessions.sort_unstable_by_key(|session| session.id);
        sessions.iter_mut().for_each(|session| session.ephemerals.sort_unstable());
        sessions
    }

    /// In order of session and path.
    pub(crate) fn list_watches(&self) -> Vec<WatchEntry> {
        let engine = self.shared.engine.read();
        let entry = |(watcher, kind, path): (_, _, &ZnodePath)| WatchEntry {
            session: engine.roster.client_of(watcher).caller.session,
            path: path.clone(),
            kind,
        };
        let mut watches: Vec<WatchEntry> = engine.state.watches().map(entry).collect();
        drop(engine);
        watches.sort_unstable();
        watches
    }

    /// The bytes of every node's path and data.
    pub(crate) fn data_bytes(&self) -> usize {
        self.shared.engine.read().state.data_bytes()
    }

    pub(crate) fn ephemeral_count(&self) -> usize {
        self.shared.engine.read().state.ephemeral_count()
    }

    pub(crate) fn watch_summary(&self) -> WatchSummary {
        self.shared.engine.read().state.watch_summary()
    }
}
