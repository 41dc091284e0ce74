//! The target server: its pool, and the questions that a load asks it.

pub(crate) mod catalog;
pub(crate) mod foreign_keys;
pub(crate) mod labels;
pub(crate) mod ledger;
pub(crate) mod probe;
pub(crate) mod reply;
#[cfg(test)]
mod tests;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use crate::connection::{ConnectOptions, Dialer, Fault, Rows, ServerInfo, Session};
use crate::dialect::Dialect;
use crate::error::{Error, Result};
use crate::options::MAX_CONNECTIONS;
use crate::progress::{Patience, Watch};
use crate::schema::TableName;

/// Sessions connect on first use, because r2d2 would retry a refused login in the background
/// and report it late, as a timeout.
pub(crate) struct Manager(Arc<Dialer>);

impl r2d2::ManageConnection for Manager {
    type Connection = Session;
    type Error = Infallible;

    fn connect(&self) -> Result<Session, Infallible> {
        Ok(self.0.session())
    }

    /// A ping proves nothing: it would accept the late reply of an earlier statement.
    fn is_valid(&self, _: &mut Session) -> Result<(), Infallible> {
        Ok(())
    }

    fn has_broken(&self, session: &mut Session) -> bool {
        !session.is_reusable()
    }
}

pub(crate) type Pooled = r2d2::PooledConnection<Manager>;

pub(crate) struct Server {
    pool: r2d2::Pool<Manager>,
    pub(crate) dialer: Arc<Dialer>,
    pub(crate) info: ServerInfo,
    pub(crate) watch: Watch,
}

fn checkout(pool: &r2d2::Pool<Manager>) -> Result<Pooled, Fault> {
    pool.get().map_err(|cause| Fault::Unreachable {
        address: "the pool".into(),
        reason: cause.to_string(),
        lasting: false,
    })
}

impl Server {
    pub(crate) fn connect(options: ConnectOptions, watch: Watch) -> Result<Self> {
        let wait = options.wait;
        let dialer = Dialer::writing(options)?;
        // Room for every sender to ask a question while it holds a connection, and for a lock.
        let size = u32::try_from(2 * MAX_CONNECTIONS + 2).unwrap_or(u32::MAX);
        let pool = r2d2::Pool::builder()
            .max_size(size)
            .min_idle(Some(0))
            .test_on_check_out(false)
            .build_unchecked(Manager(Arc::clone(&dialer)));
        let mut patience = watch.patience(wait);
        let info = loop {
            let opened = checkout(&pool).and_then(|mut session| {
                let info = session.open()?.1.clone();
                let is_starting = !wait.is_zero()
                    && info.dialect.has_labels()
                    && live_backends(session.query("SHOW BACKENDS")) == Some(0);
                let address = dialer.options.address();
                if is_starting {
                    Err(Fault::Unreachable {
                        address,
                        reason: "no backend is alive".into(),
                        lasting: false,
                    })
                } else {
                    Ok(info)
                }
            });
            match opened {
                Ok(info) => break info,
                // While it is being set up, a server may also lack the account and the database.
                Err(fault)
                    if !wait.is_zero()
                        && patience.wait(&format!("the server is not ready: {fault}"))? => {}
                Err(fault) => return Err(fault.during("connect")),
            }
        };
        Ok(Self { pool, dialer, info, watch })
    }

    pub(crate) fn dialect(&self) -> Dialect {
        self.info.dialect
    }

    pub(crate) fn timeout(&self) -> Duration {
        self.dialer.options.timeout
    }

    pub(crate) fn patience(&self) -> Patience<'_> {
        self.watch.patience(self.timeout())
    }

    pub(crate) fn session(&self) -> Result<Pooled, Fault> {
        checkout(&self.pool)
    }

    /// Runs a statement that is safe to repeat, and repeats it while the fault may pass.
    pub(crate) fn query(&self, sql: &str) -> Result<Rows, Fault> {
        let mut patience = self.patience();
        loop {
            let answer = self.session().and_then(|mut session| {
                session.query(sql).inspect_err(|fault| {
                    if reply::may_pass(fault) {
                        session.move_on();
                    }
                })
            });
            match answer {
                Err(fault)
                    if reply::may_pass(&fault)
                        && matches!(patience.wait(&fault.to_string()), Ok(true)) => {}
                answer => return answer,
            }
        }
    }

    /// Runs a statement once, on a connection that has just answered.
    pub(crate) fn execute_once(&self, sql: &str) -> Result<(), Fault> {
        self.query("SELECT 1")?;
        self.session()?.execute(sql).map(drop)
    }

    /// `None` if the account may not ask.
    pub(crate) fn live_backends(&self) -> Option<usize> {
        live_backends(self.query("SHOW BACKENDS"))
    }

    /// The name with its database.
    pub(crate) fn qualify(&self, name: &TableName) -> Result<TableName> {
        let Some(database) = name.database.as_ref().or(self.dialer.options.database.as_ref())
        else {
            return Err(Error::usage(format!(
                "no database is chosen for table {name}; write DATABASE.{name}, or pass -D"
            )));
        };
        // StarRocks drops a doubled backtick, which would name another table.
        if name.table.is_empty()
            || (self.dialect() == Dialect::StarRocks
                && format!("{database}{}", name.table).contains('`'))
        {
            return Err(Error::usage(format!(
                "{:?} cannot be a table's name on {}",
                name.table,
                self.dialect()
            )));
        }
        Ok(TableName::qualified(database, &name.table))
    }
}

fn live_backends(answer: Result<Rows, Fault>) -> Option<usize> {
    Some(answer.ok()?.iter().filter(|row| row.get("Alive") == "true").count())
}
