//! A SQL statement with its parameters, in a form that either database can run.

use std::borrow::Cow;

use taskhold_protocol::model::{TaskId, Timestamp};

use super::rows::int;

/// A statement and its parameters. The SQL is always our own, and whatever a client sent goes in as
/// a parameter.
pub(crate) struct Statement<'a> {
    pub sql: Cow<'static, str>,
    pub parameters: Vec<Parameter<'a>>,
}

pub(crate) enum Parameter<'a> {
    Text(&'a str),
    MaybeText(Option<&'a str>),
    Int(i64),
    Bool(bool),
    Bytes(&'a [u8]),
    /// Any number of task ids, as one parameter.
    Ids(&'a [TaskId]),
    Texts(Vec<&'a str>),
}

impl<'a> Statement<'a> {
    pub(crate) fn new(sql: impl Into<Cow<'static, str>>) -> Self {
        Self { sql: sql.into(), parameters: Vec::new() }
    }

    pub(crate) fn bind(mut self, parameter: Parameter<'a>) -> Self {
        self.parameters.push(parameter);
        self
    }

    pub(crate) fn text(self, text: &'a str) -> Self {
        self.bind(Parameter::Text(text))
    }

    pub(crate) fn int(self, number: impl TryInto<i64>) -> Self {
        self.bind(Parameter::Int(int(number)))
    }

    pub(crate) fn time(self, time: Timestamp) -> Self {
        self.int(time.millis())
    }
}
