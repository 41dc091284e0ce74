//! The integration tests, in one binary so that they link once and share one MariaDB and one PostgreSQL.
#![cfg(unix)]

mod advice;
mod arrivals;
mod bulk;
mod change_histories;
mod changes;
mod clearing;
mod clickhouse;
#[cfg(feature = "columnar")]
mod columnar;
mod comparing;
mod connections;
mod copied_tables;
#[cfg(feature = "postgres")]
mod copy_targets;
mod copying;
mod crashes;
mod creating;
mod doctor;
mod doubts;
mod examples;
mod faults;
mod formats;
mod frontend_habits;
#[cfg(feature = "postgres")]
mod greenplum;
mod guessing;
mod histories;
mod imports;
mod lost_locks;
mod many_changes;
mod mapping;
mod orphans;
#[cfg(feature = "archives")]
mod packages;
#[cfg(feature = "postgres")]
mod postgresql;
mod privileges;
mod removals;
mod replacing;
mod replay;
mod reruns;
mod resetting;
mod safety;
mod seeding;
mod sequence;
mod side_effects;
mod simulator;
mod sources;
mod staging;
mod stale_reads;
mod stored;
mod stream_load;
mod stress;
mod support;
mod syntax;
mod unrecorded;
mod upserts;
mod values;
mod versions;
mod warehouse_changes;
mod ways_out;
#[cfg(all(feature = "archives", feature = "workbooks"))]
mod workbooks;
