//! The server's one thread.
//!
//! A round gives each ready connection a turn, and answers all of its requests in one write. With a store, the replies
//! of the whole round wait for one sync, while the next round's requests gather in the sockets.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use log::Level;
use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token};
use slab::Slab;

use super::doorbell::{Doorbell, Errands};
use super::eagerness::Eagerness;
use super::handshake::Doorman;
use super::listener::affordable_connections;
use super::peer::{Next, Peer};
use super::socket::Socket;
use super::traffic::{ConnectionInfo, Traffic};
use super::words::{Status, Word};
use super::{Monitor, ServerOptions};
use crate::kernel::Kernel;
use crate::model::Zxid;

const LISTENER: Token = Token(usize::MAX - 1);
const DOORBELL: Token = Token(usize::MAX - 2);
const READ_BYTES: usize = 64 << 10;
const ACCEPTS_PER_ROUND: usize = 64;
/// How long a new connection has for its handshake before a newer one may take its place.
const GRACE: Duration = Duration::from_millis(100);
/// The least time between two looks at every connection's deadline.
const BREATHER: Duration = Duration::from_millis(20);

pub(super) struct EventLoop {
    kernel: Kernel,
    options: ServerOptions,
    doorman: Doorman,
    poll: Poll,
    listener: TcpListener,
    doorbell: Arc<Doorbell>,
    peers: Slab<Peer>,
    /// How many of them are lingering, and so no longer count as connections.
    lingering: usize,
    /// Those that get a turn in the next round.
    ready: Vec<usize>,
    /// When to call `accept` next, if a client may be waiting.
    accept_at: Option<Instant>,
    /// No connection's deadline is earlier.
    sweep_at: Option<Instant>,
    buffered_bytes: usize,
    /// Every connection with an empty buffer is here, so that finding one takes no search of them all.
    lenders: BTreeSet<usize>,
    traffic: Traffic,
    started: Instant,
    /// When this round began.
    now: Instant,
    eagerness: Eagerness,
}

impl EventLoop {
    pub(super) fn new(kernel: &Kernel, mut listener: TcpListener, options: &ServerOptions) -> io::Result<Self> {
        let poll = Poll::new()?;
        poll.registry().register(&mut listener, LISTENER, Interest::READABLE)?;
        let max_connections = options.max_connections.min(affordable_connections());
        Ok(Self {
            kernel: kernel.clone(),
            options: options.clone().listen(listener.local_addr()?).max_connections(max_connections),
            doorman: Doorman::new(kernel, options)?,
            doorbell: Doorbell::new(poll.registry(), DOORBELL)?,
            poll,
            listener,
            peers: Slab::new(),
            lingering: 0,
            ready: Vec::new(),
            accept_at: None,
            sweep_at: None,
            buffered_bytes: 0,
            lenders: BTreeSet::new(),
            traffic: Traffic::default(),
            started: Instant::now(),
            now: Instant::now(),
            eagerness: Eagerness::default(),
        })
    }

    fn address(&self) -> SocketAddr {
        self.options.address
    }

    pub(super) fn monitor(&self) -> Monitor {
        Monitor {
            address: self.address(),
            max_connections: self.options.max_connections,
            doorbell: self.doorbell.clone(),
        }
    }

    pub(super) fn run(mut self) {
        let (mut events, mut errands) = (Events::with_capacity(1_024), Errands::default());
        let (mut scratch, mut round) = (vec![0; READ_BYTES], Vec::new());
        while !errands.is_closed {
            if let Err(error) = self.wait(&mut events, &mut errands) {
                return log::error!("the server on {} has stopped: {error}", self.address());
            }
            for event in &events {
                if event.token() == LISTENER {
                    self.accept_at.get_or_insert(self.now);
                } else if let Some(peer) = self.peers.get_mut(event.token().0) {
                    peer.socket.note(event);
                    self.enqueue(event.token().0);
                }
            }
            errands.peers.drain(..).for_each(|key| self.enqueue(key));
            if self.accept_at.is_some_and(|at| at <= self.now) {
                self.accept();
            }
            std::mem::swap(&mut round, &mut self.ready);
            self.play(&mut round, &mut scratch);
            if self.sweep_at.is_some_and(|at| at <= self.now) {
                self.sweep();
            }
            errands.askers.drain(..).for_each(|asker| drop(asker.send(self.connections())));
            errands.counters.drain(..).for_each(|asker| _ = asker.send(self.connection_count()));
        }
    }

    /// Returns once there is something to do.
    fn wait(&mut self, events: &mut Events, errands: &mut Errands) -> io::Result<()> {
        let idle_since = Instant::now();
        let alarm = self.accept_at.into_iter().chain(self.sweep_at).min();
        self.now = idle_since;
        loop {
            let is_eager = self.eagerness.should_poll(idle_since, self.now);
            let may_block = !is_eager && self.ready.is_empty() && self.doorbell.fall_asleep();
            let timeout =
                if may_block { alarm.map(|at| at.saturating_duration_since(self.now)) } else { Some(Duration::ZERO) };
            match self.poll.poll(events, timeout) {
                Err(error) if error.kind() != ErrorKind::Interrupted => return Err(error),
                _ => self.doorbell.answer(errands),
            }
            self.now = Instant::now();
            if !(is_eager && events.is_empty() && self.ready.is_empty() && errands.is_empty()) {
                self.eagerness.end_wait(self.now - idle_since);
                return Ok(());
            }
            self.now = self.eagerness.give_way(self.now);
        }
    }

    fn enqueue(&mut self, key: usize) {
        if let Some(peer) = self.peers.get_mut(key).filter(|peer| !peer.is_queued) {
            peer.is_queued = true;
            self.ready.push(key);
        }
    }

    /// Gives each of `round` its turn, and leaves it empty.
    fn play(&mut self, round: &mut Vec<usize>, scratch: &mut [u8]) {
        let mut awaited = 0;
        round.retain(|&key| {
            let Some(zxid) = self.serve(key, scratch) else { return false };
            let is_safe = self.kernel.is_safe(zxid);
            if is_safe {
                self.deliver(key);
            } else {
                awaited = awaited.max(zxid);
                self.count_bytes(key);
            }
            !is_safe
        });
        let outcome = self.kernel.settle(awaited);
        for key in round.drain(..) {
            match &outcome {
                Ok(()) => self.deliver(key),
                Err(refusal) => self.close(key, Level::Error, refusal.clone().into_bare_error()),
            }
        }
    }

    /// Returns the zxid that its output now waits for, unless it is gone.
    fn serve(&mut self, key: usize, scratch: &mut [u8]) -> Option<Zxid> {
        // A key that was queued can have passed to a newer connection, which is then in the round twice.
        let peer = self.peers.get_mut(key).filter(|peer| peer.is_queued)?;
        peer.is_queued = false;
        match peer.serve(scratch, &self.doorman, self.kernel.limits(), self.now) {
            Ok(None) => {}
            Ok(Some(word)) => self.answer(key, word),
            Err(error) => self.close(key, Level::Debug, error),
        }
        self.peers.get(key).map(Peer::zxid)
    }

    fn answer(&mut self, key: usize, word: Word) {
        let is_local = self.peers[key].info.address.ip().is_loopback();
        match word {
            Word::ResetServer if is_local => self.traffic = Traffic::default(),
            Word::ResetConnections if is_local => {
                self.peers.iter_mut().for_each(|(_, peer)| peer.info.traffic = Traffic::default());
            }
            _ => {}
        }
        let status = Status {
            kernel: &self.kernel,
            options: &self.options,
            connections: &|| self.connections(),
            connection_count: self.connection_count(),
            traffic: self.traffic,
            uptime: self.now - self.started,
        };
        let text = status.answer(word, is_local);
        self.peers[key].say(if word.shows_the_tree() { self.kernel.zxid() } else { 0 }, &text);
    }

    fn deliver(&mut self, key: usize) {
        let Some(peer) = self.peers.get_mut(key) else { return };
        let was_lingering = peer.is_lingering();
        let next = peer.deliver(&mut self.traffic, self.kernel.limits(), self.now);
        self.lingering += usize::from(peer.is_lingering() && !was_lingering);
        if let Some(deadline) = peer.deadline(self.kernel.has_manual_clock()) {
            self.sweep_at = Some(self.sweep_at.map_or(deadline, |at| at.min(deadline)));
        }
        match next {
            Ok(Next::Wait) => {}
            Ok(Next::Turn) => self.enqueue(key),
            Ok(Next::Close) => self.remove(key),
            Err(error) => self.close(key, Level::Debug, error),
        }
        self.count_bytes(key);
    }

    fn count_bytes(&mut self, key: usize) {
        let Some(peer) = self.peers.get_mut(key) else { return };
        let bytes = peer.footprint();
        self.buffered_bytes = self.buffered_bytes + bytes - std::mem::replace(&mut peer.counted_bytes, bytes);
        if !peer.is_lender && peer.has_empty_buffer() {
            peer.is_lender = true;
            self.lenders.insert(key);
        }
        if self.buffered_bytes > self.options.buffer_bytes {
            self.make_room();
        }
    }

    /// Frees empty buffers, and closes connections only if that is not enough.
    #[cold]
    fn make_room(&mut self) {
        while self.buffered_bytes > self.options.buffer_bytes
            && let Some(key) = self.lenders.pop_first()
        {
            let peer = &mut self.peers[key];
            peer.free_empty_buffer();
            self.buffered_bytes = self.buffered_bytes + peer.footprint() - peer.counted_bytes;
            (peer.counted_bytes, peer.is_lender) = (peer.footprint(), false);
        }
        while self.buffered_bytes > self.options.buffer_bytes
            && let Some((largest, _)) = self.peers.iter().max_by_key(|(_, peer)| peer.counted_bytes)
        {
            self.close(largest, Level::Warn, "the server's buffers are full, and it holds the most");
        }
    }

    fn accept(&mut self) {
        for _ in 0..ACCEPTS_PER_ROUND {
            let idler = if self.is_full() { self.oldest_idler() } else { None };
            if let Some((_, due)) = idler.filter(|&(_, due)| due > self.now) {
                return self.accept_at = Some(due);
            }
            match self.listener.accept() {
                Ok((stream, address)) => {
                    idler.into_iter().for_each(|(key, _)| self.evict(key));
                    self.welcome(stream, address);
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => return self.accept_at = None,
                Err(error) if matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::ConnectionAborted) => {}
                // Most likely the process is out of file descriptors. The client waits in the listener's backlog.
                Err(error) => match self.oldest_idler() {
                    Some((key, due)) if due <= self.now => self.evict(key),
                    Some((_, due)) => return self.accept_at = Some(due),
                    None => {
                        log::warn!("cannot accept connections on {}: {error}", self.address());
                        return self.accept_at = Some(self.now + GRACE * 5);
                    }
                },
            }
        }
    }

    fn is_full(&self) -> bool {
        self.peers.len() >= self.options.max_connections
    }

    /// The connection that has gone longest without a session, and the time from which it may be evicted.
    fn oldest_idler(&self) -> Option<(usize, Instant)> {
        let idlers = self.peers.iter().filter(|(_, peer)| !peer.has_session());
        idlers.map(|(key, peer)| (key, peer.last_heard() + GRACE)).min_by_key(|&(_, due)| due)
    }

    fn evict(&mut self, key: usize) {
        self.close(key, Level::Debug, "it has no session, and its place is needed");
    }

    fn welcome(&mut self, mut stream: TcpStream, address: SocketAddr) {
        if self.is_full() {
            return log::warn!("turning {address} away: there are {} connections already", self.peers.len());
        }
        let key = self.peers.vacant_key();
        if let Err(error) =
            self.poll.registry().register(&mut stream, Token(key), Interest::READABLE | Interest::WRITABLE)
        {
            return log::warn!("turning {address} away: {error}");
        }
        self.peers.insert(Peer::new(Socket::new(stream), address, self.doorbell.waker(key), self.now));
        self.enqueue(key);
    }

    /// Closes the connections that have been silent for too long.
    fn sweep(&mut self) {
        let has_manual_clock = self.kernel.has_manual_clock();
        let deadlines = self.peers.iter().filter_map(|(key, peer)| Some((peer.deadline(has_manual_clock)?, key)));
        let (due, later): (Vec<_>, Vec<_>) = deadlines.partition(|&(deadline, _)| deadline <= self.now);
        self.sweep_at = later.into_iter().min().map(|(deadline, _)| deadline.max(self.now + BREATHER));
        for (_, key) in due {
            let level = if self.peers[key].has_session() { Level::Info } else { Level::Debug };
            self.close(key, level, "it has been silent for too long");
        }
    }

    fn close(&mut self, key: usize, level: Level, reason: impl std::fmt::Display) {
        if let Some(peer) = self.peers.get(key) {
            peer.report(level, reason);
            self.remove(key);
        }
    }

    fn remove(&mut self, key: usize) {
        let peer = self.peers.remove(key);
        self.buffered_bytes -= peer.counted_bytes;
        self.lingering -= usize::from(peer.is_lingering());
        self.lenders.remove(&key);
    }

    fn connection_count(&self) -> usize {
        self.peers.len() - self.lingering
    }

    fn connections(&self) -> Vec<ConnectionInfo> {
        let open = self.peers.iter().filter(|(_, peer)| !peer.is_lingering());
        let mut connections: Vec<_> = open.map(|(_, peer)| peer.describe(self.address())).collect();
        connections.sort_by_key(|connection| connection.since);
        connections
    }
}

impl Drop for EventLoop {
    fn drop(&mut self) {
        // However the loop ended, nobody is left waiting for its answer.
        self.doorbell.close();
    }
}
