//! One Redis server, with a connection for commands and another that listens.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::net::{Shutdown, TcpStream, ToSocketAddrs};
use std::time::Duration;

use parking_lot::Mutex;
use redis::io::tcp::TcpSettings;
use redis::{Cmd, Connection, IntoConnectionInfo, RedisConnectionInfo, RedisError, RedisResult};

use crate::registry::ServiceUrl;
use crate::registry::options::Login;
use crate::registry::syntax::Escaped;
use crate::{Error, Result};

pub(super) struct Server {
    address: String,
    login: Option<Login>,
    database: u16,
    timeout: Duration,
    commands: Mutex<Option<Connection>>,
    /// The writing half of the listener's connection. The server counts as up while there is one.
    listening: Mutex<Option<TcpStream>>,
    /// With `cluster=replicate`, the entries that were removed from the others while it was down.
    pub(super) missed_removals: Mutex<BTreeSet<ServiceUrl>>,
}

impl Server {
    pub(super) fn new(address: &str, login: Option<Login>, database: u16, timeout: Duration) -> Self {
        let (commands, listening, missed_removals) = Default::default();
        Self { address: address.into(), login, database, timeout, commands, listening, missed_removals }
    }

    pub(super) fn is_up(&self) -> bool {
        self.listening.lock().is_some()
    }

    /// Runs commands that are safe to repeat: once more on a new connection, if an old one turns out to be dead.
    pub(super) fn call<T>(&self, commands: impl Fn(&mut Connection) -> RedisResult<T>) -> Result<T> {
        let mut slot = self.commands.lock();
        loop {
            let is_new = slot.is_none();
            let mut connection = slot.take().map_or_else(|| self.connect(), Ok).map_err(|error| self.blame(error))?;
            match commands(&mut connection) {
                Err(error) if error.is_io_error() && !error.is_timeout() && !is_new => {}
                Err(error) if error.is_io_error() || error.is_unrecoverable_error() => return Err(self.blame(error)),
                outcome => {
                    *slot = Some(connection);
                    return outcome.map_err(|error| self.blame(error));
                }
            }
        }
    }

    fn connect(&self) -> RedisResult<Connection> {
        let (host, port) = self.address.rsplit_once(':').expect("an address has a port");
        let settings = RedisConnectionInfo::default().set_skip_set_lib_name();
        let info = (host.trim_matches(['[', ']']), port.parse::<u16>().expect("a port")).into_connection_info()?;
        let info = info.set_redis_settings(settings).set_tcp_settings(TcpSettings::default().set_nodelay(true));
        let mut connection = redis::Client::open(info)?.get_connection_with_timeout(self.timeout)?;
        connection.set_read_timeout(Some(self.timeout))?;
        connection.set_write_timeout(Some(self.timeout))?;
        self.log_in(|command| command.exec(&mut connection))?;
        if self.database != 0 {
            redis::cmd("SELECT").arg(self.database).exec(&mut connection)?;
        }
        Ok(connection)
    }

    /// Dubbo sends the password alone, so an address's user may be a name that the server has never heard of.
    fn log_in(&self, mut send: impl FnMut(&Cmd) -> RedisResult<()>) -> RedisResult<()> {
        let Some(Login { user, password }) = &self.login else { return Ok(()) };
        if !user.is_empty() && send(redis::cmd("AUTH").arg(user).arg(password)).is_ok() {
            return Ok(());
        }
        // A server that does not know a command repeats its arguments, so only the error's code is kept.
        send(redis::cmd("AUTH").arg(password)).map_err(|error| match error.code() {
            Some(code) => (redis::ErrorKind::AuthenticationFailed, "the login was refused", code.to_owned()).into(),
            None => error,
        })
    }

    /// Opens the listener's connection, and returns its reading half. The crate's own cannot be split, and patterns
    /// have to be added while a thread waits for messages.
    pub(super) fn open_listener(&self) -> Result<TcpStream> {
        let open = || -> RedisResult<TcpStream> {
            let connect = |address| TcpStream::connect_timeout(&address, self.timeout);
            let mut failure = io::Error::other("the host has no address");
            let stream =
                self.address.to_socket_addrs()?.find_map(|it| connect(it).map_err(|error| failure = error).ok());
            let stream = stream.ok_or(failure)?;
            stream.set_nodelay(true)?;
            stream.set_read_timeout(Some(self.timeout))?;
            stream.set_write_timeout(Some(self.timeout))?;
            let send = |command: &Cmd| {
                (&stream).write_all(&command.get_packed_command())?;
                redis::Parser::new().parse_value(&stream)?.extract_error().map(drop)
            };
            self.log_in(send)?;
            send(&redis::cmd("PING"))?;
            *self.listening.lock() = Some(stream.try_clone()?);
            Ok(stream)
        };
        open().map_err(|error| self.blame(error))
    }

    /// Sends a command on the listener's connection, where the listener gets its reply.
    pub(super) fn tell(&self, command: &Cmd) -> Result<()> {
        let sent = match self.listening.lock().as_ref() {
            Some(mut stream) => stream.write_all(&command.get_packed_command()),
            None => Err(io::ErrorKind::NotConnected.into()),
        };
        sent.map_err(|error| self.blame(error.into()))
    }

    pub(super) fn hang_up(&self) {
        if let Some(stream) = self.listening.lock().take() {
            drop(stream.shutdown(Shutdown::Both));
        }
        // A call in progress finds out for itself.
        drop(self.commands.try_lock().and_then(|mut connection| connection.take()));
    }

    pub(super) fn blame(&self, error: RedisError) -> Error {
        let cause = format!("Redis at {}: {}", self.address, Escaped(&error.to_string())).into();
        // Only the server's own replies have a code, which a refused login has lost. One that is loading will be back.
        let is_refusal = error.kind() == redis::ErrorKind::AuthenticationFailed;
        if is_refusal || error.code().is_some_and(|code| code != "LOADING") {
            Error::Refused { cause }
        } else {
            Error::Unreachable { cause }
        }
    }
}
