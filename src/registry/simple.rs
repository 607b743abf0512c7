//! Hosting the Simple registry: the ZooKeeper registry on an in-memory kernel, behind the wire server.

use std::io::ErrorKind;
use std::net::ToSocketAddrs;
use std::time::{Duration, SystemTime};

use super::address::Kind;
use super::{Address, Registry};
use crate::server::{Server, ServerOptions};
use crate::{Error, Kernel, KernelOptions, Result};

/// A Simple registry that this process serves until it is dropped. See [`host`].
#[derive(Debug)]
#[must_use = "dropping the host stops serving"]
pub struct Host {
    server: Server,
    registry: Registry,
    kernel: Kernel,
    address: String,
}

/// Makes this process the host of a Simple registry, which needs no third party. Port 0 picks a free one.
///
/// Others [`connect`](super::connect) to its `simple://` address, and Dubbo applications join it as `zookeeper://`.
/// Java's own Simple registry is another thing: it needs Dubbo RPC, which this crate does not speak.
///
/// The entries are in memory. When the host is started again, running clients register theirs again. Anybody who can
/// reach the port can connect, unencrypted. A client's `session` is kept between a tenth of the host's and all of it.
///
/// ```
/// let host = zookernel::registry::host("simple://127.0.0.1:0")?;
/// let _cart = host.registry().register(&"tri://10.0.0.7:50051/shop.Cart".parse()?)?;
///
/// # #[cfg(feature = "remote")] {
/// let elsewhere = zookernel::registry::connect(&host.address())?;
/// assert_eq!(elsewhere.services()?[0].interface(), "shop.Cart");
/// # }
/// # Ok::<(), zookernel::Error>(())
/// ```
pub fn host(address: &str) -> Result<Host> {
    let addresses = Address::parse_all(address)?;
    let address = match &addresses[..] {
        [address] if matches!(address.kind, Kind::Simple) && address.servers().len() == 1 => address,
        _ => return Err(Error::misuse("only one simple:// address, with no backup, can be hosted")),
    };
    // Clients of an earlier host would be turned away if they had seen a later zxid than this one has reached.
    let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    let kernel = Kernel::with_options(KernelOptions::new().start_after(now.as_nanos() as u64));
    let registry = Registry::on_with(&kernel.connect()?, address.options.clone())?;
    let found = address.servers()[0].to_socket_addrs();
    let listen = found.and_then(|mut found| found.next().ok_or(ErrorKind::AddrNotAvailable.into()));
    let listen = listen.map_err(|error| Error::cannot(format_args!("host {address}"), &error))?;
    let tick = (address.session / 20).max(Duration::from_millis(1));
    let server = ServerOptions::new().listen(listen).tick(tick).start(&kernel)?;
    let group = address.options.unusual_group().map(|group| format!("?group={group}")).unwrap_or_default();
    Ok(Host { address: format!("simple://{}{group}", server.connect_string()), server, registry, kernel })
}

impl Host {
    /// The host's own client, which skips the network.
    pub fn registry(&self) -> &Registry {
        &self.registry
    }

    /// The `simple://` address that a process on this machine connects to, with the host's `group` but not its login.
    pub fn address(&self) -> String {
        self.address.clone()
    }

    /// The server, for its connections.
    pub fn server(&self) -> &Server {
        &self.server
    }

    /// The kernel that holds the entries, for a console or for locks and elections beside them.
    pub fn kernel(&self) -> &Kernel {
        &self.kernel
    }
}
