//! How `archive.extracted` unpacks: by itself, or through `tar` or `unzip` for options that only they know.

use std::path::Path;

use brine_value::{Map, Value};

use super::functions::unzip_with_program;
use super::read::{Archive, Format};
use super::unpack::Unpacking;
use crate::content::folder::Folder;
use crate::error::{Error, Result};
use crate::file::outcome::refuse;
use crate::file::path::shown;
use crate::function::{Context, argument_group};
use crate::process::Tool;

/// Options of `tar` that ask for what is done anyway.
const IMPLIED_LETTERS: &str = "xvfzjJap";
const IMPLIED_OPTIONS: &str = "--extract --verbose --gzip --gunzip --ungzip --bzip2 --xz --lzma --zstd \
                               --auto-compress --overwrite --preserve-permissions --same-permissions --same-owner";

argument_group!(
    pub struct Choices {
        pub password: Option<String>,
        options: Option<String>,
        use_cmd_unzip: Option<bool>,
        #[default_to(true)]
        extract_perms: bool,
    }
);

pub struct Method {
    pub unpacking: Unpacking,
    /// With these, the format's program does the work.
    program_options: Option<Vec<String>>,
    /// As `tar` prints them, which Salt runs for any options.
    marks_folders: bool,
}

impl Method {
    pub fn new(format: Format, choices: &Choices) -> Result<Self> {
        let Some(words) = shlex::split(choices.options.as_deref().unwrap_or_default()) else {
            refuse!("options has an unclosed quote")
        };
        let mut unpacking = Unpacking::default();
        let marks_folders = format == Format::Zip || !words.is_empty();
        let needs_program = match format {
            Format::Tar if choices.password.as_ref().is_some_and(|password| !password.is_empty()) => {
                refuse!("The 'password' argument is only supported for zip archives")
            }
            Format::Tar => !read_tar_options(&words, &mut unpacking)?,
            Format::Zip if choices.use_cmd_unzip == Some(false) && !words.is_empty() => refuse!(
                "'use_cmd_unzip' cannot be set to False if CLI options are being specified (via the 'options' \
                 argument). Either remove 'use_cmd_unzip', or set it to True."
            ),
            Format::Zip => {
                unpacking.ignores_modes = !choices.extract_perms;
                choices.use_cmd_unzip.unwrap_or(!words.is_empty())
            }
        };
        if needs_program {
            Tool::find(if format == Format::Tar { "tar" } else { "unzip" })?;
        }
        Ok(Self { unpacking, program_options: needs_program.then_some(words), marks_folders })
    }

    /// Notes in `changes` what it wrote, even if it fails. `limit` trims that list.
    pub fn run(
        &self,
        cx: &Context,
        archive: &Archive,
        into: (&Path, &Folder),
        limit: Option<usize>,
        changes: &mut Map,
    ) -> Result<()> {
        let (mut names, (path, folder)) = (Vec::new(), into);
        let done = match &self.program_options {
            None => self.unpacking.run(cx.control, archive, folder, &mut names),
            Some(options) => run_program(cx, archive, options, path).and_then(|(printed, complaint)| {
                names = printed.lines().map(str::to_owned).collect();
                complaint.map_or(Ok(()), |complaint| Err(Error::Execution(complaint)))
            }),
        };
        let is_trimmed = limit.filter(|limit| names.len() > *limit).inspect(|limit| names.truncate(*limit));
        if let Some(limit) = is_trimmed.filter(|_| archive.format == Format::Zip) {
            names.push(format!("List trimmed after {limit} files."));
        }
        let shown =
            |name: &String| Value::from(if self.marks_folders { name } else { name.trim_end_matches('/') });
        if done.is_ok() || !names.is_empty() {
            changes.set("extracted_files", names.iter().map(shown).collect::<Value>());
        }
        done
    }
}

/// Says whether it knows them all.
fn read_tar_options(words: &[String], unpacking: &mut Unpacking) -> Result<bool> {
    let (mut are_known, mut words) = (true, words.iter().enumerate());
    while let Some((position, word)) = words.next() {
        let (option, value) =
            word.split_once('=').map_or((word.as_str(), None), |(name, value)| (name, Some(value)));
        let letters = word.strip_prefix('-').or((position == 0).then_some(word.as_str()));
        match option {
            "--strip" | "--strip-component" | "--strip-components" => {
                let count = value.or_else(|| Some(words.next()?.1)).and_then(|count| count.parse().ok());
                unpacking.strip =
                    count.ok_or_else(|| Error::Execution(format!("{option} needs a number")))?;
            }
            "--no-same-owner" => unpacking.ignores_owners = true,
            _ if letters.is_some_and(|letters| letters.chars().all(|it| IMPLIED_LETTERS.contains(it))) => {}
            _ => are_known &= IMPLIED_OPTIONS.split(' ').any(|implied| implied == word),
        }
    }
    Ok(are_known)
}

/// Gives what it printed, and why it failed.
fn run_program(
    cx: &Context,
    archive: &Archive,
    options: &[String],
    into: &Path,
) -> Result<(String, Option<String>)> {
    let file = shown(&archive.path);
    let output = if archive.format == Format::Zip {
        // Otherwise it asks about each file that exists.
        let has_policy = options.iter().any(|option| option.starts_with('-') && option.contains(['n', 'o']));
        let options = (!has_policy).then(|| "-o".to_owned()).into_iter().chain(options.iter().cloned());
        unzip_with_program(options, &file, &format!("{}/", shown(into)), archive.password.as_deref())?
            .run(cx)?
    } else {
        let (letters, rest) = match options.split_first() {
            Some((first, rest)) if !first.starts_with('-') => (first.replace(['x', 'v', 'f'], ""), rest),
            _ => (String::new(), options),
        };
        let rest = rest.iter().filter(|option| !["-v", "--verbose"].contains(&option.as_str()));
        Tool::find("tar")?.args([format!("xv{letters}")]).args(rest).args(["-f", &file]).cwd(into).run(cx)?
    };
    let complaint = output.complaint();
    Ok((output.stdout, complaint))
}
