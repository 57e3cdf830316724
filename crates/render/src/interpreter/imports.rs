//! Other files: `include`, the imports, and `extends` with its blocks.

use std::cell::RefCell;
use std::rc::Rc;

use super::scope::{Frame, Page, Scope};
use super::{Interpreter, Special};
use crate::builtins::Args;
use crate::context::{folder_of, location, normalize};
use crate::error::{Error, Result, bail, fault};
use crate::object::{Cause, Obj};
use crate::syntax::ast::{Bind, Block, Expr, Name, Template};

pub struct Loaded {
    file: Name,
    template: Rc<Template>,
    /// What it gives without context, for which it runs only once.
    module: RefCell<Option<Obj>>,
}

impl Interpreter<'_> {
    /// Returns the template's own variables.
    pub(super) fn run_template(
        &mut self,
        template: &Rc<Template>,
        file: Name,
        outer: &Rc<Scope>,
        out: &mut String,
    ) -> Result<Rc<Scope>> {
        let page =
            Rc::new(Page { top: outer.child(), blocks: RefCell::default(), extends: RefCell::default() });
        self.closures.push(page.top.clone());
        let frame = Frame { scope: page.top.clone(), file, page, autoescapes: false };
        self.run_layer(template, &frame, out).map(|()| frame.scope)
    }

    fn run_layer(&mut self, template: &Template, frame: &Frame, out: &mut String) -> Result<()> {
        let page = &frame.page;
        page.blocks
            .borrow_mut()
            .extend(template.blocks.iter().map(|block| (block.clone(), frame.file.clone())));
        let mut kept = out.len();
        for statement in &template.body {
            self.run(std::slice::from_ref(statement), frame, out)?;
            // Once a template extends another, it writes only through its blocks.
            if page.extends.borrow().is_some() {
                out.truncate(kept);
            }
            kept = out.len();
        }
        let Some(parent) = page.extends.take() else { return Ok(()) };
        let (frame, session) = (Frame { file: parent.file.clone(), ..frame.clone() }, self.session);
        session.budget.nested(|| self.run_layer(&parent.template, &frame, out))
    }

    pub(super) fn extend(&mut self, path: &Expr, frame: &Frame) -> Result<()> {
        let parent = self.require(path, frame)?;
        if frame.page.extends.replace(Some(parent)).is_some() {
            bail!("extended multiple times");
        }
        Ok(())
    }

    pub(super) fn place_block(&mut self, block: &Block, frame: &Frame, out: &mut String) -> Result<()> {
        if frame.page.extends.borrow().is_some() {
            return Ok(());
        }
        let scope = if block.is_scoped { &frame.scope } else { &frame.page.top };
        self.run_block(&block.name, 0, &Frame { scope: scope.clone(), ..frame.clone() }, out)
    }

    pub(super) fn run_block(
        &mut self,
        name: &Name,
        level: usize,
        frame: &Frame,
        out: &mut String,
    ) -> Result<()> {
        let (block, file) = frame
            .page
            .block(name, level)
            .ok_or_else(|| fault!("there is no parent block called '{name}'."))?;
        if block.is_required && level == 0 {
            bail!("Required block '{name}' not found");
        }
        let (inner, session) = (Frame { file, ..frame.child() }, self.session);
        inner.scope.set(
            &"super".into(),
            Special::Block { frame: frame.clone(), name: name.clone(), level: level + 1 }.into(),
        );
        session.budget.nested(|| self.run(&block.body, &inner, out).map(drop))
    }

    pub(super) fn include(
        &mut self,
        path: &Expr,
        ignore_missing: bool,
        with_context: bool,
        frame: &Frame,
        out: &mut String,
    ) -> Result<()> {
        let (names, session) = (self.evaluate(path, frame)?, self.session);
        let result = match self.select(&names) {
            Ok(None) if ignore_missing => Ok(()),
            Ok(None) => Err(self.not_found(&names)),
            Ok(Some(loaded)) if with_context => session.budget.nested(|| {
                self.run_template(&loaded.template, loaded.file.clone(), &frame.scope, out).map(drop)
            }),
            Ok(Some(loaded)) => self.shared_module(&loaded).and_then(|module| module.print(out)),
            Err(error) => Err(error),
        };
        result.map_err(|error| error.via(&frame.file, path.line))
    }

    pub(super) fn import(
        &mut self,
        path: &Expr,
        with_context: bool,
        bind: &Bind,
        frame: &Frame,
    ) -> Result<()> {
        let via = |error: Error| error.via(&frame.file, path.line);
        let loaded = self.require(path, frame)?;
        let module = if with_context {
            self.module(&loaded, &frame.scope.snapshot())
        } else {
            self.shared_module(&loaded)
        };
        let module = module.map_err(via)?;
        match bind {
            Bind::Module(name) => frame.scope.set_private(name, module),
            Bind::Loaded(name, filter) => {
                let value = filter.call(self, &module, Args::default());
                frame.scope.set(name, value.map_err(|error| via(error.at(&loaded.file, 0)))?);
            }
            Bind::Names(names) => {
                for (name, alias) in names {
                    let value = self.own_attribute(&module, name).unwrap_or_else(|| {
                        let file = &loaded.file;
                        self.undefined(Cause::Other(format!(
                            "the template '{file}' does not export the requested name '{name}'"
                        )))
                    });
                    frame.scope.set_private(alias, value);
                }
            }
        }
        Ok(())
    }

    fn module(&mut self, loaded: &Loaded, outer: &Rc<Scope>) -> Result<Obj> {
        let (mut out, session) = (String::new(), self.session);
        let top = session
            .budget
            .nested(|| self.run_template(&loaded.template, loaded.file.clone(), outer, &mut out))?;
        Ok(Special::Module { text: out.into(), exports: top.exports() }.into())
    }

    fn shared_module(&mut self, loaded: &Loaded) -> Result<Obj> {
        if let Some(module) = &*loaded.module.borrow() {
            return Ok(module.clone());
        }
        let module = self.module(loaded, &self.globals.clone())?;
        loaded.module.replace(Some(module.clone()));
        Ok(module)
    }

    fn require(&mut self, path: &Expr, frame: &Frame) -> Result<Rc<Loaded>> {
        let name = self.evaluate(path, frame)?;
        self.select(&name)
            .map_err(|error| error.via(&frame.file, path.line))?
            .ok_or_else(|| self.not_found(&name))
    }

    /// The file that a string names, or the first of a list that exists.
    fn select(&mut self, names: &Obj) -> Result<Option<Rc<Loaded>>> {
        for name in if let Obj::Seq(seq) = names { seq.to_vec() } else { vec![names.clone()] } {
            if let Some(loaded) = self.load(name.expect_str()?)? {
                return Ok(Some(loaded));
            }
        }
        Ok(None)
    }

    fn load(&mut self, name: &str) -> Result<Option<Rc<Loaded>>> {
        if let Some(loaded) = self.loaded.get(name) {
            return Ok(Some(loaded.clone()));
        }
        let Some(path) = self.resolve(name) else { return Ok(None) };
        // Salt moves `tpldir` whether or not the file exists, and never moves it back.
        let folder = if is_relative(name) { self.current_folder() } else { folder_of(name).into() };
        self.globals = Scope::fixed(Some(self.context.clone()), location(name, &folder));
        let Some(text) = self.session.read(self.host, self.saltenv, &path)? else { return Ok(None) };
        let file = format!("salt://{path}");
        let template = self.session.parse(&text, &file, 1, &self.options)?;
        let loaded = Rc::new(Loaded { file: file.into(), template, module: RefCell::default() });
        self.loaded.insert(name.into(), loaded.clone());
        Ok(Some(loaded))
    }

    fn current_folder(&self) -> String {
        self.globals.get("tpldir").as_ref().and_then(Obj::as_str).unwrap_or(self.folder).to_owned()
    }

    /// `None` for a name that leaves the roots.
    fn resolve(&self, name: &str) -> Option<String> {
        let path = normalize(&if is_relative(name) {
            format!("./{}/{name}", self.current_folder())
        } else {
            name.into()
        });
        (!path.starts_with('/') && !is_relative(&path)).then_some(path)
    }

    fn not_found(&self, names: &Obj) -> Error {
        let name = names.text().unwrap_or_default();
        fault!("TemplateNotFound: {name}").hint(match self.resolve(&name) {
            _ if name.starts_with("salt://") => "leave out `salt://`".into(),
            None => "a template can load only files under the roots".into(),
            Some(path) if is_relative(&name) => {
                format!("that is salt://{path}: `./` starts from the file last loaded")
            }
            Some(_) => format!("paths start at the roots of the environment '{}'", self.saltenv),
        })
    }
}

fn is_relative(name: &str) -> bool {
    matches!(name.split('/').next(), Some("." | ".."))
}
