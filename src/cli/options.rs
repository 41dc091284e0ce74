//! From the arguments as typed to the library's options.

use anyhow::Result;
use rowferry::{Clear, Error, OnDuplicate, Options, Rerun, Spaces};

use super::flags::{self, Changes, LoadArgs, Reading, Reruns, RowArgs, Sending, Values, Writing};
use super::values;

pub(super) fn with_values(options: Options, values: &Values) -> Options {
    Options {
        nulls: values.nulls.clone(),
        decimal_mark: values.decimal_mark,
        date_formats: values.date_formats.clone(),
        strip: values.strip.clone().unwrap_or_default(),
        round: values.round,
        binary: values.binary,
        ..options
    }
}

pub(super) fn of_reading(reading: &Reading, values: &Values) -> Result<Options> {
    let says_if_header = reading.header || reading.no_header;
    let spaces = if reading.trim {
        Spaces::Trim
    } else if reading.keep_spaces {
        Spaces::Keep
    } else {
        Spaces::Detect
    };
    let json_paths = match &reading.json_paths {
        Some(text) => values::json_paths(text).map_err(Error::Usage)?,
        None => Vec::new(),
    };

    Ok(Options {
        format: reading.format,
        delimiter: reading.delimiter.clone(),
        line_delimiter: reading.line_delimiter.clone(),
        quote: reading.quote.unwrap_or_default(),
        escape: reading.escape,
        header: says_if_header.then_some(reading.header),
        skip_lines: reading.skip_lines,
        spaces,
        encoding: reading.encoding.clone(),
        json_root: reading.json_root.clone(),
        json_paths,
        grok: reading.grok.clone(),
        growing: reading.growing,
        ..with_values(Options::default(), values)
    })
}

pub(super) fn with_sending(options: Options, sending: &Sending, common: &flags::Common) -> Options {
    Options {
        batch_rows: sending.batch_rows,
        connections: sending.connections,
        send: sending.send.unwrap_or_default(),
        state_dir: common.state_dir.clone(),
        ..options
    }
}

pub(super) fn with_reruns(options: Options, reruns: &Reruns) -> Options {
    let rerun = if reruns.again {
        Rerun::Again
    } else if reruns.assume_loaded {
        Rerun::AssumeLoaded
    } else if reruns.only_missing {
        Rerun::OnlyMissing
    } else if reruns.no_compare {
        Rerun::NoCompare
    } else {
        Rerun::Careful
    };

    Options {
        rerun,
        label: reruns.label.clone().or(options.label.clone()),
        verify: reruns.verify,
        ..options
    }
}

pub(super) fn of_rows(rows: &RowArgs, changes: &Changes) -> Result<Options> {
    let RowArgs {
        reading,
        values,
        mapping,
        bad_rows,
    } = rows;

    Ok(Options {
        columns: mapping.columns.clone(),
        ignore_unknown: mapping.ignore_unknown,
        exact_names: mapping.exact_names,
        filter: mapping.filter.clone(),
        partitions: values::names(&mapping.partitions),
        file_column: mapping.file_column.clone(),
        max_rejects: bad_rows.max_rejects,
        max_reject_ratio: bad_rows.max_reject_ratio,
        rejects: bad_rows.rejects.clone(),
        on_duplicate: match changes.on_duplicate {
            flags::OnDuplicate::Error => OnDuplicate::Error,
            flags::OnDuplicate::Update => OnDuplicate::Update,
            flags::OnDuplicate::Skip => OnDuplicate::Skip,
        },
        sync: changes.sync,
        within: changes.within.clone(),
        delete_when: changes.delete_when.clone(),
        update_only: changes.update_only,
        order_by: values::names(&changes.order_by),
        key: values::names(&changes.key),
        max_deletes: changes.max_deletes,
        ..of_reading(reading, values)?
    })
}

/// `query` is the statement of a copy, which takes the same parameters as `--clear`.
pub(super) fn of_load(load: &LoadArgs, query: Option<&str>) -> Result<Options> {
    let writing = &load.writing;

    let has_mark = |sql: Option<&str>| sql.is_some_and(|sql| sql.contains('?'));
    let takes_params = has_mark(query) || has_mark(writing.clear.as_deref());
    if !writing.params.is_empty() && !takes_params {
        let reason = "--param is given, but neither --query nor --clear has a ? mark";
        return Err(Error::Usage(reason.into()).into());
    }

    let options = Options {
        create: writing.create,
        types: writing.types.clone(),
        add_columns: writing.add_columns,
        clear: clear(writing),
        atomic: writing.atomic,
        no_atomic: writing.no_atomic,
        ..of_rows(&load.rows, &load.changes)?
    };
    let options = with_sending(options, &load.sending, &load.common);
    Ok(with_reruns(options, &load.reruns))
}

fn clear(writing: &Writing) -> Clear {
    match &writing.clear {
        Some(sql) => Clear::Statement {
            sql: sql.clone(),
            params: writing.params.clone(),
        },
        None if writing.truncate => Clear::Truncate,
        None => Clear::Nothing,
    }
}
