//! Fencing a ledger, finding its end and closing it there.
//!
//! Only the last fragment is touched, and only the entries that its bookies do not know to be confirmed. So the time
//! that it takes does not grow with the ledger.

use std::sync::Arc;

use super::bookie::{Answer, Request};
use super::catalog::Filed;
use super::fetch::BATCH_ENTRIES;
use super::pipeline::{Pipeline, Purpose};
use super::quorums::Places;
use super::round::Round;
use super::{Entry, EntryId, Error, Extent, Fragment, LedgerId, Ledgers, Quorums, Reader, Result, State};

impl Ledgers {
    /// Fences a ledger, closes it after every entry that its writer can have had acknowledged, and opens it for
    /// reading. Any number may do so at once, and all get the same end. A closed ledger is only opened.
    ///
    /// If too few bookies answer it fails, and the ledger stays in recovery until another attempt succeeds.
    pub fn recover(&self, ledger: LedgerId) -> Result<Reader> {
        let mut filed = self.load(ledger, None)?;
        self.close_by_force(&mut filed)?;
        Ok(Reader::new(self, filed))
    }

    pub(super) fn close_by_force(&self, filed: &mut Filed) -> Result<Extent> {
        self.update(filed, |metadata| {
            if metadata.state == State::Open {
                metadata.state = State::InRecovery;
            }
            Ok(())
        })?;
        if let Some(end) = filed.metadata.end() {
            return Ok(end);
        }
        let (quorums, fragment) = (filed.metadata.quorums, filed.metadata.last_fragment());
        let recovery = Recovery { ledgers: self, ledger: filed.id, quorums, fragment };
        let written = match recovery.write_back(filed.clone()) {
            Ok(written) => written,
            Err(error @ Error::Session(_)) => return Err(error),
            Err(error) => {
                // A rival may have had better luck.
                *filed = self.load(filed.id, None)?;
                return filed.metadata.end().ok_or(error);
            }
        };
        let tail = &written.filed.metadata.fragments[filed.metadata.fragments.len() - 1..];
        self.update(filed, |metadata| {
            if metadata.state == State::InRecovery {
                // Only the tail, since re-replication may have changed the earlier fragments meanwhile.
                tail.iter().for_each(|fragment| metadata.continue_with(fragment.clone()));
                metadata.state = State::Closed(written.confirmed());
            }
            Ok(())
        })?;
        filed.metadata.end().ok_or(Error::Malformed { reason: format!("ledger {} was reopened", filed.id).into() })
    }
}

struct Recovery<'a> {
    ledgers: &'a Ledgers,
    ledger: LedgerId,
    quorums: Quorums,
    /// The last fragment as the writer left it. A spare that write-back brings in would deny entries that exist.
    fragment: &'a Fragment,
}

/// What the bookies have said of one entry.
#[derive(Clone, Default)]
struct Evidence {
    entry: Option<Entry>,
    denied_by: Places,
}

impl Recovery<'_> {
    /// Returns once every entry that may have been acknowledged is on an ack quorum.
    fn write_back(&self, filed: Filed) -> Result<Pipeline> {
        let mut pipeline = Pipeline::new(self.ledgers, filed, Purpose::Recovery, self.fence()?);
        while !self.read_on(&mut pipeline)? {}
        pipeline.await_confirmed(pipeline.next_id())?;
        Ok(pipeline)
    }

    /// Leaves no write set an ack quorum of unfenced bookies, and returns what is known to be confirmed.
    fn fence(&self) -> Result<Extent> {
        let mut round = Round::ask_all(self.ledgers, &self.fragment.ensemble, &Request::Fence { ledger: self.ledger });
        // The bookies of a new fragment have heard nothing of the entries before it.
        let (mut known, mut fenced) = (self.fragment.start, 0);
        while !(0..self.quorums.ensemble() as u64).all(|entry| self.quorums.is_blocked_by(fenced, entry)) {
            if let (place, Answer::Progress { confirmed, .. }) = round.next()?.ok_or_else(|| self.undecided(&round))? {
                (known, fenced) = (known.max(confirmed), fenced | 1 << place);
            }
        }
        Ok(known)
    }

    /// Writes back the next batch of entries, and returns whether the ledger ends there.
    fn read_on(&self, pipeline: &mut Pipeline) -> Result<bool> {
        let first = pipeline.next_id();
        // A bookie that the fence missed could otherwise deny an entry, and then help to acknowledge it.
        let read = Request::Read { ledger: self.ledger, entries: first..first + BATCH_ENTRIES, is_fencing: true };
        let mut round = Round::ask_all(self.ledgers, &self.fragment.ensemble, &read);
        let mut evidence: Vec<Evidence> = Vec::new();
        let mut is_cut_short = false;
        loop {
            let next = pipeline.next_id();
            match evidence.get((next - first) as usize) {
                Some(Evidence { entry: Some(entry), .. }) => drop(pipeline.send(|_, _| entry.clone())?),
                Some(Evidence { denied_by, .. }) if self.quorums.is_blocked_by(*denied_by, next) => return Ok(true),
                // Ask again at once: the bookies that have yet to answer may never do so.
                _ if next > first && (is_cut_short || next == first + BATCH_ENTRIES) => return Ok(false),
                _ => {
                    if let (place, Answer::Copies(copies)) = round.next()?.ok_or_else(|| self.undecided(&round))? {
                        is_cut_short |= (copies.len() as u64) < BATCH_ENTRIES;
                        evidence.resize(evidence.len().max(copies.len()), Evidence::default());
                        for ((id, copy), evidence) in (first..).zip(copies).zip(&mut evidence) {
                            self.weigh(evidence, id, place, copy, &mut round);
                        }
                    }
                }
            }
        }
    }

    fn weigh(&self, evidence: &mut Evidence, id: EntryId, place: usize, copy: Option<Arc<[u8]>>, round: &mut Round) {
        match copy.map(|copy| Entry::verify(self.ledger, id, copy)) {
            None => evidence.denied_by |= 1 << place,
            // The bookie did store something, so this is no denial.
            Some(None) => round.note_damage(place),
            Some(entry) => evidence.entry = entry,
        }
    }

    fn undecided(&self, round: &Round) -> Error {
        Error::EndUnknown { ledger: self.ledger, cause: round.cause() }
    }
}
