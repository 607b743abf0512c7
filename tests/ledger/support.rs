//! A cluster in virtual time whose bookies misbehave on cue.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use zookernel::ledger::bookie::{Answer, Reply, Request};
use zookernel::ledger::{Bookie, BookieId, Entry, LedgerId, Ledgers, MemoryBookie, Quorums, Result, Serving};
use zookernel::sim::{Faults, Sim, Simulation};

/// The default for a bookie's answer.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) fn quorums(ensemble: usize, write: usize, ack: usize) -> Quorums {
    Quorums::new(ensemble, write, ack).unwrap()
}

pub(crate) fn payload(number: u64) -> Vec<u8> {
    format!("entry {number}").into_bytes()
}

pub(crate) fn payloads(numbers: std::ops::Range<u64>) -> Vec<Vec<u8>> {
    numbers.map(payload).collect()
}

pub(crate) fn contents(entries: impl Iterator<Item = Result<Entry>>) -> Result<Vec<Vec<u8>>> {
    entries.map(|entry| Ok(entry?.to_vec())).collect()
}

/// Asks a bookie directly, and waits for its answer.
pub(crate) fn call(bookie: &dyn Bookie, request: Request) -> Answer {
    let (sender, receiver) = std::sync::mpsc::channel();
    bookie.submit(request, Reply::new(move |answer| drop(sender.send(answer))));
    receiver.recv().unwrap()
}

/// Runs `test` for a few seeds, which place its ledgers differently.
pub(crate) fn with_bookies(count: usize, test: impl Fn(&mut Cluster) -> Result<()> + Sync) {
    Simulation::new().seeds(0..4).threads(1).ignore_environment().faults(Faults::none()).check(|sim| {
        let mut cluster = Cluster { sim, ledgers: Ledgers::new(&sim.connect()?, "/ledgers"), members: Vec::new() };
        (0..count).for_each(|index| drop(cluster.serve(&format!("b{index}")).unwrap()));
        test(&mut cluster).unwrap();
        Ok(())
    });
}

pub(crate) struct Cluster {
    pub(crate) sim: Sim,
    pub(crate) ledgers: Ledgers,
    members: Vec<(BookieId, Tap, Option<Serving>)>,
}

impl Cluster {
    pub(crate) fn serve(&mut self, name: &str) -> Result<Tap> {
        let tap = Tap::default();
        let serving = self.ledgers.serve(name, tap.clone())?;
        self.members.push((serving.id().clone(), tap.clone(), Some(serving)));
        Ok(tap)
    }

    pub(crate) fn withdraw(&mut self, tap: &Tap) {
        self.members.iter_mut().filter(|member| member.1 == *tap).for_each(|member| member.2 = None);
    }

    pub(crate) fn restore(&mut self, tap: &Tap) {
        let member = self.members.iter_mut().find(|member| member.1 == *tap).unwrap();
        member.2 = Some(self.ledgers.serve(member.0.name(), tap.clone()).unwrap());
    }

    pub(crate) fn taps(&self) -> Vec<Tap> {
        self.members.iter().map(|member| member.1.clone()).collect()
    }

    pub(crate) fn tap(&self, id: &BookieId) -> Tap {
        self.members.iter().find(|member| member.0 == *id).unwrap().1.clone()
    }

    pub(crate) fn name(&self, tap: &Tap) -> String {
        self.members.iter().find(|member| member.1 == *tap).unwrap().0.name().into()
    }

    /// The bookies of a ledger's last fragment, by place.
    pub(crate) fn ensemble<const SIZE: usize>(&self, ledger: LedgerId) -> [Tap; SIZE] {
        let fragment = self.ledgers.metadata(ledger).unwrap().fragments.pop().unwrap();
        assert_eq!(fragment.ensemble.len(), SIZE);
        std::array::from_fn(|place| self.tap(&fragment.ensemble[place]))
    }

    pub(crate) fn sleep(&self, duration: Duration) {
        self.ledgers.session().sleep(duration);
    }
}

/// What becomes of a request.
#[derive(Clone, Copy)]
pub(crate) enum Fate {
    Pass,
    /// Kept until [`Tap::release`].
    Hold,
    Fail,
    /// Its copies come back with a bit flipped.
    Damage,
}

/// A bookie in memory, behind a rule.
#[derive(Clone, Default)]
pub(crate) struct Tap {
    store: MemoryBookie,
    state: Arc<Mutex<TapState>>,
}

type Rule = Box<dyn Fn(&Request) -> Fate + Send>;

#[derive(Default)]
struct TapState {
    rule: Option<Rule>,
    held: Vec<(Request, Reply)>,
    requests: usize,
    awaiting_failure: Option<Reply>,
}

impl Tap {
    pub(crate) fn rule(&self, rule: impl Fn(&Request) -> Fate + Send + 'static) {
        self.state.lock().rule = Some(Box::new(rule));
    }

    pub(crate) fn always(&self, fate: Fate) {
        self.rule(move |_| fate);
    }

    /// Lets through what was held, and all that follows.
    pub(crate) fn release(&self) {
        self.always(Fate::Pass);
        let held = std::mem::take(&mut self.state.lock().held);
        held.into_iter().for_each(|(request, reply)| self.store.submit(request, reply));
    }

    /// Fails for good, and says so.
    pub(crate) fn break_down(&self) {
        self.always(Fate::Fail);
        let reply = self.state.lock().awaiting_failure.take();
        reply.unwrap().send(Answer::Failed("the disk is on fire".into()));
    }

    pub(crate) fn requests(&self) -> usize {
        self.state.lock().requests
    }

    /// The entries below 4,096 that it has of a ledger.
    pub(crate) fn holds(&self, ledger: LedgerId) -> Vec<u64> {
        let read = Request::Read { ledger, entries: 0..4_096, is_fencing: false };
        let Answer::Copies(copies) = call(&self.store, read) else { panic!("a read is answered with copies") };
        (0..).zip(copies).filter_map(|(entry, copy)| copy.map(|_| entry)).collect()
    }
}

impl PartialEq for Tap {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.state, &other.state)
    }
}

impl Bookie for Tap {
    fn submit(&self, request: Request, reply: Reply) {
        let mut state = self.state.lock();
        if request == Request::AwaitFailure {
            state.awaiting_failure = Some(reply);
            return;
        }
        state.requests += 1;
        match state.rule.as_ref().map_or(Fate::Pass, |rule| rule(&request)) {
            Fate::Pass => self.store.submit(request, reply),
            Fate::Hold => state.held.push((request, reply)),
            Fate::Fail => reply.send(Answer::Failed("the disk is on fire".into())),
            Fate::Damage => self.store.submit(request, Reply::new(|answer| reply.send(damaged(answer)))),
        }
    }
}

pub(crate) fn damaged(mut answer: Answer) -> Answer {
    if let Answer::Copies(copies) = &mut answer {
        copies.iter_mut().flatten().for_each(|copy| *Arc::make_mut(copy).last_mut().unwrap() ^= 1);
    }
    answer
}

/// Loses the writer's separate word of what is confirmed, as a restart of the bookie would.
pub(crate) fn forgetful(request: &Request) -> Fate {
    if matches!(request, Request::Confirm { .. }) { Fate::Fail } else { Fate::Pass }
}
