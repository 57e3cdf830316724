//! `gem`: Ruby's packages.

use brine_value::{Map, Value, json, map};

use super::private_folder::PrivateFolder;
use super::{tool, without_credentials};
use crate::cmd::options::Blank;
use crate::cmd::which;
use crate::error::{Error, Result};
use crate::function::{Context, FromValue, Plan, Report, Word, argument_group, functions, states};
use crate::process::{Account, Tool};

argument_group!(
    /// One Ruby's `gem`, and who runs it.
    pub struct Gem {
        ruby: Blank<Word>,
        runas: Option<String>,
        gem_bin: Option<String>,
    }
);

argument_group!(
    /// The same, as states name it.
    pub struct StateGem {
        ruby: Blank<Word>,
        user: Option<String>,
        gem_bin: Option<String>,
    }
);

argument_group!(
    pub struct Install {
        version: Blank<String>,
        #[default_to(false)]
        rdoc: bool,
        #[default_to(false)]
        ri: bool,
        #[default_to(false)]
        pre_releases: bool,
        proxy: Blank<String>,
        source: Blank<Word>,
    }
);

/// A list, or text with spaces between its items. `gem` takes what follows `--` for a build's options.
struct Names(Vec<Word>);

functions!(
    /// Installs gems, by name or from files, and gives the output.
    ///
    /// ruby: a version of rvm's or rbenv's. gem_bin: another `gem`. version: one, or a requirement such as '~> 2.1'.
    ///
    /// CLI Example: `salt '*' gem.install rake version=13.0.6`
    #[function("gem.install", Changes)]
    fn install(
        cx: &mut Context,
        gems: Names,
        ruby: Blank<Word>,
        gem_bin: Option<String>,
        runas: Option<String>,
        install: Install,
    ) -> Result<String> {
        install.run(cx, &Gem { ruby, runas, gem_bin }, &gems.0)
    }

    /// Removes all versions of some gems, with their programs.
    ///
    /// CLI Example: `salt '*' gem.uninstall rake`
    #[function("gem.uninstall", Changes)]
    fn uninstall(cx: &mut Context, gems: Names, gem: Gem) -> Result<String> {
        gem.uninstall(cx, &gems.0)
    }

    /// Installs the newest version of some gems.
    ///
    /// CLI Example: `salt '*' gem.update rake`
    #[function("gem.update", Changes)]
    fn update(cx: &mut Context, gems: Names, gem: Gem) -> Result<String> {
        gem.tool()?.args(["update"]).args(gems.0).run(cx)?.checked()
    }

    /// Updates RubyGems itself, to `version` or the newest.
    ///
    /// CLI Example: `salt '*' gem.update_system`
    #[function("gem.update_system", Changes)]
    fn update_system(cx: &mut Context, version: Option<Word>, gem: Gem) -> Result<String> {
        gem.tool()?.args(["update", "--system"]).args(version).run(cx)?.checked()
    }

    /// Gives the version of RubyGems.
    ///
    /// CLI Example: `salt '*' gem.version`
    #[function("gem.version", Reads)]
    fn version(cx: &mut Context, gem: Gem) -> Result<String> {
        gem.run(cx, &["--version"])
    }

    /// Gives the installed versions of each gem whose name matches `prefix`.
    ///
    /// CLI Example: `salt '*' gem.list rake`
    #[function("gem.list", Reads)]
    fn list(cx: &mut Context, #[default_to("")] prefix: Names, gem: Gem) -> Result<Map> {
        let printed = gem.tool()?.args(["list"]).args(prefix.0).run(cx)?.checked()?;
        Ok(entries(&printed)
            .map(|(name, versions)| (name, versions.split(", ").collect::<Value>()))
            .collect())
    }

    /// Gives the newest version of each gem that has a newer one.
    ///
    /// CLI Example: `salt '*' gem.list_upgrades`
    #[function("gem.list_upgrades", Reads)]
    fn list_upgrades(cx: &mut Context, gem: Gem) -> Result<Map> {
        let printed = gem.run(cx, &["outdated"])?;
        Ok(entries(&printed)
            .filter_map(|(name, versions)| Some((name, versions.split_once(" < ")?.1)))
            .collect())
    }

    /// Lists the repositories that gems come from.
    ///
    /// CLI Example: `salt '*' gem.sources_list`
    #[function("gem.sources_list", Reads)]
    fn sources_list(cx: &mut Context, gem: Gem) -> Result<Vec<String>> {
        gem.sources(cx)
    }

    /// Adds a repository.
    ///
    /// CLI Example: `salt '*' gem.sources_add https://gems.example.com/`
    #[function("gem.sources_add", Changes)]
    fn sources_add(cx: &mut Context, source_uri: Word, gem: Gem) -> Result<String> {
        gem.run(cx, &["sources", "--add", &source_uri])
    }

    /// Removes a repository.
    ///
    /// CLI Example: `salt '*' gem.sources_remove https://gems.example.com/`
    #[function("gem.sources_remove", Changes)]
    fn sources_remove(cx: &mut Context, source_uri: Word, gem: Gem) -> Result<String> {
        gem.run(cx, &["sources", "--remove", &source_uri])
    }
);

states!(
    /// Installs a gem, unless an installed version fits `version`, which is one or a requirement such as '~> 2.1'.
    #[state("gem.installed")]
    fn installed(cx: &mut Context, name: Word, gem: StateGem, install: Install) -> Result<Plan> {
        let (gem, version) = (Gem::from(gem), install.version.0.as_deref());
        if gem.has(cx, &name, version)? {
            let is_range = version.is_some_and(|version| version.starts_with(['<', '>', '~', '!']));
            let comment = if is_range {
                "Installed Gem meets version requirements."
            } else {
                "Gem is already installed."
            };
            return Ok(Plan::unchanged(comment));
        }
        Ok(Plan::change(
            Report::pending(format!("The gem {name} would have been installed"), Map::new()),
            move |cx| {
                let before = gem.run(cx, &["list"])?;
                Ok(match install.run(cx, &gem, std::slice::from_ref(&name)) {
                    Ok(_) => Report::done("Gem was successfully installed", map! { name => "Installed" }),
                    Err(error) => {
                        // Its dependencies come first, and stay.
                        let after = gem.run(cx, &["list"])?;
                        let new = entries(&after).filter(|entry| !entries(&before).any(|old| old == *entry));
                        let changes = new.map(|(name, _)| (name, "Installed")).collect();
                        Report::failed(format!("Could not install gem. {error}"), changes)
                    }
                })
            },
        ))
    }

    /// Removes all versions of a gem.
    #[state("gem.removed")]
    fn removed(cx: &mut Context, name: Word, gem: StateGem) -> Result<Plan> {
        let gem = Gem::from(gem);
        if !gem.has(cx, &name, None)? {
            return Ok(Plan::unchanged("Gem is not installed."));
        }
        Ok(Plan::change(
            Report::pending(format!("The gem {name} would have been removed"), Map::new()),
            move |cx| {
                let before = gem.run(cx, &["list", "--exact", &name])?;
                let said = gem.uninstall(cx, std::slice::from_ref(&name)).unwrap_or_else(Error::into_text);
                // `gem` succeeds when it keeps one of Ruby's own.
                let after = gem.run(cx, &["list", "--exact", &name])?;
                let changes = if after == before {
                    Map::new()
                } else {
                    map! { name => "Removed" }
                };
                Ok(match entries(&after).next() {
                    None => Report::done("Gem was successfully removed.", changes),
                    Some(_) => Report::failed(format!("Could not remove gem. {said}"), changes),
                })
            },
        ))
    }

    /// Adds a repository of gems.
    #[state("gem.sources_add")]
    fn source_present(cx: &mut Context, name: Word, gem: StateGem) -> Result<Plan> {
        let gem = Gem::from(gem);
        if gem.sources(cx)?.contains(&name.0) {
            return Ok(Plan::unchanged("Gem source is already added."));
        }
        let predicted = format!("The gem source {} would have been added.", without_credentials(&name));
        Ok(Plan::change(Report::pending(predicted, Map::new()), move |cx| {
            gem.run(cx, &["sources", "--add", &name])?;
            Ok(Report::done(
                "Gem source was successfully added.",
                map! { without_credentials(&name) => "Installed" },
            ))
        }))
    }

    /// Removes a repository of gems.
    #[state("gem.sources_remove")]
    fn source_absent(cx: &mut Context, name: Word, gem: StateGem) -> Result<Plan> {
        let gem = Gem::from(gem);
        if !gem.sources(cx)?.contains(&name.0) {
            return Ok(Plan::unchanged("Gem source is already removed."));
        }
        Ok(Plan::change(Report::pending("The gem source would have been removed.", Map::new()), move |cx| {
            gem.run(cx, &["sources", "--remove", &name])?;
            Ok(Report::done(
                "Gem source was successfully removed.",
                map! { without_credentials(&name) => "Removed" },
            ))
        }))
    }
);

impl From<StateGem> for Gem {
    fn from(StateGem { ruby, user, gem_bin }: StateGem) -> Self {
        Self { ruby, runas: user, gem_bin }
    }
}

impl Gem {
    fn user(&self) -> Option<&str> {
        self.runas.as_deref().filter(|user| !user.is_empty())
    }

    /// Without `gem_bin`, that of the user's rvm or rbenv if they have one. Root's are the system-wide ones.
    fn tool(&self) -> Result<Tool> {
        let user = self.user();
        if let Some(program) = &self.gem_bin {
            return tool(program, user);
        }
        let home = Account::look_up(user, None)?.home();
        let manager = |name: &str| {
            let is_root = user.is_none_or(|user| user == "root");
            let root =
                if is_root { format!("/usr/local/{name}") } else { format!("{}/.{name}", home.display()) };
            which::find(&format!("{root}/bin/{name}")).map(|program| (root, program))
        };
        if let Some((_, rvm)) = manager("rvm") {
            return Ok(tool(&rvm, user)?.args([self.ruby.0.as_deref().unwrap_or("default"), "do", "gem"]));
        }
        let Some((root, rbenv)) = manager("rbenv") else { return tool("gem", user) };
        let rbenv = tool(&rbenv, user)?.env("RBENV_ROOT", &root).args(["exec", "gem"]);
        Ok(self.ruby.0.iter().fold(rbenv, |rbenv, ruby| rbenv.env("RBENV_VERSION", ruby)))
    }

    fn run(&self, cx: &Context, args: &[&str]) -> Result<String> {
        self.tool()?.args(args).run(cx)?.checked()
    }

    /// RubyGems judges the version, by its own rules.
    fn has(&self, cx: &Context, name: &Word, version: Option<&str>) -> Result<bool> {
        let version = format!("--version={}", version.unwrap_or(">= 0.a"));
        let output =
            self.tool()?.args(["list", "--installed", "--exact", "--prerelease", &version, name]).run(cx)?;
        if output.stdout.ends_with("false") { Ok(false) } else { output.checked().map(|_| true) }
    }

    fn uninstall(&self, cx: &Context, names: &[Word]) -> Result<String> {
        self.tool()?.args(["uninstall", "--all", "--executables"]).args(names).run(cx)?.checked()
    }

    fn sources(&self, cx: &Context) -> Result<Vec<String>> {
        Ok(self.run(cx, &["sources"])?.lines().skip(2).map(String::from).collect())
    }
}

impl Install {
    fn run(&self, cx: &Context, gem: &Gem, names: &[Word]) -> Result<String> {
        let documents: Vec<_> =
            [self.rdoc.then_some("rdoc"), self.ri.then_some("ri")].into_iter().flatten().collect();
        let mut command = (gem.tool()?.args(["install"]).args(names))
            .args([if documents.is_empty() {
                "--no-document".into()
            } else {
                format!("--document={}", documents.join(","))
            }])
            .args(self.version.0.iter().map(|version| format!("--version={version}")))
            .args(self.pre_releases.then_some("--prerelease"));
        if let Some(proxy) = &self.proxy.0 {
            command = command.env("http_proxy", proxy).env("https_proxy", proxy);
        }
        let mut folder = PrivateFolder::new()?;
        match self.source.0.as_ref().map(|url| format!("--source={url}")) {
            // Other users could read its password among the arguments.
            Some(option) if option.contains('@') => {
                let config = json::dump(&map! { "install" => option }.into(), &json::Style::default());
                command = command.env("GEMRC", &folder.write("gemrc", config.as_bytes())?);
            }
            option => command = command.args(option),
        }
        let _config = folder.hand_to(gem.user())?;
        command.run(cx)?.checked()
    }
}

impl FromValue for Names {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        let items = value.as_str().map(|text| text.split_whitespace().collect());
        Vec::from_value(items.unwrap_or(value)).map(Self)
    }
}

/// Reads lines of the form `name (details)`.
fn entries(printed: &str) -> impl Iterator<Item = (&str, &str)> {
    printed
        .lines()
        .filter_map(|line| line.strip_suffix(')')?.split_once(" ("))
        .filter(|(name, _)| !name.contains(' '))
}
