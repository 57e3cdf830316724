//! `/keys`.

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::IntoResponse;
use brine_value::{Map, Value, map};

use super::clients::{Chunk, run_one, take};
use super::{Answer, returning};
use crate::server::Peer;
use crate::{App, Caller, Failure, Format, Lowstate};

pub async fn list(caller: Caller, format: Format) -> Answer {
    let report = run_one(&caller, map! { "client" => "wheel", "fun" => "key.list_all" }).await?;
    Ok(returning(format, return_in(report)?))
}

pub async fn finger(caller: Caller, format: Format, Path(id): Path<String>) -> Answer {
    let report = run_one(&caller, map! { "client" => "wheel", "fun" => "key.finger", "match" => id }).await?;
    Ok(returning(format, return_in(report)?))
}

/// Gives a tar file with an accepted key pair. As in Salt, the credentials may stand in the body.
pub async fn make(
    State(App { gate }): State<App>,
    peer: Peer,
    caller: Result<Caller, Failure>,
    Lowstate(lows): Lowstate,
) -> Answer {
    let [mut low]: [Map; 1] = lows.try_into().map_err(|_| Failure::bad_request("ask for one key pair"))?;
    let id = low.remove_str("mid").or(low.remove_str("id_")).unwrap_or_default();
    low.extend(map! { "client" => "wheel", "fun" => "key.gen_accept", "id_" => id.clone() });
    let chunk = Chunk::check(&gate, low)?;
    let caller = match caller {
        Ok(caller) => caller,
        Err(_) => chunk.own_caller(&gate, peer).await?,
    };
    let mut pair = return_in(chunk.run(&caller).await?.pop().unwrap_or_default())?;
    if !pair.is_truthy() {
        return Err(Failure::new(
            StatusCode::CONFLICT,
            format!("{id} has a key already; `force` replaces it"),
        ));
    }
    let mut archive = tar::Builder::new(Vec::new());
    for (name, field, mode) in [("minion.pub", "pub", 0o644), ("minion.pem", "priv", 0o600)] {
        let (mut header, pem) = (tar::Header::new_ustar(), take(&mut pair, field).to_string());
        header.set_size(pem.len() as u64);
        header.set_mode(mode);
        [tar::Header::set_uid, tar::Header::set_gid].into_iter().for_each(|set| set(&mut header, 0));
        archive.append_data(&mut header, name, pem.as_bytes()).map_err(Failure::internal)?;
    }
    let name = id.to_string().replace(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c), "_");
    let disposition = format!("attachment; filename=\"saltkeys-{name}.tar\"");
    let headers = [(CONTENT_TYPE, "application/x-tar"), (CONTENT_DISPOSITION, &disposition)];
    Ok((headers, archive.into_inner().map_err(Failure::internal)?).into_response())
}

fn return_in(mut report: Value) -> Result<Value, Failure> {
    let mut data = take(&mut report, "data");
    let value = take(&mut data, "return");
    if take(&mut data, "success").is_truthy() { Ok(value) } else { Err(Failure::bad_request(value)) }
}
