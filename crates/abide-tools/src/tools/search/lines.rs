//! Searching one file, a piece at a time.

use std::{
    collections::VecDeque,
    io::{self, ErrorKind},
    ops::Range,
    path::Path,
};

use memchr::{memchr, memchr_iter, memrchr, memrchr_iter};

use super::{files::Files, pattern::Pattern, report::Report};
use crate::text::{BOM, NotText};

const PIECE_BYTES: usize = 256 << 10;

/// A line must be held whole to be matched.
const MAX_LINE_BYTES: usize = 16 << 20;

/// How much of a line is shown.
const SHOWN_BYTES: usize = 400;

/// Gives the secret that a cut of a line would split. It is shown whole, so that it can be masked.
type SecretAround<'a> = &'a (dyn Fn(&[u8], usize) -> Range<usize> + Sync);

pub(super) struct Scan<'a> {
    pattern: &'a Pattern,
    context: usize,
    secret_around: SecretAround<'a>,
    name: &'a str,
    report: &'a mut Report,
    number: u64,
    last_shown: Option<u64>,
    /// The lines that would precede a match here.
    before: VecDeque<Vec<u8>>,
    /// How many lines are still owed to the last match.
    after: usize,
    has_other_encoding: bool,
}

impl<'a> Scan<'a> {
    pub(super) fn new(
        pattern: &'a Pattern,
        context: usize,
        secret_around: SecretAround<'a>,
        name: &'a str,
        report: &'a mut Report,
    ) -> Self {
        Self {
            pattern,
            context,
            secret_around,
            name,
            report,
            number: 0,
            last_shown: None,
            before: VecDeque::new(),
            after: 0,
            has_other_encoding: false,
        }
    }

    pub(super) async fn run(mut self, files: &dyn Files, path: &Path) -> io::Result<()> {
        let mut offset = 0;
        let mut unfinished = Vec::new();
        while !self.report.is_over() {
            let piece = files.read(path, offset, PIECE_BYTES).await?;
            match (offset == 0).then(|| NotText::of(&piece)).flatten() {
                Some(what @ NotText::Utf16) => return Err(what.into()),
                Some(_) => {
                    self.report.binary += 1;
                    break;
                }
                None => {}
            }
            let mut start = if offset == 0 && piece.starts_with(BOM) { BOM.len() } else { 0 };
            if let Some(end) = memchr(b'\n', &piece).filter(|_| !unfinished.is_empty()) {
                unfinished.extend_from_slice(&piece[start..end]);
                self.line(&std::mem::take(&mut unfinished));
                start = end + 1;
            }
            if let Some(last) = memrchr(b'\n', &piece).filter(|last| *last >= start) {
                self.lines(&piece[start..=last]);
                start = last + 1;
            }
            unfinished.extend_from_slice(&piece[start..]);
            if piece.len() < PIECE_BYTES {
                if !unfinished.is_empty() {
                    self.line(&unfinished);
                }
                break;
            }
            if unfinished.len() > MAX_LINE_BYTES {
                let why = format!("line {} is over {} MiB long", self.number + 1, MAX_LINE_BYTES >> 20);
                return Err(io::Error::new(ErrorKind::InvalidData, why));
            }
            offset += piece.len() as u64;
        }
        Ok(())
    }

    /// Whole lines, each with its end. Most hold no match, and are passed over together.
    fn lines(&mut self, text: &[u8]) {
        let mut start = 0;
        if self.after == 0
            && self.pattern.is_surely_not_in(text)
            && let Some(last_skipped) = memrchr_iter(b'\n', text).nth(self.context)
        {
            start = last_skipped + 1;
            self.number += memchr_iter(b'\n', &text[..start]).count() as u64;
            self.before.clear();
        }
        let rest = &text[start..];
        let mut start = 0;
        for end in memchr_iter(b'\n', rest) {
            self.line(&rest[start..end]);
            start = end + 1;
        }
    }

    fn line(&mut self, line: &[u8]) {
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        self.number += 1;
        let mended = self.mend(line);
        let line = mended.as_ref().map_or(line, String::as_bytes);
        if let Some(found) = self.pattern.in_line.find(line) {
            if self.report.admit() {
                for (number, earlier) in
                    (self.number - self.before.len() as u64..).zip(std::mem::take(&mut self.before))
                {
                    self.show(number, '-', &earlier, 0);
                }
                self.show(self.number, ':', line, found.start());
                self.after = self.context;
            }
        } else if self.after > 0 {
            self.after -= 1;
            self.show(self.number, '-', line, 0);
        } else if self.context > 0 {
            if self.before.len() == self.context {
                self.before.pop_front();
            }
            self.before.push_back(line[..line.len().min(self.cut(line, SHOWN_BYTES).end + 1)].to_vec());
        }
    }

    /// A line that is not UTF-8, as `read` shows it. Not even `.` would match its bytes.
    fn mend(&mut self, line: &[u8]) -> Option<String> {
        if line.is_ascii() || str::from_utf8(line).is_ok() {
            return None;
        }
        if !std::mem::replace(&mut self.has_other_encoding, true) && !self.pattern.in_line.as_str().is_ascii() {
            self.report.fault(self.name, io::Error::from(NotText::OtherEncoding { line: self.number as usize }));
        }
        Some(String::from_utf8_lossy(line).into_owned())
    }

    /// Where a line can be cut near `at`: between characters, and at either end of a secret.
    fn cut(&self, line: &[u8], at: usize) -> Range<usize> {
        if at >= line.len() {
            return line.len()..line.len();
        }
        let is_boundary = |at: &usize| line[*at] & 0xc0 != 0x80;
        (self.secret_around)(line, (at.saturating_sub(3)..=at).rfind(is_boundary).unwrap_or(at))
    }

    /// Of a long line, this shows the part around `focus`.
    fn show(&mut self, number: u64, mark: char, line: &[u8], focus: usize) {
        if self.context > 0 && self.last_shown != Some(number - 1) && !self.report.is_empty() {
            self.report.push("--");
        }
        self.last_shown = Some(number);
        let before =
            if line.len() > SHOWN_BYTES { self.cut(line, focus.saturating_sub(SHOWN_BYTES / 4)) } else { 0..0 };
        let start = before.start;
        let end = self.cut(line, before.end + SHOWN_BYTES).end;
        let open = if start > 0 { "…" } else { "" };
        let close = if end < line.len() { "…" } else { "" };
        let text = String::from_utf8_lossy(&line[start..end]);
        let text = format!("{open}{text}{close}");
        self.report.push(&format!("{}{mark}{number}{mark}{text}", self.name));
        if mark == ':' {
            self.report.keep(self.name, number, &text);
        }
    }
}
