//! Telling the bookies that work from those that are only announced.

use super::bookie::{Answer, Reply, Request, Ticket};
use super::{BookieId, Ledgers, Result};
use crate::Channel;

impl Ledgers {
    /// The bookies served here that fail the simplest request, or do not answer it in time.
    pub(super) fn ailing(&self) -> Result<Vec<BookieId>> {
        let (served, answers) = (self.served_ids(), Channel::new());
        for (place, bookie) in served.iter().enumerate() {
            self.ask(bookie, Request::Identify, Reply::to(&answers, Ticket { place, ..Ticket::default() }));
        }
        let (deadline, mut ailing) = (self.session().now() + self.timeout(), served.clone());
        for _ in &served {
            match answers.recv_timeout(self.session(), deadline.saturating_sub(self.session().now()))? {
                Some((ticket, Answer::Identity { .. })) => ailing.retain(|bookie| *bookie != served[ticket.place]),
                Some(_) => {}
                None => break,
            }
        }
        Ok(ailing)
    }

    /// The bookies that are announced, less the `ailing`.
    pub(super) fn present(&self, ailing: &[BookieId]) -> Result<Vec<BookieId>> {
        let mut present = self.announced()?;
        present.retain(|bookie| !ailing.contains(bookie));
        Ok(present)
    }
}
