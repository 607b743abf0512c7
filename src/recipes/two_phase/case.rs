//! Deciding a transaction, which the coordinator and the participants all do alike.

use std::time::Duration;

use super::record::{Decision, Record, Vote};
use crate::recipes::parts::naming::child_of;
use crate::recipes::parts::{Patience, read_all, time_until, unexpected};
use crate::{Data, Error, Result, Session, Stat, Version, ZnodePath};

pub(super) const VOTE_LABEL: &str = "vote-";

/// One transaction's nodes.
#[derive(Debug)]
pub(super) struct Case {
    pub(super) session: Session,
    pub(super) path: ZnodePath,
}

pub(super) enum Standing {
    Decided(Decision),
    /// With the time left until its deadline.
    Open(Duration),
}

impl Case {
    pub(super) fn vote_path(&self, name: &str) -> String {
        child_of(&self.path, &[VOTE_LABEL, name])
    }

    /// Each voter tries to decide after voting, and the last sees every vote. If that one dies first, the others
    /// decide at the deadline. So only the decision needs a watch.
    pub(super) fn await_decision(&self, patience: &Patience) -> Result<Decision> {
        let watcher = patience.session().watcher();
        loop {
            match patience.retry(|session| self.decide(session, || watcher.get(&self.path)))? {
                Standing::Decided(decision) => return Ok(decision),
                Standing::Open(left) => drop(patience.wait_at_most(&watcher, left)?),
            }
        }
    }

    /// Makes the decision if the votes or the deadline call for one. `read` gets the transaction's node.
    pub(super) fn decide(&self, session: &Session, read: impl Fn() -> Result<(Data, Stat)>) -> Result<Standing> {
        loop {
            let (data, stat) = read()?;
            let record = self.parse(&data, &stat)?;
            if let Some(decision) = record.decision {
                return Ok(Standing::Decided(decision));
            }
            let paths: Vec<_> = record.names.split('/').map(|name| self.vote_path(name)).collect();
            let nodes = read_all(session, &paths)?;
            // A vote that someone has deleted or edited counts against.
            let votes = || nodes.iter().map(|node| node.as_ref().map_or(Some(Vote::No), vote_in));
            let left = time_until(session, record.deadline_ms);
            let decision = if votes().all(|vote| vote == Some(Vote::Yes)) {
                Decision::Commit
            } else if left.is_zero() || votes().any(|vote| vote == Some(Vote::No)) {
                Decision::Abort
            } else {
                return Ok(Standing::Open(left));
            };
            if self.write(session, record, decision)? {
                return Ok(Standing::Decided(decision));
            }
        }
    }

    pub(super) fn abort(&self, session: &Session) -> Result<Decision> {
        loop {
            let (data, stat) = session.get(&self.path)?;
            let record = self.parse(&data, &stat)?;
            match record.decision {
                Some(decision) => return Ok(decision),
                None if self.write(session, record, Decision::Abort)? => return Ok(Decision::Abort),
                None => {}
            }
        }
    }

    /// Returns false if another has decided first. It is a set, which cannot bring back what has been cleaned up.
    fn write(&self, session: &Session, record: Record<'_>, decision: Decision) -> Result<bool> {
        match session.set(&self.path, &Record { decision: Some(decision), ..record }.encode(), Version(0)) {
            Err(Error::BadVersion { .. }) => Ok(false),
            written => written.map(|_| true),
        }
    }

    /// The node is written twice at most, so any other version means that someone has edited it.
    pub(super) fn parse<'a>(&self, data: &'a [u8], stat: &Stat) -> Result<Record<'a>> {
        let record = Record::parse(data).filter(|record| stat.version == i32::from(record.decision.is_some()));
        record.ok_or_else(|| unexpected(&self.path, "has been edited, so its outcome cannot be trusted"))
    }

    /// Deletes the node if everyone is done with it. Where this fails, the server reaps it.
    pub(super) fn tidy(&self) {
        drop(self.session.without_waiting().delete(&self.path, Version::ANY));
    }
}

/// The vote in a participant's node, if it has voted.
pub(super) fn vote_in((data, stat): &(Data, Stat)) -> Option<Vote> {
    match stat.version.0 {
        0 => None,
        1 if *data == Vote::Yes.word() => Some(Vote::Yes),
        _ => Some(Vote::No),
    }
}
