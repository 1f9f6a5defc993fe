//! A parsed template, and the values that it works on.

use std::fmt;

/// What a template calls the three [`Names`], in their order.
pub type Fields = &'static [&'static str; 3];
pub const VOLUME_FIELDS: Fields = &[".PVCName", ".PVCNamespace", ".PVName"];
pub const SNAPSHOT_FIELDS: Fields =
    &[".VolumeSnapshotName", ".VolumeSnapshotNamespace", ".VolumeSnapshotContentName"];

/// What a template can say about a volume. A snapshot is like a claim, and its content like a PV.
#[derive(Clone, Copy)]
pub struct Names<'a> {
    pub claim: &'a str,
    pub namespace: &'a str,
    pub volume: &'a str,
}

pub enum Node {
    Text(String),
    Print(Expression),
    Set(String, Expression),
    /// `if`, or `with`, under which `.` is the condition's value.
    Branch {
        variable: Option<String>,
        condition: Expression,
        sets_dot: bool,
        then: Vec<Node>,
        otherwise: Vec<Node>,
    },
}

pub enum Expression {
    Literal(Value),
    Field(for<'a> fn(Names<'a>) -> &'a str),
    Variable(String),
    Call(&'static str, Vec<Expression>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Text(String),
    Number(i64),
    Bool(bool),
}

impl Value {
    pub fn is_true(&self) -> bool {
        match self {
            Self::Text(text) => !text.is_empty(),
            Self::Number(number) => *number != 0,
            Self::Bool(truth) => *truth,
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => text.fmt(f),
            Self::Number(number) => number.fmt(f),
            Self::Bool(truth) => truth.fmt(f),
        }
    }
}
