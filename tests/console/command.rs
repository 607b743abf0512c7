//! `zookernel serve --console`, with real telnet, nc and kazoo.

use std::io::{Read, Write};
use std::process::{Command, Stdio};

use crate::serve::Serve;
use crate::{Operator, raw};

fn serve(flags: &[&str]) -> (Serve, std::net::SocketAddr) {
    let mut serve = Serve::start(&[&["--console", "127.0.0.1:0"], flags].concat());
    let console = serve.announced("console on ");
    (serve, console)
}

#[test]
fn it_is_read_only_on_the_real_clock_unless_flags_say_otherwise() {
    for (flags, answer) in [
        (&[][..], "Refused: faults.advance changes state"),
        (&["--console-write"], "Failed to invoke method advance, cause: the clock is real: start with --manual-clock"),
        (&["--console-write", "--manual-clock"], "5\nelapsed: "),
    ] {
        let (serve, console) = serve(flags);
        let mut operator = Operator::dial(console);
        assert!(operator.ask("invoke advance(5)").starts_with(answer), "{flags:?}");
        assert!(serve.stop("TERM").0.success());
    }
}

#[test]
fn log_changes_what_the_command_writes_to_standard_error() {
    let (serve, console) = serve(&["--console-write"]);
    let (mut operator, unlogged) = (Operator::dial(console), raw::Client::open(serve.address));
    operator.ask("log debug");
    let logged = raw::Client::open(serve.address);
    let (shown, (_, _, written)) = (operator.ask("log"), serve.stop("TERM"));
    for text in [shown, written] {
        let granted = |client: &raw::Client| text.contains(&format!("has the session {}", client.id()));
        assert!(granted(&logged) && !granted(&unlogged), "{text}");
    }
}

#[test]
#[ignore = "needs nc"]
fn nc_is_a_health_probe() {
    let (_serve, console) = serve(&[]);
    let probe = format!("echo status | nc -N 127.0.0.1 {}", console.port());
    assert_eq!(Command::new("sh").args(["-c", &probe]).output().unwrap().stdout, b"OK\r\ndubbo>");
}

#[test]
#[ignore = "needs telnet"]
fn a_telnet_session_works_with_negotiation_on() {
    let (_serve, console) = serve(&[]);
    // A minus sign before the port makes telnet negotiate, as it does on port 23.
    let mut telnet = Command::new("telnet");
    telnet.args(["--", "127.0.0.1", &format!("-{}", console.port())]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut process = telnet.spawn().unwrap();
    let (mut keyboard, mut screen) = (process.stdin.take().unwrap(), String::new());
    keyboard.write_all(b"cd kernel\ninvoke children(\"/\")\nexit\n").unwrap();
    process.stdout.take().unwrap().read_to_string(&mut screen).unwrap();
    process.wait().unwrap();
    assert!(screen.contains("Used the kernel as default.") && screen.contains("dubbo>[\"zookeeper\"]"), "{screen}");
}

#[test]
#[ignore = "needs Debian's python3-kazoo"]
fn the_kazoo_example_loses_a_reply_and_expires_its_own_session() {
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/kazoo_faults.py");
    let output = Command::new("/usr/bin/python3").args([example, crate::serve::PROGRAM]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert!(String::from_utf8_lossy(&output.stdout).ends_with("the session expired, and its ephemeral is gone\n"));
}
