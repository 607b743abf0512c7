//! The service URL.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::str::FromStr;
use std::sync::Arc;

use smallvec::SmallVec;

use super::filter::Filter;
use super::syntax::{Checker, Escaped, Pieces};
use crate::{Error, Result};

/// The value that stands for every interface, category, group or version.
pub(super) const ANY: &str = "*";
pub(super) const PROVIDERS: &str = "providers";
const SUBJECT: &str = "service URL";

/// `scheme://[user[:password]@]host[:port][/path][?key=value&...]`: an entry in a registry, or a query for some.
///
/// It displays as its canonical text, with the parameters sorted, and that text is its identity. Nothing in it is
/// percent-decoded. It is cheap to clone, and at most 64 KiB long. `Debug` hides any password and escapes
/// whatever could steer a terminal, so it is the form to log.
///
/// ```
/// use zookernel::registry::ServiceUrl;
///
/// let provider: ServiceUrl = "tri://10.0.0.7:50051/shop.Cart?version=2&group=eu".parse()?;
/// assert_eq!(provider.to_string(), "tri://10.0.0.7:50051/shop.Cart?group=eu&version=2");
/// assert_eq!((provider.host(), provider.port()), ("10.0.0.7", Some(50051)));
/// assert_eq!(provider.service_key(), "eu/shop.Cart:2");
///
/// let consumer: ServiceUrl = "consumer://10.0.0.9/shop.Cart?group=eu,us&version=*".parse()?;
/// assert!(consumer.matches(&provider));
/// # Ok::<(), zookernel::Error>(())
/// ```
#[derive(Clone)]
pub struct ServiceUrl(Arc<Parts>);

struct Parts {
    text: Box<str>,
    scheme: Span,
    login: Option<Span>,
    host: Span,
    port: u16,
    path: Span,
    params: Box<[(Span, Span)]>,
}

type Span = Range<u32>;

impl ServiceUrl {
    /// The query that matches every entry, for a monitor.
    pub fn everything() -> Self {
        let query = "consumer://0.0.0.0/*?category=*&classifier=*&enabled=*&group=*&interface=*&version=*";
        query.parse().expect("a valid URL")
    }

    /// The canonical text, with any password.
    pub fn as_str(&self) -> &str {
        &self.0.text
    }

    /// The scheme in lower case, such as `dubbo`, `tri` or `consumer`.
    pub fn scheme(&self) -> &str {
        self.piece(&self.0.scheme)
    }

    /// The user, and the password if there is one.
    pub fn login(&self) -> Option<(&str, Option<&str>)> {
        let login = self.piece(self.0.login.as_ref()?);
        Some(login.split_once(':').map_or((login, None), |(user, password)| (user, Some(password))))
    }

    /// The host as written, so an IPv6 address keeps its brackets.
    pub fn host(&self) -> &str {
        self.piece(&self.0.host)
    }

    /// The port, unless it is missing or 0.
    pub fn port(&self) -> Option<u16> {
        Some(self.0.port).filter(|&port| port != 0)
    }

    /// The path, without its leading slash.
    pub fn path(&self) -> &str {
        self.piece(&self.0.path)
    }

    /// The parameters, sorted by key.
    pub fn params(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.0.params.iter().map(|(key, value)| (self.piece(key), self.piece(value)))
    }

    /// The parameter `key`, or failing that `default.<key>`.
    pub fn param(&self, key: &str) -> Option<&str> {
        let find = |prefix: &str| {
            let mut params = self.0.params.iter().filter(|(name, _)| name.len() == prefix.len() + key.len());
            params.find(|(name, _)| self.piece(name).strip_prefix(prefix) == Some(key))
        };
        find("").or_else(|| find("default.")).map(|(_, value)| self.piece(value))
    }

    /// A copy with one parameter set. A value that holds `&` must be [encoded](super::encode) first.
    pub fn with_param(&self, key: &str, value: &str) -> Result<Self> {
        let text = format!("{self}{}{key}={value}", if self.0.params.is_empty() { '?' } else { '&' });
        if key.trim().is_empty() || key.contains(['&', '=']) || value.contains('&') {
            let reason = "a key cannot be empty or hold & or =, and a value that holds & must be encoded";
            return Err(Checker::new(&text, SUBJECT)?.refuse(format_args!("parameter {key:?}"), reason));
        }
        text.parse()
    }

    /// The service's name: the `interface` parameter, or else the path.
    pub fn interface(&self) -> &str {
        self.filled("interface").unwrap_or(self.path())
    }

    /// `providers` unless the URL says otherwise. The other usual ones are `consumers`, `routers` and `configurators`.
    pub fn category(&self) -> &str {
        self.filled("category").unwrap_or(PROVIDERS)
    }

    /// `[group/]interface[:version]`.
    pub fn service_key(&self) -> String {
        let group = self.filled("group").map_or([""; 2], |group| [group, "/"]);
        let version = self.filled("version").map_or([""; 2], |version| [":", version]);
        [group[0], group[1], self.interface(), version[0], version[1]].concat()
    }

    /// Whether the entry goes with its owner, as it does unless it says `dynamic=false`.
    pub fn is_dynamic(&self) -> bool {
        self.flag("dynamic", true)
    }

    /// Whether this query matches `entry` by Dubbo's rule: by interface, category, `group`, `version`, `classifier` and
    /// `enabled`.
    ///
    /// That rule compares categories by substring. A subscription or a lookup that lists its categories reads only
    /// those, so it gets no matching entry of another.
    pub fn matches(&self, entry: &Self) -> bool {
        Filter::of(self).admits(entry)
    }

    pub(super) fn filled(&self, key: &str) -> Option<&str> {
        self.param(key).filter(|value| !value.is_empty())
    }

    pub(super) fn flag(&self, key: &str, default: bool) -> bool {
        self.filled(key).map_or(default, |value| value.eq_ignore_ascii_case("true"))
    }

    fn piece(&self, span: &Span) -> &str {
        &self.0.text[span.start as usize..span.end as usize]
    }
}

impl FromStr for ServiceUrl {
    type Err = Error;

    fn from_str(source: &str) -> Result<Self> {
        let (check, pieces) = (Checker::new(source, SUBJECT)?, Pieces::cut(source));
        let scheme = pieces.scheme.unwrap_or("");
        check.scheme(scheme)?;
        let (host, port) = check.server(pieces.servers)?;
        check.printable("login", pieces.login.unwrap_or(""))?;
        check.printable("path", pieces.path)?;

        let mut text = String::with_capacity(source.len());
        let scheme = append(&mut text, "", scheme, "://");
        text.make_ascii_lowercase();
        let login = pieces.login.map(|login| append(&mut text, "", login, "@"));
        // Without its port, such a host would be cut differently when it is read back.
        let needs_port = host.contains(':') && !host.ends_with(']');
        let host = append(&mut text, "", host, "");
        if port != 0 || needs_port {
            append(&mut text, ":", itoa::Buffer::new().format(port), "");
        }
        let path = append(&mut text, if pieces.path.is_empty() { "" } else { "/" }, pieces.path, "");
        let write = |(index, (key, value))| {
            (append(&mut text, if index == 0 { "?" } else { "&" }, key, "="), append(&mut text, "", value, ""))
        };
        let params = sorted_params(&pieces).into_iter().enumerate().map(write).collect();
        check.printable("parameters", &text[path.end as usize..])?;
        // Spelling out bare keys can make the text longer.
        Checker::new(&text, SUBJECT)?;
        Ok(Self(Arc::new(Parts { text: text.into(), scheme, login, host, port, path, params })))
    }
}

fn append(text: &mut String, before: &str, piece: &str, after: &str) -> Span {
    let start = (text.len() + before.len()) as u32;
    text.extend([before, piece, after]);
    start..start + piece.len() as u32
}

/// In Java's order, which is by UTF-16 unit. Of a repeated key, the last is kept.
fn sorted_params<'a>(pieces: &Pieces<'a>) -> SmallVec<[(&'a str, &'a str); 32]> {
    let mut params: SmallVec<[(&str, &str); 32]> = pieces.params().collect();
    params.reverse();
    match pieces.query.is_ascii() {
        true => params.sort_by_key(|&(key, _)| key),
        false => params.sort_by(|(a, _), (b, _)| a.encode_utf16().cmp(b.encode_utf16())),
    }
    params.dedup_by_key(|&mut (key, _)| key);
    params
}

impl fmt::Display for ServiceUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// The canonical text, with `***` for the login's password and for any parameter that is named like one.
impl fmt::Debug for ServiceUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://", self.scheme())?;
        match self.login() {
            Some((user, Some(_))) => write!(f, "{}:***@", Escaped(user))?,
            // One word may be a password or a token.
            Some((_, None)) => f.write_str("***@")?,
            None => {}
        }
        write!(f, "{}", Escaped(self.piece(&(self.0.host.start..self.0.path.end))))?;
        for (index, (key, value)) in self.params().enumerate() {
            let value = if key.to_ascii_lowercase().contains("password") { "***" } else { value };
            write!(f, "{}{}={}", if index == 0 { '?' } else { '&' }, Escaped(key), Escaped(value))?;
        }
        Ok(())
    }
}

impl PartialEq for ServiceUrl {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl Eq for ServiceUrl {}

impl Ord for ServiceUrl {
    fn cmp(&self, other: &Self) -> Ordering {
        self.as_str().cmp(other.as_str())
    }
}

impl PartialOrd for ServiceUrl {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for ServiceUrl {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_str().hash(state);
    }
}
