//! A participant's side of one transaction.

use std::time::Duration;

use super::case::{Case, vote_in};
use super::{Decision, Spoiled, Vote};
use crate::recipes::parts::{Patience, if_present, misuse, read_all, unexpected};
use crate::{Data, Error, Result, Session, Version};

/// A participant's side of one transaction. Dropping it changes nothing: the transaction stays open for it.
#[derive(Debug)]
pub struct Ballot {
    case: Case,
    vote_path: String,
    payload: Data,
    earlier_vote: Option<Vote>,
    spoiled: Spoiled,
}

impl Ballot {
    /// Returns `None` if the transaction is not open for `name`, or has been reported as spoiled.
    pub(super) fn load(session: &Session, case: Case, name: &str, spoiled: &Spoiled) -> Result<Option<Self>> {
        let vote_path = case.vote_path(name);
        if spoiled.lock().contains(&vote_path) {
            return Ok(None);
        }
        let [Some((data, stat)), Some(vote)] = &read_all(session, [&*case.path, &vote_path])?[..] else {
            return Ok(None);
        };
        let record = case.parse(data, stat).inspect_err(|_| spoiled.lock().extend([vote_path.clone()]))?;
        let (payload, earlier_vote) = (record.payload.into(), vote_in(vote));
        Ok(Some(Self { case, vote_path, payload, earlier_vote, spoiled: spoiled.clone() }))
    }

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
        match patience.retry(|session| if_present(session.delete(&self.vote_path, Version::ANY))) {
            Err(Error::NotEmpty { path }) => {
                self.spoiled.lock().insert(self.vote_path);
                Err(unexpected(&path, "cannot be acknowledged: it has a child"))
            }
            deleted => deleted.map(|_| self.case.tidy()),
        }
    }
}
