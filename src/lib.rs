//! ZooKeeper's semantics in-process.
//!
//! A [`Kernel`] holds a znode tree, its watches and its session timers. A [`Session`] reads and writes the tree,
//! a [`Watcher`] hears of changes, and the [`recipes`] build locks and elections on those two.
//!
//! ```
//! use zookernel::recipes::Lock;
//! use zookernel::{CreateMode, EventKind, Kernel};
//!
//! let kernel = Kernel::new();
//! let session = kernel.connect()?;
//! session.create("/config", b"v1", CreateMode::Persistent)?;
//!
//! let watcher = session.watcher();
//! let (_, stat) = watcher.get("/config")?;
//! session.set("/config", b"v2", stat.version)?;
//! assert_eq!(watcher.recv()?.kind, EventKind::DataChanged);
//!
//! let guard = Lock::new(&session, "/locks/report").acquire()?;
//! println!("fencing token {}", guard.token());
//! guard.release()?;
//! # Ok::<(), zookernel::Error>(())
//! ```
//!
//! Code that takes a [`Session`] runs unchanged on a kernel, under the simulator and on a real ensemble.
//!
//! # Modules and features
//!
//! | Module | What it is for | Cargo feature |
//! |---|---|---|
//! | [`recipes`] | Locks, elections, barriers, queues, caches, two-phase commit and the rest | always there |
//! | `sim` | Testing under faults, deterministically | `sim`, the only default |
//! | `remote` | Sessions on a real ZooKeeper ensemble | `remote`, or `tls` to encrypt them |
//! | `server` | Serving a kernel to any ZooKeeper client | `server` |
//! | `store` | Keeping a tree on disk in ZooKeeper's format, through `Kernel::open` | `store` |
//! | `registry` | A service registry in Dubbo's formats | `registry`, or `redis` and `multicast` for those back ends |
//! | `console` | Looking into a kernel and injecting faults over telnet | `console` |
//! | `ledger` | Replicated logs with fencing | `ledger` |
//!
//! The feature `cli` builds the `zookernel` command. The manual is the `docs` folder of the source, a page a module.
//!
//! # Conventions
//!
//! - Calls return one [`Error`], which ledgers wrap in their own. [`Error::is_transient`] says whether starting over
//!   may help.
//! - The `try_` form of a call does not wait, and its `_timeout` form gives `None` or `false` when time runs out. A
//!   [deadline](Session::with_timeout) or a [`Cancel`] on the session ends any wait with an error.
//! - Options start from `new()`, with a method for each. A timeout under a millisecond, or a count that could never
//!   work, is refused with [`Error::Misuse`] by the call that takes the options. A period is rounded up to a
//!   millisecond, and any duration may be as long as you like.

#[cfg(feature = "console")]
pub mod console;
#[cfg(any(feature = "remote", feature = "server", feature = "store"))]
mod jute;
mod kernel;
#[cfg(feature = "ledger")]
pub mod ledger;
mod model;
pub mod recipes;
#[cfg(feature = "registry")]
pub mod registry;
#[cfg(feature = "remote")]
pub mod remote;
#[cfg(feature = "server")]
pub mod server;
mod session;
#[cfg(feature = "sim")]
pub mod sim;
mod state;
#[cfg(feature = "store")]
pub mod store;

pub use kernel::{Counters, Kernel, KernelOptions};
pub use model::{
    Acl, AclFault, ChildNames, Children, CreateMode, Created, Data, Error, Event, EventKind, Fault, Limits, Op,
    OpResult, PathFault, Perms, ReadOp, ReadResult, Result, SessionId, SessionState, Stat, Version, WatchKind,
    ZnodePath, Zxid,
};
pub use session::{Cancel, Channel, Session, SessionOptions, Task, Watcher};

#[cfg(all(doctest, feature = "sim"))]
#[doc = include_str!("../README.md")]
struct Readme;
