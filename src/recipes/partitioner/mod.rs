//! Sharing a fixed set of partitions among whoever is there to work on them.
//!
//! **Layout.** A member is an ephemeral `<path>/party/_c_<uuid>-member-<seq>` that holds a digest of the partitions'
//! names. Each works out the same plan from the list of members, and takes the [mutex](super::lock)
//! `<path>/locks/<partition>` for each share that the plan gives it.
//!
//! **Guarantee.** At most one live session holds a partition, and each grant has a greater
//! [fencing token](Guard::token) than the last. Once membership is steady every partition is held, and the members'
//! counts differ by at most one. A join moves shares only to the newcomer. A share is given up only after its holder
//! has been told and has called again. A member that names other partitions than the eldest gets
//! [`Error::Unexpected`](crate::Error::Unexpected).
//!
//! **Connection loss.** A member that is cut off is told so, and should pause its work. If its session expires it
//! loses every share, and joins again in a successor session.
//!
//! It has no task of its own: a member that stops calling keeps its shares and takes no new ones.
//!
//! ```
//! use zookernel::Kernel;
//! use zookernel::recipes::{Partitioner, ShareEvent};
//!
//! let kernel = Kernel::new();
//! let mut a = Partitioner::new(&kernel.connect()?, "/shards", ["east", "west"]);
//! while a.try_recv()?.is_some() {}
//! assert_eq!(a.shares().count(), 2);
//!
//! let mut b = Partitioner::new(&kernel.connect()?, "/shards", ["east", "west"]);
//! assert_eq!(b.try_recv()?, None);
//! assert_eq!(a.recv()?, ShareEvent::Revoked { partition: "west".into() });
//! a.try_recv()?; // Having stopped work on it, `a` lets it go.
//! assert!(matches!(b.recv()?, ShareEvent::Gained { partition, .. } if partition == "west"));
//! # Ok::<(), zookernel::Error>(())
//! ```

mod plan;
mod seat;

use std::time::Duration;

use super::parts::{Patience, Vigil, unless_cut_off};
use super::{Guard, Lineage};
use crate::Result;
use seat::Seat;

/// One member's part in sharing out partitions. Dropping it leaves. See the [module](self) for its guarantee.
#[derive(Debug)]
pub struct Partitioner {
    seat: Seat,
    vigil: Vigil,
}

/// A change in what a member may work on.
#[derive(Debug, Clone, PartialEq, Eq)]
#[allow(missing_docs, reason = "each variant's text covers its fields")]
pub enum ShareEvent {
    /// The partition is this member's, with this fencing token.
    Gained { partition: String, token: u64 },
    /// The partition is due to another. Stop work on it: the next call gives it up.
    Revoked { partition: String },
    /// The partition has been taken away, and another may have it already.
    Lost { partition: String },
    /// The session is cut off, so every share is in doubt.
    Suspended,
    /// The session is connected again. Any share not reported lost by now is still held.
    Resumed,
}

impl Partitioner {
    /// A member of the partitioner at `path`. The order of `partitions` does not matter. It joins at its first call.
    pub fn new(
        lineage: impl Into<Lineage>,
        path: &str,
        partitions: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        let seat = Seat::new(path, partitions.into_iter().map(Into::into).collect());
        Self { seat, vigil: Vigil::new(lineage.into()) }
    }

    /// Waits for the next change.
    #[track_caller]
    pub fn recv(&mut self) -> Result<ShareEvent> {
        self.next(&Patience::endless(&self.vigil.view()))
    }

    /// The next change, if there is one now.
    #[track_caller]
    pub fn try_recv(&mut self) -> Result<Option<ShareEvent>> {
        unless_cut_off(self.next(&Patience::hasty(&self.vigil.view())))
    }

    /// Waits up to `timeout` for the next change.
    #[track_caller]
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<Option<ShareEvent>> {
        Patience::limited(&self.vigil.view(), timeout).attempt(|patience| self.next(patience))
    }

    /// The partitions that it has gained and not given up or lost, sorted, each with the grant to fence work with.
    pub fn shares(&self) -> impl Iterator<Item = (&str, &Guard)> {
        self.seat.shares.iter().map(|(partition, guard)| (&**partition, guard))
    }

    /// The grant of one partition, if it is among its [shares](Self::shares).
    pub fn share(&self, partition: &str) -> Option<&Guard> {
        self.seat.shares.get(partition)
    }

    fn next(&mut self, patience: &Patience) -> Result<ShareEvent> {
        if let Some(event) = self.seat.settle() {
            return Ok(event);
        }
        let lineage = self.vigil.lineage().clone();
        self.vigil.run(patience, |watcher, patience, is_new| self.seat.next(&lineage, watcher, patience, is_new))
    }
}
