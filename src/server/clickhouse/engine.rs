//! What a table's engine does with the rows of one key.

use crate::model::schema::{Model, Table, fold};
use crate::model::syntax::Syntax;
use crate::sql::lexer::{self, Class, Token};

/// What `system.tables` says of a table's engine.
pub(super) struct Engine {
    pub(super) name: String,
    /// The name with its arguments and clauses.
    pub(super) full: String,
    pub(super) sorting_key: String,
    pub(super) partition_key: String,
}

/// The columns by which a ReplacingMergeTree picks the row that readers see.
pub(super) struct Replacing {
    pub(super) key: Vec<usize>,
    /// The greatest value wins, and of equal ones the latest.
    pub(super) version: Option<usize>,
    /// If the winning row has 1 here, readers see no row for its key.
    pub(super) deletion_mark: Option<usize>,
}

pub(super) fn tokens(sql: &str) -> Vec<Token<'_>> {
    lexer::solid(&lexer::tokens(sql, Syntax::Backslashes))
}

fn column_of(token: &Token<'_>, table: &Table) -> Option<usize> {
    table.column_named(&fold(&token.value()))
}

impl Engine {
    /// How a MergeTree merges rows, such as `Replacing`, or nothing for a plain one. `None` for
    /// an engine of another family.
    pub(super) fn merging(&self) -> Option<&str> {
        let local = self
            .name
            .trim_start_matches("Replicated")
            .trim_start_matches("Shared");
        local.strip_suffix("MergeTree")
    }

    /// `None` for another engine, and for a table that merges in a way that we cannot foresee.
    pub(super) fn replacing(&self, table: &Table) -> Option<Replacing> {
        if self.merging() != Some("Replacing") {
            return None;
        }
        let key = self.key(table)?;

        let (version, deletion_mark) = match self.named_columns(table)?[..] {
            [] => (None, None),
            [version] => (Some(version), None),
            [version, mark] if !table.columns[mark].generated && !key.contains(&mark) => {
                (Some(version), Some(mark))
            }
            _ => return None,
        };
        Some(Replacing {
            key,
            version,
            deletion_mark,
        })
    }

    /// The columns of the sorting key, if they alone decide which rows merge.
    fn key(&self, table: &Table) -> Option<Vec<usize>> {
        let mut key = Vec::new();
        for part in lexer::split_list(&tokens(&self.sorting_key), "(", ")") {
            let [only] = part else { return None };
            key.push(column_of(only, table).filter(|at| !table.columns[*at].generated)?);
        }

        // Rows of one key merge only within a partition, so the key must decide that.
        let partition_key = tokens(&self.partition_key);
        let decides_partition = partition_key
            .iter()
            .filter_map(|token| column_of(token, table))
            .all(|column| key.contains(&column));
        decides_partition.then_some(key)
    }

    /// Beside its paths, which are quoted, the engine may name a version and a mark of deletion.
    fn named_columns(&self, table: &Table) -> Option<Vec<usize>> {
        let full = tokens(&self.full);
        let has_arguments = full.get(1).is_some_and(|token| token.is("("));
        if !has_arguments {
            return Some(Vec::new());
        }

        let (arguments, _) = lexer::parenthesized(&full)?;
        arguments
            .iter()
            .filter(|token| matches!(token.class, Class::Word | Class::Name))
            .map(|token| column_of(token, table))
            .collect()
    }
}

impl Replacing {
    /// Gives the table its model, its key and its sequence column.
    pub(super) fn describe(&self, table: &mut Table) {
        table.keys = vec![self.key.clone()];
        let Some(version) = self.version else {
            table.model = Model::Unique;
            return;
        };

        // No record can give a generated version, and one in the key is the same for all its rows.
        table.model = Model::Sequenced;
        let column = &mut table.columns[version];
        column.is_sequence = !column.generated && !self.key.contains(&version);
    }
}
