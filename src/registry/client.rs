//! The state that the core keeps for one registry, and the way that its back end reports to it.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::board::Board;
use super::cache::Cache;
use super::filter::Scope;
use super::intents::Intents;
use super::store::{Change, Listing, Naming};
use super::turns::{Turn, Turns};
use super::{RegistryOptions, ServiceUrl};
use crate::{Cancel, Channel, Result, Session};

const MAX_REDIAL_PERIOD: Duration = Duration::from_millis(500);

pub(super) struct Client {
    /// What messages call the registry. It holds no password.
    pub(super) name: String,
    pub(super) options: RegistryOptions,
    /// A weak handle, for time, tasks and waiting.
    pub(super) clock: Session,
    /// Ends the waits of every background task.
    pub(super) stop: Cancel,
    pub(super) board: Arc<Board>,
    /// The registry's place on the board.
    pub(super) index: usize,
    pub(super) intents: Mutex<Intents>,
    /// Held from reading a URL's wish until it is written, so that no retry or renewal overtakes a removal.
    pub(super) writing: Turns<ServiceUrl>,
    /// Held from reading the registry until the board has the result, so that an older list never follows a newer.
    reading: Turns<()>,
    pub(super) cache: Option<Cache>,
    chores: Mutex<Chores>,
    /// Has a message whenever there are chores.
    pub(super) alarm: Channel<()>,
}

/// What the background task has been asked to do.
#[derive(Default, PartialEq)]
pub(super) struct Chores {
    pub(super) retry_now: bool,
    pub(super) retry_later: bool,
    pub(super) unwatch: Vec<Scope>,
}

/// The right to report what the registry holds.
pub(super) struct Reading<'a> {
    client: &'a Client,
    _turn: Turn<'a, ()>,
}

impl Client {
    pub(super) fn new(
        name: String,
        options: RegistryOptions,
        clock: &Session,
        board: Arc<Board>,
        index: usize,
    ) -> Self {
        let cache = |path| Cache::new(path, board.clone(), index, options.connection_timeout);
        Self {
            cache: options.cache_file.clone().map(cache),
            name,
            options,
            clock: clock.weak(),
            stop: Cancel::new(),
            board,
            index,
            intents: Mutex::default(),
            writing: Turns::new(),
            reading: Turns::new(),
            chores: Mutex::default(),
            alarm: Channel::new(),
        }
    }

    /// Runs `work` in the background, with a handle whose waits end when the registry is closed.
    pub(super) fn spawn(&self, name: &str, work: impl FnOnce(Session) + Send + 'static) -> Result<()> {
        self.clock.with_cancel(&self.stop).spawn(name, work).map(drop)
    }

    /// Whether a registry that is down may be connected to all the same.
    pub(super) fn tolerates_absence(&self) -> bool {
        !self.options.check || !self.cached(&[Scope::Everything]).is_empty()
    }

    /// How long to wait between attempts to connect.
    pub(super) fn redial_period(&self) -> Duration {
        self.options.retry_period.min(MAX_REDIAL_PERIOD)
    }

    /// Ends the client from below, when its back end can never serve again.
    pub(super) fn shut(&self) {
        self.intents.lock().close();
        self.stop.cancel();
        self.board.close();
    }

    pub(super) fn reading(&self, waiter: &Session) -> Result<Reading<'_>> {
        Ok(Reading { client: self, _turn: self.reading.take(&(), waiter)? })
    }

    /// Has the entries that `which` picks written again at once, along with whatever else is due.
    pub(super) fn rewrite(&self, which: impl Fn(&ServiceUrl) -> bool) {
        self.intents.lock().make_due(which);
        self.request(|chores| chores.retry_now = true);
    }

    pub(super) fn request(&self, ask: impl FnOnce(&mut Chores)) {
        let mut chores = self.chores.lock();
        let was_idle = *chores == Chores::default();
        ask(&mut chores);
        if was_idle && *chores != Chores::default() {
            // The alarm is never closed.
            drop(self.alarm.send(()));
        }
    }

    pub(super) fn take_chores(&self) -> Chores {
        std::mem::take(&mut self.chores.lock())
    }

    /// Brings the cache file up to date, if there is one. A failure costs only the cache, and is retried by its task.
    pub(super) fn save(&self) {
        if let Some(Err(error)) = self.cache.as_ref().map(Cache::save) {
            log::warn!("cannot save the cache file of {}: {error}", self.name);
        }
    }

    /// What the cache has for `scopes`.
    pub(super) fn cached(&self, scopes: &[Scope]) -> Vec<ServiceUrl> {
        self.cache.as_ref().map(|cache| cache.load(scopes)).unwrap_or_default()
    }
}

impl Reading<'_> {
    /// Changes may have been missed, or the watches lost: everything is to be watched and read again.
    pub(super) fn note_gap(&self) {
        self.client.cache.iter().for_each(Cache::keep_all);
        self.client.board.note_gap(self.client.index);
        self.client.request(|chores| chores.retry_now = true);
    }

    pub(super) fn load(&self, scopes: Vec<Scope>, listing: Listing, naming: Naming) {
        self.publish(|board, index| board.load(index, scopes, listing, naming));
    }

    pub(super) fn apply(&self, folders: Listing, changes: Vec<Change>, naming: Naming) {
        if !folders.is_empty() || !changes.is_empty() {
            self.publish(|board, index| board.apply(index, folders, changes, naming));
        }
    }

    fn publish(&self, change: impl FnOnce(&Board, usize)) {
        let change = || change(&self.client.board, self.client.index);
        let Some(cache) = &self.client.cache else { return change() };
        cache.outdate(change);
    }
}
