//! A leader writes, is cut off and is fenced. Its successor carries on, and a reader sees one unbroken log.
//!
//! Run it with `cargo run --release --features ledger --example ledger_failover`.

use std::error::Error;
use std::thread;
use std::time::Duration;

use zookernel::ledger::{self, DiskBookie, Ledgers, LogWriter, Quorums};
use zookernel::recipes::{Election, Guard};
use zookernel::{Kernel, Session, SessionOptions};

const LOG: &str = "orders";

/// The election only says who should write. Taking the log over is what stops the last leader.
fn lead(name: &str, session: &Session, ledgers: &Ledgers) -> ledger::Result<(Guard, LogWriter)> {
    let term = Election::new(session, "/leader").campaign(name.as_bytes())?;
    let writer = ledgers.on(session).log(LOG)?.take_over(Quorums::default())?;
    println!("{name} is elected, and takes the log over at position {}", writer.confirmed());
    Ok((term, writer))
}

fn write(name: &str, writer: &mut LogWriter, order: &str) -> ledger::Result<()> {
    let outcome = writer.append(format!("{order}, from {name}").as_bytes());
    match &outcome {
        Ok(position) => println!("  {name} appends {order:?} at {position}"),
        Err(error) => println!("  {name} cannot append {order:?}: {error}"),
    }
    outcome.map(drop)
}

fn main() -> Result<(), Box<dyn Error>> {
    let (kernel, disks) = (Kernel::new(), tempfile::tempdir()?);
    let ledgers = Ledgers::new(&kernel.connect()?, "/ledgers");
    let serve = |name| ledgers.serve(name, DiskBookie::open(disks.path().join(name))?);
    let mut bookies = vec![serve("disk-1")?, serve("disk-2")?, serve("disk-3")?];

    let records = ledgers.log(LOG)?.follow(0);
    let reader = thread::spawn(|| records.take(5).collect::<ledger::Result<Vec<_>>>());

    let options = SessionOptions::new().timeout(Duration::from_millis(500));
    let (alice, bob) = (kernel.connect_with(options.clone())?, kernel.connect_with(options)?);
    let (_stale_term, mut old) = lead("alice", &alice, &ledgers)?;
    write("alice", &mut old, "apples")?;
    write("alice", &mut old, "bread")?;

    kernel.disconnect(alice.id())?;
    println!("alice is cut off from the kernel, but can still reach the bookies");
    write("alice", &mut old, "cheese")?;

    let (_term, mut new) = lead("bob", &bob, &ledgers)?;
    write("bob", &mut new, "dates")?;
    let late = write("alice", &mut old, "eels");
    assert!(matches!(late, Err(ledger::Error::Fenced { .. })));
    println!("{} is lost, and the other two are enough", bookies.remove(0).id().name());
    write("bob", &mut new, "figs")?;

    println!("the reader has followed one unbroken log:");
    for (expected, record) in (0..).zip(reader.join().expect("the reader does not panic")?) {
        assert_eq!(record.position, expected);
        println!("  {}: {} (ledger {})", record.position, record.entry.escape_ascii(), record.entry.ledger());
    }
    Ok(())
}
