//! Signatures against those that `tests/record/cloud.py` had botocore make.

use brine_cloud::{Keys, sign};
use brine_modules::http::Url;
use brine_value::{Value, json};

#[test]
fn signatures_are_botocores() {
    for line in include_str!("signatures.jsonl").lines() {
        let Ok(Value::Map(mut case)) = json::parse(line) else { panic!("{line}") };
        let recorded = case.remove_str("headers").unwrap();
        case.extend(recorded.as_map().unwrap().clone());
        let text = |key| case.get_str(key).unwrap().to_string();
        let session_token = case.get_str("token").unwrap().as_str().map(String::from);
        let keys = Keys { id: "testing".into(), secret: "dummy/secret+key".into(), session_token };
        let url = Url::parse(&text("url")).unwrap();
        let headers = sign(&keys, &text("region"), &url, &text("body"), &text("X-Amz-Date"));
        assert_eq!(headers.last(), Some(&("authorization".into(), text("Authorization"))), "{line}");
    }
}
