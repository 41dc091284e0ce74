//! Removing rows on ClickHouse.
//!
//! A removal goes on after its client has gone, and a DELETE leaves a mutation that goes on after
//! the statement itself. Meanwhile the table shows rows that are about to go. So a removal is in the
//! journal before it is sent, and stays there until no mutation of the table is unfinished.

use super::waiting::{Mutations, Unanswered};
use super::{ClickHouse, quote, reply};
use crate::model::error::{Error, Result};
use crate::model::schema::{Table, TableName};
use crate::model::syntax::Syntax;
use crate::receipts::history::Entry;
use crate::receipts::table_change::{ChangeKind, TableChange};
use crate::server::batch::Removal;
use crate::server::journal::{Journal, now};
use crate::server::select;
use crate::sql::lexer;
use crate::sql::script::Template;

pub(super) struct Remover<'a> {
    pub(super) server: &'a ClickHouse,
    pub(super) journal: &'a Journal,
}

/// A DELETE or a TRUNCATE.
struct Delete {
    kind: ChangeKind,
    sql: String,
}

impl Delete {
    fn of(table: &Table, removal: Removal<'_>) -> Result<Self> {
        let name = quote::table(&table.name);
        Ok(match removal {
            Removal::Everything { .. } => Self {
                kind: ChangeKind::Truncate,
                sql: format!("TRUNCATE TABLE {name}"),
            },
            Removal::Statement { sql, params } => {
                let template = Template::parse("--clear", sql, Syntax::Backslashes, params)?;
                let sql = template.fill(|at| format!(" {} ", quote::string(&params[at])));
                Self {
                    kind: ChangeKind::Clear,
                    sql,
                }
            }
            Removal::Paths { column, paths } => {
                let among = select::among_paths(table, column, paths, &quote::WORDS);
                Self {
                    kind: ChangeKind::DeletePaths,
                    sql: format!("ALTER TABLE {name} DELETE WHERE {among}"),
                }
            }
        })
    }

    /// A SETTINGS clause in the user's statement may make it answer before it is done.
    fn may_answer_early(&self) -> bool {
        lexer::tokens(&self.sql, Syntax::Backslashes)
            .iter()
            .any(|token| token.is("settings"))
    }
}

/// The comment that a statement starts with, by which a later run finds it on the server.
fn marker(change: &TableChange) -> String {
    format!("/* rowferry {:x} */", change.id)
}

impl Remover<'_> {
    /// Returns once the rows are gone.
    pub(super) fn remove(&self, table: &Table, removal: Removal<'_>) -> Result<()> {
        let emptied_too = match removal {
            Removal::Everything { together } => together,
            Removal::Statement { .. } | Removal::Paths { .. } => &[],
        };
        self.check_views(emptied_too)?;

        self.run(table, &Delete::of(table, removal)?)
    }

    /// Returns once the rows for which this condition holds are gone, in all their versions.
    pub(super) fn remove_where(&self, table: &Table, condition: &str) -> Result<()> {
        let name = quote::table(&table.name);
        let delete = Delete {
            kind: ChangeKind::Clear,
            sql: format!("ALTER TABLE {name} DELETE WHERE {condition}"),
        };
        self.run(table, &delete)
    }

    fn run(&self, table: &Table, delete: &Delete) -> Result<()> {
        let change = self.send(delete)?;
        if self.server.await_mutations(&table.name)? == Mutations::Hidden
            && delete.may_answer_early()
        {
            return self.leave_unexplained(&change);
        }

        // Mutations finish in order, so one that is done has all earlier ones behind it.
        for change in self.journal.open_changes() {
            self.close(&change)?;
        }
        Ok(())
    }

    /// Fails if a materialized view has copied the table's rows to another, where they would stay.
    fn check_views(&self, emptied_too: &[TableName]) -> Result<()> {
        let name = self.journal.table();
        for target in self.server.targets_of_views(name)? {
            let keeps_copies = !emptied_too.contains(&target);
            if keeps_copies && self.server.look_for_rows(&target)? != Some(false) {
                return Err(Error::usage(format!(
                    "a materialized view has put the rows of {name} into {target}, which would get them twice; \
                     remove them from both yourself, and load with --only-missing"
                )));
            }
        }
        Ok(())
    }

    /// Returns the change that the server has taken. It is repeated only if it was not begun.
    fn send(&self, delete: &Delete) -> Result<TableChange> {
        let pool = &self.server.pool;
        let action = format!("clear {}", self.journal.table());

        let mut backoff = pool.backoff();
        loop {
            // Nothing is in doubt because of a connection that was lost while it was idle.
            self.server.query("SELECT 1", &action)?;
            let mut session = pool.session().map_err(|error| error.during("connect"))?;
            let change = self.announce(delete.kind.clone())?;

            let Err(error) = session.execute(&format!("{} {}", marker(&change), delete.sql)) else {
                return Ok(change);
            };
            if reply::was_never_begun(&error) {
                self.journal.close_change(&change)?;
            }
            if !reply::is_postponed(&error) || !backoff.wait(&error.to_string())? {
                return Err(error.during(&action));
            }
        }
    }

    fn announce(&self, kind: ChangeKind) -> Result<TableChange> {
        let change = TableChange {
            id: fastrand::u64(..),
            kind,
            at: now(),
            longest: self.server.pool.timeout().as_secs().cast_signed(),
            connection: None,
            versions: None,
            is_committed: false,
            transaction: None,
            is_unexplained: false,
        };
        self.journal.record_change(&change)?;
        Ok(change)
    }

    /// Waits for the removals that earlier runs have left on record.
    pub(super) fn settle(&self) -> Result<()> {
        let table = self.journal.table();
        for change in self.journal.open_changes() {
            let unanswered = Unanswered {
                what: "a removal",
                condition: format!("startsWith(query, {})", quote::string(&marker(&change))),
                at: change.at,
                timeout: change.longest,
            };
            self.server.outlast(table, &unanswered)?;

            // Another replica may have taken the statement, and this one not know of it yet.
            self.server.catch_up(table)?;

            let leaves_mutation = change.kind != ChangeKind::Truncate;
            if self.server.await_mutations(table)? == Mutations::Hidden && leaves_mutation {
                self.leave_unexplained(&change)?;
            } else {
                self.close(&change)?;
            }
        }
        Ok(())
    }

    /// A mutation has no timeout. While it is on record, the plan takes no row for present.
    fn leave_unexplained(&self, change: &TableChange) -> Result<()> {
        if change.is_unexplained {
            return Ok(());
        }
        self.note_effect(change)?;
        self.journal.leave_unexplained(change)
    }

    fn close(&self, change: &TableChange) -> Result<()> {
        self.note_effect(change)?;
        self.journal.close_change(change)
    }

    /// Only a removal by paths is known to leave the rows of other loads alone.
    fn note_effect(&self, change: &TableChange) -> Result<()> {
        if change.kind != ChangeKind::DeletePaths && !change.is_unexplained {
            self.journal.record(Entry::Disturbed)?;
        }
        Ok(())
    }
}
