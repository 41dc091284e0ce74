//! SQL that the user wrote or a server printed: the one tokeniser, and scripts.

pub(crate) mod changes;
pub(crate) mod clear;
pub(crate) mod lexer;
pub(crate) mod script;
