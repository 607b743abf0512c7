//! The explicit way on from a directory that will not open.

use std::fmt;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::disk::{Disk, RealDisk};
use super::fault::{Context, if_present};
use super::layout::Layout;
use super::losses::Losses;
use super::recovery::Replay;
use super::snapshot_writer::Moment;
use super::{DataDir, MAX_ZXID};
use crate::model::{Error, Limits, Result, Zxid};

/// How far zxids jump, to get beyond any that were given out in writes of which no trace is left.
const ZXID_MARGIN: Zxid = 1 << 24;

/// What repairing a directory would keep and lose. It displays as a report, and holds the directory's lock.
///
/// ```
/// # let dir = tempfile::tempdir().unwrap();
/// # drop(zookernel::Kernel::open(&dir)?);
/// if let Some(repair) = zookernel::store::DataDir::new(&dir).plan_repair()? {
///     println!("{repair}");
///     println!("The old files are in {}", repair.apply()?.display());
/// }
/// # Ok::<(), zookernel::Error>(())
/// ```
pub struct Repair {
    layout: Layout,
    replay: Replay,
    damage: Error,
    losses: Losses,
    _locks: Vec<super::disk::Lock>,
}

impl DataDir {
    /// Works out a repair and changes nothing. `None` if the directory opens as it is.
    pub fn plan_repair(&self) -> Result<Option<Repair>> {
        Repair::plan(self, Arc::new(RealDisk))
    }
}

impl Repair {
    pub(crate) fn plan(dir: &DataDir, disk: Arc<dyn Disk>) -> Result<Option<Self>> {
        let layout = Layout::new(dir, disk)?;
        layout.require_data()?;
        let _locks = layout.lock()?;
        let mut replay = Replay::run(&layout, Limits::default())?;
        let Some(damage) = replay.damage.take() else { return Ok(None) };
        let losses = Losses::after(&layout, replay.zxid)?;
        Ok(Some(Self { layout, replay, damage, losses, _locks }))
    }

    /// Why the directory does not open.
    pub fn damage(&self) -> &Error {
        &self.damage
    }

    /// The last transaction that is kept.
    pub fn kept_through(&self) -> Zxid {
        self.replay.zxid
    }

    /// How many later transactions can still be read, and are dropped since they may depend on one that cannot.
    pub fn dropped(&self) -> u64 {
        self.losses.count
    }

    /// Copies every log and snapshot to a new folder, which it returns, and then replaces them with one snapshot.
    pub fn apply(self) -> Result<PathBuf> {
        let next_zxid = self.next_zxid();
        let Self { layout, mut replay, losses, _locks, .. } = self;
        let listing = layout.list()?;
        let mut files: Vec<PathBuf> = listing.snapshots.into_iter().map(|file| file.path).collect();
        files.push(layout.marker_path());
        files.extend(listing.logs.into_iter().map(|file| file.path));
        let copy = copy_all(&layout, &files)?;

        let unknown: Vec<String> = replay.tree.unknown_acls().map(|(path, _)| path.clone()).collect();
        unknown.iter().for_each(|path| replay.tree.image.inherit_acl(path));
        losses.counters.iter().for_each(|(parent, &next)| replay.tree.image.raise_creations(parent, next));
        replay.zxid = next_zxid;
        let mut state = replay.into_state();
        Moment::of(&mut state).write(&layout, &mut state, || Ok(()))?;
        let new = layout.snapshot_path(state.zxid());
        files.iter().filter(|&file| *file != new).try_for_each(|file| layout.remove(file))?;
        layout.dirs().chain([&*layout.root]).try_for_each(|dir| layout.sync(dir))?;
        layout.write_marker(state.zxid()).map(|()| copy)
    }

    fn next_zxid(&self) -> Zxid {
        let highest = self.replay.zxid.max(self.replay.tree.horizon).max(self.losses.highest_zxid);
        highest.saturating_add(ZXID_MARGIN).min(MAX_ZXID)
    }
}

/// The copy is laid out as a data directory, with the logs beside the snapshots.
fn copy_all(layout: &Layout, files: &[PathBuf]) -> Result<PathBuf> {
    let mut copy = PathBuf::new();
    for number in 1.. {
        copy = layout.root.join(format!("before-repair-{number}"));
        if !layout.exists(&copy)? {
            break;
        }
    }
    let data = copy.join("version-2");
    layout.create_dir(&data)?;
    for file in files {
        let dir = if *file == layout.marker_path() { &copy } else { &data };
        copy_file(layout, file, &dir.join(file.file_name().unwrap_or_default()))?;
    }
    Ok(copy)
}

fn copy_file(layout: &Layout, from: &Path, to: &Path) -> Result<()> {
    let Some((mut source, _)) = if_present(layout.disk.read(from, 0)).cannot("read", from)? else { return Ok(()) };
    let (mut buffer, mut offset) = (vec![0; 1 << 20], 0);
    let copied = layout.publish(to, |file| {
        while let count @ 1.. = source.read(&mut buffer).cannot("read", from)? {
            file.write_at(&buffer[..count], offset).cannot("write", to)?;
            offset += count as u64;
        }
        Ok(())
    });
    copied.map(drop)
}

impl fmt::Display for Repair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kept, horizon) = (self.replay.zxid, self.replay.tree.horizon);
        writeln!(f, "Found: {}.", self.damage)?;
        match (kept, &self.replay.base) {
            (0, None) => {
                writeln!(f, "Kept: nothing. No snapshot can be read, and the logs do not go back to the start.")?
            }
            _ => writeln!(f, "Kept: the tree as of transaction {kept:#x}.")?,
        }
        if horizon > kept {
            writeln!(f, "  Its snapshot was taken during writes, so it also has parts of those up to {horizon:#x}.")?;
        }
        for (path, _) in self.replay.tree.unknown_acls() {
            writeln!(f, "  The ACL of {path:?} is unknown, so it gets its parent's.")?;
        }
        write!(f, "Lost: every transaction from {:#x} on. {}", kept + 1, self.losses)?;
        write!(f, "Zxids and fencing tokens carry on from {:#x}.", self.next_zxid())
    }
}

impl fmt::Debug for Repair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Repair").field("damage", &self.damage).field("kept_through", &self.replay.zxid).finish()
    }
}
