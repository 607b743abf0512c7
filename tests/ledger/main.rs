//! Ledgers and logs through their public API.

#![cfg(all(feature = "ledger", feature = "sim"))]

mod bookies;
mod disk;
mod ids;
mod known_bugs;
mod ledgers;
mod logs;
mod outages;
mod replication;
mod search;
mod support;
mod timeouts;
