//! The multi that writes an update, and fails if anything that it read has changed.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::Setting;
use crate::recipes::parts::misuse;
use crate::{CreateMode, Op, Result, Version};

/// One key of an update. `None` is a missing key.
pub(super) struct Step<'a> {
    pub(super) path: &'a str,
    pub(super) old: Option<&'a Setting>,
    pub(super) new: Option<&'a [u8]>,
}

/// Returns `None` if there is nothing to write. `root` is the node at `root_path`, read with the keys.
///
/// `is_there` is asked about the parents of missing keys. The multi fails if a later answer would differ.
pub(super) fn commit<'a>(
    root_path: &'a str,
    root: Option<&'a Setting>,
    mut steps: Vec<Step<'a>>,
    mut is_there: impl FnMut(&str) -> Result<bool>,
) -> Result<Option<Vec<Op<'a>>>> {
    if steps.iter().all(|step| step.old.map(|old| &old.value[..]) == step.new) {
        return Ok(None);
    }
    let parents = |path: &'a str| path.match_indices('/').map(move |(at, _)| &path[..at]);
    let parents = |path| parents(path).filter(|parent| parent.len() > root_path.len());
    let unwanted: BTreeSet<_> = steps.iter().filter(|step| step.new.is_none()).map(|step| step.path).collect();
    for step in steps.iter().filter(|step| step.new.is_some()) {
        if let Some(above) = parents(step.path).find(|above| unwanted.contains(above)) {
            return Err(misuse(format!("{above} cannot be missing while {} is below it", step.path)));
        }
    }

    let mut presence: BTreeMap<_, _> = steps.iter().map(|step| (step.path, step.old.is_some())).collect();
    let (mut created, mut absent) = (BTreeMap::new(), BTreeSet::new());
    for step in steps.extract_if(.., |step| step.old.is_none()) {
        let mut highest = step.path;
        for parent in parents(step.path) {
            let is_present = presence.get(parent).map_or_else(|| is_there(parent), |&known| Ok(known))?;
            presence.insert(parent, is_present);
            if !is_present {
                highest = parent;
                break;
            }
        }
        let Some(value) = step.new else {
            absent.insert(highest);
            continue;
        };
        for parent in parents(step.path).filter(|parent| parent.len() >= highest.len()) {
            created.entry(parent).or_insert(&[][..]);
        }
        created.insert(step.path, value);
    }

    // A key that is removed and made again is back at version 0, so the root's version counts removals.
    let mut ops = Vec::from_iter(root.map(|root| match steps.iter().any(|step| step.new.is_none()) {
        true => Op::set(root_path, &root.value, root.version),
        false => Op::check(root_path, root.version),
    }));
    let create = |path, value| Op::create(path, value, CreateMode::Persistent);
    // A multi has no other way to check that a node is missing.
    for path in absent.into_iter().filter(|path| !created.contains_key(path)) {
        ops.extend([create(path, &[][..]), Op::delete(path, Version::ANY)]);
    }
    // Parents are made before their children, and removed after them.
    ops.extend(created.into_iter().map(|(path, value)| create(path, value)));
    steps.sort_by_key(|step| Reverse(step.path.len()));
    ops.extend(steps.into_iter().filter_map(|Step { path, old, new }| {
        old.map(|old| match new {
            Some(new) if old.value == new => Op::check(path, old.version),
            Some(new) => Op::set(path, new, old.version),
            None => Op::delete(path, old.version),
        })
    }));
    Ok(Some(ops))
}
