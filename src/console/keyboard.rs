//! Turns what a terminal sends into lines.

const MAX_LINE_BYTES: usize = 64 << 10;

const INTERRUPT: u8 = 0x03;
const END_OF_INPUT: u8 = 0x04;
const BACKSPACE: u8 = 0x08;
const DELETE: u8 = 0x7f;

/// Telnet's commands, from RFC 854 and RFC 1184.
mod telnet {
    pub(super) const END_OF_FILE: u8 = 236;
    pub(super) const END_OF_PARAMETERS: u8 = 240;
    pub(super) const INTERRUPT: u8 = 244;
    pub(super) const PARAMETERS: u8 = 250;
    pub(super) const WILL: u8 = 251;
    pub(super) const DONT: u8 = 254;
    pub(super) const COMMAND: u8 = 255;
}

#[derive(Default)]
pub(super) struct Keyboard {
    line: Vec<u8>,
    state: State,
}

#[derive(Default, Clone, Copy)]
enum State {
    #[default]
    Text,
    AfterReturn,
    Command,
    Option,
    Parameters,
    CommandInParameters,
}

/// Why nothing more is read.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Stop {
    #[error("it was interrupted")]
    Interrupted,
    #[error("A line may have at most {MAX_LINE_BYTES} bytes.")]
    TooLong,
    /// A web page can make a browser send an HTTP request here, with commands in its body.
    #[error("it speaks another protocol")]
    Foreign,
}

impl Keyboard {
    /// Returns the line that `byte` completes.
    pub(super) fn press(&mut self, byte: u8) -> Result<Option<String>, Stop> {
        self.state = match (self.state, byte) {
            (State::Command, telnet::INTERRUPT | telnet::END_OF_FILE) => return Err(Stop::Interrupted),
            (State::Command, telnet::WILL..=telnet::DONT) => State::Option,
            (State::Command, telnet::PARAMETERS) => State::Parameters,
            (State::Parameters, telnet::COMMAND) => State::CommandInParameters,
            (State::CommandInParameters, telnet::END_OF_PARAMETERS) => State::Text,
            (State::Parameters | State::CommandInParameters, _) => State::Parameters,
            (State::Command | State::Option, _) | (State::AfterReturn, b'\n' | 0) => State::Text,
            (_, telnet::COMMAND) => State::Command,
            (_, _) => {
                self.state = if byte == b'\r' { State::AfterReturn } else { State::Text };
                return self.type_in(byte);
            }
        };
        Ok(None)
    }

    fn type_in(&mut self, byte: u8) -> Result<Option<String>, Stop> {
        match byte {
            b'\r' | b'\n' => return self.take_line().map(Some),
            INTERRUPT | END_OF_INPUT => return Err(Stop::Interrupted),
            0 => return Err(Stop::Foreign),
            // A whole character, however many bytes it has.
            BACKSPACE | DELETE => while self.line.pop().is_some_and(|byte| byte & 0xc0 == 0x80) {},
            // Skipping it instead would skip the first line of a long HTTP request, and run its body.
            _ if self.line.len() >= MAX_LINE_BYTES => return Err(Stop::TooLong),
            _ => self.line.push(byte),
        }
        Ok(None)
    }

    /// The last line, if the input ends in the middle of one.
    pub(super) fn finish(&mut self) -> Result<Option<String>, Stop> {
        (!self.line.is_empty()).then(|| self.take_line()).transpose()
    }

    fn take_line(&mut self) -> Result<String, Stop> {
        let line = String::from_utf8_lossy(&std::mem::take(&mut self.line)).into_owned();
        if is_http(&line) { Err(Stop::Foreign) } else { Ok(line) }
    }
}

/// Whether it is a request line, or the header that every request has.
fn is_http(line: &str) -> bool {
    let mut words = line.split_whitespace();
    let (first, target, version) = (words.next(), words.next(), words.next_back());
    let is_target = |word: &str| word.starts_with(['/', '*']) || word.contains(':');
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    after(first, "host:").is_some() || (target.is_some_and(is_target) && after(version, "http/").is_some_and(is_number))
}

/// What follows `prefix`, in any case, at the start of `word`.
fn after<'a>(word: Option<&'a str>, prefix: &str) -> Option<&'a str> {
    let (start, rest) = word?.split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix).then_some(rest)
}
