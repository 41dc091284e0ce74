//! Random input files: exports, lists of updates, and the pieces of a feed.

use fastrand::Rng;
use serde_json::{Map, Value};

use super::model::{COLUMNS, Key, Mode, Record, Rules, Table, UNWELCOME, Values};

/// Few keys, so that records often meet, but enough for a sync to delete more than ten.
pub(super) const KEYS: u32 = 24;
pub(super) const SHOPS: [&str; 2] = ["north", "south"];

#[derive(Clone, Debug)]
pub(super) struct File {
    pub(super) name: String,
    /// The columns that its records can give.
    columns: Vec<&'static str>,
    has_op: bool,
    pub(super) records: Vec<Record>,
    /// How many of its records have receipts.
    pub(super) applied: usize,
}

fn random_value(rng: &mut Rng, column: &str) -> Option<String> {
    if !matches!(column, "name" | "version") && rng.u8(..5) == 0 {
        return None;
    }

    Some(match column {
        "shop" => rng.choice(SHOPS).unwrap().to_owned(),
        // Two digits and one digit have another order as text than as numbers.
        "version" => rng.u8(8..13).to_string(),
        "n" | "own" => rng.u8(5..9).to_string(),
        _ => rng.choice(["a", "A", "b", "é"]).unwrap().to_owned(),
    })
}

pub(super) fn random_row(rng: &mut Rng) -> Values {
    let cell = |column| (column, random_value(rng, column));
    COLUMNS.into_iter().map(cell).collect()
}

impl File {
    /// A file of JSON Lines or CSV, with some of the columns and no records yet.
    fn empty(rng: &mut Rng, stem: &str, rules: &Rules) -> Self {
        let is_needed = |column: &str| match column {
            "shop" => rules.within.is_some(),
            "version" => rules.is_ordered,
            "name" => rules.mode == Mode::Feed,
            _ => false,
        };
        let mut columns = COLUMNS.to_vec();
        columns.retain(|column| *column != "own" && (is_needed(column) || rng.u8(..6) > 0));

        Self {
            name: format!("{stem}.{}", rng.choice(["csv", "jsonl"]).unwrap()),
            columns,
            has_op: rules.mode == Mode::Feed,
            records: Vec::new(),
            applied: 0,
        }
    }

    fn is_json(&self) -> bool {
        self.name.ends_with(".jsonl")
    }

    /// Often it repeats the stored row, or most of it.
    fn random_record(&self, rng: &mut Rng, id: u32, table: &Table, rules: &Rules) -> Record {
        let stored = table.get(&id);
        let mut values = random_row(rng);
        if let Some(stored) = stored
            && rng.u8(..3) > 0
        {
            let is_same = rng.bool();
            for (column, value) in stored {
                if value.is_some() && (is_same || rng.bool()) {
                    values.insert(column, value.clone());
                }
            }
        }

        // The first record of JSON is whole, so that the file has every field that an option names.
        let is_sparse = self.is_json() && !self.records.is_empty();
        values.retain(|column, _| {
            let odds_of_staying = match *column {
                "version" if rules.is_ordered => 60,
                "name" if stored.is_none() => 30,
                _ => 3,
            };
            self.columns.contains(column) && (!is_sparse || rng.u8(..odds_of_staying) > 0)
        });
        if let Some(shop) = rules.within {
            values.insert("shop", Some(shop.to_owned()));
        }

        Record {
            key: Key::Is(id),
            is_delete: false,
            values,
        }
    }

    /// Gives a fault to one record. `is_alone` says that no other record has its key.
    fn spoil(rng: &mut Rng, record: &mut Record, rules: &Rules, is_alone: bool) {
        let (column, value) = match rng.u8(..7) {
            0 if rules.mode != Mode::Sync => return record.key = Key::Null,
            0 | 1 => return record.key = Key::Unreadable,
            2 => ("name", None),
            // A record that is both too old and out of reach could be refused or passed over.
            3 if rules.within.is_some() && !rules.is_ordered => ("shop", Some("east")),
            3..=5 if is_alone => ("n", Some(UNWELCOME)),
            _ => ("n", Some("many")),
        };

        if let Some(given) = record.values.get_mut(column) {
            *given = value.map(str::to_owned);
        }
    }

    /// The input of a sync, of an upsert or of `--update-only`.
    pub(super) fn of_rows(rng: &mut Rng, table: &Table, rules: &Rules) -> Self {
        let mut file = Self::empty(rng, "rows", rules);

        // Out of twenty stored keys, and of twenty others, so many are in the file.
        let (stored_share, new_share) = match rules.mode {
            Mode::Sync => (rng.choice([0, 4, 14, 17, 17, 19, 20]).unwrap(), 6),
            Mode::UpdateOnly => (8, 1),
            _ => (8, 8),
        };
        let mut ids: Vec<u32> = (0..KEYS).collect();
        ids.retain(|id| match table.get(id) {
            Some(_) => rng.u8(..20) < stored_share,
            None => stored_share > 0 && rng.u8(..20) < new_share,
        });

        let may_repeat = rules.mode != Mode::Sync || rules.is_ordered || rng.u8(..5) == 0;
        if may_repeat && !ids.is_empty() {
            for _ in 0..rng.u8(..4) {
                ids.push(ids[rng.usize(..ids.len())]);
            }
        }
        rng.shuffle(&mut ids);

        let is_spoilt = rng.u8(..3) == 0;
        for id in &ids {
            let mut record = file.random_record(rng, *id, table, rules);
            let is_alone = ids.iter().filter(|other| *other == id).count() == 1;
            if is_spoilt && !file.records.is_empty() && rng.u8(..6) == 0 {
                Self::spoil(rng, &mut record, rules, is_alone);
            }
            file.records.push(record);
        }

        // Without a header, a file that has no records would not name the fields of the options.
        if ids.is_empty() {
            file.name = "rows.csv".into();
        }
        file
    }

    /// Its first record is like no other, so that it cannot be taken for a piece that was renamed.
    pub(super) fn piece(rng: &mut Rng, number: usize, table: &Table, rules: &Rules) -> Self {
        let mut file = Self::empty(rng, &format!("feed/{number}"), rules);

        let id = rng.u32(..KEYS);
        let mut first = file.random_record(rng, id, table, rules);
        first.values.insert("name", Some(format!("p{number}")));
        file.records.push(first);

        file.grow(rng, table, rules);
        file
    }

    /// Adds records to a piece of a feed. Most are about the same few keys.
    pub(super) fn grow(&mut self, rng: &mut Rng, table: &Table, rules: &Rules) {
        for _ in 0..rng.u8(1..8) {
            let keys = if rng.u8(..4) == 0 { KEYS } else { 5 };
            let id = rng.u32(..keys);

            let mut record = self.random_record(rng, id, table, rules);
            record.is_delete = rng.u8(..3) == 0;
            if rng.u8(..if record.is_delete { 8 } else { 30 }) == 0 {
                Self::spoil(rng, &mut record, rules, false);
            }
            self.records.push(record);
        }
    }

    fn fields(&self, record: &Record) -> Values {
        let id = match record.key {
            Key::Is(id) => Some(id.to_string()),
            Key::Null => None,
            Key::Unreadable => Some("neither short nor a number".into()),
        };

        let mut fields = record.values.clone();
        fields.insert("id", id);
        if self.has_op {
            fields.insert("op", Some(if record.is_delete { "D" } else { "U" }.into()));
        }
        fields
    }

    pub(super) fn text(&self) -> String {
        let mut header = vec!["id"];
        header.extend(self.has_op.then_some("op"));
        header.extend(&self.columns);

        let mut lines = Vec::new();
        if !self.is_json() {
            lines.push(header.join(","));
        }

        for record in &self.records {
            let fields = self.fields(record);
            if self.is_json() {
                let members = fields.into_iter().map(|(k, v)| (k.into(), v.into()));
                lines.push(Value::Object(Map::from_iter(members)).to_string());
            } else {
                let cell = |name: &&str| fields[*name].as_deref().unwrap_or("\\N");
                lines.push(header.iter().map(cell).collect::<Vec<_>>().join(","));
            }
        }
        lines.join("\n") + "\n"
    }
}
