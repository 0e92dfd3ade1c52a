//! Asks the caller before a tool runs.

use super::chat::Arguments;
use crate::{TaskContext, agent::Result};

pub enum Verdict {
    Approved,
    /// With the caller's words, which may tell the model what to do instead.
    Declined(String),
}

/// Shows the caller the very arguments that the tool would get, and parks until they answer.
pub async fn seek(
    task: &TaskContext,
    name: &str,
    tool: &str,
    arguments: &Arguments,
) -> Result<Verdict> {
    let arguments = serde_json::to_string_pretty(arguments)?;
    let question = format!("Run {tool} with these arguments?\n{arguments}\nAnswer yes or no.");
    let answer = task.ask(name, question).await?.text();
    Ok(if is_yes(&answer) { Verdict::Approved } else { Verdict::Declined(answer) })
}

/// "Yes, but not that file" is no approval of the call that was shown.
fn is_yes(answer: &str) -> bool {
    let word = answer.trim().trim_end_matches(['.', '!']);
    word.eq_ignore_ascii_case("yes") || word.eq_ignore_ascii_case("y")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_yes_approves() {
        assert!(["yes", " Yes!\n", "Y"].into_iter().all(is_yes));
        assert!(!["", "no", "yes?", "yes, but not that file", "yesterday"].into_iter().any(is_yes));
    }
}
