//! Why a request failed, before it is put in the caller's terms.

use super::{AclFault, Error, Op, PathFault, Perms, SessionId, SessionState, Version, Write, ZnodePath};

/// A back end's reason for failing a request. It leaves out the path, which the caller has, in its own chroot.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Refusal {
    BadPath(PathFault),
    NoNode,
    NodeExists,
    NotEmpty,
    BadVersion {
        expected: Version,
        actual: Option<Version>,
    },
    NoAuth(Perms),
    EphemeralParent,
    Reserved,
    BadTtl,
    BadAcl(AclFault),
    SequenceExhausted,
    NoWatch,
    /// The operation of a multi with this index failed.
    InOp(usize, Box<Refusal>),
    ConnectionLoss,
    NotConnected,
    SessionExpired,
    SessionClosed,
    /// One that is about no path, and so is in the caller's terms already.
    Other(Box<Error>),
}

impl From<Error> for Refusal {
    #[cold]
    fn from(error: Error) -> Self {
        Self::Other(Box::new(error))
    }
}

impl Refusal {
    /// What a session in `state` gets for any request.
    pub(crate) fn in_state(state: SessionState) -> Option<Self> {
        match state {
            SessionState::Connected => None,
            SessionState::Disconnected => Some(Self::NotConnected),
            SessionState::Expired => Some(Self::SessionExpired),
            SessionState::Closed => Some(Self::SessionClosed),
        }
    }

    #[cold]
    pub(crate) fn into_error(self, session: SessionId, path: &str) -> Error {
        let text = path;
        let path = ZnodePath::new(path);
        match self {
            Self::BadPath(fault) => Error::invalid_path(text, fault),
            Self::NoNode => Error::NoNode { path },
            Self::NodeExists => Error::NodeExists { path },
            Self::NotEmpty => Error::NotEmpty { path },
            Self::BadVersion { expected, actual } => Error::BadVersion { path, expected, actual },
            Self::NoAuth(needs) => Error::NoAuth { path, needs },
            Self::EphemeralParent => Error::NoChildrenForEphemerals { path },
            Self::Reserved => Error::Reserved { path },
            Self::BadTtl => Error::InvalidTtl { path },
            Self::BadAcl(fault) => Error::InvalidAcl { path, fault },
            Self::SequenceExhausted => Error::SequenceExhausted { path },
            Self::NoWatch => Error::NoWatch { path },
            Self::InOp(_, cause) => cause.into_error(session, text),
            Self::ConnectionLoss => Error::ConnectionLoss { path },
            Self::NotConnected => Error::NotConnected { path },
            Self::SessionExpired => Error::SessionExpired { session },
            Self::SessionClosed => Error::SessionClosed { session },
            Self::Other(error) => *error,
        }
    }

    /// For a refusal that is about neither a session nor a path.
    pub(crate) fn into_bare_error(self) -> Error {
        self.into_error(SessionId::NOBODY, "/")
    }

    #[cold]
    pub(crate) fn into_write_error(self, session: SessionId, write: &Write<'_>) -> Error {
        let path = || ZnodePath::new(write.path());
        match (self, write) {
            (Self::NoNode, Write::Create { .. }) => Error::NoParent { path: path() },
            (Self::NoNode, Write::Check { is_grant: true, .. }) => Error::GrantLost { path: path() },
            (refusal, _) => refusal.into_error(session, write.path()),
        }
    }

    #[cold]
    pub(crate) fn into_multi_error(self, session: SessionId, ops: &[Op<'_>]) -> Error {
        let Self::InOp(index, cause) = self else { return self.into_error(session, ops.first().map_or("/", Op::path)) };
        cause.into_write_error(session, &ops[index].0).in_op(index, &ops[index].0)
    }
}
