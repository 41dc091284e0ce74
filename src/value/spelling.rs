//! Settling, once for a column, which of two readings its values use.

/// One of the two ways to read a column of numbers or of dates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reading {
    DecimalPoint,
    DecimalComma,
    DayFirst,
    MonthFirst,
}

impl Reading {
    pub(crate) fn of_mark(mark: char) -> Self {
        if mark == ',' { Self::DecimalComma } else { Self::DecimalPoint }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::DecimalPoint => "a decimal point",
            Self::DecimalComma => "a decimal comma",
            Self::DayFirst => "the day first",
            Self::MonthFirst => "the month first",
        }
    }
}

/// A value that bears on the question.
#[derive(Clone, Debug)]
pub(crate) struct Witness {
    pub(crate) line: u64,
    pub(crate) text: String,
    pub(crate) reading: Reading,
}

/// What a column's values have shown so far.
///
/// Values are read as they come, on a guess where need be. If the guess turns out wrong,
/// [`Spelling::verdict`] asks for the file to be read again.
#[derive(Clone, Debug, Default)]
pub(crate) struct Spelling {
    /// The line being read.
    pub(crate) line: u64,
    fixed: Option<Reading>,
    proof: Option<Witness>,
    counterproof: Option<Witness>,
    /// The first value that needs proof from another.
    doubt: Option<Witness>,
    guesses: Vec<Reading>,
}

pub(crate) enum Verdict<'a> {
    /// Every value was read rightly.
    Settled,
    /// The reading is known now, but earlier values were read otherwise.
    Misread,
    Ambiguous(&'a Witness),
    Mixed(&'a Witness, &'a Witness),
}

impl Spelling {
    pub(crate) fn new(fixed: Option<Reading>) -> Self {
        Self { fixed, ..Self::default() }
    }

    pub(crate) fn fixed(&self) -> Option<Reading> {
        self.fixed
    }

    /// The reading, if it was fixed or a value has proved it.
    #[inline]
    pub(crate) fn reading(&self) -> Option<Reading> {
        self.fixed.or(self.proof.as_ref().map(|proof| proof.reading))
    }

    /// Whether no value so far had to be read one way or the other.
    pub(crate) fn is_untouched(&self) -> bool {
        self.proof.is_none() && self.guesses.is_empty()
    }

    fn witness(&self, text: &str, reading: Reading) -> Option<Witness> {
        Some(Witness { line: self.line, text: text.to_owned(), reading })
    }

    /// Notes a value that can be read only so. False if the other reading has been fixed.
    #[inline]
    pub(crate) fn prove(&mut self, reading: Reading, text: &str) -> bool {
        match (self.fixed, &self.proof) {
            (Some(fixed), _) => return fixed == reading,
            (None, None) => self.proof = self.witness(text, reading),
            (None, Some(proof)) if proof.reading != reading && self.counterproof.is_none() => {
                self.counterproof = self.witness(text, reading);
            }
            (None, Some(_)) => {}
        }
        true
    }

    /// The reading for a value that has two. `presumed` lets `guess` stand without proof.
    #[inline]
    pub(crate) fn choose(&mut self, text: &str, guess: Reading, presumed: bool) -> Reading {
        if let Some(known) = self.reading() {
            return known;
        }
        if !presumed && self.doubt.is_none() {
            self.doubt = self.witness(text, guess);
        }
        if !self.guesses.contains(&guess) {
            self.guesses.push(guess);
        }
        guess
    }

    pub(crate) fn verdict(&self) -> Verdict<'_> {
        match (&self.proof, &self.counterproof, &self.doubt) {
            (Some(one), Some(other), _) => Verdict::Mixed(one, other),
            (Some(proof), ..) if self.guesses.iter().any(|guess| *guess != proof.reading) => {
                Verdict::Misread
            }
            (Some(_), ..) => Verdict::Settled,
            (None, _, Some(doubt)) => Verdict::Ambiguous(doubt),
            (None, _, None) => Verdict::Settled,
        }
    }
}
