//! The commands that find their way about.

use zookernel::console::ConsoleOptions;

use crate::{Fixture, Operator, cells, raw};

#[test]
fn ls_cd_and_pwd_walk_the_services() {
    let fixture = Fixture::new();
    let mut operator = fixture.operator();
    let url =
        format!("registry -> telnet://{}/registry?methods=services,providers,consumers", fixture.console.address());
    assert_eq!(operator.ask("ls -l").lines().last(), Some(&url[..]));
    assert!(operator.ask("ls -l faults").starts_with("void expire(SessionId session)\n"));
    for (line, expected) in [
        ("ls", "kernel\nfaults\nregistry"),
        ("ls nothing", "No such service nothing"),
        ("ls /", r#"No such service / (for nodes, use: invoke kernel.children("/"))"#),
        ("cd nothing", "No such service nothing"),
        ("pwd", "/"),
        ("cd registry", "Used the registry as default.\nYou can cancel default service by command: cd /"),
        ("pwd", "registry"),
        ("ls", "Use default service registry.\nservices\nproviders\nconsumers"),
        ("invoke get(\"/\")", "No such method get in service registry"),
        ("cd ..", "Cancelled default service registry."),
        ("cd /", ""),
    ] {
        assert_eq!(operator.ask(line), expected, "{line}");
    }
    operator.ask("cd kernel");
    assert_eq!(fixture.operator().ask("pwd"), "/");
}

#[test]
fn ps_shows_the_real_listeners_and_connections() {
    let fixture = Fixture::new();
    let (server, console) = (fixture.server.address(), fixture.console.address());
    let (mut operator, client) = (fixture.operator(), raw::Client::open(server));
    let (theirs, own) = (client.socket.local_addr().unwrap(), operator.0.get_ref().local_addr().unwrap());
    assert_eq!(operator.ask("ps"), format!("{}\n{}", server.port(), console.port()));
    assert_eq!(operator.ask("ps -l"), format!("zookeeper://{server}\ntelnet://{console}"));
    assert_eq!(operator.ask(&format!("ps -l {}", server.port())), format!("/{theirs} -> /{server}"));
    assert_eq!(operator.ask(&format!("ps {}", console.port())), format!("/{own}"));
    assert_eq!(operator.ask("ps 1"), "No such port 1");
    client.hang_up();
    assert_eq!(operator.ask(&format!("ps {}", server.port())), "");
}

#[test]
fn status_turns_to_error_when_the_server_stops() {
    let Fixture { server, console, .. } = Fixture::new();
    let mut operator = Operator::dial(console.address());
    assert_eq!(operator.ask("status"), "OK");
    let address = server.address();
    drop(server);
    assert_eq!(operator.ask("status"), "ERROR");
    let table = operator.ask("status -l");
    assert_eq!(
        cells(&table)[2..],
        [["server", "ERROR", &format!("{address} does not answer")], ["summary", "ERROR", "server"]]
    );
}

#[test]
#[cfg(feature = "store")]
fn status_turns_to_error_when_the_store_fails() {
    let scratch = tempfile::tempdir().unwrap();
    let dir = scratch.path().join("data");
    let kernel = zookernel::Kernel::open(&dir).unwrap();
    let console = zookernel::console::Console::start(&kernel).unwrap();
    let (mut operator, session) = (Operator::dial(console.address()), kernel.connect().unwrap());
    assert_eq!(cells(&operator.ask("status -l"))[2][..2], ["store", "OK"]);

    // A snapshot starts a new log, for which there is now no directory.
    std::fs::rename(&dir, scratch.path().join("moved")).unwrap();
    drop(kernel.snapshot());
    assert!(session.set("/", b"", zookernel::Version::ANY).is_err());
    assert_eq!(operator.ask("status"), "ERROR");
    assert_eq!(cells(&operator.ask("status -l"))[2], ["store", "ERROR", &kernel.failure().unwrap().to_string()]);
}

#[test]
fn a_health_probe_gets_its_answer_after_closing_its_side_and_writes_nothing() {
    let fixture = Fixture::new();
    let zxid = fixture.kernel.counters().zxid;
    for (probe, answer) in
        [("status\n", "OK\r\ndubbo>"), ("status", "OK\r\ndubbo>"), ("status --no-prompt\n", "OK\r\n")]
    {
        let mut operator = fixture.operator();
        operator.send(probe);
        assert_eq!(operator.finish(), answer);
    }
    assert_eq!(fixture.kernel.counters().zxid, zxid);
}

#[test]
fn log_sets_the_facades_level_and_shows_the_latest_output() {
    let fixture = Fixture::new();
    let mut operator = fixture.operator();
    assert!(operator.ask("log").starts_with("This program keeps no log to show."));
    assert_eq!(operator.ask("log Error"), "CURRENT LOG LEVEL:ERROR\nCURRENT LOG APPENDER:console");
    log::set_boxed_logger(Box::new(zookernel::console::LogTail::alone())).expect("the choice is still the program's");

    let read_only = Fixture::with(ConsoleOptions::new());
    assert!(read_only.operator().ask("log off").starts_with("Refused: log off changes state"));
    assert!(read_only.operator().ask("log").starts_with("content:"));
    assert_eq!(log::max_level(), log::LevelFilter::Error);
    log::warn!("too quiet");
    (0..100).for_each(|_| log::error!("{}", "é".repeat(1_000)));
    log::error!("forged\nline \x1b[2J");
    let shown = operator.ask("log 1000000");
    assert!(shown.starts_with("content:") && shown.contains(" ERROR forged\\u000aline \\u001b[2J\n"));
    assert!(!shown.contains("too quiet") && !shown.contains('\u{fffd}') && (60_000..70_000).contains(&shown.len()));
    assert!(operator.ask("log 4").starts_with("content:[2J\nmodified:"));
}

#[test]
fn help_covers_all_twelve_commands_and_clear_and_exit_work() {
    let fixture = Fixture::new();
    let mut operator = fixture.operator();
    let help = operator.ask("help");
    let names: Vec<_> = help.lines().skip(1).filter_map(|row| row.split_whitespace().next()).collect();
    assert_eq!(names, ["ls", "ps", "cd", "pwd", "trace", "count", "invoke", "status", "log", "help", "clear", "exit"]);
    assert!(operator.ask("help LS").starts_with("Command:\n    ls [-l] [service]\nSummary:\n    "));
    assert_eq!(operator.ask("help me"), "No such command me");
    operator.send("clear 2\nclear\nexit\npwd\n");
    assert_eq!(operator.rest(), format!("\r\n\r\ndubbo>{}dubbo>", "\r\n".repeat(100)));
}

#[test]
fn commands_can_be_restricted_and_the_prompt_changed() {
    let fixture = Fixture::with(ConsoleOptions::new().only(&["status"]).prompt("$ "));
    let mut operator = fixture.operator();
    operator.send("ls\nstatus\nexit\n");
    assert_eq!(operator.rest(), "Command: ls disabled\r\n$ OK\r\n$ ");
}

#[test]
fn dropping_the_console_ends_its_connections_their_traces_and_their_sessions() {
    let Fixture { kernel, console, local, .. } = Fixture::new();
    let (mut idle, mut tracing) = (Operator::dial(console.address()), Operator::dial(console.address()));
    idle.invoke(r#"create("/mine", "", "ephemeral")"#);
    tracing.trace("kernel multi");
    tracing.0.get_ref().shutdown(std::net::Shutdown::Write).unwrap();
    drop(console);
    assert_eq!((idle.rest(), tracing.rest()), (String::new(), String::new()));
    assert_eq!((local.exists("/mine").unwrap(), kernel.counters().sessions), (None, 1));
}
