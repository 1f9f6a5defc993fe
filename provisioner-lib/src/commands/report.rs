//! What a subcommand prints.

#[derive(Default)]
pub(super) struct Report {
    pub output: String,
    pub found_fault: bool,
    pub errors: Vec<String>,
}

impl Report {
    pub fn line(&mut self, line: impl AsRef<str>) {
        self.output += line.as_ref();
        self.output.push('\n');
    }
}
