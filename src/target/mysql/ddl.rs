//! From inferred columns to a CREATE TABLE for MySQL and MariaDB.

use crate::error::Result;
use crate::infer::{Draft, DraftColumn};
use crate::schema::{Model, TableName, Type};
use crate::target::wire::ddl::{Outline, TypeNames, check_table_name, roomy};
use crate::target::wire::{column_type, quote};
use crate::target::{Design, Dialect};

/// InnoDB keeps about 8,000 bytes of a row in its page, and a short VARCHAR always stays there.
const INLINE_BYTES: u64 = 7_000;
/// So many of the widest VARCHAR still fit a row.
const ROOMY_COLUMNS: usize = 24;

fn long_text(column: &DraftColumn) -> String {
    match column.bytes {
        ..32_768 => "TEXT",
        32_768..8_388_608 => "MEDIUMTEXT",
        _ => "LONGTEXT",
    }
    .into()
}

fn text(column: &DraftColumn) -> Result<String, String> {
    Ok(match column.chars {
        _ if column.has_bytes => "LONGBLOB".into(),
        chars @ ..=512 => format!("VARCHAR({})", roomy(chars)),
        _ => long_text(column),
    })
}

pub(crate) fn design(dialect: Dialect, name: &TableName, draft: &Draft) -> Result<Design> {
    check_table_name(name, true)?;
    let names = TypeNames { decimal_limits: (65, 30), takes_precision: true, text: &text };
    let (mut types, key) = (names.of(draft)?, &draft.key);
    names.fit_key(draft, key, &mut types)?;
    let width = |declared: &String| match column_type::parse(declared, dialect, "") {
        Type::Text(text) if !text.counts_bytes => 4 * text.max,
        _ => 0,
    };
    if types.len() > ROOMY_COLUMNS && types.iter().map(width).sum::<u64>() > INLINE_BYTES {
        // TEXT is stored outside the row.
        for (index, column) in draft.columns.iter().enumerate() {
            match column.chars {
                _ if key.contains(&index) || width(&types[index]) == 0 => {}
                chars @ ..=8 => types[index] = format!("VARCHAR({})", chars.max(1)),
                _ => types[index] = long_text(column),
            }
        }
    }
    let key_names = quote::names(key.iter().map(|index| &draft.columns[*index].name));
    // These keep keys apart that differ only in case, accent or spaces at the end. MySQL 5.7 has
    // only the last, which ignores such spaces.
    let collations: &[&str] = match dialect {
        _ if key.is_empty() => &[""],
        Dialect::MariaDb => &[" COLLATE=utf8mb4_nopad_bin"],
        _ => &[" COLLATE=utf8mb4_0900_bin", " COLLATE=utf8mb4_bin"],
    };
    let ending = |collation| format!(" ENGINE=InnoDB DEFAULT CHARSET=utf8mb4{collation}");
    let outline = Outline {
        order: (0..types.len()).collect(),
        types,
        model: Model::Append,
        constraint: (!key.is_empty()).then(|| format!("PRIMARY KEY ({key_names})")),
        endings: collations.iter().map(ending).collect(),
    };
    Ok(outline.design(dialect, name, draft))
}
