//! Jobs that a test can count and hold, by files in the folder of each minion that runs them.

use nix::unistd::Pid;
use serde_json::Value;

use super::{Node, Ran, wait_until};

/// Counts in [`Node::starts`], and ends at once.
pub const MARKING_JOB: &str = r#"cmd.run 'echo $$ >> "$SALT_CONFIG_DIR/starts"'"#;

/// Counts in [`Node::starts`], and returns `released` after [`Node::release`]. It ends with the folder too.
pub const HELD_JOB: &str = r#"cmd.run 'cd "$SALT_CONFIG_DIR"; echo $$ >> starts
while test -e starts && test ! -e released; do sleep 0.05; done; echo released'"#;

impl Node {
    /// How many of the jobs above have started on this minion.
    pub fn starts(&self) -> usize {
        fs_err::read_to_string(self.path("starts")).unwrap_or_default().lines().count()
    }

    #[track_caller]
    pub fn wait_for_start(&self) {
        wait_until(&format!("the job to start on {}", self.id), || self.starts() > 0);
    }

    /// Jobs of one origin start in order, so after one more, an earlier job has started or never will.
    #[track_caller]
    pub fn assert_starts(&self, origin: &Node, count: usize) {
        origin.wait_for_minions(&[&self.id]);
        origin.exec(&format!("{} {MARKING_JOB}", self.id));
        assert_eq!(self.starts(), count + 1, "starts on {}, with the one that checked", self.id);
    }

    pub fn release(&self) {
        self.write("released", "");
    }

    /// Issues a job with `--async`, and gives its id.
    #[track_caller]
    pub fn issue(&self, arguments: &str) -> String {
        let ran = self.brine(&format!("exec --async {arguments}")).succeeds();
        let jid = ran.stdout.trim_end().strip_prefix("Executed command with job ID: ").unwrap_or_default();
        assert!(jid.len() == 20 && jid.bytes().all(|byte| byte.is_ascii_digit()), "{ran}");
        jid.to_owned()
    }

    #[track_caller]
    pub fn wait_for_returns(&self, jid: &str, returns: Value) {
        self.wait_for_json(&format!("run jobs.lookup_jid {jid}"), &returns);
    }

    #[track_caller]
    pub fn wait_for_status(&self, jid: &str, outcomes: Value) {
        self.wait_for_json(&format!("run jobs.status {jid}"), &outcomes);
    }
}

impl Ran {
    /// The id that `--show-jid` printed.
    #[track_caller]
    pub fn jid(&self) -> String {
        let jid = self.stdout.lines().chain(self.stderr.lines()).find_map(|line| line.strip_prefix("jid: "));
        jid.unwrap_or_else(|| panic!("no job id is shown\n{self}")).to_owned()
    }

    /// The outcome that the JSON output gives for a minion without a return.
    #[track_caller]
    pub fn absence(&self, id: &str) -> String {
        let text = self.json()[id].as_str().unwrap_or_default().to_owned();
        let outcome = text.strip_prefix("Minion did not return. [").and_then(|rest| rest.split_once(']'));
        outcome.unwrap_or_else(|| panic!("{id} is not shown as absent\n{self}")).0.to_owned()
    }
}

/// A zombie has ended: an orphan stays one where nothing reaps it.
pub fn is_alive(pid: Pid) -> bool {
    fs_err::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}
