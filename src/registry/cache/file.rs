//! The cache file on disk, which other processes may share.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use super::{Lists, properties};
use crate::registry::filter::Scope;

/// A longer file is taken to be something else.
const MAX_BYTES: u64 = 256 << 20;
const LOCK_POLL_PERIOD: Duration = Duration::from_millis(2);

pub(super) struct CacheFile(pub(super) PathBuf);

/// The right to replace the file.
pub(super) struct FileLock {
    _file: File,
}

/// Tells one version of the file from the next.
pub(super) type Stamp = Option<(SystemTime, u64)>;

impl CacheFile {
    pub(super) fn stamp(&self) -> Stamp {
        fs::metadata(&self.0).and_then(|file| Ok((file.modified()?, file.len()))).ok()
    }

    /// A file that is missing or damaged holds nothing.
    pub(super) fn load(&self) -> io::Result<Lists> {
        Ok(parse(&self.text()?))
    }

    /// It waits by the real clock, since the holder is another process, which no simulated or manual clock moves.
    pub(super) fn lock(&self, patience: Duration) -> io::Result<FileLock> {
        self.0.parent().map_or(Ok(()), fs::create_dir_all)?;
        let (file, start) = (self.create_beside(".lock")?.1, Instant::now());
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(FileLock { _file: file }),
                Err(TryLockError::Error(error)) => return Err(error),
                Err(TryLockError::WouldBlock) if start.elapsed() < patience => std::thread::sleep(LOCK_POLL_PERIOD),
                Err(TryLockError::WouldBlock) => return Err(io::Error::new(ErrorKind::TimedOut, "it stays locked")),
            }
        }
    }

    /// Replaces what it has for the scopes of `lists`, and keeps the rest, which may be another's.
    pub(super) fn merge(&self, lists: &Lists, _: &FileLock) -> io::Result<()> {
        let old = self.text()?;
        let new = properties::format(lists.over(&parse(&old), &[Scope::Everything]));
        if new == old {
            return Ok(());
        }
        let (draft_path, mut draft) = self.create_beside(".new")?;
        draft.write_all(new.as_bytes())?;
        draft.sync_data()?;
        fs::rename(draft_path, &self.0)
    }

    fn text(&self) -> io::Result<String> {
        let mut text = String::new();
        let read = File::open(&self.0).and_then(|file| file.take(MAX_BYTES).read_to_string(&mut text));
        match read {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::InvalidData) => Ok(String::new()),
            read => read.map(|_| text),
        }
    }

    fn create_beside(&self, suffix: &str) -> io::Result<(PathBuf, File)> {
        let (mut path, mut options) = (self.0.clone().into_os_string(), OpenOptions::new());
        path.push(suffix);
        // A URL can hold a password.
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let file = options.write(true).create(true).truncate(true).open(&path)?;
        Ok((path.into(), file))
    }
}

fn parse(text: &str) -> Lists {
    Lists::new(&[], properties::parse(text).unwrap_or_default())
}
