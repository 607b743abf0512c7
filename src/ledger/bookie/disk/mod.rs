//! A bookie in a directory.
//!
//! One thread commits whatever has queued up with one sync, and then answers it. Another serves plain reads, so that
//! they neither wait for a sync nor hold one up. A third frees the space of deleted ledgers.

mod commits;
mod reclaimer;
mod run;
mod store;
mod worker;

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use crossbeam_channel::Sender;
use parking_lot::{Condvar, Mutex};

#[cfg(fuzzing)]
pub use run::fuzz;

use self::store::Store;
use self::worker::Worker;
use super::standings::{Chore, Outbox, Standings};
use super::{Answer, Bookie, Reply, Request};
use crate::ledger::{Error, LedgerId, Result};

/// Adds fail while this much waits for the disk, so that a hung one cannot take all the memory.
const QUEUE_BYTES: usize = 256 << 20;

/// A bookie that keeps its entries in a directory, and syncs them before it answers. Give each one a disk of its own.
///
/// It runs on real threads, so a simulation needs a [`MemoryBookie`](super::MemoryBookie) in its place. Dropping it
/// finishes the requests that it has taken, and writes down what is confirmed.
///
/// ```
/// use zookernel::Kernel;
/// use zookernel::ledger::{DiskBookie, Ledgers, Quorums};
///
/// let dir = tempfile::tempdir()?;
/// let ledgers = Ledgers::new(&Kernel::new().connect()?, "/ledgers");
/// let serving = ledgers.serve("a", DiskBookie::open(dir.path())?)?;
/// let mut writer = ledgers.create(Quorums::new(1, 1, 1)?)?;
/// writer.append(b"durable")?;
/// drop(serving);
///
/// let _again = ledgers.serve("a", DiskBookie::open(dir.path())?)?;
/// assert_eq!(&ledgers.recover(writer.id())?.read(0)?[..], b"durable");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct DiskBookie {
    dir: Box<Path>,
    shared: Arc<Shared>,
    /// `None` once it is being dropped.
    reads: Option<Sender<(Chore, Reply)>>,
    threads: Vec<JoinHandle<()>>,
}

struct Shared {
    intake: Mutex<Intake>,
    has_work: Condvar,
}

/// One lock covers the fences and the queue, so that no add is queued behind a fence that would have refused it.
#[derive(Default)]
struct Intake {
    standings: Standings,
    queue: Vec<(Chore, Reply)>,
    queued_bytes: usize,
    /// The ledgers whose confirmed marks ride with the next commit. A sync of their own would hold up the next append.
    raised: BTreeSet<LedgerId>,
    is_closing: bool,
    failure: Option<Arc<str>>,
    /// That of the latest `serve`, which has superseded any other.
    awaiting_failure: Option<Reply>,
}

impl DiskBookie {
    /// Opens the bookie in `dir`, or makes one there if the directory is missing or empty.
    ///
    /// It fails if the directory is in use or holds something else, or if the store has lost anything that it had
    /// synced. Such a store must not serve, since it would deny entries that were acknowledged.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self> {
        let dir = dir.as_ref();
        Self::start(dir).map_err(|reason| Error::Directory { dir: dir.into(), reason: reason.to_string().into() })
    }

    /// Why the disk can no longer be written, if it cannot. Every request fails from then on. A bookie in
    /// service is withdrawn, and [`Serving::failure`](crate::ledger::Serving::failure) says the same.
    pub fn failure(&self) -> Option<Error> {
        self.shared.intake.lock().failure.clone().map(|cause| Error::Bookie { cause })
    }

    fn start(dir: &Path) -> store::Outcome<Self> {
        let (store, commits) = Store::open(dir)?;
        let intake = Intake { standings: Standings::new(store.standings()?), ..Intake::default() };
        let shared = Arc::new(Shared { intake: Mutex::new(intake), has_work: Condvar::new() });
        let (reads, queued_reads) = crossbeam_channel::unbounded();
        let mut bookie = Self { dir: dir.into(), shared: shared.clone(), reads: Some(reads), threads: Vec::new() };

        let worker = Worker::new(store.clone(), commits, shared)?;
        bookie.threads.push(thread::Builder::new().name("bookie writes".into()).spawn(|| worker.run())?);
        let serve_reads = move || queued_reads.iter().for_each(|(chore, reply)| reply.send(store.look_up(&chore)));
        bookie.threads.push(thread::Builder::new().name("bookie reads".into()).spawn(serve_reads)?);
        Ok(bookie)
    }
}

impl Bookie for DiskBookie {
    fn submit(&self, request: Request, reply: Reply) {
        let (mut intake, mut outbox) = (self.shared.intake.lock(), Outbox::default());
        let bytes = if let Request::Add { copy, .. } = &request { copy.len() } else { 0 };
        if let Some(failure) = &intake.failure {
            outbox.push(reply, Answer::Failed(failure.clone()));
        } else if matches!(request, Request::AwaitFailure) {
            intake.awaiting_failure = Some(reply);
        } else if bytes > 0 && intake.queued_bytes >= QUEUE_BYTES {
            outbox.push(reply, Answer::Failed("too many entries are waiting for its disk".into()));
        } else {
            if let Request::Confirm { ledger, .. } = request {
                intake.raised.insert(ledger);
            }
            match intake.standings.admit(request, reply, &mut outbox) {
                Some(read @ (Chore::Read { is_fencing: false, .. }, _)) => {
                    drop(self.reads.as_ref().map(|reads| reads.send(read)));
                }
                Some(chore) => {
                    intake.queue.push(chore);
                    intake.queued_bytes += bytes;
                    self.shared.has_work.notify_one();
                }
                None => {}
            }
        }
        drop(intake);
        outbox.send();
    }
}

impl Drop for DiskBookie {
    fn drop(&mut self) {
        self.shared.intake.lock().is_closing = true;
        self.shared.has_work.notify_one();
        self.reads = None;
        // A reply's callback may hold the last handle.
        for other in self.threads.drain(..).filter(|other| other.thread().id() != thread::current().id()) {
            drop(other.join());
        }
    }
}

impl fmt::Debug for DiskBookie {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("DiskBookie").field(&self.dir).finish()
    }
}
