//! Looks in the table for sampled rows.

use std::collections::HashSet;

use super::{Server, reply};
use crate::check::sample::{Sample, comparable_columns};
use crate::error::Result;
use crate::receipt::plan::Hit;
use crate::schema::{Model, Table, TableName};
use crate::sql::quote;

/// Each costs two sums and one scan serves them all, but frontends limit an expression's size.
const SAMPLES_PER_QUERY: usize = 100;

/// Builds conditions on the comparable columns.
struct Terms {
    names: Vec<String>,
    /// How many of the first names make up the table's key; 0 if it cannot be compared.
    key_len: usize,
}

impl Terms {
    fn known(&self, sample: &Sample) -> impl Iterator<Item = usize> {
        (0..self.names.len()).filter(|cell| !sample.cells.cell(*cell).is_empty())
    }

    fn equal(&self, sample: &Sample, cells: impl Iterator<Item = usize>) -> String {
        let term = |cell: usize| match sample.cells.cell(cell) {
            "NULL" => format!("{} IS NULL", self.names[cell]),
            literal => format!("{}={literal}", self.names[cell]),
        };
        cells.map(term).collect::<Vec<_>>().join(" AND ")
    }

    fn has_value(samples: &[&Sample], cell: usize) -> bool {
        samples.iter().all(|sample| !matches!(sample.cells.cell(cell), "" | "NULL"))
    }

    /// The cells that best tell these rows from others: the key, else the most varied column.
    fn marker(&self, samples: &[&Sample]) -> std::ops::Range<usize> {
        if self.key_len > 0 && (0..self.key_len).all(|cell| Self::has_value(samples, cell)) {
            return 0..self.key_len;
        }
        let variety = |cell: &usize| {
            samples.iter().map(|sample| sample.cells.cell(*cell)).collect::<HashSet<_>>().len()
        };
        let best = (0..self.names.len())
            .rev()
            .filter(|cell| Self::has_value(samples, *cell))
            .max_by_key(variety);
        best.map_or(0..0, |cell| cell..cell + 1)
    }

    fn query(&self, table: &TableName, samples: &[&Sample]) -> String {
        let marker = self.marker(samples);
        let whole = |sample: &&Sample| self.equal(sample, self.known(sample));
        let trace = |sample: &&Sample| {
            if marker.is_empty() { whole(sample) } else { self.equal(sample, marker.clone()) }
        };
        let among = |cell: usize| {
            let literals: Vec<&str> =
                samples.iter().map(|sample| sample.cells.cell(cell)).collect();
            format!("{} IN ({})", self.names[cell], literals.join(","))
        };
        let narrowing = match marker.is_empty() {
            true => samples
                .iter()
                .map(|sample| format!("({})", whole(sample)))
                .collect::<Vec<_>>()
                .join(" OR "),
            false => marker.clone().map(among).collect::<Vec<_>>().join(" AND "),
        };
        let conditions = samples.iter().flat_map(|sample| [whole(sample), trace(sample)]);
        let sums: Vec<String> = conditions
            .map(|condition| format!("SUM(CASE WHEN {condition} THEN 1 ELSE 0 END)"))
            .collect();
        format!("SELECT {} FROM {} WHERE {narrowing}", sums.join(","), quote::table(table))
    }
}

impl Server {
    /// `None` if the account may not look.
    pub(crate) fn holds_rows(&self, table: &TableName) -> Result<Option<bool>> {
        if self.dialect().has_labels() {
            // A follower frontend may not have heard of the latest commits yet.
            _ = self.query("SYNC");
        }
        match self.query(&format!("SELECT 1 FROM {} LIMIT 1", quote::table(table))) {
            Ok(rows) => Ok(Some(!rows.is_empty())),
            Err(fault) if reply::is_denied(&fault) => Ok(None),
            Err(fault) => Err(fault.during(&format!("look for rows in {table}"))),
        }
    }

    /// Whether a trigger may change rows on their way in, so that a probe cannot find them.
    pub(crate) fn rewrites_rows(&self, table: &TableName) -> bool {
        let sql = format!(
            "SELECT 1 FROM information_schema.TRIGGERS WHERE EVENT_OBJECT_SCHEMA = {} AND EVENT_OBJECT_TABLE = {} \
             AND EVENT_MANIPULATION = 'INSERT' AND ACTION_TIMING = 'BEFORE'",
            quote::string(table.database()),
            quote::string(&table.table),
        );
        !self.dialect().has_labels() && self.query(&sql).is_ok_and(|triggers| !triggers.is_empty())
    }

    /// One hit for each sample; `None` for a sample, or a table, that cannot be looked for.
    pub(crate) fn find(&self, table: &Table, samples: &[&Sample]) -> Result<Vec<Option<Hit>>> {
        let mut hits = vec![None; samples.len()];
        let columns = comparable_columns(table);
        let key = table.keys.first().filter(|key| columns.starts_with(key));
        let terms = Terms {
            names: columns.iter().map(|index| quote::name(&table.columns[*index].name)).collect(),
            key_len: key.map_or(0, Vec::len),
        };
        let can_look = |index: &usize| {
            table.model != Model::Aggregate && terms.known(samples[*index]).next().is_some()
        };
        let wanted: Vec<usize> = (0..samples.len()).filter(can_look).collect();
        let longest = samples.iter().map(|sample| sample.cells.sql.len()).max().unwrap_or(0)
            + terms.names.iter().map(|name| name.len() + 14).sum::<usize>();
        let fitting =
            usize::try_from(self.info.max_statement).unwrap_or(usize::MAX) / (3 * longest + 100);
        for indexes in wanted.chunks(fitting.clamp(1, SAMPLES_PER_QUERY)) {
            self.watch.proceed()?;
            let chunk: Vec<&Sample> = indexes.iter().map(|index| samples[*index]).collect();
            let sums = match self.query(&terms.query(&table.name, &chunk)) {
                Err(fault) if reply::is_denied(&fault) => return Ok(vec![None; samples.len()]),
                sums => sums.map_err(|fault| {
                    fault.during(&format!("look for loaded rows in {}", table.name))
                })?,
            };
            for (at, index) in indexes.iter().enumerate() {
                let count = |column: usize| sums.first(column).parse::<u64>().unwrap_or(0);
                hits[*index] = Some(Hit {
                    position: samples[*index].position,
                    whole: count(2 * at),
                    trace: count(2 * at + 1) > 0,
                    in_input: None,
                });
            }
        }
        Ok(hits)
    }
}
