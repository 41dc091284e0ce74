//! Where each column, and each name of the filter, gets its value in one input.

use super::Mapper;
use super::arithmetic::Arithmetic;
use super::columns::Rename;
use super::formula::{Formula, Piece};
use super::slots::Slots;
use super::tested::{Purpose, TestedName};
use crate::model::error::shown;
use crate::model::record::Kind;
use crate::model::schema::{Fill, Table, Type};

/// Where a column's value comes from.
#[derive(Clone, Debug)]
pub(crate) enum Origin {
    Absent,
    /// The field in this slot.
    Field(usize),
    Constant(String, Kind),
    Computed(Vec<Part>),
}

/// A part of an expression that the server evaluates.
#[derive(Clone, Debug)]
pub(crate) enum Part {
    Sql(String),
    Text(String),
    /// The field in this slot.
    Field(usize),
}

/// Where a name of the filter gets its value.
pub(crate) struct Tested {
    pub(crate) column: Option<usize>,
    pub(crate) origin: Origin,
    /// How the client works out the value of a computed column.
    pub(crate) arithmetic: Option<Arithmetic>,
}

impl Origin {
    pub(super) fn of_formula(formula: &Formula, slots: &Slots<'_>) -> Self {
        match formula {
            Formula::Constant(text, kind) => Self::Constant(text.clone(), *kind),
            Formula::Rename(field) => Self::of_field(field, slots),
            Formula::FieldOrText { folded, text } => match slots.find(folded) {
                Some(slot) => Self::Field(slot),
                None => Self::Constant(text.clone(), Kind::Quoted),
            },
            Formula::Expression(pieces) => {
                Self::Computed(pieces.iter().map(|it| Part::of_piece(it, slots)).collect())
            }
        }
    }

    fn of_field(name: &str, slots: &Slots<'_>) -> Self {
        slots.find(name).map_or(Self::Absent, Self::Field)
    }

    fn is_absent(&self) -> bool {
        matches!(self, Self::Absent)
    }
}

impl Part {
    fn of_piece(piece: &Piece, slots: &Slots<'_>) -> Self {
        if let Some(slot) = piece.field().and_then(|name| slots.find(name)) {
            return Self::Field(slot);
        }
        match piece {
            Piece::Sql(sql) | Piece::FieldOrSql { sql, .. } => Self::Sql(sql.clone()),
            Piece::Text(text) | Piece::FieldOrText { text, .. } => Self::Text(text.clone()),
        }
    }
}

impl Mapper {
    /// The origin of each column of the table.
    pub(super) fn origins(&self, slots: &Slots<'_>, table: &Table) -> Result<Vec<Origin>, String> {
        self.check_renames(slots)?;

        let mut origins = Vec::new();
        for column in &table.columns {
            if column.generated {
                origins.push(Origin::Absent);
            } else {
                origins.push(self.origin(&column.folded_name, slots));
            }
        }

        self.check_file_column(&origins, table)?;
        if !self.is_by_key {
            self.check_required_columns(&origins, table)?;
        }
        if origins.iter().all(Origin::is_absent) {
            return Err(format!("no field goes to a column of {}", table.name));
        }
        Ok(origins)
    }

    fn origin(&self, name: &str, slots: &Slots<'_>) -> Origin {
        match self.list.formula_of(name) {
            Some(formula) => Origin::of_formula(formula, slots),
            None => Origin::of_field(name, slots),
        }
    }

    fn check_renames(&self, slots: &Slots<'_>) -> Result<(), String> {
        for Rename { column, field } in self.list.renames() {
            if slots.find(field).is_none() {
                return Err(format!(
                    "--columns gives `{column}` the field {}, which the input lacks{}",
                    shown(field),
                    slots.suggestion(field)
                ));
            }
        }
        Ok(())
    }

    fn check_file_column(&self, origins: &[Origin], table: &Table) -> Result<(), String> {
        if let Some(index) = self.file_column
            && !origins[index].is_absent()
        {
            let name = &table.columns[index].name;
            return Err(format!(
                "the input fills column `{name}` itself, so --file-column cannot; name another column"
            ));
        }
        Ok(())
    }

    pub(super) fn check_required_columns(
        &self,
        origins: &[Origin],
        table: &Table,
    ) -> Result<(), String> {
        for (index, column) in table.columns.iter().enumerate() {
            let needs_value = column.fill == Fill::Required && !column.generated;
            let gets_value = !origins[index].is_absent() || self.file_column == Some(index);
            if !needs_value || gets_value {
                continue;
            }

            let name = &column.name;
            let reason = if column.is_sequence {
                "is the table's sequence column"
            } else {
                "is NOT NULL and has no default"
            };
            return Err(format!(
                "no field fills column `{name}`, which {reason}; add it, or compute it with --columns \"{name} = ...\""
            ));
        }
        Ok(())
    }

    /// Where this name of a condition or of the order gets its value.
    pub(super) fn tested(
        &self,
        tested: &TestedName,
        slots: &Slots<'_>,
        table: &Table,
    ) -> Result<Tested, String> {
        let name = tested.folded.as_str();
        let option = tested.purpose.option();
        let may_be_absent = matches!(tested.purpose, Purpose::DeleteWhen | Purpose::Sequence);

        // A field of exactly this name comes before a column that is spelt like it.
        let name = match self.finder.find(name) {
            Ok(Some(column)) if slots.find(name).is_none() => column,
            _ => name.to_owned(),
        };
        let column = table.column_named(&name);
        let origin = self.origin(&name, slots);

        let arithmetic = match &origin {
            Origin::Absent if !may_be_absent => {
                return Err(format!(
                    "{option} names {}, which is not a field{}",
                    shown(&name),
                    slots.suggestion(&name)
                ));
            }
            Origin::Computed(parts) => {
                let ty = column.map(|index| &table.columns[index].ty);
                let arithmetic = exact_arithmetic(ty, parts);
                if arithmetic.is_none() && tested.purpose != Purpose::Sequence {
                    return Err(format!(
                        "{option} names `{name}`, which only the server can compute: it is not an integer or decimal column made with +, - and *; test the fields that it comes from"
                    ));
                }
                arithmetic
            }
            Origin::Absent | Origin::Field(_) | Origin::Constant(..) => None,
        };

        Ok(Tested {
            column,
            origin,
            arithmetic,
        })
    }
}

/// The client can test a computed column only if it gets exactly the value that the server will.
fn exact_arithmetic(ty: Option<&Type>, parts: &[Part]) -> Option<Arithmetic> {
    let is_exact = matches!(ty, Some(Type::Integer { .. } | Type::Decimal(_)));
    Arithmetic::parse(parts).filter(|_| is_exact)
}
