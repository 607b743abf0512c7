//! What a session knows: its state, its unanswered requests and its watches. Nothing here blocks.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, OnceLock};
use std::task::Waker;
use std::time::Instant;

use super::dial::{Connection, Resume, Ticket};
use super::link::Link;
use super::reply::{self, Answer, EVENT_XID, Header, LOGIN_REQUIRED, SESSION_MOVED, garbled};
use super::request::{self, AUTH_XID, PING_XID};
use super::solitude::Solitudes;
use super::watches::{Watches, Wish};
use crate::jute::{Code, Malformed, opcode};
use crate::model::{Credential, Identity, Read, Refusal, Request, SessionState, WatchKind, WatcherId, Zxid};
use crate::session::{Job, SessionOptions};

pub(super) struct Client {
    pub(super) state: SessionState,
    /// How the session will have ended, once the server has been told.
    pub(super) ending: Option<SessionState>,
    pub(super) ticket: Ticket,
    pub(super) identity: Identity,
    pub(super) lease_end: Option<Instant>,
    pub(super) link: Option<Arc<Link>>,
    /// Frames for `link` that have not been written yet.
    pub(super) outgoing: Vec<u8>,
    pub(super) watches: Watches,
    pub(super) solitudes: Solitudes,
    /// To run on reconnecting.
    pub(super) jobs: Vec<Job>,
    /// The last transaction that a reply reflected.
    zxid: Zxid,
    last_xid: i32,
    /// In the order in which they were sent, and so will be answered.
    unanswered: VecDeque<Unanswered>,
    /// The size of those requests, which is the most that can be waiting in the socket.
    unanswered_bytes: usize,
    /// Whether a thread has been started to write `outgoing`, and has yet to get its turn.
    pub(super) has_scribe: bool,
}

struct Unanswered {
    xid: i32,
    bytes: usize,
    purpose: Purpose,
    caller: Option<Arc<Call>>,
}

enum Purpose {
    Plain,
    Watch { wish: Wish, may_be_absent: bool },
    Close,
}

/// Where a caller waits for its answer.
pub(super) struct Call {
    pub(super) answer: OnceLock<Result<Answer, Refusal>>,
    /// `None` if the caller waits for a later request, which is answered after this one.
    pub(super) waker: Option<Waker>,
}

impl Client {
    pub(super) fn new(connection: &Connection, options: &SessionOptions) -> Self {
        Self {
            state: SessionState::Connected,
            ending: None,
            ticket: connection.ticket.clone(),
            identity: options.identity.clone(),
            lease_end: options.is_lease.then(|| Instant::now() + connection.ticket.timeout),
            link: Some(connection.frames.link.clone()),
            outgoing: Vec::new(),
            watches: Watches::default(),
            solitudes: Solitudes::default(),
            jobs: Vec::new(),
            zxid: connection.zxid,
            last_xid: 0,
            unanswered: VecDeque::new(),
            unanswered_bytes: 0,
            has_scribe: false,
        }
    }

    /// Whether a request can be sent now.
    pub(super) fn admit(&self) -> Result<(), Refusal> {
        Refusal::in_state(self.ending.unwrap_or(self.state)).map_or(Ok(()), Err)
    }

    pub(super) fn submit(&mut self, request: Request<'_>, caller: Option<Arc<Call>>) {
        let wish = |watcher, kind, path: &str| Wish { watcher, kind, path: path.into() };
        let (request, purpose) = match request {
            Request::ReadAndWatch(read, path, watcher) => {
                let wish =
                    wish(watcher, if read == Read::Children { WatchKind::Children } else { WatchKind::Data }, path);
                let request = self.watches.ask(&wish).map_or(Request::Read(read, path), |_| request);
                (request, Purpose::Watch { wish, may_be_absent: read == Read::Exists })
            }
            Request::Watch(kind, path, watcher) => {
                let wish = wish(watcher, kind, path);
                let request = Request::Watch(self.watches.ask(&wish).unwrap_or(kind), path, watcher);
                (request, Purpose::Watch { wish, may_be_absent: false })
            }
            _ => (request, Purpose::Plain),
        };
        self.queue(purpose, caller, |out, xid| request::encode(out, xid, request));
    }

    fn queue(&mut self, purpose: Purpose, caller: Option<Arc<Call>>, encode: impl FnOnce(&mut Vec<u8>, i32)) {
        let before = self.outgoing.len();
        self.last_xid = self.last_xid.checked_add(1).unwrap_or(1);
        encode(&mut self.outgoing, self.last_xid);
        let bytes = self.outgoing.len() - before;
        self.unanswered_bytes += bytes;
        self.unanswered.push_back(Unanswered { xid: self.last_xid, bytes, purpose, caller });
    }

    /// Whether the socket is sure to take `outgoing` at once, even if the server has stopped reading.
    pub(super) fn is_socket_roomy(&self) -> bool {
        const LEAST_SEND_BUFFER: usize = 4 << 10;
        self.unanswered_bytes.max(self.outgoing.len()) <= LEAST_SEND_BUFFER
    }

    /// The request that the server is to answer next.
    pub(super) fn awaited_xid(&self) -> Option<i32> {
        self.unanswered.front().map(|request| request.xid)
    }

    /// Asks the server to forget the watches that nobody here has any more.
    pub(super) fn sweep_watches(&mut self) {
        while self.admit().is_ok()
            && let Some(path) = self.watches.sweep()
        {
            self.submit(Request::Unwatch(None, &path, WatcherId(0)), None);
        }
    }

    pub(super) fn add_credential(&mut self, credential: Credential) {
        if self.admit().is_ok() {
            request::auth(&mut self.outgoing, &credential);
        }
        self.identity.add(credential);
    }

    pub(super) fn receive(&mut self, frame: &[u8]) -> io::Result<()> {
        let (header, body) = Header::split(frame).map_err(garbled)?;
        // None of these says what became of the request. The next handshake tells whether the session lives.
        if [Code::SessionExpired as i32, Code::AuthFailed as i32, SESSION_MOVED, LOGIN_REQUIRED].contains(&header.code)
        {
            return Err(io::Error::other(format!("the server sent error {}", header.code)));
        }
        match header.xid {
            // An event's zxid does not count as seen, since more events of that transaction may be on their way.
            EVENT_XID => {
                // A session that expires does not hear its own ephemerals go.
                let event =
                    reply::event(header, body).map_err(garbled)?.filter(|_| self.ending != Some(SessionState::Expired));
                event.inspect(|event| self.watches.notify(event, false));
                return Ok(());
            }
            PING_XID | AUTH_XID => {}
            xid if self.awaited_xid() == Some(xid) => self.complete(header, body)?,
            xid => return Err(garbled(Malformed::Unknown(xid, "request"))),
        }
        self.zxid = self.zxid.max(header.zxid.unwrap_or(0));
        Ok(())
    }

    fn complete(&mut self, header: Header, body: &[u8]) -> io::Result<()> {
        let Unanswered { purpose, caller, bytes, .. } = self.unanswered.pop_front().expect("a request is awaited");
        self.unanswered_bytes -= bytes;
        self.answer(caller, Ok(Answer { header, body: body.into() }));
        match purpose {
            Purpose::Plain => {}
            Purpose::Watch { wish, .. } if header.code == 0 => self.watches.grant(wish, false),
            Purpose::Watch { wish, may_be_absent: true } if header.code == Code::NoNode as i32 => {
                self.watches.grant(wish, true);
            }
            Purpose::Watch { wish, .. } => {
                let was_relied_on = !wish.kind.is_one_shot();
                self.watches.refuse(wish);
                // Later one-shot watches on the path were not sent. A new connection sets them.
                if was_relied_on {
                    return Err(io::Error::other(format!("the server refused a watch with error {}", header.code)));
                }
            }
            Purpose::Close => self.end(),
        }
        Ok(())
    }

    /// The caller may see this at once, but cannot go on to use the session until the lock is released.
    fn answer(&mut self, caller: Option<Arc<Call>>, answer: Result<Answer, Refusal>) {
        if let Some(caller) = caller {
            caller.answer.set(answer).expect("a request is answered once");
            self.watches.wakes.extend(caller.waker.clone());
        }
    }

    /// Returns whether it comes as a surprise.
    pub(super) fn disconnect(&mut self) -> bool {
        if self.ending.is_none() {
            self.enter(SessionState::Disconnected);
        }
        self.hang_up();
        self.ending.is_none()
    }

    fn hang_up(&mut self) {
        self.link.take().inspect(|link| link.shut());
        self.outgoing.clear();
        self.unanswered_bytes = 0;
        while let Some(Unanswered { purpose, caller, .. }) = self.unanswered.pop_front() {
            if let Purpose::Watch { wish, .. } = purpose {
                self.watches.refuse(wish);
            }
            self.answer(caller, Err(Refusal::ConnectionLoss));
        }
    }

    /// What a new connection must be told.
    pub(super) fn resume(&mut self) -> Resume {
        let (ticket, credentials) = (Some(self.ticket.clone()), self.identity.credentials.clone());
        Resume { ticket, zxid: self.zxid, credentials, watches: self.watches.save() }
    }

    /// Takes up a connection that was made from `resume`.
    pub(super) fn reconnect(&mut self, connection: &Connection, resume: &Resume) {
        self.link = Some(connection.frames.link.clone());
        (self.ticket, self.zxid) = (connection.ticket.clone(), connection.zxid);
        if self.ending.is_some() {
            return self.send_close();
        }
        let added_meanwhile = &self.identity.credentials[resume.credentials.len()..];
        added_meanwhile.iter().for_each(|credential| request::auth(&mut self.outgoing, credential));
        self.enter(SessionState::Connected);
        connection.missed.iter().for_each(|event| self.watches.notify(event, true));
    }

    pub(super) fn check_lease(&mut self) {
        if self.lease_end.is_some_and(|end| Instant::now() >= end) {
            self.begin_ending(SessionState::Expired);
        }
    }

    pub(super) fn begin_ending(&mut self, how: SessionState) {
        if self.ending.is_none() {
            self.ending = Some(how);
            if self.link.is_some() {
                self.send_close();
            }
        }
    }

    fn send_close(&mut self) {
        self.queue(Purpose::Close, None, |out, xid| request::frame(out, xid, opcode::CLOSE_SESSION, |_| {}));
    }

    /// Ends the session here, whatever the server knows. Unless its owner was closing it, it has expired.
    pub(super) fn end(&mut self) {
        if !self.state.has_ended() {
            let how = *self.ending.get_or_insert(SessionState::Expired);
            self.enter(how);
            self.hang_up();
        }
    }

    fn enter(&mut self, state: SessionState) {
        self.state = state;
        self.watches.tell_all(&state.event());
    }
}
