//! Holds events back until the transactions that they report are safe.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Waker;

use super::shared::Shared;
use crate::model::{Event, EventKind, Fault, SessionId, Zxid};
use crate::session::Mailbox;
use crate::state::{Journal, Txn};

/// Only a kernel with a journal has one.
pub(super) struct Gate {
    journal: Arc<dyn Journal>,
    written: Zxid,
    /// The watermark.
    safe: Zxid,
    held: VecDeque<(Zxid, Arc<Mailbox>, Event)>,
    /// Whether the journal has failed, so that the watermark will never rise again.
    is_shut: bool,
}

impl Gate {
    pub(super) fn new(journal: Arc<dyn Journal>, zxid: Zxid) -> Self {
        Self { journal, written: zxid, safe: zxid, held: VecDeque::new(), is_shut: false }
    }

    pub(super) fn append(&mut self, txn: &Txn<'_>) {
        self.written = txn.zxid;
        self.journal.append(txn);
    }

    /// Delivers an event once everything written so far is safe.
    pub(super) fn pass(&mut self, mailbox: &Arc<Mailbox>, event: &Event, wakes: &mut Vec<Waker>) {
        if self.written <= self.safe || (self.is_shut && is_last(event)) {
            mailbox.push(event, wakes);
        } else if !self.is_shut {
            self.held.push_back((self.written, mailbox.clone(), event.clone()));
        }
    }

    /// Raises the watermark.
    pub(super) fn release(&mut self, safe: Zxid, wakes: &mut Vec<Waker>) {
        self.safe = self.safe.max(safe);
        let ready = self.held.partition_point(|&(zxid, ..)| zxid <= safe);
        self.held.drain(..ready).for_each(|(_, mailbox, event)| mailbox.push(&event, wakes));
    }

    /// From now on, only the end of a session is reported.
    fn shut(&mut self, wakes: &mut Vec<Waker>) {
        self.is_shut = true;
        for (_, mailbox, event) in std::mem::take(&mut self.held) {
            self.pass(&mailbox, &event, wakes);
        }
    }
}

fn is_last(event: &Event) -> bool {
    matches!(event.kind, EventKind::Expired | EventKind::Closed)
}

impl Shared {
    /// Ends every session once the journal has failed, so that nobody waits for an event that cannot come. Those
    /// transactions never become safe, so every later request is refused too.
    #[cold]
    pub(super) fn shut_down(&self) {
        let _ = self.update_now(|engine, now| {
            let outbox = &mut engine.roster.outbox;
            outbox.gate.as_mut().expect("a journal has a gate").shut(&mut outbox.wakes);
            let sessions: Vec<SessionId> = engine.clients_by_session.keys().copied().collect();
            for session in sessions {
                engine.inject(session, Fault::Expire, now);
                // One that is cut off learns of it only by reconnecting.
                engine.inject(session, Fault::Reconnect, now);
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use parking_lot::{Condvar, Mutex};

    use super::*;
    use crate::state::State;
    use crate::{CreateMode, Error, Kernel, KernelOptions, Limits};

    /// Syncs only as far as the test allows.
    #[derive(Default)]
    struct Valve {
        flow: Mutex<Flow>,
        changed: Condvar,
    }

    #[derive(Default)]
    struct Flow {
        appended: Vec<Zxid>,
        allowed: Zxid,
        waiting: usize,
        is_broken: bool,
    }

    impl Valve {
        fn change(&self, change: impl FnOnce(&mut Flow)) {
            change(&mut self.flow.lock());
            self.changed.notify_all();
        }

        fn await_waiters(&self, count: usize) {
            self.changed.wait_while(&mut self.flow.lock(), |flow| flow.waiting < count);
        }
    }

    fn full_disk() -> Error {
        Error::Io { kind: std::io::ErrorKind::StorageFull, cause: "the disk is full".into() }
    }

    impl Journal for Valve {
        fn append(&self, txn: &Txn<'_>) {
            self.flow.lock().appended.push(txn.zxid);
        }

        fn sync_through(&self, zxid: Zxid) -> Result<Zxid, Error> {
            self.change(|flow| flow.waiting += 1);
            let mut flow = self.flow.lock();
            self.changed.wait_while(&mut flow, |flow| flow.allowed < zxid && !flow.is_broken);
            flow.waiting -= 1;
            if flow.is_broken { Err(full_disk()) } else { Ok(flow.allowed) }
        }
    }

    fn kernel_with_valve() -> (Kernel, Arc<Valve>) {
        let valve = Arc::new(Valve::default());
        valve.change(|flow| flow.allowed = 1);
        let state = State::new(Limits::default(), 0);
        (Kernel::of(Shared::new(KernelOptions::new(), state, Some(valve.clone()))), valve)
    }

    #[test]
    fn a_reply_a_read_and_an_event_all_wait_for_the_watermark() {
        let (kernel, valve) = kernel_with_valve();
        let session = kernel.connect().unwrap();
        let watcher = session.watcher();
        watcher.exists("/a").unwrap();
        thread::scope(|scope| {
            let writer = scope.spawn(|| session.create("/a", b"", CreateMode::Persistent));
            valve.await_waiters(1);
            let reader = scope.spawn(|| (session.exists("/a"), watcher.try_recv()));
            valve.await_waiters(2);
            assert_eq!(watcher.try_recv(), Ok(None));

            valve.change(|flow| flow.allowed = 2);
            assert_eq!(writer.join().unwrap().unwrap().stat.czxid, 2);
            let (found, event) = reader.join().unwrap();
            assert!(found.unwrap().is_some());
            assert_eq!(event.unwrap().unwrap().kind, EventKind::Created);
        });
        assert_eq!(valve.flow.lock().appended, [1, 2]);
        valve.change(|flow| flow.allowed = Zxid::MAX);
    }

    #[test]
    fn what_cannot_be_made_safe_is_never_shown() {
        let (kernel, valve) = kernel_with_valve();
        let session = kernel.connect().unwrap();
        let watcher = session.watcher();
        watcher.exists("/a").unwrap();
        valve.change(|flow| flow.is_broken = true);
        let failure = full_disk();
        assert_eq!(session.create("/a", b"", CreateMode::Persistent), Err(failure.clone()));
        assert_eq!(session.exists("/a"), Err(failure));
        assert_eq!(watcher.recv().unwrap().kind, EventKind::Expired);
    }
}
