//! A host with the files, grains and pillar of `fixture.yaml`.

use brine_render::{Error, Host, Session, Source};
use brine_value::{Map, Value, yaml};

pub struct Fixture {
    pub files: Map,
    pub reads: Vec<String>,
}

fn section(name: &str) -> Map {
    let fixture = yaml::load(include_str!("../fixture.yaml")).unwrap();
    fixture.as_map().unwrap().get_str(name).unwrap().as_map().unwrap().clone()
}

pub fn session(opts: &Map) -> Session {
    Session::new(section("grains").into(), section("pillar").into(), opts.clone().into())
}

pub fn sls(bytes: &[u8]) -> Source<'_> {
    Source {
        saltenv: "base",
        path: "web/conf/site.sls",
        sls: Some("web.conf.site"),
        bytes,
        context: Map::new(),
    }
}

/// Runs on the stack that the crate asks for, which is more than a test's own.
pub fn on_full_stack(run: impl FnOnce() + Send + 'static) {
    std::thread::Builder::new().stack_size(8 << 20).spawn(run).unwrap().join().unwrap();
}

impl Fixture {
    pub fn new() -> Self {
        Self { files: section("files"), reads: vec![] }
    }

    pub fn render(&mut self, session: &Session, template: &str) -> Result<String, Error> {
        session.render_text(self, sls(template.as_bytes()))
    }
}

impl Host for Fixture {
    fn read(&mut self, _: &str, path: &str) -> Result<Option<Vec<u8>>, String> {
        self.reads.push(path.into());
        if path == "unreachable.jinja" {
            return Err("the master is away".into());
        }
        Ok(self.files.get_str(path).map(|text| text.to_string().into_bytes()))
    }

    fn has_function(&self, name: &str) -> bool {
        name == "test.echo"
    }

    fn can_run(&self, name: &str) -> bool {
        name == "test" || self.has_function(name)
    }

    fn call(&mut self, name: &str, args: Vec<Value>, kwargs: Map) -> Result<Value, String> {
        args.first().or(kwargs.get_str("text")).cloned().ok_or_else(|| format!("{name} needs text"))
    }

    fn decrypt(&mut self, armored: &str) -> Result<Vec<u8>, String> {
        let secret = armored.lines().nth(1).and_then(|line| line.strip_prefix("sealed:"));
        Ok(format!("{}\n", secret.ok_or("no secret key")?).into_bytes())
    }
}
