//! Group commit: whoever first needs a transaction to be safe writes and syncs all that are waiting.

use std::collections::VecDeque;
use std::io::ErrorKind;

use crossbeam_channel::Sender;
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::disk::Lock;
use super::frame::{self, MAX_BATCH_BYTES};
use super::layout::Layout;
use super::log_writer::LogWriter;
use super::schedule::Schedule;
use crate::model::{Error, Result, Zxid};
use crate::state::{Journal, Txn};

/// A buffer that a burst has grown beyond this is not kept.
const KEPT_BUFFER_BYTES: usize = 8 << 20;

/// The writing end of a directory's logs.
pub(crate) struct Log {
    pub(super) layout: Layout,
    pub(super) schedule: Schedule,
    key: [u8; 32],
    queue: Mutex<Queue>,
    synced: Condvar,
}

struct Queue {
    records: Vec<u8>,
    appended: Zxid,
    safe: Zxid,
    /// The transactions that are to start new logs.
    cuts: VecDeque<Zxid>,
    /// Absent while somebody writes.
    pen: Option<Pen>,
    failure: Option<Error>,
    /// Each is told of the failure.
    listeners: Vec<Sender<Error>>,
}

/// What it takes to write.
struct Pen {
    /// Made by the first write after a start or a snapshot.
    file: Option<LogWriter>,
    spare: Vec<u8>,
    locks: Vec<Lock>,
}

impl Log {
    pub(super) fn new(layout: Layout, locks: Vec<Lock>, key: [u8; 32], zxid: Zxid, schedule: Schedule) -> Self {
        let pen = Some(Pen { file: None, spare: Vec::new(), locks });
        let queue = Queue {
            records: Vec::new(),
            appended: zxid,
            safe: zxid,
            cuts: VecDeque::new(),
            pen,
            failure: None,
            listeners: Vec::new(),
        };
        Self { layout, schedule, key, queue: Mutex::new(queue), synced: Condvar::new() }
    }

    /// Makes the next transaction start a new log.
    pub(super) fn cut(&self) {
        let mut queue = self.queue.lock();
        let next = queue.appended + 1;
        if queue.cuts.back() != Some(&next) {
            queue.cuts.push_back(next);
        }
    }

    pub(crate) fn failure(&self) -> Option<Error> {
        self.queue.lock().failure.clone()
    }

    pub(crate) fn report_failure_to(&self, listener: Sender<Error>) {
        let mut queue = self.queue.lock();
        queue.listeners.push(listener);
        queue.tell_listeners();
    }

    /// Makes nothing more safe, ever, and returns why. The first cause stands.
    pub(super) fn fail(&self, error: &Error) -> Error {
        let cause = self.queue.lock().fail(error);
        self.synced.notify_all();
        cause
    }

    /// Syncs what is left, and lets go of the directory.
    pub(crate) fn close(&self) {
        let appended = self.queue.lock().appended;
        // Nobody was told that it is safe, and nobody is left to tell that it is not.
        drop(self.sync_through(appended));
        let mut queue = self.queue.lock();
        queue.listeners.clear();
        queue.failure.get_or_insert_with(|| Error::misuse("the data directory has been closed"));
        self.synced.wait_while(&mut queue, |queue| queue.pen.is_none());
        if let Some(pen) = &mut queue.pen {
            pen.file = None;
            pen.locks.clear();
        }
    }

    fn write(&self, queue: &mut MutexGuard<'_, Queue>, mut pen: Pen) {
        let mut records = std::mem::replace(&mut queue.records, std::mem::take(&mut pen.spare));
        let (first, last) = (queue.safe + 1, queue.appended);
        let due = queue.cuts.partition_point(|&cut| cut <= last);
        let cuts: Vec<Zxid> = queue.cuts.drain(..due).collect();
        let outcome = MutexGuard::unlocked(queue, || pen.write(&self.layout, &mut records, first, &cuts));
        match outcome {
            Ok(()) => {
                queue.safe = last;
                self.schedule.count(last, records.len() as u64);
            }
            Err(error) => drop(queue.fail(&error)),
        }
        if records.capacity() <= KEPT_BUFFER_BYTES {
            records.clear();
            pen.spare = records;
        }
        queue.pen = Some(pen);
        self.synced.notify_all();
    }
}

impl Queue {
    fn fail(&mut self, error: &Error) -> Error {
        self.records = Vec::new();
        let kind = if let Error::Io { kind, .. } = error { *kind } else { ErrorKind::Other };
        let cause = format!("the store has failed, and serves nothing until it is opened again: {error}").into();
        let cause = self.failure.get_or_insert(Error::Io { kind, cause }).clone();
        self.tell_listeners();
        cause
    }

    fn tell_listeners(&mut self) {
        if let Some(cause) = &self.failure {
            self.listeners.drain(..).for_each(|listener| drop(listener.send(cause.clone())));
        }
    }
}

impl Pen {
    /// Writes records from the zxid `next` on: as one batch, unless a cut or the size of a mark divides them.
    fn write(&mut self, layout: &Layout, mut records: &mut [u8], mut next: Zxid, cuts: &[Zxid]) -> Result<()> {
        while !records.is_empty() {
            let file = match &mut self.file {
                Some(file) if !cuts.contains(&next) => file,
                slot => slot.insert(LogWriter::create(layout, next)?),
            };
            let mut length = 0;
            for frame in frame::appended(records) {
                if length > 0 && (cuts.contains(&next) || length + frame.len() > MAX_BATCH_BYTES) {
                    break;
                }
                (length, next) = (length + frame.len(), next + 1);
            }
            file.commit(records.split_off_mut(..length).expect("the records were just measured"))?;
        }
        Ok(())
    }
}

impl Journal for Log {
    fn append(&self, txn: &Txn<'_>) {
        let mut queue = self.queue.lock();
        if queue.failure.is_none() {
            queue.appended = txn.zxid;
            frame::append(txn, &mut queue.records);
        }
    }

    fn sync_through(&self, zxid: Zxid) -> Result<Zxid> {
        let mut queue = self.queue.lock();
        while queue.safe < zxid {
            if let Some(failure) = &queue.failure {
                return Err(failure.clone());
            }
            match queue.pen.take() {
                Some(pen) => self.write(&mut queue, pen),
                None => self.synced.wait(&mut queue),
            }
        }
        Ok(queue.safe)
    }

    fn secret(&self) -> Option<[u8; 32]> {
        Some(self.key)
    }
}
