//! Coordination recipes. Each is written on the public [`Session`](crate::Session) API alone, so it behaves the same
//! on every back end.
//!
//! A blocking call has a `try_` form that does not wait its turn and a `_timeout` form that waits so long. Both return
//! `None` if they get nothing, and leave no node behind. To end a wait from another thread, make the recipe from
//! [`Session::with_cancel`](crate::Session::with_cancel). A view's cancellation or deadline is an error, never `None`.
//!
//! Each module gives its recipe's layout, its guarantee and what a lost connection means for it. [`parts`] has what
//! they share, for recipes of your own. `docs/recipes.md` is the guide.

pub mod barrier;
pub mod cache;
pub mod config;
pub mod counter;
pub mod double_barrier;
pub mod election;
pub mod group;
mod guard;
pub mod kept_node;
mod lineage;
pub mod lock;
pub mod multi_lock;
pub mod names;
pub mod partitioner;
pub mod parts;
pub mod queue;
pub mod rw_lock;
pub mod semaphore;
mod subscription;
pub mod two_phase;

pub use barrier::Barrier;
pub use cache::{Cache, CacheView, Change, ChangeKind, LiveCache};
pub use config::{Config, Setting};
pub use counter::Counter;
pub use double_barrier::{DoubleBarrier, Inside};
pub use election::Election;
pub use group::{Group, GroupEvent, GroupWatch, Member};
pub use guard::{Contender, GrantStatus, Guard};
pub use kept_node::KeptNode;
pub use lineage::Lineage;
pub use lock::Lock;
pub use multi_lock::{MultiGuard, MultiLock};
pub use names::Names;
pub use partitioner::{Partitioner, ShareEvent};
pub use parts::naming::Dialect;
pub use queue::{Claim, Item, Queue};
pub use rw_lock::RwLock;
pub use semaphore::Semaphore;
pub use subscription::Subscription;
pub use two_phase::{Ballot, Decision, Participant, Transaction, TwoPhase, Vote};

#[cfg(doctest)]
#[doc = include_str!("../../docs/recipes.md")]
struct Manual;
