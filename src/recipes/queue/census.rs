//! Telling how many of a folder's children are items, without listing them each time.

use super::Rank;
use crate::recipes::parts::read_children;
use crate::{Children, Error, Result, Session, Stat};

/// What one listing of a bounded queue's folder found. Strangers' nodes take no room.
#[derive(Debug)]
pub(super) struct Census {
    folder: Stat,
    strangers: Vec<String>,
}

impl Census {
    pub(super) fn new(children: &Children, folder: Stat) -> Self {
        let strangers = children.iter().filter(|name| Rank::parse(name).is_none()).map(From::from).collect();
        Self { folder, strangers }
    }

    /// How many items there were when it was taken.
    pub(super) fn items(&self) -> usize {
        self.folder.num_children as usize - self.strangers.len()
    }

    /// How many items there are in the folder at `path` as of `now`, or `None` if it must be listed again.
    pub(super) fn count(&self, session: &Session, path: &str, now: &Stat, bound: usize) -> Result<Option<usize>> {
        // An edit of the folder could hide a stranger. One listing for each `bound` puts finds it, at a constant cost.
        let is_old = now.version.0.wrapping_sub(self.folder.version.0).cast_unsigned() as usize >= bound;
        if is_old || now.czxid != self.folder.czxid || other_creates(now) != other_creates(&self.folder) {
            return Ok(None);
        }
        let names = Vec::from_iter(self.strangers.iter().map(String::as_str));
        let present = match read_children(session, path, &names) {
            Err(Error::NoAuth { .. }) => return Ok(None),
            found => found?.iter().filter(|(.., stat)| stat.czxid <= self.folder.pzxid).count(),
        };
        Ok((now.num_children as usize).checked_sub(present).filter(|_| present == names.len()))
    }
}

/// Twice the number of children that were not made by a put. `cversion` counts creates and deletes, and each put
/// makes one child and moves the version on by one.
fn other_creates(folder: &Stat) -> i32 {
    folder.cversion.wrapping_add(folder.num_children.cast_signed()).wrapping_sub(folder.version.0.wrapping_mul(2))
}
