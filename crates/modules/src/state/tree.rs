//! The job's files and renderers, as the compiler wants them.

use std::collections::HashMap;
use std::sync::Arc;

use brine_proto::files;
use brine_render::{Rendered, Source};
use brine_state::{Catalog, Document, High, Matches, TopOptions, Tree};
use brine_value::{Map, Value};

use super::request::{Failure, Names, Run};
use crate::error::Error;
use crate::function::Context;

impl Run<'_> {
    /// `state_top` overrides the setting of that name.
    pub fn top(&mut self, state_top: Option<String>) -> Result<Matches, Failure> {
        // Whatever they hold would be left out in silence.
        let gaps = self.cx.sources().map_err(Failure::Error)?.gaps().map_err(|error| vec![error])?;
        if !gaps.is_empty() {
            return Err(gaps.into());
        }
        let text = |key| Some(self.option(key)).filter(Value::is_truthy).map(|value| value.to_string());
        let options = TopOptions {
            state_top: state_top.or_else(|| text("state_top")).unwrap_or_else(|| "top.sls".into()),
            saltenv: self.setting.saltenv.clone(),
            state_top_saltenv: text("state_top_saltenv"),
            top_file_merging_strategy: text("top_file_merging_strategy").unwrap_or_default(),
            env_order: self.option_list("env_order"),
            default_top: text("default_top").unwrap_or_else(|| "base".into()),
        };
        Ok(Catalog::new(&mut Files::new(&mut self.cx)).map_err(|error| vec![error])?.top(&options)?)
    }

    pub fn gather(&mut self, matches: &Matches) -> Result<High, Failure> {
        super::prefetch::formulas(&self.cx, matches);
        let auto_order = self.option("state_auto_order") != false.into();
        Ok(Catalog::new(&mut Files::new(&mut self.cx))
            .map_err(|error| vec![error])?
            .gather(matches, auto_order)?)
    }

    pub fn gather_named(&mut self, names: &Names) -> Result<High, Failure> {
        self.gather(&Matches(vec![(self.saltenv(), names.0.clone())]))
    }
}

struct Files<'a, 'job> {
    cx: &'a mut Context<'job>,
    /// Local roots are listed afresh on each request.
    names: HashMap<String, Arc<files::Names>>,
}

impl<'a, 'job> Files<'a, 'job> {
    fn new(cx: &'a mut Context<'job>) -> Self {
        Self { cx, names: HashMap::new() }
    }
}

impl Tree for Files<'_, '_> {
    fn environments(&mut self) -> Result<Vec<String>, String> {
        self.cx.sources().map_err(Error::into_text)?.environments()
    }

    fn names(&mut self, saltenv: &str) -> Result<Arc<files::Names>, String> {
        if !self.names.contains_key(saltenv) {
            let names = self.cx.sources().map_err(Error::into_text)?.names(saltenv)?;
            self.names.insert(saltenv.to_owned(), names);
        }
        Ok(self.names[saltenv].clone())
    }

    fn render(&mut self, saltenv: &str, path: &str, sls: Option<&str>) -> Result<Document, String> {
        let bytes = self.cx.read_template(saltenv, path).map_err(Error::into_text)?;
        let bytes = bytes.ok_or_else(|| format!("salt://{path} was removed during the run"))?;
        self.cx.saltenv = Some(saltenv.to_owned());
        let source = Source { saltenv, path, sls, bytes: &bytes, context: Map::new() };
        let Rendered { value, lines, was_templated } =
            self.cx.render_data(source).map_err(Error::into_text)?;
        Ok(Document { value, lines, was_templated })
    }

    fn matches(&mut self, target: &str, matcher: &str) -> Result<bool, String> {
        self.cx.top_matches(target, matcher).map_err(Error::into_text)
    }
}
