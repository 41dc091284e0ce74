//! SQL as text: the only place that quotes names and values.

pub(crate) mod column_type;
pub(crate) mod definition;
pub(crate) mod lexer;
pub(crate) mod quote;
pub(crate) mod script;
pub(crate) mod statement;
#[cfg(test)]
mod tests;
