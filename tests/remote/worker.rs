//! A client process for the ensemble test. It uses four recipes at once, and says what it sees on standard output.

use std::io::stdin;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use zookernel::recipes::{Election, Guard, Lineage, Lock, Queue, TwoPhase, Vote};
use zookernel::{CreateMode, Error, Op, Result, Session, Version, remote};

pub(crate) const NAMES: [&str; 3] = ["ada", "bob", "cyd"];
const SESSION_TIMEOUT: Duration = Duration::from_secs(3);
const PACE: Duration = Duration::from_millis(10);

struct Worker {
    name: String,
    /// While this is set, it stalls with each grant that it gets.
    is_stalling: AtomicBool,
    /// Once this is set, it starts no more jobs or transactions.
    is_draining: AtomicBool,
    jobs: AtomicU64,
}

/// Obeys the lines of standard input until that ends.
pub(crate) fn run(name: String, servers: &str) -> ! {
    let lineage = Lineage::new(&remote::connect_with(servers, crate::options(SESSION_TIMEOUT)).unwrap());
    let worker = Worker { name, is_stalling: false.into(), is_draining: false.into(), jobs: 0.into() };
    let roles = [Worker::lock, Worker::lead, Worker::produce, Worker::consume, Worker::coordinate, Worker::vote];
    thread::scope(|scope| {
        for role in roles {
            let (worker, lineage) = (&worker, &lineage);
            scope.spawn(move || {
                loop {
                    match lineage.current().and_then(|session| role(worker, &session)) {
                        Err(error) if !is_due_to_a_fault(&error) => println!("@ failed {error:?}"),
                        _ => thread::sleep(PACE),
                    }
                }
            });
        }
        for order in stdin().lines().map(Result::unwrap) {
            worker.is_stalling.store(order == "stall", SeqCst);
            worker.is_draining.store(order == "drain", SeqCst);
        }
        std::process::exit(0)
    })
}

fn is_due_to_a_fault(error: &Error) -> bool {
    error.is_connection_lost() || matches!(error, Error::SessionExpired { .. } | Error::GrantLost { .. })
}

impl Worker {
    fn lock(&self, session: &Session) -> Result<()> {
        self.count_under(session, &Lock::new(session, "/lock").acquire()?, "lock")
    }

    fn lead(&self, session: &Session) -> Result<()> {
        let term = Election::new(session, "/election").campaign(self.name.as_bytes())?;
        (0..3).try_for_each(|_| self.count_under(session, &term, "election"))
    }

    /// Nothing but the grant keeps two from writing the same number.
    fn count_under(&self, session: &Session, guard: &Guard, recipe: &str) -> Result<()> {
        let log = format!("/{recipe}-log");
        let number = session.get(&log)?.1.version;
        let entry = format!("{number} {}", guard.token()).into_bytes();
        let record = Op::create(format!("{log}/"), entry, CreateMode::PersistentSequential);
        let ops = [guard.check(), Op::set(&log, b"", Version::ANY), record];
        self.finish(recipe, || match session.multi(&ops) {
            // A holder that carries on in a new session has only the check to stop it.
            Err(Error::SessionExpired { .. }) => Lineage::new(session).current()?.multi(&ops).map(drop),
            outcome => outcome.map(drop),
        })
    }

    fn produce(&self, session: &Session) -> Result<()> {
        if self.is_draining.load(SeqCst) {
            println!("@ drained producer");
            return Ok(());
        }
        let job = format!("{}-{}", self.name, self.jobs.fetch_add(1, SeqCst));
        println!("@ offered {job}");
        Queue::new(session, "/queue").put(job.as_bytes())?;
        println!("@ queued {job}");
        thread::sleep(3 * PACE);
        Ok(())
    }

    fn consume(&self, session: &Session) -> Result<()> {
        let queue = Queue::new(session, "/queue");
        loop {
            let claim = queue.claim()?;
            let record = Op::create("/queue-log/", claim.data().to_vec(), CreateMode::PersistentSequential);
            self.finish("queue", || claim.acknowledge_with(&[record]))?;
        }
    }

    fn finish(&self, recipe: &str, write: impl FnOnce() -> Result<()>) -> Result<()> {
        if !self.is_stalling.load(SeqCst) {
            return write().inspect(|()| println!("@ did {recipe}"));
        }
        println!("@ stalled {recipe}");
        while self.is_stalling.load(SeqCst) {
            thread::sleep(PACE);
        }
        write()
            .inspect(|()| println!("@ failed to fence off a late {recipe}"))
            .inspect_err(|_| println!("@ refused {recipe}"))
    }

    fn coordinate(&self, session: &Session) -> Result<()> {
        if self.is_draining.load(SeqCst) {
            println!("@ drained coordinator");
            return Ok(());
        }
        let transaction = TwoPhase::new(session, "/transactions").begin(&NAMES, b"", SESSION_TIMEOUT / 2)?;
        println!("@ outcome {} coordinator {:?}", transaction.id(), transaction.outcome()?);
        Ok(())
    }

    fn vote(&self, session: &Session) -> Result<()> {
        let ballot = TwoPhase::new(session, "/transactions").participant(&self.name).recv()?;
        let wish = if session.random().is_multiple_of(10) { Vote::No } else { Vote::Yes };
        println!("@ vote {} {} {:?}", ballot.id(), self.name, ballot.vote(wish)?);
        let outcome = ballot.outcome()?;
        println!("@ outcome {} {} {outcome:?}\n@ did {outcome:?}", ballot.id(), self.name);
        ballot.acknowledge()
    }
}
