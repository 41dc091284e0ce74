//! The checking pass of a load by key: which key it goes by, and where its changes go.

use super::InputSet;
use crate::encode::{Change, RecordKey};
use crate::intent::Keyed;
use crate::model::error::{Error, Result, suggestion};
use crate::model::schema::{Model, fold};

/// Where a record is among a command's inputs. Records apply in this order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Spot {
    pub(crate) input: usize,
    pub(crate) position: u64,
    pub(crate) line: u64,
}

/// Takes the changes that the checking pass reads.
pub(crate) trait ChangeSink: Send {
    /// The pass starts, or starts again, with this key. All earlier changes are void.
    fn start(&mut self, key: &[usize]);

    /// The changes that follow have a cell for each of these columns.
    fn start_input(&mut self, columns: &[usize]) -> Result<()>;

    fn add(&mut self, spot: Spot, change: &Change) -> Result<()>;
}

/// For a pass that is run only for what it refuses.
pub(super) struct Discard;

impl ChangeSink for Discard {
    fn start(&mut self, _: &[usize]) {}

    fn start_input(&mut self, _: &[usize]) -> Result<()> {
        Ok(())
    }

    fn add(&mut self, _: Spot, _: &Change) -> Result<()> {
        Ok(())
    }
}

impl InputSet<'_> {
    /// The keys that the load may go by. It takes the first that any record gives.
    pub(super) fn candidate_keys(&self, keyed: &Keyed) -> Result<Vec<RecordKey>> {
        let table = self.table();
        let named = self.named_key(keyed)?;

        if !self.features.has_transactions {
            self.check_own_key(&named)?;
        }

        let keys = if named.is_empty() {
            table.keys.clone()
        } else {
            vec![named]
        };
        if keys.is_empty() {
            return Err(Error::usage(format!(
                "{} has no primary or unique key; name the columns that identify a row with --key",
                table.name
            )));
        }

        // Without transactions, rows whose keys are NULL would replace each other.
        let to_record_key = |columns: Vec<usize>| {
            let draws_id = columns.iter().any(|it| table.columns[*it].auto_increment);
            let is_optional = keyed.takes_keyless && (self.features.has_transactions || draws_id);
            RecordKey {
                columns,
                is_optional,
            }
        };
        Ok(keys.into_iter().map(to_record_key).collect())
    }

    /// The columns of `--key`.
    fn named_key(&self, keyed: &Keyed) -> Result<Vec<usize>> {
        let table = self.table();

        let mut columns = Vec::new();
        for name in &keyed.key {
            let found = self.encoder.column_for(name);
            let Some(column) = found.and_then(|column| table.column_named(&column.folded_name))
            else {
                let known = table.columns.iter().map(|column| column.name.as_str());
                return Err(Error::usage(format!(
                    "--key names `{name}`, which is not a column of {}{}",
                    table.name,
                    suggestion(&fold(name), known)
                )));
            };

            if !columns.contains(&column) {
                columns.push(column);
            }
        }
        Ok(columns)
    }

    /// A server without transactions changes a row only by writing another with its key.
    fn check_own_key(&self, named: &[usize]) -> Result<()> {
        let table = self.table();
        let dialect = self.features.dialect;

        let keeps_one_row = matches!(
            table.model,
            Model::Unique | Model::Sequenced | Model::Primary
        );
        let Some(own) = table.keys.first().filter(|_| keeps_one_row) else {
            return Err(Error::usage(format!(
                "{dialect} changes rows by key only in a table that keeps one row for each key, which {} does not; replace rows with --clear or --truncate instead",
                table.name
            )));
        };

        let is_own = named.len() == own.len() && named.iter().all(|column| own.contains(column));
        if !named.is_empty() && !is_own {
            return Err(Error::usage(format!(
                "{dialect} changes the rows of {} only by their own key, {}; leave out --key",
                table.name,
                table.column_list(own)
            )));
        }
        Ok(())
    }
}
