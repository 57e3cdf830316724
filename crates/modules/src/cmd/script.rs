//! `cmd.script`: fetches a script and runs it.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use brine_render::Source;
use brine_value::{Map, Value, map};

use super::execute::{execute_holding, split_words};
use super::options::{CommandLine, Options};
use crate::error::{Error, Result};
use crate::function::{Argument, Context, FromValue, Keywords, SaltUrl, Signature, functions};
use crate::process::Account;

functions!(
    /// Runs a script from `salt://` or this host, and gives its pid, retcode, stdout and stderr.
    ///
    /// args: its arguments, as a list or as one text.
    /// template: jinja renders it first, with the variables in `context`.
    ///
    /// Takes the options of `cmd.run`, by name.
    ///
    /// CLI Example: `salt '*' cmd.script salt://scripts/rotate.sh '--keep 3'`
    #[function("cmd.script", Changes)]
    fn script(
        cx: &mut Context,
        source: String,
        args: Option<Value>,
        #[last_positional("cwd")] cwd: Option<String>,
        template: Option<String>,
        context: Option<Map>,
        saltenv: Option<String>,
        options: Keywords,
    ) -> Result<Map> {
        let saltenv = saltenv.unwrap_or_else(|| cx.saltenv());
        let Some(bytes) = read(cx, &source, &saltenv, template, context.unwrap_or_default())? else {
            cx.retcode = 1;
            return Ok(
                map! { "pid" => 0, "retcode" => 1, "stdout" => "", "stderr" => "", "cache_error" => true },
            );
        };
        let mut signature = Signature::default();
        Options::declare("", &mut signature);
        let mut options = Options::take("", &mut signature.bind("cmd.script", &[], &options.0)?)?;
        let name = source.split('?').next().unwrap_or_default();
        let suffix = Path::new(name).extension().map(|it| format!(".{}", it.display())).unwrap_or_default();
        // As in Salt, `cwd` is the way round a /tmp that forbids programs.
        let folder = cwd.as_ref().map_or_else(std::env::temp_dir, PathBuf::from);
        let mut file =
            tempfile::Builder::new().prefix("brine-script-").suffix(&suffix).tempfile_in(folder)?;
        file.write_all(&bytes)?;
        file.as_file().set_permissions(PermissionsExt::from_mode(0o500))?;
        if let Some(uid) = Account::look_up(options.user(), None)?.credentials.uid {
            std::os::unix::fs::fchown(&file, Some(uid.as_raw()), None)?;
        }
        let mut words = vec![file.path().to_string_lossy().into_owned()];
        words.extend(match args {
            Some(Value::Str(text)) => split_words(&text)?,
            Some(args) => Vec::from_value(args)
                .map_err(|expected| Error::Invocation(format!("each of args must be {expected}")))?,
            None => Vec::new(),
        });
        // Alone, it goes through the shell, which also runs a script that has no `#!` line.
        (options.cwd, options.python_shell) = (cwd, Some(words.len() == 1));
        if let [path] = &mut words[..] {
            *path = format!("'{}'", path.replace('\'', r"'\''"));
        }
        Ok(execute_holding(cx, &CommandLine::Words(words), &options, file.into_temp_path())?.into_map())
    }
);

fn read(
    cx: &mut Context,
    source: &str,
    saltenv: &str,
    template: Option<String>,
    context: Map,
) -> Result<Option<Vec<u8>>> {
    let (file, url) = match SaltUrl::parse(source, saltenv) {
        Some(url) => (cx.fetch(&url)?, url),
        None => {
            let cached = cx.call("cp.cache_file", &[source.into()], &Map::new())?;
            let path = cached.as_str().unwrap_or_default().to_owned();
            ((!path.is_empty()).then(|| PathBuf::from(&path)), SaltUrl { saltenv: saltenv.to_owned(), path })
        }
    };
    let Some(bytes) = file.map(fs_err::read).transpose()? else { return Ok(None) };
    match template.as_deref() {
        None | Some("" | "False") => Ok(Some(bytes)),
        Some(engine @ ("jinja" | "py")) => {
            let source = Source { saltenv: &url.saltenv, path: &url.path, sls: None, bytes: &bytes, context };
            Ok(Some(cx.render_with(engine, source)?.into_bytes()))
        }
        Some(other) => {
            Err(Error::Invocation(format!("there is no template engine `{other}`; Brine has jinja and py")))
        }
    }
}
