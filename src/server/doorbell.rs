//! How other threads get the event loop's attention.

use std::io;
use std::sync::Arc;
use std::task::{Wake, Waker};

use crossbeam_channel::{Receiver, Sender};
use mio::{Registry, Token};
use parking_lot::Mutex;

use super::ConnectionInfo;

pub(super) struct Doorbell {
    waker: mio::Waker,
    inner: Mutex<Inner>,
}

#[derive(Default)]
struct Inner {
    errands: Errands,
    /// Only then does ringing take a system call.
    is_asleep: bool,
}

/// What the loop has been asked to do.
#[derive(Default)]
pub(super) struct Errands {
    /// Connections that have events.
    pub(super) peers: Vec<usize>,
    pub(super) askers: Vec<Sender<Vec<ConnectionInfo>>>,
    /// Those who ask only how many connections there are.
    pub(super) counters: Vec<Sender<usize>>,
    pub(super) is_closed: bool,
}

impl Errands {
    pub(super) fn is_empty(&self) -> bool {
        self.peers.is_empty() && self.askers.is_empty() && self.counters.is_empty() && !self.is_closed
    }
}

struct PeerBell {
    doorbell: Arc<Doorbell>,
    key: usize,
}

impl Doorbell {
    pub(super) fn new(registry: &Registry, token: Token) -> io::Result<Arc<Self>> {
        Ok(Arc::new(Self { waker: mio::Waker::new(registry, token)?, inner: Mutex::default() }))
    }

    /// Waking this gives a connection a turn.
    pub(super) fn waker(self: &Arc<Self>, key: usize) -> Waker {
        Arc::new(PeerBell { doorbell: self.clone(), key }).into()
    }

    /// Asks for the list of connections. A loop that has stopped hangs up instead.
    pub(super) fn ask(&self) -> Receiver<Vec<ConnectionInfo>> {
        let (asker, answer) = crossbeam_channel::bounded(1);
        self.ring(|errands| errands.askers.extend((!errands.is_closed).then_some(asker)));
        answer
    }

    /// As [`ask`](Self::ask), for their number.
    #[cfg(feature = "console")]
    pub(super) fn ask_count(&self) -> Receiver<usize> {
        let (asker, answer) = crossbeam_channel::bounded(1);
        self.ring(|errands| errands.counters.extend((!errands.is_closed).then_some(asker)));
        answer
    }

    pub(super) fn close(&self) {
        self.ring(|errands| *errands = Errands { is_closed: true, ..Errands::default() });
    }

    /// Returns whether the loop may block, in which case the next ring wakes it.
    pub(super) fn fall_asleep(&self) -> bool {
        let mut inner = self.inner.lock();
        inner.is_asleep = inner.errands.is_empty();
        inner.is_asleep
    }

    /// Exchanges the waiting errands for `done`, which are none.
    pub(super) fn answer(&self, done: &mut Errands) {
        let mut inner = self.inner.lock();
        inner.is_asleep = false;
        done.is_closed = inner.errands.is_closed;
        std::mem::swap(&mut inner.errands, done);
    }

    fn ring(&self, add: impl FnOnce(&mut Errands)) {
        let mut inner = self.inner.lock();
        add(&mut inner.errands);
        let was_asleep = std::mem::take(&mut inner.is_asleep);
        drop(inner);
        if was_asleep && let Err(error) = self.waker.wake() {
            log::error!("cannot wake the server: {error}");
        }
    }
}

impl Wake for PeerBell {
    fn wake(self: Arc<Self>) {
        self.doorbell.ring(|errands| errands.peers.push(self.key));
    }
}
