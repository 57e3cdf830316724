//! Coming from Salt: the report on its config, the topology that is written from it, and the guide.

mod guide;
mod topology;
mod verdicts;

use std::path::Path;

use tempfile::TempDir;

use crate::fleet::{Ran, Running, binary, program};

/// A config folder of files as an operator wrote them. `ROOT` in a file stands for the folder.
struct Folder(TempDir);

impl Folder {
    fn of(files: &[(&str, &str)]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        for (name, text) in files {
            let path = folder.path().join(name);
            fs_err::create_dir_all(path.parent().unwrap()).unwrap();
            fs_err::write(path, text.replace("ROOT", &folder.to_string())).unwrap();
        }
        folder
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    #[track_caller]
    fn check(&self, arguments: &str) -> Ran {
        let mut command = program(&binary());
        Running::start(command.args(["check", "-c"]).arg(self.path()).args(arguments.split_whitespace()))
            .finish()
    }
}

impl std::fmt::Display for Folder {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.path().display().fmt(formatter)
    }
}
