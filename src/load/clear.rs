//! Emptying the table, or part of it, once the input has passed its checks.

use super::Job;
use crate::check::Checked;
use crate::commit::transactional::Transaction;
use crate::connection::Fault;
use crate::encode::Row;
use crate::error::{Error, Result};
use crate::options::Clear;
use crate::record::Halt;
use crate::report::Report;
use crate::server::reply::{self, Reply};
use crate::sql::lexer::Syntax;
use crate::sql::quote;
use crate::sql::script::Template;

/// The user's statement with its parameters, if there is one.
pub(super) fn statement(clear: &Clear) -> Result<Option<String>> {
    let Clear::Statement { sql, params } = clear else { return Ok(None) };
    Ok(Some(Template::parse("--clear", sql, Syntax::MySql, params)?.with_literals(params)))
}

impl Job<'_> {
    fn not_cleared(&self, fault: Fault) -> Error {
        fault.during(&format!("clear {}", self.table().name))
    }

    /// A failed export must not wipe a table.
    pub(super) fn check_replacement(&self, report: &Report) -> Result<()> {
        let table = &self.table().name;
        match self.intake.inputs.iter().find(|input| input.is_void()) {
            Some(input) => Err(Error::input(
                input.to_string(),
                format!(
                    "is empty, so {table} was left as it is; a header alone, or [], would empty it"
                ),
            )),
            None if report.accepted_rows() == 0 && report.rejected_rows > 0 => {
                Err(Error::Rejected {
                    rejected: report.rejected_rows,
                    total: report.rejected_rows,
                    remedy: format!("{table} is not cleared for no rows"),
                })
            }
            None => Ok(()),
        }
    }

    /// Has the server plan an INSERT of the first row, to find a missing privilege or a wrong
    /// expression before anything is removed.
    pub(crate) fn rehearse(&self, checked: &Checked) -> Result<()> {
        let Some(input) = checked.surveys.iter().position(|survey| survey.outline.rows() > 0)
        else {
            return Ok(());
        };
        let survey = &checked.surveys[input];
        let (source, mut encoder) = self.intake.open(input, &survey.readings)?;
        encoder.columns = self.listed(checked);
        let mut row = Row::default();
        let is_accepted = |encoded: Result<bool, _>, row: &Row| {
            matches!(encoded, Ok(true)) && (row.sql.len() as u64) < self.intake.caps().bytes
        };
        if source
            .scan(&mut |record| {
                if is_accepted(encoder.encode(record, &mut row), &row) {
                    Err(Halt::Enough)
                } else {
                    Ok(())
                }
            })?
            .is_some()
        {
            return Ok(());
        }
        let Err(fault) = self
            .server
            .query(&self.insert(self.route(checked), &encoder.columns).rehearsal(&row.sql))
        else {
            return Ok(());
        };
        let reply = if self.server.dialect().has_labels() {
            reply::of_labelled(&Err(fault.clone()), "")
        } else {
            reply::of_transactional(&fault)
        };
        // Without an expression of the user's, a syntax error means only that EXPLAIN takes no INSERT.
        match reply == Reply::Fatal
            && (self.intake.options.columns.is_some() || !reply::is_bad_syntax(&fault))
        {
            true => Err(fault.during(&format!("insert into {}", self.table().name))),
            false => Ok(()),
        }
    }

    /// Never repeated: a clear that was only delayed could land after our rows.
    pub(crate) fn clear(&self) -> Result<()> {
        let (server, table) = (self.server, &self.table().name);
        if let Some(sql) = statement(&self.intake.options.clear)? {
            return server.execute_once(&sql).map_err(|fault| self.not_cleared(fault));
        }
        let truncate = format!("TRUNCATE TABLE {}", quote::table(table));
        // MySQL will not truncate a referenced table, even when nothing points at its rows.
        let truncated = match server.check_unreferenced(table, &self.emptied_with)? {
            false => server.execute_once(&truncate),
            true => Transaction::begin(server, false)
                .and_then(|mut transaction| transaction.execute(&truncate)),
        };
        truncated.map_err(|fault| self.not_cleared(fault))
    }

    /// TRUNCATE would commit at once, so a transaction deletes.
    pub(super) fn clear_within(&self, transaction: &mut Transaction) -> Result<()> {
        let (table, clear) = (&self.table().name, &self.intake.options.clear);
        let cleared = match statement(clear)? {
            Some(sql) => transaction.execute(&sql),
            None if *clear == Clear::Truncate => {
                self.server.check_unreferenced(table, &[])?;
                transaction.execute_unchecked(&format!("DELETE FROM {}", quote::table(table)))
            }
            None => Ok(()),
        };
        cleared.map_err(|fault| self.not_cleared(fault))
    }
}
