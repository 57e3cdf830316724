//! The master's notes of its launches, which every later release must read.

use super::Operator;
use super::moto::Fate;

/// The SHA-256 of the name `noted`.
const PAGE: &str = "cloud/41954b2a68ec0170b074b54f609a87de5bf08220a1ba5436a992679b4714b626";
const VERSION_1: &str = r#"{"version": 1, "id": "0123456789abcdef0123456789abcdef", "place": "URL eu-west-1 testing",
    "minion_id": "noted", "time": TIME, "join_token": null, "instance_id": null}"#;

pub fn version_1_is_read_and_a_newer_one_refused(operator: &Operator) {
    let Operator { top, moto } = operator;
    let page = top.cache_dir().join(PAGE);
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs().to_string();
    let text = VERSION_1.replace("URL", &format!("{}/", moto.url)).replace("TIME", &now);
    fs_err::write(&page, &text).unwrap();
    moto.obey(|_| Fate::Pass);
    operator.json("-p web noted");
    assert_eq!(moto.requests_with("ClientToken=0123456789abcdef0123456789abcdef").len(), 1);

    let newer = text.replace(r#""version": 1"#, r#""version": 2"#);
    fs_err::write(&page, &newer).unwrap();
    for line in ["-p web noted", "-yd noted"] {
        operator.run(line).exits(1).says("newer release");
    }
    assert_eq!(fs_err::read_to_string(&page).unwrap(), newer);
}
