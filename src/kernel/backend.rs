//! A session's way into the kernel.

use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, SystemTime};

use super::engine::Engine;
use super::roster::ClientId;
use super::shared::{Pending, Shared};
use super::traffic::Operation;
use crate::model::{
    Caller, Children, CreateMode, Created, Credential, Data, Limits, Op, OpResult, Refusal, Reply, Request, Result,
    SessionId, SessionState, Stat, Version, WatcherId, Write,
};
use crate::session::{Awaited, Backend, Job, Mailbox, Session, SessionOptions, Work, threads};
use crate::state::{NodeRef, State};

pub(super) struct Embedded {
    kernel: Arc<Shared>,
    client: ClientId,
    session: SessionId,
    timeout: Duration,
    #[cfg(feature = "store")]
    keeper: parking_lot::Mutex<Option<Arc<super::durable::Keeper>>>,
}

impl Embedded {
    pub(super) fn open(kernel: &Arc<Shared>, options: SessionOptions) -> Result<Arc<dyn Backend>> {
        options.check()?;
        let timeout = options.timeout;
        let Pending { zxid, outcome: (client, session) } =
            kernel.update_now(|engine, now| engine.open_in_process(options, now));
        let backend = Self {
            kernel: kernel.clone(),
            client,
            session,
            timeout,
            #[cfg(feature = "store")]
            keeper: kernel.keeper.get().and_then(std::sync::Weak::upgrade).into(),
        };
        kernel.settle(zxid).inspect_err(|_| backend.close()).map_err(Refusal::into_bare_error)?;
        Ok(Arc::new(backend))
    }

    /// Looks at a node in the usual case: it exists, so its path is valid, and nothing stands in the way.
    #[inline(always)]
    fn peek<T>(&self, operation: Operation, path: &str, look: impl FnOnce(NodeRef<'_>) -> T) -> Option<T> {
        self.glance(
            operation,
            #[inline(always)]
            |state, caller| state.readable(caller, path).map(look),
        )
    }

    /// Serves a read if nothing stands in the way and `answer` has one.
    #[inline(always)]
    fn glance<T>(&self, operation: Operation, answer: impl FnOnce(&State, &Caller) -> Option<T>) -> Option<T> {
        let engine = self.kernel.engine.read();
        let caller = engine.clear_caller(self.client).filter(|_| self.kernel.is_safe(engine.state.zxid()))?;
        answer(&engine.state, caller).inspect(|_| engine.count(operation.slot(false)))
    }

    /// As [`peek`](Self::peek), and sets a watch.
    #[inline(always)]
    fn watch<T>(
        &self,
        operation: Operation,
        path: &str,
        watcher: WatcherId,
        look: impl FnOnce(NodeRef<'_>) -> T,
    ) -> Option<T> {
        let mut engine = self.kernel.engine.write();
        self.kernel.is_safe(engine.state.zxid()).then(|| engine.watch(self.client, operation, path, watcher))?.map(look)
    }

    /// Inlined into each kind of write, so that each is compiled for itself alone.
    #[inline(always)]
    fn check_and_commit<T>(&self, session: &Session, Op(write): Op<'_>, keep: impl FnOnce(OpResult) -> T) -> Result<T> {
        session.check_write(&write)?;
        self.commit(&write, keep).map_err(|refusal| refusal.into_write_error(self.session, &write))
    }

    #[inline(always)]
    fn commit<T>(&self, write: &Write<'_>, keep: impl FnOnce(OpResult) -> T) -> Result<T, Refusal> {
        let mut engine = self.kernel.engine.write();
        // Only a journal would keep the time of a delete.
        let is_timeless = matches!(write, Write::Delete { .. }) && self.kernel.journal.is_none();
        let time_ms = if is_timeless { 0 } else { self.kernel.clock.wall_ms() };
        let outcome = engine.serve_write(self.client, time_ms, write).map(keep);
        self.kernel.settle(self.kernel.unlock(engine))?;
        outcome
    }

    /// For changes that are no transaction, and so need not wait for a journal.
    fn update<T>(&self, change: impl FnOnce(&mut Engine) -> T) -> T {
        self.kernel.update(change).outcome
    }
}

impl Backend for Embedded {
    fn id(&self) -> SessionId {
        self.session
    }

    fn timeout(&self) -> Duration {
        self.timeout
    }

    fn limits(&self) -> Limits {
        self.kernel.limits
    }

    fn state(&self) -> SessionState {
        self.kernel.engine.read().roster.clients[self.client].state
    }

    fn add_credential(&self, credential: Credential) -> Result<(), Refusal> {
        self.update(|engine| engine.roster.add_credential(self.client, credential))
    }

    fn renew(&self) -> Result<(), Refusal> {
        self.kernel.control(|engine, now| engine.renew(self.client, now))?
    }

    fn close(&self) {
        // A journal that has failed says so to every later call.
        drop(self.kernel.control(|engine, now| engine.close(self.client, now)));
    }

    #[cfg(feature = "store")]
    fn release(&self) {
        self.close();
        let keeper = self.keeper.lock().take();
        drop(keeper);
    }

    fn successor(&self, _: &Session) -> Result<Arc<dyn Backend>> {
        let options = self.kernel.engine.read().options(self.client);
        Self::open(&self.kernel, options)
    }

    fn call(&self, _: &Session, request: Request<'_>) -> Result<Reply, Refusal> {
        let Pending { zxid, outcome } = self.kernel.submit(self.client, request);
        self.kernel.settle(zxid)?;
        outcome
    }

    fn open_watcher(&self, mailbox: Arc<Mailbox>) -> WatcherId {
        self.update(|engine| engine.roster.open_watcher(self.client, mailbox))
    }

    fn close_watcher(&self, watcher: WatcherId) {
        self.update(|engine| engine.close_watcher(watcher));
    }

    fn when_connected(&self, job: Job) {
        self.update(|engine| engine.roster.when_connected(self.client, job));
    }

    fn now(&self) -> Duration {
        self.kernel.clock.now()
    }

    fn wall_clock(&self) -> SystemTime {
        self.kernel.clock.wall()
    }

    fn random(&self) -> u64 {
        threads::random()
    }

    fn spawn(&self, name: &str, work: Work) -> Result<()> {
        threads::spawn(name, work).map(drop)
    }

    fn waker(&self) -> Waker {
        threads::waker()
    }

    fn park(&self, _: &Session, deadline: Option<Duration>, _: Awaited) {
        self.kernel.clock.park(deadline);
    }

    fn get(&self, session: &Session, path: &str) -> Result<(Data, Stat)> {
        match self.peek(Operation::Get, &session.locate(path), |node| (node.data(), node.stat())) {
            Some(found) => Ok(found),
            None => session.request_data(path, None),
        }
    }

    fn exists(&self, session: &Session, path: &str) -> Result<Option<Stat>> {
        let absolute = session.locate(path);
        let found = self.glance(Operation::Exists, |state, caller| match state.readable(caller, &absolute) {
            Some(node) => Some(Some(node.stat())),
            None => state.is_vacant(&absolute).then_some(None),
        });
        found.map_or_else(|| session.request_stat(path, None), Ok)
    }

    fn children(&self, session: &Session, path: &str) -> Result<Children> {
        match self.peek(Operation::Children, &session.locate(path), |node| node.children()) {
            Some(found) => Ok(found),
            None => Ok(session.request_children(path, None)?.0),
        }
    }

    fn watched_get(&self, session: &Session, path: &str, watcher: WatcherId) -> Result<(Data, Stat)> {
        match self.watch(Operation::Get, &session.locate(path), watcher, |node| (node.data(), node.stat())) {
            Some(found) => Ok(found),
            None => session.request_data(path, Some(watcher)),
        }
    }

    fn watched_exists(&self, session: &Session, path: &str, watcher: WatcherId) -> Result<Option<Stat>> {
        match self.watch(Operation::Exists, &session.locate(path), watcher, |node| node.stat()) {
            Some(found) => Ok(Some(found)),
            None => session.request_stat(path, Some(watcher)),
        }
    }

    fn create(&self, session: &Session, path: &str, data: &[u8], mode: CreateMode) -> Result<Created> {
        self.check_and_commit(session, Op::create(path, data, mode), OpResult::into_created)
    }

    fn set(&self, session: &Session, path: &str, data: &[u8], version: Version) -> Result<Stat> {
        self.check_and_commit(session, Op::set(path, data, version), OpResult::into_stat)
    }

    fn delete(&self, session: &Session, path: &str, version: Version) -> Result<()> {
        self.check_and_commit(session, Op::delete(path, version), drop)
    }

    fn write(&self, _: &Session, write: &Write<'_>) -> Result<OpResult, Refusal> {
        self.commit(write, |result| result)
    }
}

impl Drop for Embedded {
    fn drop(&mut self) {
        drop(self.update(|engine| engine.roster.clients.remove(self.client)));
    }
}
