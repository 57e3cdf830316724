//! AWS's Signature Version 4, for a form that is posted to EC2.

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::hmac;
use brine_modules::http::Url;

#[derive(Clone)]
pub struct Keys {
    pub id: String,
    pub secret: String,
    pub session_token: Option<String>,
}

/// The request's headers. `time` is in UTC, as in `20260131T235959Z`.
pub fn sign(keys: &Keys, region: &str, url: &Url, body: &str, time: &str) -> Vec<(String, String)> {
    let has_usual_port = url.port == if url.is_https { 443 } else { 80 };
    let host = if has_usual_port { url.host.clone() } else { format!("{}:{}", url.host, url.port) };
    let mut headers = vec![
        ("content-type", "application/x-www-form-urlencoded; charset=utf-8".to_owned()),
        ("host", host),
        ("x-amz-date", time.to_owned()),
    ];
    headers.extend(keys.session_token.clone().map(|token| ("x-amz-security-token", token)));

    let hash = |text: &str| hex::encode(digest(&SHA256, text.as_bytes()));
    let lines: String = headers.iter().map(|(name, value)| format!("{name}:{value}\n")).collect();
    let names = headers.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(";");
    let request = format!("POST\n{}\n\n{lines}\n{names}\n{}", url.path(), hash(body));
    let steps = [time.split('T').next().unwrap_or_default(), region, "ec2", "aws4_request"];
    let scope = steps.join("/");
    let statement = format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{}", hash(&request));
    let signature = steps
        .into_iter()
        .chain([statement.as_str()])
        .fold(format!("AWS4{}", keys.secret).into_bytes(), |key, text| {
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), text.as_bytes()).as_ref().to_vec()
        });
    let (id, signature) = (&keys.id, hex::encode(signature));
    let authorization =
        format!("AWS4-HMAC-SHA256 Credential={id}/{scope}, SignedHeaders={names}, Signature={signature}");
    headers.push(("authorization", authorization));
    headers.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}
