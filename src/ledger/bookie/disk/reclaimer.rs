//! The thread that gives the space of deleted ledgers back.
//!
//! fjall frees a deleted value only when a compaction happens to meet it. Ids only rise, so later writes seldom cause
//! one among old ledgers, and an idle bookie has none at all.

use std::thread::{self, JoinHandle};

use crossbeam_channel::{Receiver, Sender};

use super::store::{Outcome, Store};

/// Less than this is not worth a compaction.
const LEAST_BYTES: u64 = 16 << 20;
/// A compaction rewrites what is live, so it waits until one part in this many is dead. That keeps its cost in
/// proportion to what is deleted.
const DEAD_ONE_IN: u64 = 4;

/// Dropping it waits for the work that is due.
pub(super) struct Reclaimer(Option<(Sender<u64>, JoinHandle<()>)>);

impl Reclaimer {
    pub(super) fn start(store: Store) -> Outcome<Self> {
        let (sender, deletions) = crossbeam_channel::unbounded();
        let thread = thread::Builder::new().name("bookie space".into()).spawn(move || run(&store, &deletions))?;
        Ok(Self(Some((sender, thread))))
    }

    pub(super) fn note_deleted(&self, bytes: u64) {
        self.0.iter().for_each(|(sender, _)| _ = sender.send(bytes));
    }
}

impl Drop for Reclaimer {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.0.take() {
            drop(sender);
            drop(thread.join());
        }
    }
}

fn run(store: &Store, deletions: &Receiver<u64>) {
    let mut dead = 0;
    for bytes in deletions {
        dead += bytes + deletions.try_iter().sum::<u64>();
        // A failed compaction loses nothing, and the next delete tries again.
        if dead >= LEAST_BYTES.max(store.bytes() / DEAD_ONE_IN) && store.compact().is_ok() {
            dead = 0;
        }
    }
}
