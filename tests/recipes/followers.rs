//! The recipes that outlive a session: the kept node, the cache, the group and the partitioner.

use zookernel::recipes::{Cache, Change, Group, GroupEvent, KeptNode, Lineage, Partitioner, ShareEvent};
use zookernel::{Acl, Cancel, Channel, CreateMode, Error, Kernel, KernelOptions, Limits, Perms, Result};

use crate::support::{ANY, MS, blocked, refusal, start, until};

fn told(changes: Vec<Change>) -> Vec<String> {
    changes.iter().map(|change| format!("{:?} {}", change.kind, change.path)).collect()
}

#[test]
fn a_kept_node_comes_back_after_a_delete_an_edit_and_an_expiry() -> Result<()> {
    let (kernel, [owner, operator]) = start();
    let node = KeptNode::create(&owner, "/a/b", b"1")?;
    let await_data = |data: &[u8]| until(|| operator.get("/a/b").is_ok_and(|(found, _)| found == *data));
    operator.delete_recursive("/a")?;
    await_data(b"1");
    operator.set("/a/b", b"edited", ANY)?;
    await_data(b"1");
    kernel.expire(owner.id())?;
    node.set_data(b"2")?;
    await_data(b"2");
    assert_eq!(operator.get("/a/b")?.1.ephemeral_owner, Some(node.lineage().latest().id()));
    assert!(matches!(node.set_data(&vec![0; 2 << 20]), Err(Error::TooLarge { .. })));

    until(|| node.is_present());
    drop(node);
    assert!(operator.exists("/a/b")?.is_none());
    until(|| kernel.counters().sessions == 1);
    Ok(())
}

#[test]
fn a_kept_node_waits_out_anothers_and_refuses_a_persistent_one() -> Result<()> {
    let (kernel, [old, new]) = start();
    old.create("/m", b"old", CreateMode::Ephemeral)?;
    assert!(KeptNode::try_create(&new, "/m", b"new")?.is_none());
    assert!(KeptNode::try_create(&old, "/m", b"twin")?.is_none());
    let heir = new.clone();
    let waiting = blocked(&kernel, move || KeptNode::create(&heir, "/m", b"new"));
    assert_eq!(new.get("/m")?.0, b"old");
    old.close();
    let _node = waiting.join().unwrap()?;
    assert_eq!(new.get("/m")?.0, b"new");

    assert!(refusal(KeptNode::create(&new, "/zookeeper", b"")).contains("is not ephemeral"));
    let stuck = KeptNode::start(&new, "/zookeeper", b"")?;
    until(|| matches!(stuck.failure(), Some(Error::Unexpected { .. })));
    Ok(())
}

#[test]
fn a_kept_node_that_is_not_there_yet_refuses_data_that_could_never_be_written() -> Result<()> {
    let (kernel, [session]) = start();
    let huge = vec![0; 2 << 20];
    kernel.disconnect(session.id())?;
    assert!(matches!(KeptNode::start(&session, "/a", &huge), Err(Error::TooLarge { .. })));
    let node = KeptNode::start(&session, "/a", b"small")?;
    assert!(matches!(node.set_data(&huge), Err(Error::TooLarge { .. })));
    kernel.reconnect(session.id())?;
    until(|| node.is_present());
    assert_eq!(session.get("/a")?.0, b"small");
    Ok(())
}

#[test]
fn recipes_on_one_lineage_share_each_successor_until_it_is_closed() -> Result<()> {
    let (kernel, [first, monitor]) = start();
    let lineage = Lineage::new(&first);
    let nodes = [KeptNode::create(&lineage, "/a", b"")?, KeptNode::create(&lineage, "/b", b"")?];
    kernel.expire(first.id())?;
    until(|| nodes.iter().all(KeptNode::is_present));
    assert_eq!(lineage.current()?.ephemerals()?, ["/a", "/b"]);
    lineage.close();
    until(|| nodes.iter().all(|node| matches!(node.failure(), Some(Error::SessionClosed { .. }))));
    assert_eq!(monitor.children("/")?.len(), 1);
    Ok(())
}

#[test]
fn a_cache_reports_what_changed_while_it_was_cut_off() -> Result<()> {
    let (kernel, [writer, reader]) = start();
    let plant = |path| writer.create_with_parents(path, b"", CreateMode::Persistent).map(drop);
    ["/app/gone/leaf", "/app/new-life", "/app/same", "/app/set"].into_iter().try_for_each(plant)?;
    writer.create_with_acl("/app/secret", b"", CreateMode::Persistent, &[Acl::world(Perms::WRITE)])?;
    let mut cache = Cache::new(&reader, "/app");
    assert_eq!(cache.refresh()?.len(), 6);

    kernel.disconnect(reader.id())?;
    writer.delete_recursive("/app/gone")?;
    writer.delete("/app/new-life", ANY)?;
    ["/app/new-life", "/app/young"].into_iter().try_for_each(plant)?;
    writer.set("/app/set", b"1", ANY)?;
    assert!(cache.try_recv()?.is_none() && cache.get("/app/gone").is_some());
    kernel.reconnect(reader.id())?;
    let expected = [
        "Removed /app/gone/leaf",
        "Removed /app/gone",
        "Removed /app/new-life",
        "Added /app/new-life",
        "Updated /app/set",
        "Added /app/young",
    ];
    assert_eq!(told(cache.refresh()?), expected);
    assert_eq!(cache.children("/app"), ["/app/new-life", "/app/same", "/app/set", "/app/young"]);
    Ok(())
}

#[test]
fn a_cache_that_falls_behind_its_events_reads_everything_again() -> Result<()> {
    let limits = Limits::new().watcher_backlog(2);
    let session = Kernel::with_options(KernelOptions::new().limits(limits)).connect()?.chroot("/app")?;
    let mut cache = Cache::new(&session, "/");
    assert!(cache.refresh()?.is_empty());
    session.create_with_parents("/a/b/c/d", b"", CreateMode::Persistent)?;
    assert_eq!(told(cache.refresh()?), ["Added /", "Added /a", "Added /a/b", "Added /a/b/c", "Added /a/b/c/d"]);
    Ok(())
}

#[test]
fn a_live_cache_outlasts_its_session_and_leaves_nothing_when_dropped() -> Result<()> {
    let (kernel, [writer, reader]) = start();
    let (changes, id) = (Channel::new(), reader.id());
    let sender = changes.clone();
    let cache = Cache::new(&reader, "/app").spawn(move |change| sender.send(change.path).unwrap())?;
    drop(reader);
    kernel.expire(id)?;
    writer.create("/app", b"1", CreateMode::Persistent)?;
    assert_eq!(changes.recv(&writer)?, "/app");
    assert_eq!((cache.get("/app").unwrap().0, cache.failure()), (b"1"[..].into(), None));
    drop(cache);
    until(|| (kernel.counters().sessions, kernel.counters().watchers) == (1, 0));
    Ok(())
}

#[test]
fn a_live_cache_reports_a_panic_in_its_callback_and_stays_fresh() -> Result<()> {
    let (kernel, [session]) = start();
    let cache = Cache::new(&session, "/a").spawn(|_| panic!("a mistake in the callback"))?;
    session.create("/a", b"1", CreateMode::Persistent)?;
    until(|| cache.failure().is_some());
    assert!(cache.failure().unwrap().to_string().starts_with("on_change panicked"));
    session.set("/a", b"2", ANY)?;
    until(|| cache.get("/a").unwrap().0 == b"2");
    drop(cache);
    until(|| kernel.counters().watchers == 0);
    Ok(())
}

#[test]
#[cfg(feature = "sim")]
fn a_panic_in_a_live_caches_callback_fails_a_simulation() {
    let outcome = zookernel::sim::Simulation::new().seeds(0..20).ignore_environment().explore(|sim| {
        sim.spawn("reader", |session| {
            let _cache = Cache::new(&session, "/a").spawn(|_| panic!("a mistake in the callback"))?;
            session.ensure_path("/a", CreateMode::Persistent)?;
            session.rest(1_000 * MS)
        });
        sim.run()
    });
    assert!(outcome.unwrap_err().message().contains("a mistake in the callback"));
}

#[test]
fn background_tasks_outlast_the_cancellation_and_deadline_of_their_view() -> Result<()> {
    let (kernel, [session, operator]) = start();
    let cancel = Cancel::new();
    let view = session.with_cancel(&cancel).with_timeout(MS);
    let nodes = [Group::new(&view, "/g").join("a", b"")?, KeptNode::start(&view, "/g/b", b"")?];
    let cache = Cache::new(&view, "/g").spawn(drop)?;
    cancel.cancel();
    kernel.advance(2 * MS)?;
    kernel.expire(session.id())?;
    operator.set("/g", b"later", ANY)?;

    let failure = || nodes.iter().find_map(KeptNode::failure).or_else(|| cache.failure());
    let is_seen =
        |node: &KeptNode| cache.get(node.path()).is_some_and(|(_, at)| at.ephemeral_owner != Some(session.id()));
    until(|| failure().is_some() || nodes.iter().all(is_seen) && cache.get("/g").unwrap().0 == b"later");
    assert_eq!(failure(), None);
    Ok(())
}

#[test]
fn a_group_has_only_ephemeral_members() -> Result<()> {
    let (_, [session]) = start();
    let group = Group::new(&session, "/g");
    let member = group.join("a", b"1")?;
    session.create("/g/README", b"", CreateMode::Persistent)?;
    let mut watch = group.watch();
    assert!(matches!(watch.recv()?, GroupEvent::Joined(member) if member.id == "a"));
    member.set_data(b"2")?;
    assert!(matches!(watch.recv()?, GroupEvent::Updated(member) if member.data == b"2"));
    assert_eq!((watch.try_recv()?, watch.members().len()), (None, 1));
    assert_eq!(watch.members(), group.members()?);
    assert!(refusal(group.join("a/b", b"")).contains("must not be empty or contain '/'"));
    Ok(())
}

#[test]
fn a_partitioners_member_hears_of_doubt_and_loss_and_gains_again_with_greater_tokens() -> Result<()> {
    let (kernel, [session, other]) = start();
    let mut member = Partitioner::new(&session, "/p", ["x"]);
    let ShareEvent::Gained { token, .. } = member.recv()? else { panic!("it is alone") };
    assert!(refusal(Partitioner::new(&other, "/p", ["x", "y"]).recv()).starts_with("/p shares out 1 partitions"));

    kernel.disconnect(session.id())?;
    assert_eq!((member.recv()?, member.try_recv()?), (ShareEvent::Suspended, None));
    kernel.reconnect(session.id())?;
    assert_eq!((member.recv()?, member.shares().count()), (ShareEvent::Resumed, 1));
    kernel.expire(session.id())?;
    assert_eq!((member.recv()?, member.shares().count()), (ShareEvent::Lost { partition: "x".into() }, 0));
    assert!(matches!(member.recv()?, ShareEvent::Gained { token: later, .. } if later > token));
    drop(member);
    assert!(other.children("/p/party")?.is_empty() && other.children("/p/locks/x")?.is_empty());
    Ok(())
}
