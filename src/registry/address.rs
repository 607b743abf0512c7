//! Registry addresses.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use super::syntax::{Checker, Pieces, trim};
use super::{RegistryOptions, decode, encode};
use crate::Result;

const MAX_SERVERS: usize = 64;
const MAX_REGISTRIES: usize = 16;

/// Where one registry is, and how to use it: `scheme://[user:password@]host[:port][?key=value&...]`.
///
/// It displays without its login or parameters. `docs/registry.md` lists the parameters.
///
/// ```
/// use zookernel::registry::Address;
///
/// let addresses = Address::parse_all("zookeeper://a?backup=b:2182 | redis://:secret@c")?;
/// assert_eq!(addresses[0].servers(), ["a:2181", "b:2182"]);
/// assert_eq!(addresses[1].to_string(), "redis://c:6379");
/// # Ok::<(), zookernel::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Address {
    scheme: String,
    servers: Vec<String>,
    pub(super) kind: Kind,
    pub(super) options: RegistryOptions,
    /// How long an entry outlives its owner's crash.
    #[allow(dead_code, reason = "only the back ends that features turn on read it")]
    pub(super) session: Duration,
}

#[derive(Debug, Clone, Copy)]
#[allow(dead_code, reason = "only the back ends that features turn on read their settings")]
pub(super) enum Kind {
    ZooKeeper,
    Simple,
    Redis(RedisSettings),
    Multicast(MulticastSettings),
}

#[derive(Debug, Clone, Copy)]
#[cfg_attr(not(feature = "redis"), allow(dead_code))]
pub(super) struct RedisSettings {
    pub(super) database: u16,
    pub(super) replicates: bool,
    pub(super) cleans: bool,
}

#[derive(Debug, Clone, Copy)]
#[cfg_attr(not(feature = "multicast"), allow(dead_code))]
pub(super) struct MulticastSettings {
    pub(super) group: std::net::SocketAddr,
    pub(super) unicast: bool,
    pub(super) ttl: u8,
    /// The address of the network interface to use, for IPv4.
    pub(super) bind: Option<std::net::Ipv4Addr>,
}

impl Address {
    /// Reads one address, or several with `|` or `;` between them.
    pub fn parse_all(text: &str) -> Result<Vec<Self>> {
        let check = Checker::new(text, "registry address")?;
        let pieces: Vec<_> = text.split(['|', ';']).map(trim).filter(|piece| !piece.is_empty()).collect();
        // What comes before such a piece is likelier the start of a password than a registry to connect to.
        if pieces.iter().skip(1).any(|piece| piece.contains('@') && !piece.contains("://")) {
            return Err(check.refuse("login", "give a password that holds | or ; encoded, as password="));
        }
        let addresses: Vec<Self> = match pieces.len() {
            0 => Err(check.refuse("host", "it is missing")),
            1..=MAX_REGISTRIES => pieces.into_iter().map(|piece| Self::parse(piece, check)).collect(),
            _ => Err(check.refuse("list", format_args!("it has over {MAX_REGISTRIES} registries"))),
        }?;
        let mut files = BTreeSet::new();
        if !addresses.iter().flat_map(|address| &address.options.cache_file).all(|file| files.insert(file)) {
            return Err(check.refuse("file", "two registries would overwrite each other's lists in it"));
        }
        Ok(addresses)
    }

    /// The scheme in lower case. As in Dubbo, an address that has none is `dubbo`, the Simple registry.
    pub fn scheme(&self) -> &str {
        &self.scheme
    }

    /// Each server as `host:port`, the first before its backups.
    pub fn servers(&self) -> &[String] {
        &self.servers
    }

    fn parse(text: &str, check: Checker<'_>) -> Result<Self> {
        let pieces = Pieces::cut(text);
        let params = Params { values: pieces.params().map(|(k, v)| (k.to_ascii_lowercase(), v)).collect(), check };
        let may_hold_at = |key: &str| ["password", "username", "file", "group", "application"].contains(&key);
        let has_stray_at =
            |(key, value): (&String, &&str)| key.contains('@') || value.contains('@') && !may_hold_at(key);
        if pieces.path.contains('@') || params.values.iter().any(has_stray_at) {
            return Err(check.refuse("login", "give a password that holds / or ? encoded, as password="));
        }
        let scheme = pieces.scheme.unwrap_or("dubbo").to_ascii_lowercase();
        check.scheme(&scheme)?;
        let usual_port = match scheme.as_str() {
            "zookeeper" => 2181,
            "redis" => 6379,
            "multicast" => 1234,
            "simple" | "dubbo" => 9090,
            _ => return Err(check.refuse_piece("scheme", &scheme, "is not zookeeper, redis, multicast or simple")),
        };
        let backups =
            params.text("backup").into_iter().flat_map(|list| list.split(',')).filter(|s| !trim(s).is_empty());
        let servers = pieces.servers.split(',').chain(backups).map(|server| with_port(server, usual_port, check));
        let servers: Vec<_> = servers.collect::<Result<_>>()?;
        if servers.len() > MAX_SERVERS {
            return Err(check.refuse("backup", format_args!("there are over {MAX_SERVERS} servers")));
        }
        // Dubbo's own logs print addresses with this path, and people copy them.
        let path = Some(pieces.path).filter(|path| !path.is_empty() && !path.ends_with(".RegistryService"));
        if let Some(path) = path.filter(|_| scheme != "redis") {
            return Err(check.refuse_piece("path", path, "has no meaning here: choose a root with group="));
        }
        let mut options = params.options(pieces.login, scheme == "redis")?;
        if scheme == "multicast" && params.text("timeout").is_none() {
            options.connection_timeout = Duration::from_secs(1);
        }
        let kind = match scheme.as_str() {
            "zookeeper" => Kind::ZooKeeper,
            "redis" => Kind::Redis(params.redis(path)?),
            "multicast" if options.login.is_some() => return Err(check.refuse("login", "multicast has none")),
            "multicast" => Kind::Multicast(params.multicast(&servers)?),
            _ => Kind::Simple,
        };
        options.cache_file = params.cache_file(&servers[0], kind, &options)?;
        let session = params.millis("session")?.or(params.millis("zk.session.expire")?);
        Ok(Self { scheme, servers, kind, options, session: session.unwrap_or(Duration::from_secs(60)) })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", self.scheme, self.servers.join(","))
    }
}

fn with_port(server: &str, usual_port: u16, check: Checker<'_>) -> Result<String> {
    let server = trim(server);
    let (host, port) = check.server(server)?;
    check.visible("host", host)?;
    if host.is_empty() {
        return Err(check.refuse("host", "it is missing"));
    }
    if host.contains(':') && !host.starts_with('[') {
        return Err(check.refuse_piece("host", server, "needs brackets if it is IPv6, as in [::1]:2181"));
    }
    let has_port = server.len() > host.len();
    Ok(format!("{host}:{}", if has_port { port } else { usual_port }))
}

/// An address's parameters. Those that mean nothing here are ignored, since Dubbo has many.
struct Params<'a> {
    values: BTreeMap<String, &'a str>,
    check: Checker<'a>,
}

impl Params<'_> {
    fn options(&self, login: Option<&str>, is_redis: bool) -> Result<RegistryOptions> {
        let mut options = RegistryOptions::new();
        if let Some(group) = self.text("group") {
            self.check.visible("group", group)?;
            options = options.group(group);
        }
        // As for redis-cli, one word is the password.
        let is_password = is_redis && self.text("password").is_none();
        let alone = |word| if is_password { ("", word) } else { (word, "") };
        let (user, password) = login.map(|login| login.split_once(':').unwrap_or_else(|| alone(login))).unzip();
        let user = self.read("username", "encoded text", |text| decode(text).ok())?.or(user.map(str::to_owned));
        let password = self.read("password", "encoded text", |text| decode(text).ok())?.or(password.map(str::to_owned));
        if user.is_some() || password.is_some() {
            options = options.login(&user.unwrap_or_default(), &password.unwrap_or_default());
        }
        options.check = self.flag("check")?.unwrap_or(options.check);
        options.retry_period = self.millis("retry.period")?.unwrap_or(options.retry_period);
        options.connection_timeout = self.millis("timeout")?.unwrap_or(options.connection_timeout);
        options.saves_at_once = self.flag("save.file")?.unwrap_or(false);
        Ok(options)
    }

    fn cache_file(&self, server: &str, kind: Kind, options: &RegistryOptions) -> Result<Option<PathBuf>> {
        match (self.flag("file.cache")?, self.text("file")) {
            (Some(false), _) | (None, None) => return Ok(None),
            (_, Some(path)) => return Ok(Some(path.into())),
            (Some(true), None) => {}
        }
        let home = std::env::home_dir().ok_or_else(|| self.check.refuse("file.cache", "there is no home directory"))?;
        let name = format!("dubbo-registry-{}-{server}", self.text("application").unwrap_or("null"));
        // Dubbo's name ends there, and so is the same for all the registries that one server holds.
        let mut name = name.replace([':', '/', '\\'], "-");
        name.extend(options.unusual_group().map(|group| format!(",group={}", encode(group))));
        if let Kind::Redis(RedisSettings { database: database @ 1.., .. }) = kind {
            name += &format!(",db.index={database}");
        }
        Ok(Some(home.join(".dubbo").join(name + ".cache")))
    }

    fn redis(&self, path: Option<&str>) -> Result<RedisSettings> {
        let replicates = |mode: &str| match mode.to_ascii_lowercase().as_str() {
            "failover" => Some(false),
            "replicate" => Some(true),
            _ => None,
        };
        let fault = "is not a database's number: a root is chosen with group=";
        let in_path = path.map(|path| path.trim_end_matches('/').parse().or(Err(path))).transpose();
        let in_path = in_path.map_err(|path| self.check.refuse_piece("path", path, fault))?;
        let index = self.read("db.index", "a database's number", |text| text.parse().ok())?;
        if in_path.zip(index).is_some_and(|(in_path, index)| in_path != index) {
            return Err(self.check.refuse("db.index", "the path names another database"));
        }
        Ok(RedisSettings {
            database: index.or(in_path).unwrap_or(0),
            replicates: self.read("cluster", "failover or replicate", replicates)?.unwrap_or(false),
            cleans: self.flag("clean")?.unwrap_or(true),
        })
    }

    fn multicast(&self, servers: &[String]) -> Result<MulticastSettings> {
        let [server] = servers else { return Err(self.check.refuse("backup", "multicast has no servers")) };
        let group = server.parse().ok().filter(|group: &std::net::SocketAddr| group.ip().is_multicast());
        let fault = "is not from 224.0.0.0 to 239.255.255.255, nor an IPv6 address that starts with ff";
        let group = group.ok_or_else(|| self.check.refuse_piece("host", server, fault))?;
        if group.port() == 0 {
            return Err(self.check.refuse("port", "a multicast group cannot use port 0"));
        }
        let bind = |text: &str| text.parse().ok().filter(|_| matches!(group.ip(), IpAddr::V4(_)));
        Ok(MulticastSettings {
            group,
            unicast: self.flag("unicast")?.unwrap_or(false),
            ttl: self.read("ttl", "a number from 0 to 255", |text| text.parse().ok())?.unwrap_or(1),
            bind: self.read("bind", "an IPv4 address, for an IPv4 group", bind)?,
        })
    }

    fn text(&self, key: &str) -> Option<&str> {
        self.values.get(key).copied().filter(|value| !value.is_empty())
    }

    fn flag(&self, key: &str) -> Result<Option<bool>> {
        self.read(key, "true or false", |text| text.to_ascii_lowercase().parse().ok())
    }

    fn millis(&self, key: &str) -> Result<Option<Duration>> {
        let millis =
            self.read(key, "a positive number of milliseconds", |text| text.parse::<i32>().ok().filter(|&n| n > 0));
        Ok(millis?.map(|millis| Duration::from_millis(millis.unsigned_abs().into())))
    }

    fn read<T>(&self, key: &str, expected: &str, parse: impl FnOnce(&str) -> Option<T>) -> Result<Option<T>> {
        let Some(text) = self.text(key) else { return Ok(None) };
        parse(text).map(Some).ok_or_else(|| self.check.refuse_piece(key, text, &format!("is not {expected}")))
    }
}
