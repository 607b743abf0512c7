//! The four-letter words.

use std::collections::BTreeMap;
use std::time::Instant;

use zookernel::{CreateMode, Version, WatchKind};

use crate::Fixture;
use crate::raw::*;

/// A client with an ephemeral, two data watches and a child watch.
fn busy() -> (Fixture, Client) {
    let fixture = Fixture::new();
    let mut client = fixture.client();
    for request in [ephemeral("/e"), set("/e", "12345"), get("/", true), op(8).text("/").raw(&[1]), get("/e", true)] {
        client.call(request);
    }
    (fixture, client)
}

fn table(text: &str, separator: &str) -> BTreeMap<String, String> {
    text.lines().filter_map(|line| line.split_once(separator)).map(|(key, value)| (key.into(), value.into())).collect()
}

#[test]
fn a_word_may_be_typed_in_any_case_and_with_a_line_ending() {
    let fixture = Fixture::new();
    let answers = ["ruok", "RUOK\r\n", "isro\n", "nope"].map(|word| ask(fixture.server.address(), word));
    assert_eq!(answers, ["imok", "imok", "rw", ""]);
}

#[test]
fn srvr_and_mntr_report_the_real_counts() {
    let (fixture, _client) = busy();
    let srvr = table(&ask(fixture.server.address(), "srvr"), ": ");
    let expected = [("Received", "6"), ("Sent", "6"), ("Connections", "2"), ("Zxid", "0x4"), ("Node count", "6")];
    expected.iter().chain(&[("Mode", "standalone")]).for_each(|&(key, value)| assert_eq!(srvr[key], value, "{key}"));
    assert!(srvr["Zookeeper version"].starts_with("3.9."));

    let mntr = table(&ask(fixture.server.address(), "mntr"), "\t");
    let bytes = ["/", "/zookeeper", "/zookeeper/quota", "/zookeeper/config", "/e", "12345"].concat().len().to_string();
    for (key, value) in
        [("znode_count", "6"), ("watch_count", "3"), ("ephemerals_count", "1"), ("approximate_data_size", &bytes)]
    {
        assert_eq!(mntr[&format!("zk_{key}")], value, "{key}");
    }
}

#[test]
fn the_listings_name_the_real_sessions_watches_and_ephemerals() {
    let (fixture, client) = busy();
    let (ask, id) = (|word| ask(fixture.server.address(), word), client.id());
    assert_eq!(ask("wchs"), "1 connections watching 2 paths\nTotal watches:2\n");
    assert_eq!(ask("wchc"), format!("{id}\n\t/\n\t/e\n\n"));
    assert_eq!(ask("wchp"), format!("/\n\t{id}\n/e\n\t{id}\n\n"));
    assert!(ask("dump").contains(&format!("Sessions with Ephemerals (1):\n{id}:\n\t/e\n")));
    let line = format!(" /{}[1](queued=0,recved=6,sent=6", client.socket.local_addr().unwrap());
    assert!(ask("stat").contains(&format!("Clients:\n{line})\n")));
    assert!(ask("cons").starts_with(&format!("{line},sid={id},lop=GETD,est=")));
    assert!(ask("cons").contains(",to=10000,lcxid=0x5,lzxid=0x4,"));
}

#[test]
fn the_running_counts_agree_with_the_listings_whatever_happens() {
    let (fixture, mut random) = (Fixture::new(), fastrand::Rng::with_seed(3));
    let open = || fixture.kernel.connect().map(|session| (session.watcher(), session)).unwrap();
    let (ask, mut clients) = (|word| ask(fixture.server.address(), word), [(); 3].map(|()| open()));
    let paths = ["/a", "/b", "/a/c", &format!("/{}", "long".repeat(50))].map(str::to_owned);
    for step in 0..1_500 {
        let (client, path) = (&mut clients[random.usize(..3)], &paths[random.usize(..paths.len())]);
        let ((watcher, session), data) = (&*client, vec![7; random.choice([0, 5, 90, 400]).unwrap()]);
        let kinds = [WatchKind::Data, WatchKind::Children, WatchKind::Persistent, WatchKind::Recursive];
        match random.usize(..22) {
            0..2 => drop(session.create(path, &data, CreateMode::Persistent)),
            2..4 => drop(session.create(path, &data, CreateMode::Ephemeral)),
            4..6 => drop(session.set(path, &data, Version::ANY)),
            6..8 => drop(session.delete(path, Version::ANY)),
            8..12 => drop(watcher.exists(path)),
            12..14 => drop(watcher.children(path)),
            14..16 => drop(watcher.watch_persistent(path)),
            16..18 => drop(watcher.watch_recursive(path)),
            18..21 => drop(watcher.unwatch(path, random.choice(kinds).unwrap())),
            _ => *client = open(),
        }
        if step % 10 != 0 {
            continue;
        }
        let lines = |word, is_indented| {
            ask(word).lines().filter(|line| !line.is_empty() && line.starts_with('\t') == is_indented).count()
        };
        let (watchers, watched, watches) = (lines("wchc", false), lines("wchp", false), lines("wchp", true));
        assert_eq!(ask("wchs"), format!("{watchers} connections watching {watched} paths\nTotal watches:{watches}\n"));

        let nodes = paths.iter().filter_map(|path| Some((path, fixture.local.exists(path).unwrap()?)));
        let bytes: usize = nodes.clone().map(|(path, stat)| path.len() + stat.data_length as usize).sum();
        let built_in = ["/", "/zookeeper", "/zookeeper/quota", "/zookeeper/config"].concat().len();
        let ephemerals = nodes.filter(|(_, stat)| stat.ephemeral_owner.is_some()).count();
        let mntr = table(&ask("mntr"), "\t");
        let shown =
            ["zk_approximate_data_size", "zk_ephemerals_count", "zk_num_alive_connections"].map(|key| &mntr[key]);
        assert_eq!(shown.map(|value| value.parse::<usize>().unwrap()), [built_in + bytes, ephemerals, 1]);
    }
}

#[test]
fn polling_takes_no_longer_when_there_is_much_to_count() {
    let fixture = Fixture::new();
    let fastest = |word| {
        let time = |_| {
            let start = Instant::now();
            ask(fixture.server.address(), word);
            start.elapsed()
        };
        (0..30).map(time).min().unwrap()
    };
    let (before, watcher) = (["mntr", "wchs"].map(fastest), fixture.local.watcher());
    for _ in 0..30_000 {
        watcher.get(&fixture.local.create("/n", b"", CreateMode::EphemeralSequential).unwrap().path).unwrap();
    }
    let after = ["mntr", "wchs"].map(fastest);
    assert!(after[0] < before[0] * 10 && after[1] < before[1] * 10, "{before:?}, and then {after:?}");
}

#[test]
fn no_path_in_a_listing_steers_a_terminal() {
    let fixture = Fixture::new();
    let mut client = fixture.client();
    client.call(ephemeral("/a\u{202e}b"));
    client.call(get("/a\u{202e}b", true));
    client.code(exists("/\u{9b}2J\x1b\n", true));
    for word in ["dump", "wchc", "wchp"] {
        let listing = ask(fixture.server.address(), word);
        assert!(listing.contains(r"/a\u{202e}b") && listing.is_ascii() && !listing.contains('\x1b'), "{listing:?}");
    }
}

#[test]
fn the_counts_can_be_reset() {
    let (fixture, _client) = busy();
    let ask = |word| ask(fixture.server.address(), word);
    assert_eq!([ask("crst"), ask("srst")], ["Connection stats reset.\n", "Server stats reset.\n"]);
    assert!(ask("stat").contains("[1](queued=0,recved=0,sent=0)"));
    assert!(ask("srvr").contains("Received: 2\n"));
}

#[test]
fn conf_gives_the_settings_in_force() {
    let fixture = Fixture::new();
    let conf = table(&ask(fixture.server.address(), "conf"), "=");
    assert_eq!(conf["clientPort"], fixture.server.address().port().to_string());
    assert_eq!(["tickTime", "minSessionTimeout", "maxSessionTimeout"].map(|key| &conf[key]), ["2000", "4000", "40000"]);
}
