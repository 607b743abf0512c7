//! The command line on data directories of unusual shapes, each at a size and at ten times that size.
//!
//! It prints Markdown. A cell is the cost of one unit at the two sizes, the start of the process included.

mod common;

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use common::{is_wanted, shape_header, shape_row, wall};
use zookernel::store::DataDir;
use zookernel::{Acl, CreateMode::Persistent, Kernel, Op, Perms, Result, Session};

struct Shape {
    name: &'static str,
    unit: &'static str,
    size: usize,
    /// Writes the tree, and returns how many units it has.
    make: fn(&Session, usize) -> Result<usize>,
}

const SHAPES: [Shape; 6] = [
    Shape { name: "long_path", unit: "KB of path", size: 5_000, make: long_paths },
    Shape { name: "deep_path", unit: "level", size: 100, make: deep_paths },
    Shape { name: "empty_value", unit: "node", size: 100_000, make: |session, count| siblings(session, count, 1_000) },
    Shape { name: "large_value", unit: "KB", size: 100_000, make: large_values },
    Shape { name: "own_acls", unit: "node", size: 20_000, make: own_acls },
    Shape { name: "large_multi", unit: "operation", size: 1_000, make: |session, ops| siblings(session, 100_000, ops) },
];

const COMMANDS: [&str; 5] =
    ["serve --listen 127.0.0.1:0 --in-memory --data-dir", "dump", "dump --json", "backup", "repair --dry-run"];

fn create_all<'a>(session: &Session, ops: impl Iterator<Item = Op<'a>>, at_once: usize) -> Result<usize> {
    let ops: Vec<_> = ops.collect();
    ops.chunks(at_once).try_for_each(|batch| session.multi(batch).map(drop)).map(|()| ops.len())
}

fn siblings(session: &Session, count: usize, at_once: usize) -> Result<usize> {
    create_all(session, (0..count).map(|index| Op::create(format!("/node-{index}"), b"", Persistent)), at_once)
}

fn long_paths(session: &Session, bytes: usize) -> Result<usize> {
    let ops = (0..2_000).map(|index| Op::create(format!("/{index:0bytes$}"), b"", Persistent));
    Ok(create_all(session, ops, 10)? * bytes / 1_000)
}

fn deep_paths(session: &Session, levels: usize) -> Result<usize> {
    (0..100).try_for_each(|line| session.ensure_path(&format!("/{line}{}", "/d".repeat(levels - 1)), Persistent))?;
    Ok(100 * levels)
}

fn large_values(session: &Session, bytes: usize) -> Result<usize> {
    let value = vec![b'v'; bytes];
    let ops = (0..100).map(|index| Op::create(format!("/{index}"), &value[..], Persistent));
    Ok(create_all(session, ops, 1)? * bytes / 1_000)
}

fn own_acls(session: &Session, count: usize) -> Result<usize> {
    let acl = |index| vec![Acl::digest(Perms::ALL, &format!("user-{index}"), "secret"), Acl::world(Perms::READ)];
    let ops = (0..count).map(|index| Op::create_with_acl(format!("/node-{index}"), b"", Persistent, acl(index)));
    create_all(session, ops, 1_000)
}

/// Until it ends, or for a server until it listens.
fn run(words: &str, dir: &Path) -> Duration {
    let scratch = tempfile::tempdir().expect("a temporary directory");
    let mut command = Command::new(env!("CARGO_BIN_EXE_zookernel"));
    command.args(words.split(' ')).arg(dir).args((words == "backup").then(|| scratch.path()));
    if !words.starts_with("serve") {
        return wall(|| assert!(command.stdout(Stdio::null()).status().expect("it starts").success()));
    }
    let mut server = None;
    let time = wall(|| {
        let server = server.insert(command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().expect("it starts"));
        let line = BufReader::new(server.stdout.as_mut().expect("it is piped")).lines().next();
        assert!(line.is_some_and(|line| line.is_ok_and(|line| line.starts_with("listening"))));
    });
    server.iter_mut().for_each(|server| drop((server.kill(), server.wait())));
    time
}

/// Nanoseconds for a unit, by command: the median of three runs on a tree that is all in the log.
fn costs(shape: &Shape, size: usize) -> Result<[f64; COMMANDS.len()]> {
    let dir = tempfile::tempdir().expect("a temporary directory");
    let units = (shape.make)(&Kernel::open(DataDir::new(&dir).snap_count(u64::MAX))?.connect()?, size)?;
    Ok(COMMANDS.map(|words| {
        let mut times = [(); 3].map(|()| run(words, dir.path()));
        times.sort();
        times[1].as_nanos() as f64 / units as f64
    }))
}

fn main() -> Result<()> {
    let others = COMMANDS[1..].iter().map(|words| format!("`{words}`"));
    shape_header(&Vec::from_iter(["`serve`, to listen".to_owned()].into_iter().chain(others)));
    for shape in SHAPES.iter().filter(|shape| is_wanted(shape.name)) {
        let cells = costs(shape, shape.size)?.into_iter().zip(costs(shape, shape.size * 10)?);
        shape_row(shape.name, shape.size, shape.unit, cells);
    }
    Ok(())
}
