//! Lists of entries, of which newer ones replace older.

use std::collections::{BTreeMap, BTreeSet};

use crate::registry::ServiceUrl;
use crate::registry::filter::{Folder, Scope};

#[derive(Default)]
pub(in crate::registry) struct Lists {
    /// Those of which it has every entry, so that a folder that is missing is known to be empty.
    scopes: BTreeSet<Scope>,
    folders: BTreeMap<Folder, BTreeSet<ServiceUrl>>,
}

impl Lists {
    pub(in crate::registry) fn new(scopes: &[Scope], urls: impl IntoIterator<Item = ServiceUrl>) -> Self {
        let mut folders: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for url in urls {
            folders.entry(Folder::of(&url)).or_default().insert(url);
        }
        Self { scopes: scopes.iter().cloned().collect(), folders }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.scopes.is_empty()
    }

    /// Replaces what it has for the scopes of `newer`.
    pub(super) fn update(&mut self, newer: Self) {
        for scope in newer.scopes {
            let outdated: Vec<_> = scope.select(&self.folders).map(|(folder, _)| folder.clone()).collect();
            outdated.iter().for_each(|folder| drop(self.folders.remove(folder)));
            self.scopes.insert(scope);
        }
        self.folders.extend(newer.folders);
    }

    /// The entries in `scopes`, with those of `older` where it knows nothing.
    pub(super) fn over(&self, older: &Self, scopes: &[Scope]) -> Vec<ServiceUrl> {
        let is_unknown = |folder: &Folder| !folder.scopes().iter().any(|scope| self.scopes.contains(scope));
        let folders = scopes.iter().flat_map(|scope| {
            scope.select(&older.folders).filter(|(folder, _)| is_unknown(folder)).chain(scope.select(&self.folders))
        });
        folders.flat_map(|(_, urls)| urls).cloned().collect()
    }
}
