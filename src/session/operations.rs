//! The calls that read and write nodes, each one request.

use std::borrow::Cow;

use super::Session;
use crate::model::{
    Acl, Children, CreateMode, Created, Data, Op, OpResult, Read, ReadOp, ReadResult, Refusal, Reply, Request, Result,
    Stat, Version, Write, ZnodePath,
};

/// # Reading and writing
///
/// To set a watch as well, call the method of the same name on a [`Watcher`](crate::Watcher).
impl Session {
    /// Creates a node. Its parent must exist.
    #[inline]
    #[track_caller]
    pub fn create(&self, path: &str, data: &[u8], mode: CreateMode) -> Result<Created> {
        if self.is_plain() {
            self.backend().create(self, path, data, mode)
        } else {
            self.write(&Op::create(path, data, mode).0).map(OpResult::into_created)
        }
    }

    /// Creates a node with the given ACL.
    #[track_caller]
    pub fn create_with_acl(&self, path: &str, data: &[u8], mode: CreateMode, acl: &[Acl]) -> Result<Created> {
        self.write(&Op::create_with_acl(path, data, mode, acl).0).map(OpResult::into_created)
    }

    /// Creates a node and, where that saves a round trip, lists its parent's children just afterwards. The list is
    /// `None` on the embedded kernel, and if the listing failed: call [`children`](Self::children) then.
    #[track_caller]
    pub fn create_and_list(&self, path: &str, data: &[u8], mode: CreateMode) -> Result<(Created, Option<Children>)> {
        let (result, siblings) = self.write_and_list(&Op::create(path, data, mode).0)?;
        Ok((result.into_created(), siblings))
    }

    /// A node's data and metadata.
    #[inline]
    #[track_caller]
    pub fn get(&self, path: &str) -> Result<(Data, Stat)> {
        self.backend().get(self, path)
    }

    /// A node's metadata, or `None` if there is no such node.
    #[inline]
    #[track_caller]
    pub fn exists(&self, path: &str) -> Result<Option<Stat>> {
        self.backend().exists(self, path)
    }

    /// The names of a node's children, in no particular order.
    #[inline]
    #[track_caller]
    pub fn children(&self, path: &str) -> Result<Children> {
        self.backend().children(self, path)
    }

    /// The names of a node's children, and the node's metadata at the same moment.
    #[track_caller]
    pub fn children_with_stat(&self, path: &str) -> Result<(Children, Stat)> {
        self.request_children(path, None)
    }

    /// Sets the data of a node that is at `version`.
    #[inline]
    #[track_caller]
    pub fn set(&self, path: &str, data: &[u8], version: Version) -> Result<Stat> {
        if self.scope.root.is_none() {
            self.backend().set(self, path, data, version)
        } else {
            self.write(&Op::set(path, data, version).0).map(OpResult::into_stat)
        }
    }

    /// Deletes a node that is at `version` and has no children.
    #[inline]
    #[track_caller]
    pub fn delete(&self, path: &str, version: Version) -> Result<()> {
        if self.scope.root.is_none() {
            self.backend().delete(self, path, version)
        } else {
            self.write(&Op::delete(path, version).0).map(drop)
        }
    }

    /// A node's ACL and metadata. Without [`ADMIN`](crate::Perms::ADMIN), digest ids read `user:x`.
    #[track_caller]
    pub fn get_acl(&self, path: &str) -> Result<(Vec<Acl>, Stat)> {
        match self.read(Read::Acl, path, None)? {
            Reply::Acl(acl, stat) => Ok((acl, stat)),
            other => unreachable!("{other:?} answers get_acl"),
        }
    }

    /// Replaces the ACL of a node whose [`aversion`](Stat::aversion) is `version`.
    #[track_caller]
    pub fn set_acl(&self, path: &str, acl: &[Acl], version: Version) -> Result<Stat> {
        self.write(&Write::SetAcl { path: path.into(), acl: acl.into(), version }).map(OpResult::into_stat)
    }

    /// Carries out all of `ops` in one transaction, or none of them. Each sees the effects of those before it.
    ///
    /// ```
    /// # use zookernel::{CreateMode, Error, Kernel, Op, Version};
    /// # let session = Kernel::new().connect()?;
    /// session.multi(&[
    ///     Op::create("/job", b"queued", CreateMode::Persistent),
    ///     Op::create("/job/input", b"42", CreateMode::Persistent),
    /// ])?;
    /// let stale = session.multi(&[Op::delete("/job/input", Version::ANY), Op::set("/job", b"done", Version(7))]);
    /// assert!(matches!(stale, Err(Error::Multi { index: 1, .. })));
    /// assert!(session.exists("/job/input")?.is_some());
    /// # Ok::<(), zookernel::Error>(())
    /// ```
    #[track_caller]
    pub fn multi(&self, ops: &[Op<'_>]) -> Result<Vec<OpResult>> {
        self.write_all(ops)
    }

    /// Fails as `op` would before being sent: if its path is invalid or it is too large. Nothing is sent.
    pub fn validate(&self, op: &Op<'_>) -> Result<()> {
        self.check_size(Request::Write(&self.translate(&op.0)?), op.path())
    }

    /// Makes several reads in one request. Each succeeds or fails on its own.
    #[track_caller]
    pub fn multi_read(&self, reads: &[ReadOp<'_>]) -> Result<Vec<Result<ReadResult>>> {
        let first_path = reads.first().map_or("/", |read| &read.path);
        let translate = |ReadOp { read, path }: &ReadOp<'_>| {
            Ok(ReadOp { read: *read, path: Cow::Owned(self.absolute(path, false)?.into_owned()) })
        };
        self.check_size(Request::MultiRead(reads), first_path)?;
        let absolute = match self.scope.root {
            Some(_) => Cow::Owned(reads.iter().map(translate).collect::<Result<_>>()?),
            None => {
                reads.iter().try_for_each(|read| self.absolute(&read.path, false).map(drop)).map(|()| reads.into())?
            }
        };
        self.check_size(Request::MultiRead(&absolute), first_path)?;
        let reply = self.backend().call(self, Request::MultiRead(&absolute));
        let Reply::MultiRead(replies) = reply.map_err(|refusal| refusal.into_error(self.id(), first_path))? else {
            unreachable!("a multi-read is answered as one")
        };
        let convert = |(reply, read): (Result<Reply, Refusal>, &ReadOp<'_>)| match reply {
            Ok(Reply::Data(data, stat)) => Ok(ReadResult::Data(data, stat)),
            Ok(Reply::Children(children, _)) => Ok(ReadResult::Children(children)),
            Ok(other) => unreachable!("{other:?} answers {read:?}"),
            Err(refusal) => Err(refusal.into_error(self.id(), &read.path)),
        };
        Ok(replies.into_iter().zip(reads).map(convert).collect())
    }

    /// Waits until this session's server has caught up with the leader, so that the next read is not stale.
    #[track_caller]
    pub fn sync(&self, path: &str) -> Result<()> {
        self.read(Read::Sync, path, None).map(drop)
    }

    /// The paths of this session's ephemerals that this view can see, sorted.
    #[track_caller]
    pub fn ephemerals(&self) -> Result<Vec<ZnodePath>> {
        let Reply::Paths(paths) = self.read(Read::Ephemerals, "/", None)? else { unreachable!("a list of paths") };
        let mut paths: Vec<ZnodePath> = paths.iter().filter_map(|path| self.localize_path(path)).collect();
        paths.sort_unstable();
        Ok(paths)
    }

    /// How many nodes are below a node, at any depth.
    #[track_caller]
    pub fn descendant_count(&self, path: &str) -> Result<usize> {
        match self.read(Read::Descendants, path, None)? {
            Reply::Count(count) => Ok(count),
            other => unreachable!("{other:?} answers descendant_count"),
        }
    }
}
