//! Re-replication in the background.
//!
//! **Layout.** Auditors stand in an [`Election`] at `<root>/auditor`, and only the leader works.
//!
//! **Guarantee.** A bookie is taken for lost once it has been missing or failing at both ends of a grace period. The
//! election only saves work: a spare takes its place by compare-and-set, so two auditors at once do no harm.
//!
//! **Connection loss.** After its session expires an auditor stands again in a successor.

use std::time::Duration;

use super::{Error, Ledgers, Repairs, Result};
use crate::recipes::{Election, GrantStatus, Lineage};
use crate::{Cancel, Channel, Session};

/// A paused writer can name a bookie that went long ago, so there is a pass after this many quiet grace periods.
const QUIET_PERIODS: u32 = 120;

/// Replicates lost bookies' entries again until it is dropped. It comes from [`Ledgers::audit`].
#[derive(Debug)]
#[must_use = "dropping this stops the auditor"]
pub struct Auditor {
    session: Session,
    stop: Cancel,
    /// Holds the latest at most.
    reports: Channel<Result<Repairs>>,
}

impl Ledgers {
    /// Starts an auditor, which does as [`replicate`](Self::replicate) does once a bookie has been missing for `grace`,
    /// and again after each further `grace` while something cannot be repaired. That is the time for a bookie to come
    /// back and for its writers to move on: 30 seconds suits most. It is rounded up to a millisecond.
    ///
    /// Of several auditors, one is elected to do the work. It runs until it is dropped, whatever a view says.
    pub fn audit(&self, grace: Duration) -> Result<Auditor> {
        let (stop, reports) = (Cancel::new(), Channel::new());
        let duty = Duty {
            ledgers: self.on(&self.session().weak()),
            grace: grace.max(Duration::from_millis(1)),
            reports: reports.clone(),
        };
        self.session().detached().with_cancel(&stop).spawn("auditor", move |session| duty.run(&session))?;
        Ok(Auditor { session: self.session().clone(), stop, reports })
    }
}

impl Auditor {
    /// Waits for the outcome of a pass that found something to repair, or that failed. Only the latest is kept.
    pub fn next_report(&self) -> Result<Repairs> {
        self.reports.recv(&self.session)?
    }

    /// As [`next_report`](Self::next_report), but `None` after `timeout`.
    pub fn next_report_timeout(&self, timeout: Duration) -> Result<Option<Repairs>> {
        self.reports.recv_timeout(&self.session, timeout)?.transpose()
    }
}

impl Drop for Auditor {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}

struct Duty {
    ledgers: Ledgers,
    grace: Duration,
    reports: Channel<Result<Repairs>>,
}

impl Duty {
    fn run(&self, first: &Session) {
        let lineage = Lineage::new(first);
        loop {
            match lineage.current().map_err(Error::from).and_then(|session| self.serve_term(&self.ledgers.on(&session)))
            {
                Ok(()) | Err(Error::Session(crate::Error::SessionExpired { .. })) => {}
                Err(error) => {
                    let is_final = matches!(error, Error::Session(crate::Error::SessionClosed { .. }));
                    self.report(Err(error));
                    if is_final || first.rest(self.grace).is_err() {
                        return self.reports.close();
                    }
                }
            }
        }
    }

    fn serve_term(&self, ledgers: &Ledgers) -> Result<()> {
        let session = ledgers.session();
        let term = Election::new(session, &ledgers.path("auditor")).campaign(b"")?;
        while term.status() != GrantStatus::Lost {
            let watcher = session.watcher();
            ledgers.retry(|_| watcher.watch_persistent(&ledgers.path("available")))?;
            let ailing = ledgers.ailing()?;
            let present = ledgers.present(&ailing)?;
            session.rest(self.grace)?;
            let repairs = ledgers.replicate_except(&present)?;
            let is_done = repairs.failed.is_empty();
            if repairs != Repairs::default() {
                self.report(Ok(repairs));
            }
            if is_done {
                // A bookie that hangs or fails stays announced, so the watch alone would miss it.
                for _ in 0..QUIET_PERIODS {
                    if watcher.recv_timeout(self.grace)?.is_some() || ledgers.ailing()? != ailing {
                        break;
                    }
                }
            }
        }
        Ok(())
    }

    fn report(&self, outcome: Result<Repairs>) {
        drop(self.reports.try_recv());
        drop(self.reports.send(outcome));
    }
}
