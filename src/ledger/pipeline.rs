//! Adds in flight: acknowledging them in order, and changing the ensemble when a bookie fails.
//!
//! It has no task of its own, and moves only inside its owner's calls. So nothing can be acknowledged while a change of
//! ensemble is being published. If the outcome of that stays unknown, only the bookies in both ensembles count.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::bookie::{Answer, Reply, Request, Ticket};
use super::catalog::Filed;
use super::quorums::{Places, has};
use super::round::blame;
use super::{BookieId, Entry, EntryId, Error, Extent, Fragment, Ledgers, Quorums, Result, State};
use crate::Channel;

/// With [`WINDOW_BYTES`], bounds a writer's memory and what recovery has to write back.
const WINDOW_ENTRIES: usize = 4_096;
const WINDOW_BYTES: usize = 16 << 20;

pub(super) struct Pipeline {
    pub(super) ledgers: Ledgers,
    pub(super) filed: Filed,
    purpose: Purpose,
    confirmed: Extent,
    /// The entries after those confirmed, in order.
    pending: VecDeque<Pending>,
    pending_bytes: usize,
    seats: Vec<Seat>,
    answers: Channel<(Ticket, Answer)>,
    replaced: Vec<Replaced>,
    proposal: Option<Proposal>,
    /// While the ack quorum can do without a failed bookie, no spare is sought before this.
    next_search: Duration,
    failure: Option<Error>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Writing,
    /// Its adds pass fences, and its changes of ensemble stay in memory.
    Recovery,
}

struct Pending {
    entry: Entry,
    sent_at: Duration,
    stored: Places,
    failed: Places,
}

/// A place in the ensemble.
#[derive(Clone, Default)]
struct Seat {
    /// Tells the answers of its present bookie from those of one that was replaced.
    generation: u32,
    /// Catches a hung bookie even if the others make up every ack quorum.
    silent_since: Option<Duration>,
    trouble: Option<Arc<str>>,
}

/// It is no spare until time has passed and more is confirmed, or failing bookies could take turns for ever.
struct Replaced {
    bookie: BookieId,
    until: Duration,
    confirmed: Extent,
}

/// A change of ensemble that the tree may or may not have taken.
struct Proposal {
    ensemble: Vec<BookieId>,
    changed: Places,
}

impl Pipeline {
    pub(super) fn new(ledgers: &Ledgers, filed: Filed, purpose: Purpose, confirmed: Extent) -> Self {
        Self {
            ledgers: ledgers.clone(),
            seats: vec![Seat::default(); filed.metadata.quorums.ensemble()],
            filed,
            purpose,
            confirmed,
            pending: VecDeque::new(),
            pending_bytes: 0,
            answers: Channel::new(),
            replaced: Vec::new(),
            proposal: None,
            next_search: Duration::ZERO,
            failure: None,
        }
    }

    pub(super) fn confirmed(&self) -> Extent {
        self.confirmed
    }

    pub(super) fn next_id(&self) -> EntryId {
        self.confirmed.entries + self.pending.len() as u64
    }

    pub(super) fn failure(&self) -> Option<&Error> {
        self.failure.as_ref()
    }

    pub(super) fn fail(&mut self, error: Error) -> Error {
        self.failure.get_or_insert(error).clone()
    }

    /// Sends the entry that `make` makes of the next id and what is confirmed, once there is room for it.
    pub(super) fn send(&mut self, make: impl FnOnce(EntryId, Extent) -> Entry) -> Result<EntryId> {
        let mut now = self.advance()?;
        while self.pending.len() >= WINDOW_ENTRIES || self.pending_bytes >= WINDOW_BYTES {
            now = self.await_answer(now)?;
        }
        let id = self.next_id();
        let entry = make(id, self.confirmed);
        self.quorums().write_set(id).for_each(|place| self.send_to(place, &entry, now));
        self.pending_bytes += entry.len();
        self.pending.push_back(Pending { entry, sent_at: now, stored: 0, failed: 0 });
        Ok(id)
    }

    /// Waits until the first `entries` are confirmed, which they may be although a later one has failed.
    pub(super) fn await_confirmed(&mut self, entries: u64) -> Result<()> {
        let mut outcome = self.advance();
        while self.confirmed.entries < entries {
            outcome = self.await_answer(outcome?);
        }
        Ok(())
    }

    fn await_answer(&mut self, now: Duration) -> Result<Duration> {
        let due = self.pending.front().map_or(now, |oldest| oldest.sent_at + self.ledgers.timeout());
        if let Some((ticket, answer)) = self.answers.recv_timeout(self.ledgers.session(), due.saturating_sub(now))? {
            self.hear(ticket, &answer);
        }
        self.advance()
    }

    /// Takes in the answers that have come and deals with failed bookies. Returns the time.
    pub(super) fn advance(&mut self) -> Result<Duration> {
        if self.failure.is_none() {
            // Read first, so that an answer which came during a pause is heard before its bookie is timed out.
            let now = self.ledgers.session().now();
            while let Some((ticket, answer)) = self.answers.try_recv()? {
                self.hear(ticket, &answer);
            }
            self.confirm();
            if self.failure.is_none() {
                self.time_out(now);
                return self.mend(now).map_err(|error| self.fail(error));
            }
        }
        Err(self.failure.clone().expect("it has failed"))
    }

    fn hear(&mut self, Ticket { entry, place, generation }: Ticket, answer: &Answer) {
        let seat = &mut self.seats[place];
        if seat.generation != generation {
            return;
        }
        seat.silent_since = None;
        let pending = entry.checked_sub(self.confirmed.entries).and_then(|index| self.pending.get_mut(index as usize));
        match answer {
            Answer::Done => {
                seat.trouble = None;
                if let Some(pending) = pending {
                    pending.stored |= 1 << place;
                    pending.failed &= !(1 << place);
                }
            }
            Answer::Fenced if self.purpose == Purpose::Writing => {
                self.fail(Error::Fenced { ledger: self.filed.id });
            }
            _ => {
                seat.trouble = Some(blame(&self.filed.metadata.last_fragment().ensemble[place], Some(answer)));
                pending.into_iter().for_each(|pending| pending.failed |= 1 << place);
            }
        }
    }

    fn confirm(&mut self) {
        let (ack, counted) = (self.quorums().ack(), !self.in_doubt());
        while let Some(oldest) = self.pending.front().filter(|it| (it.stored & counted).count_ones() as usize >= ack) {
            self.confirmed.entries += 1;
            self.confirmed.bytes += oldest.entry.len() as u64;
            self.pending_bytes -= oldest.entry.len();
            self.pending.pop_front();
        }
    }

    fn time_out(&mut self, now: Duration) {
        let (quorums, timeout) = (self.quorums(), self.ledgers.timeout());
        let mut late = 0;
        if let Some(oldest) = self.pending.front_mut().filter(|oldest| now >= oldest.sent_at + timeout) {
            late = quorums.write_places(oldest.entry.id()) & !oldest.stored & !oldest.failed;
            oldest.failed |= late;
        }
        for (place, seat) in self.seats.iter_mut().enumerate() {
            if seat.silent_since.take_if(|since| now >= *since + timeout).is_some() || has(late, place) {
                seat.trouble = Some(blame(&self.filed.metadata.last_fragment().ensemble[place], None));
            }
        }
    }

    /// Replaces failed bookies as far as there are spares. It fails if the oldest entry cannot do without the rest.
    fn mend(&mut self, now: Duration) -> Result<Duration> {
        if self.blocking() == 0 {
            if self.troubled() | self.in_doubt() == 0 || now < self.next_search {
                return Ok(now);
            }
            // The ack quorum can do without this change, so it can do without the tree.
            match self.replace(&self.ledgers.on(&self.ledgers.session().without_waiting()), now) {
                Ok(()) => {}
                Err(error @ Error::Fenced { .. }) => return Err(error),
                Err(_) => self.next_search = self.ledgers.session().now() + self.ledgers.timeout(),
            }
        }
        if self.blocking() != 0 {
            self.replace(&self.ledgers.clone(), now)?;
        }
        let blocking = self.blocking();
        if blocking == 0 {
            return Ok(self.ledgers.session().now());
        }
        let place = blocking.trailing_zeros() as usize;
        let cause = self.seats[place].trouble.clone().unwrap_or_else(|| blame(&self.ensemble()[place], None));
        Err(Error::NoSpare { ledger: self.filed.id, cause })
    }

    /// The places that are of no use to the oldest entry, if it cannot be acknowledged without them.
    fn blocking(&self) -> Places {
        let Some(oldest) = self.pending.front() else { return 0 };
        let useless = oldest.failed | self.in_doubt();
        if useless != 0 && self.quorums().is_blocked_by(useless, oldest.entry.id()) { useless } else { 0 }
    }

    fn troubled(&self) -> Places {
        let troubled = self.seats.iter().enumerate().filter(|(_, seat)| seat.trouble.is_some());
        troubled.fold(0, |places, (place, _)| places | 1 << place)
    }

    /// The places for which the tree may name either of two bookies. Recovery would ask only one of them.
    fn in_doubt(&self) -> Places {
        self.proposal.as_ref().map_or(0, |proposal| proposal.changed)
    }

    /// Reaches the tree through `view`.
    fn replace(&mut self, view: &Ledgers, now: Duration) -> Result<()> {
        if self.publish(view)? && self.blocking() == 0 {
            return Ok(());
        }
        let urgent = self.blocking();
        let others = self.troubled() & !urgent;
        let (confirmed, until) = (self.confirmed, now + self.ledgers.timeout());
        self.replaced.retain(|replaced| now < replaced.until || replaced.confirmed == confirmed);
        let unfit = self.ensemble().iter().chain(self.replaced.iter().map(|replaced| &replaced.bookie));
        let spares = view.spares(&Vec::from_iter(unfit.cloned()))?;

        let (mut ensemble, mut changed) = (self.ensemble().to_vec(), 0);
        let within = |places| (0..self.seats.len()).filter(move |&place| has(places, place));
        for (place, spare) in within(urgent).chain(within(others)).zip(spares) {
            self.replaced.push(Replaced { bookie: std::mem::replace(&mut ensemble[place], spare), until, confirmed });
            changed |= 1 << place;
        }
        if changed != urgent | others {
            self.next_search = until;
        }
        self.proposal = (changed != 0).then_some(Proposal { ensemble, changed });
        self.publish(view).map(drop)
    }

    /// Carries out the proposal, and returns whether there was one.
    fn publish(&mut self, view: &Ledgers) -> Result<bool> {
        let Some(Proposal { ensemble, changed }) = &self.proposal else { return Ok(false) };
        let (fragment, changed) = (Fragment { start: self.confirmed, ensemble: ensemble.clone() }, *changed);
        if self.purpose == Purpose::Recovery {
            self.filed.metadata.continue_with(fragment);
        } else {
            let ledger = self.filed.id;
            let outcome = view.update(&mut self.filed, |metadata| {
                (metadata.state == State::Open)
                    .then(|| metadata.continue_with(fragment.clone()))
                    .ok_or(Error::Fenced { ledger })
            });
            outcome.map_err(Error::for_writer)?;
        }
        self.proposal = None;
        self.resend(changed);
        Ok(true)
    }

    /// Forgets what the bookies that were in the `changed` places said, and sends their entries to the new ones.
    fn resend(&mut self, changed: Places) {
        let now = self.ledgers.session().now();
        for (_, seat) in self.seats.iter_mut().enumerate().filter(|&(place, _)| has(changed, place)) {
            *seat = Seat { generation: seat.generation + 1, ..Seat::default() };
        }
        let mut all = std::mem::take(&mut self.pending);
        for pending in &mut all {
            pending.stored &= !changed;
            pending.failed &= !changed;
            for place in self.quorums().write_set(pending.entry.id()).filter(|&place| has(changed, place)) {
                pending.sent_at = now;
                self.send_to(place, &pending.entry, now);
            }
        }
        self.pending = all;
    }

    fn send_to(&mut self, place: usize, entry: &Entry, now: Duration) {
        let seat = &mut self.seats[place];
        seat.silent_since.get_or_insert(now);
        let reply = Reply::to(&self.answers, Ticket { entry: entry.id(), place, generation: seat.generation });
        self.ledgers.ask(&self.ensemble()[place], Request::add(entry, self.purpose == Purpose::Recovery), reply);
    }

    /// Sends a request whose answer does not matter to the whole ensemble.
    pub(super) fn tell(&self, request: &Request) {
        self.ensemble().iter().for_each(|bookie| self.ledgers.ask(bookie, request.clone(), Reply::ignored()));
    }

    fn ensemble(&self) -> &[BookieId] {
        &self.filed.metadata.last_fragment().ensemble
    }

    fn quorums(&self) -> Quorums {
        self.filed.metadata.quorums
    }
}
