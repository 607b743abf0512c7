//! The text in the znodes of a ledger and of a log. The first line of each gives the version of its format.
//!
//! ```text
//! ledger 1                                                  log 1
//! quorums 2 2 2                                             segment 4 0
//! closed 12 2400                                            segment 7 12
//! fragment 0 0 a:00000000000000a1 b:00000000000000b2
//! fragment 5 1000 a:00000000000000a1 c:00000000000000c3
//! ```

use std::fmt;
use std::str::FromStr;

use super::{BookieId, Error, Extent, Fragment, Metadata, Quorums, Result, Segment, State};

const NAME_BYTES: usize = 64;

pub(super) fn check_name(name: &str) -> Result<()> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    if (1..=NAME_BYTES).contains(&name.len()) && !name.starts_with('.') && name.bytes().all(is_allowed) {
        return Ok(());
    }
    Err(Error::InvalidName { name: name.chars().take(2 * NAME_BYTES).collect() })
}

impl fmt::Display for BookieId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{:016x}", self.name, self.store)
    }
}

pub(super) fn parse_bookie(word: &str) -> Option<BookieId> {
    let (name, store) = word.split_once(':').filter(|(name, _)| check_name(name).is_ok())?;
    Some(BookieId { store: u64::from_str_radix(store, 16).ok()?, name: name.into() })
}

impl fmt::Display for Metadata {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "ledger 1\nquorums {} {} {}", self.quorums.ensemble(), self.quorums.write(), self.quorums.ack())?;
        match self.state {
            State::Open => writeln!(f, "open"),
            State::InRecovery => writeln!(f, "in-recovery"),
            State::Closed(end) => writeln!(f, "closed {} {}", end.entries, end.bytes),
        }?;
        self.fragments.iter().try_for_each(|Fragment { start, ensemble }| {
            write!(f, "fragment {} {}", start.entries, start.bytes)?;
            ensemble.iter().try_for_each(|bookie| write!(f, " {bookie}"))?;
            writeln!(f)
        })
    }
}

impl FromStr for Metadata {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut lines = Lines::open(text, "ledger")?;
        let quorums = lines.parse("quorums", |words| match words {
            ["quorums", ensemble, write, ack] => {
                Quorums::new(ensemble.parse().ok()?, write.parse().ok()?, ack.parse().ok()?).ok()
            }
            _ => None,
        })?;
        let state = lines.parse("a state", |words| match words {
            ["open"] => Some(State::Open),
            ["in-recovery"] => Some(State::InRecovery),
            ["closed", entries, bytes] => parse_extent(entries, bytes).map(State::Closed),
            _ => None,
        })?;
        let fragments = lines.parse_rest("the next fragment", |words, before: Option<&Fragment>| {
            let ["fragment", entries, bytes, bookies @ ..] = words else { return None };
            let start = parse_extent(entries, bytes)?;
            let ensemble: Vec<_> = bookies.iter().map(|word| parse_bookie(word)).collect::<Option<_>>()?;
            let is_sound = before.map_or(start == Extent::default(), |before| before.start.entries < start.entries)
                && !matches!(state, State::Closed(end) if end.entries < start.entries)
                && ensemble.len() == quorums.ensemble()
                && ensemble.iter().enumerate().all(|(place, bookie)| !ensemble[..place].contains(bookie));
            is_sound.then_some(Fragment { start, ensemble })
        })?;
        Ok(Self { quorums, state, fragments })
    }
}

pub(super) fn write_segments(segments: &[Segment]) -> String {
    let lines = segments.iter().map(|segment| format!("segment {} {}\n", segment.ledger, segment.first));
    std::iter::once("log 1\n".into()).chain(lines).collect()
}

pub(super) fn parse_segments(text: &str) -> Result<Vec<Segment>> {
    Lines::open(text, "log")?.parse_rest("the next segment", |words, before: Option<&Segment>| {
        let ["segment", ledger, first] = words else { return None };
        let segment = Segment { ledger: parse_number(ledger)?, first: parse_number(first)? };
        before.is_none_or(|before| before.first <= segment.first).then_some(segment)
    })
}

/// Numbers stop short of 2^62, so that no sum of a few overflows.
pub(super) fn parse_number(word: &str) -> Option<u64> {
    word.parse().ok().filter(|&number| number < 1 << 62)
}

fn parse_extent(entries: &str, bytes: &str) -> Option<Extent> {
    Some(Extent { entries: parse_number(entries)?, bytes: parse_number(bytes)? })
}

struct Lines<'a> {
    rest: std::str::Lines<'a>,
    words: Vec<&'a str>,
    number: usize,
}

impl<'a> Lines<'a> {
    fn open(text: &'a str, kind: &str) -> Result<Self> {
        let mut lines = Self { rest: text.trim_end().lines(), words: Vec::new(), number: 0 };
        let header = format_args!("\"{kind} 1\", the only format that this version reads");
        lines.parse(header, |words| (words == [kind, "1"]).then_some(()))?;
        Ok(lines)
    }

    fn parse<T>(&mut self, wanted: impl fmt::Display, parse: impl FnOnce(&[&str]) -> Option<T>) -> Result<T> {
        self.number += 1;
        self.words.clear();
        self.words.extend(self.rest.next().unwrap_or_default().split_ascii_whitespace());
        parse(&self.words)
            .ok_or_else(|| Error::Malformed { reason: format!("line {} is not {wanted}", self.number).into() })
    }

    /// One item or more, each parsed with the one before it in sight.
    fn parse_rest<T>(mut self, wanted: &str, parse: impl Fn(&[&str], Option<&T>) -> Option<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while items.is_empty() || self.rest.clone().next().is_some() {
            items.push(self.parse(wanted, |words| parse(words, items.last()))?);
        }
        Ok(items)
    }
}

/// Takes `text` as a ledger's metadata and as a log's list.
#[cfg(fuzzing)]
pub fn fuzz(text: &str) {
    if let Ok(metadata) = text.parse::<Metadata>() {
        assert_eq!(metadata.to_string().parse().as_ref(), Ok(&metadata));
        for entry in [0, metadata.last_fragment().start.entries, u64::MAX] {
            assert_eq!(metadata.write_set(entry).count(), metadata.quorums.write());
        }
    }
    if let Ok(segments) = parse_segments(text) {
        assert_eq!(parse_segments(&write_segments(&segments)), Ok(segments));
    }
}
