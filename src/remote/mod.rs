//! Sessions on a real ZooKeeper ensemble, version 3.6 or later.
//!
//! [`connect`] returns the same [`Session`] as a [`Kernel`](crate::Kernel) does, so every recipe works on it. Each
//! session has one background thread, which hears events, pings and reconnects. No async runtime is involved.
//!
//! ```no_run
//! use zookernel::recipes::Lock;
//!
//! let session = zookernel::remote::connect("a:2181,b:2181,c:2181/app")?;
//! let guard = Lock::new(&session, "/locks/report").acquire()?;
//! println!("fencing token {}", guard.token());
//! # Ok::<(), zookernel::Error>(())
//! ```

mod address;
mod backend;
mod client;
mod dial;
mod digest_md5;
mod driver;
mod link;
mod options;
mod reply;
mod request;
mod sasl;
mod solitude;
#[cfg(feature = "tls")]
mod tls;
mod watches;

use std::sync::Arc;

pub use options::RemoteOptions;
pub use sasl::{Sasl, SaslExchange};
#[cfg(feature = "tls")]
pub use tls::Tls;

use crate::model::{CreateMode, Error, Result};
use crate::session::Session;
use address::ConnectString;
use backend::Remote;

/// Opens a session with the default [options](RemoteOptions).
///
/// A connect string is servers with commas between them, then an optional chroot: `a:2181, b, [::1]:2182/app`. The
/// default port is 2181. The chroot is created if it is missing and its parent's ACL allows that.
///
/// # Errors
///
/// [`Error::Misuse`] for a bad string. [`Error::Unreachable`], which says what happened at each server, if none
/// grants a session: at once if they all refuse, and otherwise after the
/// [connection timeout](RemoteOptions::connection_timeout).
pub fn connect(connect_string: &str) -> Result<Session> {
    connect_with(connect_string, RemoteOptions::new())
}

/// As [`connect`], with [`RemoteOptions`] or just [`SessionOptions`](crate::SessionOptions).
pub fn connect_with(connect_string: &str, options: impl Into<RemoteOptions>) -> Result<Session> {
    let (ConnectString { servers, root }, options) = (ConnectString::parse(connect_string)?, options.into());
    options.check()?;
    let session = Session::new(Remote::open(Arc::from(servers), options, || Ok(()))?);
    let Some(root) = root else { return Ok(session) };
    let session = session.chroot(&root)?;
    ensure_root(&session)?;
    Ok(session)
}

/// Code that moves here from a kernel expects `/` to exist.
fn ensure_root(session: &Session) -> Result<()> {
    let ensure = || session.exists("/")?.map_or_else(|| session.ensure_path("/", CreateMode::Persistent), |_| Ok(()));
    match ensure().or_else(|error| if error.is_connection_lost() { ensure() } else { Err(error) }) {
        Err(Error::NoAuth { .. }) => Ok(()),
        outcome => outcome,
    }
}

/// Feeds `input` to every parser in this module.
#[cfg(fuzzing)]
pub fn fuzz(input: &[u8]) {
    drop(ConnectString::parse(&String::from_utf8_lossy(input)));
    digest_md5::fuzz(input);
    reply::fuzz(input);
}

#[cfg(all(doctest, feature = "sim"))]
#[doc = include_str!("../../docs/ensemble.md")]
struct Manual;
