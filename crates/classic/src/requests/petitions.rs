//! The mine's commands, and those of peers.

use std::time::Duration;

use anyhow::{Context, Error, Result, bail};
use brine_proto::mine::{self, Change, Petition};
use brine_value::{Map, Value, msgpack};

use super::files;
use super::session::Request;
use crate::{Found, Wanted};

/// Any one field. An update may hold all that a minion has in the mine.
const MAX_FIELD_BYTES: usize = 2 * mine::MAX_DEPOSIT_BYTES;
/// After a minute, the minion would ask for the job again.
const MAX_PEER_SECONDS: f64 = 50.0;

pub(super) async fn answer(request: &Request<'_>) -> Value {
    let asked = async {
        request.wait_turn().await;
        let Found::Value(value) = files::ask(request, read(request)?).await? else {
            bail!("the relay answered another question")
        };
        Ok(value)
    };
    asked.await.unwrap_or_else(|error| {
        let (id, command) = (&request.member.id, request.load.command);
        request.shared.complain(format_args!("{command} of {id} fails: {error:#}"));
        // Salt's templates would take an empty dict for an empty mine.
        if command == "_mine_get" {
            format!("the mine cannot be read: {error:#}").into()
        } else {
            Map::new().into()
        }
    })
}

fn read(request: &Request) -> Result<Wanted> {
    let field = |name: &str| match request.load.fields.get(name) {
        Some(packed) if packed.len() > MAX_FIELD_BYTES => bail!("`{name}` is above {MAX_FIELD_BYTES} bytes"),
        Some(packed) => {
            msgpack::unpack(&packed.to_modern()).ok().with_context(|| format!("`{name}` is malformed"))
        }
        None => Ok(Value::Null),
    };
    let text = |name| {
        request.load.fields.text(name).with_context(|| format!("`{name}` is no text")).map(str::to_owned)
    };
    let tgt_type = request.load.fields.text("tgt_type").unwrap_or("glob");
    let arg = || field("arg").map(|arg: Value| arg.as_list().unwrap_or_default().to_vec());
    Ok(Wanted::Petition(match request.load.command {
        "_mine" => {
            let Value::Map(data) = field("data")? else { bail!("`data` is no dict") };
            let id = &request.member.id;
            let complain = |problem| {
                request.shared.complain(format_args!("the mine leaves out an entry of {id}: {problem}"))
            };
            Petition::ChangeMine(
                Change::setting(data, field("clear")?.is_truthy(), complain).map_err(Error::msg)?,
            )
        }
        "_mine_delete" => Petition::ChangeMine(Change { delete: Some(text("fun")?), ..Default::default() }),
        "_mine_flush" => Petition::ChangeMine(Change { clear: true, ..Default::default() }),
        "_mine_get" => Petition::ReadMine(
            mine::Wanted::from_salt(&field("tgt")?, tgt_type, &field("fun")?).map_err(Error::msg)?,
        ),
        "minion_pub" if field("ret")?.is_truthy() => bail!("a peer's job takes no returner"),
        "minion_pub" => {
            let seconds = field("tmo")?.to_string().parse().unwrap_or(MAX_PEER_SECONDS);
            Petition::Publish {
                target: mine::target_from_salt(&field("tgt")?, tgt_type).map_err(Error::msg)?,
                function: text("fun")?,
                arg: arg()?,
                timeout: Duration::try_from_secs_f64(MAX_PEER_SECONDS.min(seconds))?,
            }
        }
        "minion_runner" => Petition::Run { function: text("fun")?, arg: arg()? },
        _ => return Ok(Wanted::Returns { jid: text("jid")? }),
    }))
}
