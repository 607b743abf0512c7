//! The Simple registry.

use zookernel::registry::{self, Host};

use crate::common::{expect, provider, query};
use crate::contract::{Rig, suite};
use crate::process::with_processes;
use crate::zookeeper_server::free_port;

struct Simple {
    port: u16,
    host: Option<Host>,
}

impl Simple {
    fn new() -> Self {
        let mut rig = Self { port: free_port(), host: None };
        rig.start();
        rig
    }
}

impl Rig for Simple {
    fn address(&self) -> String {
        format!("simple://127.0.0.1:{}?session=6000", self.port)
    }

    fn stop(&mut self) {
        self.host = None;
    }

    fn start(&mut self) {
        self.host = Some(registry::host(&self.address()).unwrap());
    }
}

suite!(
    everywhere,
    #[cfg(test)]
    with_processes,
    Simple::new()
);
suite!(
    outages,
    #[cfg(test)]
    with_processes,
    Simple::new()
);
suite!([consumers_keep_their_lists_while_providers_refill_it] #[cfg(test)] with_processes, Simple::new());

#[test]
fn the_host_is_a_client_too_and_others_can_join_it_as_zookeeper() {
    let host = registry::host("simple://127.0.0.1:0").unwrap();
    let _held = host.registry().register(&provider(1)).unwrap();
    let server = host.server().connect_string();
    for address in [host.address(), format!("zookeeper://{server}"), server] {
        assert_eq!(registry::connect(&address).unwrap().lookup(&query()).unwrap(), [provider(1)]);
    }
}

#[test]
fn a_hosts_address_leads_to_its_group() {
    for group in ["blue", "eu/blue", "/", "dubbo"] {
        let host = registry::host(&format!("simple://127.0.0.1:0?group={group}")).unwrap();
        let _held = host.registry().register(&provider(1)).unwrap();
        assert_eq!(registry::connect(&host.address()).unwrap().lookup(&query()).unwrap(), [provider(1)], "{group}");
    }
}

#[test]
fn clients_move_to_a_restarted_host_without_waiting_out_their_sessions() {
    let address = format!("simple://127.0.0.1:{}?session=600000", free_port());
    let host = registry::host(&address).unwrap();
    let _held = Vec::from_iter((1..=20).map(|port| registry::connect(&address).unwrap().register(&provider(port))));
    drop(host);
    let host = registry::host(&address).unwrap();
    let subscription = host.registry().subscribe(&query()).unwrap();
    crate::common::eventually(|| subscription.urls().len() == 20);
}

#[test]
fn with_several_registries_a_provider_is_in_each_and_a_consumer_sees_them_all() {
    let [a, b] = [(); 2].map(|()| registry::host("simple://127.0.0.1:0").unwrap());
    let both = registry::connect(&format!("{} | {}", a.address(), b.address())).unwrap();
    let (everywhere, only_in_b) = (both.register(&provider(1)).unwrap(), b.registry().register(&provider(2)).unwrap());
    assert_eq!(a.registry().lookup(&query()).unwrap(), [provider(1)]);
    assert_eq!(both.lookup(&query()).unwrap(), [provider(1), provider(2)]);
    let subscription = both.subscribe(&query()).unwrap();
    assert_eq!(subscription.recv().unwrap().urls(), [provider(1), provider(2)]);

    b.registry().unregister(&provider(1)).unwrap();
    drop(only_in_b);
    assert_eq!(subscription.recv().unwrap().urls(), [provider(1)]);
    drop(everywhere);
    expect(&subscription, &[]);
}

#[test]
fn one_registry_that_is_down_fails_a_call_only_if_it_is_checked() {
    let [a, b] = [(); 2].map(|()| registry::host("simple://127.0.0.1:0").unwrap());
    let connect = |check| registry::connect(&format!("{};{}?timeout=100&check={check}", a.address(), b.address()));
    let (strict, lenient) = (connect(true).unwrap(), connect(false).unwrap());
    drop(b);
    assert!(strict.register(&provider(1)).is_err());
    let _held = lenient.register(&provider(2)).unwrap();
    assert_eq!(lenient.lookup(&query()).unwrap(), [provider(2)]);
    assert_eq!(lenient.subscribe(&query()).unwrap().recv().unwrap().urls(), [provider(2)]);
}

#[test]
fn what_cannot_be_hosted_or_reached_says_why() {
    let host = registry::host("simple://127.0.0.1:0").unwrap();
    let taken = registry::host(&host.address()).unwrap_err().to_string();
    assert!(taken.starts_with(&format!("cannot listen on {}: ", host.server().address())), "{taken}");
    assert!(registry::host("redis://127.0.0.1:0").unwrap_err().to_string().contains("only one simple://"));

    // It accepts connections and never answers, as a server for another protocol might.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let error = registry::connect(&format!("dubbo://{}?timeout=100", silent.local_addr().unwrap())).unwrap_err();
    assert!(error.to_string().contains("needs Dubbo RPC"), "{error}");
}

#[test]
fn every_call_in_an_outage_fails_as_transient() {
    let host = registry::host("simple://127.0.0.1:0").unwrap();
    let address = format!("{}?timeout=300", host.address());
    let registry = registry::connect(&address).unwrap();
    drop(host);
    let errors = [
        registry.register(&provider(1)).unwrap_err(),
        registry.unregister(&provider(2)).unwrap_err(),
        registry.subscribe(&query()).unwrap_err(),
        registry.lookup(&query()).unwrap_err(),
        registry::connect(&address).unwrap_err(),
    ];
    assert!(errors.iter().all(zookernel::Error::is_transient), "{errors:?}");
}
