//! An ephemeral node that is kept present across sessions.
//!
//! **Layout.** One ephemeral node at the given path. Missing parents are made persistent.
//!
//! **Guarantee.** Until it is dropped, the node is made again whenever it goes and its data is put back whenever it
//! is edited. A node that someone else made is never taken for it, changed or deleted, even one from an earlier
//! session of the same process: it waits for that to go. A view's cancellation or deadline ends only the wait to make
//! it at first.
//!
//! **Connection loss.** The node stays for as long as its session does. After expiry a background task makes it
//! again in a successor session, so others may see it missing for a while.
//!
//! ```
//! use zookernel::recipes::{KeptNode, Subscription};
//! use zookernel::Kernel;
//!
//! let kernel = Kernel::new();
//! let (worker, monitor) = (kernel.connect()?, kernel.connect()?);
//! let node = KeptNode::create(&worker, "/workers/a", b"10.0.0.7")?;
//!
//! kernel.expire(worker.id())?;
//! let mut is_there = Subscription::new(&monitor, |watcher| Ok(watcher.exists("/workers/a")?.is_some()));
//! while !is_there.recv()? {}
//! assert_eq!(monitor.get(node.path())?.0, b"10.0.0.7");
//! # Ok::<(), zookernel::Error>(())
//! ```

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::Lineage;
use super::parts::{Patience, Vigil, if_present, unexpected};
use crate::{Cancel, CreateMode, Data, Error, Op, Result, Session, SessionState, Stat, Watcher, ZnodePath, Zxid};

/// A node that is kept present until this is dropped. See the [module](self) for its guarantee.
#[derive(Debug)]
#[must_use = "dropping this deletes the node"]
pub struct KeptNode {
    shared: Arc<Shared>,
    lineage: Lineage,
}

#[derive(Debug)]
struct Shared {
    path: ZnodePath,
    stop: Cancel,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    data: Data,
    stake: Option<Stake>,
    failure: Option<Error>,
}

/// A node that has been made, or may have been.
#[derive(Debug, Clone)]
struct Stake {
    session: Session,
    /// `None` until the create is known to have gone through.
    czxid: Option<Zxid>,
}

/// The side that does the work: first in the caller, then in the background.
struct Keeper {
    shared: Arc<Shared>,
    vigil: Vigil,
}

impl KeptNode {
    /// Makes the node, waiting for as long as another's is in the way.
    #[track_caller]
    pub fn create(lineage: impl Into<Lineage>, path: &str, data: &[u8]) -> Result<Self> {
        let lineage = lineage.into();
        Self::launch(Some(&Patience::endless(&lineage.latest())), lineage, path, data)
    }

    /// Makes the node if no other is in the way.
    #[track_caller]
    pub fn try_create(lineage: impl Into<Lineage>, path: &str, data: &[u8]) -> Result<Option<Self>> {
        let lineage = lineage.into();
        Patience::none(&lineage.latest()).attempt(|patience| Self::launch(Some(patience), lineage, path, data))
    }

    /// Makes the node, waiting up to `timeout` for another's to go.
    #[track_caller]
    pub fn create_timeout(
        lineage: impl Into<Lineage>,
        path: &str,
        data: &[u8],
        timeout: Duration,
    ) -> Result<Option<Self>> {
        let lineage = lineage.into();
        Patience::limited(&lineage.latest(), timeout)
            .attempt(|patience| Self::launch(Some(patience), lineage, path, data))
    }

    /// Returns at once, and makes the node in the background as soon as it can. It fails if the path is invalid or the
    /// data too large, since no later try could succeed.
    pub fn start(lineage: impl Into<Lineage>, path: &str, data: &[u8]) -> Result<Self> {
        Self::launch(None, lineage.into(), path, data)
    }

    pub(super) fn launch(patience: Option<&Patience>, lineage: Lineage, path: &str, data: &[u8]) -> Result<Self> {
        validate(&lineage, path, data)?;
        let state = Mutex::new(State { data: data.into(), stake: None, failure: None });
        let shared = Arc::new(Shared { path: path.into(), stop: Cancel::new(), state });
        let mut keeper = Keeper { shared: shared.clone(), vigil: Vigil::new(lineage.weak()) };
        if let Some(patience) = patience {
            keeper.vigil.run(patience, |watcher, patience, _| shared.establish(watcher, patience))?;
        }
        let is_established = patience.is_some();
        lineage.latest().detached().spawn("kept node", move |session| keeper.keep(&session, is_established))?;
        Ok(Self { shared, lineage })
    }

    /// The node's path.
    pub fn path(&self) -> &ZnodePath {
        &self.shared.path
    }

    /// The lineage whose present session owns the node.
    pub fn lineage(&self) -> &Lineage {
        &self.lineage
    }

    /// Whether the node was there when last heard of, and its session is connected.
    pub fn is_present(&self) -> bool {
        let stake = self.shared.state.lock().stake.clone();
        stake.is_some_and(|stake| stake.czxid.is_some() && stake.session.state() == SessionState::Connected)
    }

    /// What keeps the background task from making the node or putting its data back, if anything does. It tries
    /// again every second.
    pub fn failure(&self) -> Option<Error> {
        self.shared.state.lock().failure.clone()
    }

    /// Changes the data that the node is kept with. It is written now if the node is present, and otherwise as soon
    /// as it is.
    #[track_caller]
    pub fn set_data(&self, data: &[u8]) -> Result<()> {
        validate(&self.lineage, self.path(), data)?;
        let mut state = self.shared.state.lock();
        let (former, stake) = (std::mem::replace(&mut state.data, data.into()), state.stake.clone());
        drop(state);
        let Some(Stake { session, czxid: Some(czxid) }) = stake else { return Ok(()) };
        let (session, path) = (session.at_caller().without_waiting(), self.path());
        loop {
            let written = session.exists(path).and_then(|stat| match stat {
                Some(stat) if stat.czxid == czxid => session.set(path, data, stat.version).map(drop),
                _ => Ok(()),
            });
            match written {
                Err(Error::BadVersion { .. }) => {}
                // The task hears of each of these, and takes it from there.
                Ok(()) | Err(Error::NoNode { .. } | Error::SessionExpired { .. }) => return Ok(()),
                Err(error) if error.is_connection_lost() => return Ok(()),
                Err(error) => {
                    self.shared.state.lock().data = former;
                    return Err(error);
                }
            }
        }
    }
}

/// Refuses at once what the task would otherwise try for ever.
fn validate(lineage: &Lineage, path: &str, data: &[u8]) -> Result<()> {
    lineage.latest().validate(&Op::create(path, data, CreateMode::Ephemeral))
}

impl Drop for KeptNode {
    fn drop(&mut self) {
        // Taken before the task is stopped, so that the node is gone by the time this returns.
        let mut state = self.shared.state.lock();
        let stake = state.stake.take_if(|stake| stake.czxid.is_some());
        self.shared.stop.cancel();
        drop(state);
        self.shared.remove(stake);
    }
}

impl Keeper {
    fn keep(mut self, session: &Session, mut is_established: bool) {
        const RETRY_PAUSE: Duration = Duration::from_secs(1);
        let (shared, patience) = (&self.shared, Patience::endless(&session.with_cancel(&self.shared.stop)));
        loop {
            let Err(error) = self.vigil.run(&patience, |watcher, patience, _| -> Result<Infallible> {
                loop {
                    if !std::mem::take(&mut is_established) {
                        shared.establish(watcher, patience)?;
                        shared.state.lock().failure = None;
                    }
                    patience.wait(watcher)?;
                }
            });
            let is_final = matches!(error, Error::Cancelled | Error::SessionClosed { .. });
            shared.state.lock().failure = Some(error);
            if is_final || patience.session().rest(RETRY_PAUSE).is_err() {
                return;
            }
        }
    }
}

impl Drop for Keeper {
    /// A node that nobody keeps any more must go, and so must one that was being made when the handle went.
    fn drop(&mut self) {
        let stake = self.shared.state.lock().stake.take();
        self.shared.remove(stake);
    }
}

impl Shared {
    /// Returns once the node is this one's own, with the right data and a watch on it.
    fn establish(&self, watcher: &Watcher, patience: &Patience) -> Result<()> {
        while !patience.retry(|session| self.step(session, watcher, patience))? {}
        Ok(())
    }

    fn step(&self, session: &Session, watcher: &Watcher, patience: &Patience) -> Result<bool> {
        let Some((found, stat)) = if_present(watcher.get(&self.path))? else {
            return self.make(session).map(|()| false);
        };
        match self.data_if_own(session, &stat) {
            Some(data) if data == found => Ok(true),
            Some(data) => match session.set(&self.path, &data, stat.version) {
                Ok(_) | Err(Error::BadVersion { .. } | Error::NoNode { .. }) => Ok(false),
                Err(error) => Err(error),
            },
            None if stat.ephemeral_owner.is_some() => patience.wait(watcher).map(|_| false),
            None => Err(unexpected(&self.path, "is in the way and is not ephemeral, so it would never go")),
        }
    }

    fn data_if_own(&self, session: &Session, stat: &Stat) -> Option<Data> {
        let mut state = self.state.lock();
        let owner = Some(session.id()).filter(|&id| stat.ephemeral_owner == Some(id));
        let stake = state.stake.as_mut()?;
        if Some(stake.session.id()) == owner && *stake.czxid.get_or_insert(stat.czxid) == stat.czxid {
            return Some(state.data.clone());
        }
        state.stake.take_if(|stake| stake.czxid.is_some());
        None
    }

    fn make(&self, session: &Session) -> Result<()> {
        let mut state = self.state.lock();
        if self.stop.is_cancelled() {
            return Err(Error::Cancelled);
        }
        let former = state.stake.replace(Stake { session: session.clone(), czxid: None });
        let was_in_doubt = former.is_some_and(|stake| stake.czxid.is_none() && stake.session.id() == session.id());
        let data = state.data.clone();
        drop(state);
        let outcome = session.create_with_parents(&self.path, &data, CreateMode::Ephemeral);
        let stake = &mut self.state.lock().stake;
        match &outcome {
            Ok(node) => *stake = Some(Stake { session: session.clone(), czxid: Some(node.stat.czxid) }),
            Err(error) if was_in_doubt || matches!(error, Error::ConnectionLoss { .. }) => {}
            Err(_) => *stake = None,
        }
        match outcome {
            Ok(_) | Err(Error::NodeExists { .. }) => Ok(()),
            Err(error) => Err(error),
        }
    }

    fn remove(&self, stake: Option<Stake>) {
        if let Some(Stake { session, czxid }) = stake {
            // Only an ACL can refuse this, and then the node goes with the session.
            drop(session.delete_owned_eventually(&self.path, czxid));
        }
    }
}
