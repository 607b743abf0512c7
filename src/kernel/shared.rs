//! Takes the lock, and does what must wait until it is released.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::Waker;
use std::time::Duration;

use smallvec::SmallVec;

use super::KernelOptions;
use super::clock::{Clock, Manual, Now};
use super::engine::Engine;
use super::gate::Gate;
use super::lock::{StripedLock, WriteGuard};
use super::roster::ClientId;
use super::ticker::Ticker;
use super::traffic::{Operation, SLOTS};
use crate::model::{Error, Limits, Refusal, Reply, Request, Result, Zxid};
use crate::state::{Journal, State};

/// The kernel itself, which its handles and sessions share.
pub(super) struct Shared {
    pub(super) engine: StripedLock<Engine>,
    pub(super) clock: Clock,
    pub(super) limits: Limits,
    pub(super) journal: Option<Arc<dyn Journal>>,
    /// Everything up to this zxid is safe, and its events are delivered. Without a journal, that is everything.
    watermark: AtomicU64,
    ticker: Arc<Ticker>,
    /// For new sessions to hold.
    #[cfg(feature = "store")]
    pub(super) keeper: std::sync::OnceLock<std::sync::Weak<super::durable::Keeper>>,
}

/// An outcome that nobody may see until the transaction that it reflects is safe.
#[must_use]
pub(crate) struct Pending<T> {
    pub(crate) zxid: Zxid,
    pub(crate) outcome: T,
}

impl Shared {
    pub(super) fn new(options: KernelOptions, state: State, journal: Option<Arc<dyn Journal>>) -> Arc<Self> {
        Arc::new_cyclic(|kernel| {
            let ticker = Arc::new(Ticker::new(kernel.clone()));
            let waker = (!options.has_manual_clock).then(|| Waker::from(ticker.clone()));
            let gate = journal.clone().map(|journal| Gate::new(journal, state.zxid()));
            Self {
                watermark: AtomicU64::new(if journal.is_some() { state.zxid() } else { Zxid::MAX }),
                engine: StripedLock::new(Engine::new(&options, state, waker, gate)),
                clock: Clock::new(options.has_manual_clock),
                limits: options.limits,
                journal,
                ticker,
                #[cfg(feature = "store")]
                keeper: std::sync::OnceLock::new(),
            }
        })
    }

    /// Carries out a request without waiting for a journal, so that many can share one sync.
    #[inline(always)]
    pub(super) fn submit(&self, client: ClientId, request: Request<'_>) -> Pending<Result<Reply, Refusal>> {
        if request.is_pure() {
            let engine = self.engine.read();
            if let Some(caller) = engine.clear_caller(client) {
                let pending = Pending { zxid: engine.state.zxid(), outcome: engine.state.query(caller, request) };
                engine.count(Operation::of(request).slot(pending.outcome.is_err()));
                return pending;
            }
        }
        self.update(|engine| engine.serve(client, if request.is_write() { self.clock.wall_ms() } else { 0 }, request))
    }

    /// The requests served under either lock, by [slot](Operation::slot).
    pub(super) fn served(&self, engine: &Engine) -> [u64; SLOTS] {
        std::array::from_fn(|slot| engine.served[slot] + self.engine.tally(slot))
    }

    /// Runs `change` under the lock, then wakes whoever it has news for.
    #[inline(always)]
    pub(super) fn update<T>(&self, change: impl FnOnce(&mut Engine) -> T) -> Pending<T> {
        let mut engine = self.engine.write();
        let outcome = change(&mut engine);
        Pending { zxid: self.unlock(engine), outcome }
    }

    /// Returns the last zxid that the holder can have seen.
    #[inline(always)]
    pub(super) fn unlock(&self, mut engine: WriteGuard<'_, Engine>) -> Zxid {
        let zxid = engine.state.zxid();
        if engine.wants_reaping() {
            engine.plan_reaping(self.clock.now());
        }
        if engine.roster.outbox.has_work() {
            Self::unlock_and_wake(engine);
        }
        zxid
    }

    /// Waking can take a system call, and jobs take the lock themselves.
    #[inline(never)]
    fn unlock_and_wake(mut engine: WriteGuard<'_, Engine>) {
        let wakes: SmallVec<[Waker; 4]> = engine.roster.outbox.wakes.drain(..).collect();
        let jobs = std::mem::take(&mut engine.roster.outbox.jobs);
        drop(engine);
        wakes.into_iter().for_each(Waker::wake);
        jobs.into_iter().for_each(|job| job());
    }

    #[inline(always)]
    pub(super) fn is_safe(&self, zxid: Zxid) -> bool {
        zxid <= self.watermark.load(Ordering::Acquire)
    }

    /// Waits until `zxid` is safe.
    #[inline(always)]
    pub(super) fn settle(&self, zxid: Zxid) -> Result<(), Refusal> {
        if self.is_safe(zxid) { Ok(()) } else { self.sync(zxid) }
    }

    fn sync(&self, zxid: Zxid) -> Result<(), Refusal> {
        let journal = self.journal.as_ref().expect("only a journal holds the watermark back");
        let safe = journal.sync_through(zxid).inspect_err(|_| self.shut_down())?;
        let _ = self.update(|engine| {
            let outbox = &mut engine.roster.outbox;
            outbox.gate.as_mut().expect("a journal has a gate").release(safe, &mut outbox.wakes);
            // After the events, which must come before any read that reflects them.
            self.watermark.fetch_max(safe, Ordering::Release);
        });
        Ok(())
    }

    /// Runs a change that depends on the time, after any alarms that are due.
    pub(super) fn update_now<T>(&self, change: impl FnOnce(&mut Engine, Now) -> T) -> Pending<T> {
        self.update(|engine| {
            let now = self.clock.read();
            engine.ring_alarms(now);
            change(engine, now)
        })
    }

    /// As [`update_now`](Self::update_now), and waits until the change is safe.
    pub(super) fn control<T>(&self, change: impl FnOnce(&mut Engine, Now) -> T) -> Result<T, Refusal> {
        let Pending { zxid, outcome } = self.update_now(change);
        self.settle(zxid).map(|()| outcome)
    }

    /// Sets off the alarms that are due, and returns the time until the next.
    pub(super) fn tick(&self) -> Option<Duration> {
        let next = self.control(|engine, _| engine.next_alarm()).ok().flatten();
        next.map(|next| next.saturating_sub(self.clock.now()))
    }

    pub(super) fn advance(&self, duration: Duration) -> Result<()> {
        let Clock::Manual(clock) = &self.clock else {
            return Err(Error::misuse("only a manual clock can be advanced: use Kernel::with_manual_clock"));
        };
        let outcome = self.control(|engine, now| {
            let end = now.elapsed.saturating_add(duration).min(Manual::END);
            while let Some(next) = engine.next_alarm().filter(|&next| next <= end) {
                clock.move_to(next);
                engine.ring_alarms(self.clock.read());
            }
            clock.move_to(end);
        });
        clock.wake_sleepers();
        outcome.map_err(Refusal::into_bare_error)
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.ticker.stop();
    }
}
