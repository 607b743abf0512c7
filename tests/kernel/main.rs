//! The embedded kernel through its public API.

mod acls;
mod bad_input;
mod branches;
mod faults;
mod grants;
mod leaks;
mod linearizability;
mod model;
mod nodes;
mod programs;
mod sessions;
mod support;
mod threads;
mod views;
mod waiting;
mod watches;
