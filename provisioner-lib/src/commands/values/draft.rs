//! The values so far, and what their reader must know.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, IsTerminal},
};

use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::{Error, commands::report::Report, text::printable};

#[derive(Default)]
pub(super) struct Draft {
    values: Map<String, Value>,
    notes: Vec<String>,
    /// What was left out, by the reason.
    omitted: BTreeMap<&'static str, BTreeSet<String>>,
}

pub(super) const UNKNOWN: &str = "NOT carried over, since the chart has nothing like it";
pub(super) const NEEDLESS: &str = "left out, since it is not needed here";

impl Draft {
    /// Leaves out what is empty, for which the chart has its defaults.
    pub(super) fn set(&mut self, key: &str, value: impl Serialize) {
        let value = serde_json::to_value(value).unwrap_or_default();
        if ![Value::Null, json!(""), json!([]), json!({})].contains(&value) {
            self.values.insert(key.into(), value);
        }
    }

    /// Whether a value has `$(NAME)` in it, which Kubernetes fills from the environment.
    pub(super) fn refers_to(&self, variable: &str) -> bool {
        let reference = format!("$({variable})");
        self.values.values().any(|value| value.to_string().contains(&reference))
    }

    pub(super) fn note(&mut self, note: impl Into<String>) {
        self.notes.push(note.into());
    }

    pub(super) fn omit(&mut self, reason: &'static str, what: impl Into<String>) {
        self.omitted.entry(reason).or_default().insert(what.into());
    }

    pub(super) fn into_report(self) -> Result<Report, Error> {
        let omitted = (self.omitted.into_iter())
            .map(|(reason, all)| format!("{reason}: {}", Vec::from_iter(all).join(", ")));
        let notes = self.notes.into_iter().chain(omitted).map(|note| printable(&note));
        let mut report = Report::default();
        for note in notes {
            report.line(format!("# {note}"));
            report.notes.extend((!io::stdout().is_terminal()).then_some(note));
        }
        // Helm reads YAML 1.1, where much that looks like text is not.
        let style = serde_saphyr::ser_options! { quote_all: true };
        report.output += &serde_saphyr::to_string_with_options(&self.values, style)?;
        Ok(report)
    }
}
