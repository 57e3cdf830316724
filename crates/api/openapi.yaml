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
        full_return: {type: boolean}
