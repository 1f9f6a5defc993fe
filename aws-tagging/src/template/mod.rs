//! Tag templates: Go's `text/template` less loops and named templates, with the stock driver's
//! functions. A claim's names are only ever values, and are never parsed.

mod functions;
mod parse;
mod token;
mod tree;

use provisioner_lib::parameters::Mistake;

use tree::{Expression, Node, Value};
pub use tree::{Fields, Names, SNAPSHOT_FIELDS, VOLUME_FIELDS};

/// Far more than a tag holds. It keeps a template from doubling a string until memory runs out.
const MAX_BYTES: usize = 16 * 1024;

pub struct Template(Vec<Node>);

impl Template {
    pub fn new(source: &str, fields: Fields) -> Result<Self, Mistake> {
        parse::parse(token::split(source)?, fields).map(Self)
    }

    pub fn render(&self, names: Names) -> Result<String, Mistake> {
        let mut run = Run { names, variables: Vec::new(), output: String::new() };
        run.nodes(&self.0).map(|()| run.output)
    }
}

struct Run<'a> {
    names: Names<'a>,
    /// Innermost last. `.` is one of them.
    variables: Vec<(&'a str, Value)>,
    output: String,
}

impl<'a> Run<'a> {
    fn nodes(&mut self, nodes: &'a [Node]) -> Result<(), Mistake> {
        for node in nodes {
            match node {
                Node::Text(text) => self.output += text,
                Node::Print(expression) => self.output += &self.value(expression)?.to_string(),
                Node::Set(name, expression) => self.variables.push((name, self.value(expression)?)),
                Node::Branch { variable, condition, sets_dot, then, otherwise } => {
                    let (value, scope) = (self.value(condition)?, self.variables.len());
                    let is_true = value.is_true();
                    self.variables.extend(variable.as_deref().map(|name| (name, value.clone())));
                    self.variables.extend((is_true && *sets_dot).then_some((".", value)));
                    self.nodes(if is_true { then } else { otherwise })?;
                    self.variables.truncate(scope);
                }
            }
            check_length(&self.output)?;
        }
        Ok(())
    }

    fn value(&self, expression: &Expression) -> Result<Value, Mistake> {
        match expression {
            Expression::Literal(value) => Ok(value.clone()),
            Expression::Field(field) => Ok(Value::Text(field(self.names).into())),
            Expression::Variable(name) => {
                let found = self.variables.iter().rfind(|(other, _)| other == name);
                found
                    .map(|(_, value)| value.clone())
                    .ok_or_else(|| format!("{name} has no value here").into())
            }
            // These stop at the argument that decides, so that it can guard the next.
            Expression::Call(name @ ("and" | "or"), arguments) => {
                let mut last = Err(format!("{name} needs an argument").into());
                for argument in arguments {
                    let value = self.value(argument)?;
                    if value.is_true() == (*name == "or") {
                        return Ok(value);
                    }
                    last = Ok(value);
                }
                last
            }
            Expression::Call(name, arguments) => {
                let arguments = arguments.iter().map(|argument| self.value(argument));
                let value = functions::call(name, &arguments.collect::<Result<Vec<_>, _>>()?)?;
                check_length(&value.to_string()).map(|()| value)
            }
        }
    }
}

fn check_length(text: &str) -> Result<(), Mistake> {
    if text.len() > MAX_BYTES { Err("its result is too long".into()) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn render(source: &str, claim: &str) -> Result<String, Mistake> {
        Template::new(source, VOLUME_FIELDS)?.render(Names {
            claim,
            namespace: "ns-prod-abc",
            volume: "pvc-1",
        })
    }

    #[test]
    fn templates_read_as_in_go() {
        for (source, expected) in [
            ("plain }} text", "plain }} text"),
            ("{{.PVCNamespace}}/{{ .PVCName }}/{{ $.PVName }}", "ns-prod-abc/data/pvc-1"),
            (r#"{{ .PVCNamespace | contains "prod" }}"#, "true"),
            (r#"{{ .PVCNamespace | field "-" 2 | toUpper }}"#, "ABC"),
            (r#"{{ substring -1 2 .PVCName }} {{ substring 1 99 .PVCName }}"#, "da ata"),
            (r#"{{ substring 0 (lastIndex `-` .PVCNamespace) .PVCNamespace }}"#, "ns-prod"),
            (r#"{{ index "x" .PVCName }} {{ len .PVCName }} {{ slice .PVCName 1 3 }}"#, "-1 4 at"),
            (r#"{{ if eq .PVCName "a" "b" }}1{{ else if not false }}2{{ else }}3{{ end }}"#, "2"),
            (r#"{{ and false (field "-" 9 "") }} {{ or "" "x" }} {{ lt 1 2 }}"#, "false x true"),
            (
                r#"{{ printf "%s-%03d-%.2s-%q%%" .PVName 7 .PVCName "}}" }}"#,
                r#"pvc-1-007-da-"}}"%"#,
            ),
            (r#"a {{- /* note */ -}} b {{- "\tc" | toLower }}"#, "ab\tc"),
            (
                "{{ $n := .PVCName }}{{ with toUpper $n }}{{ . }}{{ end }}{{ print $n 1 2 }}",
                "DATAdata1 2",
            ),
            (
                r#"{{ with $a := 1 }}{{ if $b := "" }}{{ else }}{{ $a }}[{{ $b }}]{{ end }}{{ end }}"#,
                "1[]",
            ),
        ] {
            assert_eq!(render(source, "data").as_deref(), Ok(expected), "{source}");
        }
    }

    #[test]
    fn a_bad_template_says_what_is_wrong() {
        let doubling = format!(r#"{{{{ $a := "x" }}}}{}"#, "{{ $a := print $a $a }}".repeat(64));
        for (source, expected) in [
            ("{{ .PVCname }}", ".PVCNamespace"),
            ("{{ .PVName | html }}", "html"),
            ("{{ .PVName", "}}"),
            ("{{ if true }}", "end"),
            ("{{ end }}", "end"),
            (r#"{{ field "-" 5 .PVName }}"#, "field"),
            ("{{ substring 3 1 .PVName }}", "substring"),
            ("{{ toUpper 1 }}", "toUpper"),
            (&format!("{{{{ {} }}}}", "(".repeat(100_000)), "too long"),
            (&doubling, "too long"),
        ] {
            let message = render(source, "data").unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_claims_name_stays_text(
            name in r#"(\{\{|\}\}|%s|\.PVName|.){0,20}"#,
            noise in r#"\{\{( |\{\{|\}\}|-|\(|\)|\||if|else|end|substring|printf|field|"é%9.9s"|"|-?[0-9]{1,20}|\.PVCName|.){0,12}\}\}"#,
        ) {
            prop_assert_eq!(render("{{ .PVCName }}", &name), Ok(name.clone()));
            prop_assert!(render(&noise, &name).map_or_else(|problem| !problem.to_string().is_empty(), |text| text.len() <= MAX_BYTES));
        }
    }
}
