//! The commands. Each builds a list of [`Part`]s, and `sequence` then runs that list.

mod changing;
pub(crate) mod copy;
pub(crate) mod definition;
pub(crate) mod doctor;
pub(crate) mod dry_run;
mod order;
pub(crate) mod reports;
mod reset;
pub(crate) mod seed;
pub(crate) mod sequence;
pub(crate) mod status;
#[cfg(test)]
mod tests;
mod triggers;

use std::borrow::Cow;

use crate::check::InputSet;
use crate::intent::Intent;
use crate::model::error::Result;
use crate::model::options::Options;
use crate::model::progress::Hooks;
use crate::model::report::Report;
use crate::model::schema::{Table, TableName};
use crate::server::Server;
use crate::source::Input;

/// What all the tables of one command have in common.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub(crate) server: &'a dyn Server,
    pub(crate) hooks: &'a Hooks,
    pub(crate) options: &'a Options,
}

/// One table of a command, with what goes into it.
pub(crate) struct Part<'a> {
    /// The name with its database, as the user has spelt it.
    pub(crate) name: TableName,
    pub(crate) inputs: Cow<'a, [Input]>,
    pub(crate) intent: Intent,
    /// The table that the inputs are a copy of.
    pub(crate) original: Option<Original>,
}

pub(crate) struct Original {
    pub(crate) table: Table,
    /// The target knows its types by the same words.
    pub(crate) is_akin: bool,
}

impl<'a> Context<'a> {
    /// A table that is to get these inputs, as the options say.
    pub(crate) fn part(&self, name: TableName, inputs: Cow<'a, [Input]>) -> Result<Part<'a>> {
        let intent = Intent::new(self.options, self.server.features())?;
        Ok(Part {
            name,
            inputs,
            intent,
            original: None,
        })
    }

    fn input_set(&self, part: &'a Part<'a>, table: Table) -> Result<InputSet<'a>> {
        let features = self.server.features();
        InputSet::new(
            table,
            part.intent.clone(),
            &part.inputs,
            self.options,
            features,
            self.hooks,
        )
    }
}

/// The report of a load that has not begun.
pub(crate) fn blank_report(table: &TableName, inputs: &[Input], label: Option<&str>) -> Report {
    let label = label
        .or(inputs.first().map(Input::name))
        .unwrap_or_default();
    let bytes = inputs.iter().map(Input::size).sum();
    Report::new(table, label, bytes)
}
