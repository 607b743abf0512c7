//! `status`.

use super::listener::Shared;
use super::parse::{self, Failure};
use super::service::guarded;
use super::text::table;
use crate::server::Monitor;

/// What a [check](super::ConsoleOptions::check) found, with a message for `status -l`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Health {
    /// The check does not apply, and is left out.
    Unknown,
    /// All is well.
    Ok(String),
    /// It works, but somebody should look.
    Warn(String),
    /// It does not work.
    Error(String),
}

impl Health {
    fn parts(&self) -> (&'static str, &str) {
        match self {
            Self::Unknown => ("UNKNOWN", ""),
            Self::Ok(message) => ("OK", message),
            Self::Warn(message) => ("WARN", message),
            Self::Error(message) => ("ERROR", message),
        }
    }
}

pub(super) fn report(shared: &Shared, arguments: &str) -> Result<Vec<String>, Failure> {
    let (is_long, None) = parse::listing(arguments)? else { return Err(Failure::USAGE) };
    let counters = shared.kernel.counters();
    let contents = format!("nodes={} sessions={} watches={}", counters.nodes, counters.sessions, counters.watches);
    let mut checks = vec![("kernel", Health::Ok(contents))];
    #[cfg(feature = "store")]
    checks.push(("store", store(&shared.kernel)));
    checks.extend(shared.options.servers.iter().map(|monitor| ("server", server(monitor))));
    let own = shared.options.checks.iter();
    checks.extend(own.map(|(resource, check)| (&resource[..], guarded(&**check).unwrap_or_else(Health::Error))));
    checks.retain(|(_, health)| *health != Health::Unknown);

    let worst = checks.iter().map(|(_, health)| health).max().map_or("OK", |health| health.parts().0);
    if !is_long {
        return Ok(vec![worst.into()]);
    }
    let unhealthy = checks.iter().filter(|(_, health)| !matches!(health, Health::Ok(_)));
    let unhealthy = unhealthy.map(|&(resource, _)| resource).collect::<Vec<_>>().join(",");
    let rows = checks.iter().map(|(resource, health)| [*resource, health.parts().0, health.parts().1]);
    let rows = rows.chain([["summary", worst, &unhealthy]]).map(|row| row.map(str::to_owned));
    Ok(table(["resource", "status", "message"], rows))
}

#[cfg(feature = "store")]
fn store(kernel: &crate::Kernel) -> Health {
    match kernel.failure() {
        Some(failure) => Health::Error(failure.to_string()),
        None if kernel.has_journal() => Health::Ok("every write has been kept".into()),
        None => Health::Unknown,
    }
}

fn server(monitor: &Monitor) -> Health {
    let Monitor { address, max_connections, .. } = monitor;
    let Some(count) = monitor.connection_count() else { return Health::Error(format!("{address} does not answer")) };
    let message = format!("{address}, {count} of {max_connections} connections");
    if count >= max_connections - max_connections / 10 { Health::Warn(message) } else { Health::Ok(message) }
}
