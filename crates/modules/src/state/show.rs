//! The `state` functions that compile and run nothing.

use std::collections::HashSet;

use brine_state::{High, Program};
use brine_value::Value;

use super::request::{Failure, Names, Request, Run};
use crate::error::Result;
use crate::function::{Context, Keywords, functions};

functions!(
    /// Gives the SLS names that the top file has for this minion, by environment.
    ///
    /// CLI Example: `salt '*' state.show_top`
    #[function("state.show_top", Changes)]
    fn show_top(
        cx: &mut Context,
        #[keyword_only(&["test", "exclude"])] request: Request,
        others: Keywords,
    ) -> Result<Value> {
        request.show(cx, &others.0, |run| Ok(run.top(None)?.to_map().into()))
    }

    /// Gives the high data of the top file's states.
    ///
    /// CLI Example: `salt '*' state.show_highstate`
    #[function("state.show_highstate", Changes)]
    fn show_highstate(
        cx: &mut Context,
        #[keyword_only(&["test", "exclude"])] request: Request,
        others: Keywords,
    ) -> Result<Value> {
        request.show(cx, &others.0, |run| Ok(top_high(run)?.into_map().into()))
    }

    /// Gives the chunks of the top file's states, in running order.
    ///
    /// CLI Example: `salt '*' state.show_lowstate`
    #[function("state.show_lowstate", Changes)]
    fn show_lowstate(
        cx: &mut Context,
        #[keyword_only(&["test", "exclude"])] request: Request,
        others: Keywords,
    ) -> Result<Value> {
        request.show(cx, &others.0, |run| Ok(chunks(&top_high(run)?.compile(&run.compile_options())?)))
    }

    /// Lists the SLS files that a highstate would take states from, in running order.
    ///
    /// CLI Example: `salt '*' state.show_states`
    #[function("state.show_states", Changes)]
    fn show_states(
        cx: &mut Context,
        #[keyword_only(&["test", "exclude"])] request: Request,
        others: Keywords,
    ) -> Result<Value> {
        request.show(cx, &others.0, |run| {
            let (program, mut seen) = (top_high(run)?.compile(&run.compile_options())?, HashSet::new());
            Ok(program.chunks().map(|chunk| chunk.sls()).filter(|sls| seen.insert(*sls)).collect())
        })
    }

    /// Gives the high data of the named SLS files, before `extend` and the `_in` requisites take effect.
    ///
    /// CLI Example: `salt '*' state.show_sls nginx,users`
    #[function("state.show_sls", Changes)]
    fn show_sls(
        cx: &mut Context,
        mods: Names,
        #[keyword_only(&["exclude"])] request: Request,
        others: Keywords,
    ) -> Result<Value> {
        request.show(cx, &others.0, |run| {
            let high = run.gather_named(&mods)?;
            high.verify()?;
            Ok(high.into_map().into())
        })
    }

    /// Gives the chunks of the named SLS files, before `extend` and the `_in` requisites take effect.
    ///
    /// CLI Example: `salt '*' state.show_low_sls nginx`
    #[function("state.show_low_sls", Changes)]
    fn show_low_sls(
        cx: &mut Context,
        mods: Names,
        #[keyword_only(&["exclude"])] request: Request,
        others: Keywords,
    ) -> Result<Value> {
        request.show(cx, &others.0, |run| {
            Ok(chunks(&run.gather_named(&mods)?.compile_as_written(&run.compile_options())?))
        })
    }

    /// Says whether the named SLS files exist and render.
    ///
    /// CLI Example: `salt '*' state.sls_exists nginx`
    #[function("state.sls_exists", Changes)]
    fn sls_exists(
        cx: &mut Context,
        mods: Names,
        #[keyword_only(&["exclude"])] request: Request,
        others: Keywords,
    ) -> Result<bool> {
        Ok(show_sls(cx, mods, request, others)?.as_map().is_some())
    }

    /// Says whether the named SLS files declare all these ids.
    ///
    /// CLI Example: `salt '*' state.id_exists nginx-conf,nginx-service nginx`
    #[function("state.id_exists", Changes)]
    fn id_exists(
        cx: &mut Context,
        ids: Names,
        mods: Names,
        #[keyword_only(&["exclude"])] request: Request,
        others: Keywords,
    ) -> Result<Value> {
        request.show(cx, &others.0, |run| {
            let high = run.gather_named(&mods)?.into_map();
            Ok(ids.0.iter().all(|id| high.get_str(id).is_some()).into())
        })
    }
);

fn top_high(run: &mut Run) -> std::result::Result<High, Failure> {
    let matches = run.top(None)?;
    run.gather(&matches)
}

fn chunks(program: &Program) -> Value {
    program.chunks().map(|chunk| chunk.0.clone()).collect()
}
