//! Replays the cases that `tests/record/files.py` ran on stock Salt.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown, symlink};
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use brine_proto::{Call, Work};
use brine_value::{Map, Value, json, map, yaml};
use tempfile::TempDir;

use crate::minion::{Minion, field};

#[test]
fn file_states_and_functions_do_what_salt_does() {
    let data = yaml::load(include_str!("../recorded/file-cases.yaml")).unwrap();
    let host = FileHost::new(field(&data, "roots"), field(&data, "pillar"));
    let cases = field(&data, "cases").as_map().unwrap();
    let recording: Vec<_> =
        include_str!("../recorded/files.jsonl").lines().map(|line| json::parse(line).unwrap()).collect();
    assert!(cases.keys().eq(recording.iter().map(|line| field(line, "case"))), "record the cases again");

    let mut differences = Vec::new();
    for ((title, case), recorded) in cases.iter().zip(&recording) {
        let case = case.as_map().unwrap();
        let is_unordered = case.get_str("unordered").is_some();
        for (stage, ours) in host.try_case(case) {
            let salt = recorded.as_map().unwrap().get(&stage).unwrap();
            let mut expected = salt.clone();
            if let Some(departure) = case.get_str("differs").and_then(|all| all.as_map()?.get(&stage)) {
                depart(&mut expected, departure);
                assert_ne!(expected, *salt, "{title}: {stage} is no departure");
            }
            if comparable(&ours, is_unordered) != comparable(&expected, is_unordered) {
                differences.push(format!(
                    "{title}: {stage}\n  want {}\n  ours {}",
                    dump(&expected),
                    dump(&ours)
                ));
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

/// A minion with local roots. It must be root, as the cases give files away.
struct FileHost {
    minion: Minion,
    folder: TempDir,
}

impl FileHost {
    fn new(roots: &Value, pillar: &Value) -> Self {
        nix::sys::stat::umask(nix::sys::stat::Mode::from_bits_truncate(0o022));
        let folder = tempfile::tempdir().unwrap();
        let mut roots = roots.as_map().unwrap().clone();
        roots.set("case.sls", "");
        lay_out(&folder.path().join("roots"), &roots);
        let pillar =
            map! { "top.sls" => "base: {'*': [data]}", "data.sls" => format!("#!json\n{}", dump(pillar)) };
        lay_out(&folder.path().join("pillar"), &pillar);
        let base = |name| map! { "base" => vec![folder.path().join(name).to_str().unwrap()] };
        let options = map! {
            "file_client" => "local",
            "file_roots" => base("roots"),
            "pillar_roots" => base("pillar"),
        };
        Self { minion: Minion::with_options(options), folder }
    }

    /// The stages of a case, with `@` for its folder.
    fn try_case(&self, case: &Map) -> Map {
        let folder = tempfile::tempdir_in(self.folder.path()).unwrap();
        let (root, name) = (folder.path(), folder.path().to_str().unwrap());
        let placed = dump(&case.clone().into()).replace('@', name).replace(&format!("E{name}"), "E@");
        let Value::Map(mut case) = json::parse(&placed).unwrap() else { unreachable!() };
        lay_out(root, case.remove_str("before").unwrap_or_default().as_map().unwrap_or(&Map::new()));
        case.retain(|key, _| !matches!(key.as_str(), Some("differs" | "unordered")));

        let stages = if let Some([function, args @ ..]) = case.get_str("call").and_then(Value::as_list) {
            let kwargs = case.get_str("with").and_then(Value::as_map).cloned().unwrap_or_default();
            map! {
                "real" => self.call(&format!("file.{function}"), args.into(), kwargs),
                "after" => snapshot(root),
            }
        } else {
            let states = case.remove_str("states").unwrap_or_else(|| vec![case].into());
            self.write_sls(states.as_list().unwrap(), name);
            let before = snapshot(root);
            let test = self.apply(true);
            assert_eq!(snapshot(root), before, "test=True changed something: {states}");
            map! {
                "test" => test,
                "real" => self.apply(false),
                "after" => snapshot(root),
                "again" => self.apply(false),
            }
        };
        json::parse(&dump(&stages.into()).replace(name, "@")).unwrap().as_map().unwrap().clone()
    }

    fn write_sls(&self, states: &[Value], root: &str) {
        let declare = |(number, state): (usize, &Value)| {
            let (function, given) = state.as_map().unwrap().first().unwrap();
            let mut arguments = map! { "name" => format!("{root}/f") };
            arguments.extend(given.as_map().unwrap().clone());
            let list: Value = arguments.into_iter().map(|(key, value)| map! { key => value }).collect();
            (format!("s{number}"), map! { format!("file.{function}") => list })
        };
        let high: Map = states.iter().enumerate().map(declare).collect();
        fs::write(self.folder.path().join("roots/case.sls"), format!("#!json\n{}", dump(&high.into())))
            .unwrap();
    }

    fn apply(&self, is_test: bool) -> Value {
        let returned = self.call("state.sls", vec!["case".into()], map! { "test" => is_test });
        let mut results: Vec<_> = returned.as_map().unwrap_or_else(|| panic!("{returned}")).iter().collect();
        results.sort_by_key(|(key, _)| key.to_string());
        let essence = |result| {
            let mut changes = field(result, "changes").as_map().unwrap().clone();
            changes.remove_str("pid");
            map! {
                "result" => field(result, "result").clone(),
                "comment" => field(result, "comment").clone(),
                "changes" => changes,
            }
        };
        results.into_iter().map(|(_, result)| essence(result)).collect()
    }

    fn call(&self, function: &str, args: Vec<Value>, kwargs: Map) -> Value {
        self.minion.run(Work::Single(Call { function: function.into(), args, kwargs })).0
    }
}

fn lay_out(root: &Path, files: &Map) {
    for (name, given) in files {
        let path = root.join(name.to_string());
        let spec = given.as_map().cloned().unwrap_or_else(|| map! { "text" => given.clone() });
        let text = |key| spec.get_str(key).map(Value::to_string);
        let number = |key| spec.get_str(key).map(|value| value.as_int().unwrap() as u32);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        match (text("folder"), text("link"), text("same"), text("hex")) {
            (Some(_), ..) => fs::create_dir(&path),
            (_, Some(target), ..) => symlink(target, &path),
            (.., Some(other), _) => fs::hard_link(root.join(other), &path),
            (.., Some(digits)) => fs::write(&path, hex::decode(digits).unwrap()),
            _ => fs::write(&path, text("text").unwrap()),
        }
        .unwrap();
        lchown(&path, number("uid"), number("gid")).unwrap();
        if let Some(mode) = text("mode") {
            fs::set_permissions(&path, Permissions::from_mode(u32::from_str_radix(&mode, 8).unwrap()))
                .unwrap();
        }
        if let Some(time) = number("time") {
            fs::File::open(&path)
                .unwrap()
                .set_modified(UNIX_EPOCH + Duration::from_secs(time.into()))
                .unwrap();
        }
    }
}

fn snapshot(root: &Path) -> Map {
    let (mut files, mut folders) = (Map::new(), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let found = path.symlink_metadata().unwrap();
            let content = if let Ok(target) = path.read_link() {
                format!("-> {}", target.display())
            } else if found.is_file() {
                format!(
                    "x{} {}",
                    found.nlink(),
                    fs::read(&path).unwrap().into_iter().map(char::from).collect::<String>()
                )
            } else if found.is_dir() {
                folders.push(path.clone());
                "folder".into()
            } else {
                "special".into()
            };
            let description =
                format!("{:o} {}:{} {content}", found.mode() & 0o7777, found.uid(), found.gid());
            files.set(path.strip_prefix(root).unwrap().to_str().unwrap(), description);
        }
    }
    files
}

/// Replaces keys of the last state's result, or paths of a snapshot, where null means that there is none.
fn depart(expected: &mut Value, departure: &Value) {
    let parts = departure.as_map().unwrap().clone();
    match expected {
        Value::List(results) => {
            let Some(Value::Map(last)) = results.last_mut() else { panic!("no result") };
            last.extend(parts);
        }
        Value::Map(files) => {
            files.extend(parts);
            files.retain(|_, description| *description != Value::Null);
        }
        other => panic!("cannot depart from {other}"),
    }
}

fn comparable(value: &Value, is_unordered: bool) -> Value {
    let entry = |(key, value): (&Value, &Value)| {
        let mut parts: Vec<_> = match (key.as_str(), value) {
            (Some("comment"), Value::Str(text)) => text.lines().map(String::from).collect(),
            (Some("removed"), Value::List(paths)) => paths.iter().map(Value::to_string).collect(),
            _ => return (key.clone(), comparable(value, true)),
        };
        parts.sort();
        (key.clone(), parts.into())
    };
    match value {
        Value::List(items) if is_unordered => items.iter().map(|item| comparable(item, true)).collect(),
        Value::Map(map) if is_unordered => map.iter().map(entry).collect::<Map>().into(),
        other => other.clone(),
    }
}

fn dump(value: &Value) -> String {
    json::dump(value, &json::Style::default())
}
