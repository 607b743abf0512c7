//! What the clients do.

use zookernel::ledger::{Error, Ledgers, Log, LogWriter, Result};

use super::{LOG, Run, TIMEOUT};

/// Takes over with no election, which is harder on fencing, and writes a little. After a failure it may try again.
pub(super) fn lead(run: &Run, ledgers: &Ledgers) -> Result<()> {
    let log = ledgers.log(LOG)?;
    if survive(run, term(run, &log, ledgers))?.is_none() && run.one_in(3) {
        survive(run, term(run, &log, ledgers))?;
    }
    Ok(())
}

fn term(run: &Run, log: &Log, ledgers: &Ledgers) -> Result<()> {
    let mut writer = log.take_over(run.quorums)?;
    let outcome = write(run, log, ledgers, &mut writer);
    if !matches!(outcome, Err(Error::Session(_))) && run.one_in(4) {
        // Closing acknowledges what is in flight.
        let ledger = writer.ledger();
        run.history.acknowledged(ledger, writer.close()?);
    }
    outcome
}

fn write(run: &Run, log: &Log, ledgers: &Ledgers, writer: &mut LogWriter) -> Result<()> {
    for next in writer.confirmed()..=writer.confirmed() + run.sim.random_below(5) {
        let (ledger, payload) = (writer.ledger(), run.history.sending(writer.ledger(), next));
        let outcome = writer.send(&payload).and_then(|position| {
            assert_eq!(position, next, "L1: entries are numbered in the order sent");
            match run.sim.random_below(8) {
                0..4 => writer.wait(position).inspect(|()| assert!(writer.confirmed() > position, "L1")),
                4 => writer.flush().and_then(|end| {
                    run.history.acknowledged(ledger, end);
                    writer.roll()?;
                    if run.one_in(2) { log.truncate(run.history.truncating(end)).map(drop) } else { Ok(()) }
                }),
                5 => {
                    ledgers.session().sleep(run.some_time());
                    writer.poll().map(drop)
                }
                _ => Ok(()),
            }
        });
        if writer.ledger() == ledger {
            run.history.acknowledged(ledger, writer.confirmed());
        }
        outcome?;
    }
    if run.one_in(4) {
        return Ok(());
    }
    let outcome = writer.flush();
    run.history.acknowledged(writer.ledger(), writer.confirmed());
    outcome.map(drop)
}

pub(super) fn follow(run: &Run, ledgers: &Ledgers) -> Result<()> {
    let mut records = ledgers.log(LOG)?.follow(0);
    for _ in 0..4 {
        if let Some(record) = survive(run, records.next_timeout(run.some_time().min(TIMEOUT / 5)))?.flatten() {
            run.history.seen(&record);
        }
    }
    Ok(())
}

pub(super) fn audit(run: &Run, ledgers: &Ledgers) -> Result<()> {
    let outcome = if run.one_in(2) {
        ledgers.session().sleep(run.some_time());
        ledgers.replicate().map(Some)
    } else {
        ledgers.audit(TIMEOUT / 2)?.next_report_timeout(TIMEOUT * 2)
    };
    let repairs = survive(run, outcome)?.flatten();
    run.history.claims().repairs.observe(repairs.is_some_and(|repairs| !repairs.repaired.is_empty()));
    Ok(())
}

/// With every bookie answering, a last writer takes over, lost copies are restored, and the whole log is read.
pub(super) fn finish(run: &Run) -> Result<()> {
    let log = run.ledgers.log(LOG)?;
    let end = log.take_over(run.quorums)?.close()?;
    if run.history.has_lost_a_disk() {
        run.history.allow_replication();
        assert_eq!(run.ledgers.replicate()?.failed, []);
        run.history.expect_every_copy();
    }
    let mut records = log.read(log.first()?);
    records.try_for_each(|record| record.map(|record| run.history.seen(&record)))?;
    assert_eq!(records.position(), end, "L9: the log can be read to its end");
    Ok(())
}

/// Turns the errors that faulty bookies and rivals explain into `None`.
fn survive<T>(run: &Run, outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(Error::Fenced { .. }) => run.history.claims().fenced.reach(),
        Err(Error::EndUnknown { .. }) => run.history.claims().undecided.reach(),
        Err(
            Error::NoSpare { .. } | Error::TooFewBookies { .. } | Error::Unreadable { .. } | Error::Truncated { .. },
        ) => {}
        outcome => return outcome.map(Some),
    }
    Ok(None)
}
