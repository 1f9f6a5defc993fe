//! A parsed template, and the values that it works on.

use std::fmt;

use provisioner_lib::{ProvisionRequest, ProvisionedVolume, SnapshotRequest};

/// What a template calls the three [`Names`], in their order.
pub type Fields = &'static [&'static str; 3];
/// In the tags of a volume.
pub const VOLUME_FIELDS: Fields = &[".PVCName", ".PVCNamespace", ".PVName"];
/// In the tags of a snapshot.
pub const SNAPSHOT_FIELDS: Fields =
    &[".VolumeSnapshotName", ".VolumeSnapshotNamespace", ".VolumeSnapshotContentName"];

/// What a template can say about a volume. A snapshot is like a claim, and its content like a PV.
#[derive(Clone, Copy)]
pub struct Names<'a> {
    /// The claim's name.
    pub claim: &'a str,
    /// The claim's namespace.
    pub namespace: &'a str,
    /// The PV's name.
    pub volume: &'a str,
}

impl<'a> From<&'a ProvisionRequest> for Names<'a> {
    fn from(request: &'a ProvisionRequest) -> Self {
        let claim = request.claim();
        Self { claim: &claim.name, namespace: &claim.namespace, volume: request.volume_name() }
    }
}

/// A PV without a claim has empty names for it.
impl<'a> From<&'a ProvisionedVolume> for Names<'a> {
    fn from(volume: &'a ProvisionedVolume) -> Self {
        let claim = volume.pv().spec.as_ref().and_then(|spec| spec.claim_ref.as_ref());
        Self {
            claim: claim.and_then(|claim| claim.name.as_deref()).unwrap_or_default(),
            namespace: claim.and_then(|claim| claim.namespace.as_deref()).unwrap_or_default(),
            volume: volume.name(),
        }
    }
}

impl<'a> From<&'a SnapshotRequest> for Names<'a> {
    fn from(request: &'a SnapshotRequest) -> Self {
        let (claim, namespace) = (request.object_name(), request.namespace());
        Self { claim, namespace, volume: request.content_name() }
    }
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
