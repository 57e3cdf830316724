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
