//! An id is never used twice, and never fenced before it is used.

use zookernel::ledger::{Error, Ledgers, MemoryBookie, Result};
use zookernel::{CreateMode, Kernel, Version};

use crate::support::{quorums, with_bookies};

#[test]
fn deleting_an_id_that_is_not_issued_yet_does_not_fence_it() {
    with_bookies(1, |cluster| {
        cluster.ledgers.delete(1)?;
        let mut writer = cluster.ledgers.create(quorums(1, 1, 1))?;
        assert_eq!((writer.id(), writer.append(b"")?), (1, 0));
        Ok(())
    });
}

#[test]
fn a_counter_that_is_deleted_starts_again_beyond_every_id() {
    with_bookies(1, |cluster| {
        let mut ids = Vec::new();
        for round in 0..3 {
            let mut writer = cluster.ledgers.create(quorums(1, 1, 1))?;
            writer.append(&[round])?;
            ids.push(writer.id());
            cluster.ledgers.delete(cluster.ledgers.create(quorums(1, 1, 1))?.id())?;
            cluster.ledgers.session().delete("/ledgers/ids", Version::ANY)?;
        }
        cluster.ledgers.replicate()?;
        assert_eq!(cluster.ledgers.list()?, ids);
        for (ledger, round) in ids.into_iter().zip(0..) {
            assert_eq!(cluster.ledgers.open(ledger)?.read(0)?[..], [round]);
        }
        Ok(())
    });
}

#[test]
fn a_new_ledger_never_adopts_a_node_that_is_in_its_way() {
    with_bookies(1, |cluster| {
        let text = cluster.ledgers.create(quorums(1, 1, 1))?.metadata().to_string();
        cluster.ledgers.session().create("/ledgers/metadata/000000/L0002", text.as_bytes(), CreateMode::Persistent)?;
        assert_eq!(cluster.ledgers.create(quorums(1, 1, 1))?.id(), 3);
        Ok(())
    });
}

#[test]
fn a_tree_that_is_older_than_its_bookies_is_refused_until_its_counter_is_deleted() -> Result<()> {
    let (session, store) = (Kernel::new().connect()?, MemoryBookie::new());
    let ledgers = Ledgers::new(&session, "/ledgers");
    let serving = ledgers.serve("a", store.clone())?;
    ledgers.create(quorums(1, 1, 1))?.append(b"newer than the backup")?;
    session.delete_recursive("/ledgers/metadata")?;
    session.delete("/ledgers/ids", Version::ANY)?;
    session.create("/ledgers/ids", b"", CreateMode::Persistent)?;

    let stale = Error::StaleTree { ledger: 1, issued: 0 };
    assert_eq!(ledgers.create(quorums(1, 1, 1)).unwrap_err(), stale);
    assert_eq!(ledgers.replicate().unwrap_err(), stale);
    drop(serving);
    let restarted = Ledgers::new(&session, "/ledgers");
    assert_eq!(restarted.serve("a", store.clone()).unwrap_err(), stale);

    session.delete("/ledgers/ids", Version::ANY)?;
    let _serving = restarted.serve("a", store)?;
    assert!(restarted.create(quorums(1, 1, 1))?.id() > 1);
    Ok(())
}

#[test]
#[cfg(feature = "store")]
fn a_backup_from_before_the_first_ledger_is_stale_too() -> Result<()> {
    let (dir, backup, store) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap(), MemoryBookie::new());
    let ledgers = Ledgers::new(&Kernel::open(&dir)?.connect()?, "/ledgers");
    let _serving = ledgers.serve("a", store.clone())?;
    zookernel::store::DataDir::new(&dir).back_up(&backup)?;
    ledgers.create(quorums(1, 1, 1))?.append(b"newer than the backup")?;
    let restored = Ledgers::new(&Kernel::load(&backup)?.connect()?, "/ledgers");
    assert_eq!(restored.serve("a", store).unwrap_err(), Error::StaleTree { ledger: 1, issued: 0 });
    Ok(())
}

#[test]
fn an_empty_node_among_the_logs_holds_up_no_delete() {
    with_bookies(1, |cluster| {
        cluster.ledgers.session().ensure_path("/ledgers/logs/stray", CreateMode::Persistent)?;
        cluster.ledgers.delete(cluster.ledgers.create(quorums(1, 1, 1))?.id())?;
        assert!(cluster.ledgers.list()?.is_empty());
        Ok(())
    });
}
