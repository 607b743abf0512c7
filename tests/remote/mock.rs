//! Servers that misbehave. None of these tests needs ZooKeeper.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use zookernel::remote::{self, RemoteOptions, Sasl};
use zookernel::{CreateMode, Error, EventKind, Session, SessionOptions, SessionState};

use crate::{next_kinds, options};

const BRIEF: Duration = Duration::from_millis(600);
const SYNC: i32 = 9;
const PING: i32 = 11;

/// Gives each connection in turn to `serve`, and keeps it open afterwards.
fn listen(mut serve: impl FnMut(&mut TcpStream) -> Option<()> + Send + 'static) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        listener.incoming().flatten().map(|mut stream| (serve(&mut stream), stream)).collect::<Vec<_>>()
    });
    address
}

fn receive(stream: &mut TcpStream) -> Option<Vec<u8>> {
    let mut length = [0; 4];
    stream.read_exact(&mut length).ok()?;
    let mut frame = vec![0; u32::from_be_bytes(length) as usize];
    stream.read_exact(&mut frame).ok().map(|()| frame)
}

fn send(stream: &mut TcpStream, parts: &[&[u8]]) -> Option<()> {
    let frame = parts.concat();
    stream.write_all(&[&(frame.len() as u32).to_be_bytes()[..], &frame].concat()).ok()
}

/// Grants the session that is asked for and answers syncs and pings. `answer` turns other requests into frames.
fn serve(timeout: Duration, mut answer: impl FnMut(&[u8]) -> Option<Vec<u8>> + Send + 'static) -> SocketAddr {
    listen(move |stream| {
        receive(stream)?;
        let timeout = (timeout.as_millis() as i32).to_be_bytes();
        send(stream, &[&[0; 4], &timeout, &7_u64.to_be_bytes(), &16_i32.to_be_bytes(), &[0; 17]])?;
        loop {
            let request = receive(stream)?;
            let is_upkeep = [SYNC, PING].iter().any(|opcode| request[4..8] == opcode.to_be_bytes());
            if let Some(reply) = if is_upkeep { Some(reply(&request, 0, &[])) } else { answer(&request) } {
                send(stream, &[&reply])?;
            }
        }
    })
}

fn reply(request: &[u8], code: i32, body: &[u8]) -> Vec<u8> {
    [&request[..4], &[0; 8], &code.to_be_bytes(), body].concat()
}

fn connect(server: SocketAddr) -> Session {
    remote::connect_with(&server.to_string(), options(crate::PATIENCE)).unwrap()
}

fn failure(servers: &str, connection_timeout: Duration) -> String {
    let options = RemoteOptions::from(SessionOptions::new().digest("ann", "hunter2"));
    let options = options.sasl(Sasl::digest_md5("ann", "hunter2")).connection_timeout(connection_timeout);
    assert!(!format!("{options:?}").contains("hunter2"));
    let error = remote::connect_with(servers, options).unwrap_err();
    assert!(matches!(error, Error::Unreachable { .. }) && !format!("{error:?}").contains("hunter2"), "{error:?}");
    error.to_string()
}

#[test]
fn servers_that_refuse_are_each_named_without_waiting_out_the_timeout() {
    let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [first, second] = listeners.map(|listener| listener.local_addr().unwrap());
    let message = failure(&format!("{first}, {second}"), Duration::MAX);
    assert!([first, second].iter().all(|at| message.contains(&format!("{at}: Connection refused"))), "{message}");
}

#[test]
fn a_server_that_is_silent_hangs_up_or_speaks_another_protocol_is_explained() {
    let silent = listen(|_| None);
    let curt = listen(|stream| receive(stream).and_then(|_| stream.shutdown(std::net::Shutdown::Both).ok()));
    let web = listen(|stream| stream.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").ok());
    for (server, cause) in [(silent, "did not answer"), (curt, "hung up"), (web, "not in ZooKeeper's protocol")] {
        let message = failure(&server.to_string(), 2 * BRIEF);
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn bad_options_are_refused_before_anything_is_sent() {
    let server = listen(|_| None).to_string();
    let zero = Duration::ZERO;
    for options in [RemoteOptions::new().connection_timeout(zero), SessionOptions::new().timeout(zero).into()] {
        assert!(matches!(remote::connect_with(&server, options), Err(Error::Misuse { .. })));
    }
}

#[test]
fn a_server_that_answers_only_pings_does_not_hold_a_call_for_ever() {
    let server = serve(2 * BRIEF, |request| (request[4..8] == (-11_i32).to_be_bytes()).then(|| reply(request, 0, &[])));
    assert!(matches!(connect(server).get("/a"), Err(Error::ConnectionLoss { .. })));
}

#[test]
fn closing_is_bounded_when_the_server_never_confirms_it() {
    let (told, closes) = mpsc::channel();
    let server = serve(Duration::from_secs(86_400), move |request| told.send(request[4..8].to_vec()).ok().and(None));
    let session =
        remote::connect_with(&server.to_string(), RemoteOptions::new().connection_timeout(2 * BRIEF)).unwrap();
    let weak = session.weak();
    drop(session);
    assert_eq!((closes.recv().unwrap(), weak.state()), ((-11_i32).to_be_bytes().into(), SessionState::Closed));
}

#[test]
fn a_reply_that_makes_no_sense_is_an_error_and_the_session_carries_on() {
    let mut turn = 0;
    let session = connect(serve(crate::PATIENCE, move |request| {
        turn += 1;
        Some(match turn {
            1 => reply(request, 0, &[0, 0, 0, 9, b'x']),
            2 => reply(request, 0, &[&[0, 0, 0, 2][..], b"/z", &[0; 68]].concat()),
            3 => reply(request, -999, &[]),
            4 => reply(&[9; 4], 0, &[]),
            _ => reply(request, -101, &[]),
        })
    }));
    let (app, watcher) = (session.chroot("/app").unwrap(), session.watcher());
    assert!(app.get("/a").unwrap_err().to_string().contains("malformed"));
    assert!(app.create("/a", b"", CreateMode::Persistent).unwrap_err().to_string().contains("malformed"));
    assert!(app.get("/a").unwrap_err().to_string().contains("error -999"));
    assert!(matches!(app.get("/a"), Err(Error::ConnectionLoss { .. })));
    assert_eq!(next_kinds(&watcher), [EventKind::Disconnected, EventKind::Reconnected]);
    assert_eq!(app.exists("/a"), Ok(None));
}

/// The thread that reads replies makes its own requests in the same way. A server stops reading while its replies go
/// unread, so if that thread waited to write, neither would go on.
#[test]
fn upkeep_never_waits_for_a_server_that_has_stopped_reading() {
    const REMOVE_WATCHES: i32 = 18;
    const NO_NODE: i32 = -101;
    let ((resume, resumed), (count, removals)) = (mpsc::channel::<()>(), mpsc::channel());
    let session = connect(serve(Duration::from_secs(6), move |request| {
        if request[4..8] == REMOVE_WATCHES.to_be_bytes() {
            resumed.recv().unwrap_err();
            count.send(()).ok()?;
        }
        Some(reply(request, NO_NODE, &[]))
    }));
    let watcher = session.watcher();
    // Their removals are more than the socket holds.
    (0..400).for_each(|index| assert_eq!(watcher.exists(&format!("/{index:060000}")), Ok(None)));
    drop(watcher);
    drop(resume);
    assert_eq!(session.exists("/"), Ok(None));
    assert_eq!(removals.try_iter().count(), 400);
}
