//! Unusual shapes of input through every kind of session, each at a size and at ten times that size.
//!
//! It prints Markdown. A cell is the cost of one unit at the two sizes, so a cost that grows faster than its job
//! shows as a larger second figure. With `CONNECT_STRING` set, a real ZooKeeper is a column too.

mod common;

use std::sync::Mutex;
use std::time::Duration;

use common::{is_wanted, shape_header, shape_row, wall};
use zookernel::server::Server;
use zookernel::sim::{Faults, Simulation};
use zookernel::{Acl, CreateMode::Persistent, Kernel, Op, Perms, Result, Session, Version};

struct Shape {
    name: &'static str,
    unit: &'static str,
    size: usize,
    /// Sets up under `/shape`, and returns the time for some number of units.
    run: fn(&Session, usize) -> Result<(Duration, usize)>,
}

const ROUNDS: usize = 200;

const SHAPES: [Shape; 12] = [
    Shape { name: "long_path", unit: "100 bytes of path, set and get", size: 1_000, run: long_path },
    Shape { name: "deep_path", unit: "level, made and deleted", size: 50, run: deep_path },
    Shape { name: "empty_value", unit: "node, made and read", size: 200, run: empty_values },
    Shape { name: "large_value", unit: "KB, set and get", size: 100_000, run: large_value },
    Shape { name: "own_acls", unit: "node, made and read", size: 200, run: own_acls },
    Shape { name: "large_multi", unit: "operation", size: 500, run: large_multi },
    Shape { name: "recursive_watchers", unit: "event", size: 100, run: recursive_watchers },
    Shape { name: "changing_list", unit: "name listed", size: 1_000, run: changing_list },
    Shape { name: "wide_delete", unit: "node", size: 1_000, run: wide_delete },
    Shape { name: "bushy_delete", unit: "node, in a tree of threes", size: 1_000, run: bushy_delete },
    Shape { name: "hot_node_writers", unit: "set", size: 8, run: |session, threads| hot_node(session, threads, 1) },
    Shape {
        name: "hot_node_mixed",
        unit: "call, 1 in 10 a set",
        size: 8,
        run: |session, threads| hot_node(session, threads, 10),
    },
];

fn timed(units: usize, body: impl FnOnce() -> Result<()>) -> Result<(Duration, usize)> {
    let mut outcome = Ok(());
    let time = wall(|| outcome = body());
    outcome.map(|()| (time, units))
}

fn set_and_get(session: &Session, path: &str, value: &[u8], rounds: usize) -> Result<()> {
    (0..rounds).try_for_each(|_| session.set(path, value, Version::ANY).and_then(|_| session.get(path)).map(drop))
}

fn long_path(session: &Session, bytes: usize) -> Result<(Duration, usize)> {
    let path = session.create(&format!("/shape/{}", "n".repeat(bytes)), b"", Persistent)?.path;
    timed(ROUNDS * bytes / 100, || set_and_get(session, &path, b"value", ROUNDS))
}

fn deep_path(session: &Session, levels: usize) -> Result<(Duration, usize)> {
    let path = format!("/shape{}", "/d".repeat(levels));
    timed(levels, || {
        session.create_with_parents(&path, b"", Persistent).and_then(|_| session.delete_recursive("/shape/d"))
    })
}

fn large_value(session: &Session, bytes: usize) -> Result<(Duration, usize)> {
    let value = vec![1; bytes];
    timed(20 * bytes / 1_000, || set_and_get(session, "/shape", &value, 20))
}

fn children(count: usize) -> Vec<String> {
    (0..count).map(|index| format!("/shape/node-{index:06}")).collect()
}

fn empty_values(session: &Session, count: usize) -> Result<(Duration, usize)> {
    let paths = children(count);
    timed(count, || {
        paths
            .iter()
            .try_for_each(|path| session.create(path, b"", Persistent).and_then(|_| session.get(path)).map(drop))
    })
}

fn own_acls(session: &Session, count: usize) -> Result<(Duration, usize)> {
    let acl = |index: usize| [Acl::digest(Perms::ALL, &format!("user-{index}"), "secret"), Acl::world(Perms::ALL)];
    let nodes: Vec<_> = children(count).into_iter().zip((0..count).map(acl)).collect();
    let make = |(path, acl): &(String, [Acl; 2])| {
        session.create_with_acl(path, b"", Persistent, acl).and_then(|_| session.get(path)).map(drop)
    };
    timed(count, || nodes.iter().try_for_each(make))
}

fn creates(paths: &[String]) -> Vec<Op<'_>> {
    paths.iter().map(|path| Op::create(path, b"value", Persistent)).collect()
}

fn large_multi(session: &Session, count: usize) -> Result<(Duration, usize)> {
    let paths = children(count);
    let (creates, deletes) =
        (creates(&paths), paths.iter().map(|path| Op::delete(path, Version::ANY)).collect::<Vec<_>>());
    timed(count * 2, || session.multi(&creates).and_then(|_| session.multi(&deletes)).map(drop))
}

fn recursive_watchers(session: &Session, count: usize) -> Result<(Duration, usize)> {
    let path = session.create_with_parents("/shape/a/b/c/d/e/f/g", b"", Persistent)?.path;
    let watchers: Vec<_> = (0..count).map(|_| session.watcher()).collect();
    watchers.iter().try_for_each(|watcher| watcher.watch_recursive("/shape"))?;
    let round = |_| {
        session
            .set(&path, b"", Version::ANY)
            .and_then(|_| watchers.iter().try_for_each(|watcher| watcher.recv().map(drop)))
    };
    timed(ROUNDS * count, || (0..ROUNDS).try_for_each(round))
}

fn changing_list(session: &Session, count: usize) -> Result<(Duration, usize)> {
    let paths = children(count + 20);
    session.multi(&creates(&paths[..count]))?;
    let add_and_list =
        |path: &String| session.create(path, b"", Persistent).and_then(|_| session.children("/shape")).map(drop);
    timed(20 * count, || paths[count..].iter().try_for_each(add_and_list))
}

fn wide_delete(session: &Session, count: usize) -> Result<(Duration, usize)> {
    session.multi(&creates(&children(count)))?;
    timed(count, || session.delete_recursive("/shape"))
}

fn bushy_delete(session: &Session, count: usize) -> Result<(Duration, usize)> {
    let mut paths = vec!["/shape".to_owned()];
    (0..count).for_each(|index| paths.push(format!("{}/{}", paths[index / 3], index % 3)));
    session.multi(&creates(&paths[1..]))?;
    timed(count, || session.delete_recursive("/shape"))
}

/// It makes enough calls that starting the threads counts for little.
fn hot_node(session: &Session, threads: usize, calls_per_set: usize) -> Result<(Duration, usize)> {
    let call = move |session: &Session, index: usize| match index % calls_per_set {
        0 => session.set("/shape", b"value", Version::ANY).map(drop),
        _ => session.get("/shape").map(drop),
    };
    let mut calls = 16_000 / threads;
    loop {
        let start = |_| session.spawn("caller", move |session| (0..calls).try_for_each(|index| call(&session, index)));
        let (time, units) = timed(threads * calls, || {
            (0..threads).map(start).collect::<Result<Vec<_>>>()?.into_iter().try_for_each(|task| task.join()?)
        })?;
        if time > Duration::from_millis(50) || units > 500_000 {
            return Ok((time, units));
        }
        calls *= 4;
    }
}

/// Nanoseconds for a unit: the median of three runs.
fn cost(session: &Session, shape: &Shape, size: usize) -> Result<f64> {
    let mut costs = Vec::new();
    for _ in 0..3 {
        session.create("/shape", b"", Persistent)?;
        let (time, units) = (shape.run)(session, size)?;
        costs.push(time.as_nanos() as f64 / units as f64);
        if session.exists("/shape")?.is_some() {
            session.delete_recursive("/shape")?;
        }
    }
    costs.sort_by(f64::total_cmp);
    Ok(costs[1])
}

fn simulated_cost(shape: &Shape, size: usize) -> Result<f64> {
    let costs = Mutex::new(Vec::new());
    Simulation::new()
        .ignore_environment()
        .seeds(0..1)
        .faults(Faults::none())
        .max_steps(u64::MAX)
        .explore(|sim| {
            let cost = cost(&sim.connect()?, shape, size)?;
            costs.lock().expect("nothing panics").push(cost);
            Ok(())
        })
        .expect("it passes");
    Ok(costs.into_inner().expect("nothing panics")[0])
}

fn cell(shape: &Shape, cost: impl Fn(usize) -> Result<f64>) -> Result<(f64, f64)> {
    Ok((cost(shape.size)?, cost(shape.size * 10)?))
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let server = Server::start(&Kernel::new())?;
    let mut sessions = vec![
        ("Embedded", Kernel::new().connect()?),
        ("Durable", Kernel::open(&folder)?.connect()?),
        ("Remote, to our server", zookernel::remote::connect(&server.connect_string())?),
    ];
    if let Ok(address) = std::env::var("CONNECT_STRING") {
        sessions.push(("Remote, to ZooKeeper", zookernel::remote::connect(&address)?));
    }
    shape_header(&Vec::from_iter(["Simulated"].into_iter().chain(sessions.iter().map(|&(name, _)| name))));
    for shape in SHAPES.iter().filter(|shape| is_wanted(shape.name)) {
        let mut cells = vec![cell(shape, |size| simulated_cost(shape, size))?];
        for (_, session) in &sessions {
            cells.push(cell(shape, |size| cost(session, shape, size))?);
        }
        shape_row(shape.name, shape.size, shape.unit, cells);
    }
    Ok(())
}
