//! The stock driver's template functions, and those of Go's that work on strings.

use std::cmp::Ordering;

use provisioner_lib::parameters::Mistake;

use super::tree::Value::{self, *};

#[rustfmt::skip]
pub const NAMES: [&str; 20] = [
    "contains", "field", "index", "lastIndex", "substring", "toLower", "toUpper",
    "and", "or", "not", "eq", "ne", "lt", "le", "gt", "ge", "len", "slice", "print", "printf",
];

pub fn call(name: &str, arguments: &[Value]) -> Result<Value, Mistake> {
    apply(name, arguments).ok_or_else(|| {
        let arguments: Vec<_> = arguments.iter().map(quoted).collect();
        format!("{name} cannot take the arguments [{}]", arguments.join(" ")).into()
    })
}

fn apply(name: &str, arguments: &[Value]) -> Option<Value> {
    let position = |found: Option<usize>| Number(found.map_or(-1, |at| at as i64));
    Some(match (name, arguments) {
        ("contains", [Text(part), Text(text)]) => Bool(text.contains(part)),
        ("field", [Text(delimiter), Number(n), Text(text)]) => {
            // Around an empty delimiter, Rust finds two empty fields that Go does not.
            let mut fields =
                text.split(delimiter).filter(|it| !it.is_empty() || !delimiter.is_empty());
            Text(fields.nth(usize::try_from(*n).ok()?)?.into())
        }
        ("index", [Text(part), Text(text)]) => position(text.find(part)),
        ("lastIndex", [Text(part), Text(text)]) => position(text.rfind(part)),
        ("substring", [Number(start), Number(end), Text(text)]) => {
            let length = text.len() as i64;
            slice(text, *start.max(&0), if *end < 0 { length } else { length.min(*end) })?
        }
        ("toLower", [Text(text)]) => Text(text.to_lowercase()),
        ("toUpper", [Text(text)]) => Text(text.to_uppercase()),

        ("not", [value]) => Bool(!value.is_true()),
        ("eq", [value, others @ ..]) if !others.is_empty() => {
            let orders: Option<Vec<_>> = others.iter().map(|other| compare(value, other)).collect();
            Bool(orders?.contains(&Ordering::Equal))
        }
        ("ne", [a, b]) => Bool(compare(a, b)?.is_ne()),
        ("lt", [a, b]) => Bool(compare(a, b)?.is_lt()),
        ("le", [a, b]) => Bool(compare(a, b)?.is_le()),
        ("gt", [a, b]) => Bool(compare(a, b)?.is_gt()),
        ("ge", [a, b]) => Bool(compare(a, b)?.is_ge()),
        ("len", [Text(text)]) => Number(text.len() as i64),
        ("slice", [Text(text), Number(start)]) => slice(text, *start, text.len() as i64)?,
        ("slice", [Text(text), Number(start), Number(end)]) => slice(text, *start, *end)?,
        ("print", values) => Text(print(values)),
        ("printf", [Text(format), values @ ..]) => Text(printf(format, values)?),
        _ => return None,
    })
}

fn slice(text: &str, start: i64, end: i64) -> Option<Value> {
    Some(Text(text.get(usize::try_from(start).ok()?..usize::try_from(end).ok()?)?.into()))
}

fn compare(a: &Value, b: &Value) -> Option<Ordering> {
    match (a, b) {
        (Text(a), Text(b)) => Some(a.cmp(b)),
        (Number(a), Number(b)) => Some(a.cmp(b)),
        (Bool(a), Bool(b)) => Some(a.cmp(b)),
        _ => None,
    }
}

fn quoted(value: &Value) -> String {
    if let Text(text) = value { format!("{text:?}") } else { value.to_string() }
}

/// Go puts a space between two values if neither is a string.
fn print(values: &[Value]) -> String {
    let is_text = |value: &Value| matches!(value, Text(_));
    let spaced = values.iter().enumerate().map(|(n, value)| {
        let is_apart = n > 0 && !is_text(value) && !is_text(&values[n - 1]);
        format!("{}{value}", if is_apart { " " } else { "" })
    });
    spaced.collect()
}

/// `%s`, `%d`, `%t`, `%v` and `%q`, with a width and a precision.
fn printf(mut format: &str, values: &[Value]) -> Option<String> {
    let (mut output, mut values) = (String::new(), values.iter());
    while let Some((text, rest)) = format.split_once('%') {
        output += text;
        let (options, rest) = rest.split_at(rest.find(|c| !matches!(c, '0'..='9' | '.' | '-'))?);
        let (verb, rest) = rest.split_at_checked(1)?;
        output += &if verb == "%" { "%".into() } else { formatted(options, verb, values.next()?)? };
        format = rest;
    }
    values.next().is_none().then(|| output + format)
}

fn formatted(options: &str, verb: &str, value: &Value) -> Option<String> {
    let count = |digits: &str| format!("0{digits}").parse::<u8>().ok().map(usize::from);
    let (width, precision) = match options.split_once('.') {
        Some((width, precision)) => (width, count(precision)?),
        None => (options, usize::MAX),
    };
    let text = match (verb, value) {
        ("s" | "v", Text(text)) => text.chars().take(precision).collect(),
        ("d" | "v", Number(_)) | ("t" | "v", Bool(_)) | ("q", Text(_)) => quoted(value),
        _ => return None,
    };
    let least = count(width.trim_start_matches('-'))?;
    Some(match width.chars().next() {
        Some('-') => format!("{text:<least$}"),
        Some('0') => format!("{text:0>least$}"),
        _ => format!("{text:>least$}"),
    })
}
