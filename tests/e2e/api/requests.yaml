# Requests that go to stock salt-api (tests/record/api.py) and to Brine alike, in this order, at a master with the
# minions web1 and web2 and the pending key new1.
#
#   as:     whose token goes in X-Auth-Token; `cookie` sends it as the session's cookie instead
#   json, or body with type: what is sent. $TOKEN is from /token, and $JID is the last `jid` that was answered.
#   depth:  how deep the answer's shape is compared
#   await:  ask again until the answer has this text
#   brine:  the status that Brine gives on purpose instead; docs/api.md says why
master:
  netapi_enable_clients: [local, local_async, local_batch, local_subset, runner, runner_async, wheel, wheel_async]
  sharedsecret: open sesame
  external_auth:
    sharedsecret:
      admin: ['.*', '@runner', '@wheel', '@jobs']
      leaver: [test.ping]
      reader: [test.ping, {'web1': [test.echo]}, {'@runner': [manage.up]}]
requests:
  welcome: {get: /, depth: 1}
  login page: {get: /login}
  login: {post: /login, json: {username: admin, password: open sesame, eauth: sharedsecret}}
  login in a list: {post: /login, json: [{username: reader, password: open sesame, eauth: sharedsecret}], depth: 4}
  login by form: {post: /login, type: application/x-www-form-urlencoded, body: 'username=admin&password=open+sesame&eauth=sharedsecret'}
  wrong password: {post: /login, json: {username: admin, password: nope, eauth: sharedsecret}}
  no password: {post: /login, json: {username: admin, eauth: sharedsecret}}
  no such eauth: {post: /login, json: {username: admin, password: open sesame, eauth: pam}}
  user without rules: {post: /login, json: {username: stranger, password: open sesame, eauth: sharedsecret}, brine: 401}
  token: {post: /token, json: {username: admin, password: open sesame, eauth: sharedsecret}}
  token without password: {post: /token, json: {username: admin, eauth: sharedsecret}}

  ping: {post: /, as: admin, json: [{client: local, tgt: '*', fun: test.ping}]}
  ping as a dict: {post: /, as: admin, json: {client: local, tgt: web1, fun: test.ping}}
  ping by cookie: {post: /, as: admin, cookie: true, json: {client: local, tgt: web1, fun: test.ping}}
  two requests: {post: /, as: admin, json: [{client: local, tgt: web1, fun: test.ping}, {client: runner, fun: manage.up}]}
  no requests: {post: /, as: admin, json: []}
  lone argument: {post: /, as: admin, json: {client: local, tgt: web1, fun: test.echo, arg: hello}}
  arguments: {post: /, as: admin, json: {client: local, tgt: web1, fun: test.arg_clean, arg: [1, '2', a=3], kwarg: {b: [4]}}}
  argument types: {post: /, as: admin, json: {client: local, tgt: web1, fun: test.arg_clean, arg: [1, '2']}}
  keyword in an argument: {post: /, as: admin, json: {client: local, tgt: web1, fun: test.echo, arg: [text=3]}}
  several functions: {post: /, as: admin, json: {client: local, tgt: web1, fun: [test.ping, test.echo], arg: [[], [hi]]}}
  list target: {post: /, as: admin, json: {client: local, tgt: [web1, web2], tgt_type: list, fun: test.ping}}
  compound target: {post: /, as: admin, json: {client: local, tgt: 'G@kernel:Linux and not web2', tgt_type: compound, fun: test.ping}}
  no match: {post: /, as: admin, json: {client: local, tgt: nothing, fun: test.ping}}
  no such function: {post: /, as: admin, json: {client: local, tgt: web1, fun: no.such}}
  full return: {post: /, as: admin, json: {client: local, tgt: web1, fun: test.ping, full_return: true, timeout: 30, batch: null}}
  full return of a failure: {post: /, as: admin, json: {client: local, tgt: web1, fun: cmd.run, arg: [exit 3], full_return: true}}
  full return of states: {post: /, as: admin, depth: 4, json: {client: local, tgt: web1, fun: state.single, arg: [test.nop, x], full_return: true}}
  metadata: {post: /, as: admin, json: {client: local, tgt: web1, fun: test.ping, metadata: {ticket: 7}}, brine: 400}
  form: {post: /, as: admin, type: application/x-www-form-urlencoded, body: 'client=local&tgt=web1&fun=test.arg_clean&arg=1&arg=b&timeout=30'}
  form with a charset: {post: /, as: admin, type: 'application/x-www-form-urlencoded; charset=UTF-8', body: 'client=local&tgt=web1&fun=test.echo&kwarg=%7Btext%3A+5%7D'}
  yaml: {post: /, as: admin, type: application/x-yaml, body: "- client: local\n  tgt: web1\n  fun: test.ping\n"}
  text yaml: {post: /, as: admin, type: text/yaml, body: '{client: local, tgt: web1, fun: test.ping}'}
  json as text: {post: /, as: admin, type: text/plain, body: '{"client": "local", "tgt": "web1", "fun": "test.ping"}'}
  yaml out: {post: /, as: admin, accept: application/x-yaml, json: {client: local, tgt: web1, fun: test.ping}}
  preferred out: {post: /, as: admin, accept: 'application/json;q=0.5, application/x-yaml', json: {client: local, tgt: web1, fun: test.ping}}
  any out: {post: /, as: admin, accept: 'text/html, */*;q=0.8', json: {client: local, tgt: web1, fun: test.ping}}
  xml out: {post: /, as: admin, accept: application/xml, json: {client: local, tgt: web1, fun: test.ping}}
  xml in: {post: /, as: admin, type: application/xml, body: <a/>}
  broken json: {post: /, as: admin, type: application/json, body: '{"client": '}
  broken yaml: {post: /, as: admin, type: application/x-yaml, body: '{client: ', brine: 400}
  no lowstate: {post: /, as: admin, json: 5}
  empty body: {post: /, as: admin, type: application/json, body: ''}
  no client: {post: /, as: admin, json: {tgt: web1, fun: test.ping}}
  unknown client: {post: /, as: admin, json: {client: fire, tag: x}}
  disabled client: {post: /, as: admin, json: {client: ssh, tgt: web1, fun: test.ping}}
  no target: {post: /, as: admin, json: {client: local, fun: test.ping}, brine: 400}

  batch: {post: /, as: admin, json: {client: local_batch, tgt: web1, fun: test.ping, batch: '1'}}
  batch of two: {post: /, as: admin, depth: 2, json: {client: local_batch, tgt: 'web*', fun: test.ping, batch: 50%}}
  batch without a size: {post: /, as: admin, json: {client: local_batch, tgt: web1, fun: test.ping}}
  batch with full return: {post: /, as: admin, json: {client: local_batch, tgt: web1, fun: test.ping, batch: 1, full_return: true}}
  subset: {post: /, as: admin, json: {client: local_subset, tgt: web1, fun: test.ping, subset: 1}}
  async without a match: {post: /, as: admin, json: {client: local_async, tgt: nothing, fun: test.ping}}
  async: {post: /, as: admin, json: {client: local_async, tgt: web1, fun: test.echo, arg: [later], full_return: true}}
  look-up: {post: /, as: admin, await: later, json: {client: runner, fun: jobs.lookup_jid, jid: $JID}}
  look-up by kwarg: {post: /, as: admin, json: {client: runner, fun: jobs.lookup_jid, kwarg: {jid: $JID}}}
  look-up by keyword: {post: /, as: admin, json: {client: runner, fun: jobs.lookup_jid, arg: [jid=$JID]}}
  job: {get: /jobs/$JID, as: admin}
  jobs: {get: /jobs, as: admin, depth: 2}
  unknown job: {get: /jobs/20200102030405000000, as: admin}
  minions: {get: /minions, as: admin, depth: 3}
  minion: {get: /minions/web1, as: admin, depth: 3}
  no minion: {get: /minions/nothing, as: admin}
  start a job: {post: /minions, as: admin, json: [{tgt: '*', fun: test.ping}]}
  start no job: {post: /minions, as: admin, json: {tgt: nothing, fun: test.ping}}
  start states: {post: /minions, as: admin, json: {tgt: web1, fun: state.single, arg: [test.nop, done]}}
  look-up of states: {post: /, as: admin, await: done, depth: 4, json: {client: runner, fun: jobs.lookup_jid, jid: $JID}}

  runner: {post: /, as: admin, json: {client: runner, fun: manage.status, timeout: 60}}
  runner with full return: {post: /, as: admin, json: {client: runner, fun: manage.up, full_return: true}}
  no such runner: {post: /, as: admin, json: {client: runner, fun: no.such}, brine: 400}
  runner with a wrong argument: {post: /, as: admin, json: {client: runner, fun: jobs.lookup_jid}}
  async runner: {post: /, as: admin, json: {client: runner_async, fun: manage.up}}
  look-up of a runner: {post: /, as: admin, await: web1, json: {client: runner, fun: jobs.lookup_jid, jid: $JID}}
  job of a runner: {get: /jobs/$JID, as: admin, depth: 2}
  wheel: {post: /, as: admin, json: {client: wheel, fun: key.list_all}}
  wheel with a match: {post: /, as: admin, json: {client: wheel, fun: key.finger, match: web1}}
  no such wheel function: {post: /, as: admin, json: {client: wheel, fun: no.such}}
  async wheel: {post: /, as: admin, json: {client: wheel_async, fun: key.list_all}}
  keys: {get: /keys, as: admin}
  key: {get: /keys/web1, as: admin}
  no key: {get: /keys/nothing, as: admin}
  accept a key: {post: /, as: admin, json: {client: wheel, fun: key.accept, match: new1}}
  absent minion: {post: /, as: admin, json: {client: local, tgt: new1, fun: test.ping, timeout: 1}}
  absent minion in full: {post: /, as: admin, json: {client: local, tgt: new1, fun: test.ping, timeout: 1, full_return: true}}
  delete a key: {post: /, as: admin, json: {client: wheel, fun: key.delete, match: new1}}

  run: {post: /run, json: [{client: local, tgt: web1, fun: test.ping, username: admin, password: open sesame, eauth: sharedsecret}]}
  run a runner: {post: /run, json: {client: runner, fun: manage.up, username: admin, password: open sesame, eauth: sharedsecret}}
  run with a token: {post: /run, json: {client: local, tgt: web1, fun: test.ping, token: $TOKEN}}
  run with a wrong password: {post: /run, json: {client: local, tgt: web1, fun: test.ping, username: admin, password: nope, eauth: sharedsecret}}
  run with a wrong token: {post: /run, json: {client: local, tgt: web1, fun: test.ping, token: abcdef}}
  run with nothing: {post: /run, json: {client: local, tgt: web1, fun: test.ping}}
  run with a header: {post: /run, as: admin, json: {client: local, tgt: web1, fun: test.ping}}
  hook: {post: /hook/build/done, as: admin, json: {commit: abc}}
  bare hook: {post: /hook, as: admin, type: text/plain, body: words}

  permitted: {post: /, as: reader, json: {client: local, tgt: web1, fun: test.echo, arg: [hi]}}
  permitted runner: {post: /, as: reader, json: {client: runner, fun: manage.up}}
  other function: {post: /, as: reader, json: {client: local, tgt: web1, fun: cmd.run, arg: [id]}}
  other minion: {post: /, as: reader, json: {client: local, tgt: '*', fun: test.echo, arg: [hi]}}
  other async: {post: /minions, as: reader, json: {tgt: web1, fun: cmd.run, arg: [id]}}
  other batch: {post: /, as: reader, json: {client: local_batch, tgt: web1, fun: cmd.run, arg: [id], batch: 1}}
  other runner: {post: /, as: reader, json: {client: runner, fun: manage.down}}
  other async runner: {post: /, as: reader, json: {client: runner_async, fun: manage.down}}
  other wheel: {post: /, as: reader, json: {client: wheel, fun: key.list_all}}
  other minions: {get: /minions, as: reader}
  other jobs: {get: /jobs, as: reader}
  other keys: {get: /keys, as: reader}

  anonymous request: {post: /, json: {client: local, tgt: web1, fun: test.ping}}
  anonymous minions: {get: /minions}
  anonymous jobs: {get: /jobs}
  anonymous keys: {get: /keys}
  anonymous events: {get: /events}
  anonymous hook: {post: /hook/x, json: {}}
  anonymous logout: {post: /logout}
  token in the query: {get: '/events?token=$TOKEN'}
  before logout: {post: /, as: leaver, json: {client: local, tgt: web1, fun: test.ping}}
  logout: {post: /logout, as: leaver}
  after logout: {post: /, as: leaver, json: {client: local, tgt: web1, fun: test.ping}}
  trailing slash: {get: /keys/, as: admin}
  no such route: {get: /nothing, as: admin}
  no such method: {delete: /login}
  preflight: {options: /minions, brine: 200}
  make a key: {post: /keys, json: {mid: new2, username: admin, password: open sesame, eauth: sharedsecret}}
  made key: {get: /keys/new2, as: admin}
