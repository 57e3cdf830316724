//! A tree of 20 states with a pillar for each minion, and what applying it must give.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tempfile::TempDir;

use crate::load;

pub const STATES: usize = 20;

const FILES: [(&str, &str); 10] = [
    ("salt/top.sls", include_str!("states/top.sls")),
    ("salt/service.sls", include_str!("states/service.sls")),
    ("salt/sites.sls", include_str!("states/sites.sls")),
    ("salt/files/service.conf.jinja", include_str!("states/service.conf.jinja")),
    ("salt/files/site.conf.jinja", include_str!("../states/formula/site.conf.jinja")),
    ("salt/files/logrotate.conf", include_str!("../states/formula/logrotate.conf")),
    ("pillar/top.sls", include_str!("pillar/top.sls")),
    ("pillar/common.sls", include_str!("pillar/common.sls")),
    ("pillar/frontend.sls", include_str!("pillar/frontend.sls")),
    ("pillar/limits.sls", include_str!("pillar/limits.sls")),
];
const HOST_PILLAR: &str = include_str!("pillar/host.sls");

pub struct StateTree {
    /// Holds the roots `salt` and `pillar`.
    srv: PathBuf,
    /// Has a folder for each minion, in place of its own disk.
    hosts: TempDir,
    release: usize,
}

/// The grain that the pillar is templated from, beside the id.
pub fn serial_number(id: &str, index: usize) -> String {
    load::host_grains(id, index).get_str("serialnumber").map(ToString::to_string).unwrap_or_default()
}

impl StateTree {
    pub fn write(srv: &Path) -> Result<Self> {
        fs_err::create_dir_all(srv.join("salt/files"))?;
        fs_err::create_dir_all(srv.join("pillar"))?;
        let hosts = tempfile::Builder::new().prefix("brine-bench-").tempdir_in("/dev/shm")?;
        let mut tree = Self { srv: srv.to_owned(), hosts, release: 0 };
        tree.release_anew()?;
        for (path, text) in FILES {
            fs_err::write(srv.join(path), text.replace("FORMULA", "service"))?;
        }
        Ok(tree)
    }

    /// Changes every minion's token, so that no pillar from an earlier job can pass for a fresh one.
    pub fn release_anew(&mut self) -> Result<()> {
        self.release += 1;
        let text = HOST_PILLAR.replace("RELEASE", &self.release.to_string());
        let text = text.replace("HOSTS", &self.hosts.path().to_string_lossy());
        Ok(fs_err::write(self.srv.join("pillar/host.sls"), text)?)
    }

    /// Fails unless every state succeeded, and the return and the minion's file show its own, current token.
    pub fn check(&self, id: &str, index: usize, results: &Value) -> Result<()> {
        let token = format!("{id}/{}/{}", serial_number(id, index), self.release);
        check_results(results, &token)?;
        let config = fs_err::read_to_string(self.hosts.path().join(id).join("service.conf"))?;
        ensure!(config.starts_with(&format!("token {token};\n")), "its service.conf holds {config:?}");
        Ok(())
    }
}

fn check_results(results: &Value, token: &str) -> Result<()> {
    let states = results.as_object().with_context(|| format!("no state ran: {results}"))?;
    for (name, state) in states {
        ensure!(state["result"] == true, "{name} failed: {state}");
    }
    ensure!(states.len() == STATES, "{} of {STATES} states ran", states.len());
    let shown =
        states.values().find(|state| state["__id__"] == "token").map_or(&Value::Null, |it| &it["comment"]);
    ensure!(shown == token, "its token is {shown}, not {token:?}");
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_run_counts_only_if_it_is_whole_and_has_the_minions_own_token() {
        let counts = |states: usize, result: bool, shown: &str| {
            let mut results: Value =
                (1..states).map(|it| (it.to_string(), json!({"result": result}))).collect();
            results["last"] = json!({"__id__": "token", "result": true, "comment": shown});
            check_results(&results, "own").is_ok()
        };
        assert!(counts(STATES, true, "own"));
        assert!(
            !counts(STATES, true, "other")
                && !counts(STATES, false, "own")
                && !counts(STATES - 1, true, "own")
        );
        assert!(check_results(&json!(["Rendering failed"]), "own").is_err());
    }
}
