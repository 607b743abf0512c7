//! What the recipes are made of, for writing your own.
//!
//! | Need | Part |
//! |---|---|
//! | One body for a call's blocking, `try_` and `_timeout` forms | [`Patience`] |
//! | A create that survives a lost reply | [`create_protected`] |
//! | Any write exactly once | [`Receipts`] |
//! | A delete that is seen through | [`Session::delete_eventually`](crate::Session::delete_eventually) |
//! | Taking turns | [`Line`] |
//! | Carrying on in a successor session | [`Lineage`](super::Lineage), [`Subscription`](super::Subscription) |

mod line;
pub(super) mod naming;
mod outcomes;
mod patience;
mod pool;
mod protected;
mod receipts;
mod turn;
mod vigil;

pub use line::Line;
pub use patience::Patience;
pub use protected::create_protected;
pub use receipts::Receipts;

pub(super) use line::Role;
pub(super) use outcomes::{if_present, misuse, or_empty, read_all, read_children, skip_ops, unexpected};
pub(super) use patience::{epoch_ms, time_until};
pub(super) use pool::Pool;
pub(super) use protected::{Arrival, arrive, protect};
pub(super) use turn::{await_departure, baton_path};
pub(super) use vigil::{Vigil, unless_cut_off};
