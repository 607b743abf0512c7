//! The files of a data directory: their names, and how they come and go safely.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::DataDir;
use super::disk::{Disk, DiskFile, Lock};
use super::fault::{Context, damaged, if_present};
use crate::model::{Error, Result, Zxid};

const VERSION_DIR: &str = "version-2";
/// Names the newest log, since nothing in ZooKeeper's format shows that it has gone.
const MARKER: &str = "zookernel.log";
/// The marker's second line, if the logs are in a directory of their own.
const APART: &str = "apart";
/// What the passwords of wire sessions are derived from.
const KEY: &str = "zookernel.key";
/// ZooKeeper would load `snapshot.1.tmp`.
const TEMPORARY: &str = "tmp.zookernel.";

/// A data directory on a disk.
#[derive(Clone)]
pub(crate) struct Layout {
    pub(super) disk: Arc<dyn Disk>,
    pub(super) root: PathBuf,
    pub(super) snapshots: PathBuf,
    pub(super) logs: PathBuf,
}

/// A log or a snapshot, and the zxid in its name.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Numbered {
    pub(super) zxid: Zxid,
    pub(super) path: PathBuf,
}

/// What a directory holds, oldest first.
#[derive(PartialEq)]
pub(super) struct Listing {
    pub(super) snapshots: Vec<Numbered>,
    pub(super) logs: Vec<Numbered>,
}

impl Layout {
    pub(crate) fn new(dir: &DataDir, disk: Arc<dyn Disk>) -> Result<Self> {
        let root = root_of(&dir.path)?;
        let logs = root_of(dir.log_dir.as_ref().unwrap_or(&dir.path))?.join(VERSION_DIR);
        let layout = Self { disk, snapshots: root.join(VERSION_DIR), root, logs };
        // Either mistake would otherwise start a tree with writes missing.
        for dir in layout.dirs() {
            let names = layout.names(dir.parent().unwrap_or(dir))?;
            let is_ours = |name: &&String| zxid_in(name, "snapshot").is_some();
            if let Some(name) = names.iter().find(is_ours).filter(|_| !names.iter().any(|name| name == VERSION_DIR)) {
                let dir = dir.display();
                return Err(Error::misuse(format!("{name} and the files beside it belong in {dir}: move them there")));
            }
        }
        Ok(layout)
    }

    /// The one or two directories that hold snapshots and logs.
    pub(super) fn dirs(&self) -> impl Iterator<Item = &Path> {
        [&*self.snapshots, &*self.logs].into_iter().take(if self.snapshots == self.logs { 1 } else { 2 })
    }

    pub(super) fn snapshot_path(&self, zxid: Zxid) -> PathBuf {
        self.snapshots.join(format!("snapshot.{zxid:x}"))
    }

    pub(super) fn log_path(&self, zxid: Zxid) -> PathBuf {
        self.logs.join(format!("log.{zxid:x}"))
    }

    pub(super) fn marker_path(&self) -> PathBuf {
        self.root.join(MARKER)
    }

    /// Makes whichever directories are missing.
    pub(super) fn create_dirs(&self) -> Result<()> {
        if !self.exists(&self.logs)? && !self.numbered(&self.snapshots, "snapshot")?.is_empty() {
            return Err(self.no_log_dir());
        }
        self.dirs().try_for_each(|dir| self.create_dir(dir))
    }

    pub(super) fn create_dir(&self, dir: &Path) -> Result<()> {
        let Some(parent) = dir.parent() else { return Ok(()) };
        if !self.exists(dir)? {
            self.create_dir(parent)?;
            let created = self.disk.create_dir(dir);
            // Someone else may be opening it too.
            if !self.exists(dir)? {
                created.cannot("create", dir)?;
            }
            self.sync(parent)?;
        }
        Ok(())
    }

    /// Fails unless this is a data directory already.
    pub(super) fn require_data(&self) -> Result<()> {
        if !self.exists(&self.snapshots)? {
            let root = self.root.display();
            let lack = if self.exists(&self.root)? { "it has no version-2 folder" } else { "it does not exist" };
            return Err(Error::misuse(format!("{root} is not a data directory: {lack}")));
        }
        if self.exists(&self.logs)? { Ok(()) } else { Err(self.no_log_dir()) }
    }

    fn no_log_dir(&self) -> Error {
        Error::misuse(format!("the log directory {} does not exist", self.logs.display()))
    }

    pub(super) fn exists(&self, dir: &Path) -> Result<bool> {
        Ok(if_present(self.disk.list(dir)).cannot("list", dir)?.is_some())
    }

    pub(super) fn lock(&self) -> Result<Vec<Lock>> {
        let lock = |dir: &Path| {
            let lock = self.disk.lock(dir).cannot("lock", dir)?;
            lock.ok_or_else(|| Error::InUse { dir: dir.parent().unwrap_or(dir).into() })
        };
        self.dirs().map(lock).collect()
    }

    pub(super) fn list(&self) -> Result<Listing> {
        if self.logs != self.snapshots
            && let Some(stray) = self.numbered(&self.snapshots, "log")?.first()
        {
            let (stray, logs) = (stray.path.display(), self.logs.display());
            return Err(Error::misuse(format!("{stray} is not in the log directory: move the logs to {logs}")));
        }
        Ok(Listing { snapshots: self.numbered(&self.snapshots, "snapshot")?, logs: self.numbered(&self.logs, "log")? })
    }

    fn numbered(&self, dir: &Path, kind: &str) -> Result<Vec<Numbered>> {
        let parse = |name: String| Some(Numbered { zxid: zxid_in(&name, kind)?, path: dir.join(name) });
        let mut files: Vec<Numbered> = self.names(dir)?.into_iter().filter_map(parse).collect();
        files.sort();
        Ok(files)
    }

    fn names(&self, dir: &Path) -> Result<Vec<String>> {
        Ok(if_present(self.disk.list(dir)).cannot("list", dir)?.unwrap_or_default())
    }

    /// Writes a file that is either all there or not there, whenever the power fails. It is left open.
    pub(super) fn publish(
        &self,
        path: &Path,
        fill: impl FnOnce(&mut dyn DiskFile) -> Result<()>,
    ) -> Result<Box<dyn DiskFile>> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let temporary = path.with_file_name(format!("{TEMPORARY}{name}"));
        let written = (|| {
            let mut file = self.disk.create(&temporary).cannot("create", &temporary)?;
            fill(&mut *file)?;
            file.sync().cannot("sync", &temporary)?;
            self.disk.rename(&temporary, path).cannot("rename", &temporary).map(|()| file)
        })();
        let file = written.inspect_err(|_| drop(self.disk.remove(&temporary)))?;
        self.sync(path.parent().unwrap_or(path)).map(|()| file)
    }

    fn publish_bytes(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        self.publish(path, |file| file.write_at(bytes, 0).cannot("write", path)).map(drop)
    }

    pub(super) fn sync(&self, path: &Path) -> Result<()> {
        self.disk.sync(path).cannot("sync", path)
    }

    pub(super) fn remove(&self, file: &Path) -> Result<()> {
        if_present(self.disk.remove(file)).map(drop).cannot("remove", file)
    }

    /// Removes what a crash left half written.
    pub(super) fn remove_temporaries(&self) -> Result<()> {
        self.dirs().chain([&*self.root]).try_for_each(|dir| {
            let mut stale = self.names(dir)?.into_iter().filter(|name| name.starts_with(TEMPORARY));
            stale.try_for_each(|name| self.remove(&dir.join(name)))
        })
    }

    /// The first few bytes of a file, if there is one.
    fn read_small(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        let Some((file, _)) = if_present(self.disk.read(path, 0)).cannot("read", path)? else { return Ok(None) };
        let mut bytes = Vec::new();
        file.take(256).read_to_end(&mut bytes).cannot("read", path).map(|_| Some(bytes))
    }

    /// The zxid in the name of the newest log that a kernel has written here.
    pub(super) fn read_marker(&self) -> Result<Option<Zxid>> {
        let path = self.marker_path();
        let Some(bytes) = self.read_small(&path)? else { return Ok(None) };
        let text = String::from_utf8_lossy(&bytes);
        let (name, is_apart) = text.trim().strip_suffix(APART).map_or((&*text, false), |name| (name, true));
        // Not damage, since a repair would then drop all that the logs hold.
        if is_apart && self.logs == self.snapshots && self.numbered(&self.logs, "log")?.is_empty() {
            let root = self.root.display();
            return Err(Error::misuse(format!("{root} keeps its logs in another directory: give that as the log dir")));
        }
        zxid_in(name.trim(), "log").map(Some).ok_or_else(|| damaged(&path, 0, "it does not hold the name of a log"))
    }

    /// Given a snapshot's own zxid, it names a log that the snapshot holds, and so says that none is missing.
    pub(super) fn write_marker(&self, log: Zxid) -> Result<()> {
        let place = if self.logs == self.snapshots { String::new() } else { format!("{APART}\n") };
        self.publish_bytes(&self.marker_path(), format!("log.{log:x}\n{place}").as_bytes())
    }

    /// The directory's key. If it has none, or a damaged one, it gets a new one, which only ends the wire sessions.
    pub(super) fn key(&self) -> Result<[u8; 32]> {
        let path = self.root.join(KEY);
        if let Some(key) = self.read_small(&path)?.and_then(|bytes| bytes.try_into().ok()) {
            return Ok(key);
        }
        let mut key = [0; 32];
        getrandom::fill(&mut key).map_err(|error| std::io::Error::other(error.to_string())).cannot("make", &path)?;
        self.publish_bytes(&path, &key).map(|()| key)
    }

    /// Deletes what the newest `keep` snapshots do not need. Those in `damaged` do not count.
    pub(super) fn purge(&self, keep: usize, damaged: &[PathBuf]) -> Result<()> {
        let Listing { snapshots, logs } = self.list()?;
        let mut sound = snapshots.iter().rev().filter(|each| !damaged.contains(&each.path));
        let Some(oldest) = sound.nth(keep - 1).map(|snapshot| snapshot.zxid) else { return Ok(()) };
        let first_needed = logs.partition_point(|log| log.zxid <= oldest + 1).saturating_sub(1);
        let old_snapshots = snapshots.iter().filter(|snapshot| snapshot.zxid < oldest);
        // Each is tried, so that one that will not go does not keep the rest.
        let removals = old_snapshots.chain(&logs[..first_needed]).map(|file| self.remove(&file.path));
        removals.fold(Ok(()), Result::and)
    }
}

/// Absolute, so that a change of working directory does not move it. People often name `version-2` itself.
fn root_of(path: &Path) -> Result<PathBuf> {
    if path.as_os_str().is_empty() {
        return Err(Error::misuse("the path of the data directory is empty"));
    }
    let mut path = std::path::absolute(path).cannot("find", path)?;
    if path.ends_with(VERSION_DIR) {
        path.pop();
    }
    Ok(path)
}

/// The zxid in a name such as `log.1f` or `snapshot.1f.gz`. One with any other suffix is somebody's own copy.
fn zxid_in(name: &str, kind: &str) -> Option<Zxid> {
    let rest = name.strip_prefix(kind)?.strip_prefix('.')?;
    let compressed = rest.strip_suffix(".gz").or(rest.strip_suffix(".snappy"));
    let digits = compressed.filter(|_| kind == "snapshot").unwrap_or(rest);
    Zxid::from_str_radix(digits, 16).ok().filter(|&zxid| zxid <= super::MAX_ZXID && !digits.starts_with('+'))
}
