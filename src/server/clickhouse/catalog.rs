//! ClickHouse's tables and materialized views, from its system tables.

use super::engine::{Engine, Replacing, tokens};
use super::{ClickHouse, quote, types};
use crate::encode::default_cell;
use crate::model::error::{Error, Result, suggestion};
use crate::model::schema::{Column, Fill, Model, Table, TableName};
use crate::model::syntax::Syntax;
use crate::server::Server;
use crate::server::catalog::{Described, Effect};
use crate::server::wire::{Row, Rows};
use crate::sql::lexer::{self, Class};
use crate::value::number::Number;

/// The text of a default that is one string or one number.
fn constant_of(default: &str) -> Option<String> {
    match &lexer::tokens(default, Syntax::Backslashes)[..] {
        [text] if text.class == Class::Text => Some(text.value()),
        _ => Number::parse(default).map(|_| default.to_owned()),
    }
}

/// Reads a row of `system.columns`.
fn column(row: Row<'_>) -> Column {
    let mut column = types::column(row.at(0), row.at(1));
    let default_kind = row.at(2);
    let default = row.at(3);

    // An ephemeral column feeds others, and is not kept.
    column.write_only = default_kind == "EPHEMERAL";
    column.invisible = column.write_only;
    column.generated = matches!(default_kind, "MATERIALIZED" | "ALIAS");

    let constant = constant_of(default).filter(|_| !column.ty.is_nested());
    if let Some(cell) = constant.and_then(|text| default_cell(&column, &text)) {
        column.fill = Fill::Default(cell);
    } else if !default.is_empty() || column.write_only {
        column.fill = Fill::Generated;
    }
    column
}

/// The table that a materialized view fills: the one that it names, or else one of its own.
fn target_of_view(view: &TableName, uuid: &str, definition: &str) -> TableName {
    let definition = tokens(definition);
    let head = definition
        .split(|token| token.is("("))
        .next()
        .unwrap_or_default();
    if let [.., to, database, _, table] = head
        && to.is("to")
    {
        return TableName::qualified(database.value(), table.value());
    }

    if uuid.starts_with("00000000-") {
        view.sibling(&format!(".inner.{}", view.table))
    } else {
        view.sibling(&format!(".inner_id.{uuid}"))
    }
}

impl ClickHouse {
    /// The rows of a system table that are about this table, which the column `key` names.
    fn about(&self, name: &TableName, select: &str, key: &str) -> Result<Rows> {
        let sql = format!(
            "{select} WHERE database = {} AND {key} = {}",
            quote::string(name.database()),
            quote::string(&name.table)
        );
        self.query(&sql, &format!("read the definition of {name}"))
    }

    pub(super) fn list_names(&self, sql: &str) -> Result<Vec<String>> {
        let rows = self.query(sql, "read the catalog")?;
        Ok(rows.iter().map(|row| row.at(0).to_owned()).collect())
    }

    /// `None` if there is no such table.
    fn engine_of(&self, name: &TableName) -> Result<Option<Engine>> {
        let select = "SELECT engine, engine_full, sorting_key, partition_key FROM system.tables";
        let about = self.about(name, select, "name")?;
        Ok((!about.is_empty()).then(|| Engine {
            name: about.first(0).to_owned(),
            full: about.first(1).to_owned(),
            sorting_key: about.first(2).to_owned(),
            partition_key: about.first(3).to_owned(),
        }))
    }

    /// How the table picks each key's row. It fails unless that can be foreseen.
    pub(super) fn replacing_of(&self, table: &Table) -> Result<Replacing> {
        let engine = self.engine_of(&table.name)?;
        let replacing = engine.and_then(|engine| engine.replacing(table));
        replacing.ok_or_else(|| {
            Error::usage(format!(
                "{} takes no changes by key; that needs a ReplacingMergeTree that is sorted by plain columns, and partitioned by no others",
                table.name
            ))
        })
    }

    pub(super) fn look_up(&self, name: &TableName) -> Result<Described> {
        let Some(engine) = self.engine_of(name)? else {
            let tables = self.tables(name.database())?;
            let nearest = suggestion(&name.table, tables.iter().map(String::as_str));
            return Ok(Described::NoTable(format!(
                "there is no table {name}{nearest}"
            )));
        };

        Ok(match self.loadable_table(name, &engine) {
            Ok(table) => Described::Table(table),
            Err(why) if engine.name.ends_with("View") => Described::View {
                name: name.clone(),
                why,
            },
            Err(why) => Described::Other {
                name: name.clone(),
                why,
            },
        })
    }

    fn loadable_table(&self, name: &TableName, engine: &Engine) -> Result<Table> {
        let Some(merging) = engine.merging() else {
            return Err(Error::usage(format!(
                "{name} uses the engine {}, where rows cannot be found again for sure; load a table of the MergeTree family",
                engine.name
            )));
        };

        let mut table = Table {
            name: name.clone(),
            columns: self.columns(name)?,
            model: Model::Append,
            keys: Vec::new(),
            foreign_keys: Vec::new(),
        };
        table.check_names()?;

        if merging == "Replacing" && tokens(&engine.sorting_key).is_empty() {
            return Err(Error::usage(format!(
                "{name} is a {} without a sorting key, which keeps only one row",
                engine.name
            )));
        }

        // A row that is marked as deleted is never found again, so a plain load into a table with
        // such a mark cannot be compared with it.
        match engine.replacing(&table) {
            Some(replacing) if replacing.deletion_mark.is_none() => replacing.describe(&mut table),
            _ if merging.is_empty() => {}
            _ => table.model = Model::Aggregate,
        }
        Ok(table)
    }

    fn columns(&self, name: &TableName) -> Result<Vec<Column>> {
        let select =
            "SELECT name, type, default_kind, default_expression, position FROM system.columns";
        let listed = self.about(name, select, "table")?;

        let mut rows: Vec<Row<'_>> = listed.iter().collect();
        rows.sort_by_key(|row| row.at(4).parse::<u64>().ok());
        Ok(rows.into_iter().map(column).collect())
    }

    /// Whether the server removes the table's rows or values as they age.
    pub(super) fn has_ttl(&self, name: &TableName) -> Result<bool> {
        let about = self.about(name, "SELECT create_table_query FROM system.tables", "name")?;
        let definition = tokens(about.first(0));
        Ok(definition
            .iter()
            .any(|token| token.class == Class::Word && token.text == "TTL"))
    }

    /// The tables that this one's materialized views fill.
    pub(super) fn targets_of_views(&self, name: &TableName) -> Result<Vec<TableName>> {
        let effects = self.effects_of_views(name)?.into_iter();
        let own = effects.filter(|effect| effect.table == *name);
        Ok(own.map(|effect| effect.target).collect())
    }

    /// What the materialized views on the tables of this table's database fill.
    pub(super) fn effects_of_views(&self, neighbour: &TableName) -> Result<Vec<Effect>> {
        let sql = format!(
            "SELECT t.name, v.database, v.name, toString(v.uuid), v.create_table_query FROM system.tables v JOIN \
             (SELECT name, d, n FROM system.tables ARRAY JOIN dependencies_database AS d, dependencies_table AS n WHERE database = {}) t \
             ON t.d = v.database AND t.n = v.name WHERE v.engine = 'MaterializedView'",
            quote::string(neighbour.database())
        );

        let mut effects = Vec::new();
        for row in self.query(&sql, "list the materialized views")?.iter() {
            let view = TableName::qualified(row.at(1), row.at(2));
            effects.push(Effect {
                table: neighbour.sibling(row.at(0)),
                is_on_insert: true,
                target: target_of_view(&view, row.at(3), row.at(4)),
                adds_rows: true,
                updates_parent: false,
                may_fail: false,
            });
        }
        Ok(effects)
    }
}
