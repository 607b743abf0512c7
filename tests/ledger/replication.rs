//! Bookies' identities, and what happens when one is lost.

use std::time::Duration;

use zookernel::Kernel;
use zookernel::ledger::bookie::Request;
use zookernel::ledger::{Error, Ledgers, MemoryBookie, Repairs, Result, State};
use zookernel::sim::FaultKind;

use crate::support::{Fate, TIMEOUT, Tap, contents, payloads, quorums, with_bookies};

const GRACE: Duration = Duration::from_secs(30);

#[test]
fn a_store_serves_only_its_own_name_in_its_own_tree() -> Result<()> {
    let (kernel, store) = (Kernel::new(), MemoryBookie::new());
    let ledgers = Ledgers::new(&kernel.connect()?, "/ledgers");
    let id = ledgers.serve("a", store.clone())?.id().clone();
    assert!(ledgers.bookies()?.is_empty());

    let refusal = |ledgers: &Ledgers, name, store| ledgers.serve(name, store).unwrap_err().to_string();
    assert!(refusal(&ledgers, "a", MemoryBookie::new()).contains("retire the name first"));
    assert!(refusal(&ledgers, "b", store.clone()).contains("it belongs to bookie a"));
    assert!(refusal(&Ledgers::new(&Kernel::new().connect()?, "/ledgers"), "a", store.clone()).contains("another tree"));

    // A restart does not wait for the last life's session to time out.
    let last_life = kernel.connect()?;
    let _stale = ledgers.on(&last_life).serve("a", store.clone())?;
    kernel.disconnect(last_life.id())?;
    let _again = ledgers.serve("a", store)?;
    assert_eq!(ledgers.bookies()?, [id]);
    Ok(())
}

#[test]
fn a_lost_bookies_entries_are_copied_to_a_spare_which_takes_its_place() {
    with_bookies(4, |cluster| {
        let mut writer = cluster.ledgers.create(quorums(3, 2, 2))?;
        payloads(0..1_200).iter().try_for_each(|entry| writer.send(entry).map(drop))?;
        let (ledger, [lost, second, _]) = (writer.id(), cluster.ensemble(writer.id()));
        writer.close()?;
        let mut early = cluster.ledgers.open(ledger)?;
        cluster.withdraw(&lost);
        assert_eq!(cluster.ledgers.replicate()?.repaired, [ledger]);
        assert_eq!(cluster.ensemble::<3>(ledger)[0].holds(ledger), lost.holds(ledger));
        assert_eq!(cluster.ledgers.replicate()?, Repairs::default());

        cluster.withdraw(&second);
        assert_eq!(contents(early.entries(0)?)?, payloads(0..1_200));
        Ok(())
    });
}

#[test]
fn a_spare_takes_no_place_until_it_has_every_entry() {
    with_bookies(2, |cluster| {
        let mut writer = cluster.ledgers.create(quorums(2, 2, 2))?;
        payloads(0..5).iter().try_for_each(|entry| writer.append(entry).map(drop))?;
        let (ledger, [lost, _]) = (writer.id(), cluster.ensemble(writer.id()));
        cluster.withdraw(&lost);
        assert!(matches!(cluster.ledgers.replicate()?.failed[..], [(_, Error::NoSpare { .. })]));
        assert_eq!(cluster.ledgers.metadata(ledger)?.state, State::Open, "fencing would have gained nothing");

        let spare = cluster.serve("spare")?;
        spare.rule(|request| if matches!(request, Request::Add { entry: 3, .. }) { Fate::Fail } else { Fate::Pass });
        assert!(
            cluster.ledgers.replicate()?.failed[0].1.to_string().ends_with("bookie spare failed: the disk is on fire")
        );
        assert!(cluster.ensemble::<2>(ledger)[0] == lost);
        assert_eq!(writer.append(b"late"), Err(Error::Fenced { ledger }));
        Ok(())
    });
}

#[test]
fn an_auditor_gives_a_bookie_time_to_return_and_a_writer_time_to_move_on() {
    with_bookies(3, |cluster| {
        let auditor = cluster.ledgers.audit(GRACE)?;
        let mut writer = cluster.ledgers.create(quorums(2, 2, 2))?;
        writer.append(b"0")?;
        let [lost, _] = cluster.ensemble(writer.id());
        cluster.sleep(GRACE * 3 / 2);
        cluster.withdraw(&lost);
        cluster.sleep(GRACE * 9 / 10);
        cluster.restore(&lost);
        assert_eq!(auditor.next_report_timeout(GRACE * 3)?, None);

        cluster.withdraw(&lost);
        cluster.sleep(GRACE / 2);
        writer.append(b"1")?;
        assert_eq!(auditor.next_report_timeout(GRACE)?.map(|repairs| repairs.repaired), Some(vec![writer.id()]));
        assert_eq!(cluster.ensemble::<2>(writer.id())[0].holds(writer.id()), [0, 1]);
        assert_eq!(writer.append(b"2")?, 2);
        Ok(())
    });
}

#[test]
fn an_auditor_outlives_its_view_and_its_session_and_keeps_trying_until_there_is_a_spare() {
    with_bookies(2, |cluster| {
        let mut writer = cluster.ledgers.create(quorums(2, 2, 2))?;
        writer.append(b"0")?;
        let ledgers = cluster.ledgers.clone();
        cluster.sim.process("auditor").daemon().spawn_fallible(move |session| -> Result<()> {
            let cancel = zookernel::Cancel::new();
            let _auditor = ledgers.on(&session.with_cancel(&cancel)).audit(GRACE)?;
            cancel.cancel();
            Ok(zookernel::Channel::new().recv(&session)?)
        });
        cluster.sim.run()?;
        cluster.sim.inject("auditor", FaultKind::Expiry);
        cluster.withdraw(&cluster.taps()[0]);
        cluster.sleep(GRACE * 5);
        let spare = cluster.serve("spare")?;
        cluster.sleep(GRACE * 2);
        assert_eq!(spare.holds(writer.id()), [0]);
        Ok(())
    });
}

#[test]
fn a_bookie_that_missed_a_delete_drops_the_entries_later() {
    with_bookies(1, |cluster| {
        let mut writers = [cluster.ledgers.create(quorums(1, 1, 1))?, cluster.ledgers.create(quorums(1, 1, 1))?];
        writers.iter_mut().try_for_each(|writer| writer.append(b"").map(drop))?;
        let away = cluster.taps().remove(0);
        cluster.withdraw(&away);
        cluster.ledgers.delete(writers[0].id())?;
        cluster.restore(&away);
        assert_eq!(away.holds(writers[0].id()), [0]);
        cluster.ledgers.replicate()?;
        assert_eq!(writers.map(|writer| away.holds(writer.id())), [vec![], vec![0]]);
        Ok(())
    });
}

#[test]
fn an_empty_store_that_is_refused_can_serve_under_another_name() {
    with_bookies(1, |cluster| {
        let empty = MemoryBookie::new();
        assert!(matches!(cluster.ledgers.serve("b0", empty.clone()), Err(Error::WrongStore { .. })));
        cluster.ledgers.serve("new", empty).map(drop)
    });
}

#[test]
fn a_bookie_whose_store_fails_is_withdrawn_and_says_why() {
    with_bookies(0, |cluster| {
        let tap = Tap::default();
        let serving = cluster.ledgers.serve("a", tap.clone())?;
        assert_eq!(serving.failure(), None);
        tap.break_down();
        assert_eq!(serving.failure().unwrap().to_string(), "bookie a failed: the disk is on fire");
        cluster.sleep(Duration::from_secs(1));
        assert_eq!(cluster.ledgers.bookies()?, []);
        Ok(())
    });
}

#[test]
fn a_bookie_that_fails_or_hangs_is_lost_although_it_is_announced() {
    for (fate, is_audited) in [(Fate::Fail, false), (Fate::Hold, false), (Fate::Fail, true), (Fate::Hold, true)] {
        with_bookies(3, |cluster| {
            let auditor = is_audited.then(|| cluster.ledgers.audit(GRACE)).transpose()?;
            let mut writer = cluster.ledgers.create(quorums(2, 2, 2))?;
            writer.append(b"0")?;
            let (ledger, [bad, _]) = (writer.id(), cluster.ensemble(writer.id()));
            cluster.sleep(GRACE * 5 / 2);
            bad.always(fate);
            let start = cluster.sim.now();
            let repairs = auditor.map_or_else(|| cluster.ledgers.replicate(), |auditor| auditor.next_report())?;
            assert!(repairs.repaired == [ledger] && cluster.sim.now() - start < GRACE * 2 + TIMEOUT * 5);
            let [spare, _] = cluster.ensemble(ledger);
            assert!(spare != bad && spare.holds(ledger) == [0]);
            Ok(())
        });
    }
}
