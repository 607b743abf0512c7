//! What people, terminals and browsers send.

use crate::{Fixture, raw};

const CREATE: &str = "invoke kernel.create(\"/driven\")\n";

#[test]
fn a_command_means_the_same_however_it_is_typed() {
    let fixture = Fixture::new();
    let typings: [&[u8]; 10] = [
        b"ls registry\n",
        b"  LS \t Registry  \r\n",
        b"ls registry\r\0",
        b"ls registry\r",
        "\u{feff}ls\u{a0}registry\n".as_bytes(),
        b"\xff\xfd\x03\xff\xfb\x18\xff\xfa\x1f\0\x50\0\xff\xff\n\xff\xf0ls registry\r\n",
        b"ls reg\xff\xf1istry\n",
        b"\x08lx\x08s registry\n",
        "ls é\x7fregistry\n".as_bytes(),
        b"ls /registry\n",
    ];
    for typed in typings {
        let mut operator = fixture.operator();
        typed.iter().for_each(|&byte| operator.send([byte]));
        assert_eq!(operator.finish(), "services\r\nproviders\r\nconsumers\r\ndubbo>", "{}", typed.escape_ascii());
    }
    let mut operator = fixture.operator();
    for call in ["kernel.descendant_count(\"/\")", " Kernel . descendantCount ( \"/\" ) ; ", "DESCENDANT_COUNT(\"/\")"]
    {
        assert_eq!(operator.invoke(call), 3, "{call}");
    }
}

#[test]
fn a_mistake_gets_the_usage_line() {
    let fixture = Fixture::new();
    let mut operator = fixture.operator();
    for (line, explanation) in [
        ("ls -x", ""),
        ("ls a b", ""),
        ("cd", ""),
        ("pwd now", ""),
        ("ps x", "Illegal port x, must be integer."),
        ("trace", ""),
        ("trace kernel get 0", "Illegal times 0"),
        ("count kernel get extra words", ""),
        ("status kernel", ""),
        ("log loud", "Illegal level loud"),
        ("clear 99999999999", "Illegal lines 99999999999"),
        ("help a b", ""),
        ("invoke kernel.get", "Invalid parameters, format: service.method(args)"),
        ("invoke kernel.get(/a)", "Invalid json argument, cause: "),
        ("invoke kernel.get(1)", "Invalid arguments for Node get(string path): invalid type: integer `1`"),
        ("invoke kernel.get(\"/\", 2)", "Too many arguments for Node get(string path)"),
        (&format!("invoke kernel.get({})", "[".repeat(50_000)), "Invalid json argument, cause: recursion limit"),
    ] {
        let (answer, usage) = (operator.ask(line), format!("Usage: {}", line.split(' ').next().unwrap()));
        assert!(
            answer.starts_with(explanation) && answer.lines().last().unwrap().starts_with(&usage),
            "{line}: {answer}"
        );
    }
    assert_eq!(operator.ask(""), "");
    assert_eq!(operator.ask("\x1b[A"), "Unsupported command: \\u001b[A");
}

#[test]
fn an_http_request_is_hung_up_on_before_any_of_it_runs() {
    let fixture = Fixture::new();
    let long_url = format!("POST /{} HTTP/1.1\r\n", "a".repeat(100_000));
    let starts = [
        "POST / HTTP/1.1\r\nHost: x\r\n\r\n",
        "POST /a(b) HTTP/1.0\n\n",
        "status / http/1.1\n",
        "OPTIONS * HTTP/1.1\r\n",
        "POST http://x/ HTTP/1.1\r\n",
        "CONNECT x:1 HTTP/1.1\r\n",
        "Host: x\n",
        &long_url,
    ];
    // TLS, and STUN over TCP, which a page can also make a browser send.
    for start in starts.into_iter().chain(["\x16\x03\x01\n", "\0\x01\n"]) {
        let mut browser = fixture.operator();
        browser.send(format!("{start}{CREATE}"));
        assert!(!browser.finish().contains("dubbo>"));
        assert_eq!(fixture.local.exists("/driven").unwrap(), None);
    }
    let mut operator = fixture.operator();
    assert_eq!(operator.invoke(r#"create("/driven", "GET / HTTP/1.1 --no-prompt HTTP/2")"#), "/driven");
    assert_eq!(fixture.local.get("/driven").unwrap().0, "GET / HTTP/1.1 --no-prompt HTTP/2");
}

#[test]
fn a_command_that_only_mentions_http_is_run() {
    let echo = |text: &str| Ok::<_, String>(text.to_owned());
    let fixture = Fixture::with(zookernel::console::ConsoleOptions::new().command("echo", "text", "Say it.", echo));
    let mut operator = fixture.operator();
    for call in [r#"kernel.exists("/a http/1");"#, r#"exists("/a:b HTTP/1.1") ;"#, r#"exists("/a:b HTTP/1.1");"#] {
        assert!(operator.invoke(call).is_null(), "{call}");
    }
    for text in ["HTTP/1.1", "we speak HTTP/2", "/a http/docs"] {
        assert_eq!(operator.ask(&format!("echo {text}")), text);
    }
}

#[test]
fn an_interrupt_closes_the_connection_and_drops_the_unfinished_line() {
    let fixture = Fixture::new();
    for interrupt in [&b"\x03"[..], b"\x04", b"\xff\xf4\xff\xfd\x06"] {
        let mut operator = fixture.operator();
        operator.send([CREATE.trim_end().as_bytes(), interrupt, b"\n"].concat());
        assert_eq!(operator.rest(), "");
    }
    assert_eq!(fixture.local.exists("/driven").unwrap(), None);
}

#[test]
fn lines_and_connections_are_bounded() {
    let fixture = Fixture::new();
    let mut operators: Vec<_> = (0..64).map(|_| fixture.operator()).collect();
    assert_eq!(fixture.operator().rest(), "The console has 64 connections already.\r\n");

    let mut wordy = operators.pop().unwrap();
    assert_eq!(wordy.ask(&format!("{:65533}pwd", "")), "/");
    wordy.send([b' '; 65_537]);
    assert_eq!(wordy.finish(), "A line may have at most 65536 bytes.\r\n");
    raw::eventually(|| fixture.operator().finish().is_empty());
}
