# Masterless configs. tests/record/repositories.py records what stock Salt makes of each. HERE is where repositories.sh ran.
plain: {gitfs_remotes: [file://HERE/one]}
several remotes: {gitfs_remotes: [file://HERE/two, file://HERE/one]}
roots first: {fileserver_backend: [roots, git], gitfs_remotes: [file://HERE/one]}
roots last: {fileserver_backend: [gitfs, roots], gitfs_remotes: [file://HERE/two]}
root and mountpoint:
  gitfs_root: salt
  gitfs_mountpoint: salt://m
  gitfs_remotes: [file://HERE/one, file://HERE/two: [root: '', mountpoint: '', base: qa]]
saltenvs:
  gitfs_saltenv: [prod: [ref: v1.0], qa: [mountpoint: salt://m]]
  gitfs_remotes: [file://HERE/one: [saltenv: [dev: [root: salt], base: [ref: feature/x]]], file://HERE/two]
all_saltenvs: {gitfs_remotes: [file://HERE/two: [all_saltenvs: qa, mountpoint: m], file://HERE/one]}
fallback: {gitfs_remotes: [file://HERE/two: [fallback: master], file://HERE/one]}
lists:
  gitfs_saltenv_whitelist: [base, 'v1.*', 'fea\w+/x', dev]
  gitfs_remotes: [file://HERE/one: [saltenv_blacklist: [dev]], file://HERE/two]
no mapping:
  gitfs_remotes: [file://HERE/one: [disable_saltenv_mapping: true, saltenv: [prod: [ref: dev]]]]
tags first: {gitfs_ref_types: [tag, branch], gitfs_remotes: [file://HERE/one]}
branches alone: {gitfs_remotes: [file://HERE/one: [ref_types: [branch]]]}
refspecs: {gitfs_remotes: [file://HERE/one: [refspecs: ['+refs/heads/master:refs/remotes/origin/master']]]}

pillar of two branches: {ext_pillar: [git: [master file://HERE/pillar, dev file://HERE/pillar]]}
pillarenv: {pillarenv: dev, ext_pillar: [git: [dev file://HERE/pillar, master file://HERE/pillar]]}
pillar env: {pillarenv: base, ext_pillar: [git: [dev file://HERE/pillar: [env: base]]]}
pillar branch: {git_pillar_branch: dev, git_pillar_base: dev, ext_pillar: [git: [file://HERE/pillar]]}
pillar __env__: {pillarenv: dev, ext_pillar: [git: [__env__ file://HERE/pillar]]}
pillar __env__ unset: {ext_pillar: [git: [__env__ file://HERE/pillar]]}
pillar __env__ missing: {pillarenv: qa, ext_pillar: [git: [__env__ file://HERE/pillar]]}
pillar fallback: {pillarenv: qa, ext_pillar: [git: [__env__ file://HERE/pillar: [fallback: dev]]]}
pillar all_saltenvs: {pillarenv: qa, ext_pillar: [git: [__env__ file://HERE/pillar: [all_saltenvs: dev]]]}
pillar mountpoint:
  ext_pillar: [git: [master file://HERE/pillar: [root: sub], master file://HERE/extra: [mountpoint: mounted]]]
pillar without includes:
  git_pillar_includes: false
  ext_pillar: [git: [master file://HERE/pillar: [root: sub], master file://HERE/extra: [mountpoint: mounted]]]
pillar top of two environments: {pillarenv: base, ext_pillar: [git: [master file://HERE/pillar: [root: both]]]}
pillar first: {ext_pillar_first: true, ext_pillar: [git: [master file://HERE/pillar]]}

commands:
  ext_pillar: [cmd_yaml: 'echo "a: %s" | tr w W', cmd_json: {command: 'echo ''{"b": ["%s"]}'''}]
file_tree: {ext_pillar: [file_tree: {root_dir: HERE/tree}]}
file_tree options:
  pillarenv: base
  ext_pillar: [file_tree: {root_dir: ../tree, follow_dir_links: true, keep_newline: ['files/*.txt']}]
file_tree templates: {ext_pillar: [file_tree: {root_dir: HERE/templates, template: true, render_default: jinja|yaml}]}
file_tree render_default:
  ext_pillar: [file_tree: {root_dir: HERE/templates, template: true, render_default: jinja, keep_newline: true}]
