//! What every blocking call has in common: its deadline, cancellation, and a bad path.

use std::time::Duration;

use zookernel::recipes::{
    Barrier, Cache, Config, Counter, DoubleBarrier, Election, GrantStatus, Group, KeptNode, Lock, MultiLock, Names,
    Partitioner, Queue, RwLock, Semaphore, ShareEvent, Subscription, TwoPhase,
};
use zookernel::{Cancel, CreateMode, Error, Result, Session, Watcher};

use crate::support::{blocked, start, until};

const TIMEOUT: Duration = Duration::from_secs(1);
const LONG: Duration = Duration::from_secs(1_000);

/// A timed call that [`obstruct`] holds up, and whether it got anything.
type Call = fn(&Session, Duration) -> Result<bool>;

const CALLS: [(&str, Call); 18] = [
    ("lock", |s, t| Ok(Lock::new(s, "/lock").acquire_timeout(t)?.is_some())),
    ("reader", |s, t| Ok(RwLock::new(s, "/lock").reader().acquire_timeout(t)?.is_some())),
    ("multi-lock", |s, t| Ok(MultiLock::new(s, ["/free", "/lock"]).acquire_timeout(t)?.is_some())),
    ("election", |s, t| Ok(Election::new(s, "/lock").campaign_timeout(b"", t)?.is_some())),
    ("semaphore", |s, t| Ok(Semaphore::new(s, "/slots", 1).acquire_timeout(t)?.is_some())),
    ("barrier", |s, t| Barrier::new(s, "/lock").wait_timeout(t)),
    ("double barrier", |s, t| Ok(DoubleBarrier::new(s, "/meeting", 2).enter_timeout(t)?.is_some())),
    ("put", |s, t| Queue::new(s, "/full").bounded(1).put_timeout(b"", t)),
    ("take", |s, t| Ok(Queue::new(s, "/empty").take_timeout(t)?.is_some())),
    ("claim", |s, t| Ok(Queue::new(s, "/empty").claim_timeout(t)?.is_some())),
    ("join", |s, t| Ok(Group::new(s, "/group").join_timeout("taken", b"", t)?.is_some())),
    ("group watch", |s, t| Ok(Group::new(s, "/empty").watch().recv_timeout(t)?.is_some())),
    ("cache", |s, t| Ok(Cache::new(s, "/empty").recv_timeout(t)?.is_some())),
    ("partitioner", |s, t| {
        let (mut member, deadline) = (Partitioner::new(s, "/work", [""; 0]), s.now().saturating_add(t));
        match member.recv_timeout(t)? {
            Some(ShareEvent::Suspended) => Ok(member.recv_timeout(deadline.saturating_sub(s.now()))?.is_some()),
            event => Ok(event.is_some()),
        }
    }),
    ("participant", |s, t| Ok(TwoPhase::new(s, "/site").participant("b").recv_timeout(t)?.is_some())),
    ("outcome", |s, t| Ok(TwoPhase::new(s, "/site").begin(&["a"], b"", 2 * LONG)?.outcome_timeout(t)?.is_some())),
    ("subscription", |s, t| {
        let await_node = |watcher: &Watcher| {
            while watcher.exists("/empty")?.is_none() {
                watcher.recv()?;
            }
            Ok(())
        };
        Ok(Subscription::new(s, await_node).recv_timeout(t)?.is_some())
    }),
    ("kept node", |s, t| Ok(KeptNode::create_timeout(s, "/group/taken", b"", t)?.is_some())),
];

fn obstruct(session: &Session) -> Result<impl Sized> {
    Queue::new(session, "/full").bounded(1).put(b"")?;
    TwoPhase::new(session, "/site").begin(&["a"], b"", 2 * LONG)?;
    session.create_with_parents("/group/taken", b"", CreateMode::Ephemeral)?;
    Ok((Lock::new(session, "/lock").acquire()?, Semaphore::new(session, "/slots", 1).acquire()?))
}

#[test]
fn a_timed_call_keeps_its_deadline_while_cut_off_and_leaves_nothing() -> Result<()> {
    for (name, call) in CALLS {
        let (kernel, [rival, session]) = start();
        let (_obstacles, caller) = (obstruct(&rival)?, session.clone());
        let waiting = blocked(&kernel, move || call(&caller, TIMEOUT));
        kernel.disconnect(session.id())?;
        kernel.advance(TIMEOUT)?;
        assert_eq!(waiting.join().unwrap(), Ok(false), "{name}");
        kernel.reconnect(session.id())?;
        until(|| session.ephemerals().unwrap().is_empty());
    }
    Ok(())
}

#[test]
fn a_wait_is_cancelled_from_another_thread_and_leaves_nothing() -> Result<()> {
    for (name, call) in CALLS {
        let (kernel, [rival, session]) = start();
        let (_obstacles, cancel) = (obstruct(&rival)?, Cancel::new());
        let caller = session.with_cancel(&cancel);
        let waiting = blocked(&kernel, move || call(&caller, LONG));
        cancel.cancel();
        assert_eq!(waiting.join().unwrap(), Err(Error::Cancelled), "{name}");
        assert_eq!((session.ephemerals()?, kernel.counters().watches), (vec![], 0), "{name}");
    }
    Ok(())
}

#[test]
fn a_views_deadline_is_an_error_during_a_timed_call_and_after_it() -> Result<()> {
    for (name, call) in CALLS {
        let (kernel, [rival, session]) = start();
        let (_obstacles, view) = (obstruct(&rival)?, session.with_timeout(TIMEOUT));
        assert_eq!(call(&view, Duration::ZERO), Ok(false), "{name}");
        let caller = view.clone();
        let waiting = blocked(&kernel, move || call(&caller, LONG));
        kernel.advance(TIMEOUT)?;
        assert_eq!(waiting.join().unwrap(), Err(Error::TimedOut), "{name}");
        assert_eq!([call(&view, LONG), call(&view, Duration::ZERO)], [const { Err(Error::TimedOut) }; 2], "{name}");
        assert!(session.ephemerals()?.is_empty() && Lock::new(&view, "/lock").try_acquire()?.is_none(), "{name}");
    }
    Ok(())
}

#[test]
fn a_wait_for_a_change_gives_none_only_for_its_own_timeout() -> Result<()> {
    let (kernel, [session]) = start();
    let view = session.with_timeout(TIMEOUT);
    let (guard, mut updates) = (Lock::new(&view, "/lock").acquire()?, Config::new(&view, "/c").subscribe("key"));
    updates.recv()?;
    assert_eq!(guard.wait_for_change_timeout(GrantStatus::Held, Duration::ZERO), Ok(None));
    assert_eq!(updates.recv_timeout(Duration::ZERO), Ok(None));
    kernel.advance(TIMEOUT)?;
    assert_eq!(guard.wait_for_change_timeout(GrantStatus::Held, LONG), Err(Error::TimedOut));
    assert_eq!(updates.recv_timeout(LONG), Err(Error::TimedOut));
    Ok(())
}

#[test]
fn closing_the_session_ends_every_wait() -> Result<()> {
    for (name, call) in CALLS {
        let (kernel, [rival, session]) = start();
        let (_obstacles, caller) = (obstruct(&rival)?, session.clone());
        let waiting = blocked(&kernel, move || call(&caller, Duration::MAX));
        session.close();
        assert_eq!(waiting.join().unwrap(), Err(Error::SessionClosed { session: session.id() }), "{name}");
    }
    Ok(())
}

#[test]
fn a_bad_path_is_refused_and_nothing_is_made() {
    let (_, [s]) = start();
    for path in ["", "relative", "/trailing/", "/a//b", "/a/\u{1}"] {
        let outcomes = [
            Lock::new(&s, path).acquire().err(),
            Election::new(&s, path).observe().recv().err(),
            Semaphore::new(&s, path, 1).acquire().err(),
            Barrier::new(&s, path).close().err(),
            DoubleBarrier::new(&s, path, 1).enter().err(),
            Queue::new(&s, path).put(b"").err(),
            Queue::new(&s, path).take().err(),
            Counter::new(&s, path).add(1).err(),
            Config::new(&s, path).set("k", b"").err(),
            Names::new(&s, path).unique_id().err(),
            KeptNode::create(&s, path, b"").err(),
            KeptNode::start(&s, path, b"").err(),
            Barrier::new(&s, path).open().err(),
            Group::new(&s, path).join("a", b"").err(),
            Cache::new(&s, path).recv().err(),
            Partitioner::new(&s, path, ["a"]).recv().err(),
            TwoPhase::new(&s, path).begin(&["a"], b"", LONG).err(),
            TwoPhase::new(&s, path).participant("a").recv().err(),
        ];
        for (index, outcome) in outcomes.iter().enumerate() {
            assert!(matches!(outcome, Some(Error::InvalidPath { .. })), "{path:?}, call {index}: {outcome:?}");
        }
    }
    assert_eq!(s.children("/").unwrap().len(), 1);
}
