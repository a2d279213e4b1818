//! The part of Spring's expression language that configurations use.

mod evaluate;
mod java;
mod parse;
mod partition;
mod pick;

use std::{fmt, sync::Arc};

pub(crate) use java::KeyType;
pub(crate) use partition::{PartitionHash, Partitioner};

use crate::message::{Envelope, HeaderValue};

/// A Rust closure that stands in for an expression.
pub(crate) type Closure = Arc<dyn Fn(&Envelope) -> Result<HeaderValue, String> + Send + Sync>;

/// The app's closures, by name.
pub(crate) type Closures = std::collections::BTreeMap<String, Closure>;

/// A value to compute from each message, compiled at start-up.
#[derive(Clone)]
pub struct Expression {
    text: Arc<str>,
    node: Arc<Node>,
}

/// What a bare name in an expression refers to.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Root {
    Message,
    /// In a partition selector.
    Key,
}

enum Node {
    Literal(HeaderValue),
    Header(String),
    Payload(Vec<Step>),
    Closure(Closure),
    Key,
    Call(Method, Box<Node>),
    Binary(Operator, Box<[Node; 2]>),
    /// The condition, and the value if it holds and if not.
    Choice(Box<[Node; 3]>),
}

enum Step {
    Field(String),
    Index(usize),
}

#[derive(Clone, Copy)]
enum Method {
    ToString,
    HashCode,
    Bytes,
}

#[derive(Clone, Copy, PartialEq)]
enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    /// `?:`
    OrElse,
}

impl Expression {
    /// An error gives the position of the fault. With no `closures`, any name passes for one.
    pub(crate) fn compile(
        text: &str,
        root: Root,
        closures: Option<&Closures>,
    ) -> Result<Self, String> {
        Ok(Self { text: text.into(), node: Arc::new(parse::parse(text, root, closures)?) })
    }

    /// The value for a message. Payload paths use the field names in its JSON, and a header or
    /// field that is not there is [`HeaderValue::Null`]. An error quotes the expression.
    pub fn evaluate(&self, message: &Envelope) -> Result<HeaderValue, String> {
        self.evaluate_output(message, false)
    }

    /// The same, where it is known whether the payload is text or bytes.
    pub(crate) fn evaluate_output(
        &self,
        message: &Envelope,
        is_raw: bool,
    ) -> Result<HeaderValue, String> {
        self.evaluate_in(&evaluate::Subject { message, is_raw, key: None })
    }

    fn evaluate_in(&self, subject: &evaluate::Subject<'_>) -> Result<HeaderValue, String> {
        subject.evaluate(&self.node).map_err(|why| format!("cannot evaluate `{self}`: {why}"))
    }
}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl fmt::Debug for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Expression").field(&self.text).finish()
    }
}

#[cfg(test)]
mod tests;
