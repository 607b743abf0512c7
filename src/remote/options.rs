//! How an ensemble is reached.

use std::time::Duration;

use super::Sasl;
use crate::model::{Error, Limits, Result};
use crate::session::SessionOptions;

/// Options for [`connect_with`](super::connect_with).
///
/// ```no_run
/// use std::time::Duration;
/// use zookernel::SessionOptions;
/// use zookernel::remote::{self, RemoteOptions};
///
/// let options = RemoteOptions::new()
///     .session(SessionOptions::new().timeout(Duration::from_secs(10)).digest("deploy", "secret"))
///     .connection_timeout(Duration::from_secs(2));
/// let session = remote::connect_with("a,b,c/app", options)?;
/// # Ok::<(), zookernel::Error>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct RemoteOptions {
    pub(super) session: SessionOptions,
    pub(super) connection_timeout: Duration,
    pub(super) limits: Limits,
    pub(super) sasl: Option<Sasl>,
    #[cfg(feature = "tls")]
    pub(super) tls: Option<super::Tls>,
}

impl RemoteOptions {
    /// The protocol counts milliseconds in 31 bits.
    pub(super) const LONGEST_TIMEOUT: Duration = Duration::from_millis(i32::MAX as u64);

    /// The default [`SessionOptions`] and [`Limits`], a 5-second connection timeout, no TLS and no SASL.
    pub fn new() -> Self {
        Self {
            session: SessionOptions::new(),
            connection_timeout: Duration::from_secs(5),
            limits: Limits::default(),
            sasl: None,
            #[cfg(feature = "tls")]
            tls: None,
        }
    }

    /// The session's timeout, lease and digest credentials. The ensemble may grant another timeout, which
    /// [`Session::timeout`](crate::Session::timeout) reports, and it sees the address for itself.
    pub fn session(self, session: SessionOptions) -> Self {
        Self { session, ..self }
    }

    /// The longest wait for a connection: when the session opens, when a call finds it cut off, and when it closes.
    pub fn connection_timeout(self, timeout: Duration) -> Self {
        Self { connection_timeout: timeout.min(Self::LONGEST_TIMEOUT), ..self }
    }

    /// Set [`Limits::request_bytes`] to the ensemble's `jute.maxbuffer`: a server answers a longer request by
    /// dropping the connection.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Logs in with SASL on every connection.
    pub fn sasl(self, sasl: Sasl) -> Self {
        Self { sasl: Some(sasl), ..self }
    }

    /// Encrypts every connection. The connect string must name each server's `secureClientPort`.
    #[cfg(feature = "tls")]
    pub fn tls(self, tls: super::Tls) -> Self {
        Self { tls: Some(tls), ..self }
    }

    pub(super) fn check(&self) -> Result<()> {
        Error::check_timeout("a connection timeout", self.connection_timeout)?;
        self.session.check()
    }
}

impl Default for RemoteOptions {
    fn default() -> Self {
        Self::new()
    }
}

impl From<SessionOptions> for RemoteOptions {
    fn from(session: SessionOptions) -> Self {
        Self::new().session(session)
    }
}
