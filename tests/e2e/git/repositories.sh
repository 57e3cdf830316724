#!/bin/sh
# Makes, in the given folder, the repositories and trees that cases.yaml names.
set -eu
cd "$1"
export GIT_CONFIG_GLOBAL=/dev/null GIT_AUTHOR_NAME=t GIT_AUTHOR_EMAIL=t@example.com GIT_AUTHOR_DATE='2020-01-01T00:00Z'
export GIT_COMMITTER_NAME=t GIT_COMMITTER_EMAIL=t@example.com GIT_COMMITTER_DATE='2020-01-01T00:00Z'

put() { mkdir -p "$(dirname "$1")" && printf '%b\n' "$2" >"$1"; }
commit() { git -c core.safecrlf=false add -A && git commit -qm "$1"; }
branch() { git checkout -qb "$1" master && put who "$2" && commit "$1"; }
start() { git init -qb master "$1" && cd "$1"; }

(
    start one
    put who one-master && put salt/who one-salt && put salt/deep/file deep && put run.sh '$Id$' && chmod +x run.sh
    put .gitattributes 'who export-ignore\nrun.sh ident eol=crlf'
    ln -s run.sh link && ln -s ../who salt/up
    commit first
    branch dev one-dev && git tag -am release v1.0
    branch feature/x one-feature && git tag light && git tag dev
)
(start two && put who two-master && put only two && commit first && branch qa two-qa)
put roots/who roots && put roots/own own

(
    start pillar
    put top.sls "{{ saltenv }}:\n  '*': [data]"
    put data.sls "{% from 'map.jinja' import who %}\nwho: {{ who }}\nid: {{ grains.id }}\nseen: {master: true}"
    put map.jinja "{% set who = 'master' %}"
    put sub/top.sls "base:\n  '*': [linked.inner, mounted.extra]" && put real/inner.sls 'inner: 1' && ln -s ../real sub/linked
    put both/top.sls "base:\n  '*': [data]\ndev:\n  '*': [data]" && put both/data.sls 'env: {{ saltenv }}'
    commit first
    git checkout -qb dev && put map.jinja "{% set who = 'dev' %}" && sed -i 's/{master/{dev/' data.sls && commit dev
)
(start extra && put extra.sls 'extra: 1' && commit first)
put pillar_roots/top.sls "base:\n  '*': [own]" && put pillar_roots/own.sls 'who: roots\nown: 1'

put tree/hosts/web1/files/a.txt host && put tree/hosts/web1/.hidden 'two\n' && put tree/hosts/other/secret no
put tree/hosts/web1/files/b.pem key && put tree/shared/file shared && ln -s ../../shared tree/hosts/web1/linked
put templates/hosts/web1/plain '{{ grains.id }}' && put templates/hosts/web1/data '#!jinja|yaml\nid: {{ grains.id }}'
