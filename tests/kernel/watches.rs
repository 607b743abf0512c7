//! What each kind of watch hears, and a watcher's queue.

use zookernel::CreateMode::Persistent;
use zookernel::{Error, EventKind, Kernel, KernelOptions, Limits, Op, Result, WatchKind};

use crate::support::{ANY, heard, plant, start};

#[test]
fn each_kind_of_watch_hears_its_row_of_zookeepers_table() -> Result<()> {
    let changes = [
        Op::create("/p", b"", Persistent),
        Op::set("/p", b"", ANY),
        Op::create("/p/c", b"", Persistent),
        Op::set("/p/c", b"", ANY),
        Op::delete("/p/c", ANY),
        Op::delete("/p", ANY),
    ];
    let (made, set, gone, children) = ("Created /p", "DataChanged /p", "Deleted /p", "ChildrenChanged /p");
    let table = [
        ("exists", [made, set, "", "", "", gone]),
        ("get", ["", set, "", "", "", gone]),
        ("children", ["", "", children, "", children, gone]),
        ("persistent", [made, set, children, "", children, gone]),
        ("recursive", [made, set, "Created /p/c", "DataChanged /p/c", "Deleted /p/c", gone]),
    ];
    for (watch, row) in table {
        let (_, [session]) = start();
        for (change, expected) in changes.iter().zip(row) {
            let watcher = session.watcher();
            let _fails_without_the_node = match watch {
                "exists" => watcher.exists("/p").err(),
                "get" => watcher.get("/p").err(),
                "children" => watcher.children("/p").err(),
                "persistent" => watcher.watch_persistent("/p").err(),
                _ => watcher.watch_recursive("/p").err(),
            };
            session.multi(std::slice::from_ref(change))?;
            assert_eq!(heard(&watcher).join(", "), expected, "{watch} and {change:?}");
        }
    }
    Ok(())
}

#[test]
fn a_change_is_heard_once_however_many_watches_match_and_the_node_comes_before_its_parent() -> Result<()> {
    let (kernel, [session]) = start();
    plant(&session, &["/a", "/a/b"]);
    let watcher = session.watcher();
    for path in ["/", "/a", "/a/b", "/a/b"] {
        watcher.get(path)?;
        watcher.children(path)?;
        watcher.watch_persistent(path)?;
        watcher.watch_recursive(path)?;
    }
    assert_eq!(kernel.counters().watches, 12);
    session.delete("/a/b", ANY)?;
    assert_eq!(heard(&watcher), ["Deleted /a/b", "ChildrenChanged /a"]);
    assert_eq!(kernel.counters().watches, 9);
    Ok(())
}

#[test]
fn a_multi_fires_operation_by_operation_with_its_zxid() -> Result<()> {
    let (_, [session]) = start();
    let (once, always) = (session.watcher(), session.watcher());
    once.get("/")?;
    always.watch_persistent("/")?;
    session.multi(&[Op::set("/", b"1", ANY), Op::set("/", b"2", ANY)])?;
    assert_eq!(heard(&once), ["DataChanged /"]);
    assert_eq!([always.recv()?.zxid, always.recv()?.zxid], [Some(2); 2]);
    Ok(())
}

#[test]
fn removal_takes_only_this_watchers_watch_of_that_kind_at_that_path() -> Result<()> {
    let (kernel, [session]) = start();
    let (mine, theirs) = (session.watcher(), session.watcher());
    theirs.exists("/a")?;
    mine.watch_recursive("/")?;
    assert_eq!(mine.unwatch_all("/a"), Err(Error::NoWatch { path: "/a".into() }));
    assert_eq!(mine.unwatch("/", WatchKind::Persistent), Err(Error::NoWatch { path: "/".into() }));
    mine.unwatch("/", WatchKind::Recursive)?;
    plant(&session, &["/a"]);
    assert_eq!((heard(&mine).len(), heard(&theirs).len()), (0, 1));

    mine.watch_persistent("/a")?;
    drop(mine);
    assert_eq!((kernel.counters().watchers, kernel.counters().watches), (1, 0));
    Ok(())
}

#[test]
fn a_slow_reader_is_told_of_each_gap_and_always_hears_the_end() -> Result<()> {
    for uses_receiver in [false, true] {
        let limits = Limits::new().watcher_backlog(2);
        let session = Kernel::with_options(KernelOptions::new().limits(limits)).connect()?;
        let watcher = session.watcher();
        let _receiver = uses_receiver.then(|| watcher.receiver());
        watcher.watch_recursive("/")?;
        plant(&session, &["/a", "/b", "/c", "/d"]);
        assert_eq!(heard(&watcher), ["Created /a", "Created /b", "Overflow"]);
        plant(&session, &["/e", "/f", "/g"]);
        session.close();
        assert_eq!(heard(&watcher), ["Created /e", "Created /f", "Overflow", "Closed"]);
        assert_eq!(watcher.recv(), Err(Error::SessionClosed { session: session.id() }));
    }
    Ok(())
}

#[test]
fn a_receiver_gets_earlier_and_later_events_and_then_the_end() -> Result<()> {
    let (kernel, [session]) = start();
    let watcher = session.watcher();
    watcher.watch_persistent("/a")?;
    plant(&session, &["/a"]);
    let receiver = watcher.receiver()?;
    let listener = std::thread::spawn(move || receiver.iter().map(|event| event.kind).collect::<Vec<_>>());
    session.delete("/a", ANY)?;
    kernel.expire(session.id())?;
    assert_eq!(listener.join().unwrap(), [EventKind::Created, EventKind::Deleted, EventKind::Expired]);

    let orphan = kernel.connect()?.watcher().receiver()?;
    assert!(orphan.recv().is_err());
    Ok(())
}
