//! Watching that carries on from one session to the next.

use super::Patience;
use crate::recipes::Lineage;
use crate::{Error, Result, Session, Watcher};

/// A watcher on a lineage's present session, replaced when that expires.
#[derive(Debug)]
pub(crate) struct Vigil {
    lineage: Lineage,
    watcher: Option<Watcher>,
}

impl Vigil {
    pub(crate) fn new(lineage: Lineage) -> Self {
        Self { lineage, watcher: None }
    }

    pub(crate) fn lineage(&self) -> &Lineage {
        &self.lineage
    }

    /// The view to make a call's patience from. Its session may have ended.
    pub(crate) fn view(&self) -> Session {
        self.lineage.latest()
    }

    /// Stops keeping the lineage open, as suits a background task. Returns a handle that does.
    pub(crate) fn weaken(&mut self) -> Lineage {
        let weak = self.lineage.weak();
        std::mem::replace(&mut self.lineage, weak)
    }

    /// Runs `step`, and again on a successor each time that it meets expiry. Its last argument is true the first
    /// time that it sees a watcher, which has no watches yet.
    pub(crate) fn run<T>(
        &mut self,
        patience: &Patience,
        mut step: impl FnMut(&Watcher, &Patience, bool) -> Result<T>,
    ) -> Result<T> {
        loop {
            match self.attempt(patience, &mut step) {
                Err(Error::SessionExpired { .. }) => self.watcher = None,
                outcome => return outcome,
            }
        }
    }

    fn attempt<T>(
        &mut self,
        patience: &Patience,
        step: impl FnOnce(&Watcher, &Patience, bool) -> Result<T>,
    ) -> Result<T> {
        let is_new = self.watcher.is_none();
        let watcher = match &mut self.watcher {
            Some(watcher) => watcher,
            vacant => {
                let patience = patience.on(&self.lineage.live(patience)?.weak());
                // A new session may be on a server that is behind what the last one saw.
                patience.retry(|session| session.sync("/"))?;
                vacant.insert(patience.session().watcher())
            }
        };
        watcher.wait_as(patience.session());
        step(watcher, &patience.on(watcher.session()), is_new)
    }
}

/// For a `try_recv`, a lost connection only means that there is no news yet.
pub(crate) fn unless_cut_off<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.is_connection_lost() => Ok(None),
        Err(Error::TimedOut) => Ok(None),
        outcome => outcome.map(Some),
    }
}
