//! `brine cloud`: hosts at a cloud provider.

mod master;

use std::collections::HashSet;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use brine_cloud::{Action, Catalogue, Cloud, Detail, Host, MapFile};
use brine_topology::Config;
use brine_value::Map;

use self::master::LocalMaster;
use crate::key::decide::confirm;
use crate::options::{self, ConfigArgs, SaltFlag};
use crate::printer::{OutputArgs, Printer};
use crate::program::{Program, Verb};
use crate::usage;

/// Create, query and destroy hosts at AWS EC2, as salt-cloud does
#[derive(clap::Parser, Debug)]
pub struct Args {
    /// The hosts; one that exists may also be named by its instance id
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Create the named hosts from this profile; with -d or -a, look for them where it says
    #[arg(short, long, conflicts_with = "map")]
    profile: Option<String>,
    /// Create the hosts of this map file; with -d, -a or a query, act on them
    #[arg(short, long, value_name = "FILE")]
    map: Option<String>,
    /// Work on several hosts at a time
    #[arg(short = 'P', long)]
    parallel: bool,
    /// Do not ask
    #[arg(short = 'y', long)]
    assume_yes: bool,
    /// Use this region, whatever the files say
    #[arg(short = 'L', long, value_name = "REGION")]
    location: Option<String>,
    /// Create hosts that do not join
    #[arg(long)]
    no_deploy: bool,
    /// Read this file instead of cloud.profiles
    #[arg(long = "profiles", value_name = "FILE")]
    profiles_config: Option<PathBuf>,
    /// Read this file instead of cloud.providers
    #[arg(long = "providers", value_name = "FILE")]
    providers_config: Option<PathBuf>,
    #[command(flatten)]
    task: TaskArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    config: ConfigArgs,
}

#[derive(clap::Args, Debug)]
#[group(multiple = false)]
#[command(next_help_heading = "Instead of creating")]
struct TaskArgs {
    /// Destroy the hosts, and delete their keys
    #[arg(short, long)]
    destroy: bool,
    /// start, stop, reboot, show_instance, enable_term_protect or disable_term_protect
    #[arg(short, long)]
    action: Option<Action>,
    /// List the hosts
    #[arg(short = 'Q', long)]
    query: bool,
    /// The same, with all that the provider says of them
    #[arg(short = 'F', long)]
    full_query: bool,
    /// The same, with the fields in `query.selection`
    #[arg(short = 'S', long)]
    select_query: bool,
    /// List the providers
    #[arg(long)]
    list_providers: bool,
    /// List the profiles of a provider, or of all
    #[arg(long, value_name = "PROVIDER", num_args = 0..=1, default_missing_value = "all")]
    list_profiles: Option<String>,
    /// List the images of a provider, or of all
    #[arg(long, value_name = "PROVIDER")]
    list_images: Option<String>,
    /// List the sizes of a provider, or of all
    #[arg(long, value_name = "PROVIDER")]
    list_sizes: Option<String>,
    /// List the regions of a provider, or of all
    #[arg(long, value_name = "PROVIDER")]
    list_locations: Option<String>,
}

impl Verb for Args {
    const SECTIONS: &[&str] = &["salt-cloud"];
    const SALT_FLAGS: &[&[SaltFlag]] = &[
        options::OUTPUT,
        &[
            // These serve only deployment over SSH.
            SaltFlag::switch(&["keep-tmp"]).short('k'),
            SaltFlag::switch(&["show-deploy-args"]),
            SaltFlag::value(&["script-args"]),
            SaltFlag::value(&["bootstrap"]).short('b').needs("deployment over SSH"),
            SaltFlag::switch(&["update-bootstrap"]).short('u').needs("deployment over SSH"),
            SaltFlag::value(&["function"]).short('f').needs("providers' functions"),
            SaltFlag::switch(&["hard"]).short('H').needs("destroying the hosts that a map leaves out"),
            SaltFlag::value(&["set-password"]).needs("a keyring"),
        ],
    ];

    fn run(mut self, _: Program) -> Result<ExitCode> {
        let mut seen = HashSet::new();
        self.names.retain(|name| seen.insert(name.clone()));
        let config = self.config.load()?;
        let files = brine_cloud::Config::load(&config.dir, self.forced()?)?;
        let (mut printer, master) = (Printer::new(&self.output, &config)?, LocalMaster::new(&config));
        let state_dir = config.cache_dir.join("cloud");
        let cloud = Cloud { config: &files, master: &master, state_dir, is_parallel: self.parallel };
        if let Some(report) = self.carry_out(&cloud, &config, &mut printer)? {
            printer.value(&report.into());
        }
        printer.flush()?;
        Ok(if master.has_failed() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}

impl Args {
    /// The settings that options stand for.
    fn forced(&self) -> Result<Map> {
        let mut forced = Map::new();
        forced.extend(self.location.clone().map(|region| ("location".into(), region.into())));
        forced.extend(self.no_deploy.then(|| ("deploy".into(), false.into())));
        for (key, file) in
            [("profiles_config", &self.profiles_config), ("providers_config", &self.providers_config)]
        {
            if let Some(file) = file {
                forced.set(key, fs_err::canonicalize(file)?.to_string_lossy().into_owned());
            }
        }
        Ok(forced)
    }

    fn carry_out(&self, cloud: &Cloud, config: &Config, printer: &mut Printer) -> Result<Option<Map>> {
        let task = &self.task;
        if task.list_providers {
            return cloud.config.list_providers().map(Some);
        } else if let Some(lookup) = &task.list_profiles {
            return cloud.config.list_profiles(lookup, cloud.master).map(Some);
        }
        let catalogues = [
            (&task.list_images, Catalogue::Images),
            (&task.list_sizes, Catalogue::Sizes),
            (&task.list_locations, Catalogue::Locations),
        ];
        if let Some((Some(lookup), kind)) = catalogues.into_iter().find(|(lookup, _)| lookup.is_some()) {
            return cloud.catalogue(lookup, kind).map(Some);
        }
        let hosts = self.hosts(cloud, config)?;
        let queries = [
            (task.query, Detail::Brief),
            (task.full_query, Detail::Full),
            (task.select_query, Detail::Selected),
        ];
        if let Some((_, detail)) = queries.into_iter().find(|(is_chosen, _)| *is_chosen) {
            return cloud.query(detail, self.map.is_some().then_some(&hosts)).map(Some);
        }
        match task.action.or(task.destroy.then_some(Action::Destroy)) {
            Some(action) if self.map.is_some() || !self.names.is_empty() => {
                self.act(cloud, action, &hosts, printer)
            }
            None if self.map.is_some() || !hosts.is_empty() => self.create(cloud, hosts, printer),
            _ => Err(usage("nothing was done\nhint: name hosts with -p, -d or -a, or give -m or -Q")),
        }
    }

    /// Those that the profile or the map describes.
    fn hosts(&self, cloud: &Cloud, config: &Config) -> Result<Vec<Host>> {
        if let Some(profile) = &self.profile {
            return self.names.iter().map(|name| cloud.config.host(profile, name, Map::new())).collect();
        }
        let Some(file) = &self.map else { return Ok(Vec::new()) };
        if self.task.destroy && !self.names.is_empty() {
            return Err(usage("-d takes either a map or names, not both"));
        }
        let grains = brine_modules::detect_grains(&config.id, &config.minion_options);
        let MapFile { mut hosts, errors } =
            MapFile::read(cloud.config, file, &config.master_options, grains)?;
        errors.iter().for_each(|error| cloud.master.fail(&format!("the map {file}: {error}")));
        if let Some(name) = self.names.iter().find(|name| !hosts.iter().any(|host| host.name == **name)) {
            return Err(usage(format!("{name} is not in the map {file}")));
        }
        hosts.retain(|host| self.names.is_empty() || self.names.contains(&host.name));
        ensure!(!hosts.is_empty(), "No nodes defined in this map");
        Ok(hosts)
    }

    fn create(&self, cloud: &Cloud, hosts: Vec<Host>, printer: &mut Printer) -> Result<Option<Map>> {
        let plan = cloud.plan(hosts, self.map.is_some())?;
        let names: Vec<_> = plan.create.iter().map(|host| host.name.clone()).collect();
        if self.map.is_some() && !self.is_agreed("created", &names, printer)? {
            return Ok(Some(plan.report()));
        }
        cloud.create(&plan).map(Some)
    }

    fn act(
        &self,
        cloud: &Cloud,
        action: Action,
        hosts: &[Host],
        printer: &mut Printer,
    ) -> Result<Option<Map>> {
        let of_map: Option<Vec<_>> =
            self.map.as_ref().map(|_| hosts.iter().map(|host| host.name.clone()).collect());
        let selection =
            cloud.select(action, of_map.as_ref().unwrap_or(&self.names), hosts, of_map.is_some())?;
        let lines = selection.lines();
        let fate = match action {
            Action::Destroy if lines.is_empty() => {
                printer.note("No machines were found to be destroyed");
                return Ok(printer.is_for_programs().then(Map::new));
            }
            Action::Destroy => "destroyed".into(),
            _ => format!("actioned with \"{}\"", action.name()),
        };
        if action != Action::Show && !self.is_agreed(&fate, &lines, printer)? {
            return Ok(Some(Map::new()));
        }
        cloud.act(&selection).map(Some)
    }

    fn is_agreed(&self, fate: &str, lines: &[String], printer: &mut Printer) -> Result<bool> {
        if self.assume_yes || lines.is_empty() {
            return Ok(true);
        }
        printer.note(&format!("The following virtual machines are set to be {fate}:"));
        lines.iter().for_each(|line| printer.note(&format!("  {line}")));
        printer.flush()?;
        confirm(printer, false, "nothing was done")
    }
}
