//! The Redis registry. A plain connection stands in for Dubbo, and sees and writes what Dubbo would.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::SystemTime;

use redis::Commands;
use zookernel::registry::{self, ServiceUrl};

use crate::common::{PATIENCE, eventually, expect, provider, query, url};
use crate::contract::{Rig, suite};
use crate::process::{Provider, in_namespace, with_processes};
use crate::redis_server::RedisServer;

const KEY: &str = "/dubbo/shop.Cart/providers";

impl Rig for RedisServer {
    fn address(&self) -> String {
        format!("redis://127.0.0.1:{}?db.index=0", self.port)
    }

    fn stop(&mut self) {
        self.kill();
    }

    fn start(&mut self) {
        self.restart();
    }
}

suite!(
    everywhere,
    #[ignore = "needs Redis"]
    with_processes,
    RedisServer::new(&[])
);
suite!(
    outages,
    #[ignore = "needs Redis"]
    with_processes,
    RedisServer::new(&[])
);
suite!(
    [consumers_keep_their_lists_while_providers_refill_it] #[ignore = "needs Redis"] with_processes,
    RedisServer::new(&[])
);

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64
}

fn fields(server: &RedisServer) -> BTreeMap<String, u64> {
    server.connection().hgetall(KEY).unwrap()
}

fn holds(server: &RedisServer, urls: &[ServiceUrl]) -> bool {
    fields(server).keys().eq(urls.iter().map(ServiceUrl::as_str))
}

fn write_as_dubbo(server: &RedisServer, field: impl redis::ToRedisArgs, expiry: impl redis::ToRedisArgs) {
    let mut commands = redis::pipe();
    commands.cmd("HSET").arg(KEY).arg(field).arg(expiry).cmd("PUBLISH").arg(KEY).arg("register");
    commands.exec(&mut server.connection()).unwrap();
}

fn pair(a: &RedisServer, b: &RedisServer, params: &str) -> String {
    a.with(&format!("backup=127.0.0.1:{}&{params}", b.port))
}

#[test]
#[ignore = "needs Redis"]
fn keys_fields_and_messages_are_dubbos() {
    let server = RedisServer::new(&[]);
    let mut connection = server.connection();
    let mut dubbo = connection.as_pubsub();
    dubbo.psubscribe("/dubbo/*").and_then(|()| dubbo.set_read_timeout(Some(PATIENCE))).unwrap();
    let (before, registration) = (now(), server.connect().register(&provider(1)).unwrap());
    assert!((before + 60_000..=now() + 60_000).contains(&fields(&server)["dubbo://127.0.0.1:1/shop.Cart"]));
    assert_eq!(server.connection().keys::<_, Vec<String>>("*").unwrap(), [KEY]);
    assert_eq!(server.connection().ttl(KEY), Ok(-1));

    drop(registration);
    for expected in ["register", "unregister"] {
        let message = dubbo.get_message().unwrap();
        assert_eq!((message.get_channel_name(), message.get_payload_bytes()), (KEY, expected.as_bytes()));
    }
    assert_eq!(server.connection().keys::<_, Vec<String>>("*").unwrap(), [""; 0]);
}

#[test]
#[ignore = "needs Redis"]
fn dubbos_entries_are_followed_and_unreadable_ones_skipped() {
    let server = RedisServer::new(&[]);
    let () = server.connection().set("/dubbo/shop.Till/providers", "not a hash").unwrap();
    let (registry, far) = (server.connect(), now() + 600_000);
    let monitor = registry.subscribe(&ServiceUrl::everything()).unwrap();
    write_as_dubbo(&server, &b"\xff\xfe"[..], far);
    write_as_dubbo(&server, "dubbo://h:port/shop.Cart", far);
    write_as_dubbo(&server, provider(3).as_str(), "soon");
    let _ours = registry.register(&provider(1)).unwrap();
    write_as_dubbo(&server, "dubbo://127.0.0.1:2/shop.Cart?z=1&dynamic=false", 0);
    let theirs = url("dubbo://127.0.0.1:2/shop.Cart?dynamic=false&z=1");
    expect(&monitor, &[provider(1), theirs.clone()]);

    registry.unregister(&theirs).unwrap();
    expect(&monitor, &[provider(1)]);
}

#[test]
#[ignore = "needs Redis"]
fn r6_a_consumer_alone_drops_and_cleans_a_killed_provider() {
    with_processes(|| {
        let server = RedisServer::new(&[]);
        let doomed = Provider::start(&server.with("session=600"), &provider(1));
        let subscription = server.connect().subscribe(&query()).unwrap();
        expect(&subscription, &[provider(1)]);
        drop(doomed);
        expect(&subscription, &[]);
        eventually(|| holds(&server, &[]));
    });
}

#[test]
#[ignore = "needs Redis"]
fn an_overdue_entry_that_dubbo_renews_in_silence_comes_back() {
    let server = RedisServer::new(&[]);
    write_as_dubbo(&server, provider(1).as_str(), now() - 1);
    let subscription = registry::connect(&server.with("clean=false")).unwrap().subscribe(&query()).unwrap();
    assert_eq!(subscription.recv().unwrap().urls(), []);
    let is_new: bool = server.connection().hset(KEY, provider(1).as_str(), now() + 600_000).unwrap();
    assert!(!is_new);
    expect(&subscription, &[provider(1)]);
}

#[test]
#[ignore = "needs Redis"]
fn renewal_moves_the_expiry_and_refills_a_flushed_server() {
    let server = RedisServer::new(&[]);
    let _held = registry::connect(&server.with("session=200")).unwrap().register(&provider(1)).unwrap();
    let first = fields(&server);
    eventually(|| fields(&server) > first);
    redis::cmd("FLUSHALL").exec(&mut server.connection()).unwrap();
    eventually(|| holds(&server, &[provider(1)]));
}

#[test]
#[ignore = "needs Redis"]
fn r7_no_renewal_overtakes_an_unregistration() {
    let server = RedisServer::new(&[]);
    let (owner, admin) = (registry::connect(&server.with("session=2")).unwrap(), server.connect());
    let _witness = owner.register(&provider(9999)).unwrap();
    let mut held = Vec::new();
    for port in 1..300 {
        held.push(owner.register(&provider(port)).unwrap());
        [&owner, &admin][usize::from(port % 2)].unregister(&provider(port)).unwrap();
    }
    let last = fields(&server);
    eventually(|| fields(&server) != last);
    assert!(holds(&server, &[provider(9999)]), "{:?}", fields(&server));
}

#[test]
#[ignore = "needs Redis"]
fn failover_writes_to_one_server_and_everybody_moves_together() {
    let (mut a, b) = (RedisServer::new(&[]), RedisServer::new(&[]));
    let providers = registry::connect(&pair(&a, &b, "")).unwrap();
    let _first = providers.register(&provider(1)).unwrap();
    let subscription = registry::connect(&pair(&a, &b, "")).unwrap().subscribe(&query()).unwrap();
    assert!(holds(&a, &[provider(1)]) && holds(&b, &[]));

    a.kill();
    let second = providers.register(&provider(2)).unwrap();
    expect(&subscription, &[provider(1), provider(2)]);
    a.restart();
    eventually(|| holds(&a, &[provider(1), provider(2)]));
    drop(second);
    expect(&subscription, &[provider(1)]);
}

#[test]
#[ignore = "needs Redis"]
fn failover_passes_over_a_read_only_replica() {
    let primary = RedisServer::new(&["--repl-diskless-sync-delay", "0"]);
    let replica = RedisServer::new(&["--replicaof", "127.0.0.1", &primary.port.to_string()]);
    eventually(|| {
        redis::cmd("INFO").query::<String>(&mut replica.connection()).is_ok_and(|it| it.contains("status:up"))
    });
    let registry = registry::connect(&pair(&replica, &primary, "")).unwrap();
    let subscription = registry.subscribe(&query()).unwrap();
    let _held = registry.register(&provider(1)).unwrap();
    expect(&subscription, &[provider(1)]);
}

#[test]
#[ignore = "needs Redis"]
fn replicate_writes_to_every_server_and_refills_one_that_returns() {
    let (mut a, b) = (RedisServer::new(&[]), RedisServer::new(&[]));
    let registry = registry::connect(&pair(&a, &b, "cluster=replicate")).unwrap();
    let (first, subscription) = (registry.register(&provider(1)).unwrap(), registry.subscribe(&query()).unwrap());
    assert!(holds(&a, &[provider(1)]) && holds(&b, &[provider(1)]));

    a.kill();
    let _second = registry.register(&provider(2)).unwrap();
    first.unregister().unwrap();
    expect(&subscription, &[provider(2)]);
    a.restart();
    eventually(|| holds(&a, &[provider(2)]));
}

#[test]
#[ignore = "needs Redis"]
fn r10_a_password_can_hold_anything_and_is_never_shown() {
    let server = RedisServer::new(&["--requirepass", "p@ss:w", "--user", "ops", "on", ">a/b?|", "~*", "&*", "+@all"]);
    let at =
        |login: &str, params: &str| registry::connect(&format!("redis://{login}127.0.0.1:{}?{params}", server.port));
    let _held = at("anybody:p@ss:w@", "db.index=3").unwrap().register(&provider(1)).unwrap();
    let by_user = at("ops@", &format!("db.index=3&password={}", registry::encode("a/b?|"))).unwrap();
    expect(&by_user.subscribe(&query()).unwrap(), &[provider(1)]);
    assert_eq!(at(":p@ss:w@", "").unwrap().lookup(&query()).unwrap(), []);

    let refused = at(":hunter@2@", "").unwrap_err().to_string();
    assert!(refused.contains("login was refused") && !refused.contains("hunter"), "{refused}");
    for login in [":wrong@", ""] {
        assert!(matches!(at(login, ""), Err(zookernel::Error::Refused { .. })), "trying again cannot help");
    }
    assert!(at("", "").unwrap_err().to_string().contains("NOAUTH"));
    assert!(at(":p@ss:w@", "db.index=99").unwrap_err().to_string().contains("out of range"));
}

#[test]
#[ignore = "needs Redis"]
fn an_address_can_be_written_as_for_redis_cli() {
    let server = RedisServer::new(&["--requirepass", "hunter2"]);
    let at = |login, rest| registry::connect(&format!("redis://{login}@127.0.0.1:{}{rest}", server.port)).unwrap();
    let _held = at("hunter2", "/2").register(&provider(1)).unwrap();
    assert_eq!(at(":hunter2", "?db.index=2").lookup(&query()).unwrap(), [provider(1)]);
    assert_eq!(at(":hunter2", "").lookup(&query()).unwrap(), []);
}

#[test]
#[ignore = "needs Redis"]
fn r7_a_replica_that_missed_a_withdrawal_does_not_bring_the_entry_back() {
    let (mut a, b) = (RedisServer::new(&[]), RedisServer::new(&[]));
    let connect = |address: String| registry::connect(&address).unwrap();
    let owner = connect(pair(&a, &b, "cluster=replicate"));
    let _held = [1, 2].map(|port| owner.register(&provider(port)).unwrap());
    a.kill();
    connect(pair(&a, &b, "cluster=replicate")).unregister(&provider(1)).unwrap();
    a.restart();
    eventually(|| holds(&a, &[provider(2)]) && holds(&b, &[provider(2)]));
}

struct Log(Mutex<String>);

impl log::Log for Log {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        *self.0.lock().unwrap() += &format!("{}\n", record.args());
    }

    fn flush(&self) {}
}

#[test]
#[ignore = "needs Redis and a network namespace"]
fn r10_retrying_with_a_refused_login_takes_no_more_threads_and_logs_no_password() {
    static LOG: Log = Log(Mutex::new(String::new()));
    // For a process of its own, with its own log and threads.
    in_namespace(|| {
        log::set_logger(&LOG).map(|()| log::set_max_level(log::LevelFilter::Trace)).unwrap();
        let (server, threads) = (RedisServer::new(&[]), || std::fs::read_dir("/proc/self/task").unwrap().count());
        let address = server.with("check=false&retry.period=1").replace("://", "://u:hun@ter2@");
        let (before, registry) = (threads(), registry::connect(&address).unwrap());
        let entry = |port| url(&format!("dubbo://u:hunter2@h:{port}/shop.Cart?password=hunter2"));
        let _held = Vec::from_iter((1..=200).map(|port| registry.register(&entry(port)).unwrap()));
        let subscription = registry.subscribe(&entry(1)).unwrap();
        eventually(|| LOG.0.lock().unwrap().matches("will retry").count() > 50);
        assert_eq!(threads(), before + 3);

        redis::cmd("CONFIG").arg(&["SET", "requirepass", "hun@ter2"]).exec(&mut server.connection()).unwrap();
        eventually(|| subscription.urls().len() == 200);
        let log = LOG.0.lock().unwrap().clone();
        assert!(log.contains("the login was refused") && !log.contains("ter2"), "{log}");
    });
}
