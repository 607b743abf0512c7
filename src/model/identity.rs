//! Who is calling.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use sha1::{Digest, Sha1};

use super::SessionId;

/// The source of a request.
#[derive(Debug, Clone)]
pub(crate) struct Caller {
    pub(crate) session: SessionId,
    pub(crate) identity: Identity,
}

/// What ACLs are matched against.
#[derive(Debug, Clone)]
pub(crate) struct Identity {
    pub(crate) address: IpAddr,
    pub(crate) credentials: Vec<Credential>,
}

impl Identity {
    pub(crate) fn add(&mut self, credential: Credential) {
        if self.credentials.iter().all(|known| known.login != credential.login) {
            self.credentials.push(credential);
        }
    }
}

impl Default for Identity {
    fn default() -> Self {
        Self { address: Ipv4Addr::LOCALHOST.into(), credentials: Vec::new() }
    }
}

/// A login in the digest scheme.
#[derive(Clone)]
pub(crate) struct Credential {
    id: Arc<str>,
    /// `user:password`, which a remote server needs to be sent on every connection.
    pub(crate) login: Arc<str>,
}

impl Credential {
    pub(crate) fn new(user: &str, password: &str) -> Self {
        Self::parse(&format!("{user}:{password}"))
    }

    /// From `user:password`. Any text will do, since a wrong password is just another identity.
    pub(crate) fn parse(login: &str) -> Self {
        let user = login.split_once(':').map_or(login, |(user, _)| user);
        let hash = BASE64_STANDARD.encode(Sha1::digest(login));
        Self { id: format!("{user}:{hash}").into(), login: login.into() }
    }

    /// The id that a digest ACL entry holds.
    pub(crate) fn id(&self) -> &str {
        &self.id
    }

    pub(crate) fn user(&self) -> &str {
        self.id.split_once(':').map_or(&self.id, |(user, _)| user)
    }
}

/// Shows the user alone: a hash can be cracked.
impl fmt::Debug for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Credential").field(&self.user()).finish()
    }
}
