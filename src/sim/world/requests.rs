//! A request's way from a client to its server, and back.

use std::hash::{BuildHasher, Hash};

use super::ensemble::{Output, SERVERS};
use super::links::Wire;
use super::{NEVER, Origin, Passage, TEST, World};
use crate::kernel::roster::{Client, ClientId};
use crate::model::{Caller, OpResult, Read, ReadOp, Refusal, Reply, Request, SessionState, WatcherId, Write};
use crate::session::Awaited;
use crate::sim::plan::Point;
use crate::sim::{Claim, FaultKind, Mishap};
use crate::state::State;

/// What became of an attempt to send.
pub(in crate::sim) enum Sending {
    /// It is on its way, on the connection with this number.
    Sent(u32, Passage),
    Disconnected,
}

/// What a request meets as it nears the server.
#[derive(Debug, Clone, Copy, Default)]
pub(in crate::sim) struct Arrival {
    /// Whether its task must give way first, being delayed, paused or dead.
    pub(in crate::sim) is_held: bool,
    loss: Option<(Mishap, Option<Claim>)>,
}

impl World {
    /// A fingerprint covers only the start of a run, so that checking a long one costs little.
    pub(in crate::sim) const FINGERPRINTED_STEPS: u64 = 20_000;

    #[inline]
    pub(in crate::sim) fn send(&mut self, client: ClientId, origin: Origin) -> Sending {
        if self.state_of(client) == SessionState::Disconnected && !self.is_over {
            return Sending::Disconnected;
        }
        Sending::Sent(self.link(client).connection, self.step(origin))
    }

    pub(in crate::sim) fn approach(&mut self, client: ClientId, request: Request<'_>) -> Arrival {
        self.record(request);
        if !self.is_perilous || self.is_hurried() {
            return Arrival::default();
        }
        self.reach(Point::Request { is_write: request.is_write() });
        self.play_cues_on(request);
        let process = self.link(client).process;
        let loss = self.processes[process as usize].losses.pop_front();
        if loss.is_some() {
            self.reconsider_peril();
        }
        Arrival { is_held: self.must_give_way(), loss }
    }

    pub(in crate::sim) fn is_reply_held(&mut self) -> bool {
        self.reach(Point::Reply);
        self.must_give_way()
    }

    #[inline]
    fn is_fingerprinting(&self) -> bool {
        self.fingerprint.is_some() && !self.is_over && self.tally.steps < Self::FINGERPRINTED_STEPS
    }

    /// Adds what the running task is doing, and when, to the run's fingerprint.
    pub(in crate::sim) fn record(&mut self, deed: impl Hash) {
        if self.is_fingerprinting()
            && let Some(hash) = &mut self.fingerprint
        {
            *hash = foldhash::quality::FixedState::default().hash_one((*hash, self.current, self.now, deed));
        }
    }

    /// Whether a request that went out on `connection` just needs [executing](Self::execute).
    #[inline(always)]
    pub(in crate::sim) fn is_routine(&self, client: ClientId, connection: u32) -> bool {
        let link = self.link(client);
        let is_observed = self.is_fingerprinting() || self.story.is_some();
        link.is_up() && link.connection == connection && !(self.is_perilous || self.is_over || is_observed)
    }

    /// `None` if the request has gone into a dead connection, and the caller must wait for that to be noticed.
    pub(in crate::sim) fn answer(
        &mut self,
        client: ClientId,
        connection: u32,
        request: Request<'_>,
        arrival: Arrival,
    ) -> Option<Result<Reply, Refusal>> {
        if self.is_over {
            return Some(self.humour(client, request));
        }
        if self.is_hurried() {
            self.notice(client);
        }
        let (link, state) = (self.link(client), self.state_of(client));
        let refusal = match (link.wire, link.connection == connection, arrival.loss) {
            (Wire::Up, true, None) => {
                let outcome = self.execute_apart(client, request);
                self.tell_request(client, request, Some(&outcome), None);
                return Some(outcome);
            }
            (Wire::Up, true, Some(loss)) => return Some(Err(self.lose(client, request, loss))),
            (Wire::Silent, true, _) => return None,
            (Wire::Down, true, _) => Refusal::in_state(state).expect("a client knows that its connection is down"),
            // Another thread has closed the session, or the client has given it up.
            _ if state.has_ended() && !request.is_write() => Refusal::in_state(state).expect("it has ended"),
            _ => Refusal::ConnectionLoss,
        };
        self.tell_request(client, request, None, Some(&refusal));
        Some(Err(refusal))
    }

    /// Parks the running task until its client notices that the connection is dead.
    pub(in crate::sim) fn stall(&mut self, client: ClientId, origin: Origin) -> Passage {
        let task = self.current;
        self.link_mut(client).stalled.extend(task);
        self.park(origin, NEVER, Awaited::Time)
    }

    /// The write's own events are lost with its reply, and a watch whose reply is lost goes with the connection.
    fn lose(&mut self, client: ClientId, request: Request<'_>, (loss, claim): (Mishap, Option<Claim>)) -> Refusal {
        claim.into_iter().for_each(|claim| claim.reach_in(self));
        let kind = loss.kind.expect("a loss has a kind");
        self.count_fault(self.link(client).process, kind, std::time::Duration::ZERO);
        self.silence(client, 0);
        let mut outcome = None;
        if kind == FaultKind::LostReply && request.is_write() {
            let (own, leader) = (self.link(client).server, self.ensemble.leader);
            let next = (0..SERVERS).find(|&server| server != own && server != leader).expect("there are two followers");
            if !loss.duration.is_zero() && self.lag(next, loss.duration) {
                self.link_mut(client).next_server = Some(next);
            }
            outcome = Some(self.execute_apart(client, request));
        }
        self.tell_request(client, request, outcome.as_ref(), Some(&Refusal::ConnectionLoss));
        self.notice(client);
        Refusal::ConnectionLoss
    }

    /// Each arm builds its reply in place, since moving one costs as much as making it.
    #[inline(always)]
    pub(in crate::sim) fn execute(&mut self, client: ClientId, request: Request<'_>) -> Result<Reply, Refusal> {
        let server = self.link(client).server;
        match request {
            Request::Write(write) => self.write(client, write).map(Reply::Written),
            Request::Multi(_) => {
                self.commit(client, |truth, caller, time_ms, output| truth.execute(caller, time_ms, request, output))
            }
            Request::Read(Read::Children, path) => self.list(client, path, None),
            Request::ReadAndWatch(Read::Children, path, watcher) => self.list(client, path, Some(watcher)),
            Request::MultiRead(reads) if reads.iter().any(|each| each.read == Read::Children) => {
                let read = |each: &ReadOp<'_>| self.execute_apart(client, Request::Read(each.read, &each.path));
                Ok(Reply::MultiRead(reads.iter().map(read).collect()))
            }
            _ => {
                if matches!(request, Request::Read(Read::Sync, _)) {
                    self.catch_up(server);
                }
                self.on_server(server, |state, output| {
                    state.execute(&{ output.delivery.clients }[client].caller, 0, request, output)
                })
            }
        }
    }

    fn execute_apart(&mut self, client: ClientId, request: Request<'_>) -> Result<Reply, Refusal> {
        self.execute(client, request)
    }

    #[inline(always)]
    pub(in crate::sim) fn write(&mut self, client: ClientId, write: &Write<'_>) -> Result<OpResult, Refusal> {
        self.commit(client, |truth, caller, time_ms, output| truth.write(caller, time_ms, write, output))
    }

    #[inline(always)]
    fn commit<T>(&mut self, client: ClientId, act: impl FnOnce(&mut State, &Caller, i64, &mut Output<'_>) -> T) -> T {
        let outcome = self.on_leader(|truth, time_ms, output| {
            act(truth, &{ output.delivery.clients }[client].caller, time_ms, output)
        });
        // A follower answers a write once it has applied it.
        self.catch_up(self.link(client).server);
        outcome
    }

    /// ZooKeeper promises no order, so code that relies on one should fail here first.
    fn list(&mut self, client: ClientId, path: &str, watcher: Option<WatcherId>) -> Result<Reply, Refusal> {
        let Client { caller, extra: link, .. } = &self.roster.clients[client];
        let state = self.ensemble.state_of(link.server);
        let node = match watcher {
            Some(watcher) => state.watch_children(caller, path, watcher),
            None => state.readable(caller, path),
        };
        let Some(node) = node else { return state.query(caller, Request::Read(Read::Children, path)) };
        let random = &mut self.tasks[self.current.unwrap_or(TEST) as usize].pace.random;
        Ok(Reply::Children(node.children_in_order(|ids| random.shuffle(ids)), node.stat()))
    }

    /// After the verdict, a call from a `Drop` succeeds if it possibly can: an `unwrap` there would abort the program.
    fn humour(&mut self, client: ClientId, request: Request<'_>) -> Result<Reply, Refusal> {
        let (session, timeout) = (self.roster.clients[client].caller.session, self.link(client).timeout);
        (0..SERVERS).for_each(|server| self.end_lag(server));
        if !self.ensemble.truth.has_session(session) {
            self.on_leader(|truth, time_ms, output| truth.open_session(session, timeout, time_ms, output));
        }
        match (self.execute_apart(client, request), request) {
            (Err(_), Request::Write(Write::Delete { .. })) => Ok(Reply::Written(OpResult::Deleted)),
            (outcome, _) => outcome,
        }
    }
}
