//! The seam between a [`Session`] and whatever serves it.

use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, SystemTime};

use super::{Mailbox, Session};
use crate::model::{
    Children, CreateMode, Created, Credential, Data, Limits, Op, OpResult, Refusal, Reply, Request, Result, SessionId,
    SessionState, Stat, Version, WatcherId, Write,
};

/// Work for a thread or task of its own.
pub(crate) type Work = Box<dyn FnOnce() + Send>;
/// Work that a back end keeps until its session is connected.
pub(crate) type Job = Box<dyn FnOnce() + Send + Sync>;

/// What a parked caller is waiting for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Awaited {
    Event(WatcherId),
    Time,
    Message,
    Task,
}

/// One session's back end. It carries time as well as requests, so that code written on a [`Session`] can be run
/// under a simulated clock and scheduler. Methods that may block take the handle that they were called through,
/// for its deadline and cancellation.
pub(crate) trait Backend: Send + Sync {
    fn id(&self) -> SessionId;
    fn timeout(&self) -> Duration;
    fn limits(&self) -> Limits;
    fn state(&self) -> SessionState;
    fn add_credential(&self, credential: Credential) -> Result<(), Refusal>;
    fn renew(&self) -> Result<(), Refusal>;
    /// Does nothing if the session has ended.
    fn close(&self);

    /// The last strong handle has gone. Weak ones, as in tasks that have yet to end, must keep nothing in use.
    fn release(&self) {
        self.close();
    }
    #[track_caller]
    fn successor(&self, session: &Session) -> Result<Arc<dyn Backend>>;

    /// Sends a request once, and waits for its reply. Events that the reply reflects are delivered first.
    #[track_caller]
    fn call(&self, session: &Session, request: Request<'_>) -> Result<Reply, Refusal>;

    /// From now on, `mailbox` hears the session's changes and the events of watches set with the returned id.
    fn open_watcher(&self, mailbox: Arc<Mailbox>) -> WatcherId;
    fn close_watcher(&self, watcher: WatcherId);
    /// Runs `job`, which may make calls, as soon as the session is connected or has ended.
    fn when_connected(&self, job: Job);

    /// Monotonic time since some fixed moment.
    fn now(&self) -> Duration;
    fn wall_clock(&self) -> SystemTime;
    fn random(&self) -> u64;
    fn spawn(&self, name: &str, work: Work) -> Result<()>;
    /// Ends the calling thread's or task's current or next [`park`](Self::park).
    fn waker(&self) -> Waker;
    /// Blocks until woken or until `deadline`, and may return early.
    #[track_caller]
    fn park(&self, session: &Session, deadline: Option<Duration>, awaited: Awaited);

    /// Hears that a caller looked for something and found nothing, since it may be polling.
    #[track_caller]
    fn idle(&self, _session: &Session) {}

    /// Whether callers may block in ways that the back end cannot see.
    fn allows_outside_waits(&self) -> bool {
        true
    }

    // The commonest calls, which a back end may answer without building a `Reply`. The paths are as the user gave
    // them, and only a view that leaves a write as it is calls `create`, `set` and `delete`.

    #[track_caller]
    fn get(&self, session: &Session, path: &str) -> Result<(Data, Stat)> {
        session.request_data(path, None)
    }

    #[track_caller]
    fn watched_get(&self, session: &Session, path: &str, watcher: WatcherId) -> Result<(Data, Stat)> {
        session.request_data(path, Some(watcher))
    }

    #[track_caller]
    fn exists(&self, session: &Session, path: &str) -> Result<Option<Stat>> {
        session.request_stat(path, None)
    }

    #[track_caller]
    fn watched_exists(&self, session: &Session, path: &str, watcher: WatcherId) -> Result<Option<Stat>> {
        session.request_stat(path, Some(watcher))
    }

    #[track_caller]
    fn children(&self, session: &Session, path: &str) -> Result<Children> {
        session.request_children(path, None).map(|(children, _)| children)
    }

    #[track_caller]
    fn create(&self, session: &Session, path: &str, data: &[u8], mode: CreateMode) -> Result<Created> {
        session.write(&Op::create(path, data, mode).0).map(OpResult::into_created)
    }

    #[track_caller]
    fn set(&self, session: &Session, path: &str, data: &[u8], version: Version) -> Result<Stat> {
        session.write(&Op::set(path, data, version).0).map(OpResult::into_stat)
    }

    #[track_caller]
    fn delete(&self, session: &Session, path: &str, version: Version) -> Result<()> {
        session.write(&Op::delete(path, version).0).map(drop)
    }

    #[track_caller]
    fn write(&self, session: &Session, write: &Write<'_>) -> Result<OpResult, Refusal> {
        self.call(session, Request::Write(write)).map(Reply::into_written)
    }

    /// A write, and the children of `_parent` after it if this back end saves time by asking for both at once.
    #[track_caller]
    fn write_and_list(
        &self,
        session: &Session,
        write: &Write<'_>,
        _parent: &str,
    ) -> Result<(OpResult, Option<Children>), Refusal> {
        Ok((self.write(session, write)?, None))
    }
}
