//! ZooKeeper's error codes.

use crate::model::Refusal;

/// The outcome of a request, as a reply's header and the log's error record hold it. `as i32` gives the number.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(i32)]
pub(crate) enum Code {
    Ok = 0,
    SystemError = -1,
    RuntimeInconsistency = -2,
    ConnectionLoss = -4,
    MarshallingError = -5,
    Unimplemented = -6,
    BadArguments = -8,
    NoNode = -101,
    NoAuth = -102,
    BadVersion = -103,
    NoChildrenForEphemerals = -108,
    NodeExists = -110,
    NotEmpty = -111,
    SessionExpired = -112,
    InvalidAcl = -114,
    AuthFailed = -115,
    NoWatcher = -121,
    ReconfigDisabled = -123,
}

impl From<&Refusal> for Code {
    /// For a multi, the code of the operation that failed.
    fn from(refusal: &Refusal) -> Self {
        match refusal {
            Refusal::BadPath(_) | Refusal::Reserved | Refusal::BadTtl => Self::BadArguments,
            Refusal::NoNode => Self::NoNode,
            // ZooKeeper's counter sticks, so that the name which it makes is taken.
            Refusal::NodeExists | Refusal::SequenceExhausted => Self::NodeExists,
            Refusal::NotEmpty => Self::NotEmpty,
            Refusal::BadVersion { .. } => Self::BadVersion,
            Refusal::NoAuth(_) => Self::NoAuth,
            Refusal::EphemeralParent => Self::NoChildrenForEphemerals,
            Refusal::BadAcl(_) => Self::InvalidAcl,
            Refusal::NoWatch => Self::NoWatcher,
            Refusal::InOp(_, cause) => Self::from(&**cause),
            Refusal::ConnectionLoss | Refusal::NotConnected => Self::ConnectionLoss,
            Refusal::SessionExpired | Refusal::SessionClosed => Self::SessionExpired,
            Refusal::Other(_) => Self::SystemError,
        }
    }
}
