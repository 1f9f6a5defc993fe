//! Typed values from a map of strings.

use std::collections::BTreeMap;

/// Reads parameters and remembers which it was asked for, so the rest are the unknown ones.
///
/// As with the stock driver an empty value, 0 and false all mean "not set".
pub struct Reader<'a> {
    parameters: &'a BTreeMap<String, String>,
    known: Vec<&'static str>,
    problems: Vec<String>,
}

impl<'a> Reader<'a> {
    pub fn new(parameters: &'a BTreeMap<String, String>) -> Self {
        Self { parameters, known: Vec::new(), problems: Vec::new() }
    }

    /// A value that `parse` refuses is noted as a problem, and reads as not set.
    pub fn read<T>(
        &mut self,
        key: &'static str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Option<T> {
        self.known.push(key);
        let value = Some(self.parameters.get(key)?.trim()).filter(|value| !value.is_empty())?;
        parse(value).map_err(|problem| self.problems.push(format!("{key}: {problem}"))).ok()
    }

    pub fn text(&mut self, key: &'static str) -> Option<String> {
        self.read(key, |value| Ok(value.into()))
    }

    pub fn number(&mut self, key: &'static str) -> Option<i32> {
        let parse = |value: &str| {
            let number = value.parse().ok().filter(|number| *number >= 0);
            number.ok_or_else(|| format!("{value:?} is not a whole number of 0 or more"))
        };
        self.read(key, parse).filter(|number| *number != 0)
    }

    /// A boolean as Go spells it.
    pub fn flag(&mut self, key: &'static str) -> bool {
        let parse = |value: &str| match value.to_ascii_lowercase().as_str() {
            "1" | "t" | "true" => Ok(true),
            "0" | "f" | "false" => Ok(false),
            _ => Err(format!("{value:?} is neither true nor false")),
        };
        self.read(key, parse).unwrap_or_default()
    }

    /// One of `choices`, in any letter case.
    pub fn choice(&mut self, key: &'static str, choices: &[&'static str]) -> Option<&'static str> {
        self.read(key, |value| {
            let choice = choices.iter().find(|choice| choice.eq_ignore_ascii_case(value));
            let unknown = || format!("{value:?} is not one of {}", choices.join(", "));
            choice.copied().ok_or_else(unknown)
        })
    }

    /// A message for each key that nothing has read.
    pub fn unknown_keys(&self) -> Vec<String> {
        let unknown = self.parameters.keys().filter(|key| !self.known.contains(&key.as_str()));
        let describe = |key: &String| {
            let typed = key.to_lowercase();
            let likeness = |known: &str| strsim::jaro_winkler(&typed, &known.to_lowercase());
            let nearest = self.known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
            let nearest = nearest.copied().unwrap_or_default();
            format!("the unknown parameter {key:?} is ignored; the nearest known one is {nearest}")
        };
        unknown.map(describe).collect()
    }

    pub fn into_problems(self) -> Vec<String> {
        self.problems
    }
}

/// The items of a list with commas, less spaces and empty items.
pub fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}
