//! What a user sees and does in the browser.

use serde_json::json;

use super::browser::{Browser, ENTER, ESCAPE, TAB};
use super::{PASSWORD, Site, serve, sign_in};
use crate::fleet::{Fleet, HELD_JOB, Http, Terminal, binary, program};

impl Browser {
    #[track_caller]
    fn review_and_run(&self) -> &Self {
        self.click("Review and run").sees("dialog h2", "Run").click("Run")
    }
}

#[test]
fn a_keyboard_signs_in_accepts_a_key_and_comes_back_after_the_session_ends() {
    let (site, browser) = (Site::start([]), Browser::start());
    browser.open(&format!("{}/", site.http.url));
    browser.sees("form button:enabled", "Sign in").press(&format!("admin{TAB}wrong{ENTER}"));
    browser.sees("[role=alert]", "The name or password is wrong").sees_only(".top", &[]);
    browser.press(&format!("{PASSWORD}{ENTER}")).sees("h1:focus", "Tree").sees("main", "No jobs yet");

    browser.tab_to("Keys").press(ENTER).sees("main", "No pending keys");
    let [wanted, _other] = ["web1", "web2"].map(|id| site.fleet.minion(id, "top").started());
    browser.sees_only("tbody strong", &["web1", "web2"]).tab_to("Accept web1").press(ENTER);
    let finger = wanted.brine("key --finger-local").succeeds().stdout;
    let shown = browser.sees("dialog", "Accept the key of web1?").texts("dialog .fingerprint").concat();
    assert!(shown.len() > 64 && finger.contains(&shown.replace(' ', "")), "{shown} is not in {finger}");
    browser.press(ESCAPE).sees_only("dialog[open]", &[]);
    assert_eq!(site.top.json("key -L")["minions"], json!([]));
    browser.press(ENTER).tab_to("Accept").press(ENTER).sees_only("tbody strong", &["web2"]);
    site.top.wait_for_minions(&["web1"]);
    assert_eq!(site.top.json("key -L")["minions_pre"], json!(["web2"]));

    let with_its_token = || {
        let token = browser.script("return sessionStorage.getItem('brine-token')");
        Http { token: Some(token.as_str().unwrap().to_owned()), ..site.http.clone() }
    };
    with_its_token().post("/logout", &json!({})).ok();
    browser.sees("[role=alert]", "Your session has ended").sees_only("tbody", &[]);
    sign_in(&browser, "admin", PASSWORD);
    browser.sees_only("tbody strong", &["web2"]);

    let last = with_its_token();
    browser.tab_to("Sign out").press(ENTER).sees("h1", "Sign in to Brine");
    last.get("/console/api/session").has_status(401);
    browser.assert_no_errors();
}

#[test]
fn a_job_is_previewed_fills_in_and_folds_and_a_state_shows_its_diff() {
    let site = Site::start(["db1", "web1", "web2", "web3"]);
    let browser = site.browse("admin", "minions");
    browser.sees_only("tbody .opener", &["db1", "web1", "web2", "web3"]).pick("Kind of target", "Compound");
    browser.fill("Target", "web1 and and").sees("[role=alert]", "Cannot show this");
    browser.fill("Target", "G@role:db or web3").sees_only("tbody .opener", &["db1", "web3"]);
    browser.click("db1").sees(".output", "role db");

    browser.click("Run a job on 2 minions").sees_only(".names li", &["db1", "web3"]);
    browser.fill("Target", "G@role:web").sees_only(".names li", &["web1", "web2", "web3"]);
    let (function, arguments) = HELD_JOB.split_once(' ').unwrap();
    browser.fill("Function", function).fill("Arguments", "'unclosed").review_and_run();
    browser.sees("[role=alert]", "quote");
    browser.fill("Arguments", &arguments.replace('\n', "; ")).click("Review and run");
    browser.sees("dialog", "Run cmd.run on 3 minions?").click("Run").sees("[data-site=global]", "3 running");
    site.minions[1].release();
    browser.sees("[data-site=global]", "1 succeeded, 2 running");
    site.minions[2..].iter().for_each(|minion| minion.release());
    browser.sees_only(".fold .head", &["Succeeded web[1-3] 3 minions"]).sees_only(".output", &["released"]);
    assert_eq!(site.minions.each_ref().map(|minion| minion.starts()), [0, 1, 1, 1]);

    let file = site.fleet.path("motd");
    fs_err::write(&file, "same\nold\n").unwrap();
    let states = json!({
        "motd": {"file.managed": [{"name": file}, {"contents": "same\nnew\n"}]},
        "quiet": {"test.nop": []},
    });
    site.top.write("srv/salt/motd.sls", &states.to_string());
    browser.click("Run a job").fill("Function", "state.apply").fill("Arguments", "motd").click("Dry run");
    browser.review_and_run().sees_only(".fold .who", &["web[1-3]"]);
    browser.sees_only("del", &["-old"]).sees_only("ins", &["+new"]).sees(".states", "Would change");
    browser.sees_only(".states strong", &["motd"]).click("Show 1 unchanged state");
    browser.sees_only(".states strong", &["motd", "quiet"]);
    assert_eq!(fs_err::read_to_string(&file).unwrap(), "same\nold\n");

    site.top.issue(&format!("db1 {HELD_JOB}"));
    browser
        .click("Jobs")
        .sees("tbody tr:first-child", "root")
        .click("cmd.run")
        .sees("main", "root at top")
        .sees("main", "1 running");
    browser.click("Cancel the job").sees("dialog", "Cancel this job?").click("Cancel the job");
    browser.sees("main", "Finished on 1 of 1 minion").assert_no_errors();
}

#[test]
fn a_diff_parts_the_lines_of_a_file_with_no_final_newline() {
    let site = Site::start(["web1"]);
    let managed = |(id, old, new): (&str, &str, &str)| {
        let file = site.fleet.path(id);
        fs_err::write(&file, old).unwrap();
        (id.to_owned(), json!({"file.managed": [{"name": file}, {"contents": new}]}))
    };
    let files = [
        ("a", "same\nold", "same\nnew\nmore\n"),
        ("b", "1+1", "1+1\n"),
        ("c", "1+1", "2+2\n"),
        ("d", "x+y\n", "z\n"),
    ];
    site.top.write("srv/salt/ends.sls", &serde_json::Value::from_iter(files.map(managed)).to_string());
    let browser = site.browse("admin", &format!("jobs/{}", site.top.issue("web1 state.apply ends")));
    browser.sees_only("del", &["-old", "-1+1", "-1+1+2+2", "-x+y"]);
    browser.sees_only("ins", &["+new +more", "+1+1", "+z"]);
    browser.sees(".states li:nth-child(3)", "runs on into the first added one").assert_no_errors();
}

#[test]
fn a_long_state_run_comes_in_pages_with_its_failures_first() {
    let site = Site::start(["web1"]);
    let states = "{% for n in range(51) %}\ns{{ n }}: test.succeed_with_changes\n{% endfor %}\n";
    site.top.write("srv/salt/long.sls", &format!("{states}last: test.fail_without_changes\n"));
    let browser = site.browse("admin", &format!("jobs/{}", site.top.issue("web1 state.apply long")));
    browser.sees(".pager", "1–50 of 52").sees_only(".states li:nth-child(-n+2) strong", &["last", "s0"]);
    browser.click("Next").sees_only(".states strong", &["s49", "s50"]).assert_no_errors();
}

#[test]
fn a_partition_of_the_demo_appears_with_its_backlog_and_heals() {
    let temporary = tempfile::tempdir().unwrap();
    let mut demo = program(&binary());
    demo.arg("demo").env("TMPDIR", temporary.path());
    let (mut terminal, browser) = (Terminal::start(demo), Browser::start());
    let screen = terminal.wait_for_text("demo [cut eu]> ");
    let printed = |name| screen.lines().find_map(|line| line.strip_prefix(name)).unwrap().trim();
    browser.open(printed("  address "));
    sign_in(&browser, printed("  user "), printed("  password "));
    browser.sees("[data-site=eu]", "3 of 3 minions").sees(".figures", "Keys pending 1");

    terminal.type_line("cut eu");
    browser.sees("[data-site=eu].cut", "Cut for").sees("[data-site=eu]", "eu-1 out of reach");
    terminal.type_line("job");
    browser.sees("[data-site=eu]", "3 deliveries waiting").sees("[data-site=us]", "2 of 2 minions");
    browser.click("cmd.run 'date").sees("[data-site=eu]", "3 queued").sees("[data-site=us]", "2 succeeded");

    terminal.type_line("heal eu");
    browser.sees("[data-site=eu]", "3 succeeded").click("Tree").sees("[data-site=eu].up", "3 of 3 minions");
    browser.sees(".figures", "Deliveries waiting 0");

    terminal.type_line("quit");
    terminal.process.finish().succeeds();
    browser.sees("[role=alert]", "The relay does not answer").sees("main", "Tree").assert_no_errors();
}

#[test]
fn sites_stand_in_the_order_of_their_numbers() {
    let fleet = Fleet::new()
        .site("global", None, &["top"])
        .site("dc10", Some("global"), &["a"])
        .site("dc2", Some("global"), &["b"])
        .site("annex", Some("dc2"), &["c"]);
    let top = fleet.relay("top");
    let (http, browser) = (serve(&fleet, &top), Browser::start());
    top.start();
    browser.open(&format!("{}/console/", http.url));
    sign_in(&browser, "admin", PASSWORD);
    browser.sees_only(".site h2", &["global", "dc2", "annex", "dc10"]).assert_no_errors();
}

#[test]
fn hostile_text_stays_text() {
    const ID: &str = "<img src=x onerror=alert(1)>*";
    const MARKUP: &str = "</pre><script>alert(2)</script><a href=javascript:alert(3)>x</a>";
    let site = Site::start([]);
    let minion =
        site.fleet.minion("hostile", "top").with("id", ID).with("grains", json!({"osfinger": MARKUP}));
    minion.start();
    let browser = site.browse("admin", "keys");
    let assert_harmless = || {
        browser.sees_only("body script, main img, dialog img, [href^=javascript], [onerror]", &[]);
        browser.assert_no_errors();
    };
    browser.sees_only("tbody strong", &[ID]).click("Accept <img").sees("dialog h2", ID);
    assert_harmless();
    browser.click("Accept").sees("main", "No pending keys").click("Minions").sees("tbody td", MARKUP);
    browser.sees("tbody", "Connected").click("<img").sees(".output", MARKUP);
    assert_harmless();

    let file = site.fleet.path("return");
    fs_err::write(&file, format!("{MARKUP}\x1b[2J\u{202E}gnp.exe\n")).unwrap();
    let open = |jid: String| browser.open(&format!("{}/console/#/jobs/{jid}", site.http.url));
    open(site.top.issue(&format!("'*' file.read {}", file.display())));
    browser.sees_only(".output", &[&format!("{MARKUP}␛[2J‹U+202E›gnp.exe")]).sees(".who", "<img");
    assert_harmless();

    let state = json!({ MARKUP: {"file.managed": [{"name": file}, {"contents": format!("{ID}\n")}]} });
    site.top.write("srv/salt/hostile.sls", &state.to_string());
    open(site.top.issue("'*' state.apply hostile"));
    browser.sees_only(".states strong", &[MARKUP]).sees("del", MARKUP).sees("ins", ID);
    assert_harmless();

    // Were a page to slip, the browser itself would refuse.
    let slip = "try { document.body.innerHTML = '<b>'; return 'parsed' } catch (error) { return error.name }";
    assert_eq!(browser.script(slip), "TypeError");
}

#[test]
fn a_user_with_few_rights_is_told_what_is_closed() {
    let site = Site::start(["db1", "web1"]);
    let roots = site.top.issue("'*' test.echo secret");
    let browser = site.browse("webmaster", "");
    browser.sees("main", "You may not see the tree").sees("main", "No jobs yet");
    browser.click("Keys").sees("main", "You may not see keys");
    browser
        .click("Minions")
        .sees_only("tbody .opener", &["web1"])
        .click("web1")
        .sees("main", "Its grains need");

    browser
        .click("Run a job")
        .sees("h1", "Run a job")
        .fill("Target", "*")
        .sees_only(".names li", &["web1"])
        .fill("Function", "test.ping");
    browser.review_and_run().sees("[role=alert]", "permission denied");
    browser.fill("Target", "web*").review_and_run().sees_only(".output", &["True"]);

    browser.open(&format!("{}/console/#/jobs/{roots}", site.http.url));
    browser.sees("[role=alert]", "Permission denied").sees(".top", "webmaster").assert_no_errors();
}
