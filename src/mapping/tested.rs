//! The names whose values the client itself reads: for `--where`, `--delete-when` and `--order-by`.

use std::ops::Range;

use super::filter::Filter;
use crate::model::error::{Error, Result};
use crate::model::options::Options;
use crate::model::schema::{Table, fold};

/// Why a name is read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Where,
    DeleteWhen,
    OrderBy,
    /// The table orders a key's rows by this column, although the user has not asked for that.
    Sequence,
}

impl Purpose {
    pub(super) fn option(self) -> &'static str {
        match self {
            Self::Where => "--where",
            Self::DeleteWhen => "--delete-when",
            Self::OrderBy | Self::Sequence => "--order-by",
        }
    }
}

pub(crate) struct TestedName {
    pub(crate) folded: String,
    pub(crate) purpose: Purpose,
}

/// All such names: first those of the filter, in its own order.
pub(crate) struct TestedNames {
    pub(crate) all: Vec<TestedName>,
    pub(crate) of_deletes: Range<usize>,
    pub(crate) of_order: Range<usize>,
}

impl TestedNames {
    pub(super) fn new(
        filter: Option<&Filter>,
        delete_when: Option<&Filter>,
        options: &Options,
        table: &Table,
    ) -> Result<Self> {
        let mut all = Vec::new();
        let mut add = |names: &[String], purpose| {
            let start = all.len();
            for name in names {
                let folded = fold(name);
                all.push(TestedName { folded, purpose });
            }
            start..all.len()
        };

        add(filter.map_or(&[], |it| &it.names), Purpose::Where);
        let of_deletes = add(delete_when.map_or(&[], |it| &it.names), Purpose::DeleteWhen);

        let sequence = table.columns.iter().find(|column| column.is_sequence);
        let sequence = sequence.filter(|_| options.is_by_key());
        let of_order = match (sequence, options.order_by.first()) {
            (Some(column), None) => add(std::slice::from_ref(&column.name), Purpose::Sequence),
            (Some(column), Some(first)) if fold(first) != column.folded_name => {
                return Err(Error::usage(format!(
                    "{} keeps the row with the greatest `{}`, so --order-by must start with that column",
                    table.name, column.name
                )));
            }
            _ => add(&options.order_by, Purpose::OrderBy),
        };

        Ok(Self {
            all,
            of_deletes,
            of_order,
        })
    }

    /// Whether the order is that of the table's sequence column, which the user has not named.
    pub(crate) fn is_ordered_by_table(&self) -> bool {
        let order = &self.all[self.of_order.clone()];
        order.iter().any(|name| name.purpose == Purpose::Sequence)
    }
}
