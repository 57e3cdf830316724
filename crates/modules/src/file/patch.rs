//! `file.patch`, through the `patch` program.

use brine_value::{Map, Value, map};

use super::outcome::{change, refuse};
use super::path::{Name, shown};
use super::source::{self, Retrieval};
use super::write::Content;
use crate::error::Result;
use crate::function::{Context, Plan, Report, argument_group, states};

/// The state relies on its own settings of these.
const RESERVED_OPTIONS: [&str; 6] = ["-N", "--forward", "-r", "--reject-file", "-o", "--output"];

states!(
    /// Applies a patch to a file or a folder, if all of it applies and it has not been applied yet.
    #[state("file.patch")]
    fn patch(cx: &mut Context, name: Name, wanted: Wanted) -> Result<Plan> {
        if !name.is_absolute() {
            refuse!("{name} is not an absolute path");
        } else if !name.exists() {
            refuse!("{name} does not exist");
        }
        let mut copy = tempfile::NamedTempFile::new()?;
        wanted.content(cx, &name)?.copy_to(copy.as_file_mut())?;
        let command = wanted.command(&name, shown(copy.path()))?;
        let trial = run(cx, &command, &["--forward", "--batch", "--dry-run"])?;
        if has_failed(&trial) {
            if !has_failed(&run(cx, &command, &["--reverse", "--force", "--dry-run"])?) {
                return Ok(Plan::unchanged("Patch was already applied"));
            }
            let output = ["stdout", "stderr"].map(|key| trial.get_str(key).cloned().unwrap_or_default());
            refuse!(
                "Patch would not apply cleanly, no changes made. Results of dry-run are below.\n\n{}{}",
                output[0],
                output[1]
            );
        }
        Ok(change(Report::pending("The patch would be applied", trial), move |cx, changes| {
            *changes = run(cx, &command, &["--forward", "--batch"])?;
            drop(copy);
            if has_failed(changes) {
                refuse!("Failed to apply patch");
            }
            Ok("Patch successfully applied".into())
        }))
    }
);

argument_group!(
    pub struct Wanted {
        source: Value,
        retrieval: Retrieval,
        template: Option<String>,
        context: Option<Value>,
        defaults: Option<Value>,
        #[default_to("")]
        options: String,
        _reject_file: crate::function::Unsupported,
        #[default_to(0)]
        strip: u64,
    }
);

impl Wanted {
    fn content(&self, cx: &mut Context, name: &Name) -> Result<Content> {
        let source = self.retrieval.locate(cx, &self.source, name.as_str())?;
        let Some(template) = &self.template else {
            return super::document::read(&source.fetch(cx)?).map(Content::Bytes);
        };
        let variables = source::variables(self.defaults.as_ref(), self.context.as_ref())?;
        source.render(cx, template, variables).map(Content::Bytes)
    }

    fn command(&self, name: &Name, patch_file: String) -> Result<Vec<String>> {
        let Some(options) = shlex::split(&self.options) else { refuse!("options has an unclosed quote") };
        let is_reserved =
            |option: &&str| RESERVED_OPTIONS.iter().any(|reserved| option.starts_with(reserved));
        let reserved: Vec<_> = options.iter().map(String::as_str).filter(is_reserved).collect();
        if !reserved.is_empty() {
            refuse!("The following CLI options are not allowed: {}", reserved.join(", "));
        }
        let own = [
            "patch".into(),
            "--reject-file=-".into(),
            format!("--strip={}", self.strip),
            format!("--input={patch_file}"),
        ];
        let target = if name.is_dir() { format!("--directory={name}") } else { name.to_string() };
        Ok(own.into_iter().chain(options).chain([target]).collect())
    }
}

fn run(cx: &mut Context, command: &[String], flags: &[&str]) -> Result<Map> {
    let words: Value = command.iter().map(String::as_str).chain(flags.iter().copied()).collect();
    let ran = cx.call("cmd.run_all", &[words], &map! { "python_shell" => false })?;
    Ok(ran.as_map().cloned().unwrap_or_default())
}

fn has_failed(ran: &Map) -> bool {
    ran.get_str("retcode").is_none_or(Value::is_truthy)
}
