//! `file.managed`.

use brine_value::{Map, Value, map};

use super::access::{Access, Mode, metadata};
use super::attributes::Attributes;
use super::cosmetic::Cosmetic;
use super::inline::Inline;
use super::outcome::{change, failed, refuse, refuse_unsupported, unchanged, with_extra};
use super::path::Name;
use super::placement::{Body, Options, Placement};
use super::source::{self, Retrieval, Source};
use crate::error::{Error, Result};
use crate::function::{
    Context, FromValue, Keywords, Plan, Report, Unsupported, argument_group, functions, states,
};

states!(
    /// Gives a file its content, owner and mode. Arguments that it does not know go to the template.
    ///
    /// attrs: its exact attributes, in the letters of chattr. An immutable file is unlocked for the change.
    /// ignore_ordering, ignore_whitespace, ignore_comment_characters: such a change is made, but sets off no
    /// watch, onchanges or prereq.
    #[state("file.managed")]
    fn managed(
        cx: &mut Context,
        name: Name,
        wanted: Wanted,
        inline: Inline,
        options: Options,
        attrs: Option<Attributes>,
        others: Keywords,
    ) -> Result<Plan> {
        let warnings = stray_warnings(&others.0, wanted.template.is_some());
        let follow_symlinks = wanted.follow_symlinks;
        let mut plan = wanted.plan(cx, name.clone(), inline, options, others.0)?;
        if let Some(attributes) = attrs {
            plan = attributes.add_to(plan, name, follow_symlinks)?;
        }
        Ok(if warnings.is_empty() { plan } else { with_extra(plan, "warnings", warnings.into()) })
    }
);

functions!(
    /// Renders a string as a template.
    ///
    /// CLI Example: `salt '*' file.apply_template_on_contents 'I am {{ grains.id }}' jinja None None base`
    #[function("file.apply_template_on_contents", Changes)]
    fn apply_template_on_contents(
        cx: &mut Context,
        contents: String,
        template: String,
        context: Option<Value>,
        defaults: Option<Value>,
        saltenv: String,
    ) -> Result<String> {
        let variables = source::variables(defaults.as_ref(), context.as_ref())?;
        source::render(cx, &template, &saltenv, "", contents.as_bytes(), variables)
    }
);

argument_group!(
    pub struct Wanted {
        source: Option<Value>,
        retrieval: Retrieval,
        user: Option<Value>,
        owner: Option<Value>,
        group: Option<Value>,
        mode: Option<ModeOrKeep>,
        template: Option<Value>,
        dir_mode: Option<Mode>,
        context: Option<Value>,
        defaults: Option<Value>,
        #[default_to(true)]
        replace: bool,
        #[default_to(true)]
        follow_symlinks: bool,
        #[default_to(false)]
        new_file_diff: bool,
        cosmetic: Cosmetic,
        _selinux: Unsupported,
        _signature: Unsupported,
        _source_hash_sig: Unsupported,
    }
);

/// Arguments that have no effect in Salt either: on Linux, or without a signature.
const INERT: &str = "env saltenv signed_by_any signed_by_all keyring gnupghome sig_backend \
                     win_owner win_perms win_deny_perms win_inheritance win_perms_reset";

#[derive(Clone, Copy)]
enum ModeOrKeep {
    Given(Mode),
    /// The source's.
    Keep,
}

impl FromValue for ModeOrKeep {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        match value.as_str() {
            Some(word) if word.eq_ignore_ascii_case("keep") => Ok(Self::Keep),
            _ => Mode::from_value(value).map(Self::Given),
        }
    }
}

impl Wanted {
    fn plan(
        mut self,
        cx: &mut Context,
        name: Name,
        inline: Inline,
        options: Options,
        others: Map,
    ) -> Result<Plan> {
        self.source.take_if(|source| !source.is_truthy());
        self.template.take_if(|template| !template.is_truthy());
        self.validate(&name, &inline)?;
        let mut variables = source::variables(self.defaults.as_ref(), self.context.as_ref())?;
        let contents = inline.bytes(cx, self.template.as_ref(), &variables)?;
        if let Some(plan) = options.skip(&name) {
            return Ok(plan);
        }
        name.require_absolute()?;
        if name.is_dir() {
            refuse!("Specified target {name} is a directory");
        }
        let mode = if let Some(ModeOrKeep::Given(mode)) = self.mode { Some(mode) } else { None };
        let mut access = Access::new(self.user.clone().or(self.owner.take()), self.group.clone(), mode);
        if name.exists() && !(self.replace && (contents.is_some() || self.source.is_some())) {
            return plan_access_only(name, access, self.follow_symlinks);
        }

        let unable = |error: Error| Error::Execution(format!("Unable to manage file: {error}"));
        let body = if let Some(given) = &self.source {
            let (mut found, listed_hash) = match given {
                Value::List(candidates) => {
                    self.retrieval.first_of(cx, candidates, &cx.saltenv()).map_err(unable)?
                }
                url => match Source::find(cx, &url.to_string()).map_err(unable)? {
                    Some(found) => (found, None),
                    None => {
                        let missing = Source::describe_missing(cx, &url.to_string());
                        return Ok(failed(missing.clone(), format!("Unable to manage file: {missing}")));
                    }
                },
            };
            let is_kept_anyway = !self.retrieval.keep_source && found.is_on_master();
            refuse_unsupported(&[("keep_source: False", is_kept_anyway)])?;
            let checked = self.retrieval.apply_to(cx, &mut found, listed_hash, name.as_str());
            checked.map_err(|error| if found.download().is_some() { unable(error) } else { error })?;
            if let Some(download) = found.download() {
                let is_plain = self.template.is_none() && (self.follow_symlinks || !name.is_symlink());
                if is_plain && name.is_file() && download.is_at(&name)? {
                    return plan_access_only(name, access, self.follow_symlinks);
                } else if !cx.is_test {
                    found.fetch(cx).map_err(unable)?;
                }
            }
            if let Some(ModeOrKeep::Keep) = self.mode {
                access.mode = found.mode;
            }
            if let Some(template) = &self.template {
                variables
                    .extend(cx.accumulators.of(name.as_str()).map(|all| ("accumulator".into(), all.into())));
                let mut all = map! {
                    "name" => name.as_str(),
                    "source" => found.url.as_str(),
                    "user" => self.user.clone(),
                    "group" => self.group.clone(),
                    "mode" => mode.map(|mode| mode.to_string()),
                    "attrs" => Value::Null,
                };
                all.extend(others.into_iter().chain(variables));
                Body::Rendered(found.render(cx, &template.to_string(), all).map_err(unable)?)
            } else {
                Body::Copied(found)
            }
        } else {
            contents.map_or(Body::Empty, Body::Inline)
        };
        let comment = pending_comment(&name);
        let Self { dir_mode, follow_symlinks, new_file_diff, cosmetic, .. } = self;
        let placement = Placement { name, body, access, options, dir_mode, follow_symlinks, new_file_diff };
        cosmetic.plan(cx, placement, comment)
    }

    fn validate(&self, name: &Name, inline: &Inline) -> Result<()> {
        const INLINE: &str = "'contents', 'contents_pillar', or 'contents_grains'";
        match inline.count() {
            _ if name.as_str().is_empty() => refuse!("Destination file name is required"),
            1.. if self.source.is_some() => refuse!("'source' cannot be used in combination with {INLINE}"),
            1.. if matches!(self.mode, Some(ModeOrKeep::Keep)) => {
                refuse!("Mode preservation cannot be used in combination with {INLINE}")
            }
            2.. => refuse!("Only one of 'contents', 'contents_pillar', and 'contents_grains' is permitted"),
            _ => Ok(()),
        }
    }
}

pub(super) fn pending_comment(name: &Name) -> String {
    format!(
        "The file {name} is set to be changed\nNote: No changes made, actual changes may\nbe different due to \
         other states."
    )
}

fn plan_access_only(name: Name, access: Access, follow_symlinks: bool) -> Result<Plan> {
    let found = metadata(&name, follow_symlinks)?;
    let pending = access.differences(&found);
    let comment = match pending.get_str("mode") {
        Some(mode) => {
            format!(
                "File {name} will be updated with permissions {mode} from its current state of {}",
                Mode::of(&found)
            )
        }
        None => format!("File {name} not updated"),
    };
    if pending.is_empty() {
        return Ok(unchanged(
            comment,
            format!("File {name} exists with proper permissions. No changes made."),
        ));
    }
    Ok(change(Report::pending(comment, pending), move |_, changes| {
        access.apply(&name, follow_symlinks, changes).map(|()| String::new())
    }))
}

fn stray_warnings(others: &Map, has_template: bool) -> Vec<String> {
    let warn = |key: String| match key.as_str() {
        "file_mode" => "`file.managed` has no argument `file_mode`; use `mode`".into(),
        _ if has_template => format!("`file.managed` has no argument `{key}`, so it goes to the template"),
        _ => format!("`file.managed` has no argument `{key}`"),
    };
    let is_stray = |key: &String| !key.starts_with("__") && !INERT.split(' ').any(|inert| inert == key);
    others.keys().map(Value::to_string).filter(is_stray).map(warn).collect()
}
