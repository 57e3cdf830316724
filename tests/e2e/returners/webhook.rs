//! `webhook`, and with it the queue's order and limits.

use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};

use serde_json::{Value, json};

use super::receiver::Receiver;
use super::{run, start, wait_for_empty_queue};
use crate::events::Watcher;
use crate::fleet::{Fleet, wait_until};

#[test]
fn a_webhook_gets_returns_in_order_and_none_blocks_the_rest() {
    let status = Arc::new(AtomicU16::new(302));
    let (shared, since_eight) = (status.clone(), AtomicU16::new(0));
    let receiver = Receiver::start(move |body| match body["return"].as_str().or(body["tag"].as_str()) {
        Some("refused" | "app/refused") => 422,
        Some("crashes") => 500,
        // Only an attempt that follows another of its own gets through, and only once `eight` has.
        Some("eight") => {
            since_eight.store(1, Ordering::SeqCst);
            200
        }
        Some("unlucky") if since_eight.load(Ordering::SeqCst) == 0 => 502,
        Some("unlucky") if since_eight.fetch_add(1, Ordering::SeqCst) == 1 => 502,
        _ => shared.load(Ordering::SeqCst),
    });
    let taken = |field: &str| -> Value {
        let posts = receiver.posts().into_iter().filter(|post| post.status == 200);
        posts.filter_map(|post| post.body.get(field).cloned()).collect()
    };
    let fleet = Fleet::new();
    let webhook = json!({"url": format!("{}/hook/secret", receiver.url), "headers": {"X-Token": "secret"}});
    let (top, web1) = (fleet.relay("top").with("webhook", webhook.clone()), fleet.minion("web1", "top"));
    top.set("event_return", "webhook").set("event_return_whitelist", "app/*");
    web1.set("webhook", webhook);
    start(&top, &web1);
    let watcher = Watcher::at(&top);
    let echo = |words: &str| {
        words.split(' ').for_each(|word| drop(run(&top, &format!("web1 test.echo {word} --return webhook"))))
    };

    echo("one");
    wait_until("a second attempt", || receiver.posts().len() > 1);
    echo("refused two");
    status.store(200, Ordering::SeqCst);
    wait_for_empty_queue(&web1);
    assert_eq!(taken("return"), json!(["one", "two"]));
    let posts = receiver.posts();
    assert!(
        posts.iter().all(|it| it.head.starts_with("post /hook/secret ") && it.header("x-token") == "secret")
    );
    assert_eq!((posts[0].header("content-type"), &posts[0].body["id"]), ("application/json", &json!("web1")));
    let keys = [&posts[0], &posts[1], posts.last().unwrap()].map(|post| post.header("idempotency-key"));
    assert!(keys[0] == keys[1] && keys[1] != keys[2], "{keys:?}");
    let dropped = watcher.wait_for("salt/minion/web1/returner/dropped");
    assert!(dropped["error"].as_str().unwrap().contains("422"), "{dropped}");
    assert_eq!(
        ["failing", "recovered"].map(|it| watcher.seen(&format!("salt/minion/web1/returner/{it}")).len()),
        [1, 1]
    );
    assert!(!web1.log().contains("secret"));

    for tag in ["app/refused", "app/taken"] {
        top.brine(&format!("run event.send {tag}")).succeeds();
    }
    wait_until("the event", || taken("tag") == json!(["app/taken"]));

    // Each reload brings the next attempt forward.
    echo("crashes three four five");
    wait_until("the return to be given up", || {
        web1.reload();
        watcher.seen("salt/minion/web1/returner/dropped").len() == 2
    });
    assert_eq!(taken("return"), json!(["one", "two", "three", "four", "five"]));
    echo("unlucky six seven eight");
    wait_until("the unlucky return", || {
        web1.reload();
        taken("return").as_array().unwrap().contains(&json!("unlucky"))
    });

    wait_for_empty_queue(&web1);
    web1.stop();
    let write = |name: &str, text| web1.write(&format!("var/cache/brine/returners/{name}"), text);
    write("webhook/0", "\x01damaged");
    write("webhook/1", "\x02newer");
    (0..64).for_each(|number| write(&format!("webhook.{number}/0"), "\x02newer"));
    let full = fs_err::File::options().write(true).open(web1.cache_dir().join("returners/webhook/1"));
    web1.start();
    web1.wait_for_log("webhook/0: it is damaged");
    web1.wait_for_log("webhook/1: it has format version 2");
    top.wait_for_minions(&["web1"]);
    run(&top, "web1 test.true --return webhook --return-config other");
    web1.wait_for_log("waiting for 64 other destinations");

    web1.stop();
    (0..64).for_each(|number| {
        fs_err::remove_dir_all(web1.cache_dir().join(format!("returners/webhook.{number}"))).unwrap()
    });
    full.unwrap().set_len(256 << 20).unwrap();
    web1.start();
    web1.brine("call test.true --return webhook").succeeds().says("its limit of 256 MiB");
}
