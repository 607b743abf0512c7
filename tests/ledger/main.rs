//! Ledgers and logs through their public API.

#![cfg(all(feature = "ledger", feature = "sim"))]

mod bookies;
mod disk;
#[cfg(feature = "remote")]
mod ensemble;
mod ids;
mod known_bugs;
mod ledgers;
mod logs;
mod outages;
mod replication;
mod search;
mod support;
mod timeouts;
#[cfg(feature = "remote")]
#[path = "../support/zookeeper.rs"]
mod zookeeper;
