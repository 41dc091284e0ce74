//! The inputs' changes, sorted by key. A key's records are in the order in which they apply.

use xxhash_rust::xxh32::xxh32;

use super::evaluate::{Answer, Evaluator};
use super::key;
use super::sorter::{Entry, Numbers, Sorted, Sorter};
use crate::check::{ChangeSink, InputSet, Spot, Veto};
use crate::encode::{Cell, CellKind, Cells, Change, Role, is_repeatable_cell};
use crate::model::error::{Error, Result};
use crate::model::schema::Type;
use crate::server::Server;
use crate::server::evaluation::{Ask, MOST_ASKS};

/// What the records that wait for the server's answers may weigh.
const WAITING_BYTES: u64 = 256 << 10;

pub(crate) struct Records {
    pub(super) sorted: Sorted,
    pub(super) count: u64,
    /// For each input, the columns that its records have cells for.
    pub(super) columns: Vec<Vec<usize>>,
    /// For each input of a feed, a digest of its keys, by which a corrected copy is known.
    pub(crate) key_digests: Vec<u32>,
    pub(super) has_deletes: bool,
    /// The records whose keys the server could not work out.
    pub(super) without_key: Vec<Veto>,
}

/// A change as it is read back.
#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    pub(super) key: &'a [u8],
    pub(super) role: Role,
    pub(super) spot: Spot,
    pub(super) rank: &'a [u8],
    pub(super) rank_shape: &'a [u8],
    /// As [`Cells::pack`] writes them.
    pub(super) cells: &'a [u8],
}

impl<'a> Record<'a> {
    #[inline]
    pub(super) fn read(entry: Entry<'a>) -> Self {
        let mut numbers = Numbers(entry.payload);
        let key = &entry.key[..numbers.take_index()];
        let rank = &entry.key[numbers.take_index()..];
        let role = [Role::Upsert, Role::Delete, Role::Refused][numbers.take_index()];
        let spot = Spot {
            input: numbers.take_index(),
            position: numbers.take(),
            line: numbers.take(),
        };

        let shape_length = numbers.take_index();
        let (rank_shape, cells) = numbers.0.split_at(shape_length);
        Self {
            key,
            role,
            spot,
            rank,
            rank_shape,
            cells,
        }
    }
}

/// Takes the changes from the checking pass.
pub(crate) struct Collector<'a> {
    inputs: &'a InputSet<'a>,
    evaluator: Evaluator<'a>,
    key: Vec<usize>,
    /// Where each column of the key is among the cells of the input at hand.
    key_places: Vec<usize>,
    /// The server must be asked about the records before they can be sorted.
    asks_server: bool,
    waiting: Vec<(Spot, Change)>,
    waiting_bytes: u64,
    /// The bytes of the key at hand.
    sort_key: Vec<u8>,
    sorter: Sorter,
    count: u64,
    columns: Vec<Vec<usize>>,
    key_digests: Vec<u32>,
    has_deletes: bool,
    without_key: Vec<Veto>,
}

impl ChangeSink for Collector<'_> {
    fn start(&mut self, key: &[usize]) {
        let columns = &self.inputs.table().columns;
        let has_forms = key
            .iter()
            .any(|column| columns[*column].looseness.form().is_some());

        *self = Self {
            key: key.to_vec(),
            asks_server: has_forms || self.inputs.encoder.mapper.has_expressions(),
            ..Self::new(self.inputs, self.evaluator.server)
        };
    }

    fn start_input(&mut self, columns: &[usize]) -> Result<()> {
        self.ask_server()?;

        // An input that lacks a part of the key has no changes.
        let place_of = |column: &usize| columns.iter().position(|listed| listed == column);
        self.key_places = self.key.iter().filter_map(place_of).collect();
        self.columns.push(columns.to_vec());
        Ok(())
    }

    #[inline]
    fn add(&mut self, spot: Spot, change: &Change) -> Result<()> {
        if !self.asks_server {
            return self.push(spot, change, &mut std::iter::empty());
        }

        self.waiting_bytes += change.cells.weight();
        self.waiting.push((spot, change.clone()));
        if self.waiting.len() == MOST_ASKS || self.waiting_bytes > WAITING_BYTES {
            self.ask_server()?;
        }
        Ok(())
    }
}

/// Whether a result of this type reads the same as a field would, once the server has printed it.
fn can_be_printed(ty: &Type) -> bool {
    ty.is_number()
        || ty.is_date()
        || matches!(
            ty,
            Type::Text(_) | Type::Boolean | Type::Uuid | Type::Time { .. }
        )
}

impl<'a> Collector<'a> {
    pub(crate) fn new(inputs: &'a InputSet<'a>, server: &'a dyn Server) -> Self {
        Self {
            inputs,
            evaluator: Evaluator::new(server),
            key: Vec::new(),
            key_places: Vec::new(),
            asks_server: false,
            waiting: Vec::new(),
            waiting_bytes: 0,
            sort_key: Vec::new(),
            sorter: Sorter::default(),
            count: 0,
            columns: Vec::new(),
            key_digests: vec![0; inputs.inputs.len()],
            has_deletes: false,
            without_key: Vec::new(),
        }
    }

    pub(crate) fn finish(mut self) -> Result<Records> {
        self.ask_server()?;
        Ok(Records {
            sorted: self.sorter.seal()?,
            count: self.count,
            columns: self.columns,
            key_digests: self.key_digests,
            has_deletes: self.has_deletes,
            without_key: self.without_key,
        })
    }

    /// `forms` gives the key form of each column of the key that has one.
    #[inline]
    fn push(
        &mut self,
        spot: Spot,
        change: &Change,
        forms: &mut impl Iterator<Item = Answer>,
    ) -> Result<()> {
        let table = self.inputs.table();

        self.sort_key.clear();
        let mut is_whole = true;
        for (&column, &place) in self.key.iter().zip(&self.key_places) {
            let column = &table.columns[column];
            let cell = change.cells.get(place);
            is_whole &= cell.kind == CellKind::Value;

            let mut form = String::new();
            if column.looseness.form().is_some() {
                match forms.next() {
                    Some(Answer::Text(text)) => form = text,
                    _ => is_whole = false,
                }
            }
            key::push_part(column, cell, &form, &mut self.sort_key);
        }
        if !is_whole {
            return self.refuse_for_key(spot);
        }

        if self.inputs.intent.is_history() {
            let digest = &mut self.key_digests[spot.input];
            *digest = digest.wrapping_add(xxh32(&self.sort_key, 0));
        }

        // A server meets the records in the input's order, and passes over those that are older.
        let key_length = self.sort_key.len();
        if self.inputs.encoder.mapper.tested.is_ordered_by_table() {
            self.sort_key.extend(self.count.to_be_bytes());
        }

        let numbers = [
            key_length as u64,
            self.sort_key.len() as u64,
            change.role as u64,
            spot.input as u64,
            spot.position,
            spot.line,
            change.rank.shape.len() as u64,
        ];
        self.sort_key.extend_from_slice(&change.rank.bytes);
        self.count += 1;
        self.has_deletes |= change.role == Role::Delete;

        self.sorter.push(&self.sort_key, |out| {
            Numbers::write(&numbers, out);
            out.extend_from_slice(&change.rank.shape);
            change.cells.pack(out);
        })
    }

    fn refuse_for_key(&mut self, spot: Spot) -> Result<()> {
        if !self.evaluator.is_supported {
            return Err(Error::usage(format!(
                "on {}, the key of a change cannot be a computed column; give it as a field",
                self.inputs.features.dialect
            )));
        }

        let reason = "has a key for which the server gives no value that suits its column";
        self.without_key.push(Veto::new(spot, reason.into()));
        Ok(())
    }

    /// Sorts the waiting records in, once the server has given their results and their key forms.
    fn ask_server(&mut self) -> Result<()> {
        let mut waiting = std::mem::take(&mut self.waiting);
        self.waiting_bytes = 0;
        if self.inputs.encoder.mapper.has_expressions() && self.evaluator.is_supported {
            self.work_out_results(&mut waiting)?;
        }

        let table = self.inputs.table();
        let mut columns_of_forms = Vec::new();
        for (&column, &place) in self.key.iter().zip(&self.key_places) {
            let column = &table.columns[column];
            if column.looseness.form().is_some() {
                let texts = waiting
                    .iter()
                    .map(|(_, change)| change.cells.get(place).text);
                let asks: Vec<Ask<'_>> = texts.map(|text| Ask::KeyForm(column, text)).collect();
                columns_of_forms.push(self.evaluator.answer(&asks)?.into_iter());
            }
        }

        for (spot, change) in &waiting {
            let mut forms = columns_of_forms.iter_mut().filter_map(Iterator::next);
            self.push(*spot, change, &mut forms)?;
        }
        Ok(())
    }

    /// Puts each expression's result in its place, so that it can be compared. One whose result is
    /// not sure, or is not a value that the column takes as it is, stays for the statement.
    fn work_out_results(&mut self, waiting: &mut [(Spot, Change)]) -> Result<()> {
        let encoder = &self.inputs.encoder;
        let Some(columns) = self.columns.last() else {
            return Ok(());
        };
        let is_asked = |column: usize, cell: Cell<'_>| {
            cell.kind == CellKind::Expression
                && can_be_printed(&encoder.table.columns[column].ty)
                && is_repeatable_cell(cell)
        };

        let mut asks = Vec::new();
        for (_, change) in &*waiting {
            let cells = columns.iter().zip(change.cells.iter());
            asks.extend(
                cells
                    .filter(|(column, cell)| is_asked(**column, *cell))
                    .map(|(_, cell)| Ask::Result(cell)),
            );
        }
        let mut answers = self.evaluator.answer(&asks)?.into_iter();

        for (_, change) in waiting {
            let mut cells = Cells::default();
            for (&column, cell) in columns.iter().zip(change.cells.iter()) {
                let answer = if is_asked(column, cell) {
                    answers.next()
                } else {
                    None
                };
                match answer {
                    Some(Answer::Text(text)) => {
                        let result = encoder.computed_cell(column, &text);
                        cells.push(result.as_deref().map_or(cell, Cell::value));
                    }
                    Some(Answer::Null) if encoder.table.columns[column].nullable => {
                        cells.push(Cell::NULL)
                    }
                    _ => cells.push(cell),
                }
            }
            change.cells = cells;
        }
        Ok(())
    }
}
