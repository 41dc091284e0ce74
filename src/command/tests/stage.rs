//! Where commands run: the fake server's world, and the folders of the inputs and of the journal.

use std::borrow::Cow;
use std::collections::HashSet;

use tempfile::TempDir;

use super::events::Lapse;
use super::fake::{FakeServer, Fault, Life, World, table_name};
use super::files::Files;
use super::journal_folder;
use crate::command::Context;
use crate::command::reports::Reports;
use crate::command::sequence::{self, Work};
use crate::model::error::{Error, Result};
use crate::model::options::Options;
use crate::model::progress::Hooks;
use crate::receipts::history::History;
use crate::receipts::label::LoadId;
use crate::server::Server;
use crate::source::Input;

/// After this, no batch of a run that has ended can still arrive, so the next run need not wait.
const SECONDS_BETWEEN_RUNS: i64 = 2;
/// A server is trusted to remember its labels for some minutes.
const SECONDS_TO_FORGET: i64 = 3600;

/// How one run has ended.
#[derive(Debug)]
pub(super) enum Ending {
    /// Status 0.
    Passed,
    /// Status 4, with its message.
    Stopped(String),
    /// It has died, or has given up with status 3 after its fault.
    CutShort,
    /// Nothing that has happened to it accounts for this error.
    Failed(Error),
}

pub(super) struct Stage {
    pub(super) world: World,
    inputs: TempDir,
    journals: TempDir,
}

/// The journal syncs every entry, which on a disk takes most of the test's time.
fn new_folder() -> TempDir {
    let in_memory = tempfile::tempdir_in("/dev/shm");
    in_memory.or_else(|_| tempfile::tempdir()).unwrap()
}

impl Stage {
    pub(super) fn new(world: World) -> Self {
        Self {
            world,
            inputs: new_folder(),
            journals: new_folder(),
        }
    }

    pub(super) fn inputs(&self, files: &Files, chosen: &[usize]) -> Vec<Input> {
        chosen
            .iter()
            .map(|file| files.write(*file, self.inputs.path()))
            .collect()
    }

    pub(super) fn suffer(&mut self, lapse: Lapse) {
        match lapse {
            Lapse::Nothing => {}
            Lapse::LoseReceipts => {
                self.world.ledger = None;
                journal_folder::empty(self.journals.path());
            }
            Lapse::ForgetLabels => {
                self.world.labels.clear();
                journal_folder::age(self.journals.path(), SECONDS_TO_FORGET);
            }
        }
    }

    pub(super) fn run(
        &mut self,
        inputs: &[Input],
        options: &Options,
        fault: Option<Fault>,
    ) -> Ending {
        let folder = self.journals.path();
        let options = Options {
            state_dir: Some(folder.to_owned()),
            ..options.clone()
        };
        let life = Life::new(fault, folder);
        let outcome = load(&FakeServer::new(&mut self.world, &life), inputs, &options);

        let has_met_fault = life.has_met_fault();
        let ending = if let Some(journals) = life.into_remains() {
            journals.restore(folder);
            Ending::CutShort
        } else {
            match outcome {
                Ok(()) => return Ending::Passed,
                Err(error @ Error::Undecided { .. }) => Ending::Stopped(error.to_string()),
                Err(Error::Server { .. }) if has_met_fault => Ending::CutShort,
                Err(error) => Ending::Failed(error),
            }
        };

        journal_folder::age(folder, SECONDS_BETWEEN_RUNS);
        ending
    }

    /// The loads by `--again` that are on record as finished, as `rowferry status` would show.
    pub(super) fn finished_agains(&mut self) -> HashSet<LoadId> {
        let folder = self.journals.path();
        let life = Life::new(None, folder);
        let server = FakeServer::new(&mut self.world, &life);

        let history = server
            .receipts(Some(folder))
            .peek(&table_name(), History::default())
            .unwrap();
        let finished = history.loads.iter().filter(|(_, load)| load.is_closed);
        finished.map(|(id, _)| *id).collect()
    }
}

fn load(server: &dyn Server, inputs: &[Input], options: &Options) -> Result<()> {
    let context = Context {
        server,
        hooks: &Hooks::default(),
        options,
    };
    let part = context.part(table_name(), Cow::Borrowed(inputs))?;
    sequence::run(context, vec![part], Work::Load, &mut Reports::default())
}
