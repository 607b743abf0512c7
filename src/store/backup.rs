//! A copy of a directory that may be in use.

use std::path::Path;
use std::sync::Arc;

use super::DataDir;
use super::disk::RealDisk;
use super::layout::Layout;
use super::snapshot_writer::Moment;
use crate::model::{Error, Limits, Result, Zxid};

impl DataDir {
    /// Makes `to` a new data directory that has this one's tree as a single snapshot, and returns its zxid. It has
    /// every write that was acknowledged before the call. This directory may be in use, and is not changed.
    ///
    /// ```
    /// use zookernel::store::DataDir;
    /// use zookernel::{CreateMode, Kernel};
    ///
    /// # let (dir, backup) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    /// let session = Kernel::open(&dir)?.connect()?;
    /// session.create("/config", b"v1", CreateMode::Persistent)?;
    /// DataDir::new(&dir).back_up(&backup)?;
    /// assert_eq!(Kernel::load(&backup)?.connect()?.get("/config")?.0, b"v1");
    /// # Ok::<(), zookernel::Error>(())
    /// ```
    pub fn back_up(&self, to: impl AsRef<Path>) -> Result<Zxid> {
        let copy = Layout::new(&Self::new(to), Arc::new(RealDisk))?;
        let check_is_new = || {
            let listing = copy.list()?;
            if listing.snapshots.is_empty() && listing.logs.is_empty() && copy.read_marker()?.is_none() {
                return Ok(());
            }
            Err(Error::misuse(format!("{} has a tree already: back up to a new directory", copy.root.display())))
        };
        check_is_new()?;
        let mut state = self.read_state(Limits::default())?;
        copy.create_dirs()?;
        let _locks = copy.lock()?;
        // Again, since reading takes a while.
        check_is_new()?;
        Moment::of(&mut state).write(&copy, &mut state, || Ok(()))?;
        copy.write_marker(state.zxid()).map(|()| state.zxid())
    }
}
