//! The last lists heard from one registry, for when it cannot be reached.
//!
//! Callers only note what has changed. A task of its own saves it, so that a slow disk or another process's lock holds
//! up no renewal, and no call that the registry answers.

mod file;
mod lists;
pub(super) mod properties;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};

pub(super) use lists::Lists;

use super::ServiceUrl;
use super::board::Board;
use super::filter::Scope;
use crate::{Channel, Result, Session};
use file::{CacheFile, Stamp};

/// How long changes gather before a background save.
const SAVE_PERIOD: Duration = Duration::from_millis(100);

pub(super) struct Cache {
    file: CacheFile,
    board: Arc<Board>,
    /// The registry's place on the board.
    index: usize,
    lock_patience: Duration,
    /// Whether the last wait for the file's lock failed. Then nobody waits for it again until it has been free.
    is_locked_out: AtomicBool,
    /// The file as last read, so that an outage's calls do not each parse it. It is held throughout a save, when what
    /// is being written is neither in `news` nor in the file.
    saved: Mutex<Option<(Stamp, Lists)>>,
    news: Mutex<News>,
    alarm: Channel<()>,
}

/// What the file lacks.
#[derive(Default)]
struct News {
    lists: Lists,
    /// Whether the board's live lists have yet to be copied into `lists`.
    is_on_board: bool,
    /// Whether the task is going to save.
    is_announced: bool,
}

impl Cache {
    pub(super) fn new(path: PathBuf, board: Arc<Board>, index: usize, lock_patience: Duration) -> Self {
        let (is_locked_out, saved, news, alarm) = Default::default();
        Self { file: CacheFile(path), board, index, lock_patience, is_locked_out, saved, news, alarm }
    }

    /// The last entries heard of in `scopes`, saved or not.
    pub(super) fn load(&self, scopes: &[Scope]) -> Vec<ServiceUrl> {
        let (mut saved, stamp) = (self.saved.lock(), self.file.stamp());
        saved.take_if(|(read_at, _)| *read_at != stamp);
        if saved.is_none() {
            // A failure is not remembered, since it may pass.
            let lists = self.file.load().inspect_err(|error| log::warn!("cannot read {:?}: {error}", self.file.0));
            *saved = lists.ok().map(|lists| (stamp, lists));
        }
        let nothing = Lists::default();
        let saved = saved.as_ref().map_or(&nothing, |(_, lists)| lists);
        let mut news = self.news.lock();
        self.gather(&mut news);
        news.lists.over(saved, scopes)
    }

    /// Changes the board. A subscriber that hears of the change and then saves cannot find the file up to date.
    pub(super) fn outdate(&self, change: impl FnOnce()) {
        let news = self.news.lock();
        change();
        self.announce(news);
    }

    /// Takes what a lookup found. A list that is live on the board may be newer, and takes its place.
    pub(super) fn note(&self, found: Lists) {
        let mut news = self.news.lock();
        news.lists.update(found);
        self.announce(news);
    }

    /// Copies the lists of `scopes`, which are about to leave the board.
    pub(super) fn keep(&self, scopes: &[Scope]) {
        let mut news = self.news.lock();
        if news.is_on_board {
            news.lists.update(self.board.inspect(self.index, |mirror| mirror.live_lists(scopes.iter())));
        }
    }

    /// Copies every list, since none will be live.
    pub(super) fn keep_all(&self) {
        self.gather(&mut self.news.lock());
    }

    /// Brings the file up to date. What it fails to write is kept for the next try.
    pub(super) fn save(&self) -> io::Result<()> {
        if self.is_saved() {
            return Ok(());
        }
        let is_hopeless = self.is_locked_out.load(Ordering::Relaxed);
        let lock = self.file.lock(if is_hopeless { Duration::ZERO } else { self.lock_patience });
        self.is_locked_out.store(lock.is_err(), Ordering::Relaxed);
        let (lock, mut saved) = (lock?, self.saved.lock());
        *saved = None;
        self.keep_all();
        let lists = std::mem::take(&mut self.news.lock().lists);
        self.file.merge(&lists, &lock).inspect_err(|_| {
            let unsaved = &mut self.news.lock().lists;
            let newer = std::mem::replace(unsaved, lists);
            unsaved.update(newer);
        })
    }

    /// The background task. It ends when a wait is cancelled.
    pub(super) fn keep_saved(&self, task: &Session, registry: &str, retry_period: Duration) -> Result<()> {
        loop {
            self.alarm.recv(task)?;
            task.rest(SAVE_PERIOD)?;
            self.news.lock().is_announced = false;
            while let Err(error) = self.save() {
                log::warn!("cannot save the cache file of {registry}, and will retry in {retry_period:?}: {error}");
                task.rest(retry_period)?;
            }
        }
    }

    fn is_saved(&self) -> bool {
        let (_no_save_is_under_way, news) = (self.saved.lock(), self.news.lock());
        !news.is_on_board && news.lists.is_empty()
    }

    fn gather(&self, news: &mut News) {
        if std::mem::take(&mut news.is_on_board) {
            news.lists.update(self.board.inspect(self.index, |mirror| mirror.live_lists(mirror.scopes())));
        }
    }

    fn announce(&self, mut news: MutexGuard<'_, News>) {
        news.is_on_board = true;
        let was_announced = std::mem::replace(&mut news.is_announced, true);
        drop(news);
        if !was_announced {
            // The alarm is never closed.
            drop(self.alarm.send(()));
        }
    }
}
