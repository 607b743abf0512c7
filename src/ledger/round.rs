//! Asking the members of an ensemble one thing each, and hearing their answers as they come.

use std::sync::Arc;
use std::time::Duration;

use super::bookie::{Answer, Reply, Request, Ticket};
use super::quorums::{Places, has};
use super::{BookieId, Ledgers, Result};
use crate::Channel;

#[derive(Debug)]
pub(super) struct Round {
    ledgers: Ledgers,
    ensemble: Vec<BookieId>,
    answers: Channel<(Ticket, Answer)>,
    awaited: Places,
    deadline: Duration,
    failure: Option<Arc<str>>,
}

/// Work that a timeout has cut short, for the next call to carry on. If each call began again, calls shorter than a
/// bookie's answer would never get anywhere. A clone is empty, since an answer comes only once.
#[derive(Debug)]
pub(super) struct Paused<T>(pub(super) Option<T>);

impl Round {
    pub(super) fn new(ledgers: &Ledgers, ensemble: &[BookieId]) -> Self {
        let (ledgers, ensemble) = (ledgers.clone(), ensemble.to_vec());
        Self { ledgers, ensemble, answers: Channel::new(), awaited: 0, deadline: Duration::ZERO, failure: None }
    }

    pub(super) fn ask_all(ledgers: &Ledgers, ensemble: &[BookieId], request: &Request) -> Self {
        let mut round = Self::new(ledgers, ensemble);
        (0..ensemble.len()).for_each(|place| round.ask(place, request.clone()));
        round
    }

    pub(super) fn ensemble(&self) -> &[BookieId] {
        &self.ensemble
    }

    /// From now on it waits as `view` does.
    pub(super) fn wait_as(&mut self, view: &Ledgers) {
        self.ledgers = view.clone();
    }

    /// Asks one bookie, and waits for its answer.
    pub(super) fn call(ledgers: &Ledgers, bookie: &BookieId, request: &Request) -> Result<Option<Answer>> {
        Ok(Round::ask_all(ledgers, std::slice::from_ref(bookie), request).next()?.map(|(_, answer)| answer))
    }

    pub(super) fn ask(&mut self, place: usize, request: Request) {
        self.awaited |= 1 << place;
        self.deadline = self.ledgers.session().now() + self.ledgers.timeout();
        self.ledgers.ask(
            &self.ensemble[place],
            request,
            Reply::to(&self.answers, Ticket { place, ..Ticket::default() }),
        );
    }

    /// The next answer and the place that gave it, or `None` once all have answered or timed out.
    pub(super) fn next(&mut self) -> Result<Option<(usize, Answer)>> {
        self.next_before(Duration::MAX)
    }

    /// As [`next`](Self::next), but also `None` once the time is `limit`.
    pub(super) fn next_before(&mut self, limit: Duration) -> Result<Option<(usize, Answer)>> {
        if self.awaited == 0 {
            return Ok(None);
        }
        let session = self.ledgers.session();
        let heard = match self.deadline.min(limit).saturating_sub(session.now()) {
            // A view whose own time is up too would make an error of this.
            Duration::ZERO => self.answers.try_recv()?,
            left => self.answers.recv_timeout(session, left)?,
        };
        let Some((Ticket { place, .. }, answer)) = heard else { return Ok(None) };
        self.awaited &= !(1 << place);
        if matches!(answer, Answer::Failed(_)) {
            self.failure = Some(blame(&self.ensemble[place], Some(&answer)));
        }
        Ok(Some((place, answer)))
    }

    /// The places that have been asked and have not answered.
    pub(super) fn awaited(&self) -> Places {
        self.awaited
    }

    pub(super) fn note_damage(&mut self, place: usize) {
        self.failure = Some(format!("bookie {} has a damaged copy", self.ensemble[place].name).into());
    }

    /// Why the answers were not enough.
    pub(super) fn cause(&self) -> Arc<str> {
        let silent = (0..self.ensemble.len()).find(|&place| has(self.awaited, place));
        let cause = self.failure.clone().or_else(|| Some(blame(&self.ensemble[silent?], None)));
        cause.unwrap_or_else(|| "its bookies do not have it".into())
    }
}

impl<T> Default for Paused<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T> Clone for Paused<T> {
    fn clone(&self) -> Self {
        Self(None)
    }
}

/// Says what is wrong with a bookie that gave `answer`, or none.
pub(super) fn blame(bookie: &BookieId, answer: Option<&Answer>) -> Arc<str> {
    let name = bookie.name();
    match answer {
        Some(Answer::Failed(cause)) => format!("bookie {name} failed: {cause}"),
        Some(_) => format!("bookie {name} gave an answer that does not fit the request"),
        None => format!("bookie {name} did not answer in time"),
    }
    .into()
}
