//! The sending pass: renders batches on this thread while others commit them.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use super::Job;
use super::book::lock;
use crate::batch::{Batch, Builder, Merge};
use crate::check::Checked;
use crate::encode::Row;
use crate::error::{Error, Result};
use crate::options::OnDuplicate;
use crate::receipt::label::Label;
use crate::record::Halt;
use crate::schema::{Model, TableName};
use crate::sql::statement::Insert;

/// Up to this many inputs get batches of their own, whose labels spell their receipts.
const UNBUNDLED_INPUTS: usize = 16;
const MAX_PARTS: usize = 1000;

/// A range of one input's records.
#[derive(Clone, Debug)]
pub(super) struct Part {
    pub(super) input: usize,
    pub(super) receipt: Label,
}

/// The parts that commit together, under one label.
#[derive(Clone, Debug)]
pub(super) struct Shipment {
    pub(super) label: String,
    pub(super) parts: Vec<Part>,
    /// An earlier run sent it, with no outcome.
    pub(super) in_doubt: bool,
}

impl Shipment {
    pub(super) fn receipts(&self) -> Vec<Label> {
        self.parts.iter().map(|part| part.receipt.clone()).collect()
    }

    pub(super) fn rows(&self) -> u64 {
        self.parts.iter().map(|part| part.receipt.rows).sum()
    }

    pub(super) fn bytes(&self, checked: &Checked) -> u64 {
        self.parts
            .iter()
            .map(|part| checked.surveys[part.input].outline.extent(&part.receipt.range).bytes)
            .sum()
    }
}

/// Where the statements go.
#[derive(Clone, Copy)]
pub(super) struct Route<'a> {
    pub(super) table: &'a TableName,
    pub(super) overwrite: bool,
    pub(super) connections: usize,
}

/// Commits one batch, and says whether to go on.
pub(super) type Deliver<'a> = dyn Fn(&Shipment, &Batch) -> Result<bool> + Sync + 'a;

impl Job<'_> {
    pub(super) fn shipment(&self, parts: Vec<Part>) -> Shipment {
        let mut shipment = Shipment { label: String::new(), parts, in_doubt: false };
        shipment.label = self.tag.bundle(&shipment.receipts());
        shipment
    }

    /// Groups parts into statements. Small ones share if there are many inputs, or if `eagerly`.
    pub(super) fn ship(&self, checked: &Checked, parts: Vec<Part>, eagerly: bool) -> Vec<Shipment> {
        let (caps, shares) =
            (self.intake.caps(), eagerly || self.intake.inputs.len() > UNBUNDLED_INPUTS);
        let same_columns = |a: &Part, b: &Part| {
            self.intake.options.on_duplicate != OnDuplicate::Update
                || checked.surveys[a.input].supplied == checked.surveys[b.input].supplied
        };
        let (mut groups, mut rows, mut bytes): (Vec<Vec<Part>>, u64, u64) = (Vec::new(), 0, 0);
        for part in parts {
            let extent = checked.surveys[part.input].outline.extent(&part.receipt.range);
            (rows, bytes) = (rows + extent.rows, bytes + extent.bytes);
            match groups.last_mut() {
                Some(group)
                    if shares
                        && rows <= caps.rows
                        && bytes <= caps.bytes
                        && group.len() < MAX_PARTS
                        && same_columns(&group[0], &part) =>
                {
                    group.push(part)
                }
                _ => {
                    (rows, bytes) = (extent.rows, extent.bytes);
                    groups.push(vec![part]);
                }
            }
        }
        groups.into_iter().map(|parts| self.shipment(parts)).collect()
    }

    /// The columns that any of these inputs supplies.
    pub(super) fn supplied(&self, checked: &Checked, inputs: std::ops::Range<usize>) -> Vec<usize> {
        let surveys = &checked.surveys[inputs];
        (0..self.table().columns.len())
            .filter(|column| surveys.iter().any(|survey| survey.supplied[*column]))
            .collect()
    }

    /// The columns that every statement lists. To StarRocks a subset would mean a partial update.
    pub(super) fn listed(&self, checked: &Checked) -> Vec<usize> {
        let table = self.table();
        match table.model {
            Model::Primary => (0..table.columns.len())
                .filter(|column| !table.columns[*column].generated)
                .collect(),
            _ => self.supplied(checked, 0..checked.surveys.len()),
        }
    }

    pub(super) fn insert<'s>(&'s self, route: Route<'s>, columns: &[usize]) -> Insert<'s> {
        Insert {
            dialect: self.server.dialect(),
            table: route.table,
            partitions: if *route.table == self.table().name {
                &self.intake.options.partitions
            } else {
                &[]
            },
            columns: columns
                .iter()
                .map(|column| self.table().columns[*column].name.as_str())
                .collect(),
            overwrite: route.overwrite,
            on_duplicate: self.intake.options.on_duplicate,
        }
    }

    /// Returns false if `deliver` asked to stop. Batches in flight are always seen through.
    pub(super) fn pump(
        &self,
        checked: &Checked,
        route: Route<'_>,
        shipments: &[Shipment],
        deliver: &Deliver<'_>,
    ) -> Result<bool> {
        let (stopped, failures) = (AtomicBool::new(false), Mutex::new(Vec::new()));
        let watch = &self.server.watch;
        let rendered = thread::scope(|scope| {
            let (sender, receiver) = crossbeam_channel::bounded::<(usize, Batch)>(1);
            for _ in 0..route.connections.min(shipments.len()) {
                let (receiver, stopped, failures) = (receiver.clone(), &stopped, &failures);
                scope.spawn(move || {
                    for (index, batch) in
                        receiver.iter().filter(|_| !stopped.load(Ordering::Relaxed))
                    {
                        let delivered =
                            watch.proceed().and_then(|()| deliver(&shipments[index], &batch));
                        stopped.fetch_or(!matches!(delivered, Ok(true)), Ordering::Relaxed);
                        lock(failures).extend(delivered.err().map(|error| (index, error)));
                    }
                });
            }
            drop(receiver);
            self.render(checked, route, shipments, &mut |index, batch| {
                !stopped.load(Ordering::Relaxed) && sender.send((index, batch)).is_ok()
            })
        });
        let mut failures = std::mem::take(&mut *lock(&failures));
        failures.sort_by_key(|(index, error)| (matches!(error, Error::Interrupted), *index));
        match failures.into_iter().next() {
            Some((_, error)) => Err(error),
            None => rendered.map(|()| !stopped.into_inner()),
        }
    }

    fn render(
        &self,
        checked: &Checked,
        route: Route<'_>,
        shipments: &[Shipment],
        emit: &mut dyn FnMut(usize, Batch) -> bool,
    ) -> Result<()> {
        let mut parts: Vec<(&Part, usize)> = shipments
            .iter()
            .enumerate()
            .flat_map(|(index, shipment)| shipment.parts.iter().map(move |part| (part, index)))
            .collect();
        parts.sort_by_key(|(part, _)| (part.input, part.receipt.range.start));
        let listed = self.listed(checked);
        // Shipments that await parts of later inputs, with how many.
        let mut open: HashMap<usize, (Builder, usize)> = HashMap::new();
        let (mut row, mut wanted) = (Row::default(), true);
        for parts in parts.chunk_by(|(a, _), (b, _)| a.input == b.input) {
            let input = parts[0].0.input;
            let survey = &checked.surveys[input];
            let changed = || {
                Error::input(
                    self.intake.inputs[input].to_string(),
                    "changed while it was being loaded; run the command again once it is complete",
                )
            };
            let (source, mut encoder) = self.intake.open(input, &survey.readings)?;
            // An update must leave alone the columns that this input lacks.
            encoder.columns = if self.intake.options.on_duplicate == OnDuplicate::Update {
                self.supplied(checked, input..input + 1)
            } else {
                listed.clone()
            };
            let insert = self.insert(route, &encoder.columns);
            let (mut left, mut position, mut digest, mut building) = (parts, 0, 0_u64, None);
            source.scan(&mut |record| {
                let ((part, index), at) = (left[0], position);
                position += 1;
                self.server.watch.proceed()?;
                if at < part.receipt.range.start {
                    return Ok(());
                }
                let (builder, _) = building.get_or_insert_with(|| {
                    open.remove(&index).unwrap_or_else(|| {
                        let (shipment, merge) = (
                            &shipments[index],
                            Merge::of(self.table(), &encoder.columns)
                                .filter(|_| checked.order.keys_repeat),
                        );
                        (
                            Builder::new(
                                insert.head(&shipment.label),
                                insert.tail(),
                                shipment.bytes(checked),
                                merge,
                            ),
                            shipment.parts.len(),
                        )
                    })
                });
                if matches!(encoder.encode(record, &mut row), Ok(true))
                    && survey.oversized.binary_search(&at).is_err()
                {
                    digest = digest.wrapping_add(record.digest(at));
                    builder.add(&row);
                }
                let Some((builder, awaited)) =
                    building.take_if(|_| position == part.receipt.range.end)
                else {
                    return Ok(());
                };
                if std::mem::take(&mut digest) != part.receipt.digest
                    || encoder.shape != survey.outline.shape
                {
                    return Err(changed().into());
                }
                match awaited {
                    1 => wanted = emit(index, builder.finish()),
                    _ => _ = open.insert(index, (builder, awaited - 1)),
                }
                left = &left[1..];
                if left.is_empty() || !wanted { Err(Halt::Enough) } else { Ok(()) }
            })?;
            match left {
                _ if !wanted => return Ok(()),
                [] => {}
                _ => return Err(changed()),
            }
        }
        Ok(())
    }
}
