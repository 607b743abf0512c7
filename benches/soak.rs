//! Soaks a durable server with wire and in-process clients, faults and churn, and fails if anything grows.
//!
//! `cargo bench --all-features --bench soak -- MINUTES` prints each minute's medians. The default is 20.

mod common;

use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use zookernel::recipes::{Cache, Counter, Lock, Queue};
use zookernel::server::ServerOptions;
use zookernel::store::DataDir;
use zookernel::{CreateMode, Fault, Kernel, KernelOptions, Op, Result, Session, SessionId, SessionOptions, Version};

#[global_allocator]
static HEAP: cap::Cap<std::alloc::System> = cap::Cap::new(std::alloc::System, usize::MAX);

const CLIENTS: usize = 8;
const TIMEOUT: Duration = Duration::from_secs(2);
/// The second half's highest minute may be this much above the first half's.
const TOLERANCE: f64 = 1.25;

#[derive(Default)]
struct Progress {
    is_over: AtomicBool,
    rounds: AtomicU64,
    sessions: AtomicU64,
    faults: AtomicU64,
    /// Each client's present session.
    ids: [AtomicU64; CLIENTS],
}

/// One unit of work. Names are never used again, so whatever is kept by name would pile up.
fn round(session: &Session, random: &mut fastrand::Rng) -> Result<()> {
    let name = format!("/churn/{:016x}", random.u64(..));
    let value = vec![7; 1 << random.u32(..13)];
    match random.u32(..6) {
        0 => {
            let lock = Lock::new(session, &format!("/locks/{}", random.u32(..3)));
            let Some(guard) = lock.acquire_timeout(Duration::from_millis(200))? else { return Ok(()) };
            session.multi(&[guard.check(), Op::set("/churn", &value, Version::ANY)])?;
            guard.release()
        }
        1 => {
            let queue = Queue::new(session, "/queue");
            queue.put(&value[..])?;
            while queue.try_take()?.is_some() {}
            Ok(())
        }
        2 => Counter::new(session, "/counter").add(1).map(drop),
        3 => {
            let watcher = session.watcher();
            watcher.exists(&format!("{name}-never"))?;
            watcher.watch_recursive("/churn")?;
            session.create(&name, &value, CreateMode::Ephemeral)?;
            session.get(&name).map(drop)
        }
        4 => session.create(&name, &value, CreateMode::Ttl(Duration::from_millis(500))).map(drop),
        _ => Cache::new(session, "/locks").refresh().map(drop),
    }
}

fn client(index: usize, connect: &(dyn Fn() -> Result<Session> + Sync), progress: &Progress) {
    let mut random = fastrand::Rng::with_seed(index as u64);
    while !progress.is_over.load(Relaxed) {
        let Ok(session) = connect() else { continue };
        progress.ids[index].store(session.id().get(), Relaxed);
        progress.sessions.fetch_add(1, Relaxed);
        for _ in 0..random.u32(1..200) {
            thread::sleep(Duration::from_millis(10));
            match round(&session, &mut random) {
                Ok(()) => drop(progress.rounds.fetch_add(1, Relaxed)),
                Err(error) if error.is_session_ended() => break,
                Err(zookernel::Error::GrantLost { .. } | zookernel::Error::Unreachable { .. }) => break,
                Err(error) => assert!(error.is_connection_lost(), "no fault explains: {error}"),
            }
        }
    }
}

fn saboteur(kernel: &Kernel, progress: &Progress) {
    let mut random = fastrand::Rng::with_seed(99);
    while !progress.is_over.load(Relaxed) {
        thread::sleep(Duration::from_millis(50));
        let Some(victim) = SessionId::new(progress.ids[random.usize(..CLIENTS)].load(Relaxed)) else { continue };
        let faults = [Fault::LoseNextRequest, Fault::LoseNextReply, Fault::Expire, Fault::Disconnect];
        let fault = faults[random.usize(..faults.len())];
        // The session may have just ended.
        progress.faults.fetch_add(kernel.inject(victim, fault).is_ok().into(), Relaxed);
        // One in ten is left to time out.
        if fault == Fault::Disconnect && random.u32(..10) > 0 {
            thread::sleep(Duration::from_millis(20));
            drop(kernel.reconnect(victim));
        }
    }
}

fn disk_bytes(folder: &Path) -> f64 {
    let sizes = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| match entry.metadata() {
        Ok(metadata) if metadata.is_dir() => disk_bytes(&entry.path()),
        metadata => metadata.map_or(0.0, |metadata| metadata.len() as f64),
    });
    sizes.sum()
}

const MEASURES: [&str; 7] = ["resident MiB", "heap KiB", "threads", "descriptors", "disk MiB", "nodes", "watches"];

fn sample(kernel: &Kernel, folder: &Path) -> [f64; MEASURES.len()] {
    let count = |folder| std::fs::read_dir(folder).expect("this is measured through /proc").count() as f64;
    let (counters, mebibyte) = (kernel.counters(), f64::from(1 << 20));
    let (memory, disk) = (common::resident_bytes() / mebibyte, disk_bytes(folder) / mebibyte);
    [
        memory,
        HEAP.allocated() as f64 / 1024.0,
        count("/proc/self/task"),
        count("/proc/self/fd"),
        disk,
        counters.nodes as f64,
        counters.watches as f64,
    ]
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let minutes: usize = std::env::args().find_map(|word| word.parse().ok()).unwrap_or(20).max(2);
    let folder = tempfile::tempdir()?;
    let options = KernelOptions::new().reap_interval(Duration::from_secs(1));
    let kernel = Kernel::open_with(DataDir::new(&folder).snap_count(10_000), options)?;
    kernel.connect()?.create("/churn", b"", CreateMode::Persistent)?;
    let server = ServerOptions::new().tick(TIMEOUT / 4).start(&kernel)?;
    let (options, address) = (SessionOptions::new().timeout(TIMEOUT), server.connect_string());
    let in_process = || kernel.connect_with(options.clone());
    let over_the_wire = || zookernel::remote::connect_with(&address, options.clone());

    let progress = Progress::default();
    let medians: Vec<[f64; MEASURES.len()]> = thread::scope(|scope| {
        for index in 0..CLIENTS {
            let connect: &(dyn Fn() -> Result<Session> + Sync) =
                if index % 2 == 0 { &in_process } else { &over_the_wire };
            let progress = &progress;
            scope.spawn(move || client(index, connect, progress));
        }
        scope.spawn(|| saboteur(&kernel, &progress));
        println!("minute\t{}", MEASURES.join("\t"));
        let median_of = |minute: usize| {
            let take = |_| {
                // Not a second, or a minute's samples would all fall at one point of the reaper's cycle.
                thread::sleep(Duration::from_secs(60) / 67);
                sample(&kernel, folder.path())
            };
            let mut samples: Vec<_> = (0..67).map(take).collect();
            let median = std::array::from_fn(|index| {
                samples.sort_by(|one, other| one[index].total_cmp(&other[index]));
                samples[samples.len() / 2][index]
            });
            println!("{minute}\t{}", median.map(|value| format!("{value:.1}")).join("\t"));
            median
        };
        let medians = (1..=minutes).map(median_of).collect();
        progress.is_over.store(true, Relaxed);
        medians
    });

    let Progress { rounds, sessions, faults, .. } = progress;
    println!("{rounds:?} rounds, {sessions:?} sessions, {faults:?} faults, {} transactions", kernel.counters().zxid);
    if let Some(failure) = kernel.failure() {
        return Err(failure.into());
    }
    // Long enough for every session to time out and every container to be reaped.
    thread::sleep(TIMEOUT * 5);
    let left = DataDir::new(&folder).read()?;
    let left: Vec<&str> = left.nodes("/")?.map(|node| node.path()).filter(|it| !it.starts_with("/zookeeper")).collect();
    assert_eq!(left, ["/", "/churn", "/counter", "/queue", "/queue/items"], "nodes were left behind");
    // Nodes and watches are few, and are shown only to explain the rest.
    for (index, measure) in MEASURES.iter().enumerate().take(5) {
        let highest = |half: &[[f64; MEASURES.len()]]| half.iter().map(|median| median[index]).fold(0.0, f64::max);
        let (early, late) = (highest(&medians[..minutes / 2]), highest(&medians[minutes / 2..]));
        assert!(late <= early * TOLERANCE, "{measure} grew from {early:.1} to {late:.1}");
    }
    Ok(())
}
