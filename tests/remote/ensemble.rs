//! Three real servers, three client processes, and everything that goes wrong between them.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Instant;
use std::{env, thread};

use zookernel::recipes::{Queue, TwoPhase};
use zookernel::{CreateMode, ReadOp, ReadResult, Session, remote};

use crate::polling::eventually;
use crate::proxy::Proxy;
use crate::worker::{self, NAMES};
use crate::zookeeper::{ZooKeeper, ZooKeeperOptions};
use crate::{PATIENCE, options, scheduler};

const GRANTS: [&str; 3] = ["lock", "election", "queue"];

#[test]
#[ignore = "needs ZooKeeper"]
fn recipes_keep_their_guarantees_as_servers_die_clients_stop_and_replies_are_lost() {
    if let (Ok(name), Ok(servers)) = (env::var("ENSEMBLE_WORKER"), env::var("ENSEMBLE_SERVERS")) {
        worker::run(name, &servers);
    }
    let mut servers = ZooKeeperOptions::new().start_ensemble(3);
    let connect_string = join(servers.iter().map(ZooKeeper::address));
    let judge = remote::connect_with(&connect_string, options(2 * PATIENCE)).unwrap();
    GRANTS.iter().for_each(|recipe| judge.ensure_path(&format!("/{recipe}-log"), CreateMode::Persistent).unwrap());
    scheduler::run_remote(&connect_string).unwrap();

    let (sender, lines) = mpsc::channel();
    let mut clients = NAMES.map(|name| Client::start(name, &servers, sender.clone()));
    let mut reports = Reports { lines, all: Vec::new() };
    reports.await_progress("Commit");

    for mode in ["leader", "follower"] {
        let victim = servers.iter_mut().find(|server| server.mode().as_deref() == Some(mode)).unwrap();
        victim.kill();
        reports.await_progress("Commit");
        victim.restart();
    }

    clients[0].order("stall");
    reports.await_all(GRANTS.map(|recipe| format!("stalled {recipe}")));
    clients[0].signal("STOP");
    reports.await_progress("Abort");
    clients[0].signal("CONT");
    clients[0].order("carry on");
    reports.await_all(GRANTS.map(|recipe| format!("refused {recipe}")));

    for turn in 0..60 {
        clients[turn % 3].lose_a_write_reply();
    }
    reports.await_progress("Commit");

    for client in &mut clients {
        client.order("drain");
        reports.await_all(["producer", "coordinator"].map(|role| format!("{} drained {role}", client.name)));
    }
    let site = TwoPhase::new(&judge, "/transactions");
    eventually(|| {
        let is_idle = |name| site.participant(name).open().unwrap().is_empty();
        Queue::new(&judge, "/queue").is_empty().unwrap() && NAMES.into_iter().all(is_idle)
    });
    drop((clients, sender));
    reports.all.extend(reports.lines.iter());

    assert_eq!(reports.about("failed").next(), None);
    check_turns(&judge, "/lock-log");
    check_turns(&judge, "/election-log");
    check_jobs(&judge, &reports);
    check_transactions(&reports);
}

/// Each holder saw every earlier write, and none wrote after a later one had.
fn check_turns(judge: &Session, log: &str) {
    let parse =
        |entry: &String| entry.split_once(' ').map(|(a, b)| (a.parse::<usize>().unwrap(), b.parse::<u64>().unwrap()));
    let (numbers, tokens): (Vec<_>, Vec<_>) = entries(judge, log).iter().filter_map(parse).unzip();
    assert_eq!(numbers, Vec::from_iter(0..numbers.len()), "{log}");
    assert!(tokens.is_sorted() && tokens[0] >> 32 < tokens[tokens.len() - 1] >> 32, "{log} spans leaders: {tokens:?}");
}

/// Every job that was queued was done, no job twice, and none that was never offered.
fn check_jobs(judge: &Session, reports: &Reports) {
    let log = entries(judge, "/queue-log");
    let done: BTreeSet<&str> = log.iter().map(String::as_str).collect();
    let [queued, offered] =
        ["queued", "offered"].map(|word| BTreeSet::from_iter(reports.about(word).map(|job| job[0])));
    assert_eq!(done.len(), log.len(), "a job was done twice");
    assert_eq!((queued.difference(&done).next(), done.difference(&offered).next()), (None, None));
}

/// All learned one outcome, and it was to commit only if all voted for that.
fn check_transactions(reports: &Reports) {
    let votes = BTreeSet::from_iter(reports.about("vote"));
    let mut outcomes = BTreeMap::<&str, (&str, BTreeSet<&str>)>::new();
    for report in reports.about("outcome") {
        let [id, name, outcome] = report[..] else { panic!("{report:?}") };
        let (agreed, told) = outcomes.entry(id).or_insert((outcome, BTreeSet::new()));
        assert_eq!(*agreed, outcome, "{id}");
        told.insert(name);
    }
    for (id, (outcome, told)) in outcomes {
        assert!(NAMES.iter().all(|name| told.contains(name)), "{id} is known only to {told:?}");
        assert!(outcome == "Abort" || NAMES.iter().all(|name| votes.contains(&vec![id, name, "Yes"])), "{id}");
    }
}

fn entries(judge: &Session, log: &str) -> Vec<String> {
    judge.sync(log).unwrap();
    let names = judge.children(log).unwrap();
    let reads = Vec::from_iter(names.sorted().iter().map(|name| ReadOp::get(format!("{log}/{name}"))));
    let text = |read| match read {
        Ok(ReadResult::Data(data, _)) => String::from_utf8(data.to_vec()).unwrap(),
        other => panic!("{other:?}"),
    };
    judge.multi_read(&reads).unwrap().into_iter().map(text).collect()
}

/// A worker process, with a proxy of its own before each server.
struct Client {
    name: &'static str,
    process: Child,
    proxies: Vec<Proxy>,
}

impl Client {
    fn start(name: &'static str, servers: &[ZooKeeper], reports: Sender<String>) -> Self {
        let proxies: Vec<Proxy> = servers.iter().map(|server| Proxy::start(server.address())).collect();
        let mut process = Command::new(env::current_exe().unwrap())
            .args(["--ignored", "--nocapture", "ensemble::recipes_keep_their_guarantees"])
            .envs([("ENSEMBLE_WORKER", name), ("ENSEMBLE_SERVERS", &join(proxies.iter().map(Proxy::address)))])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(process.stdout.take().unwrap()).lines().map(Result::unwrap);
        let mut said = lines.filter_map(move |line| Some(format!("{name} {}", line.split_once("@ ")?.1)));
        thread::spawn(move || said.try_for_each(|report| reports.send(report)));
        Self { name, process, proxies }
    }

    fn order(&mut self, order: &str) {
        writeln!(self.process.stdin.as_ref().unwrap(), "{order}").unwrap();
    }

    fn signal(&self, signal: &str) {
        let command = format!("kill -{signal} {}", self.process.id());
        assert!(Command::new("sh").args(["-c", &command]).status().unwrap().success());
    }

    fn lose_a_write_reply(&self) {
        self.proxies.iter().for_each(Proxy::lose_next_write_reply);
        eventually(|| !self.proxies.iter().all(Proxy::is_armed));
        self.proxies.iter().for_each(Proxy::disarm);
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        drop(self.process.kill().and_then(|()| self.process.wait()));
    }
}

/// What the workers have said, each line after its worker's name.
struct Reports {
    lines: Receiver<String>,
    all: Vec<String>,
}

impl Reports {
    /// Waits until, from now on, each recipe has done more than could have been under way.
    fn await_progress(&mut self, outcome: &str) {
        self.all.extend(self.lines.try_iter());
        self.await_all(GRANTS.into_iter().chain([outcome]).cycle().take(4 * 8).map(|what| format!("did {what}")));
    }

    fn await_all(&mut self, endings: impl IntoIterator<Item = String>) {
        let (mut missing, deadline) = (Vec::from_iter(endings), Instant::now() + 2 * PATIENCE);
        while !missing.is_empty() {
            let left = deadline.checked_duration_since(Instant::now());
            let line = left.and_then(|left| self.lines.recv_timeout(left).ok());
            let line = line.unwrap_or_else(|| panic!("nobody said {missing:?}"));
            assert!(!line.contains(" failed "), "{line}");
            if let Some(at) = missing.iter().position(|ending| line.ends_with(ending)) {
                missing.swap_remove(at);
            }
            self.all.push(line);
        }
    }

    /// The words that follow `word`, for each report that starts with it.
    fn about(&self, word: &str) -> impl Iterator<Item = Vec<&str>> {
        let reports = self.all.iter().map(|line| line.split(' ').skip(1));
        reports.filter_map(move |mut words| (words.next() == Some(word)).then(|| words.collect()))
    }
}

fn join(addresses: impl Iterator<Item = impl ToString>) -> String {
    addresses.map(|address| address.to_string()).collect::<Vec<_>>().join(",") + "/app"
}
