//! The one error type.

use std::fmt::Display;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::{AclFault, PathFault, Perms, SessionId, Version, Write, ZnodePath};

/// A result whose error is, by default, this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. A failed request has changed nothing, unless the error is
/// [`ConnectionLoss`](Self::ConnectionLoss), after which that is unknown.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's text covers its fields")]
pub enum Error {
    /// The path breaks ZooKeeper's rules or a [limit](crate::Limits). A long one is cut short here.
    #[error("invalid path {path:?}: {fault}")]
    InvalidPath { path: Box<str>, fault: PathFault },
    /// There is no node at the path.
    #[error("{path} does not exist")]
    NoNode { path: ZnodePath },
    /// The node cannot be created, since its parent does not exist. ZooKeeper calls this `NoNode` too.
    #[error("cannot create {path}: its parent does not exist")]
    NoParent { path: ZnodePath },
    /// There is already a node at the path.
    #[error("{path} already exists")]
    NodeExists { path: ZnodePath },
    /// The node cannot be deleted while it has children.
    #[error("cannot delete {path}: it has children")]
    NotEmpty { path: ZnodePath },
    /// The node is not at the version given: read it again, then retry. A remote server does not say the actual one.
    #[error("{path} is at {}, expected {expected}", actual.map_or("another version".into(), |at| format!("version {at}")))]
    BadVersion { path: ZnodePath, expected: Version, actual: Option<Version> },
    /// The ACL of the node, or of its parent for a create or delete, does not give the session what it needs.
    #[error("no permission for {path}: it takes {needs}{}",
        if needs.intersects(Perms::CREATE | Perms::DELETE) { " on its parent" } else { "" })]
    NoAuth { path: ZnodePath, needs: Perms },
    /// The node cannot be created, since its parent is ephemeral.
    #[error("cannot create {path}: its parent is ephemeral")]
    NoChildrenForEphemerals { path: ZnodePath },
    /// The root, `/zookeeper` and its `quota` and `config` cannot be deleted.
    #[error("cannot delete {path}: it is reserved")]
    Reserved { path: ZnodePath },
    /// The time to live is under a millisecond or over [`CreateMode::MAX_TTL`](crate::CreateMode::MAX_TTL).
    #[error("cannot create {path}: a time to live must be from 1 to 2^40 - 1 milliseconds")]
    InvalidTtl { path: ZnodePath },
    /// The list cannot be the node's ACL.
    #[error("invalid ACL for {path}: {fault}")]
    InvalidAcl { path: ZnodePath, fault: AclFault },
    /// The parent has given out all its sequence numbers. They start again if it is deleted and made anew.
    #[error("cannot create {path}: its parent's sequence counter is exhausted")]
    SequenceExhausted { path: ZnodePath },
    /// The watcher has no such watch to remove.
    #[error("there is no such watch on {path}")]
    NoWatch { path: ZnodePath },
    /// The request is over [`Limits::request_bytes`](crate::Limits::request_bytes), and was not sent.
    #[error("the request for {path} is {bytes} bytes, and the limit is {limit}")]
    TooLarge { path: ZnodePath, bytes: usize, limit: usize },
    /// The operation at `index`, counting from 0, failed, so the multi did nothing.
    #[error("operation {index} ({operation}) of the multi failed: {cause}")]
    Multi { index: usize, operation: &'static str, cause: Box<Error> },
    /// The connection dropped before the reply came. A write may or may not have been applied, and is not sent
    /// again: [`sync`](crate::Session::sync), then look.
    #[error("the connection was lost during the request for {path}: its outcome is unknown")]
    ConnectionLoss { path: ZnodePath },
    /// The session is cut off, so the request was not sent.
    #[error("the session is disconnected: the request for {path} was not sent")]
    NotConnected { path: ZnodePath },
    /// The session has timed out and its ephemerals are gone. Carry on in a [successor](crate::Session::successor).
    #[error("session {session} has expired")]
    SessionExpired { session: SessionId },
    /// The session was closed.
    #[error("session {session} is closed")]
    SessionClosed { session: SessionId },
    /// The kernel has no session with this id, or it has ended.
    #[error("there is no open session {session}")]
    NoSession { session: SessionId },
    /// The node that stood for a lock, leadership or other grant is gone, and another may hold it now.
    #[error("the grant at {path} has been lost")]
    GrantLost { path: ZnodePath },
    /// A recipe found a node that it cannot work with: someone edited it, or disagrees on how the recipe is set up.
    #[error("{path} {reason}")]
    Unexpected { path: ZnodePath, reason: Box<str> },
    /// The deadline of a [`Session::with_timeout`](crate::Session::with_timeout) view passed during a wait.
    #[error("the wait timed out")]
    TimedOut,
    /// A [`Cancel`](crate::Cancel) ended the wait.
    #[error("the wait was cancelled")]
    Cancelled,
    /// The [`Channel`](crate::Channel) is closed, and has nothing more to receive.
    #[error("the channel is closed")]
    ChannelClosed,
    /// The service registry has been closed, or its session can have no successor.
    #[error("the registry is closed")]
    RegistryClosed,
    /// A service URL or a registry's address is wrong in the `part` named. It never shows a password.
    #[error("invalid {part}: {reason}")]
    InvalidUrl { part: Box<str>, reason: Box<str> },
    /// The call or its arguments make no sense here, for the reason given.
    #[error("{reason}")]
    Misuse { reason: Box<str> },
    /// A file of a data directory is damaged or missing, so opening it could lose writes. Nothing has been changed:
    /// restore a backup, or run `zookernel repair`.
    #[error("{} is damaged at offset {offset}: {reason}", file.display())]
    Damaged { file: Box<Path>, offset: u64, reason: Box<str> },
    /// Another kernel, in this process or another, has the data directory open.
    #[error("{} is already in use: another kernel holds its lock", dir.display())]
    InUse { dir: Box<Path> },
    /// No server gave a connection, for the cause given. A later try may work.
    #[error("{cause}")]
    Unreachable { cause: Arc<str> },
    /// A server would not carry out the request, for a cause of its own, such as a quota or a feature that it lacks.
    #[error("{cause}")]
    Refused { cause: Arc<str> },
    /// The operating system failed a call on a file, a socket or a thread. Once a write to its data directory has
    /// failed, a kernel gives this for every request.
    #[error("{cause}")]
    Io { kind: io::ErrorKind, cause: Arc<str> },
}

/// Matches the errors that are about a valid path.
macro_rules! about {
    ($path:ident) => {
        Self::NoNode { path: $path }
            | Self::NoParent { path: $path }
            | Self::NodeExists { path: $path }
            | Self::NotEmpty { path: $path }
            | Self::BadVersion { path: $path, .. }
            | Self::NoAuth { path: $path, .. }
            | Self::NoChildrenForEphemerals { path: $path }
            | Self::Reserved { path: $path }
            | Self::InvalidTtl { path: $path }
            | Self::InvalidAcl { path: $path, .. }
            | Self::SequenceExhausted { path: $path }
            | Self::NoWatch { path: $path }
            | Self::TooLarge { path: $path, .. }
            | Self::ConnectionLoss { path: $path }
            | Self::NotConnected { path: $path }
            | Self::Unexpected { path: $path, .. }
            | Self::GrantLost { path: $path }
    };
}

impl Error {
    /// The path that the error is about, if any.
    pub fn path(&self) -> Option<&str> {
        match self {
            Self::InvalidPath { path, .. } => Some(path),
            about!(path) => Some(path),
            Self::Multi { cause, .. } => cause.path(),
            _ => None,
        }
    }

    #[cfg(feature = "registry")]
    pub(crate) fn path_mut(&mut self) -> Option<&mut ZnodePath> {
        match self {
            about!(path) => Some(path),
            Self::Multi { cause, .. } => cause.path_mut(),
            _ => None,
        }
    }

    /// The failing operation's own error if this is a multi's, and otherwise this.
    pub fn cause(&self) -> &Self {
        if let Self::Multi { cause, .. } = self { cause } else { self }
    }

    /// Whether the connection is down or was lost, so that the session may yet carry on.
    pub fn is_connection_lost(&self) -> bool {
        matches!(self, Self::ConnectionLoss { .. } | Self::NotConnected { .. })
    }

    /// Whether the session is over.
    pub fn is_session_ended(&self) -> bool {
        matches!(self, Self::SessionExpired { .. } | Self::SessionClosed { .. })
    }

    /// Whether a fault of the network or the ensemble explains it: a lost connection, an expired session, or servers
    /// out of reach. Starting over, on a [successor](crate::Session::successor) if need be, may work.
    pub fn is_transient(&self) -> bool {
        self.is_connection_lost() || matches!(self, Self::SessionExpired { .. } | Self::Unreachable { .. })
    }

    #[cold]
    pub(crate) fn invalid_path(path: &str, fault: PathFault) -> Self {
        const SHOWN_CHARACTERS: usize = 200;
        let path = match path.char_indices().nth(SHOWN_CHARACTERS) {
            Some((end, _)) => format!("{}...", &path[..end]).into(),
            None => path.into(),
        };
        Self::InvalidPath { path, fault }
    }

    pub(crate) fn misuse(reason: impl Into<Box<str>>) -> Self {
        Self::Misuse { reason: reason.into() }
    }

    /// Reads as "cannot `action`: the cause".
    #[cold]
    pub(crate) fn cannot(action: impl Display, error: &io::Error) -> Self {
        Self::Io { kind: error.kind(), cause: format!("cannot {action}: {error}").into() }
    }

    /// Refuses a timeout that nothing could meet. `what` is its name, with an article.
    pub(crate) fn check_timeout(what: &str, timeout: Duration) -> Result<()> {
        if timeout < Duration::from_millis(1) {
            return Err(Self::misuse(format!("{what} must be at least 1ms, not {timeout:?}")));
        }
        Ok(())
    }

    /// Blames an operation of a multi. A lost grant stays as it is, so that it matches alike everywhere.
    pub(crate) fn in_op(self, index: usize, write: &Write<'_>) -> Self {
        match self {
            Self::GrantLost { .. } => self,
            _ => Self::Multi { index, operation: write.name(), cause: Box::new(self) },
        }
    }
}
