//! One YAML file of keys and values.

use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::path::Path;

use brine_value::yaml::{self, Lines};
use brine_value::{Map, Value, text};

use crate::Problem;

const MAX_FILE_BYTES: u64 = 64 << 20;

/// `None` if there is no such file. A broken link is an error, since its settings were meant to apply.
pub(crate) fn read(path: &Path) -> Result<Option<String>, Problem> {
    match fs::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound && !path.is_symlink() => return Ok(None),
        Err(error) => return Err(Problem::unreadable(path, error)),
        Ok(found) if !found.is_file() => return Err(Problem::unreadable(path, "it is not a regular file")),
        Ok(found) if found.len() > MAX_FILE_BYTES => {
            let message = format!("the file is larger than {} MiB", MAX_FILE_BYTES >> 20);
            return Err(Problem::new(path, message, "check that this is a config file"));
        }
        Ok(_) => {}
    }
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes))
        .map_err(|error| Problem::unreadable(path, error))?;
    let text = text::decode(&bytes);
    text.map(Some).map_err(|error| Problem::new(path, error.message, "save it as UTF-8").at(Some(error.line)))
}

pub(crate) fn parse(text: &str, path: &Path) -> Result<(Map, Lines), Problem> {
    match yaml::load_located(text) {
        Ok((Value::Map(map), lines)) => Ok((map, lines)),
        Ok((empty, lines)) if !empty.is_truthy() => Ok((Map::new(), lines)),
        Ok((other, _)) => {
            let message = format!("expected keys and values, but the file holds a {}", other.type_name());
            let first_line = text.lines().position(|line| !line.trim().is_empty() && !line.starts_with('#'));
            let hint = "write each setting as `key: value`, with a space after the colon";
            Err(Problem::new(path, message, hint).at(first_line.map(|index| index + 1)))
        }
        Err(error) => Err(invalid_yaml(path, &error.message).at(Some(error.line))),
    }
}

pub(crate) fn invalid_yaml(path: &Path, reason: &str) -> Problem {
    let hint = "indent with spaces, give each key once, and quote a value that starts with `*`";
    Problem::new(path, format!("invalid YAML: {reason}"), hint)
}
