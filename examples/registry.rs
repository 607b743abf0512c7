//! Providers that come and go, a consumer and a monitor, each with a connection of its own to one registry.
//!
//! ```text
//! cargo run --all-features --example registry                       # hosts a Simple registry itself
//! cargo run --all-features --example registry -- redis://127.0.0.1  # or any other address
//! ```

use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use zookernel::Result;
use zookernel::registry::{self, Registry, ServiceUrl};

const STEP: Duration = Duration::from_millis(300);

fn main() -> ExitCode {
    let outcome = match std::env::args().nth(1) {
        Some(address) => run(&address),
        None => registry::host("simple://127.0.0.1:0").and_then(|host| run(&host.address())),
    };
    outcome.inspect_err(|error| eprintln!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run(address: &str) -> Result<()> {
    let (monitor, consumer) = (registry::connect(address)?, registry::connect(address)?);
    thread::scope(|scope| {
        let watchers = [scope.spawn(|| watch_everything(&monitor)), scope.spawn(|| consume(&consumer))];
        let providers = [1, 2, 3].map(|number| scope.spawn(move || provide(address, number)));
        let provided = providers.map(|provider| provider.join().unwrap());
        thread::sleep(STEP);
        consumer.close();
        thread::sleep(STEP);
        monitor.close();
        provided.into_iter().chain(watchers.map(|watcher| watcher.join().unwrap())).collect()
    })
}

/// Each starts a step after the last, and serves for a while.
fn provide(address: &str, number: u32) -> Result<()> {
    thread::sleep(STEP * (number + 3));
    let url = format!("tri://127.0.0.1:5005{number}/shop.Cart?version=1").parse()?;
    let _registration = registry::connect(address)?.register(&url)?;
    thread::sleep(STEP * 5 / 2);
    Ok(())
}

fn consume(registry: &Registry) -> Result<()> {
    let query: ServiceUrl = "consumer://127.0.0.1/shop.Cart?version=1".parse()?;
    let _seen_by_monitors = registry.register(&query.with_param("category", "consumers")?)?;
    let subscription = registry.subscribe(&query)?;
    // Receiving fails once the registry is closed.
    while let Ok(providers) = subscription.recv() {
        let ports: Vec<_> = providers.urls().iter().filter_map(ServiceUrl::port).collect();
        println!("consumer: can call ports {ports:?}");
    }
    Ok(())
}

fn watch_everything(registry: &Registry) -> Result<()> {
    let subscription = registry.subscribe(&ServiceUrl::everything())?;
    while let Ok(list) = subscription.recv() {
        println!(
            " monitor: {} in {} of {}",
            list.urls().len(),
            list.category().escape_debug(),
            list.interface().escape_debug()
        );
    }
    Ok(())
}
