//! Which entries a query asks for, and where they are filed.

use smallvec::SmallVec;
use smol_str::SmolStr;

use super::url::{ANY, PROVIDERS, ServiceUrl};

const USUAL_CATEGORIES: [&str; 4] = [PROVIDERS, "consumers", "routers", "configurators"];

/// The fields of a query that matching looks at. Queries with equal filters share their lists.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Filter {
    pub(super) interface: SmolStr,
    category: SmolStr,
    group: Option<SmolStr>,
    version: Option<SmolStr>,
    classifier: Option<SmolStr>,
    shows_disabled: bool,
}

/// One category of one service: a znode's children, or a Redis hash.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Folder {
    pub(super) interface: SmolStr,
    pub(super) category: SmolStr,
}

/// The folders that one watch covers.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Scope {
    Folder(Folder),
    Service(SmolStr),
    Everything,
}

impl Filter {
    pub(super) fn of(query: &ServiceUrl) -> Self {
        Self {
            interface: query.interface().into(),
            category: query.category().into(),
            group: query.param("group").map(SmolStr::new),
            version: query.param("version").map(SmolStr::new),
            classifier: query.filled("classifier").filter(|&classifier| classifier != ANY).map(SmolStr::new),
            shows_disabled: query.param("enabled") == Some(ANY),
        }
    }

    /// Whether a subscriber or a lookup gets `entry`. As in Dubbo, it must match and be in a folder that the query
    /// reads. Matching alone is looser, and would let in whatever the client happens to follow for other queries.
    pub(super) fn delivers(&self, entry: &ServiceUrl) -> bool {
        let is_read_by_name = self.lists_categories() || (entry.interface() == ANY && self.interface != ANY);
        self.admits(entry) && (!is_read_by_name || self.categories().contains(&entry.category()))
    }

    /// Dubbo's rule for matching.
    pub(super) fn admits(&self, entry: &ServiceUrl) -> bool {
        let (interface, version) = (entry.interface(), self.version.as_deref());
        (self.interface == ANY || interface == ANY || self.interface == interface)
            && self.admits_category(entry.category())
            && (self.shows_disabled || entry.flag("enabled", true))
            && self.admits_group(entry.param("group"))
            && (version == Some(ANY) || version == entry.param("version"))
            && self.classifier.as_deref().is_none_or(|classifier| entry.param("classifier") == Some(classifier))
    }

    /// Dubbo tests for substrings here, not for items of a list.
    fn admits_category(&self, category: &str) -> bool {
        if self.category == category && !category.contains('-') || self.category.contains(ANY) {
            true
        } else if self.category.contains('-') {
            !self.category.contains(&format!("-{category}"))
        } else {
            self.category.contains(category)
        }
    }

    fn admits_group(&self, group: Option<&str>) -> bool {
        let Some(wanted) = self.group.as_deref() else { return group.is_none() };
        let is_listed = |group| wanted == group || wanted.split(',').any(|item| item.trim() == group);
        wanted == ANY || group.is_some_and(is_listed)
    }

    /// A hyphen within a name excludes nothing.
    fn lists_categories(&self) -> bool {
        !self.category.contains(ANY) && !self.category.split(',').any(|item| item.trim_start().starts_with('-'))
    }

    /// The categories that a subscriber is told of at first, even if they are empty.
    pub(super) fn categories(&self) -> SmallVec<[&str; 4]> {
        match self.lists_categories() {
            true => self.category.split(',').map(str::trim).filter(|category| !category.is_empty()).collect(),
            false => USUAL_CATEGORIES.into_iter().filter(|category| self.admits_category(category)).collect(),
        }
    }

    /// Where its entries can be, which includes those that are registered for every service.
    pub(super) fn scopes(&self) -> Vec<Scope> {
        if self.interface == ANY {
            return vec![Scope::Everything];
        }
        let folders = |interface| self.categories().into_iter().map(move |category| Folder::new(interface, category));
        let mut scopes: Vec<_> = folders(ANY).map(Scope::Folder).collect();
        match self.lists_categories() {
            true => scopes.extend(folders(&self.interface).map(Scope::Folder)),
            false => scopes.push(Scope::Service(self.interface.clone())),
        }
        scopes.sort();
        scopes.dedup();
        scopes
    }
}

impl Folder {
    pub(super) fn new(interface: &str, category: &str) -> Self {
        Self { interface: interface.into(), category: category.into() }
    }

    pub(super) fn of(entry: &ServiceUrl) -> Self {
        Self::new(entry.interface(), entry.category())
    }

    /// Every scope that covers it.
    pub(super) fn scopes(&self) -> [Scope; 3] {
        [Scope::Folder(self.clone()), Scope::Service(self.interface.clone()), Scope::Everything]
    }
}

impl Scope {
    pub(super) fn covers(&self, folder: &Folder) -> bool {
        match self {
            Self::Folder(own) => own == folder,
            Self::Service(interface) => *interface == folder.interface,
            Self::Everything => true,
        }
    }

    /// The entries of `map` that it covers, found without looking at the others.
    pub(super) fn select<'a, T>(
        &'a self,
        map: &'a std::collections::BTreeMap<Folder, T>,
    ) -> impl Iterator<Item = (&'a Folder, &'a T)> {
        let first = match self {
            Self::Folder(folder) => folder.clone(),
            Self::Service(interface) => Folder::new(interface, ""),
            Self::Everything => Folder::new("", ""),
        };
        map.range(first..).take_while(|(folder, _)| self.covers(folder))
    }
}
