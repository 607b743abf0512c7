//! Opens a listening socket, and works out how many connections the process can afford.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use crate::model::{Error, Result};

/// A client that finds the backlog full waits a second to try again, and the default is only 128.
const BACKLOG: i32 = 4_096;
/// Files left for everything else in the process, such as a store's next log.
const SPARE_FILES: u64 = 64;

/// Its error names the address, and says what to do about the usual causes.
pub(crate) fn bind(address: SocketAddr) -> Result<mio::net::TcpListener> {
    let lengthen_backlog = |listener| socket2::SockRef::from(&listener).listen(BACKLOG).map(|()| listener);
    mio::net::TcpListener::bind(address).and_then(lengthen_backlog).map_err(|error| {
        let cause = match error.kind() {
            ErrorKind::AddrInUse => "the port is already in use; stop its owner or choose another (0 picks a free one)",
            ErrorKind::AddrNotAvailable => "this machine does not have that address",
            _ => &error.to_string(),
        };
        Error::Io { kind: error.kind(), cause: format!("cannot listen on {address}: {cause}").into() }
    })
}

/// Where a client on this machine finds a listener, which may be bound to every interface.
pub(crate) fn reachable(mut address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    address
}

pub(super) fn affordable_connections() -> usize {
    #[cfg(unix)]
    let files = rlimit::Resource::NOFILE.get_soft().unwrap_or(u64::MAX);
    #[cfg(not(unix))]
    let files = u64::MAX;
    usize::try_from(files - SPARE_FILES.min(files / 2)).unwrap_or(usize::MAX)
}
