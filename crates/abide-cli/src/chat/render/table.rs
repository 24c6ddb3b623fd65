//! A Markdown table, with its widest columns wrapped until it fits.

use pulldown_cmark::Alignment;
use ratatui::{
    style::Stylize,
    text::{Line, Span},
};

use super::{Rows, wrap};

pub(super) type Cell = Vec<Span<'static>>;

/// A table that fits only with columns cut narrower than this is shown as a list.
const NARROWEST: usize = 10;

/// The first row of `cells` is the head.
pub(super) fn render(cells: &[Vec<Cell>], alignments: &[Alignment], width: usize) -> Rows {
    let Some((head, body)) = cells.split_first() else { return Vec::new() };
    let head: Vec<Cell> = head.iter().map(|cell| cell.iter().map(|span| span.clone().bold()).collect()).collect();
    let natural = |column: usize| {
        let widths = cells.iter().filter_map(|row| row.get(column)).map(|cell| cell.iter().map(Span::width).sum());
        widths.max().unwrap_or(0)
    };
    let natural: Vec<usize> = (0..head.len()).map(natural).collect();
    let fits = |cap: &usize| natural.iter().map(|width| width.min(cap) + 3).sum::<usize>() < width;
    let Some(cap) = (NARROWEST..width).rev().find(fits) else { return as_list(&head, body, width) };
    let widths: Vec<_> = natural.iter().map(|width| cap.min(*width)).collect();

    let rule = |[left, middle, right]: [&str; 3]| {
        let bars: Vec<_> = widths.iter().map(|width| "─".repeat(width + 2)).collect();
        Line::from(format!("{left}{}{right}", bars.join(middle)).dim())
    };
    let mut rows = vec![rule(["╭", "┬", "╮"])];
    rows.extend(row(&head, &widths, alignments));
    rows.extend((!body.is_empty()).then(|| rule(["├", "┼", "┤"])));
    rows.extend(body.iter().flat_map(|cells| row(cells, &widths, alignments)));
    rows.push(rule(["╰", "┴", "╯"]));
    rows
}

fn row(cells: &[Cell], widths: &[usize], alignments: &[Alignment]) -> Rows {
    let columns: Vec<_> = cells.iter().zip(widths).map(|(cell, width)| wrap::words(cell, *width)).collect();
    let line = |index: usize| {
        let mut spans = vec!["│".dim()];
        for ((column, width), alignment) in columns.iter().zip(widths).zip(alignments) {
            let text = column.get(index).cloned().unwrap_or_default();
            let spare = width.saturating_sub(text.width());
            let left = match alignment {
                Alignment::Right => spare,
                Alignment::Center => spare / 2,
                Alignment::Left | Alignment::None => 0,
            };
            spans.push(" ".repeat(left + 1).into());
            spans.extend(text.spans);
            spans.extend([" ".repeat(spare - left + 1).into(), "│".dim()]);
        }
        Line::from(spans)
    };
    (0..columns.iter().map(Vec::len).max().unwrap_or(0).max(1)).map(line).collect()
}

fn as_list(head: &[Cell], body: &[Vec<Cell>], width: usize) -> Rows {
    let field = |(name, value): (&Cell, &Cell)| wrap::words(&[&name[..], &[": ".into()], value].concat(), width);
    let records: Vec<Rows> = body.iter().map(|row| head.iter().zip(row).flat_map(field).collect()).collect();
    records.join(&Line::default())
}
