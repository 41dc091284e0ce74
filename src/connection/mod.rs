//! Connections that speak the MySQL protocol, to a target or to the source of a copy.

mod address;
mod dial;
mod session;
mod setup;

pub use self::address::{ConnectOptions, Host, SslMode};
pub(crate) use self::dial::Dialer;
pub(crate) use self::session::{Done, Fault, Row, Rows, Session};
pub(crate) use self::setup::ServerInfo;
