//! A telnet console in the manner of Dubbo's: look into a running kernel, and inject faults from any language.
//!
//! ```
//! use std::io::{Read, Write};
//! use std::net::{Shutdown, TcpStream};
//! use zookernel::Kernel;
//! use zookernel::console::Console;
//!
//! let console = Console::start(&Kernel::new())?;
//!
//! let mut socket = TcpStream::connect(console.address())?;
//! socket.write_all(b"status\n")?;
//! socket.shutdown(Shutdown::Write)?;
//! let mut answer = String::new();
//! socket.read_to_string(&mut answer)?;
//! assert_eq!(answer, "OK\r\ndubbo>");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`ConsoleOptions`] adds the application's own [`Service`]s, commands and checks.

mod builtin;
mod commands;
mod count;
mod help;
mod keyboard;
mod listener;
mod log_tail;
mod meter;
mod options;
mod parse;
mod ports;
mod service;
mod status;
mod terminal;
mod text;
mod trace;

use std::fmt;
use std::net::SocketAddr;

pub use log_tail::LogTail;
pub use options::ConsoleOptions;
pub use service::Service;
pub use status::Health;

use crate::kernel::Kernel;
use crate::model::Result;
use listener::Listener;

#[cfg(doctest)]
#[doc = include_str!("../../docs/console.md")]
struct Manual;

/// A running console. Dropping it closes its port and its connections, once any handler that is running has returned.
#[must_use = "the console stops when it is dropped"]
pub struct Console {
    listener: Listener,
}

impl Console {
    /// A console for `kernel` on a free loopback port, which can change nothing. [`ConsoleOptions`] chooses otherwise.
    pub fn start(kernel: &Kernel) -> Result<Self> {
        ConsoleOptions::new().start(kernel)
    }

    /// Where it listens, with the port that it got.
    pub fn address(&self) -> SocketAddr {
        self.listener.address()
    }
}

impl fmt::Debug for Console {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Console").field(&self.address()).finish()
    }
}

/// Reads `input` as a client's keystrokes, and parses each line.
#[cfg(fuzzing)]
pub fn fuzz(input: &[u8]) {
    let mut keyboard = keyboard::Keyboard::default();
    for line in input.iter().map_while(|&byte| keyboard.press(byte).ok()).flatten() {
        assert!(!line.contains(['\r', '\n', '\0']), "a line is one line");
        let line = parse::Line::parse(&line);
        drop((
            parse::invocation(&line.arguments),
            parse::selection(&line.arguments),
            parse::signature(&line.arguments),
        ));
        assert!(!text::escape(&line.arguments).contains(char::is_control), "nothing commands the terminal");
    }
}
