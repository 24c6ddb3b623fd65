//! Tables for Slack, which has no markup for them.

use unicode_width::UnicodeWidthStr;

use super::clip;

/// Slack wraps longer lines of code, which scrambles columns.
const MAX_WIDTH: usize = 80;
const MAX_LABEL_CHARS: usize = 40;
const GUTTER: &str = "  ";

/// Rows of cells in plain text. The first row is the head.
#[derive(Default)]
pub(super) struct Table(pub(super) Vec<Vec<String>>);

impl Table {
    /// Its lines for a font of fixed width, unless they would be too long.
    pub(super) fn aligned(&self) -> Option<String> {
        let width_of = |column| self.0.iter().filter_map(|row| row.get(column)).map(|cell: &String| cell.width()).max();
        let widths = Vec::from_iter((0..).map_while(width_of).take(MAX_WIDTH));
        if widths.iter().map(|width| width + GUTTER.len()).sum::<usize>() > MAX_WIDTH + GUTTER.len() {
            return None;
        }
        let line = |row: &Vec<String>| {
            let padded = row.iter().zip(&widths).map(|(cell, width)| cell.clone() + &" ".repeat(width - cell.width()));
            Vec::from_iter(padded).join(GUTTER).trim_end().to_owned()
        };
        let mut lines = Vec::from_iter(self.0.iter().map(line));
        lines.insert(lines.len().min(1), line(&widths.iter().map(|width| "-".repeat(*width)).collect()));
        Some(lines.join("\n"))
    }

    /// A paragraph for each row, with a line for each cell that holds something.
    pub(super) fn as_records(&self) -> String {
        let [head, rows @ ..] = &self.0[..] else { return String::new() };
        let line = |(label, cell): (&String, &String)| match label.is_empty() {
            true => cell.clone(),
            false => format!("{}: {cell}", clip(label, MAX_LABEL_CHARS)),
        };
        let record =
            |row| Vec::from_iter(head.iter().zip(row).filter(|(_, cell): &(_, &String)| !cell.is_empty()).map(line));
        let records = Vec::from_iter(rows.iter().map(|row| record(row).join("\n")));
        if records.is_empty() { head.join("\n") } else { records.join("\n\n") }
    }
}
