//! Finds the journals of a command's tables, locks them, and reads them.

use std::collections::HashMap;
use std::fs::File;
use std::path::PathBuf;

use super::file::{JournalFile, Neighbours};
use super::locked::{LockedTable, LockedTables};
use super::server::Target;
use super::{Journal, Patience, aliases, doubts};
use crate::model::error::Result;
use crate::model::schema::TableName;
use crate::receipts::history::History;
use crate::server::locked::{Locked, ReceiptStore, Reservation};

/// The journals of one server's tables.
pub(crate) struct JournalStore<'a> {
    pub(crate) target: Target<'a>,
    /// The server's hosts and ports. Each address has journals of its own.
    pub(crate) address: String,
    /// The folder of the journals, where the user has named one.
    pub(crate) state_dir: Option<PathBuf>,
    pub(crate) patience: Patience,
}

/// A claimed table, with the files that must be locked for it.
struct Located {
    claim: Reservation,
    own: JournalFile,
    aliases: Vec<JournalFile>,
    warning: Option<String>,
}

impl JournalStore<'_> {
    fn file_of(&self, table: &TableName) -> Result<JournalFile> {
        JournalFile::locate(self.state_dir.as_deref(), &self.address, &table.to_string())
    }

    fn locate(&self, claims: Vec<Reservation>) -> Result<Vec<Located>> {
        let mut neighbours = None;
        let mut tables = Vec::new();
        for claim in claims {
            let warning = self.target.server().admit(&claim.table)?;
            let own = self.file_of(&claim.table)?;

            // Without labels and partition ids, nothing ties two addresses to one table.
            let mut aliases = Vec::new();
            if let Target::Labelled(server) = self.target {
                let neighbours = neighbours.get_or_insert_with(|| Neighbours::of(&own));
                aliases =
                    aliases::of_same_table(server, &claim.table, neighbours.aliases_of(&own))?;
            }
            tables.push(Located {
                claim,
                own,
                aliases,
                warning,
            });
        }
        Ok(tables)
    }

    /// Every process takes its locks in the same order, so that none waits for another for ever.
    fn lock_files(&self, tables: &[Located]) -> Result<Vec<File>> {
        let mut files = Vec::new();
        for table in tables {
            files.push(&table.own);
            files.extend(&table.aliases);
        }
        files.sort_by_key(|file| &file.path);
        files.dedup_by_key(|file| &file.path);

        let mut backoff = self.patience.backoff();
        let mut locks = Vec::new();
        for file in files {
            locks.push(file.lock(&mut backoff)?);
        }
        Ok(locks)
    }

    /// Joins a locked table's journal with the server's labels, and with its aliases.
    fn open(&self, table: Located) -> Result<LockedTable> {
        let blank = History::wanting(table.claim.wanted);
        let journal = Journal::open(
            table.claim.table,
            table.own,
            blank.clone(),
            self.patience.clone(),
        )?;

        if let Target::Labelled(server) = self.target {
            doubts::record_listing(server, &journal)?;
        }
        for alias in &table.aliases {
            aliases::take_over(&journal, alias.read(blank.clone())?)?;
        }
        Ok(LockedTable::new(journal, table.warning))
    }
}

impl ReceiptStore for JournalStore<'_> {
    fn peek(&self, table: &TableName, blank: History) -> Result<History> {
        let mut history = self.file_of(table)?.read(blank)?;

        if let Target::Labelled(server) = self.target {
            for entry in doubts::news(&history, &server.list_labels(table), 0) {
                history.apply(entry);
            }
        }
        Ok(history)
    }

    fn lock(&self, claims: Vec<Reservation>) -> Result<Box<dyn Locked + '_>> {
        let located = self.locate(merge_repeats(claims))?;
        let locks = self.lock_files(&located)?;

        let mut tables = indexmap::IndexMap::new();
        for table in located {
            tables.insert(table.claim.table.clone(), self.open(table)?);
        }
        Ok(Box::new(LockedTables {
            target: self.target,
            tables,
            locks,
        }))
    }
}

/// A table has one journal, however often it is claimed.
fn merge_repeats(claims: Vec<Reservation>) -> Vec<Reservation> {
    let mut positions: HashMap<TableName, usize> = HashMap::new();
    let mut merged: Vec<Reservation> = Vec::new();
    for claim in claims {
        if let Some(&position) = positions.get(&claim.table) {
            merged[position].wanted.extend(claim.wanted);
        } else {
            positions.insert(claim.table.clone(), merged.len());
            merged.push(claim);
        }
    }
    merged
}
