//! What the holder of a lock or a leadership has.

use std::time::Duration;

use super::parts::{Patience, baton_path};
use crate::{CreateMode, Created, Data, Error, EventKind, Op, Result, Session, Stat, Version, ZnodePath};

/// A grant, held until this is released or dropped or its session ends.
///
/// No check can cover a pause: a holder can learn that it holds the grant, stall for longer than its session timeout,
/// and then act. So tie each write to the grant with [`check`](Self::check), or pass [`token`](Self::token) to whatever
/// the grant protects and have that refuse lower tokens.
///
/// ```
/// use zookernel::recipes::{GrantStatus, Lock};
/// use zookernel::{CreateMode, Error, Kernel, Op, Version};
///
/// let session = Kernel::new().connect()?;
/// let guard = Lock::new(&session, "/lock").acquire()?;
/// session.multi(&[guard.check(), Op::create("/result", b"1", CreateMode::Persistent)])?;
///
/// session.delete(guard.path(), Version::ANY)?; // An operator breaks the lock.
/// assert_eq!(guard.status(), GrantStatus::Lost);
/// let late = session.multi(&[guard.check(), Op::set("/result", b"2", Version::ANY)]);
/// assert!(matches!(late, Err(Error::GrantLost { .. })));
/// # Ok::<(), zookernel::Error>(())
/// ```
#[derive(Debug)]
#[must_use = "dropping a guard gives up the grant"]
pub struct Guard {
    session: Session,
    path: ZnodePath,
    token: u64,
    parting: Parting,
}

/// What is left to do when a grant is given up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Parting {
    Delete,
    /// Also tells the next in a long line that all before it have gone.
    PassBaton,
    Nothing,
}

/// One who holds or waits for a lock or a leadership.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Contender {
    /// The id that it gave.
    pub id: Data,
    /// The [fencing token](Guard::token) that it has or will have.
    pub token: u64,
}

impl Contender {
    pub(super) fn new((id, stat): (Data, Stat)) -> Self {
        Self { id, token: stat.czxid }
    }
}

/// What a holder can tell of its grant.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum GrantStatus {
    /// The session is connected and its node is there.
    Held,
    /// The session is cut off, and may have expired. Stop work until the grant is held again.
    InDoubt,
    /// The session has ended or its node was deleted. This is final.
    Lost,
}

impl Guard {
    pub(super) fn new(session: &Session, node: Created) -> Self {
        Self { session: session.clone(), path: node.path, token: node.stat.czxid, parting: Parting::Delete }
    }

    pub(super) fn pass_baton_on_release(&mut self) {
        self.parting = Parting::PassBaton;
    }

    /// For a node that has been deleted some other way.
    pub(super) fn disarm(&mut self) {
        self.parting = Parting::Nothing;
    }

    pub(super) fn session(&self) -> &Session {
        &self.session
    }

    /// The fencing token: the `czxid` of the holder's node. Each later holder of the same lock has a greater one,
    /// even if the lock's parent was deleted and made again.
    pub fn token(&self) -> u64 {
        self.token
    }

    /// The holder's node.
    pub fn path(&self) -> &ZnodePath {
        &self.path
    }

    /// An operation that fails a multi with [`Error::GrantLost`] unless the grant is held when it commits.
    pub fn check(&self) -> Op<'_> {
        Op::check_grant(&self.path)
    }

    /// Asks the server whether the grant is still held. It does not wait for a connection.
    #[track_caller]
    pub fn status(&self) -> GrantStatus {
        self.judge(&self.session.without_waiting().exists(&self.path))
    }

    fn judge(&self, node: &Result<Option<Stat>>) -> GrantStatus {
        match node {
            Ok(Some(stat)) if stat.czxid == self.token => GrantStatus::Held,
            Ok(_) => GrantStatus::Lost,
            // Only a node that is there has an ACL to refuse with.
            Err(Error::NoAuth { .. }) => GrantStatus::Held,
            Err(error) if error.is_session_ended() => GrantStatus::Lost,
            Err(_) => GrantStatus::InDoubt,
        }
    }

    /// Blocks while the status is `seen`, and returns the new one. A disconnect that is over by the time this wakes
    /// is still reported as [`InDoubt`](GrantStatus::InDoubt). [`Lost`](GrantStatus::Lost) is returned at once.
    #[track_caller]
    pub fn wait_for_change(&self, seen: GrantStatus) -> Result<GrantStatus> {
        self.watch(&self.session.at_caller(), seen)
    }

    /// As [`wait_for_change`](Self::wait_for_change), but `None` if there is none within `timeout`.
    #[track_caller]
    pub fn wait_for_change_timeout(&self, seen: GrantStatus, timeout: Duration) -> Result<Option<GrantStatus>> {
        Patience::limited(&self.session, timeout).attempt(|patience| self.watch(patience.session(), seen))
    }

    fn watch(&self, session: &Session, seen: GrantStatus) -> Result<GrantStatus> {
        let (mut watcher, hasty) = (session.watcher(), session.without_waiting());
        loop {
            // A read that waited for the connection would hold back the news that it is down.
            watcher.wait_as(&hasty);
            let status = self.judge(&watcher.exists(&self.path));
            if status != seen || status == GrantStatus::Lost {
                return Ok(status);
            }
            watcher.wait_as(session);
            if watcher.recv()?.kind == EventKind::Disconnected && seen == GrantStatus::Held {
                return Ok(GrantStatus::InDoubt);
            }
        }
    }

    /// Gives up the grant. It fails if the grant turns out to have been lost already, so that work done under it
    /// may have overlapped with another holder's. If the session is cut off this returns at once, and the session
    /// deletes the node on reconnecting.
    #[track_caller]
    pub fn release(mut self) -> Result<()> {
        self.part()
    }

    /// [`release`](Self::release), as a leader would put it.
    #[track_caller]
    pub fn resign(self) -> Result<()> {
        self.release()
    }

    #[track_caller]
    fn part(&mut self) -> Result<()> {
        let parting = std::mem::replace(&mut self.parting, Parting::Nothing);
        if parting == Parting::Nothing {
            return Ok(());
        }
        let session = self.session.without_waiting();
        let passed = if parting == Parting::PassBaton { self.pass_baton(&session) } else { None };
        let outcome = match passed {
            Some(outcome) => outcome,
            None => session.delete(&self.path, Version::ANY),
        };
        match outcome {
            Err(Error::NoNode { path }) => Err(Error::GrantLost { path }),
            Err(error) if error.is_connection_lost() => session.delete_eventually(&self.path),
            outcome => outcome,
        }
    }

    /// Returns `None` if it was refused, so that a plain delete is worth trying.
    #[track_caller]
    fn pass_baton(&self, session: &Session) -> Option<Result<()>> {
        let baton = baton_path(&self.path);
        let flash = Op::create(&*baton, b"", CreateMode::Ephemeral);
        match session.multi(&[flash, Op::delete(&*baton, Version::ANY), Op::delete(&self.path, Version::ANY)]) {
            Err(Error::Multi { .. } | Error::InvalidPath { .. }) => None,
            outcome => Some(outcome.map(drop)),
        }
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        // If an ACL refuses the delete, the node goes with the session.
        drop(self.part());
    }
}
