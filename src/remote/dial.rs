//! Finds a server, and makes a connection to it ready for requests.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::address::Server;
use super::link::{Frames, Link};
use super::reply::{self, EVENT_XID, Header, LOGIN_REQUIRED, LONGEST_REPLY, garbled};
use super::request::{self, AUTH_XID, SET_WATCHES_XID};
use super::watches::WatchLists;
use super::{RemoteOptions, Sasl};
use crate::jute::{Code, Reader, Writer, opcode};
use crate::model::{Credential, Error, Event, Read, Request, Result, SessionId, ZnodePath, Zxid};
use crate::session::threads;

const LONGEST_HANDSHAKE: usize = 1 << 10;
/// How much one `setWatches` lists, which keeps it well under any server's limit.
const WATCH_BATCH_BYTES: usize = 128 << 10;
const SETUP_XID: i32 = 1;

/// Goes round an ensemble's servers, in an order of its own so that clients spread out.
pub(super) struct Dialler {
    servers: Vec<Server>,
    options: Arc<RemoteOptions>,
}

/// What lets a session be taken up again.
#[derive(Clone)]
pub(super) struct Ticket {
    pub(super) session: SessionId,
    pub(super) timeout: Duration,
    password: Box<[u8]>,
}

/// What a server is told on connecting. A new session has no ticket.
#[derive(Default)]
pub(super) struct Resume {
    pub(super) ticket: Option<Ticket>,
    pub(super) zxid: Zxid,
    pub(super) credentials: Vec<Credential>,
    pub(super) watches: WatchLists,
}

pub(super) struct Connection {
    pub(super) frames: Frames,
    pub(super) ticket: Ticket,
    pub(super) zxid: Zxid,
    /// What the watches caught up with.
    pub(super) missed: Vec<Event>,
}

pub(super) enum Failure {
    Expired,
    /// What went wrong at each server, and whether any looked as if it might serve soon.
    Unserved {
        causes: String,
        is_hopeful: bool,
    },
}

impl Dialler {
    pub(super) fn new(servers: &[Server], options: Arc<RemoteOptions>) -> Self {
        let mut servers = servers.to_vec();
        shuffle(&mut servers);
        Self { servers, options }
    }

    /// Opens a new session. A server that is between leaders accepts and hangs up, so that is tried again.
    pub(super) fn open(&mut self) -> Result<Connection> {
        const PAUSE: Duration = Duration::from_millis(100);
        let deadline = Instant::now() + self.options.connection_timeout;
        let resume = Resume { credentials: self.options.session.identity.credentials.clone(), ..Resume::default() };
        let mut first_causes = None;
        loop {
            let causes = match self.go_round(&resume, self.options.connection_timeout, deadline) {
                Ok(connection) => return Ok(connection),
                Err(Failure::Unserved { causes, is_hopeful: true }) => {
                    // The last round is cut short, so the first says more.
                    let causes = first_causes.get_or_insert(causes);
                    if Instant::now() + PAUSE < deadline {
                        std::thread::sleep(PAUSE);
                        continue;
                    }
                    std::mem::take(causes)
                }
                Err(Failure::Unserved { causes, .. }) => causes,
                Err(Failure::Expired) => "the server granted no session".into(),
            };
            return Err(unreachable(&causes));
        }
    }

    /// Tries each server once, sharing `budget` among them. The one that answers will be the last to be tried next.
    pub(super) fn go_round(&mut self, resume: &Resume, budget: Duration, end: Instant) -> Result<Connection, Failure> {
        let (mut causes, mut is_hopeful) = (Vec::new(), false);
        let share = budget / self.servers.len() as u32;
        for _ in 0..self.servers.len() {
            self.servers.rotate_left(1);
            let server = self.servers.last().expect("there is a server");
            let error = match self.try_server(server, resume, share, end) {
                Ok(connection) => return connection.ok_or(Failure::Expired),
                Err(error) => error,
            };
            let (cause, may_pass) = explain(&error);
            causes.push(format!("{server}: {cause}"));
            is_hopeful |= may_pass;
        }
        causes.sort_unstable();
        Err(Failure::Unserved { causes: causes.join("; "), is_hopeful })
    }

    /// `None` means that the session has expired. A name is resolved each time, since servers move.
    fn try_server(
        &self,
        server: &Server,
        resume: &Resume,
        share: Duration,
        end: Instant,
    ) -> io::Result<Option<Connection>> {
        let resolved = (server.host.as_str(), server.port).to_socket_addrs();
        let mut addresses: Vec<_> =
            resolved.map_err(|error| io::Error::other(format!("cannot resolve it: {error}")))?.collect();
        shuffle(&mut addresses);
        let (turn_ends, mut failure) = (Instant::now() + share, io::Error::other("it has no address"));
        for (index, &address) in addresses.iter().enumerate() {
            // One that refuses at once leaves its time to the rest.
            let part = turn_ends.saturating_duration_since(Instant::now()) / (addresses.len() - index) as u32;
            match self.try_address(server, address, resume, end.min(Instant::now() + part)) {
                // Of `localhost`'s two addresses, the one where something listens has more to say.
                Err(error) if index > 0 && error.kind() == ErrorKind::ConnectionRefused => {}
                Err(error) => failure = error,
                connected => return connected,
            }
        }
        Err(failure)
    }

    fn try_address(
        &self,
        server: &Server,
        address: SocketAddr,
        resume: &Resume,
        deadline: Instant,
    ) -> io::Result<Option<Connection>> {
        let patience = time_left(deadline)?;
        let socket = TcpStream::connect_timeout(&address, patience)?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(time_left(deadline)?))?;
        socket.set_write_timeout(Some(time_left(deadline)?))?;
        let link = Link {
            #[cfg(feature = "tls")]
            cipher: self.options.tls.as_ref().map(|tls| tls.handshake(&server.host, &socket)).transpose()?,
            socket,
        };
        let mut setup = Setup { frames: Frames::new(link), deadline, zxid: resume.zxid, missed: Vec::new() };
        let Some(ticket) = setup.shake_hands(resume, self.options.session.timeout)? else { return Ok(None) };
        if let Some(sasl) = &self.options.sasl {
            setup.log_in(sasl, &server.host)?;
        }
        for credential in &resume.credentials {
            setup.exchange(AUTH_XID, |out| request::auth(out, credential))?;
        }
        // Before 3.9 an event has no zxid, so the handshake alone may admit a server that is behind what was heard.
        // This is also when a server that insists on a login says so.
        setup.exchange(SETUP_XID, |out| request::encode(out, SETUP_XID, Request::Read(Read::Sync, "/")))?;
        setup.restore_watches(resume, WATCH_BATCH_BYTES.min(self.options.limits.request_bytes / 2), patience)?;
        Ok(Some(Connection { frames: setup.frames, ticket, zxid: setup.zxid, missed: setup.missed }))
    }
}

/// A connection on its way to being ready, with one request out at a time.
struct Setup {
    frames: Frames,
    deadline: Instant,
    zxid: Zxid,
    missed: Vec<Event>,
}

impl Setup {
    fn shake_hands(&mut self, resume: &Resume, timeout: Duration) -> io::Result<Option<Ticket>> {
        let (session, password) =
            resume.ticket.as_ref().map_or((0, &[0; 16][..]), |at| (at.session.get(), &at.password));
        let timeout_ms = timeout.min(RemoteOptions::LONGEST_TIMEOUT).as_millis() as i32;
        let mut out = Vec::new();
        out.sized(|out| _ = out.i32(0).u64(resume.zxid).i32(timeout_ms).u64(session).buf(Some(password)).bool(false));
        self.frames.link.send(&out)?;

        let frame = self.next_frame(LONGEST_HANDSHAKE)?;
        let read =
            |mut reader: Reader<'_>| Ok((reader.i32()?, reader.i32()?, reader.u64()?, reader.buf()?.map(Box::from)));
        let (_protocol, timeout_ms, granted, password) = read(Reader::new(&frame)).map_err(garbled)?;
        let granted = SessionId::new(granted).filter(|id| timeout_ms > 0 && (session == 0 || id.get() == session));
        let timeout = Duration::from_millis(timeout_ms as u64);
        Ok(granted.map(|session| Ticket { session, timeout, password: password.unwrap_or_default() }))
    }

    fn log_in(&mut self, sasl: &Sasl, host: &str) -> io::Result<()> {
        let failed = |error| refused(format!("the SASL login failed: {error}"));
        let (mut login, mut challenge) = (sasl.start(host).map_err(failed)?, Vec::new());
        while let Some(token) = login.step(&challenge).map_err(failed)? {
            let send = |out: &mut _| request::frame(out, SETUP_XID, opcode::SASL, |out| _ = out.buf(Some(&token)));
            let body = self.exchange(SETUP_XID, send)?;
            challenge = Reader::new(&body).buf().map_err(garbled)?.unwrap_or_default().into();
        }
        Ok(())
    }

    /// One-shot watches go first, so that they catch up before a lasting watch on the same path takes their place.
    /// Each batch has `patience` to itself.
    fn restore_watches(&mut self, resume: &Resume, batch_bytes: usize, patience: Duration) -> io::Result<()> {
        let mut rest = resume.watches.each_ref().map(Vec::as_slice);
        while rest.iter().any(|list| !list.is_empty()) {
            let mut bytes = 0;
            let batch = rest.each_mut().map(|list| {
                let fits = |path: &&ZnodePath| (bytes <= batch_bytes).then(|| bytes += 4 + path.len()).is_some();
                list.split_off(..list.iter().take_while(fits).count()).expect("no more than it has")
            });
            let lists =
                |out: &mut Vec<u8>| _ = batch.into_iter().fold(out.u64(resume.zxid), |out, list| out.strs(list));
            self.exchange(SET_WATCHES_XID, |out| request::frame(out, SET_WATCHES_XID, opcode::SET_WATCHES2, lists))?;
            self.deadline = Instant::now() + patience;
        }
        Ok(())
    }

    /// Sends one request, and returns the body of its reply.
    fn exchange(&mut self, xid: i32, encode: impl FnOnce(&mut Vec<u8>)) -> io::Result<Vec<u8>> {
        let mut out = Vec::new();
        encode(&mut out);
        self.frames.link.send(&out)?;
        loop {
            let frame = self.next_frame(LONGEST_REPLY)?;
            let (header, body) = Header::split(&frame).map_err(garbled)?;
            match header.code {
                0 if header.xid == EVENT_XID => self.missed.extend(reply::event(header, body).map_err(garbled)?),
                0 if header.xid == xid => {
                    self.zxid = self.zxid.max(header.zxid.unwrap_or(0));
                    return Ok(body.into());
                }
                LOGIN_REQUIRED => return Err(refused("it requires a login, and none was given or accepted".into())),
                code if code == Code::AuthFailed as i32 => return Err(refused("it refused the login".into())),
                code => return Err(refused(format!("it answered request {xid} with error {code}"))),
            }
        }
    }

    fn next_frame(&mut self, limit: usize) -> io::Result<Vec<u8>> {
        loop {
            if let Some(frame) = self.frames.take(limit)? {
                return Ok(frame.into());
            }
            self.frames.link.socket.set_read_timeout(Some(time_left(self.deadline)?))?;
            self.frames.receive()?;
        }
    }
}

pub(super) fn unreachable(causes: &str) -> Error {
    Error::Unreachable { cause: format!("cannot connect to ZooKeeper: {causes}").into() }
}

/// The error in words, and whether it may pass by itself.
fn explain(error: &io::Error) -> (String, bool) {
    match error.kind() {
        ErrorKind::TimedOut | ErrorKind::WouldBlock => ("it did not answer in time".into(), true),
        ErrorKind::UnexpectedEof
        | ErrorKind::ConnectionReset
        | ErrorKind::ConnectionAborted
        | ErrorKind::BrokenPipe => {
            ("it hung up (it may have no quorum, be at maxClientCnxns, or differ about TLS)".into(), true)
        }
        _ => (error.to_string(), false),
    }
}

fn refused(cause: String) -> io::Error {
    io::Error::new(ErrorKind::PermissionDenied, cause)
}

fn time_left(deadline: Instant) -> io::Result<Duration> {
    Some(deadline.saturating_duration_since(Instant::now()))
        .filter(|left| !left.is_zero())
        .ok_or(ErrorKind::TimedOut.into())
}

fn shuffle<T>(items: &mut [T]) {
    fastrand::Rng::with_seed(threads::random()).shuffle(items);
}
