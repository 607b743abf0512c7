//! Waiting, spawning and randomness for back ends that run on real threads.

use std::cell::RefCell;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use super::Work;
use crate::model::{Error, Result};

/// Putting a thread to sleep and waking it takes tens of microseconds, and most hand-offs take less than that.
const EAGER_WAIT: Duration = Duration::from_micros(40);
const SPINS_PER_YIELD: usize = 16;

struct Parker {
    thread: Thread,
    is_woken: AtomicBool,
}

impl Wake for Parker {
    fn wake(self: Arc<Self>) {
        self.is_woken.store(true, Ordering::Release);
        self.thread.unpark();
    }
}

thread_local! {
    static PARKER: Arc<Parker> = Arc::new(Parker { thread: thread::current(), is_woken: AtomicBool::new(false) });
    static RANDOM: RefCell<fastrand::Rng> = RefCell::new(fastrand::Rng::with_seed(RandomState::new().hash_one(0)));
}

/// Ends this thread's current or next [`park`].
pub(crate) fn waker() -> Waker {
    PARKER.try_with(|parker| parker.clone().into()).unwrap_or_else(|_| Waker::noop().clone())
}

/// Blocks until this thread's waker is woken or `timeout` passes. It may return early.
pub(crate) fn park(timeout: Option<Duration>) {
    let parked = PARKER.try_with(|parker| {
        let take_wake = || parker.is_woken.load(Ordering::Relaxed) && parker.is_woken.swap(false, Ordering::Acquire);
        let (start, timeout) = (Instant::now(), timeout.unwrap_or(Duration::MAX));
        while start.elapsed() < EAGER_WAIT.min(timeout) {
            for _ in 0..SPINS_PER_YIELD {
                if take_wake() {
                    return;
                }
                std::hint::spin_loop();
            }
            thread::yield_now();
        }
        while !take_wake() {
            match timeout.checked_sub(start.elapsed()) {
                Some(left) => thread::park_timeout(left),
                None => return,
            }
        }
    });
    // The destructor of another thread-local can wait after the parker is gone. Then it polls.
    if parked.is_err() {
        thread::sleep(timeout.unwrap_or(Duration::MAX).min(Duration::from_millis(1)));
    }
}

pub(crate) fn spawn(name: &str, work: Work) -> Result<thread::JoinHandle<()>> {
    let started = thread::Builder::new().name(name.replace('\0', " ")).spawn(work);
    started.map_err(|error| Error::cannot(format_args!("start the thread {name:?}"), &error))
}

pub(crate) fn random() -> u64 {
    RANDOM.with_borrow_mut(|random| random.u64(..))
}
