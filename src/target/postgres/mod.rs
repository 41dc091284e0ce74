//! PostgreSQL.

pub(super) mod fetch;
