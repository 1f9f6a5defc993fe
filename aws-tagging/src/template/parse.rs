//! From tokens to a tree.

use provisioner_lib::parameters::Mistake;

use super::{
    functions,
    token::Token::{self, *},
    tree::{Expression, Fields, Node, Value},
};

pub fn parse(tokens: Vec<Token>, fields: Fields) -> Result<Vec<Node>, Mistake> {
    let mut parser = Parser(&tokens, fields);
    let nodes = parser.nodes()?;
    if parser.0.is_empty() { Ok(nodes) } else { Err("an else or end has no if".into()) }
}

/// The tokens that are yet to be read, and the fields that they may use.
struct Parser<'a>(&'a [Token<'a>], Fields);

impl Parser<'_> {
    /// Reads up to an `else`, an `end` or the last token.
    fn nodes(&mut self) -> Result<Vec<Node>, Mistake> {
        let mut nodes = Vec::new();
        loop {
            nodes.push(match self.0 {
                [] | [Word("else" | "end"), ..] => return Ok(nodes),
                [Text(text), rest @ ..] => {
                    self.0 = rest;
                    Node::Text((*text).into())
                }
                [Word("if" | "with"), ..] => self.branch()?,
                _ => match self.declaration() {
                    Some(name) => Node::Set(name, self.pipeline(Close)?),
                    None => Node::Print(self.pipeline(Close)?),
                },
            });
        }
    }

    /// Reads `$x :=`, if that comes next.
    fn declaration(&mut self) -> Option<String> {
        let [Word(name), Word(":="), rest @ ..] = self.0 else { return None };
        name.starts_with('$').then(|| {
            self.0 = rest;
            (*name).into()
        })
    }

    fn branch(&mut self) -> Result<Node, Mistake> {
        let sets_dot = !self.skip(&[Word("if")]) && self.skip(&[Word("with")]);
        let variable = self.declaration();
        let (condition, then) = (self.pipeline(Close)?, self.nodes()?);
        let otherwise = if let [Word("else"), Word("if" | "with"), ..] = self.0 {
            self.skip(&[Word("else")]);
            vec![self.branch()?]
        } else {
            let otherwise =
                if self.skip(&[Word("else"), Close]) { self.nodes()? } else { Vec::new() };
            self.skip(&[Word("end"), Close])
                .then_some(otherwise)
                .ok_or("an if or with lacks its end")?
        };
        Ok(Node::Branch { variable, condition, sets_dot, then, otherwise })
    }

    /// `a | f b` is `f b a`.
    fn pipeline(&mut self, end: Token) -> Result<Expression, Mistake> {
        let mut value = self.command()?;
        while self.skip(&[Word("|")]) {
            let Expression::Call(name, mut arguments) = self.command()? else {
                return Err("a function must follow |".into());
            };
            arguments.push(value);
            value = Expression::Call(name, arguments);
        }
        self.skip(&[end])
            .then_some(value)
            .ok_or("a bracket is unmatched, or a value has arguments".into())
    }

    fn command(&mut self) -> Result<Expression, Mistake> {
        let Some(name) = functions::NAMES.into_iter().find(|name| self.skip(&[Word(name)])) else {
            return self.operand();
        };
        let mut arguments = Vec::new();
        while !matches!(self.0, [Close | Word("|" | ")"), ..]) {
            arguments.push(self.operand()?);
        }
        Ok(Expression::Call(name, arguments))
    }

    fn operand(&mut self) -> Result<Expression, Mistake> {
        let word = match self.0.split_off_first() {
            Some(Quoted(text)) => return Ok(Expression::Literal(Value::Text(text.clone()))),
            Some(Word(word)) => *word,
            _ => return Err("a value is missing".into()),
        };
        let ([claim, namespace, volume], field) = (*self.1, word.strip_prefix('$').unwrap_or(word));
        Ok(match word {
            "(" => self.pipeline(Word(")"))?,
            _ if field == claim => Expression::Field(|names| names.claim),
            _ if field == namespace => Expression::Field(|names| names.namespace),
            _ if field == volume => Expression::Field(|names| names.volume),
            _ if word == "." || word.starts_with('$') => Expression::Variable(word.into()),
            _ if word.starts_with('.') => {
                return Err(
                    format!("{word} is unknown; use {claim}, {namespace} or {volume}").into()
                );
            }
            _ => {
                let literal =
                    word.parse().map(Value::Number).or_else(|_| word.parse().map(Value::Bool));
                let unknown = |_| {
                    format!(
                        "{word} cannot be used here; the functions are {}",
                        functions::NAMES.join(", ")
                    )
                };
                Expression::Literal(literal.map_err(unknown)?)
            }
        })
    }

    fn skip(&mut self, tokens: &[Token]) -> bool {
        let is_next = self.0.starts_with(tokens);
        if is_next {
            self.0 = &self.0[tokens.len()..];
        }
        is_next
    }
}
