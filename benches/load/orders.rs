//! Seeded orders in every format: ten columns, about 107 bytes a row as CSV.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::DataType;
use fastrand::Rng;
use jiff::{SignedDuration, civil};

pub(crate) const COLUMNS: &str = "id BIGINT NOT NULL, customer_id INT NOT NULL, amount DECIMAL(12,2) NOT NULL, \
    weight DOUBLE NOT NULL, order_date DATE NOT NULL, created_at DATETIME NOT NULL, paid BOOLEAN NOT NULL, \
    status VARCHAR(16) NOT NULL, note VARCHAR(255) NOT NULL, coupon VARCHAR(16)";

pub(crate) const GROK: &str = r"(?<id>\d+) (?<customer_id>\d+) (?<amount>\S+) (?<weight>\S+) (?<order_date>\S+) (?<created_at>\S+ \S+) (?<paid>\d) (?<status>\w+) (?<note>.*)";

pub(crate) const NAMES: [&str; 10] = [
    "id",
    "customer_id",
    "amount",
    "weight",
    "order_date",
    "created_at",
    "paid",
    "status",
    "note",
    "coupon",
];

/// An empty cell is NULL.
pub(crate) type Order = [String; 10];

fn is_number(column: usize) -> bool {
    matches!(column, 0..=3 | 6)
}

pub(crate) fn orders(count: u64) -> impl Iterator<Item = Order> {
    let states = ["open", "paid", "picked", "shipped", "closed", "lost"];
    let awkward = [
        "D'Arcy",
        "\"this side up\"",
        "gate, then left",
        "放在前台",
        "大阪府",
        "3\" pipe",
    ];
    let words: Vec<&str> = "hand to a neighbour if out knock loudly side gate keep dry after six no plastic back porch".split(' ').collect();
    let mut rng = Rng::with_seed(1);
    (1..=count).map(move |id| {
        let time = civil::date(2024, 1, 1).at(0, 0, 0, 0)
            + SignedDuration::from_secs(rng.i64(0..730 * 86_400));
        let openers = if rng.u8(..4) == 0 {
            &awkward[..]
        } else {
            &words[..]
        };
        let mut note = rng.choice(openers).unwrap().to_string();
        while note.len() < 36 {
            note = format!("{note} {}", rng.choice(&words).unwrap());
        }
        [
            id.to_string(),
            rng.u32(1..=100_000).to_string(),
            format!("{}.{:02}", rng.u32(..1000), rng.u32(..100)),
            (f64::from(rng.u32(..50_000)) / 1000.0).to_string(),
            time.date().to_string(),
            time.strftime("%F %T").to_string(),
            rng.u8(..2).to_string(),
            rng.choice(states).unwrap().to_owned(),
            note,
            if rng.u8(..10) < 3 {
                format!("C{:04}", rng.u32(..10_000))
            } else {
                String::new()
            },
        ]
    })
}

fn create(path: &Path) -> BufWriter<File> {
    BufWriter::new(File::create(path).unwrap())
}

/// In the format that the path's extension names.
pub(crate) fn write(path: &Path, count: u64) {
    let mut out = create(path);
    match path.extension().unwrap().to_str().unwrap() {
        "csv" => write_csv(out, count),
        "gz" => write_csv(
            flate2::write::GzEncoder::new(out, flate2::Compression::fast()),
            count,
        ),
        "log" => orders(count).for_each(|order| writeln!(out, "{}", order[..9].join(" ")).unwrap()),
        "jsonl" => orders(count).for_each(|order| writeln!(out, "{}", object(&order)).unwrap()),
        "json" => {
            for (index, order) in orders(count).enumerate() {
                write!(
                    out,
                    "{}{}",
                    if index == 0 { '[' } else { ',' },
                    object(&order)
                )
                .unwrap();
            }
            out.write_all(b"]").unwrap();
        }
        "parquet" => {
            let mut writer = parquet::arrow::ArrowWriter::try_new(
                out,
                batches(1).next().unwrap().schema(),
                None,
            )
            .unwrap();
            batches(count).for_each(|batch| writer.write(&batch).unwrap());
            writer.close().unwrap();
        }
        "orc" => {
            let mut writer =
                orc_rust::ArrowWriterBuilder::new(out, batches(1).next().unwrap().schema())
                    .try_build()
                    .unwrap();
            batches(count).for_each(|batch| writer.write(&batch).unwrap());
            writer.close().unwrap();
        }
        other => panic!("no format is called {other}"),
    }
}

fn write_csv(out: impl Write, count: u64) {
    let mut writer = csv::Writer::from_writer(out);
    writer.write_record(NAMES).unwrap();
    orders(count).for_each(|order| writer.write_record(order).unwrap());
}

fn object(order: &Order) -> String {
    let member = |(column, cell): (usize, &String)| match NAMES[column] {
        name if cell.is_empty() => format!(r#""{name}":null"#),
        "paid" => format!(r#""paid":{}"#, cell == "1"),
        name if is_number(column) => format!(r#""{name}":{cell}"#),
        name => format!(r#""{name}":{}"#, serde_json::Value::from(cell.as_str())),
    };
    format!(
        "{{{}}}",
        order
            .iter()
            .enumerate()
            .map(member)
            .collect::<Vec<_>>()
            .join(",")
    )
}

fn in_groups(count: u64) -> impl Iterator<Item = Vec<Order>> {
    let mut all = orders(count);
    std::iter::repeat_with(move || all.by_ref().take(5000).collect::<Vec<_>>())
        .take_while(|group| !group.is_empty())
}

fn batches(count: u64) -> impl Iterator<Item = RecordBatch> {
    in_groups(count).map(|group| {
        let columns = NAMES.iter().enumerate().map(|(column, name)| {
            let texts: StringArray = group
                .iter()
                .map(|order| Some(&order[column]).filter(|cell| !cell.is_empty()))
                .collect();
            let kind = match *name {
                "id" | "customer_id" | "paid" => DataType::Int64,
                "weight" => DataType::Float64,
                _ => DataType::Utf8,
            };
            (
                name,
                arrow::compute::cast(&(Arc::new(texts) as ArrayRef), &kind).unwrap(),
                true,
            )
        });
        RecordBatch::try_from_iter_with_nullable(columns).unwrap()
    })
}
