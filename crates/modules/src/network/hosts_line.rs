//! Edits the names in a hosts file, and nothing else in it.

use crate::file::shared::lines;

/// Replaces each name by what `rename` gives for it, or drops it for `None`. A line that loses all its names goes.
pub fn rewrite_names<'a>(hosts: &'a [u8], rename: impl Fn(&'a [u8]) -> Option<&'a [u8]>) -> Vec<u8> {
    let mut rewritten = Vec::new();
    for line in lines(hosts) {
        let (entry, comment) =
            line.split_at(line.iter().position(|byte| *byte == b'#').unwrap_or(line.len()));
        let (mut runs, mut words, mut names_left) = (Vec::new(), 0, 0);
        for run in entry.chunk_by(|a, b| a.is_ascii_whitespace() == b.is_ascii_whitespace()) {
            let is_word = !run.trim_ascii().is_empty();
            words += usize::from(is_word);
            if !is_word || words == 1 {
                runs.push(run);
            } else if let Some(name) = rename(run) {
                runs.push(name);
                names_left += 1;
            } else {
                // The space before it.
                runs.pop();
            }
        }
        if words < 2 || names_left > 0 {
            rewritten.extend(runs.concat());
            rewritten.extend(comment);
        }
    }
    rewritten
}
