//! A session's own thread: it reads what the server sends, pings, and reconnects.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::backend::Remote;
use super::client::Client;
use super::dial::{Connection, Dialler, Failure};
use super::reply::LONGEST_REPLY;
use super::request;
use crate::session::threads;

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// Middleboxes drop a connection that is quiet for long, whatever the session's timeout.
const LONGEST_QUIET: Duration = Duration::from_secs(10);

pub(super) struct Driver {
    remote: Arc<Remote>,
    dialler: Dialler,
    last_heard: Instant,
}

impl Driver {
    pub(super) fn new(remote: Arc<Remote>, dialler: Dialler) -> Self {
        Self { remote, dialler, last_heard: Instant::now() }
    }

    /// Returns when the session has ended.
    pub(super) fn run(mut self, first: Connection) {
        let mut next = Some(first);
        while let Some(connection) = next {
            let Err(cause) = self.serve(connection);
            if self.remote.update_without_blocking(Client::disconnect) {
                log::warn!("session {} lost its connection: {cause}", self.remote.session);
            }
            next = self.reconnect();
        }
    }

    fn serve(&mut self, Connection { mut frames, ticket, .. }: Connection) -> io::Result<Infallible> {
        // As ZooKeeper's own client does, it leaves a third of the timeout for finding another server.
        let (quiet, silence) = ((ticket.timeout / 4).min(LONGEST_QUIET), ticket.timeout * 2 / 3);
        frames.link.socket.set_read_timeout(Some(quiet / 3))?;
        frames.link.socket.set_write_timeout(Some(silence))?;
        let mut now = Instant::now();
        let (mut last_ping, mut awaited) = (now, (None, now));
        self.last_heard = now;
        loop {
            self.remote.update_without_blocking(|client| {
                while let Some(frame) = frames.take(LONGEST_REPLY)? {
                    client.receive(frame)?;
                }
                if awaited.0.is_none() || awaited.0 != client.awaited_xid() {
                    awaited = (client.awaited_xid(), now);
                }
                // Events and pings are no proof that requests are being served.
                if now - self.last_heard.min(awaited.1) > silence {
                    return Err(io::Error::other(format!("the server has not answered for {silence:?}")));
                }
                client.check_lease();
                if now - last_ping >= quiet && client.ending.is_none() {
                    last_ping = now;
                    request::ping(&mut client.outgoing);
                }
                Ok(())
            })?;
            let has_heard = frames.receive()?;
            now = Instant::now();
            if has_heard {
                self.last_heard = now;
            }
        }
    }

    fn reconnect(&mut self) -> Option<Connection> {
        let timeout = self.remote.client.lock().ticket.timeout;
        // By then the ensemble has surely expired the session, if it is there at all.
        let give_up = self.last_heard + timeout * 4 / 3;
        let mut pause = FIRST_PAUSE;
        while Instant::now() < give_up {
            let (resume, is_last_round) = self.remote.update_without_blocking(|client| {
                client.check_lease();
                (!client.state.has_ended()).then(|| (client.resume(), client.ending.is_some()))
            })?;
            match self.dialler.go_round(&resume, self.remote.options.connection_timeout.min(timeout), give_up) {
                Ok(connection) => {
                    return self.remote.update_without_blocking(|client| {
                        (!client.state.has_ended()).then(|| client.reconnect(&connection, &resume)).map(|()| connection)
                    });
                }
                Err(Failure::Unserved { causes, .. }) if !is_last_round => {
                    let level = if pause == FIRST_PAUSE { log::Level::Warn } else { log::Level::Debug };
                    log::log!(level, "session {} cannot reconnect yet: {causes}", self.remote.session);
                }
                Err(_) => break,
            }
            let wake_at = give_up.min(Instant::now() + pause.mul_f64(0.5 + threads::random() as u8 as f64 / 512.0));
            self.remote.changed.wait_while_until(&mut self.remote.client.lock(), |at| at.ending.is_none(), wake_at);
            pause = (pause * 2).min((timeout / 10).clamp(2 * FIRST_PAUSE, LONGEST_PAUSE));
        }
        None
    }
}

/// However the thread ends, even by a panic in a SASL mechanism, nobody is left waiting for it.
impl Drop for Driver {
    fn drop(&mut self) {
        self.remote.update_without_blocking(Client::end);
    }
}
