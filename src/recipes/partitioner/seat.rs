//! Bringing one member's locks into line with the plan.

use std::collections::{BTreeMap, BTreeSet};

use sha1::{Digest, Sha1};

use super::ShareEvent;
use super::plan::plan;
use crate::recipes::parts::naming::{check_name, child_of, in_order, marked, own_number};
use crate::recipes::parts::{Line, Patience, arrive, if_present, or_empty, unexpected};
use crate::recipes::{Dialect, Guard, Lineage};
use crate::{Error, Event, EventKind, Result, Session, Watcher};

const MARKER: &str = "-member-";

#[derive(Debug)]
pub(super) struct Seat {
    root: String,
    partitions: Vec<String>,
    pub(super) shares: BTreeMap<String, Guard>,
    node: Option<Guard>,
    /// Told to the caller, and to be released at its next call.
    revoked: Option<String>,
    /// The plan's verdicts that are still to be acted on.
    surplus: BTreeSet<String>,
    untried: BTreeSet<String>,
    /// Due to this member, but still held by another.
    awaited: BTreeSet<String>,
    /// Shares whose nodes may have gone.
    doubted: BTreeSet<String>,
    has_expired: bool,
    is_watching: bool,
    is_planned: bool,
    is_cut_off: bool,
    is_suspended: bool,
}

impl Seat {
    pub(super) fn new(root: &str, partitions: BTreeSet<String>) -> Self {
        Self {
            root: root.to_owned(),
            partitions: partitions.into_iter().collect(),
            shares: BTreeMap::new(),
            node: None,
            revoked: None,
            surplus: BTreeSet::new(),
            untried: BTreeSet::new(),
            awaited: BTreeSet::new(),
            doubted: BTreeSet::new(),
            has_expired: false,
            is_watching: false,
            is_planned: false,
            is_cut_off: false,
            is_suspended: false,
        }
    }

    /// What can be done and told with no session.
    pub(super) fn settle(&mut self) -> Option<ShareEvent> {
        self.revoked.take().and_then(|partition| self.shares.remove(&partition));
        let lost = self.has_expired.then(|| self.shares.pop_first()).flatten();
        self.has_expired = lost.is_some();
        lost.map(|(partition, _)| ShareEvent::Lost { partition })
    }

    pub(super) fn next(
        &mut self,
        lineage: &Lineage,
        watcher: &Watcher,
        patience: &Patience,
        is_new: bool,
    ) -> Result<ShareEvent> {
        if is_new {
            (self.node, self.is_watching, self.is_planned, self.is_cut_off) = (None, false, false, false);
        }
        loop {
            // No request waits for the connection, or the caller would not hear that it is down.
            let hasty = Patience::hasty(patience.session());
            let outcome = self.hear(watcher).and_then(|()| self.act(lineage, watcher, &hasty));
            match outcome {
                Ok(Some(event)) => return Ok(event),
                Ok(None) => self.note(patience.wait(watcher)?),
                Err(Error::NotConnected { .. }) if !self.is_suspended => {
                    self.is_suspended = true;
                    return Ok(ShareEvent::Suspended);
                }
                Err(Error::NotConnected { .. }) => self.note(patience.wait(watcher)?),
                // Told before a successor is sought, which can take long.
                Err(error) if error.is_session_ended() => {
                    self.has_expired = true;
                    return self.settle().ok_or(error);
                }
                Err(error) => return Err(error),
            }
        }
    }

    fn hear(&mut self, watcher: &Watcher) -> Result<()> {
        while let Some(event) = watcher.try_recv()? {
            self.note(event);
        }
        Ok(())
    }

    fn note(&mut self, Event { kind, path, .. }: Event) {
        let below = path.strip_prefix(self.root.as_str()).unwrap_or_default();
        let mut segments = below.trim_start_matches('/').split('/');
        match (kind, segments.next(), segments.next()) {
            (EventKind::Disconnected, ..) => self.is_cut_off = true,
            (EventKind::Reconnected | EventKind::Overflow, ..) => {
                (self.is_cut_off, self.is_planned) = (false, false);
                self.doubted.extend(self.shares.keys().cloned());
            }
            (_, Some("party"), _) => self.is_planned = false,
            (EventKind::Deleted, Some("locks"), Some(partition)) => {
                self.untried.extend(self.awaited.take(partition));
                if self.shares.get(partition).is_some_and(|guard| *guard.path() == path) {
                    self.doubted.insert(partition.to_owned());
                }
            }
            _ => {}
        }
    }

    /// Takes the next step that the caller must hear of, if there is one.
    fn act(&mut self, lineage: &Lineage, watcher: &Watcher, patience: &Patience) -> Result<Option<ShareEvent>> {
        if self.is_cut_off {
            return Err(Error::NotConnected { path: self.root.as_str().into() });
        }
        if !self.is_watching {
            self.partitions.iter().try_for_each(|partition| check_name("partition", partition))?;
            patience.retry(|_| watcher.watch_recursive(&self.root))?;
            self.is_watching = true;
        }
        while let Some(partition) = self.doubted.first().cloned() {
            let node = self.shares.get(&partition).map(|guard| patience.retry(|session| session.exists(guard.path())));
            let is_lost = node.transpose()? == Some(None);
            self.doubted.remove(&partition);
            if is_lost {
                self.shares.remove(&partition);
                self.is_planned = false;
                return Ok(Some(ShareEvent::Lost { partition }));
            }
        }
        // Guards must not take on this call's deadline.
        let owner = patience.session().waiting_as(&lineage.latest());
        while !self.is_planned {
            self.is_planned = self.make_plan(&owner, patience)?;
        }
        if std::mem::take(&mut self.is_suspended) {
            return Ok(Some(ShareEvent::Resumed));
        }
        if let Some(partition) = self.surplus.pop_first() {
            self.revoked = Some(partition.clone());
            return Ok(Some(ShareEvent::Revoked { partition }));
        }
        while let Some(partition) = self.untried.first().cloned() {
            let guard = self.try_lock(&owner, &partition, patience)?;
            self.untried.remove(&partition);
            let Some(guard) = guard else {
                self.awaited.insert(partition);
                continue;
            };
            let token = guard.token();
            self.shares.insert(partition.clone(), guard);
            return Ok(Some(ShareEvent::Gained { partition, token }));
        }
        Ok(None)
    }

    /// It looks first, since a failed try would delete a node and so wake every member to try again.
    fn try_lock(&self, owner: &Session, partition: &str, patience: &Patience) -> Result<Option<Guard>> {
        let path = child_of(&self.root, &["locks/", partition]);
        if patience.retry(|session| Line::front(session, &path, None))?.is_some() {
            return Ok(None);
        }
        patience.attempt(|patience| Line::new(owner, &path).reach_front(b"", patience))
    }

    /// Returns false if the party changed under it.
    fn make_plan(&mut self, owner: &Session, patience: &Patience) -> Result<bool> {
        let (party, digest) = (child_of(&self.root, &["party"]), self.digest());
        let node = match self.node.take() {
            Some(node) => node,
            None => {
                let prefix = Dialect::Curator.new_prefix(owner, &party, MARKER);
                let node = arrive(owner, &party, &prefix, digest.as_bytes(), patience)?.guard;
                own_number(node.path()).map(|_| node)?
            }
        };
        let own = self.node.insert(node).path().clone();
        let children = patience.retry(|session| or_empty(session.children(&party)))?;
        let members = in_order(marked(&children, MARKER));
        let Some(place) = members.iter().position(|&name| name == own.name()) else {
            self.node = None;
            return Ok(false);
        };
        if place > 0 {
            let eldest = child_of(&party, &[members[0]]);
            let Some((theirs, stat)) = patience.retry(|session| if_present(session.get(&eldest)))? else {
                return Ok(false);
            };
            // One that someone has edited says nothing.
            if theirs != digest && stat.version == 0 {
                self.node = None;
                let theirs = theirs.escape_ascii().to_string();
                return Err(unexpected(&self.root, format!("shares out {theirs:.60}, but this member has {digest}")));
            }
        }
        let due = plan(self.partitions.len(), members.len(), place).into_iter().map(|index| &self.partitions[index]);
        let due: BTreeSet<_> = due.cloned().collect();
        self.surplus = self.shares.keys().filter(|partition| !due.contains(*partition)).cloned().collect();
        self.untried = due.into_iter().filter(|partition| !self.shares.contains_key(partition)).collect();
        self.awaited.clear();
        Ok(true)
    }

    fn digest(&self) -> String {
        let hash = Sha1::digest(self.partitions.join("/"));
        let hash: String = hash[..6].iter().map(|byte| format!("{byte:02x}")).collect();
        format!("{} partitions with the digest {hash}", self.partitions.len())
    }
}
