# Cases for states.py. `sls` is a.sls, `files` are others in base, and `prod` and `pillar` those of other roots.
# `call` is `state.apply a` unless given. @DIR@ is an empty folder. `warns`: Brine adds a warning with this text.
# `until`: what follows this text is Salt's own traceback or wording, and is not compared.
# `errors`: how many of Salt's errors to keep, where the others only follow from those.

# Declarations
short form: {sls: "x: test.nop"}
function as an item: {sls: "x: {test: [succeed_with_changes, {name: y}]}"}
two modules under one id: {sls: "x: {test.nop: [], cmd.run: [{name: echo hi}]}"}
last name wins: {sls: "x: {test.nop: [{name: p}, {name: q}]}"}
name that is no string: {sls: "x: {test.nop: [{name: 5}]}"}
names: {sls: "x: {test.nop: [{names: [q, p, q, r]}]}\nw: test.nop"}
names with arguments: {sls: "x: {test.succeed_without_changes: [{comment: all}, {names: [p, {q: [{comment: own}]}]}]}"}
number among names: {sls: "x: {test.nop: [{names: [1, p]}]}"}
empty file: {sls: ""}
only comments: {sls: "# nothing\n"}
crlf and non-ascii: {sls: "größe:\r\n  test.nop:\r\n    - name: é\r\n"}
unknown function: {sls: "x: test.nopp\nw: {test.nop: [{require: [x]}]}"}
jinja and pillar: {sls: "{% for n in pillar.ns %}\n{{ n }}-{{ sls }}-{{ saltenv }}: test.nop\n{% endfor %}", pillar: {top.sls: "base: {'*': [p]}", p.sls: "ns: [k, j]"}}
pillar on the command line: {sls: "{{ pillar.d.p }}{{ pillar.d.q }}: test.nop", pillar: {top.sls: "base: {'*': [p]}", p.sls: "d: {p: m, q: n}"}, call: "state.apply a 'pillar={d: {q: z}}'"}
broken pillar: {sls: "x: test.nop", pillar: {top.sls: "base: {'*': [p]}", p.sls: "{{ nope }}"}, until: "Rendering SLS 'p' failed"}
forced past broken pillar: {sls: "x: test.nop", pillar: {top.sls: "base: {'*': [p]}", p.sls: "{{ nope }}"}, call: state.apply a force=True}
no_log: {sls: "x: {cmd.run: [{name: echo s}, {no_log: true}]}"}

# Faults of shape
missing sls: {call: state.apply nope}
not a dictionary: {sls: "just text", errors: 1}
id is not a dictionary: {sls: "x: [1]"}
trailing colon: {sls: "x:\n  test.nop:\n"}
arguments not a list: {sls: "x: {test: {nop: 1}}"}
no function: {sls: "x: {test: [{name: y}]}"}
two functions: {sls: "x: {test.nop: [other]}"}
missing colon: {sls: "x: {test.nop: [name y]}"}
module twice: {sls: "x: {test.nop: [], test.succeed_with_changes: []}"}
numeric id: {sls: "5: {test.nop: []}"}
null require: {sls: "x: {test.nop: [{require: null}]}"}
names not a list: {sls: "x: {test.nop: [{names: p}]}"}
dotted requisite: {sls: "w: test.nop\nx: {test.nop: [{require: [{test.nop: w}]}]}"}
requisite of two keys: {sls: "x: {test.nop: [{require: [{test: w, cmd: v}]}]}", until: " declaration"}
numeric requisite: {sls: "x: {test.nop: [{require: [{test: 5}]}]}"}
absent requisite: {sls: "x: {test.nop: [{require: [{test: w}]}]}"}
absent sls requisite: {sls: "x: {test.nop: [{require: [{sls: b}]}]}"}
absent require_in: {sls: "x: {test.nop: [{require_in: [{test: w}]}]}"}
absent bare require_in: {sls: "x: {test.nop: [{require_in: [w]}]}"}
cycle: {sls: "x: {test.nop: [{require: [w]}]}\nw: {test.nop: [{watch: [v]}, {name: n}]}\nv: {test.nop: [{onchanges: [x]}]}"}
cycle of one: {sls: "x: {test.nop: [{require: [x]}]}"}
repeated id: {sls: "x: test.nop", files: {b.sls: "x: test.nop"}, call: "state.apply a,b"}
repeated id in an include: {sls: "include: [b]\nx: test.nop", files: {b.sls: "x: test.nop"}}
undefined variable: {sls: "x: {{ nope }}", until: "is undefined"}

# Include, extend, exclude
includes run first: {sls: "include: [b, c]\nx: test.nop", files: {b.sls: "include: [c]\nw: test.nop", c/init.sls: "v: test.nop"}}
includes shown: {sls: "include: [b]\nx: test.nop\nextend: {v: {test.nop: [{name: n}]}}\nexclude: [{id: w}]", files: {b.sls: "include: [c]\nw: test.nop", c/init.sls: "v: {test.nop: [{order: 3}]}"}, call: state.show_sls a}
relative includes: {files: {d/init.sls: "include: [.e]", d/e.sls: "include: [.f.g]\ne: test.nop", d/f/g.sls: "include: [..h]\ng: test.nop", d/h.sls: "h: test.nop"}, call: state.apply d}
include above the root: {sls: "include: [..b]"}
include by glob: {sls: "include: ['d.*']", files: {d/q.sls: "q: test.nop", d/p.sls: "p: test.nop"}}
mutual includes: {sls: "include: [b]\nx: test.nop", files: {b.sls: "include: [a]\nw: test.nop"}}
include from another environment: {sls: "include: [{prod: b}]", prod: {b.sls: "{{ saltenv }}: test.nop"}}
include from no environment: {sls: "include: [{qa: b}]"}
missing include: {sls: "include: [b]"}
include not a list: {sls: "include: b", errors: 1}
sls by glob: {files: {d/q.sls: "q: test.nop", d/p.sls: "p: test.nop"}, call: "state.apply 'd.*'"}
sls by path: {files: {d/q.sls: "q: test.nop"}, call: state.apply d/q}
file before folder: {sls: "file: test.nop", files: {a/init.sls: "folder: test.nop"}}
saltenv: {sls: "x: test.nop", prod: {a.sls: "w: test.nop"}, call: state.apply a saltenv=prod}
sls in another environment: {prod: {a.sls: "w: test.nop"}}
extend replaces and appends: {sls: "include: [b]\nv: test.succeed_with_changes\nextend: {x: {test: [{comment: new}, {require: [v]}]}}", files: {b.sls: "x: {test.succeed_without_changes: [{comment: old}, {require: [w]}]}\nw: test.nop"}}
extend the function: {sls: "include: [b]\nextend: {x: {test.fail_without_changes: []}}", files: {b.sls: "x: test.nop"}}
extend by name: {sls: "include: [b]\nextend: {n: {test: [{comment: new}]}}", files: {b.sls: "x: {test.succeed_with_changes: [{name: n}]}"}}
extend with a module: {sls: "include: [b]\nextend: {x: {cmd.run: [{name: echo}]}}", files: {b.sls: "x: test.nop"}}
extend nothing: {sls: "extend: {x: {test: [{name: n}]}}"}
exclude: {sls: "include: [b, c]\nexclude: [{sls: b}, {id: v}]", files: {b.sls: "x: test.nop", c.sls: "v: test.nop\nw: test.nop"}}
exclude on the command line: {sls: "include: [b1, b2]\nv: test.nop", files: {b1.sls: "x: test.nop", b2.sls: "w: test.nop"}, call: "state.apply a 'exclude=b*'"}
exclude an id on the command line: {sls: "x: test.nop\nw: test.nop", call: "state.apply a 'exclude=[{id: x}]'"}
excluded require_in: {sls: "include: [b]\nx: test.nop\nexclude: [b]", files: {b.sls: "w: {test.nop: [{require_in: [{test: x}]}]}"}}

# Order
orders: {sls: &orders "l: {test.nop: [{order: last}]}\nm: {test.nop: [{order: -1}]}\nx: {test.nop: [{names: [q, p]}]}\nt: {test.nop: [{order: 2}]}\nf: {test.nop: [{order: first}]}\nz: {test.nop: [{order: soon}]}"}
orders shown: {sls: *orders, call: state.show_low_sls a}
equal orders: {sls: "q: {test.nop: [{order: 1}]}\np: {test.nop: [{order: 1}]}\nz: {cmd.wait: [{order: 1}]}"}
no automatic order: {sls: "q: test.nop\np: test.nop", options: {state_auto_order: false}}
requisite brought forward: {sls: "x: {test.nop: [{require: [u]}]}\nw: test.nop\nv: test.nop\nu: {test.nop: [{require: [t]}]}\ns: test.nop\nt: test.nop"}
requisites of different rank: {sls: "p: {test.nop: [{order: 9}, {watch: [u]}]}\nq: {test.nop: [{order: 1}, {require: [u]}]}\nr: {test.nop: [{order: 5}]}\nu: test.nop"}

# Requisites
require fails down a chain: {sls: "f: test.fail_without_changes\nx: {test.nop: [{require: [{test: f}]}]}\nw: {test.nop: [{require: [{id: x}]}]}"}
require by name: {sls: "x: {test.nop: [{require: [{test: n}]}]}\nw: {test.nop: [{name: n}]}"}
require by glob: {sls: "x: {test.nop: [{require: [{test: 'w*'}]}]}\nw1: test.nop\nw2: test.fail_without_changes"}
require an sls and its includes: {sls: "x: {test.nop: [{require: [{sls: b}]}]}", files: {b.sls: "include: [c]", c.sls: "w: test.fail_without_changes"}, call: "state.apply a,b"}
require_in forms: {sls: "x: test.nop\nw: {test.nop: [{name: n}]}\nv: test.nop\nf: {test.fail_without_changes: [{require_in: [x, {test: n}]}]}"}
require_in an sls: {sls: "include: [b]\nf: {test.fail_without_changes: [{require_in: [{sls: b}]}]}", files: {b.sls: "x: test.nop\nw: test.nop"}}
require_any: {sls: "f: test.fail_without_changes\ns: test.nop\nx: {test.nop: [{require_any: [f, s]}]}\nw: {test.nop: [{require_any: [f]}]}"}
watch: {sls: &watch "c: test.succeed_with_changes\ns: test.nop\nx: {test.nop: [{watch: [c, s]}]}\nw: {test.nop: [{watch: [s]}]}\nv: {test.succeed_with_changes: [{watch: [c]}]}"}
watch in a dry run: {sls: *watch, call: state.apply a test=True}
watch a failure: {sls: "f: test.fail_with_changes\nx: {test.nop: [{watch: [f]}]}"}
watch_in: {sls: "x: {cmd.wait: [{name: echo hi}]}\nc: {test.succeed_with_changes: [{watch_in: [{cmd: x}]}]}"}
watch_any: {sls: "f: test.fail_without_changes\nc: test.succeed_with_changes\nx: {cmd.wait: [{name: echo hi}, {watch_any: [f, c]}]}"}
watch and a guard: {sls: "c: test.succeed_with_changes\nx: {cmd.wait: [{name: echo hi}, {watch: [c]}, {unless: 'true'}]}"}
onchanges: {sls: &onchanges "c: test.succeed_with_changes\ns: test.nop\nf: test.fail_with_changes\nx: {test.nop: [{onchanges: [c, s]}]}\nw: {test.nop: [{onchanges: [s]}]}\nv: {test.nop: [{onchanges: [f]}]}\nu: {test.nop: [{onchanges_any: [f, c]}]}"}
onchanges in a dry run: {sls: *onchanges, call: state.test a}
onchanges_in: {sls: "x: test.nop\ns: {test.nop: [{onchanges_in: [{test: x}]}]}"}
onfail: {sls: &onfail "f: test.fail_without_changes\ns: test.nop\nx: {test.nop: [{onfail: [f, s]}]}\nw: {test.nop: [{onfail: [s]}]}\nv: {test.nop: [{onfail_all: [f, s]}]}\nu: {test.nop: [{onfail_all: [f]}]}\nt: {test.nop: [{onfail_any: [f, s]}]}"}
onfail in a dry run: {sls: *onfail, call: state.apply a test=True}
onfail_in: {sls: "x: test.nop\nf: {test.fail_without_changes: [{onfail_in: [{test: x}]}]}"}
onfail of a state that never ran: {sls: "f: test.fail_without_changes\ng: {test.nop: [{require: [f]}]}\ns: test.nop\nx: {test.nop: [{onfail: [g]}]}\nw: {test.nop: [{onfail: [g, s]}]}"}
onfail with others: {sls: "s: test.nop\nc: test.succeed_with_changes\nf: test.fail_without_changes\nx: {test.nop: [{onfail: [s]}, {onchanges: [c]}]}\nw: {test.nop: [{onfail: [f]}, {onchanges: [s]}]}\nv: {test.nop: [{onfail: [f]}, {require: [s]}]}\nu: {test.nop: [{onfail: [s]}, {watch: [c]}]}"}
prereq: {sls: &prereq "c: test.succeed_with_changes\ns: test.nop\nx: {test.nop: [{prereq: [c]}]}\nw: {test.nop: [{prereq: [s]}]}"}
prereq in a dry run: {sls: *prereq, call: state.apply a test=True}
prereq shown: {sls: *prereq, call: state.show_low_sls a}
prereq of several: {sls: "c: test.succeed_with_changes\ns: test.nop\nx: {test.nop: [{prereq: [c, s]}]}"}
prereq_in: {sls: "c: {cmd.run: [{name: cat @DIR@/f}, {prereq_in: [{cmd: x}]}]}\nx: {cmd.run: [{name: echo first > @DIR@/f}]}"}
prereq chain: {sls: "x: {test.succeed_with_changes: [{prereq: [w]}]}\nw: {test.succeed_with_changes: [{prereq: [v]}]}\nv: test.succeed_with_changes"}
prereq chain without changes: {sls: "x: {test.succeed_with_changes: [{prereq: [w]}]}\nw: {test.succeed_with_changes: [{prereq: [v]}]}\nv: test.nop"}
prereq whose target requires: {sls: "x: {test.nop: [{prereq: [c]}]}\nc: {test.succeed_with_changes: [{require: [s]}]}\ns: test.nop"}
prereq whose target is guarded: {sls: "x: {test.nop: [{prereq: [c]}]}\nc: {test.succeed_with_changes: [{onlyif: 'false'}]}"}
prereq whose target is passed over: {sls: "s: test.nop\nx: {test.nop: [{prereq: [c]}]}\nc: {test.succeed_with_changes: [{onchanges: [s]}]}"}
listen: {sls: "x: {cmd.wait: [{name: echo hi}, {listen: [{test: c}, {test: d}]}]}\nc: test.succeed_with_changes\nd: test.succeed_with_changes\nw: {test.nop: [{listen: [s]}]}\ns: test.nop"}
listen_in: {sls: "c: {test.succeed_with_changes: [{listen_in: [{test: n}]}]}\nx: {test.nop: [{name: n}]}\ns: test.nop"}
listen to nothing: {sls: "x: {test.nop: [{listen: [{test: w}]}]}"}
listen in a dry run: {sls: "x: {cmd.wait: [{name: echo hi}, {listen: [c]}]}\nc: test.succeed_with_changes", call: state.apply a test=True}
use: {sls: "x: {test.configurable_test_state: [{comment: lent}, {changes: false}, {name: n}]}\nw: {test.configurable_test_state: [{use: [{test: x}]}, {changes: true}]}"}
use_in: {sls: "x: {test.succeed_without_changes: [{comment: lent}, {use_in: [{test: w}]}]}\nw: test.succeed_with_changes"}
disabled requisites: {sls: "f: test.fail_without_changes\nx: {test.nop: [{require: [f]}]}", options: {disabled_requisites: [require]}}

# Guards and other global arguments
onlyif: {sls: "x: {test.nop: [{onlyif: 'true'}]}\nw: {test.nop: [{onlyif: 'false'}]}\nv: {test.nop: [{onlyif: ['true', 'false']}]}"}
unless: {sls: "x: {test.nop: [{unless: 'true'}]}\nw: {test.nop: [{unless: 'false'}]}\nv: {test.nop: [{unless: ['true', 'false']}]}\nu: {test.nop: [{unless: ['true', 'exit 0']}]}"}
all guards: {sls: "x: {test.nop: [{onlyif: 'true'}, {unless: 'true'}, {creates: '@DIR@/no'}]}\nw: {test.nop: [{onlyif: 'false'}, {unless: 'false'}]}"}
creates: {sls: "x: {test.nop: [{creates: '@DIR@'}]}\nw: {test.nop: [{creates: ['@DIR@', /]}]}\nv: {test.nop: [{creates: ['@DIR@', '@DIR@/no']}]}"}
guards by function: {sls: "x: {test.nop: [{onlyif: [{fun: test.false}]}]}\nw: {test.nop: [{unless: [{fun: test.echo, args: [t]}]}]}\nv: {test.nop: [{unless: [{fun: test.arg, k: '', get_return: 'kwargs:k'}]}]}"}
guards take the options of a command: {sls: "x: {cmd.run: [{name: echo}, {cwd: '@DIR@'}, {env: {K: v}}, {unless: 'test $K$PWD = v@DIR@'}]}"}
guard in a missing folder: {sls: "x: {cmd.run: [{name: echo}, {cwd: '@DIR@/no'}, {unless: 'false'}]}", warns: could not be run}
boolean guard: {sls: "x: {test.nop: [{onlyif: false}]}", warns: was ignored}
guard in a dry run: {sls: "x: {cmd.run: [{name: echo}, {unless: 'true'}]}", call: state.apply a test=True}
check_cmd: {sls: "x: {test.succeed_with_changes: [{check_cmd: ['true', 'false']}]}\nw: {test.fail_without_changes: [{check_cmd: 'true'}]}"}
retry to no avail: {sls: "x: {test.fail_without_changes: [{retry: {attempts: 3, interval: 0}}]}\nw: test.nop"}
retry until it works: {sls: "x: {cmd.run: [{name: 'test -e @DIR@/f || ! touch @DIR@/f'}, {retry: {attempts: 5, interval: 0}}]}"}
retry until false: {sls: "x: {test.nop: [{retry: {until: false, interval: 0}}]}"}
retry in a dry run: {sls: "x: {test.succeed_with_changes: [{retry: true}]}", call: state.apply a test=True}
failhard: {sls: &failhard "s: test.nop\nf: {test.fail_without_changes: [{failhard: true}]}\nx: test.nop"}
failhard in a dry run: {sls: *failhard, call: state.apply a test=True}
failhard in the config: {sls: "g: {test.fail_without_changes: [{failhard: false}]}\nf: test.fail_without_changes\nx: test.nop", options: {failhard: true}}
parallel: {sls: "x: {cmd.run: [{name: 'until test -e @DIR@/f; do sleep 0.01; done'}, {timeout: 60}, {parallel: true}]}\nw: {cmd.run: [{name: touch @DIR@/f}]}\nv: {test.nop: [{onchanges: [x]}]}"}
parallel failure: {sls: "f: {test.fail_without_changes: [{parallel: true}]}\nx: {test.nop: [{require: [f]}]}"}
slots: {sls: "x: {test.succeed_without_changes: [{name: '__slot__:salt:test.echo(n)'}, {comment: '__slot__:salt:test.arg(k=\"a b\").kwargs.k ~ /c'}]}"}
slots within arguments: {sls: "x: {cmd.run: [{name: echo $K}, {env: [{K: '__slot__:salt:test.echo(text=v)'}]}]}\nw: {test.nop: [{name: '__slot__:salt:no.such()'}]}"}
umask: {sls: "x: {cmd.run: [{name: umask}, {umask: '027'}]}\nw: {module.run: [{cmd.shell: [umask]}, {umask: 77}]}\nv: {test.nop: [{umask: 9}]}"}
stray argument: {sls: "x: {test.succeed_without_changes: [{coment: c}]}", warns: "did you mean `comment`?"}
global conditions: {sls: "x: test.nop\nw: cmd.wait", options: {global_state_conditions: {test: ['db*'], '*': ['nope']}}}

# The test, cmd and module states
test states: {sls: &tests "a: test.succeed_with_changes\nb: test.fail_with_changes\nc: test.fail_without_changes\nd: {test.show_notification: [{text: hi}]}\ne: {test.configurable_test_state: [{result: false}, {changes: false}, {warnings: w}]}"}
test states in a dry run: {sls: *tests, call: state.apply a test=True}
check_pillar: {sls: "x: {test.check_pillar: [{present: [p, q]}, {string: s}, {listing: t}, {verbose: true}]}", call: "state.apply a 'pillar={p: 1, s: a, t: b}'"}
commands: {sls: &commands "echo out; echo err >&2: cmd.run\nexit 3: cmd.run\nexit 4: {cmd.run: [{success_retcodes: [4]}]}\necho never: cmd.wait"}
commands in a dry run: {sls: *commands, call: state.apply a test=True}
command options: {sls: "x: {cmd.run: [{name: 'pwd; echo $K; cat'}, {cwd: '@DIR@'}, {env: [{K: v}]}, {stdin: in}]}\necho s: {cmd.run: [{hide_output: true}]}"}
command in a missing folder: {sls: "pwd: {cmd.run: [{cwd: '@DIR@/no'}]}"}
command with a bad env: {sls: "pwd: {cmd.run: [{env: prod}]}"}
command that times out: {sls: "exec sleep 60: {cmd.run: [{timeout: 0.1}, {ignore_timeout: true}]}"}
stateful: {sls: &stateful "x: {cmd.run: [{name: \"echo work; echo changed=yes comment=\\\\'a b\\\\' k=v\"}, {stateful: true}]}\necho changed=no: {cmd.run: [{stateful: true}]}\necho words: {cmd.run: [{stateful: true}]}\necho e >&2: {cmd.run: [{stateful: true}]}"}
stateful in a dry run: {sls: *stateful, call: state.apply a test=True}
stateful json: {sls: "x:\n  cmd.run:\n    - name: |\n        echo '{\"changed\": true, \"comment\": \"c\"}'\n    - stateful: true"}
stateful test_name: {sls: "x: {cmd.run: [{name: exit 1}, {stateful: [{test_name: echo; echo changed=yes}]}]}", call: state.apply a test=True}
scripts: {sls: &scripts "salt://s.sh: cmd.script\nx: {cmd.script: [{source: 'salt://s.sh'}, {args: \"p 'q r'\"}]}\nw: {cmd.script: [{source: 'salt://s.sh'}, {template: jinja}, {defaults: {k: d}}, {context: {k: c}}]}", files: {s.sh: "#!/bin/sh\necho $# '{{ k }}'"}}
scripts in a dry run: {sls: *scripts, call: state.apply a test=True}
missing script: {sls: "salt://no.sh: cmd.script"}
wait_script: {sls: "c: test.succeed_with_changes\nsalt://s.sh: {cmd.wait_script: [{watch: [c]}]}", files: {s.sh: "echo no shebang"}}
script function: {files: {s.sh: "#!/bin/sh\necho $2; exit 3"}, call: "cmd.script salt://s.sh 'p q'"}
module.run: {sls: &module "x: {module.run: [{test.echo: [hi]}, {'test.echo:2': [{text: again}]}, {test.true: null}]}"}
module.run in a dry run: {sls: *module, call: state.apply a test=True}
module.run without a shell: {sls: "x: {module.run: [{cmd.run: ['echo $0 | cat']}]}\nw: {test.nop: [{unless: [{fun: cmd.run, cmd: 'test -n a -a ; = b'}]}]}"}
module.run that fails: {sls: "x: {module.run: [{test.false: []}]}\nw: {module.run: [{cmd.run_all: ['false']}]}\nv: {module.run: [{no.such: []}]}"}
old module.run: {sls: &old "test.true: module.run\nx: {module.run: [{name: test.echo}, {text: hi}]}\nw: {module.run: [{name: test.echo}]}\nno.such: module.run\ntest.false: module.run\ntest.arg_clean: {module.run: [{args: [1]}, {kwargs: {k: v}}]}"}
old module.run in a dry run: {sls: *old, call: state.apply a test=True}
module.wait: {sls: "c: test.succeed_with_changes\nx: {module.wait: [{test.echo: [hi]}, {watch: [c]}]}\ntest.true: {module.wait: [{watch: [c]}]}\ntest.false: module.wait"}

# Top files
no top file: {call: state.apply}
top that names nothing: {files: {top.sls: "base: {'*': [a]}"}, sls: "", call: state.highstate}
highstate: &top
  files: {top.sls: "base:\n  '*': [a]\n  'db*': [no]\n  'kernel:Linux': [{match: grain}, b]\nprod:\n  'web* and not db*': [c]", b.sls: "w: {test.nop: [{require_in: [{test: x}]}]}"}
  sls: "x: test.succeed_with_changes"
  prod: {c.sls: "v: test.nop", top.sls: "prod: {'*': [d]}", d.sls: "u: test.nop"}
  call: state.apply
highstate of one environment: {<<: *top, call: state.highstate saltenv=prod}
highstate with a whitelist: {<<: *top, call: state.highstate whitelist=a}
highstate with an exclusion: {<<: *top, call: state.highstate exclude=c}
terse highstate: {<<: *top, call: state.highstate terse=True}
mocked highstate: {<<: *top, call: state.highstate mock=True}
show_top: {<<: *top, call: state.show_top}
show_highstate: {<<: *top, call: state.show_highstate}
show_lowstate: {<<: *top, call: state.show_lowstate}
show_states: {<<: *top, call: state.show_states}
tops merged whole: {<<: *top, call: state.show_top, options: {top_file_merging_strategy: merge_all}}
tops kept apart: {<<: *top, call: state.show_top, options: {top_file_merging_strategy: same}}
top of one environment: {<<: *top, call: state.show_top, options: {state_top_saltenv: prod, top_file_merging_strategy: merge_all}}
env_order: {<<: *top, call: state.show_top, options: {env_order: [prod]}}
own top of prod: {files: {top.sls: "base: {'*': [a]}"}, prod: {top.sls: "prod: {'*': [c]}\nbase: {'*': [no]}"}, call: state.show_top}
top with an include: {files: {top.sls: "include: [t]\nbase: {'*': [a, {prod: c}]}", t.sls: "base: {web1: [b]}"}, call: state.show_top}
top by pillar: {files: {top.sls: "base: {'I@role:web': [a], 'role:db': [{match: pillar}, b], 'web\\d': [{match: pcre}, c]}"}, pillar: {top.sls: "base: {'*': [p]}", p.sls: "role: web"}, call: state.show_top}
top without a list: {files: {top.sls: "base: {'*': a}"}, call: state.show_top}
top with a missing sls: {files: {top.sls: "base: {'*': [a]}"}, call: state.apply}
another top: {files: {t.sls: "base: {'*': [a]}"}, sls: "x: test.nop", call: state.top t.sls}

# Other functions
sls_id: {sls: "x: {test.nop: [{require: [v]}]}\nw: test.nop\nv: test.nop\nu: {test.nop: [{require_in: [x]}]}", call: state.sls_id x a}
sls_id of names: {sls: "x: {test.nop: [{names: [p, q]}]}\nw: test.nop", call: state.sls_id x a}
single: {call: state.single test.succeed_with_changes n comment=c}
single that fails: {call: "state.single cmd.run 'exit 1'"}
single in a dry run: {call: state.single cmd.run name=pwd test=True}
single of no function: {call: state.single test.nopp n}
high: {call: "state.high '{\"x\": {\"test\": [\"nop\", {\"name\": \"n\"}]}}'"}
low: {call: "state.low '{state: test, fun: fail_with_changes, name: n, __id__: x}'"}
sls_exists: {sls: "x: test.nop", call: state.sls_exists a}
id_exists: {sls: "x: test.nop", call: "state.id_exists x,w a"}
test in the config: {sls: "x: test.succeed_with_changes", options: {test: true}}
test overridden: {sls: "x: test.succeed_with_changes", options: {test: true}, call: state.apply a test=False}
