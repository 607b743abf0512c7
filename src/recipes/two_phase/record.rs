//! What a transaction's node holds: `<state> <deadline> <name>/<name>`, a line break, and the payload.

/// The outcome of a transaction.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Decision {
    /// Carry it out.
    Commit,
    /// Undo whatever was prepared.
    Abort,
}

impl Decision {
    fn word(self) -> &'static str {
        match self {
            Self::Commit => "commit",
            Self::Abort => "abort",
        }
    }

    fn parse(word: &[u8]) -> Option<Self> {
        [Self::Commit, Self::Abort].into_iter().find(|decision| decision.word().as_bytes() == word)
    }
}

/// What one participant says. It is no outcome: only a [`Decision`] tells whether to carry the work out.
///
/// ```compile_fail
/// # use zookernel::recipes::{Ballot, Decision, Vote};
/// fn is_committed(ballot: &Ballot) -> bool {
///     ballot.vote(Vote::Yes).unwrap() == Decision::Commit
/// }
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Vote {
    /// A promise to be able to commit, even after a restart.
    Yes,
    /// It must be aborted.
    No,
}

impl Vote {
    pub(super) fn word(self) -> &'static str {
        match self {
            Self::Yes => "yes",
            Self::No => "no",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Record<'a> {
    pub(super) decision: Option<Decision>,
    /// Since the Unix epoch.
    pub(super) deadline_ms: u64,
    /// Joined by slashes.
    pub(super) names: &'a str,
    pub(super) payload: &'a [u8],
}

const UNDECIDED: &str = "undecided";

impl<'a> Record<'a> {
    pub(super) fn encode(&self) -> Vec<u8> {
        let state = self.decision.map_or(UNDECIDED, Decision::word);
        [format!("{state} {} {}\n", self.deadline_ms, self.names).as_bytes(), self.payload].concat()
    }

    pub(super) fn parse(data: &'a [u8]) -> Option<Self> {
        let end = data.iter().position(|&byte| byte == b'\n')?;
        let (state, rest) = str::from_utf8(&data[..end]).ok()?.split_once(' ')?;
        let (deadline_ms, names) = rest.split_once(' ')?;
        let decision = if state == UNDECIDED { None } else { Some(Decision::parse(state.as_bytes())?) };
        Some(Self { decision, deadline_ms: deadline_ms.parse().ok()?, names, payload: &data[end + 1..] })
    }
}
