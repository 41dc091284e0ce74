//! PostgreSQL.

mod connect;
pub(super) mod fetch;
