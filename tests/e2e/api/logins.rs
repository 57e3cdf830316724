//! The ways to log in, over HTTP and on the command line, and what becomes of tokens.

use std::path::Path;

use serde_json::{Value, json};

use super::{SECRET, Served, as_user, audited, master};
use crate::access::run_as;
use crate::fleet::{Fleet, Running, Terminal, binary, names, program, wait_until};

const PASSWORD: &str = "pässword 1";

fn shell(script: &str) -> String {
    let mut shell = program(Path::new("sh"));
    Running::start(shell.args(["-c", script]).env("P", PASSWORD)).finish().succeeds().stdout.trim().to_owned()
}

#[test]
fn each_kind_of_password_file_admits_the_right_password_alone() {
    let fleet = Fleet::new();
    let (top, http) = master(&fleet, json!({}));
    top.start();
    let digest = |name, text| shell(&format!(r#"printf %s "{text}" | {name}sum | cut -d' ' -f1"#));
    let crypt = |flag| format!("ann:{}", shell(&format!(r#"openssl passwd {flag} "$P""#)));
    let htpasswd = json!({"^filetype": "htpasswd"});
    let cases = [
        (json!({}), format!("\u{feff}bob:other\r\n\r\nshort line\r\nann:{PASSWORD}\r\nann:second")),
        (
            json!({"^field_separator": "|", "^username_field": 3, "^password_field": 1}),
            format!("{PASSWORD}|x|ann"),
        ),
        (json!({"^hashtype": "md5"}), format!("ann:{}", digest("md5", "$P"))),
        (json!({"^hashtype": "sha256"}), format!("ann:{}", digest("sha256", "$P"))),
        (json!({"^hashtype": "sha512"}), format!("ann:{}", digest("sha512", "$P").to_uppercase())),
        (
            json!({"^filetype": "htdigest", "^realm": "r"}),
            format!("ann:q:0\nann:r:{}", digest("md5", "ann:r:$P")),
        ),
        (htpasswd.clone(), crypt("-apr1")),
        (htpasswd.clone(), crypt("-6")),
        (
            htpasswd.clone(),
            format!("ann:{}", shell(r#"perl -e 'print crypt($ENV{P}, q($2y$04$) . q(.) x 22)'"#)),
        ),
        (htpasswd, format!("ann:{{SHA}}{}", shell(r#"printf %s "$P" | openssl sha1 -binary | base64"#))),
    ];
    for (index, (mut settings, lines)) in cases.into_iter().enumerate() {
        top.write("passwords", &lines);
        (settings["^filename"], settings["*"]) = (json!(top.path("passwords")), json!(["test.ping"]));
        top.set("external_auth", json!({"file": settings})).reload();
        assert_eq!(http.try_login("file", "ann", PASSWORD).status, 200, "{lines}");
        // What is stored must not serve as the password. The limit on failures allows ten.
        let wrong = if index < 2 { "second" } else { lines.rsplit(':').next().unwrap() };
        assert_eq!(http.try_login("file", "ann", wrong).status, 401, "{lines}");
    }
    fs_err::remove_file(top.path("passwords")).unwrap();
    assert!(!http.try_login("file", "bob", PASSWORD).has_status(503).text.contains("passwords"));
    top.wait_for_log("passwords");
}

#[test]
fn pam_checks_the_password_and_the_account_and_gives_the_groups() {
    let fleet = Fleet::new();
    let users = json!({"pam": {"ops%": ["@wheel"], "*": ["test.ping"]}});
    let (top, http) = master(&fleet, json!({"external_auth": users, "auth.pam.service": "brine"}));
    let hash = shell(r#"openssl passwd -6 "$P""#);
    top.write("passwd", "root:x:0:0::/:/bin/sh\nann:x:901:901::/:/bin/sh\nbob:x:902:902::/:/bin/sh\nold:x:903:903::/:/bin/sh\n");
    top.write(
        "shadow",
        &format!("ann:{hash}:19000::::::\nbob:{hash}:19000::::::\nold:{hash}:19000:::::1:\n"),
    );
    top.write("group", "root:x:0:\nops:x:900:ann\n");
    top.write("pam.d/brine", "auth required pam_unix.so nodelay\naccount required pam_unix.so\n");
    let script = r#"for name in passwd shadow group pam.d; do mount --bind "$1/$name" /etc/$name; done; exec "$0" node -c "$1""#;
    top.start_by(
        program(Path::new("unshare")).args(["--mount", "sh", "-ec", script]).arg(binary()).arg(top.dir()),
    );

    http.logged_in("pam", "ann", PASSWORD).get("/keys").ok();
    http.logged_in("pam", "bob", PASSWORD).get("/keys").has_status(401);
    for (user, password) in
        [("ann", "wrong"), ("ann", ""), ("old", PASSWORD), ("nobody", PASSWORD), ("ann\0", PASSWORD)]
    {
        assert_eq!(http.try_login("pam", user, password).status, 401, "{user}");
    }
    assert!(!fs_err::read_to_string(format!("/proc/{}/maps", top.pid())).unwrap().contains("libpam"));
}

#[test]
fn guesses_are_limited_even_when_they_come_at_once_and_right_passwords_are_not() {
    let fleet = Fleet::new();
    let (top, http) = master(&fleet, json!({}));
    top.start();
    let at_once = |password: &'static str| {
        std::thread::scope(|scope| {
            let logins =
                [(); 60].map(|()| scope.spawn(|| http.try_login("sharedsecret", "admin", password).status));
            logins.map(|login| login.join().unwrap())
        })
    };
    assert_eq!(at_once(SECRET), [200; 60]);
    let statuses = at_once("guess");
    let checked = statuses.iter().filter(|status| **status == 401).count();
    assert!((10..30).contains(&checked) && statuses.iter().all(|it| [401, 429].contains(it)), "{statuses:?}");
    assert_eq!(audited(&top, "login_failed").len(), checked);
    as_user(&http, "reader");
    wait_until("the limit to lift", || http.try_login("sharedsecret", "admin", SECRET).status == 200);
}

#[test]
fn a_token_outlasts_a_restart_is_stored_as_a_hash_and_is_removed_when_it_ends() {
    let fleet = Fleet::new();
    let (top, http) = master(&fleet, json!({"log_level": "debug"}));
    top.start();
    let (kept, ended) = (as_user(&http, "admin"), as_user(&http, "admin"));
    ended.post("/logout", &Value::Null).ok();
    top.set("token_expire", 0.01).reload();
    // Without `token_expire_user_override`, the wish counts for nothing.
    let wish =
        json!({"eauth": "sharedsecret", "username": "admin", "password": SECRET, "token_expire": 9999});
    http.post("/login", &wish).ok();
    top.kill();
    top.start();
    assert_eq!([kept.get("/keys").status, ended.get("/keys").status], [200, 401]);
    wait_until("the expired token to go", || top.cache_dir().join("tokens").read_dir().unwrap().count() == 1);
    for secret in [SECRET, kept.token.as_ref().unwrap()] {
        let found = shell(&format!(
            "cd {}/var && find . | grep -F '{secret}'; grep -rlF -D skip '{secret}' . || true",
            top.dir().display()
        ));
        assert_eq!(found, "");
    }
}

#[test]
fn the_command_line_logs_in_with_a_password_or_keeps_a_token() {
    let users = json!({"sharedsecret": {"admin": [".*", "@wheel", "@runner"], "*": ["test.ping"]}});
    let Served { top, fleet, .. } = &Served::start(json!({"external_auth": users}));
    let login = |user| format!("--eauth sharedsecret --username {user} --password '{SECRET}' --out=json");
    let ran = run_as("nobody", top, &format!("exec --static '*' test.ping {}", login("fred"))).succeeds();
    assert_eq!(ran.json(), json!({"web1": true, "web2": true}));
    assert_eq!(audited(top, "job").last().unwrap()["user"], "fred");
    run_as("nobody", top, "exec '*' test.ping").exits(1).says("Authorization error");
    run_as("nobody", top, &format!("key -L {}", login("fred"))).exits(1).says("Authorization error");
    run_as("nobody", top, &format!("key -L {}", login("admin"))).succeeds().prints("web1");
    // Root too has only the rights of the login.
    top.brine(&format!("exec '*' cmd.run id {}", login("fred"))).exits(1).says("permission denied for fred");
    top.brine("run manage.up -a sharedsecret --username admin --password no")
        .exits(1)
        .says("Authentication error");
    top.brine("exec '*' test.ping --password x").exits(2).says("--eauth METHOD");
    // The shared secret proves no name, so root's jobs stay root's.
    assert_eq!(names(&top.json(&format!("run jobs.list_jobs {}", login("root")))), [""; 0]);

    let mut terminal = Terminal::start(top.command("exec -a sharedsecret web1 test.echo typed"));
    terminal.wait_for_text("username: ");
    terminal.type_line("admin");
    terminal.wait_for_text("password: ");
    terminal.type_line(SECRET);
    assert!(!terminal.wait_for_text("typed").contains(SECRET));

    shell(&format!("install -d -o nobody {}", fleet.path("home").display()));
    top.set("token_file", json!(fleet.path("home/token")));
    run_as("nobody", top, &format!("exec -T web1 test.ping {}", login("admin"))).succeeds();
    run_as("nobody", top, "run manage.up").succeeds().prints("web2");
}

#[test]
fn a_mistake_in_external_auth_stops_the_node_and_names_the_fix() {
    let fleet = Fleet::new();
    for (methods, fix) in [
        (json!({"ldap": {"ann": [".*"]}}), "only `pam`, `file` and `sharedsecret`"),
        (json!({"sharedsecret": {"ann": [".*"]}}), "set the key `sharedsecret`"),
        (json!({"file": {"ann": [".*"]}}), "`^filename` is missing"),
        (json!({"file": {"^filename": "f", "^hashtyp": "md5"}}), "no setting `^hashtyp`"),
        (json!({"pam": {"ann": ["*"]}}), "under `pam`: for ann"),
    ] {
        fleet.relay("top").with("external_auth", methods).brine("node").exits(1).says(fix);
    }
}
