//! What `doctor` needs of Doris and StarRocks.

use super::ddl::Layout;
use super::{Warehouse, create, grants, specimens};
use crate::model::dialect::Dialect;
use crate::model::error::Result;
use crate::model::schema::{Model, TableName};
use crate::server::error::ServerError;
use crate::server::examination::{Examinable, Scratch, Specimen, Winner};
use crate::server::wire::{Pool, quote};

const SUMMED_TYPE: &str = "BIGINT SUM DEFAULT \"1\"";

/// The columns of SHOW GRANTS in which Doris lists privileges. StarRocks has only `Grants`.
const PRIVILEGE_COLUMNS: [&str; 5] = [
    "Roles",
    "GlobalPrivs",
    "CatalogPrivs",
    "DatabasePrivs",
    "TablePrivs",
];

/// Makes the table unless the account plainly could not use it. `ty` is the type of its `v`.
fn create_if_usable(
    pool: &Pool,
    name: &TableName,
    ty: &str,
    columns: &str,
    layout: &Layout<'_>,
) -> Result<Scratch> {
    if grants::would_be_locked_out(pool, name, grants::TO_USE_AND_DROP) {
        let needed = grants::needed_for_scratch(pool.dialect());
        return Ok(Scratch::Denied(format!("the account needs {needed}")));
    }

    // Doris checks the privilege to drop before it looks for the table.
    if let Err(error) = pool.drop_table(name) {
        return pool.scratch(Err(error), "INT");
    }
    pool.scratch(make_and_try_out(pool, name, columns, layout), ty)
}

/// Makes the table, and drops it again unless the account may use it.
fn make_and_try_out(
    pool: &Pool,
    name: &TableName,
    columns: &str,
    layout: &Layout<'_>,
) -> Result<(), ServerError> {
    let table = quote::table(name);
    let statement = |replicas| {
        format!(
            "CREATE TABLE {table} ({columns}){}",
            layout.clauses(replicas)
        )
    };
    let choices: Vec<String> = create::replica_counts(pool)
        .into_iter()
        .map(statement)
        .collect();
    create::run_first(pool, &choices)?;

    let mut uses = vec![format!("SELECT 1 FROM {table} LIMIT 1")];
    if pool.dialect() == Dialect::Doris {
        // A TRUNCATE takes the privilege to load, which Doris does not check for an EXPLAIN.
        uses.push(format!("TRUNCATE TABLE {table}"));
    }
    pool.try_out(name, &uses)
}

impl Examinable for Warehouse {
    fn version(&self) -> String {
        self.pool.info.comment.clone()
    }

    fn grants(&self) -> Vec<String> {
        let rows = self.pool.query("SHOW GRANTS").unwrap_or_default();
        let mut lines = Vec::new();
        for row in rows.iter() {
            if !row.get("Grants").is_empty() {
                lines.push(row.get("Grants").to_owned());
            }
            for column in PRIVILEGE_COLUMNS {
                if !row.get(column).is_empty() {
                    lines.push(format!("{column}: {}", row.get(column)));
                }
            }
        }
        lines
    }

    fn specimens(&self) -> Vec<Specimen> {
        specimens::of(&self.pool.info)
    }

    fn summed_type(&self) -> Option<&'static str> {
        Some(SUMMED_TYPE)
    }

    fn create_scratch(&self, name: &TableName, ty: &str) -> Result<Scratch> {
        let model = if ty == SUMMED_TYPE {
            Model::Aggregate
        } else {
            Model::Append
        };
        let layout = Layout {
            model,
            key: "`id`",
            sequence: None,
            merges_on_write: false,
        };
        create_if_usable(
            &self.pool,
            name,
            ty,
            &format!("`id` INT, `v` {ty}"),
            &layout,
        )
    }

    fn has_sequence_columns(&self) -> bool {
        self.pool.dialect() == Dialect::Doris
    }

    fn create_keyed_scratch(&self, name: &TableName, winner: Winner) -> Result<Scratch> {
        let is_doris = self.pool.dialect() == Dialect::Doris;
        let layout = Layout {
            model: if is_doris {
                Model::Unique
            } else {
                Model::Primary
            },
            key: "`id`",
            sequence: (winner == Winner::GreatestW).then_some("w"),
            merges_on_write: is_doris,
        };
        let columns = "`id` INT NOT NULL, `v` INT, `w` INT";
        create_if_usable(&self.pool, name, "INT", columns, &layout)
    }

    fn may_delete_from(&self, name: &TableName) -> bool {
        !grants::would_be_locked_out(&self.pool, name, &["delete"])
    }

    fn drop_scratch(&self, name: &TableName) -> Result<()> {
        self.pool
            .drop_table(name)
            .map_err(|error| error.during("drop it"))
    }
}
