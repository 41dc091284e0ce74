//! Proves on the live server that packed rows come out as they went in, before any is written.
//!
//! The SELECT of the INSERT runs by itself: over the edge values of each column, and over a
//! batch of the input, which also shows that a string of that length arrives whole.

use std::time::{Duration, Instant};

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::packed::{Literal, Packing};
use crate::encode::{Cell, CellKind, Cells, StoredEncoder, identity};
use crate::error::Result;
use crate::schema::{Table, Type};
use crate::target::Cargo;
use crate::target::wire::specimens::TEXTS;
use crate::target::wire::{Fault, Server, scan};

/// Beyond this, packed rows are no faster than VALUES: so long for a query, and for each cell.
const PATIENCE: (Duration, Duration) = (Duration::from_secs(5), Duration::from_micros(15));

/// Each is a cell. Floats that start with nines show a last bit even in the digits of Doris 4.
fn edges(ty: &Type) -> Vec<String> {
    let all = |texts: &[&str]| texts.iter().map(|text| (*text).to_owned()).collect();
    match ty {
        Type::Boolean => all(&["0", "1"]),
        Type::Integer { min, max, .. } => {
            let within = [*min, *max, 0, -1, 16_777_217, 9_007_199_254_740_993].into_iter();
            within.filter(|it| (min..=max).contains(&it)).map(|it| it.to_string()).collect()
        }
        Type::Decimal(digits) => {
            let (places, whole) = (usize::from(digits.scale), digits.precision - digits.scale);
            let whole = if whole == 0 { "0".into() } else { "9".repeat(whole.into()) };
            let (most, least) = match places {
                0 => (whole, "1".into()),
                _ => (format!("{whole}.{}", "9".repeat(places)), format!("0.{:0places$}", 1)),
            };
            vec![format!("-{most}"), most, format!("-{least}"), least, "0".into()]
        }
        Type::Float { single: true, .. } => {
            all(&["9.999999046325684e0", "-3.40282e38", "1.2e-38", "0.1", "0"])
        }
        Type::Float { .. } => all(&[
            "9.999999999999999e-1",
            "-9.452706955539223e2",
            "9.007199254740991e15",
            "1.797693134862315e308",
            "2.3e-308",
            "0.1",
            "0",
        ]),
        Type::Date => all(&["0001-01-01", "1582-10-10", "1969-12-31", "2024-02-29", "9999-12-31"]),
        Type::DateTime { precision, .. } => {
            let fraction = format!(".{}", "9".repeat((*precision).into()));
            let fraction = fraction.trim_end_matches('.');
            // Clocks skip the second and the third in America and in Europe.
            let mut moments: Vec<String> =
                all(&["0001-01-01 00:00:00", "2024-03-10 02:30:00", "2024-03-31 02:30:00"]);
            moments.extend(["1969", "9999"].map(|year| format!("{year}-12-31 23:59:59{fraction}")));
            moments
        }
        _ => all(TEXTS),
    }
}

/// Rows in which each column runs through its edges, its own extremes, and NULL if it has any.
fn edge_rows(table: &Table, cargo: &Cargo<'_>) -> Cells {
    let of_column = |index: &usize| {
        let own = cargo.values.extremes(*index).cloned();
        let texts = edges(&table.columns[*index].ty).into_iter().chain(own).map(Some);
        texts.chain(cargo.values.has(*index, &[CellKind::Null]).then_some(None)).collect()
    };
    let columns: Vec<Vec<Option<String>>> = cargo.columns.iter().map(of_column).collect();
    let mut cells = Cells::default();
    for row in 0..columns.iter().map(Vec::len).max().unwrap_or(0) {
        for text in columns.iter().map(|texts| &texts[row % texts.len()]) {
            let kind = if text.is_some() { CellKind::Value } else { CellKind::Null };
            cells.push(Cell { text: text.as_deref().unwrap_or_default(), kind });
        }
    }
    cells
}

/// Sums of hashes, since rows may come back in any order.
#[derive(PartialEq)]
struct Sums {
    columns: Vec<u64>,
    rows: u64,
}

impl Sums {
    fn add<'t, 'c>(
        &mut self,
        row: impl Iterator<Item = (&'t Type, Cell<'c>)>,
        scratch: &mut String,
    ) {
        let mut whole = 0;
        for (sum, (ty, cell)) in self.columns.iter_mut().zip(row) {
            scratch.clear();
            if cell.kind != CellKind::Null {
                scratch.push('=');
                identity::write(ty, cell.text, scratch);
            }
            *sum = sum.wrapping_add(xxh3_64(scratch.as_bytes()));
            whole = xxh3_64_with_seed(scratch.as_bytes(), whole);
        }
        self.rows = self.rows.wrapping_add(whole);
    }
}

struct Prover<'a> {
    server: &'a Server,
    table: &'a Table,
    /// The columns of the packed cells.
    columns: Vec<usize>,
}

impl Prover<'_> {
    /// The inner error says how the server failed.
    fn ask(&self, packing: &Packing, cells: &Cells) -> Result<Result<(), String>> {
        let types = || self.columns.iter().map(|index| &self.table.columns[*index].ty);
        let blank = || Sums { columns: vec![0; self.columns.len()], rows: 0 };
        let (mut sent, mut found, mut scratch) = (blank(), blank(), String::new());
        let width = packing.is_packed.len();
        for start in (0..cells.len()).step_by(width) {
            let packed = (0..width).filter(|at| packing.is_packed[*at]);
            sent.add(types().zip(packed.map(|at| cells.get(start + at))), &mut scratch);
        }
        let patience = PATIENCE.0 + PATIENCE.1 * u32::try_from(cells.len()).unwrap_or(u32::MAX);
        let (mut encoder, mut row) =
            (StoredEncoder::new(self.table, &self.columns), Cells::default());
        let (sql, mut unreadable, mut took) = (packing.question(cells), None, Duration::ZERO);
        let answer = self.server.retrying(|session| {
            session.retire();
            let seconds = patience.min(self.server.timeout()).as_secs();
            session.execute(&format!("SET query_timeout={seconds}"))?;
            let started = Instant::now();
            let scanned = scan::scan(session, &sql, &mut |record| {
                match encoder.encode(record, &mut row) {
                    Ok(()) => found.add(types().zip(row.iter()), &mut scratch),
                    Err(at) => unreadable = Some(at.min(self.columns.len() - 1)),
                }
                Ok(())
            });
            took = started.elapsed();
            // To send it again could bring the frontend down again.
            scanned.or_else(|fault| match fault {
                Fault::Transport(_) => Ok(Err(fault.during("read them"))),
                _ => Err(fault),
            })
        });
        self.server.hooks.proceed()?;
        let changed = (0..self.columns.len()).find(|at| sent.columns[*at] != found.columns[*at]);
        Ok(Err(match (answer, unreadable.or(changed)) {
            // VALUES would fare no better.
            (Err(fault), _) if self.server.may_pass(&fault) => {
                return Err(fault.during(&format!("load {}", self.table.name)));
            }
            (Err(fault), _) => format!("the server refused packed rows: {fault}"),
            (Ok(Err(error)), _) => format!("the server failed on packed rows: {error}"),
            (_, Some(at)) => {
                let column = &self.table.columns[self.columns[at]];
                format!("a trial of packed rows changed a value of `{}`", column.name)
            }
            _ if sent != found => "a trial of packed rows mixed them up".into(),
            _ if took > patience => format!("a trial of packed rows took {} s", took.as_secs()),
            _ => return Ok(Ok(())),
        }))
    }
}

/// The inner error says why this load must go as VALUES.
pub(super) fn prove(
    server: &Server,
    table: &Table,
    cargo: &Cargo<'_>,
) -> Result<Result<Packing, String>> {
    let mut packing = match Packing::plan(table, cargo, &server.info) {
        Ok(packing) => packing,
        refused => return Ok(refused),
    };
    let packed = cargo.columns.iter().zip(&packing.is_packed).filter(|(_, is_packed)| **is_packed);
    let prover = Prover { server, table, columns: packed.map(|(index, _)| *index).collect() };
    let edges = edge_rows(table, cargo);
    let mut verdict = prover.ask(&packing, &edges)?;
    // The first releases of Doris 4 have no hexadecimal literals.
    if verdict.is_err() && packing.literal == Literal::Hex {
        packing.literal = Literal::Quoted;
        verdict = prover.ask(&packing, &edges)?;
    }
    if verdict.is_ok() {
        verdict = prover.ask(&packing, &(cargo.sample)()?.cells)?;
    }
    Ok(verdict.map(|()| packing))
}
