//! Group membership.
//!
//! **Layout.** A member is the ephemeral node `<path>/<id>` with its data, as in Curator. It is a
//! [kept node](super::kept_node), and a watch on the group is a [cache](super::cache) of `<path>`.
//!
//! **Guarantee.** An id has one member at a time: a second waits for the first to go. A watch reports a join and a
//! leave alternately for each id, and ends on the true membership. Nodes that are not ephemeral are no members.
//!
//! **Connection loss.** A member whose session expires is seen to leave, and joins again in a successor session. A
//! watch carries on likewise, and reports whatever differs from what it last saw.
//!
//! ```
//! use zookernel::Kernel;
//! use zookernel::recipes::{Group, GroupEvent};
//!
//! let group = Group::new(&Kernel::new().connect()?, "/workers");
//! let mut watch = group.watch();
//! let membership = group.join("a", b"10.0.0.7")?;
//! assert!(matches!(watch.recv()?, GroupEvent::Joined(member) if member.id == "a"));
//! drop(membership);
//! assert!(matches!(watch.recv()?, GroupEvent::Left(member) if member.data == b"10.0.0.7"));
//! # Ok::<(), zookernel::Error>(())
//! ```

use std::time::Duration;

use super::parts::naming::{check_name, child_of};
use super::parts::{Patience, or_empty, read_children, unless_cut_off};
use super::{Cache, ChangeKind, KeptNode, Lineage};
use crate::{Data, Result, Stat, ZnodePath};

/// A group. See the [module](self) for its layout and guarantee.
#[derive(Debug, Clone)]
pub struct Group {
    lineage: Lineage,
    path: ZnodePath,
}

/// One of a group.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Member {
    /// The id that it joined with.
    pub id: String,
    /// Its data.
    pub data: Data,
}

/// A change of membership.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum GroupEvent {
    /// It is new to this watch.
    Joined(Member),
    /// Its data has changed.
    Updated(Member),
    /// It has left, or its session has ended.
    Left(Member),
}

impl Group {
    /// The group at `path`. Nothing is sent until it is used.
    pub fn new(lineage: impl Into<Lineage>, path: &str) -> Self {
        Self { lineage: lineage.into(), path: path.into() }
    }

    /// Joins as `id` until the result is dropped, waiting for as long as another has that id.
    #[track_caller]
    pub fn join(&self, id: &str, data: &[u8]) -> Result<KeptNode> {
        self.enrol(id, data, &Patience::endless(&self.lineage.latest()))
    }

    /// Joins as `id` if nobody else has that id.
    #[track_caller]
    pub fn try_join(&self, id: &str, data: &[u8]) -> Result<Option<KeptNode>> {
        Patience::none(&self.lineage.latest()).attempt(|patience| self.enrol(id, data, patience))
    }

    /// Joins as `id`, waiting up to `timeout` for another with that id to go.
    #[track_caller]
    pub fn join_timeout(&self, id: &str, data: &[u8], timeout: Duration) -> Result<Option<KeptNode>> {
        Patience::limited(&self.lineage.latest(), timeout).attempt(|patience| self.enrol(id, data, patience))
    }

    /// The members, sorted by id.
    #[track_caller]
    pub fn members(&self) -> Result<Vec<Member>> {
        let patience = Patience::none(&self.lineage.latest());
        patience.on(&self.lineage.live(&patience)?).retry(|session| {
            session.sync(&self.path)?;
            let children = or_empty(session.children(&self.path))?;
            let nodes = read_children(session, &self.path, &children.sorted())?;
            Ok(nodes.into_iter().filter_map(|(id, data, stat)| Member::new(id, data, &stat)).collect())
        })
    }

    /// Follows the membership. Those who are members already are reported as joining.
    pub fn watch(&self) -> GroupWatch {
        GroupWatch { cache: Cache::new(&self.lineage, &self.path) }
    }

    fn enrol(&self, id: &str, data: &[u8], patience: &Patience) -> Result<KeptNode> {
        check_name("member id", id)?;
        KeptNode::launch(Some(patience), self.lineage.clone(), &child_of(&self.path, &[id]), data)
    }
}

impl Member {
    fn new(id: &str, data: Data, stat: &Stat) -> Option<Self> {
        stat.ephemeral_owner.map(|_| Self { id: id.to_owned(), data })
    }
}

/// The changes of a group's membership.
#[derive(Debug)]
pub struct GroupWatch {
    cache: Cache,
}

impl GroupWatch {
    /// Waits for the next change.
    #[track_caller]
    pub fn recv(&mut self) -> Result<GroupEvent> {
        self.next(&Patience::endless(&self.cache.session_view()))
    }

    /// The next change, if there is one now. While the session is cut off there are no new ones.
    #[track_caller]
    pub fn try_recv(&mut self) -> Result<Option<GroupEvent>> {
        unless_cut_off(self.next(&Patience::hasty(&self.cache.session_view())))
    }

    /// Waits up to `timeout` for the next change.
    #[track_caller]
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<Option<GroupEvent>> {
        Patience::limited(&self.cache.session_view(), timeout).attempt(|patience| self.next(patience))
    }

    /// The members as last seen, sorted by id. They may be some changes ahead of those received.
    pub fn members(&self) -> Vec<Member> {
        let member =
            |path: &ZnodePath| self.cache.get(path).and_then(|(data, stat)| Member::new(path.name(), data, &stat));
        self.cache.children(self.cache.root()).iter().filter_map(member).collect()
    }

    fn next(&mut self, patience: &Patience) -> Result<GroupEvent> {
        loop {
            let change = self.cache.next(patience)?;
            if change.path.parent() == Some(self.cache.root())
                && let Some(member) = Member::new(change.path.name(), change.data, &change.stat)
            {
                return Ok(match change.kind {
                    ChangeKind::Added => GroupEvent::Joined(member),
                    ChangeKind::Updated => GroupEvent::Updated(member),
                    ChangeKind::Removed => GroupEvent::Left(member),
                });
            }
        }
    }
}
