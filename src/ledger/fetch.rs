//! Reading a batch of confirmed entries from whichever bookies have good copies.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::bookie::{Answer, Request};
use super::catalog::Filed;
use super::quorums::{Places, has};
use super::round::{Paused, Round};
use super::{BookieId, Entry, EntryId, Error, LedgerId, Ledgers, Result};

/// The most entries that one read asks for.
pub(super) const BATCH_ENTRIES: u64 = 512;

/// Remembers which bookies were slow, so that a hung one delays one batch and not all of them.
#[derive(Debug, Clone, Default)]
pub(super) struct Fetcher {
    slow: Vec<BookieId>,
    paused: Paused<Box<Batch>>,
}

/// A batch that is being read.
#[derive(Debug)]
struct Batch {
    first: EntryId,
    found: Vec<Option<Entry>>,
    /// How many of `found` come before the first gap.
    good: usize,
    round: Round,
    asked: Places,
    asked_from: Vec<EntryId>,
    /// The place that was asked last, and the time at which to look elsewhere too.
    turn: Option<(usize, Duration)>,
}

impl Fetcher {
    /// At least the first of `wanted`, and as many more as come with it.
    pub(super) fn fetch(&mut self, view: &Ledgers, filed: &Filed, wanted: Range<EntryId>) -> Result<Vec<Entry>> {
        let (metadata, first) = (&filed.metadata, wanted.start);
        let fragment = metadata.fragment_of(first);
        let ensemble = &metadata.fragments[fragment].ensemble;
        let fragment_end = metadata.entries_of(fragment).map_or(u64::MAX, |entries| entries.end);
        let mut batch = match self.paused.0.take() {
            Some(mut batch) if batch.first == first && batch.round.ensemble() == ensemble => {
                batch.round.wait_as(view);
                *batch
            }
            _ => Batch {
                first,
                found: vec![None; (wanted.end.min(fragment_end) - first).min(BATCH_ENTRIES) as usize],
                good: 0,
                round: Round::new(view, ensemble),
                asked: 0,
                asked_from: vec![first; ensemble.len()],
                turn: None,
            },
        };
        match self.fill(view, filed, &mut batch) {
            Ok(()) => Ok(batch.found.into_iter().map_while(|slot| slot).collect()),
            Err(error) => {
                self.paused.0 = error.is_timed_out().then(|| Box::new(batch));
                Err(error)
            }
        }
    }

    fn fill(&mut self, view: &Ledgers, filed: &Filed, batch: &mut Batch) -> Result<()> {
        let ledger = filed.id;
        while batch.good < batch.found.len() {
            let missing = batch.first + batch.good as u64;
            if batch.turn.is_none() {
                let untried = filed.metadata.quorums.write_set(missing).filter(|&place| !has(batch.asked, place));
                if let Some(place) = untried.min_by_key(|&place| self.slow.contains(&batch.round.ensemble()[place])) {
                    (batch.asked, batch.asked_from[place]) = (batch.asked | 1 << place, missing);
                    let entries = missing..batch.first + batch.found.len() as u64;
                    batch.round.ask(place, Request::Read { ledger, entries, is_fencing: false });
                    batch.turn = Some((place, view.session().now() + view.hesitation()));
                }
            }
            let heard = match batch.turn {
                Some((place, until)) => {
                    let heard = batch.round.next_before(until)?;
                    batch.turn = None;
                    let bookie = &batch.round.ensemble()[place];
                    if heard.is_none() && !self.slow.contains(bookie) {
                        self.slow.push(bookie.clone());
                    }
                    heard
                }
                None if batch.good > 0 => break,
                None => {
                    let heard = batch.round.next()?;
                    Some(heard.ok_or_else(|| Error::Unreadable {
                        ledger,
                        entry: missing,
                        cause: batch.round.cause(),
                    })?)
                }
            };
            if let Some((place, Answer::Copies(copies))) = heard {
                self.slow.retain(|slow| *slow != batch.round.ensemble()[place]);
                batch.take_in(ledger, place, copies);
            }
        }
        Ok(())
    }
}

impl Batch {
    fn take_in(&mut self, ledger: LedgerId, place: usize, copies: Vec<Option<Arc<[u8]>>>) {
        let from = self.asked_from[place];
        let skipped = (from - self.first) as usize;
        // An answer that stops short has reached the limit on its size, so the batch ends there too.
        self.found.truncate((skipped + copies.len()).max(self.good).max(1));
        for ((id, copy), slot) in (from..).zip(copies).zip(self.found.iter_mut().skip(skipped)) {
            if let (Some(copy), None) = (copy, &slot) {
                *slot = Entry::verify(ledger, id, copy);
                if slot.is_none() {
                    self.round.note_damage(place);
                }
            }
        }
        self.good += self.found[self.good..].iter().take_while(|slot| slot.is_some()).count();
    }
}
