//! The integration tests, in one binary so that they link once and share one MariaDB.
#![cfg(unix)]

mod connections;
mod crashes;
mod creating;
mod examples;
mod faults;
mod formats;
mod mapping;
mod replacing;
mod replay;
mod reruns;
mod seeding;
mod sources;
mod stress;
mod support;
mod values;
