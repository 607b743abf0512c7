//! A log whose metadata is in a real ZooKeeper.

use std::time::Duration;

use zookernel::ledger::{DiskBookie, Error, Ledgers, Quorums, Result};

use crate::support::{contents, payload, payloads};
use crate::zookeeper::ZooKeeper;

#[test]
#[ignore = "needs ZooKeeper"]
fn a_log_on_zookeeper_is_taken_over_repaired_truncated_and_deleted() -> Result<()> {
    let (server, dir) = (ZooKeeper::start(), tempfile::tempdir().unwrap());
    let connect = || zookernel::remote::connect(&server.address().to_string());
    let ledgers = Ledgers::new(&connect()?, "/ledgers");
    let serve = |name| ledgers.serve(name, DiskBookie::open(dir.path().join(name))?);
    let mut bookies = vec![serve("a")?, serve("b")?, serve("c")?];
    let log = ledgers.log("orders")?;
    let mut follower = log.follow(0);

    let mut old = ledgers.on(&connect()?).log("orders")?.take_over(Quorums::default())?;
    payloads(0..10).iter().try_for_each(|record| old.append(record).map(drop))?;
    let lost = ledgers.metadata(old.ledger())?.fragments[0].ensemble[0].clone();
    bookies.retain(|bookie| *bookie.id() != lost);
    old.append(&payload(10))?;

    let mut new = ledgers.on(&connect()?).log("orders")?.take_over(Quorums::default())?;
    assert_eq!(old.append(b"late"), Err(Error::Fenced { ledger: old.ledger() }));
    assert_eq!(new.append(&payload(11))?, 11);
    assert_eq!(ledgers.replicate()?.repaired, [old.ledger()]);
    assert_eq!(contents(log.read(0).map(|record| Ok(record?.entry)))?, payloads(0..12));
    for expected in payloads(0..12) {
        assert_eq!(follower.next_timeout(Duration::from_secs(30))?.unwrap().entry[..], expected);
    }

    assert_eq!(log.truncate(11)?, 11);
    log.delete()?;
    assert_eq!((ledgers.list()?, follower.next()), (vec![], Some(Err(Error::LogDeleted { log: "orders".into() }))));
    Ok(())
}
