//! From the cells of an INSERT to the rows that will be stored: defaults, casts and partitions.

use super::cast::Trouble;
use super::column::{Column, DELETE_SIGN};
use super::insert::{Insert, Rows, literals};
use super::publish::{Action, Write};
use super::scan::Purpose;
use super::select::{evaluate, now};
use super::session::Session;
use super::state::Name;
use super::syntax::Expr;
use super::table::{Load, Table};
use super::value::{Type, Value};
use super::wire::Refusal;

pub(crate) struct Plan {
    pub(crate) name: Name,
    /// The table as it was at the time, without its rows.
    pub(crate) table: Table,
    pub(crate) overwrite: bool,
    pub(crate) rows: Vec<Vec<Value>>,
    /// For each row, whether it has Doris's delete sign.
    pub(crate) signs: Vec<bool>,
    /// The columns of a partial update.
    pub(crate) sent: Option<Vec<usize>>,
    /// The reason for each row that a backend will filter.
    pub(crate) filtered: Vec<String>,
}

impl Plan {
    pub(crate) fn into_write(self) -> Write {
        let Self {
            name,
            table,
            overwrite,
            rows,
            signs,
            sent,
            ..
        } = self;
        let touched = table.partitions_with(&rows);
        let load = Load { rows, signs, sent };
        let action = if overwrite {
            Action::Overwrite(load)
        } else {
            Action::Store(load)
        };
        Write {
            table: name,
            partition_ids: table.partition_ids(),
            touched,
            action,
        }
    }
}

impl Session {
    fn default_of(&self, column: &Column, is_listed: bool) -> Result<Value, Refusal> {
        let missing = || {
            self.analysis_error(format!(
                "Column has no default value, column={}",
                column.name
            ))
        };
        Ok(match column.default.as_deref() {
            Some(call)
                if is_listed
                    && !self.is_doris()
                    && (call == "uuid()" || call.starts_with("CURRENT_TIMESTAMP(")) =>
            {
                return Err(self.runtime_error(1064, "HY000", "constant value is null"));
            }
            Some("uuid()") => Value::Text(format!("{:032x}", fastrand::u128(..))),
            // Doris 2.0 casts the default's text, and 2.1 finds no default for an id.
            Some(text) if text.starts_with("CURRENT_TIMESTAMP") && is_listed && self.is_old() => {
                Value::Null
            }
            None if column.auto_increment && is_listed && self.is_old() => return Err(missing()),
            None if is_listed && !self.is_doris() && column.ty == Type::Other("hll") => {
                return Err(self.analysis_error("Cannot cast ''\0'' from VARCHAR to HLL"));
            }
            None if column.ty == Type::Other("bitmap") => Value::Sketch(String::new()),
            Some(text) if text.starts_with("CURRENT_TIMESTAMP") => now(),
            Some(text) => Value::Text(text.into()),
            None if column.auto_increment || column.is_generated() => Value::Null,
            None if column.nullable && (!is_listed || (self.is_doris() && !self.is_old())) => {
                Value::Null
            }
            None => return Err(missing()),
        })
    }

    fn listed_columns(&self, insert: &Insert, table: &Table) -> Result<Vec<usize>, Refusal> {
        let Some(names) = &insert.columns else {
            return Ok((0..table.columns.len())
                .filter(|at| !table.columns[*at].is_generated() && !table.columns[*at].is_hidden())
                .collect());
        };
        let unknown = |name| {
            self.error(
                format!("Unknown column '{name}' in target table."),
                1064,
                format!("Unknown column '{name}' in '{}'", insert.table.1),
            )
        };
        let listed = names
            .iter()
            .map(|name| table.position(name).ok_or_else(|| unknown(name)));
        listed.collect()
    }

    fn check_listed(
        &self,
        insert: &Insert,
        table: &Table,
        listed: &[usize],
        is_partial: bool,
    ) -> Result<(), Refusal> {
        for (at, column) in table.columns.iter().enumerate() {
            let (name, is_listed) = (&column.name, listed.contains(&at));
            let takes_the_time = column
                .default
                .as_ref()
                .is_some_and(|it| it.starts_with("CURRENT_TIMESTAMP"));
            let is_sequence = table.sequence() == Some(at) && !takes_the_time;
            if column.is_generated() && is_listed {
                let doris = format!(
                    "The value specified for generated column '{name}' in table '{}' is not allowed.",
                    insert.table.1
                );
                return Err(self.error(
                    doris,
                    1064,
                    format!("generated column '{name}' can not be specified"),
                ));
            } else if is_listed || is_partial {
                continue;
            } else if is_sequence {
                return Err(self.analysis_error(format!(
                    "Table {} has sequence column, need to specify the sequence column",
                    insert.table.1
                )));
            } else if !self.is_doris() && self.default_of(column, false).is_err() {
                return Err(self.analysis_error(format!(
                    "'{name}' must be explicitly mentioned in column permutation:  {} ",
                    insert.columns.as_deref().unwrap_or_default().join(" ")
                )));
            }
        }
        Ok(())
    }

    pub(crate) fn plan(&self, mut insert: Insert) -> Result<Plan, Refusal> {
        let (database, name) = &insert.table;
        // Doris checks no privilege for EXPLAIN, and names the table of an overwrite oddly.
        let privilege = if insert.explain && self.is_doris() {
            "NONE"
        } else {
            "INSERT"
        };
        let table = self
            .with_table(&insert.table, privilege, false, |table| {
                table.without_rows()
            })
            .map_err(|refusal| match self.is_doris() {
                true if refusal.message.contains("Unknown table") => self.analysis_error(format!(
                    "Table [{name}] does not exist in database [{database}]."
                )),
                true if insert.overwrite && refusal.message.contains("denied") => Refusal {
                    message: refusal
                        .message
                        .replace(&format!("{database}."), &format!("{database}: ")),
                    ..refusal
                },
                true if refusal.message.contains("Unknown database") => {
                    self.analysis_error(format!("Database [{database}] does not exist."))
                }
                _ => refusal,
            })?;
        if table.is_view {
            let starrocks = "Only support insert into olap/mysql/iceberg/hive table";
            return Err(self.runtime_error(
                1064,
                "HY000",
                if self.is_doris() {
                    "the target table of insert into is not an OLAP table"
                } else {
                    starrocks
                },
            ));
        }
        if table.partitions.is_empty() && table.auto_partitioning.is_none() {
            let advice = format!(
                "Use `SHOW PARTITIONS FROM {name}` to see the currently partitions of this table. "
            );
            let gap = if self.is_doris() { " " } else { "" };
            return Err(self.analysis_error(format!(
                "data cannot be inserted into table with empty partition.{gap}{advice}"
            )));
        }
        if let Some(unknown) = insert.partitions.iter().find(|wanted| {
            table
                .partitions
                .iter()
                .all(|partition| partition.name != **wanted)
        }) {
            return Err(self.error(
                format!("partition {unknown} is not found in table {name}"),
                1064,
                format!("Unknown partition '{unknown}' in table '{name}'"),
            ));
        }
        let mut sign_place = None;
        if let Some(names) = &mut insert.columns
            && self.is_doris()
            && table.model == "UNIQUE"
            && let Some(place) = names.iter().position(|name| name == DELETE_SIGN)
        {
            names.remove(place);
            sign_place = Some(place);
        }
        let listed = self.listed_columns(&insert, &table)?;
        let sent = match insert.columns {
            Some(_) => self.partial_columns(&table, &listed)?,
            None => None,
        };
        self.check_listed(&insert, &table, &listed, sent.is_some())?;
        let is_kept = |at: usize| sent.as_ref().is_some_and(|sent| !sent.contains(&at));

        let given = match insert.rows {
            Rows::Values(rows) | Rows::Packed(rows) => rows,
            Rows::Constants(row) => vec![row],
            Rows::Select(queries) => {
                let purpose = if insert.explain {
                    Purpose::Explain
                } else {
                    Purpose::Insert
                };
                let mut rows = Vec::new();
                for query in &queries {
                    rows.extend(self.values_of(query, purpose)?.into_iter().map(literals));
                }
                rows
            }
        };
        let (mut rows, mut filtered, caster) =
            (Vec::with_capacity(given.len()), Vec::new(), self.caster());
        let formulas = table
            .formulas(caster)
            .map_err(|reason| self.analysis_error(reason))?;
        let mut signs = Vec::new();
        for mut cells in given {
            if cells.len() != listed.len() + usize::from(sign_place.is_some()) {
                return Err(self.error(
                    "Column count doesn't match value count",
                    1064,
                    "Values have unequal number of columns",
                ));
            }
            let mut has_sign = false;
            if let Some(place) = sign_place {
                let sign = evaluate(cells.remove(place), caster)
                    .map_err(|reason| self.analysis_error(reason))?;
                has_sign = sign.text() == "1";
            }

            let mut by_column: Vec<Option<Expr>> = vec![None; table.columns.len()];
            listed
                .iter()
                .zip(cells)
                .for_each(|(at, cell)| by_column[*at] = Some(cell));
            let (mut row, mut trouble) = (Vec::with_capacity(by_column.len()), None);
            for (column, cell) in table.columns.iter().zip(by_column) {
                // Only a new key gets what is put here.
                let is_kept = is_kept(row.len());
                let value = match cell {
                    None if is_kept => self.default_of(column, false).unwrap_or(Value::Null),
                    None | Some(Expr::Default) => self.default_of(column, cell.is_some())?,
                    Some(Expr::Literal(Value::Null))
                        if column.auto_increment && !self.is_doris() =>
                    {
                        return Err(self.analysis_error(
                            "`NULL` value is not supported for an AUTO_INCREMENT column",
                        ));
                    }
                    Some(expr) => {
                        evaluate(expr, caster).map_err(|reason| self.analysis_error(reason))?
                    }
                };
                row.push(match caster.cast(value, &column.ty) {
                    Ok(Value::Null) if column.auto_increment => Value::Number(
                        self.with_table(&insert.table, "NONE", false, Table::next_id)?
                            .to_string(),
                    ),
                    Ok(Value::Null) if !column.nullable && !column.is_generated() && !is_kept => {
                        trouble = Some(format!("null value for not null column {}", column.name));
                        Value::Null
                    }
                    Ok(value) => value,
                    Err(Trouble::Refused(reason)) => return Err(self.analysis_error(reason)),
                    Err(Trouble::Filtered(reason)) => {
                        trouble = Some(reason);
                        Value::Null
                    }
                });
            }
            for (at, formula) in &formulas {
                row[*at] = caster
                    .cast(formula(&row), &table.columns[*at].ty)
                    .unwrap_or(Value::Null);
            }
            let is_wanted =
                |name: &String| insert.partitions.is_empty() || insert.partitions.contains(name);
            if table.auto_partitioning.is_none()
                && !table
                    .partition_of(&row)
                    .is_some_and(|partition| is_wanted(&partition.name))
            {
                trouble = Some(
                    if self.is_doris() {
                        "no partition for this tuple"
                    } else {
                        "The row is out of partition ranges"
                    }
                    .into(),
                );
            }
            match trouble {
                Some(reason) => filtered.push(reason),
                None => {
                    rows.push(row);
                    signs.push(has_sign);
                }
            }
        }
        Ok(Plan {
            name: insert.table,
            table,
            overwrite: insert.overwrite,
            rows,
            signs,
            sent,
            filtered,
        })
    }
}
