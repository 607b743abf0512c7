//! `zookernel dump`.

use std::borrow::Cow;
use std::error::Error;
use std::io::{self, BufWriter, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use clap::Args;
use serde_core::Serialize;
use serde_json::ser::Formatter;
use serde_json::{Serializer, Value, json};
use zookernel::store::{Contents, StoredNode};
use zookernel::{Acl, CreateMode, Perms};

use crate::directory::{Directory, explain};

/// The tree shows this many characters of a value.
const PREVIEW: usize = 100;

#[derive(Args)]
pub(crate) struct Dump {
    #[command(flatten)]
    directory: Directory,

    /// The node to start from
    #[arg(default_value = "/")]
    path: String,

    /// Print JSON, with the sessions and each node's whole value, Stat and ACL
    #[arg(long)]
    json: bool,
}

impl Dump {
    pub(crate) fn run(self) -> Result<(), Box<dyn Error>> {
        let contents = self.directory.data_dir().read().map_err(explain)?;
        // No node's path ends with a slash, but a typed one may.
        let path = self.path.strip_suffix('/').filter(|path| !path.is_empty()).unwrap_or(&self.path);
        let (nodes, mut out) = (contents.nodes(path)?, BufWriter::with_capacity(64 << 10, io::stdout().lock()));
        let printed = if self.json { print_json(&contents, nodes, &mut out) } else { print_tree(nodes, &mut out) };
        match printed.and_then(|()| out.flush()) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(format!("cannot print: {error}").into()),
            _ => Ok(()),
        }
    }
}

fn print_tree<'a>(nodes: impl Iterator<Item = StoredNode<'a>>, out: &mut impl Write) -> io::Result<()> {
    let mut top_depth = None;
    for node in nodes {
        let (path, data) = (node.path(), node.data());
        let depth = if path == "/" { 0 } else { path.matches('/').count() };
        let level = depth - *top_depth.get_or_insert(depth);
        let name = if level == 0 { path } else { path.rsplit('/').next().unwrap_or(path) };
        write!(out, "{}{}", "  ".repeat(level), escaped(name))?;
        if !data.is_empty() {
            write!(out, " = {}", preview(&data))?;
        }
        match (node.mode(), node.stat().ephemeral_owner) {
            (_, Some(owner)) => write!(out, "  [ephemeral of {owner}]")?,
            (CreateMode::Container, _) => write!(out, "  [container]")?,
            (CreateMode::Ttl(ttl), _) => write!(out, "  [ttl {} ms]", ttl.as_millis())?,
            _ => {}
        }
        if node.acl() != [Acl::OPEN] {
            let entry = |acl: &Acl| format!("{}:{}:{}", acl.scheme(), acl.id(), letters(acl.perms()));
            let entries: Vec<String> = node.acl().iter().map(entry).collect();
            write!(out, "  [acl {}]", escaped(&entries.join(",")))?;
        }
        writeln!(out)?;
    }
    Ok(())
}

/// Escaping goes a character at a time, which would be most of the work.
fn escaped(text: &str) -> Cow<'_, str> {
    let is_plain = |byte| matches!(byte, b' '..=b'~') & !matches!(byte, b'"' | b'\'' | b'\\');
    if text.bytes().fold(true, |all, byte| all & is_plain(byte)) { text.into() } else { text.escape_debug().collect() }
}

/// Quoted and escaped, so that a value can neither break the line nor command the terminal.
fn preview(data: &[u8]) -> String {
    let (quoted, shown) = match str::from_utf8(data) {
        Ok(text) => {
            let end = text.char_indices().nth(PREVIEW).map_or(text.len(), |(end, _)| end);
            (format!("{:?}", &text[..end]), end)
        }
        Err(_) => {
            let end = data.len().min(PREVIEW / 4);
            (format!("b\"{}\"", data[..end].escape_ascii()), end)
        }
    };
    if shown < data.len() { format!("{quoted}... ({} bytes)", data.len()) } else { quoted }
}

/// As ZooKeeper's own shell writes them.
fn letters(perms: Perms) -> String {
    let all = [Perms::CREATE, Perms::DELETE, Perms::READ, Perms::WRITE, Perms::ADMIN].into_iter().zip("cdrwa".chars());
    all.filter(|&(each, _)| perms.contains(each)).map(|(_, letter)| letter).collect()
}

/// One document with a node on each line, so that neither it nor its reader has to hold them all.
fn print_json<'a>(
    contents: &Contents,
    nodes: impl Iterator<Item = StoredNode<'a>>,
    out: &mut impl Write,
) -> io::Result<()> {
    // Ids are text, since many readers of JSON keep only 53 bits of a number.
    let sessions = contents.sessions().into_iter();
    let sessions =
        sessions.map(|(id, timeout)| json!({"id": id.to_string(), "timeout_ms": timeout.as_millis() as u64}));
    write!(out, r#"{{"zxid":{},"sessions":{},"nodes":["#, contents.zxid(), sessions.collect::<Value>())?;
    for (index, node) in nodes.enumerate() {
        out.write_all(if index == 0 { b"\n" } else { b",\n" })?;
        print_node(node, out)?;
    }
    writeln!(out, "\n]}}")
}

fn print_node(node: StoredNode<'_>, out: &mut impl Write) -> io::Result<()> {
    let (data, stat) = (node.data(), node.stat());
    print_field(out, r#"{"path":"#, node.path())?;
    match str::from_utf8(&data) {
        _ if data.is_null() => write!(out, r#","data":null"#)?,
        Ok(text) => print_field(out, r#","data":"#, text)?,
        Err(_) => print_field(out, r#","data_base64":"#, &STANDARD.encode(&data))?,
    }
    match node.mode() {
        CreateMode::Ephemeral => write!(out, r#","mode":"ephemeral""#)?,
        CreateMode::Container => write!(out, r#","mode":"container""#)?,
        CreateMode::Ttl(ttl) => write!(out, r#","mode":"ttl","ttl_ms":{}"#, ttl.as_millis())?,
        _ => write!(out, r#","mode":"persistent""#)?,
    }
    write!(out, r#","acl":["#)?;
    for (index, entry) in node.acl().iter().enumerate() {
        print_field(out, if index == 0 { r#"{"scheme":"# } else { r#",{"scheme":"# }, entry.scheme())?;
        print_field(out, r#","id":"#, entry.id())?;
        write!(out, r#","perms":"{}"}}"#, letters(entry.perms()))?;
    }
    write!(out, r#"],"stat":{{"czxid":{},"mzxid":{},"pzxid":{},"#, stat.czxid, stat.mzxid, stat.pzxid)?;
    write!(out, r#""ctime":{},"mtime":{},"version":{},"#, stat.ctime, stat.mtime, stat.version)?;
    write!(out, r#""cversion":{},"aversion":{},"#, stat.cversion, stat.aversion)?;
    write!(out, r#""data_length":{},"num_children":{},"ephemeral_owner":"#, stat.data_length, stat.num_children)?;
    match stat.ephemeral_owner {
        Some(owner) => write!(out, r#""{owner}"}}}}"#),
        None => write!(out, "null}}}}"),
    }
}

fn print_field(out: &mut impl Write, label: &str, text: &str) -> io::Result<()> {
    out.write_all(label.as_bytes())?;
    Ok(text.serialize(&mut Serializer::with_formatter(out, Printable))?)
}

/// JSON lets through characters that command a terminal, such as U+009B and U+202E.
struct Printable;

impl Formatter for Printable {
    fn write_string_fragment<W: ?Sized + Write>(&mut self, out: &mut W, fragment: &str) -> io::Result<()> {
        if fragment.is_ascii() {
            return out.write_all(fragment.as_bytes());
        }
        fragment.chars().try_for_each(|character| match character {
            _ if character.is_ascii() || character.escape_debug().len() == 1 => {
                out.write_all(character.encode_utf8(&mut [0; 4]).as_bytes())
            }
            _ => character.encode_utf16(&mut [0; 2]).iter().try_for_each(|unit| write!(out, "\\u{unit:04x}")),
        })
    }
}
