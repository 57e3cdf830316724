//! Accounts.

use brine_value::{Map, map};

use super::Account;
use super::credential::{Credential, NATIVE, Stored};
use super::options::Connection;
use super::server::Server;
use super::status::{ask, status_of_plugin};
use crate::databases::Given;
use crate::databases::outcome::{Change, or_empty};
use crate::error::{Error, Result};
use crate::function::{Context, Line, Plan, Switch, argument_group, functions, states};

const NO_CREDENTIAL: &str =
    "Either password or password_hash must be specified, unless allow_passwordless is True";

argument_group!(
    pub struct Secrets {
        password: Given,
        password_hash: Given,
    }
);

argument_group!(
    pub struct Login {
        secrets: Secrets,
        #[default_to(false)]
        allow_passwordless: Switch,
        #[default_to(false)]
        unix_socket: Switch,
        password_column: Given,
    }
);

functions!(
    /// Gives each account's user and host.
    ///
    /// CLI Example: `salt '*' mysql.user_list`
    #[function("mysql.user_list", Reads)]
    fn user_list(cx: &mut Context, connection: Connection) -> Result<Vec<Map>> {
        Ok(ask(cx, connection, "SELECT User, Host FROM mysql.user")?.records())
    }

    /// Gives an account's row of mysql.user, or None.
    ///
    /// CLI Example: `salt '*' mysql.user_info ada localhost`
    #[function("mysql.user_info", Reads)]
    fn user_info(
        cx: &mut Context,
        user: String,
        #[default_to("localhost")] host: Line,
        connection: Connection,
    ) -> Result<Option<Map>> {
        let table = ask(cx, connection, &Account { user, host }.query())?;
        Ok(table.typed_records(|column| column.starts_with("max_") || column == "password_lifetime").pop())
    }

    /// Says whether an account exists, and has the password or hash if one is given.
    ///
    /// CLI Example: `salt '*' mysql.user_exists ada localhost secret`
    #[function("mysql.user_exists", Reads)]
    fn user_exists(
        cx: &mut Context,
        user: String,
        #[default_to("localhost")] host: Line,
        secrets: Secrets,
        #[default_to(false)] passwordless: Switch,
        #[default_to(false)] unix_socket: Switch,
        password_column: Given,
        connection: Connection,
    ) -> Result<bool> {
        let server = connection.open(cx)?.or_with_password(cx, secrets.password.get());
        let wanted = match (passwordless.0, unix_socket.0) {
            (true, true) => Some(Credential::Socket),
            (true, false) => Some(Credential::Nothing),
            (false, _) => secrets.credential(),
        };
        let stored = or_empty(cx, |cx| find(cx, &server, &Account { user, host }, password_column.get()))?;
        Ok(stored.is_some_and(|stored| wanted.is_none_or(|wanted| wanted.is(&stored) != Some(false))))
    }

    /// Creates an account. Gives False if it exists. Without a password it needs allow_passwordless or unix_socket.
    ///
    /// CLI Example: `salt '*' mysql.user_create ada localhost secret`
    #[function("mysql.user_create", Changes)]
    fn user_create(
        cx: &mut Context,
        user: String,
        #[default_to("localhost")] host: Line,
        login: Login,
        #[default_to(NATIVE)] auth_plugin: String,
        connection: Connection,
    ) -> Result<bool> {
        let (server, account) = (login.connect(cx, connection)?, Account { user, host });
        or_empty(cx, |cx| match find(cx, &server, &account, None)? {
            Some(_) => Ok(false),
            None => identify(cx, &server, &account, None, &login.credential(&account)?, &auth_plugin)
                .map(|()| true),
        })
    }

    /// Changes an account's password.
    ///
    /// CLI Example: `salt '*' mysql.user_chpass ada localhost secret`
    #[function("mysql.user_chpass", Changes)]
    fn user_chpass(
        cx: &mut Context,
        user: String,
        #[default_to("localhost")] host: Line,
        login: Login,
        connection: Connection,
    ) -> Result<bool> {
        let (server, account) = (login.connect(cx, connection)?, Account { user, host });
        or_empty(cx, |cx| match find(cx, &server, &account, None)? {
            None => Ok(false),
            stored => {
                identify(cx, &server, &account, stored, &login.credential(&account)?, NATIVE).map(|()| true)
            }
        })
    }

    /// Drops an account.
    ///
    /// CLI Example: `salt '*' mysql.user_remove ada localhost`
    #[function("mysql.user_remove", Changes)]
    fn user_remove(
        cx: &mut Context,
        user: String,
        #[default_to("localhost")] host: Line,
        connection: Connection,
    ) -> Result<bool> {
        let (server, account) = (connection.open(cx)?, Account { user, host });
        or_empty(cx, |cx| Ok(exists(cx, &server, &account)? && remove(cx, &server, &account).map(|()| true)?))
    }

    /// Says whether a user can log in with a password.
    ///
    /// CLI Example: `salt '*' mysql.verify_login ada secret`
    #[function("mysql.verify_login", Reads)]
    fn verify_login(
        cx: &mut Context,
        user: String,
        password: Option<String>,
        connection: Connection,
    ) -> Result<bool> {
        let server = connection.open(cx)?.with("user", &user).with("password", &password.unwrap_or_default());
        Ok(server.version(cx).is_ok())
    }
);

states!(
    /// Creates an account, or corrects its password. Without one it needs allow_passwordless or unix_socket.
    ///
    /// auth_plugin: for a new account. A plain password can be checked only with mysql_native_password.
    #[state("mysql_user.present")]
    fn present(
        cx: &mut Context,
        name: String,
        #[default_to("localhost")] host: Line,
        login: Login,
        #[default_to(NATIVE)] auth_plugin: String,
        connection: Connection,
    ) -> Result<Plan> {
        let account = Account { user: name, host };
        let wanted = login.credential(&account)?;
        let server = login.connect(cx, connection)?;
        let stored = find(cx, &server, &account, login.password_column.get())?;
        let has_secret = matches!(wanted, Credential::Password(_) | Credential::Hash(_));
        let passwordless =
            if login.allow_passwordless.0 && !has_secret { " with passwordless login" } else { "" };
        let is_present = |detail| Ok(Plan::unchanged(format!("User {account} is already present{detail}")));
        let change = match (stored.as_ref().map(|stored| wanted.is(stored)), &wanted) {
            (Some(None), _) => return is_present(". Unable to verify password."),
            (Some(Some(true)), Credential::Password(_)) => return is_present(" with the desired password"),
            (Some(Some(true)), Credential::Hash(_)) => return is_present(" with the desired password hash"),
            (Some(Some(true)), _) => return is_present(passwordless),
            (Some(Some(false)), _) => {
                let (verb, past) = if has_secret { ("change", "changed") } else { ("clear", "cleared") };
                Change {
                    predicted: format!("Password for user {account} is set to be {past}"),
                    done: format!("Password for user {account} has been {past}"),
                    failed: format!("Failed to {verb} password for user {account}"),
                    changes: map! { account.user.as_str() => "Updated" },
                }
            }
            (None, _) => {
                let socket = if login.unix_socket.0 { " using unix_socket" } else { "" };
                Change {
                    predicted: format!("User {account} is set to be added{passwordless}{socket}"),
                    done: format!("The user {account} has been added{passwordless}{socket}"),
                    failed: format!("Failed to create user {account}"),
                    changes: map! { account.user.as_str() => "Present" },
                }
            }
        };
        Ok(change.by(move |cx| identify(cx, &server, &account, stored, &wanted, &auth_plugin)))
    }

    /// Drops an account.
    #[state("mysql_user.absent")]
    fn absent(
        cx: &mut Context,
        name: String,
        #[default_to("localhost")] host: Line,
        connection: Connection,
    ) -> Result<Plan> {
        let (server, account) = (connection.open(cx)?, Account { user: name, host });
        if !exists(cx, &server, &account)? {
            return Ok(Plan::unchanged(format!("User {account} is not present, so it cannot be removed")));
        }
        let change = Change {
            predicted: format!("User {account} is set to be removed"),
            done: format!("User {account} has been removed"),
            failed: format!("Failed to remove user {account}"),
            changes: map! { account.user.as_str() => "Absent" },
        };
        Ok(change.by(move |cx| remove(cx, &server, &account)))
    }
);

impl Secrets {
    fn credential(&self) -> Option<Credential> {
        let hash = || self.password_hash.0.clone().map(Credential::Hash);
        self.password.0.clone().map(Credential::Password).or_else(hash)
    }
}

impl Login {
    fn connect(&self, cx: &mut Context, connection: Connection) -> Result<Server> {
        Ok(connection.open(cx)?.or_with_password(cx, self.secrets.password.get()))
    }

    fn credential(&self, account: &Account) -> Result<Credential> {
        match self.unix_socket.0 {
            true if &*account.host == "localhost" => Ok(Credential::Socket),
            true => Err(Error::Execution("Auth via unix_socket can be set only for host=localhost".into())),
            false => (self.secrets.credential())
                .or(self.allow_passwordless.0.then_some(Credential::Nothing))
                .ok_or_else(|| Error::Execution(NO_CREDENTIAL.into())),
        }
    }
}

fn find(cx: &Context, server: &Server, account: &Account, column: Option<&str>) -> Result<Option<Stored>> {
    Ok(server.table(cx, &account.query())?.records().first().map(|row| Stored::of(row, column)))
}

pub(super) fn exists(cx: &Context, server: &Server, account: &Account) -> Result<bool> {
    Ok(find(cx, server, account, None)?.is_some())
}

/// Creates the account, or alters the `stored` one, which keeps its plugin for passwords.
fn identify(
    cx: &Context,
    server: &Server,
    account: &Account,
    stored: Option<Stored>,
    credential: &Credential,
    plugin: &str,
) -> Result<()> {
    let version = server.version(cx)?;
    let mut plugin = stored.as_ref().and_then(Stored::password_plugin).unwrap_or(plugin);
    // MySQL 8.4 turned Salt's default off.
    if plugin == NATIVE && !version.is_mariadb() && status_of_plugin(cx, server, NATIVE)? != "ACTIVE" {
        plugin = "caching_sha2_password";
    }
    let verb = if stored.is_some() { "ALTER" } else { "CREATE" };
    server.execute(cx, &format!("{verb} USER {} {}", account.sql(), credential.clause(&version, plugin)))
}

fn remove(cx: &Context, server: &Server, account: &Account) -> Result<()> {
    server.execute(cx, &format!("DROP USER {}", account.sql()))
}
