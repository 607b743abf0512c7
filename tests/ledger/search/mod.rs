//! Rival writers, a follower and an auditor, under every fault of the simulator and with bookies whose messages are
//! delayed, lost, failed and damaged, which crash, and one of which may lose its disk.
//!
//! For the long search: `ZOOKERNEL_SEEDS=1000000 cargo test --release --features ledger --test ledger l1_to_l10`

mod actors;
mod history;
mod hosts;

use std::time::Duration;

use zookernel::SessionOptions;
use zookernel::ledger::{Ledgers, Quorums, Result};
use zookernel::sim::{FaultKind, Sim, Simulation};

use self::history::History;
use self::hosts::{Hosts, Reads};
use crate::support::quorums;

const ROOT: &str = "/l";
const LOG: &str = "log";
/// For sessions and for bookies.
const TIMEOUT: Duration = Duration::from_secs(1);

/// What one seed's processes share.
#[derive(Clone)]
struct Run {
    sim: Sim,
    ledgers: Ledgers,
    quorums: Quorums,
    history: History,
    hosts: Hosts,
}

impl Run {
    fn one_in(&self, odds: u64) -> bool {
        self.sim.random_below(odds) == 0
    }

    /// As often about one message's latency as long enough for a timeout.
    fn some_time(&self) -> Duration {
        Duration::from_micros(self.sim.random_below(512 << self.sim.random_below(13)))
    }

    fn spawn(&self, name: &str, body: fn(&Self, &Ledgers) -> Result<()>) {
        let run = self.clone();
        self.sim
            .process(name)
            .after(self.some_time())
            .spawn_fallible(move |session| body(&run, &run.ledgers.on(&session)));
    }
}

fn scenario(sim: Sim, reads: Reads) -> zookernel::Result<()> {
    const SHAPES: [(usize, usize, usize); 8] =
        [(3, 3, 2), (3, 3, 2), (3, 2, 2), (3, 2, 2), (2, 2, 2), (2, 2, 1), (4, 3, 2), (4, 2, 2)];
    let (ensemble, write, ack) = SHAPES[sim.random_below(8) as usize];
    let bookies = ensemble + usize::from(sim.random_below(8) > 0);
    let ledgers = Ledgers::new(&sim.connect()?, ROOT).bookie_timeout(TIMEOUT).unwrap();
    let history = History::watch(sim);
    let hosts = Hosts::start(sim, &ledgers, &history, bookies, reads);
    let run = Run { sim, ledgers, quorums: quorums(ensemble, write, ack), history, hosts };
    sim.run()?;

    run.hosts.stir();
    run.spawn("first", actors::lead);
    run.spawn("second", actors::lead);
    if run.one_in(2) {
        run.spawn("follower", actors::follow);
    }
    if run.one_in(3) {
        run.history.allow_replication();
        run.spawn("auditor", actors::audit);
    }
    if run.one_in(2) {
        let (run, victim) = (run.clone(), sim.random_below(bookies as u64) as usize);
        sim.process("vandal").without_faults().after(run.some_time()).spawn(move |_| {
            if ack > 1 && run.one_in(2) {
                run.hosts.lose_disk(victim);
            }
            sim.inject(hosts::NAMES[victim], FaultKind::Crash.lasting(run.some_time()));
            Ok(())
        });
    }
    sim.run()?;

    run.hosts.calm(&run.ledgers);
    actors::finish(&run).unwrap_or_else(|error| panic!("L10: with the faults over, {error}"));
    run.history.tally();
    Ok(())
}

fn simulation(seeds: u64) -> Simulation {
    Simulation::new().seeds(0..seeds).session_options(SessionOptions::new().timeout(TIMEOUT))
}

#[test]
fn l1_to_l10_hold_under_every_fault() {
    simulation(1_500).check(|sim| scenario(sim, Reads::Fence));
}

/// The flag is taken off on the way to the bookies, so the product needs no switch for it.
#[test]
fn the_same_search_finds_b1_if_recovery_reads_do_not_fence() {
    let failure = simulation(20_000).ignore_environment().explore(|sim| scenario(sim, Reads::DoNotFence)).unwrap_err();
    println!("seed {}: {}", failure.seed(), failure.message());
    assert!(failure.message().contains("L2: "), "{failure}");
}
