//! Rebuilds the state from a directory without changing it, and refuses one that may have lost a write.

use std::ops::Range;
use std::path::PathBuf;

use super::fault::damaged;
use super::frame::Frame;
use super::layout::{Layout, Listing, Numbered};
use super::log_reader::read_log;
use super::record::{Body, Record, check_stored_path};
use super::snapshot_reader::Snapshot;
use super::{MAX_ZXID, quota};
use crate::jute::Reader;
use crate::model::{Error, Limits, Result, Zxid};
use crate::session::threads;
use crate::state::State;

/// How far a directory can be replayed.
pub(super) struct Replay {
    pub(super) tree: Snapshot,
    /// The last transaction applied.
    pub(super) zxid: Zxid,
    /// The snapshot that it started from.
    pub(super) base: Option<Numbered>,
    /// The newer snapshots that are damaged, newest first.
    pub(super) passed_over: Vec<(Numbered, Error)>,
    pub(super) logs: Vec<ReplayedLog>,
    /// Why it is not the whole history, if it is not.
    pub(super) damage: Option<Error>,
}

pub(super) struct ReplayedLog {
    pub(super) file: Numbered,
    pub(super) records: u64,
    /// Where its valid records end.
    pub(super) end: u64,
    pub(super) is_torn: bool,
    /// What it has of the last batch that a kernel wrote.
    pub(super) last_batch: Option<Range<u64>>,
}

impl Replay {
    /// Fails only if a file cannot be read at all.
    pub(super) fn run(layout: &Layout, limits: Limits) -> Result<Self> {
        // First, so that a kernel which is writing here cannot have made it name a log that is not listed.
        let marker = layout.read_marker();
        if let Err(mistake @ Error::Misuse { .. }) = marker {
            return Err(mistake);
        }
        let listing = layout.list()?;
        let mut replay = Self::from_newest_snapshot(layout, &listing, limits)?;
        let outcome = replay.apply_logs(layout, &listing).and_then(|()| replay.check_complete(layout, marker?));
        match outcome {
            // The logs are not to blame for failing to make up for a snapshot.
            Err(Error::Damaged { .. }) if replay.falls_short_of_passed_over() => {
                replay.damage = replay.passed_over.first().map(|(_, damage)| damage.clone());
            }
            Err(damage @ Error::Damaged { .. }) => replay.damage = Some(damage),
            other => other?,
        }
        Ok(replay)
    }

    /// As [`run`](Self::run), and fails on damage too.
    pub(super) fn strictly(layout: &Layout, limits: Limits) -> Result<Self> {
        let mut replay = Self::run(layout, limits)?;
        replay.damage.take().map_or(Ok(()), Err)?;
        if let Some(base) = replay.base.as_ref().filter(|base| base.zxid > 0 && replay.logs.is_empty())
            && layout.read_marker()?.is_none()
        {
            let snapshot = base.path.display();
            log::warn!("there is no log, so the tree is as of {snapshot}: if the logs are apart, give their directory");
        }
        Ok(replay)
    }

    pub(super) fn into_state(self) -> State {
        let mut state = self.tree.image.finish(self.zxid.max(self.tree.horizon));
        quota::recount(&mut state);
        state
    }

    fn from_newest_snapshot(layout: &Layout, listing: &Listing, limits: Limits) -> Result<Self> {
        let (new_state, mut passed_over) = (|| State::new(limits, threads::random()), Vec::new());
        let mut found = None;
        for file in listing.snapshots.iter().rev() {
            match Snapshot::read(&*layout.disk, file, new_state()) {
                Err(damage @ Error::Damaged { .. }) => passed_over.push((file.clone(), damage)),
                other => {
                    found = Some((other?, Some(file.clone())));
                    break;
                }
            }
        }
        let (tree, base) = found.unwrap_or_else(|| (Snapshot::blank(new_state()), None));
        let zxid = base.as_ref().map_or(0, |base| base.zxid);
        Ok(Self { tree, zxid, base, passed_over, logs: Vec::new(), damage: None })
    }

    fn apply_logs(&mut self, layout: &Layout, listing: &Listing) -> Result<()> {
        let start = self.zxid;
        let first = listing.logs.iter().rfind(|log| log.zxid <= start + 1).map_or(0, |log| log.zxid);
        for file in listing.logs.iter().filter(|log| log.zxid >= first) {
            let end = read_log(&*layout.disk, file, |frame| self.apply(frame, start))?;
            end.check(file)?;
            let (records, tail) = (end.records, end.tail);
            let last_batch = tail.batch.map(|batch| batch.start..tail.offset);
            let is_torn = !tail.bytes.is_empty();
            self.logs.push(ReplayedLog { file: file.clone(), records, end: tail.offset, is_torn, last_batch });
        }
        Ok(())
    }

    fn apply(&mut self, frame: Frame<'_>, start: Zxid) -> Result<(), String> {
        if frame.zxid() <= start && self.zxid == start {
            return Ok(());
        }
        self.check_follows(frame.zxid())?;
        let record = Record::decode(&mut Reader::new(frame.payload())).map_err(|malformed| malformed.to_string())?;
        record.changes().iter().try_for_each(|change| check_stored_path(change.path()))?;
        let image = &mut self.tree.image;
        record.changes().iter().for_each(|change| image.apply(change, record.zxid, record.time_ms));
        match (record.body, record.session) {
            (Body::OpenSession(timeout), Some(session)) => image.open_session(session, timeout),
            (Body::CloseSession(_), Some(session)) => image.close_session(session, record.zxid),
            _ => {}
        }
        self.zxid = record.zxid;
        Ok(())
    }

    fn check_follows(&self, zxid: Zxid) -> Result<(), String> {
        let (last, starts_epoch) = (self.zxid, zxid as u32 == 1 && self.base.is_some());
        if zxid <= last || zxid > MAX_ZXID {
            return Err(format!("transaction {zxid:#x} comes after {last:#x}"));
        }
        // Only a snapshot can show that the epoch before had more.
        let mut known = self.passed_over.iter().map(|(file, _)| file.zxid).chain([self.tree.horizon]);
        if zxid == last + 1 || (starts_epoch && known.all(|known| known >= zxid || has_reached(last, known))) {
            return Ok(());
        }
        let before =
            self.logs.last().map(|log| format!(", and {} ends at offset {}", log.file.path.display(), log.end));
        let (next, before) = (last + 1, before.unwrap_or_default());
        Err(format!("transactions are missing: {next:#x} should be next, but {zxid:#x} is{before}"))
    }

    /// Looks for any sign that there was more than has been replayed.
    fn check_complete(&self, layout: &Layout, marker: Option<Zxid>) -> Result<()> {
        let zxid = self.zxid;
        if let Some((_, damage)) = self.passed_over.first().filter(|_| self.falls_short_of_passed_over()) {
            return Err(damage.clone());
        }
        match (&self.base, self.logs.iter().find(|log| log.records > 0)) {
            (None, Some(log)) => return Err(damaged(&log.file.path, 0, "there is no snapshot for it to follow")),
            (None, None) => {}
            (Some(base), _) => {
                if !has_reached(zxid, self.tree.horizon) {
                    let horizon = self.tree.horizon;
                    let reason = format!("it needs the logs up to transaction {horizon:#x}, and they end at {zxid:#x}");
                    return Err(damaged(&base.path, self.tree.bytes, reason));
                }
                if let Some((path, offset)) = self.tree.unknown_acls().next() {
                    return Err(damaged(&base.path, *offset, format!("neither it nor a log has the ACL of {path:?}")));
                }
            }
        }
        marker.map_or(Ok(()), |newest| self.check_newest_log(layout, newest))
    }

    /// A kernel starts a new log at each snapshot, so one that is named beyond a log holds all of it.
    fn check_newest_log(&self, layout: &Layout, newest: Zxid) -> Result<()> {
        let is_covered = self.base.as_ref().is_some_and(|base| base.zxid >= newest);
        let fault = match self.logs.iter().find(|log| log.file.zxid == newest) {
            _ if is_covered => return Ok(()),
            None => "the newest log is missing".to_owned(),
            Some(log) if log.end == 0 => "the newest log has lost its contents".to_owned(),
            Some(_) if self.zxid + 1 < newest => format!("the transactions before it end at {:#x}", self.zxid),
            Some(_) => return Ok(()),
        };
        Err(damaged(&layout.log_path(newest), 0, fault))
    }

    fn falls_short_of_passed_over(&self) -> bool {
        self.passed_over.first().is_some_and(|(file, _)| self.base.is_none() || !has_reached(self.zxid, file.zxid))
    }

    pub(super) fn damaged_snapshots(&self) -> Vec<PathBuf> {
        self.passed_over.iter().map(|(file, _)| file.path.clone()).collect()
    }
}

/// The zxid with which an ensemble starts an epoch belongs to no transaction.
fn has_reached(zxid: Zxid, goal: Zxid) -> bool {
    zxid >= goal || goal as u32 == 0
}
