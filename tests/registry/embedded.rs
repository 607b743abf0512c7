//! The ZooKeeper registry on an embedded kernel, where the tree can be inspected and faults scripted.

use std::collections::BTreeMap;
use std::time::Duration;

use zookernel::registry::{Registry, RegistryOptions, ServiceUrl, encode};
use zookernel::{CreateMode, Error, Kernel, KernelOptions, Limits, Session};

use crate::common::{eventually, expect, provider, query, url};

const PROVIDERS: &str = "/dubbo/shop.Cart/providers";

pub(crate) fn client(kernel: &Kernel, options: RegistryOptions) -> (Session, Registry) {
    let session = kernel.connect().unwrap();
    let registry = Registry::on_with(&session, options.retry_period(Duration::from_millis(5))).unwrap();
    (session, registry)
}

fn plain(kernel: &Kernel) -> (Session, Registry) {
    client(kernel, RegistryOptions::new())
}

fn node(url: &ServiceUrl) -> String {
    format!("{PROVIDERS}/{}", encode(url.as_str()))
}

#[test]
fn the_tree_is_dubbos() {
    let (session, registry) = plain(&Kernel::new());
    let urls = ["dubbo://h:1/a.B$C?version=1.0", "route://h/a.B$C?category=routers&dynamic=false"];
    let _held = urls.map(|text| registry.register(&url(text)).unwrap());
    let owner = |path| session.exists(path).unwrap().unwrap().ephemeral_owner;
    assert_eq!(owner("/dubbo/a.B%24C/providers/dubbo%3A%2F%2Fh%3A1%2Fa.B%24C%3Fversion%3D1.0"), Some(session.id()));
    assert_eq!(owner("/dubbo/a.B%24C/routers/route%3A%2F%2Fh%2Fa.B%24C%3Fcategory%3Drouters%26dynamic%3Dfalse"), None);
    assert_eq!(owner("/dubbo/a.B%24C/providers"), None);
}

#[test]
fn a_strangers_nodes_are_read_if_they_can_be_and_skipped_if_not() {
    let (session, registry) = plain(&Kernel::new());
    let early = registry.subscribe(&ServiceUrl::everything()).unwrap();
    let texts = ["dubbo://h:x/shop.Cart", "dubbo://h:1/shop.Till", "dubbo://h:2/shop.Cart?b=1&a=1", "tri://h:3?x=y"];
    let names = ["junk".into(), "a%3A%2F%2F%zz".into(), "a%3A%2F%2F%FF".into()].into_iter().chain(texts.map(encode));
    for name in names {
        session.create_with_parents(&format!("{PROVIDERS}/{name}"), b"", CreateMode::Persistent).unwrap();
    }
    session.ensure_path("/dubbo/metadata/shop.Cart/provider", CreateMode::Persistent).unwrap();
    session
        .create_with_acl(
            "/dubbo/private",
            b"",
            CreateMode::Persistent,
            &[zookernel::Acl::ip(zookernel::Perms::ALL, "10.0.0.1")],
        )
        .unwrap();

    let readable = [url("dubbo://h:2/shop.Cart?a=1&b=1"), url("tri://h:3?interface=shop.Cart&x=y")];
    let _same_again = registry.register(&readable[0]).unwrap();
    expect(&early, &readable);
    assert_eq!(registry.lookup(&ServiceUrl::everything()).unwrap(), readable);
    registry.unregister(&readable[1]).unwrap();
    expect(&early, &readable[..1]);
}

#[test]
fn r1_a_new_session_takes_the_node_over_and_the_old_one_leaves_it_alone() {
    let kernel = Kernel::new();
    let ((_, old), (session, new)) = (plain(&kernel), plain(&kernel));
    let (stale, _held) = (old.register(&provider(1)).unwrap(), new.register(&provider(1)).unwrap());
    drop((stale, old));
    assert_eq!(session.exists(&node(&provider(1))).unwrap().unwrap().ephemeral_owner, Some(session.id()));
}

#[test]
fn lost_requests_and_replies_do_not_fail_a_call() {
    let kernel = Kernel::new();
    let (session, registry) = plain(&kernel);
    for lose in [Kernel::lose_next_request, Kernel::lose_next_reply] {
        lose(&kernel, session.id()).unwrap();
        let subscription = registry.subscribe(&query()).unwrap();
        lose(&kernel, session.id()).unwrap();
        let registration = registry.register(&provider(1)).unwrap();
        expect(&subscription, &[provider(1)]);
        lose(&kernel, session.id()).unwrap();
        registration.unregister().unwrap();
        expect(&subscription, &[]);
    }
}

#[test]
fn an_expired_session_is_replaced_with_its_login_entries_and_subscriptions() {
    let kernel = Kernel::new();
    let (session, registry) = client(&kernel, RegistryOptions::new().login("ops", "secret"));
    let (_first, subscription) = (registry.register(&provider(1)).unwrap(), registry.subscribe(&query()).unwrap());
    kernel.expire(session.id()).unwrap();
    let _second = registry.register(&provider(2)).unwrap();
    expect(&subscription, &[provider(1), provider(2)]);

    let (_, stranger) = plain(&kernel);
    let refused = stranger.register(&url("dubbo://u:hunter2@h/shop.Cart")).unwrap_err().to_string();
    assert!(refused.contains("no permission") && !refused.contains("hunter2"), "{refused}");
    assert!(matches!(stranger.unregister(&provider(2)), Err(Error::NoAuth { .. })));
}

#[test]
fn changes_during_a_disconnect_are_caught_up_in_one_step() {
    let kernel = Kernel::new();
    let ((_, providers), (session, consumers)) = (plain(&kernel), plain(&kernel));
    let (first, subscription) = (providers.register(&provider(1)).unwrap(), consumers.subscribe(&query()).unwrap());
    expect(&subscription, &[provider(1)]);
    kernel.disconnect(session.id()).unwrap();
    let _second = providers.register(&provider(2)).unwrap();
    assert_eq!(subscription.urls(), [provider(1)]);
    kernel.reconnect(session.id()).unwrap();
    drop(first);
    assert!(expect(&subscription, &[provider(2)]).iter().all(|list| !list.is_empty()));
}

#[test]
fn a_registration_dropped_while_cut_off_goes_on_reconnecting_even_if_the_registry_is_gone() {
    let kernel = Kernel::new();
    let (session, registry) = plain(&kernel);
    let registration = registry.register(&provider(1)).unwrap();
    kernel.disconnect(session.id()).unwrap();
    drop((registration, registry));
    kernel.reconnect(session.id()).unwrap();
    eventually(|| session.children(PROVIDERS).unwrap().is_empty());
}

#[test]
fn a_url_registered_twice_stays_until_both_end_and_an_old_handle_has_no_say() {
    let (_, registry) = plain(&Kernel::new());
    let [first, second] = [(); 2].map(|()| registry.register(&provider(1)).unwrap());
    drop(first);
    assert_eq!(registry.lookup(&query()).unwrap(), [provider(1)]);
    registry.unregister(&provider(1)).unwrap();
    let third = registry.register(&provider(1)).unwrap();
    drop(second);
    assert_eq!(registry.lookup(&query()).unwrap(), [provider(1)]);
    drop(third);
    assert_eq!(registry.lookup(&query()).unwrap(), []);
}

#[test]
fn a_burst_is_one_notification_whose_list_subscribers_share() {
    let limits = Limits::new().watcher_backlog(8);
    let (_, registry) = plain(&Kernel::with_options(KernelOptions::new().limits(limits)));
    let subscriptions = [(); 2].map(|()| registry.subscribe(&query()).unwrap());
    let _held = Vec::from_iter((1..=2000).map(|port| registry.register(&provider(port)).unwrap()));
    eventually(|| subscriptions[0].urls().len() == 2000);

    let [a, b] = subscriptions.each_ref().map(|subscription| subscription.recv().unwrap());
    assert_eq!((a.urls().len(), a.urls().as_ptr()), (2000, b.urls().as_ptr()));
    assert_eq!(subscriptions[0].try_recv().unwrap(), None);
}

#[test]
fn a_change_parses_only_its_own_url() {
    let kernel = Kernel::new();
    let (session, registry) = plain(&kernel);
    let (_first, subscription) = (registry.register(&provider(1)).unwrap(), registry.subscribe(&query()).unwrap());
    let before = subscription.urls();
    // Even reading the whole list again keeps what has been parsed.
    kernel.lose_next_request(session.id()).unwrap();
    let _second = registry.register(&provider(2)).unwrap();
    expect(&subscription, &[provider(1), provider(2)]);
    assert_eq!(subscription.urls()[0].as_str().as_ptr(), before[0].as_str().as_ptr());
}

#[test]
fn nothing_is_left_behind() {
    let kernel = Kernel::new();
    let (_, registry) = plain(&kernel);
    let subscriptions = [query(), ServiceUrl::everything()].map(|query| registry.subscribe(&query).unwrap());
    assert_eq!((kernel.counters().nodes, kernel.counters().watches), (Kernel::new().counters().nodes, 3));
    drop(subscriptions);
    eventually(|| kernel.counters().watches == 0);
    drop(registry);
    assert_eq!(kernel.counters().sessions, 0);
}

#[test]
fn closing_the_session_closes_the_registry() {
    let kernel = Kernel::new();
    let (session, registry) = plain(&kernel);
    let subscription = registry.subscribe(&ServiceUrl::everything()).unwrap();
    session.close();
    assert_eq!(subscription.recv().unwrap_err().to_string(), "the registry is closed");
    assert_eq!(kernel.counters().sessions, 0);
}

#[test]
fn overlapping_subscriptions_end_up_as_matching_says() {
    let mut random = fastrand::Rng::with_seed(8);
    let (_, registry) = plain(&Kernel::new());
    let (mut held, mut subscriptions) = (BTreeMap::new(), Vec::new());
    for _ in 0..1500 {
        let mut pick = |choices: &[&'static str]| choices[random.usize(..choices.len())];
        let (interface, group) = (pick(&["a", "b", "*"]), pick(&["", "&group=x", "&group=*"]));
        match pick(&["entry", "entry", "entry", "subscribe", "unsubscribe"]) {
            "entry" => {
                let entry = url(&format!("p://h/{interface}?category={}{group}", pick(&["providers", "routers"])));
                if held.remove(&entry).is_none() {
                    held.insert(entry.clone(), registry.register(&entry).unwrap());
                }
            }
            "subscribe" => {
                let category = pick(&["providers", "providers,routers", "*", "-providers"]);
                subscriptions
                    .push(registry.subscribe(&url(&format!("c://h/{interface}?category={category}{group}"))).unwrap());
            }
            _ if subscriptions.is_empty() => {}
            _ => drop(subscriptions.swap_remove(random.usize(..subscriptions.len()))),
        }
        for subscription in &subscriptions {
            let expected: Vec<_> = held.keys().filter(|url| subscription.query().matches(url)).cloned().collect();
            let sorted = || std::collections::BTreeSet::from_iter(subscription.urls());
            eventually(|| {
                (0..100).any(|_| {
                    sorted().iter().eq(&expected) || {
                        std::thread::yield_now();
                        false
                    }
                })
            });
        }
    }
}

#[test]
fn what_a_query_gets_does_not_depend_on_the_clients_other_subscriptions() {
    let registry = plain(&Kernel::new()).1;
    let entries = [
        "override://h/*?category=configurators",
        "rule://h/*?category=custom",
        "override://h/S?category=configurators",
        "override://h/S?category=dynamicconfigurators",
        "rule://h/S?category=my-rules",
        "tri://h/S",
    ]
    .map(url);
    let _held = entries.each_ref().map(|entry| registry.register(entry).unwrap());
    for (query, expected) in [
        ("S?category=dynamicconfigurators", &[3][..]),
        ("*?category=dynamicconfigurators", &[3]),
        ("S?category=my-rules", &[4]),
        ("S?category=my-rules,providers", &[4, 5]),
        ("S?category=custom", &[1]),
        ("S?category=-providers", &[0, 2, 3, 4]),
        ("S?category=*", &[0, 2, 3, 4, 5]),
    ] {
        let query = url(&format!("consumer://c/{query}"));
        let expected = Vec::from_iter(expected.iter().map(|&index| entries[index].clone()));
        let subscription = registry.subscribe(&query).unwrap();
        assert_eq!(subscription.urls(), expected, "{query}");
        let _monitor = registry.subscribe(&ServiceUrl::everything()).unwrap();
        assert_eq!(subscription.urls(), expected, "{query}, beside a monitor");
        assert_eq!(registry.lookup(&query).unwrap(), expected, "{query}");
    }
}

#[test]
fn an_outage_is_a_transient_error_and_a_closed_registry_is_not() {
    let kernel = Kernel::new();
    let (session, registry) = plain(&kernel);
    let calls =
        || [registry.register(&provider(1)).err(), registry.subscribe(&query()).err(), registry.services().err()];
    kernel.disconnect(session.id()).unwrap();
    calls().into_iter().map(Option::unwrap).for_each(|error| assert!(error.is_transient(), "{error:?}"));
    registry.close();
    assert_eq!(calls(), [const { Some(Error::RegistryClosed) }; 3]);
}

#[test]
fn a_registry_outlasts_the_view_that_it_was_made_from() {
    let (kernel, cancel) = (Kernel::new(), zookernel::Cancel::new());
    let registry = Registry::on(&kernel.connect().unwrap().with_cancel(&cancel).without_waiting()).unwrap();
    cancel.cancel();
    let subscription = registry.subscribe(&url("consumer://h/shop.Cart")).unwrap();
    subscription.recv().unwrap();
    let _held = registry.register(&url("tri://h:1/shop.Cart")).unwrap();
    assert!(subscription.recv().is_ok());
}
