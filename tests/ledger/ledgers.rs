//! Writing, reading, recovering and deleting one ledger.

use std::time::Duration;

use zookernel::ledger::bookie::Request;
use zookernel::ledger::{Entry, Error, Extent, Ledgers, MemoryBookie, Metadata, Quorums, Result, State};
use zookernel::{Kernel, Version};

use crate::support::{Fate, TIMEOUT, contents, forgetful, payload, payloads, quorums, with_bookies};

#[test]
fn entries_are_striped_over_their_write_sets() {
    with_bookies(4, |cluster| {
        let mut writer = cluster.ledgers.create(quorums(4, 3, 2))?;
        for number in 0..6 {
            assert_eq!(writer.append(&payload(number))?, number);
        }
        let held = cluster.ensemble(writer.id()).map(|tap| tap.holds(writer.id()));
        assert_eq!(held, [vec![0, 2, 3, 4], vec![0, 1, 3, 4, 5], vec![0, 1, 2, 4, 5], vec![1, 2, 3, 5]]);
        let ledger = writer.id();
        assert_eq!(writer.close()?, Extent { entries: 6, bytes: 42 });
        assert_eq!(contents(cluster.ledgers.open(ledger)?.entries(2)?)?, payloads(2..6));
        Ok(())
    });
}

#[test]
fn an_entry_is_acknowledged_only_after_those_before_it() {
    with_bookies(2, |cluster| {
        let mut writer = cluster.ledgers.create(quorums(2, 1, 1))?;
        let [slow, quick] = cluster.ensemble(writer.id());
        slow.always(Fate::Hold);
        assert_eq!([writer.send(b"0")?, writer.send(b"1")?], [0, 1]);
        assert_eq!((quick.holds(writer.id()), writer.poll()?.last()), (vec![1], None));
        assert!(matches!(cluster.ledgers.open(writer.id())?.read(1), Err(Error::NoEntry { entries: 0, .. })));
        slow.release();
        assert_eq!(writer.poll()?.last(), Some(1));
        Ok(())
    });
}

#[test]
fn a_writer_stops_sending_when_its_window_is_full() {
    with_bookies(1, |cluster| {
        let hasty = cluster.ledgers.on(&cluster.ledgers.session().with_timeout(TIMEOUT / 2));
        let mut writer = hasty.create(quorums(1, 1, 1))?;
        cluster.taps()[0].always(Fate::Hold);
        assert_eq!(std::iter::repeat_with(|| writer.send(b"")).take_while(Result::is_ok).take(9_999).count(), 4_096);
        cluster.taps()[0].release();
        assert_eq!(writer.append(b"")?, 4_096);
        Ok(())
    });
}

#[test]
fn a_bookie_that_fails_or_hangs_is_replaced_from_the_first_unacknowledged_entry() {
    for fate in [Fate::Fail, Fate::Hold] {
        with_bookies(4, |cluster| {
            let mut writer = cluster.ledgers.create(quorums(3, 2, 2))?;
            payloads(0..3).iter().try_for_each(|entry| writer.append(entry).map(drop))?;
            let [bad, second, third] = cluster.ensemble(writer.id());
            bad.always(fate);
            payloads(3..9).iter().try_for_each(|entry| writer.send(entry).map(drop))?;
            writer.flush()?;

            let [spare, kept @ ..] = cluster.ensemble::<3>(writer.id());
            assert!(spare != bad && kept == [second, third]);
            assert_eq!(spare.holds(writer.id()), [3, 5, 6, 8]);
            assert_eq!(contents(cluster.ledgers.open(writer.id())?.entries(0)?)?, payloads(0..9));
            Ok(())
        });
    }
}

#[test]
fn a_hung_bookie_is_replaced_although_the_others_make_the_quorum() {
    with_bookies(4, |cluster| {
        let mut writer = cluster.ledgers.create(quorums(3, 3, 2))?;
        let [hung, ..] = cluster.ensemble::<3>(writer.id());
        hung.always(Fate::Hold);
        writer.append(b"0")?;
        cluster.sleep(TIMEOUT);
        writer.append(b"1")?;
        assert!(!cluster.ensemble::<3>(writer.id()).contains(&hung));
        Ok(())
    });
}

#[test]
fn with_no_spare_a_writer_carries_on_for_as_long_as_it_has_an_ack_quorum() {
    with_bookies(3, |cluster| {
        let mut writer = cluster.ledgers.create(quorums(3, 3, 2))?;
        let [first, second, _] = cluster.ensemble(writer.id());
        first.always(Fate::Fail);
        writer.append(b"0")?;
        second.always(Fate::Fail);
        let (ledger, error) = (writer.id(), writer.append(b"1").unwrap_err());
        let cause = format!("bookie {} failed: the disk is on fire", cluster.name(&first));
        assert_eq!(error.to_string(), format!("ledger {ledger} needs a spare bookie, and there is none: {cause}"));
        second.release();
        assert_eq!((writer.append(b"2"), writer.wait(0)), (Err(error), Ok(())));
        assert_eq!(writer.close()?.entries, 1);
        Ok(())
    });
}

#[test]
fn bookies_that_all_fail_do_not_take_turns_for_ever() {
    with_bookies(15, |cluster| {
        let mut writer = cluster.ledgers.create(quorums(1, 1, 1))?;
        cluster.taps().iter().for_each(|tap| tap.always(Fate::Hold));
        assert!(matches!(writer.append(b""), Err(Error::NoSpare { .. })));
        assert_eq!(writer.metadata().fragments.len(), 1);
        Ok(())
    });
}

#[test]
fn a_damaged_or_silent_copy_is_read_from_another_bookie() {
    for fate in [Fate::Damage, Fate::Fail, Fate::Hold] {
        with_bookies(3, |cluster| {
            let mut writer = cluster.ledgers.create(quorums(3, 2, 2))?;
            payloads(0..1_500).iter().try_for_each(|entry| writer.send(entry).map(drop))?;
            let (ledger, [first, second, _]) = (writer.id(), cluster.ensemble(writer.id()));
            writer.close()?;
            first.always(fate);
            let (mut reader, start) = (cluster.ledgers.open(ledger)?, cluster.sim.now());
            assert_eq!(contents(reader.entries(0)?)?, payloads(0..1_500));
            assert!(cluster.sim.now() - start < TIMEOUT / 5, "a hung bookie delays one batch");

            second.always(fate);
            assert!(matches!(reader.read(0), Err(Error::Unreadable { entry: 0, .. })));
            assert_eq!(reader.read(1)?.to_vec(), payload(1));
            Ok(())
        });
    }
}

#[test]
fn a_follower_sees_each_entry_once_it_is_acknowledged_and_stops_at_the_close() {
    with_bookies(3, |cluster| {
        let mut writer = cluster.ledgers.create(quorums(3, 2, 2))?;
        let tail = cluster.ledgers.open(writer.id())?.follow(0);
        let timed =
            |session: zookernel::Session| Vec::from_iter(tail.map(|entry| (entry.unwrap().id(), session.now())));
        let follower = cluster.ledgers.session().spawn("follower", timed)?;
        let mut acknowledged = Vec::new();
        for _ in 0..3 {
            cluster.sleep(Duration::from_millis(2_500));
            acknowledged.push((writer.append(b"news")?, cluster.sim.now()));
        }
        cluster.sleep(Duration::from_millis(250));
        writer.close()?;
        let (closed_at, seen) = (cluster.sim.now(), follower.join()?);
        let soon = Duration::from_millis(50);
        assert!(cluster.sim.now() < closed_at + soon && seen.len() == 3);
        assert!(seen.iter().zip(acknowledged).all(|(seen, (entry, at))| seen.0 == entry && seen.1 < at + soon));
        Ok(())
    });
}

#[test]
fn a_follower_that_never_waits_still_finds_a_new_ensemble_and_the_end() {
    with_bookies(2, |cluster| {
        let mut writer = cluster.ledgers.create(quorums(1, 1, 1))?;
        let mut tail = cluster.ledgers.open(writer.id())?.follow(0);
        assert!(tail.next_timeout(Duration::ZERO)?.is_none() && !tail.is_at_end());
        cluster.ensemble::<1>(writer.id())[0].always(Fate::Hold);
        writer.append(b"moved")?;
        assert_eq!(tail.next_timeout(Duration::ZERO)?.as_deref(), Some(&b"moved"[..]));
        writer.close()?;
        assert!(tail.next_timeout(Duration::ZERO)?.is_none() && tail.is_at_end());
        Ok(())
    });
}

#[test]
fn recovery_keeps_an_entry_that_one_bookie_has_and_copies_it_to_a_spare() {
    with_bookies(3, |cluster| {
        let mut writer = cluster.ledgers.create(quorums(2, 2, 2))?;
        writer.append(&payload(0))?;
        let [kept, lost] = cluster.ensemble(writer.id());
        cluster.withdraw(&lost);
        writer.send(&payload(1))?;
        assert_eq!(contents(cluster.ledgers.recover(writer.id())?.entries(0)?)?, payloads(0..2));
        let [first, spare] = cluster.ensemble(writer.id());
        assert!(first == kept && spare.holds(writer.id()) == [1]);
        let ledger = writer.id();
        assert_eq!(writer.close(), Err(Error::Fenced { ledger }));
        Ok(())
    });
}

#[test]
fn fencing_completes_exactly_when_no_write_set_can_acknowledge() {
    let cases: [(_, &[usize], _); 7] = [
        (quorums(3, 3, 2), &[0], true),
        (quorums(3, 3, 2), &[0, 2], false),
        (quorums(3, 2, 2), &[1], true),
        (quorums(3, 2, 2), &[1, 2], false),
        (quorums(3, 3, 1), &[2], false),
        (quorums(4, 2, 2), &[1, 3], true),
        (quorums(4, 2, 2), &[2, 3], false),
    ];
    for (quorums, silent, completes) in cases {
        with_bookies(4, |cluster| {
            let writer = cluster.ledgers.create(quorums)?;
            let ensemble = &writer.metadata().fragments[0].ensemble;
            silent.iter().for_each(|&place| cluster.tap(&ensemble[place]).always(Fate::Hold));
            assert_eq!(cluster.ledgers.recover(writer.id()).is_ok(), completes, "{quorums:?} without {silent:?}");
            Ok(())
        });
    }
}

#[test]
fn recovery_asks_no_more_of_a_long_ledger_than_of_a_short_one() {
    with_bookies(3, |cluster| {
        cluster.taps().iter().for_each(|tap| tap.rule(forgetful));
        let requests = || cluster.taps().iter().map(|tap| tap.requests()).sum::<usize>();
        let costs = [3, 3_000].map(|length| {
            let mut writer = cluster.ledgers.create(quorums(3, 2, 2)).unwrap();
            (0..length).for_each(|entry| assert_eq!(writer.append(b""), Ok(entry)));
            let before = requests();
            assert_eq!(cluster.ledgers.recover(writer.id()).unwrap().confirmed().unwrap().entries, length);
            requests() - before
        });
        assert_eq!(costs[0], costs[1]);
        Ok(())
    });
}

#[test]
fn recovery_reads_on_through_a_long_tail_of_unacknowledged_entries() {
    for (count, bytes) in [(1_300, 1), (5, 600_000)] {
        with_bookies(3, |cluster| {
            let mut writer = cluster.ledgers.create(quorums(3, 3, 3))?;
            let is_ordinary = |request: &_| matches!(request, Request::Add { is_recovery: false, .. });
            let [.., last] = cluster.ensemble::<3>(writer.id());
            last.rule(move |request| if is_ordinary(request) { Fate::Hold } else { Fate::Pass });
            (0..count).try_for_each(|_| writer.send(&vec![7; bytes]).map(drop))?;
            let mut reader = cluster.ledgers.recover(writer.id())?;
            assert_eq!(reader.confirmed()?, Extent { entries: count, bytes: count * bytes as u64 });
            assert_eq!(contents(reader.entries(0)?)?.len() as u64, count);
            Ok(())
        });
    }
}

#[test]
fn deleting_a_ledger_empties_its_bookies_and_fences_its_writer() {
    with_bookies(3, |cluster| {
        let (mut writer, other) =
            (cluster.ledgers.create(quorums(3, 2, 2))?, cluster.ledgers.create(quorums(1, 1, 1))?);
        let ledger = writer.id();
        writer.append(b"gone")?;
        let mut reader = cluster.ledgers.open(ledger)?;
        reader.confirmed()?;
        cluster.ledgers.delete(ledger)?;
        cluster.ledgers.delete(ledger)?;
        assert!(cluster.taps().iter().all(|tap| tap.holds(ledger).is_empty()));
        assert_eq!(reader.read(0), Err(Error::NoLedger { ledger }));
        assert_eq!(writer.append(b"late"), Err(Error::Fenced { ledger }));
        assert_eq!(cluster.ledgers.list()?, [other.id()]);
        Ok(())
    });
}

#[test]
fn bad_requests_get_errors_that_name_the_cause() -> Result<()> {
    for (ensemble, write, ack) in [(2, 3, 2), (3, 2, 3), (3, 2, 0), (0, 0, 0), (65, 2, 2)] {
        assert_eq!(Quorums::new(ensemble, write, ack), Err(Error::InvalidQuorums { ensemble, write, ack }));
    }
    let ledgers = Ledgers::new(&Kernel::new().connect()?, "/");
    let _bookie = ledgers.serve("only", MemoryBookie::new())?;
    let too_few = ledgers.create(quorums(3, 2, 2)).unwrap_err();
    assert_eq!(too_few.to_string(), "too few bookies: the ensemble needs 3, with 1 available");
    for name in ["", "a b", "a/b", "a:b", "..", "é", &"x".repeat(65)] {
        assert!(matches!(ledgers.log(name), Err(Error::InvalidName { .. })), "{name:?}");
        assert!(matches!(ledgers.serve(name, MemoryBookie::new()), Err(Error::InvalidName { .. })), "{name:?}");
    }

    let mut writer = ledgers.create(quorums(1, 1, 1))?;
    let oversized = writer.append(&vec![0; Entry::MAX_BYTES + 1]).unwrap_err();
    assert_eq!(oversized.to_string(), "the entry is 4194305 bytes, and the limit is 4194304");
    assert_eq!(writer.append(&vec![0; Entry::MAX_BYTES])?, 0);
    assert_eq!(writer.wait(u64::MAX), Err(Error::NoEntry { ledger: writer.id(), entry: u64::MAX, entries: 1 }));
    assert!(matches!(ledgers.open(writer.id())?.read(u64::MAX), Err(Error::NoEntry { entries: 1, .. })));
    assert_eq!(ledgers.open(u64::MAX).unwrap_err(), Error::NoLedger { ledger: u64::MAX });

    ledgers.session().set("/metadata/000000/L0001", b"ledger 1\nquorums 1 2 3", Version::ANY)?;
    assert_eq!(ledgers.open(1).unwrap_err().to_string(), "/metadata/000000/L0001 is malformed: line 2 is not quorums");
    Ok(())
}

#[test]
fn metadata_that_breaks_a_rule_does_not_parse() {
    let good = "ledger 1\nquorums 2 2 1\nclosed 9 90\nfragment 0 0 a:1 b:2\nfragment 5 50 a:1 c:3\n";
    let parsed: Metadata = good.parse().unwrap();
    assert_eq!(parsed.state, State::Closed(Extent { entries: 9, bytes: 90 }));
    assert_eq!(Vec::from_iter(parsed.write_set(5).map(|bookie| bookie.name())), ["c", "a"]);
    assert_eq!(good.replace('\n', " \r\n").parse(), Ok(parsed));
    let edits =
        [("ledger 1", "ledger 2"), ("0 0 a", "1 0 a"), ("5 50", "0 0"), ("c:3", "a:1"), (" c:3", ""), ("9 90", "4 40")];
    for (from, to) in edits {
        assert!(matches!(good.replace(from, to).parse::<Metadata>(), Err(Error::Malformed { .. })), "{to:?}");
    }
}
