//! Where the data is, and how it is looked after.

use std::path::{Path, PathBuf};

use crate::model::{Error, Result};

/// A data directory, with its options. Wherever one is asked for, a plain path will do.
///
/// ```
/// use zookernel::store::DataDir;
/// use zookernel::Kernel;
///
/// # let scratch = tempfile::tempdir().unwrap();
/// # let (data, logs) = (scratch.path().join("data"), scratch.path().join("logs"));
/// let kernel = Kernel::open(DataDir::new(data).log_dir(logs).snap_count(10_000))?;
/// # Ok::<(), zookernel::Error>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct DataDir {
    pub(super) path: PathBuf,
    pub(super) log_dir: Option<PathBuf>,
    pub(super) snap_count: Option<u64>,
    pub(super) kept_snapshots: usize,
}

impl DataDir {
    /// ZooKeeper's `dataDir`: the directory that holds `version-2`.
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self { path: path.as_ref().into(), log_dir: None, snap_count: None, kept_snapshots: 3 }
    }

    /// ZooKeeper's `dataLogDir`: keeps the logs in a `version-2` of their own.
    pub fn log_dir(self, path: impl AsRef<Path>) -> Self {
        Self { log_dir: Some(path.as_ref().into()), ..self }
    }

    /// Takes a snapshot after this many transactions, and at least one.
    ///
    /// By default that is 100,000, or more for a large tree: enough for the log to reach half the size of the last
    /// snapshot. Either way, one is also taken once the log is over 256 MiB and larger than the last snapshot.
    pub fn snap_count(self, transactions: u64) -> Self {
        Self { snap_count: Some(transactions), ..self }
    }

    /// How many snapshots to keep, with the logs that they need: three by default, and at least two, so that there is
    /// one to fall back on. `usize::MAX` keeps every file.
    pub fn keep_snapshots(self, count: usize) -> Self {
        Self { kept_snapshots: count, ..self }
    }

    pub(super) fn check(&self) -> Result<()> {
        match self {
            Self { snap_count: Some(0), .. } => Err(Error::misuse("snap_count must be at least 1")),
            Self { kept_snapshots: 0 | 1, .. } => {
                Err(Error::misuse("keep_snapshots must be at least 2, so that there is one to fall back on"))
            }
            _ => Ok(()),
        }
    }
}

impl<P: AsRef<Path>> From<P> for DataDir {
    fn from(path: P) -> Self {
        Self::new(path)
    }
}

impl From<&DataDir> for DataDir {
    fn from(dir: &DataDir) -> Self {
        dir.clone()
    }
}
