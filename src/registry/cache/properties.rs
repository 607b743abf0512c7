//! The cache file's text: Java properties from service key to URLs with spaces between.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write as _;

use crate::registry::ServiceUrl;

pub(in crate::registry) fn format(urls: Vec<ServiceUrl>) -> String {
    let mut lists: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for url in urls {
        lists.entry(url.service_key()).or_default().insert(url);
    }
    let mut text = String::from("#Dubbo Registry Cache\n");
    for (key, urls) in lists {
        escape(&mut text, &key);
        for (index, url) in urls.iter().enumerate() {
            text.push(if index == 0 { '=' } else { ' ' });
            escape(&mut text, url.as_str());
        }
        text.push('\n');
    }
    text
}

fn escape(text: &mut String, piece: &str) {
    for unit in piece.encode_utf16() {
        match u8::try_from(unit).map(char::from) {
            Ok(c @ (':' | '=' | '#' | '!' | '\\' | ' ')) => text.extend(['\\', c]),
            Ok(c @ '!'..='~') => text.push(c),
            _ => write!(text, "\\u{unit:04X}").expect("a string takes any text"),
        }
    }
}

/// `None` if the text was cut short or is not properties. An unreadable URL is only skipped, as anywhere else.
pub(in crate::registry) fn parse(text: &str) -> Option<Vec<ServiceUrl>> {
    let lines = text.strip_suffix(['\n', '\r'])?.trim_start_matches('\u{feff}').split(['\n', '\r']);
    let mut urls = Vec::new();
    for line in lines.map(str::trim_start).filter(|line| !line.starts_with(['#', '!'])) {
        let listed = words(line)?.into_iter().skip(1).filter_map(|word| word.parse::<ServiceUrl>().ok());
        urls.extend(listed.filter(|url| url.scheme() != "empty"));
    }
    Some(urls)
}

/// A line's key and then its URLs, unescaped.
fn words(line: &str) -> Option<Vec<String>> {
    let (mut words, mut word, mut rest) = (Vec::new(), Vec::new(), line.chars());
    while let Some(c) = rest.next() {
        let is_before_value = words.is_empty() || words.len() == 1 && word.is_empty();
        match c {
            '\\' if rest.as_str().starts_with('u') => {
                let (digits, after) = rest.as_str()[1..].split_at_checked(4)?;
                word.push(u16::from_str_radix(digits, 16).ok()?);
                rest = after.chars();
            }
            '\\' => word.extend(rest.next()?.encode_utf16(&mut [0; 2]).iter()),
            ' ' | '\t' | '=' | ':' if c <= ' ' || is_before_value => {
                if words.is_empty() || !word.is_empty() {
                    words.push(String::from_utf16(&std::mem::take(&mut word)).ok()?);
                }
            }
            _ => word.extend(c.encode_utf16(&mut [0; 2]).iter()),
        }
    }
    words.push(String::from_utf16(&word).ok()?);
    Some(words)
}
