//! A connection's first message, which opens or resumes a session.

use std::io;
use std::net::IpAddr;
use std::sync::LazyLock;
use std::time::Duration;

use hmac::{Hmac, KeyInit, Mac};
use sha1::Sha1;

use super::ServerOptions;
use super::output::Output;
use crate::jute::{Malformed, Reader, Writer};
use crate::kernel::Kernel;
use crate::kernel::connection::Connection;
use crate::kernel::shared::Pending;
use crate::model::{Refusal, SessionId, Zxid};

/// A real one has 45.
pub(super) const MAX_HANDSHAKE_BYTES: usize = 1 << 10;

type Password = [u8; 16];

/// Grants sessions.
pub(super) struct Doorman {
    kernel: Kernel,
    options: ServerOptions,
    secret: [u8; 32],
}

/// Why a client gets no session.
#[derive(Debug, thiserror::Error)]
pub(super) enum Denial {
    #[error("its handshake is malformed: {0}")]
    Malformed(#[from] Malformed),
    #[error("it has seen the zxid {seen:#x} and this server is at {last:#x}, so it knew another tree")]
    Ahead { seen: i64, last: Zxid },
    #[error("its password for the session {0} is wrong")]
    WrongPassword(SessionId),
    #[error("its session is over")]
    Expired,
    #[error("its session is cut off by a scripted fault")]
    CutOff,
}

impl Doorman {
    pub(super) fn new(kernel: &Kernel, options: &ServerOptions) -> io::Result<Self> {
        /// One for the process, so that a session can move between the servers of one kernel.
        static SECRET: LazyLock<Result<[u8; 32], getrandom::Error>> = LazyLock::new(|| {
            let mut secret = [0; 32];
            getrandom::fill(&mut secret).map(|()| secret)
        });
        let secret = kernel.lasting_secret().map_or_else(|| *SECRET, Ok);
        let secret = secret.map_err(|error| io::Error::other(format!("no randomness for passwords: {error}")))?;
        Ok(Self { kernel: kernel.clone(), options: options.clone(), secret })
    }

    /// Returns the connection and its session's timeout. Only a denial that means expiry is answered: after the
    /// others, a client tries again.
    pub(super) fn admit(&self, frame: &[u8], from: IpAddr, out: &mut Output) -> Result<(Connection, Duration), Denial> {
        let mut fields = Reader::new(frame);
        let (_protocol, seen, wanted_ms) = (fields.i32()?, fields.i64()?, fields.i32()?);
        let (resumed, password) = (SessionId::new(fields.u64()?), fields.buf()?.unwrap_or_default());
        let knows_read_only = fields.bool().is_ok();
        let mut answer = |zxid, timeout: Duration, session: u64, password: Password| {
            out.greet(zxid, |out| {
                out.sized(|out| {
                    out.i32(0).i32(timeout.as_millis() as i32).u64(session).buf(Some(&password));
                    if knows_read_only {
                        out.bool(false);
                    }
                });
            });
        };

        let last = self.kernel.zxid();
        if seen > last as i64 {
            return Err(Denial::Ahead { seen, last });
        }
        if let Some(session) = resumed.filter(|&session| !is_same(&self.password(session), password)) {
            answer(0, Duration::ZERO, 0, Password::default());
            return Err(Denial::WrongPassword(session));
        }
        let wanted = Duration::from_millis(wanted_ms.max(0) as u64);
        let timeout = wanted.clamp(self.options.min_timeout(), self.options.max_timeout());
        match self.kernel.attach(resumed, from, timeout) {
            Pending { zxid, outcome: Ok(connection) } => {
                answer(zxid, timeout, connection.session().get(), self.password(connection.session()));
                Ok((connection, timeout))
            }
            Pending { zxid, outcome: Err(Refusal::SessionExpired) } => {
                answer(zxid, Duration::ZERO, 0, Password::default());
                Err(Denial::Expired)
            }
            Pending { outcome: Err(_), .. } => Err(Denial::CutOff),
        }
    }

    /// Derived, so that no table of passwords has to be kept or stored.
    fn password(&self, session: SessionId) -> Password {
        let mac = Hmac::<Sha1>::new_from_slice(&self.secret).expect("a key may have any length");
        let digest = mac.chain_update(session.get().to_be_bytes()).finalize().into_bytes();
        std::array::from_fn(|index| digest[index])
    }
}

/// Takes as long wherever the two differ.
fn is_same(password: &Password, given: &[u8]) -> bool {
    Password::try_from(given).is_ok_and(|given| u128::from_ne_bytes(*password) ^ u128::from_ne_bytes(given) == 0)
}
