//! The settings that every kind of registry has.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

const USUAL_ROOT: &str = "/dubbo";

/// Options for [`Registry::on_with`](super::Registry::on_with). An [address](super::Address) spells the same ones.
///
/// ```
/// use zookernel::registry::{Registry, RegistryOptions};
///
/// let session = zookernel::Kernel::new().connect()?;
/// let registry = Registry::on_with(&session, RegistryOptions::new().group("blue").login("ops", "secret"))?;
/// let _cart = registry.register(&"tri://10.0.0.7:50051/shop.Cart".parse()?)?;
/// assert_eq!(session.children("/blue/shop.Cart/providers")?.len(), 1);
/// # Ok::<(), zookernel::Error>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct RegistryOptions {
    /// With a slash before it and none after, so it is empty for the top of the tree.
    pub(super) root: String,
    pub(super) login: Option<Login>,
    pub(super) check: bool,
    pub(super) retry_period: Duration,
    pub(super) connection_timeout: Duration,
    pub(super) cache_file: Option<PathBuf>,
    pub(super) saves_at_once: bool,
}

#[derive(Clone)]
pub(super) struct Login {
    pub(super) user: String,
    pub(super) password: String,
}

impl RegistryOptions {
    /// The group `dubbo`, no login, failures reported, retries every five seconds, and no cache file.
    pub fn new() -> Self {
        Self {
            root: USUAL_ROOT.into(),
            login: None,
            check: true,
            retry_period: Duration::from_secs(5),
            connection_timeout: Duration::from_secs(5),
            cache_file: None,
            saves_at_once: false,
        }
    }

    /// Keeps the entries under `/<group>`, apart from other groups'. It has nothing to do with a service's `group`.
    pub fn group(self, group: &str) -> Self {
        let group = group.trim_matches('/');
        Self { root: if group.is_empty() { String::new() } else { format!("/{group}") }, ..self }
    }

    /// Adds a digest credential to the session, and makes nodes that anybody can read and only this login can change.
    pub fn login(self, user: &str, password: &str) -> Self {
        Self { login: Some(Login { user: user.into(), password: password.into() }), ..self }
    }

    /// With `false`, a call that the registry cannot serve succeeds, and is retried in the background.
    pub fn check(self, check: bool) -> Self {
        Self { check, ..self }
    }

    /// How long to wait between background retries, rounded up to a millisecond. They never run out.
    pub fn retry_period(self, period: Duration) -> Self {
        Self { retry_period: period.max(Duration::from_millis(1)), ..self }
    }

    /// How long a call waits for a connection, or a save for the cache file's lock: five seconds by default. An address
    /// calls it `timeout`.
    pub fn connection_timeout(self, timeout: Duration) -> Self {
        Self { connection_timeout: timeout, ..self }
    }

    /// Saves the lists that are subscribed to or looked up in a file, in the background and on closing, and answers
    /// from it while the registry cannot be reached. Only clients of one registry and one group may share a file.
    pub fn cache_file(self, path: impl Into<PathBuf>) -> Self {
        Self { cache_file: Some(path.into()), ..self }
    }

    /// With `true`, the cache file is saved before a list is returned. An address calls it `save.file`.
    pub fn save_at_once(self, saves_at_once: bool) -> Self {
        Self { saves_at_once, ..self }
    }

    /// The group as an address spells it, unless it is the default.
    pub(super) fn unusual_group(&self) -> Option<&str> {
        (self.root != USUAL_ROOT).then(|| self.root.strip_prefix('/').unwrap_or("/"))
    }
}

impl Default for RegistryOptions {
    fn default() -> Self {
        Self::new()
    }
}

/// Not even the user, which is where a password lands if the colon before it is left out.
impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("***")
    }
}
