//! A host's life: its user data is run, it answers, and it is destroyed.

use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use super::Operator;
use super::moto::{Fate, refusal};
use crate::fleet::{Fleet, Running, binary, names, program, wait_until};

/// Runs the scripts in the user data by name, as cloud-init does. `runcmd` is its name for a cloud-config's.
const FIRST_BOOT: &str = "
import base64, email, subprocess, sys, time
parts = email.message_from_bytes(base64.b64decode(sys.argv[1])).get_payload()
scripts = {part.get_filename(): part.get_payload(decode=True) for part in parts}
scripts['runcmd'] = b'test ! -e minion'
for name in sorted(scripts):
    subprocess.run(['sh'], input=scripts[name], check=True)
print('booted', flush=True)
time.sleep(600)
";

pub fn a_host_joins_and_leaves(operator: &Operator, fleet: &Fleet) {
    let (Operator { top, moto }, home) = (operator, fleet.path("host"));
    fs_err::create_dir_all(home.join("bin")).unwrap();
    symlink(binary(), home.join("brine")).unwrap();
    let motto = "it's $(false) `false` \"é\"\n@CONFIG@ \\n";
    let own = json!({
        "minion": {"root_dir": home, "append_domain": "eu", "grains": {"tier": 1}},
        "grains": {"motto": motto},
        "userdata": "#!/bin/sh\necho 'é' >own",
        "brine_install_command": "cp -P 'brine' bin/",
    });
    top.write("cloud.profiles.d/shop.conf", "shop: {extends: joiner}");
    top.write("map", &json!({"shop": [{"shop1": own}]}).to_string());
    let user_data = |host: &serde_json::Value| {
        let id = host["instanceId"].as_str().unwrap();
        moto.ask(&format!("Action=DescribeInstanceAttribute&Attribute=userData&InstanceId={id}"), "value")
    };
    let data = user_data(&operator.json("-y -m map")["shop1"]);
    // The daemon ends with the namespace.
    let mut command = program("unshare".as_ref());
    command
        .args(["--pid", "--mount-proc", "--kill-child", "python3", "-c", FIRST_BOOT, &data])
        .current_dir(&home);
    command.env("SALT_CONFIG_DIR", &home).env("PATH", format!("{}/bin:/usr/bin:/bin", home.display()));
    let mut host = Running::start(&mut command);
    wait_until("the first boot", || {
        assert!(host.is_running(), "{}", host.finish());
        host.stdout().contains("booted")
    });
    top.wait_for_minions(&["shop1.eu"]);
    assert_eq!(
        top.exec("--site eu '*' grains.item motto tier"),
        json!({"shop1.eu": {"motto": motto, "tier": 1}})
    );
    assert_eq!(fs_err::read_to_string(home.join("own")).unwrap(), "é\n");
    assert_eq!(fs_err::metadata(home.join("minion")).unwrap().permissions().mode() & 0o777, 0o600);
    let config = brine_value::yaml::load(&fs_err::read_to_string(home.join("minion")).unwrap()).unwrap();
    let setting = |key| config.as_map().unwrap().get_str(key).unwrap().to_string();
    assert!(setting("master").contains(&fleet.address("eu-1")));
    assert!(!top.log().contains(&setting("join_token")));

    moto.obey(|_| Fate::Pass);
    operator.run("-p joiner shop1.eu").exits(1).says("already has an accepted key");
    operator.run("-p joiner eu-1").exits(1).says("id of a relay");
    assert!(moto.requests_with("RunInstances").is_empty());

    let accepted = || names(&top.json("key -L")["minions"]);
    operator.run("-d shop1").exits(1).says("set to be destroyed").says("-y answers yes");
    moto.obey(|it| if it.contains("Terminate") { refusal(400, "OperationNotPermitted") } else { Fate::Pass });
    operator.run("-yd shop1").exits(1).says("disable_term_protect");
    assert_eq!(accepted(), ["eu-1", "shop1.eu"]);
    moto.obey(|_| Fate::Pass);
    operator.run("-yd shop1").succeeds().prints("shop1-DEL");
    assert_eq!(accepted(), ["eu-1"]);
    wait_until("the reactor", || top.path("gone-shop1").exists());
    top.wait_for_key("minions_pre", "shop1.eu");
    drop(host);

    // The name is free again, the old key is cleared away, and the old token is spent.
    assert_ne!(user_data(&operator.json("-y -m map")["shop1"]), data);
    assert_eq!(top.json("key -L")["minions_pre"], json!([]));
    let intruder = fleet.minion("shop1.eu", "eu-1").with("join_token", setting("join_token")).started();
    top.wait_for_key("minions_pre", &intruder.id);

    // With no data of the user's own, it is a plain script: this is `#!/bin/sh`.
    assert!(user_data(&operator.json("-p joiner plain")["plain"]).starts_with("IyEvYmluL3No"));
    operator.json("-p web eu-1");
    operator.run("-yd eu-1").succeeds().says("it is a relay's");
    assert_eq!(accepted(), ["eu-1"]);
}
