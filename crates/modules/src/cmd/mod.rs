//! `cmd`: runs commands.

mod decode;
pub mod execute;
pub mod options;
pub mod script;
pub mod states;
pub mod which;

use std::io::Write;

use brine_value::{Map, Value};

use self::execute::{Completed, execute};
use self::options::{CommandLine, Options};
use crate::error::Result;
use crate::function::{Context, functions};
use crate::process::Account;

functions!(
    /// Runs a command and gives its output, with stderr mixed in. The job fails if the command does.
    ///
    /// cwd: the folder to start in; by default the user's home.
    /// stdin: text to feed it. `\n` stands for a newline, unless stdin_raw_newlines=True.
    /// runas, group: the user and group to run as. The user's login environment applies.
    /// shell: the shell to use; by default the minion's $SHELL.
    /// python_shell: False splits the command into words and runs it without a shell.
    /// env: variables to add, as a dictionary. With clean_env=True they replace the minion's.
    /// template: jinja renders the command and cwd first.
    /// prepend_path: folders to put at the front of PATH.
    /// umask: the file mode mask, in octal.
    /// timeout: seconds after which its whole process group is killed.
    /// bg: True starts it and returns at once.
    /// rstrip: False keeps the white space at the end of the output.
    /// output_encoding: utf-8, ascii, latin-1 or utf-16.
    /// hide_output: True gives empty output.
    /// redirect_stderr: whether stderr goes to stdout.
    /// reset_system_locale: False keeps the minion's locale in place of C.
    /// ignore_retcode: True lets the job succeed whatever the exit code.
    /// success_retcodes, success_stdout, success_stderr: exit codes, or texts in the output, that mean success.
    /// raise_err: True turns a failure into an error.
    /// output_loglevel: quiet keeps the command out of the log and of error messages.
    ///
    /// A command that starts like a keyword must be named: cmd='LANG=C date'.
    ///
    /// CLI Example: `salt '*' cmd.run 'ls -l | wc -l' cwd=/etc`
    #[function("cmd.run", Changes)]
    fn run(
        cx: &mut Context,
        cmd: CommandLine,
        #[default_of("redirect_stderr", true)] options: Options,
    ) -> Result<String> {
        Ok(execute(cx, &cmd, &options)?.stdout)
    }

    /// Runs a command through a shell and gives its output. Takes the options of `cmd.run`.
    ///
    /// CLI Example: `salt '*' cmd.shell 'ls -l | wc -l'`
    #[function("cmd.shell", Changes)]
    fn shell(
        cx: &mut Context,
        cmd: CommandLine,
        #[keyword_only(&["python_shell", "redirect_stderr", "encoded_cmd", "raise_err"])]
        #[default_of("redirect_stderr", true)]
        options: Options,
    ) -> Result<String> {
        run(cx, cmd, options)
    }

    /// Runs a command and gives its pid, retcode, stdout and stderr. Takes the options of `cmd.run`.
    ///
    /// CLI Example: `salt '*' cmd.run_all 'ls /etc /nowhere'`
    #[function("cmd.run_all", Changes)]
    fn run_all(
        cx: &mut Context,
        cmd: CommandLine,
        #[keyword_only(&["bg", "raise_err"])] options: Options,
    ) -> Result<Map> {
        Ok(execute(cx, &cmd, &options)?.into_map())
    }

    /// Runs a command and gives its stdout alone. Takes the options of `cmd.run`.
    ///
    /// CLI Example: `salt '*' cmd.run_stdout 'ls /etc /nowhere'`
    #[function("cmd.run_stdout", Changes)]
    fn run_stdout(
        cx: &mut Context,
        cmd: CommandLine,
        #[keyword_only(&["redirect_stderr", "bg", "encoded_cmd", "raise_err"])] options: Options,
    ) -> Result<String> {
        Ok(execute(cx, &cmd, &options)?.stdout)
    }

    /// Runs a command and gives its stderr alone. Takes the options of `cmd.run`.
    ///
    /// CLI Example: `salt '*' cmd.run_stderr 'ls /etc /nowhere'`
    #[function("cmd.run_stderr", Changes)]
    fn run_stderr(
        cx: &mut Context,
        cmd: CommandLine,
        #[keyword_only(&["redirect_stderr", "bg", "encoded_cmd", "raise_err"])] options: Options,
    ) -> Result<String> {
        Ok(execute(cx, &cmd, &options)?.stderr)
    }

    /// Runs a command and gives its exit code. Takes the options of `cmd.run`.
    ///
    /// CLI Example: `salt '*' cmd.retcode 'test -d /srv'`
    #[function("cmd.retcode", Changes)]
    fn retcode(
        cx: &mut Context,
        cmd: CommandLine,
        #[keyword_only(&["rstrip", "hide_output", "redirect_stderr", "bg", "encoded_cmd", "raise_err", "prepend_path"])]
        #[default_of("redirect_stderr", true)]
        options: Options,
    ) -> Result<Option<i32>> {
        Ok(execute(cx, &cmd, &options)?.retcode)
    }

    /// Runs source code with the interpreter `lang` and gives its stdout. Takes the options of `cmd.run`.
    ///
    /// CLI Example: `salt '*' cmd.exec_code perl 'print "@ARGV"' args='[a, b]'`
    #[function("cmd.exec_code", Changes)]
    fn exec_code(
        cx: &mut Context,
        lang: String,
        code: String,
        #[last_positional("cwd")] options: Options,
        args: Option<Vec<String>>,
    ) -> Result<String> {
        Ok(execute_code(cx, lang, &code, args, options)?.stdout)
    }

    /// Like `cmd.exec_code`, but gives the pid, retcode, stdout and stderr.
    ///
    /// CLI Example: `salt '*' cmd.exec_code_all sh 'echo hello; exit 3'`
    #[function("cmd.exec_code_all", Changes)]
    fn exec_code_all(
        cx: &mut Context,
        lang: String,
        code: String,
        #[last_positional("cwd")] options: Options,
        args: Option<Vec<String>>,
    ) -> Result<Map> {
        Ok(execute_code(cx, lang, &code, args, options)?.into_map())
    }

    /// Gives the path of a program, or None.
    ///
    /// CLI Example: `salt '*' cmd.which rsync`
    #[function("cmd.which", Reads)]
    fn which(_: &mut Context, cmd: String) -> Result<Option<String>> {
        Ok(which::find(&cmd))
    }

    /// Gives the path of the first of several programs that exists, or None.
    ///
    /// CLI Example: `salt '*' cmd.which_bin '[dnf, yum]'`
    #[function("cmd.which_bin", Reads)]
    fn which_bin(_: &mut Context, cmds: Vec<String>) -> Result<Value> {
        Ok(cmds.iter().find_map(|name| which::find(name)).into())
    }

    /// Says whether a program exists.
    ///
    /// CLI Example: `salt '*' cmd.has_exec rsync`
    #[function("cmd.has_exec", Reads)]
    fn has_exec(_: &mut Context, cmd: String) -> Result<bool> {
        Ok(which::find(&cmd).is_some())
    }
);

/// Runs `code` from a temporary file that only the user who runs it can read.
fn execute_code(
    cx: &mut Context,
    lang: String,
    code: &str,
    args: Option<Vec<String>>,
    mut options: Options,
) -> Result<Completed> {
    let mut file = tempfile::Builder::new().prefix("brine-code-").tempfile()?;
    file.write_all(code.as_bytes())?;
    if let Some(uid) = Account::look_up(options.user(), None)?.credentials.uid {
        std::os::unix::fs::fchown(&file, Some(uid.as_raw()), None)?;
    }
    let words =
        [lang, file.path().to_string_lossy().into_owned()].into_iter().chain(args.into_iter().flatten());
    options.python_shell = Some(false);
    execute::execute_holding(cx, &CommandLine::Words(words.collect()), &options, file.into_temp_path())
}
