//! Restoring the copies that a lost bookie held, and dropping entries that no ledger owns.

use super::bookie::{Answer, Reply, Request, Ticket};
use super::catalog::Filed;
use super::fetch::Fetcher;
use super::round::{Round, blame};
use super::{BookieId, Entry, Error, LedgerId, Ledgers, Result};
use crate::Channel;

/// What a pass of [`Ledgers::replicate`] did.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Repairs {
    /// The ledgers that named a lost bookie, and no longer do.
    pub repaired: Vec<LedgerId>,
    /// Those that could not be repaired, and why.
    pub failed: Vec<(LedgerId, Error)>,
}

impl Ledgers {
    /// Copies the entries of every lost bookie to a spare, and puts the spare in its place. A bookie is lost if it is
    /// not announced now, or fails or ignores a probe twice. An open ledger that still writes to one is recovered
    /// first, which fences its writer. It also has the bookies drop what is left of deleted ledgers.
    ///
    /// An [`Auditor`](super::Auditor) does this by itself, after giving bookies and writers time to recover.
    pub fn replicate(&self) -> Result<Repairs> {
        self.replicate_except(&self.present(&self.ailing()?)?)
    }

    /// Takes every bookie but the `present` ones and those that have come back for lost.
    pub(super) fn replicate_except(&self, present: &[BookieId]) -> Result<Repairs> {
        self.check_tree()?;
        let (ailing, mut repairs) = (self.ailing()?, Repairs::default());
        for ledger in self.list()? {
            match self.repair(ledger, present, &ailing) {
                Ok(false) | Err(Error::NoLedger { .. }) => {}
                Ok(true) => repairs.repaired.push(ledger),
                Err(error @ Error::Session(_)) => return Err(error),
                Err(error) => repairs.failed.push((ledger, error)),
            }
        }
        self.sweep(&ailing)?;
        Ok(repairs)
    }

    /// Returns whether it needed repair.
    fn repair(&self, ledger: LedgerId, present: &[BookieId], ailing: &[BookieId]) -> Result<bool> {
        let mut filed = self.load(ledger, None)?;
        let (mut was_needed, mut failure, mut fragment) = (false, None, 0);
        while fragment < filed.metadata.fragments.len() {
            for place in 0..filed.metadata.quorums.ensemble() {
                let bookie = &filed.metadata.fragments[fragment].ensemble[place];
                if !present.contains(bookie) && !self.present(ailing)?.contains(bookie) {
                    was_needed = true;
                    // The other fragments are worth saving even if this one cannot be.
                    failure = self.refill(&mut filed, fragment, place, ailing).err().or(failure);
                }
            }
            fragment += 1;
        }
        failure.map_or(Ok(was_needed), Err)
    }

    fn refill(&self, filed: &mut Filed, fragment: usize, place: usize, ailing: &[BookieId]) -> Result<()> {
        let lost = filed.metadata.fragments[fragment].ensemble[place].clone();
        let mut cause = format!("bookie {} is lost", lost.name).into();
        for spare in self.spares(&[&filed.metadata.fragments[fragment].ensemble, ailing].concat())? {
            if filed.metadata.entries_of(fragment).is_none() {
                // The writer may have moved on while earlier fragments were being copied.
                *filed = self.load(filed.id, None)?;
            }
            if filed.metadata.entries_of(fragment).is_none()
                && filed.metadata.fragments[fragment].ensemble[place] == lost
            {
                self.close_by_force(filed)?;
            }
            let is_vacant = |ensemble: &[BookieId]| ensemble[place] == lost && !ensemble.contains(&spare);
            if is_vacant(&filed.metadata.fragments[fragment].ensemble) {
                match self.copy(filed, fragment, place, &spare) {
                    // Only now, or the metadata would count copies that are not there.
                    Ok(()) => self.update(filed, |metadata| {
                        if is_vacant(&metadata.fragments[fragment].ensemble) {
                            metadata.fragments[fragment].ensemble[place] = spare.clone();
                        }
                        Ok(())
                    })?,
                    Err(Error::Bookie { cause: failure }) => cause = failure,
                    Err(error) => return Err(error),
                }
            }
            if filed.metadata.fragments[fragment].ensemble[place] != lost {
                return Ok(());
            }
        }
        Err(Error::NoSpare { ledger: filed.id, cause })
    }

    /// Gives `spare` every entry that belongs in a place of a fragment.
    fn copy(&self, filed: &Filed, fragment: usize, place: usize, spare: &BookieId) -> Result<()> {
        let mut left = filed.metadata.entries_of(fragment).expect("the fragment has an end");
        let belongs = |entry| filed.metadata.quorums.write_set(entry).any(|member| member == place);
        let mut fetcher = Fetcher::default();
        while let Some(first) = left.clone().find(|&entry| belongs(entry)) {
            let mut batch = fetcher.fetch(self, filed, first..left.end)?;
            left.start = first + batch.len() as u64;
            batch.retain(|entry| belongs(entry.id()));
            self.store(spare, &batch)?;
        }
        Ok(())
    }

    fn store(&self, bookie: &BookieId, entries: &[Entry]) -> Result<()> {
        let answers = Channel::new();
        entries
            .iter()
            .for_each(|entry| self.ask(bookie, Request::add(entry, true), Reply::to(&answers, Ticket::default())));
        entries.iter().try_for_each(|_| match answers.recv_timeout(self.session(), self.timeout())? {
            Some((_, Answer::Done)) => Ok(()),
            other => Err(Error::Bookie { cause: blame(bookie, other.as_ref().map(|(_, answer)| answer)) }),
        })
    }

    /// A ledger's znode is made before its first entry, so a bookie's list must be taken before the tree's.
    fn sweep(&self, ailing: &[BookieId]) -> Result<()> {
        let mut held = Vec::new();
        for bookie in self.served_ids().into_iter().filter(|bookie| !ailing.contains(bookie)) {
            if let Some(Answer::Ledgers(ledgers)) = Round::call(self, &bookie, &Request::List)? {
                held.extend(ledgers);
            }
        }
        held.sort_unstable();
        held.dedup();
        let live = self.list()?;
        held.into_iter().filter(|ledger| live.binary_search(ledger).is_err()).for_each(|dead| self.drop_entries(dead));
        Ok(())
    }
}
