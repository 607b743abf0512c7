//! How a kernel is made.

use std::time::Duration;

use crate::model::{Limits, Zxid};

/// Options for [`Kernel::with_options`](crate::Kernel::with_options).
#[derive(Debug, Clone)]
#[must_use]
pub struct KernelOptions {
    pub(super) has_manual_clock: bool,
    pub(super) reap_interval: Duration,
    pub(super) limits: Limits,
    pub(super) zxid: Zxid,
}

impl KernelOptions {
    /// The real clock, and ZooKeeper's own limits and reaping interval.
    pub fn new() -> Self {
        Self { has_manual_clock: false, reap_interval: Duration::from_secs(60), limits: Limits::default(), zxid: 0 }
    }

    /// Stops the clock, except when [`Kernel::advance`](crate::Kernel::advance) moves it.
    pub fn manual_clock(self, has_manual_clock: bool) -> Self {
        Self { has_manual_clock, ..self }
    }

    /// The time between the passes that delete empty containers and lapsed TTL nodes: 60 seconds by default. It is
    /// rounded up to a millisecond.
    pub fn reap_interval(self, interval: Duration) -> Self {
        Self { reap_interval: interval.max(Duration::from_millis(1)), ..self }
    }

    /// The bounds on requests and queues.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Numbers a new tree's transactions from after `zxid`, which is at most 2^62. A kernel with no store that starts
    /// beyond its predecessor keeps fencing tokens rising, and its server tells that one's clients at once that they
    /// have expired, where it would turn them away for having seen a later zxid. A data directory, even a new one,
    /// keeps its own count.
    pub fn start_after(self, zxid: Zxid) -> Self {
        Self { zxid: zxid.min(1 << 62), ..self }
    }
}

impl Default for KernelOptions {
    fn default() -> Self {
        Self::new()
    }
}
