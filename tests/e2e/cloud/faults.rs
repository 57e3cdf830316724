//! Lost answers, throttling, stale listings, and commands that overlap.

use super::Operator;
use super::moto::{Fate, refusal};
use crate::fleet::{Running, names};

fn nothing_shows() -> Fate {
    Fate::Answer(200, "<DescribeInstancesResponse><reservationSet/></DescribeInstancesResponse>".into())
}

pub fn no_fault_makes_a_second_host(operator: &Operator) {
    let moto = operator.moto;
    let launches = || {
        let form = |request: &String| request.split_once("\r\n\r\n").unwrap().1.to_owned();
        moto.requests_with("RunInstances").iter().map(form).collect::<Vec<_>>()
    };
    let mut fates =
        vec![Fate::LoseAnswer, refusal(500, "InternalError"), refusal(400, "RequestLimitExceeded")];
    moto.obey(move |it| if it.contains("RunInstances") { fates.pop().unwrap() } else { Fate::Pass });
    assert_eq!(operator.json("-p joiner retried")["retried"]["state"], "running");
    assert_eq!(launches(), vec![launches()[0].clone(); 3]);
    assert!(launches()[0].contains("ClientToken="));

    // A command that gave up is repeated to the byte while the host does not show, and completed once it does.
    let once = [("AWS_MAX_ATTEMPTS", "1")];
    let mut fates = vec![refusal(503, "Unavailable"), Fate::LoseAnswer];
    moto.obey(move |it| if it.contains("RunInstances") { fates.pop().unwrap() } else { nothing_shows() });
    operator.run_with("-p joiner crashed", &once).exits(1);
    operator.run_with("-p joiner crashed", &once).exits(1).says("Unavailable");
    assert_eq!(launches(), vec![launches()[0].clone(); 2]);
    moto.obey(|_| Fate::Pass);
    assert_eq!(operator.json("-p joiner crashed")["crashed"]["state"], "running");
    assert!(launches().is_empty());
    moto.obey(|_| nothing_shows());
    operator.run("-p joiner crashed").succeeds().prints("already exists");

    moto.obey(|_| Fate::Pass);
    let rivals = [(); 3].map(|()| Running::start(&mut operator.command("-p joiner raced")));
    for mut rival in rivals {
        rival.finish().succeeds();
    }
    assert_eq!(launches().len(), 1);

    let listed = names(&operator.json("-Q")["aws"]["ec2"]);
    assert!(moto.requests_with("NextToken=").len() > 2);
    assert!(["one", "retried", "crashed", "raced"].iter().all(|name| listed.contains(&(*name).to_owned())));
    assert!(!listed.iter().any(|name| name.starts_with("i-")), "a name is there twice: {listed:?}");
}

pub fn failures_stay_with_their_host(operator: &Operator) {
    let Operator { top, moto } = operator;
    top.write("map", "web:\n  - after: {requires: [bad]}\n  - bad\n  - last: {requires: [good]}\n  - good\n");
    moto.obey(|it| {
        if it.contains("RunInstances") && it.contains("=bad&") { refusal(400, "Bad") } else { Fate::Pass }
    });
    let report = operator.run("-yP -m map").exits(1).says("it requires bad, which failed").json();
    assert!(report["bad"]["Error"].as_str().unwrap().contains("Bad: no"));
    let launches = moto.requests_with("RunInstances");
    assert!(launches.len() == 3 && launches[2].contains("=last&"), "{launches:?}");

    let tag = "TagSpecification.1.ResourceType=instance&TagSpecification.1.Tag.1.Key=Name&TagSpecification.1.Tag.1.Value=good";
    let twin = moto
        .ask(&format!("Action=RunInstances&ImageId=ami-12c6146b&MinCount=1&MaxCount=1&{tag}"), "instanceId");
    operator.run("-yd -m map").exits(1).says("ambiguous").says(&twin);
    assert!(moto.requests_with("Terminate").is_empty());
    operator.run(&format!("-yd {twin}")).succeeds().says("has that id too");
    assert_eq!(names(&operator.json("-yPd -m map")["aws"]["ec2"]), ["good", "last"]);
    operator.run("-yd -m map").succeeds().says("No machines were found");
}
