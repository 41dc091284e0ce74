//! Partial updates: when an INSERT is one, which columns it then writes, and what a backend refuses.

use super::Personality;
use super::column::Column;
use super::planning::Plan;
use super::session::Session;
use super::table::Table;
use super::wire::Refusal;

fn default_is_expression(column: &Column) -> bool {
    let default = column.default.as_deref().unwrap_or_default();
    default == "uuid()" || default.starts_with("CURRENT_TIMESTAMP")
}

/// The places of the columns that a generated column is computed from.
fn inputs_of(column: &Column, table: &Table) -> Vec<usize> {
    let names = column.formula.iter().flat_map(|formula| formula.columns());
    names.filter_map(|name| table.position(name)).collect()
}

impl Session {
    /// The columns that go to the backends, if an INSERT of the listed ones is a partial update.
    pub(crate) fn partial_columns(
        &self,
        table: &Table,
        listed: &[usize],
    ) -> Result<Option<Vec<usize>>, Refusal> {
        let is_partial = if self.is_doris() {
            self.is_partial_on_doris(table, listed)?
        } else {
            self.is_partial_on_starrocks(table, listed)?
        };
        if !is_partial {
            return Ok(None);
        }

        let mut sent = listed.to_vec();
        for (at, column) in table.columns.iter().enumerate() {
            // StarRocks computes such a default anew, although the statement leaves the column out.
            let is_computed = column.is_generated()
                || column.is_set_on_update
                || (!self.is_doris() && default_is_expression(column));
            if is_computed && !sent.contains(&at) {
                sent.push(at);
            }
        }
        Ok(Some(sent))
    }

    fn is_partial_on_doris(&self, table: &Table, listed: &[usize]) -> Result<bool, Refusal> {
        if !self.is_on("enable_unique_key_partial_update")
            || !table.merges_on_write()
            || !table.sorted_by.is_empty()
        {
            return Ok(false);
        }
        if table.has_synchronous_view {
            return Err(self.analysis_error(
                "Can't do partial update on merge-on-write Unique table with sync materialized view.",
            ));
        }

        let is_input = |at| {
            let mut columns = table.columns.iter();
            columns.any(|column| inputs_of(column, table).contains(&at))
        };
        let mut lacks_column = false;
        let mut lacks_drawn_key = false;
        for (at, column) in table.columns.iter().enumerate() {
            let name = &column.name;
            if listed.contains(&at) {
                if column.is_hidden() && self.is_old() {
                    return Err(self.analysis_error(format!(
                        "Partial update should not include invisible column except delete sign column: {name}"
                    )));
                }
            } else if at < table.key_len && column.auto_increment {
                lacks_drawn_key = true;
            } else if at < table.key_len {
                return Err(self.analysis_error(format!(
                    "Partial update should include all key columns, missing: {name}"
                )));
            } else if is_input(at) && !column.is_generated() {
                return Err(self.analysis_error(format!(
                    "Partial update should include all ordinary columns referenced by generated columns, missing: {name}"
                )));
            } else {
                lacks_column |= !column.is_hidden();
            }
        }
        Ok(lacks_column && !lacks_drawn_key)
    }

    /// Before 3.3, the columns that are left out get their defaults.
    fn is_partial_on_starrocks(&self, table: &Table, listed: &[usize]) -> Result<bool, Refusal> {
        if table.model != "PRIMARY" || self.is(Personality::OldStarRocks) {
            return Ok(false);
        }

        let mut lacks_column = false;
        for (at, column) in table.columns.iter().enumerate() {
            if listed.contains(&at) || column.is_generated() {
                continue;
            }
            if at < table.key_len && column.default.is_none() && !column.auto_increment {
                let message = format!("missing key columns:{} for primary key table", column.name);
                return Err(self.error("", 6014, message));
            }
            lacks_column = true;
        }

        let is_given = |at: &usize| listed.contains(at) || *at < table.key_len;
        for column in &table.columns {
            if lacks_column && !inputs_of(column, table).iter().all(is_given) {
                let name = &column.name;
                let message = format!("missing dependency column for generated column {name}");
                return Err(self.error("", 6015, message));
            }
        }
        Ok(lacks_column)
    }

    /// The backends' checks of a partial update.
    pub(crate) fn check_partial_rows(&self, plan: &Plan) -> Result<(), Refusal> {
        let Some(sent) = plan.sent.as_ref().filter(|_| !plan.overwrite) else {
            return Ok(());
        };
        if self.is_doris() {
            return self.check_new_keys(plan, sent);
        }

        let is_sent = |name: &String| {
            plan.table
                .position(name)
                .is_some_and(|at| sent.contains(&at))
        };
        if plan.table.sorted_by.iter().all(is_sent) {
            return Ok(());
        }
        let message = "partial update on table with sort key must provide all sort key columns";
        Err(self.runtime_error(5609, "22000", message))
    }

    fn check_new_keys(&self, plan: &Plan, sent: &[usize]) -> Result<(), Refusal> {
        let new_key = self.with_table(&plan.name, "NONE", false, |table| {
            let rows = plan.rows.iter().zip(&plan.signs);
            let mut keys = rows
                .filter(|(_, sign)| !**sign)
                .map(|(row, _)| &row[..table.key_len]);
            keys.find(|key| !table.by_key.contains_key(*key))
                .map(|key| key[0].text())
        })?;
        let Some(key) = new_key else {
            return Ok(());
        };

        if self.is_old() && self.is_on("enable_insert_strict") {
            return Err(self.analysis_error("Insert has filtered data in strict mode"));
        }
        if self.variable("partial_update_new_key_behavior") == "ERROR" {
            return Err(self.analysis_error(format!(
                "Can't append new rows in partial update when partial_update_new_key_behavior is ERROR. Row with key=[{key}] is not in table."
            )));
        }
        for (at, column) in plan.table.columns.iter().enumerate() {
            let can_be_filled =
                column.nullable || column.default.is_some() || column.auto_increment;
            if !sent.contains(&at) && !can_be_filled {
                return Err(self.analysis_error(format!(
                    "the unmentioned column `{}` should have default value or be nullable for newly inserted rows in non-strict mode partial update",
                    column.name
                )));
            }
        }
        Ok(())
    }
}
