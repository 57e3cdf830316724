//! `http.query`.

use std::io::Read;
use std::path::Path;
use std::time::{Duration, Instant};

use brine_render::Source;
use brine_value::{Map, Value, json, map, yaml};

use super::client::{Client, Request, Response, describe_status, header, setting};
use super::{Url, quote};
use crate::error::{Error, Result};
use crate::file::outcome::refuse;
use crate::file::{document, shared};
use crate::function::{Context, FromValue, Keywords, Unsupported, argument_group, functions};

/// Salt does not pause at all, and floods a server that is starting.
const DEFAULT_INTERVAL_SECONDS: f64 = 0.25;

functions!(
    /// Makes an HTTP request, and gives the `body`, or an `error`.
    ///
    /// status, headers, text: add these to the return.
    /// decode: adds the body as `dict`, read as JSON or YAML by its type or by decode_type.
    /// data: the request's body; a dictionary is sent as a form.
    /// opts: overrides the minion's settings, such as http_request_timeout.
    ///
    /// CLI Example: `salt '*' http.query http://localhost:8080/health status=True`
    #[function("http.query", Changes)]
    fn query(cx: &mut Context, #[last_positional("url")] url: String, query: Query) -> Result<Map> {
        query.run(cx, &url)
    }

    /// Repeats `http.query` until it gives no error, for up to `wait_for` seconds.
    ///
    /// CLI Example: `salt '*' http.wait_for_successful_query http://localhost:8080 wait_for=60`
    #[function("http.wait_for_successful_query", Changes)]
    fn wait_for_successful_query(
        cx: &mut Context,
        url: String,
        #[default_to(300)] wait_for: f64,
        query: Query,
    ) -> Result<Map> {
        query.repeat(cx, &url, wait_for, has_no_error)
    }
);

argument_group!(
    pub struct Query {
        #[default_to("GET")]
        method: String,
        params: Option<Map>,
        data: Option<Value>,
        data_file: Option<String>,
        header_dict: Option<Map>,
        header_list: Option<Vec<String>>,
        header_file: Option<String>,
        username: Option<String>,
        password: Option<String>,
        auth: Option<Vec<String>>,
        #[default_to(false)]
        decode: bool,
        #[default_to("auto")]
        decode_type: String,
        #[default_to(false)]
        pub status: bool,
        #[default_to(false)]
        headers: bool,
        #[default_to(false)]
        pub text: bool,
        #[default_to(false)]
        data_render: bool,
        data_renderer: Option<String>,
        #[default_to(false)]
        header_render: bool,
        header_renderer: Option<String>,
        template_dict: Option<Map>,
        #[default_to(false)]
        pub test: bool,
        pub test_url: Option<String>,
        opts: Option<Map>,
        ca_bundle: Option<String>,
        verify_ssl: Option<Value>,
        cert: Option<Vec<String>>,
        text_out: Option<String>,
        decode_out: Option<String>,
        agent: Option<String>,
        #[default_to(true)]
        raise_error: bool,
        #[default_to(true)]
        decode_body: bool,
        request_interval: Option<f64>,
        _cookies: Unsupported,
        _persist_session: Unsupported,
        _formdata: Unsupported,
        _headers_out: Unsupported,
        _stream: Unsupported,
        _handle: Unsupported,
        // Salt takes any keyword. Its others choose a Python library, shape its log, or serve those just above.
        _inert: Keywords,
    }
);

impl Query {
    pub fn run(&self, cx: &mut Context, url: &str) -> Result<Map> {
        let (url, mut answer) = match &self.test_url {
            _ if !self.test => (url, Map::new()),
            Some(url) => (url.as_str(), map! { "test" => true }),
            None => return Ok(Map::new()),
        };
        let (client, request) = (self.client(cx)?, self.request(cx, url)?);
        let mut body = Vec::new();
        let received = client.send(request).and_then(|response| {
            let head = (response.status(), header_map(&response), header(&response, "content-encoding"));
            client.receive(cx, response, &mut body).map(|()| head)
        });
        let (status, headers, coding) = match received {
            Ok(head) => head,
            Err(error) => {
                let problem = error.into_text();
                // Salt's code for a timeout.
                let status =
                    if problem.starts_with("Timeout") { Some(599) } else { self.status.then_some(0) };
                answer.extend(status.map(|status| ("status".into(), status.into())));
                answer.set("error", problem);
                return Ok(answer);
            }
        };
        if self.raise_error && !status.is_success() {
            answer.set("status", u32::from(status.as_u16()));
            answer.set("error", describe_status(status));
            answer.set("body", self.shown(&body));
            return Ok(answer);
        }
        if coding.as_deref() == Some("gzip") && !body.is_empty() {
            body = inflate(&body, client.max_body_bytes)?;
        }
        answer.set("body", self.shown(&body));
        if self.status {
            answer.set("status", u32::from(status.as_u16()));
        }
        let format = self.decode.then(|| self.format(&headers));
        if self.headers {
            answer.set("headers", headers);
        }
        let text = String::from_utf8_lossy(&body);
        let unreadable = |problem: String| Error::Execution(format!("Unable to decode the body: {problem}"));
        match format {
            Some("json") => answer.set("dict", json::parse(&text).map_err(|it| unreadable(it.to_string()))?),
            Some("yaml") => answer.set("dict", yaml::load(&text).map_err(|it| unreadable(it.to_string()))?),
            Some("xml") => refuse!("Decoding XML is not supported; use text=True"),
            None | Some("plain") => {}
            Some(_) => answer.set(
                "error",
                "Invalid decode_type specified. Valid decode types are: ('json', 'xml', 'yaml', 'plain')",
            ),
        }
        if self.text || format == Some("plain") {
            answer.set("text", self.shown(&body));
        }
        for path in self.text_out.iter().chain(self.decode_out.iter().filter(|_| self.decode)) {
            shared::edit(path, |_| Ok(body.clone()))?;
        }
        Ok(answer)
    }

    /// Gives the first answer that is good, or the last one.
    pub fn repeat(
        &self,
        cx: &mut Context,
        url: &str,
        seconds: f64,
        is_good: impl Fn(&Map) -> bool,
    ) -> Result<Map> {
        // No wait will mend these.
        self.client(cx).and(Url::parse(url))?;
        let interval = self.request_interval.unwrap_or(DEFAULT_INTERVAL_SECONDS);
        let start = Instant::now();
        loop {
            let answer = self.run(cx, url);
            let left = seconds - start.elapsed().as_secs_f64();
            if answer.as_ref().is_ok_and(&is_good) || left <= 0.0 {
                return answer;
            }
            cx.control.sleep(Duration::try_from_secs_f64(interval.min(left)).unwrap_or_default());
            if cx.control.stopped_by().is_some() {
                refuse!("The job was stopped");
            }
        }
    }

    fn client(&self, cx: &Context) -> Result<Client> {
        let mut options = cx.settings.options.clone();
        options.extend(self.opts.clone().unwrap_or_default());
        let mut client = Client::new(&options)?;
        client.max_body_bytes = client.max_body_bytes.min(cx.settings.max_output_bytes as u64);
        match self.verify_ssl.clone().or(setting(&options, "verify_ssl")?) {
            Some(Value::Str(bundle)) if bundle.starts_with('/') => client.tls.ca_bundle = Some(bundle),
            given => client.tls.verifies = given.is_none_or(|it| it.is_truthy()),
        }
        client.tls.ca_bundle = self.ca_bundle.clone().or(client.tls.ca_bundle);
        client.tls.client_files = self.cert.clone().unwrap_or_default();
        Ok(client)
    }

    fn request(&self, cx: &mut Context, url: &str) -> Result<Request> {
        let mut request = Request::new(&self.method.to_uppercase(), Url::parse(url)?);
        if let Some(params) = self.params.as_ref().filter(|params| !params.is_empty()) {
            let joint = if request.url.target.contains('?') { "&" } else { "?" };
            request.url.target.extend([joint, &form(params)]);
        }
        let named =
            self.username.as_ref().map(|user| format!("{user}:{}", self.password.as_deref().unwrap_or("")));
        let credentials = self.auth.as_ref().map(|pair| pair.join(":")).or(named);
        request.url.credentials = credentials.or(request.url.credentials);

        let (mut listed, mut named) =
            (self.header_list.clone().unwrap_or_default(), self.header_dict.clone());
        if let Some(path) = &self.header_file {
            match self.read(cx, path, self.header_render, self.header_renderer.as_deref())? {
                Value::Map(headers) => named = Some(headers),
                lines => {
                    listed = String::from_value(lines).unwrap_or_default().lines().map(Into::into).collect()
                }
            }
        }
        for (name, value) in listed.iter().rev().filter_map(|line| line.split_once(':')) {
            request.set_default(name.trim(), value.trim().into());
        }
        for (name, value) in named.iter().flatten() {
            request.set_default(&name.to_string(), value.to_string());
        }
        if let Some(agent) = &self.agent {
            request.set_default("User-Agent", agent.clone());
        }

        let data = match &self.data_file {
            Some(path) => Some(self.read(cx, path, self.data_render, self.data_renderer.as_deref())?),
            None => self.data.clone(),
        };
        request.body = match data {
            Some(Value::Map(fields)) => Some(form(&fields).into()),
            Some(Value::Bytes(bytes)) => Some(bytes),
            Some(Value::List(_)) => {
                return Err(Error::Invocation("data must be text or a dictionary".into()));
            }
            text => text.map(|text| text.to_string().into()),
        };
        if request.method == "POST" {
            request.set_default("Content-Type", "application/x-www-form-urlencoded".into());
        }
        Ok(request)
    }

    fn read(&self, cx: &mut Context, path: &str, renders: bool, renderer: Option<&str>) -> Result<Value> {
        let bytes = document::read(Path::new(path))?;
        if !renders {
            return Ok(Value::Bytes(bytes));
        }
        let (saltenv, context) = (cx.saltenv(), self.template_dict.clone().unwrap_or_default());
        let source = Source { saltenv: &saltenv, path, sls: None, bytes: &bytes, context };
        Ok(cx.render_through(source, renderer.unwrap_or("jinja|yaml"))?.value)
    }

    fn format(&self, headers: &Map) -> &str {
        let kind = headers.get_str("Content-Type").map_or("json".into(), Value::to_string);
        match self.decode_type.as_str() {
            "auto" => {
                ["xml", "json", "yaml"].into_iter().find(|format| kind.contains(format)).unwrap_or("plain")
            }
            given => given,
        }
    }

    fn shown(&self, body: &[u8]) -> Value {
        let text = str::from_utf8(body).ok().filter(|_| self.decode_body);
        text.map_or_else(|| Value::Bytes(body.into()), Value::from)
    }
}

pub fn has_no_error(answer: &Map) -> bool {
    answer.get_str("error").is_none()
}

fn form(fields: &Map) -> String {
    let encode = |value: &Value| quote(&value.to_string()).replace("%20", "+");
    let pairs = fields.iter().map(|(name, value)| format!("{}={}", encode(name), encode(value)));
    pairs.collect::<Vec<_>>().join("&")
}

/// With names such as `Content-Type`, and the values of a repeated header joined by commas.
fn header_map(response: &Response) -> Map {
    let capitalize =
        |word: &str| word.get(..1).map(|first| first.to_uppercase() + &word[1..]).unwrap_or_default();
    let headers = response.headers();
    let entry = |name: &ureq::http::HeaderName| {
        let values: Vec<_> =
            headers.get_all(name).iter().map(|it| String::from_utf8_lossy(it.as_bytes())).collect();
        (name.as_str().split('-').map(capitalize).collect::<Vec<_>>().join("-"), values.join(","))
    };
    headers.keys().map(entry).collect()
}

fn inflate(body: &[u8], max_bytes: u64) -> Result<Vec<u8>> {
    let mut plain = Vec::new();
    if flate2::read::MultiGzDecoder::new(body).take(max_bytes + 1).read_to_end(&mut plain)? as u64 > max_bytes
    {
        refuse!("The body is over {max_bytes} bytes");
    }
    Ok(plain)
}
