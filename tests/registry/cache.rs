//! The cache file.

use std::fs;
use std::path::Path;
use std::time::Duration;

use zookernel::registry::{Registry, RegistryOptions, ServiceUrl};
use zookernel::{Kernel, Result};

use crate::common::{PATIENCE, eventually, expect, provider, query, url};
use crate::embedded::client;

fn cached(kernel: &Kernel, file: &Path) -> Registry {
    client(kernel, RegistryOptions::new().cache_file(file).save_at_once(true)).1
}

/// Holds the file's lock, as another process would.
fn lock(file: &Path) -> fs::File {
    let lock = fs::File::create(file.with_extension("cache.lock")).unwrap();
    lock.lock().unwrap();
    lock
}

/// Moves a manual clock on until the file has `expected`.
#[track_caller]
fn await_saved(kernel: &Kernel, file: &Path, expected: &[ServiceUrl]) {
    eventually(|| {
        kernel.advance(Duration::from_millis(100)).is_ok() && offline(file).is_ok_and(|urls| urls == expected)
    });
}

/// What a client that cannot reach its registry finds.
fn offline(file: &Path) -> Result<Vec<ServiceUrl>> {
    let kernel = Kernel::new();
    let (session, registry) = client(&kernel, RegistryOptions::new().cache_file(file));
    kernel.disconnect(session.id())?;
    registry.lookup(&ServiceUrl::everything())
}

#[test]
fn the_file_follows_the_lists_in_javas_format() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("new/registry.cache");
    let registry = cached(&Kernel::new(), &file);
    let urls = ["dubbo://h:1/a.B?group=g&version=1", "dubbo://h:2/a.B?group=g&note=é !&version=1"].map(url);
    let _subscription = registry.subscribe(&url("consumer://h/a.B?group=g&version=1")).unwrap();
    let held = urls.each_ref().map(|url| registry.register(url).unwrap());
    let expected = r"#Dubbo Registry Cache
g/a.B\:1=dubbo\://h\:1/a.B?group\=g&version\=1 dubbo\://h\:2/a.B?group\=g&note\=\u00E9\ \!&version\=1
";
    eventually(|| fs::read_to_string(&file).unwrap() == expected);
    assert_eq!(offline(&file).unwrap(), urls);
    drop(held);
    eventually(|| offline(&file).is_err());
}

#[test]
fn a_subscriber_starts_from_the_cache_and_moves_on_to_the_registry() {
    let (folder, kernel) = (tempfile::tempdir().unwrap(), Kernel::new());
    let file = folder.path().join("registry.cache");
    let from_java = "#Dubbo Registry Cache\r\n#Mon Jan 04 12:00:00 UTC 2027\r\n\
                     shop.Cart = empty\\://h/shop.Cart?category\\=routers dubbo\\://127.0.0.1\\:1/shop.Cart\r\n";
    fs::write(&file, from_java).unwrap();
    let _held = client(&kernel, RegistryOptions::new()).1.register(&provider(2)).unwrap();
    let (session, registry) = client(&kernel, RegistryOptions::new().cache_file(&file));
    kernel.disconnect(session.id()).unwrap();

    assert!(registry.subscribe(&url("consumer://h/shop.Till")).is_err());
    let subscription = registry.subscribe(&query()).unwrap();
    assert_eq!(subscription.try_recv().unwrap().unwrap().urls(), [provider(1)]);
    kernel.reconnect(session.id()).unwrap();
    expect(&subscription, &[provider(2)]);
    drop((subscription, registry));
    assert_eq!(offline(&file).unwrap(), [provider(2)]);
}

#[test]
fn subscribing_and_unsubscribing_leave_the_file_to_the_background() {
    let (folder, kernel) = (tempfile::tempdir().unwrap(), Kernel::with_manual_clock());
    let file = folder.path().join("registry.cache");
    let registry = client(&kernel, RegistryOptions::new().cache_file(&file)).1;
    let entries = Vec::from_iter((10..60).map(|service| url(&format!("dubbo://h:1/s{service}"))));
    let _held = Vec::from_iter(entries.iter().map(|entry| registry.register(entry).unwrap()));
    let mut subscriptions = Vec::from_iter(entries.iter().map(|entry| registry.subscribe(entry).unwrap()));
    subscriptions.truncate(25);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
    await_saved(&kernel, &file, &entries);
}

#[test]
fn what_was_looked_up_can_be_looked_up_in_an_outage() {
    let (folder, kernel) = (tempfile::tempdir().unwrap(), Kernel::with_manual_clock());
    let file = folder.path().join("registry.cache");
    let other = client(&kernel, RegistryOptions::new()).1;
    let (session, registry) = client(&kernel, RegistryOptions::new().cache_file(&file));
    for port in [1, 2] {
        let _held = other.register(&provider(port)).unwrap();
        registry.lookup(&query()).unwrap();
        kernel.disconnect(session.id()).unwrap();
        assert_eq!(registry.lookup(&query()).unwrap(), [provider(port)], "even before it is saved");
        kernel.reconnect(session.id()).unwrap();
        await_saved(&kernel, &file, &[provider(port)]);
    }
    assert_eq!(registry.lookup(&query()).unwrap(), []);
    registry.close();
    assert!(offline(&file).is_err());
}

#[test]
fn a_held_lock_stops_no_call_and_no_recovery() {
    let (folder, kernel) = (tempfile::tempdir().unwrap(), Kernel::with_manual_clock());
    let file = folder.path().join("registry.cache");
    let lock = lock(&file);
    let (session, registry) =
        client(&kernel, RegistryOptions::new().cache_file(&file).connection_timeout(PATIENCE * 9));
    let _held = (registry.register(&provider(1)).unwrap(), registry.subscribe(&query()).unwrap());
    let other = client(&kernel, RegistryOptions::new()).1;
    (0..20).for_each(|_| drop((kernel.advance(Duration::from_millis(100)), other.services())));

    kernel.expire(session.id()).unwrap();
    eventually(|| other.lookup(&query()).unwrap() == [provider(1)]);
    assert!(!file.exists());
    drop(lock);
    await_saved(&kernel, &file, &[provider(1)]);
}

#[test]
fn a_save_that_fails_is_tried_again_though_nothing_changes() {
    for is_locked in [true, false] {
        let (folder, kernel) = (tempfile::tempdir().unwrap(), Kernel::with_manual_clock());
        let (file, draft) = (folder.path().join("registry.cache"), folder.path().join("registry.cache.new"));
        let lock = is_locked.then(|| lock(&file));
        fs::create_dir(&draft).unwrap();
        let options = RegistryOptions::new().connection_timeout(Duration::from_millis(10));
        let registry = client(&kernel, options.cache_file(&file).save_at_once(true)).1;
        let _held = registry.register(&provider(1)).unwrap();
        drop(registry.subscribe(&query()).unwrap());
        (0..20).for_each(|_| drop((kernel.advance(Duration::from_millis(100)), offline(&file).unwrap_err())));

        drop(lock);
        fs::remove_dir(&draft).unwrap();
        await_saved(&kernel, &file, &[provider(1)]);
    }
}

#[test]
fn r9_a_damaged_file_counts_as_absent_and_is_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("registry.cache");
    let cut_short = br"shop.Cart=dubbo\://127.0.0.1\:1/shop.Car";
    for damaged in [&cut_short[..], b"\xff\xfe\0\n", b"s=a\\://h/s\\u12\n", b""] {
        fs::write(&file, damaged).unwrap();
        assert!(offline(&file).is_err());
        let registry = cached(&Kernel::new(), &file);
        let _held = (registry.register(&provider(1)).unwrap(), registry.subscribe(&query()).unwrap());
        assert_eq!(offline(&file).unwrap(), [provider(1)]);
    }
}

#[test]
fn r9_clients_that_share_a_file_keep_it_whole_and_keep_each_others_lists() {
    let (folder, kernel) = (tempfile::tempdir().unwrap(), Kernel::new());
    let file = folder.path().join("registry.cache");
    let entry = |service, port| url(&format!("dubbo://h:{port}/s{service}"));
    std::thread::scope(|scope| {
        for service in 0..4 {
            let (registry, file) = (cached(&kernel, &file), &file);
            scope.spawn(move || {
                for port in 1..=10 {
                    let _held = registry.register(&entry(service, port)).unwrap();
                    drop(registry.subscribe(&entry(service, port)).unwrap());
                    assert!(offline(file).unwrap().contains(&entry(service, port)));
                }
            });
        }
    });
    assert_eq!(offline(&file).unwrap(), [0, 1, 2, 3].map(|service| entry(service, 10)));
}

#[test]
#[cfg(all(feature = "remote", feature = "server"))]
fn with_a_cache_an_application_starts_while_its_registry_is_down() {
    let (folder, host) = (tempfile::tempdir().unwrap(), zookernel::registry::host("simple://127.0.0.1:0").unwrap());
    let file = folder.path().join("registry.cache");
    let address = format!("{}?file={}&save.file=true&timeout=500", host.address(), file.display());
    let subscription = zookernel::registry::connect(&address).unwrap().subscribe(&query()).unwrap();
    let _held = host.registry().register(&provider(1)).unwrap();
    expect(&subscription, &[provider(1)]);
    assert_eq!(offline(&file).unwrap(), [provider(1)], "it is saved before the subscriber is told");

    drop(host);
    assert!(zookernel::registry::connect(&format!("{address}&file.cache=false")).is_err());
    expect(&zookernel::registry::connect(&address).unwrap().subscribe(&query()).unwrap(), &[provider(1)]);
}
