//! What every back end must do. Each scenario is written once, and runs on the embedded kernel, under the simulator,
//! through the wire server and on real ZooKeeper.

/// Makes a test of each scenario for each back end. One that is left out is dead code, which the compiler reports.
macro_rules! on_every_back_end {
    ($($scenario:ident),+ $(,)?) => {$(
        mod $scenario {
            #[test]
            fn embedded() {
                crate::worlds::embedded(super::$scenario);
            }

            #[test]
            #[cfg(feature = "sim")]
            fn simulated() {
                crate::worlds::simulated(super::$scenario);
            }

            #[test]
            #[cfg(all(feature = "remote", feature = "server"))]
            fn served() {
                crate::worlds::served(super::$scenario);
            }

            #[test]
            #[cfg(feature = "remote")]
            #[ignore = "needs ZooKeeper"]
            fn zookeeper() {
                crate::worlds::zookeeper(super::$scenario);
            }
        }
    )+};
}

/// Asserts that a call failed with the given error.
macro_rules! assert_fails {
    ($call:expr, $error:pat $(if $guard:expr)?) => {
        match $call {
            Err($error) $(if $guard)? => {}
            other => panic!("{} gave {other:?}", stringify!($call)),
        }
    };
}

#[cfg(feature = "remote")]
#[path = "../support/proxy.rs"]
mod proxy;
#[cfg(feature = "remote")]
#[path = "../support/zookeeper.rs"]
mod zookeeper;

mod agreement;
mod faults;
mod grants;
mod mirrors;
mod nodes;
mod options;
mod sessions;
mod watches;
mod worlds;

use std::time::Duration;

use zookernel::{Result, Watcher};

/// Far longer than anything should take, so that a busy machine fails no test.
const PATIENCE: Duration = Duration::from_secs(30);
/// For a wait that is meant to run out.
const MOMENT: Duration = Duration::from_millis(30);

/// Everything that a watcher has heard, once its server has caught up.
fn heard(watcher: &Watcher) -> Result<Vec<String>> {
    watcher.session().sync("/")?;
    std::iter::from_fn(|| watcher.try_recv().transpose()).map(|event| Ok(event?.to_string())).collect()
}
