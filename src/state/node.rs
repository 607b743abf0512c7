//! How one node is stored.

use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;

use super::acls::AclId;
use crate::model::{CreateMode, Data, INLINE_BYTES, SessionId, Version, Zxid, copy_bytes, same_bytes};

/// A node's index in the tree's slab.
pub(super) type NodeId = u32;

/// How much of a path and its data a node holds in itself.
const PACKED_BYTES: usize = 125;

/// A node in 192 bytes. With a short path and a small value, reading it follows no pointer.
#[derive(Clone)]
pub(super) struct Node {
    pub(super) czxid: Zxid,
    pub(super) mzxid: Zxid,
    pub(super) ctime: i64,
    pub(super) mtime: i64,
    pub(super) owner: Owner,
    pub(super) version: Version,
    pub(super) aversion: Version,
    pub(super) acl: AclId,
    pub(super) parent: NodeId,
    /// Its position in its parent's list of children.
    pub(super) position: u32,
    /// For an ephemeral, its position in its session's list. For any other, its family, or `NO_FAMILY`.
    pub(super) link: u32,
    pub(super) body: Body,
}

const _: () = assert!(size_of::<Node>() <= 192);

impl Node {
    pub(super) const NO_FAMILY: u32 = u32::MAX;

    /// Inserted and then filled in, which is faster than moving a full one.
    pub(super) const BLANK: Self = Self {
        czxid: 0,
        mzxid: 0,
        ctime: 0,
        mtime: 0,
        owner: Owner::NONE,
        version: Version(0),
        aversion: Version(0),
        acl: 0,
        parent: 0,
        position: 0,
        link: Self::NO_FAMILY,
        body: Body::EMPTY,
    };

    /// Where its children are kept, if it has ever had any.
    #[inline]
    pub(super) fn family(&self) -> Option<usize> {
        (self.link != Self::NO_FAMILY && self.owner.session().is_none()).then_some(self.link as usize)
    }
}

/// What ends a node's life, packed as ZooKeeper stores it in `ephemeralOwner`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Owner(pub(crate) u64);

impl Owner {
    pub(crate) const NONE: Self = Self(0);
    pub(crate) const CONTAINER: Self = Self(1 << 63);
    pub(crate) const TTL_MARK: u64 = 0xff << 56;

    /// `None` if the mode's time to live is out of range.
    #[inline]
    pub(super) fn new(mode: CreateMode, session: SessionId) -> Option<Self> {
        match mode {
            CreateMode::Persistent | CreateMode::PersistentSequential => Some(Self::NONE),
            CreateMode::Ephemeral | CreateMode::EphemeralSequential => Some(Self(session.get())),
            CreateMode::Container => Some(Self::CONTAINER),
            CreateMode::Ttl(ttl) | CreateMode::TtlSequential(ttl) => (Duration::from_millis(1)..=CreateMode::MAX_TTL)
                .contains(&ttl)
                .then_some(Self(Self::TTL_MARK | ttl.as_millis() as u64)),
        }
    }

    #[inline]
    pub(super) fn session(self) -> Option<SessionId> {
        SessionId::new(if self.is_perishable() { 0 } else { self.0 })
    }

    #[inline]
    pub(crate) fn ttl_ms(self) -> Option<i64> {
        (self.0 >= Self::TTL_MARK).then_some((self.0 & !Self::TTL_MARK) as i64)
    }

    /// Whether the server deletes the node by itself.
    #[inline]
    pub(super) fn is_perishable(self) -> bool {
        self == Self::CONTAINER || self.0 >= Self::TTL_MARK
    }
}

/// A node's path and data.
#[derive(Clone)]
pub(super) enum Body {
    /// The data is at the start of `bytes` and the path at the end, so either can have most of the room.
    Packed {
        data_length: u8,
        path_length: u8,
        bytes: [u8; PACKED_BYTES],
    },
    Apart {
        path: SmallVec<[u8; 96]>,
        data: Option<Arc<[u8]>>,
    },
}

impl Body {
    pub(super) const EMPTY: Self = Self::Packed { data_length: 0, path_length: 0, bytes: [0; PACKED_BYTES] };

    #[inline(always)]
    fn fits(path_length: usize, data: &[u8]) -> bool {
        data.len() <= INLINE_BYTES && path_length + data.len() <= PACKED_BYTES
    }

    /// Writes into an [`EMPTY`](Self::EMPTY) body that is already in place.
    #[inline(always)]
    pub(super) fn fill(&mut self, path: &[u8], data: Option<&[u8]>) {
        match (&mut *self, data) {
            (Self::Packed { data_length, path_length, bytes }, Some(data)) if Self::fits(path.len(), data) => {
                (*data_length, *path_length) = (data.len() as u8, path.len() as u8);
                copy_bytes(&mut bytes[..data.len()], data);
                copy_bytes(&mut bytes[PACKED_BYTES - path.len()..], path);
            }
            _ => self.fill_apart(path, data),
        }
    }

    fn fill_apart(&mut self, path: &[u8], data: Option<&[u8]>) {
        *self = Self::Apart { path: SmallVec::from_slice(path), data: data.map(Arc::from) };
    }

    #[inline(always)]
    pub(super) fn set_data(&mut self, new: Option<&[u8]>) {
        match (&mut *self, new) {
            (Self::Packed { data_length, path_length, bytes }, Some(new)) if Self::fits((*path_length).into(), new) => {
                *data_length = new.len() as u8;
                copy_bytes(&mut bytes[..new.len()], new);
            }
            _ => self.set_data_apart(new),
        }
    }

    /// For data that is kept apart now, or is about to be.
    #[inline(never)]
    fn set_data_apart(&mut self, new: Option<&[u8]>) {
        match self {
            Self::Apart { path, data } if !new.is_some_and(|new| Self::fits(path.len(), new)) => {
                // Fresh memory for a large value costs more in page faults than copying it does.
                match (data.as_mut().and_then(Arc::get_mut), new) {
                    (Some(unshared), Some(new)) if unshared.len() == new.len() => unshared.copy_from_slice(new),
                    _ => *data = new.map(Arc::from),
                }
            }
            _ => {
                let old = std::mem::replace(self, Self::EMPTY);
                self.fill(old.path(), new);
            }
        }
    }

    #[inline(always)]
    pub(super) fn is_at(&self, wanted: &[u8]) -> bool {
        match self {
            // Placed by the wanted length, so that fetching the path does not wait for fetching its length.
            Self::Packed { path_length, bytes, .. } => {
                let start = PACKED_BYTES.checked_sub(wanted.len());
                start.is_some_and(|start| same_bytes(&bytes[start..], wanted))
                    && wanted.len() == usize::from(*path_length)
            }
            Self::Apart { path, .. } => same_bytes(path, wanted),
        }
    }

    #[inline]
    pub(super) fn path(&self) -> &[u8] {
        match self {
            Self::Packed { path_length, bytes, .. } => &bytes[PACKED_BYTES - usize::from(*path_length)..],
            Self::Apart { path, .. } => path,
        }
    }

    #[inline(always)]
    pub(super) fn data(&self) -> Data {
        match self {
            Self::Packed { data_length, bytes, .. } => {
                Data::inline(bytes.first_chunk().expect("a body is the larger"), *data_length)
            }
            Self::Apart { data, .. } => data.clone().map_or(Data::NULL, Data::shared),
        }
    }

    /// The length of the path and the data together.
    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Packed { data_length, path_length, .. } => usize::from(*path_length) + usize::from(*data_length),
            Self::Apart { path, data } => path.len() + data.as_ref().map_or(0, |data| data.len()),
        }
    }

    #[inline]
    pub(super) fn data_length(&self) -> u32 {
        match self {
            Self::Packed { data_length, .. } => u32::from(*data_length),
            Self::Apart { data, .. } => data.as_ref().map_or(0, |data| data.len() as u32),
        }
    }
}
