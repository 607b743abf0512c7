//! Calls that take several requests, and succeed however they race with others.

use super::Session;
use super::views::relative;
use crate::model::{CreateMode, Created, Error, Op, ReadOp, ReadResult, Result, Version, ZnodePath, parent_of};

/// How many nodes are made or deleted in one request, and so with one sync.
const BATCH: usize = 256;
/// Up to this many missing levels, finding them one by one takes the fewest requests.
const FEW_LEVELS: usize = 4;

/// # Whole branches
///
/// These are not atomic: after an error, part of the work may have been done. Calling again finishes it.
impl Session {
    /// Creates a node, and first any missing ancestors, which are persistent and empty.
    #[track_caller]
    pub fn create_with_parents(&self, path: &str, data: &[u8], mode: CreateMode) -> Result<Created> {
        loop {
            match self.create(path, data, mode) {
                Err(Error::NoParent { .. }) => self.ensure_parent(path, mode)?,
                result => return result,
            }
        }
    }

    #[track_caller]
    fn ensure_parent(&self, path: &str, mode: CreateMode) -> Result<()> {
        let absolute = self.absolute(path, mode.is_sequential())?;
        self.ensure_absolute(parent_of(&absolute).unwrap_or("/"), CreateMode::Persistent)
    }

    /// Creates whichever of a node and its ancestors are missing, empty and in the given `mode`, which is usually
    /// `Persistent` or `Container`. A chroot's own root is always made persistent.
    #[track_caller]
    pub fn ensure_path(&self, path: &str, mode: CreateMode) -> Result<()> {
        if mode.is_sequential() || mode.is_ephemeral() {
            return Err(Error::misuse(format!("cannot ensure {path:?} with the mode {mode:?}")));
        }
        self.ensure_absolute(&self.absolute(path, false)?, mode)
    }

    #[track_caller]
    fn ensure_absolute(&self, path: &str, mode: CreateMode) -> Result<()> {
        let whole = self.with_scope(|scope| scope.root = None);
        let (mut missing, mut has_batched) = (vec![path], false);
        while let Some(&path) = missing.last() {
            // Through this view where it can see the node, so that an error is in the caller's terms.
            let (view, local) = relative(self.root(), path).map_or((&whole, path), |local| (self, local));
            let mode = if path.len() > self.root().len() { mode } else { CreateMode::Persistent };
            if missing.len() > FEW_LEVELS && !std::mem::replace(&mut has_batched, true) {
                view.create_ancestors(local, mode)?;
            }
            match view.create(local, b"", mode) {
                Ok(_) | Err(Error::NodeExists { .. }) => drop(missing.pop()),
                Err(Error::NoParent { .. }) => missing.extend(parent_of(path)),
                // Permission is checked before existence, and a node that is there needs none.
                Err(Error::NoAuth { .. }) if whole.is_there(path)? => drop(missing.pop()),
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Makes a long line of ancestors in a few requests, if nothing gets in the way.
    #[track_caller]
    fn create_ancestors(&self, path: &str, mode: CreateMode) -> Result<()> {
        let ancestors: Vec<&str> = path.match_indices('/').skip(1).map(|(end, _)| &path[..end]).collect();
        let (mut present, mut unsure) = (0, ancestors.len());
        while present < unsure {
            let middle = present.midpoint(unsure);
            match self.exists(ancestors[middle]) {
                Ok(None) => unsure = middle,
                Ok(Some(_)) | Err(Error::NoAuth { .. }) => present = middle + 1,
                Err(error) => return Err(error),
            }
        }
        for batch in ancestors[present..].chunks(BATCH) {
            if !self.try_batch(batch.iter().map(|&path| Op::create(path, b"", mode)))? {
                break;
            }
        }
        Ok(())
    }

    #[track_caller]
    fn is_there(&self, path: &str) -> Result<bool> {
        self.sync(path)?;
        match self.exists(path) {
            Err(Error::NoAuth { .. }) => Ok(true),
            found => Ok(found?.is_some()),
        }
    }

    /// Deletes a node and everything below it. It is no error if there is no such node.
    #[track_caller]
    pub fn delete_recursive(&self, path: &str) -> Result<()> {
        let mut doomed = vec![ZnodePath::new(path)];
        while let Some(path) = doomed.pop() {
            match self.delete(&path, Version::ANY) {
                Ok(()) | Err(Error::NoNode { .. }) => {}
                Err(Error::NotEmpty { .. }) => doomed.extend(self.prune(path)?),
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Deletes what can go in batches of a node and its descendants. It returns the rest, each before its children.
    #[track_caller]
    fn prune(&self, top: ZnodePath) -> Result<Vec<ZnodePath>> {
        fn delete(path: &ZnodePath) -> Op<'_> {
            Op::delete(path, Version::ANY)
        }
        let (mut branches, mut listed) = (vec![top], 0);
        while listed < branches.len() {
            let (count, children) = self.list_some(&branches[listed..], listed == 0)?;
            // Most nodes of a wide tree are leaves, and trying them as such saves listing them.
            for batch in children.chunks(BATCH) {
                if batch.len() < BATCH || !self.try_batch(batch.iter().map(delete))? {
                    branches.extend_from_slice(batch);
                }
            }
            listed += count;
        }
        while !branches.is_empty() && self.try_batch(branches.iter().rev().take(BATCH).map(delete))? {
            branches.truncate(branches.len().saturating_sub(BATCH));
        }
        Ok(branches)
    }

    /// Lists as many of `parents` as fit one request, and returns how many, with their children. Unless `has_children`,
    /// they may well be leaves, which need not be readable.
    #[track_caller]
    fn list_some(&self, parents: &[ZnodePath], has_children: bool) -> Result<(usize, Vec<ZnodePath>)> {
        let mut reads: Vec<_> = parents.iter().take(BATCH).map(ReadOp::children).collect();
        let lists = loop {
            match self.multi_read(&reads) {
                Err(Error::TooLarge { .. }) if reads.len() > 1 => reads.truncate(reads.len() / 2),
                lists => break lists?,
            }
        };
        let mut children = Vec::new();
        for (parent, list) in parents.iter().zip(lists) {
            match list {
                Ok(ReadResult::Children(names)) => children.extend(names.iter().map(|it| ZnodePath::join(parent, it))),
                Ok(ReadResult::Data(..)) | Err(Error::NoNode { .. }) => {}
                Err(Error::NoAuth { .. }) if !has_children => {}
                Err(error) => return Err(error),
            }
        }
        Ok((reads.len(), children))
    }

    /// Says whether they were all carried out. If not, the caller goes one by one, which finds the cause.
    #[track_caller]
    fn try_batch<'a>(&self, ops: impl ExactSizeIterator<Item = Op<'a>>) -> Result<bool> {
        if ops.len() == 1 {
            return Ok(false);
        }
        match self.multi(&ops.collect::<Vec<_>>()) {
            Err(Error::Multi { .. } | Error::TooLarge { .. }) => Ok(false),
            outcome => outcome.map(|_| true),
        }
    }
}
