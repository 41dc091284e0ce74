//! The DELETE by which StarRocks removes keys, since its INSERT knows no delete sign.

use crate::model::schema::{Model, Table};
use crate::server::batch::Rows;
use crate::server::form::{Address, FormWriter, Payload};
use crate::server::warehouse::packed::Packing;
use crate::server::wire::{Pool, quote, scan};

/// The name of the relation that holds the keys.
const KEYS: &str = "rowferry_keys";
/// Older versions take no longer list in the DELETE of a unique-key table.
const KEYS_IN_A_LIST: u64 = 1000;
/// The parser goes one level deeper for each OR.
const KEYS_JOINED_BY_OR: u64 = 200;

/// Whether a DELETE on this table can read its keys from a relation. Early 2.5 has no USING.
pub(super) fn takes_using(pool: &Pool, table: &Table) -> bool {
    table.model == Model::Primary && !pool.info.is_starrocks_2
}

pub(super) fn most_listed_keys(key: &[usize]) -> u64 {
    if key.len() == 1 {
        KEYS_IN_A_LIST
    } else {
        KEYS_JOINED_BY_OR
    }
}

fn names<'t>(table: &'t Table, key: &'t [usize]) -> impl Iterator<Item = String> + 't {
    key.iter().map(|at| quote::name(&table.columns[*at].name))
}

/// Deletes the rows whose keys are in a relation that has the key's columns under their own names.
pub(super) fn using(table: &Table, key: &[usize], relation: &str) -> String {
    let own = quote::name(&table.name.table);
    let equalities: Vec<String> = names(table, key)
        .map(|name| format!("{own}.{name}={KEYS}.{name}"))
        .collect();
    format!(
        "DELETE FROM {} USING {relation} {KEYS} WHERE {}",
        quote::table(&table.name),
        equalities.join(" AND ")
    )
}

/// Keys as packed rows.
pub(super) struct PackedKeys {
    pub(super) table: Table,
    pub(super) packing: Packing,
}

impl FormWriter for PackedKeys {
    fn write(&self, rows: &Rows, _: Address<'_>) -> Payload {
        let fields = self
            .packing
            .fields
            .iter()
            .zip(names(&self.table, &rows.columns));
        let items: Vec<String> = fields
            .map(|(field, name)| format!("{field} {name}"))
            .collect();

        let mut select = String::new();
        self.packing.write_select(&items, &rows.cells, &mut select);
        Payload {
            sql: using(&self.table, &rows.columns, &format!("({select})")),
            stream: None,
        }
    }
}

/// Keys as literals in a condition.
pub(super) struct ListedKeys {
    pub(super) table: Table,
}

impl FormWriter for ListedKeys {
    fn write(&self, rows: &Rows, _: Address<'_>) -> Payload {
        let names: Vec<String> = names(&self.table, &rows.columns).collect();
        let types = rows.columns.iter().map(|at| &self.table.columns[*at].ty);
        let literals: Vec<String> = types
            .cycle()
            .zip(rows.cells.iter())
            .map(|(ty, cell)| scan::literal(ty, cell.text))
            .collect();

        let condition = match &names[..] {
            [only] => format!("{only} IN ({})", literals.join(",")),
            _ => any_of(&names, &literals),
        };
        let table = quote::table(&self.table.name);
        Payload {
            sql: format!("DELETE FROM {table} WHERE {condition}"),
            stream: None,
        }
    }
}

/// StarRocks takes no list of several columns' values after IN.
fn any_of(names: &[String], literals: &[String]) -> String {
    let mut keys = Vec::new();
    for key in literals.chunks(names.len()) {
        let parts = names.iter().zip(key);
        let equalities: Vec<String> = parts
            .map(|(name, value)| format!("{name}={value}"))
            .collect();
        keys.push(format!("({})", equalities.join(" AND ")));
    }
    keys.join(" OR ")
}
