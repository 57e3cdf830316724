//! Stock minions run their own state engine on Brine's files and pillar.

use serde_json::json;

use super::{IDS, Site, each};
use crate::files::{motd, plant_tree};
use crate::fleet::names;

#[test]
fn stock_minions_get_files_and_their_own_pillar_even_when_cut_off() {
    let Site { top, syndic, minions, fleet } = &Site::start();
    plant_tree(top);
    let large: String = (0..200_000).map(|number| format!("{number}\n")).collect();
    top.write("srv/salt/data/deep/large", &large);
    top.write("srv/salt/data/empty", "");
    top.write("srv/salt/data.sls", "{{ opts.root_dir }}/data:\n  file.recurse:\n    - source: salt://data\n");
    top.write("srv/salt/top.sls", "base:\n  '*': [motd, data]\n");

    top.brine("exec -t 120 '*' state.apply").succeeds().prints("Succeeded: 2 (changed=2)");
    for minion in minions {
        assert_eq!(motd(&minion.node), format!("Hello for-{}\n", minion.id()));
        assert!(fs_err::read_to_string(minion.node.path("data/deep/large")).unwrap() == large);
        assert!(minion.node.path("data/empty").is_file());
    }
    assert_eq!(names(&top.exec("-t 60 -I secret:for-s3007 test.ping")), ["s3007"]);
    assert_eq!(
        top.exec("-t 60 '*' cp.list_master prefix=motd"),
        each(&IDS, json!(["motd/init.sls", "motd/text"]))
    );
    top.set("file_recv", true).reload();
    top.exec(&format!(
        "-t 60 '*' cp.push {} upload_path=/large",
        top.path("srv/salt/data/deep/large").display()
    ));
    for id in IDS {
        assert!(
            fs_err::read_to_string(top.cache_dir().join("minions").join(id).join("files/large")).unwrap()
                == large
        );
    }

    fleet.network().cut(&["top"], &["eu-1"]);
    minions.iter().for_each(|minion| fs_err::remove_file(minion.node.path("motd")).unwrap());
    syndic.brine("exec -t 120 '*' state.apply").succeeds().prints("Succeeded: 2 (changed=1)");
    for minion in minions {
        assert_eq!(motd(&minion.node), format!("Hello for-{}\n", minion.id()));
    }
}
