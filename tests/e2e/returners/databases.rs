//! `pgjsonb`, `mysql` and `redis`.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::{RECORDED_JOB, lines, recorded, run, start, wait_for_empty_queue};
use crate::events::Watcher;
use crate::fleet::{Fleet, HELD_JOB, MariaDb, Node, Postgres, Redis, wait_until};

const COLUMNS: &str =
    "SELECT table_name, column_name, data_type, character_maximum_length, is_nullable, column_key
    FROM information_schema.columns WHERE table_schema = 'salt' ORDER BY 1, ordinal_position";

#[test]
fn databases_get_salts_rows_once_even_if_killed_in_a_job() {
    let (fleet, postgres, mariadb, redis) =
        (Fleet::new(), Postgres::started(), MariaDb::started(), Redis::started());
    let (top, web1) = (fleet.relay("top"), fleet.minion("web1", "top").with("redis", redis.settings()));
    postgres.serve(&web1);
    [&top, &web1].into_iter().for_each(|node| mariadb.serve(node));
    top.set("event_return", "mysql").set("event_return_whitelist", "app/*");
    start(&top, &web1);
    let watcher = Watcher::at(&top);

    let jid = run(&top, &format!("{RECORDED_JOB} --return mysql,redis,pgjsonb"));
    wait_for_empty_queue(&web1);
    assert_eq!(mariadb.query(COLUMNS), recorded("mysql columns", ""));
    let rows = mariadb.query("SELECT fun, jid, `return`, id, success, full_ret FROM salt_returns");
    assert_eq!(rows, recorded("mysql", &jid));
    let entry = |key: &str| {
        let read = [("hash", "HGETALL"), ("string", "GET"), ("set", "SMEMBERS")];
        let (_, read) = read.into_iter().find(|(kind, _)| redis.ask(0, &["TYPE", key]) == *kind).unwrap();
        let hours = redis.ask(0, &["TTL", key]).parse::<f64>().unwrap() / 3600.0;
        (key.to_owned(), json!([redis.ask(0, &[read, key]), hours.round() as i64]))
    };
    assert_eq!(redis.ask(0, &["KEYS", "*"]).lines().map(entry).collect::<Value>(), recorded("redis", &jid));
    assert_eq!(postgres.query("SELECT id, fun, success FROM salt_returns"), "web1|test.echo|true");
    run(&top, "web1 test.true --return redis --return-kwargs '{db: 3}'");
    wait_until("the other database", || redis.ask(3, &["SMEMBERS", "minions"]) == "web1");
    wait_for_empty_queue(&web1);

    let all = "--return mysql,redis,pgjsonb,rawfile_json";
    let mut held = top.spawn(&format!("exec --show-jid web1 {HELD_JOB} {all}"));
    web1.wait_for_start();
    postgres.kill();
    mariadb.kill();
    redis.kill();
    web1.release();
    let held = held.finish().succeeds().prints("released").jid();
    let later = run(&top, &format!("web1 test.echo later {all}"));
    top.brine("run event.send app/meanwhile").succeeds();
    lines(&web1, "var/log/salt/events", 2);
    web1.brine("call test.echo called --return mysql").succeeds().says("the node keeps the return");
    wait_until("three reports", || watcher.seen("salt/minion/web1/returner/failing").len() == 3);
    assert_eq!(web1.log().matches("its returns wait").count(), 3);

    // As if the minion had died between a write and its note of that.
    web1.kill();
    for returner in ["mysql", "pgjsonb"] {
        let folder = web1.cache_dir().join("returners").join(returner);
        let mode = |path| fs_err::metadata(path).unwrap().permissions().mode() & 0o777;
        assert_eq!([folder.clone(), folder.join("0")].map(mode), [0o700, 0o600]);
        fs_err::copy(folder.join("0"), folder.join("8")).unwrap();
    }
    web1.start();
    postgres.start();
    mariadb.start();
    redis.start();
    web1.reload();
    wait_for_empty_queue(&web1);
    let returns =
        mariadb.query(&format!("SELECT `return` FROM salt_returns IGNORE INDEX (jid) WHERE jid != '{jid}'"));
    assert_eq!(returns, "\"released\"\n\"later\"\n\"called\"");
    assert_eq!(
        postgres.query("SELECT jid FROM salt_returns ORDER BY alter_time"),
        [&*jid, &held, &later].join("\n")
    );
    assert!(redis.ask(0, &["HGET", &format!("ret:{held}"), "web1"]).contains("released"));
    assert_eq!(redis.ask(0, &["GET", "web1:test.echo"]), later);
    watcher.wait_for("salt/minion/web1/returner/recovered");
    mariadb.wait_for("SELECT tag, master_id FROM salt_events", "app/meanwhile\ttop");
    assert!(!web1.log().contains("redis-secret"));

    no_return_is_too_odd_for_mysql(&top, &web1, &mariadb);
    mysql_is_reached_over_tls(&web1, &mariadb);

    mariadb.query("TRUNCATE salt_returns");
    let by_socket =
        json!({"host": "localhost", "unix_socket": mariadb.path("sock"), "user": "root", "pass": "None"});
    web1.set("mysql", by_socket)
        .set("redis", json!({"unix_socket_path": redis.socket(), "password": "redis-secret"}));
    assert_eq!(web1.brine("call --local test.false --return mysql,redis").stderr, "");
    assert_eq!(mariadb.query("SELECT fun FROM salt_returns"), "test.false");
    assert_eq!(redis.ask(0, &["EXISTS", "web1:test.false"]), "1");
}

fn no_return_is_too_odd_for_mysql(top: &Node, web1: &Node, mariadb: &MariaDb) {
    mariadb.query(
        "TRUNCATE salt_returns; ALTER TABLE salt_returns CONVERT TO CHARACTER SET utf8, ADD CHECK (fun != 'test.true')",
    );
    for job in ["test.true", "cmd.run 'seq 200000' --out=quiet", r#"test.echo "🧂'); --""#] {
        run(top, &format!("web1 {job} --return mysql"));
    }
    mariadb.wait_for("SELECT `return` FROM salt_returns", "\"VALUE_TRIMMED\"\n\"\\ud83e\\uddc2'); --\"");
    web1.wait_for_log("the row is refused");
}

/// Its user may only insert.
fn mysql_is_reached_over_tls(web1: &Node, mariadb: &MariaDb) {
    mariadb.query(
        "TRUNCATE salt_returns; GRANT INSERT ON salt.* TO strict IDENTIFIED BY 'p@ss word' REQUIRE X509",
    );
    web1.set("mysql.user", "strict").set("mysql.pass", "p@ss word").set("mysql.ssl_ca", "None");
    let call = || web1.brine("call --local test.ping --return mysql").succeeds();
    assert!(!call().says("Access denied").stderr.contains("p@ss"));
    for (key, name) in [("ssl_ca", "other.crt"), ("ssl_cert", "client.crt"), ("ssl_key", "client.key")] {
        web1.set(&format!("mysql.{key}"), json!(mariadb.path(name)));
    }
    call().says("certificate");
    web1.set("mysql.ssl_ca", json!(mariadb.path("ca.crt")));
    assert_eq!(call().stderr, "");
    assert_eq!(mariadb.query("SELECT fun FROM salt_returns"), "test.ping");
}
