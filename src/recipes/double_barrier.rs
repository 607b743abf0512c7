//! A barrier that a set number enter together and leave together, any number of times on one path.
//!
//! **Layout.** Each member creates an ephemeral `<path>/_c_<uuid>-member-<seq>` that holds `waiting <size>`. One who
//! finds enough waiting admits the earliest `<size>` in one multi, which sets each to `inside <first> <last>`: the
//! numbers that bound that round. There is no marker node. Leaving deletes the member's node. An arrival lists the
//! members, but only one that may fill a round reads more than a few of them.
//!
//! **Guarantee.** Members enter only in whole rounds of `<size>` who were all there at one moment, and any beyond
//! that wait for the next round. None finishes leaving until each of its round has left or died. A member that gives
//! another size than those waiting gets [`Error::Unexpected`].
//!
//! **Connection loss.** A member keeps its place while it is cut off. One that gives up waiting is either withdrawn
//! or, if it has just been admitted, enters after all. If it is cut off just then, the others see it enter and die.
//!
//! ```
//! use zookernel::Kernel;
//! use zookernel::recipes::DoubleBarrier;
//!
//! let session = Kernel::new().connect()?;
//! let work = |session| {
//!     let barrier = DoubleBarrier::new(&session, "/phase", 2);
//!     (0..3).try_for_each(|_| barrier.enter()?.leave())
//! };
//! let other = session.spawn("other", work)?;
//! work(session.clone())?;
//! other.join()??;
//! # Ok::<(), zookernel::Error>(())
//! ```

use std::ops::RangeInclusive;
use std::time::Duration;

use super::parts::naming::{child_of, marked, own_number};
use super::parts::{Arrival, Patience, arrive, await_departure, if_present, misuse, or_empty, read_all, unexpected};
use super::{Dialect, Guard};
use crate::{Children, Data, Error, Op, Result, Session, Stat, Version, ZnodePath, Zxid};

/// A double barrier. See the [module](self) for its layout and guarantee.
#[derive(Debug, Clone)]
pub struct DoubleBarrier {
    session: Session,
    path: ZnodePath,
    size: usize,
}

/// A member that has entered a [`DoubleBarrier`]. Dropping it leaves without waiting for the others.
#[derive(Debug)]
#[must_use = "dropping this leaves the barrier"]
pub struct Inside {
    session: Session,
    barrier: ZnodePath,
    node: Option<Guard>,
    round: Round,
}

#[derive(Debug)]
struct Round {
    numbers: RangeInclusive<u32>,
    admitted_at: Zxid,
}

/// What an earlier member's node says.
enum Standing {
    Waiting(Version),
    /// With the number of the last of its round.
    Inside {
        last: u32,
    },
    /// Gone, edited or a stranger's.
    Absent,
}

const MARKER: &str = "-member-";
/// So many members are read in one request, which is cheaper than first asking whether there is need to.
const FEW: usize = 4;

impl DoubleBarrier {
    /// The barrier at `path`, for rounds of `size` members. Nothing is sent until it is entered.
    pub fn new(session: &Session, path: &str, size: usize) -> Self {
        Self { session: session.clone(), path: path.into(), size }
    }

    /// Waits until a round is full, for as long as the session lives.
    #[track_caller]
    pub fn enter(&self) -> Result<Inside> {
        self.go_in(&Patience::endless(&self.session))
    }

    /// Enters if that fills a round.
    #[track_caller]
    pub fn try_enter(&self) -> Result<Option<Inside>> {
        Patience::none(&self.session).attempt(|patience| self.go_in(patience))
    }

    /// Waits up to `timeout` for a round to fill.
    #[track_caller]
    pub fn enter_timeout(&self, timeout: Duration) -> Result<Option<Inside>> {
        Patience::limited(&self.session, timeout).attempt(|patience| self.go_in(patience))
    }

    fn go_in(&self, patience: &Patience) -> Result<Inside> {
        if self.size == 0 {
            return Err(misuse(format!("the double barrier at {} needs a size of at least one", self.path)));
        }
        let waiting = format!("waiting {}", self.size);
        loop {
            let prefix = Dialect::Curator.new_prefix(&self.session, &self.path, MARKER);
            let Arrival { guard, siblings } = arrive(&self.session, &self.path, &prefix, waiting.as_bytes(), patience)?;
            let admitted = match self.admit(guard.path(), siblings, &waiting, patience) {
                Ok(None) => await_admission(guard.path(), &waiting, patience),
                outcome => outcome,
            };
            let round = match admitted {
                Err(error @ (Error::TimedOut | Error::Cancelled)) => withdraw(&guard, patience).ok_or(error)?,
                Err(error) => return Err(error),
                Ok(Some(round)) => round,
                Ok(None) => continue,
            };
            return Ok(Inside { session: self.session.clone(), barrier: self.path.clone(), node: Some(guard), round });
        }
    }

    /// Admits every full round among this member and those before it, and returns its own if it is in one. The last
    /// to arrive sees all the others, so nobody needs to watch the list.
    fn admit(
        &self,
        own: &ZnodePath,
        mut listed: Option<Children>,
        waiting: &str,
        patience: &Patience,
    ) -> Result<Option<Round>> {
        let own_number = own_number(own)?;
        patience.retry(|session| {
            loop {
                let children = listed.take().map_or_else(|| or_empty(session.children(&self.path)), Ok)?;
                let mut earlier: Vec<_> = marked(&children, MARKER).filter(|member| member.0 < own_number).collect();
                earlier.sort_unstable();
                if earlier.len() > FEW && self.is_short(session, &earlier, waiting)? {
                    return Ok(None);
                }
                let mut queue = self.waiting_among(session, &earlier, waiting)?;
                queue.push((own_number, own.to_string(), Version(0)));
                let Some(round) = queue.get(..self.size) else { return Ok(None) };
                let numbers = round[0].0..=round[self.size - 1].0;
                let inside = format!("inside {} {}", numbers.start(), numbers.end());
                let ops: Vec<_> =
                    round.iter().map(|(_, path, version)| Op::set(&**path, inside.as_bytes(), *version)).collect();
                match session.multi(&ops) {
                    Ok(results) if queue.len() == self.size => {
                        return Ok(results[0].stat().map(|stat| Round { numbers, admitted_at: stat.mzxid }));
                    }
                    Err(error) if !matches!(error.cause(), Error::BadVersion { .. } | Error::NoNode { .. }) => {
                        return Err(error);
                    }
                    Err(error) if error.path() == Some(own) => return Ok(None),
                    _ => {}
                }
            }
        })
    }

    /// Whether too few of `earlier` are waiting to make a round with one more. Rounds are admitted from the front, so
    /// one who is inside has nobody waiting before it. The first who waits speaks for the others on the size.
    fn is_short(&self, session: &Session, earlier: &[(u32, &str)], waiting: &str) -> Result<bool> {
        let needed = self.size - 1;
        let mut rest = &earlier[earlier.len().saturating_sub(needed)..];
        while let Some(((number, name), later)) = rest.split_first() {
            let node = if_present(session.get(&child_of(&self.path, &[name])))?;
            rest = match self.standing(*number, node, waiting)? {
                Standing::Inside { last } => &later[later.partition_point(|member| member.0 <= last)..],
                _ if rest.len() == needed => return Ok(false),
                Standing::Waiting(_) => break,
                Standing::Absent => later,
            };
        }
        Ok(needed > 0)
    }

    /// The number, path and version of each of `earlier` that is waiting, in order.
    fn waiting_among(
        &self,
        session: &Session,
        earlier: &[(u32, &str)],
        waiting: &str,
    ) -> Result<Vec<(u32, String, Version)>> {
        let mut queue = Vec::new();
        'batches: for batch in earlier.rchunks(self.size.max(FEW)) {
            let paths: Vec<_> = batch.iter().map(|(_, name)| child_of(&self.path, &[name])).collect();
            let nodes = read_all(session, &paths)?;
            for ((&(number, _), path), node) in batch.iter().zip(paths).zip(nodes).rev() {
                match self.standing(number, node, waiting)? {
                    Standing::Waiting(version) => queue.push((number, path, version)),
                    Standing::Inside { .. } => break 'batches,
                    Standing::Absent => {}
                }
            }
        }
        queue.reverse();
        Ok(queue)
    }

    fn standing(&self, number: u32, node: Option<(Data, Stat)>, waiting: &str) -> Result<Standing> {
        match node.filter(|(_, stat)| stat.ephemeral_owner.is_some()) {
            Some((data, stat)) if data == waiting => Ok(Standing::Waiting(stat.version)),
            Some((data, Stat { version: Version(0), .. })) if data.starts_with(b"waiting ") => {
                let theirs = data["waiting ".len()..].escape_ascii().to_string();
                Err(unexpected(&self.path, format!("is in use with a size of {theirs:.40}, not {}", self.size)))
            }
            node => {
                let round = node.and_then(|(data, stat)| Round::parse(&data, &stat));
                let round = round.filter(|round| round.numbers.contains(&number));
                Ok(round.map_or(Standing::Absent, |round| Standing::Inside { last: *round.numbers.end() }))
            }
        }
    }
}

/// Returns `None` if someone has deleted the member's node.
fn await_admission(own: &str, waiting: &str, patience: &Patience) -> Result<Option<Round>> {
    let watcher = patience.session().watcher();
    while let Some((data, stat)) = patience.retry(|_| if_present(watcher.get(own)))? {
        if data != waiting || stat.version != 0 {
            return Round::parse(&data, &stat).map(Some).ok_or_else(|| unexpected(own, "has been edited"));
        }
        patience.wait(&watcher)?;
    }
    Ok(None)
}

/// Returns the member's round if it is too late to withdraw.
fn withdraw(node: &Guard, patience: &Patience) -> Option<Round> {
    let round = Patience::hasty(patience.session()).retry(|session| match session.delete(node.path(), Version(0)) {
        Err(Error::BadVersion { .. }) => session.get(node.path()).map(|(data, stat)| Round::parse(&data, &stat)),
        deleted => deleted.map(|()| None),
    });
    round.ok().flatten()
}

/// The number and path of each member within `numbers`, in order.
fn members(barrier: &str, children: &Children, numbers: RangeInclusive<u32>) -> Vec<(u32, String)> {
    let within = marked(children, MARKER).filter(|(number, _)| numbers.contains(number));
    let mut members: Vec<_> = within.map(|(number, name)| (number, child_of(barrier, &[name]))).collect();
    members.sort_unstable();
    members
}

impl Round {
    fn parse(data: &[u8], stat: &Stat) -> Option<Self> {
        let (first, last) = str::from_utf8(data).ok()?.strip_prefix("inside ")?.split_once(' ')?;
        Some(Self { numbers: first.parse().ok()?..=last.parse().ok()?, admitted_at: stat.mzxid })
    }
}

impl Inside {
    /// A number that the members of this round share, and that is greater for each later round.
    pub fn round(&self) -> u64 {
        self.round.admitted_at
    }

    /// Leaves, and waits for the rest of the round to, for as long as the session lives.
    #[track_caller]
    pub fn leave(mut self) -> Result<()> {
        self.go_out(&Patience::endless(&self.session))
    }

    /// Leaves, and says whether the rest of the round have. It can be called again to find out later.
    #[track_caller]
    pub fn try_leave(&mut self) -> Result<bool> {
        Ok(Patience::none(&self.session).attempt(|patience| self.go_out(patience))?.is_some())
    }

    /// Leaves, and says whether the rest of the round do within `timeout`. It can be called again to wait longer.
    #[track_caller]
    pub fn leave_timeout(&mut self, timeout: Duration) -> Result<bool> {
        Ok(Patience::limited(&self.session, timeout).attempt(|patience| self.go_out(patience))?.is_some())
    }

    fn go_out(&mut self, patience: &Patience) -> Result<()> {
        self.node.take().map_or(Ok(()), Guard::release)?;
        let children = patience.retry(|session| or_empty(session.children(&self.barrier)))?;
        let mut others = members(&self.barrier, &children, self.round.numbers.clone());
        if others.is_empty() {
            return Ok(());
        }
        // Numbers start again if the parent is reaped, so a later node can have one of this round's.
        let is_of_round = |stat: &Stat| stat.czxid < self.round.admitted_at && stat.ephemeral_owner.is_some();
        let watcher = patience.session().watcher();
        while let Some((_, last)) = others.pop() {
            await_departure(&watcher, &last, None, patience, is_of_round)?;
            if others.len() > 1 {
                let children = patience.retry(|session| or_empty(session.children(&self.barrier)))?;
                let left = members(&self.barrier, &children, self.round.numbers.clone());
                others.retain(|other| left.binary_search(other).is_ok());
            }
        }
        Ok(())
    }
}
