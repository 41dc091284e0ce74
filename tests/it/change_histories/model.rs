//! What changes by key must do to a table, worked out in memory. It shares no code with the product.

use std::collections::{BTreeMap, BTreeSet};

/// The columns after the key. `name` is required, `n` has a default, and no input gives `own`.
pub(super) const COLUMNS: [&str; 6] = ["shop", "name", "city", "n", "version", "own"];
/// The value of `n` that a CHECK forbids, on the servers that have one.
pub(super) const UNWELCOME: &str = "13";

/// `None` is NULL. In a record, a column that is not in the map is not given.
pub(super) type Values = BTreeMap<&'static str, Option<String>>;
pub(super) type Table = BTreeMap<u32, Values>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Key {
    Is(u32),
    Null,
    Unreadable,
}

#[derive(Clone, Debug)]
pub(super) struct Record {
    pub(super) key: Key,
    pub(super) is_delete: bool,
    pub(super) values: Values,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Mode {
    Upsert,
    UpdateOnly,
    Feed,
    Sync,
}

/// The options of a command that bear on its result.
#[derive(Clone, Copy, Debug)]
pub(super) struct Rules {
    pub(super) mode: Mode,
    /// The table has the key as a unique key.
    pub(super) has_index: bool,
    pub(super) is_ordered: bool,
    /// The only shop whose rows a sync may delete.
    pub(super) within: Option<&'static str>,
    pub(super) max_deletes: Option<usize>,
    pub(super) max_rejects: usize,
    /// Whether the server's CHECK has a say.
    pub(super) has_constraint: bool,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Forecast {
    /// The table, if the command is not stopped.
    pub(super) table: Table,
    pub(super) inserted: usize,
    pub(super) updated: usize,
    pub(super) deleted: usize,
    /// The records of the keys that end as they were.
    pub(super) skipped: usize,
    pub(super) refused: usize,
    /// The status of each reason to stop. Any of them may come first.
    pub(super) stops: Vec<i32>,
}

impl Forecast {
    pub(super) fn allows(&self, status: Option<i32>) -> bool {
        match status {
            Some(0) => self.stops.is_empty(),
            Some(status) => self.stops.contains(&status),
            None => false,
        }
    }
}

fn text<'a>(values: &'a Values, column: &str) -> Option<&'a str> {
    values.get(column)?.as_deref()
}

fn version(values: &Values) -> Option<u32> {
    text(values, "version")?.parse().ok()
}

fn new_row() -> Values {
    let mut row: Values = COLUMNS.into_iter().map(|column| (column, None)).collect();
    row.insert("n", Some("7".into()));
    row
}

impl Rules {
    fn is_in_reach(&self, values: &Values) -> bool {
        self.within.is_none() || text(values, "shop") == self.within
    }

    /// Whether a record can be refused without a look at the table.
    fn is_faulty(&self, record: &Record) -> bool {
        let values = &record.values;
        if self.is_ordered && version(values).is_none() {
            return true;
        }
        if record.is_delete {
            return false;
        }

        let is_no_number = text(values, "n").is_some_and(|n| n.parse::<u32>().is_err());
        is_no_number || values.get("name") == Some(&None) || !self.is_in_reach(values)
    }

    pub(super) fn count_faulty(&self, records: &[Record]) -> usize {
        let is_faulty = |it: &&Record| !matches!(it.key, Key::Is(_)) || self.is_faulty(it);
        records.iter().filter(is_faulty).count()
    }

    /// Whether one of the others applies to this record's key, and comes before it in the order.
    pub(super) fn has_older(&self, table: &Table, record: &Record, others: &[Record]) -> bool {
        let Key::Is(id) = record.key else {
            return false;
        };

        let between = table.get(&id).and_then(version)..version(&record.values);
        let is_older = |other: &Record| {
            other.key == record.key
                && !self.is_faulty(other)
                && between.contains(&version(&other.values))
        };
        self.is_ordered && others.iter().any(is_older)
    }

    /// Applies the records of one key to its row. Returns the row, and how many records are refused.
    fn fold(&self, stored: Option<&Values>, all: &[&Record]) -> (Option<Values>, usize) {
        if self.mode == Mode::Sync && !self.is_ordered && all.len() > 1 {
            return (stored.cloned(), all.len());
        }
        if self.mode == Mode::UpdateOnly && stored.is_none() {
            return (None, all.len());
        }

        let mut records = all.to_vec();
        records.retain(|record| !self.is_faulty(record));
        let refused = all.len() - records.len();

        if self.is_ordered {
            records.sort_by_key(|record| version(&record.values));
            records.retain(|record| version(&record.values) >= stored.and_then(version));
        }

        if !self.has_index && stored.is_some_and(|row| !self.is_in_reach(row)) {
            return (stored.cloned(), refused + records.len());
        }
        let is_synced_row = self.mode == Mode::Sync && stored.is_some();
        if is_synced_row && refused > 0 {
            return (stored.cloned(), refused);
        }

        let mut row = stored.cloned();
        let mut records_in_row = 0;
        for record in records {
            if record.is_delete {
                row = None;
                records_in_row = 0;
            } else {
                let row = row.get_or_insert_with(new_row);
                row.extend(record.values.clone());
                records_in_row += 1;
            }
        }

        match row {
            Some(row) if text(&row, "name").is_none() => (None, refused + records_in_row),
            Some(row) if self.has_constraint && text(&row, "n") == Some(UNWELCOME) => {
                let tried = if is_synced_row { 1 } else { records_in_row };
                (stored.cloned(), refused + tried)
            }
            _ => (row, refused),
        }
    }

    fn forbids_deletes(&self, deleted: usize, before: &Table, records: &[Record]) -> bool {
        let is_sync = self.mode == Mode::Sync;
        if deleted == 0 {
            return false;
        }
        if is_sync && records.iter().any(|record| record.key == Key::Unreadable) {
            return true;
        }
        if let Some(most) = self.max_deletes {
            return deleted > most;
        }

        let in_reach = before.values().filter(|row| self.is_in_reach(row)).count();
        is_sync && (records.is_empty() || (deleted > 10 && 5 * deleted > in_reach))
    }

    pub(super) fn forecast(&self, before: &Table, records: &[Record]) -> Forecast {
        let mut forecast = Forecast::default();

        let mut by_key: BTreeMap<u32, Vec<&Record>> = BTreeMap::new();
        for record in records {
            match record.key {
                Key::Is(id) => by_key.entry(id).or_default().push(record),
                Key::Null | Key::Unreadable => forecast.refused += 1,
            }
        }

        let ids: BTreeSet<u32> = before.keys().chain(by_key.keys()).copied().collect();
        for id in ids {
            let stored = before.get(&id);
            let records = by_key.remove(&id).unwrap_or_default();
            let is_absent = self.mode == Mode::Sync && records.is_empty();

            let (mut row, refused) = self.fold(stored, &records);
            row.take_if(|row| is_absent && self.is_in_reach(row));
            forecast.refused += refused;

            match (stored, &row) {
                _ if stored == row.as_ref() => forecast.skipped += records.len() - refused,
                (None, _) => forecast.inserted += 1,
                (_, None) => forecast.deleted += 1,
                _ => forecast.updated += 1,
            }
            forecast.table.extend(row.map(|row| (id, row)));
        }

        if forecast.refused > self.max_rejects {
            forecast.stops.push(1);
        }
        if self.forbids_deletes(forecast.deleted, before, records) {
            forecast.stops.push(4);
        }
        forecast
    }
}

/// The table as `Db::rows` returns it.
pub(super) fn lines(table: &Table) -> Vec<String> {
    let line = |(id, row): (&u32, &Values)| {
        let cells = COLUMNS.map(|column| text(row, column).unwrap_or("~"));
        format!("{id}|{}", cells.join("|"))
    };
    crate::support::sorted(table.iter().map(line))
}

/// The reverse of [`lines`].
pub(super) fn table_of(lines: &[String]) -> Table {
    let mut table = Table::new();
    for line in lines {
        let (id, cells) = line.split_once('|').unwrap();
        let cells = cells
            .split('|')
            .map(|cell| (cell != "~").then(|| cell.to_owned()));
        table.insert(
            id.parse().unwrap(),
            COLUMNS.into_iter().zip(cells).collect(),
        );
    }
    table
}
