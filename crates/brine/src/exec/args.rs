//! The options of `exec`, and the target and work that they describe.

use std::time::Duration;

use anyhow::Result;
use brine_proto::local::Share;
use brine_proto::{TargetSpec, Work};
use brine_value::{Map, Value, args};

use crate::login::LoginArgs;
use crate::options::{self, CallArgs, ConfigArgs, SaltFlag};
use crate::printer::OutputArgs;
use crate::target::{self, TargetArgs};
use crate::usage;

/// Run a function on the minions that a target matches, as salt does
#[derive(clap::Parser, Debug)]
pub struct Args {
    /// Which minions, what to run (or several functions: a,b), and its arguments
    #[arg(value_name = "TARGET FUNCTION [ARGUMENT]", allow_negative_numbers = true)]
    words: Vec<String>,
    /// Show the minions' documentation for a function or module
    #[arg(short, long, alias = "documentation")]
    doc: bool,
    /// What separates the arguments of several functions
    #[arg(long, value_name = "TEXT", default_value = ",", allow_hyphen_values = true)]
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    args_separator: String,
    #[command(flatten)]
    call: CallArgs,
    #[command(flatten)]
    target: TargetArgs,
    /// Only this many of the matched minions, at random
    #[arg(long, value_name = "N")]
    pub subset: Option<usize>,
    /// Also hand each return to these returners, on its minion
    #[arg(long = "return", value_name = "RETURNER,...")]
    pub returners: Option<String>,
    /// Give the returners the settings that start with this name, as in NAME.mysql.host
    #[arg(long, alias = "return_config", value_name = "NAME")]
    pub return_config: Option<String>,
    /// Override the returners' settings, as in '{db: audit}'
    #[arg(long, alias = "return_kwargs", value_name = "DICT")]
    return_kwargs: Option<String>,
    /// List the matched minions, and run nothing
    #[arg(long)]
    pub preview_target: bool,
    #[command(flatten)]
    pub pace: PaceArgs,
    #[command(flatten)]
    pub output: OutputArgs,
    #[command(flatten)]
    pub report: ReportArgs,
    #[command(flatten)]
    pub login: LoginArgs,
    #[command(flatten)]
    pub config: ConfigArgs,
}

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Waiting and batches")]
pub struct PaceArgs {
    /// How long to wait for a silent minion [default: `timeout` in the config]
    #[arg(short, long, value_name = "SECONDS", value_parser = options::seconds)]
    pub timeout: Option<Duration>,
    /// How long the job may wait for a minion that is out of reach; 0: not at all
    #[arg(long, value_name = "SECONDS", value_parser = options::seconds)]
    pub ttl: Option<Duration>,
    /// Print the job's id, and do not wait
    #[arg(long = "async")]
    pub detach: bool,
    /// Run on at most this many minions at a time
    #[arg(short, long, alias = "batch-size", value_name = "N|P%", value_parser = share)]
    pub batch: Option<Share>,
    /// Keep a finished minion's place in the batch empty this long
    #[arg(long, value_name = "SECONDS", value_parser = options::seconds, default_value = "0")]
    pub batch_wait: Duration,
    /// Start no more minions of a batch after a failure
    #[arg(long)]
    pub failhard: bool,
    /// Start no more minions of a batch once this many have failed
    #[arg(long, value_name = "N|P%", value_parser = failure_limit)]
    pub max_failures: Option<Share>,
    /// Go site by site, in this order; minions of other sites come last
    #[arg(long, value_name = "SITE,…", value_delimiter = ',')]
    pub site_order: Vec<String>,
    /// Switch to a batch if at least this many minions match
    #[arg(long, value_name = "N")]
    pub batch_safe_limit: Option<usize>,
    /// The size of that batch
    #[arg(long, value_name = "N|P%", value_parser = share, default_value = "8")]
    pub batch_safe_size: Share,
}

#[derive(clap::Args, Clone, Copy, Debug, Default)]
pub struct ReportArgs {
    /// Print all returns at the end, as one value
    #[arg(short = 's', long = "static")]
    pub all_at_once: bool,
    /// Print each distinct return once, at the end, under the ranges of the ids that gave it
    #[arg(long)]
    pub group: bool,
    /// Show the job's id, names in the summary, and every id of a group
    #[arg(short, long)]
    pub verbose: bool,
    /// Show the job's id
    #[arg(long)]
    pub show_jid: bool,
    /// Leave out the minions that did not return
    #[arg(long)]
    pub hide_timeout: bool,
    /// End with the numbers of minions that returned and failed
    #[arg(long = "summary")]
    pub cli_summary: bool,
    /// The same as --summary: a terminal always shows progress
    #[arg(short, long)]
    pub progress: bool,
}

pub const SALT_FLAGS: &[SaltFlag] = &[
    target::RANGE,
    target::HOSTS,
    SaltFlag::value(&["metadata"]).needs("job metadata"),
    SaltFlag::switch(&["start-event"]).needs("an event bus"),
    SaltFlag::switch(&["config-dump"]).needs("a table of Salt's defaults"),
];

impl Args {
    /// The error does not quote them, as clap's would: they may hold a password.
    pub fn return_kwargs(&self) -> Result<Option<Map>> {
        match self.return_kwargs.as_deref().filter(|text| !text.is_empty()).map(args::yamlify) {
            None => Ok(None),
            Some(Value::Map(overrides)) => Ok(Some(overrides)),
            Some(_) => Err(usage("--return-kwargs must be a dict, as in '{db: audit}'")),
        }
    }

    pub fn target(&self) -> Result<TargetSpec> {
        match self.words.first() {
            Some(expression) => self.target.spec(expression),
            None if self.doc => self.target.spec("*"),
            None => Err(incomplete("a target")),
        }
    }

    pub fn work(&self) -> Result<Work> {
        let words = self.words.get(1..).unwrap_or_default();
        if self.doc {
            let names = if words.first().is_some_and(|word| word == "sys.doc") { &words[1..] } else { words };
            if names.len() > 1 {
                return Err(usage("You can only get documentation for one method at one time."));
            }
            return Ok(Work::Single(self.call.call("sys.doc", names)));
        }
        let (function, arguments) = words.split_first().ok_or_else(|| incomplete("a function"))?;
        let functions: Vec<_> = function.split(',').collect();
        if functions.contains(&"") {
            return Err(incomplete("a function"));
        }
        if functions.len() == 1 {
            return Ok(Work::Single(self.call.call(function, arguments)));
        }
        let groups = split_arguments(arguments, &self.args_separator, functions.len())?;
        Ok(Work::Multiple(
            functions.iter().zip(groups).map(|(function, words)| self.call.call(function, &words)).collect(),
        ))
    }
}

fn incomplete(missing: &str) -> anyhow::Error {
    usage(format!("Cannot execute command without defining {missing}.\nhint: try `brine exec '*' test.ping`"))
}

/// Shares the arguments out among several functions. As in Salt, a separator inside a word counts only if
/// those that stand alone are not the right number.
fn split_arguments(words: &[String], separator: &str, functions: usize) -> Result<Vec<Vec<String>>> {
    let mut groups: Vec<_> = words.split(|word| word == separator).map(<[String]>::to_vec).collect();
    if groups.len() == functions {
        return Ok(groups);
    }
    groups = Vec::new();
    let mut group = Vec::new();
    for word in words {
        for (position, part) in word.split(separator).enumerate() {
            if position > 0 {
                groups.push(std::mem::take(&mut group));
            }
            if !part.is_empty() || word.is_empty() {
                group.push(part.to_owned());
            }
        }
    }
    groups.push(group);
    let problem = match groups.len().cmp(&functions) {
        std::cmp::Ordering::Equal => return Ok(groups),
        std::cmp::Ordering::Less => "without defining all arguments",
        std::cmp::Ordering::Greater => "with more arguments than commands",
    };
    Err(usage(format!(
        "Cannot execute compound command {problem}.\n\
         hint: put a lone `{separator}` between the arguments of one function and the next, even if it has none"
    )))
}

/// Allowing no failure halts at the first, as one does.
fn failure_limit(text: &str) -> Result<Share, &'static str> {
    if matches!(text.trim(), "0" | "0%") { Ok(Share::Count(1)) } else { share(text) }
}

fn share(text: &str) -> Result<Share, &'static str> {
    text.parse()
}

#[cfg(test)]
mod tests {
    use brine_proto::TargetKind;
    use brine_value::{Value, map};

    use super::*;

    fn parse(line: &str) -> Args {
        options::parse_line(line).unwrap()
    }

    fn split(line: &str, functions: usize) -> Result<String> {
        let words: Vec<_> = line.split_whitespace().map(str::to_owned).collect();
        let groups = split_arguments(&words, ",", functions)?;
        Ok(groups.iter().map(|group| group.join(" ")).collect::<Vec<_>>().join("|"))
    }

    #[test]
    fn options_stand_anywhere() {
        let args = parse("-t9 os:Deb* --site eu,us test.arg -vG 1 --batch-size=25% n=2 --site=ap -t 3 -- -x");
        let target = args.target().unwrap();
        assert_eq!((target.kind, &*target.expression), (TargetKind::Grain, "os:Deb*"));
        assert_eq!(target.sites, ["eu", "us", "ap"]);
        assert_eq!(args.pace.timeout, Some(Duration::from_secs(3)));
        assert_eq!(args.pace.batch, Some(Share::Percent(25.0)));
        let Work::Single(call) = args.work().unwrap() else { panic!("one function was named") };
        assert_eq!((call.args, call.kwargs), (vec![Value::from(1), "-x".into()], map! { "n" => 2 }));
    }

    #[test]
    fn no_parse_keeps_text() {
        let work = parse("* test.arg a=1 b=2 --no-parse=b,c").work().unwrap();
        assert_eq!(work.calls()[0].kwargs, map! { "a" => 1, "b" => "2" });
    }

    #[test]
    fn lists_are_separated_by_commas_or_spaces() {
        for written in ["a, b,c", " a b\nc"] {
            let args = Args { words: vec![written.to_owned()], ..parse("-L") };
            assert_eq!(args.target().unwrap().expression, "a,b,c");
        }
    }

    #[test]
    fn an_empty_site_never_widens_the_target() {
        assert!(options::parse_line::<Args>("--site= * test.ping").and_then(|args| args.target()).is_err());
    }

    #[test]
    fn doc_implies_the_target_and_function() {
        assert_eq!(parse("-d").target().unwrap().expression, "*");
        assert_eq!(parse("a -d cmd").work().unwrap(), parse("a sys.doc cmd").work().unwrap());
        assert!(parse("a -d cmd test").work().is_err());
    }

    #[test]
    fn several_functions_share_the_arguments() {
        assert_eq!(split("a,b , c", 2).unwrap(), "a,b|c");
        assert_eq!(split("a b,c,", 3).unwrap(), "a b|c|");
        assert_eq!(split(", ,", 3).unwrap(), "||");
        assert!(split("", 2).unwrap_err().to_string().contains("without defining all arguments"));
        assert!(split("a,b,c", 2).unwrap_err().to_string().contains("more arguments than commands"));
    }

    #[test]
    fn splitting_loses_nothing_but_separators() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let line: String =
                (0..random.usize(..12)).filter_map(|_| random.choice(['a', 'é', ',', ' '])).collect();
            let functions = random.usize(2..5);
            if let Ok(joined) = split(&line, functions) {
                assert_eq!(joined.split('|').count(), functions, "{line:?}");
                assert_eq!(joined.replace([',', ' ', '|'], ""), line.replace([',', ' '], ""), "{line:?}");
            }
        }
    }

    #[test]
    fn a_batch_has_room_for_someone() {
        assert_eq!(share("3"), Ok(Share::Count(3)));
        assert_eq!(share("250%"), Ok(Share::Percent(100.0)));
        for text in ["0", "0%", "-1", "1.5", "nan%", "%", ""] {
            assert!(share(text).is_err(), "{text}");
        }
    }
}
