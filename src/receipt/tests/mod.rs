mod formats;
mod model;
mod plans;

use crate::check::outline::{Drawing, Outline};
use crate::receipt::label::{LoadId, TableTag};
use crate::receipt::plan::Policy;

const CAREFUL: Policy = Policy {
    rerun: crate::Rerun::Careful,
    has_label: false,
    has_ledger: false,
    upserts: false,
    refuses_repeats: false,
};

fn first_load() -> LoadId {
    LoadId::first(TableTag::of("orders"), "Orders 2024.csv")
}

/// The outline of records with these contents, and the positions that would be sampled.
fn outline(
    records: impl IntoIterator<Item = u64>,
    batch_rows: u64,
    boundaries: &[u64],
) -> (Outline, Vec<u64>) {
    let (mut drawing, mut sampled) =
        (Drawing::new(7, boundaries, batch_rows, u64::MAX), Vec::new());
    for (position, content) in (0_u64..).zip(records) {
        let digest = xxhash_rust::xxh3::xxh3_64_with_seed(&content.to_le_bytes(), position);
        if drawing.add(position, position + 2, digest, 10) {
            sampled.extend(position.checked_sub(1).into_iter().chain([position]));
        }
    }
    let outline = drawing.finish();
    sampled.push(outline.end() - 1);
    sampled.dedup();
    (outline, sampled)
}
