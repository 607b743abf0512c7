//! The seam between the shared core and one kind of registry.

use std::time::SystemTime;

use super::ServiceUrl;
use super::filter::{Folder, Scope};
use crate::{Error, Result};

/// A back end. It makes single attempts, and tells its [`Client`](super::client::Client) what it hears. Remembering,
/// retrying and notifying are the core's. No two calls for one URL overlap, and nor do two that watch.
pub(super) trait Store: Send + Sync {
    /// How it spells an entry's name.
    fn naming(&self) -> Naming {
        Naming::Plain
    }

    /// Refuses a URL that no retry could write.
    fn check(&self, _url: &ServiceUrl) -> Result<()> {
        Ok(())
    }

    /// Whether a call has a chance. While it has none, those who need no answer do not wait for one.
    fn is_reachable(&self) -> bool;

    /// After `error`, waits for a recovery that is already under way, and says whether to try again. It is called
    /// with no turn held, since recovering takes them.
    fn await_recovery(&self, _error: &Error) -> bool {
        false
    }

    fn put(&self, url: &ServiceUrl) -> Result<()>;

    /// Writes entries again, each with the time that it was registered at, and says how each fared.
    fn restore(&self, entries: &[(ServiceUrl, SystemTime)]) -> Vec<Result<Restored>> {
        entries.iter().map(|(url, _)| self.put(url).map(|()| Restored::Present)).collect()
    }

    fn remove(&self, url: &ServiceUrl, removal: Removal) -> Result<()>;

    /// What the scopes of `query` hold now.
    fn list(&self, query: &ServiceUrl, scopes: &[Scope]) -> Result<Listing>;

    /// Starts reporting changes to `scopes`, which may be watched already, and only then lists them: otherwise a
    /// change just after the listing would never be heard.
    fn watch(&self, scopes: &[Scope]) -> Result<Listing>;

    fn unwatch(&self, scope: &Scope);

    /// For a registry without a server: has its members answer `query` from now on, and waits for the first answers.
    fn ask(&self, _query: &ServiceUrl) -> Result<()> {
        Ok(())
    }

    /// Undoes one successful [`ask`](Self::ask).
    fn stop_asking(&self, _query: &ServiceUrl) {}

    /// Ends its connections and tasks. `leftovers` are dynamic entries that could not be removed.
    fn close(&self, leftovers: &[ServiceUrl]);
}

/// Folders with their entries' names, as stored.
pub(super) type Listing = Vec<(Folder, Vec<Box<str>>)>;

/// An entry came or went.
pub(super) struct Change {
    pub(super) folder: Folder,
    pub(super) name: Box<str>,
    pub(super) is_present: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Removal {
    /// This client registered it. A dynamic entry that another has taken over since is left alone.
    Own,
    /// Whoever registered it is to stop keeping it up.
    Anybodys,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Restored {
    Present,
    /// Another client has unregistered it, so it was not written.
    #[cfg_attr(not(feature = "redis"), allow(dead_code))]
    Withdrawn,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Naming {
    Plain,
    Encoded,
}

impl Naming {
    /// The entry that is stored as `name`, unless it is unreadable or belongs elsewhere.
    pub(super) fn read(self, folder: &Folder, name: &str) -> Option<ServiceUrl> {
        let skip = |error: &Error| log::debug!("skipping an entry of {folder:?}: {error}");
        let url: Result<ServiceUrl> = match self {
            Self::Plain => name.parse(),
            Self::Encoded => super::decode(name).and_then(|text| text.parse()),
        };
        // Dubbo for Python leaves the interface out.
        let named = |url: ServiceUrl| match url.interface() {
            "" => url.with_param("interface", &folder.interface),
            _ => Ok(url),
        };
        let is_entry = |url: &ServiceUrl| {
            url.scheme() != "empty" && url.interface() == folder.interface && url.category() == folder.category
        };
        url.and_then(named).inspect_err(skip).ok().filter(is_entry)
    }
}

/// Logs why a connection fails, but not again while the reason stays the same.
#[derive(Default)]
pub(super) struct Complaints(Option<Error>);

impl Complaints {
    pub(super) fn log(&mut self, registry: &str, error: &Error) {
        if self.0.replace(error.clone()).as_ref() != Some(error) {
            log::warn!("no connection to {registry}, and will keep trying: {error}");
        }
    }
}

pub(super) fn unreachable(cause: impl std::fmt::Display) -> Error {
    Error::Unreachable { cause: cause.to_string().into() }
}

pub(super) fn closed() -> Error {
    Error::RegistryClosed
}
