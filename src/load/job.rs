//! Inputs that have passed their checks, and what can be done with them short of a load.

use std::io::Write;
use std::ops::{ControlFlow, Range};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use super::batching::{BatchLimit, Part, Sharing};
use super::channel::Channel;
use super::form::Forms;
use super::identity::identities;
use crate::changes::{Collector, Records};
use crate::check::{Checked, InputSet, Landmarks, Veto};
use crate::compare::{Comparer, Comparison, Question};
use crate::encode::Cells;
use crate::model::error::{Error, Result};
use crate::model::report::Report;
use crate::model::schema::Table;
use crate::receipts::evidence::{Access, Look};
use crate::receipts::history::{Entry, Note};
use crate::receipts::label::{Label, LoadId, TableTag};
use crate::rerun::facts::Identity;
use crate::server::batch::{Destination, Outcome, Rows};
use crate::server::form::{Address, FormWriter};
use crate::server::reader::{ReadError, TableReader};
use crate::server::{Server, lock};
use crate::source::Naming;
use crate::sql::clear::ClearedRange;

pub(crate) struct Job<'a> {
    pub(super) inputs: InputSet<'a>,
    pub(super) server: &'a dyn Server,
    pub(super) identities: Vec<Identity>,
    pub(super) checked: Checked,
    /// The records that are changes by key.
    pub(super) records: Records,
    landmarks: Landmarks,
    /// The rows to add that the server has turned out to refuse.
    pub(super) new_vetoes: Mutex<Vec<Veto>>,
    pub(super) forms: Forms,
    /// A rule of the server has refused a read, so the table cannot be compared.
    is_blocked: AtomicBool,
}

fn destination<'s>(inputs: &'s InputSet<'_>, defers_foreign_keys: bool) -> Destination<'s> {
    Destination {
        table: inputs.table(),
        intent: &inputs.intent,
        defers_foreign_keys,
    }
}

/// How many bytes one row adds to a statement.
fn row_bytes(inputs: &InputSet<'_>, form: &dyn FormWriter, columns: &[usize], row: &Cells) -> u64 {
    let address = Address {
        table: &inputs.table().name,
        label: None,
        overwrites: false,
    };
    let mut rows = Rows {
        op: inputs.intent.op,
        columns: columns.to_vec(),
        cells: Cells::default(),
    };
    let without_row = form.write(&rows, address).sql.len();

    rows.cells.append(row);
    (form.write(&rows, address).sql.len() - without_row) as u64
}

impl<'a> Job<'a> {
    /// Runs the checking pass. The landmarks say where it must take digests, so that earlier loads
    /// can be recognised.
    pub(crate) fn check(
        inputs: InputSet<'a>,
        server: &'a dyn Server,
        landmarks: Landmarks,
        report: &mut Report,
    ) -> Result<Self> {
        if inputs.file_column().is_some()
            && let Some(input) = inputs
                .inputs
                .iter()
                .find(|input| input.naming() != Naming::File)
        {
            return Err(Error::usage(format!(
                "{input} has no path for --file-column; give a constant with --columns instead"
            )));
        }

        let values = server.form(destination(&inputs, false), None)?.writer;
        let measure = |columns: &[usize], row: &Cells| row_bytes(&inputs, &*values, columns, row);
        let mut collector = Collector::new(&inputs, server);
        let checked = inputs.check(landmarks.clone(), &measure, &mut collector, report)?;
        let records = collector.finish()?;

        Ok(Self {
            identities: identities(&inputs),
            inputs,
            server,
            checked,
            records,
            landmarks,
            new_vetoes: Mutex::default(),
            forms: Forms::new(values),
            is_blocked: AtomicBool::new(false),
        })
    }

    /// Has the report and the rejects files tell of these records too, and fails if they are too many.
    pub(crate) fn refuse_also(&self, vetoes: Vec<Veto>, report: &mut Report) -> Result<()> {
        let mut landmarks = self.landmarks.clone();
        landmarks.vetoes.extend(vetoes);

        let values = self.forms.fresh().writer();
        let measure =
            |columns: &[usize], row: &Cells| row_bytes(&self.inputs, &*values, columns, row);
        self.inputs.refuse_also(landmarks, &measure, report)
    }

    /// The rows that the server has refused in a load that has failed. It can go on without them,
    /// once its inputs have been checked again.
    pub(crate) fn take_new_vetoes(&self) -> Vec<Veto> {
        std::mem::take(&mut lock(&self.new_vetoes))
    }

    /// Takes the table that was made in place of its design, against which the inputs were checked.
    /// The caller has made sure that the two take rows alike.
    pub(crate) fn adopt(&mut self, inputs: InputSet<'a>) -> Result<()> {
        self.forms = Forms::new(self.server.form(destination(&inputs, false), None)?.writer);
        self.inputs = inputs;
        Ok(())
    }

    pub(crate) fn table(&self) -> &Table {
        self.inputs.table()
    }

    pub(crate) fn input_count(&self) -> usize {
        self.inputs.inputs.len()
    }

    pub(crate) fn destination(&self, defers_foreign_keys: bool) -> Destination<'_> {
        destination(&self.inputs, defers_foreign_keys)
    }

    pub(super) fn tag(&self) -> TableTag {
        TableTag::of(&self.table().name.table)
    }

    /// These records of an input, as a part of this load.
    pub(super) fn part(&self, input: usize, load: LoadId, range: Range<u64>) -> Part {
        let name = &self.identities[input].name;
        let index = &self.checked.surveys[input].index;
        Part {
            input,
            label: Label::new(self.tag(), name, load, index, range),
        }
    }

    /// What is stored of an input's load beside its receipts.
    pub(super) fn note(&self, input: usize, load: LoadId) -> Note {
        let identity = &self.identities[input];
        let column_digests = &self.checked.surveys[input].index.columns;
        Note {
            label: self.part(input, load, 0..0).label,
            name: identity.name.clone(),
            path: identity.path,
            columns: column_digests.last().map(|(_, digests)| digests.clone()),
        }
    }

    /// Every row, in the parts of a first load.
    pub(super) fn all_parts(&self) -> Vec<Part> {
        let mut parts = Vec::new();
        for (input, survey) in self.checked.surveys.iter().enumerate() {
            let load = LoadId {
                name: self.identities[input].key,
                stamp: 0,
                again: false,
            };
            for piece in survey.index.pieces(0..survey.index.end()) {
                parts.push(self.part(input, load, piece));
            }
        }
        parts
    }

    /// The table at a glance, with what this job has learnt of the server's rules.
    pub(super) fn look(&self, reader: &dyn TableReader) -> Result<Look> {
        let mut look = reader.look(self.table())?;
        if look.access == Access::Readable && self.is_blocked.load(Ordering::Relaxed) {
            look.access = Access::Blocked;
        }
        Ok(look)
    }

    /// `None` if a rule of the server has refused the read. The load then goes on as for a table
    /// that cannot be read.
    pub(super) fn unless_blocked<T>(&self, read: Result<T, ReadError>) -> Result<Option<T>> {
        match read {
            Ok(found) => Ok(Some(found)),
            Err(ReadError::Failed(error)) => Err(error),
            // A second refusal shows that going on without reads does not help.
            Err(ReadError::Blocked(error)) if self.is_blocked.swap(true, Ordering::Relaxed) => {
                Err(error)
            }
            Err(ReadError::Blocked(_)) => Ok(None),
        }
    }

    /// The rows in `doomed` are about to be deleted, and do not count.
    pub(super) fn compare(
        &self,
        reader: &dyn TableReader,
        question: &Question,
        doomed: Option<&ClearedRange>,
    ) -> Result<Comparison, ReadError> {
        Comparer {
            inputs: &self.inputs,
            checked: &self.checked,
            reader,
            doomed,
        }
        .compare(question)
    }

    /// A failed export must not wipe a table.
    pub(crate) fn check_replacement(&self, report: &Report) -> Result<()> {
        let table = &self.table().name;
        self.checked.refuse_void(&self.inputs)?;

        if report.accepted_rows() == 0 && report.rejected_rows > 0 {
            return Err(Error::Rejected {
                rejected: report.rejected_rows,
                total: report.rejected_rows,
                remedy: format!("{table} is not cleared for no rows"),
            });
        }
        Ok(())
    }

    /// Has the server plan an INSERT of the first row, to find a missing privilege or a wrong
    /// expression before anything is removed.
    pub(crate) fn rehearse(&self) -> Result<()> {
        let surveys = &self.checked.surveys;
        let Some(input) = surveys.iter().position(|survey| survey.index.rows() > 0) else {
            return Ok(());
        };
        let sample = self.first_rows(input, 0, BatchLimit::ONE_ROW)?;
        self.server.rehearse(self.destination(false), &sample)
    }

    /// Writes the INSERT statements of a first load.
    pub(crate) fn print(&self, out: &mut (dyn Write + Send)) -> Result<()> {
        let batches = self.group(self.all_parts(), Sharing::IfManyInputs);
        let out = Mutex::new(out);

        _ = self.send_batches(&batches, None, 1, &|_, filled| {
            let batch = &filled.batch;
            let label = Some(batch.commit.label.as_str());
            let address = Address {
                table: &self.table().name,
                label,
                overwrites: false,
            };
            let statement = batch.form.write(&batch.rows, address).sql;

            let written = writeln!(lock(&out), "{statement};");
            written.map_err(|cause| Error::io("write the statements", cause))?;
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(())
    }

    /// Sends each batch a second time, as after a lost reply, and says whether the server took one
    /// again.
    pub(crate) fn is_committed_twice(&self, channel: &Channel<'_>) -> Result<bool> {
        let parts = self.all_parts();
        let loads = parts
            .iter()
            .map(|part| self.note(part.input, part.label.load))
            .collect();
        channel.record(Entry::Begin {
            at: 0,
            loads,
            partitions: None,
            has_unknown_rows: false,
        })?;

        let is_twice = AtomicBool::new(false);
        let batches = self.group(parts, Sharing::IfManyInputs);
        _ = self.send_batches(&batches, None, 1, &|_, filled| {
            channel.commit(filled.batch.clone())?;
            if matches!(channel.commit(filled.batch), Ok(Outcome::Committed(_))) {
                is_twice.store(true, Ordering::Relaxed);
            }
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(is_twice.into_inner())
    }
}
