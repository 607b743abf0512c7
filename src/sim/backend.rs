//! A session's way into the simulated world.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, SystemTime};

use super::switch::pass;
use super::world::{NEVER, Origin, RunId, Sending, World, nanos};
use crate::kernel::roster::ClientId;
use crate::model::{
    Credential, Error, Limits, OpResult, Refusal, Reply, Request, Result, SessionId, SessionState, WatcherId, Write,
};
use crate::session::{Awaited, Backend, Job, Mailbox, Session, SessionOptions, Work};

/// Why a successor cannot be opened. Of all that can be unavailable, a fault explains only this.
pub(super) const NO_SERVER: &str = "cannot connect to ZooKeeper: no simulated server can be reached";

pub(super) struct Simulated {
    run: RunId,
    client: ClientId,
    session: SessionId,
    timeout: Duration,
    limits: Limits,
}

impl Simulated {
    /// Opens a session for the running process, once a server can be reached.
    pub(super) fn open(run: RunId, options: SessionOptions, origin: Origin) -> Result<Arc<dyn Backend>> {
        options.check()?;
        pass(run, run.with(|world| world.risky_step(origin)));
        while let Some(passage) = run.with(|world| world.wait_for_route(origin)) {
            pass(run, passage);
        }
        Ok(Self::open_now(run, options))
    }

    fn open_now(run: RunId, options: SessionOptions) -> Arc<dyn Backend> {
        let timeout = options.timeout;
        let ((client, session), limits) = run.with(|world| (world.open(options), world.limits));
        Arc::new(Self { run, client, session, timeout, limits })
    }

    /// How long a call waits for a connection.
    fn patience(&self) -> Duration {
        self.timeout / 3
    }

    #[inline(always)]
    fn try_with<T>(&self, action: impl FnOnce(&mut World) -> T) -> Result<T, Refusal> {
        self.run.try_with(action).ok_or_else(|| Error::misuse(RunId::OUTSIDE).into())
    }

    #[inline]
    fn step(&self, origin: Origin) {
        pass(self.run, self.run.with(|world| world.step(origin)));
    }

    /// Reads something that only a step can change, and takes one if the caller is spinning on it.
    #[inline]
    fn look<T>(&self, read: impl Fn(&World) -> T) -> Option<T> {
        let (value, is_spinning) = self.run.try_with(|world| (read(world), world.is_spinning()))?;
        if is_spinning {
            pass(self.run, self.run.with(World::step_in_place));
            return self.run.try_with(|world| read(world));
        }
        Some(value)
    }

    /// Returns the connection that the request went out on.
    #[inline(always)]
    #[track_caller]
    fn send(&self, session: &Session, request: Request<'_>, origin: Origin) -> Result<u32, Refusal> {
        loop {
            match self.try_with(|world| world.send(self.client, origin))? {
                Sending::Sent(connection, passage) => {
                    pass(self.run, passage);
                    return Ok(connection);
                }
                Sending::Disconnected => self.await_connection(session, request)?,
            }
        }
    }

    #[cold]
    #[track_caller]
    fn await_connection(&self, session: &Session, request: Request<'_>) -> Result<(), Refusal> {
        let may_wait = !self.run.with(|world| world.is_kept_out(self.client));
        if may_wait && session.with_timeout(self.patience()).wait_connected().is_ok() {
            return Ok(());
        }
        // A step, so that a loop of calls that fail at once lets time pass.
        pass(self.run, self.run.with(|world| world.refused_step(session.origin())));
        let refusal = Refusal::in_state(self.state()).unwrap_or(Refusal::NotConnected);
        self.run.with(|world| world.tell_unsent(self.client, request, &refusal));
        Err(refusal)
    }

    /// The world, if nothing but the server has a part in the request that is arriving.
    #[inline(always)]
    fn routine(&self, connection: u32) -> Option<Rc<RefCell<World>>> {
        let world = self.run.world()?;
        let is_routine = world.borrow().is_routine(self.client, connection);
        is_routine.then_some(world)
    }

    #[inline(never)]
    fn answer_eventfully(&self, connection: u32, request: Request<'_>, origin: Origin) -> Result<Reply, Refusal> {
        let arrival = self.run.with(|world| world.approach(self.client, request));
        if arrival.is_held {
            self.step(origin);
        }
        let outcome = loop {
            match self.run.with(|world| world.answer(self.client, connection, request, arrival)) {
                Some(outcome) => break outcome,
                None => pass(self.run, self.run.with(|world| world.stall(self.client, origin))),
            }
        };
        if self.run.with(World::is_reply_held) {
            self.step(origin);
        }
        outcome
    }
}

impl Backend for Simulated {
    fn id(&self) -> SessionId {
        self.session
    }

    fn timeout(&self) -> Duration {
        self.timeout
    }

    fn limits(&self) -> Limits {
        self.limits
    }

    fn state(&self) -> SessionState {
        self.look(|world| world.state_of(self.client)).unwrap_or(SessionState::Closed)
    }

    fn add_credential(&self, credential: Credential) -> Result<(), Refusal> {
        self.try_with(|world| world.add_credential(self.client, credential))?
    }

    fn renew(&self) -> Result<(), Refusal> {
        pass(self.run, self.try_with(World::step_in_place)?);
        self.run.with(|world| world.renew(self.client))
    }

    fn close(&self) {
        if let Some(passage) = self.run.try_with(|world| world.step_to_close(self.client)).flatten() {
            pass(self.run, passage);
            self.run.with(|world| world.close(self.client));
        }
    }

    fn successor(&self, session: &Session) -> Result<Arc<dyn Backend>> {
        let origin = session.origin();
        pass(self.run, self.try_with(|world| world.risky_step(origin)).map_err(Refusal::into_bare_error)?);
        let give_up = session.now().saturating_add(self.patience());
        while let Some(outage) = self.run.with(|world| world.outage()) {
            let left = give_up.checked_sub(session.now()).filter(|left| !left.is_zero());
            let left = left.ok_or_else(|| Error::Unreachable { cause: NO_SERVER.into() })?;
            session.rest(outage.min(left))?;
        }
        Ok(Self::open_now(self.run, self.run.with(|world| world.options_of(self.client))))
    }

    fn call(&self, session: &Session, request: Request<'_>) -> Result<Reply, Refusal> {
        let origin = session.origin();
        let connection = self.send(session, request, origin)?;
        match self.routine(connection) {
            Some(world) => world.borrow_mut().execute(self.client, request),
            None => self.answer_eventfully(connection, request, origin),
        }
    }

    fn write(&self, session: &Session, write: &Write<'_>) -> Result<OpResult, Refusal> {
        let (origin, request) = (session.origin(), Request::Write(write));
        let connection = self.send(session, request, origin)?;
        match self.routine(connection) {
            Some(world) => world.borrow_mut().write(self.client, write),
            None => self.answer_eventfully(connection, request, origin).map(Reply::into_written),
        }
    }

    fn open_watcher(&self, mailbox: Arc<Mailbox>) -> WatcherId {
        let opened = self.run.try_with(|world| world.open_watcher(self.client, mailbox.clone()));
        opened.unwrap_or_else(|| {
            mailbox.push(&SessionState::Closed.event(), &mut Vec::new());
            WatcherId(u32::MAX)
        })
    }

    fn close_watcher(&self, watcher: WatcherId) {
        if watcher != WatcherId(u32::MAX) {
            self.run.try_with(|world| world.close_watcher(self.client, watcher));
        }
    }

    fn when_connected(&self, job: Job) {
        self.run.try_with(|world| world.when_connected(self.client, job));
    }

    fn now(&self) -> Duration {
        Duration::from_nanos(self.look(|world| world.now).unwrap_or(0))
    }

    fn wall_clock(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + self.look(World::since_epoch).unwrap_or_default()
    }

    fn random(&self) -> u64 {
        self.run.with(|world| world.random().u64(..))
    }

    fn spawn(&self, name: &str, work: Work) -> Result<()> {
        if self.try_with(|world| world.is_over).unwrap_or(true) {
            return Err(Error::misuse(RunId::OUTSIDE));
        }
        self.run.with(|world| {
            let process = world.current_process();
            world.start_task(process, format!("{}/{name}", world.process_name(process)).into(), work);
        });
        Ok(())
    }

    fn waker(&self) -> Waker {
        self.run.with(|world| world.waker())
    }

    fn park(&self, session: &Session, deadline: Option<Duration>, awaited: Awaited) {
        let origin = session.origin();
        pass(self.run, self.run.with(|world| world.park(origin, deadline.map_or(NEVER, nanos), awaited)));
    }

    fn idle(&self, session: &Session) {
        let origin = session.origin();
        if let Some(passage) = self.run.try_with(|world| world.is_spinning().then(|| world.step(origin))).flatten() {
            pass(self.run, passage);
        }
    }

    fn allows_outside_waits(&self) -> bool {
        false
    }
}
