//! Keeping a cache fresh from a background task.

use std::ops::Deref;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Cache, CacheView, Change};
use crate::recipes::Lineage;
use crate::recipes::parts::{Patience, misuse};
use crate::{Cancel, Error, Result};

/// A cache that a background task keeps fresh until this is dropped, whatever becomes of the cancellation or deadline
/// of the view that it was made from. It dereferences to the [`CacheView`] that answers reads.
#[derive(Debug)]
#[must_use = "dropping this stops the cache"]
pub struct LiveCache {
    view: CacheView,
    shared: Arc<Shared>,
    /// Keeps the session open, which the task does not.
    _lineage: Lineage,
}

#[derive(Debug, Default)]
struct Shared {
    stop: Cancel,
    failure: Mutex<Option<Error>>,
}

/// The task's side.
struct Feeder {
    /// Taken by the drop, to hand it on.
    cache: Option<Cache>,
    shared: Arc<Shared>,
    is_telling: bool,
}

impl LiveCache {
    pub(super) fn start(mut cache: Cache, on_change: impl FnMut(Change) + Send + 'static) -> Result<Self> {
        let live = Self { view: cache.copy.view.clone(), shared: Arc::default(), _lineage: cache.vigil.weaken() };
        Feeder::spawn(cache, live.shared.clone(), on_change)?;
        Ok(live)
    }

    /// Why changes are no longer told, if they are not. After a panic in `on_change` this is [`Error::Misuse`], and
    /// the copy is still fresh. Any other error has stopped the task: the session was closed, say, or may no longer
    /// read the root.
    pub fn failure(&self) -> Option<Error> {
        self.shared.failure.lock().clone()
    }
}

impl Deref for LiveCache {
    type Target = CacheView;

    fn deref(&self) -> &CacheView {
        &self.view
    }
}

impl Drop for LiveCache {
    fn drop(&mut self) {
        self.shared.stop.cancel();
    }
}

impl Feeder {
    fn spawn(cache: Cache, shared: Arc<Shared>, mut on_change: impl FnMut(Change) + Send + 'static) -> Result<()> {
        let view = cache.session_view().detached().with_cancel(&shared.stop);
        let mut feeder = Self { cache: Some(cache), shared, is_telling: false };
        view.spawn("cache", move |session| feeder.feed(&Patience::endless(&session), &mut on_change)).map(drop)
    }

    fn feed(&mut self, patience: &Patience, on_change: &mut impl FnMut(Change)) {
        while let Some(cache) = &mut self.cache
            && !self.shared.stop.is_cancelled()
        {
            let change = match cache.next(patience) {
                Ok(change) => change,
                Err(error) => return *self.shared.failure.lock() = Some(error),
            };
            self.is_telling = true;
            on_change(change);
            self.is_telling = false;
        }
    }
}

impl Drop for Feeder {
    /// A new task takes over after a panic. Catching it would hide a failed assertion from the simulator.
    fn drop(&mut self) {
        let Some(cache) = self.cache.take().filter(|_| self.is_telling) else { return };
        let reason = format!("on_change panicked, and is told of no more changes to {}", cache.root());
        *self.shared.failure.lock() = Some(misuse(reason));
        if let Err(error) = Self::spawn(cache, self.shared.clone(), drop) {
            *self.shared.failure.lock() = Some(error);
        }
    }
}
