//! One client's connection, from its first byte to its close.

use std::fmt::Display;
use std::io;
use std::net::SocketAddr;
use std::task::Waker;
use std::time::{Duration, Instant, SystemTime};

use log::Level;

use super::dispatch::{Ending, Exchange};
use super::handshake::{Denial, Doorman, MAX_HANDSHAKE_BYTES};
use super::output::Output;
use super::socket::Socket;
use super::traffic::{ConnectionInfo, Traffic};
use super::words::Word;
use crate::jute::{Reader, opcode};
use crate::kernel::connection::Connection;
use crate::model::{EventKind, Limits, Zxid};

/// How long a connection with no session may take to ask for one, or to take its last bytes. ZooKeeper's own figure.
const PATIENCE: Duration = Duration::from_secs(10);
/// Then the others get a turn.
const REQUESTS_PER_TURN: u64 = 256;
/// Or once the round has taken this long, after a request whose cost is bounded by neither its size nor its reply's.
const ROUND_TIME: Duration = Duration::from_millis(1);

pub(super) struct Peer {
    pub(super) socket: Socket,
    pub(super) info: ConnectionInfo,
    /// Whether the loop has it down for a turn.
    pub(super) is_queued: bool,
    /// Its footprint as the loop last counted it.
    pub(super) counted_bytes: usize,
    /// Whether the loop has it down as keeping an empty buffer.
    pub(super) is_lender: bool,
    phase: Phase,
    connection: Option<Connection>,
    /// Read and not yet handled.
    input: Vec<u8>,
    /// Whether `input` may start with a whole frame.
    has_backlog: bool,
    output: Output,
    waker: Waker,
    last_heard: Instant,
    /// Messages handled since the last delivery.
    received: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Greeting,
    Serving,
    /// Nothing more is handled, and the rest of the output goes out.
    Closing {
        /// Whether the kernel's news that the connection is over is the result of the last request.
        is_expected: bool,
    },
    /// All is sent. Closing with unread input would reset the connection, and could destroy the end of the output.
    Lingering,
}

/// What a connection needs after its turn.
#[derive(PartialEq, Eq)]
pub(super) enum Next {
    Wait,
    Turn,
    Close,
}

impl Peer {
    pub(super) fn new(socket: Socket, address: SocketAddr, waker: Waker, now: Instant) -> Self {
        Self {
            socket,
            info: ConnectionInfo::new(SocketAddr::new(address.ip().to_canonical(), address.port())),
            is_queued: false,
            counted_bytes: 0,
            is_lender: false,
            phase: Phase::Greeting,
            connection: None,
            input: Vec::new(),
            has_backlog: false,
            output: Output::default(),
            waker,
            last_heard: now,
            received: 0,
        }
    }

    /// Reads once and handles what has arrived. A four-letter word is for the caller to [answer](Self::say).
    pub(super) fn serve(
        &mut self,
        scratch: &mut [u8],
        doorman: &Doorman,
        limits: &Limits,
        now: Instant,
    ) -> io::Result<Option<Word>> {
        if self.phase == Phase::Lingering {
            return self.socket.read(scratch).map(|_| None);
        }
        if !self.is_listening() {
            return Ok(None);
        }
        let fresh = if self.has_backlog { &[] } else { self.socket.read(scratch)? };
        if fresh.is_empty() && !self.has_backlog {
            return Ok(None);
        }
        // Usually whole frames arrive, and are handled where they lie.
        let mut kept = std::mem::take(&mut self.input);
        if !kept.is_empty() {
            kept.extend_from_slice(fresh);
        }
        let mut rest = if kept.is_empty() { fresh } else { &kept };
        let (available, word) = (rest.len(), self.handle_frames(&mut rest, doorman, limits, now));
        if rest.len() < available {
            self.last_heard = now;
        }
        self.input = if rest.len() == kept.len() && rest.len() == available { kept } else { rest.to_vec() };
        Ok(word)
    }

    fn is_listening(&self) -> bool {
        matches!(self.phase, Phase::Greeting | Phase::Serving) && !self.output.is_congested()
    }

    fn handle_frames(&mut self, input: &mut &[u8], doorman: &Doorman, limits: &Limits, now: Instant) -> Option<Word> {
        while self.is_listening() && self.received < REQUESTS_PER_TURN {
            self.has_backlog = false;
            let (&prefix, rest) = input.split_first_chunk()?;
            let length = u32::from_be_bytes(prefix) as usize;
            let limit = if self.connection.is_some() { limits.request_bytes } else { MAX_HANDSHAKE_BYTES };
            if length > limit {
                *input = &[];
                return self.handle_bad_length(prefix, limit);
            }
            let frame;
            (frame, *input) = rest.split_at_checked(length)?;
            self.received += 1;
            self.handle(frame, doorman);
            let may_be_slow = matches!(
                self.info.opcode,
                Some(opcode::GET_ALL_CHILDREN_NUMBER | opcode::GET_EPHEMERALS | opcode::MULTI_READ)
            );
            if may_be_slow && now.elapsed() > ROUND_TIME {
                break;
            }
        }
        self.has_backlog = !input.is_empty();
        None
    }

    #[inline(always)]
    fn handle(&mut self, frame: &[u8], doorman: &Doorman) {
        let Some(connection) = &self.connection else { return self.greet(frame, doorman) };
        let mut body = Reader::new(frame);
        let answered =
            body.i32().and_then(|xid| Ok((xid, body.i32()?))).map_err(Ending::from).and_then(|(xid, opcode)| {
                (self.info.opcode, self.info.xid) = (Some(opcode), if xid < 0 { self.info.xid } else { xid });
                Exchange { connection, output: &mut self.output, xid, opcode }.answer(body)
            });
        if let Err(ending) = answered {
            let is_expected = matches!(ending, Ending::Closed | Ending::Lost);
            let is_routine = is_expected || matches!(ending, Ending::Cut);
            self.close(if is_routine { Level::Debug } else { Level::Warn }, ending);
            self.phase = Phase::Closing { is_expected };
        }
    }

    #[cold]
    fn greet(&mut self, frame: &[u8], doorman: &Doorman) {
        match doorman.admit(frame, self.info.address.ip(), &mut self.output) {
            Ok((connection, timeout)) => {
                log::debug!(
                    "{} has the session {}, with a timeout of {timeout:?}",
                    self.info.address,
                    connection.session()
                );
                (self.info.session, self.info.timeout) = (Some(connection.session()), timeout);
                (self.connection, self.phase) = (Some(connection), Phase::Serving);
            }
            Err(denial @ (Denial::Expired | Denial::CutOff)) => self.close(Level::Debug, denial),
            Err(denial) => self.close(Level::Warn, denial),
        }
    }

    #[cold]
    fn handle_bad_length(&mut self, prefix: [u8; 4], limit: usize) -> Option<Word> {
        let word = Word::parse(prefix).filter(|_| self.phase == Phase::Greeting);
        if word.is_some() {
            self.received += 1;
        } else if prefix.is_ascii() && prefix[0].is_ascii_alphabetic() {
            self.close(Level::Warn, format_args!("it sent \"{}\", which is no known word", prefix.escape_ascii()));
        } else {
            let length = i32::from_be_bytes(prefix);
            self.close(Level::Warn, format_args!("it sent a frame of {length} bytes, and the limit is {limit}"));
        }
        word
    }

    /// Answers a four-letter word with text that reflects `zxid`.
    pub(super) fn say(&mut self, zxid: Zxid, text: &str) {
        self.output.greet(zxid, |out| out.extend_from_slice(text.as_bytes()));
        self.phase = Phase::Closing { is_expected: true };
    }

    fn close(&mut self, level: Level, reason: impl Display) {
        self.report(level, reason);
        self.phase = Phase::Closing { is_expected: false };
    }

    pub(super) fn report(&self, level: Level, reason: impl Display) {
        match self.info.session {
            Some(session) => log::log!(level, "closing {} (session {session}): {reason}", self.info.address),
            None => log::log!(level, "closing {}: {reason}", self.info.address),
        }
    }

    /// It must be safe before [`deliver`](Self::deliver).
    pub(super) fn zxid(&self) -> Zxid {
        self.output.zxid()
    }

    /// Sends what it can of its replies and events. The turn began at `woken`.
    pub(super) fn deliver(&mut self, totals: &mut Traffic, limits: &Limits, woken: Instant) -> io::Result<Next> {
        if !(self.collect_events(limits) && self.output.release()) {
            self.report(Level::Warn, "it has fallen too far behind its events");
            return Ok(Next::Close);
        }
        let was_congested = !self.is_listening();
        // A client that is taking a long reply is alive, though its pings wait unread.
        if self.output.send(&mut self.socket)? && was_congested {
            self.last_heard = woken;
        }
        let (received, sent) = (std::mem::take(&mut self.received), std::mem::take(&mut self.output.frames));
        let latency = if received > 0 { woken.elapsed() } else { Duration::ZERO };
        totals.add(received, sent, latency);
        self.info.traffic.add(received, sent, latency);
        self.plan()
    }

    /// Returns false if any were dropped.
    fn collect_events(&mut self, limits: &Limits) -> bool {
        let Some(connection) = &self.connection else { return true };
        let events = &mut self.output.events;
        let known = events.len();
        connection.take_events(events, &self.waker);
        if let Some(offset) = events.range(known..).position(|event| !event.kind.is_node_change()) {
            if events[known + offset].kind == EventKind::Overflow {
                return false;
            }
            events.truncate(known + offset);
            if self.phase != (Phase::Closing { is_expected: true }) {
                // They may reflect changes whose events are lost. Replies in flight are lost with any connection.
                self.output.retract();
                self.close(Level::Debug, Ending::Cut);
            }
        }
        if self.phase != Phase::Serving {
            self.connection = None;
        }
        self.output.events.len() <= limits.watcher_backlog
    }

    fn plan(&mut self) -> io::Result<Next> {
        if self.is_listening() && (self.has_backlog || self.socket.is_readable()) {
            return Ok(Next::Turn);
        }
        if !self.output.is_empty() {
            return Ok(if self.socket.is_writable() { Next::Turn } else { Next::Wait });
        }
        self.output.shrink();
        let has_said_goodbye = self.info.opcode == Some(opcode::CLOSE_SESSION) && self.input.is_empty();
        if self.socket.has_ended() || (has_said_goodbye && !self.socket.is_readable()) {
            return Ok(Next::Close);
        }
        if let Phase::Closing { .. } = self.phase {
            self.socket.finish_writing()?;
            (self.phase, self.input, self.info.session) = (Phase::Lingering, Vec::new(), None);
        }
        Ok(if self.socket.is_readable() { Next::Turn } else { Next::Wait })
    }

    /// Fills in what is not worth keeping up to date.
    pub(super) fn describe(&self, listener: SocketAddr) -> ConnectionInfo {
        let mut info = self.info.clone();
        (info.zxid, info.last_heard) = (self.output.zxid(), SystemTime::now() - self.last_heard.elapsed());
        info.local_address =
            listener.ip().is_unspecified().then(|| self.socket.local_address()).flatten().unwrap_or(listener);
        info
    }

    pub(super) fn has_session(&self) -> bool {
        self.connection.is_some()
    }

    /// Whether the client has been told that the connection is over.
    pub(super) fn is_lingering(&self) -> bool {
        self.phase == Phase::Lingering
    }

    pub(super) fn last_heard(&self) -> Instant {
        self.last_heard
    }

    /// When it will have been silent for too long. Under a manual clock, a session never is.
    pub(super) fn deadline(&self, has_manual_clock: bool) -> Option<Instant> {
        match self.connection {
            Some(_) => (!has_manual_clock).then(|| self.last_heard + self.info.timeout),
            None => Some(self.last_heard + PATIENCE),
        }
    }

    pub(super) fn footprint(&self) -> usize {
        self.input.capacity() + self.output.footprint()
    }

    /// Whether it keeps a buffer only to spare its next reply an allocation.
    pub(super) fn has_empty_buffer(&self) -> bool {
        self.output.is_empty() && self.output.footprint() > 0
    }

    pub(super) fn free_empty_buffer(&mut self) {
        self.output.free();
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        if let Some(connection) = self.connection.take() {
            connection.hang_up(self.last_heard.elapsed());
        }
    }
}
