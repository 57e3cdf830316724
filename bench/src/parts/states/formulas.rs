//! A generated state tree with its pillar, and what applying it must leave on a minion.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::sandbox::Sandbox;

pub const STATES_EACH: usize = 20;
const SITES: [&str; 6] = ["admin", "api", "assets", "docs", "shop", "www"];
const FIRST_PORT: usize = 8000;

/// Each formula has its own copy, with its name for `FORMULA`, so that no two files have the same content.
const FILES: [(&str, &str); 5] = [
    ("init.sls", include_str!("formula/init.sls")),
    ("map.jinja", include_str!("formula/map.jinja")),
    ("service.conf.jinja", include_str!("formula/service.conf.jinja")),
    ("site.conf.jinja", include_str!("formula/site.conf.jinja")),
    ("logrotate.conf", LOGROTATE),
];
const LOGROTATE: &str = include_str!("formula/logrotate.conf");

pub struct Formulas {
    sandbox: Sandbox,
    names: Vec<String>,
}

impl Formulas {
    pub fn generate(count: usize) -> Result<Self> {
        let names = (1..=count).map(|number| format!("service{number}")).collect();
        let formulas = Self { sandbox: Sandbox::new()?, names };
        let (mut top, hosts) = ("base:\n  '*':\n".to_owned(), formulas.sandbox.dir("hosts"));
        let mut pillar =
            format!("root: {}/{{{{ grains['id'] }}}}\ndomain: example.com\nservices:\n", hosts.display());
        for name in &formulas.names {
            for (file, text) in FILES {
                formulas.write(&format!("states/{name}/{file}"), &text.replace("FORMULA", name))?;
            }
            top += &format!("    - {name}\n");
            pillar += &format!("  {name}:\n    workers: 8\n    sites:\n");
            for (port, site) in (FIRST_PORT..).zip(SITES) {
                let tls = port.is_multiple_of(2);
                pillar += &format!("      {site}: {{port: {port}, tls: {tls}, backends: [blue, green]}}\n");
            }
        }
        formulas.write("states/top.sls", &top)?;
        formulas.write("pillar/top.sls", "base:\n  '*':\n    - services\n")?;
        formulas.write("pillar/services.sls", &pillar)?;
        Ok(formulas)
    }

    pub fn states(&self) -> usize {
        self.names.len() * STATES_EACH
    }

    /// The settings of a master that serves them.
    pub fn roots(&self) -> Value {
        let base = |name| json!({"base": [self.sandbox.dir(name)]});
        json!({"file_roots": base("states"), "pillar_roots": base("pillar")})
    }

    /// Fails unless every file is right, and every command has run exactly once.
    pub fn check_host(&self, id: &str) -> Result<()> {
        for name in &self.names {
            let home = self.sandbox.dir("hosts").join(id).join(name);
            for (path, wanted) in expected_files(id, name) {
                let path = home.join(path);
                let found = fs_err::read_to_string(&path)?;
                ensure!(found == wanted, "{} holds {found:?}, not {wanted:?}", path.display());
            }
        }
        Ok(())
    }

    fn write(&self, path: &str, text: &str) -> Result<()> {
        let path = self.sandbox.dir(path);
        fs_err::create_dir_all(path.parent().expect("it lies in the sandbox"))?;
        Ok(fs_err::write(path, text)?)
    }
}

fn expected_files(id: &str, name: &str) -> Vec<(PathBuf, String)> {
    let includes = SITES.map(|site| format!("include sites-enabled/{site}.conf;\n")).concat();
    let mut files = vec![
        ("service.conf".into(), format!("# {name} on {id}\nworkers 8;\nlog_level WARN;\n{includes}# end\n")),
        ("logrotate.conf".into(), LOGROTATE.replace("FORMULA", name)),
        ("data/initialized".into(), "initialized\n".into()),
        ("data/reloaded".into(), "reloaded\n".into()),
    ];
    for (port, site) in (FIRST_PORT..).zip(SITES) {
        let (ssl, behind) = (if port.is_multiple_of(2) { " ssl" } else { "" }, port + 1000);
        let text = format!(
            "server {site}.{name}.example.com {{\n    listen {port}{ssl};\n    \
             backend blue:{behind} weight=1;\n    backend green:{behind} weight=2;\n}}\n"
        );
        files.push((format!("sites-enabled/{site}.conf").into(), text));
    }
    files
}
