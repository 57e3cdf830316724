# Cases for the `file` states and functions. tests/record/files.py records Salt's results in files.jsonl.
#
# `@` stands for a case's own folder. A case has:
#   before    files by path: text, or {text | hex | link | same | folder, mode, uid, gid, time}
#   STATE     a `file` state and its arguments, with `name` defaulting to @/f; or `states`, a list of them (s0, s1, ...)
#   call      in place of states: a function, its arguments, and its keywords under `with`
#   differs   where we depart from Salt on purpose: `why`, and what replaces parts of `test`, `real`, `after` and `again`
#   unordered whether the lines of comments and lists come in the file system's order

pillar: {motd: "hello\nworld", db: {port: 5432, user: app}, empty: "", blob: aGVsbG8K}

roots:
  plain: "one\ntwo\n"
  script: {text: "#!/bin/sh\n", mode: "750"}
  binary: {hex: "000102ff"}
  crlf: "one\r\ntwo\r\n"
  greeting.j2: "Hello {{ who }} from {{ grains.id }}\n"
  builtin.j2: "{{ name }} {{ source }} {{ user }} {{ mode }} {{ saltenv }} {{ pillar.db.port }}\n"
  gathered.j2: "{% for line in accumulator['a'] %}{{ line }}\n{% endfor %}"
  tree/a.conf: "a\n"
  tree/b.txt: {text: "b\n", mode: "640"}
  tree/sub/c.conf: "c\n"
  tree/hollow: {folder: true}
  other/a.conf: "other a\n"
  other/d.conf: "d {{ 1 + 1 }}\n"
  fix.patch: "--- a/g\n+++ b/g\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n"
  linked/real: "real\n"
  linked/alias: {link: real}

cases:
  managed writes contents: {managed: {contents: hello}}
  managed writes contents with a mode and owners: {managed: {contents: hello, mode: 640, user: daemon, group: adm}}
  managed writes a private file: {managed: {contents: secret, mode: "0600"}}
  managed takes numeric owners: {managed: {contents: x, user: 4321, group: 4321}}
  managed takes owner for user: {managed: {contents: x, owner: daemon}}
  managed joins a list: {managed: {contents: [a, 2, true, "", "b\nc"]}}
  managed writes a number: {managed: {contents: 0}}
  managed writes empty contents: {before: {f: "a\n"}, managed: {contents: ""}}
  managed drops the newline: {before: {f: "a\n"}, managed: {contents: "a\n", contents_newline: false}}
  managed writes non-ASCII: {before: {f: "caf\u00e9\n"}, managed: {contents: "\u65e5\u672c"}}
  managed turns CRLF contents into LF: {managed: {contents: "a\r\nb\r\n"}}
  managed keeps the old owner and mode: {before: {f: {text: "a\n", mode: "640", uid: 1, gid: 4}}, managed: {contents: b}}
  managed changes content, owner and mode: {before: {f: "a\n"}, managed: {contents: b, mode: 600, user: daemon}}
  managed changes only the mode: {before: {f: "a\n"}, managed: {contents: a, mode: 755}}
  managed keeps set-id bits across a new owner: {before: {f: {text: "a\n", mode: "4755"}}, managed: {contents: a, user: daemon}}
  managed makes an empty file: {managed: {}}
  managed makes an empty file with a mode: {managed: {mode: 640}}
  managed leaves content alone without a source: {before: {f: "a\n"}, managed: {mode: 600}}
  managed does not replace: {before: {f: "a\n"}, managed: {contents: b, replace: false}}
  managed does not replace but sets the group: {before: {f: "a\n"}, managed: {source: "salt://plain", replace: false, group: adm}}
  managed does not create: {managed: {contents: b, create: false}}
  managed hides changes: {before: {f: "a\n"}, managed: {contents: b, show_changes: false}}
  managed shows a new file's diff: {managed: {contents: "a\nb", new_file_diff: true}}
  managed needs a parent: {managed: {name: "@/d/f", contents: a}}
  managed makes parents: {managed: {name: "@/d/e/f", contents: a, makedirs: true, mode: 640, user: daemon}}
  managed makes parents with dir_mode: {managed: {name: "@/d/f", source: "salt://plain", makedirs: true, dir_mode: 711}}
  managed refuses a folder: {before: {f: {folder: true}}, managed: {contents: a}}
  managed refuses a relative name: {managed: {name: relative, contents: a}}
  managed refuses an unknown user: {managed: {contents: a, user: no-such-user, group: no-such-group}}
  managed refuses source with contents: {managed: {contents: a, source: "salt://plain"}}
  managed refuses two kinds of contents: {managed: {contents: a, contents_pillar: motd}}
  managed refuses keep with contents: {managed: {contents: a, mode: keep}}
  managed refuses a list as context: {managed: {source: "salt://greeting.j2", template: jinja, context: [a]}}
  managed reads the pillar: {managed: {contents_pillar: motd}}
  managed reads a list from the pillar: {managed: {contents_pillar: [motd, "db|user"], contents_delimiter: "|"}}
  managed misses a pillar key: {managed: {contents_pillar: "db:password"}}
  managed refuses empty pillar: {managed: {contents_pillar: empty, allow_empty: false}}
  managed reads a grain: {managed: {contents_grains: id}}
  managed copies a source: {managed: {source: "salt://plain"}}
  managed updates from a source: {before: {f: "one\n2\nthree"}, managed: {source: "salt://plain"}}
  managed names an environment: {managed: {source: "salt://plain?saltenv=base", mode: 600}}
  managed keeps the source's mode: {managed: {source: "salt://script", mode: keep}}
  managed copies CRLF as it is: {before: {f: "one\ntwo\n"}, managed: {source: "salt://crlf"}}
  managed replaces text with binary: {before: {f: "a\n"}, managed: {source: "salt://binary"}}
  managed replaces binary with text: {before: {f: {hex: "0001"}}, managed: {contents: a}}
  managed replaces binary with binary: {before: {f: {hex: "0001"}}, managed: {source: "salt://binary"}}
  managed shows Latin-1 in a diff: {before: {f: {hex: "636166e9206175206c6169740a"}}, managed: {contents: a}}
  managed misses a source: {managed: {source: "salt://nothing"}}
  managed takes the first source that exists: {managed: {source: ["salt://nothing", "@/nothing", "salt://plain", "salt://crlf"]}}
  managed misses every source: {managed: {source: ["salt://nothing", "salt://nil"]}}
  managed copies a local file: {before: {g: "local\n"}, managed: {source: "@/g"}}
  managed copies a file URL: {before: {g: "local\n", f: "old\n"}, managed: {source: "file://@/g"}}
  managed misses a local file: {managed: {source: "@/g"}}
  managed checks a local file's hash: {before: {g: ""}, managed: {source: "@/g", source_hash: md5=d41d8cd98f00b204e9800998ecf8427e}}
  managed finds a hash in a list:
    before: {g: "", sums: "00000000000000000000000000000000  h\nd41d8cd98f00b204e9800998ecf8427e  g\n"}
    managed: {source: "@/g", source_hash: "@/sums"}
  managed refuses a wrong hash:
    before: {g: "a"}
    managed: {source: "@/g", source_hash: d41d8cd98f00b204e9800998ecf8427e}
    differs:
      why: A dry run checks the hash too, and the message names the source.
      test: &mismatch
        result: false
        comment: Specified md5 checksum for @/g (d41d8cd98f00b204e9800998ecf8427e) does not match actual checksum (0cc175b9c0f1b6a831c399e269772661)
        changes: {}
      real: *mismatch
      again: *mismatch
  managed renders with context over defaults:
    managed: {source: "salt://greeting.j2", template: jinja, defaults: {who: nobody}, context: {who: Ada}}
  managed passes unknown arguments to the template:
    before: {f: "Hello\n"}
    managed: {source: "salt://greeting.j2", template: jinja, context: null, who: Ada}
  managed gives the template its own arguments: {managed: {source: "salt://builtin.j2", template: jinja, mode: 640}}
  managed renders contents: {managed: {contents: "n={{ n * 2 }}", template: jinja, context: {n: 21}}}
  managed passes a binary template: {managed: {source: "salt://binary", template: jinja}}
  managed refuses an unknown engine: {managed: {contents: a, template: nope}}
  managed follows a link: {before: {g: "a\n", f: {link: g}}, managed: {contents: b, mode: 600}}
  managed replaces a link: {before: {g: "a\n", f: {link: g}}, managed: {source: "salt://plain", follow_symlinks: false}}
  managed passes check_cmd: {before: {f: "a\n"}, managed: {contents: good, check_cmd: grep -q good, tmp_dir: "@", tmp_ext: .conf}}
  managed fails check_cmd: {before: {f: "a\n"}, managed: {contents: bad, check_cmd: grep -c good}}
  managed writes Latin-1: {managed: {contents: "caf\u00e9 au lait", encoding: latin-1}}
  managed shows distant hunks apart:
    before: {f: "1\n2\n3\n4\n5\n6\n7\n8\n9\n10\n11\n12\n13\n14\n15\n16\n17\n18\n"}
    managed: {contents: [x, 2, 3, 4, 5, 6, 7, y, 9, 10, 11, 12, 13, 14, 15, 17, 18, z]}
  managed picks difflib's hunks among repeats:
    before: {f: "a\nb\n\na\nc\n\nb\na\n\nc\nb\n"}
    managed: {contents: "b\na\n\nc\na\nb\n\na\nc\nc\nb"}
  managed picks difflib's hunks in a long file:
    states:
      - managed: {name: "@/g", template: jinja, contents: "{% for n in range(300) %}{{ n if n % 4 == 0 else 'x' }}\n{% endfor %}"}
      - managed: {name: "@/g", template: jinja, contents: "{% for n in range(290) %}{{ n if n % 4 == 0 and n % 70 > 9 else 'x' }}\n{% endfor %}"}

  directory is made: {directory: {}}
  directory is made with owners: {directory: {name: "@/f/", user: daemon, group: adm, mode: 2750}}
  directory needs a parent:
    directory: {name: "@/d/f"}
    differs:
      why: Nothing was made.
      real: {changes: {}}
      again: {changes: {}}
  directory makes parents: {directory: {name: "@/d/e/f", makedirs: true, dir_mode: 750, user: daemon}}
  directory is repaired: {before: {f/a: "a"}, directory: {user: daemon, mode: 700}}
  directory refuses a file: {before: {f: "a"}, directory: {}}
  directory forces out a file: {before: {f: "a"}, directory: {force: true}}
  directory backs up a file: {before: {f: "a"}, directory: {backupname: "@/old"}}
  directory keeps an older backup: {before: {f: "a", old: "b"}, directory: {backupname: "@/old"}}
  directory allows a link: {before: {d/a: "a", f: {link: d}}, directory: {mode: 700}}
  directory refuses a link: {before: {d/a: "a", f: {link: d}}, directory: {allow_symlink: false}}
  directory recurses:
    before: {f/a: "a", f/d/b: "b", f/l: {link: ../outside}, outside: "c"}
    directory: {user: daemon, group: adm, dir_mode: 750, file_mode: 750, recurse: [user, group, mode]}
    unordered: true
  directory recurses over files: {before: {f/d/b: "b"}, directory: {file_mode: 600, recurse: [mode, ignore_dirs]}}
  directory recurses over folders: {before: {f/d/b: "b"}, directory: {mode: 700, recurse: [mode, ignore_files], children_only: true}}
  directory recurses to a depth: {before: {f/a: "a", f/d/b: "b"}, directory: {user: daemon, recurse: [user], max_depth: 1}, unordered: true}
  directory recurses to no depth: {before: {f/a: "a"}, directory: {user: daemon, recurse: [user], max_depth: 0}}
  directory recurses silently: {before: {f/a: "a"}, directory: {user: daemon, recurse: [user, silent]}}
  directory refuses an unknown recursion: {before: {f/a: "a"}, directory: {recurse: [owner]}}
  directory refuses depth with clean: {directory: {clean: true, max_depth: 1}}
  directory cleans: {before: {f/a: "a", f/d/b: "b", f/l: {link: ../e}, e/c: "c"}, directory: {clean: true}, unordered: true}
  directory cleans around a glob: {before: {f/a.keep: "a", f/b: "b"}, directory: {clean: true, exclude_pat: "*.keep"}}
  directory cleans around a regex: {before: {f/a1: "a", f/b: "b"}, directory: {clean: true, exclude_pat: ['E@\d$']}}
  directory cleans around a nested exclusion:
    before: {f/d/a.keep: "a", f/b: "b"}
    directory: {clean: true, exclude_pat: "*.keep"}
    unordered: true
    differs:
      why: Salt removes the excluded file along with its folder.
      test:
        comment: "The following files will be changed:\n@/f/b: removed - Removed due to clean\n"
        changes: {"@/f/b": {removed: Removed due to clean}}
      real: {changes: {"@/f/b": {removed: Removed due to clean}, removed: ["@/f/b"]}}
      after: {f/d: "755 0:0 folder", f/d/a.keep: "644 0:0 x1 a"}
  directory cleans around what it requires:
    before: {f/a: "a\n", f/b: "b\n", f/c: "c\n", f/d/e: "e"}
    states:
      - managed: {name: "@/f/a", contents: a}
      - managed: {name: "@/f/b", contents: b, require_in: [{file: s3}]}
      - directory: {name: "@/f/d"}
      - directory: {clean: true, require: [{file: s0}, {file: "@/f/d"}]}
  directory cleans around a recurse:
    before: {f/t/real: "real\n", f/t/alias: "real\n", f/t/stray: "x"}
    states:
      - recurse: {name: "@/f/t", source: "salt://linked"}
      - directory: {clean: true, require: [{file: s0}]}

  absent removes a file: {before: {f: "a"}, absent: {}}
  absent removes a folder: {before: {f/d/a: "a"}, absent: {}}
  absent removes only a link: {before: {d/a: "a", f: {link: d}}, absent: {}}
  absent removes a broken link: {before: {f: {link: nothing}}, absent: {}}
  absent refuses a relative name: {absent: {name: no-such-relative-name}}
  exists finds: {before: {f: "a"}, exists: {}}
  exists misses: {exists: {}}
  missing finds: {before: {f: "a"}, missing: {}}
  missing misses: {missing: {}}

  symlink is made: {symlink: {target: g}}
  symlink is made with owners: {symlink: {target: "@/g", user: daemon}}
  symlink is pointed elsewhere: {before: {f: {link: h}}, symlink: {target: g}}
  symlink gets a new owner: {before: {f: {link: g}}, symlink: {target: g, user: daemon, group: adm}}
  symlink inherits its owner: {before: {f: {link: h, uid: 1, gid: 4}}, symlink: {target: g, inherit_user_and_group: true}}
  symlink refuses a file: {before: {f: "a"}, symlink: {target: g}}
  symlink refuses a folder: {before: {f/a: "a"}, symlink: {target: g}}
  symlink forces out a file: {before: {f: "a"}, symlink: {target: g, force: true}}
  symlink cannot force out a folder:
    before: {f/a: "a"}
    symlink: {target: g, force: true}
    differs:
      why: The dry run foresees the failure, and the message says what to do.
      test: &blocked
        result: false
        comment: "Unable to create new symlink @/f -> g: a directory is there; set backupname, or remove it first"
      real: *blocked
      again: *blocked
  symlink backs up a file: {before: {f: "a"}, symlink: {target: g, backupname: old, force: true}}
  symlink keeps an older backup:
    before: {f: "a", old: "b"}
    symlink: {target: g, backupname: "@/old"}
    differs:
      why: The dry run gives the real reason.
      test: {comment: "Symlink & backup dest exists and Force not set. @/f -> g - backup: @/old"}
  symlink needs a parent: {symlink: {name: "@/d/f", target: g}}
  symlink makes parents: {symlink: {name: "@/d/f", target: g, makedirs: true, mode: 750}}
  hardlink is made: {before: {g: "a"}, hardlink: {target: "@/g"}}
  hardlink is pointed elsewhere: {before: {g: "a", h: "b", f: {same: h}}, hardlink: {target: "@/g"}}
  hardlink refuses a file: {before: {g: "a", f: "b"}, hardlink: {target: "@/g"}}
  hardlink forces out a file: {before: {g: "a", f: "b"}, hardlink: {target: "@/g", force: true}}
  hardlink misses its target: {hardlink: {target: "@/g"}}

  recurse copies: {before: {f/sub: {folder: true}}, recurse: {source: "salt://tree"}, unordered: true}
  recurse makes its folder: {recurse: {source: "salt://other/", user: daemon, dir_mode: 750, file_mode: 640}, unordered: true}
  recurse updates: {before: {f/a.conf: "old\n", f/d.conf: "d 2\n", f/mine: "x"}, recurse: {source: "salt://other", template: jinja}}
  recurse keeps modes and empty folders: {before: {f: {folder: true}}, recurse: {source: "salt://tree", file_mode: keep, include_empty: true}, unordered: true}
  recurse includes and excludes: {recurse: {source: "salt://tree", include_pat: "*.conf", exclude_pat: "E@^sub"}, unordered: true}
  recurse stops at a depth: {recurse: {source: "salt://tree", maxdepth: 0}, unordered: true}
  recurse cleans: {before: {f/stray: "x", f/d/e: "y", f/a.conf: "other a\n"}, recurse: {source: "salt://other", clean: true}, unordered: true}
  recurse replaces a folder with a file: {before: {f/a.conf/x: "x"}, recurse: {source: "salt://other", clean: true}, unordered: true}
  recurse does not replace: {before: {f/a.conf: "mine\n"}, recurse: {source: "salt://other", replace: false}}
  recurse takes the first source: {recurse: {source: ["salt://nothing", "salt://other", "salt://tree"]}, unordered: true}
  recurse merges sources: {recurse: {source: ["salt://other", "salt://tree"], merge: true}, unordered: true}
  recurse keeps links: {recurse: {source: "salt://linked", keep_symlinks: true}, unordered: true}
  recurse follows links: {recurse: {source: "salt://linked"}, unordered: true}
  recurse misses its source: {recurse: {source: "salt://nothing"}}
  recurse refuses a local source: {recurse: {source: /no/such/folder}}
  recurse refuses mode: {recurse: {source: "salt://tree", mode: 644}}
  recurse refuses a file: {before: {f: "a"}, recurse: {source: "salt://tree"}}
  recurse reports what it did before a failure: {before: {f/a.conf/x: "x"}, recurse: {source: "salt://other"}, unordered: true}

  replace replaces:
    before: {f: {text: "port 80\nhost a\n", mode: "640", uid: 1}}
    replace: {pattern: "^port .*", repl: port 8080}
    differs:
      why: The backup keeps the owner.
      after: {f.bak: "640 1:0 x1 port 80\nhost a\n"}
  replace uses groups: {before: {f: "a=1\nb=2\n"}, replace: {pattern: '^(?P<k>\w)=(\d)$', repl: '\2:\g<k>', backup: false}}
  replace counts: {before: {f: "x x x\n"}, replace: {pattern: x, repl: 1, count: 2, backup: .orig}}
  replace takes flags: {before: {f: "A\nb\nC\n"}, replace: {pattern: "^a.*c$", repl: z, flags: [IGNORECASE, DOTALL, MULTILINE]}}
  replace appends: {before: {f: "a"}, replace: {pattern: "^port .*", repl: port 1, append_if_not_found: true}}
  replace prepends other content: {before: {f: "a\n"}, replace: {pattern: "^x", repl: y, prepend_if_not_found: true, not_found_content: z}}
  replace fills an empty file: {before: {f: ""}, replace: {pattern: "^x", repl: y, append_if_not_found: true}}
  replace keeps backslashes: {before: {f: "path\n"}, replace: {pattern: ^path$, repl: 'C:\new', backslash_literal: true}}
  replace keeps CRLF: {before: {f: "a\r\nb\r\n"}, replace: {pattern: a, repl: c}}
  replace hides changes: {before: {f: "a\n"}, replace: {pattern: a, repl: b, show_changes: false}}
  replace edits through a link: {before: {g: "a\n", f: {link: g}}, replace: {pattern: a, repl: b}}
  replace edits UTF-16: {before: {f: {hex: "fffe61000a00"}}, replace: {pattern: a, repl: b, encoding: utf-16, backup: false}}
  replace misses its file: {replace: {pattern: a, repl: b}}
  replace ignores a missing file: {replace: {pattern: a, repl: b, ignore_if_missing: true}}
  replace refuses a binary file: {before: {f: {hex: "0061"}}, replace: {pattern: a, repl: b}}

  line replaces: {before: {f: "a\n  port 1\nb\n"}, line: {mode: replace, match: port, content: port 2}}
  line replaces without indent: {before: {f: "a\r\nb\r\n  port 1\r\n"}, line: {mode: Replace, match: port, content: port 2, indent: false}}
  line deletes: {before: {f: "a\nx1\nb\nx1\n"}, line: {mode: delete, match: "^x"}}
  line inserts after: {before: {f: "a\nb\n"}, line: {mode: insert, after: ^a, content: x}}
  line inserts before: {before: {f: "a\nb"}, line: {mode: insert, before: ^b, content: x}}
  line inserts after the last: {before: {f: "a\nb"}, line: {mode: insert, after: ^b, content: x}}
  line inserts at the start: {before: {f: "a\n"}, line: {mode: insert, location: start, content: x}}
  line inserts at the end: {before: {f: "a\n"}, line: {mode: insert, location: end, content: x}}
  line ensures between: {before: {f: "a\nold\nb\n"}, line: {mode: ensure, after: ^a, before: ^b, content: x}}
  line ensures before: {before: {f: "a\nb\n"}, line: {mode: ensure, before: ^a, content: x, show_changes: false}}
  line ensures an indented line once:
    before: {f: "  a\nb\n"}
    line: {mode: ensure, after: a, content: x}
    differs:
      why: Salt adds the line again on every run.
      again: {comment: No changes needed to be made, changes: {}}
  line refuses a wide gap: {before: {f: "a\n1\n2\nb\n"}, line: {mode: ensure, after: ^a, before: ^b, content: x}}
  line refuses two anchors: {before: {f: "a\na2\n"}, line: {mode: insert, after: ^a, content: x}}
  line refuses a missing anchor: {before: {f: "a\n"}, line: {mode: ensure, after: ^z, content: x}}
  line refuses one missing anchor of two: {before: {f: "a\n"}, line: {mode: ensure, after: ^a, before: ^z, content: x}}
  line needs a mode: {before: {f: "a\n"}, line: {content: x}}
  line needs content: {before: {f: "a\n"}, line: {mode: replace, match: a}}
  line misses its file: {line: {mode: delete, match: a}}

  append adds: {before: {f: "a"}, append: {text: [b, a, "c\nd"]}}
  append ignores spacing: {before: {f: "  key   =  1\n"}, append: {text: ["key = 1", "other = 'x y'"]}}
  append minds spacing: {before: {f: "key   = 1\n"}, append: {text: "key = 1", ignore_whitespace: false}}
  append creates: {append: {name: "@/d/f", text: a, makedirs: true}}
  append renders a source: {before: {f: "a\n"}, append: {source: "salt://greeting.j2", context: {who: Ada}}}
  append joins sources: {before: {f: ""}, append: {sources: ["salt://plain", "salt://tree/a.conf"], show_changes: false}}
  append misses a source: {before: {f: ""}, append: {source: "salt://nothing"}}
  prepend adds: {before: {f: {text: "a\n", mode: "600"}}, prepend: {text: [b, a, c]}}
  prepend adds a header: {before: {f: "a\nb\n"}, prepend: {text: b, header: true}}
  prepend creates: {prepend: {text: a}}

  blockreplace refills:
    before: {f: "a\n# start here\nold\n  # end there\nb\n"}
    blockreplace: {marker_start: "# start", marker_end: "# end", content: "x\ny"}
  blockreplace appends: {before: {f: "a"}, blockreplace: {content: "x\n", append_if_not_found: true, backup: false}}
  blockreplace prepends with CRLF: {before: {f: "a\r\n"}, blockreplace: {content: "x\ny", prepend_if_not_found: true}}
  blockreplace inserts after: {before: {f: "a\nb\n"}, blockreplace: {content: x, insert_after_match: ^a}}
  blockreplace inserts before: {before: {f: "a\nb\n"}, blockreplace: {content: x, insert_before_match: ^b, append_newline: false}}
  blockreplace renders a source: {before: {f: ""}, blockreplace: {source: "salt://greeting.j2", defaults: {who: Ada}, append_if_not_found: true}}
  blockreplace misses its markers: {before: {f: "a\n"}, blockreplace: {content: x}}
  blockreplace refuses an open block: {before: {f: "<\na\n"}, blockreplace: {marker_start: "<", marker_end: ">", content: x}}
  accumulated feeds a block:
    before: {f: "<\n>\n"}
    states:
      - accumulated: {name: a, filename: "@/f", text: [one, two], require_in: [{file: s2}]}
      - accumulated: {name: b, filename: "@/f", text: three, require_in: [{file: s2}]}
      - blockreplace: {marker_start: "<", marker_end: ">", content: zero}
  accumulated feeds a template:
    states:
      - accumulated: {name: a, filename: "@/f", text: [one, two, one], watch_in: [{file: s1}]}
      - managed: {source: "salt://gathered.j2", template: jinja}
  accumulated needs a reader: {accumulated: {name: a, filename: "@/f", text: x}}

  comment comments: {before: {f: "a 1\nb\na 2\n"}, comment: {regex: ^a}}
  comment uses another character: {before: {f: "a\n"}, comment: {regex: ^a$, char: ";", backup: false}}
  comment misses: {before: {f: "a\n"}, comment: {regex: ^z}}
  comment ignores a miss: {before: {f: "a\n"}, comment: {regex: ^z, ignore_missing: true}}
  uncomment uncomments: {before: {f: "#a 1\n# a 2\n#b\n"}, uncomment: {regex: ^a}}
  uncomment misses: {before: {f: "a\n"}, uncomment: {regex: z}}

  keyvalue sets: {before: {f: "a=1\nb=2\na=3\n"}, keyvalue: {key: a, value: x}}
  keyvalue uncomments: {before: {f: "# Port 22\n#Port 23\n"}, keyvalue: {key: port, value: 2222, separator: " ", uncomment: "# ", key_ignore_case: true}}
  keyvalue appends: {before: {f: "a=1\n"}, keyvalue: {key_values: {a: 1, b: two, c: true}, append_if_not_found: true}}
  keyvalue prepends: {before: {f: "a=1\n"}, keyvalue: {key_values: {b: x, c: y}, prepend_if_not_found: true, show_changes: false}}
  keyvalue sets every line: {before: {f: "a=1\na=X\na=3\n"}, keyvalue: {key: a, value: x, count: -1, value_ignore_case: true}}
  keyvalue prunes: {before: {f: "a=1\nb=2\nc=3\n"}, keyvalue: {key: a, value: x, prune: true}}
  keyvalue creates: {keyvalue: {key: a, value: x, create_if_missing: true}}
  keyvalue misses its file: {keyvalue: {key: a, value: x}}
  keyvalue needs keys: {keyvalue: {}}

  serialize writes YAML: {serialize: {dataset: {b: [1, {c: null}], a: "yes"}, mode: 640}}
  serialize writes non-ASCII YAML:
    serialize: {dataset: {a: "caf\u00e9"}}
    differs:
      why: Salt writes escapes, which read back as the same data.
      after: {f: "644 0:0 x1 a: caf\xc3\xa9\n"}
  serialize writes JSON: {before: {f: "{}\n"}, serialize: {dataset: {b: [1, 2.5], a: "caf\u00e9"}, serializer: json}}
  serialize takes options: {serialize: {dataset: {b: 1, a: [2]}, formatter: JSON, serializer_opts: [{indent: 4}, {sort_keys: false}]}}
  serialize marks the start: {serialize: {dataset: {a: {b: 1}}, serializer_opts: [{explicit_start: true}, {indent: 4}]}}
  serialize reads the pillar: {serialize: {dataset_pillar: db}}
  serialize merges: {before: {f: "a: {b: 1, c: 2}\nd: 3\n"}, serialize: {dataset: {a: {b: 5}, e: {g: 6}}, merge_if_exists: true}}
  serialize needs data: {serialize: {}}

  copy copies: {before: {g: {text: "a", mode: "640", uid: 1}}, copy: {source: "@/g"}}
  copy preserves: {before: {g: {text: "a", mode: "640"}}, copy: {source: "@/g", preserve: true}}
  copy sets owners and mode: {before: {g: "a"}, copy: {name: "@/d/f", source: "@/g", user: daemon, mode: 600, makedirs: true}}
  copy forces: {before: {g: "a", f: "b"}, copy: {source: "@/g", force: true}}
  copy copies a folder: {before: {g/d/a: {text: "a", mode: "600"}, g/l: {link: d}}, copy: {source: "@/g", group: adm}}
  copy copies into a folder: {before: {g: "a", f: {folder: true}}, copy: {source: "@/g", subdir: true}}
  copy misses its source: {copy: {source: "@/g"}}
  rename moves: {before: {g/a: "a"}, rename: {name: "@/d/f", source: "@/g", makedirs: true}}
  rename keeps the target: {before: {g: "a", f: "b"}, rename: {source: "@/g"}}
  rename forces: {before: {g: "a", f/b: "b"}, rename: {source: "@/g", force: true}}
  rename needs a parent: {before: {g: "a"}, rename: {name: "@/d/f", source: "@/g"}}
  touch creates: {touch: {name: "@/d/f", makedirs: true}}
  touch sets times: {before: {f: "a"}, touch: {atime: 1000, mtime: 2000}}
  touch needs a parent: {touch: {name: "@/d/f"}}

  tidied removes matches: {before: {f/a.log: "a", f/b.txt: "b", f/d/c.log: "c"}, tidied: {matches: ['.*\.log'], exclude: [c]}}
  tidied removes old files:
    before: {f/old: {text: "a", time: 1000000}, f/new: "b"}
    tidied: {age: 30, age_size_only: age, time_comparison: mtime}
  tidied removes large old files:
    before: {f/large: {text: "abcd", time: 1000000}, f/small: {text: "a", time: 1000000}, f/new: "abcd"}
    tidied: {age: 30, size: 3B, age_size_logical_operator: and, time_comparison: mtime}
  tidied removes folders: {before: {f/d/a: "a"}, tidied: {rmdirs: true}}
  tidied needs a folder: {tidied: {}}
  pruned removes a folder: {before: {f: {folder: true}}, pruned: {}}
  pruned spares files:
    before: {f/d/e: {folder: true}, f/a: "a"}
    pruned: {ignore_errors: true}
    differs:
      why: Salt fails once nothing is left to remove, in spite of ignore_errors.
      again: {result: true, comment: Nothing to remove from directory @/f, changes: {}}
  retention_schedule thins by name:
    before: {f/2024-12-30: "", f/2025-01-15: "", f/2025-01-16: "", f/2025-02-03: "", f/2025-02-04: "", f/2025-02-11: "", f/2025-02-12: "", f/notes: ""}
    retention_schedule: {retain: {most_recent: 1, first_of_week: 1, first_of_year: all}, strptime_format: "%Y-%m-%d"}
  retention_schedule thins by time:
    before: {f/a: {text: "", time: 1000000}, f/b: {text: "", time: 1100000}, f/c: {text: "", time: 9000000}, f/d: {text: "", time: 9100000}}
    retention_schedule: {retain: {first_of_month: 2}}
  patch applies to a file:
    before: {f: {text: "one\ntwo\n", mode: "640"}}
    patch: {source: "salt://fix.patch"}
    differs: {why: The trial writes nothing., test: {changes: {retcode: 0, stdout: checking file @/f, stderr: ""}}}
  patch applies to a folder:
    before: {f/g: "one\ntwo\n"}
    patch: {source: "salt://fix.patch", strip: 1}
    differs: {why: The trial writes nothing., test: {changes: {retcode: 0, stdout: checking file g, stderr: ""}}}
  patch refuses an option: {before: {f: ""}, patch: {source: "salt://fix.patch", options: -N}}
  decode writes: {decode: {encoded_data: "aGVs\nbG8K"}}
  decode updates from the pillar: {before: {f: "a"}, decode: {contents_pillar: blob, checksum: sha256}}
  mknod makes a pipe: {mknod: {ntype: p, mode: 640, user: daemon}}
  mknod refuses a file: {before: {f: "a"}, mknod: {ntype: p}}

  dirname: {call: [dirname, /a//b/]}
  dirname of a top file: {call: [dirname, /a]}
  basename: {call: [basename, /a/b.c]}
  join: {call: [join, a, /b, c/, d]}
  join with an empty end: {call: [join, /a, ""]}
  normpath: {call: [normpath, /../a/./b//../c/]}
  normpath of a relative path: {call: [normpath, a/../../b]}
  file_exists of a folder: {call: [file_exists, "@"]}
  directory_exists: {call: [directory_exists, "@"]}
  is_link: {before: {f: {link: g}}, call: [is_link, "@/f"]}
  is_hardlink: {before: {g: "a", f: {same: g}}, call: [is_hardlink, "@/f"]}
  readlink: {before: {d/g: "a", f: {link: d/../d/g}}, call: [readlink, "@/f", true]}
  readdir: {before: {a: "a"}, call: [readdir, "@"]}
  read: {before: {f: "a\r\nb"}, call: [read, "@/f"]}
  access: {before: {f: "a"}, call: [access, "@/f", x]}
  path_exists_glob: {before: {d/a.conf: "a"}, call: [path_exists_glob, "@/*/?.conf"]}
  path_exists_glob passes hidden files: {before: {.a: "a"}, call: [path_exists_glob, "@/*"]}
  find by name: {before: {a.c: "", d/b.c: "", d/e.h: ""}, call: [find, "@"], with: {name: "*.c"}}
  find by type and depth: {before: {d/e/g/a: "", b: "", l: {link: d}}, call: [find, "@"], with: {type: d, mindepth: 1, maxdepth: 2}}
  find links: {before: {b: "", l: {link: b}, m: {link: nothing}}, call: [find, "@"], with: {type: l, print: name}}
  find by regex: {before: {Ab: "", cab: ""}, call: [find, "@"], with: {iregex: "a."}}
  get_mode: {before: {f: {text: "a", mode: "2750"}}, call: [get_mode, "@/f"]}
  get_user without a name: {before: {f: {text: "a", uid: 4321}}, call: [get_user, "@/f"]}
  get_group: {before: {f: {text: "a", gid: 4}}, call: [get_group, "@/f"]}
  get_uid of nothing: {call: [get_uid, "@/f"]}
  user_to_uid: {call: [user_to_uid, no-such-user]}
  gid_to_group: {call: [gid_to_group, 4]}
  get_hash: {before: {f: "a"}, call: [get_hash, "@/f"]}
  get_sum: {before: {f: "a"}, call: [get_sum, "@/f", sha384]}
  check_hash: {before: {f: ""}, call: [check_hash, "@/f", "md5:d41d8cd98f00b204e9800998ecf8427e"]}
  get_diff: {before: {f: "a\n", g: "b\n"}, call: [get_diff, "@/f", "@/g"]}
  search: {before: {f: "a\nb\n"}, call: [search, "@/f", ^b$]}
  contains_regex: {before: {f: "#a\n"}, call: [contains_regex, "@/f", ^a, "#"]}
  set_mode: {before: {f: "a"}, call: [set_mode, "@/f", 600]}
  chown: {before: {f: "a"}, call: [chown, "@/f", daemon, adm]}
  chown to nobody known: {before: {f: "a"}, call: [chown, "@/f", no-such-user, adm]}
  mkdir: {call: [mkdir, "@/d/e", daemon, adm, 750]}
  makedirs: {call: [makedirs, "@/d/e/f"]}
  remove: {before: {d/a: "a"}, call: [remove, "@/d"]}
  rmdir: {before: {d/e: {folder: true}}, call: [rmdir, "@/d", true]}
  move into a folder: {before: {f: "a", d/b: "b"}, call: [move, "@/f", "@/d"]}
  copy a file: {before: {f: {text: "a", mode: "600", uid: 1}}, call: [copy, "@/f", "@/g"]}
  symlink over a file: {before: {f: "a"}, call: [symlink, g, "@/f"]}
  write: {before: {f: {text: "a", mode: "600"}}, call: [write, "@/f", b, 2]}
  append lines: {before: {f: "a"}, call: [append, "@/f"], with: {args: [b=1, c]}}
  prepend lines: {before: {f: "a"}, call: [prepend, "@/f", b]}
  replace as a dry run: {before: {f: "a\n"}, call: [replace, "@/f", a, b], with: {dry_run: true}}
  line without a change: {before: {f: "a\n"}, call: [line, "@/f"], with: {mode: delete, match: z}}
  blockreplace without a newline: {before: {f: "a\n"}, call: [blockreplace, "@/f", "<", ">", x, true]}
  comment_line: {before: {f: "a\nb\n"}, call: [comment_line, "@/f", ^b]}
  apply_template_on_contents: {call: [apply_template_on_contents, "{{ a }}", jinja, {a: 1}, null, base]}
