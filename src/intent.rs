//! What a load is to do to one table.
//!
//! The user's options are turned into an [`Intent`] once for each table. Options that the server
//! cannot obey fail here. From then on, only the code that reads the inputs looks at the options.

use crate::model::error::{Error, Result};
use crate::model::features::Features;
use crate::model::options::{Clear, Form, OnDuplicate, Options, Rerun};
use crate::sql::script::Template;

#[derive(Clone, Debug)]
pub(crate) struct Intent {
    pub(crate) op: Op,
    pub(crate) clearing: Option<Clearing>,
    pub(crate) atomicity: Atomicity,
    pub(crate) rerun: Rerun,
    /// The name that the user has given the load, which makes it other data than any under another.
    pub(crate) label: Option<String>,
    /// The only partitions that may get rows. If there is none, all may.
    pub(crate) partitions: Vec<String>,
    /// The user has written SQL for some columns.
    pub(crate) has_expressions: bool,
    /// The load ends by comparing every row with the table.
    pub(crate) verifies: bool,
    pub(crate) form: Form,
    /// How many batches may be on their way at once, if the user has chosen that.
    pub(crate) connections: Option<usize>,
}

/// What a statement does with its rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Op {
    /// Adds them. For a key that the table holds, its own model decides whether to keep both rows,
    /// to merge them or to refuse.
    #[default]
    Insert,
    /// Adds those whose keys the table lacks.
    InsertNew,
    /// The stored row gets the new values.
    Upsert,
    /// The first `key` cells of each row find a stored row, and the others are its new values.
    Update { key: usize },
    /// The first `key` cells of each row find the stored rows that are to go. If the table has a
    /// sequence column, a value that wins there follows them.
    Delete { key: usize },
}

/// The rows that go before the new ones come.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Clearing {
    Everything,
    /// Those that the user's statement removes. It has a parameter for each `?`.
    Statement {
        sql: String,
        params: Vec<String>,
    },
}

/// How much of a load must happen all or nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Atomicity {
    /// Every load, also one that only adds rows.
    Always,
    /// A load that removes rows.
    Replacements,
    /// None. Old rows go first, and new ones come batch by batch.
    Never,
}

impl Intent {
    pub(crate) fn new(options: &Options, features: &Features) -> Result<Self> {
        let op = match options.on_duplicate {
            OnDuplicate::Error => Op::Insert,
            OnDuplicate::Skip => Op::InsertNew,
            OnDuplicate::Update => Op::Upsert,
        };
        let clearing = match &options.clear {
            Clear::Nothing => None,
            Clear::Truncate => Some(Clearing::Everything),
            Clear::Statement { sql, params } => {
                Template::parse("--clear", sql, features.syntax, params)?;
                Some(Clearing::Statement {
                    sql: sql.clone(),
                    params: params.clone(),
                })
            }
        };
        let atomicity = if options.atomic {
            Atomicity::Always
        } else if options.no_atomic {
            Atomicity::Never
        } else {
            Atomicity::Replacements
        };

        let intent = Self {
            op,
            clearing,
            atomicity,
            rerun: options.rerun,
            label: options.label.clone(),
            partitions: options.partitions.clone(),
            has_expressions: options.columns.is_some(),
            verifies: options.verify,
            form: options.send,
            connections: options.connections,
        };
        intent.check_against(features)?;
        Ok(intent)
    }

    pub(crate) fn empties(&self) -> bool {
        self.clearing == Some(Clearing::Everything)
    }

    fn check_against(&self, features: &Features) -> Result<()> {
        let refusals = &features.refusals;
        let is_atomic = self.atomicity == Atomicity::Always;
        let has_statement = matches!(self.clearing, Some(Clearing::Statement { .. }));

        let wishes = [
            (is_atomic, &refusals.atomic),
            (self.op != Op::Insert, &refusals.on_duplicate),
            (!self.partitions.is_empty(), &refusals.partitions),
            (is_atomic && has_statement, &refusals.atomic_clear),
        ];
        for (is_asked, refusal) in wishes {
            if is_asked && let Some(message) = refusal {
                return Err(Error::usage(message));
            }
        }
        Ok(())
    }
}
