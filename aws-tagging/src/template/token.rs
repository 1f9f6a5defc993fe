//! Cuts a template into text and the words of its actions.

use provisioner_lib::parameters::Mistake;

/// Bounds how deeply the parser can recurse. No tag's template comes near it.
const MAX_TOKENS: usize = 500;

#[derive(Debug, PartialEq)]
pub enum Token<'a> {
    Text(&'a str),
    /// A name, a number, a bracket or a pipe.
    Word(&'a str),
    Quoted(String),
    /// `}}`
    Close,
}

pub fn split(mut rest: &str) -> Result<Vec<Token<'_>>, Mistake> {
    let mut tokens = Vec::new();
    while let Some((text, action)) = rest.split_once("{{") {
        let trimming = action.strip_prefix('-').filter(|it| it.starts_with(char::is_whitespace));
        tokens.push(Token::Text(if trimming.is_some() { text.trim_end() } else { text }));
        rest = split_action(trimming.unwrap_or(action), &mut tokens)?;
    }
    tokens.push(Token::Text(rest));
    Ok(tokens)
}

/// Returns what follows the action.
fn split_action<'a>(mut rest: &'a str, tokens: &mut Vec<Token<'a>>) -> Result<&'a str, Mistake> {
    let is_comment = rest.trim_start().starts_with("/*");
    if is_comment {
        rest = rest.split_once("*/").ok_or("a comment lacks its */")?.1;
    }
    while tokens.len() < MAX_TOKENS {
        rest = rest.trim_start();
        if let Some(after) =
            rest.strip_prefix("}}").or(rest.strip_prefix("-}}").map(str::trim_start))
        {
            tokens.extend((!is_comment).then_some(Token::Close));
            return Ok(after);
        }
        let (token, after) = next(rest)?;
        tokens.push(token);
        rest = after;
    }
    Err("it is too long".into())
}

fn next(text: &str) -> Result<(Token<'_>, &str), Mistake> {
    let length = match text.chars().next().ok_or("a {{ lacks its }}")? {
        '"' => return quoted(&text[1..]),
        '`' => {
            let (raw, rest) = text[1..].split_once('`').ok_or("a ` lacks its pair")?;
            return Ok((Token::Quoted(raw.into()), rest));
        }
        '(' | ')' | '|' | '}' => 1,
        ':' if text.starts_with(":=") => 2,
        first => {
            let ends = |c: char| c.is_whitespace() || "()|}:\"`".contains(c);
            text.find(ends).unwrap_or(text.len()).max(first.len_utf8())
        }
    };
    Ok((Token::Word(&text[..length]), &text[length..]))
}

fn quoted(text: &str) -> Result<(Token<'_>, &str), Mistake> {
    let (mut value, mut chars) = (String::new(), text.chars());
    loop {
        value.push(match chars.next().ok_or("a \" lacks its pair")? {
            '"' => return Ok((Token::Quoted(value), chars.as_str())),
            '\\' => match chars.next() {
                Some('n') => '\n',
                Some('t') => '\t',
                Some(c @ ('"' | '\\')) => c,
                _ => return Err(r#"only \n, \t, \" and \\ can be escaped"#.into()),
            },
            c => c,
        });
    }
}
