//! A kernel that keeps its tree in a data directory, or starts from one.

#[cfg(test)]
mod crash_tests;
mod keeper;
#[cfg(test)]
mod sim_disk;

use std::sync::Arc;

use crossbeam_channel::Receiver;
pub(super) use keeper::Keeper;

use super::clock::Now;
use super::engine::{Engine, IN_PROCESS, Terms};
use super::shared::Shared;
use super::timers::Alarm;
use super::{Kernel, KernelOptions};
use crate::model::{Caller, Error, Refusal, Result, SessionId, Zxid};
use crate::session::SessionOptions;
use crate::store::disk::{Disk, RealDisk};
use crate::store::{DataDir, Store};

/// The top of the id of every session that is opened over stored data. ZooKeeper keeps its server's uptime in these
/// bits, and would take 34 years to reach it.
const ID_PREFIX: u64 = 0x00fe << 48;
const ID_COUNTER: u64 = (1 << 48) - 1;

/// # Durability
impl Kernel {
    /// Opens a data directory in ZooKeeper's format, and makes it if there is none.
    ///
    /// A write is acknowledged, and seen by anyone, only once it is synced. In-process sessions from before are closed,
    /// and wire clients have their timeout to come back in. The directory is closed when the kernel and its sessions
    /// have all been dropped. Fails with [`Error::InUse`] if it is open already, and with [`Error::Damaged`], having
    /// changed nothing, if a write may be missing.
    ///
    /// ```
    /// use zookernel::{CreateMode, Kernel};
    ///
    /// # let dir = tempfile::tempdir().unwrap();
    /// let session = Kernel::open(&dir)?.connect()?;
    /// session.create("/config", b"v1", CreateMode::Persistent)?;
    /// drop(session);
    ///
    /// let session = Kernel::open(&dir)?.connect()?;
    /// assert_eq!(session.get("/config")?.0, b"v1");
    /// # Ok::<(), zookernel::Error>(())
    /// ```
    pub fn open(dir: impl Into<DataDir>) -> Result<Self> {
        Self::open_with(dir, KernelOptions::new())
    }

    /// As [`open`](Self::open), with the given options.
    pub fn open_with(dir: impl Into<DataDir>, options: KernelOptions) -> Result<Self> {
        Self::open_on(Arc::new(RealDisk), &dir.into(), options)
    }

    fn open_on(disk: Arc<dyn Disk>, dir: &DataDir, options: KernelOptions) -> Result<Self> {
        let (store, state) = Store::open(dir, disk, options.limits)?;
        let shared = Shared::new(options, state, Some(store.log.clone()));
        let keeper = Some(Keeper::start(store, &shared)?);
        Self { shared, keeper }.take_over()
    }

    /// An in-memory kernel that starts as [`open`](Self::open) would. It changes no file, now or later, and the
    /// directory may be in use.
    pub fn load(dir: impl Into<DataDir>) -> Result<Self> {
        Self::load_with(dir, KernelOptions::new())
    }

    /// As [`load`](Self::load), with the given options.
    pub fn load_with(dir: impl Into<DataDir>, options: KernelOptions) -> Result<Self> {
        let state = dir.into().read_state(options.limits)?;
        Self::of(Shared::new(options, state, None)).take_over()
    }

    fn take_over(self) -> Result<Self> {
        self.shared.control(Engine::take_over).map(|()| self).map_err(Refusal::into_bare_error)
    }

    /// Takes a snapshot now, without waiting for one to be due, and returns its zxid. Other callers carry on.
    pub fn snapshot(&self) -> Result<Zxid> {
        let no_store = || Error::misuse("only a kernel with a data directory can take a snapshot: use Kernel::open");
        self.keeper.as_ref().ok_or_else(no_store)?.snapshot(&self.shared)
    }

    /// Why the kernel refuses every request, if a write to its directory has failed. Opening it again recovers.
    pub fn failure(&self) -> Option<Error> {
        self.keeper.as_ref()?.store.log.failure()
    }

    /// Receives the [`failure`](Self::failure) as soon as there is one, for a supervisor to wait on. It is disconnected
    /// once there can be none: when the directory is closed, or at once for a kernel that has none.
    pub fn failure_receiver(&self) -> Receiver<Error> {
        let (sender, receiver) = crossbeam_channel::bounded(1);
        if let Some(keeper) = &self.keeper {
            keeper.store.log.report_failure_to(sender);
        }
        receiver
    }
}

impl Engine {
    /// Deals with the sessions and perishable nodes that were stored.
    fn take_over(&mut self, now: Now) {
        let mut sessions = self.state.session_timeouts();
        sessions.sort_unstable();
        // Opening a session takes a zxid, so these ids are new even among sessions that have long been closed.
        let counters = sessions.iter().filter(|&&(id, _)| is_ours(id)).map(|(id, _)| id.get() & ID_COUNTER);
        self.next_session = ID_PREFIX | (counters.fold(self.state.zxid(), u64::max) + 1) & ID_COUNTER;
        for (session, timeout) in sessions {
            if timeout.is_zero() || (is_ours(session) && session.get() & IN_PROCESS != 0) {
                self.state.close_session(session, now.wall_ms, &mut self.roster.delivery());
            } else {
                // As a client whose connection has just dropped, so that faults can be aimed at it.
                let caller = Caller { session, identity: SessionOptions::new().identity };
                let client = self.roster.join(caller, Terms { is_abandoned: true, ..Terms::new(timeout, true) });
                self.clients_by_session.insert(session, client);
                self.set_alarm(Alarm::Expire(session), now.elapsed.saturating_add(timeout));
            }
        }
        if self.state.next_reapable_ms().is_some() {
            self.plan_reaping(now.elapsed);
        }
    }
}

fn is_ours(session: SessionId) -> bool {
    session.get() & !(ID_COUNTER | IN_PROCESS) == ID_PREFIX
}
