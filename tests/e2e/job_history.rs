//! `master_job_cache` and `event_return`, against a real PostgreSQL.

use std::path::Path;

use serde_json::json;

use crate::fleet::{Fleet, HELD_JOB, Node, Postgres, Running, names, program, wait_until};

fn keeping_jobs(relay: Node, postgres: &Postgres) -> Node {
    postgres.serve(&relay);
    relay.with("master_job_cache", "pgjsonb")
}

/// A master that writes to the database, and its minions `web1` and `web2`.
fn start(fleet: &Fleet, top: &Node) -> [Node; 2] {
    top.start();
    let minions = ["web1", "web2"].map(|id| fleet.minion(id, "top").started());
    top.admit(&["web1", "web2"]);
    minions
}

/// The queue is in order, so all that came before has been written once this has.
fn wait_for_queue(top: &Node, postgres: &Postgres) {
    let jid = top.brine("exec --show-jid web1 test.true").succeeds().jid();
    postgres.wait_for(&format!("SELECT count(*) FROM salt_returns WHERE jid = '{jid}'"), "1");
}

#[test]
fn jobs_and_events_land_in_salts_tables() {
    let (fleet, postgres) = (Fleet::new(), Postgres::started());
    let top = keeping_jobs(fleet.relay("top"), &postgres).with("event_return", "pgjsonb");
    top.set("event_return_whitelist", json!(["salt/job/*", "app/*"]))
        .set("event_return_blacklist", "app/noise");
    let [web1, _web2] = &start(&fleet, &top);

    let jid = top.brine("exec --show-jid 'web*' cmd.run 'echo hello; exit 3' cwd=/").exits(1).jid();
    let columns = "id, fun, return, success, full_ret->'retcode', full_ret->'fun_args', alter_time > now() - interval '5 min'";
    let row = |id| {
        format!(r#"{id}|cmd.run|"hello"|false|3|["echo hello; exit 3", {{"cwd": "/", "__kwarg__": true}}]|t"#)
    };
    let returns = format!("SELECT {columns} FROM salt_returns WHERE jid = '{jid}' ORDER BY id");
    postgres.wait_for(&returns, &[row("web1"), row("web2")].join("\n"));
    let load = "load->>'fun', load->>'tgt', load->>'tgt_type', load->>'user', load->'Minions'";
    let load = postgres.query(&format!("SELECT {load} FROM jids WHERE jid = '{jid}'"));
    assert_eq!(load, r#"cmd.run|web*|glob|root|["web1", "web2"]"#);

    for tag in ["app/noise", "other/tag", "app/deployed"] {
        web1.brine(&format!("call event.send {tag} version=2")).succeeds();
    }
    let events = "SELECT tag, data->>'id', data->'data'->'version', master_id FROM salt_events WHERE tag !~ '^salt/job/'";
    postgres.wait_for(events, "app/deployed|web1|2|top");
    let of_job =
        postgres.query(&format!("SELECT tag FROM salt_events WHERE tag LIKE '%{jid}%' ORDER BY tag"));
    assert_eq!(of_job, ["new", "ret/web1", "ret/web2"].map(|end| format!("salt/job/{jid}/{end}")).join("\n"));
    postgres.wait_for("SELECT count(*) FROM salt_returns WHERE fun = 'event.send' AND id = 'web1'", "3");
}

#[test]
fn masters_see_each_others_jobs_and_write_what_both_have_heard_once() {
    let postgres = Postgres::started();
    let fleet = Fleet::new().site("global", None, &["top-1", "top-2"]).site("eu", Some("global"), &["eu-1"]);
    let [first, second] =
        ["top-1", "top-2"].map(|id| keeping_jobs(fleet.relay(id), &postgres).with("event_return", "pgjsonb"));
    first.start();
    let syndic = fleet.relay("eu-1").started();
    first.accept(&["eu-1"]);
    fs_err::create_dir_all(second.pki_dir()).unwrap();
    for name in ["ca.crt", "ca.key"] {
        fs_err::copy(first.pki_dir().join(name), second.pki_dir().join(name)).unwrap();
    }
    second.start();
    let [web1, gone] = ["web1", "gone"].map(|id| fleet.minion(id, "eu-1").started());
    first.admit(&["web1", "gone"]);
    second.wait_for_minions(&["web1", "gone"]);
    gone.stop();
    first.wait_for_connected(1);

    let jid = first.issue("--ttl 1 '*' test.echo hello");
    second.wait_for_status(&jid, json!({"gone": "expired", "web1": "returned"}));
    for runner in ["lookup_jid", "list_job", "print_job", "exit_success"] {
        let line = format!("run jobs.{runner} {jid}");
        assert_eq!(second.json(&line), first.json(&line), "{runner}");
    }
    let listed = |relay: &Node, filter: &str| relay.json(&format!("run jobs.list_jobs {filter}"));
    assert_eq!(listed(&second, "search_function=test.echo"), listed(&first, "search_function=test.echo"));
    assert_eq!(names(&listed(&second, "search_function=test.echo start_time='2020-01-01 00:00'")), [&*jid]);
    assert_eq!(listed(&second, "end_time='2020-01-01 00:00'"), json!({}));
    second.brine(&format!("run jobs.retry {jid}")).exits(1).says("issued elsewhere");

    // A minion may give a job of its own the same id.
    postgres.query(&format!(
        "INSERT INTO salt_returns VALUES ('test.echo', '{jid}', '1', 'stranger', 'true', '{{}}')"
    ));
    second.wait_for_returns(&jid, json!({"web1": "hello"}));

    let from_below = syndic.issue("web1 test.echo below");
    web1.brine("call event.send app/deployed").succeeds();
    for master in [&first, &second] {
        master.brine(&format!("run jobs.cancel {from_below}")).exits(1);
        wait_for_queue(master, &postgres);
    }
    postgres.wait_for(&format!("SELECT count(*) FROM salt_returns WHERE jid = '{from_below}'"), "1");
    // Masters share their events too, and whichever is first writes each.
    postgres.wait_for("SELECT count(*) FROM salt_events WHERE data->>'fun' = 'test.true'", "4");

    // After an outage, one write has both a job and its outcomes.
    postgres.kill();
    let jid = first.issue("--ttl 1 gone test.ping");
    first.wait_for_status(&jid, json!({"gone": "expired"}));
    postgres.start();
    second.wait_for_status(&jid, json!({"gone": "expired"}));
    assert_eq!(postgres.query("SELECT count(*) FROM salt_events WHERE tag = 'app/deployed'"), "1");
}

#[test]
fn a_database_that_is_killed_in_the_middle_of_a_job_loses_and_doubles_nothing() {
    let (fleet, postgres) = (Fleet::new(), Postgres::started());
    let top = keeping_jobs(fleet.relay("top"), &postgres).with("event_return", "pgjsonb");
    top.set("keep_jobs_seconds", 1).set("returner.pgjsonb.keep_seconds", 0);
    let http = fleet.serve_http(&top, json!({}));
    let [web1, web2] = &start(&fleet, &top);
    let held = top.issue(&format!("'*' {HELD_JOB}"));
    web1.release();
    postgres.wait_for("SELECT id FROM salt_returns WHERE fun = 'cmd.run'", "web1");

    // The lock holds the next write in the middle of its transaction.
    let _lock = postgres.begin("salt", "BEGIN; LOCK salt_returns IN SHARE MODE; SELECT pg_sleep(600)");
    postgres
        .wait_for("SELECT count(*) FROM pg_locks WHERE mode = 'ShareLock' AND locktype = 'relation'", "1");
    web2.release();
    postgres.wait_for("SELECT count(*) FROM pg_locks WHERE NOT granted AND locktype = 'relation'", "1");
    postgres.kill();
    top.wait_for_log("master_job_cache cannot be written");
    assert_eq!(top.exec("'*' test.echo meanwhile"), json!({"web1": "meanwhile", "web2": "meanwhile"}));
    let listing = top.brine("run jobs.list_jobs").succeeds().says("only this relay's own jobs are listed");
    listing.prints(&held);
    top.brine("run jobs.lookup_jid 20200102030405000123").exits(1).says("PostgreSQL at 127.0.0.1");
    let lag = || {
        let page = http.get("/metrics").text;
        let value = page
            .lines()
            .find_map(|it| it.strip_prefix(r#"brine_export_lag_seconds{to="master_job_cache"} "#));
        value.unwrap().parse::<f64>().unwrap()
    };
    // By then the jobs are older than the relay would keep them.
    wait_until("the lag to grow", || lag() > 3.0);

    top.kill();
    top.start();
    postgres.start();
    let counts = "SELECT return, count(*), count(DISTINCT id) FROM salt_returns WHERE fun <> 'test.ping' GROUP BY 1 ORDER BY 1";
    postgres.wait_for(counts, "\"meanwhile\"|2|2\n\"released\"|2|2");
    postgres.wait_for(
        "SELECT count(*) FROM salt_events WHERE tag ~ '/ret/' AND data->>'fun' <> 'test.ping'",
        "4",
    );
    wait_until("the lag to go", || lag() == 0.0);
    wait_until("the relay to prune the job", || {
        top.brine(&format!("run jobs.cancel {held}")).stderr.contains("too old")
    });
    top.wait_for_returns(&held, json!({"web1": "released", "web2": "released"}));
}

#[test]
fn a_queue_that_is_sent_again_doubles_nothing() {
    let (fleet, postgres) = (Fleet::new(), Postgres::started());
    let top = keeping_jobs(fleet.relay("top"), &postgres).with("event_return", "pgjsonb");
    postgres.kill();
    let _minions = start(&fleet, &top);
    top.exec("'*' test.echo once");
    top.stop();
    let backup = fleet.path("backup");
    Running::start(program(Path::new("cp")).arg("-a").args([&top.cache_dir(), &backup])).finish().succeeds();
    postgres.start();
    for is_restored in [false, true] {
        if is_restored {
            fs_err::remove_dir_all(top.cache_dir()).unwrap();
            fs_err::rename(&backup, top.cache_dir()).unwrap();
        }
        top.start();
        top.wait_for_minions(&["web1"]);
        wait_for_queue(&top, &postgres);
        let markers =
            "SELECT count(*) FROM salt_events WHERE data->>'fun' = 'test.true' AND tag LIKE '%/new'";
        postgres.wait_for(markers, if is_restored { "2" } else { "1" });
        assert_eq!(postgres.query("SELECT count(*) FROM salt_returns WHERE fun = 'test.echo'"), "2");
        assert_eq!(postgres.query("SELECT count(*) FROM salt_events WHERE data->>'fun' = 'test.echo'"), "3");
        top.stop();
    }
}

#[test]
fn data_that_postgresql_refuses_holds_up_nothing() {
    let (fleet, postgres) = (Fleet::new(), Postgres::started());
    let top = keeping_jobs(fleet.relay("top"), &postgres).with("event_return", "pgjsonb");
    let [web1, _web2] = &start(&fleet, &top);
    fs_err::write(web1.path("binary"), b"a\0b\xff").unwrap();
    top.exec(&format!("web1 file.read {} binary=True", web1.path("binary").display()));
    top.exec(r#"web1 test.arg_clean '{"k\0": "\0"}' "'); DROP TABLE jids; --""#);
    top.brine(&format!("exec web1 no.such{}", "_function".repeat(9))).exits(1);
    top.exec("web1 test.ping,test.true ,");
    wait_for_queue(&top, &postgres);
    let return_of = |fun| postgres.query(&format!("SELECT return FROM salt_returns WHERE fun = '{fun}'"));
    assert_eq!(return_of("file.read"), r#""a\\x00b\\xff""#);
    assert!(return_of("test.arg_clean").contains(r#"[{"k\\x00": "\\x00"}, "'); DROP TABLE jids; --"]"#));
    assert_eq!(return_of("test.ping,test.true"), r#"{"test.ping": true, "test.true": true}"#);
    assert_eq!(postgres.query("SELECT length(fun) FROM salt_returns WHERE fun LIKE 'no.such%'"), "50");
    postgres.wait_for(
        "SELECT count(*) FROM salt_events WHERE tag ~ '/ret/' AND data->>'fun' <> 'test.ping'",
        "5",
    );

    // Whatever else the server cannot take: here a division by zero, for one row of a batch.
    postgres.query("ALTER TABLE salt_returns ADD CHECK (1 / (return <> '\"web2\"')::int = 1)");
    postgres.kill();
    top.exec("'*' grains.get id");
    postgres.start();
    let ids = "SELECT id, return FROM salt_returns WHERE fun = 'grains.get' ORDER BY id";
    postgres.wait_for(ids, "web1|\"web1\"\nweb2|\"VALUE_TRIMMED\"");
    top.wait_for_log("its values are trimmed");

    // Neither a row that fits in no form nor a table of events that is locked holds up the jobs.
    postgres.query("ALTER TABLE salt_returns ADD CHECK (1 / (fun <> 'test.false')::int = 1)");
    let _lock = postgres.begin("salt", "BEGIN; LOCK salt_events IN SHARE MODE; SELECT pg_sleep(600)");
    postgres
        .wait_for("SELECT count(*) FROM pg_locks WHERE mode = 'ShareLock' AND locktype = 'relation'", "1");
    top.brine("exec web1 test.false");
    wait_for_queue(&top, &postgres);
    top.wait_for_log("it is left out");
}

#[test]
fn what_stock_salt_has_written_is_read_and_old_rows_are_archived() {
    let (fleet, postgres) = (Fleet::new(), Postgres::started());
    let top = keeping_jobs(fleet.relay("top"), &postgres).with("keep_jobs_seconds", 0);
    let _minions = start(&fleet, &top);
    wait_for_queue(&top, &postgres);
    postgres.query(include_str!("job_history/stock.sql"));
    let recorded: serde_json::Value = include_str!("job_history/stock.json").parse().unwrap();
    let jid = &names(&recorded["list_jobs"])[0];
    assert_eq!(top.json(&format!("run jobs.lookup_jid {jid}")), recorded["lookup_jid"]);
    assert_eq!(top.json("run jobs.list_jobs search_function=test.echo"), recorded["list_jobs"]);

    postgres.query(&format!(
        "UPDATE salt_returns SET alter_time = now() - interval '2 hours', jid = '20200102030405000000' WHERE jid = '{jid}';
         UPDATE jids SET jid = '20200102030405000000' WHERE jid = '{jid}';
         INSERT INTO jids VALUES ('20200102030405000001', '{{}}');
         INSERT INTO salt_returns VALUES ('test.late', '20200102030405000001', 'true', 'late', 'true', '{{}}');
         INSERT INTO salt_events (tag, data, alter_time, master_id) VALUES ('old', '{{}}', '2020-01-02', 'top')"
    ));
    top.set("keep_jobs_seconds", 3600).set("archive_jobs", true).reload();
    postgres.wait_for("SELECT jid FROM jids_archive", "20200102030405000000");
    assert_eq!(postgres.query("SELECT fun FROM salt_returns_archive"), "test.echo");
    assert_eq!(postgres.query("SELECT tag FROM salt_events_archive"), "old");
    assert_eq!(
        postgres
            .query("SELECT fun FROM salt_returns JOIN jids USING (jid) WHERE fun <> 'test.ping' ORDER BY 1"),
        "test.late\ntest.true"
    );
}

#[test]
fn tls_is_checked_as_sslmode_says() {
    let (fleet, postgres) = (Fleet::new(), Postgres::started());
    let top =
        keeping_jobs(fleet.relay("top"), &postgres).with("returner.pgjsonb.sslmode", "require").started();
    let look_up = || top.brine("run jobs.lookup_jid 20200102030405000123");
    look_up().exits(1).says("does not support TLS");

    let certify =
        "for name in server other; do openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
        -subj /CN=db -addext subjectAltName=DNS:localhost -out $name.crt -keyout $name.key; done
        echo 'ssl = on' >>postgresql.conf
        printf 'local all all trust\nhostssl all all all scram-sha-256\n' >pg_hba.conf";
    let mut shell = program(Path::new("sh"));
    Running::start(shell.args(["-ec", certify]).current_dir(postgres.path("data"))).finish().succeeds();
    postgres.kill();
    postgres.start();
    for (mode, host, root, complaint) in [
        ("disable", "127.0.0.1", "None", "no encryption"),
        ("prefer", "127.0.0.1", "None", ""),
        ("require", "127.0.0.1", "other.crt", "certificate"),
        ("verify-ca", "127.0.0.1", "server.crt", ""),
        ("verify-full", "127.0.0.1", "server.crt", "not valid for name"),
        ("verify-full", "localhost", "server.crt", ""),
    ] {
        let root = if root == "None" { json!(root) } else { json!(postgres.path("data").join(root)) };
        top.set("returner.pgjsonb.sslmode", mode).set("returner.pgjsonb.host", host);
        top.set("returner.pgjsonb.sslrootcert", root).reload();
        look_up().exits(i32::from(!complaint.is_empty())).says(complaint);
    }
    top.set("returner.pgjsonb.pass", "not-the-password").reload();
    let refused = look_up().exits(1).says("password authentication failed");
    assert!(!(refused.stderr + &top.log()).contains("not-the-password"));
}

#[test]
fn a_mistake_in_the_settings_stops_the_node_and_names_the_fix() {
    for (key, value, fix) in [
        ("master_job_cache", "mongo", "use `pgjsonb`"),
        ("event_return", "smtp", "`smtp`"),
        ("returner.pgjsonb.port", "many", "`returner.pgjsonb.port` cannot be"),
        ("returner.pgjsonb.sslmode", "always", "verify-full"),
        ("returner.pgjsonb.sslcrl", "/etc/crl.pem", "not supported"),
    ] {
        let fleet = Fleet::new();
        let top = fleet.relay("top").with("master_job_cache", "pgjsonb").with(key, value);
        top.brine("node").exits(1).says(fix);
    }
}
