//! Infers a table from the whole of an input.

mod draft;
mod profile;

use std::collections::HashMap;

pub(crate) use self::draft::{Draft, DraftColumn, Inferred, Numbers};
use self::profile::{Context, Profile};
use crate::error::{Error, Result, shown};
use crate::mapping::columns::ColumnList;
use crate::options::Options;
use crate::progress::{Event, Hooks};
use crate::record::{Kind, MAX_FIELDS, Record};
use crate::schema::fold;
use crate::source::{Input, Names, Opener};
use crate::value::date_format::DateFormat;

/// The columns of some inputs, in order of appearance.
pub(crate) struct Profiles<'a> {
    options: &'a Options,
    date_formats: Vec<DateFormat>,
    columns: Vec<Profile>,
    by_name: HashMap<String, usize>,
    /// Some input has no names of its own, so the table must keep its order.
    by_position: bool,
}

impl<'a> Profiles<'a> {
    pub(crate) fn read(
        inputs: &[Input],
        options: &'a Options,
        has_zone: bool,
        hooks: &Hooks,
    ) -> Result<Self> {
        let list = ColumnList::parse(options.columns.as_deref())?;
        if list.computes() {
            return Err(Error::usage(
                "the type of a computed column cannot be inferred; create the table first, starting from `rowferry ddl`",
            ));
        }
        let (opener, date_formats) =
            (Opener::new(options)?, DateFormat::parse_all(&options.date_formats)?);
        let mut profiles = Self {
            options,
            date_formats,
            columns: Vec::new(),
            by_name: HashMap::new(),
            by_position: false,
        };
        let (mut rows, total_bytes) = (0_u64, inputs.iter().map(Input::size).sum());
        let mut first_fault = None;
        for input in inputs {
            let source = opener.open(input, None)?;
            let layout = &source.layout;
            let kinds: Vec<_> = layout.query_columns.iter().map(|column| column.kind).collect();
            let context = Context {
                options,
                semicolons: layout.semicolons,
                is_typed: layout.is_typed,
                has_zone,
                kinds: &kinds,
            };
            let names = match &layout.names {
                Names::Header(names) | Names::Own(names) if list.names.is_empty() => names.clone(),
                Names::Header(names) | Names::Own(names)
                    if list
                        .names
                        .iter()
                        .all(|name| names.iter().any(|given| fold(given) == fold(name))) =>
                {
                    names
                        .iter()
                        .map(|given| {
                            if list.names.iter().any(|name| fold(given) == fold(name)) {
                                given.clone()
                            } else {
                                String::new()
                            }
                        })
                        .collect()
                }
                _ => list.names.clone(),
            };
            let mut slots =
                profiles.slots(&names).map_err(|reason| input.fault(layout.line, reason))?;
            source.scan(&mut |record| {
                rows += 1;
                if rows.is_multiple_of(1024) {
                    hooks.proceed()?;
                    hooks.tell(Event::Checking {
                        rows,
                        bytes: opener.bytes_read.load(std::sync::atomic::Ordering::Relaxed),
                        total_bytes,
                    });
                }
                if let Some(fault) = record.fault {
                    first_fault.get_or_insert_with(|| input.fault(record.line, fault));
                } else if slots.is_empty() && !record.keyed {
                    let names: Vec<String> =
                        (1..=record.len()).map(|number| format!("c{number}")).collect();
                    slots = profiles
                        .slots(&names)
                        .map_err(|reason| input.fault(record.line, reason))?;
                    profiles.by_position = true;
                }
                Ok(profiles
                    .add(record, &slots, context)
                    .map_err(|reason| input.fault(record.line, reason))?)
            })?;
            profiles.columns.iter_mut().for_each(|column| column.end_input(options));
        }
        let may_reject = options.max_rejects.is_some() || options.max_reject_ratio.is_some();
        match first_fault {
            Some(fault) if !may_reject => Err(fault),
            _ if profiles.columns.is_empty() => Err(Error::input(
                inputs.first().map_or(String::new(), Input::to_string),
                "has no columns to make a table of",
            )),
            _ => Ok(profiles),
        }
    }

    fn column(&mut self, name: &str) -> Result<usize, String> {
        let folded = fold(name);
        if let Some(index) = self.by_name.get(&folded) {
            return Ok(*index);
        }
        if self.columns.len() == MAX_FIELDS {
            return Err("brings the columns past the limit of 4096".into());
        }
        if folded.is_empty()
            || name.trim().chars().count() > 64
            || name.chars().any(|c| c == '`' || c.is_control() || c > '\u{ffff}')
        {
            return Err(format!(
                "{} cannot be a column's name; give others with --columns",
                shown(name)
            ));
        }
        self.columns.push(Profile::new(
            name,
            DateFormat::for_column(&self.date_formats, &folded),
            self.options,
        ));
        self.by_name.insert(folded, self.columns.len() - 1);
        Ok(self.columns.len() - 1)
    }

    /// The column of each field. One without a name has none.
    fn slots(&mut self, names: &[String]) -> Result<Vec<Option<usize>>, String> {
        let mut slots = Vec::new();
        for name in names {
            let slot = (!name.trim().is_empty()).then(|| self.column(name)).transpose()?;
            if slot.is_some() && slots.contains(&slot) {
                return Err(format!(
                    "two fields are named {}; give other names with --columns",
                    shown(name)
                ));
            }
            slots.push(slot);
        }
        Ok(slots)
    }

    fn add(
        &mut self,
        record: &Record<'_>,
        slots: &[Option<usize>],
        context: Context<'_>,
    ) -> Result<(), String> {
        if record.keyed {
            for at in (0..record.len()).step_by(2) {
                let key = record.field(at).text;
                // With `--columns`, only the keys that it names become columns.
                let column = if slots.is_empty() {
                    Some(self.column(key)?)
                } else {
                    self.by_name.get(&fold(key)).copied()
                };
                column
                    .into_iter()
                    .for_each(|column| self.columns[column].add(record.field(at + 1), context));
            }
        } else if record.len() == slots.len() {
            for (at, mut field) in record.fields().enumerate() {
                if let (Kind::Quoted, Some(Some(kind))) = (field.kind, context.kinds.get(at)) {
                    field.kind = *kind;
                }
                slots[at].into_iter().for_each(|column| self.columns[column].add(field, context));
            }
        }
        Ok(())
    }
}
