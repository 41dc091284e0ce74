//! Holds the order in which the folders of `src/` may import each other.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

/// A module imports only those on earlier lines. Those on one line do not import each other.
const LAYERS: &[&[&str]] = &[
    &["model"],
    &["value", "sql"],
    &["source"],
    &["mapping"],
    &["encode"],
    &["infer", "intent"],
    &["check"],
    &["receipts"],
    &["server"],
    &["compare", "changes"],
    &["rerun"],
    &["load"],
    &["command"],
    &["loader"],
];

/// The same within `server/`. Its other files are shared, and come before all of these.
const SERVER_LAYERS: &[&[&str]] = &[
    &["ledger", "journal", "wire"],
    &["mysql", "postgres", "warehouse", "clickhouse"],
    &["detect"],
];

struct Module {
    /// Its path from the crate's root, such as `["server", "mysql", "lock"]`.
    path: Vec<String>,
    /// Its text without comments, whose links may point anywhere.
    code: String,
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            files.extend(files_in(&path));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            files.push(path);
        }
    }
    files
}

/// The library's modules without its tests. The command is a crate of its own.
fn modules() -> Vec<Module> {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut modules = Vec::new();
    for file in files_in(&source) {
        let relative = file.strip_prefix(&source).unwrap().with_extension("");
        let names = relative
            .iter()
            .map(|name| name.to_str().unwrap().to_owned());
        let path: Vec<String> = names.filter(|name| name != "mod").collect();
        let is_test = path.iter().any(|name| name == "tests");
        if is_test || ["lib", "main", "cli", "seeded"].contains(&path[0].as_str()) {
            continue;
        }

        let text = fs::read_to_string(&file).unwrap();
        let before_tests = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let lines = before_tests
            .lines()
            .filter(|line| !line.trim_start().starts_with("//"));
        modules.push(Module {
            path,
            code: lines.collect::<Vec<_>>().join("\n"),
        });
    }
    modules
}

/// Every path that the module starts with `crate` or `super`, from the crate's root.
fn imports(module: &Module) -> Vec<Vec<String>> {
    let paths = Regex::new(r"\b((?:crate|super)(?:::\w+)*)(?:::\{([^;]*)\};)?").unwrap();
    let visibility = Regex::new(r"pub\([^)]*\)").unwrap();

    let mut imports = Vec::new();
    for found in paths.captures_iter(&visibility.replace_all(&module.code, "")) {
        let mut path = module.path.clone();
        for step in found[1].split("::") {
            match step {
                "crate" => path.clear(),
                "super" => _ = path.pop(),
                name => path.push(name.to_owned()),
            }
        }

        let Some(group) = found.get(2) else {
            imports.push(path);
            continue;
        };
        for item in group
            .as_str()
            .split(',')
            .map(str::trim)
            .filter(|item| !item.is_empty())
        {
            let first = item.split("::").next().unwrap();
            imports.push([&path[..], &[first.to_owned()]].concat());
        }
    }
    imports
}

fn layer(layers: &[&[&str]], name: &str) -> Option<usize> {
    layers.iter().position(|names| names.contains(&name))
}

fn is_allowed(from: &[String], to: &[String]) -> bool {
    if from[0] != to[0] {
        // A name that the crate's root exports would hide where it comes from.
        let own = layer(LAYERS, &from[0]).expect("every folder has its place in LAYERS");
        return layer(LAYERS, &to[0]).is_some_and(|other| other < own);
    }

    match (from, to) {
        ([server, own, ..], [_, other, ..]) if server == "server" && own != other => {
            let other = layer(SERVER_LAYERS, other);
            other.is_none() || other < layer(SERVER_LAYERS, own)
        }
        _ => true,
    }
}

fn breaches(modules: &[Module]) -> Vec<String> {
    let mut breaches = Vec::new();
    for module in modules {
        for import in imports(module) {
            if !is_allowed(&module.path, &import) {
                breaches.push(format!(
                    "{} imports {}",
                    module.path.join("::"),
                    import.join("::")
                ));
            }
        }
    }
    breaches
}

#[test]
fn a_folder_imports_only_those_before_it() {
    let modules = modules();
    assert!(modules.len() > 100, "the sources were not found");
    assert_eq!(breaches(&modules), [""; 0]);
}

#[test]
fn an_import_out_of_order_is_noticed_in_every_spelling() {
    for (path, code) in [
        ("check::keys", "use crate::load::Job;"),
        (
            "check::keys",
            "use crate::{model::error::Error,\n server::Server};",
        ),
        ("check::keys", "let job = super::super::load::Job::new();"),
        ("check::keys", "use crate::Loader;"),
        ("value::date", "use crate::sql::lexer;"),
        ("server::mysql::lock", "use crate::server::postgres::quote;"),
        ("server::mysql", "use super::{wire, warehouse};"),
        ("server::select", "use super::wire::quote;"),
    ] {
        let path = path.split("::").map(str::to_owned).collect();
        let module = Module {
            path,
            code: code.to_owned(),
        };
        assert_eq!(breaches(&[module]).len(), 1, "{code}");
    }
}

#[test]
fn no_server_reads_the_options() {
    let options = Regex::new(r"\bOptions\b").unwrap();
    for module in modules().iter().filter(|module| module.path[0] == "server") {
        assert!(
            !options.is_match(&module.code),
            "{} reads Options",
            module.path.join("::")
        );
    }
}
