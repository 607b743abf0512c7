//! What every bookie keeps in memory of each ledger: its fence, what is confirmed, and who waits for more.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use super::{Answer, Reply, Request, bounded};
use crate::ledger::{EntryId, Extent, LedgerId};

/// Followers ask again whenever they time out, so the oldest of more than this many is dropped.
const WAITERS_PER_LEDGER: usize = 256;

#[derive(Default)]
pub(super) struct Standings {
    ledgers: BTreeMap<LedgerId, Standing>,
    waiters: BTreeMap<LedgerId, VecDeque<(u64, Reply)>>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Standing {
    pub(super) confirmed: Extent,
    pub(super) is_fenced: bool,
}

/// The part of a request that needs the store. Chores must be done in the order in which they were admitted.
pub(super) enum Chore {
    Identify { last_ledger: LedgerId },
    Enrol(String),
    Store { ledger: LedgerId, entry: EntryId, copy: Arc<[u8]> },
    Read { ledger: LedgerId, entries: Range<EntryId>, is_fencing: bool },
    Fence(LedgerId),
    Delete(LedgerId),
    List,
}

/// Answers to send once no lock is held.
#[derive(Default)]
pub(super) struct Outbox(smallvec::SmallVec<[(Reply, Answer); 1]>);

impl Outbox {
    pub(super) fn push(&mut self, reply: Reply, answer: Answer) {
        self.0.push((reply, answer));
    }

    pub(super) fn send(self) {
        self.0.into_iter().for_each(|(reply, answer)| reply.send(answer));
    }
}

impl Standing {
    pub(super) fn progress(self) -> Answer {
        Answer::Progress { confirmed: self.confirmed, is_fenced: self.is_fenced }
    }

    fn satisfies(self, at_least: u64) -> bool {
        self.is_fenced || self.confirmed.entries >= at_least
    }
}

impl Standings {
    pub(super) fn new(ledgers: BTreeMap<LedgerId, Standing>) -> Self {
        Self { ledgers, waiters: BTreeMap::new() }
    }

    pub(super) fn of(&self, ledger: LedgerId) -> Standing {
        self.ledgers.get(&ledger).copied().unwrap_or_default()
    }

    /// Does what a request asks of memory, and returns what is left.
    pub(super) fn admit(&mut self, request: Request, reply: Reply, outbox: &mut Outbox) -> Option<(Chore, Reply)> {
        let chore = match request {
            Request::Add { ledger, is_recovery: false, .. } if self.of(ledger).is_fenced => {
                outbox.push(reply, Answer::Fenced);
                return None;
            }
            Request::Confirm { ledger, confirmed } => {
                self.raise(ledger, confirmed, false, outbox);
                outbox.push(reply, Answer::Done);
                return None;
            }
            Request::Progress { ledger, at_least } => {
                self.answer_when(ledger, at_least, reply, outbox);
                return None;
            }
            Request::Add { ledger, entry, copy, confirmed, .. } => {
                self.raise(ledger, confirmed, false, outbox);
                Chore::Store { ledger, entry, copy }
            }
            Request::Read { ledger, entries, is_fencing } => {
                Chore::Read { ledger, entries: bounded(entries), is_fencing }
            }
            Request::Fence { ledger } => Chore::Fence(ledger),
            Request::Delete { ledger } => Chore::Delete(ledger),
            Request::AwaitFailure => return None,
            Request::Identify => Chore::Identify { last_ledger: self.ledgers.keys().next_back().copied().unwrap_or(0) },
            Request::Enrol { cookie } => Chore::Enrol(cookie),
            Request::List => Chore::List,
        };
        if let Some(ledger) = chore.fenced_ledger() {
            self.raise(ledger, Extent::default(), true, outbox);
        }
        Some((chore, reply))
    }

    fn raise(&mut self, ledger: LedgerId, confirmed: Extent, is_fenced: bool, outbox: &mut Outbox) {
        let standing = self.ledgers.entry(ledger).or_default();
        let raised =
            Standing { confirmed: standing.confirmed.max(confirmed), is_fenced: standing.is_fenced | is_fenced };
        if std::mem::replace(standing, raised) != raised {
            for (at_least, reply) in self.waiters.remove(&ledger).into_iter().flatten() {
                self.answer_when(ledger, at_least, reply, outbox);
            }
        }
    }

    fn answer_when(&mut self, ledger: LedgerId, at_least: u64, reply: Reply, outbox: &mut Outbox) {
        let standing = self.of(ledger);
        if standing.satisfies(at_least) {
            return outbox.push(reply, standing.progress());
        }
        let waiters = self.waiters.entry(ledger).or_default();
        if waiters.len() == WAITERS_PER_LEDGER {
            waiters.pop_front();
        }
        waiters.push_back((at_least, reply));
    }
}

impl Chore {
    pub(super) fn fenced_ledger(&self) -> Option<LedgerId> {
        match *self {
            Self::Read { ledger, is_fencing: true, .. } | Self::Fence(ledger) | Self::Delete(ledger) => Some(ledger),
            _ => None,
        }
    }
}
