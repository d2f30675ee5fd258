//! Keeps the architecture true: imports point down the layers, and no modules import each other.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// The product's folders, from the top down.
const LAYERS: &[&str] = &[
    "cli",
    "bench",
    "audit",
    "compare",
    "demo",
    "serve",
    "export",
    "train",
    "report",
    "questions",
    "eval",
    "answer",
    "guard",
    "search",
    "run",
    "retrieve",
    "model",
    "config",
    "grade",
    "data",
    "util",
];

/// A module's path from its crate's root.
type Module = Vec<String>;

/// Each module with the paths that it names. Tests may import anything, and are left out.
fn imports(source: &str) -> Vec<(Module, Vec<Module>)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join(source);
    let exported = exported_names(&fs::read_to_string(root.join("lib.rs")).unwrap());
    let mut all = Vec::new();
    for entry in walkdir::WalkDir::new(&root).into_iter().map(Result::unwrap) {
        let relative = entry.path().strip_prefix(&root).unwrap().with_extension("");
        let mut module: Module = relative.iter().map(|it| it.to_string_lossy().into()).collect();
        module.retain(|part| part != "mod");
        let is_code = entry.path().extension().is_some_and(|it| it == "rs");
        let is_test = module.iter().any(|it| it.ends_with("tests") || it == "fixtures");
        if !is_code || is_test || module == ["lib"] || module == ["main"] {
            continue;
        }
        let text = fs::read_to_string(entry.path()).unwrap();
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let mut paths = Vec::new();
        for path in paths_after("crate::", code) {
            paths.push(exported.get(&path[0]).cloned().unwrap_or(path));
        }
        for path in paths_after("super::", code) {
            let ups = 1 + path.iter().take_while(|part| *part == "super").count();
            paths.push([&module[..module.len() - ups], &path[ups - 1..]].concat());
        }
        all.push((module, paths));
    }
    all
}

/// Where each name that `lib.rs` exports is at home.
fn exported_names(lib: &str) -> BTreeMap<String, Module> {
    let paths = paths_after("\npub use ", lib).into_iter();
    paths.map(|path| (path.last().unwrap().clone(), path)).collect()
}

/// The paths that follow `start` in the code, with `a::{b, c}` spelt out.
fn paths_after(start: &str, code: &str) -> Vec<Module> {
    let lines = code.lines().filter(|line| !line.trim_start().starts_with("//"));
    let code = lines.collect::<Vec<_>>().join("\n").replace("pub(in crate::", "");
    let words = |text: &str| -> Module {
        let parts = text.trim().split("::").filter(|part| !["", "self"].contains(part));
        parts.map(str::to_owned).collect()
    };
    let mut paths = Vec::new();
    for (at, _) in code.match_indices(start).filter(|&(at, _)| !code[..at].ends_with("::")) {
        let rest = &code[at + start.len()..];
        let end = rest.find(|c: char| !c.is_alphanumeric() && !"_:".contains(c)).unwrap();
        match rest[end..].strip_prefix('{') {
            Some(group) => {
                let names = group.split('}').next().unwrap().split(',');
                paths.extend(names.map(|name| [words(&rest[..end]), words(name)].concat()));
            }
            None => paths.push(words(&rest[..end])),
        }
    }
    paths.retain(|path| !path.is_empty());
    paths
}

/// The modules that lead back to themselves, among the children of `parent`.
fn in_cycles(imports: &[(Module, Vec<Module>)], parent: &[&str]) -> Vec<String> {
    let child = |path: &Module| {
        let is_inside = path.len() > parent.len() && path[..parent.len()] == *parent;
        is_inside.then(|| path[parent.len()].clone())
    };
    let mut arrows = BTreeMap::<String, BTreeSet<String>>::new();
    for (module, paths) in imports {
        if let Some(from) = child(module) {
            let targets = paths.iter().filter_map(child).filter(|to| *to != from);
            arrows.entry(from.clone()).or_default().extend(targets);
        }
    }
    let leads_back = |start: &&String| {
        let mut seen = BTreeSet::new();
        let mut waiting: Vec<&String> = arrows[*start].iter().collect();
        while let Some(next) = waiting.pop() {
            if seen.insert(next) {
                waiting.extend(arrows.get(next).into_iter().flatten());
            }
        }
        seen.contains(start)
    };
    arrows.keys().filter(leads_back).cloned().collect()
}

#[test]
fn the_products_imports_point_down_its_layers() {
    let depth = |path: &Module| {
        let found = LAYERS.iter().position(|layer| *layer == path[0]);
        found.unwrap_or_else(|| panic!("{path:?} is in no layer"))
    };
    for (module, paths) in imports("src") {
        for path in paths {
            assert!(depth(&path) >= depth(&module), "{module:?} imports {path:?}");
        }
    }
}

#[test]
fn no_modules_of_any_folder_import_each_other() {
    for source in ["src", "crates/engine/src"] {
        let modules = imports(source);
        let folders: BTreeSet<Vec<&str>> = modules
            .iter()
            .map(|(module, _)| module[..module.len() - 1].iter().map(String::as_str).collect())
            .collect();
        let cycles = folders.iter().map(|folder| (folder, in_cycles(&modules, folder)));
        let cycles: Vec<_> = cycles.filter(|(_, cycle)| !cycle.is_empty()).collect();
        assert!(cycles.is_empty(), "in {source}: {cycles:?}");
    }
}

#[test]
fn a_cycle_is_found_however_it_is_spelt() {
    let module = |name: &str, code| (vec![name.to_owned()], paths_after("crate::", code));
    let modules = [
        module("a", "use crate::{b, d::Item};"),
        module("b", "let x = crate::c::f();"),
        module("c", "use crate::a::{self, Item};"),
        module("d", "// use crate::a;\n"),
    ];
    assert_eq!(in_cycles(&modules, &[]), ["a", "b", "c"]);
}
