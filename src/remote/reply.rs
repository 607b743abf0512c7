//! What a server sends, in the model's terms.

use std::io;
use std::time::SystemTime;

use crate::jute::{Code, Malformed, Reader, opcode};
use crate::model::{
    Acl, AclFault, Children, Created, Data, Error, Event, EventKind, Op, OpResult, Perms, Read, ReadOp, Refusal, Reply,
    Request, SessionId, Stat, Version, Write, ZnodePath, Zxid,
};

pub(super) const EVENT_XID: i32 = -1;
/// A server puts no bound on a reply, and a list of children can be long.
pub(super) const LONGEST_REPLY: usize = 1 << 30;
pub(super) const SESSION_MOVED: i32 = -118;
pub(super) const LOGIN_REQUIRED: i32 = -124;
const QUOTA_EXCEEDED: i32 = -125;
const THROTTLED: i32 = -127;

#[derive(Debug, Clone, Copy)]
pub(super) struct Header {
    pub(super) xid: i32,
    pub(super) zxid: Option<Zxid>,
    pub(super) code: i32,
}

impl Header {
    /// The header of a frame, and its body.
    pub(super) fn split(frame: &[u8]) -> Result<(Self, &[u8]), Malformed> {
        let mut reader = Reader::new(frame);
        let (xid, zxid, code) = (reader.i32()?, reader.i64()?, reader.i32()?);
        Ok((Self { xid, zxid: (zxid > 0).then_some(zxid as Zxid), code }, reader.rest()))
    }
}

/// The change in a notification, unless it is of a kind that no watch asks for.
pub(super) fn event(header: Header, body: &[u8]) -> Result<Option<Event>, Malformed> {
    let mut reader = Reader::new(body);
    let kind = match (reader.i32()?, reader.i32()?) {
        (1, _) => EventKind::Created,
        (2, _) => EventKind::Deleted,
        (3, _) => EventKind::DataChanged,
        (4, _) => EventKind::ChildrenChanged,
        _ => return Ok(None),
    };
    Ok(Some(Event { kind, path: ZnodePath::new(reader.str()?), zxid: header.zxid }))
}

/// A reply as it came. Whoever asked decodes it, so that the session's thread need not keep the request.
#[derive(Debug)]
pub(super) struct Answer {
    pub(super) header: Header,
    pub(super) body: Vec<u8>,
}

impl Answer {
    pub(super) fn decode(&self, request: Request<'_>, session: SessionId) -> Result<Reply, Refusal> {
        match (self.header.code, request) {
            (0, _) => {}
            (code, Request::Read(Read::Exists, _) | Request::ReadAndWatch(Read::Exists, ..))
                if code == Code::NoNode as i32 =>
            {
                return Ok(Reply::Exists(None));
            }
            (code, _) => return Err(refusal(code, request)),
        }
        let reader = &mut Reader::new(&self.body);
        let reply = match request {
            Request::Read(what, _) | Request::ReadAndWatch(what, ..) => read(reader, what).map(Ok),
            Request::MultiRead(reads) => multi_read(reader, reads).map(Ok),
            Request::Write(write) => written(reader, write).map(|result| Ok(Reply::Written(result))),
            Request::Multi(ops) => self.multi(reader, ops, session),
            Request::Watch(..) | Request::Unwatch(..) => Ok(Ok(Reply::Done)),
        };
        reply.unwrap_or_else(|fault| Err(refused(&format!("the server's reply is malformed: {fault}"))))
    }

    fn multi(
        &self,
        reader: &mut Reader<'_>,
        ops: &[Op<'_>],
        session: SessionId,
    ) -> Result<Result<Reply, Refusal>, Malformed> {
        let mut results = Vec::with_capacity(ops.len());
        for (index, Op(write)) in ops.iter().enumerate() {
            match (part(reader)?, write) {
                (Err(0), _) => {}
                (Err(code), _) => return Ok(Err(Refusal::InOp(index, refusal(code, Request::Write(write)).into()))),
                // Before 3.9 a server leaves the stat out, but all of it follows from the request except the time.
                (Ok(opcode::CREATE), Write::Create { data, mode, .. }) => {
                    let zxid = self.header.zxid.unwrap_or(0);
                    let now = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as i64);
                    let stat = Stat {
                        czxid: zxid,
                        mzxid: zxid,
                        pzxid: zxid,
                        ctime: now,
                        mtime: now,
                        ephemeral_owner: mode.is_ephemeral().then_some(session),
                        data_length: data.as_ref().map_or(0, |data| data.len() as u32),
                        ..Stat::default()
                    };
                    results.push(OpResult::Created(Created { path: created_path(reader, write)?, stat }));
                }
                (Ok(_), _) => results.push(written(reader, write)?),
            }
        }
        if results.len() == ops.len() { Ok(Ok(Reply::Multi(results))) } else { Err(Malformed::Truncated) }
    }
}

/// The opcode of a multi's next part, or its error code.
fn part(reader: &mut Reader<'_>) -> Result<Result<i32, i32>, Malformed> {
    match (reader.i32()?, reader.bool()?, reader.i32()?) {
        (_, true, _) => Err(Malformed::Truncated),
        (opcode::ERROR, ..) => Ok(Err(reader.i32()?)),
        (opcode, ..) => Ok(Ok(opcode)),
    }
}

fn multi_read(reader: &mut Reader<'_>, reads: &[ReadOp<'_>]) -> Result<Reply, Malformed> {
    let each = |asked: &ReadOp<'_>| match part(reader)? {
        Err(code) => Ok(Err(refusal(code, Request::Read(asked.read, &asked.path)))),
        Ok(_) if asked.read == Read::Children => Ok(Ok(Reply::Children(children(reader)?, Stat::default()))),
        Ok(_) => read(reader, asked.read).map(Ok),
    };
    reads.iter().map(each).collect::<Result<_, _>>().map(Reply::MultiRead)
}

fn read(reader: &mut Reader<'_>, read: Read) -> Result<Reply, Malformed> {
    Ok(match read {
        Read::Data => Reply::Data(reader.buf()?.map_or(Data::NULL, Data::from), stat(reader)?),
        Read::Exists => Reply::Exists(Some(stat(reader)?)),
        Read::Children => Reply::Children(children(reader)?, stat(reader)?),
        Read::Acl => Reply::Acl(reader.acl()?.unwrap_or_else(|| vec![Acl::OPEN]), stat(reader)?),
        Read::Descendants => Reply::Count(reader.i32()?.max(0) as usize),
        Read::Ephemerals => Reply::Paths(reader.list(|reader| reader.str().map(ZnodePath::new))?),
        Read::Sync => Reply::Done,
    })
}

fn written(reader: &mut Reader<'_>, write: &Write<'_>) -> Result<OpResult, Malformed> {
    Ok(match write {
        Write::Create { .. } => OpResult::Created(Created { path: created_path(reader, write)?, stat: stat(reader)? }),
        Write::Set { .. } | Write::SetAcl { .. } => OpResult::Set(stat(reader)?),
        Write::Delete { .. } => OpResult::Deleted,
        Write::Check { .. } => OpResult::Checked,
    })
}

/// A chroot relies on the node being where it was asked for.
fn created_path(reader: &mut Reader<'_>, write: &Write<'_>) -> Result<ZnodePath, Malformed> {
    let suffix = reader.str()?.strip_prefix(write.path()).filter(|suffix| write.is_sequential() || suffix.is_empty());
    Ok(ZnodePath::new(&[write.path(), suffix.ok_or(Malformed::Truncated)?].concat()))
}

fn children(reader: &mut Reader<'_>) -> Result<Children, Malformed> {
    Ok(Children::from_bytes(reader.list(Reader::str)?.into_iter().map(str::as_bytes)))
}

fn stat(reader: &mut Reader<'_>) -> Result<Stat, Malformed> {
    Ok(Stat {
        czxid: reader.u64()?,
        mzxid: reader.u64()?,
        ctime: reader.i64()?,
        mtime: reader.i64()?,
        version: Version(reader.i32()?),
        cversion: reader.i32()?,
        aversion: Version(reader.i32()?),
        ephemeral_owner: SessionId::new(reader.u64()?),
        data_length: reader.i32()? as u32,
        num_children: reader.i32()? as u32,
        pzxid: reader.u64()?,
    })
}

/// A server sends only a code. The rest of a refusal follows from what was asked.
fn refusal(code: i32, request: Request<'_>) -> Refusal {
    let write = if let Request::Write(write) = request { Some(write) } else { None };
    let is = |known: Code| code == known as i32;
    let has_ttl = matches!(write, Some(Write::Create { mode, .. }) if mode.ttl().is_some());
    match write {
        _ if is(Code::NoNode) => Refusal::NoNode,
        _ if is(Code::NodeExists) => Refusal::NodeExists,
        _ if is(Code::NotEmpty) => Refusal::NotEmpty,
        _ if is(Code::NoChildrenForEphemerals) => Refusal::EphemeralParent,
        _ if is(Code::NoAuth) => Refusal::NoAuth(needs(request)),
        _ if is(Code::ConnectionLoss) => Refusal::ConnectionLoss,
        _ if is(Code::BadArguments) && has_ttl => Refusal::BadTtl,
        _ if is(Code::Unimplemented) && has_ttl => {
            refused("the ensemble allows no node with a time to live: set its extendedTypesEnabled")
        }
        _ if is(Code::Unimplemented) => refused("the server lacks this operation: it must be 3.6 or later"),
        _ if code == QUOTA_EXCEEDED => refused("the write would exceed one of the ensemble's quotas"),
        _ if code == THROTTLED => refused("the server is overloaded, and did not carry out the request"),
        Some(Write::Delete { .. }) if is(Code::BadArguments) => Refusal::Reserved,
        Some(Write::Create { acl: Some(acl), .. } | Write::SetAcl { acl, .. }) if is(Code::InvalidAcl) => bad_acl(acl),
        Some(
            &Write::Delete { version, .. }
            | &Write::Set { version, .. }
            | &Write::SetAcl { version, .. }
            | &Write::Check { version, .. },
        ) if is(Code::BadVersion) => Refusal::BadVersion { expected: version, actual: None },
        _ => refused(&format!("the server refused the request for {} with error {code}", request.path())),
    }
}

fn needs(request: Request<'_>) -> Perms {
    match request {
        Request::Write(Write::Create { .. }) => Perms::CREATE,
        Request::Write(Write::Delete { .. }) => Perms::DELETE,
        Request::Write(Write::Set { .. }) => Perms::WRITE,
        Request::Write(Write::SetAcl { .. }) => Perms::ADMIN,
        Request::Read(Read::Acl, _) => Perms::READ | Perms::ADMIN,
        _ => Perms::READ,
    }
}

fn bad_acl(acl: &[Acl]) -> Refusal {
    let named = acl.iter().filter(|entry| entry.scheme() != "auth");
    let fault = named.clone().find_map(|entry| entry.check().err());
    Refusal::BadAcl(fault.unwrap_or_else(|| {
        match named.clone().find(|entry| entry.id().contains(':') && entry.scheme() == "ip") {
            // Before 3.9.4 a server takes no IPv6 address.
            Some(entry) => AclFault::BadId(Box::new(entry.clone())),
            None if acl.is_empty() => AclFault::Empty,
            None => AclFault::NoCredential,
        }
    }))
}

pub(super) fn garbled(fault: Malformed) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("its answer is not in ZooKeeper's protocol: {fault}"))
}

fn refused(cause: &str) -> Refusal {
    Error::Refused { cause: cause.into() }.into()
}

#[cfg(fuzzing)]
pub(super) fn fuzz(frame: &[u8]) {
    use crate::model::CreateMode;
    let Ok((header, body)) = Header::split(frame) else { return };
    drop(event(header, body));
    let ops = [Op::create("/", b"", CreateMode::EphemeralSequential), Op::set("/", b"", Version::ANY)];
    let reads = [ReadOp::children("/"), ReadOp::get("/")];
    let single = [Read::Data, Read::Children, Read::Acl, Read::Descendants, Read::Ephemerals];
    let several = [Request::Write(&ops[0].0), Request::Multi(&ops), Request::MultiRead(&reads)];
    let answer = Answer { header, body: body.into() };
    for request in single.map(|read| Request::Read(read, "/")).into_iter().chain(several) {
        drop(answer.decode(request, SessionId::NOBODY));
    }
}
