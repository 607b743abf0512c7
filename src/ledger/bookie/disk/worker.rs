//! The thread that writes: one commit for all that has queued up.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Shared;
use super::commits::Commits;
use super::reclaimer::Reclaimer;
use super::run::Run;
use super::store::{Change, Outcome, Store};
use crate::ledger::bookie::standings::{Chore, Standing};
use crate::ledger::bookie::{Answer, Reply};
use crate::ledger::{EntryId, LedgerId};

/// A long ledger is dropped this many runs at a time, so that other ledgers' adds keep moving.
const RUNS_PER_PURGE: usize = 2_048;

pub(super) struct Worker {
    /// First, so that it has stopped before `commits` unlocks the directory.
    reclaimer: Reclaimer,
    store: Store,
    commits: Commits,
    shared: Arc<Shared>,
    purges: Vec<Purge>,
    /// What the purges under way have removed.
    purged_bytes: u64,
}

/// A deleted ledger whose runs before `next` have gone.
struct Purge {
    ledger: LedgerId,
    next: EntryId,
    reply: Reply,
}

type Touched = BTreeMap<LedgerId, Standing>;

impl Worker {
    pub(super) fn new(store: Store, commits: Commits, shared: Arc<Shared>) -> Outcome<Self> {
        Ok(Self {
            reclaimer: Reclaimer::start(store.clone())?,
            store,
            commits,
            shared,
            purges: Vec::new(),
            purged_bytes: 0,
        })
    }

    pub(super) fn run(mut self) {
        let mut chores = Vec::new();
        while let Some(touched) = self.take(&mut chores) {
            let outcome = self.commit(&chores, &touched).and_then(|()| {
                chores.drain(..).for_each(|(chore, reply)| self.answer(chore, reply, &touched));
                self.purge()
            });
            if let Err(failure) = outcome {
                return self.fail(chores, format!("its disk cannot be written: {failure}").into());
            }
        }
    }

    /// Waits for work, and returns the standing of each ledger that it changes. `None` means that it is time to stop.
    fn take(&self, chores: &mut Vec<(Chore, Reply)>) -> Option<Touched> {
        let mut intake = self.shared.intake.lock();
        while intake.queue.is_empty() && self.purges.is_empty() {
            match (intake.is_closing, intake.raised.is_empty()) {
                (true, true) => return None,
                (true, false) => break,
                (false, _) => self.shared.has_work.wait(&mut intake),
            }
        }
        std::mem::swap(chores, &mut intake.queue);
        intake.queued_bytes = 0;
        let mut touched = Touched::new();
        while let Some(ledger) = intake.raised.pop_first() {
            touched.insert(ledger, intake.standings.of(ledger));
        }
        for (chore, _) in chores {
            if let Some(ledger) =
                if let Chore::Store { ledger, .. } = chore { Some(*ledger) } else { chore.fenced_ledger() }
            {
                touched.entry(ledger).or_insert_with(|| intake.standings.of(ledger));
            }
        }
        Some(touched)
    }

    fn commit(&mut self, chores: &[(Chore, Reply)], touched: &Touched) -> Outcome<()> {
        let (mut change, mut copies) = (self.store.change(), Vec::with_capacity(chores.len()));
        let mut cookie = None;
        for (chore, _) in chores {
            match chore {
                Chore::Store { ledger, entry, copy } => copies.push((*ledger, *entry, &**copy)),
                Chore::Enrol(offered) => cookie = cookie.or(Some(offered)),
                _ => {}
            }
        }
        if let Some(cookie) = cookie
            && self.store.cookie()?.is_none()
        {
            change.set_cookie(cookie);
        }
        Run::pack(&mut copies, |run, value| change.add_run(run, value));
        touched.iter().for_each(|(&ledger, &standing)| change.set_standing(ledger, standing));
        self.apply(change)
    }

    fn apply(&mut self, change: Change) -> Outcome<()> {
        if change.is_empty() { Ok(()) } else { self.commits.commit(change) }
    }

    fn answer(&mut self, chore: Chore, reply: Reply, touched: &Touched) {
        match chore {
            Chore::Store { .. } => reply.send(Answer::Done),
            Chore::Fence(ledger) => reply.send(touched[&ledger].progress()),
            Chore::Delete(ledger) => self.purges.push(Purge { ledger, next: 0, reply }),
            Chore::Read { .. } | Chore::Identify { .. } | Chore::Enrol(_) | Chore::List => {
                reply.send(self.store.look_up(&chore))
            }
        }
    }

    fn purge(&mut self) -> Outcome<()> {
        let (mut change, mut room, mut finished) = (self.store.change(), RUNS_PER_PURGE, Vec::new());
        while let Some(mut purge) = self.purges.pop() {
            let runs = match self.store.runs(purge.ledger, purge.next).take(room).collect::<Outcome<Vec<_>>>() {
                Ok(runs) => runs,
                Err(failure) => {
                    purge.reply.send(Answer::Failed(failure.to_string().into()));
                    continue;
                }
            };
            runs.iter().for_each(|&run| change.remove_run(run));
            self.purged_bytes += runs.iter().map(|&run| self.store.bytes_of(run)).sum::<u64>();
            room -= runs.len();
            if let Some(last) = runs.last().filter(|_| room == 0) {
                purge.next = last.last;
                self.purges.push(purge);
                break;
            }
            finished.push(purge.reply);
        }
        self.apply(change)?;
        if !finished.is_empty() {
            self.reclaimer.note_deleted(std::mem::take(&mut self.purged_bytes));
        }
        finished.into_iter().for_each(|reply| reply.send(Answer::Done));
        Ok(())
    }

    /// After a failed sync there is no telling what the disk holds, so nothing more is answered.
    fn fail(self, mut chores: Vec<(Chore, Reply)>, failure: Arc<str>) {
        let mut intake = self.shared.intake.lock();
        intake.failure = Some(failure.clone());
        chores.append(&mut intake.queue);
        let awaiting = intake.awaiting_failure.take();
        drop(intake);
        let purges = self.purges.into_iter().map(|purge| purge.reply);
        let replies = awaiting.into_iter().chain(chores.into_iter().map(|(_, reply)| reply)).chain(purges);
        replies.for_each(|reply| reply.send(Answer::Failed(failure.clone())));
    }
}
