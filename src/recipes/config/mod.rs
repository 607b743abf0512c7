//! Settings that are changed atomically and followed as they change.
//!
//! **Layout.** The key `a/b` is the persistent node `<path>/a/b`, and its data is the value. Missing parents are made
//! empty, in the same transaction. Removing a key also moves on the version of `<path>`. A handle that has written
//! keeps an ephemeral [receipt](super::parts::Receipts) under `<path>`.
//!
//! **Guarantee.** An update reads its keys as of one moment and writes them in one transaction, only if none has
//! changed meanwhile; otherwise it runs again. So no update is lost or applied twice, and nobody who reads keys
//! together sees part of one. A subscription always ends on the latest values.
//!
//! **Connection loss.** After a lost reply the receipt tells whether the update was made. If the session expires
//! before that is known, the call fails with [`Error::ConnectionLoss`]: the outcome is unknown. After any other error
//! no key has changed. A subscription carries on in a successor session.
//!
//! ```
//! use zookernel::Kernel;
//! use zookernel::recipes::Config;
//!
//! let config = Config::new(&Kernel::new().connect()?, "/config");
//! config.set("db/primary", b"alpha")?;
//! config.set("db/standby", b"beta")?;
//! let mut primary = config.subscribe("db/primary");
//! assert_eq!(primary.recv()?.unwrap().value, b"alpha");
//!
//! config.update_all(&["db/primary", "db/standby"], |values| values.swap(0, 1))?;
//! assert_eq!(primary.recv()?.unwrap().value, b"beta");
//! # Ok::<(), zookernel::Error>(())
//! ```

mod commit;

use std::collections::BTreeSet;

use super::Subscription;
use super::parts::naming::child_of;
use super::parts::{Patience, Receipts, if_present, misuse, or_empty, read_all};
use crate::{Data, Error, Result, Session, Stat, Version, Watcher, ZnodePath, Zxid};
use commit::{Step, commit};

/// A tree of settings. See the [module](self) for its layout and guarantee.
#[derive(Debug, Clone)]
pub struct Config {
    session: Session,
    path: ZnodePath,
    receipts: Receipts,
}

/// A key's value as it was when read.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Setting {
    /// The value.
    pub value: Data,
    /// How many times it has been set since the key was made.
    pub version: Version,
    /// The transaction that wrote it. Unlike the version, it grows even if the key is removed and made again.
    pub revision: Zxid,
}

/// The values of an update's keys, in their order. `None` is a missing key.
type Values = [Option<Vec<u8>>];

impl Config {
    /// The settings below `path`. Nothing is sent until they are used.
    pub fn new(session: &Session, path: &str) -> Self {
        Self { session: session.clone(), path: path.into(), receipts: Receipts::new(session, path) }
    }

    /// A key's setting, with every update that has finished.
    #[track_caller]
    pub fn get(&self, key: &str) -> Result<Option<Setting>> {
        Ok(self.get_all(&[key])?.pop().flatten())
    }

    /// The settings of several keys as of one moment, with every update that has finished.
    #[track_caller]
    pub fn get_all(&self, keys: &[&str]) -> Result<Vec<Option<Setting>>> {
        let paths = paths_of(&self.path, keys)?;
        Patience::none(&self.session).retry(|session| session.sync(&self.path).and_then(|()| read(session, &paths)))
    }

    /// The names just below the key `folder`, or at the top if that is empty, sorted.
    #[track_caller]
    pub fn keys(&self, folder: &str) -> Result<Vec<String>> {
        let path = if folder.is_empty() { self.path.to_string() } else { self.path_of(folder)? };
        let list = |session: &Session| session.sync(&path).and_then(|()| or_empty(session.children(&path)));
        let children = Patience::none(&self.session).retry(list)?;
        Ok(children.sorted().into_iter().filter(|name| !name.starts_with(Receipts::PREFIX)).map(From::from).collect())
    }

    /// Sets a key, whatever it held.
    #[track_caller]
    pub fn set(&self, key: &str, value: &[u8]) -> Result<()> {
        self.update(key, |_| Some(value.to_vec()))
    }

    /// Removes a key, and says whether it was there. It fails if there are keys below it.
    #[track_caller]
    pub fn remove(&self, key: &str) -> Result<bool> {
        self.update_all(&[key], |values| values[0].take().is_some())
    }

    /// Sets a key only if it has not been written since `expected` was read, or is still missing if that is `None`.
    /// Says whether it did.
    #[track_caller]
    pub fn compare_and_set(&self, key: &str, expected: Option<&Setting>, value: &[u8]) -> Result<bool> {
        let revision = |setting: Option<&Setting>| setting.map(|setting| setting.revision);
        self.transact(&[key], |settings, values| {
            let is_unchanged = revision(settings[0].as_ref()) == revision(expected);
            if is_unchanged {
                values[0] = Some(value.to_vec());
            }
            is_unchanged
        })
    }

    /// Replaces a key's value with what `change` makes of it, `None` being a missing key. `change` runs again if
    /// someone else writes first.
    #[track_caller]
    pub fn update(&self, key: &str, mut change: impl FnMut(Option<&[u8]>) -> Option<Vec<u8>>) -> Result<()> {
        self.update_all(&[key], |values| values[0] = change(values[0].as_deref()))
    }

    /// Lets `change` edit the values of `keys`, `None` being a missing key, and writes those that it has changed in
    /// one transaction. It runs again if someone else writes first, and its last result is returned.
    #[track_caller]
    pub fn update_all<T>(&self, keys: &[&str], mut change: impl FnMut(&mut [Option<Vec<u8>>]) -> T) -> Result<T> {
        self.transact(keys, |_, values| change(values))
    }

    /// Follows a key's setting.
    pub fn subscribe(&self, key: &str) -> Subscription<Option<Setting>> {
        self.follow(key, |setting| setting)
    }

    /// Follows several keys. Each value received is as of one moment, so it never shows part of an update.
    pub fn subscribe_all(&self, keys: &[&str]) -> Subscription<Vec<Option<Setting>>> {
        let paths = paths_of(&self.path, keys);
        Subscription::new(&self.session, move |watcher: &Watcher| {
            let paths = paths.as_ref().map_err(Error::clone)?;
            paths.iter().try_for_each(|path| watcher.exists(path).map(drop))?;
            read(watcher.session(), paths)
        })
    }

    pub(super) fn follow<T>(&self, key: &str, shape: fn(Option<Setting>) -> T) -> Subscription<T>
    where
        T: Clone + PartialEq + 'static,
    {
        let path = self.path_of(key);
        Subscription::new(&self.session, move |watcher: &Watcher| {
            let path = path.as_ref().map_err(Error::clone)?;
            // If the node goes between the two, the watch has fired and this runs again.
            let node = watcher.exists(path)?.map(|_| if_present(watcher.session().get(path))).transpose()?;
            Ok(shape(node.flatten().map(Setting::new)))
        })
    }

    pub(super) fn path_of(&self, key: &str) -> Result<String> {
        path_of(&self.path, key)
    }

    #[track_caller]
    fn transact<T>(&self, keys: &[&str], mut change: impl FnMut(&[Option<Setting>], &mut Values) -> T) -> Result<T> {
        let (mut paths, patience) = (paths_of(&self.path, keys)?, Patience::prompt(&self.session));
        let mut seen = BTreeSet::new();
        if let Some(key) = keys.iter().find(|&key| !seen.insert(key)) {
            return Err(misuse(format!("the key {key:?} is named twice in one update")));
        }
        paths.push(self.path.to_string());
        let is_there = |path: &str| match patience.retry(|session| session.exists(path)) {
            // Only a node that is there has an ACL to refuse with.
            Err(Error::NoAuth { .. }) => Ok(true),
            found => found.map(|stat| stat.is_some()),
        };
        loop {
            // If nothing is changed, no write has the leader judge what was read.
            let mut settings =
                patience.retry(|session| session.sync(&self.path).and_then(|()| read(session, &paths)))?;
            let root = settings.pop().flatten();
            let mut values: Vec<_> = settings.iter().map(|old| old.as_ref().map(|old| old.value.to_vec())).collect();
            let result = change(&settings, &mut values);
            let steps = paths.iter().zip(&settings).zip(&values);
            let steps = steps.map(|((path, old), new)| Step { path, old: old.as_ref(), new: new.as_deref() });
            let Some(ops) = commit(&self.path, root.as_ref(), steps.collect(), is_there)? else { return Ok(result) };
            let Err(error) = self.receipts.multi(&ops, &patience) else { return Ok(result) };
            match error.cause() {
                Error::BadVersion { .. } | Error::NoNode { .. } | Error::NodeExists { .. } | Error::NoParent { .. } => {
                }
                cause => return Err(cause.clone()),
            }
        }
    }
}

fn read(session: &Session, paths: &[String]) -> Result<Vec<Option<Setting>>> {
    Ok(read_all(session, paths)?.into_iter().map(|node| node.map(Setting::new)).collect())
}

fn paths_of(root: &str, keys: &[&str]) -> Result<Vec<String>> {
    keys.iter().map(|key| path_of(root, key)).collect()
}

fn path_of(root: &str, key: &str) -> Result<String> {
    if key.split('/').any(|segment| segment.is_empty() || segment.starts_with(Receipts::PREFIX)) {
        let reserved = Receipts::PREFIX;
        return Err(misuse(format!("{key:?} must be names joined by '/', none empty or starting with {reserved:?}")));
    }
    Ok(child_of(root, &[key]))
}

impl Setting {
    fn new((value, stat): (Data, Stat)) -> Self {
        Self { value, version: stat.version, revision: stat.mzxid }
    }
}
