//! Running as another user or group.

use std::ffi::{CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::unistd::{Gid, Group, Uid, User, geteuid, getgrouplist, setgid, setgroups, setuid};

use super::{Environment, Exchange, Program};
use crate::JobControl;
use crate::error::{Error, Result};

const LOGIN_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_LOGIN_OUTPUT_BYTES: usize = 4 << 20;

/// Who a child runs as.
pub struct Account {
    /// `None`: the daemon's own.
    user: Option<User>,
    pub credentials: Credentials,
}

/// The ids to change, looked up beforehand because that is not safe between `fork` and `exec`.
#[derive(Clone, Default)]
pub struct Credentials {
    pub uid: Option<Uid>,
    gid: Option<Gid>,
    groups: Option<Vec<Gid>>,
}

impl Account {
    pub fn look_up(user: Option<&str>, group: Option<&str>) -> Result<Self> {
        let missing = |kind, name| Error::Execution(format!("{kind} '{name}' is not available"));
        let find_user = |name| User::from_name(name).ok().flatten().ok_or_else(|| missing("User", name));
        let find_group = |name| Group::from_name(name).ok().flatten().ok_or_else(|| missing("Group", name));
        let user = user.map(find_user).transpose()?;
        let mut credentials = Credentials {
            gid: group.map(find_group).transpose()?.map(|group| group.gid),
            ..Credentials::default()
        };
        match &user {
            Some(user) if geteuid().is_root() => {
                let groups =
                    CString::new(user.name.as_str()).ok().and_then(|name| getgrouplist(&name, user.gid).ok());
                credentials.groups = Some(groups.ok_or_else(|| missing("The group list of", &user.name))?);
                credentials.gid.get_or_insert(user.gid);
                credentials.uid = Some(user.uid);
            }
            Some(user) if user.uid != geteuid() => {
                return Err(Error::Execution(format!(
                    "Only a minion that runs as root can run as '{}'",
                    user.name
                )));
            }
            _ => {}
        }
        Ok(Self { user, credentials })
    }

    /// The folder in which a command starts by default.
    pub fn home(&self) -> PathBuf {
        let home = self.user.as_ref().map(|user| user.dir.clone()).or_else(std::env::home_dir);
        home.filter(|home| home.is_absolute() && home.read_dir().is_ok()).unwrap_or_else(|| "/".into())
    }

    /// The variables that say who the user is.
    pub fn identity(&self) -> Environment {
        let variables = self.user.iter().flat_map(|user| {
            [("HOME", user.dir.as_os_str()), ("USER", user.name.as_ref()), ("LOGNAME", user.name.as_ref())]
        });
        variables.map(|(name, value)| (name.into(), value.into())).collect()
    }

    /// The variables that the user has after logging in with `shell`, such as a `PATH` from their profile.
    pub fn login_environment(&self, shell: &Path, control: &JobControl) -> Environment {
        let Some(user) = &self.user else { return Environment::new() };
        let path = if user.uid.is_root() {
            "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
        } else {
            "/usr/local/bin:/usr/bin:/bin"
        };
        let mut env = self.identity();
        env.extend([("PATH".into(), path.into()), ("SHELL".into(), shell.into())]);
        // The NUL parts the variables from whatever the profile prints.
        let argv =
            [&shell.to_string_lossy(), "-l", "-c", r"printf '\000'; exec /usr/bin/env -0"].map(String::from);
        let mut login = Program {
            argv: argv.into(),
            cwd: self.home(),
            env,
            umask: None,
            credentials: self.credentials.clone(),
        };
        let exchange = Exchange {
            timeout: Some(LOGIN_TIMEOUT),
            max_output_bytes: MAX_LOGIN_OUTPUT_BYTES,
            ..Exchange::default()
        };
        match login.run(&exchange, control) {
            Ok(finished) if finished.code == Some(0) => {
                login.env.extend(parse_variables(&finished.stdout.bytes))
            }
            _ => log::warn!("cannot read the login environment of user {:?}", user.name),
        }
        login.env
    }
}

fn parse_variables(output: &[u8]) -> Environment {
    let variables = output.split(|&byte| byte == 0).skip(1).filter_map(|entry| {
        let equals = entry.iter().position(|&byte| byte == b'=')?;
        Some((OsStr::from_bytes(&entry[..equals]), OsStr::from_bytes(&entry[equals + 1..])))
    });
    let describes_that_shell = |name: &OsStr| ["PWD", "OLDPWD", "SHLVL", "_"].iter().any(|own| name == *own);
    variables
        .filter(|(name, _)| !describes_that_shell(name))
        .map(|(name, value)| (name.into(), value.into()))
        .collect()
}

impl Credentials {
    /// The user comes last, since only root may change the groups.
    pub(super) fn assume(&self) -> nix::Result<()> {
        self.groups.as_deref().map_or(Ok(()), setgroups)?;
        self.gid.map_or(Ok(()), setgid)?;
        self.uid.map_or(Ok(()), setuid)
    }
}
