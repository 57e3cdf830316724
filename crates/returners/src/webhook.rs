//! `webhook`: a POST of JSON for each return or event.

use std::collections::HashSet;

use anyhow::{Context, Result, anyhow, bail, ensure};
use brine_modules::http::{Client, Request, Url};
use brine_value::{Map, Value};
use sha2::{Digest, Sha256};

use crate::{Event, Options, Refused, Returner, document};

const SECTION: &str = "webhook";
const DEFAULT_TIMEOUT_SECONDS: f64 = 30.0;
/// They are about the body. Any other failure may pass, or be mended in the settings.
const REFUSALS: [u16; 5] = [400, 409, 413, 415, 422];

pub struct Webhook {
    client: Client,
    /// Without its body.
    request: Request,
    /// The keys of the events that went out before their batch failed.
    sent: HashSet<String>,
}

impl Webhook {
    pub fn new(options: &Options) -> Result<Self> {
        let url = options.text(SECTION, "url").context("`webhook.url` is not set")?;
        // The path is often the secret, so no message has more than the host.
        let url = Url::parse(&url).map_err(|_| anyhow!("`webhook.url` is no http:// or https:// URL"))?;
        let mut request = Request::new("POST", url);
        if let Some(given) = options.get(SECTION, "headers") {
            for headers in given.one_or_many() {
                let headers =
                    headers.as_map().context("`webhook.headers` must be a dict of names and values")?;
                request
                    .headers
                    .extend(headers.iter().map(|(name, value)| (name.to_string(), value.to_string())));
            }
        }
        request.set_default("Content-Type", "application/json".into());

        let seconds = options.parsed(SECTION, "timeout")?.unwrap_or(DEFAULT_TIMEOUT_SECONDS);
        ensure!(seconds > 0.0, "`webhook.timeout` must be a number of seconds above 0");
        let mut config = options.sources.first().cloned().unwrap_or_default();
        config.set("http_request_timeout", seconds);
        let mut client = Client::new(&config)?;
        client.tls.ca_bundle = options.text(SECTION, "ca_bundle").or(client.tls.ca_bundle);
        match options.get(SECTION, "verify_ssl") {
            None => {}
            Some(Value::Bool(verifies)) => client.tls.verifies = *verifies,
            Some(Value::Str(path)) if path.starts_with('/') => client.tls.ca_bundle = Some(path.clone()),
            Some(_) => {
                bail!("`webhook.verify_ssl` must be True, False or the full path of a CA's certificate")
            }
        }
        Ok(Self { client, request, sent: HashSet::new() })
    }

    fn post(&self, body: String) -> Result<()> {
        let mut request = self.request.clone();
        request.set_default("Idempotency-Key", key(&body));
        request.body = Some(body.into());
        let place = format!("the webhook at {}", request.url.authority);
        // A redirect would turn the POST into a GET, or take the headers to another host.
        let response = self.client.send_once(request).map_err(|error| anyhow!("{place}: {error}"))?;
        let answer = format!("{place} answered {}", response.status());
        match response.status().as_u16() {
            200..300 => Ok(()),
            status if REFUSALS.contains(&status) => bail!(Refused(answer)),
            _ => bail!(answer),
        }
    }
}

impl Returner for Webhook {
    fn store_returns(&mut self, returns: &[Map]) -> Result<()> {
        returns.iter().try_for_each(|fields| self.post(document::of_return(fields)))
    }

    fn store_events(&mut self, events: &[Event]) -> Result<()> {
        for event in events {
            let body = document::of_event(event);
            let key = key(&body);
            if !self.sent.contains(&key) {
                event.unless_refused(self.post(body))?;
                self.sent.insert(key);
            }
        }
        self.sent.clear();
        Ok(())
    }
}

/// A return has its job and minion in it, and an event its time.
fn key(body: &str) -> String {
    hex::encode(Sha256::digest(body))
}
