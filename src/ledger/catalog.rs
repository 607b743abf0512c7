//! Ledgers' metadata in znodes, changed only by compare-and-set.
//!
//! Every read syncs first, since acting on a lagging server's answer could undo a fence or drop a live ledger.

use super::text::parse_number;
use super::{Error, LedgerId, Ledgers, Metadata, Result};
use crate::recipes::parts::Patience;
use crate::{CreateMode, Session, Stat, Version, Watcher, ZnodePath};

/// Keeps each list of children far below the limit on a reply's size.
const LEDGERS_PER_FOLDER: u64 = 10_000;

/// A ledger's metadata as it was at one version.
#[derive(Debug, Clone)]
pub(super) struct Filed {
    pub(super) id: LedgerId,
    pub(super) metadata: Metadata,
    version: Version,
}

impl Filed {
    pub(super) fn new(id: LedgerId, metadata: Metadata) -> Self {
        Self { id, metadata, version: Version(0) }
    }
}

impl Ledgers {
    pub(super) fn path(&self, below: &str) -> ZnodePath {
        ZnodePath::join(self.root(), below)
    }

    pub(super) fn ledger_path(&self, id: LedgerId) -> ZnodePath {
        self.path(&format!("metadata/{:06}/L{:04}", id / LEDGERS_PER_FOLDER, id % LEDGERS_PER_FOLDER))
    }

    /// Makes a call that is safe to repeat, again after each lost connection.
    pub(super) fn retry<T>(&self, call: impl FnMut(&Session) -> crate::Result<T>) -> crate::Result<T> {
        Patience::endless(self.session()).retry(call)
    }

    /// What a node holds, if it exists. `watcher` hears of its next change either way.
    pub(super) fn read_node<T>(
        &self,
        path: &str,
        watcher: Option<&Watcher>,
        parse: impl FnOnce(&str) -> Result<T>,
    ) -> Result<Option<(T, Stat)>> {
        let found = self.retry(|session| {
            session.sync(path)?;
            watcher.map(|watcher| watcher.exists(path)).transpose()?;
            session.get(path)
        });
        match found {
            Ok((data, stat)) => match parse(&String::from_utf8_lossy(&data)) {
                Ok(value) => Ok(Some((value, stat))),
                Err(fault) => Err(Error::Malformed { reason: format!("{path} is malformed: {fault}").into() }),
            },
            Err(crate::Error::NoNode { .. }) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Creates a node unless it exists.
    pub(super) fn ensure_node(&self, path: &str, text: &str) -> Result<()> {
        match self.retry(|session| session.create_with_parents(path, text.as_bytes(), CreateMode::Persistent)) {
            Ok(_) | Err(crate::Error::NodeExists { .. }) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// Makes a ledger's node, and returns `false` if that of another ledger is in the way.
    pub(super) fn file(&self, draft: &Filed) -> Result<bool> {
        let (path, text, mut attempts) = (self.ledger_path(draft.id), draft.metadata.to_string(), 0);
        let outcome = self.retry(|session| {
            attempts += 1;
            session.create_with_parents(&path, text.as_bytes(), CreateMode::Persistent)
        });
        match outcome {
            Ok(_) => Ok(true),
            // After a lost reply it may be this one's own.
            Err(crate::Error::NodeExists { .. }) if attempts > 1 => {
                Ok(self.read_node(&path, None, |found| Ok(found == text))?.is_some_and(|(is_same, _)| is_same))
            }
            Err(crate::Error::NodeExists { .. }) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    /// Deletes a node unless it is missing.
    pub(super) fn remove_node(&self, path: &str) -> Result<()> {
        match self.retry(|session| session.delete(path, Version::ANY)) {
            Ok(()) | Err(crate::Error::NoNode { .. }) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// What `parse` makes of the names of a folder's children, sorted. A missing folder is an empty one.
    pub(super) fn list_folder<T: Ord>(&self, path: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Vec<T>> {
        let mut items = match self.retry(|session| session.sync(path).and_then(|()| session.children(path))) {
            Ok(children) => Vec::from_iter(children.iter().filter_map(parse)),
            Err(crate::Error::NoNode { .. }) => Vec::new(),
            Err(error) => return Err(error.into()),
        };
        items.sort_unstable();
        Ok(items)
    }

    /// The id of every ledger, in order.
    pub fn list(&self) -> Result<Vec<LedgerId>> {
        let mut ids = Vec::new();
        for folder in
            self.list_folder(&self.path("metadata"), |name| parse_number(name).filter(|&folder| folder < 1 << 50))?
        {
            let id = |name: &str| name.strip_prefix('L')?.parse::<u16>().ok().map(u64::from);
            let numbers = self.list_folder(&self.path(&format!("metadata/{folder:06}")), id)?;
            ids.extend(numbers.into_iter().map(|number| folder * LEDGERS_PER_FOLDER + number));
        }
        Ok(ids)
    }

    pub(super) fn load(&self, id: LedgerId, watcher: Option<&Watcher>) -> Result<Filed> {
        let found = self.read_node(&self.ledger_path(id), watcher, str::parse)?;
        found
            .map(|(metadata, stat)| Filed { id, metadata, version: stat.version })
            .ok_or(Error::NoLedger { ledger: id })
    }

    /// Applies `change` to the latest metadata. It is applied again after a conflict or a lost reply, so it must
    /// leave as it is any metadata that it has already changed.
    pub(super) fn update(&self, filed: &mut Filed, change: impl Fn(&mut Metadata) -> Result<()>) -> Result<()> {
        let path = self.ledger_path(filed.id);
        loop {
            let mut changed = filed.metadata.clone();
            change(&mut changed)?;
            if changed == filed.metadata {
                return Ok(());
            }
            let text = changed.to_string();
            match self.retry(|session| session.set(&path, text.as_bytes(), filed.version)) {
                Ok(stat) => {
                    (filed.metadata, filed.version) = (changed, stat.version);
                    return Ok(());
                }
                Err(crate::Error::BadVersion { .. } | crate::Error::NoNode { .. }) => {
                    *filed = self.load(filed.id, None)?
                }
                Err(error) => return Err(error.into()),
            }
        }
    }
}
