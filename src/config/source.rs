//! Parses the configuration file, fills in its variables, and finds the line of a setting.
//!
//! Any value may be a secret. So an error names the key and the line, and quotes neither a value
//! nor the text around it.

use std::{
    fs, mem,
    path::{Path, PathBuf},
};

use serde::de::{DeserializeOwned, IntoDeserializer};
use serde_path_to_error::Segment;
use sha2::{Digest, Sha256};
use taskhold_agents::variables;
use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

use super::kept::Fingerprint;
use crate::server::SettingProblem;

/// What is wrong with the configuration, where, and how to fix it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Error(pub(super) String);

type Node<'a> = Spanned<DeValue<'a>>;

pub(super) struct Source<'a> {
    /// `None` if there is no file.
    path: Option<&'a Path>,
    text: &'a str,
    root: Node<'a>,
    /// The same, before its variables were filled in.
    written: Node<'a>,
}

pub(super) fn text_of(path: &Path) -> Result<String, Error> {
    let name = path.display();
    let bytes = fs::read(path).map_err(|error| Error(format!("cannot read {name}: {error}")))?;
    let text = String::from_utf8(bytes).map_err(|error| {
        let line = line_after(&error.as_bytes()[..error.utf8_error().valid_up_to()]);
        Error(format!("{name}:{line}: this is not UTF-8; save the file in that encoding"))
    })?;
    // Otherwise a multi-line string would keep the line ends of the editor that saved it.
    Ok(text.replace("\r\n", "\n"))
}

impl<'a> Source<'a> {
    /// Parses `text`. `edit` may change the settings before their variables are filled in.
    pub(super) fn parse(
        path: Option<&'a Path>,
        text: &'a str,
        edit: impl FnOnce(&mut DeTable<'a>),
    ) -> Result<Self, Error> {
        let (mut table, errors) = DeTable::parse_recoverable(text);
        edit(table.get_mut());
        let mut root = Spanned::new(0..0, DeValue::Table(table.into_inner()));
        let folder = path.and_then(Path::parent).unwrap_or(Path::new(""));
        let resolve = |text: &str| Ok(variables::resolve_files(text, folder));
        rewrite_strings(&mut root, &mut Vec::new(), &resolve).expect("it never fails");
        let mut source = Self { path, text, written: root.clone(), root };
        let offset = |error: &toml::de::Error| error.span().map(|span| span.start);
        if let Some(first) = errors.iter().min_by_key(|error| offset(error)) {
            let message = format!("this is not valid TOML: {}", first.message());
            return Err(source.error(offset(first), &message));
        }
        rewrite_strings(&mut source.root, &mut Vec::new(), &variables::expand)
            .map_err(|invalid| source.locate(invalid))?;
        Ok(source)
    }

    /// Reads the value at the path `setting`.
    pub(super) fn read<T: DeserializeOwned>(&self, setting: &[&str]) -> Result<T, Error> {
        self.read_part(setting, |_| true, &[])
    }

    /// Reads the keys that `includes` accepts, from the table at the path `setting`. `also_known`
    /// lists the table's other valid keys, so that an error can suggest them too.
    pub(super) fn read_part<T: DeserializeOwned>(
        &self,
        setting: &[&str],
        includes: impl Fn(&str) -> bool,
        also_known: &[&str],
    ) -> Result<T, Error> {
        let mut node = self.nearest(setting).clone();
        if let DeValue::Table(table) = node.get_mut() {
            *table =
                mem::take(table).into_iter().filter(|(key, _)| includes(key.get_ref())).collect();
        }
        serde_path_to_error::deserialize(node.into_deserializer()).map_err(|error| {
            self.locate(problem_at(setting, error.path(), error.inner().message(), also_known))
        })
    }

    /// Identifies the value at the path `setting`, with its variables filled in, under `name`.
    pub(super) fn fingerprint(&self, name: &str, setting: &[&str]) -> Result<Fingerprint, Error> {
        let value: toml::Value = self.read(setting)?;
        Ok(Sha256::digest(format!("{name:?} {value:?}")).into())
    }

    /// The string at the path `setting`, with its variables unexpanded.
    pub(super) fn as_written(&self, setting: &[&str]) -> Option<&str> {
        let root = self.written.get_ref();
        setting
            .iter()
            .try_fold(root, |table, key| Some(table.as_table()?.get(*key)?.get_ref()))?
            .as_str()
    }

    /// A path in the file is relative to the file, wherever the server is started.
    pub(super) fn resolve(&self, path: &Path) -> PathBuf {
        self.path.and_then(Path::parent).unwrap_or(Path::new("")).join(path)
    }

    /// Adds the number of the setting's line to a problem. If the setting is missing, this is the
    /// line of the table that should have it.
    pub(super) fn locate(&self, invalid: SettingProblem) -> Error {
        let span = self.nearest(&invalid.setting).span();
        self.error((!span.is_empty()).then_some(span.start), &invalid.to_string())
    }

    fn nearest(&self, setting: &[impl AsRef<str>]) -> &Node<'a> {
        let mut node = &self.root;
        for key in setting.iter().map(AsRef::as_ref) {
            let child = match node.get_ref() {
                DeValue::Array(items) => key.parse().ok().and_then(|index: usize| items.get(index)),
                // A lone value may stand for a list of one.
                value => value
                    .as_table()
                    .and_then(|table| table.get(key))
                    .or((key == "0").then_some(node)),
            };
            let Some(child) = child else { break };
            node = child;
        }
        node
    }

    fn error(&self, offset: Option<usize>, message: &str) -> Error {
        let line = offset.map(|offset| line_after(&self.text.as_bytes()[..offset]));
        Error(match (self.path, line) {
            (Some(path), Some(line)) => format!("{}:{line}: {message}", path.display()),
            (Some(path), None) => format!("{}: {message}", path.display()),
            (None, _) => message.into(),
        })
    }
}

fn line_after(text: &[u8]) -> usize {
    text.split(|byte| *byte == b'\n').count()
}

/// The problem that serde reported, at `path` within `setting`.
pub(super) fn problem_at(
    setting: &[&str],
    path: &serde_path_to_error::Path,
    message: &str,
    also_known: &[&str],
) -> SettingProblem {
    let mut invalid = SettingProblem::new(setting, reword(message, also_known));
    invalid.setting.extend(path.iter().filter_map(|segment| match segment {
        Segment::Map { key } => Some(key.clone()),
        Segment::Seq { index } => Some(index.to_string()),
        _ => None,
    }));
    invalid
}

fn rewrite_strings(
    node: &mut Node,
    setting: &mut Vec<String>,
    rewrite: &impl Fn(&str) -> Result<String, String>,
) -> Result<(), SettingProblem> {
    let children: Vec<_> = match node.get_mut() {
        DeValue::Table(table) => table.iter_mut().map(|(key, it)| (key.to_string(), it)).collect(),
        DeValue::Array(items) => {
            items.iter_mut().enumerate().map(|(index, it)| (index.to_string(), it)).collect()
        }
        DeValue::String(text) => {
            let invalid = |problem| SettingProblem { setting: setting.clone(), problem };
            *text = rewrite(text).map_err(invalid)?.into();
            return Ok(());
        }
        _ => return Ok(()),
    };
    for (key, child) in children {
        setting.push(key);
        rewrite_strings(child, setting, rewrite)?;
        setting.pop();
    }
    Ok(())
}

/// Rewords an error from serde, which quotes the value that it found and names Rust types. The
/// result says only what was expected.
fn reword(message: &str, also_known: &[&str]) -> String {
    let expected = message.rsplit_once(", expected ").map(|(_, expected)| expected);
    if message.starts_with("unknown field") {
        let known = expected.into_iter().flat_map(|list| list.split('`').skip(1).step_by(2));
        let known: Vec<_> = also_known.iter().copied().chain(known).collect();
        return format!("is not a setting; those that go here are {}", known.join(", "));
    }
    if let Some(key) = message.strip_prefix("missing field ") {
        return format!("needs {key}; add it");
    }
    match expected {
        Some("a string" | "path string") => "must be a string, in quotes".into(),
        Some("a boolean") => "must be true or false, with no quotes".into(),
        Some("a sequence") => "must be a list, in square brackets".into(),
        Some("u32" | "u64" | "usize") => "must be a whole number from 0 up, with no quotes".into(),
        Some(what) if what == "a map" || what.starts_with("struct ") => "must be a table".into(),
        Some(what) => format!("must be {what}"),
        None if message.starts_with("must ") => message.into(),
        None => "has a value of the wrong kind; see docs/configuration.md".into(),
    }
}
