//! What a table's changes are worked out from, and what comes of that.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::list::{ChangeList, Counts};
use super::records::Records;
use super::scope::Scope;
use super::sorter::Sorter;
use super::stored;
use super::walk::Walk;
use crate::check::{Checked, InputSet, Spot, Veto};
use crate::encode::identity;
use crate::intent::Keyed;
use crate::model::error::{Error, Result};
use crate::model::schema::{Column, Table, Type};
use crate::server::reader::TableReader;

/// What becomes of the records that have receipts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Replay {
    /// They are applied like the others.
    All,
    /// They are passed over.
    NewOnly,
    /// They are passed over, and it is noted where applying them would give another table.
    Both,
}

/// The reasons that many refused records may share.
pub(super) struct Reasons {
    pub(super) not_there: Arc<str>,
    pub(super) outside: Arc<str>,
    /// For each column, why a new row without it is refused.
    pub(super) required: Vec<Arc<str>>,
}

impl Reasons {
    fn new(table: &Table) -> Self {
        let required = |column: &Column| {
            let name = &column.name;
            let need = if column.is_sequence {
                "is the table's sequence column"
            } else {
                "is NOT NULL and has no default"
            };
            format!("would be a new row, and gives no value for column `{name}`, which {need}")
                .into()
        };

        Self {
            not_there: format!(
                "has a key that {} lacks, and --update-only adds no row",
                table.name
            )
            .into(),
            outside: "is a row for which the condition of --within is not true".into(),
            required: table.columns.iter().map(required).collect(),
        }
    }
}

pub(crate) struct Planner<'a> {
    pub(super) inputs: &'a InputSet<'a>,
    pub(super) checked: &'a Checked,
    pub(super) keyed: &'a Keyed,
    pub(super) key: &'a [usize],
    pub(super) records: &'a Records,
    pub(super) scope: Option<Scope<'a>>,
    pub(super) reasons: Reasons,
    /// The columns that any record gives, in ascending order.
    pub(super) supplied: Vec<usize>,
    /// The columns that the server wants in every update.
    pub(super) restated: Vec<usize>,
    /// The first fields of the order, as far as they are columns.
    pub(super) rank_columns: Vec<usize>,
    /// The columns of a stored row that are read, in ascending order.
    pub(super) read_columns: Vec<usize>,
    /// For each column of the table, its place among those.
    pub(super) read_places: Vec<Option<usize>>,
    pub(crate) replay: Replay,
    /// For each input, the position of its first record without a receipt.
    pub(crate) first_new: Vec<u64>,
    /// An input that may be an old piece of history with some corrections.
    pub(crate) corrected_input: Option<usize>,
    /// The observer is to hear of each row that differs.
    pub(crate) tells_differences: bool,
    /// The records that the server has just refused as new rows. If the table has the key of one
    /// now, another writer has come first, and the record is not at fault.
    pub(crate) refused_inserts: BTreeSet<Spot>,
    /// The columns from this one on are yet to be added, so every stored row has NULL there.
    pub(super) stored_width: usize,
}

/// What a walk has found, beside the rows to write.
#[derive(Default)]
pub(crate) struct Findings {
    pub(crate) counts: Counts,
    /// As `counts`, without the rows that are written only because they cannot be compared.
    pub(crate) sure: Counts,
    /// The last records of the first keys among those.
    pub(crate) first_differing: Vec<Spot>,
    pub(crate) first_inserted: Option<Spot>,
    /// For each input, whether the table has one of its rows just as it gives it.
    pub(crate) has_stored_row: Vec<bool>,
    /// The columns for which a row was written without being known to differ.
    pub(crate) not_compared: BTreeSet<usize>,
    /// The records that are refused for what the table or another record holds.
    pub(crate) refusals: Vec<Veto>,
    /// Those of the planner's `refused_inserts` whose keys the table has.
    pub(crate) overtaken: BTreeSet<Spot>,
    /// A row differs in the column of `copy --since`.
    pub(crate) differs_in_since: bool,
    /// For a sync, the stored rows that it could delete.
    pub(super) in_scope: u64,
    pub(crate) first_deleted: Vec<String>,
    /// The keys that would end otherwise if the records with receipts were applied too.
    pub(super) replayed_keys: u64,
    pub(super) first_replayed: Option<String>,
}

pub(crate) struct ChangePlan<'a> {
    pub(crate) list: ChangeList<'a>,
    pub(crate) findings: Findings,
}

impl<'a> Planner<'a> {
    /// Every record is applied, unless the caller sets `replay` and `first_new`.
    pub(crate) fn new(
        inputs: &'a InputSet<'a>,
        checked: &'a Checked,
        keyed: &'a Keyed,
        key: &'a [usize],
        records: &'a Records,
        restated: Vec<usize>,
    ) -> Result<Self> {
        let table = inputs.table();
        if let Some(column) = key
            .iter()
            .find(|column| !table.columns[**column].is_readable())
        {
            return Err(Error::usage(format!(
                "the key's column {} is of a type whose values cannot be compared; name another key with --key",
                table.column_list(&[*column])
            )));
        }

        let all = 0..table.columns.len();
        let is_supplied = |column: &usize| {
            checked
                .surveys
                .iter()
                .any(|survey| survey.supplied[*column])
        };
        let supplied: Vec<usize> = all.clone().filter(is_supplied).collect();

        let scope = keyed
            .within
            .as_deref()
            .map(|text| Scope::new(text, inputs))
            .transpose()?;
        let rank_columns = rank_columns(inputs);

        // A row that starts anew is compared in every column.
        let may_start_anew = keyed.whole_rows || (records.has_deletes && keyed.inserts);
        let scope_columns = scope.as_ref().map_or(&[][..], |scope| &scope.columns);
        let is_read = |index: &usize| {
            let is_named = [&supplied[..], key, scope_columns, &rank_columns, &restated]
                .iter()
                .any(|it| it.contains(index));
            let column = &table.columns[*index];
            column.is_readable() && (is_named || (may_start_anew && !column.generated))
        };
        let read_columns: Vec<usize> = all.clone().filter(is_read).collect();
        let read_places = all
            .map(|column| read_columns.binary_search(&column).ok())
            .collect();

        Ok(Self {
            inputs,
            checked,
            keyed,
            key,
            records,
            scope,
            reasons: Reasons::new(table),
            supplied,
            restated,
            rank_columns,
            read_columns,
            read_places,
            replay: Replay::All,
            first_new: vec![0; inputs.inputs.len()],
            corrected_input: None,
            tells_differences: false,
            refused_inserts: BTreeSet::new(),
            stored_width: table.columns.len(),
        })
    }

    /// Goes by a table that has only so many of its columns yet. Returns false if rows cannot be
    /// found without the others.
    pub(crate) fn read_only_first(&mut self, width: usize) -> bool {
        self.stored_width = width;
        self.read_columns.retain(|column| *column < width);
        self.read_places[width..].fill(None);

        let scope_columns = self.scope.iter().flat_map(|scope| &scope.columns);
        self.key.iter().chain(scope_columns).all(|it| *it < width)
    }

    pub(super) fn table(&self) -> &'a Table {
        self.inputs.table()
    }

    /// Whether the server prints documents, floats and lists with all that it keeps of them.
    pub(super) fn has_exact_reads(&self) -> bool {
        self.inputs.features.has_transactions
    }

    /// Whether a value of this column can be read and written back without any change.
    pub(super) fn reads_exactly(&self, column: &Column) -> bool {
        identity::is_plain(&column.ty)
            || matches!(
                column.ty,
                Type::Uuid
                    | Type::Float {
                        printed_digits: None,
                        ..
                    }
            )
    }

    /// Compares the records with the table, or with an empty one if there is no reader. The records
    /// of `vetoes` count as refused.
    pub(crate) fn plan(
        &self,
        reader: Option<&dyn TableReader>,
        vetoes: &[Veto],
    ) -> Result<ChangePlan<'a>> {
        let stored = match reader {
            Some(reader) => stored::read(self, reader)?,
            None => Sorter::default().seal()?,
        };

        let mut walk = Walk::new(self, vetoes);
        walk.run(self.records.sorted.cursor()?, stored.cursor()?)?;

        let mut findings = walk.outcomes.findings;
        findings
            .refusals
            .extend(self.records.without_key.iter().cloned());
        findings.first_differing.sort();
        Ok(ChangePlan {
            list: walk.outcomes.list.finish()?,
            findings,
        })
    }
}

fn rank_columns(inputs: &InputSet<'_>) -> Vec<usize> {
    let table = inputs.table();
    let tested = &inputs.encoder.mapper.tested;

    let column_of = |name: &str| {
        let renamed = inputs.encoder.mapper.new_name_of(name);
        let column = inputs
            .encoder
            .column_for(name)
            .or_else(|| inputs.encoder.column_for(renamed?))
            .filter(|column| column.is_readable())?;
        table.column_named(&column.folded_name)
    };
    tested.all[tested.of_order.clone()]
        .iter()
        .map_while(|name| column_of(&name.folded))
        .collect()
}
