//! The order of Debian's versions, `[epoch:]upstream[-revision]`, as deb-version(7) defines it.

use std::cmp::Ordering;

pub fn compare(left: &str, right: &str) -> Ordering {
    let pairs = parts(left).into_iter().zip(parts(right));
    pairs
        .map(|(left, right)| compare_part(left, right))
        .find(|order| order.is_ne())
        .unwrap_or(Ordering::Equal)
}

fn parts(version: &str) -> [&str; 3] {
    let (epoch, rest) = version.split_once(':').unwrap_or(("", version));
    let (upstream, revision) = rest.rsplit_once('-').unwrap_or((rest, ""));
    [epoch, upstream, revision]
}

/// Runs of digits take turns with runs of other characters.
fn compare_part(mut left: &str, mut right: &str) -> Ordering {
    let mut order = Ordering::Equal;
    while order.is_eq() && !(left.is_empty() && right.is_empty()) {
        order = weights(take_run(&mut left, false)).cmp(weights(take_run(&mut right, false)));
        order = order.then(magnitude(take_run(&mut left, true)).cmp(&magnitude(take_run(&mut right, true))));
    }
    order
}

fn take_run<'a>(text: &mut &'a str, of_digits: bool) -> &'a str {
    let (run, rest) =
        text.split_at(text.find(|c: char| c.is_ascii_digit() != of_digits).unwrap_or(text.len()));
    *text = rest;
    run
}

/// A tilde sorts before the end of the run, then come letters, and then the rest.
fn weights(run: &str) -> impl Iterator<Item = i32> {
    let weight = |byte: u8| match byte {
        b'~' => -1,
        letter if letter.is_ascii_alphabetic() => letter.into(),
        other => i32::from(other) + 256,
    };
    run.bytes().map(weight).chain([0])
}

/// Orders numbers of any length.
fn magnitude(digits: &str) -> (usize, &str) {
    let digits = digits.trim_start_matches('0');
    (digits.len(), digits)
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn versions_are_in_the_order_that_dpkg_gives_them() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut pick = |choices: &[&'static str]| choices[random.usize(..choices.len())];
        let pieces =
            ["", "0", "01", "1", "9", "10", "99999999999999999999999", ".", "~", "~~", "+", "a", "Z"];
        let mut versions = [(); 200].map(|()| {
            let start = [pick(&["", "", "", "0:", "2:", "10:"]), pick(&["0", "1"])].concat();
            let revision = pick(&["", "", "-0", "-1", "-1~b", "-1+b", "-2-1"]);
            [&start, pick(&pieces), pick(&pieces), pick(&pieces), revision].concat()
        });
        versions.sort_by(|left, right| compare(left, right));
        for [left, right] in versions.array_windows() {
            let relation = if compare(left, right).is_eq() { "eq" } else { "lt" };
            let dpkg = Command::new("dpkg").args(["--compare-versions", left, relation, right]).status();
            assert!(dpkg.unwrap().success(), "dpkg denies {left} {relation} {right}");
        }
    }
}
