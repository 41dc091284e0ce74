//! The plan alone: one test for each row of its table.

use std::collections::HashMap;
use std::ops::Range;

use super::{CAREFUL, first_load, outline};
use crate::Rerun;
use crate::receipt::history::{Entry, History};
use crate::receipt::plan::{Contents, Facts, Fate, Hit, Lookout, Plan, Policy, Steps, Word, plan};
use crate::receipt::stop::Stop;

/// An earlier run sent records 0..30 in batches of ten. Now the input is `records`.
struct Case {
    policy: Policy,
    records: Vec<u64>,
    loaded: u64,
    doubt: Option<Word>,
    /// The records that the table holds; `None` if it cannot be sampled.
    table: Option<Vec<u64>>,
    lookout: Lookout,
    fate: Fate,
    shape: u64,
}

fn case(loaded: u64) -> Case {
    let (records, table) = ((0..30).collect(), Some((0..loaded).chain([999]).collect()));
    Case {
        policy: CAREFUL,
        records,
        loaded,
        doubt: None,
        table,
        lookout: Lookout::None,
        fate: Fate::Kept,
        shape: 7,
    }
}

impl Case {
    fn plan(self) -> Plan {
        let (earlier, mut history) = (outline(0..30, 10, &[]).0, History::default());
        let label = |start: u64| first_load().label(&earlier, start..start + 10);
        history.apply(Entry::Loaded {
            receipts: (0..self.loaded).step_by(10).map(|start| (label(start), 1)).collect(),
        });
        if self.doubt.is_some() {
            history.apply(Entry::Sent(history.attempt("doubt", vec![label(self.loaded)], 0, 0)));
        }
        let (mut outline, sampled) = outline(self.records.iter().copied(), 25, &[10, 20, 30]);
        outline.shape = self.shape;
        let hit = |table: &Vec<u64>, position: u64| {
            let record = self.records[usize::try_from(position).unwrap()];
            let count = |all: &[u64]| all.iter().filter(|other| **other == record).count() as u64;
            Hit {
                position,
                whole: count(table),
                trace: count(table) > 0,
                in_input: Some(count(&self.records)),
            }
        };
        let contents = match &self.table {
            Some(table) if table.is_empty() => Contents::Empty,
            table => Contents::Sampled(
                table
                    .iter()
                    .flat_map(|table| sampled.iter().map(|position| hit(table, *position)))
                    .collect(),
            ),
        };
        let words: HashMap<String, Word> =
            self.doubt.into_iter().map(|word| ("doubt".into(), word)).collect();
        let Self { policy, lookout, fate, .. } = self;
        plan(&Facts {
            policy,
            outline: &outline,
            load: history.latest_named(&first_load()),
            is_own: false,
            words: &words,
            lookout,
            contents: &contents,
            fate,
        })
    }
}

fn sends(ranges: &[(u64, u64)]) -> Steps {
    Steps {
        send: ranges.iter().map(|(start, end)| *start..*end).collect::<Vec<Range<u64>>>(),
        ..Steps::default()
    }
}

fn edited() -> Vec<u64> {
    (0..30).map(|record| if record == 15 { 77 } else { record }).collect()
}

#[test]
fn matching_receipts_are_skipped_and_the_rest_is_cut_anew() {
    assert_eq!(case(30).plan(), Plan::Continue(sends(&[])));
    assert_eq!(case(10).plan(), Plan::Continue(sends(&[(10, 25), (25, 30)])));
    assert_eq!(
        Case { table: None, records: (0..33).collect(), ..case(30) }.plan(),
        Plan::Continue(sends(&[(30, 33)]))
    );
}

#[test]
fn matching_receipts_without_their_rows_start_a_new_generation() {
    assert_eq!(Case { table: Some(vec![]), ..case(30) }.plan(), Plan::Restart);
    assert_eq!(Case { table: Some(vec![999]), ..case(30) }.plan(), Plan::Restart);
    assert_eq!(Case { table: None, fate: Fate::Replaced, ..case(30) }.plan(), Plan::Restart);
}

#[test]
fn matching_receipts_with_only_some_of_their_rows_stop() {
    assert_eq!(
        Case { table: Some((10..30).collect()), ..case(30) }.plan(),
        Plan::Stop(Stop::RowsChanged)
    );
    assert_eq!(
        Case { table: None, fate: Fate::Disturbed, ..case(30) }.plan(),
        Plan::Stop(Stop::RowsChanged)
    );
}

#[test]
fn a_batch_that_landed_after_a_truncation_is_not_loaded_again() {
    let landed = Case {
        doubt: Some(Word::Recent),
        table: Some((20..30).collect()),
        fate: Fate::Disturbed,
        ..case(20)
    };
    assert_eq!(landed.plan(), Plan::Stop(Stop::RowsChanged));
}

#[test]
fn new_data_under_an_old_name_loads_and_an_edited_copy_stops() {
    let other = || (100..130).collect();
    assert_eq!(Case { records: other(), ..case(30) }.plan(), Plan::Restart);
    assert_eq!(Case { records: other(), table: None, ..case(30) }.plan(), Plan::Restart);
    assert_eq!(
        Case { records: other(), table: None, ..case(20) }.plan(),
        Plan::Stop(Stop::Edited(0..10))
    );
    assert_eq!(Case { records: edited(), ..case(30) }.plan(), Plan::Stop(Stop::Edited(10..20)));
    assert_eq!(
        Case { records: edited(), table: None, ..case(30) }.plan(),
        Plan::Stop(Stop::Edited(10..20))
    );
}

#[test]
fn a_table_that_upserts_loads_again_unless_a_label_was_reused() {
    let policy = Policy { upserts: true, ..CAREFUL };
    assert_eq!(Case { policy, records: edited(), ..case(30) }.plan(), Plan::Restart);
    assert_eq!(
        Case { policy: Policy { has_label: true, ..policy }, records: edited(), ..case(30) }.plan(),
        Plan::Stop(Stop::LabelReused)
    );
}

#[test]
fn other_options_stop_unless_the_table_is_empty() {
    assert_eq!(
        Case { shape: 8, table: Some(vec![999]), ..case(30) }.plan(),
        Plan::Stop(Stop::Reshaped)
    );
    assert_eq!(Case { shape: 8, table: Some(vec![]), ..case(30) }.plan(), Plan::Restart);
}

#[test]
fn rows_without_receipts_stop_a_machine_that_has_no_journal() {
    let found =
        |count: u64, lookout| Case { table: Some((0..count).collect()), lookout, ..case(0) };
    assert_eq!(found(30, Lookout::WholeBatches).plan(), Plan::Stop(Stop::LoadedElsewhere(0..25)));
    assert_eq!(found(12, Lookout::Runs).plan(), Plan::Stop(Stop::PartlyThere(0..25)));
    assert_eq!(found(30, Lookout::None).plan(), Plan::Continue(sends(&[(0, 25), (25, 30)])));
    let assuming = Case {
        policy: Policy { rerun: Rerun::AssumeLoaded, ..CAREFUL },
        ..found(25, Lookout::Runs)
    };
    assert_eq!(
        assuming.plan(),
        Plan::Continue(Steps { adopt: sends(&[(0, 25)]).send, ..sends(&[(25, 30)]) })
    );
}

#[test]
fn a_batch_in_doubt_is_resent_whole_confirmed_or_left_to_the_user() {
    let doubt = |word, table: Option<u64>| Case {
        doubt: Some(word),
        table: table.map(|count| (0..count).collect()),
        ..case(20)
    };
    let (resent, confirmed) = (
        Steps { resend: vec!["doubt".into()], ..sends(&[]) },
        Steps { confirm: vec!["doubt".into()], ..sends(&[]) },
    );
    assert_eq!(doubt(Word::Stale, Some(20)).plan(), Plan::Continue(resent.clone()));
    assert_eq!(doubt(Word::Unlisted, Some(30)).plan(), Plan::Continue(resent.clone()));
    assert_eq!(doubt(Word::Recent, None).plan(), Plan::Continue(resent));
    assert_eq!(doubt(Word::Stale, Some(30)).plan(), Plan::Continue(confirmed));
    assert_eq!(doubt(Word::Stale, None).plan(), Plan::Stop(Stop::InDoubt(20..30)));
    assert_eq!(
        Case { table: Some((0..30).chain([29]).collect()), ..doubt(Word::Stale, None) }.plan(),
        Plan::Stop(Stop::InDoubt(20..30))
    );
    assert_eq!(doubt(Word::Committed, Some(20)).plan(), Plan::Wait);
}

#[test]
fn only_a_proven_abort_frees_a_range_whose_records_changed() {
    let corrected = |word| Case { doubt: Some(word), records: edited(), ..case(10) };
    assert_eq!(
        corrected(Word::Aborted).plan(),
        Plan::Continue(Steps { free: vec!["doubt".into()], ..sends(&[(10, 25), (25, 30)]) })
    );
    assert_eq!(corrected(Word::Stale).plan(), Plan::Stop(Stop::Edited(10..20)));
}
