//! Faults that a test places by hand.

use std::fmt;

use super::Mishap;
use super::scenario::Claim;
use crate::model::{Read, Request, Write};

/// Picks out one request, for [`Sim::on`](super::Sim::on). A multi matches if any of its operations does.
///
/// ```
/// use zookernel::sim::Call;
///
/// let second_contender = Call::create().under("/lock").nth(2);
/// assert_eq!(second_contender.to_string(), "create number 2 under /lock");
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Call {
    verb: Verb,
    root: Option<Box<str>>,
    nth: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Verb {
    Request,
    Write,
    Create,
    Set,
    Delete,
    Multi,
    Get,
    Exists,
    Children,
}

impl Call {
    fn new(verb: Verb) -> Self {
        Self { verb, root: None, nth: 1 }
    }

    /// Any request.
    pub fn any() -> Self {
        Self::new(Verb::Request)
    }

    /// Any request that takes a zxid.
    pub fn write() -> Self {
        Self::new(Verb::Write)
    }

    /// A create.
    pub fn create() -> Self {
        Self::new(Verb::Create)
    }

    /// A set.
    pub fn set() -> Self {
        Self::new(Verb::Set)
    }

    /// A delete.
    pub fn delete() -> Self {
        Self::new(Verb::Delete)
    }

    /// A multi.
    pub fn multi() -> Self {
        Self::new(Verb::Multi)
    }

    /// A get, with or without a watch, or in a multi-read.
    pub fn get() -> Self {
        Self::new(Verb::Get)
    }

    /// An exists, with or without a watch.
    pub fn exists() -> Self {
        Self::new(Verb::Exists)
    }

    /// A listing of children, with or without a watch, or in a multi-read.
    pub fn children() -> Self {
        Self::new(Verb::Children)
    }

    /// Only at this absolute path or below it.
    pub fn under(self, path: &str) -> Self {
        Self { root: Some(path.trim_end_matches('/').into()), ..self }
    }

    /// The nth that matches, counting from 1, over all of the process's lives. The default is the first.
    pub fn nth(self, nth: u32) -> Self {
        Self { nth, ..self }
    }

    fn matches(&self, request: Request<'_>) -> bool {
        let is = |verb: Verb| self.verb == verb;
        let is_inside = |path: &str| {
            let below =
                |root| path.strip_prefix(root).is_some_and(|rest: &str| rest.is_empty() || rest.starts_with('/'));
            self.root.as_deref().is_none_or(below)
        };
        let matches_write = |write: &Write<'_>, is_in_multi: bool| {
            let is_named = match write {
                Write::Create { .. } => is(Verb::Create),
                Write::Set { .. } => is(Verb::Set),
                Write::Delete { .. } => is(Verb::Delete),
                _ => false,
            };
            (is_named || is(Verb::Request) || is(Verb::Write) || is_in_multi && is(Verb::Multi))
                && is_inside(write.path())
        };
        let matches_read = |read: Read, path: &str| {
            let is_named = match read {
                Read::Data => is(Verb::Get),
                Read::Exists => is(Verb::Exists),
                Read::Children => is(Verb::Children),
                _ => false,
            };
            (is_named || is(Verb::Request)) && is_inside(path)
        };
        match request {
            Request::Write(write) => matches_write(write, false),
            Request::Multi(ops) => ops.iter().any(|op| matches_write(&op.0, true)),
            Request::Read(read, path) | Request::ReadAndWatch(read, path, _) => matches_read(read, path),
            Request::MultiRead(ops) => ops.iter().any(|op| matches_read(op.read, &op.path)),
            _ => is(Verb::Request) && is_inside(request.path()),
        }
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} number {}", format!("{:?}", self.verb).to_lowercase(), self.nth)?;
        self.root.iter().filter(|root| !root.is_empty()).try_for_each(|root| write!(f, " under {root}"))
    }
}

/// One line of a script.
pub(super) struct Cue {
    pub(super) process: Box<str>,
    pub(super) mishap: Mishap,
    /// `None` if an alarm sets it off.
    pub(super) call: Option<Call>,
    pub(super) matches: u32,
    /// That it struck in some seed. Otherwise a mistyped path would leave a test that tests nothing.
    pub(super) claim: Claim,
}

impl Cue {
    /// Counts a request of `process`, and returns whether it is the one.
    pub(super) fn is_due(&mut self, process: &str, request: Request<'_>) -> bool {
        let Some(call) = self.call.as_ref().filter(|call| *self.process == *process && call.matches(request)) else {
            return false;
        };
        self.matches = self.matches.saturating_add(1);
        self.matches == call.nth
    }
}
