//! The multicast registry, which has no server.
//!
//! Each member announces its own entries and answers queries for them, in Dubbo's datagrams. Ours also send each
//! message three times, announce every entry four times a `session`, and drop one that goes unannounced that long.

mod datagram;
mod peer;
mod socket;
mod table;

use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};

use super::address::MulticastSettings;
use super::client::Client;
use super::filter::{Filter, Scope};
use super::handle::refuse;
use super::store::{Listing, Naming, Removal, Store};
use super::{Address, ServiceUrl, encode};
use crate::{Channel, Error, Result, Session};
use datagram::MAX_URL_BYTES;
use peer::Peer;

/// Background datagrams go out this many at a time, with a pause between, so that receivers' buffers can keep up.
const BURST: usize = 64;
const PAUSE: Duration = Duration::from_millis(1);
/// A query's answers are taken to be complete once nothing new has come for this long.
const QUIET: Duration = Duration::from_millis(25);
/// How soon the receiving thread ends on a system where it cannot be interrupted.
const RECEIVE_TIMEOUT: Duration = Duration::from_secs(2);
const LARGEST_DATAGRAM: usize = 64 << 10;

pub(super) struct MulticastStore {
    client: Arc<Client>,
    settings: MulticastSettings,
    socket: UdpSocket,
    /// Held while sending too, so that a repeat never follows the message that cancels it.
    peer: Mutex<Peer>,
    /// When the sending thread will wake by itself. It is locked only after `peer`.
    wake_at: Mutex<Duration>,
    alarm: Channel<()>,
}

impl MulticastStore {
    pub(super) fn open(client: &Arc<Client>, address: &Address, settings: MulticastSettings) -> Result<Arc<dyn Store>> {
        let joined = socket::join(settings).and_then(|it| it.set_read_timeout(Some(RECEIVE_TIMEOUT)).map(|()| it));
        let socket = joined.map_err(|error| Error::cannot(format_args!("join {address}"), &error))?;
        let peer = Peer::new(client.clock.random(), encode(&client.options.root), address.session, client.clock.now());
        let (peer, wake_at, alarm) = (Mutex::new(peer), Mutex::default(), Channel::new());
        let store = Arc::new(Self { client: client.clone(), settings, socket, peer, wake_at, alarm });
        let (receiver, sender) = (store.clone(), store.clone());
        client.spawn("registry-receive", move |task| receiver.receive(&task))?;
        client.spawn("registry-send", move |task| drop(sender.send_due(&task)))?;
        Ok(store)
    }

    fn receive(&self, task: &Session) {
        let mut buffer = vec![0; LARGEST_DATAGRAM];
        while !self.client.stop.is_cancelled() {
            let Ok((length, mut source)) = self.socket.recv_from(&mut buffer) else { continue };
            source.set_port(self.settings.group.port());
            let mut peer = self.peer.lock();
            peer.hear(&buffer[..length], task.now(), || Some(source).filter(|&source| !socket::is_local(source)));
            self.follow_up(peer);
        }
    }

    fn send_due(&self, task: &Session) -> Result<()> {
        loop {
            let (mut peer, now) = (self.peer.lock(), task.now());
            peer.advance(now);
            self.send_ready(&mut peer, BURST);
            let wake_at = peer.deadline();
            *self.wake_at.lock() = wake_at;
            self.follow_up(peer);
            self.alarm.recv_timeout(task, wake_at.saturating_sub(now).max(PAUSE))?;
        }
    }

    fn send_ready(&self, peer: &mut Peer, most: usize) {
        for (bytes, host) in std::iter::from_fn(|| peer.next(self.client.clock.now())).take(most) {
            // It will be sent again, like one that is lost on the way.
            drop(self.send(&bytes, host).inspect_err(|error| log::debug!("{error}")));
        }
    }

    fn send(&self, bytes: &[u8], host: Option<SocketAddr>) -> Result<()> {
        let sent = self.socket.send_to(bytes, host.unwrap_or(self.settings.group));
        sent.map(drop).map_err(|error| Error::cannot(format_args!("send to {}", self.client.name), &error))
    }

    /// Sends the datagram that `step` makes.
    fn act(&self, step: impl FnOnce(&mut Peer, Duration) -> Vec<u8>) -> Result<()> {
        let mut peer = self.peer.lock();
        let sent = self.send(&step(&mut peer, self.client.clock.now()), None);
        self.follow_up(peer);
        sent
    }

    /// Passes on what a step has left for the sending thread and for the board.
    fn follow_up(&self, peer: MutexGuard<'_, Peer>) {
        let (deadline, has_changes, mut wake_at) =
            (peer.deadline(), !peer.table.changes.is_empty(), self.wake_at.lock());
        let is_sooner = deadline < *wake_at;
        *wake_at = deadline.min(*wake_at);
        drop((wake_at, peer));
        if is_sooner {
            // The alarm is never closed.
            drop(self.alarm.send(()));
        }
        if let Some(Ok(reading)) = has_changes.then(|| self.client.reading(&self.client.clock)) {
            let changes = std::mem::take(&mut self.peer.lock().table.changes);
            reading.apply(Vec::new(), changes, Naming::Plain);
        }
    }

    /// By default answers are asked for by multicast, since a unicast reaches only one process on a host.
    fn as_sent(&self, query: &ServiceUrl) -> Result<ServiceUrl> {
        let is_stated = self.settings.unicast || query.filled("unicast").is_some();
        let query = if is_stated { query.clone() } else { query.with_param("unicast", "false")? };
        self.check(&query).map(|()| query)
    }

    /// Sends a query, and waits until its answers stop coming, or for its `timeout` if none comes.
    fn canvass(&self, query: &ServiceUrl) {
        // It is repeated, so one that cannot be sent is like one that is lost.
        drop(self.act(|peer, now| peer.subscribe(query, now)).inspect_err(|error| log::warn!("{error}")));
        let stated = query.param("timeout").and_then(|millis| millis.parse::<u32>().ok());
        let timeout =
            stated.map_or(self.client.options.connection_timeout, |millis| Duration::from_millis(millis.into()));
        let (clock, filter) = (&self.client.clock, Filter::of(query));
        let count = || self.peer.lock().table.count(&filter);
        let (deadline, mut known) = (clock.now() + timeout, count());
        while clock.now() < deadline && !self.client.stop.is_cancelled() {
            clock.sleep(QUIET.min(timeout));
            if std::mem::replace(&mut known, count()) == known && known > 0 {
                return;
            }
        }
    }
}

impl Store for MulticastStore {
    fn check(&self, url: &ServiceUrl) -> Result<()> {
        match url.as_str().len() {
            ..=MAX_URL_BYTES => Ok(()),
            bytes => Err(refuse("length", url, &format!("is {bytes} bytes, and a datagram holds {MAX_URL_BYTES}"))),
        }
    }

    fn is_reachable(&self) -> bool {
        true
    }

    fn put(&self, url: &ServiceUrl) -> Result<()> {
        self.act(|peer, now| peer.register(url, now))
    }

    fn remove(&self, url: &ServiceUrl, removal: Removal) -> Result<()> {
        self.act(|peer, now| peer.unregister(url, removal, now))
    }

    fn list(&self, query: &ServiceUrl, scopes: &[Scope]) -> Result<Listing> {
        self.canvass(&self.as_sent(query)?);
        Ok(self.peer.lock().table.list(scopes))
    }

    fn watch(&self, scopes: &[Scope]) -> Result<Listing> {
        let table = &mut self.peer.lock().table;
        table.is_watched = true;
        Ok(table.list(scopes))
    }

    fn unwatch(&self, _: &Scope) {}

    fn ask(&self, query: &ServiceUrl) -> Result<()> {
        let query = self.as_sent(query)?;
        let is_first = self.peer.lock().follow(&query);
        if is_first {
            self.canvass(&query);
        }
        Ok(())
    }

    fn stop_asking(&self, query: &ServiceUrl) {
        let farewell = self.peer.lock().unfollow(&Filter::of(query));
        // Receivers do nothing with it.
        drop(farewell.filter(|_| !self.client.stop.is_cancelled()).map(|bytes| self.send(&bytes, None)));
    }

    fn close(&self, _leftovers: &[ServiceUrl]) {
        let mut peer = self.peer.lock();
        peer.wind_up();
        self.send_ready(&mut peer, usize::MAX);
        socket::interrupt(&self.socket);
    }
}

/// Feeds `input` to the datagram's parser, and to a member with an entry to defend.
#[cfg(fuzzing)]
pub(super) fn fuzz(input: &[u8]) {
    if let Some(datagram) = datagram::Datagram::parse(input) {
        assert_eq!(datagram::Datagram::parse(&datagram.to_bytes()), Some(datagram));
    }
    let mut peer = Peer::new(1, "d".into(), Duration::from_secs(1), Duration::ZERO);
    peer.register(&"a://h/s".parse().unwrap(), Duration::ZERO);
    for (second, bytes) in input.split(|&byte| byte == 0).enumerate() {
        let now = Duration::from_secs(second as u64);
        peer.hear(bytes, now, || None);
        peer.advance(now);
        while peer.next(now).is_some() {}
    }
}
