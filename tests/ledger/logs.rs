//! Logs: changes of writer, rolling, truncating and following.

use std::time::Duration;

use zookernel::Version;
use zookernel::ledger::{Error, Log, Quorums, Result};
use zookernel::sim::{Call, FaultKind};

use crate::support::{contents, payload, payloads, with_bookies};

fn node_of(ledger: u64) -> String {
    format!("/ledgers/metadata/000000/L{ledger:04}")
}

fn read(log: &Log, first: u64) -> Result<Vec<Vec<u8>>> {
    contents(log.read(first).map(|record| Ok(record?.entry)))
}

#[test]
fn positions_run_on_through_rolls_and_changes_of_writer() {
    with_bookies(3, |cluster| {
        let log = cluster.ledgers.log("orders")?;
        assert!(read(&log, 0)?.is_empty());
        for term in 0..3 {
            let mut writer = log.take_over(Quorums::default())?;
            writer.roll()?;
            assert_eq!(writer.append(&payload(term * 3))?, term * 3);
            writer.send(&payload(term * 3 + 1))?;
            writer.roll()?;
            assert_eq!(writer.append(&payload(term * 3 + 2))?, term * 3 + 2);
        }
        for first in 0..12 {
            assert_eq!(read(&log, first)?, payloads(first..9));
        }
        assert!(log.read(0).map(|record| record.unwrap().position).eq(0..9));
        Ok(())
    });
}

#[test]
fn a_deposed_writer_can_neither_append_nor_roll() {
    with_bookies(3, |cluster| {
        let log = cluster.ledgers.log("orders")?;
        let mut writers = [log.take_over(Quorums::default())?, log.take_over(Quorums::default())?];
        let last = log.take_over(Quorums::default())?;
        assert!(matches!(writers[0].append(b"late"), Err(Error::Fenced { .. })));
        assert!(matches!(writers[1].roll(), Err(Error::Fenced { .. })));
        assert_eq!(log.segments()?.last().map(|segment| segment.ledger), Some(last.ledger()));
        assert_eq!(cluster.ledgers.list()?.len(), 3);
        Ok(())
    });
}

#[test]
fn a_writer_stays_fenced_after_its_ledger_is_truncated_away() {
    with_bookies(3, |cluster| {
        let log = cluster.ledgers.log("orders")?;
        let mut sleeper = log.take_over(Quorums::default())?;
        sleeper.append(b"old")?;
        log.take_over(Quorums::default())?.append(b"new")?;
        assert_eq!(log.truncate(1)?, 1);
        assert!(matches!(sleeper.append(b"would be lost"), Err(Error::Fenced { .. })));
        Ok(())
    });
}

#[test]
fn too_few_bookies_for_a_new_ledger_leave_the_writer_in_place() {
    with_bookies(4, |cluster| {
        let log = cluster.ledgers.log("orders")?;
        let mut writer = log.take_over(Quorums::new(4, 3, 2)?)?;
        cluster.withdraw(&cluster.taps()[0]);
        assert!(matches!(log.take_over(Quorums::new(4, 3, 2)?), Err(Error::TooFewBookies { .. })));
        assert!(matches!(writer.roll(), Err(Error::TooFewBookies { .. })));
        assert_eq!(writer.append(b"still here")?, 0);
        Ok(())
    });
}

#[test]
fn truncation_drops_whole_ledgers_and_never_the_last() {
    with_bookies(3, |cluster| {
        let log = cluster.ledgers.log("orders")?;
        let mut writer = log.take_over(Quorums::default())?;
        for number in 0..8 {
            writer.append(&payload(number))?;
            if number % 2 == 1 && number < 7 {
                writer.roll()?;
            }
        }
        let (segments, mut slow) = (log.segments()?, log.read(0));
        assert_eq!(slow.next().unwrap()?.position, 0);
        assert_eq!((log.truncate(1)?, log.truncate(5)?), (0, 4));
        assert_eq!(slow.find_map(Result::err), Some(Error::Truncated { position: 2, first: 4 }));
        assert_eq!(read(&log, 4)?, payloads(4..8));
        assert!(cluster.taps().iter().all(|tap| tap.holds(segments[1].ledger).is_empty()));

        cluster.ledgers.session().delete(&node_of(segments[2].ledger), Version::ANY)?;
        assert_eq!(read(&log, 4), Err(Error::NoLedger { ledger: segments[2].ledger }));
        assert_eq!((log.truncate(u64::MAX)?, cluster.ledgers.list()?), (6, vec![writer.ledger()]));
        assert_eq!(writer.append(b"undisturbed")?, 8);
        Ok(())
    });
}

#[test]
fn a_follower_waits_for_the_first_writer_and_outlasts_them_all() {
    with_bookies(3, |cluster| {
        let log = cluster.ledgers.log("orders")?;
        let records = log.follow(1).take(5).map(|record| Ok(record?.entry));
        let follower = cluster.ledgers.session().spawn("follower", |_| contents(records))?;
        for term in 0..3 {
            cluster.sleep(Duration::from_secs(3));
            let mut writer = log.take_over(Quorums::default())?;
            writer.append(&payload(term * 2))?;
            writer.roll()?;
            writer.append(&payload(term * 2 + 1))?;
        }
        assert_eq!(follower.join()??, payloads(1..6));
        let mut tail = log.follow(6);
        assert_eq!((tail.next_timeout(Duration::from_secs(5))?, tail.position()), (None, 6));
        Ok(())
    });
}

#[test]
fn each_step_takes_effect_once_whichever_reply_is_lost() {
    for nth in 1..=13 {
        with_bookies(3, |cluster| {
            let ledgers = cluster.ledgers.clone();
            cluster.sim.on(Call::write().nth(nth), "writer", FaultKind::LostReply);
            cluster.sim.process("writer").without_restart().spawn_fallible(move |session| {
                let log = ledgers.on(&session).log("orders")?;
                let mut writer = log.take_over(Quorums::default())?;
                writer.append(&payload(0))?;
                writer.roll()?;
                log.truncate(writer.append(&payload(1))?)?;
                writer.close().map(drop)
            });
            cluster.sim.run()?;
            let (log, ledgers) = (cluster.ledgers.log("orders")?, cluster.ledgers.list()?);
            assert_eq!((log.first()?, read(&log, 1)?, ledgers.len()), (1, payloads(1..2), 1));
            assert_eq!(cluster.ledgers.metadata(ledgers[0])?.end().map(|end| end.entries), Some(1));
            Ok(())
        });
    }
}

#[test]
fn three_bookies_with_the_default_quorums_ride_out_the_loss_of_any_one() {
    for lost in 0..3 {
        with_bookies(3, |cluster| {
            let log = cluster.ledgers.log("orders")?;
            let mut writer = log.take_over(Quorums::default())?;
            writer.append(&payload(0))?;
            cluster.withdraw(&cluster.taps()[lost]);
            writer.append(&payload(1))?;
            writer.roll()?;
            writer.send(&payload(2))?;
            log.take_over(Quorums::default())?.append(&payload(3))?;
            assert_eq!((read(&log, 0)?, cluster.ledgers.replicate()?.failed), (payloads(0..4), vec![]));
            Ok(())
        });
    }
}

#[test]
fn only_its_log_can_delete_a_ledger() {
    with_bookies(3, |cluster| {
        let log = cluster.ledgers.log("orders")?;
        let mut writer = log.take_over(Quorums::default())?;
        writer.roll()?;
        for ledger in cluster.ledgers.list()? {
            assert_eq!(cluster.ledgers.delete(ledger), Err(Error::InLog { ledger, log: "orders".into() }));
        }
        assert_eq!(writer.append(b"undisturbed")?, 0);

        cluster.ledgers.session().delete(&node_of(writer.ledger()), Version::ANY)?;
        assert_eq!(log.take_over(Quorums::default()).unwrap_err(), Error::NoLedger { ledger: writer.ledger() });
        log.delete()?;
        assert_eq!(log.take_over(Quorums::default())?.append(b"afresh")?, 0);
        Ok(())
    });
}

#[test]
fn deleting_a_log_fences_its_writer_stops_its_readers_and_leaves_nothing() {
    with_bookies(3, |cluster| {
        let log = cluster.ledgers.log("orders")?;
        log.delete()?;
        let mut writer = log.take_over(Quorums::default())?;
        (0..300).try_for_each(|_| writer.roll())?;
        writer.append(b"old")?;
        let mut follower = log.follow(0);
        follower.next().unwrap()?;
        log.delete()?;
        assert!(cluster.ledgers.list()?.is_empty() && cluster.ledgers.session().children("/ledgers/logs")?.is_empty());
        assert!(cluster.taps().iter().all(|tap| tap.holds(writer.ledger()).is_empty()));
        assert!(matches!(writer.append(b"late"), Err(Error::Fenced { .. })));

        let mut writer = log.take_over(Quorums::default())?;
        assert_eq!([writer.append(b"new")?, writer.append(b"newer")?], [0, 1]);
        assert_eq!(follower.next(), Some(Err(Error::LogDeleted { log: "orders".into() })));
        Ok(())
    });
}

#[test]
fn a_slow_call_on_a_deleted_log_does_not_damage_the_next_of_that_name() {
    let fill = |log: &Log| (0..2).try_for_each(|at| log.take_over(Quorums::default())?.append(&payload(at)).map(drop));
    let calls: [fn(&Log) -> Result<()>; 3] =
        [Log::delete, |log| log.truncate(u64::MAX).map(drop), |log| log.take_over(Quorums::default()).map(drop)];
    for call in calls {
        with_bookies(3, |cluster| {
            let (ledgers, log) = (cluster.ledgers.clone(), cluster.ledgers.log("orders")?);
            fill(&log)?;
            cluster.sim.on(Call::multi(), "slow", FaultKind::Delay.lasting(Duration::from_secs(2)));
            cluster.sim.process("slow").spawn_fallible(move |session| call(&ledgers.on(&session).log("orders")?));
            let same = log.clone();
            let rival = cluster.sim.process("rival").after(Duration::from_secs(1));
            rival.spawn_fallible(move |_| same.delete().and_then(|()| fill(&same)));
            cluster.sim.run()?;
            assert_eq!(read(&log, 0)?, payloads(0..2));
            Ok(())
        });
    }
}
