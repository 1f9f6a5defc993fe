//! The filters of describe calls.

use std::collections::HashSet;

use super::INVALID_VALUE;
use crate::{
    Params,
    wire::{Result, ensure},
};

const MAX_FILTERS: usize = 50;
const MAX_VALUES: usize = 200;
const MAX_LENGTH: usize = 255;

/// One filter. A resource passes if any of the values matches.
pub(super) struct Filter<'a> {
    pub name: &'a str,
    /// Apart from the patterns, so that 200 ids cost one look-up.
    literals: HashSet<String>,
    patterns: Vec<Vec<Piece>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Piece {
    Literal(char),
    /// `?`, which EC2 documents as zero or one character.
    Optional,
    /// `*`
    Any,
}

impl<'a> Filter<'a> {
    pub fn parse_all(params: &'a Params) -> Result<Vec<Self>> {
        let filters = params.filters();
        let values = || filters.iter().flat_map(|(_, values)| values);
        ensure!(
            filters.len() <= MAX_FILTERS,
            "FilterLimitExceeded",
            "The maximum number of filters on a single call is {MAX_FILTERS}"
        );
        ensure!(
            values().count() <= MAX_VALUES,
            "FilterLimitExceeded",
            "The maximum number of filter values specified on a single call is {MAX_VALUES}"
        );
        ensure!(
            values().all(|value| value.chars().count() <= MAX_LENGTH),
            "FilterLimitExceeded",
            "The maximum length for a filter value is {MAX_LENGTH} characters"
        );
        filters.iter().map(|(name, values)| Self::parse(name, values)).collect()
    }

    fn parse(name: &'a str, values: &[&str]) -> Result<Self> {
        ensure!(!values.is_empty(), INVALID_VALUE, "The filter '{name}' has no value");
        let mut filter = Self { name, literals: HashSet::new(), patterns: Vec::new() };
        for pattern in values.iter().map(|value| pieces(value)) {
            let literal = pattern.iter().map(|piece| match piece {
                Piece::Literal(c) => Some(*c),
                _ => None,
            });
            match literal.collect::<Option<String>>() {
                Some(literal) => filter.literals.extend([literal]),
                None => filter.patterns.push(pattern),
            }
        }
        Ok(filter)
    }

    /// Its values, if none has a wildcard.
    pub fn literals(&self) -> Option<&HashSet<String>> {
        self.patterns.is_empty().then_some(&self.literals)
    }

    pub fn accepts(&self, text: &str) -> bool {
        self.literals.contains(text) || self.patterns.iter().any(|pattern| matches(pattern, text))
    }
}

fn pieces(value: &str) -> Vec<Piece> {
    let mut chars = value.chars();
    let next = || {
        Some(match chars.next()? {
            '*' => Piece::Any,
            '?' => Piece::Optional,
            '\\' => Piece::Literal(chars.next().unwrap_or('\\')),
            c => Piece::Literal(c),
        })
    };
    std::iter::from_fn(next).collect()
}

/// Tracks every prefix of the text that the pieces so far can cover, so it never backtracks.
fn matches(pattern: &[Piece], text: &str) -> bool {
    let text: Vec<char> = text.chars().collect();
    let mut covered = vec![false; text.len() + 1];
    covered[0] = true;
    for piece in pattern {
        let Some(shortest) = covered.iter().position(|&covered| covered) else {
            return false;
        };
        for end in (shortest..=text.len()).rev() {
            let before = end > 0 && covered[end - 1];
            covered[end] = match piece {
                Piece::Literal(c) => before && text[end - 1] == *c,
                Piece::Optional => before || covered[end],
                Piece::Any => true,
            };
        }
    }
    covered[text.len()]
}
