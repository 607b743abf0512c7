//! What `next_timeout` bounds, and what it leaves an error.

use std::time::Duration;

use zookernel::ledger::{Error, Quorums};

use crate::support::{Fate, TIMEOUT, payload, payloads, quorums, with_bookies};

const BRIEF: Duration = Duration::from_millis(50);

#[test]
fn the_deadline_of_a_view_is_an_error_and_not_a_quiet_spell() {
    with_bookies(2, |cluster| {
        let ledger = cluster.ledgers.log("orders")?.take_over(Quorums::default())?.ledger();
        let view = cluster.ledgers.on(&cluster.ledgers.session().with_timeout(BRIEF * 4));
        let (mut records, mut entries) = (view.log("orders")?.follow(0), view.open(ledger)?.follow(0));
        assert_eq!((records.next_timeout(BRIEF)?, entries.next_timeout(BRIEF)?), (None, None));
        for timeout in [TIMEOUT, BRIEF, Duration::ZERO] {
            assert_eq!(records.next_timeout(timeout), Err(Error::Session(zookernel::Error::TimedOut)));
            assert_eq!(entries.next_timeout(timeout), Err(Error::Session(zookernel::Error::TimedOut)));
        }
        Ok(())
    });
}

#[test]
fn short_calls_end_on_time_and_still_get_past_a_hung_bookie() {
    for (hung, timeout) in [(0, BRIEF), (1, BRIEF), (0, Duration::ZERO), (1, Duration::ZERO)] {
        with_bookies(2, |cluster| {
            let log = cluster.ledgers.log("orders")?;
            let mut writer = log.take_over(Quorums::default())?;
            writer.append(&payload(0))?;
            writer.roll()?;
            writer.append(&payload(1))?;
            cluster.taps()[hung].always(Fate::Hold);
            for (mut records, ends) in [(log.read(0), true), (log.follow(0), false)] {
                let mut seen = Vec::new();
                for _ in 0..100 {
                    let start = cluster.sim.now();
                    seen.extend(records.next_timeout(timeout)?.map(|record| record.entry.to_vec()));
                    assert!(cluster.sim.now() - start < timeout + BRIEF);
                    assert!(!records.is_at_end() || seen.len() == 2);
                    cluster.sleep(BRIEF);
                }
                assert_eq!((seen, records.is_at_end()), (payloads(0..2), ends));
            }
            Ok(())
        });
    }
}

#[test]
fn an_answer_that_comes_between_two_calls_is_not_lost() {
    with_bookies(1, |cluster| {
        let mut writer = cluster.ledgers.create(quorums(1, 1, 1))?;
        writer.append(b"slow")?;
        let (mut entries, [tap]) = (cluster.ledgers.open(writer.id())?.follow(0), cluster.ensemble(writer.id()));
        // First for what is confirmed, and then for the entry.
        for _ in 0..2 {
            tap.always(Fate::Hold);
            assert_eq!(entries.next_timeout(BRIEF)?, None);
            tap.release();
        }
        tap.always(Fate::Hold);
        assert_eq!(entries.next_timeout(Duration::ZERO)?.as_deref(), Some(&b"slow"[..]));
        Ok(())
    });
}
