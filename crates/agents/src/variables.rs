//! `${NAME}` and `${file:PATH}` in a setting, which stand for an environment variable and for the
//! text of a file.

use std::{
    env::{self, VarError},
    fs,
    path::Path,
};

const FILE: &str = "${file:";

/// Replaces each `${NAME}` with that variable, each `${file:PATH}` with that file's text less the
/// white space at its end, and each `$${` with `${`.
///
/// An error's text is worded to follow the name of the setting. Apart from the name of a variable
/// or a file, it quotes nothing from `text`, which may hold a secret.
pub fn expand(text: &str) -> Result<String, String> {
    expand_with(text, |name| env::var(name))
}

/// Makes the path in each `${file:PATH}` start from `folder`, unless it is absolute.
pub fn resolve_files(text: &str, folder: &Path) -> String {
    let mut pieces = text.split(FILE);
    let mut resolved = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let is_escaped = resolved.ends_with('$');
        let folder = if is_escaped { Path::new("") } else { folder };
        resolved += &format!("{FILE}{}", folder.join(piece).display());
    }
    resolved
}

fn expand_with(
    mut text: &str,
    variable: impl Fn(&str) -> Result<String, VarError>,
) -> Result<String, String> {
    let mut expanded = String::new();
    while let Some((before, after)) = text.split_once("${") {
        expanded += before;
        if before.ends_with('$') {
            expanded.push('{');
            text = after;
            continue;
        }
        if let Some((path, rest)) = after.strip_prefix("file:").and_then(|it| it.split_once('}')) {
            let content = fs::read_to_string(path)
                .map_err(|error| format!("reads the file {path}, which cannot be read: {error}"))?;
            expanded += content.trim_end();
            text = rest;
            continue;
        }
        let is_name = |name: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        let (name, rest) = (after.split_once('}').filter(|(name, _)| is_name(name)))
            .ok_or("has a `${` that starts no `${NAME}`; write `$${` to mean just those signs")?;
        expanded += &variable(name).map_err(|error| match error {
            VarError::NotPresent => format!("reads the variable {name}, which is not set; set it"),
            VarError::NotUnicode(_) => format!("reads the variable {name}, which is not UTF-8"),
        })?;
        text = rest;
    }
    Ok(expanded + text)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expanded(text: &str) -> Result<String, String> {
        expand_with(text, |name| (name == "A").then(|| "${B}".into()).ok_or(VarError::NotPresent))
    }

    #[test]
    fn a_variable_is_replaced_once_and_can_be_escaped() {
        assert_eq!(expanded("$5 ${A}${A} $${A}").unwrap(), "$5 ${B}${B} ${A}");
    }

    #[test]
    fn a_malformed_variable_is_refused_and_not_quoted() {
        for text in ["${hunter2", "${}", "${hunter2:-x}"] {
            assert!(!expanded(text).unwrap_err().contains("hunter2"), "{text}");
        }
    }
}
