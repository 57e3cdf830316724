use brine_modules::Settings;
use brine_value::Map;

use crate::debian_root::{expect, in_debian_root, shell};
use crate::minion::settings;

/// Answers as systemd 252 words it, and logs what would change something.
const SYSTEMCTL: &str = r#"cat > /run/bin/systemctl <<'END'
#!/bin/sh
case "$*" in
*list-units) printf '%s\n' 'init.scope loaded active running System' 'web.service loaded active running Web' \
    'once.service loaded active exited Once' 'dbus.socket loaded active running Bus' ;;
*list-unit-files) printf '%s\n' 'getty@.service enabled enabled' 'once.service static -' 'web.service enabled enabled' ;;
'show --property=Id,ExecStart -- once.service web.service')
    printf 'Id=once.service\n\nExecStart={ path=/bin/web ; argv[]=/bin/web }\nId=web.service\n' ;;
'show -- web.service') printf 'After=a.target b.socket\nExecStart={ path=/bin/web ; argv[]=/bin/web --a=b }\nUser=\n' ;;
show*) printf 'Id=web.service\nLoadState=loaded\nActiveState=%s\n' "$(cat /run/state)" ;;
is-enabled*) grep -qs ^enable /run/actions ;;
stop*) echo inactive > /run/state ;;
*) echo "$*" >> /run/actions ;;
esac
END
chmod +x /run/bin/systemctl"#;

#[test]
fn systemd_is_asked_about_its_units() {
    in_debian_root(|minion| {
        shell(SYSTEMCTL);
        assert!(minion.call(&["service.get_running"]).0.to_string().contains("not running"));
        shell("mkdir -p /run/systemd/system");
        assert_eq!(minion.text(&["service.get_running"]), "['dbus.socket', 'web']");
        assert_eq!(minion.text(&["service.get_static"]), "['once']");
        assert_eq!(minion.text(&["service.execs"]), "{'web': '/bin/web'}");
        let shown = "{'After': ['a.target', 'b.socket'], \
                     'ExecStart': {'path': '/bin/web', 'argv[]': '/bin/web --a=b'}, 'User': ''}";
        assert_eq!(minion.text(&["service.show", "web"]), shown);
    });
}

#[test]
fn a_unit_that_is_starting_is_not_dead_and_no_block_does_not_wait_for_it() {
    in_debian_root(|minion| {
        shell(SYSTEMCTL);
        shell("mkdir -p /run/systemd/system; echo activating > /run/state");
        expect(minion, "service.running web no_block=True", true, "Started");
        expect(minion, "service.dead web", true, "was killed");
        expect(minion, "service.dead web", true, "already dead");
    });
}

#[test]
fn a_unit_is_enabled_and_masked_where_systemd_does_not_run() {
    in_debian_root(|minion| {
        shell(SYSTEMCTL);
        shell("mkdir -p /lib/systemd/system; touch /lib/systemd/system/web@.service");
        assert_eq!(minion.text(&["service.offline"]), "True");
        assert_eq!(expect(minion, "service.enabled web@1", true, "has been enabled"), "{'web@1': True}");
        expect(minion, "service.enabled web@1", true, "already enabled");
        expect(minion, "service.running web@1", false, "systemd is not running, and it has no init script");
        expect(minion, "service.masked web@2", true, "was masked");
        assert_eq!(shell("cat /run/actions"), "enable -- web@1.service\nmask -- web@2.service\n");
    });
}

#[test]
fn openrc_has_its_own_runlevels() {
    in_debian_root(|minion| {
        shell(
            r#"cp /run/bin/init-script /etc/init.d/web; cd /etc; mkdir -p runlevels/boot runlevels/default
            ln -s /etc/init.d/web runlevels/boot
            echo '#!/bin/sh
            if [ $1 = add ]; then ln -s /etc/init.d/$2 /etc/runlevels/$3; else rm /etc/runlevels/$3/$2; fi
            ' > /run/bin/rc-update; chmod +x /run/bin/rc-update"#,
        );
        expect(minion, "service.enabled web", true, "already enabled");
        expect(minion, "service.disabled web", true, "has been disabled");
        expect(minion, "service.running web enable=True", true, "has been enabled");
        assert_eq!(minion.text(&["service.get_enabled"]), "['web']");
        assert_eq!(shell("cd /etc/runlevels; echo */*"), "default/web\n");
    });
}

#[test]
fn a_sysctl_is_found_under_any_spelling_and_a_half_change_is_reported() {
    in_debian_root(|minion| {
        shell("echo '-net/ipv4/ip_default_ttl = 70' > /etc/sysctl.conf");
        let state = r#"sysctl.present net.ipv4.ip_default_ttl value='"0x50"'"#;
        expect(minion, state, true, "Updated");
        expect(minion, state, true, "already set");
        assert_eq!(shell("cat /etc/sysctl.conf"), "net.ipv4.ip_default_ttl = 0x50\n");
        shell("mount -t tmpfs -o ro none /opt");
        let changes =
            expect(minion, "sysctl.present net.ipv4.ip_default_ttl value=9 config=/opt/a", false, "Failed");
        assert_eq!(changes, "{'net.ipv4.ip_default_ttl': 9}");
    });
}

#[test]
fn an_unmask_is_reported_though_the_start_fails() {
    in_debian_root(|minion| {
        shell(SYSTEMCTL);
        shell(
            "mkdir -p /run/systemd/system /etc/systemd/system; echo inactive > /run/state
            ln -s /dev/null /etc/systemd/system/web.service
            sed -i 's/^stop/start*) echo Job failed >\\&2; exit 1 ;;\\n&/' /run/bin/systemctl",
        );
        let changes =
            expect(minion, "service.running web unmask=True init_delay=False sig=False", false, "Job failed");
        assert_eq!(changes, "{'masked': {'old': True, 'new': False}}");
    });
}

#[test]
fn a_check_has_systemd_read_no_unit_file() {
    in_debian_root(|minion| {
        shell(SYSTEMCTL);
        shell(
            "mkdir -p /run/systemd/system; printf 'active\\nNeedDaemonReload=yes' > /run/state; touch /run/actions",
        );
        let ordinary = || settings(minion.folder.path(), Map::new());
        minion.host.reconfigure(Settings { is_rehearsal: true, ..ordinary() });
        assert_eq!(minion.text(&["service.status", "web"]), "True");
        assert_eq!(shell("cat /run/actions"), "");
        minion.host.reconfigure(ordinary());
        minion.text(&["service.status", "web"]);
        assert_eq!(shell("cat /run/actions"), "daemon-reload\n");
    });
}
