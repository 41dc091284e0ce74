//! Statements that make, alter, empty and drop tables.

use super::select::compile;
use super::session::Session;
use super::state::Name;
use super::syntax::{Expr, Parser};
use super::table::{Table, partition};
use super::value::Type;
use super::wire::{Answer, Refusal, Reply};

impl Session {
    pub(crate) fn change(&self, parser: &mut Parser) -> Reply {
        if parser.eat("create table") {
            self.create_table(parser)?;
        } else if parser.eat("create view") {
            let (name, columns) = (
                self.table_name(parser)?,
                parser.expect("as select").and_then(|()| parser.series(Parser::name))?,
            );
            parser.expect("from")?;
            let mut view = self.with_table(&self.table_name(parser)?, "SELECT", true, |table| {
                table.without_rows()
            })?;
            view.columns.retain(|column| columns.contains(&column.name));
            (view.is_view, view.key_len) = (true, 0);
            self.state().tables.insert(name, view);
        } else if parser.eat("create database") {
            parser.eat("if not exists");
            self.state().databases.insert(parser.name()?);
        } else if parser.eat("drop database") {
            parser.eat("if exists");
            let (database, mut state) = (parser.name()?, self.state());
            parser.eat("force");
            state.databases.remove(&database);
            state.tables.retain(|name, _| name.0 != database);
            state.transactions.retain(|transaction| transaction.database != database);
        } else if parser.eat("drop table") {
            let (may_be_missing, name) = (parser.eat("if exists"), self.table_name(parser)?);
            parser.eat("force");
            // Only Doris checks the privilege before it looks for the table.
            if self.is_doris() || self.state().tables.contains_key(&name) {
                self.require("DROP", &name)?;
            }
            if !may_be_missing {
                self.with_table(&name, "DROP", true, |_| ())?;
            }
            self.state().tables.remove(&name);
        } else if parser.eat("truncate table") {
            let name = self.table_name(parser)?;
            self.with_table(&name, "DELETE", false, |_| ())?;
            self.state().renew(&name);
        } else if parser.eat("delete from") {
            return self.delete(parser);
        } else if parser.eat("alter table") {
            let (name, id) = (self.table_name(parser)?, self.state().next_id());
            if parser.eat("add column (") {
                let columns = parser.list(")", super::table::column)?;
                self.with_table(&name, "ALTER", false, |table| table.add_columns(columns))?;
                return Ok(Answer::OK);
            }
            let added = super::table::Partition {
                id,
                ..parser.expect("add").and_then(|()| partition(parser))?
            };
            self.with_table(&name, "CREATE", false, |table| table.partitions.push(added))?;
        } else if parser.eat("create user") {
            self.create_user(parser)?;
        } else if parser.eat("grant") {
            self.grant(parser)?;
        } else {
            parser.expect("sync")?;
        }
        Ok(Answer::OK)
    }

    fn delete(&self, parser: &mut Parser) -> Reply {
        let name = self.table_name(parser)?;
        if !parser.eat("where") {
            return Err(self.analysis_error("Where clause is not set"));
        }
        let condition = parser.expr()?;
        let delete = |table: &mut Table| {
            let merges =
                table.model == "AGGREGATE" || (table.model == "UNIQUE" && !self.is_doris());
            if let Expr::Operator(_, operands) = &condition
                && let Expr::Column(column) = &operands[0]
                && merges
                && table.position(column) >= Some(table.key_len)
            {
                return Err(self.runtime_error(1064, "HY000", &match self.is_doris() {
                    true => format!("delete predicate on value column only supports Unique table with merge-on-write enabled and Duplicate table, but Table[{}] is an Aggregate table.", name.1),
                    false => format!("Column[{column}] is not key column or storage model is not duplicate or column type is float or double."),
                }));
            }
            let test = compile(condition, table, self.caster());
            let test = test.map_err(|reason| self.analysis_error(reason))?;
            table.keep_only(|row| !test(row));
            Ok(Answer::OK)
        };
        self.with_table(&name, "DELETE", false, delete)?
    }

    pub(crate) fn too_few_backends(&self, table: &str, replicas: usize, alive: usize) -> Refusal {
        self.runtime_error(1064, "HY000", &match self.is_doris() {
            true => format!("replication num should be less than the number of available backends. replication num is {replicas}, available backend num is {alive}"),
            false => format!(
                "Table replication num should be less than or equal to the number of available backends. You can change this default by setting the replication_num table properties. Current available backends: [{}], table={table}, replication_num={replicas}, default_replication_num=3",
                vec!["10001"; alive].join(", "),
            ),
        })
    }

    fn check_names(&self, (_, name): &Name, table: &Table) -> Result<(), Refusal> {
        if self.is_doris() && name.len() > 64 {
            return Err(self.analysis_error("Table name length exceeds limit"));
        }
        for name in table.shown_columns().map(|column| &column.name) {
            return Err(match self.is_doris() {
                true if name.starts_with("__DORIS_") => self.analysis_error(format!(
                    "Disable to create table column with name start with __DORIS_: {name}"
                )),
                false if name.contains(['=', '<', '>']) => {
                    self.error("", 1166, format!("Incorrect column name '{name}'"))
                }
                false if name == "__op" || name == "__row" => self.analysis_error(format!(
                    "Column name [{name}] is a system reserved name. Please choose a different one."
                )),
                _ => continue,
            });
        }
        Ok(())
    }

    fn create_table(&self, parser: &mut Parser) -> Result<(), Refusal> {
        let (may_exist, name) = (parser.eat("if not exists"), self.table_name(parser)?);
        self.require("CREATE", &name)?;
        let table = if parser.eat("like") {
            let mut copy = self.with_table(&self.table_name(parser)?, "SELECT", true, |table| {
                table.without_rows()
            })?;
            // It reads its own DDL, in which a struct's fields have no quotes.
            let is_odd = |(field, _): &(String, Type)| field.contains(' ') || field == "order";
            let is_unreadable =
                |ty: &Type| matches!(ty, Type::Struct(all) if all.iter().any(is_odd));
            if copy.columns.iter().any(|column| is_unreadable(&column.ty)) {
                return Err("a field's name".to_owned().into());
            }
            copy.partitions
                .iter_mut()
                .filter(|partition| partition.below.is_none())
                .for_each(|partition| partition.name = name.1.clone());
            copy
        } else {
            Table::parse(parser, &name.1)?.map_err(|reason| self.analysis_error(reason))?
        };
        self.check_names(&name, &table)?;
        let mut state = self.state();
        let replicas = table
            .property("replication_num")
            .or(state.globals.get("default_replication_num").map(String::as_str))
            .map_or(3, |count| count.parse().unwrap());
        let alive = if state.backends_down { 0 } else { 1 + state.more_backends };
        if alive == 0 && !self.is_doris() {
            return Err(self.analysis_error("Table replication num should be less than of equal to the number of available BE nodes. You can change this default by setting the replication_num table properties. Current alive backend is []."));
        }
        if replicas > alive {
            return Err(self.too_few_backends(&name.1, replicas, alive));
        }
        if state.disks_unreported {
            return Err(self.analysis_error(
                "Failed to find enough backend, please check the replication num",
            ));
        }
        if state.tables.contains_key(&name) {
            return if may_exist {
                Ok(())
            } else {
                Err(self.error(
                    format!("Table '{}' already exists", name.1),
                    1050,
                    format!("Table '{}' already exists", name.1),
                ))
            };
        }
        state.tables.insert(name.clone(), table);
        state.renew(&name);
        Ok(())
    }
}
