//! Hosts that share a name or an id with the one that is destroyed.

use super::Operator;
use crate::fleet::{Fleet, names};

pub fn only_the_meant_host_and_key_go(operator: &Operator, fleet: &Fleet) {
    let Operator { top, moto } = operator;
    top.write("map", "web: [one: {location: eu-north-1}]");
    operator.run("-yd -m map").succeeds().says("is left alone").says("No machines were found");

    // Neither a new name nor a second instance with its id costs a host its key.
    let host = operator.json("-p joiner renamed");
    let id = host["renamed"]["instanceId"].as_str().unwrap();
    let _bystander = fleet.minion("bystander", "top").started();
    top.accept(&["bystander"]);
    moto.ask(
        &format!("Action=CreateTags&ResourceId.1={id}&Tag.1.Key=Name&Tag.1.Value=bystander"),
        "requestId",
    );
    operator.run("-yd bystander").succeeds().prints(id);
    top.write("map", "web: [bystander, {alias: {minion: {id: bystander}}}]");
    operator.json("-y -m map");
    operator.run("-yd alias").succeeds().says("the key of bystander stays");
    assert!(names(&top.json("key -L")["minions"]).contains(&"bystander".to_owned()));
}
