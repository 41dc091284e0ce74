//! What a load is to do to one table.
//!
//! The user's options are turned into an [`Intent`] once for each table. Options that the server
//! cannot obey fail here. From then on, only the code that reads the inputs looks at the options.

use crate::model::error::{Error, Result};
use crate::model::features::Features;
use crate::model::options::{Clear, Form, MaxDeletes, OnDuplicate, Options, Rerun};
use crate::sql::script::Template;

#[derive(Clone, Debug)]
pub(crate) struct Intent {
    /// What is done with a record that is a row to add.
    pub(crate) op: Op,
    /// Set if records are changes to the rows of their keys.
    pub(crate) keyed: Option<Keyed>,
    pub(crate) max_deletes: Option<MaxDeletes>,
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
    /// The folded name of the column by whose greatest stored value the next copy starts.
    pub(crate) since: Option<String>,
}

/// How records change the rows of their keys.
#[derive(Clone, Debug)]
pub(crate) struct Keyed {
    /// The names of `--key`. If there is none, one of the table's own keys is used.
    pub(crate) key: Vec<String>,
    /// A key that the table lacks becomes a new row. Otherwise its record is refused.
    pub(crate) inserts: bool,
    /// A record without a whole key is added as a new row. Otherwise it is refused.
    pub(crate) takes_keyless: bool,
    /// The inputs are pieces of a history, so that applying an old one would undo newer ones.
    pub(crate) is_history: bool,
    /// The user has said in which order a key's records apply.
    pub(crate) is_ordered: bool,
    /// A record keeps nothing of the row that it replaces.
    pub(crate) whole_rows: bool,
    /// The inputs have every row that is to stay.
    pub(crate) syncs: bool,
    /// The condition that a row must meet to be deleted by a sync.
    pub(crate) within: Option<String>,
    /// A failure must leave the table as it was, unless the user says otherwise.
    pub(crate) must_be_whole: bool,
}

impl Keyed {
    fn new(options: &Options) -> Self {
        let is_ordered = !options.order_by.is_empty();
        Self {
            key: options.key.clone(),
            inserts: !options.update_only,
            takes_keyless: !options.must_be_whole() && !is_ordered,
            is_history: options.delete_when.is_some() && !options.sync,
            is_ordered,
            whole_rows: options.whole_rows,
            syncs: options.sync,
            within: options.within.clone(),
            must_be_whole: options.must_be_whole(),
        }
    }
}

/// What a statement does with its rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Op {
    /// Adds them. For a key that the table holds, its own model decides whether to keep both rows,
    /// to merge them or to refuse.
    #[default]
    Insert,
    /// Adds those whose keys the table lacks.
    InsertNew,
    /// The first `key` cells of each row find a stored row, and the others are its new values.
    Update { key: usize },
    /// The first `key` cells of each row find the stored rows that are to go. If the table has a
    /// sequence column, a value that wins there follows them.
    Delete { key: usize },
}

impl Op {
    /// How many of a row's first cells find stored rows.
    pub(crate) fn key_width(self) -> usize {
        match self {
            Self::Insert | Self::InsertNew => 0,
            Self::Update { key } | Self::Delete { key } => key,
        }
    }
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
    /// A load that removes rows, and one by key that is more than an upsert.
    Replacements,
    /// None. Old rows go first, and new ones come batch by batch.
    Never,
}

impl Intent {
    /// Whether the inputs are a feed, whose old pieces would undo newer ones.
    pub(crate) fn is_history(&self) -> bool {
        self.keyed.as_ref().is_some_and(|keyed| keyed.is_history)
    }

    pub(crate) fn new(options: &Options, features: &Features) -> Result<Self> {
        if !options.key.is_empty() && !options.create && !options.is_by_key() {
            return Err(Error::usage(
                "--key needs --create, --sync, --delete-when, --update-only or --on-duplicate update",
            ));
        }

        let op = match options.on_duplicate {
            OnDuplicate::Error | OnDuplicate::Update => Op::Insert,
            OnDuplicate::Skip => Op::InsertNew,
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
            keyed: options.is_by_key().then(|| Keyed::new(options)),
            max_deletes: options.max_deletes,
            clearing,
            atomicity,
            rerun: options.rerun,
            label: options.label.clone(),
            partitions: options.partitions.clone(),
            has_expressions: options.columns.is_some(),
            verifies: options.verify,
            form: options.send,
            connections: options.connections,
            since: None,
        };
        intent.check_against(features)?;
        Ok(intent)
    }

    pub(crate) fn empties(&self) -> bool {
        self.clearing == Some(Clearing::Everything)
    }

    /// Whether a failure must leave the table as it was, as far as the server can do that.
    pub(crate) fn is_all_or_nothing(&self) -> bool {
        let must_be_whole = self.keyed.as_ref().is_some_and(|keyed| keyed.must_be_whole);
        match self.atomicity {
            Atomicity::Always => true,
            Atomicity::Replacements => must_be_whole || self.clearing.is_some(),
            Atomicity::Never => false,
        }
    }

    fn check_against(&self, features: &Features) -> Result<()> {
        if self.keyed.is_some() && self.clearing.is_some() && !features.has_transactions {
            return Err(Error::usage(format!(
                "{} cannot clear a table and change it by key in one load; its key tables keep a key's last row without --on-duplicate and --order-by",
                features.dialect
            )));
        }

        let refusals = &features.refusals;
        let is_atomic = self.atomicity == Atomicity::Always;
        let has_statement = matches!(self.clearing, Some(Clearing::Statement { .. }));

        let wishes = [
            (is_atomic, &refusals.atomic),
            (self.op == Op::InsertNew, &refusals.on_duplicate),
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
