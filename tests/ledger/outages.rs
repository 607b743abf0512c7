//! A writer that loses a bookie while the tree is out of reach.

use std::time::Duration;

use zookernel::ledger::{Error, Ledgers, MemoryBookie, Result};
use zookernel::sim::{Call, FaultKind};
use zookernel::{Kernel, SessionId};

use crate::support::{Fate, TIMEOUT, contents, payload, payloads, quorums, with_bookies};

#[test]
fn a_writer_with_its_ack_quorum_does_without_the_tree() -> Result<()> {
    let faults: [fn(&Kernel, SessionId) -> zookernel::Result<()>; 2] = [Kernel::expire, Kernel::disconnect];
    for (fault, names) in faults.into_iter().flat_map(|fault| [(fault, "a b c"), (fault, "a b c spare")]) {
        let kernel = Kernel::new();
        let (ledgers, own) = (Ledgers::new(&kernel.connect()?, "/ledgers"), kernel.connect()?);
        let mut bookies =
            Vec::from_iter(names.split(' ').map(|name| ledgers.serve(name, MemoryBookie::new()).unwrap()));
        let mut writer = ledgers.on(&own).create(quorums(3, 3, 2))?;
        fault(&kernel, own.id())?;
        bookies.retain(|bookie| *bookie.id() != writer.metadata().fragments[0].ensemble[0]);
        payloads(0..5).iter().try_for_each(|entry| writer.append(entry).map(drop))?;
        assert_eq!(contents(ledgers.recover(writer.id())?.entries(0)?)?, payloads(0..5));
        assert_eq!(writer.append(b"late"), Err(Error::Fenced { ledger: writer.id() }));
    }
    Ok(())
}

#[test]
fn a_bookie_whose_replacement_is_in_doubt_acknowledges_nothing() {
    for fault in [FaultKind::LostRequest, FaultKind::LostReply] {
        with_bookies(4, |cluster| {
            let ledgers = cluster.ledgers.clone();
            let taps = Vec::from_iter(ledgers.bookies()?.into_iter().map(|id| (cluster.tap(&id), id)));
            cluster.sim.on(Call::set().under("/ledgers/metadata"), "writer", fault);
            cluster.sim.process("writer").without_restart().spawn_fallible(move |session| -> Result<()> {
                let mut writer = ledgers.on(&session).create(quorums(3, 3, 2))?;
                let tap = |id| &taps.iter().find(|(_, known)| known == id).unwrap().0;
                let ensemble = writer.metadata().fragments[0].ensemble.clone();
                let (flaky, slow) = (tap(&ensemble[0]), tap(&ensemble[1]));
                flaky.always(Fate::Fail);
                writer.append(&payload(0))?;
                writer.append(&payload(1))?;
                assert_eq!(writer.metadata().fragments.len(), 1, "the change is in doubt");

                flaky.release();
                slow.always(Fate::Hold);
                writer.send(&payload(2))?;
                assert_eq!(writer.poll()?.entries, 2);
                slow.release();
                writer.flush()?;

                session.sleep(TIMEOUT + Duration::from_secs(1));
                writer.append(&payload(3))?;
                let spare = writer.metadata().write_set(3).next().unwrap().clone();
                assert!(spare != ensemble[0] && tap(&spare).holds(writer.id()) == [3]);
                assert_eq!(contents(ledgers.on(&session).recover(writer.id())?.entries(0)?)?, payloads(0..4));
                Ok(())
            });
            Ok(cluster.sim.run()?)
        });
    }
}
