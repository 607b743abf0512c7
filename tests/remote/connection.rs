//! A session's connection under load, and when it fails.

use std::thread;
use std::time::Duration;

use zookernel::EventKind::{Created, DataChanged, Disconnected, Expired, Reconnected};
use zookernel::remote;
use zookernel::{Cancel, CreateMode, Error, Op, ReadOp, SessionState, Version};

use crate::proxy::Proxy;
use crate::zookeeper::{ZooKeeper, ZooKeeperOptions};
use crate::{PATIENCE, connect, fresh_root, next_kinds, options};

#[test]
#[ignore = "needs ZooKeeper"]
fn a_silent_network_fails_the_call_and_then_the_session_by_its_own_timer() {
    let server = ZooKeeper::shared();
    let proxy = Proxy::start(server.address());
    let session = remote::connect_with(&proxy.address().to_string(), options(Duration::from_secs(2))).unwrap();
    let watcher = session.watcher();
    proxy.silence();
    assert!(matches!(session.exists("/"), Err(Error::ConnectionLoss { .. })));
    assert!(matches!(session.exists("/"), Err(Error::SessionExpired { .. })));
    assert_eq!(next_kinds(&watcher), [Disconnected, Expired]);
    assert!(matches!(session.with_timeout(Duration::from_millis(50)).successor(), Err(Error::TimedOut)));
}

#[test]
#[ignore = "needs ZooKeeper"]
fn pings_keep_an_idle_session_on_one_connection() {
    let server = ZooKeeper::shared();
    let proxy = Proxy::start(server.address());
    let session = remote::connect_with(&proxy.address().to_string(), options(Duration::from_secs(2))).unwrap();
    assert_eq!(session.watcher().recv_timeout(session.timeout() * 3 / 2), Ok(None));
    assert_eq!((session.state(), proxy.connections()), (SessionState::Connected, 1));
}

#[test]
#[ignore = "needs ZooKeeper"]
fn a_call_waits_for_the_connection_unless_its_view_is_out_of_time_or_cancelled() {
    let server = ZooKeeper::shared();
    let proxy = Proxy::start(server.address());
    let session = connect(proxy.address(), "");
    let (watcher, cancel) = (session.watcher(), Cancel::new());
    proxy.block();
    assert_eq!(next_kinds(&watcher), [Disconnected]);
    cancel.cancel();
    let sent = proxy.requests();
    for view in
        [session.without_waiting(), session.with_timeout(Duration::from_millis(50)), session.with_cancel(&cancel)]
    {
        assert!(matches!(view.exists("/"), Err(Error::NotConnected { .. })));
    }
    assert_eq!(proxy.requests(), sent);
    thread::scope(|scope| {
        let call = scope.spawn(|| session.exists("/"));
        proxy.unblock();
        assert!(call.join().unwrap().unwrap().is_some());
    });
}

#[test]
#[ignore = "needs ZooKeeper"]
fn more_watches_than_one_request_can_list_survive_a_cut_which_is_heard_once() {
    let (server, root) = (ZooKeeper::shared(), fresh_root());
    let proxy = Proxy::start(server.address());
    let (session, writer) = (connect(proxy.address(), &root), connect(server.address(), &root));
    let (watcher, paths) = (session.watcher(), Vec::from_iter((0..300).map(|index| format!("/{index:04000}"))));
    paths.iter().for_each(|path| assert_eq!(watcher.exists(path), Ok(None)));
    watcher.watch_persistent("/").unwrap();

    proxy.block();
    paths[..150].iter().for_each(|path| drop(writer.create(path, b"", CreateMode::Ephemeral).unwrap()));
    proxy.unblock();
    assert_eq!(next_kinds(&watcher), [Disconnected, Reconnected]);
    assert_eq!(next_kinds(&watcher), [Created; 150]);
    writer.set("/", b"", Version::ANY).unwrap();
    writer.create(&paths[299], b"", CreateMode::Ephemeral).unwrap();
    assert_eq!(next_kinds(&watcher), [DataChanged, Created]);
}

#[test]
#[ignore = "needs ZooKeeper"]
fn threads_that_share_a_session_each_get_their_own_large_replies() {
    let server = ZooKeeper::shared();
    let session = connect(server.address(), &fresh_root());
    thread::scope(|scope| {
        for id in 0..8_u8 {
            let session = &session;
            scope.spawn(move || {
                let (path, data) = (format!("/{id}"), vec![id; 1_000_000 >> id]);
                for _ in 0..10 {
                    session.create(&path, &data, CreateMode::Ephemeral).unwrap();
                    assert!(session.get(&path).unwrap().0 == data);
                    assert_eq!(session.multi_read(&vec![ReadOp::get(&path); 3]).unwrap().len(), 3);
                    session.delete(&path, Version::ANY).unwrap();
                }
            });
        }
    });
}

#[test]
#[ignore = "needs ZooKeeper"]
fn the_largest_request_that_is_let_through_is_one_that_the_server_takes() {
    let server = ZooKeeper::shared();
    let session = connect(server.address(), &fresh_root());
    let set = |bytes| session.multi(&[Op::set("/", vec![0; bytes], Version::ANY)]);
    let Err(Error::TooLarge { bytes, limit, .. }) = set(1_048_530) else { panic!("that is over the limit") };
    assert!(set(1_048_530 - (bytes - limit)).is_ok());
}

#[test]
#[ignore = "needs ZooKeeper"]
fn a_session_outlives_its_servers_restart_and_says_what_that_server_lacks() {
    let mut server = ZooKeeperOptions::new().setting("extendedTypesEnabled", false).start();
    let session = remote::connect_with(&server.address().to_string(), options(2 * PATIENCE)).unwrap();
    let refusal = session.create("/ttl", b"", CreateMode::Ttl(PATIENCE)).unwrap_err();
    assert!(refusal.to_string().contains("extendedTypesEnabled"), "{refusal}");
    session.create("/mine", b"", CreateMode::Ephemeral).unwrap();
    let watcher = session.watcher();
    watcher.get("/mine").unwrap();

    server.kill();
    assert!(matches!(session.successor(), Err(Error::Unreachable { .. })));
    server.restart();
    assert_eq!(next_kinds(&watcher), [Disconnected, Reconnected]);
    session.set("/mine", b"", Version::ANY).unwrap();
    assert_eq!(next_kinds(&watcher), [DataChanged]);
}
