//! What a kernel keeps across an orderly restart.

use std::fs;
use std::time::Duration;

use fastrand::Rng;
use zookernel::recipes::Lock;
use zookernel::store::DataDir;
use zookernel::{CreateMode, Error, Kernel, KernelOptions, Result, Version};

use crate::support::*;

#[test]
fn every_node_acl_and_stat_comes_back() -> Result<()> {
    for seed in 0..6 {
        let (dir, mut random) = (scratch(), Rng::with_seed(seed));
        let options = DataDir::new(&dir).snap_count(if seed % 2 == 0 { 37 } else { 1_000_000 });
        let mut before = None;
        for _ in 0..3 {
            let kernel = Kernel::open(&options)?;
            let (reader, writer) = (kernel.connect()?, kernel.connect()?);
            before.iter().for_each(|before| assert_same(&served(&reader), before));
            (0..150).for_each(|_| write_at_random(&writer, &mut random));
            assert_same(&stored(&dir), &served(&reader));
            writer.close();
            before = Some(served(&reader));
        }
    }
    Ok(())
}

#[test]
fn the_locks_of_a_dead_process_are_free_at_once_and_no_number_goes_back() -> Result<()> {
    for has_snapshot in [false, true] {
        let dir = scratch();
        let kernel = Kernel::open(&dir)?;
        let session = kernel.connect()?;
        let held = Lock::new(&session, "/job").acquire()?;
        let ticket = session.create("/ticket-", b"", CreateMode::EphemeralSequential)?;
        if has_snapshot {
            kernel.snapshot()?;
        }
        let crashed = copy_of(&dir);
        assert!(stored(&crashed).contains_key(&*ticket.path));

        let heir = Kernel::open(&crashed)?.connect()?;
        assert_ne!(heir.id(), session.id());
        assert_eq!(heir.exists(&ticket.path)?, None);
        let guard = Lock::new(&heir, "/job").try_acquire()?.expect("its holder is gone");
        assert!(guard.token() > held.token());
        let next = heir.create("/ticket-", b"", CreateMode::EphemeralSequential)?;
        assert!(next.path > ticket.path && next.stat.czxid > ticket.stat.czxid);
    }
    Ok(())
}

#[test]
fn containers_and_ttl_nodes_are_still_reaped() -> Result<()> {
    let dir = scratch();
    let open = || Kernel::open_with(&dir, KernelOptions::new().manual_clock(true));
    let session = open()?.connect()?;
    session.create("/lease", b"", CreateMode::Ttl(Duration::from_secs(600)))?;
    session.create("/box", b"", CreateMode::Container)?;
    session.create("/box/item", b"", CreateMode::Ephemeral)?;
    drop(session);

    let kernel = open()?;
    kernel.advance(Duration::from_secs(61))?;
    assert_eq!(kernel.connect()?.children("/")?.sorted(), ["lease", "zookeeper"]);
    kernel.advance(Duration::from_secs(660))?;
    drop(kernel);
    assert_eq!(open()?.connect()?.children("/")?.sorted(), ["zookeeper"]);
    Ok(())
}

#[test]
fn a_second_opener_is_refused_until_the_last_handle_is_dropped() -> Result<()> {
    let dir = scratch();
    let session = Kernel::open(&dir)?.connect()?;
    assert_eq!(Kernel::open(&dir).unwrap_err(), Error::InUse { dir: dir.path().into() });
    assert!(matches!(DataDir::new(&dir).plan_repair(), Err(Error::InUse { .. })));
    let elsewhere = scratch();
    assert!(matches!(Kernel::open(DataDir::new(&elsewhere).log_dir(&dir)), Err(Error::InUse { .. })));
    drop(session);
    // Each drop races with a snapshot.
    (0..20).try_for_each(|_| Kernel::open(DataDir::new(&dir).snap_count(1))?.connect().map(drop))
}

#[test]
fn a_loaded_kernel_changes_no_file_even_while_the_directory_is_in_use() -> Result<()> {
    let dir = scratch();
    let owner = Kernel::open(&dir)?.connect()?;
    owner.create("/config", b"v1", CreateMode::Persistent)?;
    let before = files(&dir);
    let kernel = Kernel::load(&dir)?;
    assert_eq!(kernel.connect()?.set("/config", b"v2", Version(0))?.version, 1);
    assert!(matches!(kernel.snapshot(), Err(Error::Misuse { .. })));
    assert!(kernel.failure_receiver().recv().is_err());
    drop(kernel);
    assert!(files(&dir) == before);
    Ok(())
}

#[test]
fn a_wrong_path_is_named_and_never_taken_for_an_empty_tree() {
    let (dir, logs) = (scratch(), scratch());
    let message = |outcome: Result<Kernel>| outcome.unwrap_err().to_string();
    assert!(message(Kernel::open("")).contains("is empty"));
    assert!(message(Kernel::load(dir.path().join("absent"))).ends_with("it does not exist"));
    assert!(message(Kernel::load(&dir)).ends_with("it has no version-2 folder"));

    let apart = DataDir::new(&dir).log_dir(&logs);
    Kernel::open(&apart).unwrap().connect().unwrap().create("/n-0", b"", CreateMode::Persistent).unwrap();
    assert_eq!((filled(&apart), numbered(&dir, "log").len()), (1, 0));
    assert_eq!(filled(DataDir::new(dir.path().join("version-2")).log_dir(&logs)), 1);
    assert!(message(Kernel::open(&dir)).contains("keeps its logs in another directory"));
    assert!(matches!(DataDir::new(&dir).plan_repair(), Err(Error::Misuse { .. })), "a repair would drop the logs");
    assert!(message(Kernel::open(DataDir::new(&dir).log_dir(logs.path().join("typo")))).contains("does not exist"));
    assert!(message(Kernel::open(numbered(&logs, "log").remove(0))).contains("log.1"));

    let loose = copy_of(dir.path().join("version-2"));
    assert!(message(Kernel::open(&loose)).contains("move them there"));
    fs::rename(numbered(&logs, "log").remove(0), dir.path().join("version-2/log.1")).unwrap();
    assert!(message(Kernel::open(&apart)).contains("is not in the log directory"));
    assert_eq!(filled(&dir), 1);
}

#[test]
fn the_largest_value_and_the_deepest_path_survive_log_and_snapshot() -> Result<()> {
    let (dir, deep, value) = (scratch(), "/d".repeat(1_024), vec![9; 1_040_000]);
    let kernel = Kernel::open(&dir)?;
    kernel.connect()?.create_with_parents(&deep, &value, CreateMode::Persistent)?;
    assert_eq!(stored(&dir)[&deep].0, value);
    kernel.snapshot()?;
    assert_eq!(stored(&dir)[&deep].0, value);
    Ok(())
}

#[test]
#[cfg(feature = "sim")]
fn every_simulated_run_starts_from_the_loaded_tree() -> Result<()> {
    use zookernel::sim::{Faults, Simulation};

    let dir = scratch();
    Kernel::open(&dir)?.connect()?.create("/config", b"v1", CreateMode::Persistent)?;
    Simulation::new().starting_from(&Kernel::load(&dir)?).seeds(0..5).faults(Faults::none()).check(|sim| {
        sim.spawn("writer", |session| session.set("/config", b"v2", Version(0)).map(drop));
        sim.run()
    });
    assert_eq!(stored(&dir)["/config"].0, b"v1");
    Ok(())
}

#[test]
fn a_recipe_that_outlives_sessions_does_not_wait_for_a_store_that_has_failed() -> Result<()> {
    let dir = scratch();
    let kernel = Kernel::open(&dir)?;
    let mut setting = zookernel::recipes::Config::new(&kernel.connect()?, "/config").subscribe("key");
    assert_eq!(setting.recv()?, None);
    std::fs::remove_dir_all(dir.path().join("version-2")).unwrap();
    let failure = kernel.snapshot().unwrap_err();
    assert_eq!(setting.recv_timeout(std::time::Duration::from_secs(5)), Err(failure));
    Ok(())
}

#[test]
#[cfg(feature = "registry")]
fn a_registry_on_a_store_that_has_failed_closes() -> Result<()> {
    let dir = scratch();
    let kernel = Kernel::open(&dir)?;
    let registry = zookernel::registry::Registry::on(&kernel.connect()?)?;
    let subscription = registry.subscribe(&"consumer://10.0.0.9/shop.Cart".parse()?)?;
    subscription.recv()?;
    std::fs::remove_dir_all(dir.path().join("version-2")).unwrap();
    assert!(matches!(kernel.snapshot(), Err(Error::Io { kind: std::io::ErrorKind::NotFound, .. })));
    assert_eq!(subscription.recv_timeout(std::time::Duration::from_secs(30)).err(), Some(Error::RegistryClosed));
    Ok(())
}

#[test]
fn tasks_that_have_yet_to_end_do_not_keep_the_directory_in_use() -> Result<()> {
    let dir = scratch();
    for _ in 0..20 {
        let session = Kernel::open(&dir)?.connect()?;
        let weak = session.weak();
        drop((zookernel::recipes::KeptNode::try_create(&session, "/kept", b"")?.unwrap(), session));
        drop(Kernel::open(&dir)?);
        assert!(weak.successor().is_err(), "a kernel whose directory is closed must take no more writes");
    }
    Ok(())
}
