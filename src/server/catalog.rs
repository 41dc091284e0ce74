//! What a server says of its tables, and how they are made and altered.

use crate::infer::Draft;
use crate::model::error::{Error, Result};
use crate::model::schema::{Table, TableName};

/// What stands behind a table's name. A table has the server's own spelling of its name.
pub(crate) enum Described {
    Table(Table),
    /// It can be read and emptied, but no load into it could be safe, as on MyISAM.
    Unsafe {
        table: Table,
        why: Error,
    },
    /// A view, also a materialized one that the server lists among its tables.
    View {
        name: TableName,
        why: Error,
    },
    /// Something else that holds no rows of its own to load, such as an external table.
    Other {
        name: TableName,
        why: Error,
    },
    /// The text says so, and may name a table that is spelt nearly alike.
    NoTable(String),
    NoDatabase(Error),
}

impl Described {
    /// The name in the server's own spelling, if anything has it.
    pub(crate) fn name(&self) -> Option<&TableName> {
        match self {
            Self::Table(table) | Self::Unsafe { table, .. } => Some(&table.name),
            Self::View { name, .. } | Self::Other { name, .. } => Some(name),
            Self::NoTable(_) | Self::NoDatabase(_) => None,
        }
    }

    /// The table, if rows can be loaded into it.
    pub(crate) fn loadable(self) -> Result<Table> {
        match self {
            Self::Table(table) => Ok(table),
            Self::NoTable(message) => Err(Error::usage(message)),
            Self::Unsafe { why, .. }
            | Self::View { why, .. }
            | Self::Other { why, .. }
            | Self::NoDatabase(why) => Err(why),
        }
    }

    /// The table, if its rows can be read.
    pub(crate) fn readable(self) -> Result<Table> {
        match self {
            Self::Unsafe { table, .. } => Ok(table),
            other => other.loadable(),
        }
    }
}

pub(crate) enum SchemaChange<'a> {
    Create {
        name: &'a TableName,
        draft: &'a Draft,
    },
    /// The draft has only the new columns, which are nullable.
    AddColumns { table: &'a Table, draft: &'a Draft },
}

/// A schema change in a server's words.
pub(crate) struct Design {
    /// The statement, then any that will do where the server is too small or too old for it.
    pub(crate) choices: Vec<String>,
    /// The table as it will be, so that the input can be checked before it is made.
    pub(crate) table: Table,
    /// What the user may not expect of its types.
    pub(crate) doubts: Vec<String>,
}

/// Statements that change a schema.
#[derive(Clone, Copy)]
pub(crate) enum Ddl<'a> {
    Create(&'a Design),
    AddColumns(&'a Design),
    /// A seed's schema, each statement with its line. What exists already is passed over.
    Script {
        path: &'a std::path::Path,
        statements: &'a [(usize, String)],
    },
}

/// What a trigger does to one table.
#[derive(Clone)]
pub(crate) struct Effect {
    /// The trigger's own table.
    pub(crate) table: TableName,
    /// Otherwise it is on DELETE.
    pub(crate) is_on_insert: bool,
    pub(crate) target: TableName,
    pub(crate) adds_rows: bool,
    /// It changes rows of a table that its own references, also by way of others, and the server
    /// cannot leave the check of those references for later.
    pub(crate) updates_parent: bool,
    pub(crate) may_fail: bool,
}

impl Effect {
    pub(crate) fn is_filling(&self) -> bool {
        self.is_on_insert && self.adds_rows
    }
}
