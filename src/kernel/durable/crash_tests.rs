//! Fails a simulated disk at every step, and compares what is recovered with a plain map.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread;

use fastrand::Rng;

use super::sim_disk::{Failure, SimDisk};
use crate::model::{Op, Request};
use crate::store::disk::Disk;
use crate::store::{DataDir, Repair};
use crate::{CreateMode, Error, EventKind, Kernel, KernelOptions, Result, SessionOptions, Version};

type Model = BTreeMap<String, Vec<u8>>;

/// Every tree that recovery may give: the last that anybody saw, and each that was written after it.
struct Scenario {
    disk: SimDisk,
    dir: DataDir,
    allowed: Vec<Model>,
    highest_zxid_seen: u64,
    random: Rng,
}

impl Scenario {
    fn new(seed: u64) -> Self {
        let dir = DataDir::new("/srv/data").keep_snapshots(2);
        let dir = if seed % 2 == 1 { dir.log_dir("/logs") } else { dir };
        let (disk, random) = (SimDisk::new(seed), Rng::with_seed(seed));
        Self { disk, dir, allowed: vec![Model::new()], highest_zxid_seen: 0, random }
    }

    fn open(&self) -> Result<Kernel> {
        Kernel::open_on(Arc::new(self.disk.clone()), &self.dir, KernelOptions::new().manual_clock(true))
    }

    /// Opens the directory, checks it, and writes batches with snapshots between. The disk's failure ends it early.
    fn live(&mut self, batches: usize) -> Result<(), String> {
        let outcome = self.open().and_then(|kernel| {
            // Having been read, it is as binding as an acknowledgement.
            let tree = read_tree(&kernel)?;
            if !self.allowed.contains(&tree) || kernel.counters().zxid < self.highest_zxid_seen {
                return Err(Error::misuse("an acknowledged write is lost"));
            }
            self.allowed = vec![tree];
            (0..batches).try_for_each(|_| self.write_batch(&kernel)).inspect_err(|error| {
                assert_eq!(kernel.failure().as_ref(), Some(error));
                assert_eq!(kernel.connect().err().as_ref(), Some(error));
            })
        });
        match outcome {
            Err(Error::Io { kind: std::io::ErrorKind::StorageFull, .. }) => Ok(()),
            other => other.map_err(|error| error.to_string()),
        }
    }

    fn write_batch(&mut self, kernel: &Kernel) -> Result<()> {
        let shared = &kernel.shared;
        let (client, _) = shared.update_now(|engine, now| engine.open_in_process(SessionOptions::new(), now)).outcome;
        let mut zxid = 0;
        for _ in 0..self.random.usize(1..6) {
            let pending = shared.submit(client, Request::Write(&self.next_op().0));
            pending.outcome.expect("the model allows it");
            zxid = pending.zxid;
        }
        // Before the batch is synced, so that the snapshot is ahead of the log.
        if self.random.u8(..3) == 0 {
            kernel.snapshot()?;
        }
        shared.settle(zxid).map_err(|refusal| refusal.into_bare_error())?;
        self.allowed.drain(..self.allowed.len() - 1);
        self.highest_zxid_seen = zxid;
        Ok(())
    }

    fn next_op(&mut self) -> Op<'static> {
        let mut model = self.allowed.last().unwrap().clone();
        let path = format!("/n{}", self.random.u8(..6));
        // Zeros too, which look like sectors that were never written.
        let mut data = vec![self.random.u8(..3); self.random.usize(..1_500)];
        data.extend(self.random.u32(..).to_be_bytes());
        let op = match model.insert(path.clone(), data.clone()) {
            None => Op::create(path, data, CreateMode::Persistent),
            Some(_) if self.random.u8(..4) > 0 => Op::set(path, data, Version::ANY),
            Some(_) => Op::delete(model.remove_entry(&path).unwrap().0, Version::ANY),
        };
        self.allowed.push(model);
        op
    }

    /// Two lives, the first of which is cut short, and then a look at what is left.
    fn run(&mut self, failure: Failure, is_power_cut: bool) -> Result<(), String> {
        self.disk.plan(Some(failure));
        self.live(8).and_then(|()| self.live(2))?;
        if is_power_cut {
            self.disk.cut_power();
        }
        self.disk.plan(Some(Failure::From(self.random.usize(..120))));
        self.live(2)?;
        self.disk.cut_power();
        self.disk.plan(None);
        self.live(0)
    }
}

fn read_tree(kernel: &Kernel) -> Result<Model> {
    let session = kernel.connect()?;
    let children = session.children("/")?;
    let paths = children.iter().filter(|&name| name != "zookeeper").map(|name| format!("/{name}"));
    paths.map(|path| session.get(&path).map(|(data, _)| (path, data.to_vec()))).collect()
}

fn steps_of(seed: u64) -> usize {
    let mut scenario = Scenario::new(seed);
    scenario.live(8).and_then(|()| scenario.live(2)).unwrap();
    scenario.disk.steps()
}

#[test]
fn a_failure_or_power_cut_at_any_step_loses_nothing_that_was_seen() {
    let seeds = std::env::var("STORE_SEEDS").map_or(2, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        for step in 0..steps_of(seed) {
            let fates = [(Failure::From(step), true), (Failure::From(step), false), (Failure::Once(step), false)];
            for (failure, is_power_cut) in fates {
                let outcome = Scenario::new(seed).run(failure, is_power_cut);
                assert_eq!(outcome, Ok(()), "seed {seed}, {failure:?}, power cut: {is_power_cut}");
            }
        }
    }
}

#[test]
fn the_simulated_disk_exposes_each_kind_of_missing_sync() {
    for unsynced in ["zookernel.log.", "snapshot.", "version-2", "data"] {
        let is_exposed = (0..steps_of(0)).rev().any(|step| {
            let mut scenario = Scenario::new(step as u64);
            scenario.disk.lie_about(unsynced);
            scenario.run(Failure::From(step), true).is_err()
        });
        assert!(is_exposed, "nothing was lost without the syncs of {unsynced}");
    }
}

#[test]
fn concurrent_writers_share_syncs_and_keep_what_was_acknowledged_through_automatic_snapshots() {
    for seed in 0..40 {
        let mut scenario = Scenario::new(seed);
        scenario.dir = scenario.dir.snap_count(20);
        let kernel = scenario.open().unwrap();
        let sessions: Vec<_> = (0..4).map(|_| kernel.connect().unwrap()).collect();
        let paths = ["/a", "/b", "/c", "/d"];
        paths.iter().for_each(|path| drop(sessions[0].create(path, b"", CreateMode::Persistent).unwrap()));
        scenario.disk.plan(Some(Failure::From(scenario.random.usize(..600))));
        let acknowledged: Vec<i32> = thread::scope(|scope| {
            let writers = sessions.iter().zip(paths).map(|(session, path)| {
                scope.spawn(move || (0..).take_while(|&at| session.set(path, &[7; 300], Version(at)).is_ok()).count())
            });
            writers.collect::<Vec<_>>().into_iter().map(|writer| writer.join().unwrap() as i32).collect()
        });
        drop((kernel, sessions));
        scenario.disk.cut_power();
        scenario.disk.plan(None);
        let session = scenario.open().unwrap().connect().unwrap();
        for (path, count) in paths.into_iter().zip(acknowledged) {
            let version = session.get(path).unwrap().1.version.0;
            assert!((count..=count + 1).contains(&version), "seed {seed}: {path} is at {version}, not {count}");
        }
    }
}

#[test]
fn many_writes_that_wait_together_take_one_write_and_one_sync() {
    let mut scenario = Scenario::new(0);
    let kernel = scenario.open().unwrap();
    let open = |engine: &mut super::Engine, now| engine.open_in_process(SessionOptions::new(), now);
    let (client, _) = kernel.shared.control(open).unwrap();
    scenario.disk.plan(None);
    let pending: Vec<_> = (0..9).map(|_| kernel.shared.submit(client, Request::Write(&scenario.next_op().0))).collect();
    assert_eq!(scenario.disk.steps(), 0);
    pending.iter().for_each(|pending| kernel.shared.settle(pending.zxid).unwrap());
    assert_eq!(scenario.disk.steps(), 2);
}

#[test]
fn a_failed_snapshot_refuses_reads_and_ends_every_wait() {
    let scenario = Scenario::new(0);
    let kernel = scenario.open().unwrap();
    let (session, cut_off) = (kernel.connect().unwrap(), kernel.connect().unwrap());
    let watchers = [session.watcher(), cut_off.watcher()];
    kernel.disconnect(cut_off.id()).unwrap();
    assert_eq!(watchers[1].recv().unwrap().kind, EventKind::Disconnected);

    scenario.disk.plan(Some(Failure::Once(1)));
    let error = kernel.snapshot().unwrap_err();
    assert!(error.to_string().contains("cannot write /srv/data/version-2/snapshot.2"), "{error}");
    assert_eq!(session.get("/").unwrap_err(), error);
    watchers.iter().for_each(|watcher| assert_eq!(watcher.recv().unwrap().kind, EventKind::Expired));
}

#[test]
fn a_repair_that_is_cut_short_at_any_step_can_be_run_again() {
    for step in 0.. {
        let mut scenario = Scenario::new(2);
        scenario.live(5).unwrap();
        let (kept, disk) = (scenario.allowed.clone(), Arc::new(scenario.disk.clone()));
        scenario.live(0).unwrap();
        let logs = std::path::Path::new("/srv/data/version-2");
        let zxid = |name: &String| u64::from_str_radix(name.strip_prefix("log.")?, 16).ok();
        let mut file = disk.edit(&logs.join(disk.list(logs).unwrap().into_iter().max_by_key(zxid).unwrap())).unwrap();
        file.write_at(b"damage", 20).and_then(|()| file.sync()).unwrap();
        assert!(matches!(scenario.open(), Err(Error::Damaged { .. })));

        let repair = || Repair::plan(&scenario.dir, disk.clone())?.map(Repair::apply).transpose();
        disk.plan(Some(Failure::From(step)));
        let is_finished = repair().is_ok();
        disk.cut_power();
        disk.plan(None);
        assert!(!(repair().unwrap().is_some() && is_finished));
        assert_eq!([read_tree(&scenario.open().unwrap()).unwrap()], kept[..], "step {step}");
        assert!(scenario.open().unwrap().counters().zxid > 1 << 24, "step {step}");
        if is_finished {
            break;
        }
    }
}
