//! Reading a ledger, and following one that is still being written.

use std::ops::Range;
use std::time::Duration;

use super::bookie::{Answer, Request};
use super::catalog::Filed;
use super::error::within;
use super::fetch::Fetcher;
use super::round::{Paused, Round};
use super::{Entry, EntryId, Error, Extent, LedgerId, Ledgers, Metadata, Result};
use crate::Watcher;

/// Reads a ledger without disturbing its writer. It sees only confirmed entries, so whatever it has seen stays in the
/// ledger however that is closed.
///
/// ```
/// # use zookernel::ledger::{Ledgers, MemoryBookie, Quorums};
/// # let ledgers = Ledgers::new(&zookernel::Kernel::new().connect()?, "/ledgers");
/// # let _bookies = ["a", "b", "c"].map(|name| ledgers.serve(name, MemoryBookie::new()).unwrap());
/// let mut writer = ledgers.create(Quorums::default())?;
/// let tail = ledgers.open(writer.id())?.follow(0);
/// let follower = std::thread::spawn(|| tail.collect::<Result<Vec<_>, _>>());
///
/// writer.append(b"one")?;
/// writer.append(b"two")?;
/// writer.close()?;
/// assert_eq!(follower.join().unwrap()?.len(), 2);
/// # Ok::<(), zookernel::ledger::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Reader {
    ledgers: Ledgers,
    filed: Filed,
    /// The most that any bookie has reported.
    reported: Extent,
    fetcher: Fetcher,
    poll: Paused<Poll>,
}

/// A request for the bookies' progress that is in flight.
#[derive(Debug)]
struct Poll {
    at_least: u64,
    round: Round,
    /// When to stop waiting for the rest.
    until: Option<Duration>,
}

impl Ledgers {
    /// Opens a ledger for reading. Unlike [`recover`](Self::recover), this does not fence it.
    pub fn open(&self, ledger: LedgerId) -> Result<Reader> {
        Ok(Reader::new(self, self.load(ledger, None)?))
    }
}

impl Reader {
    pub(super) fn new(ledgers: &Ledgers, filed: Filed) -> Self {
        Self {
            ledgers: ledgers.clone(),
            filed,
            reported: Extent::default(),
            fetcher: Fetcher::default(),
            poll: Paused(None),
        }
    }

    /// The ledger's id.
    pub fn id(&self) -> LedgerId {
        self.filed.id
    }

    /// The ledger's metadata, as this last saw it.
    pub fn metadata(&self) -> &Metadata {
        &self.filed.metadata
    }

    /// The entries that can be read now: all of a closed ledger, and otherwise those that its bookies know to be
    /// confirmed. That can trail what the writer has had acknowledged, and after a crash of the bookies it does so
    /// until the ledger is [recovered](Ledgers::recover).
    pub fn confirmed(&mut self) -> Result<Extent> {
        // Answers to an earlier call may be out of date.
        self.poll.0 = None;
        self.find_confirmed(&self.ledgers.clone())
    }

    /// Reads one entry.
    pub fn read(&mut self, entry: EntryId) -> Result<Entry> {
        if entry >= self.known().entries && entry >= self.confirmed()?.entries {
            return Err(Error::NoEntry { ledger: self.id(), entry, entries: self.known().entries });
        }
        Ok(self.fetch(&self.ledgers.clone(), entry..entry + 1)?.swap_remove(0))
    }

    /// The entries from `first` to the last that is [confirmed](Self::confirmed) now.
    pub fn entries(&mut self, first: EntryId) -> Result<Entries> {
        let end = self.confirmed()?.entries;
        Ok(self.clone().between(first, End::At(end)))
    }

    /// The entries from `first` on, each as soon as it is confirmed, until the ledger is closed.
    pub fn follow(&self, first: EntryId) -> Entries {
        self.clone().between(first, End::Close)
    }

    pub(super) fn between(self, first: EntryId, end: End) -> Entries {
        Entries { reader: self, next: first, end, batch: Vec::new().into_iter(), is_over: false }
    }

    fn known(&self) -> Extent {
        self.metadata().end().unwrap_or(self.reported.max(self.metadata().last_fragment().start))
    }

    fn fetch(&mut self, view: &Ledgers, wanted: Range<EntryId>) -> Result<Vec<Entry>> {
        loop {
            match self.fetcher.fetch(view, &self.filed, wanted.clone()) {
                // The entries may be on bookies that this has not heard of.
                Err(Error::Unreadable { .. }) if self.reload(view, None)? => {}
                outcome => return outcome,
            }
        }
    }

    /// Returns whether the metadata has changed.
    fn reload(&mut self, view: &Ledgers, watcher: Option<&Watcher>) -> Result<bool> {
        let fresh = view.load(self.id(), watcher)?;
        Ok(std::mem::replace(&mut self.filed, fresh).metadata != self.filed.metadata)
    }

    /// Waits, as `view` does, until `entry` is confirmed or the ledger is closed.
    fn await_entry(&mut self, view: &Ledgers, entry: EntryId) -> Result<()> {
        while entry >= self.known().entries && self.metadata().end().is_none() {
            let heard = self.await_bookies(view, entry);
            if entry < self.known().entries {
                break;
            }
            let watcher = view.session().watcher();
            if !self.reload(view, Some(&watcher))? && heard? == Heard::NoMoreToCome {
                watcher.recv_timeout(view.hesitation())?;
            }
        }
        Ok(())
    }

    fn await_bookies(&mut self, view: &Ledgers, entry: EntryId) -> Result<Heard> {
        self.with_poll(view, entry.saturating_add(1), |reported, poll| {
            let until = *poll.until.get_or_insert_with(|| view.session().now() + view.hesitation());
            while let Some((_, answer)) = poll.round.next_before(until)? {
                if let Answer::Progress { confirmed, is_fenced } = answer {
                    *reported = confirmed.max(*reported);
                    if is_fenced || entry < confirmed.entries {
                        return Ok(Heard::NoMoreToCome);
                    }
                }
            }
            Ok(if poll.round.awaited() == 0 { Heard::NoMoreToCome } else { Heard::Nothing })
        })
    }

    fn find_confirmed(&mut self, view: &Ledgers) -> Result<Extent> {
        if self.metadata().end().is_none() {
            self.reload(view, None)?;
        }
        if self.metadata().end().is_none() {
            let ledger = self.id();
            self.with_poll(view, 0, |reported, poll| {
                while let Some((_, answer)) = poll.round.next_before(poll.until.unwrap_or(Duration::MAX))? {
                    if let Answer::Progress { confirmed, .. } = answer {
                        *reported = confirmed.max(*reported);
                        poll.until = Some(view.session().now() + view.hesitation());
                    }
                }
                poll.until.map(drop).ok_or_else(|| Error::EndUnknown { ledger, cause: poll.round.cause() })
            })?;
        }
        Ok(self.known())
    }

    /// Asks the bookies for their progress, unless the same question is still open, and lets `hear` take the answers.
    fn with_poll<T>(
        &mut self,
        view: &Ledgers,
        at_least: u64,
        hear: impl FnOnce(&mut Extent, &mut Poll) -> Result<T>,
    ) -> Result<T> {
        let ensemble = &self.filed.metadata.last_fragment().ensemble;
        let mut poll = match self.poll.0.take() {
            Some(mut poll) if poll.at_least == at_least && poll.round.ensemble() == ensemble => {
                poll.round.wait_as(view);
                poll
            }
            _ => {
                let request = Request::Progress { ledger: self.filed.id, at_least };
                Poll { at_least, round: Round::ask_all(view, ensemble, &request), until: None }
            }
        };
        let outcome = hear(&mut self.reported, &mut poll);
        self.poll.0 = outcome.as_ref().is_err_and(Error::is_timed_out).then_some(poll);
        outcome
    }
}

#[derive(PartialEq, Eq)]
enum Heard {
    Nothing,
    /// The bookies would answer the same again at once, so asking them is no way to wait.
    NoMoreToCome,
}

/// Where [`Entries`] stop.
#[derive(Debug, Clone, Copy)]
pub(super) enum End {
    /// Every entry before this one must be confirmed.
    At(EntryId),
    /// After what is confirmed when the first is asked for.
    Confirmed,
    Close,
}

/// A ledger's entries in order, from [`Reader::entries`] or [`Reader::follow`]. As an iterator it ends after an error.
#[derive(Debug)]
pub struct Entries {
    reader: Reader,
    next: EntryId,
    end: End,
    batch: std::vec::IntoIter<Entry>,
    is_over: bool,
}

impl Entries {
    /// The next entry, or `None` at the [end](Self::is_at_end) or if none can be had within `timeout`. The next
    /// call carries on with a read that is under way, and after an error it tries the same entry again.
    pub fn next_timeout(&mut self, timeout: Duration) -> Result<Option<Entry>> {
        within(&self.reader.ledgers.clone(), timeout, |view| self.advance(Some(view)))
    }

    /// Whether there is known to be no entry left.
    pub fn is_at_end(&self) -> bool {
        match self.end {
            End::At(end) => self.next >= end,
            End::Confirmed | End::Close => self.reader.metadata().end().is_some_and(|end| self.next >= end.entries),
        }
    }

    /// Waits through `view`, or else as the reader does.
    pub(super) fn advance(&mut self, view: Option<&Ledgers>) -> Result<Option<Entry>> {
        if self.batch.len() == 0 {
            let view = &view.unwrap_or(&self.reader.ledgers).clone();
            let end = match self.end {
                End::At(end) => end,
                End::Confirmed => {
                    let end = self.reader.find_confirmed(view)?.entries;
                    self.end = End::At(end);
                    end
                }
                End::Close => self.reader.await_entry(view, self.next).map(|()| self.reader.known().entries)?,
            };
            if self.next >= end {
                return Ok(None);
            }
            self.batch = self.reader.fetch(view, self.next..end)?.into_iter();
        }
        self.next += 1;
        Ok(self.batch.next())
    }
}

impl Iterator for Entries {
    type Item = Result<Entry>;

    fn next(&mut self) -> Option<Result<Entry>> {
        let item = if self.is_over { None } else { self.advance(None).transpose() };
        self.is_over = !matches!(item, Some(Ok(_)));
        item
    }
}
