//! What triggers mean for a command on several tables.

use crate::model::error::Result;
use crate::model::schema::TableName;
use crate::server::Server;
use crate::server::catalog::Effect;

/// What the triggers do in the databases of these tables.
pub(super) fn around(server: &dyn Server, tables: &[TableName]) -> Result<Vec<Effect>> {
    let mut asked = Vec::new();
    let mut effects = Vec::new();
    for table in tables {
        if !asked.contains(&table.database()) {
            asked.push(table.database());
            effects.extend(server.effects(table)?);
        }
    }
    Ok(effects)
}

/// What an insert into one of these tables does to another of them.
pub(super) fn among(server: &dyn Server, tables: &[TableName]) -> Result<Vec<Effect>> {
    if tables.len() < 2 {
        return Ok(Vec::new());
    }

    let mut effects = around(server, tables)?;
    effects.retain(|effect| {
        effect.is_on_insert
            && effect.table != effect.target
            && tables.contains(&effect.table)
            && tables.contains(&effect.target)
    });
    Ok(effects)
}

/// A copy's rows have had their triggers run at the source. So a table that a trigger changes in any
/// way is loaded after the trigger's own, as if it were filled by it. Only a parent that the
/// server demands first stays in its place.
pub(super) fn as_for_a_copy(mut effects: Vec<Effect>) -> Vec<Effect> {
    for effect in &mut effects {
        if effect.is_on_insert && effect.table != effect.target && !effect.updates_parent {
            effect.adds_rows = true;
        }
    }
    effects
}

pub(super) fn is_filled(table: &TableName, effects: &[Effect]) -> bool {
    effects
        .iter()
        .any(|effect| effect.is_filling() && effect.target == *table)
}

pub(super) fn is_changed(table: &TableName, effects: &[Effect]) -> bool {
    let updates = |effect: &Effect| effect.updates_parent && effect.target == *table;
    is_filled(table, effects) || effects.iter().any(updates)
}

/// The other tables of their database that the triggers of these fill, also by way of each other.
pub(super) fn filled_by(tables: &[TableName], effects: &[Effect]) -> Vec<TableName> {
    let fills_another = |effect: &Effect, known: &[TableName]| {
        effect.is_filling()
            && effect.table.database == effect.target.database
            && known.contains(&effect.table)
            && !known.contains(&effect.target)
    };

    let mut known = tables.to_vec();
    while let Some(effect) = effects.iter().find(|effect| fills_another(effect, &known)) {
        known.push(effect.target.clone());
    }
    known.split_off(tables.len())
}

/// A warning for each change by a trigger that outlasts a reset. `reset` has the tables in the order
/// in which they are loaded.
pub(super) fn lasting_effects(reset: &[TableName], effects: &[Effect]) -> Vec<String> {
    let turn = |name: &TableName| reset.iter().position(|table| table == name);

    let mut warnings = Vec::new();
    for Effect { table, target, .. } in effects.iter().filter(|effect| effect.is_on_insert) {
        let Some(own_turn) = turn(table) else {
            continue;
        };
        match turn(target) {
            None => warnings.push(format!(
                "a trigger of {table} changes {target}, which was not reset"
            )),
            Some(target_turn) if target_turn < own_turn => {
                warnings.push(format!(
                    "a trigger of {table} has changed {target} after it was loaded"
                ));
            }
            Some(_) => {}
        }
    }
    warnings
}
