//! The contract for one registry, over any back end: checked and unchecked calls, the cache, and closing.

use std::sync::Arc;

use super::ServiceUrl;
use super::cache::Lists;
use super::client::Client;
use super::filter::{Filter, Scope};
use super::intents::{Tenure, Wish};
use super::store::{Store, closed, unreachable};
use crate::{Result, Session};

#[derive(Clone)]
pub(super) struct Member {
    pub(super) client: Arc<Client>,
    pub(super) store: Arc<dyn Store>,
}

/// # Writing
impl Member {
    pub(super) fn register(&self, url: &ServiceUrl) -> Result<Tenure> {
        let client = &self.client;
        let now = client.clock.wall_clock();
        let tenure = client.intents.lock().hold(url, now).ok_or_else(closed)?;
        let is_checked = self.is_checked(url) && url.scheme() != "consumer";
        match self.write(url, is_checked) {
            Err(error) if is_checked => {
                client.intents.lock().abandon(url, tenure);
                Err(error)
            }
            _ => Ok(tenure),
        }
    }

    /// Ends one registration. A removal that fails is retried, whether or not it is reported.
    pub(super) fn release(&self, url: &ServiceUrl, tenure: Tenure, removes: bool, insists: bool) -> Result<()> {
        let is_to_go = self.client.intents.lock().release(url, tenure, removes);
        let is_checked = insists && self.is_checked(url);
        match is_to_go.then(|| self.write(url, is_checked)) {
            Some(Err(error)) if is_checked => Err(error),
            _ => Ok(()),
        }
    }

    pub(super) fn unregister(&self, url: &ServiceUrl) -> Result<()> {
        self.client.intents.lock().revoke(url).ok_or_else(closed)?;
        let is_checked = self.is_checked(url);
        match self.write(url, is_checked) {
            Err(error) if is_checked => {
                // The caller has been told that it failed, and another's entry must not vanish at some later time.
                self.client.intents.lock().spare(url);
                Err(error)
            }
            _ => Ok(()),
        }
    }

    pub(super) fn close(&self) {
        let unfinished = self.client.intents.lock().close();
        let mut leftovers: Vec<_> = unfinished.into_iter().skip_while(|url| self.write(url, false).is_ok()).collect();
        leftovers.retain(ServiceUrl::is_dynamic);
        self.client.stop.cancel();
        self.store.close(&leftovers);
    }

    /// Carries out the wish for `url`, or else leaves it to the background task.
    fn write(&self, url: &ServiceUrl, insists: bool) -> Result<()> {
        let client = &self.client;
        let attempt = || {
            let hurried = (!insists).then(|| client.clock.with_timeout(client.options.connection_timeout));
            let _turn = client.writing.take(url, hurried.as_ref().unwrap_or(&client.clock))?;
            let wish = client.intents.lock().begin(url);
            let outcome = match wish {
                Some(Wish::Present { .. }) => self.store.put(url),
                Some(Wish::Absent(removal)) => self.store.remove(url, removal),
                None => return Ok(()),
            };
            self.record(url, outcome)
        };
        self.persist(insists, attempt).inspect_err(|error| {
            log::debug!("cannot write {url:?} to {}: {error}", client.name);
            client.request(|chores| chores.retry_later = true);
        })
    }

    pub(super) fn record(&self, url: &ServiceUrl, outcome: Result<()>) -> Result<()> {
        let mut intents = self.client.intents.lock();
        outcome.inspect(|()| intents.finish(url)).inspect_err(|_| intents.fail(url))
    }

    /// A caller that insists is carried over a change of session. Any other does not wait for an absent registry.
    fn persist<T>(&self, insists: bool, attempt: impl Fn() -> Result<T>) -> Result<T> {
        if self.client.stop.is_cancelled() {
            return Err(closed());
        } else if !insists && !self.store.is_reachable() {
            return Err(unreachable(format_args!("{} cannot be reached", self.client.name)));
        }
        attempt().or_else(|error| if insists && self.store.await_recovery(&error) { attempt() } else { Err(error) })
    }

    pub(super) fn is_checked(&self, url: &ServiceUrl) -> bool {
        self.client.options.check && url.flag("check", true)
    }
}

/// # Reading
impl Member {
    /// Gets the followed `scopes` onto the board: from the registry, or for now from the cache.
    pub(super) fn subscribe(&self, query: &ServiceUrl, filter: &Filter, scopes: &[Scope]) -> Result<()> {
        let (client, is_checked) = (&self.client, self.is_checked(query));
        self.check_open()?;
        self.store.ask(query)?;
        let loaded = self.persist(is_checked, || self.load(Some(scopes), &client.clock));
        let Err(error) = loaded else {
            if client.options.saves_at_once {
                client.save();
            }
            return Ok(());
        };
        client.request(|chores| chores.retry_later = true);
        let cached = client.cached(scopes);
        if cached.iter().any(|url| filter.delivers(url)) {
            client.board.seed(client.index, scopes, cached);
        }
        if is_checked && !client.board.inspect(client.index, |mirror| scopes.iter().all(|scope| mirror.knows(scope))) {
            self.store.stop_asking(query);
            return Err(error);
        }
        log::warn!("cannot subscribe to {query:?} in {}, and will retry: {error}", client.name);
        Ok(())
    }

    /// Watches and reads the followed scopes that need it: those among `scopes`, or all of them.
    pub(super) fn load(&self, scopes: Option<&[Scope]>, waiter: &Session) -> Result<()> {
        let stale = || self.client.board.stale(self.client.index, scopes);
        if stale().is_empty() {
            return Ok(());
        }
        let reading = self.client.reading(waiter)?;
        let scopes = stale();
        if !scopes.is_empty() {
            let listing = self.store.watch(&scopes)?;
            reading.load(scopes, listing, self.store.naming());
        }
        Ok(())
    }

    pub(super) fn lookup(&self, query: &ServiceUrl, filter: &Filter) -> Result<Vec<ServiceUrl>> {
        self.check_open()?;
        let (client, scopes, naming) = (&self.client, filter.scopes(), self.store.naming());
        let delivered = |urls: Vec<_>| Vec::from_iter(urls.into_iter().filter(|url| filter.delivers(url)));
        let listing = match self.persist(true, || self.store.list(query, &scopes)) {
            Ok(listing) => listing,
            Err(error) => return Some(delivered(client.cached(&scopes))).filter(|urls| !urls.is_empty()).ok_or(error),
        };
        let names = listing.iter().flat_map(|(folder, names)| names.iter().map(move |name| (folder, name)));
        let urls: Vec<_> = names.filter_map(|(folder, name)| naming.read(folder, name)).collect();
        client.cache.iter().for_each(|cache| cache.note(Lists::new(&scopes, urls.iter().cloned())));
        if client.options.saves_at_once {
            client.save();
        }
        Ok(delivered(urls))
    }

    fn check_open(&self) -> Result<()> {
        if self.client.intents.lock().is_closed() { Err(closed()) } else { Ok(()) }
    }
}
