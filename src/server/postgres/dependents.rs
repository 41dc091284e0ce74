//! The tables whose rows depend on those of others: by a foreign key, or by inheritance.

use super::catalog::{RELATIONS, family, holds_rows};
use super::pool::{Pool, is_true};
use super::quote;
use crate::model::error::Result;
use crate::model::schema::TableName;

/// From this version, `pg_class` says which tables are partitions.
const PARTITION_VERSION: u32 = 100_000;

/// A table that references another.
pub(super) struct Child {
    pub(super) name: TableName,
    /// A DELETE in the other would change it.
    pub(super) cascades: bool,
    /// It is one of the tables that were asked about, or a partition of one.
    pub(super) is_among: bool,
}

/// The tables that reference one of these, or a partition of one.
pub(super) fn children(pool: &Pool, tables: &[TableName]) -> Result<Vec<Child>> {
    let Some(first) = tables.first() else {
        return Ok(Vec::new());
    };
    let family = family(tables);
    let sql = format!(
        "SELECT n.nspname, c.relname, k.confdeltype NOT IN ('a', 'r'), c.oid IN ({family}) FROM {RELATIONS} \
         JOIN pg_constraint k ON k.conrelid = c.oid WHERE k.confrelid IN ({family})"
    );

    let mut children = Vec::new();
    for row in pool.ask(&sql, &format!("find the tables that reference {first}"))? {
        children.push(Child {
            name: TableName::qualified(&row[0], &row[1]),
            cascades: row[2] == "t",
            is_among: row[3] == "t",
        });
    }
    Ok(children)
}

/// Whether foreign keys that cannot be deferred lead from the child to this ancestor.
pub(super) fn must_follow(pool: &Pool, child: &TableName, ancestor: &TableName) -> Result<bool> {
    // A cast to regclass would fail in a schema that the account may not use.
    let id_of = |table: &TableName| {
        format!(
            "(SELECT c.oid FROM {RELATIONS} WHERE n.nspname = {} AND c.relname = {})",
            quote::string(table.database()),
            quote::string(&table.table)
        )
    };

    let sql = format!(
        "WITH RECURSIVE a(t) AS (SELECT {} UNION SELECT confrelid FROM pg_constraint, a \
         WHERE conrelid = t AND contype = 'f' AND NOT condeferrable) SELECT EXISTS (SELECT 1 FROM a WHERE t = {})",
        id_of(child),
        id_of(ancestor)
    );
    let action = format!("read the foreign keys of {child}");
    Ok(is_true(&pool.ask(&sql, &action)?))
}

/// A table with rows that inherits from one of these, and is neither one of them nor a partition.
pub(super) fn heir(pool: &Pool, tables: &[TableName]) -> Result<Option<TableName>> {
    let Some(first) = tables.first() else {
        return Ok(None);
    };

    // Greenplum 6 has partitions of its own kind, which only its own catalog tells from heirs.
    let is_no_partition = if pool.is_greenplum() && pool.version_number < PARTITION_VERSION {
        "c.oid NOT IN (SELECT parchildrelid FROM pg_partition_rule)"
    } else {
        "to_json(c)->>'relispartition' IS DISTINCT FROM 'true'"
    };
    let sql = format!(
        "SELECT n.nspname, c.relname FROM {RELATIONS} WHERE c.oid IN ({}) AND {is_no_partition}",
        family(tables)
    );

    for row in pool.ask(&sql, &format!("read the definition of {first}"))? {
        let heir = TableName::qualified(&row[0], &row[1]);
        if !tables.contains(&heir) && holds_rows(pool, &heir)? != Some(false) {
            return Ok(Some(heir));
        }
    }
    Ok(None)
}
