//! What a connection has yet to send, with its events placed among its replies.

use std::collections::VecDeque;
use std::io;

use super::encode;
use super::socket::Socket;
use crate::jute::Code;
use crate::model::{Event, Zxid};

/// With this much unsent, a connection's requests wait.
const HIGH_WATER_BYTES: usize = 128 << 10;
/// The most that a multiRead returns, and the most notifications that are encoded to go before one reply.
pub(super) const MAX_REPLY_BYTES: usize = 32 << 20;
/// An idle connection keeps a buffer only up to this size.
const KEPT_BYTES: usize = 32 << 10;

#[derive(Default)]
pub(super) struct Output {
    /// Sent, then released, then replies that are held back.
    bytes: Vec<u8>,
    sent: usize,
    released: usize,
    /// The last transaction that any of it reflects.
    zxid: Zxid,
    /// Not encoded yet. All follow whatever is released.
    pub(super) events: VecDeque<Event>,
    /// Frames added since this was last taken.
    pub(super) frames: u64,
}

impl Output {
    #[inline(always)]
    pub(super) fn reply(&mut self, xid: i32, zxid: i64, code: Code, body: impl FnOnce(&mut Vec<u8>)) {
        self.depend_on(zxid.max(0) as Zxid);
        self.frames += 1;
        encode::frame(&mut self.bytes, xid, zxid, code, body);
    }

    /// Adds a notification at this very point.
    pub(super) fn notify(&mut self, event: &Event) {
        self.frames += 1;
        encode::notification(&mut self.bytes, event);
    }

    /// Adds the first thing that is sent, which has no header.
    pub(super) fn greet(&mut self, zxid: Zxid, write: impl FnOnce(&mut Vec<u8>)) {
        self.depend_on(zxid);
        self.frames += 1;
        write(&mut self.bytes);
        self.released = self.bytes.len();
    }

    #[inline]
    pub(super) fn depend_on(&mut self, zxid: Zxid) {
        self.zxid = self.zxid.max(zxid);
    }

    /// Nothing may be released or sent until this is safe.
    pub(super) fn zxid(&self) -> Zxid {
        self.zxid
    }

    pub(super) fn is_empty(&self) -> bool {
        self.sent == self.bytes.len() && self.events.is_empty()
    }

    #[inline]
    pub(super) fn is_congested(&self) -> bool {
        self.bytes.len() - self.sent >= HIGH_WATER_BYTES || !self.events.is_empty()
    }

    pub(super) fn footprint(&self) -> usize {
        self.bytes.capacity() + self.events.capacity() * size_of::<Event>()
    }

    /// Forgets the replies that are held back.
    pub(super) fn retract(&mut self) {
        self.bytes.truncate(self.released);
    }

    /// Frees the replies to be sent. Returns false if too many events stand before them.
    ///
    /// An event must come before any reply that reflects its change, yet after the reply that set its watch, which
    /// another thread's write can follow at once. Placing it by zxid does both.
    #[inline]
    pub(super) fn release(&mut self) -> bool {
        if !self.events.is_empty() && self.released < self.bytes.len() {
            let held = self.bytes.split_off(self.released);
            let (mut replies, limit) = (&held[..], self.released + held.len() + MAX_REPLY_BYTES);
            while let Some((reply, zxid)) = encode::take_frame(&mut replies) {
                while self.events.front().is_some_and(|event| event.zxid.is_none_or(|at| at as i64 <= zxid)) {
                    if self.bytes.len() > limit {
                        return false;
                    }
                    self.encode_next_event();
                }
                self.bytes.extend_from_slice(reply);
            }
        }
        while !self.events.is_empty() && self.bytes.len() - self.sent < HIGH_WATER_BYTES {
            self.encode_next_event();
        }
        self.released = self.bytes.len();
        true
    }

    fn encode_next_event(&mut self) {
        if let Some(event) = self.events.pop_front() {
            self.notify(&event);
        }
    }

    /// Returns whether the socket took anything.
    pub(super) fn send(&mut self, socket: &mut Socket) -> io::Result<bool> {
        let count = socket.write(&self.bytes[self.sent..self.released])?;
        self.sent += count;
        // Moving what is left costs no more than sending the rest did.
        if self.sent >= self.bytes.len() - self.sent {
            self.bytes.drain(..self.sent);
            (self.sent, self.released) = (0, self.released - self.sent);
        }
        Ok(count > 0)
    }

    /// Gives back the memory that a burst took.
    pub(super) fn shrink(&mut self) {
        if self.footprint() > KEPT_BYTES {
            self.free();
        }
    }

    /// Gives back its memory, if nothing is waiting in it.
    pub(super) fn free(&mut self) {
        if self.is_empty() {
            (self.bytes, self.events) = (Vec::new(), VecDeque::new());
        }
    }
}
