//! The command line: parses flags and calls the library.

mod backup;
mod directory;
mod dump;
mod logger;
mod repair;
mod serve;

use std::error::Error;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// A coordination kernel with ZooKeeper's semantics and wire protocol.
#[derive(Parser)]
#[command(name = "zookernel", version, propagate_version = true, arg_required_else_help = true)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Serve a tree to ZooKeeper clients until SIGINT or SIGTERM
    Serve(serve::Serve),
    /// Print the tree in a data directory, changing nothing
    Dump(dump::Dump),
    /// Copy the tree in a data directory, which may be in use, to a new one
    Backup(backup::Backup),
    /// Make a damaged data directory open again, keeping a copy and saying what is lost
    Repair(repair::Repair),
}

fn log_warnings() -> Result<(), Box<dyn Error>> {
    log::set_max_level(log::LevelFilter::Warn);
    Ok(log::set_boxed_logger(Box::new(logger::StderrLogger::start()?))?)
}

fn main() -> ExitCode {
    let outcome: Result<(), Box<dyn Error>> = match Arguments::parse().command {
        Command::Serve(serve) => serve.run(),
        Command::Dump(dump) => log_warnings().and_then(|()| dump.run()),
        Command::Backup(backup) => log_warnings().and_then(|()| backup.run()),
        Command::Repair(repair) => repair.run(),
    };
    log::logger().flush();
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("zookernel: {error}");
            ExitCode::FAILURE
        }
    }
}
