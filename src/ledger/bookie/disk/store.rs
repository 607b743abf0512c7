//! The keys and values of a bookie's fjall database. Numbers take eight bytes, big-endian.
//!
//! | Key | Value |
//! |---|---|
//! | 1, ledger, last entry, members | A [`Run`]'s copies |
//! | 2, ledger | Confirmed entries, confirmed bytes, 1 if fenced |
//! | 3, slot | The number of a recent [commit](super::commits) |
//! | 4 | The cookie |

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use fjall::{Database, Guard, Keyspace, KeyspaceCreateOptions, KvSeparationOptions, OwnedWriteBatch, PersistMode};
use smallvec::SmallVec;

use super::commits::{self, Commits};
use super::run::Run;
use crate::ledger::bookie::standings::{Chore, Standing};
use crate::ledger::bookie::{ANSWER_BYTES, Answer};
use crate::ledger::{EntryId, Extent, LedgerId};

/// Never has a value.
const NOTHING: u8 = 0;
const RUN: u8 = 1;
const STANDING: u8 = 2;
const COMMIT: u8 = 3;
const COOKIE: u8 = 4;

/// The database's folder. A new format would take a new name.
const FOLDER: &str = "entries-1";

pub(super) type Outcome<T> = Result<T, Trouble>;

#[derive(Debug, thiserror::Error)]
pub(super) enum Trouble {
    #[error("{0}")]
    Io(#[from] std::io::Error),
    #[error("it is in use by another bookie")]
    InUse,
    #[error("it holds {0:?}, which is not a bookie's of this version")]
    Foreign(std::ffi::OsString),
    #[error("its store is damaged: {0}")]
    Damaged(String),
}

impl From<fjall::Error> for Trouble {
    fn from(error: fjall::Error) -> Self {
        match error {
            fjall::Error::Io(error) | fjall::Error::Storage(fjall::LsmError::Io(error)) => Self::Io(error),
            fjall::Error::Locked => Self::InUse,
            fjall::Error::Poisoned => Self::Io(std::io::Error::other("an earlier write failed")),
            error => Self::Damaged(error.to_string()),
        }
    }
}

#[derive(Clone)]
pub(super) struct Store {
    keys: Keyspace,
    database: Database,
}

/// Writes that are synced together or not at all.
pub(super) struct Change {
    keys: Keyspace,
    batch: OwnedWriteBatch,
}

impl Store {
    pub(super) fn open(dir: &Path) -> Outcome<(Self, Commits)> {
        prepare(dir)?;
        let commits = Commits::open(dir)?;
        // Some kinds of damage trip fjall's assertions.
        let database = std::panic::catch_unwind(|| Database::builder(dir.join(FOLDER)).worker_threads(1).open())
            .map_err(|_| Trouble::Damaged("its files do not parse".into()))??;
        // Long values are kept apart from the keys, so that compaction does not copy them again and again.
        // Ledgers share those files, so every one that is stale must be rewritten, and not only the oldest.
        let apart = KvSeparationOptions::default().age_cutoff(1.0);
        let options = || KeyspaceCreateOptions::default().with_kv_separation(Some(apart));
        let store = Self { keys: database.keyspace("bookie", options)?, database };
        let recent = store.keys.prefix([COMMIT]).map(|slot| Ok(numbers::<1>(&slot.value()?)?[0]));
        let commits = commits.resume(recent.collect::<Outcome<_>>()?, dir)?;
        Ok((store, commits))
    }

    pub(super) fn change(&self) -> Change {
        Change { keys: self.keys.clone(), batch: self.database.batch() }
    }

    pub(super) fn standings(&self) -> Outcome<BTreeMap<LedgerId, Standing>> {
        let parse = |item: Guard| {
            let (key, value) = item.into_inner()?;
            let ([ledger], [entries, bytes, fence]) = (numbers(&key[1..])?, numbers(&value)?);
            Ok((ledger, Standing { confirmed: Extent { entries, bytes }, is_fenced: fence != 0 }))
        };
        self.keys.prefix([STANDING]).map(parse).collect()
    }

    pub(super) fn cookie(&self) -> Outcome<Option<String>> {
        Ok(self.keys.get([COOKIE])?.map(|cookie| String::from_utf8_lossy(&cookie).into()))
    }

    /// The answer to a chore that only reads.
    pub(super) fn look_up(&self, chore: &Chore) -> Answer {
        let answer = match chore {
            Chore::Read { ledger, entries, .. } => self.read(*ledger, entries),
            &Chore::Identify { last_ledger } => self.cookie().map(|cookie| Answer::Identity { cookie, last_ledger }),
            Chore::Enrol(_) => self.cookie().map(|cookie| Answer::Cookie(cookie.unwrap_or_default())),
            _ => self.ledgers().map(Answer::Ledgers),
        };
        answer.unwrap_or_else(|trouble| Answer::Failed(trouble.to_string().into()))
    }

    /// The runs of a ledger that end at `from` or later.
    pub(super) fn runs(&self, ledger: LedgerId, from: EntryId) -> impl Iterator<Item = Outcome<Run>> {
        self.keys.range(key(RUN, &[ledger, from])..=key(RUN, &[ledger, u64::MAX, u64::MAX])).map(run_of)
    }

    /// What it takes on disk, apart from the journal.
    pub(super) fn bytes(&self) -> u64 {
        self.keys.disk_space()
    }

    /// Only an estimate is needed, so a run that cannot be read counts for nothing.
    pub(super) fn bytes_of(&self, run: Run) -> u64 {
        let key = run_key(run);
        self.keys.size_of(&key).ok().flatten().map_or(0, |bytes| u64::from(bytes) + key.len() as u64)
    }

    /// Frees the space of all that has been deleted.
    pub(super) fn compact(&self) -> Outcome<()> {
        self.flush()?;
        // The first pass finds which files of long values are dead, and the second drops or rewrites them.
        self.keys.major_compact()?;
        self.keys.major_compact()?;
        self.flush()
    }

    /// Writes the memtable out, which is also when fjall lets go of the files that it has replaced.
    fn flush(&self) -> Outcome<()> {
        // An empty memtable would be left as it is.
        self.keys.remove([NOTHING])?;
        self.keys.rotate_memtable()?;
        while self.keys.sealed_memtable_count() > 0 {
            // This fails if the flush has, for which fjall's own wait would wait for ever.
            self.database.persist(PersistMode::Buffer)?;
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(())
    }

    fn read(&self, ledger: LedgerId, entries: &Range<EntryId>) -> Outcome<Answer> {
        let mut copies = vec![None; (entries.end - entries.start) as usize];
        let (mut missing, mut bytes) = (copies.len(), 0);
        let index_of = |entry: EntryId, length| entry.checked_sub(entries.start).filter(|&index| index < length as u64);
        for run in self.runs(ledger, entries.start) {
            let run = run?;
            // Even past the end of the answer, a run may reach back into it.
            if missing == 0 || run.last - entries.start >= copies.len() as u64 + Run::SPAN {
                break;
            }
            if !run.entries().any(|entry| index_of(entry, copies.len()).is_some_and(|at| copies[at as usize].is_none()))
            {
                continue;
            }
            let damaged =
                || Trouble::Damaged(format!("the entries of ledger {ledger} up to {} are unreadable", run.last));
            let value = self.keys.get(run_key(run))?.ok_or_else(damaged)?;
            for (entry, copy) in run.unpack(&value).ok_or_else(damaged)? {
                let Some(at) = index_of(entry, copies.len()).map(|at| at as usize) else { continue };
                missing -= usize::from(copies[at].replace(copy.into()).is_none());
                bytes += copy.len();
                if bytes >= ANSWER_BYTES {
                    missing -= copies.drain(at + 1..).filter(Option::is_none).count();
                }
            }
        }
        Ok(Answer::Copies(copies))
    }

    fn ledgers(&self) -> Outcome<Vec<LedgerId>> {
        let (mut ledgers, mut from) = (Vec::new(), Some(0));
        while let Some(first) = from.and_then(|from| self.keys.range(key(RUN, &[from])..key(RUN + 1, &[])).next()) {
            let ledger = run_of(first)?.ledger;
            ledgers.push(ledger);
            from = ledger.checked_add(1);
        }
        Ok(ledgers)
    }
}

impl Change {
    pub(super) fn is_empty(&self) -> bool {
        self.batch.is_empty()
    }

    pub(super) fn add_run(&mut self, run: Run, value: &[u8]) {
        self.put(&run_key(run), value);
    }

    pub(super) fn remove_run(&mut self, run: Run) {
        self.batch.remove(&self.keys, &run_key(run)[..]);
    }

    pub(super) fn set_standing(&mut self, ledger: LedgerId, Standing { confirmed, is_fenced }: Standing) {
        let value = [confirmed.entries, confirmed.bytes, is_fenced.into()].map(u64::to_be_bytes);
        self.put(&key(STANDING, &[ledger]), value.as_flattened());
    }

    pub(super) fn set_cookie(&mut self, cookie: &str) {
        self.put(&[COOKIE], cookie.as_bytes());
    }

    pub(super) fn commit(mut self, slot: u64, number: u64) -> Outcome<()> {
        self.put(&key(COMMIT, &[slot]), &number.to_be_bytes());
        Ok(self.batch.durability(Some(PersistMode::SyncData)).commit()?)
    }

    fn put(&mut self, key: &[u8], value: &[u8]) {
        self.batch.insert(&self.keys, key, value);
    }
}

/// Makes the directory, and refuses one that is something else's.
fn prepare(dir: &Path) -> Outcome<()> {
    let missing = Vec::from_iter(dir.ancestors().take_while(|path| !path.as_os_str().is_empty() && !path.exists()));
    fs::create_dir_all(dir)?;
    missing.iter().try_for_each(|made| commits::sync_folder(&made.join("..")))?;
    let names = fs::read_dir(dir)?.map(|item| Ok(item?.file_name())).collect::<Outcome<Vec<_>>>()?;
    let has = |wanted: &str| names.iter().any(|name| name == wanted);
    match (has(FOLDER), has(commits::FILE)) {
        (true, true) => Ok(()),
        (true, false) => Err(Trouble::Damaged(format!("the file {:?} is missing", commits::FILE))),
        (false, _) => {
            let is_foreign = |name: &std::ffi::OsString| name != commits::FILE && name != "lost+found";
            names.into_iter().find(is_foreign).map_or(Ok(()), |name| Err(Trouble::Foreign(name)))
        }
    }
}

type Key = SmallVec<[u8; 32]>;

fn key(kind: u8, numbers: &[u64]) -> Key {
    std::iter::once(kind).chain(numbers.iter().flat_map(|number| number.to_be_bytes())).collect()
}

fn run_key(run: Run) -> Key {
    key(RUN, &[run.ledger, run.last, run.members])
}

fn run_of(item: Guard) -> Outcome<Run> {
    let [ledger, last, members] = numbers(&item.key()?[1..])?;
    Ok(Run { ledger, last, members })
}

fn numbers<const COUNT: usize>(bytes: &[u8]) -> Outcome<[u64; COUNT]> {
    match bytes.as_chunks() {
        (words, []) if words.len() == COUNT => Ok(std::array::from_fn(|index| u64::from_be_bytes(words[index]))),
        _ => Err(Trouble::Damaged("a record has the wrong length".into())),
    }
}
