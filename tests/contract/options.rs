//! Every module treats an option that nothing could meet in the same way.

use std::time::Duration;

use zookernel::{Error, Kernel, Result, SessionOptions};

#[test]
fn a_timeout_under_a_millisecond_is_refused_by_name() -> Result<()> {
    let (kernel, brief) = (Kernel::new(), Duration::from_micros(999));
    let refusals = [
        ("a session timeout", kernel.connect_with(SessionOptions::new().timeout(brief)).err()),
        #[cfg(feature = "remote")]
        ("a connection timeout", {
            let options = zookernel::remote::RemoteOptions::new().connection_timeout(brief);
            zookernel::remote::connect_with("127.0.0.1:1", options).err()
        }),
        #[cfg(feature = "registry")]
        ("a connection timeout", {
            let options = zookernel::registry::RegistryOptions::new().connection_timeout(brief);
            zookernel::registry::Registry::on_with(&kernel.connect()?, options).err()
        }),
        #[cfg(feature = "server")]
        ("a tick", zookernel::server::ServerOptions::new().tick(brief).start(&kernel).err()),
        #[cfg(feature = "ledger")]
        (
            "a bookie timeout",
            match zookernel::ledger::Ledgers::new(&kernel.connect()?, "/l").bookie_timeout(brief) {
                Err(zookernel::ledger::Error::Session(error)) => Some(error),
                _ => None,
            },
        ),
    ];
    for (name, refusal) in refusals {
        assert_eq!(refusal, Some(Error::Misuse { reason: format!("{name} must be at least 1ms, not 999µs").into() }));
    }
    Ok(())
}

#[test]
#[cfg(all(feature = "server", feature = "store"))]
fn a_count_that_is_too_low_is_refused_before_anything_is_made() {
    let scratch = tempfile::tempdir().unwrap();
    let (dir, server) =
        (zookernel::store::DataDir::new(scratch.path().join("d")), zookernel::server::ServerOptions::new());
    let refusals = [
        ("snap_count", Kernel::open(dir.clone().snap_count(0)).err()),
        ("keep_snapshots", Kernel::open(dir.keep_snapshots(1)).err()),
        ("max_connections", server.clone().max_connections(0).start(&Kernel::new()).err()),
        ("buffer_bytes", server.buffer_bytes(0).start(&Kernel::new()).err()),
    ];
    for (name, refusal) in refusals {
        assert!(matches!(&refusal, Some(Error::Misuse { reason }) if reason.contains(name)), "{name}: {refusal:?}");
    }
    assert!(!scratch.path().join("d").exists());
}

#[test]
#[cfg(all(feature = "registry", feature = "remote", feature = "server", feature = "sim"))]
fn any_duration_may_be_as_long_as_can_be() -> Result<()> {
    use zookernel::registry::{Registry, RegistryOptions};
    use zookernel::{CreateMode, KernelOptions, remote, server, sim};
    const EVER: Duration = Duration::MAX;
    let (kernel, options) = (Kernel::with_options(KernelOptions::new().reap_interval(EVER)), SessionOptions::new());
    let options = options.timeout(EVER).lease(true);
    let work = |session: zookernel::Session| {
        let session = session.with_timeout(EVER);
        session.renew()?;
        session.ensure_path("/container", CreateMode::Container)?;
        session
            .create("/container/n", b"", CreateMode::Persistent)
            .and_then(|_| session.delete_recursive("/container/n"))?;
        let registry = Registry::on_with(&session, RegistryOptions::new().retry_period(EVER).connection_timeout(EVER))?;
        let url = "tri://10.0.0.7:1/shop.Cart".parse()?;
        let _registration = registry.register(&url)?;
        assert!(registry.subscribe(&"consumer://10.0.0.9/shop.Cart".parse()?)?.recv_timeout(EVER)?.is_some());
        Ok(())
    };
    work(kernel.connect_with(options.clone())?)?;
    let server = server::ServerOptions::new().tick(EVER).start(&kernel)?;
    let remote_options = remote::RemoteOptions::from(options.clone()).connection_timeout(EVER);
    work(remote::connect_with(&server.connect_string(), remote_options)?)?;
    let search = sim::Simulation::new().ignore_environment().seeds(0..3).watchdog(EVER).session_options(options);
    search.check(|sim| work(sim.connect()?));
    Ok(())
}
