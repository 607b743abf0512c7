//! Careless clients harm only themselves.

use zookernel::server::ServerOptions;
use zookernel::{CreateMode, Kernel, KernelOptions, Limits, Version};

use crate::Fixture;
use crate::raw::*;

#[test]
fn bad_lengths_and_other_protocols_are_hung_up_on_before_or_after_a_handshake() {
    let fixture = Fixture::new();
    let mut good = fixture.client();
    let http = b"POST / HTTP/1.1\r\nHost: localhost\r\n\r\n";
    for bytes in [&[0xff; 4][..], &i32::MAX.to_be_bytes(), &[0; 4], &[0, 0, 0, 3, 1, 2, 3], http, b"\x16\x03\x01\x02\0"]
    {
        for mut client in [Client::dial(fixture.server.address()), fixture.client()] {
            client.write(bytes);
            client.assert_closed();
            good.call(ping());
        }
    }
}

#[test]
fn a_request_cut_short_at_any_byte_does_nothing() {
    let fixture = Fixture::new();
    let request = create("/never").with_xid(1);
    for length in 0..request.len() {
        let mut client = fixture.client();
        client.write(&request[..length]);
        client.hang_up();
    }
    assert_eq!(fixture.kernel.counters().writes, 0);
}

#[test]
fn mangled_requests_never_stop_the_server() {
    let fixture = Fixture::new();
    let samples = [
        create_as(21, "/a", 6).long(5),
        multi(14, &[create("/b"), set("/b", "x"), op(13).text("/b").int(1), op(2).text("/b").int(-1)]),
        multi(22, &[get("/", false), op(8).text("/").raw(&[0])]),
        op(105).long(0).int(1).text("/a").int(1).text("/b").int(1).text("/").int(0).int(1).text("/"),
        op(7).text("/zookeeper").acl("ip", "127.0.0.1/8").int(-1),
        login("ann:secret"),
    ];
    let (mut random, mut client, mut answered) = (fastrand::Rng::with_seed(5), fixture.client(), 0);
    for _ in 0..3_000 {
        let mut request = random.choice(&samples).unwrap().clone();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..request.0.len());
            request.0[at] = random.choice([0, 1, 0x7f, 0xff, b'/', at as u8]).unwrap();
        }
        match client.try_call(request).and_then(|_| client.try_call(ping())) {
            Some(_) => answered += 1,
            None => client = fixture.client(),
        }
    }
    assert!(answered > 2_000, "{answered}");
}

#[test]
fn thousands_of_dropped_connections_leave_nothing_behind() {
    let fixture = Fixture::new();
    for number in 0..2_000 {
        let mut client = if number % 2 == 0 { Client::dial(fixture.server.address()) } else { fixture.client() };
        // Closing with a reply unread resets the connection.
        client.send(&[add_watch("/", true)]);
    }
    eventually(|| fixture.server.connections().is_empty());
    fixture.kernel.advance(TIMEOUT).unwrap();
    let counters = fixture.kernel.counters();
    assert_eq!((counters.sessions, counters.watchers, counters.watches), (1, 0, 0));
}

#[test]
fn at_the_connection_limit_idlers_make_way_and_sessions_do_not() {
    let server = ServerOptions::new().max_connections(3).start(&Kernel::new()).unwrap();
    let mut idler = Client::dial(server.address());
    let mut clients = [(); 3].map(|()| Client::open(server.address()));
    idler.assert_closed();
    assert!(Client::present(server.address(), Ticket::NEW).is_none());
    clients.iter_mut().for_each(|client| drop(client.call(ping())));
}

#[test]
fn a_client_that_never_reads_is_not_served_until_it_does() {
    let fixture = Fixture::new();
    let (mut hoarder, mut good) = (fixture.client(), fixture.client());
    good.call(set("/", vec![7; 1_000_000]));
    hoarder.send(&vec![get("/", false); 200]);
    (0..300).for_each(|_| drop(good.call(ping())));
    let served = fixture.kernel.counters().reads;
    assert!(served < 50, "only what the sockets hold, not {served}");
    assert!((1..=200).all(|xid| hoarder.receive().is_some_and(|reply| reply.xid == xid && reply.code == 0)));
}

#[test]
fn when_the_buffers_are_full_the_greediest_connection_is_closed() {
    let server = ServerOptions::new().buffer_bytes(4 << 20).start(&Kernel::new()).unwrap();
    let (mut good, mut greedy) = (Client::open(server.address()), Client::open(server.address()));
    good.call(set("/", vec![7; 1_000_000]));
    greedy.send(&[multi(22, &vec![get("/", false); 30])]);
    eventually(|| server.connections().len() == 1);
    greedy.assert_closed();
    good.call(get("/", false));
}

#[test]
fn clients_that_read_their_replies_never_fill_the_buffers() {
    let server = ServerOptions::new().buffer_bytes(64 << 10).start(&Kernel::new()).unwrap();
    let mut clients = Vec::from_iter((0..40).map(|_| Client::open(server.address())));
    clients[0].call(set("/", vec![7; 12_000]));
    for _ in 0..3 {
        clients.iter_mut().for_each(|client| drop(client.call(get("/", false))));
        // The next connection takes the place of one that kept a buffer.
        clients.pop().unwrap().hang_up();
        clients.push(Client::open(server.address()));
    }
    assert_eq!(server.connections().len(), 40);
}

#[test]
fn a_watcher_that_falls_too_far_behind_is_closed_and_never_sees_a_gap() {
    let limits = Limits::new().watcher_backlog(100);
    let fixture = Fixture::on(Kernel::with_options(KernelOptions::new().manual_clock(true).limits(limits)));
    let path = format!("/{}", "x".repeat(20_000));
    let first = fixture.local.create(&path, b"", CreateMode::Persistent).unwrap().stat.czxid as i64 + 2;
    let mut slow = fixture.client();
    slow.call(add_watch(&path, false));
    eventually(|| {
        (0..20).for_each(|_| drop(fixture.local.set(&path, b"", Version::ANY)));
        fixture.server.connections().is_empty()
    });
    let zxids: Vec<i64> = std::iter::from_fn(|| slow.receive()).map(|event| event.zxid).collect();
    assert!(!zxids.is_empty() && zxids.iter().copied().eq(first..first + zxids.len() as i64));
    assert_eq!(Client::present(fixture.server.address(), slow.ticket).unwrap().ticket, slow.ticket);
}
