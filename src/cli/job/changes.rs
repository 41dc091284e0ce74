//! Stream Load's ways to delete, to order and to update in part, as the options of a load by key.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use rowferry::{Dialect, Error, Format, Loader, OnDuplicate, Options, TableName};

use super::columns::{Columns, is_same_name, quoted};
use super::keys::Keys;
use crate::cli::values;

const STARROCKS_FLAG: &str = "__op";
const DORIS_FLAG: &str = "__DORIS_DELETE_SIGN__";
/// The hidden column of a Doris table that has a `sequence_type`.
const DORIS_SEQUENCE: &str = "__DORIS_SEQUENCE_COL__";
const SEQUENCE_KEY: &str = "function_column.sequence_col";
/// The condition under which every record is a delete.
const ALWAYS: &str = "true";

/// What a job's keys say of changes.
pub(in crate::cli) struct Changes {
    /// The condition that `merge_type` and `delete` give.
    deletes: Option<String>,
    hidden_columns: Vec<String>,
    sequence_field: Option<String>,
    merge_condition: Option<String>,
    update: Update,
    /// A key that the table lacks fails a partial update.
    forbids_new_keys: bool,
}

/// What a record does to the stored row of its key.
#[derive(Clone, Copy, PartialEq)]
enum Update {
    WholeRow,
    /// It sets the columns that `columns` names, even those that it lacks.
    Fixed,
    /// It sets the columns that it has.
    Flexible,
}

/// The table that a job loads.
struct Target {
    dialect: Dialect,
    columns: Vec<String>,
}

impl Target {
    fn has(&self, name: &str) -> bool {
        self.columns.iter().any(|own| is_same_name(own, name))
    }
}

impl Changes {
    pub(super) fn parse(keys: &mut Keys, options: &Options) -> Result<Self, String> {
        let of_doris = doris_update(keys, options)?;
        if of_doris == Update::Fixed && options.columns.is_none() {
            return Err(
                "a partial update needs `columns`, as in Doris; to change only what each JSON record has, \
                 set `unique_key_update_mode` to UPDATE_FLEXIBLE_COLUMNS"
                    .into(),
            );
        }

        let forbids_new_keys = forbids_new_keys(keys, of_doris, options)?;
        let is_partial = keys.take_switch("partial_update")?;
        let hidden_columns = keys.take_text("hidden_columns").unwrap_or_default();

        let update = match of_doris {
            Update::WholeRow if is_partial => Update::Fixed,
            update => update,
        };
        Ok(Self {
            deletes: condition_of_merge_type(keys)?,
            hidden_columns: values::names(hidden_columns.split(',')),
            sequence_field: keys.take_text(SEQUENCE_KEY),
            merge_condition: keys.take_text("merge_condition"),
            update,
            forbids_new_keys,
        })
    }

    /// Adds these changes to the job's other options. A job without any keeps its options.
    pub(in crate::cli) fn ask_for(
        &self,
        options: &mut Options,
        loader: &Loader,
        table: &TableName,
        file: &Path,
    ) -> Result<(), Error> {
        let columns = Columns::parse(options.columns.as_deref());
        let dialect = loader.dialect();
        let flag_keys = self.flag_keys(options, dialect, file);

        let has_flag =
            !flag_keys.is_empty() || columns.has(STARROCKS_FLAG) || columns.has(DORIS_FLAG);
        if !has_flag && self.is_plain() {
            return Ok(());
        }

        let translation = Translation {
            changes: self,
            target: Target {
                dialect,
                columns: loader.columns(table.clone())?,
            },
            columns,
            flag_keys,
        };
        if translation.target.columns.is_empty() {
            // The load itself says what is wrong with the table.
            return Ok(());
        }
        translation.write_to(options).map_err(Error::Usage)
    }

    /// The flags that JSON records may have although no key of the job names them.
    fn flag_keys(&self, options: &Options, dialect: Dialect, file: &Path) -> Vec<&'static str> {
        let mut flags = Vec::new();

        let reads_keys = options.format == Some(Format::Json) && options.json_paths.is_empty();
        if reads_keys && dialect != Dialect::Doris && has_key(file, STARROCKS_FLAG) == Some(true) {
            flags.push(STARROCKS_FLAG);
        }
        if self.update == Update::Flexible && has_key(file, DORIS_FLAG) != Some(false) {
            flags.push(DORIS_FLAG);
        }
        flags
    }

    fn is_plain(&self) -> bool {
        self.deletes.is_none()
            && self.hidden_columns.is_empty()
            && self.sequence_field.is_none()
            && self.merge_condition.is_none()
            && self.update == Update::WholeRow
    }
}

/// A key's value in upper case, since Doris takes its words in any.
fn take_word(keys: &mut Keys, key: &str) -> Option<String> {
    Some(keys.take_text(key)?.to_uppercase())
}

fn condition_of_merge_type(keys: &mut Keys) -> Result<Option<String>, String> {
    let condition = keys.take_text("delete");
    match (take_word(keys, "merge_type").as_deref(), condition) {
        (None | Some("APPEND"), None) => Ok(None),
        (Some("DELETE"), None) => Ok(Some(ALWAYS.into())),
        (Some("MERGE"), Some(condition)) => Ok(Some(condition)),
        (Some("MERGE"), None) => Err("`merge_type` MERGE needs a condition in `delete`".into()),
        (None | Some("APPEND" | "DELETE"), Some(_)) => {
            Err("`delete` needs the `merge_type` MERGE".into())
        }
        (Some(_), _) => Err("`merge_type` is APPEND, DELETE or MERGE".into()),
    }
}

/// Doris heeds `partial_columns` only where the newer key is missing.
fn doris_update(keys: &mut Keys, options: &Options) -> Result<Update, String> {
    let is_partial = keys.take_switch("partial_columns")?;
    let goes_by_keys = options.format == Some(Format::Json)
        && options.json_paths.is_empty()
        && options.columns.is_none();

    match take_word(keys, "unique_key_update_mode").as_deref() {
        None if is_partial => Ok(Update::Fixed),
        None | Some("UPSERT") => Ok(Update::WholeRow),
        Some("UPDATE_FIXED_COLUMNS") => Ok(Update::Fixed),
        Some("UPDATE_FLEXIBLE_COLUMNS") if goes_by_keys => Ok(Update::Flexible),
        Some("UPDATE_FLEXIBLE_COLUMNS") => {
            Err("UPDATE_FLEXIBLE_COLUMNS needs JSON, without `columns` and `jsonpaths`".into())
        }
        Some(_) => Err(
            "`unique_key_update_mode` is UPSERT, UPDATE_FIXED_COLUMNS or UPDATE_FLEXIBLE_COLUMNS"
                .into(),
        ),
    }
}

/// In strict mode, a Doris without `partial_update_new_key_behavior` filters the records with new
/// keys, and a later one inserts them. So such a job goes on only where the two would agree.
fn forbids_new_keys(keys: &mut Keys, of_doris: Update, options: &Options) -> Result<bool, String> {
    let is_ambiguous = keys.take_switch("strict_mode")? && of_doris != Update::WholeRow;
    let may_filter = options.max_reject_ratio.is_some_and(|ratio| ratio > 0.0);

    match take_word(keys, "partial_update_new_key_behavior").as_deref() {
        None if is_ambiguous && may_filter => Err(
            "with `strict_mode` and `max_filter_ratio`, some versions of Doris leave out the new keys of a partial update, and others insert them; \
             set `partial_update_new_key_behavior` to APPEND or ERROR"
                .into(),
        ),
        None => Ok(is_ambiguous),
        Some("APPEND") => Ok(false),
        Some("ERROR") => Ok(true),
        Some(_) => Err("`partial_update_new_key_behavior` is APPEND or ERROR".into()),
    }
}

/// Whether a file of JSON has this key anywhere. `None` if its own bytes do not show that, as for
/// a compressed one. The load itself refuses a flag that nothing reads.
fn has_key(path: &Path, key: &str) -> Option<bool> {
    const CHUNK_BYTES: u64 = 1 << 20;

    // A pipe can be read only once.
    if !path.is_file() {
        return None;
    }
    let mut file = File::open(path).ok()?;
    let needle = format!("\"{key}\"");

    let mut bytes = Vec::new();
    while (&mut file).take(CHUNK_BYTES).read_to_end(&mut bytes).ok()? > 0 {
        // Plain JSON never has a NUL.
        if memchr::memchr(0, &bytes).is_some() {
            return None;
        }
        if memchr::memmem::find(&bytes, needle.as_bytes()).is_some() {
            return Some(true);
        }
        bytes.drain(..bytes.len().saturating_sub(needle.len()));
    }
    Some(false)
}

/// A job's changes on their way into options, for one table.
struct Translation<'a> {
    changes: &'a Changes,
    target: Target,
    columns: Columns,
    flag_keys: Vec<&'static str>,
}

impl Translation<'_> {
    fn write_to(mut self, options: &mut Options) -> Result<(), String> {
        let changes = self.changes;

        // With no list of fields there is one for every column, so nothing is left out.
        let update = match changes.update {
            Update::Fixed if !self.columns.names_fields() => Update::WholeRow,
            update => update,
        };

        self.name_hidden_fields()?;
        options.delete_when = self.take_deletes()?;
        options.order_by.extend(self.take_order()?);
        options.columns = self.columns.text();

        if changes.merge_condition.is_some() && options.delete_when.is_some() {
            return Err("`merge_condition` does not go with deletes, as in StarRocks".into());
        }

        let is_by_key = changes.update != Update::WholeRow
            || options.delete_when.is_some()
            || !options.order_by.is_empty();
        if is_by_key {
            options.on_duplicate = OnDuplicate::Update;
            options.whole_rows = update == Update::WholeRow;
            options.fixed_columns = update == Update::Fixed;
        }

        // No ratio excuses a new key in Doris, and here one cannot be told from another refused row.
        options.update_only = update != Update::WholeRow && changes.forbids_new_keys;
        if options.update_only {
            options.max_reject_ratio = None;
        }
        Ok(())
    }

    /// The fields of `hidden_columns` follow the table's own, unless `columns` names the fields.
    fn name_hidden_fields(&mut self) -> Result<(), String> {
        let hidden = &self.changes.hidden_columns;
        if hidden.is_empty() || self.columns.names_fields() {
            return Ok(());
        }
        if !self.columns.is_empty() {
            return Err("name every field in `columns`, those of `hidden_columns` too".into());
        }

        let is_visible = |name: &&String| !is_same_name(name, DORIS_SEQUENCE);
        for name in self.target.columns.iter().filter(is_visible).chain(hidden) {
            self.columns.push(name, None);
        }
        Ok(())
    }

    /// The condition for a delete, from whichever spelling the job has.
    fn take_deletes(&mut self) -> Result<Option<String>, String> {
        let mut conditions = Vec::from_iter(self.changes.deletes.clone());
        for flag in [DORIS_FLAG, STARROCKS_FLAG] {
            conditions.extend(self.take_flag(flag)?);
        }

        if conditions.len() > 1 {
            return Err(format!(
                "the job says in two ways which records delete: by {} and by {}",
                conditions[0], conditions[1]
            ));
        }
        Ok(conditions.pop())
    }

    /// The condition under which this flag deletes. A lone field is true unless it is zero.
    fn take_flag(&mut self, flag: &str) -> Result<Option<String>, String> {
        if self.target.has(flag) {
            return Ok(None);
        }
        if let Some(formula) = self.columns.take_formula_of(flag) {
            return Ok(condition_of_formula(&formula));
        }

        let is_key = self.flag_keys.contains(&flag);
        let condition = self.changes.deletes.as_deref().unwrap_or_default();
        let is_read_already = condition.to_lowercase().contains(&flag.to_lowercase());
        if is_read_already || !(is_key || self.columns.has(flag)) {
            return Ok(None);
        }

        if flag == STARROCKS_FLAG && self.target.dialect == Dialect::Doris {
            return Err(format!(
                "the field `{flag}` deletes on StarRocks, and Doris passes over it; \
                 give it another name, or add the `merge_type` MERGE with the `delete` {flag} = 1"
            ));
        }
        Ok(Some(quoted(flag)))
    }

    /// The column whose greatest value wins, unless a hidden column of the table decides that.
    fn take_order(&mut self) -> Result<Option<String>, String> {
        let changes = self.changes;
        let (key, name) = match (&changes.sequence_field, &changes.merge_condition) {
            (None, None) if self.lacks_hidden_sequence() => {
                return Err(format!(
                    "the table has a sequence column, so the job needs `{SEQUENCE_KEY}`"
                ));
            }
            (None, None) => return Ok(None),
            _ if changes.update == Update::Flexible => {
                return Err(format!(
                    "UPDATE_FLEXIBLE_COLUMNS takes no `{SEQUENCE_KEY}` and no `merge_condition`"
                ));
            }
            (Some(field), None) if self.target.has(DORIS_SEQUENCE) => {
                self.fill_hidden_sequence(field.trim());
                return Ok(None);
            }
            (Some(field), None) => (SEQUENCE_KEY, field.trim()),
            (None, Some(column)) => ("merge_condition", column.trim()),
            (Some(_), Some(_)) => {
                return Err(format!(
                    "give `{SEQUENCE_KEY}` or `merge_condition`, not both"
                ));
            }
        };

        if !self.target.has(name) {
            return Err(format!(
                "`{key}` names `{name}`, which is not a column, so a record cannot be compared with the stored row"
            ));
        }
        Ok(Some(name.to_owned()))
    }

    /// Without a value of its own, a record would win against every stored row. Doris allows that
    /// only in a flexible update.
    fn lacks_hidden_sequence(&self) -> bool {
        self.target.has(DORIS_SEQUENCE)
            && !self.columns.has(DORIS_SEQUENCE)
            && self.changes.update != Update::Flexible
    }

    fn fill_hidden_sequence(&mut self, field: &str) {
        if is_same_name(field, DORIS_SEQUENCE) {
            return;
        }

        // A formula reads fields, so that of a computed column is repeated.
        let computed = self.columns.formula_of(field);
        let formula = match computed {
            Some(formula) if self.target.has(field) => formula.to_owned(),
            _ => quoted(field),
        };
        self.columns.push(DORIS_SEQUENCE, Some(formula));
    }
}

/// The condition that the formula of a delete flag stands for. `None` if it never deletes.
fn condition_of_formula(formula: &str) -> Option<String> {
    match formula.trim().to_lowercase().replace('"', "'").as_str() {
        "0" | "false" | "'upsert'" => None,
        "'delete'" => Some(ALWAYS.into()),
        _ => Some(formula.trim().to_owned()),
    }
}
