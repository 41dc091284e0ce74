//! The usual style of CSV, through the `csv` crate.
//!
//! The crate does not report quoting, blank lines or broken quotes, and miscounts lines.
//! So the window keeps each record's raw bytes, and those are consulted.

use std::io::{self, Read};

use memchr::{memchr, memchr_iter};

use super::delimited::{Line, LineSink};
use super::split::{Cells, Cut, Style, TEXT_AFTER_QUOTE, TOO_MANY_FIELDS, UNCLOSED_QUOTE};
use super::window::{Window, line_end_len, line_ends};
use crate::error::Error;
use crate::record::{Halt, Kind, MAX_FIELDS, Span};

/// Hands the window's bytes to the crate without consuming them.
struct Feed<'a> {
    window: Window<'a>,
    style: &'a Style,
    /// How many of the window's unread bytes the crate has been given.
    served: usize,
    failure: Option<Error>,
}

impl Read for Feed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.served + 2 > self.window.rest().len() && !self.window.ended {
            if let Err(error) = self.grow() {
                self.failure = Some(error);
                return Err(io::ErrorKind::Other.into());
            }
        }
        let unserved = &self.window.rest()[self.served..];
        let mut count = unserved.len().min(buffer.len());
        // A CR waits for its LF, so that a record's raw bytes can include both.
        if count > 1 && unserved[count - 1] == b'\r' {
            count -= 1;
        }
        buffer[..count].copy_from_slice(&unserved[..count]);
        self.served += count;
        Ok(count)
    }
}

impl Feed<'_> {
    /// The crate would hold every field of an endless line, so a long record is looked at first.
    fn grow(&mut self) -> Result<bool, Error> {
        let rest = self.window.rest();
        let record = &rest[rest.iter().take_while(|byte| matches!(byte, b'\r' | b'\n')).count()..];
        match self.style.split(record, false, &mut Cells::default()) {
            Err(Cut::Broken(TOO_MANY_FIELDS)) => Err(self.window.fault(TOO_MANY_FIELDS)),
            _ => self.window.grow(),
        }
    }

    fn consume(&mut self, count: usize, lines: u64) {
        self.window.consume_lines(count, lines);
        self.served -= count;
    }
}

/// The delimiter and quote, if the crate can read this style from this window.
pub(super) fn suits(style: &Style, window: &Window<'_>) -> Option<(u8, u8)> {
    let plain = style.line_end.is_none() && style.escape.is_none() && !style.trim && !style.spaced;
    // The crate would drop a second byte order mark.
    let ordinary = !window.rest().starts_with("\u{feff}".as_bytes());
    match (&style.delimiter[..], style.quote) {
        (&[delimiter], Some(quote)) if plain && ordinary && line_end_len(&[delimiter]) == 0 => {
            Some((delimiter, quote))
        }
        _ => None,
    }
}

pub(super) fn scan<'a>(
    window: Window<'a>,
    style: &'a Style,
    (delimiter, quote): (u8, u8),
    sink: &mut LineSink<'_>,
) -> Result<(), Halt> {
    let mut reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter)
        .quote(quote)
        .buffer_capacity(32 << 10)
        .from_reader(Feed { window, style, served: 0, failure: None });
    let mut record = csv::ByteRecord::new();
    let mut spans = Vec::new();
    let mut consumed = 0_u64;
    loop {
        let more = reader.read_byte_record(&mut record);
        let mut len = usize::try_from(reader.position().byte() - consumed).unwrap_or(usize::MAX);
        let feed = reader.get_mut();
        let more =
            more.map_err(|cause| feed.failure.take().unwrap_or_else(|| feed.window.fault(cause)))?;
        while let blank @ 1.. = line_end_len(&feed.window.rest()[..len]) {
            let raw = &feed.window.rest()[..blank];
            sink(Line {
                bytes: b"",
                spans: &[Span::new(0, Kind::Plain)],
                raw,
                number: feed.window.line,
            })?;
            feed.consume(blank, 1);
            len -= blank;
            consumed += blank as u64;
        }
        if !more {
            return Ok(());
        }
        let rest = feed.window.rest();
        len += usize::from(rest[len - 1..].starts_with(b"\r\n"));
        let raw = &rest[..len];
        if record.len() > MAX_FIELDS {
            return Err(feed.window.fault(TOO_MANY_FIELDS).into());
        }
        spans.clear();
        let lines = if memchr(quote, raw).is_some() {
            mark_quoted(&record, raw, (delimiter, quote), &mut spans)
                .map_err(|fault| feed.window.fault(fault))?;
            line_ends(raw)
        } else {
            let end = |index| record.range(index).map_or(0, |field| field.end);
            spans.extend((0..record.len()).map(|index| Span::new(end(index), Kind::Plain)));
            1
        };
        sink(Line { bytes: record.as_slice(), spans: &spans, raw, number: feed.window.line })?;
        feed.consume(len, lines);
        consumed += len as u64;
    }
}

/// Walks the raw bytes beside the crate's fields, to see which were quoted, and how well.
fn mark_quoted(
    record: &csv::ByteRecord,
    mut raw: &[u8],
    (delimiter, quote): (u8, u8),
    spans: &mut Vec<Span>,
) -> Result<(), &'static str> {
    let mut end = 0;
    for field in record {
        let (mut len, mut kind) = (field.len(), Kind::Plain);
        if raw.first() == Some(&quote) {
            let mut quotes = memchr_iter(quote, &raw[1..]).map(|at| at + 1);
            len = loop {
                match quotes.next().ok_or(UNCLOSED_QUOTE)? {
                    at if raw.get(at + 1) == Some(&quote) => quotes.next(),
                    at => break at + 1,
                };
            };
            if raw.get(len).is_some_and(|next| *next != delimiter && line_end_len(&[*next]) == 0) {
                return Err(TEXT_AFTER_QUOTE);
            }
            kind = Kind::Quoted;
        }
        end += field.len();
        spans.push(Span::new(end, kind));
        raw = raw.get(len + 1..).unwrap_or_default();
    }
    Ok(())
}
