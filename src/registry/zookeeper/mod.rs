//! The ZooKeeper registry, on any [`Session`].
//!
//! An entry is a znode with no data, ephemeral unless it has `dynamic=false`, under persistent parents. A subscriber
//! sets recursive watches, whose events name the entry, so a change costs the same however long the list is. It
//! creates no nodes.

#[cfg(feature = "remote")]
mod ensemble;
mod layout;
mod link;

use std::sync::Arc;
use std::time::Duration;

use super::client::Client;
use super::filter::{Folder, Scope};
use super::handle::refuse;
use super::store::{Listing, Naming, Removal, Store};
use super::{ServiceUrl, encode};
use crate::model::check_path;
use crate::{CreateMode, Error, Op, Result, Session, Version, WatchKind, ZnodePath};
use layout::Layout;
use link::{Dial, Link};

pub(super) struct ZooKeeperStore {
    client: Arc<Client>,
    link: Arc<Link>,
}

impl ZooKeeperStore {
    pub(super) fn on(client: &Arc<Client>, session: &Session) -> Result<Arc<dyn Store>> {
        let session = session.clone();
        Self::dial(client, Box::new(move || Ok(session.clone())), Duration::ZERO)
    }

    pub(super) fn dial(client: &Arc<Client>, dial: Dial, grace: Duration) -> Result<Arc<dyn Store>> {
        let root = Layout { root: &client.options.root }.scope(&Scope::Everything);
        if let Err(error) = check_path(&root, false, &client.clock.limits()) {
            return Err(Error::InvalidUrl { part: "group of the registry".into(), reason: error.to_string().into() });
        }
        Ok(Arc::new(Self { client: client.clone(), link: Link::start(client, dial, grace)? }))
    }

    fn layout(&self) -> Layout<'_> {
        Layout { root: &self.client.options.root }
    }

    fn read(&self, scopes: &[Scope]) -> Result<Listing> {
        self.link.call(|session| {
            // A new session's server may be behind the last one's, and the list must not go back.
            session.sync("/")?;
            self.layout().list(session, scopes)
        })
    }

    /// Removes the entries that read as `url` but that their writer spelled another way.
    fn remove_other_spellings(&self, session: &Session, url: &ServiceUrl) -> Result<()> {
        let folder = Folder::of(url);
        let parent = self.layout().folder(&folder.interface, &folder.category);
        let listing = self.layout().list(session, &[Scope::Folder(folder.clone())])?;
        let names = listing.into_iter().flat_map(|(_, names)| names);
        let mut spellings = names.filter(|name| Naming::Encoded.read(&folder, name).as_ref() == Some(url));
        spellings.try_for_each(|name| delete(session, &ZnodePath::join(&parent, &name)).map(drop))
    }
}

impl Store for ZooKeeperStore {
    fn naming(&self) -> Naming {
        Naming::Encoded
    }

    fn check(&self, url: &ServiceUrl) -> Result<()> {
        let limit = self.client.clock.limits().path_bytes.saturating_sub(self.client.clock.root().len());
        // Encoding at most triples the text, in which the interface and the category are counted a second time.
        let is_too_long = 6 * url.as_str().len() + self.client.options.root.len() + 16 > limit
            && self.layout().entry(url).len() > limit;
        if is_too_long { Err(refuse("length", url, &format!("makes a path of over {limit} bytes"))) } else { Ok(()) }
    }

    fn is_reachable(&self) -> bool {
        self.link.is_connected()
    }

    fn await_recovery(&self, error: &Error) -> bool {
        matches!(error, Error::SessionExpired { .. }) && self.link.await_successor()
    }

    fn put(&self, url: &ServiceUrl) -> Result<()> {
        let path = self.layout().entry(url);
        let mode = if url.is_dynamic() { CreateMode::Ephemeral } else { CreateMode::Persistent };
        self.link.call(|session| claim(session, &path, mode)).map_err(|error| discreet(error, url))
    }

    fn remove(&self, url: &ServiceUrl, removal: Removal) -> Result<()> {
        let path = self.layout().entry(url);
        let remove = |session: &Session| match removal {
            Removal::Own if url.is_dynamic() => release(session, &path),
            Removal::Own => delete(session, &path).map(drop),
            Removal::Anybodys if delete(session, &path)? => Ok(()),
            Removal::Anybodys => self.remove_other_spellings(session, url),
        };
        self.link.call(remove).map_err(|error| discreet(error, url))
    }

    fn list(&self, _: &ServiceUrl, scopes: &[Scope]) -> Result<Listing> {
        self.read(scopes)
    }

    fn watch(&self, scopes: &[Scope]) -> Result<Listing> {
        let watcher = self.link.watcher()?;
        for scope in scopes {
            self.link.call(|_| watcher.watch_recursive(&self.layout().scope(scope)))?;
        }
        self.read(scopes)
    }

    fn unwatch(&self, scope: &Scope) {
        // A watch that stays only brings events that are ignored.
        if let (true, Ok(watcher)) = (self.link.is_connected(), self.link.watcher()) {
            drop(watcher.unwatch(&self.layout().scope(scope), WatchKind::Recursive));
        }
    }

    fn close(&self, leftovers: &[ServiceUrl]) {
        // The application may keep the session open, and with it these nodes.
        if let Ok(watcher) = self.link.watcher() {
            for url in leftovers {
                drop(watcher.session().delete_owned_eventually(&self.layout().entry(url), None));
            }
        }
        self.link.close();
    }
}

/// Creates a node, and makes an ephemeral one this session's own.
fn claim(session: &Session, path: &str, mode: CreateMode) -> Result<()> {
    loop {
        match session.create_with_parents(path, b"", mode) {
            Err(Error::NodeExists { .. }) if mode.is_ephemeral() => {}
            Ok(_) | Err(Error::NodeExists { .. }) => return Ok(()),
            Err(error) => return Err(error),
        }
        if is_own(session, path)? {
            return Ok(());
        }
        // It is an earlier session's, and would vanish with that.
        match session.multi(&[Op::delete(path, Version::ANY), Op::create(path, &[][..], mode)]) {
            Err(error) if matches!(error.cause(), Error::NoNode { .. }) => {}
            outcome => return outcome.map(drop).map_err(|error| error.cause().clone()),
        }
    }
}

/// Deletes an ephemeral, unless a restarted provider has claimed it.
fn release(session: &Session, path: &str) -> Result<()> {
    if is_own(session, path)? { delete(session, path).map(drop) } else { Ok(()) }
}

fn is_own(session: &Session, path: &str) -> Result<bool> {
    let is_own = || Ok(session.exists(path)?.is_some_and(|stat| stat.ephemeral_owner == Some(session.id())));
    // After a lost reply, this session's server may not have its own create yet.
    Ok(is_own()? || session.sync(path).and_then(|()| is_own())?)
}

/// Says whether there was such a node.
fn delete(session: &Session, path: &str) -> Result<bool> {
    match session.delete(path, Version::ANY) {
        Err(Error::NoNode { .. }) => Ok(false),
        outcome => outcome.map(|()| true),
    }
}

/// An entry's path holds its URL's password, so an error must not show that path.
fn discreet(mut error: Error, url: &ServiceUrl) -> Error {
    let shown = format!("{url:?}");
    if let Some(path) = error.path_mut().filter(|path| shown != url.as_str() && path.name().contains("%3A")) {
        *path = ZnodePath::join(path.parent().unwrap_or("/"), &encode(&shown));
    }
    error
}
