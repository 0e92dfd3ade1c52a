//! Shortens text, and never cuts through what a reader sees as one character, such as an emoji that
//! is made of several.

use unicode_segmentation::GraphemeCursor;

/// At most `bytes` of `text`, and an ellipsis if there was more.
pub fn excerpt(text: &str, bytes: usize) -> String {
    if text.len() <= bytes { text.into() } else { format!("{}…", head_of(text, bytes)) }
}

/// The start of `text`, in at most `bytes`.
pub fn head_of(text: &str, bytes: usize) -> &str {
    let end = (0..=bytes.min(text.len())).rfind(|at| can_cut(text, *at));
    &text[..end.unwrap_or(0)]
}

/// The end of `text`, in at most `bytes`.
pub fn tail_of(text: &str, bytes: usize) -> &str {
    let start = (text.len().saturating_sub(bytes)..text.len()).find(|at| can_cut(text, *at));
    &text[start.unwrap_or(text.len())..]
}

fn can_cut(text: &str, at: usize) -> bool {
    text.is_char_boundary(at)
        && GraphemeCursor::new(at, text.len(), true).is_boundary(text, 0) == Ok(true)
}
