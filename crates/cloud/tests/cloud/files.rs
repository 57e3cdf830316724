//! Files of any shape end in a result or a message.

use brine_cloud::{Config, MapFile};
use brine_value::{Map, Value, json, map};

const WORDS: &str = "a b web aws aws:ec2 extends provider driver requires name minion grains tag volumes é '";

fn any(random: &mut fastrand::Rng, depth: usize) -> Value {
    let word = |random: &mut fastrand::Rng| random.choice(WORDS.split(' ').collect::<Vec<_>>()).unwrap();
    match random.usize(..if depth == 0 { 3 } else { 7 }) {
        0 => random.choice([Value::Null, true.into(), 7.into()]).unwrap(),
        1 | 2 => word(random).into(),
        3 => (0..random.usize(..3)).map(|_| any(random, depth - 1)).collect(),
        _ => (0..random.usize(..3)).map(|_| (word(random), any(random, depth - 1))).collect::<Map>().into(),
    }
}

#[test]
fn a_map_that_is_read_names_each_host_once() {
    let (folder, mut read) = (tempfile::tempdir().unwrap(), 0);
    let write = |name, fields: Map| {
        let path = folder.path().join(name);
        fs_err::write(&path, json::dump(&fields.into(), &json::Style::default())).unwrap();
        path.display().to_string()
    };
    for seed in 0..200 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let aws = map! { "driver" => "ec2", "id" => "a", "key" => "b", "endpoint" => "http://127.0.0.1:9" };
        write("cloud.providers", map! { "aws" => aws, "a" => any(random, 2) });
        write("cloud.profiles", map! { "web" => map! { "provider" => "aws" }, "b" => any(random, 3) });
        let file = write("map", map! { "web" => any(random, 4) });
        let Ok(config) = Config::load(folder.path(), Map::new()) else { continue };
        assert_eq!(config.problems()[0], "profile web: `image` is not set", "seed {seed}");
        let Ok(MapFile { hosts, .. }) = MapFile::read(&config, &file, &Map::new(), Map::new()) else {
            continue;
        };
        let names: std::collections::HashSet<_> = hosts.iter().map(|host| &host.name).collect();
        assert_eq!(names.len(), hosts.len(), "seed {seed}");
        read += hosts.len();
    }
    assert!(read > 5, "only {read} hosts were read");
}
