//! From inferred columns to a CREATE TABLE for Doris and StarRocks.

use crate::infer::{Draft, DraftColumn};
use crate::model::dialect::Dialect;
use crate::model::error::{Error, Result};
use crate::model::schema::{Model, Table, TableName};
use crate::server::catalog::Design;
use crate::server::types::{TypeNames, unfit};
use crate::server::wire::column_type::{self, MAX_VARCHAR, MAX_WAREHOUSE_TEXT};
use crate::server::wire::ddl::{self, Outline, can_be_key, check_table_name};
use crate::server::wire::quote;
use crate::source::Declared;

/// The functions by which an aggregate table merges plain values.
pub(super) const AGGREGATES: [&str; 5] = ["SUM", "MIN", "MAX", "REPLACE", "REPLACE_IF_NOT_NULL"];

/// A VARCHAR counts bytes, and a character takes up to so many.
const BYTES_PER_CHARACTER: u64 = 4;
/// A VARCHAR gets the first of these widths that is [`ROOM_FACTOR`] times its longest value.
const USUAL_WIDTHS: [u64; 3] = [255, 1024, MAX_VARCHAR];
const ROOM_FACTOR: u64 = 4;
const MOST_DECIMAL_DIGITS: i64 = 38;

/// The bytes that a column of text should have room for.
fn wanted_width(column: &DraftColumn) -> u64 {
    if let Some(Declared::Text { chars: Some(chars) }) = column.declared {
        return column.bytes.max(BYTES_PER_CHARACTER * chars);
    }

    let usual = USUAL_WIDTHS
        .into_iter()
        .find(|width| ROOM_FACTOR * column.bytes <= *width);
    usual.unwrap_or(2 * column.bytes)
}

/// The type for a column of text or bytes. The error says why there is none.
fn text_type(dialect: Dialect, column: &DraftColumn) -> Result<String, String> {
    let is_doris = dialect == Dialect::Doris;
    if is_doris && column.is_spelt {
        return Ok("STRING".into());
    }
    if is_doris && column.has_bytes {
        return Err("holds bytes that are not text, and Doris has no binary column; pass --binary hex or --binary base64 to store them as text".into());
    }
    if column.bytes > MAX_WAREHOUSE_TEXT {
        return Err(format!(
            "holds a value of {} bytes, more than a column of {dialect} takes",
            column.bytes
        ));
    }

    let is_binary = column.has_bytes || column.declared == Some(Declared::Binary);
    if !is_doris && is_binary {
        return Ok("VARBINARY".into());
    }

    let width = wanted_width(column);
    if is_doris && width > MAX_VARCHAR {
        return Ok("STRING".into());
    }
    Ok(format!("VARCHAR({})", width.min(MAX_WAREHOUSE_TEXT)))
}

fn is_legal_name(dialect: Dialect, column: &str) -> bool {
    let name = column.to_lowercase();
    let reserved_starts = ["__doris_", "__starrocks_", "__generated_partition_column_"];
    if reserved_starts.iter().any(|start| name.starts_with(start)) {
        return false;
    }

    let is_refused_by_starrocks =
        name.contains(['=', '<', '>', '!', '*']) || name == "__op" || name == "__row";
    dialect == Dialect::Doris || !is_refused_by_starrocks
}

fn check_column_names(dialect: Dialect, draft: &Draft) -> Result<()> {
    for column in &draft.columns {
        if !is_legal_name(dialect, &column.name) {
            return Err(unfit(
                column,
                format!("{dialect} does not allow this name; give others with --columns"),
            ));
        }
    }
    Ok(())
}

/// Lends `work` this server's names for types.
fn with_type_names<T>(dialect: Dialect, work: impl FnOnce(TypeNames<'_>) -> T) -> T {
    work(TypeNames {
        dialect,
        decimal_limits: (MOST_DECIMAL_DIGITS, MOST_DECIMAL_DIGITS),
        text: &|column| text_type(dialect, column),
        respell: str::to_owned,
        parse: &|declared| column_type::parse(declared, dialect, ""),
    })
}

/// What follows the columns of a CREATE TABLE.
pub(super) struct Layout<'a> {
    pub(super) model: Model,
    /// The quoted names of the key's columns.
    pub(super) key: &'a str,
    /// The name of the sequence column.
    pub(super) sequence: Option<&'a str>,
    /// Asks Doris for merge-on-write, which before 2.1 is not the default.
    pub(super) merges_on_write: bool,
}

impl Layout<'_> {
    /// Without a count of replicas, the cluster's own default applies.
    pub(super) fn clauses(&self, replicas: Option<usize>) -> String {
        let mut properties = Vec::new();
        if let Some(count) = replicas {
            properties.push(format!("\"replication_num\" = \"{count}\""));
        }
        if self.merges_on_write {
            properties.push("\"enable_unique_key_merge_on_write\" = \"true\"".to_owned());
        }
        if let Some(column) = self.sequence {
            properties.push(format!(
                "\"function_column.sequence_col\" = {}",
                quote::string(column)
            ));
        }

        let kind = match self.model {
            Model::Append => "DUPLICATE KEY",
            Model::Unique | Model::Sequenced => "UNIQUE KEY",
            Model::Primary => "PRIMARY KEY",
            Model::Aggregate => "AGGREGATE KEY",
        };
        let key = self.key;
        let mut clauses = format!("\n{kind}({key})\nDISTRIBUTED BY HASH({key}) BUCKETS 8");
        if !properties.is_empty() {
            clauses += &format!("\nPROPERTIES ({})", properties.join(", "));
        }
        clauses
    }
}

/// The type of each column of a new table, before its key is chosen.
fn column_types(dialect: Dialect, draft: &Draft) -> Result<Vec<String>> {
    let mut types = with_type_names(dialect, |names| names.of(draft))?;

    // A STRING of Doris cannot be part of a key, so the widest VARCHAR takes its place there.
    for &index in &draft.key {
        let column = &draft.columns[index];
        let fits = column.bytes <= MAX_VARCHAR && !column.is_spelt;
        if types[index] == "STRING" && column.told.is_none() && fits {
            types[index] = format!("VARCHAR({MAX_VARCHAR})");
        }
    }

    // A column that is copied from Doris keeps the type that it has there.
    for (column, ty) in draft.columns.iter().zip(&mut types) {
        if dialect == Dialect::Doris
            && column.told.is_none()
            && let Some(original) = &column.doris_type
        {
            ty.clone_from(original);
        }
    }
    Ok(types)
}

/// Every table needs a key to sort by, also one whose rows may repeat.
fn sort_key(draft: &Draft, types: &[String]) -> Vec<usize> {
    if !draft.key.is_empty() {
        return draft.key.clone();
    }
    if draft.by_position {
        return vec![0];
    }

    let first_fit = types.iter().position(|declared| can_be_key(declared));
    vec![first_fit.unwrap_or(0)]
}

/// The key's columns must come first.
fn column_order(dialect: Dialect, draft: &Draft, key: &[usize]) -> Result<Vec<usize>> {
    let others = (0..draft.columns.len()).filter(|index| !key.contains(index));
    let order: Vec<usize> = key.iter().copied().chain(others).collect();

    if draft.by_position && !order.is_sorted() {
        return Err(Error::usage(format!(
            "on {dialect} the key's columns come first, so name the fields with --columns"
        )));
    }
    Ok(order)
}

fn key_model(dialect: Dialect, draft: &Draft, types: &[String]) -> Model {
    if draft.key.is_empty() {
        return Model::Append;
    }
    if draft.columns.iter().any(|column| column.is_sequence) {
        return Model::Sequenced;
    }
    if let Some(model @ (Model::Unique | Model::Aggregate)) = draft.model {
        return model;
    }

    // A primary key of StarRocks takes neither a DECIMAL nor a NULL.
    let has_decimal = draft
        .key
        .iter()
        .any(|index| types[*index].to_uppercase().starts_with("DECIMAL"));
    if dialect == Dialect::StarRocks && !has_decimal && !draft.has_nullable_key() {
        Model::Primary
    } else {
        Model::Unique
    }
}

/// The draft's doubts, but for those about columns that keep their original type.
fn remaining_doubts(draft: &Draft, types: &[String]) -> Vec<String> {
    let mut doubts = Vec::new();
    for (column, ty) in draft.columns.iter().zip(types) {
        if let Some(doubt) = &column.doubt
            && column.doris_type.as_ref() != Some(ty)
        {
            doubts.push(doubt.clone());
        }
    }
    doubts
}

/// The design has one choice for each count of replicas.
pub(crate) fn design(
    dialect: Dialect,
    name: &TableName,
    draft: &Draft,
    replicas: &[Option<usize>],
) -> Result<Design> {
    // Doris reads what follows a `$` as the name of a system table.
    check_table_name(name, dialect != Dialect::Doris || !name.table.contains('$'))?;
    check_column_names(dialect, draft)?;

    let mut types = column_types(dialect, draft)?;
    let key = sort_key(draft, &types);
    with_type_names(dialect, |names| names.fit_key(draft, &key, &mut types))?;
    let order = column_order(dialect, draft, &key)?;

    let model = key_model(dialect, draft, &types);
    let key_names = quote::names(key.iter().map(|index| &draft.columns[*index].name));
    let sequence = draft.columns.iter().find(|column| column.is_sequence);
    let layout = Layout {
        model,
        key: &key_names,
        sequence: sequence.map(|column| column.name.as_str()),
        merges_on_write: false,
    };
    let endings = replicas
        .iter()
        .map(|count| layout.clauses(*count))
        .collect();

    let doubts = remaining_doubts(draft, &types);
    let outline = Outline {
        types,
        order,
        model,
        constraint: None,
        endings,
    };
    Ok(Design {
        doubts,
        ..outline.design(dialect, name, draft)
    })
}

/// Designs the ALTER TABLE that adds the draft's columns.
pub(super) fn addition(dialect: Dialect, table: &Table, draft: &Draft) -> Result<Design> {
    if table.model == Model::Aggregate {
        return Err(Error::usage(format!(
            "{} is an aggregate table, where a new column needs a rule for merging; add it with ALTER TABLE",
            table.name
        )));
    }
    check_column_names(dialect, draft)?;

    let types = with_type_names(dialect, |names| names.of(draft))?;
    Ok(ddl::addition(dialect, table, draft, &types, ""))
}
