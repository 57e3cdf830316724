//! Where the keys that sign a request come from.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use brine_modules::http::{Client, Request, Url};
use brine_value::{Value, json, map};

use super::api::read_body;
use super::signing::Keys;
use crate::settings::{Settings, variable};

const OF_ROLE: &str = "use-instance-role-credentials";
const METADATA_SERVICE: &str = "http://169.254.169.254";
/// AWS offers a role's new keys at least five minutes before the old ones expire.
const KEPT_FOR: Duration = Duration::from_secs(120);

pub enum Credentials {
    Fixed(Keys),
    OfRole(Mutex<Option<(Keys, Instant)>>),
}

impl Credentials {
    pub fn new(settings: &Settings) -> Result<Self> {
        settings.refuse(&[("role_arn", "assume the role first, and export its keys as AWS_* variables")])?;
        let (id, secret) = (settings.text("id")?, settings.text("key")?);
        if [&id, &secret].iter().any(|it| it.as_deref() == Some(OF_ROLE)) {
            let is_off =
                variable("AWS_EC2_METADATA_DISABLED").is_some_and(|it| it.eq_ignore_ascii_case("true"));
            ensure!(!is_off, "{OF_ROLE} needs the metadata service, and AWS_EC2_METADATA_DISABLED is true");
            return Ok(Self::OfRole(Mutex::default()));
        }
        let (id, secret, session_token) = match (id, secret) {
            (None, None) => (
                variable("AWS_ACCESS_KEY_ID"),
                variable("AWS_SECRET_ACCESS_KEY"),
                variable("AWS_SESSION_TOKEN"),
            ),
            (id, secret) => (id, secret, settings.text("session_token")?.or(settings.text("token")?)),
        };
        let (Some(id), Some(secret)) = (id, secret) else {
            bail!(
                "it has no credentials\nhint: set `id` and `key`, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            );
        };
        Ok(Self::Fixed(Keys { id, secret, session_token }))
    }

    pub fn keys(&self) -> Result<Keys> {
        let mut kept = match self {
            Self::Fixed(keys) => return Ok(keys.clone()),
            Self::OfRole(kept) => kept.lock().unwrap_or_else(PoisonError::into_inner),
        };
        if let Some((keys, _)) = kept.as_ref().filter(|(_, since)| since.elapsed() < KEPT_FOR) {
            return Ok(keys.clone());
        }
        let keys = fetch_of_role().context("cannot get the keys of this instance's role")?;
        *kept = Some((keys.clone(), Instant::now()));
        Ok(keys)
    }
}

/// By IMDSv2, and never through a proxy.
fn fetch_of_role() -> Result<Keys> {
    let service = variable("AWS_EC2_METADATA_SERVICE_ENDPOINT").unwrap_or_else(|| METADATA_SERVICE.into());
    let client = Client::new(&map! { "http_connect_timeout" => 3, "http_request_timeout" => 10 })?;
    let ask = |method, path: &str, (name, value): (&str, &str)| {
        let mut request =
            Request::new(method, Url::parse(&format!("{}/latest/{path}", service.trim_end_matches('/')))?);
        request.set_default(name, value.into());
        let (status, body) = read_body(client.send_once(request)?)?;
        ensure!(status == 200, "the metadata service answered {status} for {path}");
        Ok(body.trim().to_owned())
    };
    let token = ask("PUT", "api/token", ("X-aws-ec2-metadata-token-ttl-seconds", "60"))?;
    let (roles, header) =
        ("meta-data/iam/security-credentials/", ("X-aws-ec2-metadata-token", token.as_str()));
    let role = ask("GET", roles, header)?;
    let document = ask("GET", &format!("{roles}{}", role.lines().next().unwrap_or_default()), header)?;
    let Ok(Value::Map(fields)) = json::parse(&document) else {
        bail!("the metadata service sent no JSON object")
    };
    let fields = Settings(fields);
    Ok(Keys {
        id: fields.required("AccessKeyId")?,
        secret: fields.required("SecretAccessKey")?,
        session_token: fields.text("Token")?,
    })
}
