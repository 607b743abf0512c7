//! Two-phase commit that no death can block.
//!
//! **Layout.** One multi creates a transaction: the container `<path>/tx-<hex>`, which holds its state, deadline,
//! participants and payload; a persistent child `vote-<name>` for each participant; and the ephemeral child
//! `coordinator`. A vote is a set of that child. The decision is a versioned set of the container, which anyone may
//! make who sees all vote yes, one vote no, or the deadline pass. Acknowledging deletes the child, and the container
//! goes with the last.
//!
//! **Guarantee.** Everyone learns the same decision, and it is to commit only if every participant voted for that.
//! Nobody waits past the deadline for one who has died, the coordinator included. A transaction stays until each
//! participant has acknowledged it, so one that restarts finds it under its name. Nothing creates its nodes a second
//! time, so a slow participant cannot bring it back. One that someone has edited is reported once and passed over.
//!
//! **Connection loss.** Every step is safe to repeat, and is repeated after a lost reply. Votes and decisions outlive
//! sessions. A coordinator that must learn the outcome even after a restart names itself as a participant.
//!
//! ```
//! use std::time::Duration;
//! use zookernel::Kernel;
//! use zookernel::recipes::{Decision, TwoPhase, Vote};
//!
//! let site = TwoPhase::new(&Kernel::new().connect()?, "/transfers");
//! let transaction = site.begin(&["bank-a", "bank-b"], b"move 10", Duration::from_secs(5))?;
//!
//! let ballots = [site.participant("bank-a").recv()?, site.participant("bank-b").recv()?];
//! for ballot in &ballots {
//!     assert_eq!(ballot.payload(), b"move 10");
//!     ballot.vote(Vote::Yes)?; // Once the work is prepared, and will survive a restart.
//! }
//! for ballot in ballots {
//!     assert_eq!(ballot.outcome()?, Decision::Commit);
//!     ballot.acknowledge()?; // Once the outcome has been applied.
//! }
//! assert_eq!(transaction.outcome()?, Decision::Commit);
//! # Ok::<(), zookernel::Error>(())
//! ```

mod ballot;
mod case;
mod inbox;
mod participant;
mod record;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

pub use ballot::Ballot;
pub use participant::Participant;
pub use record::{Decision, Vote};

use super::parts::naming::{check_name, child_of, unique_child};
use super::parts::{Patience, epoch_ms, misuse};
use crate::{CreateMode, Error, Op, Result, Session, ZnodePath};
use case::Case;
use record::Record;

const TRANSACTION_LABEL: &str = "tx-";

/// A place where transactions are decided. See the [module](self) for its layout and guarantee.
#[derive(Debug, Clone)]
pub struct TwoPhase {
    session: Session,
    path: ZnodePath,
    spoiled: Spoiled,
}

/// The paths of votes that cannot be settled. Each has been reported, and must not hold up those behind it.
type Spoiled = Arc<Mutex<BTreeSet<String>>>;

/// The coordinator's side of a transaction, which is not cleaned up while this and its session last. Dropping it
/// leaves the participants to finish by themselves.
#[derive(Debug)]
pub struct Transaction {
    case: Case,
}

impl TwoPhase {
    /// The transactions below `path`. Nothing is sent until it is used.
    pub fn new(session: &Session, path: &str) -> Self {
        Self { session: session.clone(), path: path.into(), spoiled: Spoiled::default() }
    }

    /// Puts `payload` to the vote of `participants`. It is aborted unless all have voted to commit by the time that
    /// someone's wall clock says that `timeout` has passed.
    ///
    /// [`Error::ConnectionLoss`] means that it may or may not have begun.
    #[track_caller]
    pub fn begin(&self, participants: &[&str], payload: &[u8], timeout: Duration) -> Result<Transaction> {
        let mut names = participants.to_vec();
        names.sort_unstable();
        names.dedup();
        names.iter().try_for_each(|name| check_name("participant", name))?;
        if names.is_empty() {
            return Err(misuse("a transaction needs at least one participant"));
        }
        let record =
            Record { decision: None, deadline_ms: epoch_ms(&self.session, timeout), names: &names.join("/"), payload };
        let path = unique_child(&self.session, &self.path, TRANSACTION_LABEL).as_str().into();
        let transaction = Transaction { case: Case { session: self.session.clone(), path } };
        let case = &transaction.case;
        let mut ops = vec![Op::create(&*case.path, record.encode(), CreateMode::Container)];
        ops.extend(names.iter().map(|name| Op::create(case.vote_path(name), b"", CreateMode::Persistent)));
        ops.push(Op::create(transaction.coordinator_path(), b"", CreateMode::Ephemeral));
        self.create(&ops, &Patience::prompt(&self.session))?;
        drop(ops);
        Ok(transaction)
    }

    /// The side of the participant called `name`. A process that restarts uses the same name again.
    pub fn participant(&self, name: &str) -> Participant {
        Participant::new(self, name)
    }

    /// The coordinator's node keeps the first attempt from being cleaned up, so a second cannot succeed as well.
    fn create(&self, ops: &[Op<'_>], patience: &Patience) -> Result<()> {
        let attempt = |session: &Session| loop {
            match session.multi(ops).map_err(|error| error.cause().clone()) {
                Err(Error::NoParent { .. }) => session.ensure_path(&self.path, CreateMode::Persistent)?,
                Ok(_) | Err(Error::NodeExists { .. }) => return Ok(()),
                Err(error) => return Err(error),
            }
        };
        match attempt(patience.session()) {
            Err(unknown @ Error::ConnectionLoss { .. }) => patience.in_doubt().retry(attempt).or(Err(unknown)),
            outcome => outcome,
        }
    }
}

impl Transaction {
    /// Its name, which participants see too.
    pub fn id(&self) -> &str {
        self.case.path.name()
    }

    /// Waits for the decision, which comes by the deadline.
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

    /// Aborts it unless it has been decided already, and returns the decision that stands.
    #[track_caller]
    pub fn abort(&self) -> Result<Decision> {
        Patience::none(&self.case.session).retry(|session| self.case.abort(session))
    }

    fn coordinator_path(&self) -> String {
        child_of(&self.case.path, &["coordinator"])
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        // If an ACL refuses the delete, the node goes with the session.
        drop(self.case.session.delete_eventually(&self.coordinator_path()));
        self.case.tidy();
    }
}
