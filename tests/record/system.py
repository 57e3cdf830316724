"""Records what a stock minion does to packages, services and sysctls, into crates/modules/tests/recorded.

Run it with the Python of a Salt 3008.4 installation, on Debian. Each scenario gets a scratch host of its own.
"""

import json
import logging
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import salt.config
import salt.exceptions
import salt.minion
import salt.utils.args

TESTS = Path(__file__).resolve().parents[2] / "crates/modules/tests"

# A line is a function's command line, a state's after `state`, or a shell's after `$`. They run in order.
PKG = r"""
$ publish stable alpha 1.0; publish stable alpha 1.1; publish backports alpha 2.0~bpo1
$ publish stable beta 1:0.9 'Depends: libbeta' 'Recommends: extra'; publish stable libbeta 3; publish stable extra 1
$ publish loose gamma 1.0; publish loose gamma 2.0; publish stable a-package-with-a-long-name 1
pkg.list_pkgs
state pkg.installed alpha refresh=False
state pkg.installed alpha test=True
pkg.version alpha
state pkg.installed alpha version="'1.0'"
state pkg.installed alpha
state pkg.installed alpha version="'1.0'"
state pkg.installed alpha version='1.*'
state pkg.installed alpha version='"=1.0"'
state pkg.installed alpha version='">=0.5,<1.1"'
state pkg.installed alpha version="'0.9'" allow_updates=True
state pkg.installed alpha version="'1.1'" test=True
state pkg.installed alpha version='">1.0"' test=True
state pkg.installed alpha version="'7'" refresh=False
state pkg.installed alpha version='">7"' refresh=False
state pkg.installed x pkgs='[]'
state pkg.installed x pkgs='[alpha]' sources='[{gamma: /run/repo/loose/gamma_1.0.deb}]'
state pkg.installed alpha pkg_verify=True
pkg.latest_version alpha refresh=False
pkg.latest_version alpha beta refresh=False
pkg.latest_version alpha fromrepo=backports refresh=False
pkg.upgrade_available alpha
pkg.list_upgrades refresh=False
state pkg.installed alpha hold=True test=True
state pkg.installed alpha hold=True
state pkg.installed alpha hold=True
state pkg.installed alpha version=latest refresh=False
$ apt-mark showhold
state pkg.installed alpha version=latest refresh=False
state pkg.installed alpha hold=False test=True
state pkg.installed alpha hold=False
state pkg.installed alpha hold=False
pkg.latest_version alpha refresh=False
pkg.latest_version alpha refresh=False show_installed=True
$ echo edited > /etc/alpha.conf
state pkg.installed alpha version="'1.0'" refresh=False
$ cat /etc/alpha.conf
state pkg.installed alpha reinstall=True test=True
state pkg.installed alpha reinstall=True refresh=False
state pkg.installed x pkgs='[alpha, beta]' install_recommends=False refresh=False
state pkg.installed x pkgs='[alpha, {beta: "0.9"}]'
state pkg.installed a-package-with-a-long-name hold=True refresh=False
pkg.unhold a-package-with-a-long-name
pkg.hold pkgs='[alpha, beta]'
pkg.unhold pkgs='[alpha, beta, libbeta, unheard-of]'
pkg.list_pkgs
pkg.list_pkgs versions_as_list=True
pkg.version alpha beta nothing
pkg.version '*beta'
pkg.version nothing
state pkg.installed alpha version='"<1.1"' refresh=False
state pkg.latest alpha test=True refresh=False
state pkg.latest x pkgs='[alpha, beta]' test=True refresh=False
state pkg.latest x pkgs='[alpha, beta]' refresh=False
state pkg.latest x pkgs='[alpha, beta]' refresh=False
state pkg.latest alpha refresh=False
state pkg.latest x pkgs='[alpha, nothing]' refresh=False
state pkg.latest alpha fromrepo=backports refresh=False
state pkg.uptodate x
$ publish stable libbeta 4
state pkg.uptodate x
state pkg.uptodate x refresh=True test=True
state pkg.uptodate x pkgs='[alpha]'
state pkg.uptodate x
$ publish stable libbeta 5
state pkg.latest libbeta refresh=False
state pkg.latest libbeta
state pkg.installed x sources='[{gamma: /run/repo/loose/gamma_1.0.deb}]' test=True
state pkg.installed x sources='[{gamma: /run/repo/loose/gamma_1.0.deb}]' refresh=False
state pkg.installed x sources='[{gamma: /run/repo/loose/gamma_1.0.deb}]'
state pkg.installed x sources='[{gamma: "salt://loose/gamma_2.0.deb"}]' refresh=False
state pkg.installed x sources='[{gamma: "salt://loose/gamma_2.0.deb"}]'
state pkg.mod_watch gamma sfun=installed
state pkg.mod_watch gamma sfun=uptodate
state pkg.removed nothing
state pkg.removed gamma version="'1.0'"
state pkg.removed gamma test=True
state pkg.removed x pkgs='[gamma, nothing]'
pkg.list_pkgs removed=True
state pkg.removed gamma
state pkg.purged gamma test=True
state pkg.purged gamma
state pkg.purged gamma
state pkg.removed libbeta
state pkg.purged x pkgs='[alpha, beta, libbeta]'
$ ls /etc/[a-m]*.conf
pkg.install beta
pkg.install beta
pkg.install alpha fromrepo=backports
pkg.remove 'alpha,ext*'
pkg.purge alpha
pkg.install pkgs='[{alpha: "1.0"}]'
pkg.upgrade refresh=False
$ echo alpha purge | dpkg --set-selections
state pkg.installed alpha test=True
state pkg.installed alpha
$ dpkg --get-selections alpha
pkg.version_cmp 1:1.0-1 2.0-1
pkg.version_cmp 1:1.0-1 2.0-1 ignore_epoch=True
pkg.version_cmp 1.0~rc1-1 1.0-1
pkg.version_cmp 1.0-0 "'1.00'"
pkg.normalize_name alpha:all
pkg.normalize_name alpha:m68k
$ POSTINST='exit 1' publish stable broken 1; echo 'Dir::Log::Terminal "";' >> /etc/apt/apt.conf
state pkg.installed x pkgs='[broken, extra]'
"""

SYSV = r"""
state service.running web
state service.running web test=True
state service.dead web
state service.dead web test=True
state service.enabled web
state service.enabled web test=True
state service.disabled web
state service.masked web
service.available web
service.missing web
service.start web
$ cp /run/bin/init-script /etc/init.d/web; cp /run/bin/init-script /etc/init.d/db; update-rc.d web defaults
service.get_all
service.get_enabled
service.get_disabled
service.enabled web
service.disabled db
state service.running web enabled=True
state service.running web test=True
state service.dead web
state service.running web enable=True
state service.running web enable=True
state service.running db init_delay=0.1
service.status web
service.status '*'
service.status other web-daemon
service.status web 'no-such-[d]aemon'
state service.enabled web
state service.mod_watch web sfun=running test=True
state service.mod_watch web sfun=running
state service.mod_watch web sfun=running reload=True
state service.mod_watch web sfun=running reload=True force=True
state service.mod_watch web sfun=running reload=True full_restart=True
state service.mod_watch web sfun=enabled
$ cat /run/actions; rm /run/actions; touch /run/web.jammed
state service.mod_watch web sfun=running reload=True
state service.dead web
$ rm /run/web.jammed
state service.running web enable=False test=True
state service.dead web test=True
state service.dead web enable=False
state service.dead web enable=False
state service.disabled web
$ ls /etc/rc2.d
state service.mod_watch web sfun=dead
state service.mod_watch web sfun=running reload=True
state service.mod_watch web sfun=dead
$ touch /run/web.jammed
state service.running web
state service.running web enable=False
service.restart web
$ rm /run/web.jammed
service.start web
service.reload web
service.force_reload web
service.restart web
service.stop web
$ cat /run/actions
"""

SYSTEMD = r"""
state service.running web
service.available web
$ echo one > /etc/systemd/system/web.service
state service.running web enable=True
state service.running web enable=True
service.status web
service.enabled web.service
$ echo two > /etc/systemd/system/web.service
state service.running web
state service.mod_watch web sfun=running reload=True
state service.mod_watch web sfun=running no_block=True
state service.running web enable=False
state service.running web enable=True test=True
state service.running web enable=True
state service.dead web enable=False
state service.enabled web test=True
state service.enabled web
state service.disabled web test=True
state service.disabled web
state service.dead web enable=True
$ cat /run/actions; rm /run/actions; touch /run/web.service.jammed
state service.running web
service.start web
service.stop web
$ rm /run/web.service.jammed /run/actions
state service.masked db test=True
state service.masked db
state service.masked db
state service.running db
service.masked db
service.masked db runtime=True
state service.unmasked db runtime=True
state service.unmasked db test=True
state service.unmasked db
state service.unmasked db
state service.masked web runtime=True
state service.running web unmask=True unmask_runtime=True
service.mask db
service.unmask db
service.systemctl_reload
$ cat /run/actions
sysctl.default_config
state sysctl.present net.ipv4.ip_forward value=1
$ cat /etc/sysctl.d/99-salt.conf
$ rm -f /run/scopes; publish stable alpha 1.0
state pkg.installed alpha
$ cat /run/scopes
"""

SYSCTL = r"""
sysctl.default_config
sysctl.assign net.ipv4.ip_forward 0
sysctl.get net.ipv4.ip_forward
sysctl.assign net.ipv4.nothing 1
sysctl.show config_file=/etc/sysctl.conf
state sysctl.present net.ipv4.ip_forward value=1 test=True
state sysctl.present net.ipv4.ip_forward value=0 test=True
state sysctl.present net.ipv4.ip_forward value=1
state sysctl.present net.ipv4.ip_forward value=1
state sysctl.present net.ipv4.ip_forward value=1 test=True
$ cat /etc/sysctl.conf /proc/sys/net/ipv4/ip_forward; echo 0 > /proc/sys/net/ipv4/ip_forward
state sysctl.present net.ipv4.ip_forward value=1 test=True
state sysctl.present net.ipv4.ip_forward value=1
$ printf '# net.ipv4.ip_forward = 0\n\nnet.ipv4.ip_forward=1\n  other.key  =  a=b\r\nno equals\n' > /etc/sysctl.conf
state sysctl.present net.ipv4.ip_forward value=1
state sysctl.present net.ipv4.ip_local_port_range value='2000 61000'
state sysctl.present net.ipv4.ip_local_port_range value='2000   61000'
sysctl.get net.ipv4.ip_local_port_range
sysctl.show config_file=/etc/sysctl.conf
sysctl.persist net.ipv4.ip_forward 0
sysctl.persist net.ipv4.ip_forward 0
$ tr -d '\r' < /etc/sysctl.conf
state sysctl.present net.ipv4.ip_nonlocal_bind value=1 config=/etc/more/balancer.conf
$ cat /etc/more/balancer.conf
state sysctl.present net.ipv4.nothing value=1
"""

SCENARIOS = {
    "pkg": ("sysv", PKG),
    "sysv": ("sysv", SYSV),
    "systemd": ("systemd", SYSTEMD),
    "sysctl": ("sysv", SYSCTL),
}


def record_step(minion: Any, line: str) -> dict[str, Any]:
    if line.startswith("$ "):
        output = subprocess.check_output(["sh", "-ec", line[2:]], text=True)
        return {"shell": line[2:], "return": output}
    words = shlex.split(line)
    is_state = words[0] == "state"
    if is_state:
        words[0] = "state.single"
    # Salt keeps the list of packages there, for the length of one job.
    minion.functions.pack["__context__"].clear()
    args, kwargs = salt.utils.args.parse_input(words[1:], condition=False)
    try:
        returned = minion.functions[words[0]](*args, **kwargs)
    except salt.exceptions.CommandExecutionError as error:
        returned = f"ERROR: {error}"
    if is_state:
        (report,) = returned.values()
        returned = {key: report[key] for key in ("result", "comment", "changes")}
    return {"words": words, "return": returned}


def record_scenario(name: str) -> None:
    logging.disable()
    root = Path(tempfile.mkdtemp(dir="/run"))
    config = {"id": "web1", "root_dir": str(root), "file_client": "local"}
    roots = {"file_roots": {"base": ["/run/repo"]}, "pillar_roots": {"base": []}}
    (root / "minion").write_text(json.dumps(config | roots))
    minion = salt.minion.SMinion(salt.config.minion_config(str(root / "minion")))
    lines = SCENARIOS[name][1].strip().splitlines()
    steps = [json.dumps(record_step(minion, line)) + "\n" for line in lines]
    (TESTS / f"recorded/{name}.jsonl").write_text("".join(steps))


def main() -> None:
    if sys.argv[1:2] == ["--inside"]:
        record_scenario(sys.argv[2])
        return
    for name in sys.argv[1:] or SCENARIOS:
        enter = [str(TESTS / "scratch-host/enter"), SCENARIOS[name][0]]
        subprocess.check_call([*enter, sys.executable, __file__, "--inside", name])


if __name__ == "__main__":
    main()
