"""What apply.py applies. Most pillar.example files hold placeholders, so a plan takes the pillar of the formula's tests."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Plan:
    formula: str
    sls: str
    pillar: str
    packages: str = ""
    overrides: dict[str, Any] = field(default_factory=dict)
    setup: str = ""
    # Why there are overrides or a setup.
    note: str = ""


TESTS = "test/salt/pillar"
HOST_KEY = {
    "enc": "ssh-ed25519",
    "key": "AAAAC3NzaC1lZDI1NTE5AAAAI" + "A" * 43,
    "fingerprint": "92:66:1c:bd:d8:b6:1a:43:de:5b:10:7a:5c:b8:eb:64:1f:09:1e:cc:b6:1e:6f:25:b8:73:05:a7:d1:8c:be:a9",
    "hash_known_hosts": False,
}

# There is none for apache, in which Salt 3008 finds a cycle, or for exim: Salt cannot enable exim4 without systemd.
PLANS = [
    Plan(
        "nginx",
        "dependency,nginx",
        "test/salt/default/pillar/nginx.sls",
        "nginx",
        overrides={
            "nginx": {
                "dh_param": {"mydhparam2.pem": {"keysize": 512}},
            }
        },
        setup="echo 'created_to_test_dependencies: {file.touch: [name: /srv/needed, creates: /srv/needed]}' >/srv/salt/dependency.sls",
        note="a short DH prime, whose search takes a random time, and the state that one site requires",
    ),
    Plan(
        "haproxy",
        "haproxy",
        f"{TESTS}/default.sls",
        "haproxy",
        setup="echo 127.0.0.2 web1.example.com web2.example.com web3.example.com apiserver1.example.com apiserver2.example.com server1 server2 >>/etc/hosts",
        note="the backends' names are in /etc/hosts",
    ),
    Plan(
        "users",
        "users",
        f"{TESTS}/default.sls",
        "libpam-google-authenticator",
        overrides={
            "users": {"buser": {"ssh_known_hosts": {"importanthost": HOST_KEY}}}
        },
        note="a host key in place of the word PUBLICKEY, which Salt adds again on each run and Brine refuses",
    ),
    Plan(
        "openssh",
        "openssh.config,openssh.banner,openssh.known_hosts",
        f"{TESTS}/default.sls",
        setup="mkdir /run/sshd",
        note="/run/sshd, which a boot would have made",
    ),
    Plan("sudoers", "sudoers,sudoers.included", f"{TESTS}/default.sls"),
    Plan("logrotate", "logrotate", "pillar.example", "logrotate"),
    Plan(
        "redis",
        "redis",
        "pillar.example",
        "redis-server",
        overrides={
            "redis": {
                "disable_transparent_huge_pages": False,
                "overcommit_memory": False,
                "lookup": {"overcommit_memory": False},
            }
        },
        note="no settings of the kernel, which the root shares with the host",
    ),
    Plan(
        "postgres",
        "postgres",
        f"{TESTS}/postgres.sls",
        setup="localedef -i en_US -f UTF-8 en_US.UTF-8",
        note="the locale of its databases; some of its states change on every run, in Salt too",
    ),
    Plan("vim", "vim", f"{TESTS}/vim.sls", "vim"),
    Plan("snmp", "snmp.conf", f"{TESTS}/default.sls", "snmpd snmp"),
    Plan("apt", "apt.preferences,apt.apt_conf", f"{TESTS}/preferences.sls"),
    Plan("hostsfile", "hostsfile", "pillar.example"),
]
