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
        // In the docs of arguments, each has a line of its own.
        let doc = function.doc().replace('\n', "  \n").replace("  \n  \n", "\n\n");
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

fn quoted<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    names.into_iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}
