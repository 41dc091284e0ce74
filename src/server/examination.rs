//! What `doctor` needs of a server, beyond what a load does.

use crate::model::error::Result;
use crate::model::schema::TableName;

/// A load into such a table touches no table that others use.
pub(crate) const SCRATCH_PREFIX: &str = "rowferry_doctor_";

pub(crate) trait Examinable {
    /// The server's version, in its own words.
    fn version(&self) -> String;

    /// The account's privileges, without any secret.
    fn grants(&self) -> Vec<String>;

    fn specimens(&self) -> Vec<Specimen>;

    /// The type of a column that adds up 1 for each row of a key, where the server has that.
    fn summed_type(&self) -> Option<&'static str> {
        None
    }

    /// Makes a table of an `id` and a `v` of this type. Its name starts with [`SCRATCH_PREFIX`].
    fn create_scratch(&self, name: &TableName, ty: &str) -> Result<Scratch>;

    /// Whether a table can have a column that picks the winner among a key's rows.
    fn has_sequence_columns(&self) -> bool {
        false
    }

    /// As [`Self::create_scratch`], for a table of the integers `id`, `v` and `w` that takes changes
    /// by its key `id`.
    fn create_keyed_scratch(&self, _: &TableName, _: Winner) -> Result<Scratch> {
        Ok(Scratch::LacksType(
            "the server takes no changes by key".into(),
        ))
    }

    /// False where the account can make a scratch table, and plainly cannot delete from it.
    fn may_delete_from(&self, _: &TableName) -> bool {
        true
    }

    /// Also drops whatever a load into it has made.
    fn drop_scratch(&self, name: &TableName) -> Result<()>;
}

/// Which of a key's rows a scratch table keeps.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Winner {
    Last,
    /// Its `w` is a sequence column. Only a server that has those is asked for this.
    GreatestW,
}

/// A type that a server may have, and values that it must keep, as a CSV file would give them.
#[derive(Clone, Copy)]
pub(crate) struct Specimen {
    pub(crate) ty: &'static str,
    pub(crate) values: &'static [&'static str],
}

/// What came of making a scratch table. The text is the reason.
pub(crate) enum Scratch {
    Made,
    Denied(String),
    LacksType(String),
}
