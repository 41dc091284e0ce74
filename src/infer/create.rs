//! From inferred columns to a CREATE TABLE that the server at hand accepts.

use super::Profiles;
use crate::dialect::Dialect;
use crate::error::{Error, Result, suggestion};
use crate::schema::{Column, Model, Table, TableName, Type, fold};
use crate::sql::{column_type, quote};

/// InnoDB keeps about 8,000 bytes of a row in its page, and a short VARCHAR always stays there.
const INLINE_BYTES: u64 = 7_000;
/// So many of the widest VARCHAR still fit MySQL's row.
const ROOMY_COLUMNS: usize = 24;

pub(crate) struct Design {
    pub(crate) ddl: String,
    /// The table as it will be, so that the input can be checked before it is made.
    pub(crate) table: Table,
}

fn can_be_key(declared: &str) -> bool {
    !["DOUBLE", "JSON", "STRING", "VARBINARY", "TEXT", "BLOB"]
        .iter()
        .any(|word| declared.ends_with(word))
}

pub(crate) fn design(
    profiles: &Profiles<'_>,
    dialect: Dialect,
    name: &TableName,
    replicas: usize,
) -> Result<Design> {
    let all = &profiles.columns;
    let unfit = |index: usize, reason: String| {
        Error::input(format!("column `{}`", all[index].name), reason)
    };
    let mut types = (0..all.len())
        .map(|index| all[index].sql_type(dialect).map_err(|reason| unfit(index, reason)))
        .collect::<Result<Vec<_>>>()?;
    let key_column = |name: &String| {
        let nearest = || suggestion(name, all.iter().map(|column| column.name.as_str()));
        profiles.by_name.get(&fold(name)).copied().ok_or_else(|| {
            Error::usage(format!("--key names `{name}`, which the input lacks{}", nearest()))
        })
    };
    let unique = profiles.options.key.iter().map(key_column).collect::<Result<Vec<_>>>()?;
    let mut key = unique.clone();
    if key.is_empty() && dialect.has_labels() {
        key.push(
            types
                .iter()
                .position(|declared| can_be_key(declared))
                .filter(|_| !profiles.by_position)
                .unwrap_or(0),
        );
    }
    for &index in &key {
        if !can_be_key(&types[index]) {
            types[index] = all[index].text_type(dialect).map_err(|reason| unfit(index, reason))?;
        }
        if !can_be_key(&types[index]) || key.iter().filter(|other| **other == index).count() > 1 {
            return Err(unfit(
                index,
                format!("cannot be part of a key as {}; choose the key with --key", types[index]),
            ));
        }
    }
    // Doris and StarRocks want the key's columns first.
    let leading = if dialect.has_labels() { &key[..] } else { &[] };
    let order: Vec<usize> = leading
        .iter()
        .copied()
        .chain((0..all.len()).filter(|index| !leading.contains(index)))
        .collect();
    if profiles.by_position && !order.is_sorted() {
        return Err(Error::usage(format!(
            "on {dialect} the key's columns come first, so name the fields with --columns"
        )));
    }

    let width = |declared: &String| match column_type::parse(declared, dialect, "") {
        Type::Text(text) if !text.counts_bytes => 4 * text.max,
        _ => 0,
    };
    if all.len() > ROOMY_COLUMNS && types.iter().map(width).sum::<u64>() > INLINE_BYTES {
        for index in (0..all.len()).filter(|index| !key.contains(index)) {
            if width(&types[index]) > 0 {
                types[index] = all[index].compact_text_type();
            }
        }
    }
    let column = |index: &usize| {
        let ty = column_type::parse(&types[*index], dialect, "");
        Column::new(&all[*index].name, &types[*index], ty, !unique.contains(index))
    };
    let columns: Vec<Column> = order.iter().map(column).collect();
    let has_decimal_key = key.iter().any(|index| types[*index].starts_with("DECIMAL"));
    let (model, clause) = match dialect {
        _ if unique.is_empty() => (Model::Append, "DUPLICATE KEY"),
        Dialect::MySql | Dialect::MariaDb => (Model::Append, "PRIMARY KEY"),
        // A StarRocks primary key takes no DECIMAL.
        Dialect::StarRocks if !has_decimal_key => (Model::Primary, "PRIMARY KEY"),
        _ => (Model::Unique, "UNIQUE KEY"),
    };
    let mut lines: Vec<String> = columns
        .iter()
        .map(|column| {
            format!(
                "  {} {}{}",
                quote::name(&column.name),
                column.declared,
                if column.nullable { "" } else { " NOT NULL" }
            )
        })
        .collect();
    let key_names = quote::names(key.iter().map(|index| &all[*index].name));
    let ending = match dialect.has_labels() {
        true => format!(
            "\n{clause}({key_names})\nDISTRIBUTED BY HASH({key_names}) BUCKETS 8\nPROPERTIES (\"replication_num\" = \"{replicas}\")"
        ),
        false => {
            lines.extend((!key.is_empty()).then(|| format!("  {clause} ({key_names})")));
            // A binary collation keeps keys apart that differ only in case or accent.
            " ENGINE=InnoDB DEFAULT CHARSET=utf8mb4".to_owned()
                + if key.is_empty() { "" } else { " COLLATE=utf8mb4_bin" }
        }
    };
    let position = |index: &usize| order.iter().position(|listed| listed == index);
    let keys = unique
        .iter()
        .map(position)
        .collect::<Option<Vec<_>>>()
        .filter(|key| !key.is_empty())
        .into_iter()
        .collect();
    Ok(Design {
        ddl: format!(
            "CREATE TABLE IF NOT EXISTS {} (\n{}\n){ending}",
            quote::table(name),
            lines.join(",\n")
        ),
        table: Table { name: name.clone(), columns, model, keys, references_itself: false },
    })
}
