//! How a frontend prints tables and expressions, with the escapes that it leaves out.

use super::column::Column;
use super::syntax::Expr;
use super::table::{MERGE_ON_WRITE, Table};
use super::value::{Spelling, Type, Value};

/// A name in backticks.
pub(crate) fn quoted(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

fn quoted_list<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    names
        .into_iter()
        .map(|name| quoted(name))
        .collect::<Vec<_>>()
        .join(", ")
}

fn spell_type(ty: &Type, is_doris: bool) -> String {
    ty.spell(
        if is_doris {
            Spelling::Doris
        } else {
            Spelling::StarRocksWide
        },
        false,
    )
}

/// Doris escapes only the double quotes of a comment, even where it prints it in single ones.
fn escape_comment(comment: &str, is_doris: bool) -> String {
    let comment = if is_doris {
        comment.to_owned()
    } else {
        comment.replace('\\', r"\\")
    };
    comment.replace('"', "\\\"")
}

/// Prints expressions. `column` gives the text for a column's name.
pub(crate) struct Printer<'a> {
    pub(crate) is_doris: bool,
    pub(crate) column: &'a dyn Fn(&str) -> String,
}

impl Printer<'_> {
    pub(crate) fn print(&self, expr: &Expr) -> String {
        match expr {
            Expr::Literal(Value::Null) => "NULL".into(),
            Expr::Literal(Value::Text(text)) => {
                format!("'{}'", text.replace('\\', r"\\").replace('\'', "''"))
            }
            Expr::Literal(value) => value.text(),
            Expr::Default => "DEFAULT".into(),
            Expr::Column(name) => (self.column)(name),
            Expr::Call(name, arguments) => format!("{name}({})", self.list(arguments, ", ")),
            Expr::Cast(inner, ty) => {
                format!(
                    "CAST({} AS {})",
                    self.print(inner),
                    spell_type(ty, self.is_doris)
                )
            }
            Expr::Operator(operator, operands) => self.operation(operator, operands),
        }
    }

    pub(crate) fn list(&self, exprs: &[Expr], between: &str) -> String {
        exprs
            .iter()
            .map(|expr| self.print(expr))
            .collect::<Vec<_>>()
            .join(between)
    }

    fn operation(&self, operator: &str, operands: &[Expr]) -> String {
        // Doris puts each binary operation in parentheses, and StarRocks only the inner ones.
        let operand = |at: usize| match &operands[at] {
            inner @ Expr::Operator(..) if !self.is_doris => format!("({})", self.print(inner)),
            other => self.print(other),
        };
        match operator {
            "not" => format!("NOT {}", operand(0)),
            "is null" => format!("{} IS NULL", operand(0)),
            "in" => format!("{} IN ({})", operand(0), self.list(&operands[1..], ", ")),
            "between" => format!("{} BETWEEN {} AND {}", operand(0), operand(1), operand(2)),
            "case" => {
                let last = operands.len() - 1;
                let branch = |at| format!("WHEN {} THEN {} ", operand(at), operand(at + 1));
                let branches: String = (0..last).step_by(2).map(branch).collect();
                format!("CASE {branches}ELSE {} END", operand(last))
            }
            _ => {
                let text = format!("{} {} {}", operand(0), operator.to_uppercase(), operand(1));
                if self.is_doris {
                    format!("({text})")
                } else {
                    text
                }
            }
        }
    }
}

fn default_clause(default: &str, is_doris: bool) -> String {
    if default == "uuid()" {
        "DEFAULT (uuid())".to_owned()
    } else if default.starts_with("CURRENT_TIMESTAMP") {
        format!("DEFAULT {default}")
    } else if is_doris {
        format!("DEFAULT \"{default}\"")
    } else {
        format!("DEFAULT {}", serde_json::Value::from(default))
    }
}

fn column_line(column: &Column, is_doris: bool) -> String {
    let printer = Printer {
        is_doris,
        column: &quoted,
    };
    let formula = column
        .formula
        .as_ref()
        .map(|formula| printer.print(formula));

    let mut words = vec![quoted(&column.name), spell_type(&column.ty, is_doris)];
    words.extend(column.aggregate.clone());
    if is_doris && let Some(formula) = &formula {
        words.push(format!("AS ({formula})"));
    }
    words.push(if column.nullable { "NULL" } else { "NOT NULL" }.into());
    if column.auto_increment {
        words.push(
            if is_doris {
                "AUTO_INCREMENT(1)"
            } else {
                "AUTO_INCREMENT"
            }
            .into(),
        );
    }
    words.extend(
        column
            .default
            .as_deref()
            .map(|default| default_clause(default, is_doris)),
    );
    if !is_doris && let Some(formula) = &formula {
        words.push(format!("AS {formula}"));
    }
    if !is_doris || !column.comment.is_empty() {
        words.push(format!(
            "COMMENT \"{}\"",
            escape_comment(&column.comment, is_doris)
        ));
    }
    format!("  {}", words.join(" "))
}

impl Table {
    pub(crate) fn describe(&self, is_doris: bool) -> Vec<Vec<Option<String>>> {
        let row = |(at, column): (usize, &Column)| {
            let is_key = at < self.key_len;
            let merges_on_read = self.model == "UNIQUE"
                && (!is_doris || self.property(MERGE_ON_WRITE) == Some("false"));
            let merge = column.aggregate.as_deref().unwrap_or(if merges_on_read {
                "REPLACE"
            } else {
                "NONE"
            });
            let extra = if is_doris {
                [
                    (!is_key && !self.is_view, merge),
                    (column.auto_increment, "AUTO_INCREMENT"),
                    (column.is_generated(), "STORED GENERATED"),
                ]
                .to_vec()
            } else {
                vec![(
                    matches!(
                        column.default.as_deref(),
                        Some("uuid()" | "CURRENT_TIMESTAMP")
                    ),
                    "DEFAULT_GENERATED",
                )]
            };
            let is_sketch = matches!(column.ty, Type::Other("bitmap" | "hll"));
            let null = if column.nullable && !(is_sketch && is_doris) {
                "Yes"
            } else {
                "No"
            };
            vec![
                Some(column.name.clone()),
                Some(column.ty.spell(
                    if is_doris {
                        Spelling::Doris
                    } else {
                        Spelling::StarRocksDesc
                    },
                    false,
                )),
                Some(if is_doris {
                    null.into()
                } else {
                    null.to_uppercase()
                }),
                Some(is_key.to_string()),
                column.default.clone().or(is_sketch.then(|| "\0".into())),
                Some(
                    extra
                        .into_iter()
                        .filter(|(applies, _)| *applies)
                        .map(|(_, word)| word)
                        .collect::<Vec<_>>()
                        .join(","),
                ),
            ]
        };
        self.shown_columns().enumerate().map(row).collect()
    }

    pub(crate) fn show_create(&self, name: &str, is_doris: bool) -> String {
        if self.is_view {
            return format!("CREATE VIEW `{name}` (`id`) AS SELECT 1");
        }

        let columns: Vec<String> = self
            .shown_columns()
            .map(|column| column_line(column, is_doris))
            .collect();
        let mut lines = vec![format!("CREATE TABLE `{name}` (\n{}", columns.join(",\n"))];
        lines.push(
            if is_doris {
                ") ENGINE=OLAP"
            } else {
                ") ENGINE=OLAP "
            }
            .into(),
        );

        if self.key_len > 0 {
            let key = self.columns[..self.key_len]
                .iter()
                .map(|column| &column.name);
            lines.push(format!("{} KEY({})", self.model, quoted_list(key)));
        }
        let sorted_by = quoted_list(&self.sorted_by);
        if is_doris && !sorted_by.is_empty() {
            lines.push(format!("CLUSTER BY ({sorted_by})"));
        }
        if !self.comment.is_empty() {
            let quote = if is_doris { '\'' } else { '"' };
            lines.push(format!(
                "COMMENT {quote}{}{quote}",
                escape_comment(&self.comment, is_doris)
            ));
        }
        lines.extend(self.partition_clause(is_doris));
        lines.push(self.distribution_clause(is_doris));
        if !is_doris && !sorted_by.is_empty() {
            lines.push(format!("ORDER BY({sorted_by})"));
        }

        let mut properties: Vec<String> = self
            .properties
            .iter()
            .map(|(key, value)| format!("{key:?} = {value:?}"))
            .collect();
        if is_doris && self.model == "UNIQUE" && self.property(MERGE_ON_WRITE).is_none() {
            properties.push(format!("{MERGE_ON_WRITE:?} = \"true\""));
        }
        lines.push(format!("PROPERTIES (\n{}\n);", properties.join(",\n")));
        lines.join("\n")
    }

    fn distribution_clause(&self, is_doris: bool) -> String {
        let hashed = &self.distribution.hashed;
        let method = if hashed.is_empty() {
            "RANDOM".into()
        } else {
            format!("HASH({})", quoted_list(hashed))
        };
        let buckets = match self.distribution.buckets {
            Some(count) => format!(" BUCKETS {count}"),
            None if is_doris => " BUCKETS AUTO".into(),
            None => String::new(),
        };
        format!("DISTRIBUTED BY {method}{buckets}")
    }
}
