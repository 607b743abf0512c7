//! Why a call on ledgers failed.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::{Entry, EntryId, LedgerId, Ledgers, Position, Quorums};

/// A result whose error is, by default, the ledgers' [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call on ledgers failed. An append that fails once it is sent has an unknown outcome: recovery may keep it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's text covers its fields")]
pub enum Error {
    /// The sizes are out of order or out of range.
    #[error(
        "invalid quorums {ensemble}, {write}, {ack}: it takes {} >= ensemble >= write quorum >= ack quorum >= 1",
        Quorums::MAX_ENSEMBLE
    )]
    InvalidQuorums { ensemble: usize, write: usize, ack: usize },
    /// It cannot be the name of a bookie or a log. A long one is cut short here.
    #[error("invalid name {name:?}: use 1 to 64 letters, digits, '-', '_' and '.', and do not start with '.'")]
    InvalidName { name: Box<str> },
    /// Fewer bookies are announced and served than the ensemble has places.
    #[error("too few bookies: the ensemble needs {needed}, with {available} available")]
    TooFewBookies { needed: usize, available: usize },
    /// The entry was not sent, and the writer can carry on.
    #[error("the entry is {bytes} bytes, and the limit is {}", Entry::MAX_BYTES)]
    EntryTooLarge { bytes: usize },
    /// Someone else has recovered or deleted the ledger, or taken over its log. This is final.
    #[error("ledger {ledger} is fenced: another has taken over from this writer")]
    Fenced { ledger: LedgerId },
    /// An entry cannot reach its ack quorum, or a lost bookie's entries have nowhere to go.
    #[error("ledger {ledger} needs a spare bookie, and there is none: {cause}")]
    NoSpare { ledger: LedgerId, cause: Arc<str> },
    /// Too few bookies answered to tell where the ledger ends. Try again when more are back.
    #[error("too few bookies answer to tell where ledger {ledger} ends: {cause}")]
    EndUnknown { ledger: LedgerId, cause: Arc<str> },
    /// The entry exists, but no bookie gave a good copy of it.
    #[error("no good copy of entry {entry} of ledger {ledger} can be read: {cause}")]
    Unreadable { ledger: LedgerId, entry: EntryId, cause: Arc<str> },
    /// The entry is past the end of the ledger, or is not confirmed yet.
    #[error("ledger {ledger} has no entry {entry}: it has {entries}")]
    NoEntry { ledger: LedgerId, entry: EntryId, entries: u64 },
    /// The ledger was deleted or never made.
    #[error("ledger {ledger} does not exist")]
    NoLedger { ledger: LedgerId },
    /// Only its log can delete the ledger.
    #[error("ledger {ledger} is part of log {log}: truncate or delete that instead")]
    InLog { ledger: LedgerId, log: Box<str> },
    /// The log was deleted while it was being read. One that has its name now is another log.
    #[error("log {log} has been deleted")]
    LogDeleted { log: Box<str> },
    /// The log no longer holds the position.
    #[error("position {position} has been truncated: the log now starts at {first}")]
    Truncated { position: Position, first: Position },
    /// The store is not the one that the bookie had, or it belongs to another bookie or another tree.
    #[error("bookie {name} cannot be served from this store: {reason}")]
    WrongStore { name: Box<str>, reason: Box<str> },
    /// The tree has gone back in time, as after a restore from a backup. Going on would use ids twice.
    #[error("the tree is older than its bookies: they know of ledger {ledger}, and its last is {issued}")]
    StaleTree { ledger: LedgerId, issued: LedgerId },
    /// The bookie failed a request, or did not answer it.
    #[error("{cause}")]
    Bookie { cause: Arc<str> },
    /// The directory cannot be a bookie's: it is damaged, in use, something else's, or out of reach.
    #[error("cannot open the bookie in {}: {reason}", dir.display())]
    Directory { dir: Box<Path>, reason: Box<str> },
    /// The text is not a ledger's metadata or a log's list.
    #[error("{reason}")]
    Malformed { reason: Box<str> },
    /// The session failed, or its view's deadline or cancellation ended a wait.
    #[error("{0}")]
    Session(#[from] crate::Error),
}

impl Error {
    /// To its writer, a ledger that has been deleted is one that has been taken away.
    pub(super) fn for_writer(self) -> Self {
        if let Self::NoLedger { ledger } = self { Self::Fenced { ledger } } else { self }
    }

    pub(super) fn is_timed_out(&self) -> bool {
        matches!(self, Self::Session(crate::Error::TimedOut))
    }
}

/// Runs `call` through a view that ends after `timeout`, and turns that into `None`. The deadline of the view that
/// `ledgers` has is still an error, so that a loop around this ends.
pub(super) fn within<T>(
    ledgers: &Ledgers,
    timeout: Duration,
    call: impl FnOnce(&Ledgers) -> Result<Option<T>>,
) -> Result<Option<T>> {
    match call(&ledgers.on(&ledgers.session().with_timeout(timeout))) {
        Err(error) if error.is_timed_out() => Ok(ledgers.session().rest(Duration::ZERO).map(|()| None)?),
        outcome => outcome,
    }
}
