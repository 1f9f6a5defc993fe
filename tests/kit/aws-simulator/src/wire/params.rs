//! A request's parameters, in one flat form for every protocol.

use std::{collections::BTreeMap, str::FromStr, sync::Arc};

use serde_json::Value;

use super::{Result, refuse};
use crate::Tags;

/// A request's parameters under their wire names, such as `Size` or `Filter.1.Value.2`.
///
/// FSx's JSON is flattened the same way: `LustreConfiguration.DeploymentType`, `SubnetIds.1`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Params(Arc<BTreeMap<String, String>>);

impl Params {
    /// One parameter.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// The members of a list: `name.1`, `name.2` and so on.
    pub fn list(&self, name: &str) -> Vec<&str> {
        (1..).map_while(|n| self.get(&format!("{name}.{n}"))).collect()
    }

    /// The tags that the call sets or removes, wherever its action puts them.
    pub fn tags(&self) -> Tags {
        let lists = ["TagSpecification.1.Tag", "Tag", "Tags"];
        let pairs = lists.into_iter().flat_map(|list| self.tag_list(list));
        pairs.map(|(key, value)| (key.to_owned(), value.unwrap_or_default().to_owned())).collect()
    }

    /// The name and values of each EC2 filter.
    pub fn filters(&self) -> Vec<(&str, Vec<&str>)> {
        let filter = |n| {
            Some((self.get(&format!("Filter.{n}.Name"))?, self.list(&format!("Filter.{n}.Value"))))
        };
        (1..).map_while(filter).collect()
    }

    /// Whether some parameter has exactly this value.
    pub fn mentions(&self, value: &str) -> bool {
        self.0.values().any(|candidate| candidate == value)
    }

    /// Every name and value.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub(crate) fn from_form(form: &[u8]) -> Self {
        Self(Arc::new(form_urlencoded::parse(form).into_owned().collect()))
    }

    pub(crate) fn from_json(json: &[u8]) -> Option<Self> {
        let mut flat = BTreeMap::new();
        let members: BTreeMap<String, Value> = serde_json::from_slice(json).ok()?;
        members.into_iter().for_each(|(name, value)| flatten(name, value, &mut flat));
        Some(Self(Arc::new(flat)))
    }

    pub(crate) fn with_defaults<'a>(
        &self,
        defaults: impl IntoIterator<Item = (&'a str, Option<String>)>,
    ) -> Self {
        let defaults = defaults.into_iter().filter_map(|(name, value)| Some((name.into(), value?)));
        Self(Arc::new(defaults.chain(BTreeMap::clone(&self.0)).collect()))
    }

    pub(crate) fn tag_list(&self, name: &str) -> Vec<(&str, Option<&str>)> {
        let tag = |n| {
            Some((self.get(&format!("{name}.{n}.Key"))?, self.get(&format!("{name}.{n}.Value"))))
        };
        (1..).map_while(tag).collect()
    }

    pub(crate) fn flag(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// A number, if it is given; anything else is refused with `code`.
    pub(crate) fn number<T: FromStr>(&self, name: &str, code: &str) -> Result<Option<T>> {
        let Some(text) = self.get(name) else {
            return Ok(None);
        };
        match text.parse() {
            Ok(number) => Ok(Some(number)),
            Err(_) => refuse!(code, "Value ({text}) for parameter {name} is invalid."),
        }
    }

    /// What a replay must repeat: all but the `exempt` parameters, and the tags in any order.
    pub(crate) fn fingerprint(&self, exempt: &[&str]) -> u64 {
        let counts = |(name, _): &(&str, &str)| !name.starts_with("Tag") && !exempt.contains(name);
        crate::world::digest((self.iter().filter(counts).collect::<Vec<_>>(), self.tags()))
    }
}

fn flatten(name: String, value: Value, flat: &mut BTreeMap<String, String>) {
    match value {
        Value::Null => {}
        Value::Object(members) => {
            for (member, value) in members {
                flatten(format!("{name}.{member}"), value, flat);
            }
        }
        Value::Array(items) => {
            for (n, value) in (1..).zip(items) {
                flatten(format!("{name}.{n}"), value, flat);
            }
        }
        Value::String(text) => {
            flat.insert(name, text);
        }
        scalar => {
            flat.insert(name, scalar.to_string());
        }
    }
}
