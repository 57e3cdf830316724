//! The runners that show what a relay knows of its minions: grains, pillar and the mine.

use anyhow::{Context as _, Result, bail};
use brine_proto::files::PillarRequest;
use brine_proto::local::{Request, Response};
use brine_proto::mine::{self, Change, Wanted};
use brine_proto::wire::{Kind, Member};
use brine_proto::{Fingerprint, NodeId, Role, codec};
use brine_value::{Map, Value, map};

use super::arguments::{Arguments, KEYWORDS, Misuse};
use super::{Context, Runner};
use crate::library::Reader;

const TARGET: &[&str] = &["tgt", "tgt_type"];

pub const RUNNERS: &[Runner] = &[
    Runner {
        name: "cache.grains",
        parameters: TARGET,
        doc: "The grains that the target's minions last reported.\n\nCLI Example: `salt-run cache.grains 'web*'`",
        body: |context, arguments| Box::pin(grains(context, arguments)),
    },
    Runner {
        name: "cache.pillar",
        parameters: TARGET,
        doc: "The pillar of the target's minions, compiled now.\n\nCLI Example: `salt-run cache.pillar 'web*'`",
        body: |context, arguments| Box::pin(pillars(context, arguments)),
    },
    Runner {
        name: "cache.mine",
        parameters: TARGET,
        doc: "All that the target's minions have in the mine.\n\nCLI Example: `salt-run cache.mine 'web*'`",
        body: |context, arguments| Box::pin(deposits(context, arguments)),
    },
    Runner {
        name: "cache.clear_mine",
        parameters: TARGET,
        doc: "Empties the mine of the target's minions, here and above.\n\n\
              CLI Example: `salt-run cache.clear_mine 'web*'`",
        body: |context, arguments| Box::pin(clear(context, arguments, &[Cached::Mine])),
    },
    Runner {
        name: "cache.clear_mine_func",
        parameters: &["tgt", "tgt_type", "clear_mine_func_flag"],
        doc: "Takes one name out of the mine of the target's minions, here and above.\n\n\
              CLI Example: `salt-run cache.clear_mine_func 'web*' clear_mine_func_flag=network.ip_addrs`",
        body: |context, arguments| Box::pin(clear(context, arguments, &[Cached::MineEntry])),
    },
    Runner {
        name: "cache.clear_pillar",
        parameters: TARGET,
        doc: "Drops the pillar that a syndic keeps for a partition. A master keeps none.\n\n\
              CLI Example: `salt-run cache.clear_pillar 'web*'`",
        body: |context, arguments| Box::pin(clear(context, arguments, &[Cached::Pillar])),
    },
    Runner {
        name: "cache.clear_grains",
        parameters: TARGET,
        doc: "Has the target's minions report their grains afresh. Until they do, targets match the old ones.\n\n\
              CLI Example: `salt-run cache.clear_grains 'web*'`",
        body: |context, arguments| Box::pin(clear(context, arguments, &[Cached::Grains])),
    },
    Runner {
        name: "cache.clear_all",
        parameters: TARGET,
        doc: "`cache.clear_mine`, `clear_pillar` and `clear_grains` in one.\n\n\
              CLI Example: `salt-run cache.clear_all 'web*'`",
        body: |context, arguments| {
            Box::pin(clear(context, arguments, &[Cached::Mine, Cached::Pillar, Cached::Grains]))
        },
    },
    Runner {
        name: "mine.get",
        parameters: &["tgt", "fun", "tgt_type"],
        doc: "What the target's minions have in the mine under a name, unless `allow_tgt` restricts it.\n\n\
              CLI Example: `salt-run mine.get '*' network.ip_addrs`",
        body: |context, arguments| Box::pin(read_mine(context, arguments)),
    },
    Runner {
        name: "mine.update",
        parameters: &["tgt", "tgt_type", "clear", "mine_functions"],
        doc: "Runs `mine.update` on the target.\n\nCLI Example: `salt-run mine.update '*'`",
        body: |context, arguments| {
            Box::pin(async move {
                let (mut low, mut kwarg) = (map! { "fun" => "mine.update" }, arguments.by_name());
                low.extend(TARGET.iter().filter_map(|key| Some(((*key).into(), kwarg.remove_str(key)?))));
                low.set("kwarg", kwarg);
                context.execute(low).await
            })
        },
    },
    Runner {
        name: "pillar.show_pillar",
        parameters: &["minion", KEYWORDS],
        doc: "Compiles the pillar for an id. `saltenv` and `pillarenv` choose environments, and other keywords set \
              grains.\n\nCLI Example: `salt-run pillar.show_pillar web1`",
        body: |context, arguments| Box::pin(show_pillar(context, arguments)),
    },
    Runner {
        name: "pillar.show_top",
        parameters: &["minion", "saltenv"],
        doc: "The SLS that this relay's pillar top files give to an id, by environment.\n\n\
              CLI Example: `salt-run pillar.show_top web1`",
        body: |context, arguments| Box::pin(show_top(context, arguments)),
    },
];

#[derive(PartialEq)]
enum Cached {
    Mine,
    MineEntry,
    Pillar,
    Grains,
}

async fn members(context: &Context, arguments: &Arguments) -> Result<Vec<Member>> {
    let (all, kind) = (Value::from("*"), arguments.text("tgt_type").unwrap_or("glob".into()));
    let target = mine::target_from_salt(arguments.value("tgt").unwrap_or(&all), &kind).map_err(Misuse)?;
    let (deputy, mut responses) = context.client.deputy();
    context.hub.tell(move |hub| hub.answer(Request::Preview(target), deputy));
    let Response::Matched(ids) = crate::lowstate::next(&mut responses, &context.client).await? else {
        bail!("the relay answered another question")
    };
    context.hub.ask(move |hub| ids.iter().filter_map(|id| hub.member(id)).collect()).await
}

async fn grains_of(context: &Context, id: &NodeId) -> Result<Map> {
    let id = id.clone();
    context.hub.ask(move |hub| hub.grains_of(&id)).await
}

async fn grains(context: Context, arguments: Arguments) -> Result<Value> {
    let mut by_id = Map::new();
    for Member { id, .. } in members(&context, &arguments).await? {
        by_id.set(id.as_str(), grains_of(&context, &id).await?);
    }
    Ok(by_id.into())
}

async fn pillars(context: Context, arguments: Arguments) -> Result<Value> {
    let mut by_id = Map::new();
    for member in members(&context, &arguments).await? {
        let request = PillarRequest { grains: grains_of(&context, &member.id).await?, ..Default::default() };
        by_id.set(member.id.to_string(), context.services.library.pillar(Some(member), request).await?.0);
    }
    Ok(by_id.into())
}

async fn deposits(context: Context, arguments: Arguments) -> Result<Value> {
    let mut by_id = Map::new();
    for member in members(&context, &arguments).await? {
        let (deposit, mut values) = (context.services.library.deposit_of(&member).await?, Map::new());
        for (name, entry) in deposit.iter().flat_map(|it| &it.entries) {
            values.set(name.as_str(), codec::unpack::<Value>(&entry.data)?);
        }
        by_id.set(member.id.as_str(), values);
    }
    Ok(by_id.into())
}

async fn clear(context: Context, arguments: Arguments, what: &[Cached]) -> Result<Value> {
    let (library, delete) = (&context.services.library, arguments.text("clear_mine_func_flag"));
    if arguments.value("tgt").is_none() || (what == [Cached::MineEntry] && delete.is_none()) {
        return Ok(false.into());
    }
    let members = members(&context, &arguments).await?;
    let change = Change { clear: what.contains(&Cached::Mine), delete, ..Default::default() };
    for member in &members {
        if what.contains(&Cached::Pillar) {
            library.forget_pillar(&member.id);
        }
        if change != Change::default() && library.deposit_of(member).await?.is_some() {
            library.change_mine(member.clone(), change.clone()).await?;
        }
    }
    if what.contains(&Cached::Grains) && !members.is_empty() {
        let ids: Value = members.iter().map(|member| member.id.as_str()).collect();
        context
            .execute(map! { "tgt" => ids, "tgt_type" => "list", "fun" => "saltutil.refresh_grains" })
            .await?;
    }
    Ok(true.into())
}

async fn read_mine(context: Context, arguments: Arguments) -> Result<Value> {
    let given = arguments.value("tgt").zip(arguments.value("fun"));
    let (tgt, fun) = given.ok_or_else(|| Misuse("give a target, and the name of a function".into()))?;
    let wanted =
        Wanted::from_salt(tgt, &arguments.text("tgt_type").unwrap_or("glob".into()), fun).map_err(Misuse)?;
    let reader = Reader { member: None, is_pillar: context.client.user == "pillar" };
    context.services.library.read_mine(reader, wanted).await
}

/// The minion that the arguments name, with its grains. It need not exist.
async fn subject(context: &Context, arguments: &Arguments) -> Result<(Member, Map)> {
    let id: NodeId = match arguments.text("minion").filter(|id| id != "*") {
        Some(id) => id.parse().map_err(|error: brine_proto::InvalidName| Misuse(error.to_string()))?,
        None => crate::desk::settings(&context.services.config()).id,
    };
    let site = context.services.library.own_site().context("this relay is not serving yet")?;
    let stranger = Member { id: id.clone(), key: Fingerprint([0; 32]), site, kind: Kind::Native };
    context.hub.ask(move |hub| (hub.member(&id).unwrap_or(stranger), hub.grains_of(&id))).await
}

async fn show_pillar(context: Context, arguments: Arguments) -> Result<Value> {
    let ((member, mut grains), mut given) = (subject(&context, &arguments).await?, arguments.keywords());
    let [saltenv, pillarenv] =
        ["saltenv", "pillarenv"].map(|key| given.remove_str(key).map(|it| it.to_string()));
    if !given.is_empty() && context.services.config().role != Role::Master {
        // It would keep that pillar for a partition.
        return Err(Misuse("a syndic takes no made-up grains; run this at a master".into()).into());
    }
    grains.extend(given);
    let request = PillarRequest { grains, saltenv, pillarenv, overrides: Map::new() };
    let (pillar, _) = context.services.library.pillar(Some(member), request).await?;
    if pillar.get_str("_errors").is_some() {
        context.set_failed();
    }
    Ok(pillar.into())
}

async fn show_top(context: Context, arguments: Arguments) -> Result<Value> {
    let (member, grains) = subject(&context, &arguments).await?;
    let request = PillarRequest { grains, saltenv: arguments.text("saltenv"), ..Default::default() };
    let mut top = context.services.library.pillar_top(member.id, request).await?;
    Ok(top.remove_str("_errors").inspect(|_| context.set_failed()).unwrap_or(top.into()))
}
