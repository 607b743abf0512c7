//! Answers one request: decodes it, hands it to the kernel, and encodes what comes back.

use super::output::{MAX_REPLY_BYTES, Output};
use super::{decode, encode};
use crate::jute::{Code, Malformed, Reader, Writer, opcode};
use crate::kernel::connection::Connection;
use crate::kernel::shared::Pending;
use crate::model::{Credential, Read, Refusal, Reply, Request, Version, Write};

/// The reply to a ping has this xid, whichever the request had.
const PING_XID: i32 = -2;
/// The most that one connection's digest identities may come to.
const MAX_IDENTITY_BYTES: usize = 64 << 10;

/// Why a connection is to be closed once its replies so far are sent.
#[derive(Debug, thiserror::Error)]
pub(super) enum Ending {
    #[error("it closed its session")]
    Closed,
    #[error("a scripted fault lost its request or reply")]
    Lost,
    #[error("its session is cut off, over, or has moved to another connection")]
    Cut,
    #[error("it sent the opcode {0}, which is not implemented")]
    Unimplemented(i32),
    #[error("its authentication failed")]
    AuthFailed,
    #[error("it sent a malformed request: {0}")]
    Malformed(#[from] Malformed),
}

/// One request and the place for its reply.
pub(super) struct Exchange<'a> {
    pub(super) connection: &'a Connection,
    pub(super) output: &'a mut Output,
    pub(super) xid: i32,
    pub(super) opcode: i32,
}

type Answered = Result<(), Ending>;

impl Exchange<'_> {
    #[inline(always)]
    pub(super) fn answer(&mut self, mut body: Reader<'_>) -> Answered {
        match self.dispatch(&mut body) {
            Err(Ending::Malformed(_)) if self.opcode != opcode::AUTH => self.refuse(Code::MarshallingError),
            answered => answered,
        }
    }

    #[inline(always)]
    fn dispatch(&mut self, body: &mut Reader<'_>) -> Answered {
        match self.opcode {
            opcode::GET_DATA => self.read(Read::Data, &decode::path(body)?, body.bool()?),
            opcode::EXISTS => self.exists(&decode::path(body)?, body.bool()?),
            opcode::GET_CHILDREN | opcode::GET_CHILDREN2 => {
                self.read(Read::Children, &decode::path(body)?, body.bool()?)
            }
            opcode @ (opcode::CREATE
            | opcode::CREATE2
            | opcode::CREATE_CONTAINER
            | opcode::CREATE_TTL
            | opcode::DELETE
            | opcode::SET_DATA
            | opcode::SET_ACL) => {
                self.reply(self.connection.submit(Request::Write(&decode::write(opcode, body)?)), |out, reply| {
                    if let Reply::Written(result) = reply {
                        encode::written(out, opcode, result);
                    }
                })
            }
            opcode::PING => {
                self.xid = PING_XID;
                self.acknowledge(self.connection.ping())
            }
            _ => self.dispatch_rare(body),
        }
    }

    #[inline(never)]
    fn dispatch_rare(&mut self, body: &mut Reader<'_>) -> Answered {
        let (connection, watcher) = (self.connection, self.connection.watcher());
        match self.opcode {
            opcode::MULTI => self.multi(body),
            opcode::MULTI_READ => self.multi_read(body),
            opcode::GET_ACL => self.read(Read::Acl, &decode::path(body)?, false),
            opcode::GET_ALL_CHILDREN_NUMBER => self.read(Read::Descendants, &decode::path(body)?, false),
            opcode::GET_EPHEMERALS => {
                let prefix = decode::text(body)?;
                self.read(Read::Ephemerals, if prefix.trim().is_empty() { "/" } else { &prefix }, false)
            }
            opcode::SYNC => {
                let path = body.lossy_str()?;
                self.reply(self.sync(path.as_deref().unwrap_or("/")), |out, _| {
                    out.buf(path.as_deref().map(str::as_bytes));
                })
            }
            opcode::ADD_WATCH => {
                let (path, kind) = (decode::path(body)?, decode::watch_mode(body)?);
                self.reply(connection.submit(Request::Watch(kind, &path, watcher)), |out, _| {
                    out.i32(Code::Ok as i32);
                })
            }
            opcode::REMOVE_WATCHES => {
                let (path, kind) = (decode::path(body)?, decode::watch_type(body)?);
                self.acknowledge(connection.submit(Request::Unwatch(kind, &path, watcher)))
            }
            opcode::CHECK_WATCHES => {
                let (path, kind) = (decode::path(body)?, decode::watch_type(body)?);
                let Pending { zxid, outcome } = self.sync(&path);
                let found = || connection.is_watching(kind, &path).then_some(()).ok_or(Refusal::NoWatch);
                self.acknowledge(Pending { zxid, outcome: outcome.and_then(|_| found()) })
            }
            opcode::SET_WATCHES | opcode::SET_WATCHES2 => {
                let restored = connection.restore_watches(decode::saved_watches(self.opcode, body)?);
                restored.outcome.iter().flatten().for_each(|missed| self.output.notify(missed));
                self.acknowledge(restored)
            }
            opcode::AUTH => self.authenticate(body),
            opcode::WHO_AM_I => self.who_am_i(),
            opcode::CLOSE_SESSION => self.acknowledge(connection.close_session()).and(Err(Ending::Closed)),
            opcode::RECONFIG => self.refuse(Code::ReconfigDisabled),
            opcode::SASL => {
                // A ZooKeeper that is not set up for SASL answers with a null token, and the client gives up.
                self.output.reply(self.xid, 0, Code::Ok, |out| {
                    out.buf(None);
                });
                Ok(())
            }
            other => {
                // A lone check has been through ZooKeeper's pipeline, which stamps it with the last zxid.
                let zxid = if other == opcode::CHECK { connection.ping().zxid as i64 } else { -1 };
                self.output.reply(self.xid, zxid, Code::Unimplemented, |_| {});
                Err(Ending::Unimplemented(other))
            }
        }
    }

    #[inline(always)]
    fn read(&mut self, read: Read, path: &str, watch: bool) -> Answered {
        let opcode = self.opcode;
        self.reply(self.submit_read(read, path, watch), |out, reply| encode::read(out, opcode, reply))
    }

    fn exists(&mut self, path: &str, watch: bool) -> Answered {
        let mut pending = self.submit_read(Read::Exists, path, watch);
        if let Ok(Reply::Exists(None)) = pending.outcome {
            pending.outcome = Err(Refusal::NoNode);
        }
        self.reply(pending, |out, reply| encode::read(out, opcode::EXISTS, reply))
    }

    #[inline(always)]
    fn submit_read(&self, read: Read, path: &str, watch: bool) -> Pending<Result<Reply, Refusal>> {
        let watcher = self.connection.watcher();
        self.connection.submit(if watch {
            Request::ReadAndWatch(read, path, watcher)
        } else {
            Request::Read(read, path)
        })
    }

    /// Also stands in for the requests that the kernel has no word for, so that a scripted loss can befall them.
    fn sync(&self, path: &str) -> Pending<Result<Reply, Refusal>> {
        self.submit_read(Read::Sync, path, false)
    }

    fn multi(&mut self, body: &mut Reader<'_>) -> Answered {
        let (ops, opcodes) = decode::multi(body)?;
        match self.connection.submit(Request::Multi(&ops)) {
            // The header reports no error: the results do.
            Pending { zxid, outcome: Err(Refusal::InOp(index, cause)) } => {
                self.output.reply(self.xid, zxid as i64, Code::Ok, |out| {
                    encode::failed_multi(out, ops.len(), index, &cause);
                });
                Ok(())
            }
            pending => self.reply(pending, |out, reply| {
                if let Reply::Multi(results) = reply {
                    encode::multi(out, &opcodes, results);
                }
            }),
        }
    }

    fn multi_read(&mut self, body: &mut Reader<'_>) -> Answered {
        let pending = self.connection.submit(Request::MultiRead(&decode::multi_read(body)?));
        let Ok(Reply::MultiRead(results)) = &pending.outcome else { return self.acknowledge(pending) };
        // One request can name a large node tens of thousands of times.
        if encode::exceeds(results, MAX_REPLY_BYTES) {
            log::warn!("session {} asked for more than {MAX_REPLY_BYTES} bytes at once", self.connection.session());
            self.output.reply(self.xid, pending.zxid as i64, Code::MarshallingError, |_| {});
        } else {
            self.output.reply(self.xid, pending.zxid as i64, Code::Ok, |out| encode::multi_read(out, results));
        }
        Ok(())
    }

    fn authenticate(&mut self, body: &mut Reader<'_>) -> Answered {
        let (_kind, scheme, login) = (body.i32()?, decode::text(body)?, body.lossy_str()?);
        let is_accepted = match (&*scheme, login) {
            ("digest", Some(login)) => {
                let (credential, mut identity) = (Credential::parse(&login), self.connection.identity());
                identity.add(credential.clone());
                identity.credentials.iter().map(|each| each.id().len()).sum::<usize>() <= MAX_IDENTITY_BYTES
                    && self.connection.add_credential(credential).outcome.map_err(|_| Ending::Cut).map(|()| true)?
            }
            // Every connection has its address as an identity already.
            (scheme, _) => scheme == "ip",
        };
        self.output.reply(self.xid, 0, if is_accepted { Code::Ok } else { Code::AuthFailed }, |_| {});
        if is_accepted { Ok(()) } else { Err(Ending::AuthFailed) }
    }

    fn who_am_i(&mut self) -> Answered {
        let identity = self.connection.identity();
        self.reply(self.sync("/"), |out, _| {
            out.i32(1 + identity.credentials.len() as i32).str("ip").str(&identity.address.to_string());
            for credential in &identity.credentials {
                out.str("digest").str(credential.user());
            }
        })
    }

    /// Answers a request that never reaches the tree. As in ZooKeeper, a write takes a zxid all the same.
    #[cold]
    fn refuse(&mut self, code: Code) -> Answered {
        let doomed = Write::Delete { path: "/".into(), version: Version::ANY };
        let pending = if opcode::is_write(self.opcode) {
            self.connection.submit(Request::Write(&doomed))
        } else {
            self.sync("/")
        };
        self.fail(pending.zxid, pending.outcome.as_ref().err(), code)
    }

    fn acknowledge<T>(&mut self, pending: Pending<Result<T, Refusal>>) -> Answered {
        self.reply(pending, |_, _| {})
    }

    #[inline(always)]
    fn reply<T>(&mut self, pending: Pending<Result<T, Refusal>>, body: impl FnOnce(&mut Vec<u8>, &T)) -> Answered {
        match &pending.outcome {
            Ok(reply) => self.output.reply(self.xid, pending.zxid as i64, Code::Ok, |out| body(out, reply)),
            Err(refusal) => self.fail(pending.zxid, Some(refusal), refusal.into())?,
        }
        Ok(())
    }

    /// Replies with `code`, unless the refusal is one that a client learns of by losing its connection.
    fn fail(&mut self, zxid: u64, refusal: Option<&Refusal>, code: Code) -> Answered {
        self.output.depend_on(zxid);
        match refusal {
            Some(Refusal::ConnectionLoss) => return Err(Ending::Lost),
            Some(Refusal::NotConnected | Refusal::SessionExpired | Refusal::SessionClosed | Refusal::Other(_)) => {
                return Err(Ending::Cut);
            }
            _ => self.output.reply(self.xid, zxid as i64, code, |_| {}),
        }
        Ok(())
    }
}
