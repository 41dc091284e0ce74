//! One connection, opened on first use and given up once it has failed.

use std::borrow::Cow;
use std::io::Write;
use std::ops::RangeInclusive;
use std::sync::Arc;

use mysql::prelude::Queryable;
use mysql::{Conn, LocalInfileHandler, Value};

use super::dial::Dialed;
use super::failure::connection_failed;
use super::{Dialer, Rows, ServerInfo};
use crate::server::error::{Kind, ServerError};

/// An OK packet.
#[derive(Clone, Debug, Default)]
pub(crate) struct Done {
    pub(crate) affected: u64,
    pub(crate) warnings: u16,
    pub(crate) info: String,
}

pub(crate) struct Session {
    dialer: Arc<Dialer>,
    connection: Option<Connection>,
    /// A broken session stays so, since reconnecting would lose a transaction or a lock unnoticed.
    is_broken: bool,
    /// A retired session still works, but does not go back to the pool.
    is_retired: bool,
}

/// A connection that is logged in and has its settings.
struct Connection {
    conn: Conn,
    server: ServerInfo,
    /// The dialer's turn, which tells the host.
    turn: usize,
}

/// How the reading of a result ended.
#[derive(PartialEq)]
enum Streamed {
    Whole,
    /// Rows are left unread, so the connection can take no other statement.
    Abandoned,
}

impl Session {
    pub(super) fn new(dialer: Arc<Dialer>) -> Self {
        Self {
            dialer,
            connection: None,
            is_broken: false,
            is_retired: false,
        }
    }

    /// Connects, unless that has been done. Errors of statements that are sent straight to the
    /// driver's connection are not classified.
    pub(crate) fn open(&mut self) -> Result<(&mut Conn, &ServerInfo), ServerError> {
        if self.is_broken {
            return Err(connection_failed("it was lost earlier"));
        }

        let connection = match self.connection.take() {
            Some(connection) => connection,
            None => self.connect()?,
        };
        let connection = self.connection.insert(connection);
        Ok((&mut connection.conn, &connection.server))
    }

    fn connect(&self) -> Result<Connection, ServerError> {
        let Dialed { mut conn, turn } = self.dialer.dial()?;

        match (self.dialer.setup.prepare)(&mut conn, &self.dialer) {
            Ok(server) => Ok(Connection { conn, server, turn }),
            Err(error) => {
                self.dialer.move_on_from(turn);
                Err(self.failed_setup(error))
            }
        }
    }

    /// The caller's statement has not been sent yet, so a failed set-up counts as an unreachable
    /// server. Only an outage keeps the server's own reply.
    fn failed_setup(&self, error: ServerError) -> ServerError {
        if error.is_unreachable() || (self.dialer.setup.is_outage)(&error) {
            return self.dialer.classify(error);
        }

        let lasting = error.is_reply();
        ServerError::unreachable(self.dialer.options.address(), error.to_string(), lasting)
    }

    pub(crate) fn is_reusable(&self) -> bool {
        !self.is_broken && !self.is_retired
    }

    /// Keeps a connection whose settings were changed from going back to the pool.
    pub(crate) fn retire(&mut self) {
        self.is_retired = true;
    }

    /// Closes the connection. Every later statement of this session fails.
    pub(crate) fn discard(&mut self) {
        self.is_broken = true;
        self.connection = None;
    }

    /// Discards the connection, and sends the next one to another host.
    pub(crate) fn move_on(&mut self) {
        if let Some(connection) = &self.connection {
            self.dialer.move_on_from(connection.turn);
        }
        self.discard();
    }

    pub(crate) fn query(&mut self, sql: &str) -> Result<Rows, ServerError> {
        self.run(|conn| query(conn, sql))
    }

    pub(crate) fn execute(&mut self, sql: &str) -> Result<Done, ServerError> {
        self.run(|conn| execute(conn, sql))
    }

    /// Runs several statements that give no rows, up to the first that fails.
    pub(crate) fn execute_each(&mut self, sql: &str) -> Result<Vec<Done>, ServerError> {
        self.run(|conn| execute_each(conn, sql))
    }

    /// Runs a LOAD DATA LOCAL whose file has this name and these bytes.
    pub(crate) fn feed(
        &mut self,
        sql: &str,
        name: &'static str,
        bytes: Vec<u8>,
    ) -> Result<Done, ServerError> {
        let handler = serving_once(name, bytes);
        self.run(|conn| {
            conn.set_local_infile_handler(Some(handler));
            let done = execute(conn, sql);
            conn.set_local_infile_handler(None);
            done
        })
    }

    /// Visits a result of any size row by row, for as long as `visit` returns true.
    pub(crate) fn stream(
        &mut self,
        sql: &str,
        visit: &mut dyn FnMut(&[Value]) -> bool,
    ) -> Result<(), ServerError> {
        let streamed = self.run(|conn| stream(conn, sql, visit))?;
        if streamed == Streamed::Abandoned {
            self.discard();
        }
        Ok(())
    }

    /// Every statement of a session passes through here, and its error gets its kind here.
    fn run<T>(
        &mut self,
        work: impl FnOnce(&mut Conn) -> Result<T, ServerError>,
    ) -> Result<T, ServerError> {
        let (conn, _) = self.open()?;
        let error = match work(conn) {
            Ok(answer) => return Ok(answer),
            Err(error) => self.dialer.classify(error),
        };

        // After a timeout, the late reply would be read as the next statement's.
        if error.kind == Kind::MayHaveRun {
            self.move_on();
        }
        Err(error)
    }
}

/// Runs a statement on a connection that is being set up. Its error is not classified.
pub(crate) fn query(conn: &mut Conn, sql: &str) -> Result<Rows, ServerError> {
    let result = conn.query_iter(padded(sql))?;
    Ok(Rows::read(result)?)
}

/// As `query`, but returns the server's refusal, if any. Only a failed connection is an error.
pub(crate) fn ask(conn: &mut Conn, sql: &str) -> Result<Option<ServerError>, ServerError> {
    match query(conn, sql) {
        Ok(_) => Ok(None),
        Err(refusal) if refusal.is_reply() => Ok(Some(refusal)),
        Err(error) => Err(error),
    }
}

fn execute(conn: &mut Conn, sql: &str) -> Result<Done, ServerError> {
    conn.query_drop(padded(sql))?;
    Ok(Done {
        affected: conn.affected_rows(),
        warnings: conn.warnings(),
        info: conn.info_str().into_owned(),
    })
}

fn execute_each(conn: &mut Conn, sql: &str) -> Result<Vec<Done>, ServerError> {
    let mut results = conn.query_iter(padded(sql))?;

    let mut replies = Vec::new();
    while let Some(result) = results.iter() {
        replies.push(Done {
            affected: result.affected_rows(),
            warnings: result.warnings(),
            info: result.info_str().into_owned(),
        });

        // The driver gives the error of a later statement in the place of a row.
        for row in result {
            row?;
        }
    }
    Ok(replies)
}

fn stream(
    conn: &mut Conn,
    sql: &str,
    visit: &mut dyn FnMut(&[Value]) -> bool,
) -> Result<Streamed, ServerError> {
    let mut result = conn.query_iter(padded(sql))?;
    while let Some(row) = result.next() {
        if !visit(&row?.unwrap()) {
            // Dropping the result would read every remaining row first.
            std::mem::forget(result);
            return Ok(Streamed::Abandoned);
        }
    }
    Ok(Streamed::Whole)
}

/// A server may ask for any file at any time. So it gets only these bytes, only once, and only
/// under this name.
fn serving_once(name: &'static str, bytes: Vec<u8>) -> LocalInfileHandler {
    let mut unsent = Some(bytes);
    LocalInfileHandler::new(move |asked, stream| {
        let content = unsent.take_if(|_| asked == name.as_bytes());
        stream.write_all(&content.unwrap_or_default())
    })
}

/// Over TLS, some Doris versions read a statement of about 16 KiB incompletely. Trailing spaces
/// take it past those lengths.
fn padded(sql: &str) -> Cow<'_, str> {
    const MISREAD_LENGTHS: RangeInclusive<usize> = 16_380..=16_420;
    const PADDING: usize = 64;

    if MISREAD_LENGTHS.contains(&sql.len()) {
        format!("{sql}{:PADDING$}", "").into()
    } else {
        sql.into()
    }
}
