//! SQL that the user wrote: a script's statements, and the `?` marks of a statement.

use super::lexer::{self, Class, Syntax, Token};
use crate::error::{Error, Result};

fn line_ends(tokens: &[Token<'_>]) -> usize {
    tokens.iter().map(|token| token.text.matches('\n').count()).sum()
}

/// Each statement of a script, with the line on which it starts.
pub(crate) fn statements(script: &str, syntax: Syntax) -> Vec<(usize, String)> {
    // A dump wraps settings in `/*! ... */`, which the server runs.
    let counts = |token: &Token<'_>| !token.is_blank() || token.text.starts_with("/*!");
    let mut line = 1;
    let mut all = Vec::new();
    for tokens in lexer::tokens_in(script, syntax).split(|token| token.is(";")) {
        if let (Some(first), Some(last)) =
            (tokens.iter().position(counts), tokens.iter().rposition(counts))
        {
            all.push((line + line_ends(&tokens[..first]), lexer::join(&tokens[first..=last])));
        }
        line += line_ends(tokens);
    }
    all
}

/// One statement, cut at its `?` marks.
pub(crate) struct Template {
    pieces: Vec<String>,
}

impl Template {
    /// A statement without marks ignores `params`, which may be meant for another.
    pub(crate) fn parse(
        option: &str,
        sql: &str,
        syntax: Syntax,
        params: &[String],
    ) -> Result<Self> {
        let [(_, statement)] = &statements(sql, syntax)[..] else {
            return Err(Error::usage(format!("{option} takes exactly one statement")));
        };
        let tokens = lexer::tokens_in(statement, syntax);
        if tokens.iter().any(|token| token.class == Class::Unclosed) {
            return Err(Error::usage(format!(
                "{option} has a quote or comment that is never closed"
            )));
        }
        let pieces: Vec<String> = tokens.split(|token| token.is("?")).map(lexer::join).collect();
        let marks = pieces.len() - 1;
        if marks != 0 && marks != params.len() {
            let given = params.len();
            return Err(Error::usage(format!(
                "{option} has {marks} ? marks, but --param gives {given}"
            )));
        }
        Ok(Self { pieces })
    }

    pub(crate) fn marks(&self) -> usize {
        self.pieces.len() - 1
    }

    pub(crate) fn fill(&self, mark: impl Fn(usize) -> String) -> String {
        let mut sql = self.pieces[0].clone();
        for (index, piece) in self.pieces[1..].iter().enumerate() {
            sql += &mark(index);
            sql += piece;
        }
        sql
    }
}
