//! A ledger's one writer.

use std::fmt;

use super::bookie::Request;
use super::catalog::Filed;
use super::pipeline::{Pipeline, Purpose};
use super::{Entry, EntryId, Error, Extent, LedgerId, Ledgers, Metadata, Result, State};

/// The one writer of a ledger, from [`Ledgers::create`].
///
/// Entries are acknowledged in order. A bookie that fails is replaced by a spare. Once an append has failed, so does
/// every later one, and recovery decides which of the unacknowledged entries stay. The exceptions are an oversized
/// entry, and a view's deadline or cancellation during a wait for bookies. Dropping it leaves the ledger open.
///
/// ```
/// # use zookernel::ledger::{Ledgers, MemoryBookie, Quorums};
/// # let ledgers = Ledgers::new(&zookernel::Kernel::new().connect()?, "/ledgers");
/// # let _bookies = ["a", "b", "c"].map(|name| ledgers.serve(name, MemoryBookie::new()).unwrap());
/// let mut writer = ledgers.create(Quorums::default())?;
/// for number in 0..1_000_u32 {
///     writer.send(&number.to_be_bytes())?;
/// }
/// assert_eq!(writer.flush()?.last(), Some(999));
/// assert_eq!(writer.close()?.bytes, 4_000);
/// # Ok::<(), zookernel::ledger::Error>(())
/// ```
pub struct Writer {
    pipeline: Pipeline,
    /// What the bookies have been told apart from entries, which only carry what was confirmed before them.
    announced: Extent,
}

impl Writer {
    pub(super) fn new(ledgers: &Ledgers, filed: Filed) -> Self {
        Self {
            pipeline: Pipeline::new(ledgers, filed, Purpose::Writing, Extent::default()),
            announced: Extent::default(),
        }
    }

    /// The ledger's id.
    pub fn id(&self) -> LedgerId {
        self.pipeline.filed.id
    }

    /// The ledger's metadata, as this last saw it.
    pub fn metadata(&self) -> &Metadata {
        &self.pipeline.filed.metadata
    }

    /// Appends an entry, and waits until it is acknowledged.
    pub fn append(&mut self, payload: &[u8]) -> Result<EntryId> {
        let entry = self.send(payload)?;
        self.wait(entry).map(|()| entry)
    }

    /// Appends an entry without waiting for it, unless 4,096 entries or 16 MiB are in flight. It is acknowledged
    /// by a later [`wait`](Self::wait), [`flush`](Self::flush) or [`poll`](Self::poll), and readers may not see it
    /// until then.
    pub fn send(&mut self, payload: &[u8]) -> Result<EntryId> {
        if payload.len() > Entry::MAX_BYTES {
            return Err(Error::EntryTooLarge { bytes: payload.len() });
        }
        let ledger = self.id();
        let outcome = self.pipeline.send(|entry, confirmed| Entry::new(ledger, entry, confirmed, payload));
        // No entry has carried the news of what was confirmed meanwhile.
        outcome.inspect_err(|_| self.announce())
    }

    /// Waits until an entry that was sent is acknowledged, and so every one before it.
    pub fn wait(&mut self, entry: EntryId) -> Result<()> {
        let entries = self.pipeline.next_id();
        if entry >= entries {
            return Err(Error::NoEntry { ledger: self.id(), entry, entries });
        }
        let outcome = self.pipeline.await_confirmed(entry + 1);
        self.announce();
        outcome
    }

    /// Waits until every entry that was sent is acknowledged.
    pub fn flush(&mut self) -> Result<Extent> {
        self.pipeline.next_id().checked_sub(1).map(|last| self.wait(last)).transpose()?;
        Ok(self.confirmed())
    }

    /// Takes in the answers that have come, and returns what is acknowledged. It does not wait for bookies.
    pub fn poll(&mut self) -> Result<Extent> {
        let outcome = self.pipeline.advance();
        self.announce();
        outcome.map(|_| self.confirmed())
    }

    /// The entries acknowledged so far. The [last](Extent::last) of them is the last add confirmed.
    pub fn confirmed(&self) -> Extent {
        self.pipeline.confirmed()
    }

    /// Waits for the entries in flight, and closes the ledger after the last that is acknowledged. A writer that has
    /// failed can still close its ledger, unless someone else is recovering it or has closed it at another entry.
    pub fn close(mut self) -> Result<Extent> {
        let flushed = if self.pipeline.failure().is_some() { Ok(()) } else { self.flush().map(drop) };
        let sealed = self.seal().map_err(Error::for_writer);
        flushed.and(sealed)
    }

    pub(super) fn seal(&mut self) -> Result<Extent> {
        let (ledger, end) = (self.id(), self.confirmed());
        let Pipeline { ledgers, filed, .. } = &mut self.pipeline;
        ledgers.update(filed, |metadata| {
            let is_own = [State::Open, State::Closed(end)].contains(&metadata.state);
            is_own.then(|| metadata.state = State::Closed(end)).ok_or(Error::Fenced { ledger })
        })?;
        // This ends the waits of those who follow the ledger.
        self.pipeline.tell(&Request::Fence { ledger });
        Ok(end)
    }

    pub(super) fn check(&self) -> Result<()> {
        self.pipeline.failure().cloned().map_or(Ok(()), Err)
    }

    pub(super) fn fail(&mut self, error: Error) -> Error {
        self.pipeline.fail(error)
    }

    fn announce(&mut self) {
        let confirmed = self.confirmed();
        if std::mem::replace(&mut self.announced, confirmed) != confirmed {
            self.pipeline.tell(&Request::Confirm { ledger: self.id(), confirmed });
        }
    }
}

impl fmt::Debug for Writer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Writer").field("id", &self.id()).field("confirmed", &self.confirmed()).finish_non_exhaustive()
    }
}
