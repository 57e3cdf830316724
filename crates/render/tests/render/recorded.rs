//! Against stock Salt's answers (`tests/record/templates.py`).

use brine_value::{Map, json};

use crate::host::{Fixture, on_full_stack, session, sls};

#[test]
fn templates_render_as_in_salt() {
    on_full_stack(|| {
        let recorded = include_str!("../recorded/templates.jsonl");
        assert_eq!(recorded.lines().count(), include_str!("../cases.txt").lines().count(), "record again");
        let mut failures = Vec::new();
        for line in recorded.lines() {
            let case = json::parse(line).unwrap();
            let field = |name| case.as_map().unwrap().get_str(name);
            let template = field("template").unwrap().to_string();
            let result =
                session(&Map::new()).render_data(&mut Fixture::new(), sls(template.as_bytes()), "jinja");
            let ours = result.map(|rendered| rendered.value.repr()).map_err(|error| error.to_string());
            let agrees = match &ours {
                Ok(ours) => field("output").is_some_and(|output| output.repr() == *ours),
                Err(ours) => field("error").is_some_and(|words| ours.starts_with(&words.to_string())),
            };
            if !agrees {
                let theirs = field("output").or(field("error")).unwrap().repr();
                failures.push(format!(
                    "{template}\n  Salt: {theirs}\n  ours: {}",
                    ours.unwrap_or_else(|error| error)
                ));
            }
        }
        assert!(failures.is_empty(), "{}", failures.join("\n"));
    });
}
