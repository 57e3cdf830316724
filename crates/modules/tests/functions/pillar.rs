//! Pillar, and the functions that templates use. `tests/record/pillar.py` has recorded stock Salt's answers.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use brine_files::Roots;
use brine_modules::{Host, compile_pillar};
use brine_proto::files::PillarRequest;
use brine_value::{Map, Value, json, map, yaml};

use crate::minion::{Minion, field, settings};

#[test]
fn trees_compile_as_at_a_stock_master() {
    let (cases, answers) = (cases(), answers("tree"));
    let trees = part(&cases, "trees");
    assert_eq!(answers.len(), trees.len());
    let mut differences = Vec::new();
    for answer in answers {
        let case = trees[field(&answer, "tree")].as_map().unwrap();
        let mut pillar = compile(tempfile::tempdir().unwrap().path(), case, part(&cases, "grains"));
        let errors = pillar.remove_str("_errors").unwrap_or(Value::List(Vec::new()));
        let first_lines = errors.as_list().unwrap().iter().map(|it| it.as_str().unwrap().lines().next());
        let expected = json::parse(field(&answer, "pillar").as_str().unwrap()).unwrap();
        if pillar.to_string() != expected.to_string()
            || first_lines.collect::<Value>() != *field(&answer, "errors")
        {
            differences.push(format!("Salt: {answer}\nours: {pillar} with {errors}"));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n\n"));
}

#[test]
fn calls_return_what_they_do_on_a_stock_minion() {
    let (cases, answers) = (cases(), answers("words"));
    let case = part(&cases, "minion");
    assert_eq!(answers.len(), case.get_str("calls").unwrap().to_string().lines().count());
    let minion = minion(&case);
    let root = minion.folder.path().to_str().unwrap();
    fs::write(minion.folder.path().join("grains"), to_json(part(&cases, "grains"))).unwrap();
    // Salt's order varies.
    assert_eq!(minion.text(&["cp.envs"]), "['base', 'prod']");
    let mut differences = Vec::new();
    for answer in answers {
        let words = field(&answer, "words").as_list().unwrap();
        let words: Vec<_> = words.iter().map(|word| word.to_string().replace("ROOT", root)).collect();
        let (value, retcode) = minion.call(&words.iter().map(String::as_str).collect::<Vec<_>>());
        let same = match answer.as_map().unwrap().get_str("starts") {
            Some(start) => value.to_string().starts_with(&start.to_string()),
            None => field(&answer, "return").to_string() == value.repr().replace(root, "ROOT"),
        };
        if !same || *field(&answer, "retcode") != retcode.into() {
            differences.push(format!("Salt: {answer}\nours: {} with retcode {retcode}", value.repr()));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n\n"));
}

#[test]
fn a_false_id_grain_gets_no_other_minions_pillar() {
    let files = map! {
        "base/top.sls" => "base: {'*': [a], 'G@id:db1': [secret], db1: [secret]}",
        "base/a.sls" => "k: {{ grains.id }} {{ salt['grains.get']('id') }} {{ salt['config.get']('id') }} {{ grains.os }}",
        "base/secret.sls" => "secret: 1",
    };
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("grains"), "{id: master, os: MasterOS}").unwrap();
    let case = map! { "files" => files, "options" => map! { "id" => "master" } };
    let pillar = compile(folder.path(), &case, map! { "id" => "db1", "os" => "Debian" });
    assert_eq!(pillar, map! { "k" => "web1 web1 web1 Debian" });
}

#[test]
fn a_pillar_template_cannot_act_on_the_master() {
    for call in ["['grains.setval']('a', 1)", "['saltutil.kill_all_jobs']()", "['state.apply']()"] {
        let folder = tempfile::tempdir().unwrap();
        let files = map! { "base/a.sls" => format!("k: {{{{ salt{call} }}}}") };
        let case = map! { "files" => files, "options" => map! { "pillar_safe_render_error" => false } };
        let pillar = compile(folder.path(), &case, Map::new());
        assert!(errors(&pillar).contains(call.split('\'').nth(1).unwrap()), "{pillar}");
        assert!(!folder.path().join("grains").exists());
    }
}

#[test]
fn what_cannot_be_compiled_is_an_error() {
    let chain: Map = (0..100).map(|n| (format!("base/a{n}.sls"), format!("include: [a{}]", n + 1))).collect();
    let deep = format!("include: [b: {{key: '{}k'}}]", "k:".repeat(500));
    let top = |text: &str| map! { "files" => map! { "base/top.sls" => text } };
    for (case, message) in [
        (map! { "top" => vec!["a0"], "files" => chain }, "over 64 levels"),
        (map! { "files" => map! { "base/a.sls" => deep, "base/b.sls" => "b: 1" } }, "nests over"),
        (
            map! { "options" => map! { "ext_pillar" => vec![map! { "git" => "x" }] } },
            "Failed to load ext_pillar git",
        ),
        (top("base: {'*': [match: golb, a]}"), "unknown matcher 'golb'"),
        (top("base: {'not C@eu': [a]}"), "sites (C@)"),
        (top("[base]"), "does not render to a dictionary"),
    ] {
        let pillar = compile(tempfile::tempdir().unwrap().path(), &case, Map::new());
        assert!(errors(&pillar).contains(message), "{pillar}");
    }
}

#[test]
fn a_failed_render_never_reads_as_a_missing_key() {
    let minion = minion(
        &map! { "pillar" => map! { "base/top.sls" => "base: {'*': [a]}", "base/a.sls" => "secret: [" } },
    );
    for words in [
        &["pillar.items"][..],
        &["pillar.raw"],
        &["pillar.get", "secret"],
        &["pillar.item", "secret"],
        &["config.get", "secret"],
        &["match.pillar", "secret:*"],
        &["cmd.run", "echo {{ pillar.get('secret') }}", "template=jinja"],
    ] {
        let (value, retcode) = minion.call(words);
        assert!(retcode == 1 && value.to_string().contains("salt://a.sls:"), "{words:?}: {value}");
    }
}

#[test]
fn gpg_decrypts_files_and_listed_keys() {
    let folder = tempfile::tempdir().unwrap();
    let keys = folder.path().join("gpgkeys");
    fs::create_dir(&keys).unwrap();
    let script = "gpg --batch --passphrase '' --quick-gen-key pillar future-default && \
                  echo sesame | gpg --batch --armor --encrypt --recipient pillar";
    let made = Command::new("sh").args(["-c", script]).env("GNUPGHOME", &keys).output().unwrap();
    let cipher = String::from_utf8(made.stdout).unwrap();
    let data = to_json(map! { "db" => map! { "password" => cipher.as_str() }, "other" => cipher.as_str() });
    let attempt = |text: &str, options: Map| {
        compile(
            folder.path(),
            &map! { "files" => map! { "base/a.sls" => text }, "options" => options },
            Map::new(),
        )
    };
    let by_shebang = attempt(&format!("#!yaml|gpg\n{data}"), Map::new());
    let by_key = attempt(&data, map! { "decrypt_pillar" => vec!["db:password"] });
    let keyless = attempt(
        &data,
        map! { "decrypt_pillar" => vec!["db"], "gpg_keydir" => folder.path().join("none").to_str() },
    );
    Command::new("gpgconf").args(["--kill", "gpg-agent"]).env("GNUPGHOME", &keys).status().unwrap();

    assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
    assert_eq!(by_shebang, map! { "db" => map! { "password" => "sesame" }, "other" => "sesame" });
    assert_eq!(by_key, map! { "db" => map! { "password" => "sesame" }, "other" => cipher });
    assert!(errors(&keyless).contains("Failed to decrypt pillar key 'db'"), "{keyless}");
}

#[test]
fn the_next_compile_follows_a_link_that_has_changed() {
    let folder = tempfile::tempdir().unwrap();
    let (root, base) = (folder.path(), folder.path().join("pillar/base"));
    write_files(&base, map! { "top.sls" => "base: {'*': [a]}", "old" => "is: old", "new" => "is: new" });
    let roots = Arc::new(Roots::new(&options(root, &Map::new()), "pillar_roots", &[]).unwrap());
    for name in ["old", "new"] {
        symlink(name, base.join("a.sls")).unwrap();
        let pillar = compile_pillar(settings(root, Map::new()), roots.clone(), &PillarRequest::default());
        assert_eq!(pillar, map! { "is" => name });
        fs::remove_file(base.join("a.sls")).unwrap();
    }
}

#[test]
fn a_copy_replaces_the_file_behind_a_link_and_keeps_its_mode() {
    let minion = minion(&map! { "files" => map! { "base/motd" => "new" } });
    let (file, link) = (minion.folder.path().join("file"), minion.folder.path().join("link"));
    fs::write(&file, "old").unwrap();
    fs::set_permissions(&file, Permissions::from_mode(0o640)).unwrap();
    symlink(&file, &link).unwrap();
    let reader = fs::File::open(&file).unwrap();
    let copy = || {
        minion.text(&["cp.get_file", "salt://motd", link.to_str().unwrap()]);
        file.metadata().unwrap()
    };
    let first = copy();
    assert_eq!((&*fs::read_to_string(&file).unwrap(), first.mode() & 0o777), ("new", 0o640));
    assert_eq!(std::io::read_to_string(reader).unwrap(), "old");
    assert!(link.is_symlink());
    assert_eq!(copy().ino(), first.ino());
}

#[test]
fn bad_copies_and_endless_renders_fail() {
    let again = "{{ salt['cp.get_template']('salt://again', '') }}";
    let minion = minion(&map! { "files" => map! { "base/again" => again, "base/bad" => "{{ nothing }}" } });
    let place = minion.folder.path().join("out");
    let (dest, inside_a_file) = (place.to_str().unwrap(), minion.folder.path().join("files/base/bad/x"));
    for (words, message) in [
        (&["cp.get_template", "salt://again", dest][..], "over 8 deep"),
        (&["cp.get_template", "salt://bad", dest], "'nothing' is undefined"),
        (&["cp.get_url", "gopher://127.0.0.1/x", dest], "gopher:// is not supported"),
        (&["cp.recv", "{a: b}", &format!("{dest}/x/y")], "Destination unavailable"),
        (&["cp.recv_chunked", dest, "not.base64"], "must be Base64"),
        (&["cp.recv_chunked", dest, "ZGVm"], "must be gzipped"),
        (&["cp.recv_chunked", inside_a_file.to_str().unwrap(), "ZGVm", "compressed=False"], "File exists"),
    ] {
        let (value, retcode) = minion.call(words);
        assert!(retcode == 1 && value.to_string().contains(message), "{words:?}: {value}");
        assert!(!place.exists());
    }
}

fn cases() -> Map {
    yaml::load(include_str!("../recorded/pillar-cases.yaml")).unwrap().as_map().unwrap().clone()
}

/// Those that have this key.
fn answers(key: &str) -> Vec<Value> {
    let all = include_str!("../recorded/pillar.jsonl").lines().map(|line| json::parse(line).unwrap());
    all.filter(|answer| answer.as_map().unwrap().get_str(key).is_some()).collect()
}

fn compile(root: &Path, case: &Map, grains: Map) -> Map {
    let names = case.get_str("top").cloned().unwrap_or(vec!["a"].into());
    let mut files = map! { "base/top.sls" => to_json(map! { "base" => map! { "*" => names } }) };
    files.extend(part(case, "files"));
    write_files(&root.join("pillar"), files);
    let options = options(root, case);
    let roots = Arc::new(Roots::new(&options, "pillar_roots", &[]).unwrap());
    let [saltenv, pillarenv] = ["saltenv", "pillarenv"].map(|key| case.get_str(key).map(Value::to_string));
    let request = PillarRequest { grains, saltenv, pillarenv, overrides: part(case, "overrides") };
    compile_pillar(settings(root, options), roots, &request)
}

fn minion(case: &Map) -> Minion {
    let minion = Minion::new();
    let (root, files) = (minion.folder.path(), minion.folder.path().join("files"));
    write_files(&root.join("pillar"), part(case, "pillar"));
    write_files(&files, part(case, "files"));
    for folder in case.get_str("folders").and_then(Value::as_list).unwrap_or_default() {
        fs::create_dir(files.join(folder.to_string())).unwrap();
    }
    for (link, target) in part(case, "links") {
        symlink(target.to_string(), files.join(link.to_string())).unwrap();
    }
    Minion { host: Host::new(settings(root, options(root, case)), minion.daemon.clone()), ..minion }
}

fn options(root: &Path, case: &Map) -> Map {
    let roots =
        |kind| Map::from_iter(["base", "prod"].map(|name| (name, vec![format!("ROOT/{kind}/{name}")])));
    let mut options = map! { "file_roots" => roots("files"), "pillar_roots" => roots("pillar") };
    options.extend(part(case, "options"));
    json::parse(&to_json(options).replace("ROOT", root.to_str().unwrap())).unwrap().as_map().unwrap().clone()
}

fn write_files(folder: &Path, files: Map) {
    for (name, text) in files {
        let path = folder.join(name.to_string());
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text.to_string()).unwrap();
        fs::set_permissions(path, Permissions::from_mode(0o644)).unwrap();
    }
}

fn part(case: &Map, key: &str) -> Map {
    case.get_str(key).and_then(Value::as_map).cloned().unwrap_or_default()
}

fn errors(pillar: &Map) -> String {
    pillar
        .get_str("_errors")
        .and_then(Value::as_list)
        .unwrap_or_default()
        .iter()
        .map(Value::to_string)
        .collect()
}

fn to_json(map: Map) -> String {
    json::dump(&map.into(), &json::Style { indent: Some(1), sort_keys: false, ensure_ascii: false })
}
