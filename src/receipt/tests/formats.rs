//! What users have stored. A failure here means that their receipts would no longer open.

use std::fs;
use std::time::Duration;

use super::{first_load, outline};
use crate::progress::Watch;
use crate::receipt::history::{Entry, History, Outcome, State};
use crate::receipt::journal::{Journal, Writer};
use crate::receipt::label::{Generation, Label};

const WEEK: i64 = 7 * 86_400;

fn open(folder: &tempfile::TempDir, now: i64) -> crate::error::Result<(Writer, History)> {
    Journal::locate(Some(folder.path()), "127.0.0.1:9030", "shop.orders")?
        .open(Watch::default().patience(Duration::ZERO), now)
}

const FILE: &str = "shop_orders-797e37204b28fcb8.journal";

fn states(history: &History) -> Vec<(u64, u64, State)> {
    history
        .loads
        .values()
        .flat_map(|load| load.receipts())
        .map(|receipt| (receipt.label.range.start, receipt.label.range.end, receipt.state.clone()))
        .collect()
}

#[test]
fn a_label_of_format_1_is_spelt_and_read_as_ever() {
    let mut load = first_load();
    load.generation = Generation { stamp: 1_709_254_800_000, again: true };
    let label = Label {
        load,
        range: 5000..10_000,
        rows: 4999,
        end: 1_000_000,
        digest: u64::MAX,
        shape: 36,
        input: 35,
    };
    assert_eq!(
        label.to_string(),
        "rf1_98k9dfqy_orders_2024_csv_1fkfwn6xf70a9_alt7y6cg0_3uw_3uw_3uv_lfls_3w5e11264sgsf_10_z"
    );
    assert_eq!(label.to_string().parse(), Ok(label));
}

#[test]
fn the_longest_label_suits_both_servers() {
    let mut load = crate::receipt::label::LoadId::first(
        crate::receipt::label::TableTag::of("t"),
        &"名`' é".repeat(50),
    );
    (load.name, load.generation.stamp) = (u64::MAX, 36_u64.pow(9) - 1);
    let far = 36_u64.pow(7) - 1;
    let label = Label {
        load,
        range: far / 2..far,
        rows: far / 2,
        end: far,
        digest: u64::MAX,
        shape: u32::MAX.into(),
        input: u64::MAX,
    }
    .to_string();
    assert!(
        label.len() <= 128
            && label.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_')),
        "{label}"
    );
}

#[test]
fn a_journal_of_format_1_opens_whole() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(FILE), include_str!("../../../tests/data/journal_v1.jsonl"))
        .unwrap();
    let (_writer, history) = open(&folder, 0).unwrap();
    let loaded = State::Loaded { batches: 1 };
    let wanted = [
        (0, 10, loaded.clone()),
        (10, 20, State::Short { stored: 9 }),
        (30, 40, State::InDoubt { sent_as: "bundle".into() }),
        (40, 50, loaded),
    ];
    assert_eq!(states(&history), wanted);
    let load = history.loads.values().next().unwrap();
    assert_eq!(
        (load.name.as_deref(), load.partitions["p1"].as_str(), load.ended),
        (Some("Orders 2024.csv"), "1798703518897", true)
    );
    assert_eq!(
        (history.staging.iter().collect::<Vec<_>>(), history.attempts["bundle"].staged),
        (vec![&"left".to_owned()], true)
    );
}

#[test]
fn a_newer_or_damaged_journal_is_refused_rather_than_ignored() {
    let folder = tempfile::tempdir().unwrap();
    let stored = include_str!("../../../tests/data/journal_v1.jsonl");
    for (text, complaint) in [
        (stored.replace("journal\":1", "journal\":2"), "newer release"),
        (stored.replacen("sent", "s\0nt", 1), "line 3 is damaged"),
    ] {
        fs::write(folder.path().join(FILE), text).unwrap();
        assert!(open(&folder, 0).err().unwrap().to_string().contains(complaint));
    }
}

#[test]
fn an_old_finished_load_is_compacted_and_still_proves_the_same() {
    let (folder, (outline, _)) = (tempfile::tempdir().unwrap(), outline(0..1000, 10, &[]));
    fs::write(folder.path().join(FILE), include_str!("../../../tests/data/journal_v1.jsonl"))
        .unwrap();
    let (mut writer, before) = open(&folder, 0).unwrap();
    let mut id = first_load();
    id.generation.stamp = 1;
    writer
        .append(&Entry::Begin {
            at: 0,
            loads: vec![(id.label(&outline, 0..0), "big".into())],
            partitions: [("p".into(), "1".into())].into(),
        })
        .unwrap();
    for label in outline.pieces(0..1000).into_iter().map(|piece| id.label(&outline, piece)) {
        writer
            .append(&Entry::Sent(before.attempt(&label.to_string(), vec![label.clone()], 0, 0)))
            .unwrap();
        writer
            .append(&Entry::Outcome { label: label.to_string(), outcome: Outcome::Loaded })
            .unwrap();
    }
    drop(writer);
    let size = || fs::metadata(folder.path().join(FILE)).unwrap().len();
    let full = size();
    assert_eq!((open(&folder, WEEK).unwrap().1.loads[&id].receipts().count(), size()), (100, full));

    let mut after = open(&folder, WEEK + 1).unwrap().1;
    let load = after.loads.remove(&id).unwrap();
    assert!(size() < full / 5 && load.is_finished() && load.partitions["p"] == "1");
    assert!(
        load.receipts()
            .all(|receipt| receipt.label.digest == outline.extent(&receipt.label.range).digest)
    );
    assert_eq!(
        load.receipts().map(|receipt| receipt.state.clone()).next(),
        Some(State::Loaded { batches: 13 })
    );
    assert_eq!((states(&after), after.staging), (states(&before), before.staging));
}
