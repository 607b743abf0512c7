//! How a session is opened.

use std::net::IpAddr;
use std::time::Duration;

use crate::model::{Credential, Error, Identity, Result};

/// Options for [`Kernel::connect_with`](crate::Kernel::connect_with).
///
/// ```
/// use std::time::Duration;
/// use zookernel::{Kernel, SessionOptions, SessionState};
///
/// let kernel = Kernel::with_manual_clock();
/// let session = kernel.connect_with(SessionOptions::new().timeout(Duration::from_secs(5)).lease(true))?;
/// kernel.advance(Duration::from_secs(4))?;
/// session.renew()?;
/// kernel.advance(Duration::from_secs(4))?;
/// assert_eq!(session.state(), SessionState::Connected);
/// kernel.advance(Duration::from_secs(1))?;
/// assert_eq!(session.state(), SessionState::Expired);
/// # Ok::<(), zookernel::Error>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct SessionOptions {
    pub(crate) timeout: Duration,
    pub(crate) is_lease: bool,
    pub(crate) identity: Identity,
}

impl SessionOptions {
    /// A 30-second timeout, no lease and no credentials, calling from 127.0.0.1.
    pub fn new() -> Self {
        Self { timeout: Duration::from_secs(30), is_lease: false, identity: Identity::default() }
    }

    /// How long the session survives being cut off, or a lease survives without being renewed.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Makes the session expire unless [`Session::renew`](crate::Session::renew) is called within every timeout, so
    /// that a thread that hangs loses its locks. No other call renews it, and nor does waiting.
    pub fn lease(self, is_lease: bool) -> Self {
        Self { is_lease, ..self }
    }

    /// Adds a credential in the digest scheme.
    pub fn digest(mut self, user: &str, password: &str) -> Self {
        self.identity.add(Credential::new(user, password));
        self
    }

    /// The address that `ip` ACLs see the session as calling from.
    pub fn address(mut self, address: IpAddr) -> Self {
        self.identity.address = address;
        self
    }

    pub(crate) fn check(&self) -> Result<()> {
        Error::check_timeout("a session timeout", self.timeout)
    }
}

impl Default for SessionOptions {
    fn default() -> Self {
        Self::new()
    }
}
