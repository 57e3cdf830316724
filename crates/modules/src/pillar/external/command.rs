//! `cmd_yaml` and `cmd_json`: what a shell command prints.

use std::io::{Read, Seek};
use std::time::Duration;

use brine_value::Value;

use super::{Arguments, MAX_BYTES};
use crate::error::{Error, Result};
use crate::function::Context;
use crate::process::Tool;

const TIMEOUT: Duration = Duration::from_secs(300);
const VARIABLE: &str = "BRINE_MINION_ID";
/// They read their arguments as a program, where no quoting of ours would hold.
const INTERPRETERS: &str = "ash awk bash csh dash eval fish gawk ksh mysql node perl php psql python ruby runuser \
    sed sh sqlite ssh su tcsh xargs zsh";

pub fn run(cx: &Context, given: &Value) -> Result<String> {
    let id = cx.settings.id.as_str();
    let command = with_id(&Arguments::bind(given, "command")?.required("command")?, id)?;
    let mut printed = tempfile::tempfile()?;
    let shell = Tool::find("sh")?.args(["-c", &command]).env(VARIABLE, id);
    let output = shell.stdout_to(printed.try_clone()?).timeout(TIMEOUT).run(cx)?;
    if !output.is_success {
        log::error!(
            "a command for the pillar of {id} has failed: {}",
            output.stderr.lines().last().unwrap_or("in silence")
        );
        return Err(Error::Execution(format!(
            "the command exited with {}; the log has its error",
            output.code
        )));
    }
    if printed.metadata()?.len() > MAX_BYTES {
        return Err(Error::Execution(format!("the command printed over {MAX_BYTES} bytes")));
    }
    let mut text = String::new();
    printed.rewind()?;
    printed.read_to_string(&mut text)?;
    Ok(text)
}

/// An id that could mean something to a shell never stands in the command. A variable does, which the shell expands
/// and does not read again.
fn with_id(command: &str, id: &str) -> Result<String> {
    let is_plain = id.chars().all(|c| c.is_alphanumeric() || "._-".contains(c)) && !id.starts_with('-');
    if is_plain || !command.contains("%s") {
        return Ok(command.replace("%s", id));
    }
    let mut words = command.split(|c: char| !c.is_alphanumeric() && !"._-".contains(c));
    let is_interpreter = |word: &str| {
        let name = word.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        INTERPRETERS.split_whitespace().any(|it| it == name)
    };
    if id.starts_with('-')
        || words.any(is_interpreter)
        || ["$((", "<<", "`"].iter().any(|it| command.contains(it))
    {
        return Err(Error::Execution(format!(
            "the command could take this minion's id for an option or for code\n\
             hint: rename the minion, or run a script that reads ${VARIABLE}"
        )));
    }
    // The quotes and parentheses that are open.
    let (mut open, mut safe, mut characters) = (Vec::new(), String::new(), command.chars().peekable());
    while let Some(character) = characters.next() {
        let within = open.last().copied();
        if character == '%' && characters.next_if_eq(&'s').is_some() {
            let (before, after) = match within {
                Some('\'') => ("'\"", "\"'"),
                Some('"') => ("", ""),
                _ => ("\"", "\""),
            };
            safe.push_str(&format!("{before}${{{VARIABLE}}}{after}"));
            continue;
        }
        safe.push(character);
        match (within, character) {
            (Some('\''), '\'') | (Some('"'), '"') | (Some('('), ')') => drop(open.pop()),
            (Some('\''), _) => {}
            (_, '\\') => safe.extend(characters.next()),
            (Some('"'), '(') if safe.ends_with("$(") => open.push('('),
            (None | Some('('), '\'' | '"' | '(') => open.push(character),
            _ => {}
        }
    }
    Ok(safe)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_id_is_one_word_however_it_is_quoted() {
        let mut random = fastrand::Rng::with_seed(1);
        let pieces = ["'", "\"", " ", "$(echo x)", "`echo x`", ";", "*", "$HOME", "%s", "#", "a", ")", "|"];
        let command = r#"printf '%b|' %s '%s' "%s" "'%s'" \"%s "$(printf %b %s)" "(%s)""#;
        for _ in 0..50 {
            let id: String = (0..random.usize(1..6)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let safe = with_id(command, &id).map_err(Error::into_text).unwrap();
            let output = std::process::Command::new("sh").args(["-c", &safe]).env(VARIABLE, &id).output();
            let expected = format!("{id}|{id}|{id}|'{id}'|\"{id}|{id}|({id})|");
            assert_eq!(String::from_utf8(output.unwrap().stdout).unwrap(), expected);
        }
        for (command, id) in
            [("/bin/bash -c 'cat %s'", "a;b"), ("python3.11 -c 'f(%s)'", "a b"), ("cat %s", "-a")]
        {
            assert!(with_id(command, id).is_err() && with_id(command, "web-1.eu").is_ok(), "{command}");
        }
    }
}
