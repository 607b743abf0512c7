//! A participant's side of two-phase commit.

use std::sync::Arc;
use std::time::Duration;

use super::case::Case;
use super::inbox::Inbox;
use super::{Ballot, TwoPhase};
use crate::Result;
use crate::recipes::parts::naming::check_name;
use crate::recipes::parts::{Patience, Pool};

/// Finds the transactions that name one participant, and that it has not acknowledged. Keep one for many calls: its
/// first reads every transaction, and from then on it follows them through one recursive watch.
///
/// A transaction that someone has edited fails one call with [`Error::Unexpected`](crate::Error::Unexpected). After
/// that it is passed over under this name, by every participant made from the same [`TwoPhase`].
#[derive(Debug, Clone)]
pub struct Participant {
    site: TwoPhase,
    name: String,
    inboxes: Arc<Pool<Inbox>>,
}

impl Participant {
    pub(super) fn new(site: &TwoPhase, name: &str) -> Self {
        Self { site: site.clone(), name: name.to_owned(), inboxes: Arc::default() }
    }

    /// Its open transactions, oldest first. After a restart these are the ones to settle.
    #[track_caller]
    pub fn open(&self) -> Result<Vec<Ballot>> {
        let patience = Patience::none(&self.site.session);
        self.with_inbox(&patience, |inbox| self.ballots(inbox, &patience).collect())
    }

    /// Its oldest open transaction, waiting for one for as long as the session lives. It is the same one again until
    /// that is acknowledged.
    #[track_caller]
    pub fn recv(&self) -> Result<Ballot> {
        self.oldest(&Patience::endless(&self.site.session))
    }

    /// Its oldest open transaction, if it has one.
    #[track_caller]
    pub fn try_recv(&self) -> Result<Option<Ballot>> {
        Patience::none(&self.site.session).attempt(|patience| self.oldest(patience))
    }

    /// Its oldest open transaction, waiting up to `timeout` for one.
    #[track_caller]
    pub fn recv_timeout(&self, timeout: Duration) -> Result<Option<Ballot>> {
        Patience::limited(&self.site.session, timeout).attempt(|patience| self.oldest(patience))
    }

    fn oldest(&self, patience: &Patience) -> Result<Ballot> {
        self.with_inbox(patience, |inbox| {
            loop {
                if let Some(ballot) = self.ballots(inbox, patience).next() {
                    return ballot;
                }
                inbox.wait(patience)?;
                inbox.catch_up(patience)?;
            }
        })
    }

    /// Lends `work` an inbox that has every transaction begun before the call.
    fn with_inbox<T>(&self, patience: &Patience, work: impl FnOnce(&mut Inbox) -> Result<T>) -> Result<T> {
        check_name("participant", &self.name)?;
        // A server that lags would show what an earlier life has acknowledged.
        patience.retry(|session| session.sync(&self.site.path))?;
        let new_inbox = || Inbox::new(&self.site.session, &self.site.path, &self.name);
        let mut inbox = self.inboxes.take().unwrap_or_else(new_inbox);
        let outcome = inbox.catch_up(patience).and_then(|()| work(&mut inbox));
        self.inboxes.put_back(inbox);
        outcome
    }

    fn ballots(&self, inbox: &Inbox, patience: &Patience) -> impl Iterator<Item = Result<Ballot>> {
        inbox.iter().filter_map(|path| {
            let case = || Case { session: self.site.session.clone(), path: path.clone() };
            patience.retry(|session| Ballot::load(session, case(), &self.name, &self.site.spoiled)).transpose()
        })
    }
}
