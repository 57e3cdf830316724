//! States and pillar from real git repositories, and the other sources of `ext_pillar`.

mod like_salt;
mod outages;
mod runs;
mod sources;
mod transports;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::fleet::{Fleet, Node, Running, program};

/// A repository with a work tree, whose first branch is `master`.
struct Repository(PathBuf);

impl Repository {
    fn new(fleet: &Fleet, name: &str, files: &[(&str, &str)]) -> Self {
        let repository = Self(fleet.path(name));
        fs_err::create_dir(&repository.0).unwrap();
        repository.git("init -b master");
        repository.commit("", files);
        repository
    }

    fn url(&self) -> String {
        format!("file://{}", self.0.display())
    }

    #[track_caller]
    fn git(&self, line: &str) -> String {
        let mut command = program(Path::new("git"));
        command.args(["-c", "user.name=t", "-c", "user.email=t@example.com"]).current_dir(&self.0);
        Running::start(command.args(shlex::split(line).unwrap())).finish().succeeds().stdout.trim().to_owned()
    }

    fn commit(&self, options: &str, files: &[(&str, &str)]) {
        for (name, text) in files {
            let path = self.0.join(name);
            fs_err::create_dir_all(path.parent().unwrap()).unwrap();
            fs_err::write(path, text).unwrap();
        }
        self.git("add -A");
        self.git(&format!("commit -m change {options}"));
    }
}

/// Serves these remotes after its roots, and fetches only when it starts or is told to.
fn with_gitfs(node: Node, remotes: Value) -> Node {
    let node = node.with("fileserver_backend", json!(["roots", "gitfs"])).with("gitfs_remotes", remotes);
    node.with("gitfs_update_interval", 3600).with("git_pillar_update_interval", 3600)
}

/// It is never started.
fn masterless(fleet: &Fleet, id: &str) -> Node {
    fleet.minion(id, "top").with("file_client", "local")
}
