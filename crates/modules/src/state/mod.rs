//! `state`: compiles state trees and runs them.

pub mod check;
mod host;
pub mod lock;
pub mod module;
mod prefetch;
mod request;
pub mod show;
pub mod test;
mod tree;

use brine_state::{Chunk, Finished, High, Matches};
use brine_value::{Map, Value, map};

use self::request::{Failure, Names, Request, Run};
use crate::error::{Error, Result};
use crate::extensions::sync;
use crate::function::{Context, Keywords, functions};

functions!(
    /// Applies the named SLS files, or with none, those that the top file gives this minion.
    ///
    /// test: True reports what would change, and changes nothing.
    /// pillar: a dictionary to merge over the pillar.
    /// saltenv, pillarenv: the environments of the states and of the pillar.
    /// exclude: SLS names or globs to leave out, or a list of {id: ID} and {sls: SLS}.
    /// queue: True waits for other runs to end; a number waits unless that many are ahead.
    /// concurrent: True runs beside other runs.
    /// force: True goes on although the pillar failed to render.
    /// mock: True compiles, and calls no state.
    /// terse: True returns only the states that failed or changed something.
    /// sync_mods: kinds of extension to sync first, or True for all. A highstate syncs all.
    /// whitelist: of the top file's SLS, apply only these.
    ///
    /// CLI Example: `salt '*' state.apply nginx,users test=True pillar='{port: 8080}'`
    #[function("state.apply", Changes)]
    fn apply(
        cx: &mut Context,
        mods: Option<Names>,
        #[last_positional("mods")] request: Request,
        others: Keywords,
    ) -> Result<Value> {
        match mods.filter(|mods| !mods.0.is_empty()) {
            Some(mods) => sls(cx, mods, request, others),
            None => highstate(cx, request, others),
        }
    }

    /// `state.apply` with test=True.
    ///
    /// CLI Example: `salt '*' state.test nginx`
    #[function("state.test", Changes)]
    fn dry_run(
        cx: &mut Context,
        mods: Option<Names>,
        #[last_positional("mods")] request: Request,
        others: Keywords,
    ) -> Result<Value> {
        apply(cx, mods, request.dry(), others)
    }

    /// Applies what the top file gives this minion. Takes the options of `state.apply`.
    ///
    /// CLI Example: `salt '*' state.highstate test=True`
    #[function("state.highstate", Changes)]
    fn highstate(
        cx: &mut Context,
        #[keyword_only(&["exclude"])] request: Request,
        others: Keywords,
    ) -> Result<Value> {
        request.change(cx, &others.0, |run| apply_top(run, None))
    }

    /// Like `state.highstate`, with another top file.
    ///
    /// CLI Example: `salt '*' state.top staging_top.sls`
    #[function("state.top", Changes)]
    fn top(
        cx: &mut Context,
        topfn: String,
        #[keyword_only(&["exclude"])] request: Request,
        others: Keywords,
    ) -> Result<Value> {
        request.change(cx, &others.0, |run| apply_top(run, Some(topfn)))
    }

    /// Applies the named SLS files. Takes the options of `state.apply`.
    ///
    /// CLI Example: `salt '*' state.sls nginx,users saltenv=prod`
    #[function("state.sls", Changes)]
    fn sls(cx: &mut Context, mods: Names, request: Request, others: Keywords) -> Result<Value> {
        request.change(cx, &others.0, |run| {
            run.check_enabled(&mods.0)?;
            let saltenv = run.saltenv();
            sync::before_sls(&mut run.cx, &others.0, saltenv).map_err(Failure::Error)?;
            let high = run.gather_named(&mods)?;
            apply_high(run, high)
        })
    }

    /// Applies one id of the named SLS files, and what it requires. Takes the options of `state.apply`.
    ///
    /// CLI Example: `salt '*' state.sls_id nginx-conf nginx`
    #[function("state.sls_id", Changes)]
    fn sls_id(
        cx: &mut Context,
        id_: String,
        mods: Names,
        #[keyword_only(&["exclude"])] request: Request,
        others: Keywords,
    ) -> Result<Value> {
        request.change(cx, &others.0, |run| {
            let mut high = run.gather_named(&mods)?;
            high.drop_amendments();
            let program = high.compile(&run.compile_options())?;
            if !program.chunks().any(|chunk| chunk.id() == id_) {
                let hint = brine_state::nearest(&id_, program.chunks().map(Chunk::id));
                return Err(Failure::Error(Error::Invocation(format!(
                    "No matches for ID '{id_}' found in SLS '{}' within saltenv '{}'{}",
                    mods.0.join(","),
                    run.saltenv(),
                    hint.map(|id| format!("\nhint: did you mean `{id}`?")).unwrap_or_default()
                ))));
            }
            let options = run.options();
            let finished = run.with_host(program.declared(), |host| program.run_id(&id_, host, options));
            Ok(run.conclude(finished))
        })
    }

    /// Applies one state function. Other keywords are its arguments.
    ///
    /// CLI Example: `salt '*' state.single pkg.installed name=vim`
    #[function("state.single", Changes)]
    fn single(
        cx: &mut Context,
        fun: String,
        name: Value,
        #[keyword_only(&["exclude"])] request: Request,
        arguments: Keywords,
    ) -> Result<Value> {
        let Some((module, function)) = fun.split_once('.') else {
            cx.retcode = 1;
            return Ok("Invalid function passed".into());
        };
        let mut chunk = request.state_arguments();
        chunk.extend(arguments.0);
        chunk.extend(
            map! { "state" => module, "fun" => function, "__id__" => name.to_string(), "name" => name },
        );
        request.change(cx, &Map::new(), |run| {
            let (tag, is_test) = (Chunk(chunk.clone()).tag(), run.cx.is_test);
            let result = run.with_host(&[Chunk(chunk.clone())], |host| {
                brine_state::run_alone(host, Chunk(chunk), is_test)
            })?;
            let has_failed = result.get_str("result") == Some(&false.into());
            Ok(run.conclude(Finished { results: map! { tag => result }, has_failed }))
        })
    }

    /// Applies high data, as `state.show_sls` gives it. Takes the options of `state.apply`.
    ///
    /// CLI Example: `salt '*' state.high '{vim: {pkg: [installed]}}'`
    #[function("state.high", Changes)]
    fn high(
        cx: &mut Context,
        data: Map,
        #[keyword_only(&["exclude"])] request: Request,
        others: Keywords,
    ) -> Result<Value> {
        request.change(cx, &others.0, |run| apply_high(run, High::from_map(data)))
    }

    /// Applies one chunk of low data, and gives its bare result.
    ///
    /// CLI Example: `salt '*' state.low '{state: pkg, fun: installed, name: vim}'`
    #[function("state.low", Changes)]
    fn low(
        cx: &mut Context,
        data: Map,
        #[keyword_only(&["test", "exclude"])] request: Request,
        others: Keywords,
    ) -> Result<Value> {
        request.change(cx, &others.0, |run| {
            let mut data = data;
            let missing = ["state", "fun", "name"].into_iter().filter(|key| data.get_str(key).is_none());
            let errors: Vec<_> = missing.map(|key| format!("Missing \"{key}\" data")).collect();
            if !errors.is_empty() {
                return Err(errors.into());
            }
            let (name, is_test) = (data.get_str("name").map(Value::to_string), run.cx.is_test);
            data.entry("__id__".into()).or_insert(name.into());
            let mut result = run.with_host(&[Chunk(data.clone())], |host| {
                brine_state::run_alone(host, Chunk(data), is_test)
            })?;
            run.note_staleness(&mut result);
            run.set_failed(result.get_str("result") == Some(&false.into()));
            Ok(result.into())
        })
    }

    /// Describes the state runs that are going on or queued, whether the daemon or `call` started them.
    ///
    /// CLI Example: `salt '*' state.running`
    #[function("state.running", Reads)]
    fn running(cx: &mut Context, #[default_to(false)] concurrent: bool) -> Result<Vec<String>> {
        Ok(if concurrent { Vec::new() } else { lock::others(cx)? })
    }
);

/// The environments in which the top file gives this minion something, or else `base`.
pub fn top_environments(caller: &Context) -> Result<Vec<String>> {
    let mut run = Run::plain(caller.twin());
    run.setting.saltenv = caller.settings.text("saltenv");
    match run.top(None) {
        Ok(matches) if matches.0.is_empty() => Ok(vec![caller.saltenv()]),
        Ok(matches) => Ok(environments(&matches)),
        Err(Failure::Error(error)) => Err(error),
        Err(Failure::Compiler(errors)) => {
            Err(Error::Execution(format!("Unable to render top file(s): {}", errors.join("\n"))))
        }
    }
}

fn environments(matches: &Matches) -> Vec<String> {
    matches.0.iter().map(|(saltenv, _)| saltenv.clone()).collect()
}

fn apply_top(run: &mut Run, state_top: Option<String>) -> std::result::Result<Value, Failure> {
    run.check_enabled(&["highstate".to_owned()])?;
    let matches = run.top(state_top)?;
    let comment = if matches.0.is_empty() {
        "No Top file or master_tops data matches found. Please see master log for details."
    } else {
        sync::before_highstate(&mut run.cx, environments(&matches)).map_err(Failure::Error)?;
        let high = run.gather(&run.whitelisted(matches))?;
        if !high.is_empty() {
            return apply_high(run, high);
        }
        "No states found for this minion"
    };
    let result = map! { "result" => false, "comment" => comment, "name" => "No States", "changes" => Map::new(), "__run_num__" => 0 };
    Ok(run.conclude(Finished { results: map! { "no_|-states_|-states_|-None" => result }, has_failed: true }))
}

fn apply_high(run: &mut Run, mut high: High) -> std::result::Result<Value, Failure> {
    high.exclude(run.exclusions());
    let (program, options) = (high.compile(&run.compile_options())?, run.options());
    prefetch::sources_of(&run.cx, program.declared());
    let finished = run.with_host(program.declared(), |host| program.run(host, options));
    Ok(run.conclude(finished))
}
