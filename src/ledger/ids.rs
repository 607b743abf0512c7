//! Ids that are never used twice, although the counter may be deleted or the tree put back to an older state.
//!
//! An id is the version of `<root>/ids` plus the base that it holds, which is 0 if it is empty.

use std::sync::atomic::Ordering;

use super::text::parse_number;
use super::{Error, LedgerId, Ledgers, Result};
use crate::Version;

/// More ids than one counter can issue.
const IDS_PER_COUNTER: u64 = 1 << 31;

struct Counter {
    base: LedgerId,
    version: Version,
    /// The last id that it has issued.
    issued: LedgerId,
}

impl Ledgers {
    /// A lost reply only wastes an id.
    pub(super) fn new_id(&self) -> Result<LedgerId> {
        let path = self.path("ids");
        loop {
            let Some(Counter { base, version, issued }) = self.counter()? else {
                self.ensure_counter()?;
                continue;
            };
            if !(0..i32::MAX).contains(&version.0) {
                return Err(crate::Error::SequenceExhausted { path }.into());
            }
            match self.retry(|session| session.set(&path, write_base(base).as_bytes(), version)) {
                Ok(_) => {
                    self.note_id(issued + 1);
                    return Ok(issued + 1);
                }
                Err(crate::Error::BadVersion { .. } | crate::Error::NoNode { .. }) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// As [`check_tree`](Self::check_tree), and makes the counter if there is none.
    pub(super) fn ensure_counter(&self) -> Result<()> {
        if self.counter()?.is_some() {
            return Ok(());
        }
        // A former counter may have issued ids that have left no trace here, so skip all that it could have.
        let known = self.list()?.pop().unwrap_or(0).max(self.last_id().load(Ordering::SeqCst));
        self.ensure_node(&self.path("ids"), &write_base(known.next_multiple_of(IDS_PER_COUNTER)))
    }

    /// Remembers that `ledger` has been issued.
    pub(super) fn note_id(&self, ledger: LedgerId) {
        self.last_id().fetch_max(ledger, Ordering::SeqCst);
    }

    /// Fails if the tree has forgotten an id that this process or its bookies know of.
    pub(super) fn check_tree(&self) -> Result<()> {
        self.counter().map(drop)
    }

    fn counter(&self) -> Result<Option<Counter>> {
        // Taken first, since another thread may issue an id meanwhile.
        let known = self.last_id().load(Ordering::SeqCst);
        let Some((base, stat)) = self.read_node(&self.path("ids"), None, parse_base)? else { return Ok(None) };
        let issued = base + u64::from(stat.version.0.cast_unsigned());
        if issued < known {
            return Err(Error::StaleTree { ledger: known, issued });
        }
        Ok(Some(Counter { base, version: stat.version, issued }))
    }
}

fn write_base(base: LedgerId) -> String {
    if base == 0 { String::new() } else { base.to_string() }
}

fn parse_base(text: &str) -> Result<LedgerId> {
    let base = if text.is_empty() { Some(0) } else { parse_number(text.trim()) };
    base.ok_or_else(|| Error::Malformed { reason: "it is not a number".into() })
}
