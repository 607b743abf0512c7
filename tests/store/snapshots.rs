//! Snapshots are of one moment, and keep the directory small.

use std::fs;
use std::thread;

use fastrand::Rng;
use zookernel::store::DataDir;
use zookernel::{CreateMode, Kernel, Op, Result, Version};

use crate::format::{records, write};
use crate::support::*;

#[test]
fn a_snapshot_taken_during_writes_is_the_tree_at_its_zxid() -> Result<()> {
    let dir = scratch();
    let kernel = Kernel::open(DataDir::new(&dir).keep_snapshots(usize::MAX))?;
    // So that a scan takes many steps, and reaches the nodes that are being written last.
    let ballast: Vec<Op> = (0..3_000).map(|n| Op::create(format!("/n-{n}"), b"", CreateMode::Persistent)).collect();
    kernel.connect()?.multi(&ballast)?;
    let write_on = |mut random: Rng| {
        let session = kernel.connect().unwrap();
        (0..20).for_each(|_| write_at_random(&session, &mut random));
        // Frees early slots, so that children come to lie before their parents.
        drop(session.delete(&format!("/n-{}", random.usize(..3_000)), Version::ANY));
    };
    thread::scope(|scope| {
        let snapshotter = scope.spawn(|| (0..8).try_for_each(|_| kernel.snapshot().map(drop)));
        (0..).take_while(|_| !snapshotter.is_finished()).for_each(|seed| write_on(Rng::with_seed(seed)));
        snapshotter.join().unwrap()
    })?;
    drop(kernel);

    let (snapshots, logs) = (numbered(&dir, "snapshot"), numbered(&dir, "log"));
    for snapshot in &snapshots[1..] {
        let (alone, replayed) = (scratch(), scratch());
        write(&alone, &name_of(snapshot), &fs::read(snapshot).unwrap());
        for file in logs.iter().filter(|log| zxid_of(log) <= zxid_of(snapshot)).chain(&snapshots[..1]) {
            write(&replayed, &name_of(file), &fs::read(file).unwrap());
        }
        assert_same(&stored(&alone), &stored(&replayed));
        assert_eq!(DataDir::new(&alone).read()?.sessions(), DataDir::new(&replayed).read()?.sessions());
    }
    Ok(())
}

#[test]
fn purging_keeps_three_snapshots_and_the_logs_that_the_oldest_needs() -> Result<()> {
    let dir = scratch();
    for _ in 0..6 {
        fill(&dir, 1, 5);
        Kernel::open(&dir)?.snapshot()?;
    }
    fill(&dir, 1, 5);
    let snapshots = numbered(&dir, "snapshot");
    assert_eq!((snapshots.len(), numbered(&dir, "log").len()), (3, 3));
    snapshots[1..].iter().for_each(|newer| fs::remove_file(newer).unwrap());
    assert_eq!(filled(&dir), 35);
    Ok(())
}

#[test]
fn a_damaged_snapshot_does_not_count_as_one_to_fall_back_on() -> Result<()> {
    let dir = scratch();
    let options = DataDir::new(&dir).keep_snapshots(2);
    fill(&dir, 1, 5);
    Kernel::open(&options)?.snapshot()?;
    fill(&dir, 1, 5);
    edit(&numbered(&dir, "snapshot")[1], |bytes| bytes[100] ^= 1);
    Kernel::open(&options)?.snapshot()?;
    edit(numbered(&dir, "snapshot").last().unwrap(), |bytes| bytes[100] ^= 1);
    assert_eq!(filled(&dir), 10);
    Ok(())
}

#[test]
fn snapshots_come_by_themselves_and_bound_the_replay() -> Result<()> {
    let dir = scratch();
    // No run writes enough for a snapshot by itself.
    for _ in 0..30 {
        let session = Kernel::open(DataDir::new(&dir).snap_count(25))?.connect()?;
        (0..8).try_for_each(|_| session.set("/", b"x", Version::ANY).map(drop))?;
    }
    let newest = zxid_of(numbered(&dir, "snapshot").last().unwrap());
    assert!((276..=300).contains(&newest), "{newest}");
    assert!(numbered(&dir, "log").iter().map(|log| records(log).len()).sum::<usize>() < 100);
    Ok(())
}

#[test]
fn many_short_runs_do_not_pile_up_logs() {
    let dir = scratch();
    fill(&dir, 110, 1);
    assert!(numbered(&dir, "log").len() < 100);
    assert_eq!(filled(&dir), 110);
}

#[test]
fn a_directory_can_be_read_while_it_is_written_and_purged() -> Result<()> {
    let dir = scratch();
    let session = Kernel::open(DataDir::new(&dir).snap_count(50))?.connect()?;
    thread::scope(|scope| {
        let writer = scope.spawn(|| (0..1_500).try_for_each(|_| session.set("/", &[7; 700], Version::ANY).map(drop)));
        while !writer.is_finished() {
            let acknowledged = session.get("/")?.1.version;
            assert!(stored(&dir)["/"].2.version >= acknowledged);
        }
        writer.join().unwrap()
    })
}

#[test]
fn purging_spares_peoples_copies_and_outlasts_what_it_cannot_delete() -> Result<()> {
    let dir = scratch();
    let (kernel, files) = (Kernel::open(&dir)?, dir.path().join("version-2"));
    let session = kernel.connect()?;
    std::fs::copy(files.join("snapshot.0"), files.join("snapshot.0.keep")).unwrap();
    std::fs::create_dir(files.join("snapshot.0.gz")).unwrap();
    for _ in 0..5 {
        session.set("/", b"", zookernel::Version::ANY)?;
        kernel.snapshot()?;
    }
    let left = ["snapshot.0.keep", "snapshot.0", "snapshot.2", "log.1"].map(|name| files.join(name).exists());
    assert_eq!((left, kernel.failure()), ([true, false, false, false], None));
    Ok(())
}

#[test]
#[cfg(unix)]
fn only_the_owner_can_read_the_files() {
    use std::os::unix::fs::PermissionsExt;
    let dir = scratch();
    fill(&dir, 1, 3);
    for file in [numbered(&dir, "log").remove(0), numbered(&dir, "snapshot").remove(0)] {
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o077, 0, "{file:?}");
    }
}
