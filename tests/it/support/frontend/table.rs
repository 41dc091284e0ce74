//! A simulated table: its parts, its rows, and how it merges them.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::cast::{Caster, decimal};
use super::column::{Column, SEQUENCE};
use super::condition::{Formula, compile, order};
use super::definition::Distribution;
use super::limits::RowPolicy;
use super::partition::Partition;
use super::select::members;
use super::value::Value;
use super::views::MaterializedView;

pub(crate) const MERGE_ON_WRITE: &str = "enable_unique_key_merge_on_write";

/// The rows of one statement, as the backends get them.
pub(crate) struct Load {
    pub(crate) rows: Vec<Vec<Value>>,
    /// For each row, whether it has Doris's delete sign.
    pub(crate) signs: Vec<bool>,
    /// The columns of a partial update. The others keep their values.
    pub(crate) sent: Option<Vec<usize>>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Table {
    pub(crate) is_view: bool,
    pub(crate) materialized: Option<MaterializedView>,
    pub(crate) columns: Vec<Column>,
    /// DUPLICATE, UNIQUE, PRIMARY or AGGREGATE; empty for a keyless table.
    pub(crate) model: String,
    pub(crate) key_len: usize,
    /// The CLUSTER BY of Doris, or the ORDER BY of StarRocks.
    pub(crate) sorted_by: Vec<String>,
    pub(crate) has_synchronous_view: bool,
    pub(crate) comment: String,
    pub(crate) distribution: Distribution,
    pub(crate) properties: Vec<(String, String)>,
    pub(crate) partition_column: Option<usize>,
    /// The clause of a table whose partitions the server makes. One partition stands for them all.
    pub(crate) auto_partitioning: Option<String>,
    pub(crate) partitions: Vec<Partition>,
    pub(crate) policies: Vec<RowPolicy>,
    pub(crate) rows: Vec<Vec<Value>>,
    pub(super) by_key: HashMap<Vec<Value>, usize>,
    /// The sequence value of each deleted key.
    pub(super) tombstones: HashMap<Vec<Value>, Value>,
    pub(super) last_id: u64,
}

/// What an aggregate column holds once a new value has been merged into it.
fn merge(aggregate: Option<&str>, held: Value, new: Value) -> Value {
    let Some(aggregate) = aggregate.filter(|aggregate| *aggregate != "REPLACE") else {
        return new;
    };
    if new == Value::Null {
        return held;
    }
    if held == Value::Null {
        return new;
    }

    match aggregate {
        "SUM" => match (decimal(&held.text()), decimal(&new.text())) {
            (Some(held), Some(new)) => Value::Number((held + new).to_plain_string()),
            _ => new,
        },
        "MAX" if order(&held, &new).is_gt() => held,
        "MIN" if order(&held, &new).is_lt() => held,
        "BITMAP_UNION" | "HLL_UNION" | "PERCENTILE_UNION" => {
            let union: BTreeSet<&str> = members(&held).chain(members(&new)).collect();
            Value::Sketch(Vec::from_iter(union).join(","))
        }
        _ => new,
    }
}

/// Compares the values of a sequence column, where NULL is the oldest.
fn is_older(new: &Value, held: &Value) -> bool {
    *held != Value::Null && (*new == Value::Null || order(new, held).is_lt())
}

impl Table {
    pub(crate) fn without_rows(&self) -> Self {
        Self {
            materialized: self.materialized.clone(),
            columns: self.columns.clone(),
            model: self.model.clone(),
            sorted_by: self.sorted_by.clone(),
            comment: self.comment.clone(),
            distribution: self.distribution.clone(),
            properties: self.properties.clone(),
            auto_partitioning: self.auto_partitioning.clone(),
            partitions: self.partitions.clone(),
            policies: self.policies.clone(),
            rows: Vec::new(),
            by_key: HashMap::new(),
            tombstones: HashMap::new(),
            last_id: 0,
            ..*self
        }
    }

    pub(crate) fn merges_on_write(&self) -> bool {
        self.model == "UNIQUE" && self.property(MERGE_ON_WRITE) != Some("false")
    }

    /// The place of each generated column, and how to work it out.
    pub(crate) fn formulas(&self, caster: Caster) -> Result<Vec<(usize, Formula)>, String> {
        let mut formulas = Vec::new();
        for (at, column) in self.columns.iter().enumerate() {
            if let Some(formula) = &column.formula {
                formulas.push((at, compile(formula, self, caster)?));
            }
        }
        Ok(formulas)
    }

    pub(crate) fn add_columns(&mut self, columns: Vec<Column>) {
        self.columns.extend(columns);
        self.rows
            .iter_mut()
            .for_each(|row| row.resize(self.columns.len(), Value::Null));
    }

    pub(crate) fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub(crate) fn property(&self, name: &str) -> Option<&str> {
        self.properties
            .iter()
            .find(|(key, _)| key == name)
            .map(|(_, value)| value.as_str())
    }

    /// The column whose greatest value wins a key.
    pub(crate) fn sequence(&self) -> Option<usize> {
        self.position(
            self.property("function_column.sequence_col")
                .unwrap_or(SEQUENCE),
        )
    }

    pub(crate) fn shown_columns(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().filter(|column| !column.is_hidden())
    }

    pub(crate) fn position(&self, name: &str) -> Option<usize> {
        self.columns
            .iter()
            .position(|column| column.name.to_lowercase() == name.to_lowercase())
    }

    pub(crate) fn keep_only(&mut self, keep: impl FnMut(&Vec<Value>) -> bool) {
        self.rows.retain(keep);
        self.by_key = self
            .rows
            .iter()
            .enumerate()
            .map(|(index, row)| (row[..self.key_len].to_vec(), index))
            .collect();
    }

    /// A deleted row keeps its sequence value until the backend compacts it away.
    pub(crate) fn delete(&mut self, is_deleted: impl Fn(&Vec<Value>) -> bool) {
        if let Some(sequence) = self.sequence() {
            for row in self.rows.iter().filter(|row| is_deleted(row)) {
                self.tombstones
                    .insert(row[..self.key_len].to_vec(), row[sequence].clone());
            }
        }
        self.keep_only(|row| !is_deleted(row));
    }

    pub(crate) fn store(&mut self, load: Load) {
        if matches!(self.model.as_str(), "DUPLICATE" | "") {
            return self.rows.extend(load.rows);
        }
        let is_sent = |at: usize| load.sent.as_ref().is_none_or(|sent| sent.contains(&at));
        let sequence = self.sequence().filter(|at| is_sent(*at));

        // No winner is defined within one statement, so here the first row wins.
        let mut deleted = HashSet::new();
        for (row, has_sign) in load.rows.into_iter().zip(load.signs).rev() {
            let key = row[..self.key_len].to_vec();
            if let Some(at) = sequence {
                let held = self.by_key.get(&key).map(|index| &self.rows[*index][at]);
                let newest = held.or(self.tombstones.get(&key));
                if newest.is_some_and(|newest| is_older(&row[at], newest)) {
                    continue;
                }
            }

            if has_sign {
                deleted.insert(key.clone());
            } else {
                deleted.remove(&key);
            }

            let index = *self.by_key.entry(key).or_insert(self.rows.len());
            let Some(held) = self.rows.get_mut(index) else {
                self.rows.push(row);
                continue;
            };
            for (at, new) in row.into_iter().enumerate().filter(|(at, _)| is_sent(*at)) {
                let old = std::mem::replace(&mut held[at], Value::Null);
                held[at] = merge(self.columns[at].aggregate.as_deref(), old, new);
            }
        }

        if !deleted.is_empty() {
            let key_len = self.key_len;
            self.delete(|row| deleted.contains(&row[..key_len]));
        }
    }
}
