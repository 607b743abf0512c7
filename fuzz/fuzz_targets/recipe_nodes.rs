//! No name or data that a stranger leaves among a recipe's nodes makes it panic or hang.

#![no_main]

use std::time::Duration;

use zookernel::recipes::{Counter, Dialect, DoubleBarrier, Lock, Partitioner, Queue, Semaphore, TwoPhase, Vote};
use zookernel::{CreateMode, Kernel, Version};

/// Each start and end of a path that some recipe would look twice at.
const PLACES: [(&str, &str); 9] = [
    ("/r/", ""),
    ("/r/", "-lock-0000000000"),
    ("/r/", "-member-0000000000"),
    ("/r/leases/", "-lease-0000000000"),
    ("/r/party/", "-member-0000000000"),
    ("/r/items", ""),
    ("/r/items/item_", "_0000000000"),
    ("/r/tx-", ""),
    ("/r/tx-/vote-", ""),
];

libfuzzer_sys::fuzz_target!(|nodes: Vec<(u8, &str, &[u8])>| {
    let session = Kernel::with_manual_clock().connect().unwrap();
    for (place, name, data) in nodes.into_iter().take(8) {
        let (start, end) = PLACES[usize::from(place / 4) % PLACES.len()];
        let mode = if place % 2 == 0 { CreateMode::Ephemeral } else { CreateMode::Persistent };
        let path = format!("{start}{name}{end}");
        drop(session.create_with_parents(&path, data, mode));
        if place % 4 == 3 {
            drop(session.set(if name.is_empty() { "/r" } else { &path }, data, Version::ANY));
        }
    }
    drop(Lock::new(&session, "/r").try_acquire());
    for dialect in [Dialect::Curator, Dialect::Kazoo] {
        drop(Counter::new(&session, "/r").dialect(dialect).add(1));
        drop(Semaphore::new(&session, "/r", 2).dialect(dialect).try_acquire());
    }
    drop(DoubleBarrier::new(&session, "/r", 2).try_enter().map(|inside| inside.map(|mut inside| inside.try_leave())));
    drop(Partitioner::new(&session, "/r", ["a"]).try_recv());
    let queue = Queue::new(&session, "/r").bounded(2);
    drop((queue.try_put(b""), queue.try_claim(), queue.try_take()));
    for ballot in TwoPhase::new(&session, "/r").participant("a").open().into_iter().flatten() {
        drop((ballot.vote(Vote::Yes), ballot.outcome_timeout(Duration::ZERO), ballot.acknowledge()));
    }
});
