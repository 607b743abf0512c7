//! An atomic counter.
//!
//! **Layout.** The data of `<path>` is the value as eight big-endian bytes, as in Curator's atomic long, or as decimal
//! text with [`Dialect::Kazoo`]. A missing or empty node is 0. A handle that has written keeps an ephemeral
//! [receipt](super::parts::Receipts) below it.
//!
//! **Guarantee.** Each change is applied once, to the latest value. One that would overflow is refused.
//!
//! **Connection loss.** After a lost reply the receipt tells whether the change was made. If the session expires
//! before that is known, the call fails with [`Error::ConnectionLoss`]: the outcome is unknown. After any other error
//! the counter is unchanged.
//!
//! ```
//! use zookernel::Kernel;
//! use zookernel::recipes::Counter;
//!
//! let visits = Counter::new(&Kernel::new().connect()?, "/visits");
//! assert_eq!(visits.add(5)?, 5);
//! assert!(!visits.compare_and_set(4, 0)?);
//! assert_eq!(visits.add(-2)?, 3);
//! # Ok::<(), zookernel::Error>(())
//! ```

use super::Dialect;
use super::parts::{Patience, Receipts, if_present, misuse, unexpected};
use crate::{CreateMode, Error, Op, Result, Session, Version, ZnodePath};

/// An atomic counter. See the [module](self) for its layout and guarantee.
#[derive(Debug, Clone)]
pub struct Counter {
    session: Session,
    path: ZnodePath,
    dialect: Dialect,
    receipts: Receipts,
}

impl Counter {
    /// The counter at `path`. Nothing is sent until it is used.
    pub fn new(session: &Session, path: &str) -> Self {
        let receipts = Receipts::new(session, path);
        Self { session: session.clone(), path: path.into(), dialect: Dialect::default(), receipts }
    }

    /// Stores the value as `dialect` does, to share the counter with that library. All who use it must choose alike.
    #[must_use]
    pub fn dialect(self, dialect: Dialect) -> Self {
        Self { dialect, ..self }
    }

    /// The value, with every change that has finished.
    #[track_caller]
    pub fn get(&self) -> Result<i64> {
        Patience::none(&self.session).retry(|session| {
            session.sync(&self.path)?;
            Ok(self.read(session)?.map_or(0, |(value, _)| value))
        })
    }

    /// Adds `delta`, and returns the new value.
    #[track_caller]
    pub fn add(&self, delta: i64) -> Result<i64> {
        match self.update(|value| value.checked_add(delta), &Patience::prompt(&self.session))? {
            (_, Some(sum)) => Ok(sum),
            (value, None) => Err(misuse(format!("adding {delta} to {value} would overflow the counter {}", self.path))),
        }
    }

    /// Sets the value, and returns the one that it replaced.
    #[track_caller]
    pub fn set(&self, value: i64) -> Result<i64> {
        Ok(self.update(|_| Some(value), &Patience::prompt(&self.session))?.0)
    }

    /// Sets the value to `new` if it is `expected`, and says whether it was.
    #[track_caller]
    pub fn compare_and_set(&self, expected: i64, new: i64) -> Result<bool> {
        Ok(self.update(|value| (value == expected).then_some(new), &Patience::prompt(&self.session))?.1.is_some())
    }

    /// Returns the old value, and the new one unless `change` declined.
    fn update(&self, change: impl Fn(i64) -> Option<i64>, patience: &Patience) -> Result<(i64, Option<i64>)> {
        let mut is_synced = false;
        loop {
            let found = patience.retry(|session| self.read(session))?;
            let old = found.map_or(0, |(value, _)| value);
            let Some(new) = change(old) else {
                // A write is judged by the leader, but this would rest on a read that may be stale.
                if std::mem::replace(&mut is_synced, true) {
                    return Ok((old, None));
                }
                patience.retry(|session| session.sync(&self.path))?;
                continue;
            };
            let Some((_, version)) = found else {
                patience.retry(|session| session.ensure_path(&self.path, CreateMode::Persistent))?;
                continue;
            };
            let data = match self.dialect {
                Dialect::Curator => new.to_be_bytes().to_vec(),
                Dialect::Kazoo => new.to_string().into_bytes(),
            };
            match self.receipts.multi(&[Op::set(&self.path, data, version)], patience) {
                Err(error) if matches!(error.cause(), Error::BadVersion { .. } | Error::NoNode { .. }) => {}
                outcome => return outcome.map(|_| (old, Some(new))).map_err(|error| error.cause().clone()),
            }
        }
    }

    fn read(&self, session: &Session) -> Result<Option<(i64, Version)>> {
        let Some((data, stat)) = if_present(session.get(&self.path))? else { return Ok(None) };
        let value = match self.dialect {
            _ if data.is_empty() => Ok(0),
            Dialect::Curator => data[..].try_into().map(i64::from_be_bytes).map_err(|_| "eight bytes"),
            Dialect::Kazoo => String::from_utf8_lossy(&data).trim().parse().map_err(|_| "a whole number"),
        };
        let refuse = |form| unexpected(&self.path, format!("is not a counter: it should hold {form}"));
        Ok(Some((value.map_err(refuse)?, stat.version)))
    }
}
