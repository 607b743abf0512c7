//! Getting items out of a queue.

use std::time::Duration;

use super::claim::CLAIM_LABEL;
use super::{Backlog, Claim, Queue};
use crate::recipes::parts::naming::unique_child;
use crate::recipes::parts::{Patience, if_present, or_empty, protect, unexpected};
use crate::{CreateMode, Data, Error, Op, Result, Stat, ZnodePath};

/// # Consuming
impl Queue {
    /// Removes the first item, waiting for one for as long as the session lives. If the caller then dies, the item
    /// is lost: [`claim`](Self::claim) is for work that must be done.
    #[track_caller]
    pub fn take(&self) -> Result<Data> {
        self.consume(&Patience::endless(&self.session), Self::remove)
    }

    /// Removes the first item, if there is one to be had now.
    #[track_caller]
    pub fn try_take(&self) -> Result<Option<Data>> {
        Patience::none(&self.session).attempt(|patience| self.consume(patience, Self::remove))
    }

    /// Removes the first item, waiting up to `timeout` for one.
    #[track_caller]
    pub fn take_timeout(&self, timeout: Duration) -> Result<Option<Data>> {
        Patience::limited(&self.session, timeout).attempt(|patience| self.consume(patience, Self::remove))
    }

    /// Claims the first item, waiting for one for as long as the session lives.
    #[track_caller]
    pub fn claim(&self) -> Result<Claim> {
        self.consume(&Patience::endless(&self.session), Self::reserve)
    }

    /// Claims the first item, if there is one to be had now.
    #[track_caller]
    pub fn try_claim(&self) -> Result<Option<Claim>> {
        Patience::none(&self.session).attempt(|patience| self.consume(patience, Self::reserve))
    }

    /// Claims the first item, waiting up to `timeout` for one.
    #[track_caller]
    pub fn claim_timeout(&self, timeout: Duration) -> Result<Option<Claim>> {
        Patience::limited(&self.session, timeout).attempt(|patience| self.consume(patience, Self::reserve))
    }

    fn consume<T>(&self, patience: &Patience, grab: Grab<T>) -> Result<T> {
        let mut backlog = self.backlogs.take().unwrap_or_else(|| Box::new(Backlog::new(&self.session, &self.items)));
        let outcome = self.grab_first(&mut backlog, patience, grab);
        self.backlogs.put_back(backlog);
        outcome
    }

    fn grab_first<T>(&self, backlog: &mut Backlog, patience: &Patience, grab: Grab<T>) -> Result<T> {
        loop {
            let item = backlog.await_first(patience)?;
            let Some((data, stat)) = patience.retry(|session| if_present(session.get(&item)))? else {
                backlog.forget(&item);
                continue;
            };
            if stat.num_children > 0 {
                let children = patience.retry(|session| or_empty(session.children(&item)))?;
                // It comes back when the child goes.
                backlog.forget(&item);
                match children.iter().find(|name| !name.starts_with(CLAIM_LABEL)) {
                    Some(name) => {
                        return Err(unexpected(&item, format!("cannot be consumed: it has the child {name:?}")));
                    }
                    None => continue,
                }
            }
            match grab(self, &item, data, &stat, patience) {
                Err(Error::Multi { cause, .. }) => match *cause {
                    // Another consumer was first.
                    Error::NoNode { .. } | Error::BadVersion { .. } | Error::NotEmpty { .. } => {}
                    cause => return Err(cause),
                },
                outcome => return outcome,
            }
        }
    }

    fn remove(&self, item: &ZnodePath, data: Data, stat: &Stat, patience: &Patience) -> Result<Data> {
        self.receipts.multi(&[Op::delete(item, stat.version)], patience).map(|_| data)
    }

    fn reserve(&self, item: &ZnodePath, data: Data, stat: &Stat, patience: &Patience) -> Result<Claim> {
        let claim = unique_child(&self.session, item, CLAIM_LABEL);
        // The set lets only one through of those who saw the item unclaimed, and counts its deliveries.
        let ops = [Op::set(item, &data, stat.version), Op::create(&*claim, b"", CreateMode::Ephemeral)];
        let guard = protect(&self.session, item, &claim, patience, |session| {
            Ok(session.multi(&ops)?[1].created().expect("a create is answered with its node").clone())
        })?;
        drop(ops);
        Ok(Claim::new(guard, data, stat.version, self.receipts.clone()))
    }
}

/// Tries for an item that was unclaimed when it was read.
type Grab<T> = fn(&Queue, &ZnodePath, Data, &Stat, &Patience) -> Result<T>;
