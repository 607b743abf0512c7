//! The ZooKeeper registry over the network: on an ensemble, or on a Simple registry's host.

use std::sync::Arc;
use std::time::Duration;

use super::ZooKeeperStore;
use crate::registry::Address;
use crate::registry::address::Kind;
use crate::registry::client::Client;
use crate::registry::store::{Store, unreachable};
use crate::remote::{self, RemoteOptions};
use crate::{Result, SessionOptions};

/// A restarted host is empty, and its providers find it within about a second.
const REFILL_TIME: Duration = Duration::from_millis(1500);
const NO_DUBBO_RPC: &str = "if that is Java's Simple registry, it needs Dubbo RPC, which zookernel does not speak";

impl ZooKeeperStore {
    pub(in crate::registry) fn connect(client: &Arc<Client>, address: &Address) -> Result<Arc<dyn Store>> {
        let options = RemoteOptions::from(SessionOptions::new().timeout(address.session));
        let (servers, options) =
            (address.servers().join(","), options.connection_timeout(client.options.connection_timeout));
        let may_be_java = address.scheme() == "dubbo";
        let dial = move || {
            let explain =
                |error| if may_be_java { unreachable(format_args!("{error} ({NO_DUBBO_RPC})")) } else { error };
            remote::connect_with(&servers, options.clone()).map_err(explain)
        };
        let grace = if matches!(address.kind, Kind::Simple) { REFILL_TIME } else { Duration::ZERO };
        Self::dial(client, Box::new(dial), grace)
    }
}
