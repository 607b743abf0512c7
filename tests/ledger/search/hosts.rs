//! Bookies as processes, behind a bad network.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use zookernel::ledger::bookie::{Answer, Reply, Request};
use zookernel::ledger::{Bookie, BookieId, Error, Ledgers, MemoryBookie, Result};
use zookernel::sim::Sim;
use zookernel::{Channel, Session};

use super::TIMEOUT;
use super::history::History;
use crate::support::damaged;

pub(super) const NAMES: [&str; 5] = ["b0", "b1", "b2", "b3", "b4"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reads {
    Fence,
    DoNotFence,
}

#[derive(Clone)]
pub(super) struct Hosts(Arc<Shared>);

struct Shared {
    history: History,
    reads: Reads,
    weather: Mutex<Weather>,
    disks: Mutex<Vec<Disk>>,
}

/// The odds of each mishap, in 64ths.
struct Weather {
    random: Rng,
    loss: u8,
    delay: u8,
    failure: u8,
}

/// A store, which outlives crashes, and the messages on their way to or from it, which do not.
#[derive(Clone)]
struct Disk {
    number: usize,
    store: MemoryBookie,
    mail: Channel<(Duration, Message)>,
    id: Option<BookieId>,
}

enum Message {
    Request(Request, Reply),
    Answer(Answer, Reply),
}

impl Disk {
    fn new(number: usize) -> Self {
        Self { number, store: MemoryBookie::new(), mail: Channel::new(), id: None }
    }
}

impl Hosts {
    pub(super) fn start(sim: Sim, ledgers: &Ledgers, history: &History, count: usize, reads: Reads) -> Self {
        let weather = Mutex::new(Weather { random: Rng::with_seed(sim.seed()), loss: 0, delay: 0, failure: 0 });
        let disks = Mutex::new((0..count).map(Disk::new).collect());
        let hosts = Self(Arc::new(Shared { history: history.clone(), reads, weather, disks }));
        for (index, name) in NAMES[..count].iter().enumerate() {
            let (hosts, ledgers) = (hosts.clone(), ledgers.clone());
            sim.process(name).daemon().spawn_fallible(move |session| hosts.live(index, &ledgers.on(&session)));
        }
        hosts
    }

    pub(super) fn stir(&self) {
        let mut weather = self.0.weather.lock();
        let mut pick = |odds: [u8; 4]| odds[weather.random.usize(..4)];
        (weather.loss, weather.delay, weather.failure) = (pick([0, 1, 3, 8]), pick([2, 8, 16, 32]), pick([0, 0, 2, 6]));
    }

    /// Returns once nothing is in flight, and just the present disks are announced.
    pub(super) fn calm(&self, ledgers: &Ledgers) {
        let mut weather = self.0.weather.lock();
        (weather.loss, weather.delay, weather.failure) = (0, 0, 0);
        drop(weather);
        loop {
            ledgers.session().sleep(TIMEOUT * 5);
            let (announced, disks) = (ledgers.bookies().unwrap(), self.0.disks.lock());
            let is_announced = |disk: &Disk| disk.id.as_ref().is_some_and(|id| announced.contains(id));
            if announced.len() == disks.len() && disks.iter().all(is_announced) {
                return;
            }
        }
    }

    pub(super) fn lose_disk(&self, index: usize) {
        let lost = std::mem::replace(&mut self.0.disks.lock()[index], Disk::new(NAMES.len() + index));
        lost.mail.close();
        self.0.history.lost(lost.number);
    }

    fn live(&self, index: usize, ledgers: &Ledgers) -> Result<()> {
        let disk = self.0.disks.lock()[index].clone();
        while let Ok(Some(_)) = disk.mail.try_recv() {}
        let wire = Arc::new(Wire { hosts: self.clone(), disk: disk.clone(), is_listening: AtomicBool::new(false) });
        let serving = match ledgers.serve(NAMES[index], wire.clone()) {
            Err(Error::WrongStore { .. }) if disk.number != index => {
                ledgers.retire(NAMES[index])?;
                ledgers.serve(NAMES[index], wire.clone())?
            }
            serving => serving?,
        };
        self.0.history.serving(disk.number, serving.id());
        self.0.disks.lock()[index].id = Some(serving.id().clone());
        wire.is_listening.store(true, Ordering::Relaxed);
        wire.pump(ledgers.session())
    }
}

impl Weather {
    fn strikes(&mut self, odds: u8) -> bool {
        self.random.u8(..64) < odds
    }

    /// How long a message takes, unless it is lost.
    fn passage(&mut self) -> Option<Duration> {
        let longest = 256 << self.random.u32(..14);
        let micros = if self.strikes(self.delay) { self.random.u64(..longest) } else { 0 };
        (!self.strikes(self.loss)).then(|| Duration::from_micros(micros))
    }
}

struct Wire {
    hosts: Hosts,
    disk: Disk,
    is_listening: AtomicBool,
}

impl Bookie for Wire {
    fn submit(&self, mut request: Request, reply: Reply) {
        match &mut request {
            // The host is not listening yet.
            Request::Identify if !self.is_listening.load(Ordering::Relaxed) => {
                return self.disk.store.submit(request, reply);
            }
            Request::Enrol { .. } | Request::AwaitFailure => return self.disk.store.submit(request, reply),
            Request::Read { is_fencing, .. } => *is_fencing &= self.hosts.0.reads == Reads::Fence,
            _ => {}
        }
        if let Some(delay) = self.hosts.0.weather.lock().passage() {
            drop(self.disk.mail.send((delay, Message::Request(request, reply))));
        }
    }
}

impl Wire {
    fn pump(self: &Arc<Self>, session: &Session) -> Result<()> {
        let mut in_flight: BTreeMap<(Duration, u64), Message> = BTreeMap::new();
        for serial in 0.. {
            let mail = match in_flight.first_key_value() {
                Some((&(due, _), _)) => self.disk.mail.recv_timeout(session, due.saturating_sub(session.now()))?,
                None => Some(self.disk.mail.recv(session)?),
            };
            match mail {
                Some((Duration::ZERO, message)) => self.deliver(message),
                Some((delay, message)) => drop(in_flight.insert((session.now() + delay, serial), message)),
                None => self.deliver(in_flight.pop_first().expect("one is due").1),
            }
        }
        Ok(())
    }

    fn deliver(self: &Arc<Self>, message: Message) {
        match message {
            Message::Answer(answer, reply) => reply.send(answer),
            Message::Request(request, reply) => {
                let (wire, asked) = (Arc::downgrade(self), request.clone());
                // Weak, since the store keeps the replies of those who wait.
                let answer = move |answer| {
                    if let Some(wire) = wire.upgrade() {
                        wire.answer(&asked, answer, reply);
                    }
                };
                self.disk.store.submit(request, Reply::new(answer));
            }
        }
    }

    fn answer(&self, request: &Request, mut answer: Answer, reply: Reply) {
        self.hosts.0.history.answered(self.disk.number, request, &answer);
        let mut weather = self.hosts.0.weather.lock();
        let failure = weather.failure;
        if weather.strikes(failure) {
            answer =
                if matches!(answer, Answer::Copies(_)) { damaged(answer) } else { Answer::Failed("I/O error".into()) };
        }
        if let Some(delay) = weather.passage() {
            drop(self.disk.mail.send((delay, Message::Answer(answer, reply))));
        }
    }
}
