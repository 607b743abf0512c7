//! Logs: lists of ledgers whose writer can be replaced.
//!
//! **Layout.** `<root>/logs/<name>` lists the ledgers, each with the position of its first entry. A ledger is made and
//! listed in one multi, and unlisted and deleted in one, so a crash leaves neither garbage nor a dangling id.
//!
//! **Guarantee.** A ledger is listed only once the end of the one before it is settled, and is not written to until
//! that one is closed. So positions have no gaps, and only the last two ledgers can be unclosed.

mod records;
mod writer;

pub use records::{Record, Records};
pub use writer::LogWriter;

use super::catalog::Filed;
use super::text::{check_name, parse_segments, write_segments};
use super::{Error, LedgerId, Ledgers, Quorums, Result, Writer};
use crate::{CreateMode, Op, Stat, Version, Watcher, ZnodePath, Zxid};

/// A record's place in its log, counting from 0 with no gaps. Truncation does not change it.
pub type Position = u64;

/// Keeps a multi far below the limit on a request's size.
const DELETES_PER_MULTI: usize = 256;

/// A sequence of records with one writer at a time, from [`Ledgers::log`]. The [module](crate::ledger) has an example.
#[derive(Debug, Clone)]
pub struct Log {
    ledgers: Ledgers,
    path: ZnodePath,
}

/// One of a log's ledgers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Segment {
    /// The ledger's id.
    pub ledger: LedgerId,
    /// The position of its entry 0.
    pub first: Position,
}

/// A log's list as it was at one version. A log that has never had a writer has no node.
struct List {
    segments: Vec<Segment>,
    stat: Option<Stat>,
}

impl List {
    /// Tells a log from one that had its name before.
    fn birth(&self) -> Option<Zxid> {
        self.stat.map(|stat| stat.czxid)
    }

    /// Unlike the version, this does not start again when the log is deleted and made anew.
    fn last_change(&self) -> Option<Zxid> {
        self.stat.map(|stat| stat.mzxid)
    }
}

impl Ledgers {
    /// The log called `name`. It is empty until its first writer takes over, and nothing is sent until it is used.
    pub fn log(&self, name: &str) -> Result<Log> {
        check_name(name)?;
        Ok(Log { ledgers: self.clone(), path: self.path(&format!("logs/{name}")) })
    }

    /// The name of the log that lists `ledger`. A ledger is listed as it is made, so none can come to list it later.
    pub(super) fn log_of(&self, ledger: LedgerId) -> Result<Option<String>> {
        for name in self.list_folder(&self.path("logs"), |name| check_name(name).ok().map(|()| name.to_owned()))? {
            // An empty node was never a log. One that is malformed may have been, so that is an error.
            let lists_it =
                |text: &str| Ok(!text.is_empty() && parse_segments(text)?.iter().any(|it| it.ledger == ledger));
            if let Some((true, _)) = self.read_node(&self.log(&name)?.path, None, lists_it)? {
                return Ok(Some(name));
            }
        }
        Ok(None)
    }
}

impl Log {
    /// Becomes the log's writer: fences the last one, keeps all that it had acknowledged, and starts a new ledger.
    ///
    /// Whoever calls this last wins, so decide who should with an [`Election`](crate::recipes::Election).
    pub fn take_over(&self, quorums: Quorums) -> Result<LogWriter> {
        loop {
            // First, so that nobody is fenced by one who has too few bookies to carry on.
            let draft = self.ledgers.draft(quorums)?;
            let list = self.list(None)?;
            let first = match self.settle(&list.segments) {
                Err(Error::NoLedger { .. }) if self.list(None)?.last_change() != list.last_change() => continue,
                first => first?,
            };
            if self.extend(list, &draft, first)? {
                return Ok(LogWriter::new(self.clone(), Writer::new(&self.ledgers, draft), first));
            }
        }
    }

    /// The records from `first` to the end, which takes in at least those that are confirmed when it starts.
    ///
    /// After a crash the last acknowledged records may show only once someone has [taken over](Self::take_over).
    pub fn read(&self, first: Position) -> Records {
        Records::new(self.clone(), first, false)
    }

    /// The records from `first` on, each as soon as it is confirmed, through every change of writer.
    pub fn follow(&self, first: Position) -> Records {
        Records::new(self.clone(), first, true)
    }

    /// The log's ledgers in order.
    pub fn segments(&self) -> Result<Vec<Segment>> {
        Ok(self.list(None)?.segments)
    }

    /// The first position that has not been truncated.
    pub fn first(&self) -> Result<Position> {
        Ok(self.segments()?.first().map_or(0, |segment| segment.first))
    }

    /// Deletes the ledgers that hold nothing at or after `keep`, except for the last, and returns the new
    /// [`first`](Self::first). Anyone may do this, and it does not disturb the writer.
    pub fn truncate(&self, keep: Position) -> Result<Position> {
        let mut list = self.list(None)?;
        let birth = list.birth();
        loop {
            let count = list.segments.iter().skip(1).take_while(|next| next.first <= keep).count();
            // Positions start again in a log that has been made anew, so `keep` does not apply to it.
            if count == 0 || list.birth() != birth {
                return Ok(list.segments.first().map_or(0, |segment| segment.first));
            }
            list = self.remove_oldest(&list, count)?;
        }
    }

    /// Deletes the log with all its ledgers, and fences its writer. It is no error if there is no such log.
    ///
    /// Those who are reading it get [`Error::LogDeleted`]. A later take-over starts a new log at position 0. If this
    /// fails, the log may be left truncated.
    pub fn delete(&self) -> Result<()> {
        let mut list = self.list(None)?;
        let birth = list.birth();
        while birth.is_some() && list.birth() == birth {
            list = self.remove_oldest(&list, list.segments.len())?;
        }
        Ok(())
    }

    /// Tries to delete up to `count` ledgers, and the list too if that leaves none. Returns the list as it is then.
    fn remove_oldest(&self, list: &List, count: usize) -> Result<List> {
        let (doomed, kept) = list.segments.split_at(count.min(DELETES_PER_MULTI));
        let version = list.stat.expect("a log with ledgers has a node").version;
        let paths = Vec::from_iter(doomed.iter().map(|segment| self.ledgers.ledger_path(segment.ledger)));
        let mut ops = vec![match kept {
            [] => Op::delete(&*self.path, version),
            kept => Op::set(&*self.path, write_segments(kept).into_bytes(), version),
        }];
        ops.extend(paths.iter().map(|path| Op::delete(&**path, Version::ANY)));
        self.commit(list, ops)?;
        // After a lost reply, only the list can say whether they went.
        let left = self.list(None)?;
        for gone in doomed.iter().filter(|segment| !left.segments.contains(segment)) {
            self.ledgers.drop_entries(gone.ledger);
        }
        Ok(left)
    }

    fn list(&self, watcher: Option<&Watcher>) -> Result<List> {
        let (segments, stat) = self.ledgers.read_node(&self.path, watcher, parse_segments)?.unzip();
        Ok(List { segments: segments.unwrap_or_default(), stat })
    }

    /// Closes the ledgers that a former writer may have left open, and returns the position after them.
    fn settle(&self, segments: &[Segment]) -> Result<Position> {
        segments[segments.len().saturating_sub(2)..].iter().try_fold(0, |_, segment| {
            Ok(segment.first + self.ledgers.close_by_force(&mut self.ledgers.load(segment.ledger, None)?)?.entries)
        })
    }

    /// Makes the `draft` ledger and lists it after the last of `list`. Returns `false` if another got there first.
    fn extend(&self, mut list: List, draft: &Filed, first: Position) -> Result<bool> {
        let (last, own) = (list.segments.last().copied(), Segment { ledger: draft.id, first });
        let (path, metadata) = (self.ledgers.ledger_path(draft.id), draft.metadata.to_string());
        let last_path = last.map(|last| self.ledgers.ledger_path(last.ledger));
        while list.segments.last() == last.as_ref() {
            list.segments.push(own);
            let text = write_segments(&list.segments).into_bytes();
            let listing = match list.stat {
                Some(stat) => Op::set(&*self.path, text, stat.version),
                None => Op::create(&*self.path, text, CreateMode::Persistent),
            };
            let mut ops = vec![listing, Op::create(&*path, metadata.as_bytes(), CreateMode::Persistent)];
            ops.extend(last_path.as_deref().map(|path| Op::check(path, Version::ANY)));
            if let Err(error) = self.commit(&list, ops) {
                let Error::Session(refusal) = &error else { return Err(error) };
                let crate::Error::NoParent { path } = refusal.cause() else { return Err(error) };
                self.ledgers.ensure_node(path.parent().unwrap_or("/"), "")?;
            }
            list = self.list(None)?;
        }
        Ok(list.segments.contains(&own))
    }

    /// Sends a multi that starts by changing `list`. A conflict there is no error: the caller reads the list again,
    /// as it must after a lost reply.
    ///
    /// The multi must also name one of the list's ledgers, since a log made anew can reach the same version.
    fn commit(&self, list: &List, mut ops: Vec<Op<'_>>) -> Result<()> {
        use crate::Error::{BadVersion, Multi, NoNode, NodeExists};
        loop {
            match self.ledgers.retry(|session| session.multi(&ops)) {
                Err(Multi { index: 0, cause, .. })
                    if matches!(*cause, BadVersion { .. } | NodeExists { .. } | NoNode { .. }) =>
                {
                    return Ok(());
                }
                Err(Multi { index, cause, .. }) if matches!(*cause, NoNode { .. }) => {
                    if self.list(None)?.last_change() != list.last_change() {
                        return Ok(());
                    }
                    // Someone has deleted that ledger's node by hand.
                    ops.remove(index);
                }
                outcome => return Ok(outcome.map(drop)?),
            }
        }
    }
}
