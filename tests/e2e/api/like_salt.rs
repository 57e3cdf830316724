//! The requests of `requests.yaml`, held against stock salt-api's recorded answers.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{Served, as_user};
use crate::fleet::{Answer, Http, wait_for};

fn from_yaml(text: &str) -> Value {
    serde_json::to_value(brine_value::yaml::load(text).unwrap()).unwrap()
}

/// As `tests/record/api.py` makes it.
fn shape(value: &Value, depth: i64) -> Value {
    let name = |key: &str| {
        if key.len() == 20 && key.bytes().all(|it| it.is_ascii_digit()) { "JID" } else { key }.to_owned()
    };
    match value {
        Value::Object(entries) if depth != 0 => {
            entries.iter().map(|(key, it)| (name(key), shape(it, depth - 1))).collect()
        }
        Value::Array(items) if depth != 0 => items.iter().map(|item| shape(item, depth - 1)).collect(),
        Value::Object(_) => "dict".into(),
        Value::Array(_) => "list".into(),
        Value::String(_) => "str".into(),
        Value::Number(number) => if number.is_f64() { "float" } else { "int" }.into(),
        Value::Bool(_) => "bool".into(),
        Value::Null => "NoneType".into(),
    }
}

fn send(http: &Http, case: &Value, names: &HashMap<&str, String>) -> Answer {
    let text = |key: &str| case.get(key).and_then(Value::as_str);
    let fill = |text: &str| {
        names.iter().fold(text.to_owned(), |text, (name, it)| text.replace(&format!("${name}"), it))
    };
    let method = ["get", "post", "delete", "options"].into_iter().find(|name| text(name).is_some()).unwrap();
    let body = case.get("json").map(Value::to_string).or(text("body").map(str::to_owned));
    let mut headers = vec![("Accept", text("accept").unwrap_or("application/json"))];
    headers.extend(body.is_some().then(|| ("Content-Type", text("type").unwrap_or("application/json"))));
    let cookie = text("as").map(|user| format!("session_id={}", names[user]));
    headers.extend(match case["cookie"] == true {
        true => cookie.as_deref().map(|cookie| ("Cookie", cookie)),
        false => text("as").map(|user| ("X-Auth-Token", &*names[user])),
    });
    http.send(
        &method.to_uppercase(),
        &fill(text(method).unwrap()),
        &headers,
        &fill(&body.unwrap_or_default()),
    )
}

#[test]
fn requests_get_the_status_and_the_shape_that_stock_salt_api_gives() {
    let plan = from_yaml(include_str!("requests.yaml"));
    let recorded: Value = serde_json::from_str(include_str!("recorded.json")).unwrap();
    let Served { http, top, fleet, .. } = &Served::start(plan["master"].clone());
    let applicant = fleet.minion("new1", "top").started();
    top.wait_for_key("minions_pre", "new1");
    applicant.stop();
    let users = plan["master"]["external_auth"]["sharedsecret"].as_object().unwrap().keys();
    let mut names: HashMap<_, _> = users.map(|user| (&**user, as_user(http, user).token.unwrap())).collect();
    let mut differences = Vec::new();
    for (name, case) in plan["requests"].as_object().unwrap() {
        let answer = wait_for(name, || {
            let answer = send(http, case, &names);
            if answer.text.contains(case["await"].as_str().unwrap_or("")) {
                Ok(answer)
            } else {
                Err(answer.to_string())
            }
        });
        let (mut found, media_type) = (json!({"status": answer.status}), answer.header("content-type"));
        if answer.status < 300 && ["json", "yaml"].iter().any(|end| media_type.ends_with(end)) {
            let value = if media_type.ends_with("json") {
                answer.text.parse().unwrap()
            } else {
                from_yaml(&answer.text)
            };
            (found["type"], found["shape"]) =
                (media_type.into(), shape(&value, case["depth"].as_i64().unwrap_or(-1)));
            names.extend(value[0]["token"].as_str().map(|token| ("TOKEN", token.to_owned())));
        }
        names.extend(answer.text.split_once(r#""jid": ""#).map(|(_, rest)| ("JID", rest[..20].to_owned())));
        let expected = case.get("brine").map_or(recorded[name].clone(), |status| json!({"status": status}));
        if found != expected {
            differences.push(format!("{name}: {answer}\n  has    {found}\n  wanted {expected}"));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}
