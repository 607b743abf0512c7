//! The bounds on what callers can ask for.

/// Bounds on requests and queues. Change them through [`KernelOptions::limits`](crate::KernelOptions::limits).
///
/// ```
/// use zookernel::{Kernel, KernelOptions, Limits};
///
/// let limits = Limits::new().request_bytes(4 << 20); // To match an ensemble with a raised `jute.maxbuffer`.
/// let kernel = Kernel::with_options(KernelOptions::new().limits(limits));
/// assert_eq!(kernel.connect()?.limits().request_bytes, 4 << 20);
/// # Ok::<(), zookernel::Error>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The size of a request as ZooKeeper would receive it, paths and ACLs included. A multi counts as one request.
    /// The default is ZooKeeper's: 1,048,575.
    pub request_bytes: usize,
    /// The length of a path. The default is 65,536.
    pub path_bytes: usize,
    /// The number of segments in a path. The default is 1,024.
    pub path_depth: usize,
    /// How many unread events a watcher holds before it gets [`Overflow`](crate::EventKind::Overflow) in place of
    /// more. The default is 131,072.
    pub watcher_backlog: usize,
}

impl Limits {
    /// The defaults.
    pub fn new() -> Self {
        Self { request_bytes: 0xf_ffff, path_bytes: 64 << 10, path_depth: 1_024, watcher_backlog: 1 << 17 }
    }

    /// Sets [`request_bytes`](field@Self::request_bytes).
    #[must_use]
    pub fn request_bytes(self, request_bytes: usize) -> Self {
        Self { request_bytes, ..self }
    }

    /// Sets [`path_bytes`](field@Self::path_bytes).
    #[must_use]
    pub fn path_bytes(self, path_bytes: usize) -> Self {
        Self { path_bytes, ..self }
    }

    /// Sets [`path_depth`](field@Self::path_depth).
    #[must_use]
    pub fn path_depth(self, path_depth: usize) -> Self {
        Self { path_depth, ..self }
    }

    /// Sets [`watcher_backlog`](field@Self::watcher_backlog).
    #[must_use]
    pub fn watcher_backlog(self, watcher_backlog: usize) -> Self {
        Self { watcher_backlog, ..self }
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self::new()
    }
}
