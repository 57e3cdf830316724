//! `check --states`.

use crate::fleet::Fleet;

const TREE: &str = r#"{% from 'web/map.jinja' import port %}
{% do salt['cmd.run']('touch ' ~ opts.root_dir ~ '/changed') %}
{{ opts.root_dir }}/conf:
  file.managed:
    - source: salt://web/conf
    - template: jinja
    - mdoe: 644
    - selinux: {seuser: web}
    - context:
        other.name:
          - key: value
{%- if grains.kernel == 'Windows' %}
iis:
  win_iis:
  - name: site
  - deployed
{%- endif %}
{% for module in ['docker_image'] -%}
image:
  {{ module }}.present: []
{% endfor %}
web:
  service.{% if port %}running{% else %}dead{% endif %}:
    - unless:
      - fun: zfs.exists
script:
  cmd.run:
    - name: |
        made.up:
          - text
restart:
  module.run:
    - name: swarm.join
typo: pkg.instaled
"#;

#[test]
fn what_a_tree_lacks_is_listed_with_its_place_and_nothing_is_changed() {
    let fleet = Fleet::new();
    let top = fleet.relay("top");
    top.write("srv/salt/web/init.sls", TREE);
    top.write(
        "srv/salt/web/map.jinja",
        "{% set port = 80 %}\n{% if false %}{{ salt.nacl.dec('x') | rot13 }}{% endif %}",
    );
    top.write("srv/salt/web/conf", "\n\n{{ salt['grains.get']('id', fallback=1) }}");
    top.write("srv/salt/old.sls", "#!mako|yaml\n");
    top.write("srv/pillar/keys.sls", "key: {{ salt['vault.read_secret']('x') }}\n");

    let ran = top.brine("check --states").exits(1);
    let expected = "\
error: Brine lacks the argument `fallback` of `grains.get`
  at salt://web/conf:3
error: Brine lacks the argument `selinux` of `file.managed`
  at salt://web/init.sls:8
error: Brine lacks the filter `rot13`
  at salt://web/map.jinja:2
error: Brine lacks the function `nacl.dec`
  at salt://web/map.jinja:2
error: Brine lacks the function `swarm.join`
  at salt://web/init.sls:33
error: Brine lacks the function `vault.read_secret`
  at pillar://keys.sls:1
error: Brine lacks the function `zfs.exists`
  at salt://web/init.sls:17 (as rendered), state `web`
error: Brine lacks the renderer `mako`
  at salt://old.sls:1
error: Brine lacks the state `docker_image.present`
  at salt://web/init.sls:12 (as rendered), state `image`
error: Brine lacks the state `pkg.instaled`
  at salt://web/init.sls:34
hint: did you mean `pkg.installed`?
error: Brine lacks the state `win_iis.deployed`
  at salt://web/init.sls:14
warning: `file.managed` has no argument `mdoe`
  at salt://web/init.sls:7
hint: did you mean `mode`?
Checked 5 files: 11 errors, 1 warning.
";
    assert_eq!(ran.stdout, expected);
    assert!(!top.path("changed").exists() && !top.path("conf").exists());
}

#[test]
fn a_tree_passes_unless_it_is_broken_or_missing() {
    let fleet = Fleet::new();
    let host = fleet.minion("alone", "absent");
    let check = || host.brine(&format!("check --states {}", host.path("tree").display()));
    check().exits(1).says("no SLS file");
    host.write("tree/a.sls", "a:\n  test.nop:\n    - require: [b]\n");
    host.write("tree/b.sls", "b: test.nop\n{{ pillar.of_another_host }}");
    check().succeeds().prints("warning: for this host").prints("Checked 2 files: 0 errors, 1 warning.");
    host.write("tree/top.sls", "base:\n  '*': [a]\n");
    check().exits(1).prints("salt://a.sls");
    host.write("tree/top.sls", "");
    host.write("tree/b.sls", "b: test.nop\n{% if %}");
    check().exits(1).prints("at salt://b.sls:2");
}

#[test]
fn names_that_are_computed_or_bound_are_listed() {
    let fleet = Fleet::new();
    let top = fleet.relay("top");
    top.write("srv/salt/computed.sls", "\n{{ salt['zfs.' ~ 'list']() }}");
    top.write("srv/salt/attribute.sls", "{{ salt.nacl.dec() }}");
    top.write("srv/salt/filtered.sls", "{{ ['a'] | map('rot' ~ 13) | list }}");
    top.write("srv/salt/desktop.sls", "{% if false %}\na:\n  flatpak.installed: []\n{% endif %}");
    top.write(
        "srv/salt/bound.sls",
        "{% if salt['lvm.version'] is defined %}
         {% set read = salt['vault.read_secret'] %}
         {% set get = salt.grains.get %}
         {{ get('id', fallback=1) | select('odder') }}
         {% endif %}",
    );
    top.write("srv/pillar/top.sls", "base: {'*': [keys]}");
    top.write("srv/pillar/keys.sls", "key: {{ salt['sdb.' ~ 'fetch']() }}");
    let expected = "\
error: Brine lacks the argument `fallback` of `grains.get`
  at salt://bound.sls:4
error: Brine lacks the filter `rot13`
  at salt://filtered.sls:1
error: Brine lacks the function `nacl.dec`
  at salt://attribute.sls:1
error: Brine lacks the function `sdb.fetch`
  at pillar://keys.sls:1
error: Brine lacks the function `vault.read_secret`
  at salt://bound.sls:2
error: Brine lacks the function `zfs.list`
  at salt://computed.sls:2
error: Brine lacks the state `flatpak.installed`
  at salt://desktop.sls:3
error: Brine lacks the test `odder`
  at salt://bound.sls:4
Checked 7 files: 8 errors, 0 warnings.
";
    assert_eq!(top.brine("check --states").exits(1).stdout, expected);
}

#[test]
fn a_sound_formula_raises_no_error_and_fills_no_cache() {
    let fleet = Fleet::new();
    let top = fleet.relay("top");
    top.write("srv/salt/test/pillar/top.sls", "base:\n  '*':\n    - db\n");
    top.write("srv/salt/test/pillar/db.sls", "port: 1\ndb:\n  database:\n    - shop\n");
    top.write(
        "srv/salt/db.sls",
        "shop:\n  postgres_database.present:\n    - template: template0\n\
         /etc/db:\n  file.recurse:\n    - source: salt://db\n    - template: jinja\n    - makedirs: true\n",
    );
    top.write("srv/salt/map.jinja", "{% set module = salt['cmd.run']('echo test') %}");
    for sls in ["one", "two"] {
        let text = "{% from 'map.jinja' import module %}\n{{ sls }}: {{ module }}";
        top.write(&format!("srv/salt/{sls}.sls"), text);
    }
    top.write("srv/salt/cached.sls", "a:\n  test.nop: []\n{{ {}[salt['cp.cache_file']('salt://db.sls')] }}");
    let ran = top.brine("check --states").succeeds().prints("0 errors, 3 warnings");
    let copy = ran.stdout.split('\'').find(|it| it.ends_with("/db.sls")).unwrap();
    assert!(!std::path::Path::new(copy).exists(), "{copy}");
}

#[test]
fn reactions_are_not_taken_for_states() {
    let fleet = Fleet::new();
    let top = fleet.relay("top");
    top.write("srv/salt/web.sls", "web: test.nop\n");
    for name in ["one", "two"] {
        top.write(&format!("srv/salt/reactor/{name}.sls"), "note:\n  runner.inventory.record: []\n");
    }
    top.brine("check --states").exits(1).prints("runner.inventory.record");
    let files = serde_json::json!(["salt://reactor/one.sls", top.path("srv/salt/reactor/two.sls")]);
    top.set("reactor", serde_json::json!([{"app/*": files}])).brine("check --states").succeeds();
}
