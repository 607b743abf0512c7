//! Runs Debian's Apache ZooKeeper (`apt-get install zookeeper`) on loopback, for tests that need the real thing.
//!
//! Include it with `#[path = "../support/zookeeper.rs"] mod zookeeper;`.

#![allow(dead_code, reason = "each test binary uses its own part")]

use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock};
use std::thread;
use std::time::{Duration, Instant};

/// The jar's own class path lacks the codec that TLS needs.
const CLASSPATH: &str =
    "/usr/share/java/zookeeper.jar:/usr/share/java/slf4j-simple.jar:/usr/share/java/netty-codec.jar";
/// A test's server lives for seconds, so a quick start counts for more than peak speed.
const LIGHT_JVM: [&str; 6] =
    ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xshare:auto", "-Xms32m", "-Xmx512m"];
const START_TIMEOUT: Duration = Duration::from_secs(90);

/// One server process, which is killed when this is dropped.
pub(crate) struct ZooKeeper {
    address: SocketAddr,
    options: ZooKeeperOptions,
    scratch: PathBuf,
    process: Option<Child>,
}

/// How to start a server. By default it never syncs, and allows session timeouts from 0.2 to 60 seconds.
#[derive(Clone, Default)]
pub(crate) struct ZooKeeperOptions {
    data_dir: Option<PathBuf>,
    settings: Vec<(String, String)>,
    properties: Vec<String>,
}

impl ZooKeeperOptions {
    pub(crate) fn new() -> Self {
        Self::default()
    }

    /// Keeps the data in `<dir>/version-2`, which outlives the server, in place of a scratch directory.
    pub(crate) fn data_dir(mut self, dir: impl AsRef<Path>) -> Self {
        self.data_dir = Some(dir.as_ref().to_owned());
        self
    }

    /// Adds a line to `zoo.cfg`, overriding any default.
    pub(crate) fn setting(mut self, key: &str, value: impl ToString) -> Self {
        self.settings.push((key.to_owned(), value.to_string()));
        self
    }

    /// Sets a Java system property.
    pub(crate) fn property(mut self, key: &str, value: impl ToString) -> Self {
        self.properties.push(format!("-D{key}={}", value.to_string()));
        self
    }

    /// Starts a standalone server and waits until it serves.
    pub(crate) fn start(self) -> ZooKeeper {
        let mut server = self.prepare();
        server.restart();
        server
    }

    /// Starts `size` servers as one ensemble and waits until all of them serve.
    pub(crate) fn start_ensemble(self, size: usize) -> Vec<ZooKeeper> {
        self.start_members(vec![None; size])
    }

    /// As [`start_ensemble`](Self::start_ensemble), with a server on each of these data directories.
    pub(crate) fn start_ensemble_in(self, dirs: &[impl AsRef<Path>]) -> Vec<ZooKeeper> {
        self.start_members(dirs.iter().map(|dir| Some(dir.as_ref().to_owned())).collect())
    }

    fn start_members(mut self, dirs: Vec<Option<PathBuf>>) -> Vec<ZooKeeper> {
        for id in 1..=dirs.len() {
            self = self.setting(&format!("server.{id}"), format!("127.0.0.1:{}:{}", free_port(), free_port()));
        }
        let mut servers: Vec<_> =
            dirs.into_iter().map(|data_dir| Self { data_dir, ..self.clone() }.prepare()).collect();
        for (server, id) in servers.iter_mut().zip(1..) {
            fs::write(server.data_dir().join("myid"), format!("{id}\n")).unwrap();
            server.launch();
        }
        servers.iter_mut().for_each(ZooKeeper::wait_until_serving);
        servers
    }

    fn prepare(self) -> ZooKeeper {
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, free_port()));
        let scratch = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("zookeeper-{:016x}", fastrand::u64(..)));
        let server = ZooKeeper { address, options: self, scratch, process: None };
        fs::create_dir_all(&server.scratch).unwrap();
        fs::create_dir_all(server.data_dir()).unwrap();
        fs::write(server.scratch.join("zoo.cfg"), server.config()).unwrap();
        server
    }
}

impl ZooKeeper {
    /// Starts a standalone server with the default options.
    pub(crate) fn start() -> Self {
        ZooKeeperOptions::new().start()
    }

    /// A default server that all of a process's tests share, so each must keep to paths of its own.
    pub(crate) fn shared() -> Arc<Self> {
        static SHARED: LazyLock<(Arc<ZooKeeper>, Child)> = LazyLock::new(|| {
            let server = ZooKeeper::start();
            // A static is never dropped. This shell's input ends when the process does, however that comes about.
            let undertaker = Command::new("sh")
                .args(["-c", r#"read _; kill -9 "$1"; rm -rf "$2""#, "sh"])
                .arg(server.process.as_ref().unwrap().id().to_string())
                .arg(&server.scratch)
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn();
            (Arc::new(server), undertaker.unwrap())
        });
        SHARED.0.clone()
    }

    /// Where clients connect. It stays the same across restarts.
    pub(crate) fn address(&self) -> SocketAddr {
        self.address
    }

    /// The directory that holds `version-2`.
    pub(crate) fn data_dir(&self) -> PathBuf {
        self.options.data_dir.clone().unwrap_or_else(|| self.scratch.join("data"))
    }

    /// Kills the process with no warning, and waits until it is gone.
    pub(crate) fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.kill();
            let _ = process.wait();
        }
    }

    /// Kills the server if it runs, starts it on the same port and data, and waits until it serves.
    pub(crate) fn restart(&mut self) {
        self.launch();
        self.wait_until_serving();
    }

    /// Sends a four-letter word and returns the answer.
    pub(crate) fn command(&self, word: &str) -> io::Result<String> {
        let mut stream = TcpStream::connect(self.address)?;
        stream.set_read_timeout(Some(Duration::from_secs(2)))?;
        stream.write_all(word.as_bytes())?;
        let mut answer = String::new();
        stream.read_to_string(&mut answer)?;
        Ok(answer)
    }

    /// `standalone`, `leader` or `follower`, while the server serves.
    pub(crate) fn mode(&self) -> Option<String> {
        self.command("srvr").ok()?.lines().find_map(|line| line.strip_prefix("Mode: ")).map(str::to_owned)
    }

    fn config(&self) -> String {
        let mut config = format!(
            "clientPortAddress={}\nclientPort={}\ndataDir={}\n",
            self.address.ip(),
            self.address.port(),
            self.data_dir().display()
        );
        config.push_str(
            "tickTime=100\nmaxSessionTimeout=60000\ninitLimit=300\nsyncLimit=100\nforceSync=no\npreAllocSize=1024\n\
             maxClientCnxns=0\nadmin.enableServer=false\n4lw.commands.whitelist=*\nextendedTypesEnabled=true\n",
        );
        for (key, value) in &self.options.settings {
            writeln!(config, "{key}={value}").unwrap();
        }
        config
    }

    fn launch(&mut self) {
        self.kill();
        let log = File::create(self.scratch.join("log")).unwrap();
        let process = Command::new("java")
            .args(LIGHT_JVM)
            .args(["-Dzookeeper.jmx.log4j.disable=true", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error"])
            .arg("-Dznode.container.checkIntervalMs=200")
            .args(&self.options.properties)
            .args(["-cp", CLASSPATH, "org.apache.zookeeper.server.quorum.QuorumPeerMain"])
            .arg(self.scratch.join("zoo.cfg"))
            .stdin(Stdio::null())
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn();
        self.process = Some(process.expect("this test needs Java and Debian's zookeeper package"));
    }

    fn wait_until_serving(&mut self) {
        let deadline = Instant::now() + START_TIMEOUT;
        while self.mode().is_none() {
            let exited = self.process.as_mut().is_none_or(|process| process.try_wait().unwrap().is_some());
            if exited || Instant::now() > deadline {
                panic!("ZooKeeper did not start:\n{}", fs::read_to_string(self.scratch.join("log")).unwrap());
            }
            thread::sleep(Duration::from_millis(25));
        }
    }
}

impl Drop for ZooKeeper {
    fn drop(&mut self) {
        self.kill();
        let _ = fs::remove_dir_all(&self.scratch);
    }
}

/// A free loopback port below the ephemeral range, so that no outgoing connection takes it while a server is down.
pub(crate) fn free_port() -> u16 {
    // In turn, since another test may have been given a port that it has yet to listen on.
    static NEXT: std::sync::LazyLock<AtomicU32> = std::sync::LazyLock::new(|| fastrand::u32(..22_000).into());
    std::iter::repeat_with(|| 10_000 + (NEXT.fetch_add(1, Ordering::Relaxed) % 22_000) as u16)
        .find(|&port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok())
        .unwrap()
}
