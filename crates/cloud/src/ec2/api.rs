//! EC2's query API: one request, its retries, and its pages.

use std::collections::HashSet;
use std::fmt;
use std::io::Read;
use std::time::Duration;

use anyhow::{Context, Error, Result, ensure};
use brine_modules::http::{Client, Request, Response, Url, quote};
use brine_value::{Map, Value, map};

use super::credentials::Credentials;
use super::{signing, xml};
use crate::settings::{Settings, variable};

const VERSION: &str = "2016-11-15";
const DEFAULT_ATTEMPTS: u32 = 8;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(20);
const MAX_ANSWER_BYTES: u64 = 128 << 20;
const MAX_PAGES: usize = 10_000;
const THROTTLED: [&str; 5] = [
    "EC2ThrottledException",
    "RequestLimitExceeded",
    "RequestThrottled",
    "Throttling",
    "ThrottlingException",
];

pub struct Api {
    pub region: String,
    pub url: Url,
    pub credentials: Credentials,
    client: Client,
    attempts: u32,
}

/// A request that did not succeed.
#[derive(Debug)]
pub struct Failure {
    /// EC2's own, if it gave one.
    pub code: String,
    message: String,
    may_pass: bool,
}

impl Api {
    pub fn new(settings: &Settings) -> Result<Self> {
        let region = settings.text("location")?.or_else(|| variable("AWS_REGION"));
        let region = region.or_else(|| variable("AWS_DEFAULT_REGION")).unwrap_or_else(|| "us-east-1".into());
        let is_name = region.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        ensure!(is_name, "the location {region:?} is not the name of a region, such as eu-west-1");
        let usual = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
        let domain = settings.text("service_url")?.unwrap_or_else(|| usual.into());
        let endpoint = settings.text("endpoint")?.or_else(|| variable("AWS_ENDPOINT_URL_EC2"));
        let endpoint =
            endpoint.or_else(|| variable("AWS_ENDPOINT_URL")).unwrap_or(format!("ec2.{region}.{domain}"));
        let url =
            Url::parse(&if endpoint.contains("://") { endpoint } else { format!("https://{endpoint}") })?;
        ensure!(
            url.credentials.is_none() && !url.target.contains('?'),
            "`endpoint` takes no login and no query"
        );

        let mut options = map! { "http_request_timeout" => 120, "ca_bundle" => variable("AWS_CA_BUNDLE") };
        options.extend(settings.0.clone());
        let attempts = variable("AWS_MAX_ATTEMPTS").map(|text| text.parse()).transpose();
        let attempts = attempts.context("AWS_MAX_ATTEMPTS must be a number")?.unwrap_or(DEFAULT_ATTEMPTS);
        Ok(Self {
            region,
            url,
            credentials: Credentials::new(settings)?,
            client: Client::new(&options)?,
            attempts,
        })
    }

    pub fn call(&self, action: &str, parameters: &Map) -> Result<Value> {
        self.retry(|_| self.call_once(action, parameters))
    }

    /// For a resource that was just made, and that EC2 may not know everywhere yet.
    pub fn call_on_new(&self, action: &str, parameters: &Map) -> Result<Value> {
        self.retry(|_| {
            self.call_once(action, parameters).map_err(|mut error| {
                if let Some(failure) = error.downcast_mut::<Failure>() {
                    failure.may_pass |= failure.code.ends_with(".NotFound");
                }
                error
            })
        })
    }

    /// The items of `set`, from every page. A page may be empty and yet not the last.
    pub fn list(&self, action: &str, mut parameters: Map, set: &str) -> Result<Vec<Value>> {
        let (mut items, mut tokens) = (Vec::new(), HashSet::new());
        loop {
            let page = self.call(action, &parameters)?;
            items.extend_from_slice(xml::items(&page, set));
            let token = xml::text(&page, "nextToken").trim();
            if token.is_empty() {
                return Ok(items);
            }
            ensure!(
                tokens.insert(token.to_owned()) && tokens.len() < MAX_PAGES,
                "{action}: its pages never end"
            );
            parameters.set("NextToken", token);
        }
    }

    /// Repeats what was throttled, or failed at the server or on the way. `attempt` is told if it is a repeat.
    pub fn retry<T>(&self, mut attempt: impl FnMut(bool) -> Result<T>) -> Result<T> {
        let mut made = 0;
        loop {
            let result = attempt(made > 0);
            made += 1;
            match result {
                Err(error) if error.downcast_ref::<Failure>().is_some_and(|failure| failure.may_pass) => {
                    // As plain text, an enclosing retry does not take it up again.
                    ensure!(made < self.attempts, "{error:#} (tried {made} times)");
                    pause(made);
                }
                result => return result,
            }
        }
    }

    pub fn call_once(&self, action: &str, parameters: &Map) -> Result<Value> {
        let mut form = Map::new();
        flatten("", &parameters.clone().into(), &mut form);
        let mut body = format!("Action={action}&Version={VERSION}");
        body.extend(
            form.iter()
                .map(|(name, value)| format!("&{}={}", quote(&name.to_string()), quote(&value.to_string()))),
        );
        let time = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%SZ").to_string();
        let keys = self.credentials.keys()?;
        let headers = signing::sign(&keys, &self.region, &self.url, &body, &time);
        let request =
            Request { headers, body: Some(body.into_bytes()), ..Request::new("POST", self.url.clone()) };

        let failure = |code: &str, text: &str, may_pass| {
            // Some errors quote the request.
            let secrets = [form.get_str("UserData").and_then(Value::as_str), keys.session_token.as_deref()];
            let text = secrets
                .into_iter()
                .flatten()
                .fold(text.to_owned(), |text, it| text.replace(it, "<redacted>"));
            let message =
                format!("{action} at {}: {}", self.url.authority, text.replace(char::is_control, " "));
            Error::new(Failure { code: code.into(), message, may_pass })
        };
        let answer = self.client.send_once(request).map_err(Into::into).and_then(read_body);
        let (status, text) = answer.map_err(|error| failure("", &error.to_string(), true))?;
        match (status, xml::parse(&text)) {
            (200, Ok(answer)) if text.contains(&format!("{action}Response")) => Ok(answer),
            (200, _) => Err(failure("", "the answer is not EC2's XML", true)),
            (_, answer) => {
                let answer = answer.unwrap_or_default();
                let error = xml::at(&answer, "Errors.Error").or(xml::at(&answer, "Error")).unwrap_or(&answer);
                let (code, message) = (xml::text(error, "Code"), xml::text(error, "Message"));
                let text =
                    if code.is_empty() { format!("HTTP {status}") } else { format!("{code}: {message}") };
                Err(failure(code, &text, status >= 500 || status == 429 || THROTTLED.contains(&code)))
            }
        }
    }
}

impl Failure {
    pub fn code_of(error: &Error) -> &str {
        error.downcast_ref::<Self>().map_or("", |failure| &failure.code)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}

/// Exponential backoff with full jitter.
pub fn pause(attempts_made: u32) {
    let longest = FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(attempts_made)).min(LONGEST_PAUSE);
    std::thread::sleep(longest.mul_f64(fastrand::f64()));
}

pub fn read_body(response: Response) -> Result<(u16, String)> {
    let (status, mut bytes) = (response.status().as_u16(), Vec::new());
    response.into_body().into_reader().take(MAX_ANSWER_BYTES).read_to_end(&mut bytes)?;
    Ok((status, String::from_utf8_lossy(&bytes).into_owned()))
}

/// Nested data as the query API names it: `Filter.1.Value.2`.
pub fn flatten(name: &str, value: &Value, form: &mut Map) {
    let below = |part: String| if name.is_empty() { part } else { format!("{name}.{part}") };
    match value {
        Value::Null => {}
        Value::Map(map) => map.iter().for_each(|(key, value)| flatten(&below(key.to_string()), value, form)),
        Value::List(items) => {
            items
                .iter()
                .zip(1..)
                .for_each(|(item, number): (_, u32)| flatten(&below(number.to_string()), item, form));
        }
        Value::Bool(flag) => form.set(name, flag.to_string()),
        other => form.set(name, other.clone()),
    }
}

/// The parameters of a page of all that has these attributes.
pub fn filtered(filters: &[(&str, &str)]) -> Map {
    let filters: Value =
        filters.iter().map(|(name, value)| map! { "Name" => *name, "Value" => vec![*value] }).collect();
    map! { "Filter" => filters, "MaxResults" => 1000 }
}
