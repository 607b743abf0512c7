//! The simulator, as its users see it.

#![cfg(feature = "sim")]

mod checks;
mod coroutines;
mod determinism;
mod faults;
mod history;
mod leaks;
mod processes;
mod replay;
mod reports;
mod sample;
mod search;
mod shrinking;
mod stalls;
mod support;
mod vacuity;
