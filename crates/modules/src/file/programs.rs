//! The functions that are `grep`, `sed` and `patch`. Each returns what `cmd.run_all` does.

use brine_value::{Value, map};

use super::document::Backup;
use super::path::{Name, shown};
use crate::cmd::execute::split_words;
use crate::error::{Error, Result};
use crate::function::{Context, Rest, functions};

functions!(
    /// Runs grep on a file, or on those that a glob matches. Each of grep's options is an argument of its own.
    ///
    /// CLI Example: `salt '*' file.grep /etc/passwd nobody -- -i -B2`
    #[function("file.grep", Reads)]
    fn grep(cx: &mut Context, path: Name, pattern: String, options: Rest<String>) -> Result<Value> {
        let mut argv = vec!["grep".to_owned()];
        for option in &options.0 {
            match split_words(option)? {
                words if words.len() < 2 => argv.extend(words),
                _ => {
                    return Err(Error::Invocation(format!(
                        "Passing multiple command line arguments in a single string is not supported, please \
                         pass the following arguments separately: {option}"
                    )));
                }
            }
        }
        let mut paths: Vec<_> = super::find::expand(&path).iter().map(|path| shown(path)).collect();
        paths.sort();
        paths.extend(paths.is_empty().then(|| path.to_string()));
        run(cx, [argv, vec!["-e".into(), pattern, "--".into()], paths].concat())
    }

    /// Replaces `before` by `after` with sed, on the lines that match `limit`. `file.replace` is the newer way.
    ///
    /// CLI Example: `salt '*' file.sed /etc/app.conf 'level warn' 'level info'`
    #[function("file.sed", Changes)]
    fn sed(
        cx: &mut Context,
        path: Name,
        before: String,
        after: String,
        #[default_to("")] limit: String,
        #[default_to(".bak")] backup: Backup,
        #[default_to("-r -e")] options: String,
        #[default_to("g")] flags: String,
        #[default_to(false)] escape_all: bool,
        #[default_to(false)] negate_match: bool,
    ) -> Result<Value> {
        if !path.exists() {
            return Ok(false.into());
        }
        let special = if escape_all { "/\n^.[$()|*+?{" } else { "/\n" };
        let [before, after, limit] = [before, after, limit].map(|text| {
            text.chars()
                .flat_map(|c| special.contains(c).then_some('\\').into_iter().chain([c]))
                .collect::<String>()
        });
        let address = if limit.is_empty() { limit } else { format!("/{limit}/ ") };
        let script = format!("{address}{}s/{before}/{after}/{flags}", if negate_match { "!" } else { "" });
        let in_place = vec!["sed".into(), format!("-i{}", backup.0.unwrap_or_default())];
        run(cx, [in_place, split_words(&options)?, vec![script, "--".into(), path.to_string()]].concat())
    }

    /// Applies a patch that is on the minion to a file or a folder.
    ///
    /// CLI Example: `salt '*' file.patch /opt/app /tmp/fix.patch options=-p1`
    #[function("file.patch", Changes)]
    fn patch(
        cx: &mut Context,
        originalfile: Name,
        patchfile: Name,
        #[default_to("")] options: String,
        #[default_to(false)] dry_run: bool,
    ) -> Result<Value> {
        // Of an option that is given twice, the last counts.
        let mut argv = ["patch", "--forward", "--reject-file=-"].map(String::from).to_vec();
        argv.extend(originalfile.is_dir().then(|| "--strip=0".into()));
        argv.extend(dry_run.then(|| "--dry-run".into()));
        argv.extend(split_words(&options)?);
        argv.push(format!("--input={patchfile}"));
        match originalfile.is_dir() {
            true => argv.push(format!("--directory={originalfile}")),
            false => argv.extend(["--".into(), originalfile.to_string()]),
        }
        run(cx, argv)
    }
);

fn run(cx: &mut Context, argv: Vec<String>) -> Result<Value> {
    let (ran, retcode) =
        cx.call_for_retcode("cmd.run_all", &[argv.into()], &map! { "python_shell" => false })?;
    cx.retcode = retcode;
    Ok(ran)
}
