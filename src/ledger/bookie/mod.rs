//! Bookies, and what to implement for one of your own.
//!
//! A bookie stores copies of entries and knows nothing of the others: the client runs the protocol. It never looks
//! inside a copy.

mod disk;
mod memory;
mod standings;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

pub use disk::DiskBookie;
#[cfg(fuzzing)]
pub use disk::fuzz as fuzz_run;
pub use memory::MemoryBookie;

use super::{Entry, EntryId, Extent, LedgerId};
use crate::Channel;

/// An answer to a read ends once it holds this much.
const ANSWER_BYTES: usize = 1 << 20;

/// A store of entries.
///
/// ```
/// use zookernel::ledger::bookie::{Answer, Bookie, MemoryBookie, Reply, Request};
///
/// /// A bookie whose disk is full.
/// struct Full(MemoryBookie);
///
/// impl Bookie for Full {
///     fn submit(&self, request: Request, reply: Reply) {
///         match request {
///             Request::Add { .. } => reply.send(Answer::Failed("no space left".into())),
///             request => self.0.submit(request, reply),
///         }
///     }
/// }
/// ```
pub trait Bookie: Send + Sync + 'static {
    /// Starts on a request without blocking, and answers it now or later.
    ///
    /// Each request must take effect in one step, and whatever it changes must be durable before it is answered.
    /// Requests may be carried out in any order. One that is never answered counts as failed after a timeout.
    fn submit(&self, request: Request, reply: Reply);
}

impl<B: Bookie + ?Sized> Bookie for Arc<B> {
    fn submit(&self, request: Request, reply: Reply) {
        (**self).submit(request, reply);
    }
}

/// What a bookie is asked. Any request may also be answered with [`Answer::Failed`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[allow(missing_docs, reason = "each variant's text covers its fields")]
pub enum Request {
    /// Answer with the store's [identity](Answer::Identity), and change nothing. A bookie that fails this, or does not
    /// answer, counts as lost.
    Identify,
    /// Answer only once the store has failed for good, with [`Failed`](Answer::Failed): the bookie is then withdrawn.
    /// One that cannot tell drops the reply.
    AwaitFailure,
    /// Keep the cookie for good, unless the store has one already. Answer with the [one that it has](Answer::Cookie).
    Enrol { cookie: String },
    /// Store a copy and note what is `confirmed`, then answer [`Done`](Answer::Done). If the ledger is fenced, and
    /// this is not recovery or re-replication, answer [`Fenced`](Answer::Fenced) instead.
    Add { ledger: LedgerId, entry: EntryId, copy: Arc<[u8]>, confirmed: Extent, is_recovery: bool },
    /// Answer with the [copies](Answer::Copies) of the entries. If it `is_fencing`, fence the ledger first.
    Read { ledger: LedgerId, entries: Range<EntryId>, is_fencing: bool },
    /// Refuse the writer's adds for good, even if the ledger is unknown, and answer with its
    /// [progress](Answer::Progress).
    Fence { ledger: LedgerId },
    /// Note what is confirmed, and answer [`Done`](Answer::Done). This alone may be answered before it is durable,
    /// but must outlast a clean restart: readers of an open ledger stop there.
    Confirm { ledger: LedgerId, confirmed: Extent },
    /// Answer with the ledger's [progress](Answer::Progress) once so many entries are confirmed, or it is fenced.
    Progress { ledger: LedgerId, at_least: u64 },
    /// Fence the ledger and drop its entries, then answer [`Done`](Answer::Done). The fence stays, or a writer that
    /// slept through it all would have its next entry acknowledged.
    Delete { ledger: LedgerId },
    /// Answer with the [ledgers](Answer::Ledgers) that it holds entries of.
    List,
}

impl Request {
    pub(super) fn add(entry: &Entry, is_recovery: bool) -> Self {
        Self::Add {
            ledger: entry.ledger(),
            entry: entry.id(),
            copy: entry.copy(),
            confirmed: entry.confirmed(),
            is_recovery,
        }
    }
}

/// What a bookie says.
#[derive(Debug, Clone, PartialEq, Eq)]
#[allow(missing_docs, reason = "each variant's text covers its fields")]
pub enum Answer {
    /// It is done.
    Done,
    /// The add is refused.
    Fenced,
    /// The store's cookie if it has one, and the highest ledger that it has ever stored, confirmed or fenced, or 0.
    Identity { cookie: Option<String>, last_ledger: LedgerId },
    /// The store's cookie.
    Cookie(String),
    /// A copy of each entry asked for, in order. It may stop early, after at least one. `None` says that the entry
    /// was never stored here, so a bookie that cannot be sure of that must fail instead.
    Copies(Vec<Option<Arc<[u8]>>>),
    /// The most that the bookie has been told is confirmed, and whether the ledger is fenced.
    Progress { confirmed: Extent, is_fenced: bool },
    /// The ledgers that it holds entries of.
    Ledgers(Vec<LedgerId>),
    /// The outcome is unknown, for the cause given.
    Failed(Arc<str>),
}

/// Where an answer goes.
pub struct Reply(Route);

enum Route {
    Nowhere,
    Client(Channel<(Ticket, Answer)>, Ticket),
    Callback(Box<dyn FnOnce(Answer) + Send>),
}

/// Tells a client which of its requests is answered.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Ticket {
    pub(super) entry: EntryId,
    pub(super) place: usize,
    pub(super) generation: u32,
}

impl Reply {
    /// A reply that calls `deliver`, which must not block. This lets one bookie stand in front of another.
    pub fn new(deliver: impl FnOnce(Answer) + Send + 'static) -> Self {
        Self(Route::Callback(Box::new(deliver)))
    }

    pub(super) fn to(answers: &Channel<(Ticket, Answer)>, ticket: Ticket) -> Self {
        Self(Route::Client(answers.clone(), ticket))
    }

    pub(super) fn ignored() -> Self {
        Self(Route::Nowhere)
    }

    /// Answers the request. It does not block.
    pub fn send(self, answer: Answer) {
        match self.0 {
            Route::Nowhere => {}
            Route::Client(answers, ticket) => drop(answers.send((ticket, answer))),
            Route::Callback(deliver) => deliver(answer),
        }
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reply").finish_non_exhaustive()
    }
}

/// Bounds the work that a read can ask for.
fn bounded(entries: Range<EntryId>) -> Range<EntryId> {
    const ANSWER_ENTRIES: u64 = 4_096;
    entries.start..entries.end.clamp(entries.start, entries.start.saturating_add(ANSWER_ENTRIES))
}
