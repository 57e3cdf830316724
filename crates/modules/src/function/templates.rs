//! What a job's templates see: pillar, options, files and functions.

use std::cell::OnceCell;
use std::net::{IpAddr, TcpStream, ToSocketAddrs};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use brine_files::Files;
use brine_proto::files::PillarRequest;
use brine_render::{Rendered, Session, Source};
use brine_value::{Map, Value, map};

use super::Context;
use super::options::default_options;
use crate::error::{Error, Result};
use crate::extensions::Kind;
use crate::process::Tool;

/// Each render may use much of the stack, and a template can start another through a function.
const MAX_NESTED_RENDERS: usize = 8;
const MAX_TEMPLATE_BYTES: u64 = 64 << 20;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// Salt loads these modules only beside their programs, so trees test for a function to learn whether to install one.
const PROGRAMS: [(&str, &str); 6] = [
    ("dig", "dig"),
    ("git", "git"),
    ("iptables", "iptables"),
    ("mysql", "mysql"),
    ("npm", "npm"),
    ("postgres", "psql"),
];

/// What is made once for a job, when first needed.
#[derive(Clone, Default)]
pub struct Templates {
    /// Where imports come from, if not from the file roots.
    pub roots: Option<Arc<dyn Files>>,
    saltenv: Option<String>,
    pillarenv: Option<String>,
    overrides: Map,
    pillar: OnceCell<std::result::Result<Arc<Map>, String>>,
    options: OnceCell<Arc<Map>>,
    /// With the `is_test` that it was made for.
    session: Option<(bool, Rc<Session>)>,
    open_renders: usize,
}

impl Context<'_> {
    /// A render that failed leaves `_errors` in it.
    pub fn pillar(&self) -> Result<Arc<Map>> {
        let Templates { saltenv, pillarenv, overrides, pillar, .. } = &self.templates;
        let fetch = || self.fetch_pillar(saltenv.clone(), pillarenv.clone(), overrides.clone());
        pillar
            .get_or_init(|| fetch().map(Arc::new).map_err(Error::into_text))
            .clone()
            .map_err(Error::Execution)
    }

    /// Asks for a pillar other than the job's own. The config fills in an environment that is not given.
    pub fn fetch_pillar(
        &self,
        saltenv: Option<String>,
        pillarenv: Option<String>,
        overrides: Map,
    ) -> Result<Map> {
        let (saltenv, pillarenv) = self.environments(saltenv, pillarenv);
        let request =
            PillarRequest { grains: Map::clone(&self.host.grains()), saltenv, pillarenv, overrides };
        self.sources()?.pillar(&request).map_err(Error::Execution)
    }

    /// Chooses the pillar for the rest of the job.
    pub fn set_pillar_options(&mut self, saltenv: Option<String>, pillarenv: Option<String>, overrides: Map) {
        let old = &mut self.templates;
        if (&saltenv, &pillarenv, &overrides) != (&old.saltenv, &old.pillarenv, &old.overrides) {
            (old.saltenv, old.pillarenv, old.overrides) = (saltenv, pillarenv, overrides);
            self.forget_pillar();
        }
    }

    /// For work that is no minion's.
    pub fn do_without_pillar(&mut self) {
        self.templates.pillar = OnceCell::from(Ok(Arc::default()));
    }

    /// From here on the job sees fresh pillar and grains.
    pub fn forget_pillar(&mut self) {
        let templates = &mut self.templates;
        (templates.pillar, templates.options, templates.session) = Default::default();
    }

    /// From here on each import is rendered again.
    pub fn forget_imports(&mut self) {
        self.templates.session = None;
    }

    /// Salt's `opts`.
    pub fn opts(&self) -> Map {
        let mut opts = Map::clone(&self.options());
        opts.set("test", self.is_test || self.settings.flag("test"));
        opts
    }

    /// [`Self::opts`] without a copy, and with `test` as the config has it.
    pub fn options(&self) -> Arc<Map> {
        self.templates.options.get_or_init(|| Arc::new(self.gather_options())).clone()
    }

    /// Runs Jinja alone.
    pub fn render_text(&mut self, source: Source) -> Result<String> {
        self.render(|session, host| session.render_text(host, source))
    }

    /// Runs the renderers of the shebang line, or else those of the option `renderer`.
    pub fn render_data(&mut self, mut source: Source) -> Result<Rendered> {
        if source.sls.is_some() && source.context.get_str("tplpath").is_none() {
            source.context.set("tplpath", &*self.full_path(source.saltenv, source.path).to_string_lossy());
        }
        let pipeline = self.options().get_str("renderer").map(Value::to_string).unwrap_or_default();
        self.render_through(source, &pipeline)
    }

    pub fn render_through(&mut self, source: Source, default_pipeline: &str) -> Result<Rendered> {
        self.render(|session, host| session.render_data(host, source, default_pipeline))
    }

    /// Renders an argument if `engine`, the caller's `template=`, asks for that.
    pub fn render_argument(&mut self, text: &str, engine: Option<&str>, saltenv: &str) -> Result<String> {
        match engine {
            None | Some("" | "False") => Ok(text.to_owned()),
            Some("jinja") => {
                self.sound_pillar()?;
                self.render_text(Source {
                    saltenv,
                    path: "",
                    sls: None,
                    bytes: text.as_bytes(),
                    context: Map::new(),
                })
            }
            Some(other) => Err(Error::Execution(format!(
                "Attempted to render file paths with unavailable engine {other}"
            ))),
        }
    }

    /// A file among those that templates import.
    pub fn read_template(&self, saltenv: &str, path: &str) -> Result<Option<Vec<u8>>> {
        let found = match &self.templates.roots {
            Some(roots) => roots.fetch(saltenv, path),
            None => self.sources()?.fetch(saltenv, path),
        };
        let Some(file) = found.map_err(Error::Execution)? else { return Ok(None) };
        if fs_err::metadata(&file)?.len() > MAX_TEMPLATE_BYTES {
            return Err(Error::Execution(format!(
                "salt://{path} is over {MAX_TEMPLATE_BYTES} bytes, too large to render"
            )));
        }
        Ok(Some(fs_err::read(file)?))
    }

    fn render<T>(
        &mut self,
        render: impl FnOnce(&Session, &mut Self) -> std::result::Result<T, brine_render::Error>,
    ) -> Result<T> {
        if self.templates.open_renders >= MAX_NESTED_RENDERS {
            return Err(Error::Execution(format!(
                "templates render each other over {MAX_NESTED_RENDERS} deep"
            )));
        }
        let session = match &self.templates.session {
            Some((was_test, session)) if *was_test == self.is_test => session.clone(),
            _ => Rc::new(Session::new(self.host.grains(), self.pillar()?, self.opts().into())),
        };
        self.templates.session = Some((self.is_test, session.clone()));
        self.templates.open_renders += 1;
        let rendered = render(&session, self);
        self.templates.open_renders -= 1;
        rendered.map_err(|error| Error::Execution(error.to_string()))
    }

    fn environments(
        &self,
        saltenv: Option<String>,
        pillarenv: Option<String>,
    ) -> (Option<String>, Option<String>) {
        let saltenv = saltenv.or_else(|| self.settings.text("saltenv"));
        let implied = || saltenv.clone().filter(|_| self.settings.flag("pillarenv_from_saltenv"));
        let pillarenv = pillarenv.or_else(implied).or_else(|| self.settings.text("pillarenv"));
        (saltenv, pillarenv)
    }

    /// Whether this is the master, rendering a minion's pillar.
    fn is_at_master(&self) -> bool {
        self.templates.roots.is_some()
            && !self.settings.is_call
            && self.settings.text("file_client").as_deref() != Some("local")
    }

    /// Salt's `tplpath`: a pillar file itself, or where a stock minion would cache an SLS.
    fn full_path(&self, saltenv: &str, path: &str) -> PathBuf {
        let own = self.templates.roots.as_ref().and_then(|roots| roots.fetch(saltenv, path).ok()?);
        own.unwrap_or_else(|| self.settings.cache_dir.join("files").join(saltenv).join(path))
    }

    fn gather_options(&self) -> Map {
        let settings = &self.settings;
        let mut options = default_options(settings, self.is_at_master());
        options.extend(settings.options.clone());
        // A master that is out of reach fails the job where it asks for pillar or files.
        options.extend(
            self.sources().ok().and_then(|sources| sources.master_options().ok()).unwrap_or_default(),
        );
        let (saltenv, pillarenv) =
            self.environments(self.templates.saltenv.clone(), self.templates.pillarenv.clone());
        options.extend(map! {
            "id" => settings.id.as_str(),
            "__cli" => if settings.is_call { "salt-call" } else { "salt-minion" },
            "config_dir" => &*settings.config_dir.to_string_lossy(),
            "root_dir" => &*settings.root_dir.to_string_lossy(),
            "cachedir" => &*settings.cache_dir.to_string_lossy(),
            "saltenv" => saltenv,
            "pillarenv" => pillarenv,
        });
        options
    }
}

impl brine_render::Host for Context<'_> {
    fn read(&mut self, saltenv: &str, path: &str) -> std::result::Result<Option<Vec<u8>>, String> {
        self.read_template(saltenv, path).map_err(Error::into_text)
    }

    /// Also where its module has failed to load, so that the call says why.
    fn has_function(&self, name: &str) -> bool {
        self.function(name).is_some() || !matches!(self.extension(Kind::Modules, name), Err(None))
    }

    fn can_run(&self, name: &str) -> bool {
        let module = name.split('.').next().unwrap_or_default();
        let program = PROGRAMS.iter().find(|(owner, _)| *owner == module).map(|(_, program)| program);
        let is_native = self.functions().any(|function| function.name == name || function.module() == name);
        (is_native && program.is_none_or(|program| Tool::find(program).is_ok()))
            || self.can_run_extension(name)
    }

    fn run_python(&mut self, source: &Source, text: &str) -> std::result::Result<Value, String> {
        Context::run_python(self, source, text).map_err(Error::into_text)
    }

    fn call(&mut self, name: &str, args: Vec<Value>, kwargs: Map) -> std::result::Result<Value, String> {
        Context::call(self, name, &args, &kwargs).map_err(Error::into_text)
    }

    fn decrypt(&mut self, armored: &str) -> std::result::Result<Vec<u8>, String> {
        crate::gpg::decrypt(self, armored).map_err(Error::into_text)
    }

    fn choose_address(
        &mut self,
        name: &str,
        port: u16,
        ipv6: Option<bool>,
    ) -> std::result::Result<IpAddr, String> {
        let mut addresses = Vec::from_iter((name, port).to_socket_addrs().into_iter().flatten());
        // Where IPv6 is asked for and there is none, IPv4 will do.
        let ipv6 = ipv6.map(|wanted| wanted && addresses.iter().any(|address| address.is_ipv6()));
        addresses.retain(|address| ipv6.is_none_or(|ipv6| address.is_ipv6() == ipv6));
        let open =
            addresses.iter().find(|address| TcpStream::connect_timeout(address, CONNECT_TIMEOUT).is_ok());
        let chosen = open.or(addresses.first()).map(|address| address.ip());
        chosen.ok_or_else(|| format!("DNS lookup or connection check of '{name}' failed."))
    }
}
