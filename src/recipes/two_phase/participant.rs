//! A participant's side of two-phase commit.

use std::time::Duration;

use super::case::{Case, VOTE_LABEL, vote_in};
use super::{Decision, TRANSACTION_LABEL, Vote};
use crate::recipes::parts::naming::check_name;
use crate::recipes::parts::{Patience, if_present, misuse, or_empty, read_all, read_children};
use crate::{Children, Data, Error, Result, Session, Version, ZnodePath};

/// Finds the transactions that name one participant, and that it has not acknowledged.
#[derive(Debug, Clone)]
pub struct Participant {
    session: Session,
    site: ZnodePath,
    name: String,
}

/// A participant's side of one transaction. Dropping it changes nothing: the transaction stays open for it.
#[derive(Debug)]
pub struct Ballot {
    case: Case,
    vote_path: String,
    payload: Data,
    earlier_vote: Option<Vote>,
}

impl Participant {
    pub(super) fn new(session: &Session, site: &ZnodePath, name: &str) -> Self {
        Self { session: session.clone(), site: site.clone(), name: name.to_owned() }
    }

    /// Its open transactions, oldest first. After a restart these are the ones to settle.
    #[track_caller]
    pub fn open(&self) -> Result<Vec<Ballot>> {
        Patience::none(&self.session).retry(|session| {
            session.sync(&self.site)?;
            let children = or_empty(session.children(&self.site))?;
            self.find(session, &children)?.into_iter().filter_map(|case| self.load(session, case).transpose()).collect()
        })
    }

    /// Its oldest open transaction, waiting for one for as long as the session lives. It is the same one again until
    /// that is acknowledged.
    #[track_caller]
    pub fn recv(&self) -> Result<Ballot> {
        self.oldest(&Patience::endless(&self.session))
    }

    /// Its oldest open transaction, if it has one.
    #[track_caller]
    pub fn try_recv(&self) -> Result<Option<Ballot>> {
        Patience::none(&self.session).attempt(|patience| self.oldest(patience))
    }

    /// Its oldest open transaction, waiting up to `timeout` for one.
    #[track_caller]
    pub fn recv_timeout(&self, timeout: Duration) -> Result<Option<Ballot>> {
        Patience::limited(&self.session, timeout).attempt(|patience| self.oldest(patience))
    }

    fn oldest(&self, patience: &Patience) -> Result<Ballot> {
        // A server that lags would show what an earlier life has acknowledged.
        patience.retry(|session| session.sync(&self.site))?;
        let watcher = patience.session().watcher();
        let look = |session: &Session| loop {
            match if_present(watcher.children(&self.site))? {
                Some(children) => {
                    let cases = self.find(session, &children)?;
                    return cases.into_iter().find_map(|case| self.load(session, case).transpose()).transpose();
                }
                None if watcher.exists(&self.site)?.is_none() => return Ok(None),
                None => {}
            }
        };
        loop {
            match patience.retry(look)? {
                Some(ballot) => return Ok(ballot),
                None => drop(patience.wait(&watcher)?),
            }
        }
    }

    /// The transactions that have a node for this participant, oldest first.
    fn find(&self, session: &Session, children: &Children) -> Result<Vec<Case>> {
        check_name("participant", &self.name)?;
        let transactions = children.iter().filter(|name| name.starts_with(TRANSACTION_LABEL));
        let votes: Vec<_> = transactions.map(|name| format!("{name}/{VOTE_LABEL}{}", self.name)).collect();
        let mut own = read_children(session, &self.site, &Vec::from_iter(votes.iter().map(String::as_str)))?;
        own.sort_by_key(|(.., stat)| stat.czxid);
        let names = own.iter().filter_map(|(vote, ..)| Some(vote.split_once('/')?.0));
        Ok(names.map(|name| Case { session: self.session.clone(), path: ZnodePath::join(&self.site, name) }).collect())
    }

    fn load(&self, session: &Session, case: Case) -> Result<Option<Ballot>> {
        let vote_path = case.vote_path(&self.name);
        let [Some((data, stat)), Some(vote)] = &read_all(session, [&*case.path, &vote_path])?[..] else {
            return Ok(None);
        };
        let payload = case.parse(data, stat)?.payload.into();
        Ok(Some(Ballot { case, vote_path, payload, earlier_vote: vote_in(vote) }))
    }
}

impl Ballot {
    /// The transaction's name.
    pub fn id(&self) -> &str {
        self.case.path.name()
    }

    /// What the coordinator put to the vote.
    pub fn payload(&self) -> &Data {
        &self.payload
    }

    /// How this participant had voted when the ballot was read, as it may have before a restart.
    pub fn earlier_vote(&self) -> Option<Vote> {
        self.earlier_vote
    }

    /// Votes, and returns the vote that stands: the first is final. Act only on the
    /// [`outcome`](Self::outcome).
    #[track_caller]
    pub fn vote(&self, vote: Vote) -> Result<Vote> {
        Patience::endless(&self.case.session).retry(|session| {
            let standing = match session.set(&self.vote_path, vote.word().as_bytes(), Version(0)) {
                Err(Error::BadVersion { .. }) => vote_in(&session.get(&self.vote_path)?).unwrap_or(Vote::No),
                written => written.map(|_| vote)?,
            };
            self.case.decide(session, || session.get(&self.case.path))?;
            Ok(standing)
        })
    }

    /// Waits for the decision, which comes by the deadline. It fails with [`Error::NoNode`] if another process has
    /// acknowledged it under the same name, and it has been cleaned up.
    #[track_caller]
    pub fn outcome(&self) -> Result<Decision> {
        self.case.await_decision(&Patience::endless(&self.case.session))
    }

    /// The decision, if it can be made now.
    #[track_caller]
    pub fn try_outcome(&self) -> Result<Option<Decision>> {
        Patience::none(&self.case.session).attempt(|patience| self.case.await_decision(patience))
    }

    /// Waits up to `timeout` for the decision.
    #[track_caller]
    pub fn outcome_timeout(&self, timeout: Duration) -> Result<Option<Decision>> {
        Patience::limited(&self.case.session, timeout).attempt(|patience| self.case.await_decision(patience))
    }

    /// Says that the outcome has been applied, so that this participant never sees the transaction again. It fails
    /// if there is no outcome yet.
    #[track_caller]
    pub fn acknowledge(self) -> Result<()> {
        let patience = Patience::endless(&self.case.session);
        let Some((data, stat)) = patience.retry(|session| if_present(session.get(&self.case.path)))? else {
            return Ok(());
        };
        if self.case.parse(&data, &stat)?.decision.is_none() {
            return Err(misuse(format!("cannot acknowledge {} before it is decided", self.case.path)));
        }
        patience.retry(|session| if_present(session.delete(&self.vote_path, Version::ANY)))?;
        self.case.tidy();
        Ok(())
    }
}
