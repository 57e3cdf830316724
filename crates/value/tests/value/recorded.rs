//! Against stock Salt's answers (`tests/record/yaml_documents.py` and `arguments.py`).

use brine_value::{Value, args, json, yaml};

fn each_case(lines: &str, check: impl Fn(&dyn Fn(&str) -> Value)) {
    assert!(lines.lines().count() > 100);
    for line in lines.lines() {
        let case = json::parse(line).unwrap();
        check(&|name| case.as_map().unwrap().get_str(name).unwrap().clone());
    }
}

#[test]
fn yaml_loads_as_in_salt() {
    each_case(include_str!("../recorded/load.jsonl"), |field| {
        let text = field("yaml").to_string();
        let loaded = yaml::load(&text).map(|value| value.repr());
        assert_eq!(loaded.as_deref().ok(), field("repr").as_str(), "{text:?} gave {loaded:?}");
    });
}

#[test]
fn values_are_written_as_in_salt() {
    each_case(include_str!("../recorded/dump.jsonl"), |field| {
        let value = yaml::load(&field("value").to_string()).unwrap();
        assert_eq!(value.repr(), field("repr").to_string());
        let indent = field("indent").as_int().map(|indent| indent as usize);
        for (name, flow) in [("block", false), ("flow", true)] {
            let style = yaml::Style { flow, indent: indent.unwrap_or_default() };
            assert_eq!(yaml::dump(&value, &style), field(name).to_string());
        }
        let (sort_keys, ensure_ascii) = (field("sort_keys").is_truthy(), field("ensure_ascii").is_truthy());
        assert_eq!(
            json::dump(&value, &json::Style { indent, sort_keys, ensure_ascii }),
            field("json").to_string()
        );
    });
}

#[test]
fn arguments_parse_as_in_salt() {
    each_case(include_str!("../recorded/arguments.jsonl"), |field| {
        let words: Vec<_> = field("words").as_list().unwrap().iter().map(Value::to_string).collect();
        let (positional, keywords) = args::parse(&words, &["raw".into()]);
        assert_eq!(Value::List(positional).repr(), field("positional").to_string(), "{words:?}");
        assert_eq!(keywords.to_string(), field("keywords").to_string(), "{words:?}");
    });
}
