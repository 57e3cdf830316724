//! Salt's `autosign_file` and `autoreject_file`: an id, a glob or a regular expression on each line.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Result, ensure};
use brine_proto::NodeId;
use brine_target::Glob;
use fancy_regex::Regex;

/// Read again whenever the file changes.
#[derive(Default)]
pub(super) struct IdList {
    version: Option<(PathBuf, SystemTime, u64, i64)>,
    patterns: Vec<(Glob, Option<Regex>)>,
}

impl IdList {
    /// A file that does not exist lists nobody.
    pub fn lists(&mut self, path: Option<&Path>, id: &NodeId) -> Result<bool> {
        let Some(path) = path.filter(|path| !matches!(path.try_exists(), Ok(false))) else {
            return Ok(false);
        };
        let metadata = fs_err::metadata(path)?;
        ensure!(metadata.mode() & 0o022 == 0, "others may write {0}; run `chmod go-w {0}`", path.display());
        let version = Some((path.to_owned(), metadata.modified()?, metadata.len(), metadata.ctime_nsec()));
        if version != self.version {
            let text = brine_value::text::decode(&fs_err::read(path)?)
                .map_err(|error| anyhow::anyhow!("cannot read {}: {error}", path.display()))?;
            let lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
            (self.patterns, self.version) = (lines.map(pattern).collect(), version);
        }
        let matches_regex = |regex: &Regex| regex.is_match(id.as_str()).unwrap_or(false);
        Ok(self
            .patterns
            .iter()
            .any(|(glob, regex)| glob.matches(id.as_str()) || regex.as_ref().is_some_and(matches_regex)))
    }
}

/// Salt tries every line as a regular expression too, so that `web1.eu` admits `web1-eu`. We do so only for a
/// line that is plainly meant as one.
fn pattern(line: &str) -> (Glob, Option<Regex>) {
    let is_regex =
        line.contains(['\\', '(', '|', '+', '{', '^', '$']) || line.contains(".*") || line.contains("]*");
    (Glob::new(line), is_regex.then(|| Regex::new(&format!(r"\A(?:{line})\z")).ok()).flatten())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn lines_are_ids_globs_or_plain_regular_expressions() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "\u{feff}# web*\r\nweb1.eu\r\n  db-*  \r\ncache\\d+|proxy\r\n\r\n").unwrap();
        let mut list = IdList::default();
        let mut lists = |id: &str| list.lists(Some(file.path()), &id.parse().unwrap());
        for id in ["web1.eu", "db-7", "cache12", "proxy"] {
            assert!(lists(id).unwrap(), "{id}");
        }
        for id in ["web2.eu", "web1-eu", "db", "cache12x", "xproxy"] {
            assert!(!lists(id).unwrap(), "{id}");
        }
        std::fs::set_permissions(&file, std::fs::Permissions::from_mode(0o666)).unwrap();
        assert!(lists("web1.eu").unwrap_err().to_string().contains("chmod go-w"));
    }
}
