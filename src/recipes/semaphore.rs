//! A counting semaphore.
//!
//! **Layout.** As in Curator, a permit is an ephemeral `<path>/leases/_c_<uuid>-lease-<seq>`, and waiters queue at the
//! mutex `<path>/locks`, so that only the first of them watches the leases. With [`Dialect::Kazoo`] a permit is
//! `<path>/<hex><seq>`, the mutex is `<path>-__lock__`, and `<path>` holds the number of permits.
//!
//! **Guarantee.** No more live sessions hold a permit than there are permits: a lease counts only if fewer than that
//! many are ahead of it. Waiters are served in order. Each lease records the number of permits, and a caller that
//! gives another number gets [`Error::Unexpected`].
//!
//! **Connection loss.** As for the [mutex](super::lock). Every way out without a permit removes the lease.
//!
//! ```
//! use zookernel::Kernel;
//! use zookernel::recipes::Semaphore;
//!
//! let slots = Semaphore::new(&Kernel::new().connect()?, "/slots", 2);
//! let (first, _second) = (slots.acquire()?, slots.acquire()?);
//! assert!(slots.try_acquire()?.is_none());
//! first.release()?;
//! assert!(slots.try_acquire()?.is_some());
//! # Ok::<(), zookernel::Error>(())
//! ```

use std::time::Duration;

use super::parts::naming::{child_of, own_number, split_number};
use super::parts::{Arrival, Line, Patience, arrive, if_present, misuse, or_empty, unexpected};
use super::{Dialect, Guard};
use crate::{Children, CreateMode, Error, Result, Session, Watcher, ZnodePath};

/// A counting semaphore. See the [module](self) for its layout and guarantee.
#[derive(Debug, Clone)]
pub struct Semaphore {
    session: Session,
    path: ZnodePath,
    permits: usize,
    dialect: Dialect,
}

/// Starts a lease's data. Curator stores its host's address there, which says nothing.
const PERMITS_LABEL: &str = "permits=";
const KAZOO_TOKEN_BYTES: usize = 32;

impl Semaphore {
    /// The semaphore at `path`, with so many `permits`. Nothing is sent until it is acquired.
    pub fn new(session: &Session, path: &str, permits: usize) -> Self {
        Self { session: session.clone(), path: path.into(), permits, dialect: Dialect::default() }
    }

    /// Uses the layout of `dialect`, to share the semaphore with that library. All who use it must choose alike.
    #[must_use]
    pub fn dialect(self, dialect: Dialect) -> Self {
        Self { dialect, ..self }
    }

    /// Waits for a permit for as long as the session lives.
    #[track_caller]
    pub fn acquire(&self) -> Result<Guard> {
        self.take(&Patience::endless(&self.session))
    }

    /// Takes a permit if one is free.
    #[track_caller]
    pub fn try_acquire(&self) -> Result<Option<Guard>> {
        Patience::none(&self.session).attempt(|patience| self.take(patience))
    }

    /// Waits up to `timeout` for a permit.
    #[track_caller]
    pub fn acquire_timeout(&self, timeout: Duration) -> Result<Option<Guard>> {
        Patience::limited(&self.session, timeout).attempt(|patience| self.take(patience))
    }

    fn take(&self, patience: &Patience) -> Result<Guard> {
        if self.permits == 0 {
            return Err(misuse(format!("the semaphore at {} needs at least one permit", self.path)));
        }
        let (leases, marker, mutex) = match self.dialect {
            Dialect::Curator => (child_of(&self.path, &["leases"]), "-lease-", child_of(&self.path, &["locks"])),
            Dialect::Kazoo => (self.path.to_string(), "", format!("{}-__lock__", self.path)),
        };
        if self.dialect == Dialect::Kazoo {
            patience.retry(|session| self.agree_with_kazoo(session))?;
        }
        // A try that took the mutex would fail whenever another was passing through. Only kazoo needs it to, since
        // it counts before it creates.
        let is_queued = patience.may_wait() || self.dialect == Dialect::Kazoo;
        let line = Line::new(&self.session, &mutex).dialect(self.dialect);
        let _turn = is_queued.then(|| line.reach_front(b"", patience)).transpose()?;
        let data = format!("{PERMITS_LABEL}{}", self.permits);
        loop {
            let prefix = self.dialect.new_prefix(&self.session, &leases, marker);
            let Arrival { guard, siblings } = arrive(&self.session, &leases, &prefix, data.as_bytes(), patience)?;
            if self.await_room(&leases, guard.path(), siblings, patience)? {
                return Ok(guard);
            }
        }
    }

    /// Returns false if someone has deleted the lease.
    fn await_room(
        &self,
        leases: &str,
        own: &ZnodePath,
        mut listed: Option<Children>,
        patience: &Patience,
    ) -> Result<bool> {
        let number = own_number(own)?;
        let mut watcher: Option<Watcher> = None;
        loop {
            let list = |session: &Session| match &watcher {
                Some(watcher) => or_empty(watcher.children(leases)),
                None => or_empty(session.children(leases)),
            };
            let children = listed.take().map_or_else(|| patience.retry(list), Ok)?;
            if !children.contains(own.name()) {
                return Ok(false);
            }
            let leases_ahead = || children.iter().filter_map(|name| self.place(name)).filter(|place| place.0 <= number);
            let ahead = leases_ahead().filter(|place| place.1 != own.name());
            // Each has compared itself with the one before, so that one stands for them all.
            if let Some((_, nearest)) = ahead.clone().max()
                && !self.agrees_with(&child_of(leases, &[nearest]), patience)?
            {
                continue;
            }
            if ahead.count() < self.permits {
                return Ok(true);
            }
            patience.check_may_wait()?;
            match &watcher {
                Some(watcher) => drop(patience.wait(watcher)?),
                None => watcher = Some(patience.session().watcher()),
            }
        }
    }

    /// Where a lease stands. Those that kazoo makes have no number, and are ahead of all.
    fn place<'a>(&self, name: &'a str) -> Option<(u32, &'a str)> {
        let is_kazoo = |token: &str| token.len() == KAZOO_TOKEN_BYTES && token.bytes().all(|b| b.is_ascii_hexdigit());
        match self.dialect {
            Dialect::Curator => split_number(name).filter(|(rest, _)| rest.ends_with("-lease-")),
            Dialect::Kazoo if is_kazoo(name) => Some((name, 0)),
            Dialect::Kazoo => split_number(name).filter(|(rest, _)| is_kazoo(rest)),
        }
        .map(|(_, number)| (number, name))
    }

    /// Returns false if the lease has gone.
    fn agrees_with(&self, lease: &str, patience: &Patience) -> Result<bool> {
        let Some((data, stat)) = patience.retry(|session| if_present(session.get(lease)))? else { return Ok(false) };
        if stat.ephemeral_owner.is_none() {
            return Err(unexpected(lease, "is named as a lease but is not ephemeral, so it would never go"));
        }
        data.strip_prefix(PERMITS_LABEL.as_bytes()).map_or(Ok(()), |permits| self.check_permits(permits))?;
        Ok(true)
    }

    fn agree_with_kazoo(&self, session: &Session) -> Result<()> {
        loop {
            let written = match if_present(session.get(&self.path))? {
                None => session.ensure_path(&self.path, CreateMode::Persistent),
                Some((data, _)) if !data.is_empty() => return self.check_permits(&data),
                Some((_, stat)) => session.set(&self.path, self.permits.to_string().as_bytes(), stat.version).map(drop),
            };
            if !matches!(written, Err(Error::BadVersion { .. } | Error::NoNode { .. })) {
                written?;
            }
        }
    }

    fn check_permits(&self, theirs: &[u8]) -> Result<()> {
        let (theirs, own) = (String::from_utf8_lossy(theirs.trim_ascii()), self.permits);
        if theirs.parse() == Ok(own) {
            return Ok(());
        }
        Err(unexpected(
            &self.path,
            format!("is in use with {:.40} permits, not {own}", theirs.escape_debug().to_string()),
        ))
    }
}
