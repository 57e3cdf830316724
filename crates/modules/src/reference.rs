//! The manual's reference, made from the declarations.

use std::collections::BTreeSet;

use crate::SUBJECTS;
use crate::function::{Function, Subject};

const NOTICE: &str =
    "<!-- Made from the declarations in crates/modules by `UPDATE_REFERENCE=1 tests/run reference`. -->";

/// Each page's file name and Markdown.
pub fn reference() -> Vec<(String, String)> {
    let mut index = format!(
        "{NOTICE}\n# Reference\n\nEvery native function and state. `sys.doc` and `sys.state_doc` give the same texts.\n\n\
         | Subject | Modules of functions | Modules of states |\n|---|---|---|\n"
    );
    let mut pages = Vec::new();
    for Subject { title, functions, states } in SUBJECTS {
        let file = title.to_lowercase().replace('\'', "").replace(' ', "-") + ".md";
        index += &format!("| [{title}]({file}) | {} | {} |\n", modules(functions), modules(states));
        pages.push((
            file,
            format!("{NOTICE}\n# {title}\n{}{}", section("States", states), section("Functions", functions)),
        ));
    }
    pages.push(("README.md".into(), index));
    pages
}

fn modules<T>(lists: &[&[Function<T>]]) -> String {
    let names: BTreeSet<_> = lists.iter().copied().flatten().map(Function::module).collect();
    quoted(names)
}

fn section<T>(title: &str, lists: &[&[Function<T>]]) -> String {
    let mut all: Vec<_> = lists.iter().copied().flatten().collect();
    all.sort_by_key(|function| function.name);
    let mut text = if all.is_empty() { String::new() } else { format!("\n## {title}\n") };
    for function in all.iter().filter(|function| function.name == function.main_name) {
        let signature = function.signature();
        let doc = function.doc().lines().map(as_markdown).collect::<Vec<_>>().join("\n");
        text += &format!("\n### {}\n\n`({})`\n\n{doc}\n", function.name, signature.written());
        let aliases = all.iter().filter(|it| it.main_name == function.name && it.name != function.name);
        for (label, names) in [
            ("Also named", quoted(aliases.map(|it| it.name))),
            ("Not supported:", quoted(signature.refused())),
        ] {
            if !names.is_empty() {
                text += &format!("\n{label} {names}.\n");
            }
        }
    }
    text
}

/// A line that starts with the names of arguments becomes an item of a list.
fn as_markdown(line: &str) -> String {
    let is_name = |name: &str| {
        !name.is_empty() && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_')
    };
    match line.split_once(": ").filter(|(names, _)| names.split(", ").all(is_name)) {
        Some((names, meaning)) => format!("- {}: {meaning}", quoted(names.split(", "))),
        None => line.to_owned(),
    }
}

fn quoted<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    names.into_iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}
