//! The built-in services.

use std::time::Duration;

use serde_json::json;
use zookernel::console::ConsoleOptions;
use zookernel::registry::Registry;
use zookernel::{Acl, CreateMode, Error, Perms, SessionState};

use crate::{Fixture, raw};

#[test]
fn nodes_can_be_written_and_read() {
    let fixture = Fixture::new();
    let mut operator = fixture.operator();
    assert_eq!(operator.invoke(r#"kernel.create("/app", "one")"#), "/app");
    assert_eq!(operator.invoke(r#"kernel.create("/app/n-", null, "PersistentSequential")"#), "/app/n-0000000000");
    assert_eq!(operator.invoke(r#"kernel.set("/app", {"base64": "/wA="}, 0)"#)["version"], 1);
    let (data, stat) = fixture.local.get("/app").unwrap();
    assert_eq!(data, [0xff, 0]);
    let node = operator.invoke(r#"kernel.get("/app")"#);
    assert_eq!((&node["data"], &node["stat"]["mzxid"]), (&json!({"base64": "/wA="}), &json!(stat.mzxid)));
    assert_eq!(operator.invoke(r#"kernel.tree("/app")"#), json!(["/app", "/app/n-0000000000"]));
    assert_eq!(operator.invoke(r#"kernel.tree("/", 1)"#), json!(["/", "/app", "/zookeeper"]));
    let refusal = operator.ask(r#"invoke kernel.set("/app", "two", 0)"#);
    assert_eq!(refusal, "Failed to invoke method set, cause: /app is at version 1, expected 0");

    operator.invoke(r#"kernel.delete("/app/n-0000000000")"#);
    assert_eq!(operator.invoke(r#"kernel.children("/app")"#), json!([]));
    operator.invoke(r#"kernel.set_acl("/app", [["world", "anyone", 1]])"#);
    assert_eq!(fixture.local.get_acl("/app").unwrap().0, [Acl::world(Perms::READ)]);
    assert_eq!(operator.invoke(r#"kernel.get_acl("/app")"#), json!([["world", "anyone", 1]]));

    operator.invoke(r#"kernel.create("/brief", "", "persistent", 500)"#);
    assert_eq!(operator.invoke("faults.advance(60000)"), 60_000);
    assert_eq!(operator.invoke(r#"kernel.exists("/brief")"#), json!(null));
}

#[test]
fn control_characters_in_data_are_escaped_and_survive_as_json() {
    let fixture = Fixture::new();
    let nasty = "\x1b[2J\r\n\x07\x7f\u{9b}\u{202e}é";
    fixture.local.create("/nasty", nasty.as_bytes(), CreateMode::Persistent).unwrap();
    let mut operator = fixture.operator();
    assert!(operator.ask(r#"invoke get("/nasty")"#).contains(r#""\u001b[2J\r\n\u0007\u007f\u009b\u202eé""#));
    assert_eq!(operator.invoke(r#"get("/nasty")"#)["data"], nasty);
}

#[test]
fn sessions_and_watches_of_both_kinds_of_client_are_listed() {
    let fixture = Fixture::new();
    let (mut client, watcher) = (raw::Client::open(fixture.server.address()), fixture.local.watcher());
    client.call(raw::ephemeral("/alive"));
    client.call(raw::add_watch("/app", true));
    watcher.children("/").unwrap();
    let (mut operator, wire, local) = (fixture.operator(), client.id().to_string(), fixture.local.id().to_string());
    let watches = json!([
        {"session": wire, "path": "/app", "kind": "recursive"},
        {"session": local, "path": "/", "kind": "children"},
    ]);
    let sorted = |list: serde_json::Value| {
        let mut items = list.as_array().unwrap().clone();
        items.sort_by_key(ToString::to_string);
        items
    };
    assert_eq!(sorted(operator.invoke("watches()")), sorted(watches));

    fixture.kernel.disconnect(fixture.local.id()).unwrap();
    let address = client.socket.local_addr().unwrap().to_string();
    let sessions = json!([
        {"id": wire, "timeout_ms": 10_000, "connected": true, "address": address, "ephemerals": ["/alive"]},
        {"id": local, "timeout_ms": 30_000, "connected": false, "address": null, "ephemerals": []},
    ]);
    assert_eq!(sorted(operator.invoke("sessions()")), sorted(sessions));
}

#[test]
fn every_fault_can_be_injected() {
    let fixture = Fixture::new();
    let (mut operator, session, id) = (fixture.operator(), &fixture.local, fixture.local.id());
    operator.invoke(&format!("faults.lose_next_request({})", id.get()));
    operator.invoke(&format!("faults.lose_next_reply(\"{id}\")"));
    for (path, is_created) in [("/lost", false), ("/unanswered", true)] {
        assert!(matches!(session.create(path, b"", CreateMode::Ephemeral), Err(Error::ConnectionLoss { .. })));
        assert_eq!(operator.invoke(&format!("exists({path:?})")).is_object(), is_created);
    }
    for (fault, state) in [
        ("disconnect", SessionState::Disconnected),
        ("reconnect", SessionState::Connected),
        ("expire", SessionState::Expired),
    ] {
        operator.invoke(&format!("faults.{fault}(\" {} \")", id.to_string().to_uppercase()));
        assert_eq!(session.state(), state);
    }
    assert_eq!(operator.invoke("faults.advance(1500)"), 1_500);
    assert_eq!(fixture.kernel.now(), Duration::from_millis(1_500));
    assert!(operator.ask("invoke faults.expire(\"me\")").contains("\"me\" is not a session id"));
}

#[test]
fn the_console_carries_on_after_expiring_its_own_session() {
    let fixture = Fixture::new();
    let mut operator = fixture.operator();
    operator.invoke(r#"create("/mine", "", "ephemeral")"#);
    let own = operator.invoke(r#"exists("/mine")"#)["ephemeral_owner"].clone();
    operator.invoke(&format!("expire({own})"));
    assert_eq!(operator.invoke(r#"children("/")"#), json!(["zookeeper"]));
}

#[test]
fn by_default_nothing_that_changes_state_can_be_invoked() {
    let fixture = Fixture::with(ConsoleOptions::new());
    let mut operator = fixture.operator();
    let faults = operator.ask("ls faults");
    let actions = faults.lines().map(|name| format!("faults.{name}({})", fixture.local.id().get()));
    let writes =
        [r#"create("/a")"#, r#"set("/", "x")"#, r#"delete("/a")"#, r#"set_acl("/", [["world", "anyone", 1]])"#];
    for call in actions.chain(writes.map(str::to_owned)) {
        let answer = operator.ask(&format!("invoke {call}"));
        assert!(answer.starts_with("Refused: ") && answer.contains("--console-write"), "{call}: {answer}");
    }
    assert_eq!(operator.invoke(r#"children("/")"#), json!(["zookeeper"]));
    assert_eq!((fixture.kernel.counters().writes, fixture.kernel.now()), (0, Duration::ZERO));
    assert!(fixture.local.exists("/").is_ok());
}

#[test]
fn the_console_is_an_anonymous_client_to_acls() {
    let fixture = Fixture::new();
    fixture.local.add_digest("ann", "secret").unwrap();
    fixture.local.create_with_acl("/shut", b"", CreateMode::Persistent, &[Acl::creator(Perms::ALL)]).unwrap();
    fixture.local.create("/shut/name", b"", CreateMode::Ephemeral).unwrap();
    let watcher = fixture.local.watcher();
    watcher.get("/shut/name").unwrap();
    let mut operator = fixture.operator();
    for call in [r#"get("/shut")"#, r#"set("/shut", "x")"#, r#"tree("/shut")"#, r#"delete("/shut/name")"#] {
        let answer = operator.ask(&format!("invoke {call}"));
        assert!(answer.starts_with("Failed to invoke") && answer.contains("permission"), "{call}: {answer}");
    }
    for (call, shown) in [("tree()", "\"/shut\""), ("sessions()", "\"/shut/***\""), ("watches()", "\"/shut/***\"")] {
        let listing = operator.invoke(call).to_string();
        assert!(listing.contains(shown) && !listing.contains("/shut/name"), "{call}: {listing}");
    }
}

#[test]
fn the_registry_in_the_tree_is_listed_without_its_passwords() {
    let fixture = Fixture::with(ConsoleOptions::new());
    let (registry, mut operator) = (Registry::on(&fixture.local).unwrap(), fixture.operator());
    assert_eq!(operator.invoke("registry.services()"), json!([]));
    let urls = [
        "tri://ann:secret@127.0.0.7:50051/shop.Cart",
        "consumer://127.0.0.9/shop.Cart?category=consumers",
        "tri://127.0.0.8:1/shop.Pay",
    ];
    let _registered = urls.map(|url| registry.register(&url.parse().unwrap()).unwrap());
    let services = json!([
        {"service": "shop.Cart", "providers": 1, "consumers": 1},
        {"service": "shop.Pay", "providers": 1, "consumers": 0},
    ]);
    assert_eq!(operator.invoke("registry.services()"), services);
    assert_eq!(
        operator.invoke(r#"registry.providers("shop.Cart")"#),
        json!(["tri://ann:***@127.0.0.7:50051/shop.Cart"])
    );
    assert_eq!(operator.invoke("registry.consumers()"), json!([urls[1]]));
    assert_eq!(operator.invoke(r#"registry.services("elsewhere")"#), json!([]));
}

#[test]
#[cfg(feature = "store")]
fn a_writable_console_takes_a_snapshot() {
    let directory = tempfile::tempdir().unwrap();
    let kernel = zookernel::Kernel::open(&directory).unwrap();
    let session = kernel.connect().unwrap();
    let zxid = session.create("/kept", b"", CreateMode::Persistent).unwrap().stat.czxid;
    let file = directory.path().join(format!("version-2/snapshot.{zxid:x}"));
    let [read_only, writable] = [false, true].map(|may| ConsoleOptions::new().writable(may).start(&kernel).unwrap());

    let refusal = crate::Operator::dial(read_only.address()).ask("invoke kernel.snapshot()");
    assert!(refusal.starts_with("Refused: kernel.snapshot changes state") && !file.exists(), "{refusal}");
    assert_eq!(crate::Operator::dial(writable.address()).invoke("kernel.snapshot()"), zxid);
    assert!(file.exists());
    assert!(Fixture::new().operator().ask("invoke snapshot()").contains("only a kernel with a data directory"));
}
