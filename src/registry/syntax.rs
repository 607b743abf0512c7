//! Dubbo's URL grammar, which service URLs and registry addresses share. It is not RFC 3986.

use std::fmt::{self, Display};

use crate::{Error, Result};

/// The longest URL or address.
pub(super) const MAX_BYTES: usize = 64 << 10;

/// A URL cut at its delimiters, with each piece trimmed.
pub(super) struct Pieces<'a> {
    pub(super) scheme: Option<&'a str>,
    pub(super) login: Option<&'a str>,
    /// `host[:port]`, or in an address a list of them.
    pub(super) servers: &'a str,
    pub(super) path: &'a str,
    pub(super) query: &'a str,
}

impl<'a> Pieces<'a> {
    pub(super) fn cut(text: &'a str) -> Self {
        let (head, query) = text.split_once('?').unwrap_or((text, ""));
        let (scheme, rest) = head.split_once("://").map_or((None, head), |(scheme, rest)| (Some(trim(scheme)), rest));
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let (login, servers) = authority.rsplit_once('@').map_or((None, authority), |(login, at)| (Some(login), at));
        let path = trim(path.trim_start_matches(|c| c == '/' || is_blank(c)));
        Self { scheme, login, servers: trim(servers), path, query }
    }

    /// Keys and values in the order written. A bare `k` means `k=k`.
    pub(super) fn params(&self) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
        let pairs = self.query.split('&').map(|pair| pair.split_once('=').unwrap_or((pair, pair)));
        pairs.map(|(key, value)| (trim(key), trim(value))).filter(|(key, _)| !key.is_empty())
    }
}

/// Checks the pieces of one text, and words its errors so that they never show a password.
#[derive(Clone, Copy)]
pub(super) struct Checker<'a> {
    text: &'a str,
    subject: &'static str,
}

impl<'a> Checker<'a> {
    pub(super) fn new(text: &'a str, subject: &'static str) -> Result<Self> {
        let checker = Self { text, subject };
        match text.len() {
            ..=MAX_BYTES => Ok(checker),
            bytes => Err(checker.refuse("length", format_args!("it is {bytes} bytes, and the limit is {MAX_BYTES}"))),
        }
    }

    pub(super) fn scheme(self, scheme: &str) -> Result<()> {
        match scheme {
            "" => Err(self.refuse("scheme", "it is missing")),
            _ if scheme.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-._".contains(&byte)) => Ok(()),
            _ => Err(self.refuse_piece("scheme", scheme, "may hold only letters, digits and + - . _")),
        }
    }

    /// Splits `host[:port]`. Port 0 stands for none.
    pub(super) fn server(self, server: &str) -> Result<(&str, u16)> {
        let (host, port) = server.rsplit_once(':').filter(|_| !server.ends_with(']')).unwrap_or((server, "0"));
        let (host, port) = (trim(host), trim(port));
        let Some(port) = port.parse().ok().filter(|_| !port.starts_with('+')) else {
            return Err(self.refuse_piece("port", port, "is not a number from 0 to 65535"));
        };
        if host.contains(|c: char| is_blank(c) || c.is_control()) {
            return Err(self.refuse_piece("host", host, "holds a space or a control character"));
        }
        if host.starts_with('[') != host.ends_with(']') {
            return Err(self.refuse_piece("host", host, "has an unmatched bracket"));
        }
        Ok((host, port))
    }

    /// A line break would forge a second line in a datagram or a log.
    pub(super) fn printable(self, part: impl Display, piece: &str) -> Result<()> {
        match piece.bytes().fold(false, |found, byte| found | byte.is_ascii_control()) {
            true => Err(self.refuse(part, "it holds a control character")),
            false => Ok(()),
        }
    }

    /// For a piece of an address, which messages repeat as it is. An entry may be Dubbo's, and is escaped instead.
    pub(super) fn visible(self, part: &str, piece: &str) -> Result<()> {
        match Escaped(piece).to_string() == piece {
            true => Ok(()),
            false => Err(self.refuse_piece(part, piece, "holds a control character or an invisible one")),
        }
    }

    pub(super) fn refuse(self, part: impl Display, reason: impl Display) -> Error {
        Error::InvalidUrl { part: format!("{part} in the {}", self.subject).into(), reason: reason.to_string().into() }
    }

    /// Quotes `piece` unless it may be part of a password: one that holds a delimiter is cut in the wrong place.
    pub(super) fn refuse_piece(self, part: impl Display, piece: &str, fault: &str) -> Error {
        const SHOWN_CHARACTERS: usize = 60;
        if self.text.contains('@') || self.text.to_ascii_lowercase().contains("password") {
            return self.refuse(part, format_args!("it {fault}"));
        }
        self.refuse(part, format_args!("{:?} {fault}", piece.chars().take(SHOWN_CHARACTERS).collect::<String>()))
    }
}

/// Displays text as `Debug` would, so that nothing in it steers a terminal, but leaves quotes and backslashes alone.
pub(super) struct Escaped<'a>(pub(super) &'a str);

impl Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const KEPT: [char; 3] = ['"', '\'', '\\'];
        self.0.split_inclusive(KEPT).try_for_each(|piece| {
            let bare = piece.trim_end_matches(KEPT);
            write!(f, "{}{}", bare.escape_debug(), &piece[bare.len()..])
        })
    }
}

pub(super) fn trim(text: &str) -> &str {
    text.trim_matches(is_blank)
}

/// What Java's `trim` removes, and the byte order mark that some editors put before a file's first line.
fn is_blank(c: char) -> bool {
    c <= ' ' || c == '\u{feff}'
}
