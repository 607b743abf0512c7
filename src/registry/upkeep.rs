//! The one background task of a registry that retries, recovers and renews, however much there is to do.

use std::time::Duration;

use super::ServiceUrl;
use super::intents::Wish;
use super::member::Member;
use super::store::Restored;
use crate::{Result, Session};

/// How many entries are written in one go. A call for one of them waits that long.
const BATCH: usize = 256;

impl Member {
    pub(super) fn start_upkeep(&self) -> Result<()> {
        let (member, client) = (self.clone(), self.client.clone());
        if client.cache.is_some() {
            self.client.spawn("registry-cache", move |task| {
                let (name, period) = (&client.name, client.options.retry_period);
                client.cache.iter().for_each(|cache| drop(cache.keep_saved(&task, name, period)));
            })?;
        }
        // It ends when a wait is cancelled.
        self.client.spawn("registry-upkeep", move |session| drop(member.keep_up(&session)))
    }

    fn keep_up(&self, session: &Session) -> Result<()> {
        let client = &self.client;
        let mut retry_at = None::<Duration>;
        while !client.stop.is_cancelled() {
            match retry_at {
                Some(time) => drop(client.alarm.recv_timeout(session, time.saturating_sub(session.now()))?),
                None => client.alarm.recv(session)?,
            }
            let (chores, now) = (client.take_chores(), session.now());
            for scope in chores.unwatch {
                let _reading = client.reading(session)?;
                if !client.board.is_followed(&scope) {
                    self.store.unwatch(&scope);
                }
            }
            retry_at = retry_at.or(chores.retry_later.then_some(now.saturating_add(client.options.retry_period)));
            if retry_at.take_if(|time| *time <= now || chores.retry_now).is_some() || chores.retry_now {
                // Both are tried, so that one entry that cannot be written holds up nothing else.
                let (written, loaded) = (self.write_due(session), self.load_stale(session));
                if let Err(error) = written.and(loaded) {
                    log::warn!("will retry {} in {:?}: {error}", client.name, client.options.retry_period);
                    retry_at = Some(session.now().saturating_add(client.options.retry_period));
                }
            }
        }
        Ok(())
    }

    /// All at once, or failing that one by one, so that a scope that cannot be read holds up no other.
    fn load_stale(&self, session: &Session) -> Result<()> {
        self.load(None, session).inspect_err(|_| {
            let stale = self.client.board.stale(self.client.index, None);
            for scope in stale.chunks(1).take_while(|_| stale.len() > 1 && self.store.is_reachable()) {
                drop(self.load(Some(scope), session));
            }
        })
    }

    fn write_due(&self, session: &Session) -> Result<()> {
        let due = self.client.intents.lock().due();
        let mut outcome = Ok(());
        for batch in due.chunks(BATCH) {
            outcome = outcome.and(self.write_batch(batch, session));
            if outcome.is_err() && !self.store.is_reachable() {
                break;
            }
        }
        outcome
    }

    fn write_batch(&self, urls: &[ServiceUrl], session: &Session) -> Result<()> {
        let client = &self.client;
        let _turns = urls.iter().map(|url| client.writing.take(url, session)).collect::<Result<Vec<_>>>()?;
        let (mut present, mut outcome) = (Vec::new(), Ok(()));
        for url in urls {
            if outcome.is_err() && !self.store.is_reachable() {
                break;
            }
            let wish = client.intents.lock().begin(url);
            match wish {
                Some(Wish::Present { since, .. }) => present.push((url.clone(), since)),
                Some(Wish::Absent(removal)) => outcome = outcome.and(self.record(url, self.store.remove(url, removal))),
                None => {}
            }
        }
        for ((url, since), restored) in present.iter().zip(self.store.restore(&present)) {
            if restored == Ok(Restored::Withdrawn) {
                log::warn!("another client has unregistered {url:?} from {}", client.name);
                client.intents.lock().withdraw(url, *since);
            }
            outcome = outcome.and(self.record(url, restored.map(drop)));
        }
        outcome
    }
}
