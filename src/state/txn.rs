//! Transactions: writes that have passed their checks and cannot fail.

use std::borrow::Cow;
use std::time::Duration;

use super::acls::AclList;
use super::node::Owner;
use crate::model::{Refusal, Result, SessionId, Version, Zxid};

/// One step in the history of the tree. Applying the same steps to a new state gives the same tree.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Txn<'a> {
    pub(crate) zxid: Zxid,
    pub(crate) time_ms: i64,
    /// `None` for what the server does by itself, such as reaping.
    pub(crate) session: Option<SessionId>,
    pub(crate) action: Action<'a>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Action<'a> {
    OpenSession {
        timeout: Duration,
    },
    CloseSession,
    /// A refused write changes nothing but the zxid.
    Failed(#[cfg_attr(not(feature = "store"), allow(dead_code))] &'a Refusal),
    Single(&'a Change<'a>),
    Multi(&'a [Change<'a>]),
}

/// A change to one node. Paths are final, and versions and counters are the values to store.
#[derive(Debug, Clone)]
pub(crate) enum Change<'a> {
    Create { path: Cow<'a, str>, data: Option<Cow<'a, [u8]>>, acl: AclList, owner: Owner, creations: i32 },
    Delete { path: Cow<'a, str> },
    Set { path: Cow<'a, str>, data: Option<Cow<'a, [u8]>>, version: Version },
    SetAcl { path: Cow<'a, str>, acl: AclList, version: Version },
    Check { path: Cow<'a, str> },
}

impl Change<'_> {
    #[inline]
    pub(crate) fn path(&self) -> &str {
        let (Self::Create { path, .. }
        | Self::Delete { path }
        | Self::Set { path, .. }
        | Self::SetAcl { path, .. }
        | Self::Check { path }) = self;
        path
    }
}

/// Somewhere that keeps transactions safe. Nothing that reflects one is shown to anyone until it is.
pub(crate) trait Journal: Send + Sync {
    /// Takes the next transaction. This runs under the kernel's lock, so it must not wait for I/O.
    fn append(&self, txn: &Txn<'_>);

    /// Waits until everything up to `zxid` is safe, and returns the last zxid that is. An error is final.
    fn sync_through(&self, zxid: Zxid) -> Result<Zxid>;

    /// Random bytes that last as long as the transactions do. The passwords of wire sessions are derived from them.
    #[cfg_attr(not(feature = "server"), allow(dead_code))]
    fn secret(&self) -> Option<[u8; 32]> {
        None
    }
}
