//! `/minions` and `/jobs`.

use axum::extract::Path;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use brine_value::{Map, Value, map};

use super::clients::{Chunk, run_one};
use super::{Answer, returning};
use crate::{Caller, Failure, Format, Lowstate};

pub async fn minions(caller: Caller, format: Format) -> Answer {
    minion(caller, format, Path("*".into())).await
}

pub async fn minion(caller: Caller, format: Format, Path(glob): Path<String>) -> Answer {
    let grains =
        run_one(&caller, map! { "client" => "local", "tgt" => glob, "fun" => "grains.items" }).await?;
    Ok(returning(format, vec![grains]))
}

pub async fn start_jobs(caller: Caller, format: Format, Lowstate(mut lows): Lowstate) -> Answer {
    lows.iter_mut().for_each(|low| low.set("client", "local_async"));
    let mut jobs = Vec::new();
    for chunk in Chunk::check_all(&caller.gate, lows)? {
        jobs.extend(chunk.run(&caller).await?);
    }
    let link = |job: &Value| Some(map! { "href" => format!("/jobs/{}", job.as_map()?.get_str("jid")?) });
    let links = map! { "jobs" => jobs.iter().filter_map(link).collect::<Value>() };
    Ok((StatusCode::ACCEPTED, format.reply(map! { "return" => jobs, "_links" => links })).into_response())
}

pub async fn jobs(caller: Caller, format: Format) -> Answer {
    let jobs = run_one(&caller, map! { "client" => "runner", "fun" => "jobs.list_jobs" }).await?;
    Ok(returning(format, vec![jobs]))
}

pub async fn job(caller: Caller, format: Format, Path(jid): Path<String>) -> Answer {
    let job = run_one(&caller, map! { "client" => "runner", "fun" => "jobs.list_job", "jid" => jid }).await?;
    // A runner that fails gives its reason as its return.
    let results = job.as_map().and_then(|job| job.get_str("Result")?.as_map());
    let results = results.ok_or_else(|| Failure::bad_request(&job))?;
    let value = |result: &Value| result.as_map().and_then(|result| result.get_str("return")).cloned();
    let returns: Map = results.iter().map(|(id, result)| (id.clone(), value(result))).collect();
    Ok(format.reply(map! { "info" => vec![job], "return" => vec![returns] }))
}
