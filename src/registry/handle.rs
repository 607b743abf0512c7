//! The registry as its user sees it.

use std::fmt;
use std::sync::Arc;

use super::board::Board;
use super::client::Client;
use super::filter::{Filter, Folder};
use super::member::Member;
use super::store::Store;
use super::zookeeper::ZooKeeperStore;
use super::{Registration, RegistryOptions, Service, ServiceUrl, Subscription};
use crate::{Error, Result, Session};

/// A client of one registry, or of several at once. Get one from [`connect`](super::connect) or [`on`](Self::on).
///
/// Clones share it. It is open until they, its registrations and its subscriptions are all dropped, or until
/// [`close`](Self::close).
///
/// ```
/// use zookernel::registry::{Registry, ServiceUrl};
///
/// let kernel = zookernel::Kernel::new();
/// let (provider, consumer) = (Registry::on(&kernel.connect()?)?, Registry::on(&kernel.connect()?)?);
/// let (cart, query): (ServiceUrl, ServiceUrl) =
///     ("tri://10.0.0.7:50051/shop.Cart".parse()?, "consumer://10.0.0.9/shop.Cart".parse()?);
///
/// let registration = provider.register(&cart)?;
/// assert_eq!(consumer.lookup(&query)?, [cart]);
/// drop(registration);
/// assert!(consumer.lookup(&query)?.is_empty());
/// # Ok::<(), zookernel::Error>(())
/// ```
#[derive(Clone)]
pub struct Registry(Arc<Members>);

pub(super) struct Members {
    members: Vec<Member>,
    board: Arc<Board>,
    clock: Session,
}

impl Registry {
    /// The ZooKeeper registry in `session`'s tree, be that embedded, simulated or remote.
    ///
    /// It keeps the session open, and carries on in a [successor](Session::successor) if that expires. Closing the
    /// session closes the registry. A view's deadline and cancellation do not reach it, since it outlasts the call.
    pub fn on(session: &Session) -> Result<Self> {
        Self::on_with(session, RegistryOptions::new())
    }

    /// As [`on`](Self::on), with options.
    pub fn on_with(session: &Session, options: RegistryOptions) -> Result<Self> {
        let session = &session.detached();
        let mut members = Members::new(session.weak(), 1);
        members.add("the registry".into(), options, |client| ZooKeeperStore::on(client, session))?;
        Ok(members.into())
    }

    /// Publishes `url` until the result is dropped.
    ///
    /// If the registry cannot be reached that is an error, unless the address or the URL has `check=false` or the
    /// scheme is `consumer`: then it is retried in the background until it works or the result is dropped.
    ///
    /// A `consumer`, `route` or `override` URL must give its `category`, since the default would make it a provider.
    pub fn register(&self, url: &ServiceUrl) -> Result<Registration> {
        self.check_entry(url)?;
        check_category(url)?;
        Registration::open(self, url)
    }

    /// Removes exactly `url`, whoever registered it. It is no error if it is not there.
    pub fn unregister(&self, url: &ServiceUrl) -> Result<()> {
        self.check_entry(url)?;
        self.members().iter().map(|member| member.unregister(url)).fold(Ok(()), Result::and)
    }

    /// Follows the entries that `query` [matches](ServiceUrl::matches). The first notifications are there when it
    /// returns.
    ///
    /// If the registry cannot be reached, they come from the cache file. Failing that it is an error, unless the
    /// address or the query has `check=false`: then they come when the registry does.
    pub fn subscribe(&self, query: &ServiceUrl) -> Result<Subscription> {
        check_query(query)?;
        Subscription::open(self, query)
    }

    /// The entries that `query` [matches](ServiceUrl::matches) now, sorted by service, category and text.
    ///
    /// If the registry cannot be reached they come from the cache file, and failing that it is an error. Among several
    /// registries, one with `check=false` is passed over so long as another answers.
    pub fn lookup(&self, query: &ServiceUrl) -> Result<Vec<ServiceUrl>> {
        check_query(query)?;
        let (filter, mut urls, mut failures) = (Filter::of(query), Vec::new(), Vec::new());
        for member in self.members() {
            match member.lookup(query, &filter) {
                Ok(found) => urls.extend(found),
                Err(error) if member.is_checked(query) => return Err(error),
                Err(error) => failures.push(error),
            }
        }
        if failures.len() == self.members().len() {
            return Err(failures.swap_remove(0));
        }
        urls.sort_by_cached_key(|url| (Folder::of(url), url.clone()));
        urls.dedup();
        Ok(urls)
    }

    /// Every service that has an entry now, sorted by name. It writes nothing.
    ///
    /// ```
    /// # let registry = zookernel::registry::Registry::on(&zookernel::Kernel::new().connect()?)?;
    /// let _provider = registry.register(&"tri://10.0.0.7:50051/shop.Cart".parse()?)?;
    /// let _consumer = registry.register(&"consumer://10.0.0.9/shop.Cart?category=consumers".parse()?)?;
    ///
    /// let services = registry.services()?;
    /// assert_eq!(services[0].interface(), "shop.Cart");
    /// assert_eq!((services[0].providers().count(), services[0].consumers().count()), (1, 1));
    /// # Ok::<(), zookernel::Error>(())
    /// ```
    pub fn services(&self) -> Result<Vec<Service>> {
        Ok(Service::group(&self.lookup(&ServiceUrl::everything())?))
    }

    /// Removes this client's dynamic entries and ends its subscriptions, for every handle. Later calls fail.
    pub fn close(&self) {
        self.0.close();
    }

    pub(super) fn members(&self) -> &[Member] {
        &self.0.members
    }

    pub(super) fn board(&self) -> &Board {
        &self.0.board
    }

    pub(super) fn clock(&self) -> &Session {
        &self.0.clock
    }

    fn check_entry(&self, url: &ServiceUrl) -> Result<()> {
        check_query(url)?;
        if url.scheme() == "empty" {
            return Err(refuse("scheme", url, "is Dubbo's marker for an empty list, which is never stored"));
        }
        if url.category().contains([',', '*']) {
            return Err(refuse("category", url, "must have just one to be an entry"));
        }
        self.members().iter().try_for_each(|member| member.store.check(url))
    }
}

/// The interface and the category name a znode or a key.
fn check_query(url: &ServiceUrl) -> Result<()> {
    let is_name = |name: &str| !matches!(name.trim(), "." | "..");
    let is_plain = |c: char| c.is_ascii() && c != '/' && c != '%';
    if url.interface().is_empty() || !is_name(url.interface()) {
        Err(refuse("interface", url, "names no service in its path or in interface="))
    } else if !url.category().split(',').all(is_name) || !url.category().chars().all(is_plain) {
        Err(refuse("category", url, "must have one in ASCII, without / or %"))
    } else {
        Ok(())
    }
}

/// Callers would dial a consumer or a rule that was filed among the providers.
fn check_category(url: &ServiceUrl) -> Result<()> {
    let usual = match url.scheme() {
        _ if url.filled("category").is_some() => return Ok(()),
        "consumer" => "consumers",
        "route" => "routers",
        "override" => "configurators",
        _ => return Ok(()),
    };
    Err(refuse("category", url, &format!("has none, which would make it a provider: add category={usual}")))
}

pub(super) fn refuse(part: &str, url: &ServiceUrl, fault: &str) -> Error {
    const SHOWN_CHARACTERS: usize = 200;
    let shown: String = format!("{url:?}").chars().take(SHOWN_CHARACTERS).collect();
    Error::InvalidUrl { part: format!("{part} in the service URL").into(), reason: format!("{shown} {fault}").into() }
}

impl Members {
    pub(super) fn new(clock: Session, count: usize) -> Self {
        Self { members: Vec::new(), board: Arc::new(Board::new(count)), clock }
    }

    pub(super) fn add(
        &mut self,
        name: String,
        options: RegistryOptions,
        open: impl FnOnce(&Arc<Client>) -> Result<Arc<dyn Store>>,
    ) -> Result<()> {
        Error::check_timeout("a connection timeout", options.connection_timeout)?;
        let client = Arc::new(Client::new(name, options, &self.clock, self.board.clone(), self.members.len()));
        let member = Member { store: open(&client).inspect_err(|_| client.stop.cancel())?, client };
        self.members.push(member.clone());
        member.start_upkeep()
    }

    fn close(&self) {
        self.members.iter().for_each(Member::close);
        self.board.close();
        // Last, since it may wait for the file's lock.
        self.members.iter().for_each(|member| member.client.save());
    }
}

impl From<Members> for Registry {
    fn from(members: Members) -> Self {
        Self(Arc::new(members))
    }
}

impl Drop for Members {
    fn drop(&mut self) {
        self.close();
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Registry").field(&Vec::from_iter(self.members().iter().map(|it| &it.client.name))).finish()
    }
}
