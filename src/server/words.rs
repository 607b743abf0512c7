//! The four-letter words, in the forms that ZooKeeper's monitoring tools parse.

use std::fmt::{self, Display, Formatter};
use std::time::{Duration, SystemTime};

use super::ServerOptions;
use super::traffic::{ConnectionInfo, Traffic};
use crate::jute::opcode;
use crate::kernel::Kernel;
use crate::model::{SessionId, WatchKind, ZnodePath};
use crate::state::WatchSummary;

/// Clients choose which requests to use by the leading numbers.
/// The date is there for the tools that parse one. A build is not stamped with its own.
const VERSION: &str = concat!("3.9.5-zookernel-", env!("CARGO_PKG_VERSION"), ", built on 1970-01-01 00:00 UTC");

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Word {
    AreYouOk,
    IsReadOnly,
    Server,
    Monitor,
    Environment,
    Configuration,
    WatchSummary,
    Statistics,
    Connections,
    Dump,
    WatchesBySession,
    WatchesByPath,
    ResetServer,
    ResetConnections,
}

const SPELLINGS: [(&str, Word); 14] = [
    ("ruok", Word::AreYouOk),
    ("isro", Word::IsReadOnly),
    ("srvr", Word::Server),
    ("mntr", Word::Monitor),
    ("envi", Word::Environment),
    ("conf", Word::Configuration),
    ("wchs", Word::WatchSummary),
    ("stat", Word::Statistics),
    ("cons", Word::Connections),
    ("dump", Word::Dump),
    ("wchc", Word::WatchesBySession),
    ("wchp", Word::WatchesByPath),
    ("srst", Word::ResetServer),
    ("crst", Word::ResetConnections),
];

impl Word {
    pub(super) fn parse(letters: [u8; 4]) -> Option<Self> {
        SPELLINGS.iter().find(|(spelling, _)| spelling.as_bytes().eq_ignore_ascii_case(&letters)).map(|&(_, word)| word)
    }

    /// Whether its answer must wait until what it shows is safe.
    pub(super) fn shows_the_tree(self) -> bool {
        !matches!(self, Self::AreYouOk | Self::IsReadOnly | Self::Environment | Self::Configuration)
    }

    /// Whether it neither names a client, a session or a path, nor changes anything.
    fn is_public(self) -> bool {
        !self.shows_the_tree() || matches!(self, Self::Server | Self::Monitor | Self::WatchSummary)
    }
}

/// What the words report on.
pub(super) struct Status<'a> {
    pub(super) kernel: &'a Kernel,
    pub(super) options: &'a ServerOptions,
    pub(super) connections: &'a dyn Fn() -> Vec<ConnectionInfo>,
    pub(super) connection_count: usize,
    pub(super) traffic: Traffic,
    pub(super) uptime: Duration,
}

struct Answer<'a>(&'a Status<'a>, Word);

impl Display for Answer<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self(status, word) = *self;
        match word {
            Word::AreYouOk => f.write_str("imok"),
            Word::IsReadOnly => f.write_str("rw"),
            Word::Server | Word::Statistics => status.summary(f, word == Word::Statistics),
            Word::Monitor => status.monitor(f),
            Word::Environment => {
                let (os, arch) = (std::env::consts::OS, std::env::consts::ARCH);
                writeln!(f, "Environment:\nzookeeper.version={VERSION}\nos.name={os}\nos.arch={arch}")
            }
            Word::Configuration => status.configuration(f),
            Word::WatchSummary => status.watch_summary(f),
            Word::Connections => clients(f, &(status.connections)(), true),
            Word::Dump => status.dump(f),
            Word::WatchesBySession => grouped(f, status.data_watches()),
            Word::WatchesByPath => grouped(f, status.data_watches().into_iter().map(|(id, path)| (path, id)).collect()),
            Word::ResetServer => writeln!(f, "Server stats reset."),
            Word::ResetConnections => writeln!(f, "Connection stats reset."),
        }
    }
}

impl Status<'_> {
    pub(super) fn answer(&self, word: Word, is_local: bool) -> String {
        match SPELLINGS.iter().find(|&&(_, known)| known == word && !is_local && !word.is_public()) {
            Some((spelling, _)) => format!("{spelling} is not executed because it is not in the whitelist.\n"),
            None => Answer(self, word).to_string(),
        }
    }

    fn summary(&self, f: &mut Formatter<'_>, with_clients: bool) -> fmt::Result {
        let (counters, traffic) = (self.kernel.counters(), &self.traffic);
        writeln!(f, "Zookeeper version: {VERSION}")?;
        if with_clients {
            writeln!(f, "Clients:")?;
            clients(f, &(self.connections)(), false)?;
        }
        let (min, mean, max) =
            (traffic.min_latency.as_millis(), traffic.mean_latency_ms(), traffic.max_latency.as_millis());
        writeln!(
            f,
            "Latency min/avg/max: {min}/{mean:.4}/{max}\nReceived: {}\nSent: {}",
            traffic.received, traffic.sent
        )?;
        writeln!(f, "Connections: {}\nOutstanding: 0\nZxid: {:#x}", self.connection_count, counters.zxid)?;
        // ZooKeeper counts the root twice.
        writeln!(f, "Mode: standalone\nNode count: {}", counters.nodes + 1)
    }

    fn monitor(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (counters, traffic) = (self.kernel.counters(), &self.traffic);
        let mut line = |key: &str, value: &dyn Display| writeln!(f, "zk_{key}\t{value}");
        line("version", &VERSION)?;
        line("server_state", &"standalone")?;
        line("avg_latency", &format_args!("{:.4}", traffic.mean_latency_ms()))?;
        line("min_latency", &traffic.min_latency.as_millis())?;
        line("max_latency", &traffic.max_latency.as_millis())?;
        line("packets_received", &traffic.received)?;
        line("packets_sent", &traffic.sent)?;
        line("num_alive_connections", &self.connection_count)?;
        line("outstanding_requests", &0)?;
        line("znode_count", &(counters.nodes + 1))?;
        line("watch_count", &counters.watches)?;
        line("ephemerals_count", &self.kernel.ephemeral_count())?;
        line("global_sessions", &counters.sessions)?;
        line("approximate_data_size", &self.kernel.data_bytes())?;
        if let Some(files) = open_files() {
            line("open_file_descriptor_count", &files)?;
        }
        line("uptime", &self.uptime.as_millis())
    }

    fn configuration(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let options = self.options;
        writeln!(f, "clientPort={}\nsecureClientPort=-1", options.address.port())?;
        writeln!(f, "dataDir=\ndataDirSize=0\ndataLogDir=\ndataLogSize=0")?;
        writeln!(f, "tickTime={}\nmaxClientCnxns={}", options.tick.as_millis(), options.max_connections)?;
        writeln!(f, "minSessionTimeout={}", options.min_timeout().as_millis())?;
        writeln!(f, "maxSessionTimeout={}", options.max_timeout().as_millis())?;
        writeln!(f, "clientPortListenBacklog=-1\nserverId=0")
    }

    /// ZooKeeper's listings leave out the watches on children.
    fn data_watches(&self) -> Vec<(SessionId, ZnodePath)> {
        let watches = self.kernel.list_watches().into_iter().filter(|watch| watch.kind != WatchKind::Children);
        let mut pairs: Vec<_> = watches.map(|watch| (watch.session, watch.path)).collect();
        pairs.dedup();
        pairs
    }

    fn watch_summary(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let WatchSummary { watchers, paths, watches } = self.kernel.watch_summary();
        writeln!(f, "{watchers} connections watching {paths} paths\nTotal watches:{watches}")
    }

    fn dump(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut sessions = self.kernel.list_sessions();
        writeln!(f, "SessionTracker dump:\nSessions ({}):", sessions.len())?;
        for session in &sessions {
            let state = if session.is_connected { "connected" } else { "disconnected" };
            writeln!(f, "\t{}\t{}ms\t{state}", session.id, session.timeout.as_millis())?;
        }
        sessions.retain(|session| !session.ephemerals.is_empty());
        writeln!(f, "ephemeral nodes dump:\nSessions with Ephemerals ({}):", sessions.len())?;
        for session in &sessions {
            writeln!(f, "{}:", session.id)?;
            session.ephemerals.iter().try_for_each(|path| writeln!(f, "\t{}", path.escape_debug()))?;
        }
        writeln!(f, "Connections dump:")?;
        (self.connections)().iter().try_for_each(|client| {
            writeln!(f, "\tip: /{} sessionId: {:#x}", client.address, client.session.map_or(0, SessionId::get))
        })
    }
}

/// Linux 6.2 and later give the count as the directory's size, which spares a look at every socket.
fn open_files() -> Option<u64> {
    let size = std::fs::metadata("/proc/self/fd").ok().map(|directory| directory.len());
    let listed = || Some(std::fs::read_dir("/dev/fd").ok()?.count() as u64);
    size.filter(|&size| cfg!(target_os = "linux") && size > 0).or_else(listed)
}

fn clients(f: &mut Formatter<'_>, connections: &[ConnectionInfo], in_full: bool) -> fmt::Result {
    for client in connections {
        let (traffic, is_reading) = (&client.traffic, u8::from(client.session.is_some()));
        write!(f, " /{}[{is_reading}](queued=0,recved={},sent={}", client.address, traffic.received, traffic.sent)?;
        if let Some(session) = client.session.filter(|_| in_full) {
            let epoch_ms =
                |time: SystemTime| time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis();
            let (since, timeout) = (epoch_ms(client.since), client.timeout.as_millis());
            write!(f, ",sid={session},lop={},est={since},to={timeout}", client.opcode.map_or("SESS", abbreviation))?;
            write!(f, ",lcxid={:#x},lzxid={:#x},lresp={}", client.xid, client.zxid, epoch_ms(client.last_heard))?;
            write!(f, ",llat={},minlat={}", traffic.last_latency.as_millis(), traffic.min_latency.as_millis())?;
            write!(f, ",avglat={:.0},maxlat={}", traffic.mean_latency_ms(), traffic.max_latency.as_millis())?;
        }
        writeln!(f, ")")?;
    }
    writeln!(f)
}

/// Each key on a line, with its values indented below it. A watch's path is whatever its client sent, so it is escaped.
fn grouped<K: Ord + Display, V: Ord + Display>(f: &mut Formatter<'_>, mut pairs: Vec<(K, V)>) -> fmt::Result {
    pairs.sort_unstable();
    for group in pairs.chunk_by(|a, b| a.0 == b.0) {
        writeln!(f, "{}", group[0].0.to_string().escape_debug())?;
        group.iter().try_for_each(|(_, value)| writeln!(f, "\t{}", value.to_string().escape_debug()))?;
    }
    writeln!(f)
}

fn abbreviation(opcode: i32) -> &'static str {
    match opcode {
        opcode::CREATE | opcode::CREATE2 | opcode::CREATE_CONTAINER | opcode::CREATE_TTL => "CREA",
        opcode::DELETE => "DELE",
        opcode::EXISTS => "EXIS",
        opcode::GET_DATA => "GETD",
        opcode::SET_DATA => "SETD",
        opcode::GET_ACL => "GETA",
        opcode::SET_ACL => "SETA",
        opcode::GET_CHILDREN | opcode::GET_CHILDREN2 => "GETC",
        opcode::SYNC => "SYNC",
        opcode::PING => "PING",
        opcode::MULTI => "MULT",
        opcode::MULTI_READ => "MLTR",
        opcode::SET_WATCHES | opcode::SET_WATCHES2 => "SETW",
        opcode::CLOSE_SESSION => "CLOS",
        _ => "NA",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_distant_peer_learns_of_no_session_client_or_path() {
        let kernel = Kernel::new();
        let session = kernel.connect().unwrap();
        session.create("/secret", b"", crate::CreateMode::Ephemeral).unwrap();
        let watcher = session.watcher();
        watcher.get("/secret").unwrap();
        let client = ConnectionInfo { session: Some(session.id()), ..ConnectionInfo::new(([127, 0, 0, 9], 9).into()) };
        let (options, connections) = (&ServerOptions::new(), &|| vec![client.clone()]);
        let status = Status {
            kernel: &kernel,
            options,
            connections,
            connection_count: 1,
            traffic: Traffic::default(),
            uptime: Duration::ZERO,
        };
        let revealing = |is_local| {
            let secrets = ["/secret", "127.0.0.9", &session.id().to_string()].map(str::to_owned);
            let reveals = |word| secrets.iter().any(|secret| status.answer(word, is_local).contains(secret));
            SPELLINGS.iter().filter(|&&(_, word)| reveals(word)).map(|&(spelling, _)| spelling).collect::<Vec<_>>()
        };
        assert_eq!(revealing(true), ["stat", "cons", "dump", "wchc", "wchp"]);
        assert_eq!(revealing(false), [""; 0]);
        assert_eq!(status.answer(Word::Dump, false), "dump is not executed because it is not in the whitelist.\n");
        assert_eq!(status.answer(Word::AreYouOk, false), "imok");
    }
}
