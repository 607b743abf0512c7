//! Java's form encoding, in which Dubbo names znodes and stores values that hold delimiters.

use crate::{Error, Result};

/// Escapes `text` as Java's `URLEncoder` does, so that it can be a parameter's value or a znode's name.
///
/// ```
/// assert_eq!(zookernel::registry::encode("host = 10.0.0.* => a&b"), "host+%3D+10.0.0.*+%3D%3E+a%26b");
/// ```
pub fn encode(text: &str) -> String {
    let mut encoded = String::new();
    encode_onto(&mut encoded, text);
    encoded
}

pub(super) fn encode_onto(encoded: &mut String, text: &str) {
    encoded.reserve(text.len() * 3 / 2);
    encoded.extend(form_urlencoded::byte_serialize(text.as_bytes()));
}

/// Undoes [`encode`], once. A broken escape is an error.
pub fn decode(text: &str) -> Result<String> {
    let refuse = |reason: String| Error::InvalidUrl { part: "escape".into(), reason: reason.into() };
    let (mut decoded, mut bytes) = (Vec::with_capacity(text.len()), text.bytes().enumerate());
    while let Some((at, byte)) = bytes.next() {
        decoded.push(match byte {
            b'+' => b' ',
            b'%' => {
                let mut digit = || char::from(bytes.next()?.1).to_digit(16);
                let digits = digit().zip(digit());
                let (high, low) = digits.ok_or_else(|| refuse(format!("the % at byte {at} lacks two hex digits")))?;
                (high * 16 + low) as u8
            }
            _ => byte,
        });
    }
    String::from_utf8(decoded).map_err(|_| refuse("the escaped bytes are not UTF-8".into()))
}
