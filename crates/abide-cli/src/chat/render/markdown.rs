//! Markdown as rows. HTML stays text, and a link shows where it leads.

use std::mem::take;

use pulldown_cmark::{Alignment, Event, HeadingLevel, Options, Parser, Tag, TagEnd};
use ratatui::{
    style::{Style, Stylize},
    text::{Line, Span},
};

use super::{Rows, table, wrap};

/// Deeper nesting is not indented further than leaves this many columns.
const NARROWEST: usize = 12;

pub(super) fn render(markdown: &str, width: usize) -> Rows {
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS | Options::ENABLE_FOOTNOTES;
    let mut page = Page { width, ..Page::default() };
    for (event, range) in Parser::new_ext(markdown, options).into_offset_iter() {
        match event {
            Event::Start(Tag::Item) => page.start_item(&markdown[range]),
            event => page.take_in(event),
        }
    }
    page.end_text();
    page.rows
}

#[derive(Default)]
struct Page {
    /// What the margins leave.
    width: usize,
    rows: Rows,
    /// The text of the block or cell at hand.
    text: Vec<Span<'static>>,
    styles: Vec<Style>,
    margins: Vec<Margin>,
    /// For each container at hand, whether there was room for its margin.
    containers: Vec<bool>,
    /// How many lists are open.
    lists: usize,
    /// For each link at hand, its address and where its text starts.
    links: Vec<(String, usize)>,
    table: (Vec<Alignment>, Vec<Vec<table::Cell>>),
    /// Whether a blank row is due before the next.
    has_gap: bool,
}

/// What a quote or list item puts before its rows.
struct Margin {
    first: Option<Span<'static>>,
    rest: Span<'static>,
}

impl Page {
    fn take_in(&mut self, event: Event<'_>) {
        match event {
            Event::Start(tag) => self.start(tag),
            Event::End(tag) => self.end(tag),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => self.write(&text, Style::new()),
            Event::Code(code) => self.write(&code, Style::new().green()),
            Event::FootnoteReference(label) => self.write(&format!("[^{label}]"), Style::new().dim()),
            Event::SoftBreak | Event::HardBreak => self.write("\n", Style::new()),
            Event::TaskListMarker(is_done) => self.write(if is_done { "[x] " } else { "[ ] " }, Style::new().dim()),
            Event::Rule => {
                self.end_text();
                self.end_block(vec!["─".repeat(self.width).dim().into()]);
            }
            _ => {}
        }
    }

    fn start(&mut self, tag: Tag<'_>) {
        match tag {
            Tag::Emphasis => self.restyle(Style::new().italic()),
            Tag::Strong => self.restyle(Style::new().bold()),
            Tag::Strikethrough => self.restyle(Style::new().crossed_out()),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.links.push((dest_url.into_string(), self.text.len()));
                self.restyle(Style::new().underlined());
            }
            Tag::TableCell => {}
            Tag::TableHead | Tag::TableRow => self.table.1.push(Vec::new()),
            block => {
                // The text of an item in a tight list has no paragraph to end it.
                self.end_text();
                self.start_block(block);
            }
        }
    }

    fn start_block(&mut self, tag: Tag<'_>) {
        match tag {
            Tag::Heading { level, .. } if level <= HeadingLevel::H2 => self.restyle(Style::new().bold().magenta()),
            Tag::Heading { .. } => self.restyle(Style::new().bold()),
            Tag::BlockQuote(_) => self.indent("▎ ".magenta(), "▎ ".magenta()),
            Tag::CodeBlock(_) => {
                self.indent("  ".into(), "  ".into());
                self.restyle(Style::new().green());
            }
            Tag::List(_) => self.lists += 1,
            Tag::FootnoteDefinition(label) => {
                let marker = format!("[^{label}]: ").dim();
                let rest = " ".repeat(marker.width());
                self.indent(marker, rest.into());
            }
            Tag::Table(alignments) => self.table = (alignments, Vec::new()),
            _ => {}
        }
    }

    /// Counting on from the first item would falsify years, ranks and countdowns, so each has its written number.
    fn start_item(&mut self, source: &str) {
        self.end_text();
        let number = String::from_iter(source.trim_start().chars().take_while(char::is_ascii_digit));
        let marker = if number.is_empty() { "• ".into() } else { number + ". " }.dim();
        let rest = " ".repeat(marker.width());
        self.indent(marker, rest.into());
    }

    fn end(&mut self, tag: TagEnd) {
        match tag {
            TagEnd::Emphasis | TagEnd::Strong | TagEnd::Strikethrough => drop(self.styles.pop()),
            TagEnd::Link | TagEnd::Image => {
                self.styles.pop();
                let (address, start) = self.links.pop().unwrap_or_default();
                if self.text.iter().skip(start).map(|span| &*span.content).collect::<String>() != address {
                    self.write(&format!(" ({address})"), Style::new().dim());
                }
            }
            TagEnd::Paragraph | TagEnd::HtmlBlock | TagEnd::Heading(_) => {
                self.styles.clear();
                let rows = wrap::words(&take(&mut self.text), self.width);
                self.end_block(rows);
            }
            TagEnd::CodeBlock => {
                self.styles.clear();
                let rows = wrap::exactly(&take(&mut self.text), self.width);
                self.end_block(rows);
                self.outdent();
            }
            TagEnd::BlockQuote(_) | TagEnd::FootnoteDefinition => self.outdent(),
            TagEnd::Item => {
                self.end_text();
                if self.margins.last().is_some_and(|margin| margin.first.is_some()) {
                    self.add(vec![Line::default()]);
                }
                self.outdent();
            }
            TagEnd::List(_) => {
                self.lists -= 1;
                self.has_gap |= self.lists == 0;
            }
            TagEnd::TableCell => self.table.1.last_mut().into_iter().for_each(|row| row.push(take(&mut self.text))),
            TagEnd::Table => {
                let (alignments, cells) = take(&mut self.table);
                self.end_block(table::render(&cells, &alignments, self.width));
            }
            _ => {}
        }
    }

    fn style(&self) -> Style {
        self.styles.last().copied().unwrap_or_default()
    }

    fn restyle(&mut self, style: Style) {
        self.styles.push(self.style().patch(style));
    }

    fn write(&mut self, text: &str, style: Style) {
        self.text.push(Span::styled(text.to_owned(), self.style().patch(style)));
    }

    fn indent(&mut self, first: Span<'static>, rest: Span<'static>) {
        self.add_gap();
        let has_room = self.width >= NARROWEST + rest.width();
        self.containers.push(has_room);
        if has_room {
            self.width -= rest.width();
            self.margins.push(Margin { first: Some(first), rest });
        }
    }

    fn outdent(&mut self) {
        if self.containers.pop() == Some(true) {
            self.width += self.margins.pop().map_or(0, |margin| margin.rest.width());
        }
    }

    fn end_text(&mut self) {
        let rows = wrap::words(&take(&mut self.text), self.width);
        self.add(rows);
    }

    fn end_block(&mut self, rows: Rows) {
        self.add(rows);
        self.has_gap = true;
    }

    fn add_gap(&mut self) {
        if take(&mut self.has_gap) {
            self.rows.push(self.margins.iter().map(|margin| margin.rest.clone()).collect());
        }
    }

    fn add(&mut self, rows: Rows) {
        for row in rows {
            self.add_gap();
            let margins = self.margins.iter_mut().map(|it| it.first.take().unwrap_or_else(|| it.rest.clone()));
            self.rows.push(margins.chain(row.spans).collect());
        }
    }
}
