//! Accepts connections, and gives each a thread.

use std::io::{self, ErrorKind, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use mio::net::TcpListener;
use mio::{Events, Interest, Poll, Token, Waker};
use parking_lot::Mutex;
use slab::Slab;

use super::{ConsoleOptions, terminal};
use crate::kernel::Kernel;

const MAX_CONNECTIONS: usize = 64;
const RETRY: Duration = Duration::from_millis(200);
const LISTENER: Token = Token(0);
const STOP: Token = Token(1);

/// What every connection shares.
pub(super) struct Shared {
    pub(super) kernel: Kernel,
    /// Its address is the one that was bound.
    pub(super) options: ConsoleOptions,
    pub(super) sockets: Mutex<Slab<Arc<TcpStream>>>,
    /// Disconnected when the console stops.
    pub(super) closing: Receiver<()>,
}

pub(super) struct Listener {
    address: SocketAddr,
    stop: Waker,
    thread: Option<JoinHandle<()>>,
}

impl Listener {
    pub(super) fn start(kernel: &Kernel, mut listener: TcpListener, options: ConsoleOptions) -> io::Result<Self> {
        let poll = Poll::new()?;
        poll.registry().register(&mut listener, LISTENER, Interest::READABLE)?;
        let (address, stop) = (listener.local_addr()?, Waker::new(poll.registry(), STOP)?);
        let (open, closing) = crossbeam_channel::bounded(0);
        let shared =
            Shared { kernel: kernel.clone(), options: options.listen(address), sockets: Mutex::default(), closing };
        let thread = thread::Builder::new()
            .name("zookernel-console".into())
            .spawn(move || run(poll, listener, open, &shared))?;
        Ok(Self { address, stop, thread: Some(thread) })
    }

    pub(super) fn address(&self) -> SocketAddr {
        self.address
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if self.stop.wake().is_ok() {
            drop(self.thread.take().map(JoinHandle::join));
        }
    }
}

fn run(mut poll: Poll, listener: TcpListener, open: Sender<()>, shared: &Shared) {
    thread::scope(|scope| {
        let mut events = Events::with_capacity(2);
        while !events.iter().any(|event| event.token() == STOP) {
            let timeout = match listener.accept() {
                Ok((socket, _)) => {
                    welcome(scope, socket.into(), shared);
                    Some(Duration::ZERO)
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => None,
                Err(error) => {
                    log::warn!("the console cannot accept a connection: {error}");
                    Some(RETRY)
                }
            };
            if let Err(error) = poll.poll(&mut events, timeout)
                && error.kind() != ErrorKind::Interrupted
            {
                log::error!("the console has stopped: {error}");
                break;
            }
        }
        drop((listener, open));
        shared.sockets.lock().iter().for_each(|(_, socket)| drop(socket.shutdown(Shutdown::Both)));
    });
}

fn welcome<'scope>(scope: &'scope thread::Scope<'scope, '_>, socket: TcpStream, shared: &'scope Shared) {
    let mut sockets = shared.sockets.lock();
    if sockets.len() >= MAX_CONNECTIONS {
        return drop(write!(&socket, "The console has {MAX_CONNECTIONS} connections already.\r\n"));
    }
    let socket = Arc::new(socket);
    let key = sockets.insert(socket.clone());
    let serve = move || {
        if let Err(error) = terminal::serve(&socket, shared) {
            log::debug!("closing a console connection: {error}");
        }
        shared.sockets.lock().remove(key);
    };
    if let Err(error) = thread::Builder::new().name("zookernel-console".into()).spawn_scoped(scope, serve) {
        log::warn!("the console cannot serve a connection: {error}");
        sockets.remove(key);
    }
}
