//! Turns a call into a request, and its reply or refusal back into the caller's terms.

use std::borrow::Cow;

use super::Session;
use super::views::relative;
use crate::model::{
    Children, Data, Error, Op, OpResult, Read, Reply, Request, Result, Stat, WatcherId, Write, ZnodePath, check_path,
    parent_of,
};

impl Session {
    #[track_caller]
    pub(crate) fn request_data(&self, path: &str, watcher: Option<WatcherId>) -> Result<(Data, Stat)> {
        match self.read(Read::Data, path, watcher)? {
            Reply::Data(data, stat) => Ok((data, stat)),
            other => unreachable!("{other:?} answers a get"),
        }
    }

    #[track_caller]
    pub(crate) fn request_stat(&self, path: &str, watcher: Option<WatcherId>) -> Result<Option<Stat>> {
        match self.read(Read::Exists, path, watcher)? {
            Reply::Exists(stat) => Ok(stat),
            other => unreachable!("{other:?} answers an exists"),
        }
    }

    #[track_caller]
    pub(crate) fn request_children(&self, path: &str, watcher: Option<WatcherId>) -> Result<(Children, Stat)> {
        match self.read(Read::Children, path, watcher)? {
            Reply::Children(children, stat) => Ok((children, stat)),
            other => unreachable!("{other:?} answers a listing"),
        }
    }

    #[inline(always)]
    #[track_caller]
    pub(super) fn read(&self, read: Read, path: &str, watcher: Option<WatcherId>) -> Result<Reply> {
        self.request(path, |path| match watcher {
            Some(watcher) => Request::ReadAndWatch(read, path, watcher),
            None => Request::Read(read, path),
        })
    }

    /// Sends the request that `make` builds on the absolute form of `path`.
    #[inline(always)]
    #[track_caller]
    pub(super) fn request(&self, path: &str, make: impl FnOnce(&str) -> Request<'_>) -> Result<Reply> {
        let absolute = self.absolute(path, false)?;
        let request = make(&absolute);
        self.check_size(request, path)?;
        self.backend().call(self, request).map_err(|refusal| refusal.into_error(self.id(), path))
    }

    #[track_caller]
    pub(super) fn write(&self, write: &Write<'_>) -> Result<OpResult> {
        if self.is_plain() {
            self.check_write(write)?;
            return self.send_write(write, write);
        }
        let absolute = self.translate(write)?;
        self.check_size(Request::Write(&absolute), write.path())?;
        self.send_write(&absolute, write).map(|result| self.localize(result))
    }

    /// What a plain view checks before it sends a write.
    #[inline(always)]
    pub(crate) fn check_write(&self, write: &Write<'_>) -> Result<()> {
        self.check_path(write.path(), write.is_sequential())?;
        self.check_size(Request::Write(write), write.path())
    }

    #[track_caller]
    fn send_write(&self, absolute: &Write<'_>, as_asked: &Write<'_>) -> Result<OpResult> {
        self.backend().write(self, absolute).map_err(|refusal| refusal.into_write_error(self.id(), as_asked))
    }

    #[track_caller]
    pub(super) fn write_and_list(&self, write: &Write<'_>) -> Result<(OpResult, Option<Children>)> {
        let absolute = self.translate(write)?;
        self.check_size(Request::Write(&absolute), write.path())?;
        match self.backend().write_and_list(self, &absolute, parent_of(absolute.path()).unwrap_or("/")) {
            Ok((result, siblings)) => Ok((self.localize(result), siblings)),
            Err(refusal) => Err(refusal.into_write_error(self.id(), write)),
        }
    }

    #[track_caller]
    pub(super) fn write_all(&self, ops: &[Op<'_>]) -> Result<Vec<OpResult>> {
        let first_path = ops.first().map_or("/", Op::path);
        // Before anything is copied, so that a huge multi is refused quickly.
        self.check_size(Request::Multi(ops), first_path)?;
        let mut translated = Vec::new();
        for Op(write) in ops {
            if self.is_plain() {
                self.check_path(write.path(), write.is_sequential())?;
            } else {
                translated.push(Op(self.translate(write)?));
            }
        }
        let request = Request::Multi(if self.is_plain() { ops } else { &translated });
        self.check_size(request, first_path)?;
        match self.backend().call(self, request).map_err(|refusal| refusal.into_multi_error(self.id(), ops))? {
            Reply::Multi(results) if self.scope.root.is_none() => Ok(results),
            Reply::Multi(results) => Ok(results.into_iter().map(|result| self.localize(result)).collect()),
            other => unreachable!("{other:?} answers a multi"),
        }
    }

    /// Whether writes go out just as they were asked for.
    #[inline]
    pub(super) fn is_plain(&self) -> bool {
        self.scope.root.is_none() && self.scope.default_acl.is_none()
    }

    pub(super) fn translate<'a>(&'a self, write: &'a Write<'_>) -> Result<Write<'a>> {
        Ok(write.moved(self.absolute(write.path(), write.is_sequential())?, self.scope.default_acl.as_deref()))
    }

    fn localize(&self, mut result: OpResult) -> OpResult {
        if let (OpResult::Created(created), Some(_)) = (&mut result, &self.scope.root) {
            created.path = self.localize_path(&created.path).expect("a node is created inside the chroot");
        }
        result
    }

    /// An absolute path as this view sees it, if it does.
    pub(super) fn localize_path(&self, path: &ZnodePath) -> Option<ZnodePath> {
        self.scope.root.as_ref().map_or_else(|| Some(path.clone()), |root| relative(root, path).map(ZnodePath::new))
    }

    /// Where a node that this view calls `path` would be. It is not checked, but an invalid path stays invalid.
    #[inline(always)]
    pub(crate) fn locate<'a>(&self, path: &'a str) -> Cow<'a, str> {
        match &self.scope.root {
            Some(root) if path.starts_with('/') => Cow::Owned([root, path].concat()),
            _ => Cow::Borrowed(path),
        }
    }

    /// Checks `path`, and puts this view's root before it.
    #[inline]
    pub(super) fn absolute<'a>(&'a self, path: &'a str, sequential: bool) -> Result<Cow<'a, str>> {
        self.check_path(path, sequential)?;
        match &self.scope.root {
            None => Ok(Cow::Borrowed(path)),
            Some(root) if path == "/" && !sequential => Ok(Cow::Borrowed(root)),
            Some(root) => {
                let absolute = [root, path].concat();
                // The two together can be over a limit.
                let fault = check_path(&absolute, sequential, &self.scope.limits);
                fault.map(|()| Cow::Owned(absolute)).map_err(|fault| Error::invalid_path(path, fault))
            }
        }
    }

    #[inline(always)]
    fn check_path(&self, path: &str, sequential: bool) -> Result<()> {
        check_path(path, sequential, &self.scope.limits).map_err(|fault| Error::invalid_path(path, fault))
    }

    #[inline(always)]
    pub(super) fn check_size(&self, request: Request<'_>, path: &str) -> Result<()> {
        let (bytes, limit) = (request.wire_bytes(), self.scope.limits.request_bytes);
        if bytes <= limit { Ok(()) } else { Err(self.too_large(path, bytes, limit)) }
    }

    #[cold]
    fn too_large(&self, path: &str, bytes: usize, limit: usize) -> Error {
        // It is not known here whether a suffix is to come, so the path is blamed only if it is invalid either way.
        let invalid = self.check_path(path, false).or_else(|error| self.check_path(path, true).map_err(|_| error));
        invalid.err().unwrap_or_else(|| Error::TooLarge { path: path.into(), bytes, limit })
    }
}
