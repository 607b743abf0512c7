//! The Redis registry, for Redis 5 or later.
//!
//! An entry is a field of a hash whose value is its expiry, and its owner renews it every half `session`. Subscribers
//! read a hash again when a message says so and when one of its entries falls due, and they delete the overdue ones.

mod layout;
mod listener;
mod refresher;
mod server;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use redis::{Connection, RedisResult};

use super::address::RedisSettings;
use super::client::Client;
use super::filter::{Folder, Scope};
use super::store::{Listing, Naming, Removal, Restored, Store, unreachable};
use super::{Address, ServiceUrl};
use crate::{Channel, Error, Result};
use layout::{HINT_PREFIX, Layout};
use refresher::{News, Triage};
use server::Server;

/// How many removals are kept for a replica that is down. Past that, dynamic entries still expire on it.
const MAX_MISSED_REMOVALS: usize = 1 << 16;

pub(super) struct RedisStore {
    client: Arc<Client>,
    settings: RedisSettings,
    lease: Duration,
    /// In order of preference, which is the same for every client, so that they all meet on the first that is up.
    servers: Vec<Server>,
    /// The server that subscribers read. It changes only with the reading turn held.
    source: Mutex<Option<usize>>,
    /// When each folder is to be read again, in Unix milliseconds.
    due: Mutex<BTreeMap<Folder, u64>>,
    news: Channel<News>,
    /// The patterns that a server has taken, and its refusals.
    confirmations: Channel<Result<String>>,
}

impl RedisStore {
    pub(super) fn open(client: &Arc<Client>, address: &Address, settings: RedisSettings) -> Result<Arc<dyn Store>> {
        let options = &client.options;
        let server =
            |server: &String| Server::new(server, options.login.clone(), settings.database, options.connection_timeout);
        let (source, due, news, confirmations) = Default::default();
        let (servers, lease) = (address.servers().iter().map(server).collect(), address.session);
        let store =
            Arc::new(Self { client: client.clone(), settings, lease, servers, source, due, news, confirmations });

        let opened: Vec<_> = store.servers.iter().map(Server::open_listener).collect();
        *store.source.lock() = store.first_up();
        // A command's connection also selects the database, which may not exist.
        let reached = || store.read(|redis| redis::cmd("PING").exec(redis));
        match opened.iter().map(|opened| opened.as_ref().err()).collect::<Option<Vec<_>>>() {
            _ if client.tolerates_absence() => {}
            Some(errors) => {
                let cause = Vec::from_iter(errors.iter().map(ToString::to_string)).join("; ");
                let may_pass = errors.iter().any(|error| error.is_transient());
                return Err(if may_pass { unreachable(cause) } else { Error::Refused { cause: cause.into() } });
            }
            None => reached()?,
        }
        let refresher = store.clone();
        let mut started = client.spawn("registry-redis", move |task| drop(refresher.refresh(&task)));
        for (index, opened) in opened.into_iter().enumerate() {
            let listener = store.clone();
            started = started.and(client.spawn("registry-listen", move |task| listener.listen(index, opened, &task)));
        }
        started.inspect_err(|_| store.close(&[]))?;
        Ok(store)
    }

    fn layout(&self) -> Layout<'_> {
        Layout { root: &self.client.options.root, lease: self.lease }
    }

    fn first_up(&self) -> Option<usize> {
        self.servers.iter().position(Server::is_up)
    }

    /// Those that are up, or if none seems to be, all of them.
    fn candidates(&self) -> impl Iterator<Item = &Server> {
        let is_any_up = self.is_reachable();
        self.servers.iter().filter(move |server| !is_any_up || server.is_up())
    }

    fn read<T>(&self, commands: impl Fn(&mut Connection) -> RedisResult<T>) -> Result<T> {
        let mut failure = None;
        let found = self.candidates().find_map(|server| server.call(&commands).map_err(|it| failure = Some(it)).ok());
        found.ok_or_else(|| failure.unwrap_or_else(|| self.unreachable()))
    }

    /// Writes to the first server that takes it, or with `cluster=replicate` to all, of which one is enough. In that
    /// mode the result has a place for each server.
    fn write<T>(&self, commands: impl Fn(&mut Connection) -> RedisResult<T>) -> Result<Vec<Option<T>>> {
        if !self.settings.replicates {
            return Ok(vec![Some(self.read(commands)?)]);
        }
        let (is_any_up, mut failure) = (self.is_reachable(), None);
        let write = |server: &Server| {
            (server.is_up() || !is_any_up).then(|| server.call(&commands))?.map_err(|it| failure = Some(it)).ok()
        };
        let written: Vec<_> = self.servers.iter().map(write).collect();
        if written.iter().any(Option::is_some) {
            Ok(written)
        } else {
            Err(failure.unwrap_or_else(|| self.unreachable()))
        }
    }

    fn unreachable(&self) -> crate::Error {
        unreachable(format_args!("{} cannot be reached", self.client.name))
    }

    /// Makes the removals that a replica missed. Any of them that is registered again is then written again.
    fn catch_up(&self, index: usize) {
        let server = &self.servers[index];
        let mut missed = server.missed_removals.lock();
        while let Some(url) = missed.first().filter(|_| server.is_up()) {
            match server.call(|redis| self.layout().remove(redis, &Folder::of(url), url.as_str())) {
                Ok(_) => drop(missed.pop_first()),
                Err(_) => break,
            }
        }
    }

    fn patterns(&self, scope: &Scope) -> [String; 2] {
        let pattern = self.layout().pattern(scope);
        [[HINT_PREFIX, &pattern].concat(), pattern]
    }

    fn fetch(&self, redis: &mut Connection, scopes: &[Scope]) -> RedisResult<Vec<(Folder, Triage)>> {
        let mut folders = BTreeSet::new();
        for scope in scopes {
            folders.extend(self.layout().folders(redis, scope)?);
        }
        let wanted: Vec<_> = folders.into_iter().map(|folder| (folder, None)).collect();
        let hashes = self.layout().read(redis, &wanted)?;
        Ok(wanted.into_iter().zip(hashes).map(|((folder, _), fields)| (folder, Triage::new(fields))).collect())
    }

    fn erase(&self, redis: &mut Connection, url: &ServiceUrl, removal: Removal) -> RedisResult<()> {
        let (layout, folder) = (self.layout(), Folder::of(url));
        // First, or a renewal between the two would write the entry back.
        if removal == Removal::Anybodys {
            layout.withdraw(redis, url)?;
        }
        if layout.remove(redis, &folder, url.as_str())? || removal == Removal::Own {
            return Ok(());
        }
        // Its writer may have spelled it another way.
        let fields = layout.read(redis, &[(folder.clone(), None)])?.into_iter().flatten();
        let mut spellings = fields.filter(|(name, _)| Naming::Plain.read(&folder, name).as_ref() == Some(url));
        spellings.try_for_each(|(name, _)| layout.remove(redis, &folder, &name).map(drop))
    }
}

impl Store for RedisStore {
    fn is_reachable(&self) -> bool {
        self.first_up().is_some()
    }

    fn put(&self, url: &ServiceUrl) -> Result<()> {
        self.write(|redis| self.layout().put(redis, url)).map(drop)
    }

    fn restore(&self, entries: &[(ServiceUrl, SystemTime)]) -> Vec<Result<Restored>> {
        if entries.is_empty() {
            return Vec::new();
        }
        let servers = self.write(|redis| self.layout().restore(redis, entries));
        let outcome = |(index, (url, _)): (usize, &(ServiceUrl, _))| {
            let servers = servers.as_ref().map_err(Clone::clone)?.iter().flatten();
            let any_says = |verdict| servers.clone().any(|verdicts| verdicts.get(index) == Some(&Some(verdict)));
            match (any_says(Restored::Present), any_says(Restored::Withdrawn)) {
                (true, false) => Ok(Restored::Present),
                (false, true) => Ok(Restored::Withdrawn),
                // A replica that missed the withdrawal has just been given the entry again.
                (true, true) => self.remove(url, Removal::Own).map(|()| Restored::Withdrawn),
                (false, false) => Err(Error::Refused { cause: format!("the key for {url:?} is not a hash").into() }),
            }
        };
        entries.iter().enumerate().map(outcome).collect()
    }

    fn remove(&self, url: &ServiceUrl, removal: Removal) -> Result<()> {
        let written = self.write(|redis| self.erase(redis, url, removal))?;
        for (server, _) in self.servers.iter().zip(written).filter(|(_, written)| written.is_none()) {
            let mut missed = server.missed_removals.lock();
            if missed.len() < MAX_MISSED_REMOVALS {
                missed.insert(url.clone());
            }
        }
        Ok(())
    }

    fn list(&self, _: &ServiceUrl, scopes: &[Scope]) -> Result<Listing> {
        let hashes = self.read(|redis| self.fetch(redis, scopes))?;
        Ok(hashes.into_iter().map(|(folder, triage)| (folder, triage.live)).collect())
    }

    fn watch(&self, scopes: &[Scope]) -> Result<Listing> {
        // A subscriber that comes while the others are waiting out a change of server need not wait with them.
        let source = *self.source.lock();
        let source = source.or_else(|| self.first_up()).ok_or_else(|| self.unreachable())?;
        *self.source.lock() = Some(source);
        let (server, patterns) =
            (&self.servers[source], Vec::from_iter(scopes.iter().flat_map(|it| self.patterns(it))));
        while self.confirmations.try_recv()?.is_some() {}
        server.tell(redis::cmd("PSUBSCRIBE").arg(&patterns))?;
        let patience =
            self.client.clock.with_cancel(&self.client.stop).with_timeout(self.client.options.connection_timeout);
        while Some(&self.confirmations.recv(&patience).map_err(|_| self.unreachable())??) != patterns.last() {}

        let hashes = server.call(|redis| self.fetch(redis, scopes))?;
        for (folder, triage) in &hashes {
            let clean_now = (!triage.overdue.is_empty()).then_some(0);
            clean_now.or(triage.next_due).inspect(|&time| self.schedule(folder, time));
        }
        self.news.send(News::Listed)?;
        Ok(hashes.into_iter().map(|(folder, triage)| (folder, triage.live)).collect())
    }

    fn unwatch(&self, scope: &Scope) {
        // A server that is down has forgotten already.
        self.servers.iter().for_each(|server| drop(server.tell(redis::cmd("PUNSUBSCRIBE").arg(&self.patterns(scope)))));
    }

    fn close(&self, _leftovers: &[ServiceUrl]) {
        self.news.close();
        self.servers.iter().for_each(Server::hang_up);
    }
}
