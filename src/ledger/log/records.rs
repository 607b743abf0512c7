//! Reading a log from ledger to ledger.

use std::time::Duration;

use super::{Log, Position, Segment};
use crate::Zxid;
use crate::ledger::error::within;
use crate::ledger::reader::End;
use crate::ledger::{Entries, Entry, Error, Ledgers, Reader, Result};

/// An entry of a log.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Record {
    /// Its place in the log.
    pub position: Position,
    /// The entry, which dereferences to what was appended.
    pub entry: Entry,
}

/// A log's records in order, from [`Log::read`] or [`Log::follow`]. As an iterator it ends after an error.
#[derive(Debug)]
pub struct Records {
    log: Log,
    position: Position,
    is_following: bool,
    /// That of the log, once it has been seen to exist.
    birth: Option<Zxid>,
    current: Option<Current>,
    is_at_end: bool,
    is_over: bool,
}

#[derive(Debug)]
struct Current {
    segment: Segment,
    entries: Entries,
}

impl Records {
    pub(super) fn new(log: Log, position: Position, is_following: bool) -> Self {
        Self { log, position, is_following, birth: None, current: None, is_at_end: false, is_over: false }
    }

    /// The position of the next record.
    pub fn position(&self) -> Position {
        self.position
    }

    /// The next record, or `None` at the [end](Self::is_at_end) or if none can be had within `timeout`. The next call
    /// carries on with a read that is under way, and after an error it tries the same position again.
    pub fn next_timeout(&mut self, timeout: Duration) -> Result<Option<Record>> {
        within(&self.log.ledgers.clone(), timeout, |view| self.advance(Some(view)))
    }

    /// Whether a [read](Log::read) has found that there is no record left. One that [follows](Log::follow) never does.
    pub fn is_at_end(&self) -> bool {
        self.is_at_end
    }

    fn advance(&mut self, view: Option<&Ledgers>) -> Result<Option<Record>> {
        if self.is_at_end {
            return Ok(None);
        }
        loop {
            let outcome = match &mut self.current {
                Some(current) => current.entries.advance(view),
                None => Ok(None),
            };
            let (spent, failure) = match outcome {
                Ok(Some(entry)) => {
                    self.position += 1;
                    return Ok(Some(Record { position: self.position - 1, entry }));
                }
                Ok(None) => (self.current.as_ref().map(|current| current.segment), None),
                Err(error @ Error::NoLedger { .. }) => (None, Some(error)),
                Err(error) => return Err(error),
            };
            if !self.move_on(view, spent, failure)? {
                self.is_at_end = true;
                return Ok(None);
            }
        }
    }

    /// Opens the ledger that has the next record, and returns whether there is one. `spent` has been read as far as
    /// it went. A missing ledger is a `failure` only if it is still listed: otherwise it has been truncated.
    fn move_on(&mut self, view: Option<&Ledgers>, spent: Option<Segment>, mut failure: Option<Error>) -> Result<bool> {
        let log = Log { ledgers: view.unwrap_or(&self.log.ledgers).clone(), path: self.log.path.clone() };
        let position = self.position;
        loop {
            let watcher = self.is_following.then(|| log.ledgers.session().watcher());
            let list = log.list(watcher.as_ref())?;
            self.birth = self.birth.or(list.birth());
            if self.birth != list.birth() {
                return Err(Error::LogDeleted { log: log.path.name().into() });
            }
            let segments = list.segments;
            let (before, after) = segments.split_at(segments.partition_point(|segment| segment.first <= position));
            match (before.last(), after.first(), watcher) {
                (None, Some(oldest), _) => return Err(Error::Truncated { position, first: oldest.first }),
                (Some(&segment), next, _) if next.is_some() || Some(segment) != spent => {
                    if let Some(failure) = failure.filter(|error| *error == Error::NoLedger { ledger: segment.ledger })
                    {
                        return Err(failure);
                    }
                    match self.open(&log, segment, next) {
                        Err(error @ Error::NoLedger { .. }) => failure = Some(error),
                        outcome => return outcome.map(|()| true),
                    }
                }
                (_, _, Some(watcher)) => drop(watcher.recv()?),
                (_, _, None) => return Ok(false),
            }
        }
    }

    fn open(&mut self, view: &Log, segment: Segment, next: Option<&Segment>) -> Result<()> {
        let reader = Reader::new(&self.log.ledgers, view.ledgers.load(segment.ledger, None)?);
        let end = match next {
            Some(next) => End::At(next.first - segment.first),
            None if self.is_following => End::Close,
            None => End::Confirmed,
        };
        self.current = Some(Current { segment, entries: reader.between(self.position - segment.first, end) });
        Ok(())
    }
}

impl Iterator for Records {
    type Item = Result<Record>;

    fn next(&mut self) -> Option<Result<Record>> {
        let item = if self.is_over { None } else { self.advance(None).transpose() };
        self.is_over = !matches!(item, Some(Ok(_)));
        item
    }
}
