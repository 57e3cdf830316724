//! Data directories, made by `initdb` or by Debian's `pg_createcluster`.

use std::io::Write;
use std::path::Path;

use brine_value::{Map, Value, map};

use super::server::{OWNER, Program};
use crate::databases::Given;
use crate::databases::outcome::{Change, or_empty};
use crate::error::{Error, Result};
use crate::function::{Context, Plan, Word, argument_group, functions, states};
use crate::process::{Account, Tool};

argument_group!(
    pub struct Initdb {
        #[default_to("password")]
        auth: String,
        user: Given,
        password: Given,
        #[default_to("UTF8")]
        encoding: String,
        locale: Given,
        waldir: Given,
        #[default_to(false)]
        checksums: bool,
        runas: Given,
    }
);

argument_group!(
    pub struct Cluster {
        port: Given,
        locale: Given,
        encoding: Given,
        datadir: Given,
        allow_group_access: Option<bool>,
        data_checksums: Option<bool>,
        wal_segsize: Given,
    }
);

functions!(
    /// Says whether a folder is a server's data directory.
    ///
    /// CLI Example: `salt '*' postgres.datadir_exists /var/lib/pgsql/data`
    #[function("postgres.datadir_exists", Reads)]
    fn datadir_exists(_: &mut Context, name: String) -> Result<bool> {
        Ok(is_datadir(&name))
    }

    /// Makes a data directory with initdb. `user` and `password` are those of its superuser.
    ///
    /// CLI Example: `salt '*' postgres.datadir_init /var/lib/pgsql/data auth=peer`
    #[function("postgres.datadir_init", Changes)]
    fn datadir_init(cx: &mut Context, name: String, initdb: Initdb) -> Result<bool> {
        let program = initdb.program(cx)?;
        or_empty(cx, |cx| Ok(!is_datadir(&name) && initdb.run(cx, &program, &name).map(|()| true)?))
    }

    /// Lists Debian's clusters as VERSION/NAME, or with verbose=True describes them.
    ///
    /// CLI Example: `salt '*' postgres.cluster_list verbose=True`
    #[function("postgres.cluster_list", Reads)]
    fn cluster_list(cx: &mut Context, #[default_to(false)] verbose: bool) -> Result<Value> {
        let clusters = list(cx)?;
        Ok(if verbose { clusters.into() } else { clusters.keys().cloned().collect() })
    }

    /// Says whether a cluster exists.
    ///
    /// CLI Example: `salt '*' postgres.cluster_exists 15 main`
    #[function("postgres.cluster_exists", Reads)]
    fn cluster_exists(cx: &mut Context, version: Word, #[default_to("main")] name: Word) -> Result<bool> {
        Ok(list(cx)?.get_str(&label(&version, &name)).is_some())
    }

    /// Creates a cluster with pg_createcluster.
    ///
    /// CLI Example: `salt '*' postgres.cluster_create 15 reports port=5433`
    #[function("postgres.cluster_create", Changes)]
    fn cluster_create(
        cx: &mut Context,
        version: Word,
        #[default_to("main")] name: Word,
        cluster: Cluster,
    ) -> Result<Value> {
        let tool = cluster.creation(&version, &name)?;
        let stdout = or_empty(cx, |cx| tool.run(cx)?.checked().map(Some))?;
        Ok(stdout.map_or(false.into(), |stdout| {
            map! { "retcode" => 0, "stdout" => stdout, "stderr" => "" }.into()
        }))
    }

    /// Deletes a cluster and its data. With stop=True it may be running.
    ///
    /// CLI Example: `salt '*' postgres.cluster_remove 15 reports stop=True`
    #[function("postgres.cluster_remove", Changes)]
    fn cluster_remove(
        cx: &mut Context,
        version: Word,
        #[default_to("main")] name: Word,
        #[default_to(false)] stop: bool,
    ) -> Result<Map> {
        let stdout = remove(cx, &version, &name, stop)?;
        let changes = format!("Successfully removed cluster {}", label(&version, &name));
        Ok(map! { "retcode" => 0, "stdout" => stdout, "stderr" => "", "changes" => changes })
    }
);

states!(
    /// Makes a data directory with initdb. `user` and `password` are those of its superuser.
    #[state("postgres_initdb.present")]
    fn initdb_present(cx: &mut Context, name: String, initdb: Initdb) -> Result<Plan> {
        if is_datadir(&name) {
            return Ok(Plan::unchanged(format!("Postgres data directory {name} is already present")));
        }
        let program = initdb.program(cx);
        let change = Change {
            predicted: format!("Postgres data directory {name} is set to be initialized"),
            done: format!("Postgres data directory {name} has been initialized"),
            failed: format!("Postgres data directory {name} initialization failed"),
            changes: map! { name.as_str() => "Present" },
        };
        Ok(change.by(move |cx| initdb.run(cx, &program?, &name)))
    }

    /// Creates one of Debian's clusters. It fails if the cluster has another port or data directory.
    #[state("postgres_cluster.present")]
    fn cluster_present(cx: &mut Context, version: Word, name: Word, cluster: Cluster) -> Result<Plan> {
        let label = label(&version, &name);
        if let Some(Value::Map(found)) = list(cx)?.get_str(&label) {
            let fits = |wanted: &Given, key| {
                wanted.0.is_none() || wanted.0 == found.get_str(key).map(Value::to_string)
            };
            return Ok(if fits(&cluster.port, "port") && fits(&cluster.datadir, "datadir") {
                Plan::unchanged(format!("Cluster {label} is already present"))
            } else {
                Plan::failed(format!(
                    "Cluster {label} has wrong parameters which couldn't be changed on fly."
                ))
            });
        }
        let change = Change {
            predicted: format!("Cluster {label} is set to be created"),
            done: format!("The cluster {label} has been created"),
            failed: format!("Failed to create cluster {label}"),
            changes: map! { label => "Present" },
        };
        Ok(change.by(move |cx| cluster.creation(&version, &name)?.run(cx)?.checked().map(drop)))
    }

    /// Stops one of Debian's clusters, and deletes it with its data.
    #[state("postgres_cluster.absent")]
    fn cluster_absent(cx: &mut Context, version: Word, name: Word) -> Result<Plan> {
        let label = label(&version, &name);
        if list(cx)?.get_str(&label).is_none() {
            return Ok(Plan::unchanged(format!("Cluster {label} is not present, so it cannot be removed")));
        }
        let change = Change {
            predicted: format!("Cluster {label} is set to be removed"),
            done: format!("Cluster {label} has been removed"),
            failed: format!("Cluster {label} failed to be removed"),
            changes: map! { &*name => "Absent" },
        };
        Ok(change.by(move |cx| remove(cx, &version, &name, true).map(drop)))
    }
);

impl Initdb {
    fn account(&self) -> &str {
        self.runas.get().unwrap_or(OWNER)
    }

    fn program(&self, cx: &mut Context) -> Result<Program> {
        Program::find(cx, "initdb", Some(self.account().into()))
    }

    fn run(&self, cx: &Context, program: &Program, folder: &str) -> Result<()> {
        let mut password_file = tempfile::NamedTempFile::new()?;
        password_file.write_all(self.password.get().unwrap_or_default().as_bytes())?;
        let owner = Account::look_up(Some(self.account()), None)?.credentials.uid;
        std::os::unix::fs::fchown(&password_file, owner.map(|uid| uid.as_raw()), None)?;
        let options = long_options([
            ("pgdata", Some(folder)),
            ("username", self.user.get().or(Some(self.account()))),
            ("auth", Some(&self.auth)),
            ("encoding", Some(&self.encoding)),
            ("locale", self.locale.get()),
            ("waldir", self.waldir.get()),
            ("pwfile", self.password.get().and(password_file.path().to_str())),
        ]);
        program
            .tool()?
            .args(options)
            .args(self.checksums.then_some("--data-checksums"))
            .run(cx)?
            .checked()
            .map(drop)
    }
}

impl Cluster {
    /// The cluster takes its locale from the minion's, unless one is given.
    fn creation(&self, version: &str, name: &str) -> Result<Tool> {
        let options = long_options([
            ("port", self.port.get()),
            ("locale", self.locale.get()),
            ("encoding", self.encoding.get()),
            ("datadir", self.datadir.get()),
        ]);
        Ok(Tool::find("pg_createcluster")?
            .with_clean_env()
            .args(options)
            .args([version, name, "--"])
            .args(self.allow_group_access.filter(|it| *it).and(Some("--allow-group-access")))
            .args(self.data_checksums.filter(|it| *it).and(Some("--data-checksums")))
            .args(long_options([("wal-segsize", self.wal_segsize.get())])))
    }
}

fn long_options<const N: usize>(options: [(&str, Option<&str>); N]) -> Vec<String> {
    options.into_iter().filter_map(|(name, value)| Some(format!("--{name}={}", value?))).collect()
}

fn is_datadir(folder: &str) -> bool {
    ["PG_VERSION", "postgresql.conf"].iter().all(|file| Path::new(folder).join(file).is_file())
}

fn label(version: &str, name: &str) -> String {
    format!("{version}/{name}")
}

fn list(cx: &Context) -> Result<Map> {
    let listing = Tool::find("pg_lsclusters")?.args(["--no-header"]).run(cx)?.checked()?;
    let describe = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [version, name, port, status, user, datadir, ref log @ ..] => {
            let port = port.parse::<u64>().ok();
            let log = log.join(" ");
            let details = map! { "port" => port, "status" => status, "user" => user, "datadir" => datadir, "log" => log };
            Ok((label(version, name), details))
        }
        _ => Err(Error::Execution(format!("pg_lsclusters printed a line that cannot be read: {line}"))),
    };
    listing.lines().map(describe).collect()
}

fn remove(cx: &Context, version: &str, name: &str, stop: bool) -> Result<String> {
    Tool::find("pg_dropcluster")?.args(stop.then_some("--stop")).args([version, name]).run(cx)?.checked()
}
