//! Removing a table's rows in a transaction, so that the removal neither cascades nor leaves orphans.
//!
//! Wherever other tables reference this one, the removal runs without the server's checks. Every
//! reference is then checked just before the commit, when the new rows are there.

use super::foreign_keys;
use super::numbering::Numbering;
use super::removal::Remover;
use crate::intent::Atomicity;
use crate::model::error::{Error, Result};
use crate::model::schema::{Reference, TableName};
use crate::model::syntax::Syntax;
use crate::server::batch::{Destination, Removal};
use crate::server::wire::{Pool, Session};
use crate::sql::lexer::{self, Class};

/// What the removals of one table's transaction leave for the rest of it to do.
pub(super) struct Replacement {
    pub(super) table: TableName,
    /// What the user can do about a key that would go while it is referenced.
    remedy: &'static str,
    numbering: Option<Numbering>,
    references: Vec<Reference>,
}

/// The words of the user's statement, any of which may name another table that it removes rows of.
fn names_in(removal: Removal<'_>) -> Vec<String> {
    let Removal::Statement { sql, .. } = removal else {
        return Vec::new();
    };
    let tokens = lexer::tokens(sql, Syntax::Backslashes);
    let names = tokens
        .iter()
        .filter(|token| matches!(token.class, Class::Word | Class::Name));
    names.map(|token| token.value()).collect()
}

impl Replacement {
    pub(super) fn new(to: Destination<'_>) -> Self {
        let remedy = if to.intent.atomicity == Atomicity::Never {
            "leave out --no-atomic"
        } else {
            "keep that key in the input"
        };
        Self {
            table: to.table.name.clone(),
            remedy,
            numbering: None,
            references: Vec::new(),
        }
    }

    /// `session` is in a transaction.
    pub(super) fn remove(
        &mut self,
        remover: Remover<'_>,
        session: &mut Session,
        removal: Removal<'_>,
    ) -> Result<()> {
        let references = foreign_keys::references(remover.pool, &self.table, &names_in(removal))?;
        let checks =
            foreign_keys::checks_for_deleting(remover.pool, remover.to.table, &references)?;

        remover.delete(session, removal, checks)?;
        self.references.extend(references);

        if matches!(removal, Removal::Everything { .. }) {
            self.numbering = remover.start_numbering(session)?;
        }
        Ok(())
    }

    /// `Some` once the table has been emptied, if it has an auto-increment column.
    pub(super) fn numbering(&mut self) -> Option<&mut Numbering> {
        self.numbering.as_mut()
    }

    /// Fails unless every key that is referenced has survived.
    pub(super) fn check_references(&self, pool: &Pool, session: &mut Session) -> Result<()> {
        for reference in &self.references {
            self.check_new_ids(pool, reference)?;
            self.check_orphans(session, reference)?;
        }
        Ok(())
    }

    /// An id that was given anew may match a reference, and still be that of another row.
    fn check_new_ids(&self, pool: &Pool, reference: &Reference) -> Result<()> {
        let Some(id) = self.numbering.as_ref().and_then(Numbering::filled_column) else {
            return Ok(());
        };
        let child = &reference.child;
        let is_referenced = reference
            .key
            .parent_columns
            .iter()
            .any(|column| column == id);

        if is_referenced && *child != self.table && pool.holds_rows(child)? != Some(false) {
            return Err(self.refusal(format!(
                "{child} references `{id}`, and new ids could name other rows than before; give each row its `{id}`"
            )));
        }
        Ok(())
    }

    fn check_orphans(&self, session: &mut Session, reference: &Reference) -> Result<()> {
        let Reference { child, key } = reference;
        let action = format!("check the rows of {child} that reference {}", self.table);
        let orphan = foreign_keys::first_orphan(session, child, key);

        if let Some(orphan) = orphan.map_err(|error| error.during(&action))? {
            return Err(self.refusal(format!(
                "{child} has {orphan}, which would match no row of {}; {}, or remove the rows that reference it",
                key.parent, self.remedy
            )));
        }
        Ok(())
    }

    fn refusal(&self, reason: String) -> Error {
        Error::input(
            self.table.to_string(),
            format!("{reason}. Nothing was changed"),
        )
    }
}
