//! A queue: first in, first out, unless items are given a priority or a delay. It can have a bound.
//!
//! **Layout.** An item is a persistent `<path>/items/item_<token>_<priority>_<due>_<seq>`, and a claim on it is its
//! ephemeral child `claim-<hex>`. The data of `<path>/items` is the bound in decimal, if there is one. A handle that
//! has written keeps an ephemeral [receipt](super::parts::Receipts) under `<path>`. A consumer lists the items once,
//! and from then on follows them through one recursive watch. A producer that finds the queue full lists them once
//! for each bound's worth of puts, and otherwise goes by the folder's counts.
//!
//! **Guarantee.** A put queues its item once. Consumers get the first item that is due and unclaimed: by priority,
//! then those with no delay, then by due time, then in the order put. [`take`](Queue::take) delivers at most once.
//! [`claim`](Queue::claim) delivers at least once: the item goes to another consumer if its claim is dropped or its
//! session ends, and only the present claim can be acknowledged. A producer that gives another bound than the queue
//! has gets [`Error::Unexpected`].
//!
//! **Connection loss.** After a lost reply the receipt tells whether a put, take or acknowledgement went through,
//! even if the item has gone since. If the session expires or the deadline passes before that is known, the call
//! fails with [`Error::ConnectionLoss`]: the outcome is unknown. After any other error the queue is unchanged.
//!
//! ```
//! use zookernel::Kernel;
//! use zookernel::recipes::{Item, Queue};
//!
//! let kernel = Kernel::new();
//! let (first, second) = (kernel.connect()?, kernel.connect()?);
//! let jobs = Queue::new(&first, "/jobs");
//! jobs.put(b"routine")?;
//! jobs.put(Item::new(b"urgent").priority(-1))?;
//! assert_eq!(jobs.take()?, b"urgent");
//!
//! let _unfinished = jobs.claim()?;
//! kernel.expire(first.id())?;
//! let job = Queue::new(&second, "/jobs").claim()?;
//! assert_eq!((&job.data()[..], job.deliveries()), (&b"routine"[..], 2));
//! job.acknowledge()?;
//! # Ok::<(), zookernel::Error>(())
//! ```

mod backlog;
mod census;
mod claim;
mod consumer;
mod item;
mod producer;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;

pub use claim::Claim;
pub use item::Item;

use super::parts::naming::child_of;
use super::parts::{Patience, Pool, Receipts, or_empty};
#[cfg(doc)]
use crate::Error;
use crate::{Result, Session, ZnodePath};
use backlog::Backlog;
use census::Census;
use item::Rank;

/// A queue. Keep one for many calls: its first put or take costs more than the rest. See the [module](self) for its
/// layout and guarantee.
#[derive(Debug, Clone)]
pub struct Queue {
    session: Session,
    items: ZnodePath,
    bound: Option<usize>,
    receipts: Receipts,
    backlogs: Arc<Pool<Box<Backlog>>>,
    /// The last listing that a put made of a full queue.
    census: Arc<Mutex<Option<Arc<Census>>>>,
    /// Whether `items` is known to be there, with no bound.
    is_open: Arc<AtomicBool>,
}

impl Queue {
    /// The queue at `path`, with no bound. Nothing is sent until it is used.
    pub fn new(session: &Session, path: &str) -> Self {
        Self {
            session: session.clone(),
            items: child_of(path, &["items"]).as_str().into(),
            bound: None,
            receipts: Receipts::new(session, path),
            backlogs: Arc::default(),
            census: Arc::default(),
            is_open: Arc::default(),
        }
    }

    /// Makes a put wait while the queue holds `bound` items, claimed and delayed ones included. The first put stores
    /// the bound, and every producer must give the same. Consumers need not.
    #[must_use]
    pub fn bounded(self, bound: usize) -> Self {
        Self { bound: Some(bound), ..self }
    }

    /// How many items there are, claimed and delayed ones included.
    #[track_caller]
    pub fn len(&self) -> Result<usize> {
        Patience::none(&self.session).retry(|session| {
            session.sync(&self.items)?;
            Ok(or_empty(session.children(&self.items))?.iter().filter_map(Rank::parse).count())
        })
    }

    /// Whether there are no items at all.
    #[track_caller]
    pub fn is_empty(&self) -> Result<bool> {
        Ok(self.len()? == 0)
    }
}
