//! The repository's files, and other programs.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use regex_lite::Regex;
use serde_json::Value;
use testbed::{Sandbox, Tools};

/// A path in the repository.
pub fn path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(relative)
}

pub fn read(relative: &str) -> String {
    fs::read_to_string(path(relative)).unwrap_or_else(|error| panic!("{relative}: {error}"))
}

pub fn read_json(relative: &str) -> Value {
    serde_json::from_str(&read(relative)).unwrap_or_else(|error| panic!("{relative}: {error}"))
}

/// Writes a file in the sandbox's folder. JSON serves as YAML.
pub fn write(sandbox: &Sandbox, name: &str, content: impl ToString) -> PathBuf {
    let file = sandbox.folder().join(name);
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(&file, content.to_string()).unwrap();
    file
}

/// A program that sees none of the user's environment.
pub fn tool(tools: Tools, program: &str) -> Command {
    let folder = tools.folder().unwrap_or_else(|error| panic!("{error:#}"));
    let mut command = Command::new(folder.join(program));
    command.env_clear();
    command
}

/// A command's output, or its complaint.
pub fn attempt(command: &mut Command) -> Result<String, String> {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let [out, error] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    if output.status.success() { Ok(out) } else { Err(out + &error) }
}

pub fn run(command: &mut Command) -> String {
    attempt(command).unwrap_or_else(|complaint| panic!("{command:?}:\n{complaint}"))
}

/// The first group of each match.
pub fn captures<C: FromIterator<String>>(pattern: &str, text: &str) -> C {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

/// An array's items; none for an absent one.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
