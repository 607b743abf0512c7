//! A bookie in memory.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use super::standings::{Chore, Outbox, Standings};
use super::{ANSWER_BYTES, Answer, Bookie, Reply, Request};
use crate::ledger::{EntryId, LedgerId};

/// A bookie that keeps its entries in memory and answers at once. It has no thread, so it also runs in a simulation.
///
/// Clones share the store. Serving a clone again is a restart, and serving a new one is a lost disk.
#[derive(Clone, Default)]
pub struct MemoryBookie(Arc<Mutex<Store>>);

#[derive(Default)]
struct Store {
    standings: Standings,
    cookie: Option<String>,
    ledgers: BTreeMap<LedgerId, BTreeMap<EntryId, Arc<[u8]>>>,
}

impl MemoryBookie {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }
}

impl Bookie for MemoryBookie {
    fn submit(&self, request: Request, reply: Reply) {
        let (mut store, mut outbox) = (self.0.lock(), Outbox::default());
        if let Some((chore, reply)) = store.standings.admit(request, reply, &mut outbox) {
            outbox.push(reply, store.carry_out(chore));
        }
        drop(store);
        outbox.send();
    }
}

impl Store {
    fn carry_out(&mut self, chore: Chore) -> Answer {
        match chore {
            Chore::Identify { last_ledger } => Answer::Identity { cookie: self.cookie.clone(), last_ledger },
            Chore::Enrol(cookie) => Answer::Cookie(self.cookie.get_or_insert(cookie).clone()),
            Chore::Store { ledger, entry, copy } => {
                self.ledgers.entry(ledger).or_default().insert(entry, copy);
                Answer::Done
            }
            Chore::Read { ledger, entries, .. } => {
                let (mut copies, mut bytes) = (vec![None; (entries.end - entries.start) as usize], 0);
                for (&entry, copy) in self.ledgers.get(&ledger).into_iter().flat_map(|held| held.range(entries.clone()))
                {
                    let index = (entry - entries.start) as usize;
                    (copies[index], bytes) = (Some(copy.clone()), bytes + copy.len());
                    if bytes >= ANSWER_BYTES {
                        copies.truncate(index + 1);
                        break;
                    }
                }
                Answer::Copies(copies)
            }
            Chore::Fence(ledger) => self.standings.of(ledger).progress(),
            Chore::Delete(ledger) => {
                self.ledgers.remove(&ledger);
                Answer::Done
            }
            Chore::List => Answer::Ledgers(self.ledgers.keys().copied().collect()),
        }
    }
}

impl fmt::Debug for MemoryBookie {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryBookie").finish_non_exhaustive()
    }
}
