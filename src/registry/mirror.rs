//! A client's copy of the watched part of one registry.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashMapExt};

use super::ServiceUrl;
use super::cache::Lists;
use super::filter::{Folder, Scope};
use super::store::{Change, Listing, Naming};

/// Entries by their stored names, so that only a new name is parsed. An unreadable one is remembered as `None`.
type Shelf = HashMap<Box<str>, Option<ServiceUrl>>;

/// For each folder, how many more or fewer times each URL is stored.
pub(super) type Difference = BTreeMap<Folder, Vec<(ServiceUrl, i32)>>;

#[derive(Default)]
pub(super) struct Mirror {
    /// The scopes that have been read, and whether changes to each have been heard without a gap since.
    scopes: BTreeMap<Scope, bool>,
    shelves: BTreeMap<Folder, Shelf>,
}

impl Mirror {
    pub(super) fn knows(&self, scope: &Scope) -> bool {
        self.scopes.contains_key(scope)
    }

    pub(super) fn is_live(&self, scope: &Scope) -> bool {
        self.scopes.get(scope) == Some(&true)
    }

    pub(super) fn scopes(&self) -> impl Iterator<Item = &Scope> {
        self.scopes.keys()
    }

    /// A copy of what it has for those of `scopes` that are live.
    pub(super) fn live_lists<'a>(&self, scopes: impl Iterator<Item = &'a Scope>) -> Lists {
        let live: Vec<_> = scopes.filter(|scope| self.is_live(scope)).cloned().collect();
        let shelves = live.iter().flat_map(|scope| scope.select(&self.shelves));
        Lists::new(&live, shelves.flat_map(|(_, shelf)| shelf.values().flatten()).cloned())
    }

    /// Keeps the lists as they are until they are read again. Applying changes over a gap would show lists that never
    /// existed.
    pub(super) fn note_gap(&mut self) {
        self.scopes.values_mut().for_each(|is_live| *is_live = false);
    }

    /// Takes `listing` as all that `scopes` hold.
    pub(super) fn replace(&mut self, scopes: &[Scope], listing: Listing, naming: Naming) -> Difference {
        let mut difference = Difference::new();
        let mut old = self.take_shelves(scopes, |_, _| true);
        let listing: BTreeMap<_, _> = listing.into_iter().collect();
        for (folder, names) in listing {
            if !scopes.iter().any(|scope| scope.covers(&folder)) || names.is_empty() {
                continue;
            }
            let (known, mut shelf) = (old.entry(folder.clone()).or_default(), Shelf::with_capacity(names.len()));
            let changes = difference.entry(folder.clone()).or_default();
            for name in names {
                shelf.entry(name).or_insert_with_key(|name| {
                    let read = || naming.read(&folder, name).inspect(|url| changes.push((url.clone(), 1)));
                    known.remove(name).unwrap_or_else(read)
                });
            }
            self.shelves.insert(folder, shelf);
        }
        subtract(&mut difference, old);
        difference
    }

    pub(super) fn mark_live(&mut self, scopes: &[Scope]) {
        self.scopes.extend(scopes.iter().map(|scope| (scope.clone(), true)));
    }

    pub(super) fn apply(&mut self, changes: Vec<Change>, naming: Naming) -> Difference {
        let mut difference = Difference::new();
        for Change { folder, name, is_present } in changes {
            if !folder.scopes().iter().any(|scope| self.is_live(scope)) {
                continue;
            }
            let shelf = self.shelves.entry(folder.clone()).or_default();
            let changed = match (is_present, shelf.contains_key(&name)) {
                (true, true) => continue,
                (true, false) => shelf.entry(name).or_insert_with_key(|name| naming.read(&folder, name)).clone(),
                (false, _) => shelf.remove(&name).flatten(),
            };
            if shelf.is_empty() {
                self.shelves.remove(&folder);
            }
            difference.entry(folder).or_default().extend(changed.map(|url| (url, if is_present { 1 } else { -1 })));
        }
        difference
    }

    /// Fills the scopes that have never been read with `cached`, until they are.
    pub(super) fn seed(&mut self, scopes: &[Scope], cached: Vec<ServiceUrl>) -> Difference {
        let mut difference = Difference::new();
        for url in cached {
            let folder = Folder::of(&url);
            let covering = folder.scopes();
            if covering.iter().any(|scope| scopes.contains(scope)) && !covering.iter().any(|scope| self.knows(scope)) {
                let shelf = self.shelves.entry(folder.clone()).or_default();
                if shelf.insert(url.as_str().into(), Some(url.clone())).is_none() {
                    difference.entry(folder).or_default().push((url, 1));
                }
            }
        }
        for scope in scopes {
            self.scopes.entry(scope.clone()).or_insert(false);
        }
        difference
    }

    /// Drops `scopes`, and the folders that no other scope covers.
    pub(super) fn forget(&mut self, scopes: &[Scope]) -> Difference {
        for scope in scopes {
            self.scopes.remove(scope);
        }
        let mut difference = Difference::new();
        let is_unwatched = |mirror: &Self, folder: &Folder| !folder.scopes().iter().any(|scope| mirror.knows(scope));
        subtract(&mut difference, self.take_shelves(scopes, is_unwatched));
        difference
    }

    fn take_shelves(&mut self, scopes: &[Scope], wanted: impl Fn(&Self, &Folder) -> bool) -> BTreeMap<Folder, Shelf> {
        let covered = scopes.iter().flat_map(|scope| scope.select(&self.shelves)).map(|(folder, _)| folder);
        let folders: Vec<_> = covered.filter(|folder| wanted(self, folder)).cloned().collect();
        folders.iter().filter_map(|folder| self.shelves.remove_entry(folder)).collect()
    }
}

fn subtract(difference: &mut Difference, shelves: BTreeMap<Folder, Shelf>) {
    for (folder, shelf) in shelves {
        difference.entry(folder).or_default().extend(shelf.into_values().flatten().map(|url| (url, -1)));
    }
}
