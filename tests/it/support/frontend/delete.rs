//! DELETE: which conditions each kind of table takes, and how the statement runs and answers.

use super::Personality;
use super::column::Column;
use super::condition::Test;
use super::printing::Printer;
use super::publish::{Action, Write};
use super::scan::{Purpose, Query};
use super::session::Session;
use super::state::{Job, Name, Status};
use super::syntax::{Expr, Parser};
use super::table::Table;
use super::transaction::info;
use super::value::Type;
use super::wire::{Answer, Refusal, Reply};

const COMPARISONS: [&str; 7] = ["=", "!=", "<", "<=", ">", ">=", "between"];
const TAKES_EFFECT_LATER: &str = "delete job is committed but may be taking effect later";

/// A DELETE that has been planned.
pub(crate) struct Deletion {
    pub(crate) write: Write,
    /// It finds its rows and loads a mark for each. The other kind only stores its condition.
    pub(crate) is_load: bool,
    pub(crate) is_on_unique_key: bool,
    pub(crate) affected: usize,
}

fn delete_label() -> String {
    let digits = format!("{:032x}", fastrand::u128(..));
    let parts = [
        &digits[..8],
        &digits[8..12],
        &digits[12..16],
        &digits[16..20],
        &digits[20..],
    ];
    format!("delete_{}", parts.join("-"))
}

/// Doris's planner turns equalities on one column, joined by OR, into an IN.
fn is_list_of_values(condition: &Expr, column: &str) -> bool {
    match condition {
        Expr::Operator("or", parts) => parts.iter().all(|part| is_list_of_values(part, column)),
        Expr::Operator("=" | "in", operands) => {
            operands[0] == Expr::Column(column.into()) && condition.columns().len() == 1
        }
        _ => false,
    }
}

fn doris_objection_to_form(condition: &Expr) -> Option<String> {
    let printer = Printer {
        is_doris: true,
        column: &str::to_owned,
    };
    let text = printer.print(condition);
    let unsupported = |text: String| {
        Some(format!(
            "Where clause only supports compound predicate, binary predicate, is_null predicate or in predicate. But we meet {text}"
        ))
    };

    let Expr::Operator(operator, operands) = condition else {
        return unsupported(text);
    };
    let is_on_column = matches!(operands[0], Expr::Column(_));
    let first_column = condition.columns().first().copied().unwrap_or_default();
    match *operator {
        "not" => doris_objection_to_form(&operands[0]),
        "or" if is_list_of_values(condition, first_column) => None,
        "or" => unsupported(format!("OR[{}]", printer.list(operands, ","))),
        _ if *operator != "in" && *operator != "is null" && !COMPARISONS.contains(operator) => {
            unsupported(text)
        }
        "is null" if !is_on_column => Some(format!(
            "Child expr of is_null predicate should be column name, predicate: {text}"
        )),
        _ if !is_on_column => {
            let kind = if *operator == "in" { "in" } else { "binary" };
            Some(format!(
                "Left expr of {kind} predicate should be column name, predicate: {text}, left expr type:VARCHAR(65533)"
            ))
        }
        _ if condition.columns().len() > 1 => Some(format!(
            "Right expr of binary predicate should be value, predicate: {text}, right expr type:INT"
        )),
        _ => None,
    }
}

fn is_float(column: &Column) -> bool {
    matches!(column.ty, Type::Float | Type::Double)
}

/// Why Doris cannot store this condition as a delete predicate.
fn doris_objection(condition: &Expr, table: &Table, name: &str) -> Option<String> {
    for at in condition
        .columns()
        .iter()
        .filter_map(|column| table.position(column))
    {
        if is_float(&table.columns[at]) {
            return Some(format!(
                "Column[{}] type is float or double.",
                table.columns[at].name
            ));
        }

        let kind = match table.model.as_str() {
            _ if at < table.key_len => continue,
            "AGGREGATE" => "an Aggregate table",
            "UNIQUE" if !table.merges_on_write() => "an unique table without merge-on-write",
            _ => continue,
        };
        return Some(format!(
            "delete predicate on value column only supports Unique table with merge-on-write enabled and Duplicate table, but Table[{name}] is {kind}."
        ));
    }
    doris_objection_to_form(condition)
}

fn starrocks_objection_to_form(condition: &Expr) -> Option<&'static str> {
    let unsupported = "Where clause only supports compound predicate, binary predicate, is_null predicate and in predicate";
    let Expr::Operator(operator, operands) = condition else {
        return Some(unsupported);
    };
    match (*operator, &operands[0]) {
        ("not", inner @ Expr::Operator("in" | "is null", _)) => starrocks_objection_to_form(inner),
        ("or" | "not", _) => Some("Compound predicate's op should be AND"),
        ("like" | "case" | "between", _) => Some(unsupported),
        (_, Expr::Column(_)) if condition.columns().len() > 1 => {
            Some("Right expr of binary predicate should be value")
        }
        (_, Expr::Column(_)) => None,
        _ => Some("Left expr of binary predicate should be column name"),
    }
}

impl Session {
    pub(crate) fn delete(&mut self, parser: &mut Parser, sql: &str) -> Reply {
        let table = self.table_name(parser)?;
        // The first releases of 2.5 have no USING.
        let takes_using = !self.is_doris() && !self.is(Personality::OldStarRocks);
        let mut joined = None;
        if takes_using && parser.eat("using") {
            joined = Some(self.joined_rows(&table, parser)?);
        }
        let condition = parser.eat("where").then(|| parser.expr()).transpose()?;
        parser.end()?;
        let query = Query {
            table,
            condition,
            ..Query::default()
        };
        let fault = self.receive_change(sql)?;

        let deletion = match joined {
            Some(test) => Some(self.plan_joined_delete(&query.table, test)?),
            None => self.plan_delete(&query)?,
        };
        let Some(deletion) = deletion else {
            return Ok(self.nothing_to_delete());
        };
        if self.block.is_some() {
            return self.delete_in_block(deletion, fault);
        }

        let label = if deletion.is_load && self.is_doris() {
            format!(
                "label_{:016x}_{:016x}",
                fastrand::u64(..),
                fastrand::u64(..)
            )
        } else {
            delete_label()
        };
        let job = if deletion.is_load {
            Job::FollowsTransaction
        } else {
            Job::Unlisted
        };
        let id = self.begin(&query.table.0, &label, job)?;
        let outcome = if deletion.is_load {
            self.work_until_timeout(fault.as_ref())
        } else {
            self.work(fault.as_ref())
        };
        outcome.inspect_err(|_| self.abort(id))?;

        let status = self.commit(id, vec![deletion.write], fault.as_ref())?;
        self.fail_after_commit(fault.as_ref())?;
        let info = if deletion.is_load {
            self.load_info(&label, status, id)
        } else {
            self.predicate_info(&label, status, id)
        };
        Ok(Answer::Done {
            affected: deletion.affected,
            warnings: 0,
            info,
        })
    }

    fn predicate_info(&self, label: &str, status: Status, id: u64) -> String {
        let remark = (status == Status::Committed).then_some(TAKES_EFFECT_LATER);
        if !self.is_doris() {
            return info(label, status, id, remark);
        }
        let remark = remark.map_or(String::new(), |remark| format!(", 'msg':'{remark}'"));
        format!("{{'label':'{label}', 'txnId':'{id}', 'status':'{status}'{remark}}}")
    }

    fn nothing_to_delete(&self) -> Answer {
        if !self.is_doris() {
            return Answer::OK;
        }
        let label = delete_label();
        Answer::with_info(format!(
            "{{'label':'{label}', 'txnId':'-1', 'status':'VISIBLE'}}"
        ))
    }

    fn plan_joined_delete(&self, name: &Name, test: Test) -> Result<Deletion, Refusal> {
        self.with_table(name, "DELETE", false, |table| Deletion {
            affected: table.rows.iter().filter(|row| test.holds(row)).count(),
            write: Write {
                table: name.clone(),
                partition_ids: table.partition_ids(),
                touched: table.partitions.iter().map(|it| it.name.clone()).collect(),
                action: Action::Remove(test),
            },
            is_load: true,
            is_on_unique_key: false,
        })
    }

    /// `None` is a DELETE that has no partition to work on, and so takes no transaction.
    fn plan_delete(&self, query: &Query) -> Result<Option<Deletion>, Refusal> {
        let Some(condition) = &query.condition else {
            return Err(self.analysis_error("Where clause is not set"));
        };
        self.with_table(&query.table, "DELETE", false, |_| ())?;

        let state = self.state();
        let scan = self.scan(&state, query, Purpose::Delete)?;
        let table = scan.source;
        let test = Test::new(&scan.conditions, table, self.caster());
        let test = test.map_err(|reason| self.analysis_error(reason))?;

        // Doris goes by what has been published, so it misses rows that are only committed.
        if self.is_doris() && scan.partitions.is_empty() {
            return Ok(None);
        }
        let is_load = if self.is_doris() {
            self.is_load_on_doris(&scan.conditions, table, &query.table.1)?
        } else {
            self.is_load_on_starrocks(condition, table)?
        };
        if !self.is_doris()
            && !is_load
            && self
                .view_answering(&state, query, Purpose::Select)
                .is_some()
        {
            let message = r#"Cannot invoke "com.starrocks.catalog.Partition.getName()" because the return value of "com.starrocks.catalog.OlapTable.getPartition(long)" is null"#;
            return Err(self.runtime_error(1064, "HY000", message));
        }

        let touched: Vec<String> = table
            .prune(&scan.conditions)
            .iter()
            .map(|partition| partition.name.clone())
            .collect();
        if touched.is_empty() && !is_load {
            return Ok(None);
        }
        let matching = table.rows.iter().filter(|row| test.holds(row));
        let affected = if is_load { matching.count() } else { 0 };
        let write = Write {
            table: query.table.clone(),
            partition_ids: table.partition_ids(),
            touched,
            action: Action::Remove(test),
        };
        Ok(Some(Deletion {
            write,
            is_load,
            is_on_unique_key: table.model == "UNIQUE",
            affected,
        }))
    }

    /// A table with a unique key falls back on a load for a condition that cannot be stored.
    fn is_load_on_doris(
        &self,
        conditions: &[Expr],
        table: &Table,
        name: &str,
    ) -> Result<bool, Refusal> {
        let mut conjuncts = conditions.iter().flat_map(Expr::conjuncts);
        match conjuncts.find_map(|condition| doris_objection(condition, table, name)) {
            None => Ok(table.merges_on_write()),
            Some(_) if table.model == "UNIQUE" => Ok(true),
            Some(objection) => Err(self.analysis_error(objection)),
        }
    }

    fn is_load_on_starrocks(&self, condition: &Expr, table: &Table) -> Result<bool, Refusal> {
        if table.model == "PRIMARY" {
            return Ok(true);
        }
        if let Some(objection) = condition
            .conjuncts()
            .into_iter()
            .find_map(starrocks_objection_to_form)
        {
            return Err(self.analysis_error(objection));
        }

        for at in condition
            .columns()
            .iter()
            .filter_map(|column| table.position(column))
        {
            let column = &table.columns[at];
            if is_float(column) || (at >= table.key_len && table.model != "DUPLICATE") {
                let message = format!(
                    "Column[{}] is not key column or storage model is not duplicate or column type is float or double.",
                    column.name
                );
                return Err(self.runtime_error(1064, "HY000", &message));
            }
        }
        Ok(false)
    }
}

impl Deletion {
    /// Only a load wraps the error of a transaction that could not begin.
    pub(crate) fn reword(&self, refusal: Refusal) -> Refusal {
        if self.is_load {
            return refusal;
        }
        let wrapping = "begin transaction failed. errCode = 2, detailMessage = ";
        Refusal {
            message: refusal.message.replace(wrapping, ""),
            ..refusal
        }
    }
}
