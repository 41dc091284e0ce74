//! INSERT: labels, transactions, and the faults that a test can inject into them.

use std::thread::sleep;
use std::time::{Duration, Instant};

use super::Personality;
use super::cast::Trouble;
use super::select::{evaluate, now};
use super::session::Session;
use super::state::{Name, Status, Transaction, Write};
use super::syntax::{Expr, Parser};
use super::table::{Column, Table};
use super::value::{Type, Value};
use super::wire::{Answer, Refusal, Reply};

/// What happens to one INSERT.
#[derive(Clone, Debug)]
pub(crate) enum Fault {
    /// Refused before it has a transaction.
    Refuse(String),
    /// Takes this long to parse, during which its label is free.
    SlowParse(Duration),
    /// Runs this long, then commits.
    Slow(Duration),
    /// Runs this long, then aborts with this message.
    Abort(Duration, String),
    /// Commits, and then answers with this error.
    ErrorAfterCommit(String),
    /// Answers COMMITTED, and is readable this much later.
    SlowPublish(Duration),
    /// Leaves its last row out without a warning, as an immutable partition does.
    DropRow,
    /// An overwrite answers VISIBLE, and its new partitions never take the place of the old.
    SkipSwap,
    /// A backend filters its last row, for this reason.
    Filter(String),
}

enum Rows {
    Values(Vec<Vec<Expr>>),
    Packed(Vec<Vec<Expr>>),
    Select(Vec<String>, Name),
}

struct Insert {
    explain: bool,
    overwrite: bool,
    table: Name,
    partitions: Vec<String>,
    label: Option<String>,
    columns: Option<Vec<String>>,
    rows: Rows,
}

impl Session {
    fn parse_insert(&self, parser: &mut Parser) -> Result<Insert, Refusal> {
        let too_long = |what: &str| {
            Refusal::from(format!(
                "{what} exceeded the maximum limit 10,000, please consider modify 'expr_children_limit' in FE conf."
            ))
        };
        if !self.is_doris() && parser.len() > 3_500_000 {
            return Err("Statement exceeds maximum length limit, please consider modify 'parse_tokens_limit' session variable.".to_owned().into());
        }
        let (explain, overwrite) = (
            parser.eat("explain"),
            parser.eat(if self.is_doris() { "insert overwrite table" } else { "insert overwrite" }),
        );
        if !overwrite {
            parser.expect("insert into")?;
        }
        let table = self.table_name(parser)?;
        let partitions = if parser.eat("partition") { parser.names()? } else { Vec::new() };
        let label = parser.eat("with label").then(|| parser.name()).transpose()?;
        let columns = parser.sees("(").then(|| parser.names()).transpose()?;
        let rows = if parser.eat("select") {
            let items = parser.series(Parser::expr)?;
            parser.expect("from")?;
            let name = |item| if let Expr::Column(name) = item { Some(name) } else { None };
            let cells =
                |row: Vec<Value>| row.iter().map(|it| Expr::Literal(it.as_literal())).collect();
            match parser.sees("(") {
                true => Rows::Packed(
                    self.packed_rows(&items, parser)?.0.into_iter().map(cells).collect(),
                ),
                false => Rows::Select(
                    items.into_iter().filter_map(name).collect(),
                    self.table_name(parser)?,
                ),
            }
        } else {
            parser.expect("values")?;
            let rows = parser.series(|parser| {
                parser.expect("(").and_then(|()| parser.list(")", Parser::expr))
            })?;
            if !self.is_doris() && rows.len() > 10_000 {
                return Err(too_long("The inserted rows"));
            }
            if rows
                .iter()
                .flatten()
                .any(|cell| matches!(cell, Expr::Call(_, children) if children.len() > 10_000))
            {
                return Err(too_long("The number of exprs"));
            }
            Rows::Values(rows)
        };
        parser.end()?;
        Ok(Insert { explain, overwrite, table, partitions, label, columns, rows })
    }

    fn check_label(&self, database: &str, label: &str) -> Result<(), Refusal> {
        let allowed = |c: char| {
            c.is_ascii_alphanumeric()
                || "-_".contains(c)
                || (self.is_doris() && (c == ':' || c.is_alphabetic()))
        };
        let (doris_prefix, starrocks_prefix) = (
            "begin transaction failed. errCode = 2, detailMessage = ",
            "fail to begin transaction. ",
        );
        if !(1..=128).contains(&label.chars().count()) || !label.chars().all(allowed) {
            let doris = format!(
                r"{doris_prefix}Label format error. regex: ^[\-_A-Za-z0-9:\p{{L}}]{{1,128}}$, label: {label}"
            );
            return Err(self.error(
                doris,
                1064,
                format!(r"Label format error. regex: ^[-\w]{{1,128}}$, label: {label}"),
            ));
        }
        self.holder(database, label, &self.state().transactions).map_or(Ok(()), |(id, status)| {
            let status = format!("{status:?}").to_uppercase();
            let used = format!("Label [{label}] has already been used");
            let doris = match self.is_old() {
                true => format!("{used}, relate to txn [{id}]"),
                false if self.is(Personality::CloudDoris) => {
                    format!("{used}, relate to txn [{id}], status=[TXN_STATUS_{status}]")
                }
                false => format!("{doris_prefix}{used}, relate to txn [{id}], status [{status}]."),
            };
            Err(self.error(doris, 1064, format!("{starrocks_prefix}{used}.")))
        })
    }

    fn holder(
        &self,
        database: &str,
        label: &str,
        transactions: &[Transaction],
    ) -> Option<(u64, Status)> {
        let holds = |held: &&Transaction| {
            held.label == label && held.database == database && held.status != Status::Aborted
        };
        transactions.iter().find(holds).map(|held| (held.id, held.status))
    }

    fn default_of(&self, column: &Column, is_listed: bool) -> Result<Value, Refusal> {
        let missing =
            || self.analysis_error(format!("Column has no default value, column={}", column.name));
        Ok(match column.default.as_deref() {
            Some(call)
                if is_listed
                    && !self.is_doris()
                    && (call == "uuid()" || call.starts_with("CURRENT_TIMESTAMP(")) =>
            {
                return Err(self.runtime_error(1064, "HY000", "constant value is null"));
            }
            Some("uuid()") => Value::Text(format!("{:032x}", fastrand::u128(..))),
            // Doris 2.0 casts the default's text, and 2.1 finds no default for an id.
            Some(text) if text.starts_with("CURRENT_TIMESTAMP") && is_listed && self.is_old() => {
                Value::Null
            }
            None if column.auto_increment && is_listed && self.is_old() => return Err(missing()),
            None if is_listed && !self.is_doris() && column.ty == Type::Other("hll") => {
                return Err(self.analysis_error("Cannot cast ''\0'' from VARCHAR to HLL"));
            }
            None if column.ty == Type::Other("bitmap") => Value::Sketch(String::new()),
            Some(text) if text.starts_with("CURRENT_TIMESTAMP") => now(),
            Some(text) => Value::Text(text.into()),
            None if column.auto_increment || column.generated => Value::Null,
            None if column.nullable && (!is_listed || (self.is_doris() && !self.is_old())) => {
                Value::Null
            }
            None => return Err(missing()),
        })
    }

    fn listed_columns(&self, insert: &Insert, table: &Table) -> Result<Vec<usize>, Refusal> {
        let Some(names) = &insert.columns else {
            return Ok((0..table.columns.len())
                .filter(|at| !table.columns[*at].generated && !table.columns[*at].is_hidden())
                .collect());
        };
        let unknown = |name| {
            self.error(
                format!("Unknown column '{name}' in target table."),
                1064,
                format!("Unknown column '{name}' in '{}'", insert.table.1),
            )
        };
        let listed = names
            .iter()
            .map(|name| table.position(name).ok_or_else(|| unknown(name)))
            .collect::<Result<Vec<_>, _>>()?;
        for (at, column) in table.columns.iter().enumerate() {
            let (name, is_listed) = (&column.name, listed.contains(&at));
            let is_sequence = table.sequence() == Some(at);
            if column.generated && is_listed {
                let doris = format!(
                    "The value specified for generated column '{name}' in table '{}' is not allowed.",
                    insert.table.1
                );
                return Err(self.error(
                    doris,
                    1064,
                    format!("generated column '{name}' can not be specified"),
                ));
            } else if is_sequence && !is_listed {
                return Err(self.analysis_error(format!(
                    "Table {} has sequence column, need to specify the sequence column",
                    insert.table.1
                )));
            } else if !is_listed && !self.is_doris() && self.default_of(column, false).is_err() {
                return Err(self.analysis_error(format!(
                    "'{name}' must be explicitly mentioned in column permutation:  {} ",
                    names.join(" ")
                )));
            }
        }
        Ok(listed)
    }

    /// The rows as they will be stored, and the reasons for those that a backend will filter.
    fn plan(&self, insert: Insert) -> Result<(Write, Vec<String>), Refusal> {
        let (database, name) = &insert.table;
        // Doris checks no privilege for EXPLAIN, and names the table of an overwrite oddly.
        let privilege = if insert.explain && self.is_doris() { "NONE" } else { "INSERT" };
        let table = self
            .with_table(&insert.table, privilege, false, |table| table.without_rows())
            .map_err(|refusal| match self.is_doris() {
                true if refusal.message.contains("Unknown table") => self.analysis_error(format!(
                    "Table [{name}] does not exist in database [{database}]."
                )),
                true if insert.overwrite && refusal.message.contains("denied") => Refusal {
                    message: refusal
                        .message
                        .replace(&format!("{database}."), &format!("{database}: ")),
                    ..refusal
                },
                true if refusal.message.contains("Unknown database") => {
                    self.analysis_error(format!("Database [{database}] does not exist."))
                }
                _ => refusal,
            })?;
        if table.is_view {
            let starrocks = "Only support insert into olap/mysql/iceberg/hive table";
            return Err(self.runtime_error(
                1064,
                "HY000",
                if self.is_doris() {
                    "the target table of insert into is not an OLAP table"
                } else {
                    starrocks
                },
            ));
        }
        if table.partitions.is_empty() && !table.auto_partitioned {
            let advice = format!(
                "Use `SHOW PARTITIONS FROM {name}` to see the currently partitions of this table. "
            );
            let gap = if self.is_doris() { " " } else { "" };
            return Err(self.analysis_error(format!(
                "data cannot be inserted into table with empty partition.{gap}{advice}"
            )));
        }
        if let Some(unknown) = insert
            .partitions
            .iter()
            .find(|wanted| table.partitions.iter().all(|partition| partition.name != **wanted))
        {
            return Err(self.error(
                format!("partition {unknown} is not found in table {name}"),
                1064,
                format!("Unknown partition '{unknown}' in table '{name}'"),
            ));
        }
        let listed = self.listed_columns(&insert, &table)?;
        let given = match insert.rows {
            Rows::Values(rows) | Rows::Packed(rows) => rows,
            Rows::Select(columns, source) => {
                self.with_table(&source, "SELECT", true, |source| {
                    let cells = |row: &Vec<Value>| {
                        columns
                            .iter()
                            .map(|name| {
                                Expr::Literal(row[source.position(name).unwrap()].as_literal())
                            })
                            .collect()
                    };
                    source.rows.iter().map(cells).collect()
                })?
            }
        };
        let (mut rows, mut filtered, caster) =
            (Vec::with_capacity(given.len()), Vec::new(), self.caster());
        for cells in given {
            if cells.len() != listed.len() {
                return Err(self.error(
                    "Column count doesn't match value count",
                    1064,
                    "Values have unequal number of columns",
                ));
            }
            let mut by_column: Vec<Option<Expr>> = vec![None; table.columns.len()];
            listed.iter().zip(cells).for_each(|(at, cell)| by_column[*at] = Some(cell));
            let (mut row, mut trouble) = (Vec::with_capacity(by_column.len()), None);
            for (column, cell) in table.columns.iter().zip(by_column) {
                let value = match cell {
                    None | Some(Expr::Default) => self.default_of(column, cell.is_some())?,
                    Some(Expr::Literal(Value::Null))
                        if column.auto_increment && !self.is_doris() =>
                    {
                        return Err(self.analysis_error(
                            "`NULL` value is not supported for an AUTO_INCREMENT column",
                        ));
                    }
                    Some(expr) => {
                        evaluate(expr, caster).map_err(|reason| self.analysis_error(reason))?
                    }
                };
                row.push(match caster.cast(value, &column.ty) {
                    Ok(Value::Null) if column.auto_increment => Value::Number(
                        self.with_table(&insert.table, "NONE", false, Table::next_id)?.to_string(),
                    ),
                    Ok(Value::Null) if !column.nullable && !column.generated => {
                        trouble = Some(format!("null value for not null column {}", column.name));
                        Value::Null
                    }
                    Ok(value) => value,
                    Err(Trouble::Refused(reason)) => return Err(self.analysis_error(reason)),
                    Err(Trouble::Filtered(reason)) => {
                        trouble = Some(reason);
                        Value::Null
                    }
                });
            }
            let is_wanted =
                |name: &String| insert.partitions.is_empty() || insert.partitions.contains(name);
            if !table.auto_partitioned
                && !table.partition_of(&row).is_some_and(|partition| is_wanted(&partition.name))
            {
                trouble = Some(
                    if self.is_doris() {
                        "no partition for this tuple"
                    } else {
                        "The row is out of partition ranges"
                    }
                    .into(),
                );
            }
            match trouble {
                Some(reason) => filtered.push(reason),
                None => rows.push(row),
            }
        }
        let partition_ids = table.partitions.iter().map(|partition| partition.id).collect();
        Ok((
            Write { table: insert.table, partition_ids, rows, listed, overwrite: insert.overwrite },
            filtered,
        ))
    }

    pub(crate) fn insert(&self, parser: &mut Parser, (arrived, length): (Instant, usize)) -> Reply {
        let insert = self.parse_insert(parser)?;
        if insert.explain {
            return self.plan(insert).map(|_| {
                let planner = if self.is_doris() { "(Nereids+Planner)" } else { "" };
                Answer::table(
                    &format!("Explain+String{planner}"),
                    vec![vec![Some("PLAN FRAGMENT 0".into())]],
                )
            });
        }
        let (database, is_select) =
            (insert.table.0.clone(), !matches!(insert.rows, Rows::Values(_)));
        let label =
            insert.label.clone().unwrap_or_else(|| format!("insert_{:016x}", fastrand::u64(..)));
        let number = {
            let mut state = self.state();
            state.packed_inserts += usize::from(matches!(insert.rows, Rows::Packed(_)));
            state.inserts.push((insert.table.1.clone(), length));
            state.inserts.len() - 1
        };
        let fault = self.cluster.fault(number, &label);
        match &fault {
            Some(Fault::Refuse(message)) => return Err(self.analysis_error(message)),
            Some(Fault::SlowParse(delay)) => sleep(*delay),
            _ => {}
        }
        // StarRocks looks at the label before it analyses the statement, and Doris after.
        if !self.is_doris() {
            self.check_label(&database, &label)?;
        }
        let (mut write, mut filtered) = self.plan(insert)?;
        let latency = *self.cluster.latency.lock().unwrap();
        sleep(latency.saturating_sub(arrived.elapsed()));
        if self.is_doris()
            && (self.variable("group_commit").ends_with("sync_mode")
                || (is_select && write.rows.is_empty()))
        {
            let (affected, info) = (
                write.rows.len(),
                if is_select {
                    ""
                } else {
                    "{'label':'group_commit_fake', 'status':'PREPARE', 'txnId':'1'}"
                },
            );
            self.state().apply(write);
            return Ok(Answer::Done { affected, warnings: 0, info: info.into() });
        }
        if let Some(Fault::DropRow | Fault::Filter(_)) = &fault {
            write.rows.pop();
            filtered.extend(if let Some(Fault::Filter(reason)) = &fault {
                Some(reason.clone())
            } else {
                None
            });
        }
        let id = self.begin(&database, &label, is_select)?;
        self.run(id, &label, write, &filtered, fault)
    }

    fn timeout(&self) -> u64 {
        let seconds = |name| self.variable(name).parse::<u64>().ok();
        match seconds("insert_timeout") {
            Some(own) if !self.is_doris() => own,
            own => own.max(seconds("query_timeout")).unwrap(),
        }
    }

    fn begin(&self, database: &str, label: &str, is_select: bool) -> Result<u64, Refusal> {
        loop {
            self.check_label(database, label)?;
            let mut state = self.state();
            if self.holder(database, label, &state.transactions).is_none() {
                let (id, has_job) =
                    (state.next_id(), is_select || !self.is_doris() || self.is_old());
                let (database, label, timeout) = (database.into(), label.into(), self.timeout());
                state.transactions.push(Transaction {
                    id,
                    database,
                    label,
                    status: Status::Prepare,
                    has_job,
                    timeout,
                    seconds: 0,
                    unpublished: None,
                });
                return Ok(id);
            }
        }
    }

    fn run(
        &self,
        id: u64,
        label: &str,
        write: Write,
        filtered: &[String],
        fault: Option<Fault>,
    ) -> Reply {
        let timeout = Duration::from_secs(self.timeout());
        let delay = if let Some(Fault::Slow(delay) | Fault::Abort(delay, _)) = &fault {
            *delay
        } else {
            Duration::ZERO
        };
        sleep(delay.min(timeout));
        let tolerates = self.variable("insert_max_filter_ratio") == "1"
            && !(self.is_doris() && self.variable("enable_insert_strict") == "1");
        let url = format!("url: http://127.0.0.1:8040/api/_load_error_log?file={id}");
        let failure = match (&fault, filtered.first()) {
            _ if delay > timeout && self.is_doris() => Some(self.analysis_error("Execute timeout")),
            _ if delay > timeout => Some(self.runtime_error(
                5024,
                "53400",
                &format!("Insert reached its timeout of {} seconds", timeout.as_secs()),
            )),
            (Some(Fault::Abort(_, message)), _) => Some(self.runtime_error(5609, "22000", message)),
            (_, Some(_)) if tolerates => None,
            (_, Some(_)) if self.is_old() => {
                Some(self.analysis_error(format!("Insert has filtered data in strict mode. {url}")))
            }
            (_, Some(reason)) if self.is_doris() => Some(self.analysis_error(format!(
                "Insert has filtered data in strict mode. first_error_msg: {reason}. {url}"
            ))),
            (_, Some(_)) => {
                let tracking = format!(
                    "tracking sql = select tracking_log from information_schema.load_tracking_logs where job_id={id}"
                );
                Some(self.runtime_error(
                    1064,
                    "HY000",
                    &format!("Insert has filtered data, txn_id = {id}, {tracking}"),
                ))
            }
            (_, None) => None,
        };
        let (affected, mut state) = (write.rows.len(), self.state());
        state.tracking_logs.extend(filtered.first().map(|reason| (id, reason.clone())));
        let Some(transaction) = state.transaction(id) else {
            return Err(self.analysis_error("the database is gone"));
        };
        if let Some(failure) = failure {
            transaction.status = Status::Aborted;
            return Err(failure);
        }
        let status = if let Some(Fault::SlowPublish(delay)) = fault {
            // A real frontend answers COMMITTED only once its wait for the publish has run out.
            (transaction.status, transaction.seconds) =
                (Status::Committed, timeout.as_secs().max(10));
            transaction.unpublished = Some((Instant::now() + delay, write));
            "COMMITTED"
        } else {
            transaction.status = Status::Visible;
            if !matches!(fault, Some(Fault::SkipSwap)) {
                state.apply(write);
            }
            "VISIBLE"
        };
        match fault {
            Some(Fault::ErrorAfterCommit(message)) => {
                Err(self.runtime_error(1064, "HY000", &message))
            }
            _ => {
                let late = if status == "COMMITTED" && !self.is_doris() {
                    ", 'err':'Publish timeout '"
                } else {
                    ""
                };
                let info =
                    format!("{{'label':'{label}', 'status':'{status}', 'txnId':'{id}'{late}}}");
                Ok(Answer::Done {
                    affected,
                    warnings: u16::try_from(filtered.len()).unwrap_or(u16::MAX),
                    info,
                })
            }
        }
    }
}
