//! The clients behind `mine.*` and `publish.*`, which speak for this host's minion.

use std::time::Duration;

use anyhow::{Error, Result};
use brine_proto::NodeId;
use brine_proto::mine::{Change, Petition, Wanted};
use brine_value::Value;

use super::fields::Fields;
use super::local::read_target;
use crate::library::Reader;
use crate::runners::Misuse;
use crate::socket::{Client, Services};

pub async fn answer(services: &Services, kind: &str, mut low: Fields, client: &Client) -> Result<Value> {
    let (library, reader) = (services.library.clone(), low.parsed::<NodeId>("reader")?);
    let petition = match kind {
        "mine_change" => {
            let clear = low.take("clear").is_some_and(|it| it.is_truthy());
            let complain = |problem| log::error!("the mine leaves out an entry: {problem}");
            let change = Change::setting(low.dict("data")?, clear, complain).map_err(Misuse)?;
            Petition::ChangeMine(Change { delete: low.parsed("delete")?, ..change })
        }
        "mine_get" => {
            let kind = low.parsed("tgt_type")?.unwrap_or("glob".to_owned());
            Petition::ReadMine(
                Wanted::from_salt(&low.required("tgt")?, &kind, &low.required("fun")?).map_err(Misuse)?,
            )
        }
        "peer" => Petition::Publish {
            target: read_target(&mut low)?,
            function: low.required("fun")?.to_string(),
            arg: low.list("arg"),
            timeout: low.seconds("timeout")?.unwrap_or(Duration::ZERO),
        },
        _ => Petition::Run { function: low.required("fun")?.to_string(), arg: low.list("arg") },
    };
    low.finish()?;
    match (petition, reader) {
        // The desk names the minion whose pillar it renders, or itself.
        (Petition::ReadMine(wanted), Some(id)) => {
            let member = services.serving_hub().map_err(Error::msg)?.ask(move |hub| hub.member(&id)).await?;
            library.read_mine(Reader { member, is_pillar: client.user == "pillar" }, wanted).await
        }
        (petition, _) => library.petition_as_own(petition).await,
    }
}
