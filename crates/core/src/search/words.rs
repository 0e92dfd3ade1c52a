//! Splits text into the words that a task is found by. Messages and searches are split alike, so
//! every database finds the same tasks, and nothing in a search is ever syntax.

use serde_json::Value;
use sha2::{Digest, Sha256};
use taskhold_protocol::model::{Content, Part, TenantId};
use unicode_normalization::UnicodeNormalization;

/// A longer word is known by its start.
const WORD_BYTES: usize = 64;

/// Calls `found` with each word of `text`, in lower case. A word is a run of letters and digits. In
/// scripts that are written without spaces, each character is a word.
pub(super) fn in_text(text: &str, found: &mut impl FnMut(String)) {
    let mut word = String::new();
    for character in text.nfkc().chain([' ']) {
        let stands_alone = is_written_without_spaces(character);
        if (stands_alone || !character.is_alphanumeric()) && !word.is_empty() {
            found(std::mem::take(&mut word).to_lowercase());
        }
        if stands_alone {
            found(character.into());
        } else if character.is_alphanumeric() && word.len() < WORD_BYTES {
            word.push(character);
        }
    }
}

/// Calls `found` with the words of a part's text, data, URL and file name.
pub(super) fn in_part(part: &Part, found: &mut impl FnMut(String)) {
    in_text(part.filename.as_deref().unwrap_or_default(), found);
    match &part.content {
        Content::Text(text) | Content::Url(text) => in_text(text, found),
        Content::Data(data) => in_data(data, found),
        Content::Raw(_) => {}
    }
}

fn in_data(data: &Value, found: &mut impl FnMut(String)) {
    match data {
        Value::String(text) => in_text(text, found),
        Value::Number(number) => in_text(&number.to_string(), found),
        Value::Array(items) => items.iter().for_each(|item| in_data(item, found)),
        Value::Object(fields) => fields.values().for_each(|value| in_data(value, found)),
        Value::Null | Value::Bool(_) => {}
    }
}

/// A word that only this tenant's tasks have, so that the index can narrow a search to them. No
/// text gives a word with this sign in it.
pub(super) fn of_tenant(tenant: &TenantId) -> String {
    format!("§{}", hex::encode(&Sha256::digest(tenant.as_bytes())[..6]))
}

/// Thai, Lao, Burmese, Khmer, Japanese and Chinese.
fn is_written_without_spaces(character: char) -> bool {
    let is_in_script = matches!(
        character,
        '\u{E00}'..='\u{EFF}'
            | '\u{1000}'..='\u{109F}'
            | '\u{1780}'..='\u{17FF}'
            | '\u{3040}'..='\u{30FF}'
            | '\u{3400}'..='\u{9FFF}'
            | '\u{20000}'..='\u{3FFFF}'
    );
    is_in_script && character.is_alphanumeric()
}
