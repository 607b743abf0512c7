//! Modes, metadata, sequence numbers, zxids and multis, against what ZooKeeper 3.9 does.

use std::time::{Duration, SystemTime};

use zookernel::CreateMode::{Container, Ephemeral, EphemeralSequential, Persistent, PersistentSequential, Ttl};
use zookernel::{Acl, CreateMode, Error, Kernel, KernelOptions, Op, Perms, ReadOp, Result, Stat, Version};

use crate::support::{ANY, MS, heard, plant, refusal, start};

const PASS: Duration = Duration::from_secs(60);

#[test]
fn a_new_tree_has_zookeepers_four_nodes_and_their_odd_versions() -> Result<()> {
    let (_, [session]) = start();
    for (path, cversion, aversion) in
        [("/", -1, 0), ("/zookeeper", -2, 0), ("/zookeeper/quota", 0, 0), ("/zookeeper/config", 0, -1)]
    {
        let (data, stat) = session.get(path)?;
        let num_children = -cversion as u32;
        assert_eq!(stat, Stat { cversion, num_children, aversion: Version(aversion), ..Stat::default() });
        assert!(data.is_empty() && !data.is_null());
        assert_eq!(session.delete(path, ANY), Err(Error::Reserved { path: path.into() }));
    }
    assert_eq!(session.descendant_count("/")?, 3);
    assert!(matches!(session.set("/zookeeper/config", b"", ANY), Err(Error::NoAuth { .. })));
    assert_eq!(session.set("/", b"open", ANY)?.data_length, 4);
    Ok(())
}

#[test]
fn each_change_moves_only_its_own_fields_of_a_stat() -> Result<()> {
    let (kernel, [session]) = start();
    let born = session.create("/a", b"one", Persistent)?.stat;
    let (ctime, mtime) = (born.ctime, born.ctime);
    assert_eq!(born, Stat { czxid: 2, mzxid: 2, pzxid: 2, ctime, mtime, data_length: 3, ..Stat::default() });

    kernel.advance(7 * MS)?;
    let set = session.set("/a", b"one", Version(0))?;
    assert_eq!(set, Stat { mzxid: 3, mtime: mtime + 7, version: Version(1), ..born });
    let guarded = session.set_acl("/a", &[Acl::world(Perms::ALL - Perms::WRITE)], Version(0))?;
    assert_eq!(guarded, Stat { aversion: Version(1), ..set });

    plant(&session, &["/a/b"]);
    assert_eq!(session.exists("/a")?, Some(Stat { pzxid: 5, cversion: 1, num_children: 1, ..guarded }));
    session.delete("/a/b", ANY)?;
    assert_eq!(session.exists("/a")?, Some(Stat { pzxid: 6, cversion: 2, ..guarded }));
    Ok(())
}

#[test]
fn a_stamp_lies_between_the_times_of_day_read_before_and_after_it() -> Result<()> {
    let now_ms = || SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap().as_millis() as i64;
    let (session, first_ms) = (Kernel::new().connect()?, now_ms());
    while now_ms() < first_ms + 100 {
        let (before, stamp, after) = (now_ms(), session.set("/", b"", ANY)?.mtime, now_ms());
        assert!((before..=after).contains(&stamp), "{stamp} is outside {before}..={after}");
    }
    Ok(())
}

#[test]
fn the_suffix_counts_children_ever_created_and_failures_use_none() -> Result<()> {
    let (_, [session]) = start();
    plant(&session, &["/q", "/q/a", "/q/b"]);
    session.delete("/q/a", ANY)?;
    session.create("/q/b", b"", Persistent).unwrap_err();
    session.multi(&[Op::create("/q/n", b"", PersistentSequential), Op::check("/no", ANY)]).unwrap_err();
    assert_eq!(session.get("/q")?.1.cversion, 3);
    assert_eq!(session.create("/q/n", b"", PersistentSequential)?.path, "/q/n0000000002");
    assert_eq!(session.create("/q/", b"", EphemeralSequential)?.path, "/q/0000000003");
    assert_eq!(session.create("/q/.", b"", CreateMode::TtlSequential(MS))?.path, "/q/.0000000004");
    Ok(())
}

#[test]
fn a_taken_sequential_name_fails_until_another_child_is_created() -> Result<()> {
    let (_, [session]) = start();
    plant(&session, &["/q", "/q/n0000000001"]);
    for _ in 0..2 {
        assert!(matches!(session.create("/q/n", b"", PersistentSequential), Err(Error::NodeExists { .. })));
    }
    plant(&session, &["/q/other"]);
    assert_eq!(session.create("/q/n", b"", PersistentSequential)?.path.sequence(), Some(2));
    Ok(())
}

#[test]
fn an_exhausted_counter_says_so_and_never_repeats_a_number() -> Result<()> {
    let (kernel, [session]) = start();
    plant(&session, &["/q"]);
    kernel.skip_sequence("/q", i32::MAX as u32 - 1)?;
    let next = || Op::create("/q/n", b"", PersistentSequential);
    assert!(matches!(session.multi(&[next(), next()]).unwrap_err().cause(), Error::SequenceExhausted { .. }));
    assert_eq!(session.create("/q/n", b"", PersistentSequential)?.path, "/q/n2147483646");
    plant(&session, &["/q/plain"]);
    let refused = refusal(session.create("/q/n", b"", PersistentSequential));
    assert_eq!(refused, "cannot create /q/n: its parent's sequence counter is exhausted");
    Ok(())
}

#[test]
fn every_write_takes_one_zxid_even_if_it_fails_and_no_read_takes_any() -> Result<()> {
    let (kernel, [session]) = start();
    session.delete("/no", ANY).unwrap_err();
    assert!(session.multi(&[])?.is_empty());
    session.multi(&[Op::check("/", ANY)])?;
    session.get("/")?;
    session.sync("/")?;
    session.watcher().exists("/no")?;
    session.multi_read(&[ReadOp::get("/"), ReadOp::children("/no")])?;
    let counters = kernel.counters();
    assert_eq!((counters.zxid, counters.writes, counters.reads), (4, 3, 4));
    Ok(())
}

#[test]
fn a_multi_shares_one_zxid_and_reports_each_stat_as_of_its_operation() -> Result<()> {
    let (_, [session]) = start();
    let results = session.multi(&[
        Op::create("/a", b"", Persistent),
        Op::set("/a", b"1", Version(0)),
        Op::create("/a/b", b"", Ephemeral),
        Op::set("/a", b"22", Version(1)),
    ])?;
    let stats = results.iter().map(|result| result.stat().unwrap());
    let seen: Vec<_> = stats.map(|stat| (stat.mzxid, stat.version.0, stat.data_length, stat.num_children)).collect();
    assert_eq!(seen, [(2, 0, 0, 0), (2, 1, 1, 0), (2, 0, 0, 0), (2, 2, 2, 1)]);
    Ok(())
}

#[test]
fn a_failed_multi_names_its_operation_and_changes_and_fires_nothing() -> Result<()> {
    let (_, [session]) = start();
    plant(&session, &["/a"]);
    let (before, watcher) = (session.get("/a")?, session.watcher());
    watcher.watch_recursive("/")?;
    let refused = refusal(session.multi(&[Op::set("/a", b"1", ANY), Op::delete("/a", Version(0))]));
    assert_eq!(refused, "operation 1 (delete) of the multi failed: /a is at version 1, expected 0");
    assert_eq!((session.get("/a")?, heard(&watcher)), (before, vec![]));
    Ok(())
}

#[test]
fn values_of_every_small_size_survive_under_paths_of_every_small_size() -> Result<()> {
    let (_, [session]) = start();
    let value: Vec<u8> = (1..=200).collect();
    for name_length in 1..140 {
        let path = format!("/{}", "p".repeat(name_length));
        assert_eq!(session.create(&path, &value[..name_length], Persistent)?.path, path);
        for length in (0..140).chain((0..140).rev()) {
            session.set(&path, &value[length % 7..][..length], ANY)?;
            assert_eq!(session.get(&path)?.0, value[length % 7..][..length]);
        }
    }
    assert_eq!(session.children("/")?.iter().filter(|name| name.bytes().all(|byte| byte == b'p')).count(), 139);
    Ok(())
}

#[test]
fn containers_go_one_level_a_pass_unless_they_never_had_a_child() -> Result<()> {
    let (kernel, [session]) = start();
    session.ensure_path("/outer/inner", Container)?;
    assert_eq!(session.create("/unused", b"", Container)?.stat.ephemeral_owner, None);
    plant(&session, &["/outer/inner/leaf"]);
    session.delete("/outer/inner/leaf", ANY)?;
    let watcher = session.watcher();
    watcher.watch_recursive("/")?;
    for (wait, expected) in [(PASS - MS, &[][..]), (MS, &["Deleted /outer/inner"]), (PASS, &["Deleted /outer"])] {
        kernel.advance(wait)?;
        assert_eq!(heard(&watcher), expected);
    }
    kernel.advance(Duration::MAX)?;
    assert!(session.exists("/unused")?.is_some());
    Ok(())
}

#[test]
fn setting_data_restarts_a_time_to_live_and_a_child_only_holds_it_off() -> Result<()> {
    let (kernel, [session]) = start();
    for path in ["/idle", "/fed", "/parent"] {
        session.create(path, b"", Ttl(PASS * 3 / 2))?;
    }
    plant(&session, &["/parent/child"]);
    kernel.advance(PASS)?;
    session.set("/fed", b"", ANY)?;
    kernel.advance(PASS)?;
    assert_eq!(session.children("/")?.sorted(), ["fed", "parent", "zookeeper"]);
    session.delete("/parent/child", ANY)?;
    kernel.advance(PASS)?;
    assert_eq!(session.children("/")?.sorted(), ["zookeeper"]);
    Ok(())
}

#[test]
fn the_real_clock_reaps_without_being_asked() -> Result<()> {
    let session = Kernel::with_options(KernelOptions::new().reap_interval(MS)).connect()?;
    let watcher = session.watcher();
    watcher.watch_persistent("/brief")?;
    session.create("/brief", b"", Ttl(2 * MS))?;
    assert_eq!([watcher.recv()?.to_string(), watcher.recv()?.to_string()], ["Created /brief", "Deleted /brief"]);
    Ok(())
}

#[test]
fn a_wide_parent_lists_just_the_children_that_are_left_after_any_churn() -> Result<()> {
    let ((_, [session]), mut random) = (start(), fastrand::Rng::with_seed(1));
    plant(&session, &["/a", "/b"]);
    let mut paths = std::collections::BTreeSet::new();
    for step in 0..6_000 {
        // Two parents take each other's freed slots, and fill and drain in waves.
        let parent = ["/a", "/b"][random.usize(..2)];
        let path = format!("{parent}/{}", random.usize(..80));
        if random.usize(..10) < [9, 1][step / 1_000 % 2] {
            assert_eq!(session.create(&path, b"", Persistent).is_ok(), paths.insert(path));
        } else {
            assert_eq!(session.delete(&path, ANY).is_ok(), paths.remove(&path));
        }
        let expected = Vec::from_iter(paths.iter().filter(|path| path.starts_with(parent)).map(|path| &path[3..]));
        assert_eq!(session.children(parent)?.sorted(), expected);
        assert_eq!(session.descendant_count(parent)?, expected.len());
    }
    Ok(())
}

#[test]
fn a_kernel_can_start_its_zxids_beyond_an_earlier_ones() -> Result<()> {
    let session = Kernel::with_options(KernelOptions::new().start_after(1_000)).connect()?;
    assert_eq!(session.create("/a", b"", Persistent)?.stat.czxid, 1_002);
    Ok(())
}

#[test]
fn a_large_value_that_was_read_is_not_changed_by_a_later_set_of_the_same_length() -> Result<()> {
    let (_, [session]) = start();
    session.create("/n", &[1; 1_000], Persistent)?;
    session.set("/n", &[2; 1_000], ANY)?;
    let (held, _) = session.get("/n")?;
    session.set("/n", &[3; 1_000], ANY)?;
    assert_eq!((held, session.get("/n")?.0), ([2; 1_000][..].into(), [3; 1_000][..].into()));
    Ok(())
}
