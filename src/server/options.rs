//! How a server is started.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use super::Server;
use crate::kernel::Kernel;
use crate::model::{Error, Result};

/// Options for a [`Server`].
///
/// ```
/// use std::time::Duration;
/// use zookernel::Kernel;
/// use zookernel::server::ServerOptions;
///
/// // Sessions may be as short as 100 ms.
/// let server = ServerOptions::new().tick(Duration::from_millis(50)).start(&Kernel::new())?;
/// assert!(server.address().ip().is_loopback());
/// # Ok::<(), zookernel::Error>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct ServerOptions {
    pub(super) address: SocketAddr,
    pub(super) tick: Duration,
    pub(super) max_connections: usize,
    pub(super) buffer_bytes: usize,
}

impl ServerOptions {
    /// The longest tick, about 30 hours: twenty of them are the most milliseconds that the protocol can express.
    pub const MAX_TICK: Duration = Duration::from_millis(i32::MAX as u64 / 20);

    /// A free loopback port, and ZooKeeper's usual tick of two seconds.
    pub fn new() -> Self {
        Self {
            address: (Ipv4Addr::LOCALHOST, 0).into(),
            tick: Duration::from_secs(2),
            max_connections: 16_384,
            buffer_bytes: 128 << 20,
        }
    }

    /// Where to listen. Port 0 picks a free one. The protocol has no encryption, and anyone may open a session.
    pub fn listen(self, address: SocketAddr) -> Self {
        Self { address, ..self }
    }

    /// The unit of session timeouts: a client gets the one that it asks for, within 2 to 20 ticks. A tick must be at
    /// least a millisecond, and one over [`MAX_TICK`](Self::MAX_TICK) counts as that.
    pub fn tick(self, tick: Duration) -> Self {
        Self { tick: tick.min(Self::MAX_TICK), ..self }
    }

    /// The most connections at once: 16,384 by default, and always fewer than the process may have open files. At the
    /// limit a newcomer displaces the oldest connection that has no session, or else is turned away.
    pub fn max_connections(self, max_connections: usize) -> Self {
        Self { max_connections, ..self }
    }

    /// The most memory that all connections together hold for unfinished requests and unsent replies: 128 MiB by
    /// default. Past it, empty buffers are freed, and if that is not enough the connection that holds the most is
    /// closed.
    pub fn buffer_bytes(self, buffer_bytes: usize) -> Self {
        Self { buffer_bytes, ..self }
    }

    /// Starts a server for `kernel`. Clients can connect as soon as this returns.
    pub fn start(&self, kernel: &Kernel) -> Result<Server> {
        Error::check_timeout("a tick", self.tick)?;
        if self.max_connections == 0 || self.buffer_bytes == 0 {
            return Err(Error::misuse("max_connections and buffer_bytes must be at least 1: usize::MAX sets no limit"));
        }
        Server::launch(kernel, self)
    }

    pub(super) fn min_timeout(&self) -> Duration {
        self.tick * 2
    }

    pub(super) fn max_timeout(&self) -> Duration {
        self.tick * 20
    }
}

impl Default for ServerOptions {
    fn default() -> Self {
        Self::new()
    }
}
