//! A session's way to its ensemble.

use std::sync::{Arc, OnceLock, Weak};
use std::task::{Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::RemoteOptions;
use super::address::Server;
use super::client::{Call, Client};
use super::dial::{self, Dialler};
use super::driver::Driver;
use super::link::KEPT_BYTES;
use super::solitude::Plan;
use crate::model::{
    Children, Credential, Limits, OpResult, Read, Refusal, Reply, Request, Result, SessionId, SessionState, WatchKind,
    WatcherId, Write,
};
use crate::session::{Awaited, Backend, Job, Mailbox, Session, Work, threads};

/// Callers write their own requests, and the [`Driver`] hands them the answers.
pub(super) struct Remote {
    this: Weak<Self>,
    pub(super) client: Mutex<Client>,
    /// Told when the session begins to end, and when it has.
    pub(super) changed: Condvar,
    /// Held while writing, so that requests reach the socket in the order in which they were queued.
    writing: Mutex<Vec<u8>>,
    pub(super) options: Arc<RemoteOptions>,
    servers: Arc<[Server]>,
    pub(super) session: SessionId,
}

impl Remote {
    /// `may_go_on` is asked now and then while no server answers.
    pub(super) fn open(
        servers: Arc<[Server]>,
        options: RemoteOptions,
        may_go_on: impl Fn() -> Result<()>,
    ) -> Result<Arc<dyn Backend>> {
        /// Time for a healthy server to answer, and for a dialler that has run out of time to say why.
        const GRACE: Duration = Duration::from_millis(250);
        let (deadline, options) = (Instant::now() + options.connection_timeout + GRACE, Arc::new(options));
        let mut dialler = Dialler::new(&servers, options.clone());
        // On a thread of its own, since neither resolving a name nor a SASL mechanism can be given a timeout.
        let (sender, receiver) = crossbeam_channel::bounded(1);
        threads::spawn("zookernel-dial", Box::new(move || drop(sender.send((dialler.open(), dialler)))))?;
        let (connection, dialler) = loop {
            match receiver.recv_timeout(GRACE) {
                Ok(dialled) => break dialled,
                Err(error) if error.is_timeout() && Instant::now() < deadline => may_go_on()?,
                Err(_) => {
                    let names = servers.iter().map(Server::to_string).collect::<Vec<_>>().join(", ");
                    return Err(dial::unreachable(&format!("resolving or logging in to {names} did not finish")));
                }
            }
        };
        let connection = connection?;
        let (client, session) = (Mutex::new(Client::new(&connection, &options.session)), connection.ticket.session);
        let (changed, writing) = (Condvar::new(), Mutex::default());
        let remote =
            Arc::new_cyclic(|this| Self { this: this.clone(), client, changed, writing, options, servers, session });
        let driver = Driver::new(remote.clone(), dialler);
        threads::spawn("zookernel-remote", Box::new(move || driver.run(connection)))?;
        Ok(remote)
    }

    /// Changes the client, and then does whatever that calls for: waking, starting jobs and writing.
    fn update<T>(&self, change: impl FnOnce(&mut Client) -> T) -> T {
        let (outcome, has_queued) = self.change(change);
        if has_queued {
            self.write_out(&mut self.writing.lock(), |_| true);
        }
        outcome
    }

    /// As [`update`](Self::update), but never waits for the socket. A server stops reading while its replies go
    /// unread, so if the driver waited to write, neither would ever go on.
    pub(super) fn update_without_blocking<T>(&self, change: impl FnOnce(&mut Client) -> T) -> T {
        let (outcome, has_queued) = self.change(change);
        let write = |mut bytes: MutexGuard<'_, _>| self.write_out(&mut bytes, Client::is_socket_roomy);
        if has_queued && !self.writing.try_lock().is_some_and(write) {
            self.start_scribe();
        }
        outcome
    }

    fn start_scribe(&self) {
        let is_first = !std::mem::replace(&mut self.client.lock().has_scribe, true);
        let Some(remote) = self.this.upgrade().filter(|_| is_first) else { return };
        let write = move || {
            let mut bytes = remote.writing.lock();
            remote.client.lock().has_scribe = false;
            remote.write_out(&mut bytes, |_| true);
        };
        // With no thread, the bytes go with the next request or ping.
        if threads::spawn("zookernel-write", Box::new(write)).is_err() {
            self.client.lock().has_scribe = false;
        }
    }

    /// Also returns whether it has queued anything, which the caller must then see written.
    fn change<T>(&self, change: impl FnOnce(&mut Client) -> T) -> (T, bool) {
        let mut client = self.client.lock();
        let queued = client.outgoing.len();
        let outcome = change(&mut client);
        client.sweep_watches();
        let wakes = std::mem::take(&mut client.watches.wakes);
        let jobs =
            if client.state == SessionState::Disconnected { Vec::new() } else { std::mem::take(&mut client.jobs) };
        let (has_queued, is_ending) = (client.outgoing.len() > queued, client.ending.is_some());
        drop(client);

        wakes.into_iter().for_each(Waker::wake);
        if is_ending {
            self.changed.notify_all();
        }
        if !jobs.is_empty() {
            // They make calls, which the driver must be free to answer. With no thread, their nodes go with the session.
            drop(threads::spawn("zookernel-cleanup", Box::new(move || jobs.into_iter().for_each(|job| job()))));
        }
        (outcome, has_queued)
    }

    /// Writes all that is queued, if `may_write`, and returns whether it did.
    fn write_out(&self, bytes: &mut Vec<u8>, may_write: impl FnOnce(&Client) -> bool) -> bool {
        let mut client = self.client.lock();
        if !may_write(&client) {
            return false;
        }
        std::mem::swap(bytes, &mut client.outgoing);
        let link = client.link.clone().filter(|_| !bytes.is_empty());
        drop(client);
        if let Some(link) = link
            && link.send(bytes).is_err()
        {
            link.shut();
        }
        bytes.clear();
        bytes.shrink_to(KEPT_BYTES);
        true
    }

    /// Runs `change` while connected, after waiting for a connection that may be coming back.
    fn when_ready<T>(&self, session: &Session, mut change: impl FnMut(&mut Client) -> T) -> Result<T, Refusal> {
        let mut attempt = || self.update(|client| client.admit().map(|()| change(client)));
        match attempt() {
            Err(Refusal::NotConnected) => {
                // However the wait ends, the second attempt says how things stand.
                drop(session.with_timeout(self.options.connection_timeout).wait_connected());
                attempt()
            }
            outcome => outcome,
        }
    }

    fn reply(&self, call: &Call, request: Request<'_>) -> Result<Reply, Refusal> {
        // The driver answers every call, if only by dropping a connection that has gone silent.
        loop {
            match call.answer.get() {
                Some(answer) => return answer.as_ref().map_err(Refusal::clone)?.decode(request, self.session),
                None => thread::park(),
            }
        }
    }
}

/// A thread that waits without spinning first: a network is too slow for that, and the driver needs the processor.
struct Sleeper(Thread);

impl Sleeper {
    fn waker() -> Waker {
        Arc::new(Self(thread::current())).into()
    }
}

impl Wake for Sleeper {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

fn submit(client: &mut Client, request: Request<'_>) -> Arc<Call> {
    submit_waking(client, request, Some(Sleeper::waker()))
}

fn submit_waking(client: &mut Client, request: Request<'_>, waker: Option<Waker>) -> Arc<Call> {
    let call = Arc::new(Call { answer: OnceLock::new(), waker });
    client.submit(request, Some(call.clone()));
    call
}

impl Backend for Remote {
    fn id(&self) -> SessionId {
        self.session
    }

    fn timeout(&self) -> Duration {
        self.client.lock().ticket.timeout
    }

    fn limits(&self) -> Limits {
        self.options.limits
    }

    fn state(&self) -> SessionState {
        self.client.lock().state
    }

    fn add_credential(&self, credential: Credential) -> Result<(), Refusal> {
        // The answer to a later request shows that the server has the credential.
        let probe = Request::Read(Read::Exists, "/");
        let sent = self.update(|client| {
            client.add_credential(credential);
            client.admit().map(|()| submit(client, probe))
        });
        match sent {
            Ok(call) => drop(self.reply(&call, probe)),
            Err(Refusal::NotConnected) => {}
            Err(ended) => return Err(ended),
        }
        Ok(())
    }

    fn renew(&self) -> Result<(), Refusal> {
        self.update(|client| {
            client.check_lease();
            client.admit()?;
            client.lease_end = client.lease_end.map(|_| Instant::now() + client.ticket.timeout);
            Ok(())
        })
    }

    fn close(&self) {
        let deadline = Instant::now() + self.options.connection_timeout;
        self.update_without_blocking(|client| client.begin_ending(SessionState::Closed));
        self.changed.wait_while_until(&mut self.client.lock(), |client| !client.state.has_ended(), deadline);
        self.update(Client::end);
    }

    fn successor(&self, session: &Session) -> Result<Arc<dyn Backend>> {
        let mut options = RemoteOptions::clone(&self.options);
        options.session.identity = self.client.lock().identity.clone();
        // A wait of no length fails only if the view is cancelled or out of time.
        Self::open(self.servers.clone(), options, || session.rest(Duration::ZERO))
    }

    fn call(&self, session: &Session, request: Request<'_>) -> Result<Reply, Refusal> {
        if let Request::Unwatch(wanted, path, watcher) = request {
            let kinds = WatchKind::ALL.into_iter().filter(|&kind| wanted.is_none_or(|wanted| wanted == kind));
            let remove =
                |client: &mut Client| kinds.clone().filter(|&kind| client.watches.remove(watcher, kind, path)).count();
            return if self.when_ready(session, remove)? > 0 { Ok(Reply::Done) } else { Err(Refusal::NoWatch) };
        }
        let reply = self.reply(&*self.when_ready(session, |client| submit(client, request))?, request)?;
        if let Request::Write(Write::Delete { path, .. }) = request {
            self.client.lock().solitudes.note_deleted(path);
        }
        Ok(reply)
    }

    fn write_and_list(
        &self,
        session: &Session,
        write: &Write<'_>,
        parent: &str,
    ) -> Result<(OpResult, Option<Children>), Refusal> {
        let (create, list) = (Request::Write(write), Request::Read(Read::Children, parent));
        let (planned, created, listed) = self.when_ready(session, |client| {
            let planned = if write.is_sequential() {
                client.solitudes.plan(parent, &mut client.watches)
            } else {
                (Plan::List, None)
            };
            match planned.0 {
                Plan::Nothing => return (planned, submit(client, create), None),
                Plan::WatchAndList(watcher) => {
                    client.submit(Request::ReadAndWatch(Read::Exists, parent, watcher), None)
                }
                Plan::List => {}
            }
            (planned, submit_waking(client, create, None), Some(submit(client, list)))
        })?;
        let mut children = match listed.map(|listed| self.reply(&listed, list)) {
            Some(Ok(Reply::Children(children, _))) => Some(children),
            _ => None,
        };
        let result = self.reply(&created, create).map(|reply| match reply {
            Reply::Written(result) => result,
            other => unreachable!("{other:?} answers a write"),
        });
        if write.is_sequential() {
            let child = result.as_ref().ok().and_then(OpResult::created).map(|created| &created.path);
            children = self.update(|client| client.solitudes.conclude(planned, child, children, &mut client.watches));
        }
        Ok((result?, children))
    }

    fn open_watcher(&self, mailbox: Arc<Mailbox>) -> WatcherId {
        let mut client = self.client.lock();
        let (watcher, state) = (client.watches.open(mailbox), client.state);
        if state.has_ended() {
            client.watches.tell(watcher, &state.event());
        }
        watcher
    }

    fn close_watcher(&self, watcher: WatcherId) {
        self.update_without_blocking(|client| client.watches.close(watcher));
    }

    fn when_connected(&self, job: Job) {
        self.update_without_blocking(|client| client.jobs.push(job));
    }

    /// One clock for all sessions, so that a deadline means the same to a successor.
    fn now(&self) -> Duration {
        static START: OnceLock<Instant> = OnceLock::new();
        START.get_or_init(Instant::now).elapsed()
    }

    fn wall_clock(&self) -> SystemTime {
        SystemTime::now()
    }

    fn random(&self) -> u64 {
        threads::random()
    }

    fn spawn(&self, name: &str, work: Work) -> Result<()> {
        threads::spawn(name, work).map(drop)
    }

    fn waker(&self) -> Waker {
        Sleeper::waker()
    }

    fn park(&self, _: &Session, deadline: Option<Duration>, _: Awaited) {
        deadline.map_or_else(thread::park, |deadline| thread::park_timeout(deadline.saturating_sub(self.now())));
    }
}
