//! Turns the news of a job into output.

use brine_output::{Ending, Groups, patterns};
use brine_proto::local::Progress;
use brine_proto::{JobId, NodeId, Outcome};
use brine_value::{Map, Value, map};

use super::args::ReportArgs;
use crate::printer::Printer;

/// As long as the line `Executing job with jid …`.
const RULE: &str = "-------------------------------------------";

pub struct Report {
    pub printer: Printer,
    jid: JobId,
    /// In id order, and then those below stock syndics as they are heard of.
    minions: Vec<Minion>,
    args: ReportArgs,
    /// The start of a command that calls a runner.
    runner: String,
    /// All minions' documentation, if it is to be shown once instead of under each id.
    docs: Option<Map>,
    /// What `--group` will print.
    groups: Groups<NodeId>,
}

pub struct Minion {
    id: NodeId,
    pub site: u32,
    pub stage: Stage,
    /// What `--static` will print.
    held: Option<Value>,
}

#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Stage {
    Waiting,
    Running,
    Succeeded,
    Failed,
    /// It has not got the job.
    NotConnected,
    /// It may have the job, and has not answered.
    NoResponse,
    /// Its turn in a halted batch never came.
    Skipped,
    /// A stock syndic, whose minions have taken its place.
    Dissolved,
}

impl Report {
    pub fn new(
        jid: JobId,
        minions: Vec<(NodeId, u32)>,
        args: ReportArgs,
        runner: String,
        mut printer: Printer,
    ) -> Self {
        if args.verbose {
            printer.note(&format!("Executing job with jid {jid}\n{RULE}\n"));
        } else if args.show_jid {
            printer.note(&format!("jid: {jid}"));
        }
        let minions = minions
            .into_iter()
            .map(|(id, site)| Minion { id, site, stage: Stage::Waiting, held: None })
            .collect();
        Self { printer, jid, minions, args, runner, docs: None, groups: Groups::default() }
    }

    pub fn merge_docs(&mut self) {
        self.docs = Some(Map::new());
    }

    pub fn minions(&self) -> &[Minion] {
        &self.minions
    }

    pub fn update(&mut self, news: Vec<(u32, Progress)>) {
        let mut released = Vec::new();
        for (index, progress) in news {
            let index = index as usize;
            let Some(minion) = self.minions.get_mut(index).filter(|minion| minion.is_open()) else {
                continue;
            };
            match progress {
                Progress::Released => released.push(Value::from(minion.id.as_str())),
                Progress::Running => minion.stage = Stage::Running,
                Progress::Ended(outcome) => {
                    self.announce(std::mem::take(&mut released));
                    self.end(index, &outcome);
                }
                Progress::Skipped => self.show_absence(index, Stage::Skipped, &Outcome::Cancelled),
                Progress::Guest(id, outcome) => {
                    let site = minion.site;
                    self.minions.push(Minion { id, site, stage: Stage::Waiting, held: None });
                    self.end(self.minions.len() - 1, &outcome);
                }
                Progress::Dissolved => minion.stage = Stage::Dissolved,
            }
        }
        self.announce(released);
    }

    /// Prints what was held back, and says whether every minion succeeded.
    ///
    /// If the news stopped early, the remaining minions are accounted for too, except in a stream that the
    /// operator has `interrupted`.
    pub fn finish(&mut self, interrupted: bool) -> bool {
        self.minions.retain(|minion| minion.stage != Stage::Dissolved);
        self.minions.sort_by(|one, other| one.id.cmp(&other.id));
        if !self.streams() || !interrupted {
            for index in 0..self.minions.len() {
                match self.minions[index].stage {
                    Stage::Running if interrupted => self.end(index, &Outcome::Running),
                    Stage::Running | Stage::Waiting => self.end(index, &Outcome::Unknown),
                    _ => {}
                }
            }
        }
        if self.args.group {
            self.show_groups();
        } else if self.args.all_at_once {
            let held =
                self.minions.iter_mut().filter_map(|minion| Some((minion.id.as_str(), minion.held.take()?)));
            let returns: Map = held.collect();
            if self.docs.is_none() || !returns.is_empty() {
                self.printer.value(&returns.into());
            }
        }
        if let Some(docs) = self.docs.take() {
            self.printer.docs(&docs.into());
        }
        if self.args.cli_summary || self.args.progress {
            self.printer.note(&self.summary());
        }
        self.minions.iter().all(|minion| minion.stage == Stage::Succeeded)
    }

    pub fn how_to_resume(&self) -> String {
        format!("This job's jid is: {}\nIt may still be running. {}", self.jid, self.how_to_look_up())
    }

    fn how_to_look_up(&self) -> String {
        let Self { runner, jid, .. } = self;
        format!(
            "To wait for its returns, run:\n{runner} jobs.wait {jid}\nTo see those so far:\n{runner} jobs.lookup_jid {jid}"
        )
    }

    fn streams(&self) -> bool {
        !self.args.all_at_once && !self.args.group
    }

    fn announce(&mut self, released: Vec<Value>) {
        if !released.is_empty() && self.streams() {
            self.printer.note(&format!("\nExecuting run on {}\n", Value::List(released)));
        }
    }

    fn end(&mut self, index: usize, outcome: &Outcome) {
        let stage = match outcome {
            Outcome::Returned(result) => {
                self.minions[index].stage =
                    if outcome.is_success() { Stage::Succeeded } else { Stage::Failed };
                return self.show(index, Ending::Returned { retcode: result.retcode }, result.value());
            }
            Outcome::Queued | Outcome::Expired | Outcome::Cancelled => Stage::NotConnected,
            Outcome::Running | Outcome::Interrupted | Outcome::Unknown => Stage::NoResponse,
        };
        self.show_absence(index, stage, outcome);
    }

    fn show_absence(&mut self, index: usize, stage: Stage, outcome: &Outcome) {
        self.minions[index].stage = stage;
        if self.args.hide_timeout {
            return;
        }
        let mut text = outcome.absence();
        if !outcome.is_final() {
            text = format!("{text}\n{}", self.how_to_look_up());
        }
        self.show(index, Ending::Absent(outcome.name()), text.into());
    }

    fn show(&mut self, index: usize, ending: Ending, value: Value) {
        let minion = &mut self.minions[index];
        match (value, &mut self.docs) {
            (Value::Map(docs), Some(merged)) => merged.extend(docs),
            (value, _) if self.args.group => self.groups.add(minion.id.clone(), ending, value),
            (value, _) if self.args.all_at_once => minion.held = Some(value),
            (value, _) => self
                .printer
                .result(&map! { minion.id.as_str() => value }.into(), minion.stage == Stage::Succeeded),
        }
    }

    fn show_groups(&mut self) {
        let groups = std::mem::take(&mut self.groups).largest_first();
        if self.printer.groups(groups, self.args.verbose) {
            // The job may not be safe to run again just to see the rest.
            let Self { runner, jid, .. } = self;
            self.printer.note(&format!(
                "\nA heading leaves out ids, which -v or --out=json would list. To see each minion of this job:\n\
                 {runner} jobs.lookup_jid {jid}\n{runner} jobs.status {jid}"
            ));
        }
    }

    fn summary(&self) -> String {
        let at = |stage| -> Vec<_> {
            self.minions
                .iter()
                .filter(|minion| minion.stage == stage)
                .map(|minion| minion.id.as_str())
                .collect()
        };
        let (targeted, failed) = (self.minions.len(), at(Stage::Failed).len());
        let returned = at(Stage::Succeeded).len() + failed;
        let mut lines = vec![
            format!("\n\n{RULE}\nSummary\n{RULE}"),
            format!("# of minions targeted: {targeted}"),
            format!("# of minions returned: {returned}"),
            format!("# of minions that did not return: {}", targeted - returned),
            format!("# of minions with errors: {failed}"),
        ];
        if self.args.verbose {
            let groups = [
                ("not connected", at(Stage::NotConnected)),
                ("not responding", at(Stage::NoResponse)),
                ("skipped", at(Stage::Skipped)),
                ("with failures", at(Stage::Failed)),
            ];
            let groups = groups.iter().filter(|(_, ids)| !ids.is_empty());
            let list = |ids: &[&str]| match self.args.group {
                true => patterns(ids.iter().copied()).collect::<Vec<_>>().join(","),
                false => ids.join(" "),
            };
            lines.extend(groups.map(|(label, ids)| format!("Minions {label}: {}", list(ids))));
        }
        lines.push(RULE.to_owned());
        lines.join("\n")
    }
}

impl Minion {
    fn is_open(&self) -> bool {
        matches!(self.stage, Stage::Waiting | Stage::Running)
    }
}

#[cfg(test)]
mod tests {
    use brine_output::{Format, Options};
    use brine_proto::Return;

    use super::*;

    const JID: &str = "20260102030405006000";

    fn report(format: Option<Format>, args: ReportArgs) -> Report {
        let minions = ["a", "b", "c"].map(|id| (id.parse().unwrap(), 0)).to_vec();
        let printer = Printer::plain(format, Options::default());
        Report::new(JID.parse().unwrap(), minions, args, "salt-run".to_owned(), printer)
    }

    fn returned(value: impl Into<Value>, retcode: i32) -> Progress {
        Progress::Ended(Outcome::Returned(Return::new(&value.into(), retcode)))
    }

    fn printed_object(report: &Report) -> serde_json::Map<String, serde_json::Value> {
        serde_json::from_str(report.printer.pending().0).unwrap()
    }

    #[test]
    fn returns_stream_in_the_order_they_come() {
        let mut report = report(None, ReportArgs { show_jid: true, ..ReportArgs::default() });
        report.update(vec![(0, Progress::Released), (2, Progress::Released), (2, returned(true, 0))]);
        let expected = format!("jid: {JID}\n\nExecuting run on ['a', 'c']\n\nc:\n    True\n");
        assert_eq!(report.printer.pending(), (&*expected, ""));
        report.update(vec![
            (0, returned(1, 0)),
            (1, returned(2, 0)),
            (1, returned(3, 1)),
            (9, returned(4, 1)),
        ]);
        assert!(report.finish(false));
    }

    #[test]
    fn static_json_is_one_object_whatever_else_is_asked_for() {
        let args =
            ReportArgs { all_at_once: true, verbose: true, cli_summary: true, ..ReportArgs::default() };
        let mut report = report(Some(Format::Json), args);
        report.update(vec![(2, Progress::Released), (2, returned("no", 1)), (0, Progress::Skipped)]);
        report.update(vec![(1, Progress::Ended(Outcome::Unknown))]);
        assert!(!report.finish(false));

        let object = printed_object(&report);
        assert_eq!(object.keys().collect::<Vec<_>>(), ["a", "b", "c"]);
        assert!(object["a"].as_str().unwrap().starts_with("Minion did not return. [cancelled]"));
        let unknown = object["b"].as_str().unwrap();
        assert!(
            unknown.starts_with("Minion did not return. [unknown]") && unknown.contains("may still start")
        );
        assert!(unknown.ends_with(&format!("salt-run jobs.lookup_jid {JID}")));
        let notes = report.printer.pending().1;
        assert!(
            notes.starts_with("Executing job with jid") && notes.contains("did not return: 2\n"),
            "{notes}"
        );
        assert!(notes.contains("Minions not responding: b\nMinions skipped: a\nMinions with failures: c\n"));
    }

    #[test]
    fn an_interrupted_static_run_accounts_for_everyone() {
        let mut report =
            report(Some(Format::Json), ReportArgs { all_at_once: true, ..ReportArgs::default() });
        report.update(vec![(0, returned(true, 0)), (1, Progress::Running)]);
        assert!(!report.finish(true));
        let object = printed_object(&report);
        assert!(object["b"].as_str().unwrap().contains("[running]"));
        assert!(object["c"].as_str().unwrap().contains("[unknown]"));
    }

    #[test]
    fn hidden_minions_still_fail_the_run() {
        let mut report = report(None, ReportArgs { hide_timeout: true, ..ReportArgs::default() });
        report.update(vec![(0, returned(1, 0)), (1, Progress::Ended(Outcome::Expired)), (2, returned(2, 0))]);
        assert!(!report.finish(false));
        assert_eq!(report.printer.pending().0, "a:\n    1\nc:\n    2\n");
    }

    #[test]
    fn a_cut_heading_says_how_to_see_the_rest() {
        let printed = |format, verbose| {
            let minions = (0..1000).map(|n| (format!("web{}", 2 * n).parse().unwrap(), 0)).collect();
            let args = ReportArgs { group: true, verbose, ..ReportArgs::default() };
            let printer = Printer::plain(format, Options::default());
            let mut report = Report::new(JID.parse().unwrap(), minions, args, "salt-run".to_owned(), printer);
            report.update((0..1000).map(|index| (index, returned(true, 0))).collect());
            assert!(report.finish(false));
            <[&str; 2]>::from(report.printer.pending()).concat()
        };
        let cut = printed(None, false);
        assert!(cut.len() < 500 && cut.contains(" more (1000 minions):\n    True\n"), "{cut}");
        assert!(cut.contains(&format!("salt-run jobs.lookup_jid {JID}")), "{cut}");
        assert!(printed(None, true).ends_with(",1996,1998] (1000 minions):\n    True\n"));
        assert_eq!(printed(Some(Format::NewlineValuesOnly), false), "True\n");
    }

    #[test]
    fn documentation_is_shown_once() {
        let mut report = report(None, ReportArgs::default());
        report.merge_docs();
        report.update((0..3).map(|index| (index, returned(map! { "test.ping" => "Answers." }, 0))).collect());
        assert!(report.finish(false));
        assert_eq!(report.printer.pending().0, "test.ping:\nAnswers.\n\n");
    }
}
