//! A service registry in Apache Dubbo's model and formats, on ZooKeeper, Redis, multicast or one of your own processes.
//!
//! Providers [register](Registry::register) service URLs, consumers [subscribe](Registry::subscribe) and are told the
//! current list, and a monitor can watch [everything](ServiceUrl::everything).

mod address;
mod board;
mod cache;
mod client;
mod connect;
mod escape;
mod filter;
mod handle;
mod intents;
mod member;
mod mirror;
#[cfg(feature = "multicast")]
mod multicast;
mod options;
#[cfg(feature = "redis")]
mod redis;
mod registration;
mod service;
#[cfg(feature = "server")]
mod simple;
mod store;
mod subscription;
mod syntax;
mod turns;
mod upkeep;
mod url;
mod view;
mod zookeeper;

pub use address::Address;
pub use connect::connect;
pub use escape::{decode, encode};
pub use handle::Registry;
pub use options::RegistryOptions;
pub use registration::Registration;
pub use service::Service;
#[cfg(feature = "server")]
pub use simple::{Host, host};
pub use subscription::{Notification, Subscription};
pub use url::ServiceUrl;

#[cfg(doctest)]
#[doc = include_str!("../../docs/registry.md")]
struct Manual;

/// Feeds `input` to the parsers of what comes from outside: a cache file, a stored name and a datagram.
#[cfg(fuzzing)]
pub fn fuzz(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    if let Some(mut urls) = cache::properties::parse(&text) {
        let mut read_back =
            cache::properties::parse(&cache::properties::format(urls.clone())).expect("what is saved can be loaded");
        for urls in [&mut urls, &mut read_back] {
            urls.sort();
            urls.dedup();
        }
        assert_eq!(urls, read_back);
    }
    store::Naming::Encoded.read(&filter::Folder::new("s", "providers"), &text);
    #[cfg(feature = "multicast")]
    multicast::fuzz(input);
}
