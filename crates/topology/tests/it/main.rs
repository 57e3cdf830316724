//! Config folders, topologies and the ring, through the crate's public interface.

mod config;
mod ring;
mod topology;

use brine_proto::NodeId;
use brine_topology::Problem;

fn id(text: &str) -> NodeId {
    text.parse().unwrap()
}

/// Checks that there are exactly these problems, each as `file:line` and a part of its text.
#[track_caller]
fn assert_problems(problems: &[Problem], expected: &[(&str, &str)]) {
    let shown: Vec<_> = problems.iter().map(Problem::to_string).collect();
    let fits = |(shown, (place, text)): (&String, &(&str, &str))| {
        shown.contains(&format!("{place}\nhint: ")) && shown.contains(text)
    };
    let all_fit = shown.len() == expected.len() && shown.iter().zip(expected).all(fits);
    assert!(all_fit, "expected {expected:?}, got:\n{}", shown.join("\n"));
}
