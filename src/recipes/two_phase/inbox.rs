//! A participant's own index of the transactions that are open for it.

use std::collections::BTreeMap;

use super::TRANSACTION_LABEL;
use super::case::VOTE_LABEL;
use crate::recipes::parts::{Patience, or_empty, read_children};
use crate::{Event, EventKind, Result, Session, Watcher, ZnodePath};

/// Kept right by events, so that the cost of a transaction does not grow with those that wait for others.
#[derive(Debug)]
pub(super) struct Inbox {
    site: ZnodePath,
    /// How the path of each of its votes ends.
    suffix: String,
    watcher: Watcher,
    is_watching: bool,
    is_listed: bool,
    /// Each transaction by its place, oldest first, and the other way round.
    by_place: BTreeMap<u64, ZnodePath>,
    places: BTreeMap<ZnodePath, u64>,
}

impl Inbox {
    pub(super) fn new(session: &Session, site: &ZnodePath, name: &str) -> Self {
        Self {
            site: site.clone(),
            suffix: format!("/{VOTE_LABEL}{name}"),
            watcher: session.watcher(),
            is_watching: false,
            is_listed: false,
            by_place: BTreeMap::new(),
            places: BTreeMap::new(),
        }
    }

    /// The transactions' paths, oldest first.
    pub(super) fn iter(&self) -> impl Iterator<Item = &ZnodePath> {
        self.by_place.values()
    }

    /// Takes in every change that the session has heard of.
    pub(super) fn catch_up(&mut self, patience: &Patience) -> Result<()> {
        self.watcher.wait_as(patience.session());
        if !self.is_watching {
            patience.retry(|_| self.watcher.watch_recursive(&self.site))?;
            self.is_watching = true;
        }
        while let Some(event) = self.watcher.try_recv()? {
            self.note(&event);
        }
        if !self.is_listed {
            patience.retry(|session| self.list(session))?;
        }
        Ok(())
    }

    /// Waits for an event after [`catch_up`](Self::catch_up).
    pub(super) fn wait(&mut self, patience: &Patience) -> Result<()> {
        let event = patience.wait(&self.watcher)?;
        self.note(&event);
        Ok(())
    }

    fn list(&mut self, session: &Session) -> Result<()> {
        let children = or_empty(session.children(&self.site))?;
        let transactions = children.iter().filter(|name| name.starts_with(TRANSACTION_LABEL));
        let votes: Vec<_> = transactions.map(|name| [name, &self.suffix].concat()).collect();
        let mut own = read_children(session, &self.site, &Vec::from_iter(votes.iter().map(String::as_str)))?;
        own.sort_by_key(|(.., stat)| stat.czxid);
        (self.by_place, self.places, self.is_listed) = (BTreeMap::new(), BTreeMap::new(), true);
        for (vote, ..) in own {
            self.insert(ZnodePath::join(&self.site, &vote[..vote.len() - self.suffix.len()]));
        }
        Ok(())
    }

    fn note(&mut self, Event { kind, path, .. }: &Event) {
        if matches!(kind, EventKind::Reconnected | EventKind::Overflow) {
            self.is_listed = false;
        }
        let Some(transaction) = path.strip_suffix(&self.suffix).map(ZnodePath::from) else { return };
        if transaction.parent() != Some(&self.site) || !transaction.name().starts_with(TRANSACTION_LABEL) {
            return;
        }
        match kind {
            EventKind::Created => self.insert(transaction),
            EventKind::Deleted => drop(self.places.remove(&transaction).map(|place| self.by_place.remove(&place))),
            _ => {}
        }
    }

    /// Events come in commit order, so one that was not listed is the newest.
    fn insert(&mut self, transaction: ZnodePath) {
        let next = self.by_place.last_key_value().map_or(0, |(last, _)| last + 1);
        let place = *self.places.entry(transaction.clone()).or_insert(next);
        self.by_place.insert(place, transaction);
    }
}
