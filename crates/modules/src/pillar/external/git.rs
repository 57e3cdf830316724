//! `git`: each remote is a pillar tree, with a top file of its own.

use std::sync::{Arc, Once};

use brine_files::Files;
use brine_git::PillarTree;
use brine_value::{Map, Value};

use super::{BuiltIn, asked, reader};
use crate::error::{Error, Result};
use crate::function::Context;
use crate::pillar::sls::Tree;

const MAIN_IS_NOT_BASE: &str = "a git_pillar remote is the environment `main`, so the section `base` of its top \
    file gives nothing; set `git_pillar_base: main`";

/// The trees that this host's pillar is compiled from.
pub fn git_trees(cx: &Context) -> Vec<PillarTree> {
    reader(&cx.settings).readable_trees(asked(cx, "saltenv"), asked(cx, "pillarenv"))
}

impl BuiltIn<'_> {
    pub(super) fn render_git(&mut self, cx: &mut Context, given: &Value) -> Result<Map> {
        let trees = self.git.trees(given, asked(cx, "saltenv"), asked(cx, "pillarenv"));
        let mut pillar = Map::new();
        for tree in trees.map_err(Error::Execution)? {
            let (saltenv, roots): (_, Arc<dyn Files>) = (tree.saltenv.clone(), Arc::new(tree));
            let usual = cx.templates.roots.replace(roots.clone());
            // Another tree may have a file of the same name.
            cx.forget_imports();
            let rendered = self.render_tree(cx, &*roots, saltenv);
            cx.templates.roots = usual;
            cx.forget_imports();
            self.strategy.apply(&mut pillar, rendered?);
        }
        Ok(pillar)
    }

    fn render_tree(&mut self, cx: &mut Context, roots: &dyn Files, saltenv: String) -> Result<Map> {
        let (mut tree, mut pillar) = (Tree::new(cx, roots)?, Map::new());
        (tree.environments, tree.saltenv) = (vec![saltenv.clone()], saltenv.clone());
        let assigned = tree.assigned();
        let has_section = |name| assigned.iter().any(|(section, _)| section == name);
        if saltenv == "main" && has_section("base") && !has_section("main") {
            static WARNED: Once = Once::new();
            WARNED.call_once(|| log::warn!("{MAIN_IS_NOT_BASE}"));
        }
        // Branches often share one top file, in which each has a section.
        for (_, names) in assigned.into_iter().filter(|(section, _)| *section == saltenv) {
            tree.render_into(&mut pillar, &saltenv, &names)?;
        }
        self.errors.extend(tree.errors);
        Ok(pillar)
    }
}
