//! The names that recipes give their nodes.

use uuid::Uuid;

use super::misuse;
use crate::{Children, Error, Result, Session, ZnodePath};

/// Whose node names a recipe uses, so that contenders from that library wait for it.
///
/// Recipes here wait for the nodes of both, whichever they use themselves. Curator and kazoo see only their own, so
/// no choice shares one lock with both at once.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default)]
pub enum Dialect {
    /// Apache Curator's: `_c_<uuid>-lock-<seq>` for a mutex.
    #[default]
    Curator,
    /// kazoo's: `<hex>__lock__<seq>` for a mutex.
    Kazoo,
}

impl Dialect {
    /// The start of a new child's path, with a random token by which it is known if the reply to its create is lost.
    pub(crate) fn new_prefix(self, session: &Session, parent: &str, marker: &str) -> String {
        let (token, mut buffer) = (new_token(session), Uuid::encode_buffer());
        match self {
            Self::Curator => child_of(parent, &["_c_", token.hyphenated().encode_lower(&mut buffer), marker]),
            Self::Kazoo => child_of(parent, &[token.simple().encode_lower(&mut buffer), marker]),
        }
    }
}

fn new_token(session: &Session) -> Uuid {
    let random = u128::from(session.random()) << 64 | u128::from(session.random());
    uuid::Builder::from_random_bytes(random.to_le_bytes()).into_uuid()
}

/// The path of a child of `parent` that nobody else will ever create.
pub(crate) fn unique_child(session: &Session, parent: &str, label: &str) -> String {
    child_of(parent, &[label, new_token(session).simple().encode_lower(&mut Uuid::encode_buffer())])
}

/// The path of the child whose name is made of `pieces`.
#[inline]
pub(crate) fn child_of(parent: &str, pieces: &[&str]) -> String {
    // An empty path must stay invalid, and not pass for the root.
    if parent.is_empty() {
        return String::new();
    }
    let mut path = String::with_capacity(parent.len() + 1 + pieces.iter().map(|piece| piece.len()).sum::<usize>());
    path.push_str(if parent == "/" { "" } else { parent });
    path.push('/');
    pieces.iter().for_each(|piece| path.push_str(piece));
    path
}

/// Refuses a user's name that would not make exactly one path segment. `what` is what it names.
pub(crate) fn check_name(what: &str, name: &str) -> Result<()> {
    if name.is_empty() || name.contains('/') {
        return Err(misuse(format!("the {what} {name:?} must not be empty or contain '/'")));
    }
    Ok(())
}

/// Splits off the number that alone decides a node's place. ZooKeeper gives out its last number over and over, and
/// may go negative after it, so those decide nothing.
pub(crate) fn split_number(name: &str) -> Option<(&str, u32)> {
    let (rest, digits) = name.split_at_checked(name.len().checked_sub(ZnodePath::SEQUENCE_DIGITS)?)?;
    // An array, and no early way out, so that it is unrolled.
    let digits =
        <[u8; ZnodePath::SEQUENCE_DIGITS]>::try_from(digits.as_bytes()).ok()?.map(|digit| digit.wrapping_sub(b'0'));
    let number = digits.iter().fold(0, |number, &digit| number * 10 + u64::from(digit));
    (digits.iter().fold(0, |most, &digit| digit.max(most)) < 10 && number < i32::MAX as u64)
        .then_some((rest, number as u32))
}

/// The number of a node that a recipe has just made.
pub(crate) fn own_number(path: &ZnodePath) -> Result<u32> {
    split_number(path).map(|(_, number)| number).ok_or_else(|| Error::SequenceExhausted { path: path.clone() })
}

/// Names in the order of their numbers.
pub(crate) fn in_order<'a>(numbered: impl Iterator<Item = (u32, &'a str)>) -> Vec<&'a str> {
    let mut numbered: Vec<_> = numbered.collect();
    numbered.sort_unstable();
    numbered.into_iter().map(|(_, name)| name).collect()
}

/// The children that are named `<anything><marker><number>`, each with its number.
pub(crate) fn marked<'a>(children: &'a Children, marker: &'a str) -> impl Iterator<Item = (u32, &'a str)> {
    children.iter().filter_map(move |name| {
        split_number(name).filter(|(rest, _)| rest.ends_with(marker)).map(|(_, number)| (number, name))
    })
}
