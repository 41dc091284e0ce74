//! A target table as the server describes it.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use encoding_rs::Encoding;
use jiff::tz::TimeZone;

use crate::model::error::Error;

/// A table's name, with or without its database.
///
/// `"shop.orders".into()` splits at the first dot. [`TableName::bare`] takes a name as it is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TableName {
    pub(crate) database: Option<String>,
    pub(crate) table: String,
}

impl TableName {
    /// A table of the connection's database, whatever characters its name holds.
    pub fn bare(table: impl Into<String>) -> Self {
        Self {
            database: None,
            table: table.into(),
        }
    }

    /// A table of another database.
    pub fn qualified(database: impl Into<String>, table: impl Into<String>) -> Self {
        Self {
            database: Some(database.into()),
            table: table.into(),
        }
    }

    /// The database, or an empty text if the name has none.
    pub(crate) fn database(&self) -> &str {
        self.database.as_deref().unwrap_or_default()
    }

    /// Another table of the same database.
    pub(crate) fn sibling(&self, table: &str) -> Self {
        Self {
            database: self.database.clone(),
            table: table.to_owned(),
        }
    }
}

impl From<&str> for TableName {
    fn from(name: &str) -> Self {
        match name.split_once('.') {
            Some((database, table)) => Self::qualified(database, table),
            None => Self::bare(name),
        }
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.database {
            Some(database) => write!(f, "{database}.{}", self.table),
            None => f.write_str(&self.table),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Table {
    pub(crate) name: TableName,
    pub(crate) columns: Vec<Column>,
    pub(crate) model: Model,
    /// The unique keys, the primary one first, or the key by which rows merge.
    pub(crate) keys: Vec<Vec<usize>>,
    pub(crate) foreign_keys: Vec<ForeignKey>,
}

#[derive(Clone, Debug)]
pub(crate) struct ForeignKey {
    pub(crate) columns: Vec<String>,
    pub(crate) parent: TableName,
    pub(crate) parent_columns: Vec<String>,
}

/// A foreign key, with the table that has it.
#[derive(Clone, Debug)]
pub(crate) struct Reference {
    pub(crate) child: TableName,
    pub(crate) key: ForeignKey,
}

impl Reference {
    /// Names the child's rows that have these values in the key's columns.
    pub(crate) fn describe(&self, values: &[&str]) -> String {
        let columns = self.key.columns.join(", ");
        format!("{} has {columns} = {}", self.child, values.join("; "))
    }
}

/// What the table does with a row whose key it already holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Model {
    /// Keeps both, or, with a unique key, refuses the second.
    Append,
    /// Keeps the later row.
    Unique,
    /// As `Unique`, but a sequence column picks the winner.
    Sequenced,
    /// As `Unique`, but a subset of the columns would be a partial update.
    Primary,
    /// Merges the two, each column by its own function.
    Aggregate,
}

impl Table {
    pub(crate) fn references(&self, parent: &TableName) -> bool {
        self.foreign_keys.iter().any(|key| key.parent == *parent)
    }

    /// Whether these columns hold one of the table's keys, so that a row is quickly found by them.
    pub(crate) fn has_index_within(&self, columns: &[usize]) -> bool {
        let is_within = |key: &Vec<usize>| key.iter().all(|column| columns.contains(column));
        self.keys.iter().any(is_within)
    }

    /// The index of the column with this name, which must have been through [`fold`].
    pub(crate) fn column_named(&self, name: &str) -> Option<usize> {
        self.columns
            .iter()
            .position(|column| column.folded_name == name)
    }

    /// The names of these columns, for a message.
    pub(crate) fn column_list(&self, columns: &[usize]) -> String {
        let name = |column: &usize| format!("`{}`", self.columns[*column].name);
        columns.iter().map(name).collect::<Vec<_>>().join(", ")
    }

    /// Fails if two columns differ only in case, since a field would then match both.
    pub(crate) fn check_names(&self) -> Result<(), Error> {
        let mut seen = HashSet::new();
        for column in &self.columns {
            let is_new = seen.insert(&column.folded_name);
            if !is_new {
                return Err(Error::usage(format!(
                    "{} has two columns called `{}` in different cases; rename one",
                    self.name, column.name
                )));
            }
        }
        Ok(())
    }

    /// The columns that the fields of a file without a header go to.
    pub(crate) fn positional_columns(&self) -> impl Iterator<Item = &Column> {
        self.columns
            .iter()
            .filter(|column| !column.generated && !column.invisible)
    }
}

/// Names are matched in this form: without outer spaces, in lower case.
pub(crate) fn fold(name: &str) -> String {
    name.trim().to_lowercase()
}

#[derive(Clone, Debug)]
pub(crate) struct Column {
    pub(crate) name: String,
    pub(crate) folded_name: String,
    /// The type in the server's words, for messages.
    pub(crate) declared: String,
    pub(crate) ty: Type,
    pub(crate) nullable: bool,
    pub(crate) fill: Fill,
    /// The SQL that asks the server for the column's default or generated value.
    pub(crate) fill_keyword: String,
    pub(crate) auto_increment: bool,
    /// Its default is the next number of a sequence.
    pub(crate) draws_numbers: bool,
    /// The server computes it from other columns.
    pub(crate) generated: bool,
    pub(crate) invisible: bool,
    /// It can be written, but not selected.
    pub(crate) write_only: bool,
    pub(crate) replaces: Replaces,
    /// The function that merges its values in an aggregate table, such as `SUM`.
    pub(crate) aggregate: Option<&'static str>,
    /// Of two rows with one key, the table keeps the one with the greater value in this column.
    pub(crate) is_sequence: bool,
    /// The time zone of its values that have no offset.
    pub(crate) zone: Option<TimeZone>,
    pub(crate) check: Option<CellCheck>,
    pub(crate) looseness: Looseness,
}

/// Which different cells the server takes for one value of a key.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Looseness {
    #[default]
    None,
    /// Its collation passes over the spaces at the end of a text, and nothing else.
    TrailingSpaces,
    /// Its collation says so. That may be only the server's default, and not what the user means.
    Collation(KeyForm),
    /// Its type says so, as citext does.
    #[cfg_attr(not(feature = "postgres"), allow(dead_code))]
    Type(KeyForm),
}

/// The SQL around a value that gives one text for all values that the server takes for equal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct KeyForm {
    pub(crate) before: String,
    pub(crate) after: String,
}

impl Looseness {
    pub(crate) fn form(&self) -> Option<&KeyForm> {
        match self {
            Self::None | Self::TrailingSpaces => None,
            Self::Collation(form) | Self::Type(form) => Some(form),
        }
    }

    /// The SQL for the key form of a value.
    pub(crate) fn form_of(&self, sql: &str) -> String {
        match self.form() {
            Some(KeyForm { before, after }) => format!("{before}{sql}{after}"),
            None => sql.to_owned(),
        }
    }
}

/// What one kind of server asks of a value's cell, beyond its type. The error is the rest of a
/// sentence that starts with the value.
#[derive(Clone)]
pub(crate) struct CellCheck {
    pub(crate) run: Arc<Check>,
    /// All that the check goes by beside the column's type, so that two checks can be compared.
    settings: String,
}
type Check = dyn Fn(&str) -> Result<(), String> + Send + Sync;

impl CellCheck {
    pub(crate) fn new<S: fmt::Debug + Send + Sync + 'static>(
        settings: S,
        check: impl Fn(&S, &str) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        Self {
            settings: format!("{settings:?}"),
            run: Arc::new(move |cell| check(&settings, cell)),
        }
    }
}

impl PartialEq for CellCheck {
    fn eq(&self, other: &Self) -> bool {
        self.settings == other.settings
    }
}

impl fmt::Debug for CellCheck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.settings)
    }
}

impl Column {
    pub(crate) fn new(name: &str, declared: &str, ty: Type, nullable: bool) -> Self {
        Self {
            name: name.to_owned(),
            folded_name: fold(name),
            declared: declared.to_owned(),
            ty,
            nullable,
            fill: if nullable { Fill::Null } else { Fill::Required },
            fill_keyword: String::new(),
            auto_increment: false,
            draws_numbers: false,
            generated: false,
            invisible: false,
            write_only: false,
            replaces: Replaces::Never,
            aggregate: None,
            is_sequence: false,
            zone: None,
            check: None,
            looseness: Looseness::None,
        }
    }

    /// Whether its stored values can be read back as cells.
    pub(crate) fn is_readable(&self) -> bool {
        // The hidden sequence column of Doris is given to a SELECT that names it.
        (!self.write_only || self.is_sequence)
            && !matches!(self.ty, Type::Variant { .. } | Type::Opaque { .. })
    }
}

/// What a column gets where the input lacks a value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Fill {
    Required,
    Null,
    /// A constant, as its cell.
    Default(String),
    /// An id, the time of day, or any other value that the client cannot know.
    Generated,
}

/// Whether a later row's value replaces an earlier one's in an aggregate table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Replaces {
    Never,
    Always,
    UnlessNull,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Type {
    Boolean,
    /// `boolean` marks `tinyint(1)` and `bit(1)`, which also take the boolean words.
    Integer {
        min: i128,
        max: i128,
        boolean: bool,
    },
    Year,
    Decimal(Digits),
    Float {
        single: bool,
        unsigned: bool,
        /// The `m` and `d` of `float(m,d)`.
        digits: Option<Digits>,
        /// Set where the server prints fewer digits than it keeps.
        printed_digits: Option<u8>,
    },
    Date,
    DateTime {
        precision: u8,
        zone: Zone,
    },
    Time {
        precision: u8,
    },
    Text(Text),
    Binary {
        max: u64,
        exact: bool,
    },
    Enum(Vec<String>),
    Set(Vec<String>),
    /// `verbatim` is set where the document is kept as text.
    Json {
        verbatim: bool,
    },
    /// `parsed` is set where a plain string would be stored as a string.
    Variant {
        parsed: bool,
    },
    Ipv4,
    Ipv6,
    Uuid,
    Array(Box<Type>),
    Map(Box<Type>, Box<Type>),
    Struct(Vec<(String, Type)>),
    /// BITMAP, HLL, spatial and unknown types: only a computed column can fill them.
    Opaque {
        /// A SQL function that makes such a value, for the error message to suggest.
        function: &'static str,
    },
}

impl Type {
    pub(crate) fn is_text(&self) -> bool {
        matches!(self, Self::Text(_) | Self::Binary { .. } | Self::Set(_))
    }

    pub(crate) fn is_number(&self) -> bool {
        matches!(
            self,
            Self::Integer { .. } | Self::Year | Self::Decimal(_) | Self::Float { .. }
        )
    }

    pub(crate) fn is_nested(&self) -> bool {
        matches!(self, Self::Array(_) | Self::Map(..) | Self::Struct(_))
    }

    /// Whether its values may have strings inside them.
    pub(crate) fn may_nest_text(&self) -> bool {
        let has_text = |ty: &Self| ty.is_text() || ty.may_nest_text();
        match self {
            Self::Json { .. } | Self::Variant { .. } => true,
            Self::Array(element) => has_text(element),
            Self::Map(key, value) => has_text(key) || has_text(value),
            Self::Struct(fields) => fields.iter().any(|(_, ty)| has_text(ty)),
            _ => false,
        }
    }

    /// Whether servers and their versions differ in how they print it.
    pub(crate) fn is_printed_freely(&self) -> bool {
        let has_offset = matches!(
            self,
            Self::DateTime {
                zone: Zone::Offset,
                ..
            }
        );
        self.is_nested() || has_offset || matches!(self, Self::Json { .. })
    }

    pub(crate) fn is_date(&self) -> bool {
        matches!(self, Self::Date | Self::DateTime { .. })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Digits {
    pub(crate) precision: u8,
    pub(crate) scale: u8,
    pub(crate) unsigned: bool,
}

/// How a date and time column relates to time zones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Zone {
    /// The column stores the clock reading, and knows no zone.
    None,
    /// The server reads a value in the session's zone, and takes none after this Unix second.
    Session { last_second: i64 },
    /// The column takes a value with its offset from UTC.
    Offset,
    /// The client works out the instant that a value means, and its cell is in UTC.
    Instant,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Text {
    pub(crate) max: u64,
    pub(crate) counts_bytes: bool,
    pub(crate) charset: Charset,
    /// The character that pads a CHAR column, and that the server strips from a value's end.
    pub(crate) padding: Option<char>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Charset {
    Utf8,
    /// UTF-8 of up to three bytes.
    Utf8Basic,
    Ascii,
    Ucs2,
    Utf16,
    Utf32,
    Legacy(&'static Encoding),
}
