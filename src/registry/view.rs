//! The lists that one filter sees, and which of its subscribers have seen them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::ServiceUrl;
use super::filter::{Filter, Folder};
use super::url::ANY;
use crate::Channel;

/// Where a subscriber is told which list to read. It is told of each at most once until it has read it, and it then
/// reads the list as it is by that time. So bursts coalesce, an older list never follows a newer, and a subscriber
/// that does not read costs nothing.
pub(super) type Inbox = Channel<Folder>;
pub(super) type SubscriberId = u64;
/// Messages to send once no lock is held.
pub(super) type Calls = Vec<(Inbox, Folder)>;

/// Up to this many changes are made one by one. More are cheaper in one pass.
const FEW_CHANGES: usize = 16;

pub(super) struct View {
    filter: Filter,
    lists: BTreeMap<Folder, List>,
    subscribers: BTreeMap<SubscriberId, Inbox>,
    /// Until some registry has answered, an empty list would be a guess.
    is_known: bool,
}

struct List {
    /// Sorted. It is changed in place unless a subscriber still holds it.
    urls: Arc<Vec<ServiceUrl>>,
    up_to_date: BTreeSet<SubscriberId>,
}

impl View {
    pub(super) fn new(filter: Filter) -> Self {
        let mut view = Self { filter, lists: BTreeMap::new(), subscribers: BTreeMap::new(), is_known: false };
        if view.filter.interface != ANY {
            let folders = view.filter.categories().into_iter().map(|name| Folder::new(&view.filter.interface, name));
            view.lists = folders.map(|folder| (folder, List::new(&view.subscribers))).collect();
        }
        view
    }

    pub(super) fn add(&mut self, id: SubscriberId, inbox: &Inbox, calls: &mut Calls) {
        self.subscribers.insert(id, inbox.clone());
        for (folder, list) in &mut self.lists {
            match self.is_known {
                true => calls.push((inbox.clone(), folder.clone())),
                false => drop(list.up_to_date.insert(id)),
            }
        }
    }

    /// Says whether any subscriber is left.
    pub(super) fn remove(&mut self, id: SubscriberId) -> bool {
        self.subscribers.remove(&id);
        for list in self.lists.values_mut() {
            list.up_to_date.remove(&id);
        }
        !self.subscribers.is_empty()
    }

    pub(super) fn inboxes(&self) -> impl Iterator<Item = &Inbox> {
        self.subscribers.values()
    }

    /// Sends the first notifications.
    pub(super) fn reveal(&mut self, calls: &mut Calls) {
        if !std::mem::replace(&mut self.is_known, true) {
            self.lists.iter_mut().for_each(|(folder, list)| list.call(folder, &self.subscribers, calls));
        }
    }

    /// `came` and `went` are sorted.
    pub(super) fn update(&mut self, folder: &Folder, came: &[ServiceUrl], went: &[ServiceUrl], calls: &mut Calls) {
        let [came, went] =
            [came, went].map(|urls| urls.iter().filter(|url| self.filter.delivers(url)).collect::<Vec<_>>());
        if came.is_empty() && went.is_empty() {
            return;
        }
        // An entry for every service joins the subscribed service's own list.
        let interface = if self.filter.interface == ANY { &folder.interface } else { &self.filter.interface };
        let folder = Folder::new(interface, &folder.category);
        let list = self.lists.entry(folder.clone()).or_insert_with(|| List::new(&self.subscribers));
        list.change(&came, &went);
        if self.is_known {
            list.call(&folder, &self.subscribers, calls);
        }
    }

    pub(super) fn read(&mut self, id: SubscriberId, folder: &Folder) -> Arc<Vec<ServiceUrl>> {
        let Some(list) = self.lists.get_mut(folder) else { return Arc::default() };
        list.up_to_date.insert(id);
        let (urls, is_seen_by_all) = (list.urls.clone(), list.up_to_date.len() == self.subscribers.len());
        // A monitor would otherwise keep a list for every service that ever was.
        if self.filter.interface == ANY && urls.is_empty() && is_seen_by_all {
            self.lists.remove(folder);
        }
        urls
    }

    pub(super) fn urls(&self) -> impl Iterator<Item = &ServiceUrl> {
        self.lists.values().flat_map(|list| list.urls.iter())
    }
}

impl List {
    fn new(subscribers: &BTreeMap<SubscriberId, Inbox>) -> Self {
        Self { urls: Arc::default(), up_to_date: subscribers.keys().copied().collect() }
    }

    fn change(&mut self, came: &[&ServiceUrl], went: &[&ServiceUrl]) {
        let urls = Arc::make_mut(&mut self.urls);
        if came.len() + went.len() > FEW_CHANGES {
            let mut old = std::mem::take(urls).into_iter();
            let mut changes: Vec<_> =
                came.iter().map(|&url| (url, true)).chain(went.iter().map(|&url| (url, false))).collect();
            changes.sort();
            urls.reserve(old.len() + came.len());
            for (url, has_come) in changes {
                let before = old.as_slice().partition_point(|other| other < url);
                urls.extend(old.by_ref().take(before));
                urls.extend(if has_come { Some(url.clone()) } else { old.next().and(None) });
            }
            return urls.extend(old);
        }
        for &url in came.iter().chain(went) {
            match urls.binary_search(url) {
                Ok(index) => drop(urls.remove(index)),
                Err(index) => urls.insert(index, url.clone()),
            }
        }
    }

    fn call(&mut self, folder: &Folder, subscribers: &BTreeMap<SubscriberId, Inbox>, calls: &mut Calls) {
        let behind = std::mem::take(&mut self.up_to_date);
        calls.extend(behind.into_iter().map(|id| (subscribers[&id].clone(), folder.clone())));
    }
}
