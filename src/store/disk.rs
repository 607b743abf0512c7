//! Everything that the store asks of a file system, so that tests can put a faulty one in its place.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

/// The unit that a disk writes either whole or not at all.
pub(crate) const SECTOR: u64 = 512;

/// A file's contents are safe once it is synced, and its name once its directory is.
pub(crate) trait Disk: Send + Sync {
    /// The names in a directory that are UTF-8, in any order.
    fn list(&self, dir: &Path) -> io::Result<Vec<String>>;
    /// A file's contents from `offset` on, and its whole length.
    fn read(&self, file: &Path, offset: u64) -> io::Result<(Box<dyn Read>, u64)>;
    /// A new, empty file, in place of any other. Only its owner can read it.
    fn create(&self, file: &Path) -> io::Result<Box<dyn DiskFile>>;
    fn edit(&self, file: &Path) -> io::Result<Box<dyn DiskFile>>;
    fn create_dir(&self, dir: &Path) -> io::Result<()>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove(&self, file: &Path) -> io::Result<()>;
    /// Syncs a directory, or a file that is not open.
    fn sync(&self, path: &Path) -> io::Result<()>;
    /// Keeps other owners out of a directory until the result is dropped. `None` if it has one.
    fn lock(&self, dir: &Path) -> io::Result<Option<Lock>>;
}

pub(crate) trait DiskFile: Send {
    fn write_at(&mut self, bytes: &[u8], offset: u64) -> io::Result<()>;
    fn truncate(&mut self, length: u64) -> io::Result<()>;
    fn sync(&mut self) -> io::Result<()>;
}

pub(crate) type Lock = Box<dyn Send>;

/// The operating system's files.
pub(crate) struct RealDisk;

impl Disk for RealDisk {
    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        let names = fs::read_dir(dir)?.map(|entry| Ok(entry?.file_name().into_string().ok()));
        names.filter_map(Result::transpose).collect()
    }

    fn read(&self, file: &Path, offset: u64) -> io::Result<(Box<dyn Read>, u64)> {
        // Before opening it, which for a pipe would wait for ever.
        let metadata = fs::metadata(file)?;
        if !metadata.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let mut file = File::open(file)?;
        file.seek(SeekFrom::Start(offset))?;
        Ok((Box::new(file), metadata.len()))
    }

    fn create(&self, file: &Path) -> io::Result<Box<dyn DiskFile>> {
        let mut options = OpenOptions::new();
        // The files hold every value, whatever its ACL says.
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        Ok(Box::new(options.write(true).create(true).truncate(true).open(file)?))
    }

    fn edit(&self, file: &Path) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(OpenOptions::new().write(true).open(file)?))
    }

    fn create_dir(&self, dir: &Path) -> io::Result<()> {
        fs::create_dir(dir)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, file: &Path) -> io::Result<()> {
        fs::remove_file(file)
    }

    fn sync(&self, path: &Path) -> io::Result<()> {
        // Windows cannot open a directory this way, and syncs only what is open for writing.
        if cfg!(windows) && path.is_dir() {
            return Ok(());
        }
        OpenOptions::new().read(true).write(cfg!(windows)).open(path)?.sync_all()
    }

    fn lock(&self, dir: &Path) -> io::Result<Option<Lock>> {
        // Locking the directory itself changes nothing in it, and leaves no file that someone could delete.
        let file = if cfg!(windows) { File::create(dir.join("zookernel.lock")) } else { File::open(dir) }?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Box::new(Locked(file)))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

struct Locked(File);

impl Drop for Locked {
    fn drop(&mut self) {
        // Closing is not enough while a child process that is being started shares the descriptor.
        drop(self.0.unlock());
    }
}

impl DiskFile for File {
    #[cfg(unix)]
    fn write_at(&mut self, bytes: &[u8], offset: u64) -> io::Result<()> {
        std::os::unix::fs::FileExt::write_all_at(self, bytes, offset)
    }

    #[cfg(not(unix))]
    fn write_at(&mut self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.seek(SeekFrom::Start(offset))?;
        io::Write::write_all(self, bytes)
    }

    fn truncate(&mut self, length: u64) -> io::Result<()> {
        self.set_len(length)
    }

    fn sync(&mut self) -> io::Result<()> {
        self.sync_data()
    }
}
