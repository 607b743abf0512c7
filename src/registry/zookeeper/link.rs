//! The registry's current session: hearing its events, and replacing it when it expires.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::layout::Layout;
use crate::registry::client::Client;
use crate::registry::store::{Complaints, Naming, closed};
use crate::registry::turns::await_close;
use crate::{Acl, Channel, Error, EventKind, Perms, Result, Session, SessionState, Watcher};

/// How many times a call is repeated after losing its connection.
const REPEATS: usize = 8;

/// Opens the first session.
pub(in crate::registry) type Dial = Box<dyn Fn() -> Result<Session> + Send>;

pub(super) struct Link {
    client: Arc<Client>,
    /// How long subscribers keep their lists on a new session, for providers to refill a registry that lost its state.
    grace: Duration,
    slot: Mutex<Slot>,
}

struct Slot {
    /// It is made from a weak handle. The error is why there is no session.
    watcher: Result<Arc<Watcher>>,
    /// The one handle of ours that keeps the session open.
    keeper: Option<Session>,
    /// Closed when the slot is replaced.
    replaced: Channel<()>,
}

impl Link {
    pub(super) fn start(client: &Arc<Client>, dial: Dial, grace: Duration) -> Result<Arc<Self>> {
        let link = Arc::new(Self { client: client.clone(), grace, slot: Mutex::new(Slot::empty(closed())) });
        match dial().and_then(|session| link.prepare(session)) {
            Err(error) if client.tolerates_absence() => link.install(Slot::empty(error)),
            slot => link.install(slot?),
        }
        // Kept only if it is needed, since it may hold a session open.
        let (follower, dial) = (link.clone(), Some(dial).filter(|_| link.watcher().is_err()));
        client.spawn("registry-watch", move |task| {
            // Whatever ends the task ends the registry, or its subscribers would wait for ever.
            drop(follower.follow(&task, dial));
            follower.client.shut();
            follower.close();
        })?;
        Ok(link)
    }

    pub(super) fn is_connected(&self) -> bool {
        self.watcher().is_ok_and(|watcher| watcher.session().state() == SessionState::Connected)
    }

    pub(super) fn watcher(&self) -> Result<Arc<Watcher>> {
        self.slot.lock().watcher.clone()
    }

    /// Makes a call that is safe to repeat, again if its connection is lost.
    pub(super) fn call<T>(&self, mut call: impl FnMut(&Session) -> Result<T>) -> Result<T> {
        let patience = self.client.clock.with_timeout(self.client.options.connection_timeout);
        let (session, mut repeats) = (self.watcher()?.session().waiting_as(&patience), 0..REPEATS);
        loop {
            match call(&session) {
                Err(Error::ConnectionLoss { .. }) if repeats.next().is_some() => {}
                outcome => return outcome,
            }
        }
    }

    /// Waits a while for the session to be replaced, if it has expired, and says whether there is a new one.
    pub(super) fn await_successor(&self) -> bool {
        let slot = self.slot.lock();
        let (watcher, replaced) = (slot.watcher.clone(), slot.replaced.clone());
        drop(slot);
        let has_expired = watcher.is_ok_and(|watcher| watcher.session().state() == SessionState::Expired);
        let patience = self.client.clock.with_timeout(self.client.options.connection_timeout);
        (!has_expired || await_close(&replaced, &patience).is_ok()) && self.watcher().is_ok()
    }

    pub(super) fn close(&self) {
        self.install(Slot::empty(closed()));
    }

    fn prepare(&self, mut session: Session) -> Result<Slot> {
        if let Some(login) = &self.client.options.login {
            session.add_digest(&login.user, &login.password)?;
            let acl = [Acl::digest(Perms::ALL, &login.user, &login.password), Acl::world(Perms::READ)];
            session = session.with_default_acl(&acl);
        }
        Ok(self.slot_for(session))
    }

    fn slot_for(&self, session: Session) -> Slot {
        let watcher = Arc::new(session.weak().with_cancel(&self.client.stop).watcher());
        Slot { watcher: Ok(watcher), keeper: Some(session), replaced: Channel::new() }
    }

    fn install(&self, slot: Slot) {
        let old = std::mem::replace(&mut *self.slot.lock(), slot);
        old.replaced.close();
        // This may close a session, which can block, so no lock is held.
        drop(old.keeper);
    }

    fn follow(&self, task: &Session, dial: Option<Dial>) -> Result<()> {
        loop {
            let expired = match self.watcher() {
                Ok(watcher) => Some(self.listen(task, &watcher)?),
                Err(_) => None,
            };
            let mut complaints = Complaints::default();
            let slot = loop {
                let opened = match (&expired, &dial) {
                    (Some(expired), _) => expired.successor().map(|session| self.slot_for(session)),
                    (None, Some(dial)) => dial().and_then(|session| self.prepare(session)),
                    (None, None) => return Err(closed()),
                };
                match opened {
                    Ok(slot) => break slot,
                    // As when a kernel's store has failed.
                    Err(error) if expired.is_some() && !error.is_transient() => {
                        log::error!("closing {}: {error}", self.client.name);
                        return Err(error);
                    }
                    Err(error) => {
                        complaints.log(&self.client.name, &error);
                        self.install(Slot::empty(error));
                    }
                }
                task.rest(self.client.redial_period())?;
            };
            self.install(slot);
            self.client.rewrite(|_| true);
            if expired.is_some() {
                task.rest(self.grace)?;
            }
            self.client.reading(task)?.note_gap();
        }
    }

    /// Reports events until the session expires, and returns it.
    fn listen(&self, task: &Session, watcher: &Watcher) -> Result<Session> {
        let layout = Layout { root: &self.client.options.root };
        loop {
            let first = match watcher.recv() {
                Err(Error::SessionExpired { .. }) => return Ok(watcher.session().clone()),
                event => event?,
            };
            // A listing may be newer than `first`. Every event that it reflects is queued by the time the turn comes,
            // so taking them all in one step never moves a list back.
            let reading = self.client.reading(task)?;
            let events: Vec<_> = [first].into_iter().chain(std::iter::from_fn(|| watcher.try_recv().ok()?)).collect();
            let is_gap = |kind| matches!(kind, EventKind::Reconnected | EventKind::Overflow);
            if events.iter().any(|event| is_gap(event.kind)) {
                reading.note_gap();
            } else {
                let changes = events.iter().filter_map(|event| layout.change(event)).collect();
                reading.apply(Vec::new(), changes, Naming::Encoded);
            }
        }
    }
}

impl Slot {
    fn empty(cause: Error) -> Self {
        Self { watcher: Err(cause), keeper: None, replaced: Channel::new() }
    }
}
