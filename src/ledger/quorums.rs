//! How many bookies hold a ledger, and which of them hold an entry.

use super::{EntryId, Error, Result};

/// How a ledger is spread over bookies. The default is 2, 2, 2, with which three bookies ride out the loss of any one.
///
/// ```
/// use zookernel::ledger::Quorums;
///
/// let striped = Quorums::new(4, 3, 2)?;
/// assert_eq!(Vec::from_iter(striped.write_set(2)), [2, 3, 0]);
/// assert!(Quorums::new(2, 3, 2).is_err());
/// # Ok::<(), zookernel::ledger::Error>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Quorums {
    ensemble: usize,
    write: usize,
    ack: usize,
}

impl Quorums {
    /// The most bookies that an ensemble can have.
    pub const MAX_ENSEMBLE: usize = Places::BITS as usize;

    /// Each entry goes to `write` of the `ensemble` bookies, and is acknowledged once `ack` of them hold it. Up to
    /// `ack - 1` bookies can be lost with no loss of data.
    pub fn new(ensemble: usize, write: usize, ack: usize) -> Result<Self> {
        if [1, ack, write, ensemble, Self::MAX_ENSEMBLE].is_sorted() {
            Ok(Self { ensemble, write, ack })
        } else {
            Err(Error::InvalidQuorums { ensemble, write, ack })
        }
    }

    /// How many bookies the ledger is written to at a time.
    pub fn ensemble(self) -> usize {
        self.ensemble
    }

    /// How many copies of an entry are sent.
    pub fn write(self) -> usize {
        self.write
    }

    /// How many copies must be stored before an entry is acknowledged.
    pub fn ack(self) -> usize {
        self.ack
    }

    /// The places in the ensemble that an entry goes to.
    pub fn write_set(self, entry: EntryId) -> impl Iterator<Item = usize> + Clone {
        let first = (entry % self.ensemble as u64) as usize;
        (first..first + self.write).map(move |place| place.checked_sub(self.ensemble).unwrap_or(place))
    }

    pub(super) fn write_places(self, entry: EntryId) -> Places {
        self.write_set(entry).fold(0, |places, place| places | 1 << place)
    }

    /// Whether the rest of the entry's write set is too small to acknowledge it without `places`.
    pub(super) fn is_blocked_by(self, places: Places, entry: EntryId) -> bool {
        ((self.write_places(entry) & !places).count_ones() as usize) < self.ack
    }
}

impl Default for Quorums {
    fn default() -> Self {
        Self { ensemble: 2, write: 2, ack: 2 }
    }
}

/// A set of places in an ensemble, a bit for each.
pub(super) type Places = u64;

pub(super) fn has(places: Places, place: usize) -> bool {
    places >> place & 1 == 1
}
