//! The queue.

use zookernel::recipes::{Item, Queue};
use zookernel::{CreateMode, Error, Kernel, KernelOptions, Limits, Op, Result, ZnodePath};

use crate::support::{ANY, MS, blocked, refusal, start, under_every_run_of_losses};

fn drain(queue: &Queue) -> String {
    std::iter::from_fn(|| queue.try_take().unwrap()).map(|item| char::from(item[0])).collect()
}

#[test]
fn items_come_by_priority_then_due_time_then_arrival() -> Result<()> {
    let (kernel, [session]) = start();
    let queue = Queue::new(&session, "/q");
    for (item, priority, delay) in [("e", 0, 30), ("b", 0, 0), ("d", 0, 20), ("f", 10, 0), ("c", 0, 0), ("z", -9, 50)] {
        queue.put(Item::new(item.as_bytes()).priority(priority).delay(delay * MS))?;
    }
    queue.claim()?.give_back()?;
    queue.put(Item::new(b"a").priority(i32::MIN))?;
    kernel.advance(40 * MS)?;
    assert_eq!((drain(&queue), queue.len()?), ("abcdef".into(), 1));
    kernel.advance(11 * MS)?;
    assert_eq!(drain(&queue), "z");
    Ok(())
}

#[test]
fn no_run_of_losses_queues_or_takes_an_item_twice() {
    under_every_run_of_losses(|session, lose| {
        let queue = Queue::new(session, "/q");
        for item in ["a", "b", "c", "d"] {
            lose();
            queue.put(item).unwrap();
        }
        lose();
        assert_eq!(queue.take().unwrap(), b"a");
        lose();
        let claim = queue.claim().unwrap();
        lose();
        claim.acknowledge().unwrap();
        assert_eq!(drain(&queue), "cd");
        drop(queue);
        assert!(session.ephemerals().unwrap().is_empty());
    });
}

#[test]
fn only_the_present_claim_can_be_acknowledged() -> Result<()> {
    let (_, [a, b]) = start();
    let queue = Queue::new(&a, "/q");
    queue.put(b"job")?;
    let first = queue.claim()?;
    assert!(queue.try_take()?.is_none());
    b.delete(first.guard().path(), ANY)?;
    let second = Queue::new(&b, "/q").claim()?;
    assert!(matches!(first.acknowledge(), Err(Error::GrantLost { .. })));

    let failed = second.acknowledge_with(&[Op::delete("/missing", ANY)]);
    assert!(matches!(failed, Err(Error::Multi { index: 0, .. })), "{failed:?}");
    let third = queue.claim()?;
    assert_eq!(third.deliveries(), 3);
    third.acknowledge_with(&[Op::create("/done", b"", CreateMode::Persistent)])?;
    assert!(queue.is_empty()? && a.exists("/done")?.is_some());
    Ok(())
}

#[test]
fn a_put_waits_for_room_and_producers_must_agree_on_the_bound() -> Result<()> {
    let (kernel, [session]) = start();
    let queue = Queue::new(&session, "/q").bounded(2);
    queue.put(b"a")?;
    session.create("/q/items/stranger", b"", CreateMode::Persistent)?;
    assert!(queue.try_put(b"b")? && !queue.try_put(b"x")?);
    let producer = queue.clone();
    let putting = blocked(&kernel, move || producer.put(b"c"));
    assert_eq!(queue.take()?, b"a");
    putting.join().unwrap()?;
    assert_eq!(drain(&Queue::new(&session, "/q")), "bc");

    let unbounded = Queue::new(&session, "/q").put(b"x");
    assert_eq!(refusal(unbounded), "/q/items has a bound of 2, but this producer was given no bound");
    assert!(refusal(queue.bounded(0).put(b"x")).contains("at least one"));
    Ok(())
}

#[test]
fn an_item_with_a_strangers_child_is_reported_once_and_passed_over() -> Result<()> {
    let (_, [session]) = start();
    let queue = Queue::new(&session, "/q");
    queue.put(b"a")?;
    let note = ZnodePath::join("/q/items", &format!("{}/note", session.children("/q/items")?.sorted()[0]));
    session.create(&note, b"", CreateMode::Persistent)?;
    queue.put(b"b")?;
    assert!(refusal(queue.take()).ends_with("it has the child \"note\""));
    assert_eq!(drain(&queue), "b");
    session.delete(&note, ANY)?;
    assert_eq!(drain(&queue), "a");
    Ok(())
}

#[test]
fn the_largest_item_that_can_be_put_can_be_claimed() -> Result<()> {
    let (_, [session]) = start();
    let (queue, data) = (Queue::new(&session, "/q"), vec![7; 1 << 20]);
    let Err(Error::TooLarge { bytes, limit, .. }) = queue.put(&data) else { panic!("it is over the limit") };
    let largest = &data[bytes - limit..];
    queue.put(Item::new(largest).priority(i32::MIN))?;
    assert_eq!(*queue.claim()?.data(), *largest);
    Ok(())
}

#[test]
fn a_consumer_that_falls_behind_its_events_misses_nothing() -> Result<()> {
    let limits = Limits::new().watcher_backlog(2);
    let queue = Queue::new(&Kernel::with_options(KernelOptions::new().limits(limits)).connect()?, "/q");
    assert_eq!(drain(&queue), "");
    ["a", "b", "c", "d", "e"].iter().try_for_each(|item| queue.put(item))?;
    assert_eq!(drain(&queue), "abcde");
    Ok(())
}

#[test]
fn each_take_makes_one_read_and_one_write_however_long_the_queue() -> Result<()> {
    let (kernel, [session]) = start();
    let queue = Queue::new(&session, "/q");
    (0..200).try_for_each(|_| queue.put(b"a"))?;
    queue.take()?;
    let before = kernel.counters();
    (0..100).try_for_each(|_| queue.take().map(drop))?;
    let after = kernel.counters();
    assert_eq!((after.reads - before.reads, after.writes - before.writes), (100, 100));
    Ok(())
}

#[test]
#[cfg(feature = "sim")]
fn puts_that_find_the_queue_full_list_it_only_once() {
    use zookernel::sim::{Call, FaultKind, Faults, Simulation};

    Simulation::new().seeds(0..2).faults(Faults::none()).ignore_environment().check(|sim| {
        let consumer = sim.connect()?;
        let queue = Queue::new(&consumer, "/q").bounded(50);
        (0..50).try_for_each(|_| queue.put(b""))?;
        if sim.seed() == 1 {
            consumer.create("/q/items/stranger", b"", CreateMode::Persistent)?;
        }
        let items = consumer.children("/q/items")?;
        sim.on(Call::children().nth(2), "producer", FaultKind::LostReply);
        sim.spawn("producer", move |session| {
            let queue = Queue::new(&session, "/q").bounded(50);
            for item in items.iter().filter(|name| name.starts_with("item")).take(20) {
                assert!(!queue.try_put(b"")? && !queue.put_timeout(b"", MS)?);
                session.delete(&format!("/q/items/{item}"), ANY)?;
                queue.put(b"")?;
            }
            assert!(session.children("/").is_err(), "this is not its second listing");
            Ok(())
        });
        sim.run()
    });
}

#[test]
fn the_bound_is_exact_while_strangers_come_and_go() -> Result<()> {
    let (_, [session]) = start();
    let (queue, mut random, mut items) = (Queue::new(&session, "/q").bounded(8), fastrand::Rng::with_seed(1), 1);
    queue.put(b"")?;
    for _ in 0..2_000 {
        let stranger = format!("/q/items/stranger-{}", random.u8(..2));
        match random.u8(..10) {
            0 => drop(session.create(&stranger, b"", CreateMode::Persistent)),
            1 => drop(session.delete(&stranger, ANY)),
            2..5 => items -= usize::from(queue.try_take()?.is_some()),
            _ => {
                assert_eq!(queue.try_put(b"")?, items < 8);
                items = 8.min(items + 1);
            }
        }
    }
    Ok(())
}
