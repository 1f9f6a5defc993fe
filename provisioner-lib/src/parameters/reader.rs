//! Typed values from a map of strings.

use std::collections::BTreeMap;

use super::Mistake;
use crate::text::hint;

/// Hands out each parameter once, so that those left over are the [unknown](Self::unknown) ones.
///
/// Spaces around a value are dropped, and an empty value is unset, since templated manifests leave
/// those behind. A bad value is unset too, and is noted among the [mistakes](Self::mistakes).
///
/// ```
/// use provisioner_lib::parameters::Reader;
///
/// let class = [("replicas", "many"), ("pol", "fast")].map(|(k, v)| (k.into(), v.into())).into();
/// let mut reader = Reader::new(&class);
/// assert_eq!((reader.number("replicas"), reader.text("pool")), (None, None));
/// assert!(reader.mistakes()[0].to_string().starts_with("replicas: "));
/// assert_eq!(reader.unknown().next(), Some(("pol", r#"did you mean "pool"?"#.into())));
/// ```
#[derive(Debug)]
pub struct Reader<'a> {
    unread: Vec<(&'a str, &'a str)>,
    is_same: fn(&str, &str) -> bool,
    known: Vec<&'static str>,
    mistakes: Vec<Mistake>,
}

impl<'a> Reader<'a> {
    /// Keys must be typed exactly.
    pub fn new(parameters: &'a BTreeMap<String, String>) -> Self {
        let unread = parameters.iter().map(|(key, value)| (key.as_str(), value.trim())).collect();
        Self { unread, is_same: str::eq, known: Vec::new(), mistakes: Vec::new() }
    }

    /// Keys may be in any letter case, with spaces around them.
    pub fn any_case(parameters: &'a BTreeMap<String, String>) -> Self {
        let mut reader = Self { is_same: str::eq_ignore_ascii_case, ..Self::new(parameters) };
        reader.unread.iter_mut().for_each(|(key, _)| *key = key.trim());
        reader
    }

    /// What `parse` makes of a parameter.
    pub fn read<T>(
        &mut self,
        key: &'static str,
        parse: impl FnOnce(&str) -> Result<T, Mistake>,
    ) -> Option<T> {
        self.known.push(key);
        let found = self.unread.extract_if(.., |(typed, _)| (self.is_same)(typed, key));
        let mut found: Vec<_> = found.filter(|(_, value)| !value.is_empty()).collect();
        found.dedup_by_key(|(_, value)| *value);
        let value = match found[..] {
            [] => return None,
            [(_, value)] => parse(value),
            [(one, _), (other, _), ..] => {
                Err(format!("{one} and {other} disagree; keep one").into())
            }
        };
        value.map_err(|mistake| self.refuse(key, mistake)).ok()
    }

    /// A parameter as it was typed.
    pub fn text(&mut self, key: &'static str) -> Option<String> {
        self.read(key, |value| Ok(value.into()))
    }

    /// A number above zero. Zero is unset, as it is for drivers written in Go.
    pub fn number(&mut self, key: &'static str) -> Option<i32> {
        let parse = |value: &str| match value.parse() {
            Ok(number @ 0..) => Ok(number),
            _ => Err(format!("{value:?} is not a whole number from 0 to {}", i32::MAX).into()),
        };
        self.read(key, parse).filter(|number| *number != 0)
    }

    /// The keys and values of all parameters that begin as `example` does, up to its underscore.
    pub fn family(&mut self, example: &'static str) -> Vec<(&'a str, &'a str)> {
        self.known.push(example);
        let prefix = example.split('_').next().unwrap_or(example);
        let is_member =
            |key: &str| key.get(..prefix.len()).is_some_and(|it| (self.is_same)(it, prefix));
        self.unread.extract_if(.., |(key, _)| is_member(key)).collect()
    }

    /// Notes a mistake that the caller has found, such as a bad combination.
    pub fn refuse(&mut self, key: &str, mistake: impl Into<Mistake>) {
        self.mistakes.push(format!("{key}: {}", mistake.into()).into());
    }

    /// The mistakes so far, each beginning with its key.
    pub fn mistakes(&self) -> &[Mistake] {
        &self.mistakes
    }

    /// Each key that nothing has read, with a hint at what was meant.
    pub fn unknown(&self) -> impl Iterator<Item = (&'a str, String)> {
        self.unread.iter().map(|(key, _)| (*key, hint(key, &self.known)))
    }
}
