//! `zookernel backup`.

use std::error::Error;
use std::io::{self, Write};
use std::path::PathBuf;

use clap::Args;

use crate::directory::{Directory, explain};

#[derive(Args)]
pub(crate) struct Backup {
    #[command(flatten)]
    directory: Directory,

    /// The new data directory to make
    to: PathBuf,
}

impl Backup {
    pub(crate) fn run(self) -> Result<(), Box<dyn Error>> {
        let zxid = self.directory.data_dir().back_up(&self.to).map_err(explain)?;
        Ok(writeln!(io::stdout(), "Backed up the tree as of transaction {zxid:#x} to {}", self.to.display())?)
    }
}
