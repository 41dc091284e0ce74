//! Reads the text of `--where` into a test. OR binds loosest, then AND, NOT and the comparisons.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use super::filter::{Filter, Operand, Test, Value};
use super::like::globs;
use crate::model::error::{Error, Result};
use crate::model::schema::{Table, fold};
use crate::model::syntax::Syntax;
use crate::sql::lexer::{self, Class, Token};
use crate::value::number::Number;

/// The parser recurses into each NOT and parenthesis, so deeper ones could overflow the stack.
const MAX_DEPTH: usize = 50;

/// The lexer cuts a number at its point and at its exponent's sign, as in `1 . 5e - 3`.
const MAX_NUMBER_TOKENS: usize = 5;

/// Each sign, as its tokens, with the orders for which it holds.
/// Longer signs come first, since each starts with a shorter one.
const COMPARISONS: [(&str, &[Ordering]); 8] = [
    ("< =", &[Less, Equal]),
    ("> =", &[Greater, Equal]),
    ("< >", &[Less, Greater]),
    ("! =", &[Less, Greater]),
    ("= =", &[Equal]),
    ("=", &[Equal]),
    ("<", &[Less]),
    (">", &[Greater]),
];

/// The client evaluates the condition, but its quotes follow the rules of the table's server.
pub(super) fn parse(
    option: &'static str,
    text: &str,
    table: &Table,
    syntax: Syntax,
) -> Result<Filter> {
    let tokens = lexer::tokens(text, syntax);
    let mut parser = Parser {
        table,
        rest: &tokens,
        from_predicate: &tokens,
        names: Vec::new(),
        depth: 0,
    };

    if let Some(term) = parser.disjunction()
        && parser.peek().is_none()
    {
        return Ok(Filter {
            option,
            names: parser.names,
            test: term.into_test(),
        });
    }
    Err(Error::usage(format!(
        "{option} cannot evaluate {}; it takes fields, literals, comparisons, AND, OR, NOT, IN, BETWEEN, LIKE and IS NULL",
        lexer::join(parser.from_predicate).trim()
    )))
}

/// What a pair of parentheses may hold.
enum Term {
    Operand(Operand),
    Test(Test),
}

impl Term {
    /// An operand that stands alone is true unless it is zero.
    fn into_test(self) -> Test {
        match self {
            Self::Test(test) => test,
            Self::Operand(operand) => {
                let zero = Operand::Literal(Value::Number("0".into()));
                Test::Compare(operand, &[Less, Greater], zero)
            }
        }
    }
}

/// Each method that reads gives `None` if the text is not what it reads.
struct Parser<'t, 'a> {
    table: &'t Table,
    rest: &'t [Token<'a>],
    /// The tokens from the start of the predicate that is being read, which a refusal quotes.
    from_predicate: &'t [Token<'a>],
    /// The folded names that the condition reads.
    names: Vec<String>,
    depth: usize,
}

impl<'a> Parser<'_, 'a> {
    fn skip_blanks(&mut self) {
        while self.rest.first().is_some_and(Token::is_blank) {
            self.rest = &self.rest[1..];
        }
    }

    fn peek(&mut self) -> Option<Token<'a>> {
        self.skip_blanks();
        self.rest.first().copied()
    }

    fn next(&mut self) -> Option<Token<'a>> {
        let token = self.peek()?;
        self.rest = &self.rest[1..];
        Some(token)
    }

    /// Takes these words or signs, which have spaces between them, or else nothing.
    fn eat(&mut self, words: &str) -> bool {
        let before = self.rest;
        for word in words.split(' ') {
            if !self.next().is_some_and(|token| token.is(word)) {
                self.rest = before;
                return false;
            }
        }
        true
    }

    fn require(&mut self, words: &str) -> Option<()> {
        self.eat(words).then_some(())
    }

    fn disjunction(&mut self) -> Option<Term> {
        self.series("or", Self::conjunction, Test::Any)
    }

    fn conjunction(&mut self) -> Option<Term> {
        self.series("and", Self::negation, Test::All)
    }

    /// One or more parts with `word` between them.
    fn series(
        &mut self,
        word: &str,
        part: fn(&mut Self) -> Option<Term>,
        join: fn(Vec<Test>) -> Test,
    ) -> Option<Term> {
        let mut terms = vec![part(self)?];
        while self.eat(word) {
            terms.push(part(self)?);
        }

        if terms.len() == 1 {
            return terms.pop();
        }
        let tests = terms.into_iter().map(Term::into_test).collect();
        Some(Term::Test(join(tests)))
    }

    fn nested(&mut self, read: fn(&mut Self) -> Option<Term>) -> Option<Term> {
        if self.depth == MAX_DEPTH {
            return None;
        }

        self.depth += 1;
        let term = read(self);
        self.depth -= 1;
        term
    }

    fn negation(&mut self) -> Option<Term> {
        if !self.eat("not") {
            return self.predicate();
        }
        let negated = self.nested(Self::negation)?.into_test();
        Some(Term::Test(Test::Not(negated.into())))
    }

    /// A term, with the comparison, IS, IN, BETWEEN or LIKE that follows it, if any does.
    fn predicate(&mut self) -> Option<Term> {
        self.from_predicate = self.rest;
        let left = match self.term()? {
            Term::Operand(operand) => operand,
            test @ Term::Test(_) => return Some(test),
        };

        for (sign, orders) in COMPARISONS {
            if self.eat(sign) {
                return Some(Term::Test(self.comparison(&left, orders)?));
            }
        }

        let asks_for_null = self.eat("is");
        let is_negated = self.eat("not");
        let mut test = if asks_for_null {
            self.require("null")?;
            Test::IsNull(left)
        } else if self.eat("in (") {
            self.choices(&left)?
        } else if self.eat("between") {
            self.bounds(&left)?
        } else if self.eat("like") {
            self.pattern(left)?
        } else {
            return (!is_negated).then_some(Term::Operand(left));
        };

        if is_negated {
            test = Test::Not(test.into());
        }
        Some(Term::Test(test))
    }

    /// Reads the right side of a comparison.
    fn comparison(&mut self, left: &Operand, orders: &'static [Ordering]) -> Option<Test> {
        Some(Test::Compare(left.clone(), orders, self.operand()?))
    }

    /// Reads what follows `IN (`.
    fn choices(&mut self, left: &Operand) -> Option<Test> {
        let mut choices = vec![self.comparison(left, &[Equal])?];
        while self.eat(",") {
            choices.push(self.comparison(left, &[Equal])?);
        }

        self.require(")")?;
        Some(Test::Any(choices))
    }

    /// Reads what follows BETWEEN.
    fn bounds(&mut self, left: &Operand) -> Option<Test> {
        let from = self.comparison(left, &[Greater, Equal])?;
        self.require("and")?;
        let up_to = self.comparison(left, &[Less, Equal])?;
        Some(Test::All(vec![from, up_to]))
    }

    /// Reads what follows LIKE.
    fn pattern(&mut self, left: Operand) -> Option<Test> {
        match self.operand()? {
            Operand::Literal(Value::Text(pattern)) => Some(Test::Like(left, globs(&pattern))),
            _ => None,
        }
    }

    fn operand(&mut self) -> Option<Operand> {
        match self.term()? {
            Term::Operand(operand) => Some(operand),
            Term::Test(_) => None,
        }
    }

    /// A literal, a field, or anything in parentheses.
    fn term(&mut self) -> Option<Term> {
        if self.eat("(") {
            let inner = self.nested(Self::disjunction)?;
            self.require(")")?;
            return Some(inner);
        }
        if let Some(number) = self.number() {
            return Some(Term::Operand(Operand::Literal(Value::Number(number))));
        }

        // The type in `DATE '2024-03-01'` is passed over, since text takes the other side's type.
        let token = self.next()?;
        let names_a_type = token.is_any(&["date", "time", "datetime", "timestamp"]);
        if names_a_type && self.peek().is_some_and(|next| next.class == Class::Text) {
            return self.term();
        }

        if let Some(value) = literal(&token) {
            return Some(Term::Operand(Operand::Literal(value)));
        }
        if self.is_text_in_double_quotes(&token) {
            return Some(Term::Operand(Operand::Literal(Value::Text(token.value()))));
        }
        if !matches!(token.class, Class::Word | Class::Name) {
            return None;
        }
        self.names.push(fold(&token.value()));
        Some(Term::Operand(Operand::Field(self.names.len() - 1)))
    }

    /// Whether the token that was just taken is meant as in `kind = "web"`, although double quotes
    /// make a name on this server. That is so unless it starts its predicate or names a column.
    fn is_text_in_double_quotes(&self, token: &Token<'_>) -> bool {
        let taken = self.from_predicate.len() - self.rest.len();
        let starts_predicate = self.from_predicate[..taken - 1].iter().all(Token::is_blank);

        token.class == Class::Name
            && token.text.starts_with('"')
            && !starts_predicate
            && self.table.column_named(&fold(&token.value())).is_none()
    }

    /// Takes the longest run of tokens that spells a number, or else nothing.
    fn number(&mut self) -> Option<String> {
        let before = self.rest;
        let sign = self.sign();
        self.skip_blanks();

        for len in (1..=self.rest.len().min(MAX_NUMBER_TOKENS)).rev() {
            let text = format!("{sign}{}", lexer::join(&self.rest[..len]));
            if Number::parse(&text).is_some() {
                self.rest = &self.rest[len..];
                return Some(text);
            }
        }

        self.rest = before;
        None
    }

    fn sign(&mut self) -> &'static str {
        if self.eat("-") {
            "-"
        } else if self.eat("+") {
            "+"
        } else {
            ""
        }
    }
}

/// The value of quoted text, NULL, TRUE or FALSE.
fn literal(token: &Token<'_>) -> Option<Value> {
    if token.class == Class::Text {
        Some(Value::Text(token.value()))
    } else if token.is("null") {
        Some(Value::Null)
    } else if token.is("true") {
        Some(Value::Number("1".into()))
    } else if token.is("false") {
        Some(Value::Number("0".into()))
    } else {
        None
    }
}
