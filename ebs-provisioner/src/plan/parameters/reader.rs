//! Reads keys and values as people type them: in any case, and with stray spaces.

use std::collections::BTreeMap;

use provisioner_lib::aws::Tags;

use crate::plan::user_tag::UserTag;

/// From this similarity on, a known key is offered as what an unknown one meant.
const NEAR: f64 = 0.8;

/// Hands out each parameter once. What is left at the [`finish`](Self::finish) is unknown.
pub struct Reader<'a> {
    kind: &'static str,
    unread: Vec<(&'a str, &'a str)>,
    known: Vec<&'static str>,
}

impl<'a> Reader<'a> {
    pub fn new(kind: &'static str, parameters: &'a BTreeMap<String, String>) -> Self {
        let unread = parameters.iter().map(|(key, value)| (key.trim(), value.trim())).collect();
        Self { kind, unread, known: Vec::new() }
    }

    pub fn ignore<const N: usize>(&mut self, keys: [&str; N]) {
        self.unread.retain(|(typed, _)| !keys.iter().any(|key| key.eq_ignore_ascii_case(typed)));
    }

    /// An empty value counts as unset, since templated manifests leave those behind.
    pub fn text(&mut self, key: &'static str) -> Result<Option<String>, String> {
        self.known.push(key);
        let mut found = self.take(|typed| typed.eq_ignore_ascii_case(key));
        found.retain(|(_, value)| !value.is_empty());
        found.dedup_by_key(|(_, value)| *value);
        match found[..] {
            [] => Ok(None),
            [(_, value)] => Ok(Some(value.into())),
            [(one, _), (other, _), ..] => {
                Err(self.fault(one, &format!("and {other} disagree; keep one")))
            }
        }
    }

    pub fn word(&mut self, key: &'static str) -> Result<Option<String>, String> {
        Ok(self.text(key)?.map(|word| word.to_ascii_lowercase()))
    }

    pub fn switch(&mut self, key: &'static str) -> Result<Option<bool>, String> {
        self.parse(key, r#""true" or "false""#, |text| match &*text.to_ascii_lowercase() {
            "true" | "yes" | "on" | "1" => Some(true),
            "false" | "no" | "off" | "0" => Some(false),
            _ => None,
        })
    }

    pub fn is_on(&mut self, key: &'static str) -> Result<bool, String> {
        Ok(self.switch(key)? == Some(true))
    }

    /// Zero counts as unset, as it does for the stock driver.
    pub fn number(&mut self, key: &'static str) -> Result<Option<i32>, String> {
        let remedy = format!("a whole number from 1 to {}", i32::MAX);
        let number = self.parse(key, &remedy, |text| text.parse().ok().filter(|n| *n >= 0))?;
        Ok(number.filter(|number| *number > 0))
    }

    pub fn parse<T>(
        &mut self,
        key: &'static str,
        remedy: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>, String> {
        let Some(text) = self.text(key)? else { return Ok(None) };
        parse(&text)
            .map(Some)
            .ok_or_else(|| self.fault(key, &format!("is {text:?}; write {remedy}")))
    }

    /// The parameters that begin as `example` does, up to its underscore.
    pub fn family(&mut self, example: &'static str) -> Vec<(&'a str, &'a str)> {
        self.known.push(example);
        let prefix = example.split('_').next().unwrap_or(example);
        self.take(|key| key.get(..prefix.len()).is_some_and(|it| it.eq_ignore_ascii_case(prefix)))
    }

    pub fn tags(&mut self) -> Result<Vec<UserTag>, String> {
        let pairs = self.family("tagSpecification_1");
        let tag = |(parameter, pair)| {
            let origin = format!("{} parameter {parameter}", self.kind);
            let (key, template) =
                Tags::parse_pair(pair).map_err(|error| format!("{origin}: {error}"))?;
            Ok(UserTag { origin, key: key.into(), template: template.into() })
        };
        pairs.into_iter().map(tag).collect()
    }

    pub fn finish(self) -> Result<(), String> {
        let Some((typed, _)) = self.unread.first() else { return Ok(()) };
        let likeness = |key: &str| strsim::jaro_winkler(&typed.to_lowercase(), &key.to_lowercase());
        let remedy = match self.known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
            Some(key) if likeness(key) >= NEAR => format!("did you mean {key:?}?"),
            _ => format!("the known ones are {}", self.known.join(", ")),
        };
        Err(self.fault(&format!("{typed:?}"), &format!("is unknown; {remedy}")))
    }

    pub fn fault(&self, key: &str, problem: &str) -> String {
        format!("{} parameter {key} {problem}", self.kind)
    }

    fn take(&mut self, matches: impl Fn(&str) -> bool) -> Vec<(&'a str, &'a str)> {
        self.unread.extract_if(.., |(key, _)| matches(key)).collect()
    }
}
