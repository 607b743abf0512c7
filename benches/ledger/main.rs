//! Ledgers with 200-byte entries and quorums 3, 2, 2, by the wall clock. Disk bookies use the temporary directory.

#[path = "../common/mod.rs"]
mod common;

use std::hint::black_box;
use std::time::Duration;

use common::{is_quick, is_wanted, measure, row, wall};
use zookernel::Kernel;
use zookernel::ledger::{DiskBookie, Ledgers, MemoryBookie, Quorums, Reader, Serving, Writer};

const ENTRY: [u8; 200] = [7; 200];
const BURST: u64 = 20_000;

struct Cluster {
    ledgers: Ledgers,
    bookies: Vec<Serving>,
    dir: tempfile::TempDir,
}

impl Cluster {
    fn new(medium: &str) -> Self {
        let ledgers = Ledgers::new(&Kernel::new().connect().unwrap(), "/ledgers");
        let mut cluster = Self { ledgers, bookies: Vec::new(), dir: tempfile::tempdir().unwrap() };
        cluster.start(medium);
        cluster
    }

    fn start(&mut self, medium: &str) {
        self.bookies.clear();
        self.bookies.extend(["a", "b", "c"].map(|name| match medium {
            "disk" => self.ledgers.serve(name, DiskBookie::open(self.dir.path().join(name)).unwrap()).unwrap(),
            _ => self.ledgers.serve(name, MemoryBookie::new()).unwrap(),
        }));
    }

    fn create(&self) -> Writer {
        self.ledgers.create(striped()).unwrap()
    }
}

fn striped() -> Quorums {
    Quorums::new(3, 2, 2).unwrap()
}

fn append_one(writer: &mut Writer) -> Duration {
    wall(|| _ = writer.append(&ENTRY).unwrap())
}

fn append_many(writer: &mut Writer, count: u64) -> Duration {
    wall(|| {
        (0..count).for_each(|_| _ = writer.send(&ENTRY).unwrap());
        writer.flush().unwrap();
    })
}

fn measure_reads(label: &str, reader: &mut Reader) {
    let length = reader.confirmed().unwrap().entries;
    measure(&format!("read_in_order_{label}"), BURST as usize, || {
        let entries = reader.entries(fastrand::u64(..=length - BURST)).unwrap();
        wall(|| {
            assert_eq!(
                entries.take(BURST as usize).map(|entry| entry.unwrap().len()).sum::<usize>(),
                200 * BURST as usize
            )
        })
    });
    measure(&format!("read_at_random_{label}"), 100, || {
        wall(|| (0..100).for_each(|_| drop(black_box(reader.read(fastrand::u64(..length)).unwrap()))))
    });
}

fn basics(medium: &str) {
    let cluster = Cluster::new(medium);
    let mut writer = cluster.create();
    measure(&format!("append_blocking_{medium}"), 1, || append_one(&mut writer));

    let mut writer = cluster.ledgers.log("log").unwrap().take_over(striped()).unwrap();
    measure(&format!("log_append_blocking_{medium}"), 1, || wall(|| _ = writer.append(&ENTRY).unwrap()));

    let mut writer = cluster.create();
    append_many(&mut writer, BURST);
    measure(&format!("append_pipelined_{medium}"), BURST as usize, || append_many(&mut writer, BURST));
    measure_reads(medium, &mut cluster.ledgers.open(writer.id()).unwrap());
}

/// Each length has fresh bookies. The filling is timed as a whole, so that it takes in flushes and compactions.
fn at_length(label: &str, length: u64) {
    let cluster = Cluster::new("disk");
    let mut writer = cluster.create();
    row(&format!("fill_{label}"), append_many(&mut writer, length).as_nanos() as f64 / length as f64, "ns/op");
    measure_reads(label, &mut cluster.ledgers.open(writer.id()).unwrap());
    measure(&format!("append_blocking_{label}"), 1, || append_one(&mut writer));

    (0..100).for_each(|_| _ = writer.send(&ENTRY).unwrap());
    let recovery = wall(|| drop(cluster.ledgers.recover(writer.id()).unwrap()));
    row(&format!("recover_{label}"), recovery.as_secs_f64() * 1e6, "us");
}

/// fjall trims its journal when it opens one, so a sync then has the file's length to record too.
fn after_restart() {
    let mut cluster = Cluster::new("disk");
    cluster.start("disk");
    let mut writer = cluster.create();
    measure("append_blocking_restarted", 1, || append_one(&mut writer));
}

fn main() {
    ["disk", "memory"].into_iter().filter(|medium| is_wanted(medium)).for_each(basics);
    if is_wanted("restarted") {
        after_restart();
    }
    let lengths = [("at_100k", 100_000), ("at_1m", 1_000_000), ("at_10m", 10_000_000)];
    for (label, length) in lengths.into_iter().take(if is_quick() { 1 } else { 3 }) {
        if is_wanted(label) {
            at_length(label, length);
        }
    }
}
