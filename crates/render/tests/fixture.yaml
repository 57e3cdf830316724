# What every case in cases.txt sees.
grains: {os: Debian, os_family: Debian, osmajorrelease: 12, roles: [web, db], saltversioninfo: [3008, 4]}
pillar:
  app: {port: 80, db: {user: app, host: db1}, hosts: [b, a]}
  users: [{name: zoe, uid: 2, group: Ops}, {name: Al, uid: 1, group: dev}, {name: bo, uid: 3, group: ops}]
  codes: {404: gone}
  os: from-pillar
files:
  lib/where.jinja: "{% set where = tpldir %}{% set file = tplfile %}"
  lib/state.jinja: "{% set seen = [] %}{% set _hidden = 1 %}{% macro hi(n) %}hi {{ n }}{{ x | default('') }}{% endmacro %}body\n"
  lib/again.jinja: "{% from 'lib/state.jinja' import seen %}{% do seen.append('again') %}"
  lib/data.yaml: "os: {{ grains.os }}\nb: [0644, yes]\na: {{ salt['pillar.get']('app:port') }}\n"
  lib/data.json: '{"b": [1, null], "a": 1.5}'
  lib/show.jinja: "[{{ x }}]{% set x = 'changed' %}\n"
  lib/base.jinja: "<{% block a %}A{% endblock %}|{% block b %}B{{ t | default('') }}{% endblock %}>"
  lib/middle.jinja: "{% extends 'lib/base.jinja' %}{% block a %}m{{ super() }}{% endblock %}"
  web/conf/near.jinja: "{% set near = tpldir ~ ' ' ~ tplfile %}"
  web/up.jinja: up
