//! Cuts large content out of a record, so that it is stored once, and puts it back.
//!
//! This works on a record's JSON text, so it treats a file in a message, an artifact and a step's
//! result alike. A long string, or a large value under the key `data`, is replaced with a *stub*:
//! a string that has the start of the content and then its digest. A record with stubs still
//! decodes, so whoever does not need the content need not read it.
//!
//! The record lists where its stubs are: `{"v":2,"cuts":[[at,length,bytes],...],"entries":[...]}`.

use std::{collections::HashSet, ops::Range};

use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::Deserializer;
use sha2::{Digest, Sha256};
use taskhold_protocol::model::Owner;

use crate::store::StoredContent;

/// Content of at least this size is cut out.
pub const LARGE_BYTES: usize = 32 << 10;
/// How much of a string's JSON its stub keeps. That is enough for a preview even if every character
/// is escaped, and a multiple of four, so that the stub of base64 is base64 too.
const KEPT_BYTES: usize = 1280;
const DIGEST_LENGTH: usize = 64;

const OPENING: &str = r#"{"v":2,"#;
const CUTS: &str = r#"{"v":2,"cuts":"#;

/// Where a stub starts after the list of cuts, its length, and the size of its content.
#[derive(Serialize, Deserialize)]
struct Cut(usize, usize, usize);

/// Returns the record with stubs, and the contents that they stand for. Digests are salted with the
/// owner, so that no content is shared between owners.
pub fn cut(record: String, owner: &Owner) -> (String, Vec<StoredContent>) {
    let Some(mut rest) = record.strip_prefix(OPENING).filter(|it| it.len() >= LARGE_BYTES) else {
        return (record, Vec::new());
    };
    let salt = Sha256::new().chain_update(format!("{}\0{}\0", owner.tenant, owner.caller));
    let (mut kept, mut cuts, mut contents) = (String::new(), Vec::new(), Vec::new());
    while let Some(Range { start, end }) = next_large_value(rest) {
        let text = &rest[start..end];
        let digest = hex::encode(salt.clone().chain_update(text).finalize());
        let stub = format!("\"{}{digest}\"", text.strip_prefix('"').map_or("", start_of));
        kept += &rest[..start];
        cuts.push(Cut(kept.len(), stub.len(), text.len()));
        kept += &stub;
        contents.push(StoredContent { digest, text: text.into() });
        rest = &rest[end..];
    }
    if cuts.is_empty() {
        return (record, contents);
    }
    let cuts = serde_json::to_string(&cuts).expect("cuts are numbers");
    (format!("{CUTS}{cuts},{kept}{rest}"), contents)
}

/// A record that has stubs.
pub struct Stubbed<'a> {
    cuts: Vec<Cut>,
    rest: &'a str,
}

impl<'a> Stubbed<'a> {
    /// Returns `None` if the record has no stubs.
    pub fn of(record: &'a str) -> Option<Self> {
        let listed = record.strip_prefix(CUTS)?;
        let mut values = Deserializer::from_str(listed).into_iter::<Vec<Cut>>();
        let cuts = values.next()?.ok()?;
        Some(Self { cuts, rest: listed.get(values.byte_offset() + 1..)? })
    }

    /// The size of all the contents.
    pub fn bytes(&self) -> usize {
        self.cuts.iter().map(|Cut(_, _, bytes)| bytes).sum()
    }

    pub fn digests(&self) -> impl Iterator<Item = &'a str> {
        self.cuts.iter().filter_map(|cut| digest_in(self.stub(cut)?))
    }

    /// The record with the contents that `content` gives. Other stubs stay. Returns `None` if the
    /// record is damaged.
    pub fn restore<'c>(&self, content: impl Fn(&str) -> Option<&'c str>) -> Option<String> {
        let (mut record, mut copied) = (String::from(OPENING), 0);
        for cut @ Cut(at, length, _) in &self.cuts {
            let stub = self.stub(cut)?;
            record += self.rest.get(copied..*at)?;
            record += content(digest_in(stub)?).unwrap_or(stub);
            copied = at + length;
        }
        Some(record + &self.rest[copied..])
    }

    fn stub(&self, Cut(at, length, _): &Cut) -> Option<&'a str> {
        self.rest.get(*at..)?.get(..*length)
    }
}

/// The size of a record with all its contents.
pub fn whole_size(record: &str) -> usize {
    record.len() + Stubbed::of(record).map_or(0, |stubbed| stubbed.bytes())
}

/// Those of `digests` whose stubs are in `value`. A stub may be in the middle of a string, because
/// the chunks of a long stream are joined.
pub fn stubs_in(value: &impl Serialize, digests: &HashSet<&str>) -> HashSet<String> {
    let json = serde_json::to_string(value).expect("what is shown is plain data");
    json.split(|it: char| !it.is_ascii_hexdigit())
        .flat_map(|hex| (DIGEST_LENGTH..=hex.len()).map(|end| &hex[end - DIGEST_LENGTH..end]))
        .filter(|it| digests.contains(it))
        .map(String::from)
        .collect()
}

fn digest_in(stub: &str) -> Option<&str> {
    let text = stub.strip_suffix('"')?;
    text.get(text.len().checked_sub(DIGEST_LENGTH)?..)
}

/// The first large value in `json`, which starts outside any string.
fn next_large_value(json: &str) -> Option<Range<usize>> {
    let mut end = 0;
    while json.len() - end >= LARGE_BYTES {
        let mut start = end + json[end..].find('"')?;
        end = start + value_length(&json[start..])?;
        if &json[start..end] == r#""data""# && json[end..].starts_with(':') {
            start = end + 1;
            end = start + value_length(&json[start..])?;
        }
        if end - start >= LARGE_BYTES {
            return Some(start..end);
        }
    }
    None
}

fn value_length(json: &str) -> Option<usize> {
    let mut values = Deserializer::from_str(json).into_iter::<IgnoredAny>();
    values.next()?.ok().map(|_| values.byte_offset())
}

/// The start of a string's JSON, up to a point that is inside no escape and no character.
fn start_of(escaped: &str) -> &str {
    let mut end = 0;
    while end < KEPT_BYTES {
        end += match escaped.as_bytes()[end..] {
            [b'\\', b'u', ..] => 6,
            [b'\\', ..] => 2,
            _ => 1,
        };
    }
    &escaped[..escaped.ceil_char_boundary(end)]
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_record_comes_back_as_it_was_whatever_its_text() {
        let owner = Owner { tenant: "a".into(), caller: "b".into() };
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..20 {
            let pieces = ["x", "\"", "\\", "\n", "\u{1}", "é", "😀", "\"data\":"];
            let mut text = |pieces_long| {
                String::from_iter((0..pieces_long).map(|_| random.choice(pieces).unwrap()))
            };
            let (long, short) = (text(LARGE_BYTES), text(20));
            let entries = json!([short, {"data": vec![7; LARGE_BYTES]}, "data", {"data": 1, "text": long}, long]);
            let record = format!(r#"{OPENING}"entries":{entries}}}"#);

            let (small, contents) = cut(record.clone(), &owner);
            assert!(small.len() < 4000, "{}", small.len());
            assert_eq!(contents[1].digest, contents[2].digest);
            let decoded: Value = serde_json::from_str(&small).unwrap();
            let stub = decoded["entries"][4].as_str().unwrap();
            assert!(long.starts_with(&stub[..stub.len() - DIGEST_LENGTH]) && stub.len() > 264);

            let stubbed = Stubbed::of(&small).unwrap();
            let shown = stubs_in(&decoded["entries"][1], &stubbed.digests().collect());
            assert_eq!(shown, [contents[0].digest.clone()].into());
            let joined = stubs_in(&format!("ab{stub}cd"), &stubbed.digests().collect());
            assert_eq!(joined, [contents[1].digest.clone()].into());
            let content =
                |digest: &str| contents.iter().find(|it| it.digest == digest).map(|it| &*it.text);
            assert!(stubbed.restore(content).unwrap() == record);
        }
    }
}
