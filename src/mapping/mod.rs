//! Which field goes to which column.
//!
//! A [`Mapper`] holds the options for one table. It makes a [`Mapping`] for each input, which has a
//! slot for each field that the input can give, and an [`Origin`] for each column.

mod arithmetic;
mod binding;
pub(crate) mod columns;
mod condition;
pub(crate) mod filter;
mod formula;
mod header;
mod keys;
mod like;
mod marks;
pub(crate) mod naming;
mod origins;
mod slots;
mod tested;

use std::collections::HashSet;

pub(crate) use self::binding::Mapping;
use self::columns::ColumnList;
use self::filter::Filter;
use self::formula::Formula;
use self::naming::Finder;
pub(crate) use self::origins::{Origin, Part, Tested};
pub(crate) use self::tested::Purpose;
use self::tested::TestedNames;
use crate::model::error::{Error, Result, shown, suggestion};
use crate::model::options::Options;
use crate::model::schema::{Table, Type, fold};
use crate::model::syntax::Syntax;

/// The mapping options, checked against the table.
pub(crate) struct Mapper {
    list: ColumnList,
    /// The same list as MySQL's rules cut it, if they can. A label's shape is a stored format, and
    /// spells the formulas in this way on every server.
    list_in_labels: Option<ColumnList>,
    pub(crate) filter: Option<Filter>,
    pub(crate) delete_when: Option<Filter>,
    pub(crate) tested: TestedNames,
    /// Records are changes by key, so only a new key needs the required columns.
    is_by_key: bool,
    /// Every change gives each column that has an origin, also where its record lacks the field.
    pub(crate) fixed_columns: bool,
    /// A delete has all its fields too, as in a job of Stream Load.
    pub(crate) has_whole_deletes: bool,
    /// A record that the filter leaves out has its row deleted.
    syncs: bool,
    ignore_unknown: bool,
    /// The column that holds each row's file, which no field may fill.
    pub(crate) file_column: Option<usize>,
    /// The folded names of fields that go by position.
    pub(crate) positions: Vec<String>,
    /// Knows the names that another spelling may find. With `--exact-names` there are none.
    pub(crate) finder: Finder,
}

impl Mapper {
    pub(crate) fn new(options: &Options, table: &Table, syntax: Syntax) -> Result<Self> {
        let list = column_list(options, table, syntax)?;
        let list_in_labels = column_list(options, table, Syntax::Backslashes).ok();

        let file_name = options.file_column.as_deref().map(fold);
        let file_column = match &file_name {
            Some(name) => Some(file_column(name, table)?),
            None => None,
        };

        let positions = positions(&list, table, file_name.as_deref());
        let condition = |option, text: &Option<String>| {
            let parse = |text| Filter::parse(option, text, table, syntax);
            text.as_deref().map(parse).transpose()
        };
        let filter = condition("--where", &options.filter)?;
        let delete_when = condition("--delete-when", &options.delete_when)?;
        let tested = TestedNames::new(filter.as_ref(), delete_when.as_ref(), options, table)?;

        let finder = if options.exact_names {
            Finder::default()
        } else if list.names_fields() {
            Finder::new(&positions)
        } else {
            let writable = table.columns.iter().filter(|column| !column.generated);
            Finder::new(writable.map(|column| &column.folded_name))
        };

        let mapper = Self {
            list,
            list_in_labels,
            filter,
            delete_when,
            tested,
            is_by_key: options.is_by_key(),
            fixed_columns: options.fixed_columns,
            has_whole_deletes: options.whole_rows || options.fixed_columns,
            syncs: options.sync,
            ignore_unknown: options.ignore_unknown,
            file_column,
            positions,
            finder,
        };
        mapper.check_names(table)?;
        Ok(mapper)
    }

    /// Fails if the list names something twice, names a delete flag, or computes what cannot be written.
    fn check_names(&self, table: &Table) -> Result<()> {
        let Self {
            list, positions, ..
        } = self;
        if let Some(name) = repeated(positions).or(repeated(list.computed_columns())) {
            return Err(Error::usage(format!("--columns names `{name}` twice")));
        }

        let named = positions.iter().chain(list.computed_columns());
        for name in named.map(String::as_str).chain(list.fields()) {
            self.refuse_delete_flag(name, table).map_err(Error::usage)?;
        }

        for name in list.computed_columns() {
            if writable_column(name, table).is_none() {
                let what = unwritable_column(name, table);
                return Err(Error::usage(format!("--columns computes {what}")));
            }
        }
        Ok(())
    }

    pub(crate) fn has_expressions(&self) -> bool {
        self.list
            .formulas()
            .any(|formula| matches!(formula, Formula::Expression(_)))
    }

    pub(crate) fn renames(&self, column: &str) -> bool {
        self.list.renames().any(|rename| rename.column == column)
    }

    /// The condition that reads this tested name, if it decides which rows go, and the name's index
    /// in that condition.
    pub(crate) fn deleting_condition(&self, name: usize) -> Option<(&Filter, usize)> {
        match self.tested.all[name].purpose {
            Purpose::DeleteWhen => Some((
                self.delete_when.as_ref()?,
                name - self.tested.of_deletes.start,
            )),
            Purpose::Where if self.syncs => Some((self.filter.as_ref()?, name)),
            _ => None,
        }
    }

    /// The column that `--columns` renames this field to.
    pub(crate) fn new_name_of(&self, field: &str) -> Option<&str> {
        let rename = self.list.renames().find(|rename| rename.field == field)?;
        Some(rename.column)
    }

    /// Whether `--columns` gives this column another value than that of its own field.
    pub(crate) fn computes(&self, column: &str) -> bool {
        self.list.formula_of(column).is_some()
    }

    fn tested_names(&self) -> impl Iterator<Item = &String> {
        self.tested.all.iter().map(|name| &name.folded)
    }

    /// Whether a field of this folded name has a use.
    pub(crate) fn uses(&self, name: &str, table: &Table) -> bool {
        writable_column(name, table).is_some()
            || self.positions.iter().any(|known| known == name)
            || self.reads(name)
    }

    /// Whether a formula or a condition reads a field of this folded name.
    pub(crate) fn reads(&self, name: &str) -> bool {
        self.tested_names().any(|known| known == name) || self.list.reads(name)
    }

    /// The message for a field that has no use.
    fn unknown_field(&self, name: &str, table: &Table) -> String {
        if self.is_by_key && marks::looks_like_mark(name) {
            return marks::unheeded(name);
        }

        let what = if self.list.names_fields() {
            format!("{}, which is not in --columns", shown(name))
        } else {
            unwritable_column(name, table)
        };
        format!(
            "there is a field {what}; correct the name, or pass --ignore-unknown to leave it out, or --add-columns to give it a column"
        )
    }
}

fn column_list(options: &Options, table: &Table, syntax: Syntax) -> Result<ColumnList> {
    let mut list = ColumnList::parse(options.columns.as_deref(), syntax)?;
    list.inline(|name| table.column_named(name).is_none());
    Ok(list)
}

/// The folded names of the fields in an input that does not name them.
fn positions(list: &ColumnList, table: &Table, file_column: Option<&str>) -> Vec<String> {
    if list.names_fields() {
        return list.names.iter().map(|name| fold(name)).collect();
    }

    // A computed column still has a field if a formula reads that, as in `price = price * 100`.
    let has_field = |name: &str| list.formula_of(name).is_none() || list.reads(name);
    table
        .positional_columns()
        .map(|column| column.folded_name.clone())
        .filter(|name| Some(name.as_str()) != file_column && has_field(name))
        .collect()
}

/// The first name that comes a second time. Empty names do not count.
fn repeated<'a>(names: impl IntoIterator<Item = &'a String>) -> Option<&'a String> {
    let mut seen = HashSet::new();
    names
        .into_iter()
        .find(|name| !name.is_empty() && !seen.insert(*name))
}

fn file_column(name: &str, table: &Table) -> Result<usize> {
    let Some(index) = writable_column(name, table) else {
        let what = unwritable_column(name, table);
        return Err(Error::usage(format!("--file-column names {what}")));
    };

    if !matches!(table.columns[index].ty, Type::Text(_)) {
        return Err(Error::usage(format!(
            "--file-column needs a text column, which `{name}` is not"
        )));
    }
    Ok(index)
}

fn writable_column(folded_name: &str, table: &Table) -> Option<usize> {
    let index = table.column_named(folded_name)?;
    (!table.columns[index].generated).then_some(index)
}

/// The end of a message: a name, and why no column of that name can be written.
fn unwritable_column(name: &str, table: &Table) -> String {
    if table.column_named(name).is_some() {
        return format!("{}, which the server generates", shown(name));
    }

    let columns = table.columns.iter().map(|column| column.name.as_str());
    let nearest = suggestion(name, columns);
    format!(
        "{}, which is not a column of {}{nearest}",
        shown(name),
        table.name
    )
}
