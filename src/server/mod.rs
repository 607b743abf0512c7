//! ZooKeeper's wire protocol in front of a kernel, so that any existing client can use it.
//!
//! A [`Server`] only translates. In-process sessions and wire clients share one tree, and the kernel's scripted
//! faults and manual clock work on both.
//!
//! ```
//! use std::io::{Read, Write};
//! use std::net::TcpStream;
//! use zookernel::Kernel;
//! use zookernel::server::Server;
//!
//! let kernel = Kernel::new();
//! let server = Server::start(&kernel)?;
//! // Hand this to zookeeper-client, Curator or kazoo.
//! let connect_string = server.connect_string();
//!
//! let mut socket = TcpStream::connect(connect_string)?;
//! socket.write_all(b"ruok")?;
//! let mut answer = String::new();
//! socket.read_to_string(&mut answer)?;
//! assert_eq!(answer, "imok");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod decode;
mod dispatch;
mod doorbell;
mod eagerness;
mod encode;
mod event_loop;
#[cfg(fuzzing)]
mod fuzzing;
mod handshake;
mod listener;
mod options;
mod output;
mod peer;
mod socket;
mod traffic;
mod words;

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

#[cfg(fuzzing)]
pub use fuzzing::fuzz;
pub use options::ServerOptions;
pub use traffic::ConnectionInfo;

#[cfg(feature = "console")]
pub(crate) use listener::bind;

use crate::kernel::Kernel;
use crate::model::{Error, Result};
use doorbell::Doorbell;
use event_loop::EventLoop;

#[cfg(doctest)]
#[doc = include_str!("../../docs/server.md")]
struct Manual;

/// Serves a kernel to ZooKeeper clients, from one thread.
///
/// Dropping it closes the listener and every connection, and ends the thread. As when a ZooKeeper server goes down,
/// its clients' sessions expire after their timeouts, unless they resume on another server of the same kernel.
#[must_use = "the server stops when it is dropped"]
pub struct Server {
    monitor: Monitor,
    thread: Option<JoinHandle<()>>,
}

/// Looks into a server without keeping it running.
#[derive(Clone)]
pub(crate) struct Monitor {
    pub(crate) address: SocketAddr,
    #[cfg_attr(not(feature = "console"), allow(dead_code))]
    pub(crate) max_connections: usize,
    doorbell: Arc<Doorbell>,
}

impl Server {
    /// Serves `kernel` on a free loopback port. [`ServerOptions`] chooses otherwise.
    pub fn start(kernel: &Kernel) -> Result<Self> {
        ServerOptions::new().start(kernel)
    }

    fn launch(kernel: &Kernel, options: &ServerOptions) -> Result<Self> {
        let listener = listener::bind(options.address)?;
        let launched = EventLoop::new(kernel, listener, options).and_then(|event_loop| {
            let monitor = event_loop.monitor();
            let thread = thread::Builder::new().name("zookernel-server".into()).spawn(|| event_loop.run())?;
            Ok(Self { monitor, thread: Some(thread) })
        });
        launched.map_err(|error| Error::cannot("start the server", &error))
    }

    /// Where it listens, with the port that it got.
    pub fn address(&self) -> SocketAddr {
        self.monitor.address
    }

    /// The `host:port` that a client on this machine connects to.
    pub fn connect_string(&self) -> String {
        listener::reachable(self.address()).to_string()
    }

    /// The open connections, oldest first. This is how a test learns a client's session id, to aim a fault at it.
    pub fn connections(&self) -> Vec<ConnectionInfo> {
        self.monitor.doorbell.ask().recv().unwrap_or_default()
    }

    #[cfg(feature = "console")]
    pub(crate) fn monitor(&self) -> Monitor {
        self.monitor.clone()
    }
}

#[cfg(feature = "console")]
impl Monitor {
    const PATIENCE: std::time::Duration = std::time::Duration::from_secs(5);

    /// `None` if the server has stopped or is stuck.
    pub(crate) fn connections(&self) -> Option<Vec<ConnectionInfo>> {
        self.doorbell.ask().recv_timeout(Self::PATIENCE).ok()
    }

    /// As [`connections`](Self::connections), without holding the server up to list them.
    pub(crate) fn connection_count(&self) -> Option<usize> {
        self.doorbell.ask_count().recv_timeout(Self::PATIENCE).ok()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.monitor.doorbell.close();
        // A panic has been reported by the thread itself.
        drop(self.thread.take().map(JoinHandle::join));
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Server").field(&self.address()).finish()
    }
}
