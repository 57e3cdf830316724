//! PostgreSQL and MariaDB, against real servers.

use crate::debian_root::{expect, in_debian_root, replay, shell};

#[test]
fn postgres_answers_as_in_salt() {
    replay("postgres");
}

#[test]
fn mysql_answers_as_in_salt() {
    replay("mysql");
}

#[test]
fn postgres_passwords_let_their_roles_log_in_and_stay_secret() {
    in_debian_root(|minion| {
        let down = "postgres_user.absent ada";
        expect(minion, down, false, "Is the server running");
        expect(minion, "postgres_user.present ada test=True", None::<bool>, "set to be created");
        start_postgres();
        // SASLprep turns the ligature into two letters.
        for (method, password) in
            [("scram-sha-256", r"it's \ ﬁne"), ("md5", "md5 is no hash"), ("False", "plain")]
        {
            let state = format!("postgres_user.present ada encrypted={method} password={}", quoted(password));
            assert!(!expect(minion, &state, true, "The user ada has been").contains(password));
            expect(minion, &state, true, "already present");
            let login = ["user=ada", "host=127.0.0.1", &format!("password={password}")];
            let rows =
                minion.text(&[&["postgres.psql_query", "select current_user as me"], &login[..]].concat());
            assert_eq!(rows, "[{'me': 'ada'}]");
        }
        assert_eq!(shell("grep -c -e ﬁne -e 'is no hash' /var/log/postgresql/*.log || true"), "0\n");
        let (_, retcode) = minion.call(&["postgres.version", "user=ada", "host=127.0.0.1", "password=wrong"]);
        assert_eq!(retcode, 1);
        expect(minion, "postgres_user.present ada password=False", true, "has been updated");
        expect(minion, "postgres_user.present ada password=False", true, "already present");

        // Odd names are only names, and a query is only SQL.
        let odd = quoted(r#"o'd"d\! :x; host=y"#);
        for state in [
            format!("postgres_user.present {odd}"),
            format!("postgres_database.present {odd} owner={odd}"),
            format!("postgres_schema.present {odd} dbname={odd}"),
            format!(
                "postgres_privileges.present ada object_name={odd} object_type=schema privileges=ALL maintenance_db={odd}"
            ),
        ] {
            expect(minion, &state, true, " been ");
            expect(minion, &state, true, "already");
        }
        assert_eq!(minion.call(&["postgres.psql_query", "select 1) to stdout;\n\\! touch /tmp/ran\n"]).1, 1);
        assert_eq!(shell("ls /tmp/ran || true"), "");
    });
}

#[test]
fn postgres_converges_where_salt_does_not() {
    in_debian_root(|minion| {
        start_postgres();
        psql("postgres", "create role ada; create database shop;");
        psql(
            "shop",
            "create table a (id serial primary key); create table b (); create schema s; create view s.v as select 1;
            create function f(int) returns int language sql return 1; create type pair as (x int);
            create type mood as enum ('ok'); create sequence n;
            create function json_agg(name) returns json language sql return (1 / 0)::text::json;",
        );
        let privileges = "postgres_privileges.present ada maintenance_db=shop";
        let revoked = "postgres_privileges.absent maintenance_db=shop";
        for state in [
            format!("{privileges} object_name=ALL object_type=table privileges=[SELECT]"),
            format!("{privileges} object_name=a object_type=table privileges=[ALL]"),
            format!("{privileges} object_name=b object_type=table privileges=[SELECT] grant_option=True"),
            format!("{privileges} 'object_name=f(int)' object_type=function privileges=[EXECUTE]"),
            format!("{revoked} ada object_name=ALL object_type=table privileges=[SELECT,INSERT]"),
            format!("{revoked} public object_name=shop object_type=database privileges=[CONNECT]"),
            "postgres_database.present shop owner=ada owner_recurse=True".into(),
            "postgres_extension.present hstore ext_version=1.4 maintenance_db=shop".into(),
            "postgres_extension.present hstore ext_version=1.8 schema=s maintenance_db=shop".into(),
            "postgres_language.absent plpgsql maintenance_db=shop".into(),
        ] {
            expect(minion, &format!("{state} test=True"), None::<bool>, "");
            assert_ne!(expect(minion, &state, true, ""), "{}", "{state}");
            assert_eq!(expect(minion, &state, true, ""), "{}", "{state}");
        }
        let owners = "select distinct relowner::regrole from pg_class where relname in ('a', 'a_id_seq', 'v', 'n', 'pair')
            union select proowner from pg_proc where proname = 'f' union select typowner from pg_type where typname = 'mood'";
        assert_eq!(psql("shop", owners), "ada\n");

        // The database's own json_agg is not called.
        assert_eq!(minion.text(&["postgres.user_exists", "pg_monitor", "maintenance_db=shop"]), "True");

        let halfway = "postgres_database.present shop owner=postgres tablespace=nowhere";
        assert_eq!(expect(minion, halfway, false, "does not exist"), "{'shop': 'Parameters changed'}");
        // A role and its groups are one transaction.
        assert_eq!(expect(minion, "postgres_user.present bob groups=nobody", false, "does not exist"), "{}");
        assert_eq!(minion.text(&["postgres.user_exists", "bob"]), "False");
        expect(minion, "postgres_schema.absent s dbname=nowhere", true, "not present");

        let cluster = "postgres_cluster.present reports version=15 port=5440";
        expect(minion, &format!("{cluster} test=True"), None::<bool>, "set to be created");
        assert_eq!(expect(minion, cluster, true, "has been created"), "{'15/reports': 'Present'}");
        expect(minion, cluster, true, "already present");
        expect(minion, "postgres_cluster.present reports version=15 port=5441", false, "wrong parameters");
        expect(minion, "postgres_cluster.absent reports version=15", true, "has been removed");
        assert_eq!(minion.text(&["postgres.cluster_list"]), "['15/main']");
    });
}

#[test]
fn mysql_quotes_everything_and_converges_where_salt_does_not() {
    in_debian_root(|minion| {
        expect(minion, "mysql_database.absent shop", false, "MySQL Error 2002");
        shell(
            "/etc/init.d/mariadb start; mariadb -e \"set global sql_mode = concat(@@sql_mode, ',NO_BACKSLASH_ESCAPES,ANSI_QUOTES')\"",
        );
        let (odd, password) = (r#"o'd"d`\ $end$;"#, r#"p'a"s\ #s"#);
        let on_odd = format!("user={} database={}", quoted(odd), quoted(&format!("{odd}.*")));
        shell(
            "mariadb -e 'create database shop; create table shop.t (a int, b int); create procedure shop.p() select 1'",
        );
        for state in [
            format!("mysql_database.present {}", quoted(odd)),
            format!("mysql_user.present {} password={}", quoted(odd), quoted(password)),
            format!("mysql_grants.present g grant=all {on_odd}"),
            format!("mysql_grants.present g grant=all {on_odd} grant_option=True"),
            format!("mysql_grants.present g grant=select,insert {on_odd} revoke_first=True"),
            format!("mysql_grants.absent g grant=insert,delete {on_odd}"),
            "mysql_user.present ada password=x allow_passwordless=True".into(),
            "mysql_grants.present g 'grant=select (a, `b`), update (B)' user=ada database=shop.t".into(),
            "mysql_grants.present g grant=execute user=ada 'database=PROCEDURE shop.p' escape=False".into(),
            "mysql_user.present ada unix_socket=True".into(),
            "mysql_user.present ada password=y".into(),
            "mysql_database.present shop character_set=utf8".into(),
        ] {
            expect(minion, &format!("{state} test=True"), None::<bool>, "");
            assert_ne!(expect(minion, &state, true, ""), "{}", "{state}");
            assert_eq!(expect(minion, &state, true, ""), "{}", "{state}");
        }
        assert!(minion.text(&["mysql.user_grants", odd]).contains("GRANT SELECT ON"));
        assert!(!minion.text(&["mysql.user_grants", odd]).contains("OPTION"));
        assert_eq!(minion.text(&["mysql.verify_login", odd, password]), "True");
        assert_eq!(minion.text(&["mysql.verify_login", "ada"]), "False");
        expect(
            minion,
            "mysql_grants.present g 'grant=all on *.* to ada -- ' user=ada database=a.b",
            false,
            "Invalid grant",
        );
        expect(minion, "mysql_database.absent mysql", false, "may not be removed");

        // The client's own commands are off, and it sends no local file.
        for script in [
            "system touch /tmp/ran",
            r"\! touch /tmp/ran",
            "tee /tmp/ran",
            "load data local infile '/etc/hostname' into table t;",
        ] {
            std::fs::write("/srv/salt/odd.sql", format!("{script}\n")).unwrap();
            expect(
                minion,
                "mysql_query.run_file q database=shop query_file=salt://odd.sql",
                false,
                "MySQL Error",
            );
        }
        assert_eq!(shell("ls /tmp/ran || true"), "");
        std::fs::write(
            "/srv/salt/q.sql",
            "delimiter //\ncreate procedure q() begin select 'a;b' x; end//\ncall q()//\n",
        )
        .unwrap();
        expect(
            minion,
            "mysql_query.run_file q database=shop query_file=salt://q.sql",
            true,
            "[{'x': 'a;b'}]",
        );

        let stored =
            "mysql_query.run q database=shop 'query=select 1 n' output=grain grain=g key=k overwrite=False";
        expect(minion, stored, true, "'rows returned': 1");
        expect(minion, stored, true, "Grain g:k already set");
        assert_eq!(minion.text(&["grains.get", "g:k:results"]), "[{'n': '1'}]");
        assert!(minion.text(&["mysql.processlist"]).contains("'Time': 0, "));
        assert!(minion.text(&["mysql.user_info", "ada"]).contains("'max_questions': 0, "));

        // Once root has a password, it is the one to connect with.
        expect(minion, "mysql_user.present root password=new", true, "has been changed");
        expect(minion, "mysql_user.present root password=new", true, "with the desired password");
    });
}

fn quoted(text: &str) -> String {
    shlex::try_quote(text).unwrap().into_owned()
}

fn start_postgres() {
    // The rule md5 takes both kinds of hash. Debian's wrapper of psql would take most of the time.
    shell(
        "sed -i s/scram-sha-256/md5/ /etc/postgresql/15/main/pg_hba.conf
        ln -s /usr/lib/postgresql/15/bin/psql /run/bin
        pg_ctlcluster 15 main start -- -w -o '-c fsync=off -c log_statement=all'",
    );
}

fn psql(database: &str, script: &str) -> String {
    shell(&format!(
        "printf %s {} | runuser -u postgres -- psql -qAt -v ON_ERROR_STOP=1 {database}",
        quoted(script)
    ))
}
