//! Functions that do the work of a state, and return its result.

use std::os::unix::fs::MetadataExt;

use brine_value::{Map, Value, map};

use super::access::{Access, Mode, group_name, metadata, user_name};
use super::outcome::refuse;
use super::path::Name;
use super::tree;
use crate::error::Result;
use crate::function::{Context, Report, State, Unsupported, functions};

functions!(
    /// Does what the state `file.managed` does, without rendering. `sfn` is a local file to use in place of
    /// `source`, and `source_sum` is `{hsum: ...}`.
    ///
    /// CLI Example: `salt '*' file.manage_file /etc/motd '' '{}' salt://motd '{}' root root 644 None base ''`
    #[function("file.manage_file", Changes)]
    fn manage_file(
        cx: &mut Context,
        name: Name,
        sfn: Option<String>,
        _ret: Value,
        source: Value,
        source_sum: Value,
        user: Value,
        group: Value,
        mode: Value,
        attrs: Value,
        saltenv: Option<String>,
        backup: Value,
        #[default_to(false)] makedirs: bool,
        _template: Option<Value>,
        #[default_to(true)] show_changes: bool,
        contents: Option<Value>,
        dir_mode: Option<Value>,
        #[default_to(true)] follow_symlinks: bool,
        #[default_to(false)] skip_verify: bool,
        #[default_to(false)] keep_mode: bool,
        encoding: Option<Value>,
    ) -> Result<Map> {
        let local = sfn.filter(|path| !path.is_empty());
        let source_hash = source_sum.as_map().and_then(|sum| sum.get_str("hsum")).filter(|_| local.is_none());
        let mut arguments = map! {
            "source" => local.map_or(source, Value::from),
            "source_hash" => source_hash.cloned(),
            "user" => user,
            "group" => group,
            "mode" => if keep_mode { "keep".into() } else { mode },
            "attrs" => attrs,
            "backup" => backup,
            "dir_mode" => dir_mode,
            "encoding" => encoding,
        };
        arguments.retain(|_, value| *value != "".into());
        arguments.extend(map! {
            "makedirs" => makedirs,
            "show_changes" => show_changes,
            "contents" => contents,
            "contents_newline" => false,
            "follow_symlinks" => follow_symlinks,
            "skip_verify" => skip_verify,
        });
        let outer = std::mem::replace(&mut cx.saltenv, saltenv);
        let result = run_state(cx, "file.managed", &name, &arguments);
        cx.saltenv = outer;
        result
    }

    /// Gives a path an owner and a mode, and returns a state's result and the old values, as a list of two.
    ///
    /// CLI Example: `salt '*' file.check_perms /etc/sudoers '{}' root root 440`
    #[function("file.check_perms", Changes)]
    fn check_perms(
        cx: &mut Context,
        name: Name,
        _ret: Value,
        user: Option<Value>,
        group: Option<Value>,
        mode: Option<Mode>,
        _attrs: Unsupported,
        #[default_to(false)] follow_symlinks: bool,
    ) -> Result<Vec<Map>> {
        let (access, found) = (Access::new(user, group, mode), metadata(&name, follow_symlinks)?);
        let mut old = map! {
            "luser" => user_name(found.uid()),
            "lgroup" => group_name(found.gid()),
            "lmode" => Mode::of(&found).to_string(),
        };
        let changes = access.differences(&found);
        old.extend(changes.iter().map(|(part, value)| (format!("c{part}").into(), value.clone())));
        if !cx.is_test {
            access.apply(&name, follow_symlinks, &mut Map::new())?;
        }
        let result = (!cx.is_test || changes.is_empty()).then_some(true);
        Ok(vec![
            map! { "name" => name.as_str(), "changes" => changes, "comment" => "", "result" => result },
            old,
        ])
    }

    /// Makes a character device (`c`), a block device (`b`) or a named pipe (`p`), and the folders above it.
    ///
    /// CLI Example: `salt '*' file.mknod /run/app/pipe p`
    #[function("file.mknod", Changes)]
    fn mknod(
        cx: &mut Context,
        name: Name,
        ntype: String,
        #[default_to(0)] major: u64,
        #[default_to(0)] minor: u64,
        user: Option<Value>,
        group: Option<Value>,
        #[default_to("0600")] mode: Value,
    ) -> Result<Map> {
        if !cx.is_test {
            tree::make_folders(name.folder().as_ref(), &Access::new(user.clone(), group.clone(), None))?;
        }
        let arguments = map! { "ntype" => ntype, "major" => major, "minor" => minor, "user" => user, "group" => group, "mode" => mode };
        run_state(cx, "file.mknod", &name, &arguments)
    }

    /// Makes a folder and those above it, and gives the new ones an owner and a mode.
    ///
    /// CLI Example: `salt '*' file.makedirs_perms /opt/app/logs app app 0750`
    #[function("file.makedirs_perms", Changes)]
    fn makedirs_perms(
        _: &mut Context,
        name: Name,
        user: Option<Value>,
        group: Option<Value>,
        #[default_to("0755")] mode: Option<Mode>,
    ) -> Result<Value> {
        tree::make_folders(&name, &Access::new(user, group, mode)).map(|()| Value::Null)
    }
);

fn run_state(cx: &mut Context, state: &str, name: &Name, arguments: &Map) -> Result<Map> {
    let Some(state) = State::all_states().find(|it| it.name == state) else {
        refuse!("There is no state {state}")
    };
    let is_test = cx.is_test;
    let report =
        state.call(cx, &[name.as_str().into()], arguments).and_then(|plan| plan.carry_out(cx, is_test));
    let Report { result, comment, changes, .. } =
        report.unwrap_or_else(|error| Report::failed(error.into_text(), Map::new()));
    Ok(map! { "name" => name.as_str(), "changes" => changes, "comment" => comment, "result" => result })
}
