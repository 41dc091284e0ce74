//! Reading a table's rows on PostgreSQL.

use postgres::Client;
use postgres::fallible_iterator::FallibleIterator;

use super::catalog::oid;
use super::pool::{Pool, TextRows, query};
use super::quote;
use super::triggers::{Event, is_intercepted};
use crate::check::bounds::Bounds;
use crate::model::error::{Error, Result};
use crate::model::record::{Field, Fields, Halt, Sink};
use crate::model::schema::{Column, Table, Type, Zone};
use crate::receipts::evidence::{Access, Look};
use crate::server::error::ServerError;
use crate::server::reader::Select;
use crate::server::select;

/// Where a statement runs that is safe to repeat.
pub(super) enum Link<'a> {
    /// On any connection, and again while its error may pass.
    Pool(&'a Pool),
    /// Once, on a transaction's connection, so that it sees what that has done.
    Transaction(&'a mut Client),
}

impl Link<'_> {
    pub(super) fn query(&mut self, sql: &str) -> Result<TextRows, ServerError> {
        match self {
            Self::Pool(pool) => pool.query(sql),
            Self::Transaction(client) => query(client, sql),
        }
    }

    /// `verb` completes "cannot ... TABLE".
    fn ask(&mut self, sql: &str, verb: &str, table: &Table) -> Result<TextRows> {
        self.query(sql)
            .map_err(|error| error.during(&format!("{verb} {}", table.name)))
    }
}

/// What the catalog says of a table before it is read.
pub(super) struct Traits {
    may_select: bool,
    has_insert_trigger: bool,
    pub(super) has_update_trigger: bool,
    has_insert_rule: bool,
    /// The fence is true, or there was none.
    pub(super) passes_fence: bool,
}

/// `fence` is a condition that is asked in the same statement, to spare a round trip.
pub(super) fn traits(link: &mut Link<'_>, table: &Table, fence: Option<&str>) -> Result<Traits> {
    let oid = oid(&table.name);
    let own = std::slice::from_ref(&table.name);
    let sql = format!(
        "SELECT has_table_privilege({oid}, 'SELECT'), {}, {}, EXISTS (SELECT 1 FROM pg_rewrite WHERE ev_class = {oid} AND ev_type = '3'), {}",
        is_intercepted(own, Event::Insert),
        is_intercepted(own, Event::Update),
        fence.unwrap_or("true"),
    );

    let answers = link.ask(&sql, "look for rows in", table)?.concat();
    Ok(Traits {
        may_select: answers[0] == "t",
        has_insert_trigger: answers[1] == "t",
        has_update_trigger: answers[2] == "t",
        has_insert_rule: answers[3] == "t",
        passes_fence: answers[4] == "t",
    })
}

pub(super) fn look(link: &mut Link<'_>, table: &Table, traits: &Traits) -> Result<Look> {
    if traits.has_insert_rule {
        return Err(Error::usage(format!(
            "{} has a rule on INSERT, which COPY would pass by; load the table that the rule fills, or use a trigger",
            table.name
        )));
    }
    // A SELECT that is refused would end an open transaction, so none is tried.
    if !traits.may_select {
        return Ok(Look {
            access: Access::Denied,
            is_empty: None,
            partitions: None,
        });
    }

    let sql = format!("SELECT 1 FROM {} LIMIT 1", quote::table(&table.name));
    let is_empty = link.ask(&sql, "look for rows in", table)?.is_empty();
    let access = if traits.has_insert_trigger {
        Access::Rewritten
    } else {
        Access::Readable
    };
    Ok(Look {
        access,
        is_empty: Some(is_empty),
        partitions: None,
    })
}

pub(super) fn read(
    mut link: Link<'_>,
    table: &Table,
    select: Select<'_>,
    sink: &mut Sink<'_>,
) -> Result<()> {
    let halt = match select {
        Select::Rows {
            columns,
            forms,
            bounds,
        } => {
            let scanned = Scan {
                table,
                columns,
                forms,
                bounds,
            }
            .run(link, sink);
            scanned.map_err(|error| error.during(&format!("read the rows of {}", table.name)))?
        }
        Select::Count(bounds) => {
            let sql = select::statement("count(*)", table, bounds, &quote::WORDS);
            push_value(&link.ask(&sql, "count the rows of", table)?, sink)
        }
        Select::Greatest(column) => {
            let name = quote::name(&table.columns[column].name);
            let sql = format!("SELECT max({name}) FROM {}", quote::table(&table.name));
            push_value(&link.ask(&sql, "find the newest row of", table)?, sink)
        }
    };

    match halt {
        Some(Halt::Failed(error)) => Err(*error),
        Some(Halt::Enough) | None => Ok(()),
    }
}

/// Pushes a result of one value, and returns the sink's reason if it has stopped.
fn push_value(rows: &TextRows, sink: &mut Sink<'_>) -> Option<Halt> {
    let mut fields = Fields::default();
    fields.push_bytes(rows.concat().concat().as_bytes());
    sink(&fields.record(1)).err()
}

/// A read of any number of rows. It is never repeated, since the sink may have had some.
struct Scan<'a> {
    table: &'a Table,
    columns: &'a [usize],
    forms: &'a [usize],
    bounds: &'a Bounds,
}

impl Scan<'_> {
    /// Returns the sink's reason if it has stopped.
    fn run(&self, link: Link<'_>, sink: &mut Sink<'_>) -> Result<Option<Halt>, ServerError> {
        let mut session = match link {
            Link::Transaction(client) => return self.push_rows(client, sink),
            Link::Pool(pool) => pool.session()?,
        };

        // A connection that is left in the middle of a result is closed.
        let halt = self.push_rows(&mut session, sink)?;
        if halt.is_none() {
            session.give_back();
        }
        Ok(halt)
    }

    fn push_rows(
        &self,
        client: &mut Client,
        sink: &mut Sink<'_>,
    ) -> Result<Option<Halt>, ServerError> {
        let columns: Vec<&Column> = self
            .columns
            .iter()
            .map(|index| &self.table.columns[*index])
            .collect();
        let mut list: Vec<String> = columns.iter().copied().map(printed).collect();
        list.extend(select::key_forms(self.table, self.forms, &quote::WORDS));
        let sql = select::statement(&list.join(","), self.table, self.bounds, &quote::WORDS);

        let no_params: [&str; 0] = [];
        let mut rows = client.query_raw(&sql, no_params)?;
        let mut fields = Fields::default();
        let mut line = 0;
        while let Some(row) = rows.next()? {
            fields.clear();
            for (place, column) in columns.iter().enumerate() {
                match value_at(&row, place, &column.ty)? {
                    Some(bytes) => fields.push_bytes(bytes),
                    None => fields.push(Field::NULL),
                }
            }

            for place in columns.len()..list.len() {
                let form: Option<&str> = row.try_get(place)?;
                fields.push_bytes(form.unwrap_or_default().as_bytes());
            }

            line += 1;
            if let Err(halt) = sink(&fields.record(line)) {
                return Ok(Some(halt));
            }
        }
        Ok(None)
    }
}

#[inline]
fn value_at<'r>(
    row: &'r postgres::Row,
    place: usize,
    ty: &Type,
) -> Result<Option<&'r [u8]>, postgres::Error> {
    if matches!(ty, Type::Binary { .. }) {
        return row.try_get(place);
    }
    Ok(row.try_get::<_, Option<&str>>(place)?.map(str::as_bytes))
}

/// The expression that gives a column's value as an input file would have it.
fn printed(column: &Column) -> String {
    let name = quote::name(&column.name);
    match column.ty {
        Type::Binary { .. } => name,
        Type::Array(_) => format!("to_json({name})::text"),
        Type::DateTime {
            zone: Zone::Instant,
            ..
        } => format!("({name} AT TIME ZONE 'UTC')::text || 'Z'"),
        _ if column.declared == "inet" => format!("abbrev({name})"),
        _ => format!("{name}::text"),
    }
}
