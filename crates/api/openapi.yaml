openapi: 3.1.0
info:
  title: Brine
  version: '1'
  description: >-
    The HTTP interface of a master or a syndic. It follows Salt's `rest_cherrypy`. A body is JSON, YAML or a form,
    and an answer is JSON or YAML, by `Accept`.
security:
  - token: []
  - bearer: []
  - cookie: []
paths:
  /:
    get:
      summary: Name the clients. A browser is sent to the console.
      security: []
      responses:
        '200': {$ref: '#/components/responses/Text'}
        '303': {description: To the console}
        default: {$ref: '#/components/responses/Failure'}
    post:
      summary: Carry out requests, in order
      requestBody: {$ref: '#/components/requestBodies/Lowstate'}
      responses:
        '200': {$ref: '#/components/responses/Results'}
        default: {$ref: '#/components/responses/Failure'}
  /run:
    post:
      summary: The same without a session. Each request has `username`, `password` and `eauth`, or a `token`.
      security: []
      requestBody: {$ref: '#/components/requestBodies/Lowstate'}
      responses:
        '200': {$ref: '#/components/responses/Results'}
        default: {$ref: '#/components/responses/Failure'}
  /login:
    get:
      summary: Say that a login is needed
      security: []
      responses:
        '200': {$ref: '#/components/responses/Text'}
        default: {$ref: '#/components/responses/Failure'}
    post:
      summary: Get a token, also as the header `X-Auth-Token` and as a cookie
      security: []
      requestBody: {$ref: '#/components/requestBodies/Password'}
      responses:
        '200':
          description: The token, and the user's rules
          content:
            application/json:
              schema:
                type: object
                required: [return]
                properties:
                  return:
                    type: array
                    items:
                      allOf: [{$ref: '#/components/schemas/Token'}]
                      required: [user, perms]
                      properties: {user: {type: string}, perms: {type: array}}
        default: {$ref: '#/components/responses/Failure'}
  /token:
    post:
      summary: Get a token, with no cookie
      security: []
      requestBody: {$ref: '#/components/requestBodies/Password'}
      responses:
        '200':
          description: A token for each request
          content:
            application/json:
              schema:
                type: array
                items:
                  allOf: [{$ref: '#/components/schemas/Token'}]
                  required: [name]
                  properties: {name: {type: string}}
        default: {$ref: '#/components/responses/Failure'}
  /logout:
    post:
      summary: End the token
      responses:
        '200': {$ref: '#/components/responses/Text'}
        default: {$ref: '#/components/responses/Failure'}
  /minions:
    get:
      summary: Run `grains.items` on every minion
      responses:
        '200': {$ref: '#/components/responses/Results'}
        default: {$ref: '#/components/responses/Failure'}
    post:
      summary: Start jobs, as the client `local_async` does
      requestBody: {$ref: '#/components/requestBodies/Lowstate'}
      responses:
        '202':
          description: Each job's `jid` and `minions`, or an empty dict if nothing matched
          content:
            application/json:
              schema:
                type: object
                required: [return, _links]
                properties: {return: {type: array, items: {type: object}}, _links: {type: object}}
        default: {$ref: '#/components/responses/Failure'}
  /minions/{id}:
    get:
      summary: Run `grains.items` on the minions that match
      parameters: [{$ref: '#/components/parameters/Id'}]
      responses:
        '200': {$ref: '#/components/responses/Results'}
        default: {$ref: '#/components/responses/Failure'}
  /jobs:
    get:
      summary: Run `jobs.list_jobs`
      responses:
        '200': {$ref: '#/components/responses/Results'}
        default: {$ref: '#/components/responses/Failure'}
  /jobs/{jid}:
    get:
      summary: Run `jobs.list_job`
      parameters:
        - {name: jid, in: path, required: true, schema: {type: string, pattern: '^[0-9]{20}$'}}
      responses:
        '200':
          description: The job under `info`, and its returns by minion under `return`
          content:
            application/json:
              schema:
                type: object
                required: [info, return]
                properties:
                  info: {type: array, items: {type: object}}
                  return: {type: array, items: {type: object}}
        default: {$ref: '#/components/responses/Failure'}
  /keys:
    get:
      summary: Run the wheel's `key.list_all`
      responses:
        '200': {$ref: '#/components/responses/Keys'}
        default: {$ref: '#/components/responses/Failure'}
    post:
      summary: Run the wheel's `key.gen_accept`. A password in the body serves in place of a token.
      requestBody:
        required: true
        content:
          application/json: &new-key
            schema:
              type: object
              required: [mid]
              properties: {mid: {type: string}, force: {type: boolean}}
          application/x-yaml: *new-key
          application/x-www-form-urlencoded: *new-key
      responses:
        '200':
          description: The files `minion.pub` and `minion.pem`
          content: {application/x-tar: {}}
        default: {$ref: '#/components/responses/Failure'}
  /keys/{id}:
    get:
      summary: Run the wheel's `key.finger`
      parameters: [{$ref: '#/components/parameters/Id'}]
      responses:
        '200': {$ref: '#/components/responses/Keys'}
        default: {$ref: '#/components/responses/Failure'}
  /events:
    get:
      summary: Stream the relay's events until the token ends
      responses:
        '200':
          description: For each event, a line `tag` and a line `data` with `{tag, data}` in JSON
          content: {text/event-stream: {}}
        default: {$ref: '#/components/responses/Failure'}
  /hook/{path}:
    post:
      summary: Fire the event `salt/netapi/hook/PATH`, with `body`, `post` and `headers`
      parameters:
        - {name: path, in: path, required: true, description: It may have slashes, schema: {type: string}}
      requestBody:
        content: {application/json: {}, application/x-yaml: {}, application/x-www-form-urlencoded: {}, text/plain: {}}
      responses:
        '200':
          description: The event is on disk
          content:
            application/json:
              schema: {type: object, required: [success], properties: {success: {const: true}}}
        default: {$ref: '#/components/responses/Failure'}
  /console/:
    get:
      summary: The web console. The routes below it serve its pages, and may change with any release.
      tags: [console]
      security: []
      responses:
        '200': {description: The page, content: {text/html: {}}}
  /console/methods:
    get:
      summary: Name the methods of `external_auth`
      tags: [console]
      security: []
      responses: &console-view
        '200': {description: What the page shows, content: {application/json: {schema: {type: object}}}}
        default: {$ref: '#/components/responses/Failure'}
  /console/api/session:
    get:
      summary: Say who is logged in, and what they may do
      tags: [console]
      responses: *console-view
  /console/api/tree:
    get:
      summary: Show the sites, relays and links, and what waits behind them
      tags: [console]
      responses: *console-view
  /console/api/minions:
    get:
      summary: Count by site the minions that a target matches, and list some
      tags: [console]
      parameters:
        - {name: tgt, in: query, required: true, schema: {type: string}}
        - {name: tgt_type, in: query, schema: {type: string, default: glob}}
        - {name: connected, in: query, schema: {type: boolean}}
        - {name: grains, in: query, description: '`all` needs a `limit` of 1', schema: {enum: [brief, all]}}
        - {name: preview, in: query, description: Only where the user may run jobs, schema: {type: boolean}}
        - {$ref: '#/components/parameters/Offset'}
        - {$ref: '#/components/parameters/Limit'}
      responses: *console-view
  /console/api/keys:
    get:
      summary: Count the keys by state, and list some in one
      tags: [console]
      parameters:
        - {name: state, in: query, schema: {enum: [pending, accepted, rejected, denied], default: pending}}
        - {$ref: '#/components/parameters/Find'}
        - {$ref: '#/components/parameters/Offset'}
        - {$ref: '#/components/parameters/Limit'}
      responses: *console-view
    post:
      summary: Decide on keys. It needs the client `wheel`.
      tags: [console]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [decision, keys]
              properties:
                decision: {enum: [accept, reject, delete]}
                keys:
                  type: array
                  items:
                    type: object
                    required: [id, fingerprint]
                    properties: {id: {type: string}, fingerprint: {type: string}}
      responses: *console-view
  /console/api/jobs:
    get:
      summary: List jobs, newest first
      tags: [console]
      parameters:
        - {name: before, in: query, description: The `next` of the page before, schema: {type: string}}
        - {$ref: '#/components/parameters/Find'}
        - {$ref: '#/components/parameters/Limit'}
      responses: *console-view
    post:
      summary: Issue a job. It needs the client `local_async`.
      tags: [console]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [tgt, function]
              properties:
                tgt: {type: string}
                tgt_type: {type: string, default: glob}
                function: {type: string}
                arguments: {type: string, description: As on the command line}
                test: {type: boolean, description: Adds `test=True`}
                batch: {type: string}
                ttl: {type: [string, number]}
      responses: *console-view
  /console/api/jobs/{jid}:
    get:
      summary: Count a job's outcomes by site, and list its folds of equal returns
      tags: [console]
      parameters:
        - {$ref: '#/components/parameters/Jid'}
        - {$ref: '#/components/parameters/Site'}
        - {$ref: '#/components/parameters/Standing'}
        - {$ref: '#/components/parameters/Find'}
        - {$ref: '#/components/parameters/Offset'}
        - {$ref: '#/components/parameters/Limit'}
      responses: *console-view
  /console/api/jobs/{jid}/minions:
    get:
      summary: List a job's minions, or those of one fold
      tags: [console]
      parameters:
        - {$ref: '#/components/parameters/Jid'}
        - {$ref: '#/components/parameters/Site'}
        - {$ref: '#/components/parameters/Standing'}
        - {$ref: '#/components/parameters/Find'}
        - {name: fold, in: query, schema: {type: integer, minimum: 0}}
        - {$ref: '#/components/parameters/Offset'}
        - {$ref: '#/components/parameters/Limit'}
      responses: *console-view
  /console/api/jobs/{jid}/return:
    get:
      summary: Show one minion's return, as text or as states
      tags: [console]
      parameters:
        - {$ref: '#/components/parameters/Jid'}
        - {name: minion, in: query, required: true, schema: {type: string}}
      responses: *console-view
  /console/api/jobs/{jid}/cancel:
    post:
      summary: Run `jobs.cancel`. It needs the client `runner`.
      tags: [console]
      parameters:
        - {$ref: '#/components/parameters/Jid'}
      responses: *console-view
  /metrics:
    get:
      summary: This relay's metrics. They name no minion.
      security: []
      responses:
        '200': {description: In Prometheus's text format, content: {text/plain: {}}}
  /healthz:
    get:
      summary: Whether the node needs no restart
      security: []
      responses:
        '200': {description: It works, content: {text/plain: {}}}
        '503': {description: It is stuck, content: {text/plain: {}}}
  /readyz:
    get:
      summary: Whether a job would be taken. A syndic that is cut off takes them.
      security: []
      responses:
        '200': {description: It would, content: {text/plain: {}}}
        '503': {description: Why it would not, content: {text/plain: {}}}
  /openapi.yaml:
    get:
      summary: This description
      security: []
      responses:
        '200': {description: In YAML, content: {application/yaml: {}}}
  /openapi.json:
    get:
      summary: The same in JSON
      security: []
      responses:
        '200': {description: In JSON, content: {application/json: {}}}
components:
  securitySchemes:
    token: {type: apiKey, in: header, name: X-Auth-Token}
    bearer: {type: http, scheme: bearer}
    cookie: {type: apiKey, in: cookie, name: session_id}
  parameters:
    Id: {name: id, in: path, required: true, description: An id or a glob, schema: {type: string}}
    Jid: {name: jid, in: path, required: true, schema: {type: string, pattern: '^[0-9]{20}$'}}
    Offset: {name: offset, in: query, schema: {type: integer, minimum: 0, default: 0}}
    Limit: {name: limit, in: query, schema: {type: integer, minimum: 0, maximum: 200, default: 50}}
    Find: {name: find, in: query, description: Text that a row must have, schema: {type: string}}
    Site: {name: site, in: query, description: A path such as `global/eu`, schema: {type: string}}
    Standing:
      name: standing
      in: query
      schema: {enum: [succeeded, failed, running, queued, unknown, expired, interrupted, cancelled, unread]}
  requestBodies:
    Lowstate:
      required: true
      content:
        application/json: &lowstate
          schema:
            oneOf:
              - {$ref: '#/components/schemas/Request'}
              - {type: array, maxItems: 1000, items: {$ref: '#/components/schemas/Request'}}
        application/x-yaml: *lowstate
        application/x-www-form-urlencoded: {schema: {$ref: '#/components/schemas/Request'}}
    Password:
      required: true
      content:
        application/json: &password {schema: {$ref: '#/components/schemas/Password'}}
        application/x-yaml: *password
        application/x-www-form-urlencoded: *password
  responses:
    Text:
      description: A few words under `return`
      content:
        application/json:
          schema: {type: object, required: [return], properties: {return: {type: string}}}
    Results:
      description: Under `return`, a result for each request; a batch has one for each minion
      content:
        application/json: &results
          schema: {type: object, required: [return], properties: {return: {type: array}}}
        application/x-yaml: *results
    Keys:
      description: Under `return`, the keys by their state
      content:
        application/json:
          schema: {type: object, required: [return], properties: {return: {type: object}}}
    Failure:
      description: |
        - 400: the request is wrong, or its client is not enabled
        - 401: no valid credentials, or with `X-Brine-Denied: rights` a lack of rights
        - 403: the address is not among `authorized_ips`
        - 406: a media type that is not supported
        - 409: the id has a key already
        - 413: the body is too large
        - 429: too many failed logins
        - 503: the relay cannot do it now
        - 504: a runner took longer than its `timeout`
      content:
        application/json:
          schema:
            type: object
            required: [status, return]
            properties: {status: {type: integer}, return: {type: string}}
  schemas:
    Password:
      type: object
      required: [username, password, eauth]
      properties:
        username: {type: string}
        password: {type: string, format: password}
        eauth: {enum: [pam, file, sharedsecret]}
        token_expire: {type: number, description: 'Seconds, if `token_expire_user_override` lets the user choose'}
    Token:
      type: object
      required: [token, start, expire, eauth]
      properties:
        token: {type: string}
        start: {type: number, description: Unix time}
        expire: {type: number, description: Unix time}
        eauth: {type: string}
    Request:
      description: For a runner or a wheel function, any other field is a keyword argument.
      type: object
      required: [fun]
      properties:
        client: {enum: [local, local_async, local_batch, local_subset, runner, runner_async, wheel, wheel_async]}
        fun: {type: [string, array], items: {type: string}}
        arg: {description: 'A list, or one argument'}
        kwarg: {type: object}
        tgt: {type: [string, array], items: {type: string}}
        tgt_type: {type: string, default: glob}
        delimiter: {type: string, default: ':'}
        sites: {type: array, items: {type: string}}
        timeout: {type: number, description: Seconds}
        ttl: {type: number, description: How many seconds the job may wait to start}
        batch: {type: [string, integer], description: 'A number of minions, or a percentage'}
        batch_wait: {type: number}
        max_failures: {type: [string, integer]}
        subset: {type: integer}
        ret: {type: string, description: Returners}
        ret_config: {type: string, description: "The prefix of the returners' alternative settings"}
        ret_kwargs: {type: object, description: "Overrides of the returners' settings, for a user who may run anything"}
        full_return: {type: boolean}
