//! Puts what goes wrong with files in the caller's terms.

use std::fmt::Display;
use std::io;
use std::path::Path;

use crate::model::{Error, Result};

pub(super) trait Context<T> {
    /// Reads as "cannot `verb` `path`: the cause".
    fn cannot(self, verb: &str, path: &Path) -> Result<T>;
}

impl<T> Context<T> for io::Result<T> {
    fn cannot(self, verb: &str, path: &Path) -> Result<T> {
        self.map_err(|error| Error::cannot(format_args!("{verb} {}", path.display()), &error))
    }
}

/// `None` in place of the error for something that is not there.
pub(super) fn if_present<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        _ => outcome.map(Some),
    }
}

#[cold]
pub(super) fn damaged(file: &Path, offset: u64, reason: impl Display) -> Error {
    Error::Damaged { file: file.into(), offset, reason: reason.to_string().into() }
}
