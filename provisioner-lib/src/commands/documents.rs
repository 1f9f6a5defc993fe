//! The documents in a YAML or JSON file, as people save it.

use std::{
    fs::File,
    io::{self, IsTerminal, Read},
    path::Path,
    thread,
};

use serde_json::Value;
use serde_saphyr::budget::BudgetBreach;

use crate::parameters::Mistake;

const MAX_MIB: usize = 32;
const MAX_BYTES: usize = MAX_MIB << 20;
const MAX_DOCUMENTS: usize = 100_000;
/// Keys count too. Each takes far more memory than its text.
const MAX_VALUES: usize = 2_000_000;
const MAX_DEPTH: usize = 100;
/// The parser recurses, and at that depth an ordinary thread's stack is too small.
const YAML_STACK_BYTES: usize = 16 << 20;

/// Reads standard input for `-`.
pub(super) fn read(path: &Path) -> Result<Vec<Value>, Mistake> {
    let source: Box<dyn Read> = if path != Path::new("-") {
        Box::new(File::open(path).map_err(|error| error.to_string())?)
    } else if io::stdin().is_terminal() {
        return Err("it is a terminal; name files, pipe them in, or give --cluster".into());
    } else {
        Box::new(io::stdin())
    };
    let mut bytes = Vec::new();
    source.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(|error| error.to_string())?;
    parse(&bytes)
}

pub(super) fn parse(bytes: &[u8]) -> Result<Vec<Value>, Mistake> {
    if bytes.len() > MAX_BYTES {
        return Err(past_limit(MAX_MIB, "MiB"));
    }
    // Files joined with `cat` have a byte-order mark at the start of each.
    let text = decode(bytes)?.replace('\u{feff}', "");
    if let Some(documents) = json(&text)? {
        return Ok(documents);
    }
    let parser = thread::Builder::new().stack_size(YAML_STACK_BYTES).spawn(move || yaml(&text));
    parser.map_err(|error| error.to_string())?.join().map_err(|_| "the YAML parser failed")?
}

/// `None` if the text is not JSON.
fn json(text: &str) -> Result<Option<Vec<Value>>, Mistake> {
    if !text.trim_start().starts_with(['{', '[']) {
        return Ok(None);
    }
    if count_values(text) > MAX_VALUES {
        return Err(past_limit(MAX_VALUES, "values"));
    }
    let stream = serde_json::Deserializer::from_str(text).into_iter();
    match stream.take(MAX_DOCUMENTS + 1).collect::<Result<Vec<_>, _>>() {
        Ok(all) if all.len() > MAX_DOCUMENTS => Err(past_limit(MAX_DOCUMENTS, "documents")),
        outcome => Ok(outcome.ok()),
    }
}

/// Outside strings, one of four marks comes before each value that is inside another.
fn count_values(json: &str) -> usize {
    let (mut bytes, mut is_in_string, mut count) = (json.bytes(), false, 0);
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => is_in_string = !is_in_string,
            b'{' | b'[' | b',' | b':' if !is_in_string => count += 1,
            _ => {}
        }
    }
    count
}

fn yaml(text: &str) -> Result<Vec<Value>, Mistake> {
    let options = serde_saphyr::options! {
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_documents: MAX_DOCUMENTS,
            max_nodes: MAX_VALUES,
            max_depth: MAX_DEPTH,
            max_total_scalar_bytes: 2 * MAX_BYTES,
            // The limit on values bounds these.
            max_events: usize::MAX,
            max_aliases: usize::MAX,
            max_anchors: usize::MAX,
            max_merge_keys: usize::MAX,
            enforce_alias_anchor_ratio: false,
        },
    };
    serde_saphyr::from_multiple_with_options(text, options).map_err(|error| {
        limit_in(&error).unwrap_or_else(|| format!("not valid YAML: {error}").into())
    })
}

/// The limit that the parser stopped at, if it was one.
fn limit_in(error: &serde_saphyr::Error) -> Option<Mistake> {
    use serde_saphyr::Error::{AliasError, AliasReplayLimitExceeded, Budget};
    let too_deep = || past_limit(MAX_DEPTH, "levels of nesting");
    Some(match error.without_snippet() {
        AliasError { error, .. } => return limit_in(error),
        Budget { breach: BudgetBreach::Documents { .. }, .. } => {
            past_limit(MAX_DOCUMENTS, "documents")
        }
        Budget { breach: BudgetBreach::Nodes { .. }, .. } => past_limit(MAX_VALUES, "values"),
        Budget { breach: BudgetBreach::Depth { .. }, .. } => too_deep(),
        Budget { .. } | AliasReplayLimitExceeded { .. } => {
            "its aliases come to more than 1000000 values or 64 MiB, the limit for one file".into()
        }
        // The scanner has no kind of error for this.
        error if error.to_string().starts_with("recursion limit") => too_deep(),
        _ => return None,
    })
}

fn past_limit(limit: usize, of_what: &str) -> Mistake {
    format!("it has more than {limit} {of_what}, the limit for one file").into()
}

/// Windows PowerShell redirects output as UTF-16, which kubectl reads too.
fn decode(bytes: &[u8]) -> Result<String, Mistake> {
    let unit = match bytes {
        [0xff, 0xfe, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] => u16::from_be_bytes,
        _ => {
            return String::from_utf8(bytes.into()).map_err(|error| {
                let line =
                    bytes[..error.utf8_error().valid_up_to()].split(|byte| *byte == b'\n').count();
                format!("line {line} is not UTF-8; save the file as UTF-8").into()
            });
        }
    };
    let units: Vec<u16> = bytes.as_chunks().0.iter().copied().map(unit).collect();
    String::from_utf16(&units).map_err(|_| "not valid UTF-16; save the file as UTF-8".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_files_of_real_use_are_read() {
        assert_eq!(parse("---\nkind: Pod\n".repeat(1100).as_bytes()).unwrap().len(), 1100);
        assert!(parse(format!(r#"["\"{}"]"#, ":".repeat(2 * MAX_VALUES)).as_bytes()).is_ok());
        let fields = (0..70_000).map(|n| format!("  field{n}:\n    type: string\n"));
        let definition = format!("properties:\n{}", String::from_iter(fields));
        assert_eq!(parse(definition.as_bytes()).unwrap().len(), 1);
    }

    #[test]
    fn a_limit_that_is_passed_is_named() {
        let laughs = format!("a: &a {}\nb: [{}]", "x".repeat(1 << 20), "*a,".repeat(1000));
        for (text, expected) in [
            (" ".repeat(MAX_BYTES + 1), "more than 32 MiB"),
            (format!("[{}0]", "0,".repeat(MAX_VALUES)), "more than 2000000 values"),
            ("{} ".repeat(MAX_DOCUMENTS + 1), "more than 100000 documents"),
            ("---\n1\n".repeat(MAX_DOCUMENTS + 1), "more than 100000 documents"),
            ("- ".repeat(200), "more than 100 levels"),
            ("[".repeat(1000), "more than 100 levels"),
            (format!("a: &a [{}]\nb: [{}]", "1,".repeat(1000), "*a,".repeat(1100)), "aliases"),
            (laughs, "aliases"),
        ] {
            let message = parse(text.as_bytes()).unwrap_err().to_string();
            assert!(message.contains(expected) && !message.contains("not valid"), "{message}");
        }
    }

    #[test]
    fn an_unreadable_file_gets_a_line_number_and_is_not_quoted() {
        let error =
            parse(b"kind: Secret\nstringData: {password: hunter2\n---\n").unwrap_err().to_string();
        assert!(error.contains("line") && !error.contains("hunter2"), "{error}");
        assert!(parse(b"a: b\nc: \xe9\n").unwrap_err().to_string().contains("line 2"));
    }
}
