//! Following the entries that match a query.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::filter::{Filter, Folder};
use super::store::closed;
use super::view::{Inbox, SubscriberId};
use super::{Registry, ServiceUrl};
use crate::{Error, Result};

/// The entries that match a query, kept up to date until it is dropped.
///
/// Ask for [`urls`](Self::urls) whenever they are needed, or receive a [`Notification`] whenever a list changes.
///
/// - There is a first notification for each category asked for, even an empty one. For the interface `*` there is one
///   for each list that has entries.
/// - A notification has the whole list as it is when received, so an older list never follows a newer, and a burst
///   of changes gives few notifications. An unchanged list may repeat.
/// - While the registry cannot be reached, the last lists stay.
///
/// ```
/// use zookernel::registry::Registry;
///
/// let registry = Registry::on(&zookernel::Kernel::new().connect()?)?;
/// let carts = registry.subscribe(&"consumer://10.0.0.9/shop.Cart".parse()?)?;
/// assert!(carts.recv()?.urls().is_empty());
///
/// let provider = registry.register(&"tri://10.0.0.7:50051/shop.Cart".parse()?)?;
/// assert_eq!(carts.recv()?.urls(), [provider.url().clone()]);
/// # Ok::<(), zookernel::Error>(())
/// ```
#[must_use = "dropping a subscription ends it"]
pub struct Subscription {
    registry: Registry,
    query: ServiceUrl,
    filter: Filter,
    inbox: Inbox,
    id: SubscriberId,
    /// How many of the registries have taken it.
    taken: usize,
}

/// The whole list for one service and one category. It is cheap to clone, and subscribers share it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Notification {
    folder: Folder,
    urls: Arc<Vec<ServiceUrl>>,
}

impl Subscription {
    pub(super) fn open(registry: &Registry, query: &ServiceUrl) -> Result<Self> {
        let (filter, inbox) = (Filter::of(query), Inbox::new());
        let scopes = filter.scopes();
        registry.board().follow(&scopes);
        let mut this = Self { registry: registry.clone(), query: query.clone(), filter, inbox, id: 0, taken: 0 };
        for member in registry.members() {
            member.subscribe(query, &this.filter, &scopes)?;
            this.taken += 1;
        }
        this.id = registry.board().attach(&this.filter, &this.inbox);
        Ok(this)
    }

    /// What was subscribed to.
    pub fn query(&self) -> &ServiceUrl {
        &self.query
    }

    /// The matching entries now, sorted by service, category and text. It takes no notification.
    pub fn urls(&self) -> Vec<ServiceUrl> {
        self.registry.board().urls(&self.filter)
    }

    /// Waits for the next notification. It fails once the registry is closed.
    #[track_caller]
    pub fn recv(&self) -> Result<Notification> {
        Ok(self.read(self.inbox.recv(self.registry.clock()).map_err(explain)?))
    }

    /// The next notification, if there is one now.
    pub fn try_recv(&self) -> Result<Option<Notification>> {
        Ok(self.inbox.try_recv().map_err(explain)?.map(|folder| self.read(folder)))
    }

    /// The next notification, if one comes within `timeout`.
    #[track_caller]
    pub fn recv_timeout(&self, timeout: Duration) -> Result<Option<Notification>> {
        Ok(self.inbox.recv_timeout(self.registry.clock(), timeout).map_err(explain)?.map(|folder| self.read(folder)))
    }

    fn read(&self, folder: Folder) -> Notification {
        let urls = self.registry.board().read(&self.filter, self.id, &folder);
        let clients = self.registry.members().iter().map(|member| &member.client);
        clients.filter(|client| client.options.saves_at_once).for_each(|client| client.save());
        Notification { folder, urls }
    }
}

fn explain(error: Error) -> Error {
    if error == Error::ChannelClosed { closed() } else { error }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let (board, members) = (self.registry.board(), self.registry.members());
        let scopes = self.filter.scopes();
        members.iter().flat_map(|member| &member.client.cache).for_each(|cache| cache.keep(&scopes));
        board.detach(&self.filter, self.id);
        let abandoned = board.unfollow(&scopes);
        members.iter().for_each(|member| member.client.request(|chores| chores.unwatch.extend_from_slice(&abandoned)));
        members[..self.taken].iter().for_each(|member| member.store.stop_asking(&self.query));
    }
}

impl fmt::Debug for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Subscription").field(&self.query).finish()
    }
}

impl Notification {
    /// The service.
    pub fn interface(&self) -> &str {
        &self.folder.interface
    }

    /// The category, such as `providers`.
    pub fn category(&self) -> &str {
        &self.folder.category
    }

    /// The matching entries, sorted. Where Dubbo would deliver its `empty://` marker, there are none.
    pub fn urls(&self) -> &[ServiceUrl] {
        &self.urls
    }
}
