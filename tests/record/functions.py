"""Records what a stock minion returns, into crates/modules/tests/recorded.

Run it with the Python of a Salt 3008.4 installation. It uses a temporary folder and no network.
"""

import json
import logging
import os
import shlex
import tempfile
from pathlib import Path
from typing import Any
from unittest.mock import patch

os.environ["SHELL"] = "/bin/sh"  # Salt reads it on import.

import distro
import salt.config
import salt.grains.core
import salt.minion
import salt.utils.args

OUTPUT = Path(__file__).resolve().parents[2] / "crates/modules/tests/recorded"

# Command lines, run in this order on one minion. Where Salt's text goes on with a doc string, a traceback or
# Python's internals, the line ends in `--until TEXT`, and only what precedes TEXT is recorded.
CALLS = r"""
test.ping
test.true
test.false
test.echo '{a: [1, 2.5, null]}'
test.echo text=hello
test.echo '{result: false}'
test.echo '{success: 0}'
test.echo '{result: true, success: yes}'
test.outputter '[a]'
test.retcode
test.retcode 3
test.sleep 0
test.rand_sleep 0
test.version
test.conf_test
test.arg_clean 1 two three=3 __four=4
test.random_hash 0
test.rand_str 0 md5
test.cross_test test.echo '[hello]'
test.try test.exception
test.assertion True
test.assertion False --until Traceback
test.exception --until Traceback
test.raise_exception salt.exceptions.CommandExecutionError 'No luck'
test.raise_exception salt.exceptions.SaltInvocationError 'No luck'
test.raise_exception nothing
test.nothing
nothing.at_all
test.ping a=1 b=two
test.ping 1 --until '\n'
test.echo --until '\n'
test.echo 1 2 --until '\n'
test.echo 1 text=2 --until '\n'
test.retcode 1 2 --until '\n'
grains.setval --until '\n'
cmd.run 'FOO=bar env' --until '\n'
cmd.run 'cmd=FOO=bar printenv FOO'
cmd.run 'echo out; echo err >&2; exit 3'
cmd.run 'echo a | tr a b' unknown=1
cmd.run 'echo a | tr a b #c "d  e"' python_shell=False
cmd.run '[echo, "a  b", 3]' python_shell=False
cmd.run '["echo $0", zero]'
cmd.run pwd /usr
cmd.run pwd cwd=usr
cmd.run pwd cwd=/no/such/folder
cmd.run cat /usr 'a\nb'
cmd.run cat 'stdin=a\nb' stdin_raw_newlines=True
cmd.run cat stdin=12
cmd.run 'printf " a \n\n\037"'
cmd.run 'printf " a \n\n"' rstrip=False
cmd.run 'printf "a\377\376b\342\202"'
cmd.run 'printf "a\351"' output_encoding=latin-1
cmd.run 'printf "a\351"' output_encoding=ascii
cmd.run 'printf "\377\376a\000"' output_encoding=utf-16
cmd.run 'echo "$A,$B,$C,$D"' 'env={A: 1, B: true, C: null, D: x y}'
cmd.run 'echo $A$B' 'env=[{A: 1}, {B: 2}]'
cmd.run 'echo $LC_TIME $LANGUAGE' 'env={LC_TIME: POSIX}'
cmd.run /usr/bin/env python_shell=False clean_env=True reset_system_locale=False 'env={A: b}'
cmd.run 'echo $PATH' 'env={PATH: /bin}' prepend_path=/a:/b
cmd.run umask umask=027
cmd.run umask umask=77
cmd.run umask umask=0
cmd.run umask umask=9
cmd.run 'echo $0' shell=/bin/bash
cmd.run pwd shell=/no/shell
cmd.run pwd runas=no-such-user
cmd.run 'echo a; exit 2' hide_output=True
cmd.run 'echo a; exit 2' ignore_retcode=True
cmd.run 'echo a; exit 2' raise_err=True
cmd.run 'echo a; exit 2' success_retcodes=2
cmd.run 'echo a; exit 2' success_retcodes=1,2
cmd.run 'echo a; exit 2' 'success_retcodes=[1]'
cmd.run 'echo abc; exit 2' success_stdout=x,b
cmd.run 'echo a; echo b >&2' redirect_stderr=False
cmd.run 'echo a' bg=True
cmd.run 'echo a' timeout=30
cmd.run 'sleep 3' timeout=0.1 ignore_retcode=True
cmd.run no-such-program python_shell=False --until "{"
cmd.run 'kill -9 $$'
cmd.run_all 'echo out; echo err >&2; exit 3'
cmd.run_all 'echo out; echo err >&2' redirect_stderr=True
cmd.run_all 'echo out; echo err >&2; exit 3' success_stderr=err
cmd.run_all 'echo out; echo err >&2; exit 3' hide_output=True ignore_retcode=True
cmd.run_all 'sleep 3' timeout=0.1 python_shell=False ignore_retcode=True
cmd.run_all 'exit 3' bg=True
cmd.run_stdout 'echo out; echo err >&2'
cmd.run_stderr 'echo out; echo err >&2; exit 1'
cmd.retcode 'exit 7'
cmd.retcode 'exit 7' ignore_retcode=True
cmd.retcode 'echo err >&2; exit 7' success_stdout=err
cmd.shell 'echo $A; echo err >&2' /usr null null null /bin/sh '{A: b}'
cmd.exec_code sh 'echo "$# $1"; pwd; echo err >&2' /usr 'a b'
cmd.exec_code_all sh 'echo "$# $A"; exit 4' 'args=[a, 2]' 'env={A: b}'
cmd.which /bin/sh
cmd.which no-such-program
cmd.which_bin '[no-such-program, /bin/sh]'
cmd.has_exec sh
cmd.has_exec /etc
cmd.run 'echo forbidden fruit'
grains.get id
grains.get server_id
grains.item saltversion saltversioninfo master nothing
grains.item id host domain sanitize=True
grains.setvals '{app: {ports: [80, 443], 1: one, users: [{ada: 1}, bob]}, roles: [web], rack: 12}'
grains.get app:ports:1
grains.get app:ports:-2
grains.get app:ports:2 missing
grains.get app:1
grains.get app:users:ada
grains.get rack:deeper
grains.fetch app/ports delimiter=/
grains.item app:ports nothing default=0
grains.has_value app:ports
grains.has_value app:nothing
grains.equals rack '"12"'
grains.equals rack 13
grains.filter_by '{"w*": a, default: b}' roles
grains.filter_by '{12: a}' rack
grains.filter_by '{db: a, other: b}' roles default=other
grains.filter_by '{db: a}' roles
grains.filter_by '{web: {a: {b: 1}}, all: {a: {c: 2}, d: 3}}' roles '{a: {e: 4}}' base=all
grains.filter_by '{all: {d: 3}}' roles base=all
grains.append roles db
grains.append roles db
grains.append roles '[a, b]'
grains.append rack 13
grains.append rack 13 convert=True
grains.append new:list 1
grains.remove roles a
grains.remove roles a
grains.remove id a
grains.remove app:ports 80
grains.set colour red
grains.set colour red
grains.set colour '[red]'
grains.set colour:shade dark
grains.set colour:red dark
grains.set colour blue
grains.set colour blue force=True
grains.set roles:db primary
grains.set roles:db standby
grains.set roles:cache 1
grains.set a,b,c 1 delimiter=,
grains.delval colour
grains.has_value colour
grains.delkey colour
grains.has_value colour
grains.delkey a
grains.delkey a:b:c
grains.delkey a force=True
grains.setval rack null destructive=True
grains.item a rack roles app new
sys.list_functions 'cmd.run_std*' grains.ls
sys.list_modules cmd 'grain*' nothing
sys.doc nothing
sys.argspec 'test.arg*'
sys.argspec 'grains.set*'
sys.argspec grains.filter_by
saltutil.running
saltutil.is_running '*'
saltutil.find_job 20260102030405678901
saltutil.kill_job 20260102030405678901
saltutil.term_all_jobs
"""

OPTIONS = {
    "master": "127.0.0.1",
    "cmd_blacklist_glob": ["* forbidden *"],
}

# The files under /etc. `;` parts their lines.
DISTRIBUTIONS = {
    "Debian 12": {
        "os-release": 'PRETTY_NAME="Debian GNU/Linux 12 (bookworm)";NAME="Debian GNU/Linux";'
        'VERSION_ID="12";VERSION="12 (bookworm)";VERSION_CODENAME=bookworm;ID=debian',
    },
    "Ubuntu 24.04": {
        "os-release": 'PRETTY_NAME="Ubuntu 24.04.1 LTS";NAME="Ubuntu";VERSION_ID="24.04";'
        "VERSION_CODENAME=noble;ID=ubuntu;ID_LIKE=debian",
        "lsb-release": "DISTRIB_ID=Ubuntu;DISTRIB_RELEASE=24.04;DISTRIB_CODENAME=noble;"
        'DISTRIB_DESCRIPTION="Ubuntu 24.04.1 LTS"',
    },
    "Mint 21": {
        "os-release": 'NAME="Linux Mint";ID=linuxmint;ID_LIKE="ubuntu debian";VERSION_ID="21.3";'
        "VERSION_CODENAME=virginia",
    },
    "RHEL 9": {
        "os-release": 'NAME="Red Hat Enterprise Linux";VERSION="9.4 (Plow)";ID="rhel";'
        'ID_LIKE="fedora";VERSION_ID="9.4";PRETTY_NAME="Red Hat Enterprise Linux 9.4 (Plow)"',
    },
    "CentOS 7": {
        "os-release": 'NAME="CentOS Linux";VERSION="7 (Core)";ID="centos";ID_LIKE="rhel fedora";'
        'VERSION_ID="7";PRETTY_NAME="CentOS Linux 7 (Core)"',
        "centos-release": "CentOS Linux release 7.9.2009 (Core)",
    },
    "CentOS Stream 9": {
        "os-release": 'NAME="CentOS Stream";VERSION="9";ID="centos";ID_LIKE="rhel fedora";'
        'VERSION_ID="9";PRETTY_NAME="CentOS Stream 9"',
    },
    "Rocky 9": {
        "os-release": 'NAME="Rocky Linux";VERSION="9.4 (Blue Onyx)";ID="rocky";VERSION_ID="9.4";'
        'ID_LIKE="rhel centos fedora";PRETTY_NAME="Rocky Linux 9.4 (Blue Onyx)"',
    },
    "AlmaLinux 9": {
        "os-release": 'NAME="AlmaLinux";VERSION="9.4 (Seafoam Ocelot)";ID="almalinux";'
        'ID_LIKE="rhel centos fedora";VERSION_ID="9.4";PRETTY_NAME="AlmaLinux 9.4 (Seafoam Ocelot)"',
    },
    "Oracle 8": {
        "os-release": 'NAME="Oracle Linux Server";VERSION="8.9";ID="ol";ID_LIKE="fedora";'
        'VERSION_ID="8.9";PRETTY_NAME="Oracle Linux Server 8.9"',
    },
    "Fedora 40": {
        "os-release": 'NAME="Fedora Linux";VERSION="40 (Server Edition)";ID=fedora;VERSION_ID=40;'
        'VERSION_CODENAME="";PRETTY_NAME="Fedora Linux 40 (Server Edition)"',
    },
    "Amazon 2023": {
        "os-release": 'NAME="Amazon Linux";VERSION="2023";ID="amzn";ID_LIKE="fedora";'
        'VERSION_ID="2023";PRETTY_NAME="Amazon Linux 2023.5.20240805";'
        'CPE_NAME="cpe:2.3:o:amazon:amazon_linux:2023"',
    },
    "SLES 15": {
        "os-release": 'NAME="SLES";VERSION="15-SP5";VERSION_ID="15.5";ID="sles";ID_LIKE="suse";'
        'PRETTY_NAME="SUSE Linux Enterprise Server 15 SP5";CPE_NAME="cpe:/o:suse:sles:15:sp5"',
    },
    "Leap 15": {
        "os-release": 'NAME="openSUSE Leap";VERSION="15.6";ID="opensuse-leap";VERSION_ID="15.6";'
        'ID_LIKE="suse opensuse";PRETTY_NAME="openSUSE Leap 15.6";'
        'CPE_NAME="cpe:/o:opensuse:leap:15.6"',
    },
    "Alpine 3": {
        "os-release": 'NAME="Alpine Linux";ID=alpine;VERSION_ID=3.20.2;'
        'PRETTY_NAME="Alpine Linux v3.20"',
    },
    "Debian 11": {
        "os-release": 'PRETTY_NAME="Debian GNU/Linux 11 (bullseye)";'
        'NAME="Debian GNU/Linux";VERSION_ID="11";VERSION="11 (bullseye)";'
        "VERSION_CODENAME=bullseye;ID=debian",
        "debian_version": "11.11",
    },
    "Debian 13": {
        "os-release": 'PRETTY_NAME="Debian GNU/Linux 13 (trixie)";'
        'NAME="Debian GNU/Linux";VERSION_ID="13";VERSION="13 (trixie)";'
        "VERSION_CODENAME=trixie;DEBIAN_VERSION_FULL=13.1;ID=debian",
        "debian_version": "13.1",
    },
    "Debian unstable": {
        "os-release": 'PRETTY_NAME="Debian GNU/Linux forky/sid";'
        'NAME="Debian GNU/Linux";VERSION_CODENAME=forky;ID=debian',
        "debian_version": "forky/sid",
    },
    "Ubuntu 22.04 without lsb-release": {
        "os-release": 'PRETTY_NAME="Ubuntu 22.04.5 LTS";NAME="Ubuntu";'
        'VERSION_ID="22.04";VERSION="22.04.5 LTS (Jammy Jellyfish)";'
        "VERSION_CODENAME=jammy;ID=ubuntu;ID_LIKE=debian;UBUNTU_CODENAME=jammy",
        "debian_version": "bookworm/sid",
    },
    "RHEL 7": {
        "os-release": 'NAME="Red Hat Enterprise Linux Server";VERSION="7.9 (Maipo)";'
        'ID="rhel";ID_LIKE="fedora";VERSION_ID="7.9";'
        'PRETTY_NAME="Red Hat Enterprise Linux Server 7.9 (Maipo)"',
        "redhat-release": "Red Hat Enterprise Linux Server release 7.9 (Maipo)",
    },
    "RHEL 8": {
        "os-release": 'NAME="Red Hat Enterprise Linux";VERSION="8.10 (Ootpa)";'
        'ID="rhel";ID_LIKE="fedora";VERSION_ID="8.10";'
        'PRETTY_NAME="Red Hat Enterprise Linux 8.10 (Ootpa)";'
        'CPE_NAME="cpe:/o:redhat:enterprise_linux:8::baseos"',
        "redhat-release": "Red Hat Enterprise Linux release 8.10 (Ootpa)",
    },
    "CentOS Stream 10": {
        "os-release": 'NAME="CentOS Stream";VERSION="10 (Coughlan)";ID="centos";'
        'ID_LIKE="rhel fedora";VERSION_ID="10";'
        'PRETTY_NAME="CentOS Stream 10 (Coughlan)";CPE_NAME="cpe:/o:centos:centos:10"',
        "centos-release": "CentOS Stream release 10 (Coughlan)",
    },
    "Rocky 8": {
        "os-release": 'NAME="Rocky Linux";VERSION="8.10 (Green Obsidian)";ID="rocky";'
        'ID_LIKE="rhel centos fedora";VERSION_ID="8.10";'
        'PRETTY_NAME="Rocky Linux 8.10 (Green Obsidian)";'
        'CPE_NAME="cpe:/o:rocky:rocky:8:GA"',
        "centos-release": "Rocky Linux release 8.10 (Green Obsidian)",
    },
    "AlmaLinux Kitten 10": {
        "os-release": 'NAME="AlmaLinux Kitten";VERSION="10 (Lion Cub)";'
        'ID="almalinux";ID_LIKE="rhel centos fedora";VERSION_ID="10";'
        'PRETTY_NAME="AlmaLinux Kitten 10 (Lion Cub)"',
    },
    "Oracle 9": {
        "os-release": 'NAME="Oracle Linux Server";VERSION="9.4";ID="ol";'
        'ID_LIKE="fedora";VERSION_ID="9.4";PRETTY_NAME="Oracle Linux Server 9.4";'
        'CPE_NAME="cpe:/o:oracle:linux:9:4:server"',
        "oracle-release": "Oracle Linux Server release 9.4",
        "redhat-release": "Red Hat Enterprise Linux release 9.4 (Plow)",
    },
    "Fedora 42": {
        "os-release": 'NAME="Fedora Linux";VERSION="42 (Container Image)";ID=fedora;'
        'VERSION_ID=42;VERSION_CODENAME="";'
        'PRETTY_NAME="Fedora Linux 42 (Container Image)";'
        'CPE_NAME="cpe:/o:fedoraproject:fedora:42"',
        "fedora-release": "Fedora release 42 (Adams)",
    },
    "Amazon 2": {
        "os-release": 'NAME="Amazon Linux";VERSION="2";ID="amzn";'
        'ID_LIKE="centos rhel fedora";VERSION_ID="2";PRETTY_NAME="Amazon Linux 2";'
        'CPE_NAME="cpe:2.3:o:amazon:amazon_linux:2"',
        "system-release": "Amazon Linux release 2 (Karoo)",
    },
    "SLES 12": {
        "os-release": 'NAME="SLES";VERSION="12-SP5";VERSION_ID="12.5";'
        'PRETTY_NAME="SUSE Linux Enterprise Server 12 SP5";ID="sles";'
        'CPE_NAME="cpe:/o:suse:sles:12:sp5"',
    },
    "SLES 16": {
        "os-release": 'NAME="SLES";PRETTY_NAME="SUSE Linux Enterprise Server 16.0";'
        'VERSION="16.0";VERSION_ID="16.0";ID="sles";ID_LIKE="suse opensuse";'
        'CPE_NAME="cpe:/o:suse:sles:16:16.0";'
        'SUSE_SUPPORT_PRODUCT="SUSE Linux Enterprise Server";'
        'SUSE_SUPPORT_PRODUCT_VERSION="16.0";'
        'SUSE_PRETTY_NAME="SUSE Linux Enterprise Server 16.0"',
    },
    "Tumbleweed": {
        "os-release": 'NAME="openSUSE Tumbleweed";ID="opensuse-tumbleweed";'
        'ID_LIKE="opensuse suse";VERSION_ID="20250412";'
        'PRETTY_NAME="openSUSE Tumbleweed";'
        'CPE_NAME="cpe:2.3:o:opensuse:tumbleweed:20250412:*:*:*:*:*:*:*"',
    },
    "Alpine edge": {
        "os-release": 'NAME="Alpine Linux";ID=alpine;VERSION_ID=3.22.0_alpha20250108;'
        'PRETTY_NAME="Alpine Linux edge"',
        "alpine-release": "3.22.0_alpha20250108",
    },
    "Arch": {
        "os-release": 'NAME="Arch Linux";PRETTY_NAME="Arch Linux";ID=arch;BUILD_ID=rolling',
    },
}


def local_minion(root: Path) -> Any:
    """A minion that runs jobs through Salt's own job code, and is connected to nothing."""
    config = {"id": "web1", "root_dir": str(root), "file_client": "local", **OPTIONS}
    (root / "minion").write_text(json.dumps(config))
    opts = salt.config.minion_config(str(root / "minion"))
    opts.update(local=True, multiprocessing=False)
    loaded = salt.minion.SMinion(opts)
    minion = salt.minion.Minion.__new__(salt.minion.Minion)
    vars(minion).update(vars(loaded))
    minion.proc_dir = tempfile.mkdtemp(dir=root)
    minion.connected = True
    minion.function_errors = {}
    minion.gen_modules = lambda: None
    return minion


def record_call(minion: Any, line: str) -> dict[str, Any]:
    words = shlex.split(line)
    until = None
    if "--until" in words:
        words, until = words[:-2], words[-1].replace(r"\n", "\n")
    job = {
        "fun": words[0],
        "arg": salt.utils.args.parse_input(words[1:]),
        "jid": "20260101000000000000",
        "ret": "",
    }
    with patch.object(minion, "_return_pub") as publish:
        salt.minion.Minion._thread_return(minion, minion.opts, job)
    sent = publish.call_args.args[0]
    case = {"words": words, "retcode": sent["retcode"]}
    if until:
        return {**case, "starts": sent["return"].split(until)[0]}
    if isinstance(sent["return"], dict) and sent["return"].pop("pid", None):
        sent["return"] = dict(sorted(sent["return"].items()))
    # As Python writes it, since JSON has no integer keys.
    return {**case, "return": repr(lists(sent["return"]))}


def lists(value: Any) -> Any:
    """The value as it is after the wire, where tuples become lists."""
    if isinstance(value, dict):
        return {key: lists(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [lists(item) for item in value]
    return value


def record_distribution(texts: dict[str, str], root: Path) -> dict[str, Any]:
    files = {
        f"etc/{name}": text.replace(";", "\n") + "\n" for name, text in texts.items()
    }
    (root / "etc").mkdir()
    for name, text in files.items():
        (root / name).write_text(text)
    core = salt.grains.core
    found = distro.LinuxDistribution(root_dir=str(root))
    names = (found.id(), found.version(best=True), found.codename())
    release = dict(word.split("=", 1) for word in shlex.split(files["etc/os-release"]))
    with (
        patch.object(core, "_freedesktop_os_release", lambda: release),
        patch.object(core, "_linux_distribution", lambda: names),
        patch("salt.utils.files.fopen", lambda path: (root / path[1:]).open()),
    ):
        grains = core._linux_distribution_data()
    if grains["osrelease"]:
        grains |= core._osrelease_data(
            grains["os"], grains["osfullname"], grains["osrelease"]
        )
    return {"files": files, "grains": grains}


def main() -> None:
    logging.disable()
    with tempfile.TemporaryDirectory() as folder:
        minion = local_minion(Path(folder))
        calls = [record_call(minion, line) for line in CALLS.strip().splitlines()]
        distributions = {
            name: record_distribution(texts, Path(tempfile.mkdtemp(dir=folder)))
            for name, texts in DISTRIBUTIONS.items()
        }
    lines = ",\n".join(json.dumps(call) for call in calls)
    (OUTPUT / "calls.json").write_text(
        f'{{"options": {json.dumps(OPTIONS)}, "calls": [\n{lines}\n]}}\n'
    )
    lines = ",\n".join(
        f"{json.dumps(name)}: {json.dumps(case)}"
        for name, case in distributions.items()
    )
    (OUTPUT / "distributions.json").write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    main()
