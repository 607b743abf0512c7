//! Putting items in a queue.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::{Census, Item, Queue};
use crate::recipes::parts::naming::own_number;
use crate::recipes::parts::{Patience, if_present, misuse, unexpected};
use crate::{CreateMode, Error, Op, OpResult, Result, Session, Stat, Version};

/// What the multi of a claim may take beyond its item's data and twice the folder's path.
const CLAIM_OVERHEAD_BYTES: usize = 512;

/// # Producing
impl Queue {
    /// Queues an item, waiting for room for as long as the session lives.
    #[track_caller]
    pub fn put<'a>(&self, item: impl Into<Item<'a>>) -> Result<()> {
        self.add(item.into(), &Patience::endless(&self.session))
    }

    /// Queues an item if there is room, and says whether there was.
    #[track_caller]
    pub fn try_put<'a>(&self, item: impl Into<Item<'a>>) -> Result<bool> {
        Ok(Patience::none(&self.session).attempt(|patience| self.add(item.into(), patience))?.is_some())
    }

    /// Queues an item if there is room within `timeout`, and says whether there was.
    #[track_caller]
    pub fn put_timeout<'a>(&self, item: impl Into<Item<'a>>, timeout: Duration) -> Result<bool> {
        Ok(Patience::limited(&self.session, timeout).attempt(|patience| self.add(item.into(), patience))?.is_some())
    }

    fn add(&self, item: Item<'_>, patience: &Patience) -> Result<()> {
        self.check_size(item.data)?;
        let bound_text = self.bound.map(|bound| bound.to_string()).unwrap_or_default();
        loop {
            // Only a put fills the queue, and each moves this version on, so room that was seen is still there.
            let room = self.await_room(&bound_text, patience)?;
            let prefix = item.new_prefix(&self.session, &self.items);
            let create = Op::create(&*prefix, item.data, CreateMode::PersistentSequential);
            let ops: &[Op<'_>] = match room {
                Some(version) => &[create, Op::set(&self.items, bound_text.as_bytes(), version)],
                None => &[create],
            };
            match self.receipts.multi(ops, patience) {
                Ok(results) => return self.check_number(results.as_deref().and_then(<[_]>::first)),
                Err(error) => match error.cause() {
                    Error::BadVersion { .. } => {}
                    Error::NoParent { .. } => self.is_open.store(false, Ordering::Relaxed),
                    cause => return Err(cause.clone()),
                },
            }
        }
    }

    /// An item that could be put but never claimed would block the queue.
    fn check_size(&self, data: &[u8]) -> Result<()> {
        let bytes = data.len() + 2 * (self.session.root().len() + self.items.len()) + CLAIM_OVERHEAD_BYTES;
        let limit = self.session.limits().request_bytes;
        if bytes <= limit { Ok(()) } else { Err(Error::TooLarge { path: self.items.clone(), bytes, limit }) }
    }

    /// A ZooKeeper server that is out of numbers still makes the node, which no consumer would take.
    fn check_number(&self, result: Option<&OpResult>) -> Result<()> {
        let Some(node) = result.and_then(OpResult::created) else { return Ok(()) };
        own_number(&node.path).map(drop).or_else(|error| self.session.delete_eventually(&node.path).and(Err(error)))
    }

    /// For a bounded queue, returns the version of the folder at which it had room.
    fn await_room(&self, bound_text: &str, patience: &Patience) -> Result<Option<Version>> {
        let Some(bound) = self.bound else {
            if !self.is_open.load(Ordering::Relaxed) {
                patience.retry(|session| self.open_folder(session, bound_text))?;
                self.is_open.store(true, Ordering::Relaxed);
            }
            return Ok(None);
        };
        if bound == 0 {
            return Err(misuse(format!("the queue at {} needs a bound of at least one", self.items)));
        }
        let folder = patience.retry(|session| self.open_folder(session, bound_text))?;
        if (folder.num_children as usize) < bound {
            return Ok(Some(folder.version));
        }
        // A one-shot watch on the children would come with a listing.
        let watcher = patience.session().watcher();
        if patience.may_wait() {
            patience.retry(|_| watcher.watch_persistent(&self.items))?;
        }
        loop {
            if let Some(version) = patience.retry(|session| self.find_room(session, bound, bound_text))? {
                return Ok(Some(version));
            }
            patience.wait(&watcher)?;
            while watcher.try_recv()?.is_some() {}
        }
    }

    /// Looks closely at a queue that seems full: the server may lag, and strangers' nodes take no room.
    fn find_room(&self, session: &Session, bound: usize, bound_text: &str) -> Result<Option<Version>> {
        session.sync(&self.items)?;
        let folder = self.open_folder(session, bound_text)?;
        let has_room = (folder.num_children as usize) < bound || self.count_items(session, &folder, bound)? < bound;
        Ok(has_room.then_some(folder.version))
    }

    /// The number of items as of `folder` or later.
    fn count_items(&self, session: &Session, folder: &Stat, bound: usize) -> Result<usize> {
        let last = self.census.lock().clone();
        if let Some(census) = last
            && let Some(count) = census.count(session, &self.items, folder, bound)?
        {
            return Ok(count);
        }
        let Some((children, folder)) = if_present(session.children_with_stat(&self.items))? else { return Ok(0) };
        Ok(self.census.lock().insert(Arc::new(Census::new(&children, folder))).items())
    }

    fn open_folder(&self, session: &Session, bound_text: &str) -> Result<Stat> {
        loop {
            match if_present(session.get(&self.items))? {
                Some((data, stat)) if data.trim_ascii() == bound_text.as_bytes() => return Ok(stat),
                Some((data, _)) => {
                    let describe = |text: &[u8]| match text.trim_ascii().escape_ascii().to_string() {
                        text if text.is_empty() => "no bound".to_owned(),
                        text => format!("a bound of {text:.40}"),
                    };
                    let (theirs, own) = (describe(&data), describe(bound_text.as_bytes()));
                    return Err(unexpected(&self.items, format!("has {theirs}, but this producer was given {own}")));
                }
                None => match session.create_with_parents(&self.items, bound_text.as_bytes(), CreateMode::Persistent) {
                    Err(Error::NodeExists { .. }) => {}
                    created => return created.map(|node| node.stat),
                },
            }
        }
    }
}
