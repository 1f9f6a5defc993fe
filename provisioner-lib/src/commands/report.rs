//! What a subcommand prints.

use crate::text::printable;

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
pub(super) enum Format {
    Table,
    Json,
}

#[derive(Default)]
pub(super) struct Report {
    pub output: String,
    pub found_fault: bool,
    /// For standard error, where they are seen even if the output goes to a file.
    pub notes: Vec<String>,
    pub errors: Vec<String>,
}

impl Report {
    pub(crate) fn line(&mut self, line: impl AsRef<str>) {
        self.output += line.as_ref();
        self.output.push('\n');
    }

    /// A line that quotes other people's text.
    pub(crate) fn say(&mut self, line: impl AsRef<str>) {
        self.line(printable(line.as_ref()));
    }

    /// Prints nothing if there are no rows.
    pub(crate) fn table<const N: usize>(
        &mut self,
        columns: [&str; N],
        rows: impl Iterator<Item = [Option<String>; N]>,
    ) {
        let cell = |cell: Option<String>| printable(cell.as_deref().unwrap_or("-"));
        let mut rows: Vec<_> = rows.map(|row| row.map(cell)).collect();
        if !rows.is_empty() {
            rows.insert(0, columns.map(String::from));
        }
        let widths: [usize; N] = std::array::from_fn(|column| {
            rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
        });
        for row in rows {
            // A width in a format string may not exceed 65,535, and a cell's length may.
            let pad = |(cell, width): (&String, usize)| {
                cell.clone() + &" ".repeat(width + 2 - cell.chars().count())
            };
            self.line(row.iter().zip(widths).map(pad).collect::<String>().trim_end());
        }
    }
}

pub(super) fn short_time(seconds: u64) -> String {
    match seconds {
        ..120 => format!("{seconds}s"),
        120..7200 => format!("{}m", seconds / 60),
        7200..172_800 => format!("{}h", seconds / 3600),
        _ => format!("{}d", seconds / 86_400),
    }
}
