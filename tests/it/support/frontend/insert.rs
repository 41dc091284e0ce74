//! INSERT: its forms, and its way from arrival to the answer.

use std::thread::sleep;
use std::time::Duration;

use super::fault::Fault;
use super::planning::Plan;
use super::scan::Query;
use super::session::{Arrival, Session};
use super::state::{Job, Name};
use super::syntax::{Expr, Parser};
use super::value::Value;
use super::wire::{Answer, Refusal, Reply};

pub(crate) enum Rows {
    Values(Vec<Vec<Expr>>),
    Packed(Vec<Vec<Expr>>),
    /// A SELECT without a FROM.
    Constants(Vec<Expr>),
    /// The parts of a UNION ALL, of which there may be only one.
    Select(Vec<Query>),
}

pub(crate) struct Insert {
    pub(crate) explain: bool,
    pub(crate) overwrite: bool,
    pub(crate) table: Name,
    pub(crate) partitions: Vec<String>,
    pub(crate) label: Option<String>,
    pub(crate) columns: Option<Vec<String>>,
    pub(crate) rows: Rows,
}

/// The cells that would store this row again unchanged.
pub(crate) fn literals(row: Vec<Value>) -> Vec<Expr> {
    row.iter()
        .map(|value| Expr::Literal(value.as_literal()))
        .collect()
}

/// The answer to an INSERT whose plan had these numbers of rows.
pub(crate) fn stored(affected: usize, filtered: usize, info: String) -> Answer {
    Answer::Done {
        affected,
        warnings: u16::try_from(filtered).unwrap_or(u16::MAX),
        info,
    }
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
            parser.eat(if self.is_doris() {
                "insert overwrite table"
            } else {
                "insert overwrite"
            }),
        );
        if !overwrite {
            parser.expect("insert into")?;
        }
        let table = self.table_name(parser)?;
        let partitions = if parser.eat("partition") {
            parser.names()?
        } else {
            Vec::new()
        };
        let label = parser
            .eat("with label")
            .then(|| parser.name())
            .transpose()?;
        let columns = parser.sees("(").then(|| parser.names()).transpose()?;
        let rows = if parser.eat("select") {
            let items = parser.series(Parser::expr)?;
            if !parser.eat("from") {
                Rows::Constants(items)
            } else if parser.sees("(") {
                Rows::Packed(
                    self.packed_rows(&items, parser)?
                        .0
                        .into_iter()
                        .map(literals)
                        .collect(),
                )
            } else {
                let mut queries = vec![self.parse_query(items, parser)?];
                while parser.eat("union all select") {
                    let items = parser.series(Parser::expr)?;
                    parser.expect("from")?;
                    queries.push(self.parse_query(items, parser)?);
                }
                Rows::Select(queries)
            }
        } else {
            parser.expect("values")?;
            let rows = parser.series(|parser| {
                parser
                    .expect("(")
                    .and_then(|()| parser.list(")", Parser::expr))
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
        Ok(Insert {
            explain,
            overwrite,
            table,
            partitions,
            label,
            columns,
            rows,
        })
    }

    pub(crate) fn insert(&mut self, parser: &mut Parser, arrival: Arrival<'_>) -> Reply {
        let insert = self.parse_insert(parser)?;
        if insert.explain {
            let is_partial = self.plan(insert)?.sent.is_some();
            let mut plan = "PLAN FRAGMENT 0".to_owned();
            if self.is_doris() && !self.is_old() {
                plan += &format!("\n    IS_PARTIAL_UPDATE: {is_partial}");
            }
            return Ok(self.plan_answer(&plan));
        }

        let label = self.label_of(&insert);
        let fault = self
            .cluster
            .fault(self.count_insert(&insert, arrival), &label);
        self.finish_parsing(arrival.sql, fault.as_ref())?;
        if self.block.is_some() {
            return self.insert_in_block(insert, fault);
        }

        // StarRocks looks at the label before it analyses the statement, and Doris after.
        if !self.is_doris() {
            self.check_label(&insert.table.0, &label)?;
        }
        let is_select = !matches!(insert.rows, Rows::Values(_));
        let mut plan = self.plan(insert)?;

        let latency = *self.cluster.latency.lock().unwrap();
        sleep(latency.saturating_sub(arrival.at.elapsed()));
        if let Some(Fault::SlowPartitions(delay)) = fault
            && plan.overwrite
        {
            self.make_partitions_slowly(&mut plan, delay)?;
        }

        let is_grouped = self.variable("group_commit").ends_with("sync_mode");
        if self.is_doris() && (is_grouped || (is_select && plan.rows.is_empty())) {
            return Ok(self.store_without_label(plan, is_select));
        }

        let has_job = is_select || !self.is_doris() || self.is_old();
        let job = if has_job {
            Job::FollowsTransaction
        } else {
            Job::Unlisted
        };
        let id = self.begin(&plan.name.0, &label, job)?;
        self.write_rows(id, &mut plan, fault.as_ref())
            .inspect_err(|_| self.abort(id))?;

        let affected = plan.rows.len();
        let filtered = plan.filtered.len();
        let is_lost = matches!(fault, Some(Fault::SkipSwap));
        let writes = if is_lost {
            Vec::new()
        } else {
            vec![plan.into_write()]
        };
        let status = self.commit(id, writes, fault.as_ref())?;
        self.fail_after_commit(fault.as_ref())?;
        Ok(stored(
            affected,
            filtered,
            self.load_info(&label, status, id),
        ))
    }

    fn label_of(&self, insert: &Insert) -> String {
        let given = insert
            .label
            .as_ref()
            .or(self.block.as_ref().map(|block| &block.label));
        let prefix = if self.is_doris() { "label" } else { "insert" };
        given
            .cloned()
            .unwrap_or_else(|| format!("{prefix}_{:016x}", fastrand::u64(..)))
    }

    /// Returns the INSERT's number.
    fn count_insert(&self, insert: &Insert, arrival: Arrival<'_>) -> usize {
        let mut state = self.state();
        state.packed_inserts += usize::from(matches!(insert.rows, Rows::Packed(_)));
        state
            .inserts
            .push((insert.table.1.clone(), arrival.sql.len()));
        state.inserts.len() - 1
    }

    fn make_partitions_slowly(&self, plan: &mut Plan, delay: Duration) -> Result<(), Refusal> {
        self.pause(delay);
        let partitions =
            self.with_table(&plan.name, "NONE", false, |table| table.partitions.clone())?;
        let planned = plan.table.partition_ids();
        plan.table.partitions = partitions;

        // Doris goes by the partitions' names, and so replaces whatever they hold by now.
        let present = plan.table.partition_ids();
        if !self.is_doris() && !planned.iter().all(|id| present.contains(id)) {
            let message = "create partition failed because src partitions changed";
            return Err(self.runtime_error(1064, "HY000", message));
        }
        Ok(())
    }

    /// Doris takes no label for a group commit, or for a SELECT that has no rows.
    fn store_without_label(&self, plan: Plan, is_select: bool) -> Answer {
        let affected = plan.rows.len();
        let mut state = self.state();
        let id = state.next_id();
        state.commit(id, vec![plan.into_write()], Duration::ZERO);

        let grouped = "{'label':'group_commit_fake', 'status':'PREPARE', 'txnId':'1'}";
        stored(
            affected,
            0,
            if is_select {
                String::new()
            } else {
                grouped.into()
            },
        )
    }

    /// The backends' part of the transaction `id`.
    pub(crate) fn write_rows(
        &self,
        id: u64,
        plan: &mut Plan,
        fault: Option<&Fault>,
    ) -> Result<(), Refusal> {
        if let Some(Fault::DropRow | Fault::Filter(_)) = fault {
            plan.rows.pop();
        }
        if let Some(Fault::Filter(reason)) = fault {
            plan.filtered.push(reason.clone());
        }
        self.work_until_timeout(fault)?;
        self.check_partial_rows(plan)?;

        let Some(reason) = plan.filtered.first() else {
            return Ok(());
        };
        self.state().tracking_logs.insert(id, reason.clone());

        let is_strict = self.is_doris() && self.variable("enable_insert_strict") == "1";
        if self.variable("insert_max_filter_ratio") == "1" && !is_strict {
            return Ok(());
        }
        Err(self.filtered_rows(id, reason))
    }

    fn filtered_rows(&self, id: u64, reason: &str) -> Refusal {
        let url = format!("url: http://127.0.0.1:8040/api/_load_error_log?file={id}");
        let message = if self.is_old() {
            format!("Insert has filtered data in strict mode. {url}")
        } else if self.is_doris() {
            format!("Insert has filtered data in strict mode. first_error_msg: {reason}. {url}")
        } else {
            format!(
                "Insert has filtered data, txn_id = {id}, tracking sql = select tracking_log from information_schema.load_tracking_logs where job_id={id}"
            )
        };
        self.runtime_error(1064, "HY000", &message)
    }
}
