//! From inferred columns to a CREATE TABLE for Doris and StarRocks.

use crate::error::{Error, Result};
use crate::infer::{Draft, DraftColumn};
use crate::schema::{Model, Table, TableName};
use crate::source::Declared;
use crate::target::types::{TypeNames, unfit};
use crate::target::wire::column_type::{self, MAX_VARCHAR, MAX_WAREHOUSE_TEXT};
use crate::target::wire::ddl::{self, Outline, can_be_key, check_table_name};
use crate::target::wire::quote;
use crate::target::{Design, Dialect};

fn text(dialect: Dialect, column: &DraftColumn) -> Result<String, String> {
    let bytes = column.bytes;
    // These count bytes, and a character takes up to four.
    let wanted = match column.declared {
        Some(Declared::Text { chars: Some(chars) }) => bytes.max(4 * chars),
        _ => [255, 1024, MAX_VARCHAR]
            .into_iter()
            .find(|width| 4 * bytes <= *width)
            .unwrap_or(2 * bytes)
            .max(255),
    };
    let is_binary = column.declared == Some(Declared::Binary) && dialect != Dialect::Doris;
    match (dialect, column.has_bytes || is_binary) {
        (Dialect::Doris, _) if column.is_spelt => Ok("STRING".into()),
        (Dialect::Doris, true) => {
            Err("holds bytes that are not text, and Doris has no binary column; pass --binary hex or --binary base64 to store them as text".into())
        }
        _ if bytes > MAX_WAREHOUSE_TEXT => {
            Err(format!("holds a value of {bytes} bytes, more than a column of {dialect} takes"))
        }
        (_, true) => Ok("VARBINARY".into()),
        (Dialect::Doris, _) if wanted > MAX_VARCHAR => Ok("STRING".into()),
        _ => Ok(format!("VARCHAR({})", wanted.min(MAX_WAREHOUSE_TEXT))),
    }
}

fn is_legal(dialect: Dialect, column: &str) -> bool {
    let name = column.to_lowercase();
    let reserved = ["__doris_", "__starrocks_", "__generated_partition_column_"];
    !reserved.iter().any(|start| name.starts_with(start))
        && (dialect == Dialect::Doris
            || !(name.contains(['=', '<', '>', '!', '*']) || name == "__op" || name == "__row"))
}

/// Without a count of replicas, the cluster's own default applies.
pub(super) fn ending(model: &str, key: &str, replicas: Option<usize>) -> String {
    let property =
        replicas.map(|count| format!("\nPROPERTIES (\"replication_num\" = \"{count}\")"));
    format!(
        "\n{model}({key})\nDISTRIBUTED BY HASH({key}) BUCKETS 8{}",
        property.unwrap_or_default()
    )
}

fn with_names<T>(
    dialect: Dialect,
    draft: &Draft,
    work: impl FnOnce(TypeNames<'_>) -> Result<T>,
) -> Result<T> {
    if let Some(column) = draft.columns.iter().find(|column| !is_legal(dialect, &column.name)) {
        return Err(unfit(
            column,
            format!("{dialect} does not allow this name; give others with --columns"),
        ));
    }
    work(TypeNames {
        dialect,
        decimal_limits: (38, 38),
        text: &|column| text(dialect, column),
        respell: str::to_owned,
        parse: &|declared| column_type::parse(declared, dialect, ""),
    })
}

pub(super) fn addition(dialect: Dialect, table: &Table, draft: &Draft) -> Result<Design> {
    if table.model == Model::Aggregate {
        return Err(Error::usage(format!(
            "{} is an aggregate table, where a new column needs a rule for merging; add it with ALTER TABLE",
            table.name
        )));
    }
    let types = with_names(dialect, draft, |names| names.of(draft))?;
    Ok(ddl::addition(dialect, table, draft, &types, ""))
}

pub(crate) fn design(
    dialect: Dialect,
    name: &TableName,
    draft: &Draft,
    replicas: &[Option<usize>],
) -> Result<Design> {
    // Doris reads what follows a `$` as the name of a system table.
    check_table_name(name, dialect != Dialect::Doris || !name.table.contains('$'))?;
    let mut types = with_names(dialect, draft, |names| names.of(draft))?;
    let first_fit =
        types.iter().position(|declared| can_be_key(declared)).filter(|_| !draft.by_position);
    let key = if draft.key.is_empty() { vec![first_fit.unwrap_or(0)] } else { draft.key.clone() };
    with_names(dialect, draft, |names| names.fit_key(draft, &key, &mut types))?;
    let others = (0..types.len()).filter(|index| !key.contains(index));
    let order: Vec<usize> = key.iter().copied().chain(others).collect();
    if draft.by_position && !order.is_sorted() {
        return Err(Error::usage(format!(
            "on {dialect} the key's columns come first, so name the fields with --columns"
        )));
    }
    let has_decimal_key =
        key.iter().any(|index| types[*index].to_uppercase().starts_with("DECIMAL"));
    let (model, clause) = match dialect {
        _ if draft.key.is_empty() => (Model::Append, "DUPLICATE KEY"),
        // A StarRocks primary key takes no DECIMAL.
        Dialect::StarRocks if !has_decimal_key => (Model::Primary, "PRIMARY KEY"),
        _ => (Model::Unique, "UNIQUE KEY"),
    };
    let key_names = quote::names(key.iter().map(|index| &draft.columns[*index].name));
    let endings = replicas.iter().map(|count| ending(clause, &key_names, *count)).collect();
    Ok(Outline { types, order, model, constraint: None, endings }.design(dialect, name, draft))
}
