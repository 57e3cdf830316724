# What tests/record/pillar.py asks of stock Salt. The answers are in pillar.jsonl.
# A file's path starts with its environment. ROOT stands for the test's folder, and the minion is web1.

grains: {os: Debian, os_family: Debian, roles: [web, cache], ipv4: [10.1.2.3], app: {from: grains, g: 1}}

# Each is compiled as a master does it. Unless it has a base/top.sls, every minion gets `a`, or `top` if that is given.
trees:
  plain: {files: {base/a.sls: "k: {n: 0644, t: yes, s: é}"}}
  no top file: {files: {base/top.sls: "", base/a.sls: "k: 1"}}
  init: {files: {base/a/init.sls: "k: init"}}
  file before init: {files: {base/a/init.sls: "k: init", base/a.sls: "k: file"}}
  dots and slashes: {top: [x.y, x/z], files: {base/x/y.sls: "y: 1", base/x/z.sls: "z: 1"}}
  glob of names: {top: ["u.*"], files: {base/u/b.sls: "k: b", base/u/a.sls: "{k: a, a: 1}", base/v.sls: "v: 1"}}
  glob of nothing: {top: ["u.*"], files: {}}
  missing: {top: [a, gone], files: {base/a.sls: "k: 1"}}
  ignore missing: {top: [a, gone, {ignore_missing: true}], files: {base/a.sls: "k: 1"}}
  empty file: {top: [a, b], files: {base/a.sls: "# nothing", base/b.sls: "k: 1"}}
  not a dict: {files: {base/a.sls: "[1]"}}
  bad yaml: {top: [a, b], files: {base/a.sls: "k: [", base/b.sls: "b: 1"}}
  repeated key: {files: {base/a.sls: "k: 1\nk: 2"}}
  undefined: {files: {base/a.sls: "k: {{ nothing }}"}}
  unsafe errors: {options: {pillar_safe_render_error: false}, files: {base/a.sls: "k: {{ nothing }}"}}
  bad top: {files: {base/top.sls: "base: ["}}
  target without names: {files: {base/top.sls: "base: {'*': }"}}
  json: {files: {base/a.sls: "#!json\n{\"k\": [1.5, null]}"}}
  no jinja: {files: {base/a.sls: "#!yaml\nk: '{{ x }}'"}}
  default renderer: {options: {renderer: yaml}, files: {base/a.sls: "k: '{{ x }}'"}}
  other top name: {options: {state_top: first.sls}, files: {base/first.sls: "base: {'*': [b]}", base/b.sls: "b: 1"}}
  context:
    top: [x.y]
    files: {base/x/y.sls: "k: {{ grains.os }} {{ opts.id }} {{ saltenv }} {{ sls }} {{ tpldir }} {{ salt['grains.get']('roles:0') }}"}
  imports:
    files:
      base/a.sls: "{% import_yaml 'd.yaml' as d %}{% from 'm.jinja' import n %}k: {{ d.n + n }}"
      base/d.yaml: "n: 1"
      base/m.jinja: "{% set n = 2 %}"
  earlier files are unseen: {top: [a, b], files: {base/a.sls: "a: 1", base/b.sls: "b: {{ salt['pillar.get']('a', 'unseen') }}"}}
  templated top: {files: {base/top.sls: "base: {'*': [{{ grains.os | lower }}]}", base/debian.sls: "k: 1"}}
  matchers:
    options: {nodegroups: {webs: "L@web1,web2", dbs: "db*"}}
    files:
      base/top.sls: |
        base:
          'web*': [a]
          'db*': [wrong]
          'web\d': [match: pcre, b]
          'eb1': [match: pcre, wrong]
          'web1,web9': [match: list, c]
          'os:deb*': [match: grain, d]
          'roles:(db|cache)': [match: grain_pcre, e]
          '10.1.0.0/16': [match: ipcidr, f]
          '10.2.0.0/16': [match: ipcidr, wrong]
          webs: [match: nodegroup, g]
          dbs: [match: nodegroup, wrong]
          'G@os:Debian and not N@dbs': [h]
          'a:1': [match: pillar, wrong]
          'G@os:Debian': [match: glob, wrong]
          'web* and': [wrong]
          os: [match: grain, wrong]
          nobody: [match: nodegroup, wrong]
      base/a.sls: "a: 1"
      base/b.sls: "b: 1"
      base/c.sls: "c: 1"
      base/d.sls: "d: 1"
      base/e.sls: "e: 1"
      base/f.sls: "f: 1"
      base/g.sls: "g: 1"
      base/h.sls: "h: 1"
  order of targets:
    files: {base/top.sls: "base: {'*': [a, order: 2], 'web*': [b, order: '1'], web1: [c]}", base/a.sls: "a: 1", base/b.sls: "b: 1", base/c.sls: "c: 1"}
  named twice: {files: {base/top.sls: "base: {'*': [a, b], web1: [a]}", base/a.sls: "k: a", base/b.sls: "k: b"}}
  included top:
    files: {base/top.sls: "{include: [more, gone], base: {'*': [a], web1: [b]}}", base/more.sls: "base: {'*': [c]}", base/b.sls: "b: 1", base/c.sls: "c: 1"}
  recurse: &layers
    top: [a, b]
    files: {base/a.sls: "{d: {x: 1, l: [1, 2]}, l: [1], s: {a: 1}, a: 1}", base/b.sls: "{d: {y: 2, l: [2, 3, 3]}, l: [4], s: text, b: 1}"}
  merge lists: {<<: *layers, options: {pillar_merge_lists: true}}
  overwrite: {<<: *layers, options: {pillar_source_merging_strategy: overwrite, pillar_merge_lists: true}}
  aggregate: {<<: *layers, options: {pillar_source_merging_strategy: aggregate}}
  unknown strategy: {<<: *layers, options: {pillar_source_merging_strategy: other, pillar_merge_lists: true}}
  overrides: {<<: *layers, overrides: {z: 0, d: {x: 9, l: [9]}}}
  overrides with lists: {<<: *layers, overrides: {d: {l: [9]}}, options: {pillar_merge_lists: true}}
  environments: &environments
    files: {base/a.sls: "{k: base, b: 1}", prod/top.sls: "prod: {'*': [a]}", prod/a.sls: "{k: prod, p: 1}"}
  pillarenv: {<<: *environments, pillarenv: prod}
  configured pillarenv: {<<: *environments, options: {pillarenv: base}}
  unknown pillarenv: {<<: *environments, pillarenv: qa}
  saltenv alone: {<<: *environments, saltenv: prod}
  pillarenv from saltenv: {<<: *environments, saltenv: prod, options: {pillarenv_from_saltenv: true}}
  no merging: {<<: *environments, saltenv: prod, options: {pillar_source_merging_strategy: none}}
  env order: {<<: *environments, options: {env_order: [prod, base]}}
  one top for two: &shared
    files: {base/top.sls: "{prod: {'*': [a]}, base: {'*': [a]}}", base/a.sls: "k: base", prod/a.sls: "{k: prod, p: 1}"}
  pillarenv needs its own top: {<<: *shared, pillarenv: prod}
  unknown environment: {files: {base/top.sls: "{qa: {'*': [a]}, dev: {nobody: [a]}}"}}
  any environment:
    pillarenv: qa
    options: {pillar_roots: {__env__: [ROOT/pillar/__env__]}}
    files: {qa/top.sls: "{{ saltenv }}: {'*': [a]}", qa/a.sls: "k: {{ saltenv }}"}
  include: &include
    files: {base/a.sls: "{include: [b], k: a, a: 1}", base/b.sls: "{include: [c], k: b, j: b}", base/c.sls: "{j: c, c: 1}"}
  includes override: {<<: *include, options: {pillar_includes_override_sls: true}}
  include cycle: {files: {base/a.sls: "{include: [b], a: 1}", base/b.sls: "{include: [a], b: 1}"}}
  include missing: {files: {base/a.sls: "{include: [gone], a: 1}"}}
  include not a list: {files: {base/a.sls: "{include: b, a: 1}"}}
  include broken: {files: {base/a.sls: "{include: [b], a: 1}", base/b.sls: "{{ nothing }}"}}
  include glob: {files: {base/a.sls: "include: ['u.*']", base/u/x.sls: "x: 1", base/u/y/init.sls: "y: 1"}}
  include relative: {files: {base/a/init.sls: "include: [.b]", base/a/b.sls: "{include: [.c], b: 1}", base/a/c.sls: "c: 1", base/c.sls: "root: 1"}}
  include under a key:
    files:
      base/a.sls: "include: [b: {key: 'x:y', defaults: {who: ada}}, c, b: {key: again, defaults: {who: bob}}]"
      base/b.sls: "name: {{ who }}"
      base/c.sls: "c: {{ who }}"
  nothing to decrypt: {options: {decrypt_pillar: ["k:s", gone]}, files: {base/a.sls: "#!yaml\nk: {s: [\"#!jinja\\n{{ 1 }}\", 2]}"}}
  unknown decrypter: {options: {decrypt_pillar: [k: rot13]}, files: {base/a.sls: "k: text"}}

# One minion runs these calls in order; the last two spoil a masterless Salt minion's pillar.
# A line that ends in `--until TEXT` is compared up to TEXT.
minion:
  options: {app: {from: opts, o: 1}, flat.key: 1, nodegroups: {webs: "web*"}}
  pillar:
    base/top.sls: "base: {'*': [a]}"
    base/a.sls: "{role: web, db: {port: 5432, hosts: [a, b], tls: false, none: }, app: {from: pillar, p: 1}, flat.other: 2, master: {m: 3}}"
    prod/top.sls: "prod: {'*': [a]}"
    prod/a.sls: "{role: db, db: {port: 5432, hosts: [a, b], tls: false, none: }, app: {from: prod, p: 2}, flat.other: 2, master: {m: 3}}"
  files:
    base/motd: "hello\n"
    base/motd.j2: "{{ greeting }} {{ grains.os }} {{ pillar.role }}\n"
    base/app/init.sls: "k: {{ pillar.role }}"
    base/app/defaults.yaml: "worker: {count: 4}"
    base/app/conf/site.sls: "k: {{ name }}"
    base/app/conf/old.bak: "old"
    base/apple/defaults.json: '{"n": 1}'
    prod/motd: "prod\r\n"
  folders: [base/app/empty]
  links: {base/link: motd}
  calls: |
    pillar.items
    pillar.items unmask=True pillarenv=base
    pillar.items role nothing
    pillar.get db
    pillar.get db:hosts:1 unmask=True
    pillar.get db/port delimiter=/ unmask=True
    pillar.get nothing
    pillar.get nothing null
    pillar.get db:none 1 unmask=True
    pillar.get db:hosts pillarenv=base
    pillar.get db '{user: app, hosts: [c]}' merge=True unmask=True
    pillar.get db '{hosts: [c, a]}' merge=True merge_nested_lists=True unmask=True
    pillar.get db:hosts '[b, c]' merge=True unmask=True
    pillar.get role '{a: 1}' merge=True unmask=True
    pillar.fetch role unmask=True
    pillar.item role db:port nothing default=0 unmask=True
    pillar.raw db
    pillar.raw nothing
    pillar.ls
    pillar.keys db
    pillar.keys role --until Traceback
    pillar.obfuscate unmask=True
    pillar.filter_by '{"d*": {a: 1}, all: {b: 2}}' role base=all
    pillar.file_exists a.sls
    pillar.file_exists a.sls qa
    config.get app
    config.get app:g
    config.get app:p
    config.get m
    config.get id
    config.get nothing 7
    config.get app/from delimiter=/ omit_opts=True
    config.get app:from omit_opts=True omit_grains=True
    config.get app merge=recurse
    config.get app merge=overwrite
    config.option flat.other
    config.option app:o
    config.option 'flat.*' wildcard=True
    config.option 'nothing*' wildcard=True
    config.option app 5 omit_all=True
    config.get hosts.file
    config.option test.foo
    config.get transport
    config.get pki_dir
    config.get extension_modules omit_opts=True
    config.get file_buffer_size
    config.get fileserver_backend:0
    config.get __role
    config.merge app omit_pillar=True
    config.merge app omit_opts=True
    config.merge m
    config.merge env_order
    config.merge nothing 7
    config.dot_vals flat
    config.backup_mode
    config.backup_mode minion
    config.manage_mode 644
    config.manage_mode '"0o2755"'
    config.manage_mode null
    config.valid_fileproto HTTPS://example.org/a
    config.valid_fileproto /etc/motd
    config.valid_fileproto gopher://example.org/a
    match.ifelse 'db*' 1 'G@os:Debian' 2 3
    match.ifelse False 1 'db*' 2 3
    match.ifelse True '{a: 1}' '{}' 'merge={b: 2}'
    match.ifelse 'w.b' 1 2 tgt_type=pcre
    match.ifelse 'db*' 1 2 minion_id=db1
    defaults.get app:worker:count
    defaults.get app:worker:nothing 1
    defaults.get apple
    defaults.get nothing
    defaults.merge '{a: {b: [1]}}' '{a: {b: [2], c: 3}}' merge_lists=True
    defaults.merge null '{a: 1}' in_place=False
    defaults.merge '{a: 1}' null
    defaults.merge null '{a: 1}' --until :
    defaults.update '{x: {l: [2]}, y: null}' '{l: [1], p: 80}'
    defaults.deepcopy '[{a: 1}]'
    slsutil.update '{a: {b: 1}}' '{a: {c: 2}}'
    slsutil.update '{a: {b: 1}}' '{a: {c: 2}}' False
    slsutil.merge '{a: 1, b: 2}' '{a: 3, c: 4}' list
    slsutil.merge '{a: {b: 1}}' '{a: {c: 2}}' overwrite
    slsutil.merge_all '[{a: [1]}, {b: 2}, {a: [3]}]' merge_lists=True
    slsutil.renderer salt://app/init.sls
    slsutil.renderer salt://app/conf/site.sls name=ada
    slsutil.renderer 'string=a {{ 1 + 1 }}' default_renderer=jinja
    slsutil.renderer
    slsutil.renderer 'string=k {{ salt["pillar.get"]("db:port") }} {{ salt["pillar.items"]().db.hosts }}' default_renderer=jinja
    slsutil.renderer 'string=k {% set a = {"d": {"x": 1} } %}{% do salt["defaults.merge"](a, {"d": {"y": 2} }) %}{{ a }}' default_renderer=jinja
    slsutil.renderer 'string=k {% set a = {"d": {"x": 1} } %}{% do salt["slsutil.update"](a, {"d": {"y": 2} }) %}{{ a }}' default_renderer=jinja
    slsutil.renderer 'string=k {% set a = {"d": {"x": 1} } %}{% do salt["defaults.update"](a, {"y": 2}) %}{{ a }}' default_renderer=jinja
    slsutil.serialize yaml '{b: [1, "yes"], a: {c: {d: null}}}'
    slsutil.serialize yaml '{b: [1, {c: []}], a: é}' default_flow_style=False allow_unicode=True
    slsutil.serialize yaml text
    slsutil.serialize json '{b: [1, é], a: null}'
    slsutil.serialize json '{b: [1], a: null}' indent=2 sort_keys=True
    slsutil.serialize nothing 1
    slsutil.deserialize json "'[1, true]'"
    slsutil.deserialize yaml "'a: [yes]'"
    slsutil.boolstr 0
    slsutil.boolstr 1 true=enabled
    slsutil.banner
    slsutil.banner 27 '" *"' '"*="' '/*' '" */"' 'An even-handed title' 'Some well-known words and averyveryveryverylongwordindeed at last' True
    slsutil.file_exists app/init.sls
    slsutil.file_exists app
    slsutil.dir_exists app/conf
    slsutil.path_exists app prod
    slsutil.findup app/conf '[nothing, defaults.yaml]'
    slsutil.findup app/conf motd
    slsutil.findup app nothing
    slsutil.findup nothing motd
    match.glob 'web*'
    match.glob 'web*' db1
    match.pcre 'w.b\d$'
    match.list web1,web2
    match.list '[web2, web3]'
    match.grain roles:cache
    match.grain_pcre 'os|(suse|deb)' delimiter='"|"'
    match.pillar db:hosts:b
    match.pillar role:web
    match.pillar_pcre 'db:port:\d+'
    match.ipcidr 10.0.0.0/8
    match.compound 'I@role:db and J@db:port:54 and N@webs and not S@10.9.0.0/16'
    match.compound 'web* or or'
    match.filter_by '{"db*": {a: 1}, "G@os:Debian": {a: 2}}' 'merge={b: 3}'
    match.filter_by '{"db*": 1, default: 2}'
    match.search_by '{a: ["web*", web1], b: [db1]}'
    match.search_by '{b: [db1]}' glob
    log.warning text
    cmd.run 'echo {{ grains.os }} {{ pillar.db.port }}; pwd' template=jinja 'cwd=/{{ "usr" }}'
    cmd.run 'echo {{ grains.os }}'
    cmd.run 'echo a' template=nothing
    cp.list_master
    cp.list_master prod
    cp.list_master prefix=/app/
    cp.list_master qa
    cp.list_master_dirs
    cp.list_master_symlinks
    cp.list_states
    cp.hash_file salt://motd
    cp.hash_file salt://motd?saltenv=prod
    cp.hash_file salt://nothing
    slsutil.renderer 'string=k {{ salt["cp.hash_file"]("ROOT/files/base/motd") | dictsort }}' default_renderer=jinja
    cp.stat_file salt://motd
    cp.stat_file salt://motd octal=False
    cp.stat_file salt://nothing
    cp.is_cached salt://motd
    cp.cache_file salt://motd
    cp.is_cached salt://motd
    cp.cache_file salt://nothing
    cp.cache_file salt://../pillar/base/a.sls
    cp.cache_file /etc/passwd
    cp.cache_file relative
    cp.cache_files salt://link,salt://nothing
    cp.cache_dir salt://app 'exclude_pat=*.bak' include_empty=True
    cp.cache_dir salt://app 'include_pat=E@\.sls$'
    cp.cache_master prod
    cp.get_file_str salt://motd prod
    cp.get_file_str salt://nothing
    cp.get_file_str file://ROOT/files/base/motd
    cp.get_file salt://nothing ROOT/out/a
    cp.get_file salt://motd ROOT/out/a
    cp.get_file salt://motd ROOT/out/a makedirs=True
    cp.get_file salt://motd?saltenv=prod ROOT/out
    cp.get_file salt://motd 'ROOT/out/{{ grains.os }}' template=jinja
    cp.get_dir salt://app/conf ROOT/out
    cp.get_dir salt://app/ ROOT/out/whole
    cp.get_url salt://motd ROOT/out/url
    cp.get_url salt://motd null
    cp.get_url salt://nothing ROOT/out/nothing
    cp.get_url file://ROOT/files/base/motd ROOT/out/nothing
    cp.get_template salt://motd.j2 ROOT/out/rendered greeting=Hi
    cp.get_template salt://nothing ROOT/out/nothing
    cp.recv '{/any/first: one, second: two}' ROOT/out
    cp.recv '{third: three}' ROOT/out/renamed
    cp.recv_chunked ROOT/out/new/chunked H4sIAAAAAAAAA0tMSgYAwkEkNQMAAAA= False True 416
    cp.recv_chunked ROOT/out/new/chunked ZGVm True False 511
    cp.recv_chunked ROOT/out/folder/inner null
    cmd.run 'find . | sort; stat -c %a new/chunked rendered; grep -r "" . | sort' cwd=ROOT/out
    pillar.items 'pillar={role: {a: 1}}' pillarenv=base unmask=True
    pillar.data pillarenv=prod unmask=True
