//! The watch table: who is to hear of changes at which paths.

use hashbrown::{HashMap, HashTable};
use slab::Slab;
use smallvec::SmallVec;

use super::acls::allows;
use super::tree::{NodeRef, hash_path};
use super::{Effects, Hasher};
use crate::model::{Event, EventKind, Perms, WatchKind, WatcherId, ZnodePath, Zxid, same_bytes};

type ListId = u32;

/// Adding, removing and firing a watch each take constant time, however many there are on its path or its watcher.
#[derive(Clone)]
pub(super) struct Watches {
    /// One table for each kind, so that a kind that nobody uses costs nothing.
    tables: [HashTable<ListId>; 4],
    lists: Slab<List>,
    /// Indexed by watcher id.
    watchers: Vec<Holdings>,
    hasher: Hasher,
    count: usize,
    /// Counts calls of `fire`.
    round: u64,
}

/// The watches of one kind on one path.
#[derive(Clone)]
struct List {
    path: ZnodePath,
    hash: u64,
    kind: WatchKind,
    watchers: SmallVec<[WatcherId; 4]>,
}

/// One watcher's position in each list that it is on.
#[derive(Clone, Default)]
struct Holdings {
    /// Most watchers have one watch at a time, and need no table.
    first: Option<(ListId, u32)>,
    rest: Option<Box<HashMap<ListId, u32, Hasher>>>,
    /// The last round in which it heard, so that it hears once however many of its watches match.
    heard: u64,
    /// How many of its watches are not on children.
    on_data: u32,
}

/// The watches that are not on children. A watcher's several kinds of watch on one path count as one.
#[cfg(feature = "server")]
pub(crate) struct WatchSummary {
    pub(crate) watchers: usize,
    pub(crate) paths: usize,
    pub(crate) watches: usize,
}

impl Watches {
    pub(super) fn new(hasher: Hasher) -> Self {
        Self { tables: Default::default(), lists: Slab::new(), watchers: Vec::new(), hasher, count: 0, round: 0 }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.count
    }

    #[inline]
    pub(super) fn any_on_children(&self) -> bool {
        !(self.table(WatchKind::Children).is_empty() && self.table(WatchKind::Persistent).is_empty())
    }

    #[cfg(feature = "server")]
    pub(super) fn iter(&self) -> impl Iterator<Item = (WatcherId, WatchKind, &ZnodePath)> {
        self.lists.iter().flat_map(|(_, list)| list.watchers.iter().map(|&watcher| (watcher, list.kind, &list.path)))
    }

    #[cfg(feature = "server")]
    pub(super) fn contains(&self, watcher: WatcherId, kind: WatchKind, path: &str) -> bool {
        let list = self.find(kind, hash_path(&self.hasher, path.as_bytes()), path.as_bytes());
        list.zip(self.watchers.get(watcher.0 as usize)).is_some_and(|(id, holdings)| holdings.contains(id))
    }

    /// Finding overlaps here spares every watched read a search of the other tables.
    /// The commonest kind is never visited.
    #[cfg(feature = "server")]
    pub(super) fn summary(&self) -> WatchSummary {
        let mut kinds = [WatchKind::Data, WatchKind::Persistent, WatchKind::Recursive];
        kinds.sort_by_key(|&kind| self.table(kind).len());
        let mut summary = WatchSummary {
            watchers: self.watchers.iter().filter(|holdings| holdings.on_data > 0).count(),
            paths: kinds.iter().map(|&kind| self.table(kind).len()).sum(),
            watches: self.watchers.iter().map(|holdings| holdings.on_data as usize).sum(),
        };
        for (kind, commoner) in [(kinds[0], &kinds[1..]), (kinds[1], &kinds[2..])] {
            for list in self.table(kind).iter().map(|&id| &self.lists[id as usize]) {
                let find = |&kind| self.find(kind, list.hash, list.path.as_bytes());
                let twins: SmallVec<[ListId; 2]> = commoner.iter().filter_map(find).collect();
                if !twins.is_empty() {
                    let holdings = list.watchers.iter().map(|watcher| &self.watchers[watcher.0 as usize]);
                    summary.paths -= 1;
                    summary.watches -= holdings.filter(|held| twins.iter().any(|&twin| held.contains(twin))).count();
                }
            }
        }
        summary
    }

    /// Adding a watch twice is the same as once.
    pub(super) fn add(&mut self, watcher: WatcherId, kind: WatchKind, path: &str) {
        let hash = hash_path(&self.hasher, path.as_bytes());
        let id = self.find(kind, hash, path.as_bytes()).unwrap_or_else(|| {
            let id = self.lists.insert(List { path: ZnodePath::new(path), hash, kind, watchers: SmallVec::new() });
            self.tables[kind as usize].insert_unique(hash, id as ListId, |&id| self.lists[id as usize].hash);
            id as ListId
        });
        if self.watchers.len() <= watcher.0 as usize {
            self.watchers.resize_with(watcher.0 as usize + 1, Holdings::default);
        }
        let (holdings, list) = (&mut self.watchers[watcher.0 as usize], &mut self.lists[id as usize]);
        if holdings.position(id).is_none() {
            holdings.insert(id, list.watchers.len() as u32);
            holdings.on_data += u32::from(kind != WatchKind::Children);
            list.watchers.push(watcher);
            self.count += 1;
        }
    }

    /// Returns whether there was such a watch.
    pub(super) fn remove(&mut self, watcher: WatcherId, kind: WatchKind, path: &str) -> bool {
        let list = self.find(kind, hash_path(&self.hasher, path.as_bytes()), path.as_bytes());
        let held = list.and_then(|id| Some((id, self.watchers.get_mut(watcher.0 as usize)?.remove(id)?)));
        let Some((id, position)) = held else { return false };
        self.watchers[watcher.0 as usize].on_data -= u32::from(kind != WatchKind::Children);
        self.leave(id, position);
        true
    }

    /// Removes a watcher's watches, and shows each to `removed`.
    pub(super) fn remove_all(&mut self, watcher: WatcherId, mut removed: impl FnMut(WatchKind, &ZnodePath)) {
        let Some(holdings) = self.watchers.get_mut(watcher.0 as usize) else { return };
        let Holdings { first, rest, .. } = std::mem::take(holdings);
        let mut rest: Vec<(ListId, u32)> = rest.map_or_else(Vec::new, |rest| rest.into_iter().collect());
        rest.sort_unstable();
        for (id, position) in first.into_iter().chain(rest) {
            let list = &self.lists[id as usize];
            removed(list.kind, &list.path);
            self.leave(id, position);
        }
    }

    /// Tells every matching watcher, once, of a change to `node`, whose path has this `hash`.
    pub(super) fn fire(&mut self, node: NodeRef<'_>, hash: u64, kind: EventKind, zxid: Zxid, fx: &mut impl Effects) {
        self.round += 1;
        let path = node.node.body.path();
        let mut event = None;
        let mut fire_list = |watches: &mut Self, watch: WatchKind, hash: u64, at: &[u8]| {
            if let Some(id) = watches.find(watch, hash, at) {
                let event = event.get_or_insert_with(|| {
                    let watched = &watches.lists[id as usize].path;
                    let path = if watched.len() == path.len() { watched.clone() } else { ZnodePath::new(node.path()) };
                    Event { kind, path, zxid: Some(zxid) }
                });
                watches.notify(id, node, event, fx);
            }
        };
        let matching: &[WatchKind] = match kind {
            EventKind::ChildrenChanged => &[WatchKind::Children, WatchKind::Persistent],
            EventKind::Deleted => &[WatchKind::Data, WatchKind::Children, WatchKind::Persistent],
            _ => &[WatchKind::Data, WatchKind::Persistent],
        };
        for &watch in matching {
            if !self.table(watch).is_empty() {
                fire_list(self, watch, hash, path);
            }
        }
        if kind != EventKind::ChildrenChanged && !self.table(WatchKind::Recursive).is_empty() {
            for ancestor in node.ancestry() {
                let at = ancestor.node.body.path();
                fire_list(self, WatchKind::Recursive, hash_path(&self.hasher, at), at);
            }
        }
    }

    fn notify(&mut self, id: ListId, node: NodeRef<'_>, event: &Event, effects: &mut impl Effects) {
        let (list, acl) = (&self.lists[id as usize], node.acl());
        let is_spent = list.kind.is_one_shot();
        for &watcher in &list.watchers {
            let holdings = &mut self.watchers[watcher.0 as usize];
            // An event that is withheld still uses up a one-shot watch.
            if is_spent {
                holdings.remove(id);
                holdings.on_data -= u32::from(list.kind != WatchKind::Children);
            }
            let is_news = std::mem::replace(&mut holdings.heard, self.round) != self.round;
            if is_news && (acl.is_none() || allows(acl, effects.identity(watcher), Perms::READ)) {
                effects.notify(watcher, event);
            }
        }
        if is_spent {
            self.count -= list.watchers.len();
            self.drop_list(id);
        }
    }

    /// Takes the watcher at `position` off a list, once the list is out of its holdings.
    fn leave(&mut self, id: ListId, position: u32) {
        self.count -= 1;
        let watchers = &mut self.lists[id as usize].watchers;
        watchers.swap_remove(position as usize);
        if let Some(moved) = watchers.get(position as usize) {
            *self.watchers[moved.0 as usize].position(id).expect("a listed watcher holds the list") = position;
        } else if watchers.is_empty() {
            self.drop_list(id);
        }
    }

    #[inline]
    fn drop_list(&mut self, id: ListId) {
        let List { kind, hash, .. } = self.lists.remove(id as usize);
        self.tables[kind as usize].find_entry(hash, |&other| other == id).expect("every list is indexed").remove();
    }

    #[inline]
    fn find(&self, kind: WatchKind, hash: u64, path: &[u8]) -> Option<ListId> {
        self.table(kind).find(hash, |&id| same_bytes(self.lists[id as usize].path.as_bytes(), path)).copied()
    }

    #[inline]
    fn table(&self, kind: WatchKind) -> &HashTable<ListId> {
        &self.tables[kind as usize]
    }
}

impl Holdings {
    #[cfg(feature = "server")]
    fn contains(&self, list: ListId) -> bool {
        self.first.is_some_and(|(first, _)| first == list)
            || self.rest.as_ref().is_some_and(|it| it.contains_key(&list))
    }

    #[inline]
    fn position(&mut self, list: ListId) -> Option<&mut u32> {
        match &mut self.first {
            Some((first, position)) if *first == list => Some(position),
            _ => self.rest.as_mut()?.get_mut(&list),
        }
    }

    #[inline]
    fn insert(&mut self, list: ListId, position: u32) {
        if self.first.is_none() {
            self.first = Some((list, position));
        } else {
            self.rest.get_or_insert_default().insert(list, position);
        }
    }

    #[inline]
    fn remove(&mut self, list: ListId) -> Option<u32> {
        match self.first.take_if(|(first, _)| *first == list) {
            Some((_, position)) => Some(position),
            None => self.rest.as_mut()?.remove(&list),
        }
    }
}
