//! A directory that is open for writing.

use std::io::ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem};
use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use super::DataDir;
use super::disk::Disk;
use super::fault::Context;
use super::journal::Log;
use super::layout::Layout;
use super::recovery::{Replay, ReplayedLog};
use super::schedule::{Backlog, Schedule};
use super::snapshot_writer::{Moment, StateAccess};
use crate::model::{Limits, Result, Zxid};
use crate::state::{Journal, State};

pub(crate) struct Store {
    pub(crate) log: Arc<Log>,
    kept_snapshots: usize,
    /// Those that recovery found damaged, which cannot stand in for older ones. Locked while a snapshot is taken.
    damaged_snapshots: Mutex<Vec<PathBuf>>,
}

impl Store {
    /// Changes no file until the whole directory has proved sound.
    pub(crate) fn open(dir: &DataDir, disk: Arc<dyn Disk>, limits: Limits) -> Result<(Self, State)> {
        dir.check()?;
        let layout = Layout::new(dir, disk)?;
        layout.create_dirs()?;
        let locks = layout.lock()?;
        let replay = Replay::strictly(&layout, limits)?;
        make_safe(&layout, &replay)?;
        for (_, damage) in &replay.passed_over {
            log::warn!("{damage}; an older snapshot and the logs made up for it");
        }
        for torn in replay.logs.iter().filter(|log| log.is_torn) {
            log::warn!("cut an unfinished write off {} at offset {}", torn.file.path.display(), torn.end);
        }

        let start = replay.base.as_ref().map(|base| base.zxid);
        let is_covered = Some(replay.zxid) == start;
        let logs = || replay.logs.iter().filter(|log| log.records > 0 && !is_covered);
        let backlog = Backlog {
            transactions: logs().map(|log| log.records).sum(),
            bytes: logs().map(|log| log.end).sum(),
            logs: logs().count(),
            zxid: replay.zxid.max(replay.tree.horizon),
            snapshot_bytes: replay.tree.bytes,
            is_closing: false,
        };
        let damaged_snapshots = Mutex::new(replay.damaged_snapshots());
        let mut state = replay.into_state();
        // ZooKeeper refuses logs that follow no snapshot.
        if start.is_none() {
            Moment::of(&mut state).write(&layout, &mut state, || Ok(()))?;
        }
        let key = layout.key()?;
        let log = Arc::new(Log::new(layout, locks, key, state.zxid(), Schedule::new(dir.snap_count, backlog)));
        Ok((Self { log, kept_snapshots: dir.kept_snapshots, damaged_snapshots }, state))
    }

    pub(crate) fn schedule(&self) -> &Schedule {
        &self.log.schedule
    }

    /// Takes a snapshot, purges what that makes needless, and returns its zxid. An error in writing it fails the store.
    pub(crate) fn snapshot(&self, state: &mut impl StateAccess) -> Result<Zxid> {
        let (log, mut damaged) = (&self.log, self.damaged_snapshots.lock());
        if let Some(failure) = log.failure() {
            return Err(failure);
        }
        let moment = state.with(|state| {
            log.cut();
            log.schedule.restart(state.zxid());
            Moment::of(state)
        });
        let zxid = moment.zxid;
        // A snapshot that is ahead of the log would leave a gap for an older one to fall into.
        let catch_up = || log.sync_through(zxid).map(drop);
        let bytes = moment.write(&log.layout, state, catch_up).map_err(|error| log.fail(&error))?;
        log.schedule.note_snapshot_size(bytes);
        damaged.retain(|path| *path != log.layout.snapshot_path(zxid));
        // No write is at risk, and the next snapshot tries again.
        if let Err(error) = log.layout.purge(self.kept_snapshots, &damaged) {
            log::warn!("old files are left in the data directory: {error}");
        }
        Ok(zxid)
    }
}

/// What was just read may be only in memory, if its writer died before syncing it, and is about to be served.
fn make_safe(layout: &Layout, replay: &Replay) -> Result<()> {
    layout.remove_temporaries()?;
    replay.base.iter().try_for_each(|base| layout.sync(&base.path))?;
    let marker = layout.read_marker()?;
    for (index, log) in replay.logs.iter().enumerate() {
        let is_newest = replay.logs[index + 1..].iter().all(|later| later.records == 0);
        if log.records == 0 && marker != Some(log.file.zxid) {
            // ZooKeeper refuses a log with no header, and an empty one could hide the log before it.
            layout.remove(&log.file.path)?;
        } else if is_newest || log.is_torn {
            finish_log(layout, log)?;
        } else {
            layout.sync(&log.file.path)?;
        }
    }
    // An opener that died before its first snapshot may have made any of the directories above.
    let levels = if replay.base.is_some() { 2 } else { usize::MAX };
    layout.dirs().flat_map(|dir| dir.ancestors().take(levels).enumerate()).try_for_each(|(level, dir)| {
        match layout.disk.sync(dir) {
            // Then it is not one that an opener made.
            Err(error) if level > 1 && matches!(error.kind(), PermissionDenied | InvalidInput | ReadOnlyFilesystem) => {
                Ok(())
            }
            outcome => outcome.cannot("sync", dir),
        }
    })
}

/// Cuts off the padding and any torn tail. It also writes the last batch again, since after a failed sync Linux keeps
/// the pages in its cache and no longer tries to write them.
fn finish_log(layout: &Layout, log: &ReplayedLog) -> Result<()> {
    let path = &log.file.path;
    let finish = || {
        let mut file = layout.disk.edit(path)?;
        if let Some(batch) = &log.last_batch {
            let mut bytes = vec![0; (batch.end - batch.start) as usize];
            layout.disk.read(path, batch.start)?.0.read_exact(&mut bytes)?;
            file.write_at(&bytes, batch.start)?;
        }
        file.truncate(log.end)?;
        file.sync()
    };
    finish().cannot("write", path)
}
