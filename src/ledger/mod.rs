//! Replicated logs in BookKeeper's protocol: a log that a deposed leader can no longer write to.
//!
//! A *ledger* is a sequence of entries with one writer for life, kept on several [`Bookie`]s. A [`Log`] is a list of
//! ledgers whose writer can be replaced. Their metadata lives in znodes, through any [`Session`](crate::Session).
//!
//! Bookies live in your process, typically one for each disk. A log across machines is Apache BookKeeper's job: this
//! does not speak its wire protocol.
//!
//! ```
//! use zookernel::Kernel;
//! use zookernel::ledger::{Error, Ledgers, MemoryBookie, Quorums};
//!
//! let ledgers = Ledgers::new(&Kernel::new().connect()?, "/ledgers");
//! let _bookies = [
//!     ledgers.serve("a", MemoryBookie::new())?,
//!     ledgers.serve("b", MemoryBookie::new())?,
//!     ledgers.serve("c", MemoryBookie::new())?,
//! ];
//! let log = ledgers.log("orders")?;
//! let mut old = log.take_over(Quorums::default())?;
//! old.append(b"first")?;
//!
//! let mut new = log.take_over(Quorums::default())?;
//! assert!(matches!(old.append(b"too late"), Err(Error::Fenced { .. })));
//! assert_eq!(new.append(b"second")?, 1);
//!
//! let records = log.read(0).collect::<Result<Vec<_>, _>>()?;
//! assert_eq!([&records[0].entry[..], &records[1].entry[..]], [&b"first"[..], b"second"]);
//! # Ok::<(), Error>(())
//! ```
//!
//! `docs/ledger.md` is the guide.

mod auditor;
pub mod bookie;
mod catalog;
mod entry;
mod error;
mod fetch;
mod health;
mod ids;
mod ledgers;
mod log;
mod metadata;
mod pipeline;
mod quorums;
mod reader;
mod recovery;
mod replication;
mod round;
mod serving;
mod text;
mod writer;

pub use auditor::Auditor;
pub use bookie::{Bookie, DiskBookie, MemoryBookie};
pub use entry::{Entry, EntryId, Extent, LedgerId};
pub use error::{Error, Result};
pub use ledgers::Ledgers;
pub use log::{Log, LogWriter, Position, Record, Records, Segment};
pub use metadata::{BookieId, Fragment, Metadata, State};
pub use quorums::Quorums;
pub use reader::{Entries, Reader};
pub use replication::Repairs;
pub use serving::Serving;
pub use writer::Writer;

/// Gives any bytes to each parser, and checks that what one accepts is written back the same.
#[cfg(fuzzing)]
#[doc(hidden)]
pub mod fuzz {
    pub use super::bookie::fuzz_run as run;
    pub use super::entry::fuzz as entry;
    pub use super::text::fuzz as metadata;
}

#[cfg(doctest)]
#[doc = include_str!("../../docs/ledger.md")]
struct Manual;
