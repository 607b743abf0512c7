//! Durability, in ZooKeeper's own data format.
//!
//! [`Kernel::open`](crate::Kernel::open) keeps a tree in a directory, and [`Kernel::load`](crate::Kernel::load) starts
//! from one without changing it. A [`DataDir`] holds the options, and reads a directory with no kernel.

mod backup;
mod compression;
mod contents;
pub(crate) mod disk;
mod fault;
mod frame;
mod input;
mod journal;
mod layout;
mod log_reader;
mod log_writer;
mod losses;
mod open;
mod options;
mod quota;
mod record;
mod recovery;
mod repair;
mod schedule;
mod snapshot_reader;
mod snapshot_writer;
mod tail;

pub use contents::{Contents, StoredNode};
pub use options::DataDir;
pub use repair::Repair;

pub(crate) use open::Store;
pub(crate) use snapshot_writer::StateAccess;

/// A zxid is a Java `long`. This leaves room to count on from any that a file holds.
const MAX_ZXID: crate::Zxid = i64::MAX as u64 - (1 << 40);

#[cfg(doctest)]
#[doc = include_str!("../../docs/storage.md")]
struct Manual;
