openapi: 3.1.0
info:
  title: accelfarm
  version: 0.1.0
  description: |
    **Signing.** Requests are signed as RFC 9421 describes, with Ed25519. The signature covers `@method`, `@path`,
    `@query` and `@authority`, and `content-digest` (RFC 9530, sha-256) where there is a body. It carries `created`,
    within 300 s of the farm's clock, a `nonce` that is used once, and `keyid`, the public key in hex. A missing, wrong,
    stale or replayed signature gets 401, and too low a role 403. `x-roles` lists the roles that a route admits.

    **Tokens.** A route whose `security` lists them also takes a token, as Bearer or as the password of Basic. In the CI
    cache a caller writes to its scope, and reads that and then `main`. A guest reads only `main`.

    **Versions.** accelfarm's own programs send `Accelfarm-Protocol`, a number that every reply has too. One that the farm does
    not serve gets 403, with the command that installs the farm's. Other programs need not send it.

    **Cookies.** A route whose `security` lists `cookie` also takes a browser's session; see web.md.

    **Listings.** A saved folder is a blob of items, each folder before what it holds. An item is
    `KIND MODE SECONDS NANOSECONDS SIZE\0PATH\0VALUE\0`, where the numbers are decimal. KIND is `f`, `d`, `l`, `p` for a named
    pipe, or `h` for a hard link. VALUE is a link's target; for `h` the position, from 0, of an earlier item; or a file's chunks
    run together. Each is its digest, and then its size as 6 hex digits, up to 2 MiB. A hole stands among them as 62 zeros and
    its size as 8 hex digits, up to 2 GiB, and is no blob.

    **Errors** are RFC 9457 problem documents. The type `urn:accelfarm:incomplete` (409) means: upload the missing blobs,
    and ask again. Every reply has an `X-Request-Id`, which a problem repeats as `request_id`, unless it is routine, as a miss of
    the CI cache is. A request whose `Accept` starts with `text/html` gets its error as a page.

    **Trees.** A folder is a blob of entries sorted by the bytes of their names. Each is `KIND NAME\0VALUE\0`, where KIND
    is `file`, `exec`, `dir` or `link`, and VALUE is a digest or the link's target.

    **Batches.** Each blob is a line `DIGEST SIZE\n`, followed by that many bytes.

    **Bytes.** In a path or an argument, a byte that is not valid UTF-8 is written as U+EF00 plus its value.
security: [{signature: []}]
paths:
  /healthz:
    get:
      summary: Whether this daemon can work
      security: []
      responses:
        200: {description: The text "ok"}
        503: {description: 'The database, the folder of blobs or the bucket takes no writes; the log says which'}
  /v1/self:
    get:
      summary: The calling key, and how to reach the farm
      x-roles: [guest, read, cache, build, admin, worker]
      responses: {200: {$ref: '#/components/responses/KeyAndFarm'}, default: &problem {$ref: '#/components/responses/Problem'}}
  /v1/client/{machine}:
    parameters: &machine [{name: machine, in: path, required: true, schema: {type: string}, description: As `uname -m` prints it}]
    get:
      summary: The farm's own client, as a portable archive. A key's ticket will do as the Bearer
      security: &installers [{signature: []}, {bearer: []}, {basic: []}]
      x-roles: &everyone [guest, read, cache, build, admin, worker]
      responses: &archive {200: {description: A .tar.gz with one top folder, content: {application/gzip: {}}}, default: *problem}
  /v1/programs/{machine}:
    parameters: *machine
    get: {summary: 'The same, with the daemon and the worker', security: *installers, x-roles: *everyone, responses: *archive}
  /v1/status:
    get:
      summary: The namespace's workers, queue and cache
      security: &viewers [{signature: []}, {bearer: []}, {basic: []}, {cookie: []}]
      x-roles: &reading [read, cache, build, admin]
      responses:
        200:
          description: Status
          content:
            application/json:
              schema:
                required: [version, namespace, healthy, targets, workers, lost_workers, queue, blocked, cache, slurm, last_day]
                properties:
                  healthy: {type: boolean, description: As /healthz says}
                  lost_workers: {description: Those that fell silent in the last hour, items: {required: [id, name, slots, seen, silent_seconds]}}
                  blocked: {description: Queued work that no connected worker can run, items: {required: [target, kind, count, waiting_for]}}
                  last_day: {description: The sum of each series of /v1/history, additionalProperties: {type: integer}}
                  targets:
                    description: One for each target. A worker's slots, and its busy ones, count for each of its targets. Passes are among the units.
                    items:
                      required: [target, workers, slots, busy, blocked, toolchains, queued, running, passes]
                      properties: {queued: &kinds {required: [job, unit]}, running: *kinds}
                  workers:
                    items:
                      description: It runs "jobs" jobs, "units" compiles and "passes" passes, which fill "busy" slots.
                      required: [id, name, slots, busy, jobs, units, passes, memory, memory_in_use, seen, silent, silent_seconds, toolchains]
                      properties: {toolchains: {items: {$ref: '#/components/schemas/Toolchain'}}}
                  queue: {required: [queued, running, queued_passes, running_passes, by_toolchain]}
                  cache:
                    description: Past 10,000 results, their count may be up to a minute old. "percent_full" is of all namespaces.
                    required: [results, blobs, bytes, max_bytes, percent_full]
                  slurm: {type: array, items: {required: [target, partition, limit, running, pending, failures]}}
        default: *problem
  /v1/history:
    get:
      summary: What the namespace has done, on all daemons, in 30 to 60 stretches of time that end with the present one
      security: *viewers
      x-roles: *reading
      parameters: [{name: range, in: query, schema: {enum: [hour, day, week, month], default: day}}]
      responses:
        200:
          description: Sums
          content:
            application/json:
              schema:
                required: [start, step, series, mean_unit_microseconds]
                properties:
                  start: {type: integer, description: Seconds since 1970}
                  step: {type: integer, description: The seconds in a stretch}
                  mean_unit_microseconds: {type: integer, description: Of the units kept in the last month}
                  series:
                    required: [job_hits, job_misses, job_microseconds_saved, job_waits, job_microseconds_waited,
                               unit_lookups, unit_misses, unit_waits, unit_microseconds_waited, units_kept,
                               units_kept_microseconds, cache_hits, cache_misses, unit_hits, unit_microseconds_saved,
                               pass_hits, pass_runs]
                    additionalProperties: {items: {type: integer}}
        default: *problem
  /v1/counts:
    post:
      summary: Add to the namespace's hits and misses; a launcher's agent sends what has happened since its last call
      x-roles: *reading
      requestBody:
        content:
          application/json:
            schema:
              properties: {farm_hits: &count {type: integer, minimum: 0}, farm_runs: *count, local_runs: *count,
                           microseconds_saved: *count, pass_hits: *count, pass_runs: *count}
      responses: {200: {description: Counted}, default: *problem}
  /metrics:
    get:
      summary: The namespace's metrics; see monitoring.md
      security: &tokens [{signature: []}, {bearer: []}, {basic: []}]
      x-roles: *reading
      responses: {200: {description: The text format of Prometheus, content: {text/plain: {}}}, default: *problem}
  /v1/toolchains:
    get:
      summary: The distinct toolchains of live workers, and of Slurm's when they last ran, with their contents
      description: '"unseen" is true where a pool of Slurm has never had a worker. With start, a key that can build starts one.'
      x-roles: *reading
      parameters: [{name: start, in: query, schema: {type: string}}]
      responses:
        200:
          description: Toolchains
          content:
            application/json:
              schema: {required: [toolchains], properties: {toolchains: {items: {$ref: '#/components/schemas/Toolchain'}}}}
        default: *problem

  /cache/ccache/{path}:
    parameters: &path [{name: path, in: path, required: true, schema: {type: string}, description: 'The key, slashes included'}]
    get: &entry-get
      summary: Read an entry; a miss is 404
      security: *tokens
      x-roles: &cache-reading [guest, read, cache, build, admin]
      responses: {200: {description: Its bytes, content: {application/octet-stream: {}}}, default: *problem}
    put: &entry-put
      summary: Write or replace an entry
      security: *tokens
      x-roles: &cache-writing [cache, build, admin]
      requestBody: {content: {application/octet-stream: {}}}
      responses: {201: {description: Stored}, default: *problem}
    delete:
      summary: Remove an entry from the caller's scope
      security: *tokens
      x-roles: *cache-writing
      responses: {204: {description: It is not there any more}, default: *problem}
  /cache/sccache/{path}:
    parameters: *path
    get: *entry-get
    put: *entry-put
    x-propfind:
      summary: WebDAV's PROPFIND, at depth 0. Every path that ends in a slash is a folder.
      security: *tokens
      x-roles: *cache-reading
      responses: {207: {description: Its properties, content: {application/xml: {}}}, default: *problem}
  /cache/bazel/{path}:
    description: |
      The path ends in `cas/SHA256`, whose body must have that digest, or in `ac/SHA256`, which is a hit only while the
      caller can read every blob that it names.
    parameters: *path
    get: *entry-get
    put: *entry-put
  /cache/gradle/{path}:
    parameters: *path
    get: *entry-get
    put: *entry-put

  /v1/cache/entries:
    get:
      summary: The saved folders that the caller may read, its own first and then the newest; for an admin, all
      security: *tokens
      x-roles: *cache-reading
      parameters:
        - {name: prefix, in: query, schema: {type: string}}
        - {name: limit, in: query, schema: {type: integer, default: 1000, maximum: 100000}}
      responses:
        200:
          description: Entries
          content: {application/json: {schema: {required: [entries], properties: {entries: {items: {$ref: '#/components/schemas/Entry'}}}}}}
        default: *problem
    post:
      summary: Keep a listing under a key, once neither it nor any of its chunks is missing
      security: *tokens
      x-roles: *cache-writing
      requestBody:
        content:
          application/json:
            schema: {required: [key, listing], properties: {key: {type: string}, listing: {$ref: '#/components/schemas/Digest'}}}
      responses: {201: {description: '{"key": KEY, "scope": SCOPE}'}, default: *problem}
    delete:
      summary: Remove a saved folder from the caller's scope, or as admin from any
      security: *tokens
      x-roles: *cache-writing
      parameters:
        - {name: key, in: query, required: true, schema: {type: string}}
        - {name: scope, in: query, schema: {type: string}}
      responses: {200: {description: The entry}, default: *problem}
  /v1/cache/lookup:
    post:
      summary: The saved folder with this key, or else the newest under the first prefix that has one, if it is whole
      security: *tokens
      x-roles: *cache-reading
      requestBody:
        content:
          application/json:
            schema: {required: [key], properties: {key: {type: string}, fallbacks: {maxItems: 32, items: {type: string}}}}
      responses: {200: {description: '{"entry": ENTRY or null}'}, default: *problem}
  /v1/cache/chunks:
    post:
      summary: Upload a batch of chunks and listings, of up to 80 MiB; Content-Encoding may be zstd
      security: *tokens
      x-roles: *cache-writing
      requestBody: {content: {application/vnd.accelfarm.blobs: {}}}
      responses: {201: {description: '{"stored": COUNT}'}, default: *problem}
  /v1/cache/chunks/missing:
    post:
      summary: Which of these the caller must upload before it can name them
      description: The body may add "size", that of the whole entry, which gets 413 if the store could never hold it.
      security: *tokens
      x-roles: *cache-writing
      requestBody: {$ref: '#/components/requestBodies/Digests'}
      responses: {200: {description: '{"missing": [DIGEST, ...]}'}, default: *problem}
  /v1/cache/chunks/fetch:
    post:
      summary: Download the listing of an entry that the caller may read, or its chunks; Accept-Encoding may be zstd
      security: *tokens
      x-roles: *cache-reading
      requestBody:
        content:
          application/json:
            schema:
              required: [listing]
              properties:
                listing: {$ref: '#/components/schemas/Digest'}
                wanted: {type: string, description: 'A 0 or a 1 for each distinct chunk, in the order of first use'}
                check: {type: boolean, default: true, description: 'Whether the farm hashes the chunks, and breaks off at a damaged one'}
      responses: {200: {description: The batch, content: {application/vnd.accelfarm.blobs: {}}}, default: *problem}
  /v1/cache/scopes:
    get:
      summary: Entries and bytes for each tool, in the scopes that the caller may read; for an admin, in all
      description: Past 10,000 entries, the figures may be up to a minute old.
      security: *viewers
      x-roles: *reading
      responses:
        200:
          description: Scopes
          content: {application/json: {schema: {required: [scopes], properties: {scopes: {items: {required: [scope, tool, entries, bytes, saved]}}}}}}
        default: *problem
  /v1/cache/scope:
    get:
      summary: Up to 100 of one tool's entries in one scope, in the order of their keys
      security: *viewers
      x-roles: *reading
      parameters:
        - {name: scope, in: query, required: true, schema: {type: string}}
        - {name: tool, in: query, required: true, schema: {enum: [archive, ccache, sccache, bazel, gradle]}}
        - {name: prefix, in: query, schema: {type: string}}
        - {name: after, in: query, schema: {type: string}, description: The "next" of the page before}
      responses:
        200:
          description: Entries
          content: {application/json: {schema: {required: [entries], properties: {entries: {items: {required: [key, size, saved, saved_by]}}}}}}
        default: *problem
  /v1/cache/search:
    get:
      summary: Up to 100 entries whose keys hold a text, in all scopes that the caller can read
      security: *viewers
      x-roles: *reading
      parameters:
        - {name: text, in: query, required: true, schema: {type: string}, description: ASCII letters match in either case}
        - {name: scope, in: query, schema: {type: string}}
        - {name: tool, in: query, schema: {type: string}}
      responses:
        200:
          description: Entries
          content: {application/json: {schema: {required: [entries, truncated], properties: {entries: {items: {required: [key, scope, tool, size, saved, saved_by]}}}}}}
        default: *problem

  /v1/blobs:
    post:
      summary: Upload a batch of up to 16 MiB
      x-roles: &uploading [cache, build, admin, worker]
      requestBody: {content: {application/vnd.accelfarm.blobs: {}}}
      responses: {201: {description: '{"stored": COUNT}'}, default: *problem}
  /v1/blobs/missing:
    post:
      summary: Which of these blobs the namespace lacks
      x-roles: *uploading
      requestBody: {$ref: '#/components/requestBodies/Digests'}
      responses: {200: {description: '{"missing": [DIGEST, ...]}'}, default: *problem}
  /v1/blobs/fetch:
    post:
      summary: Download blobs as a batch, in the order asked
      x-roles: &downloading [read, cache, build, admin, worker]
      requestBody: {$ref: '#/components/requestBodies/Digests'}
      responses: {200: {description: The batch, content: {application/vnd.accelfarm.blobs: {}}}, default: *problem}
  /v1/blobs/{id}:
    parameters: &id [{$ref: '#/components/parameters/Id'}]
    get:
      summary: Download the blob with this SHA-256
      x-roles: *downloading
      responses: {200: {description: Its bytes, content: {application/octet-stream: {}}}, default: *problem}
    put:
      summary: Upload the blob with this SHA-256
      x-roles: *uploading
      requestBody: {content: {application/octet-stream: {}}}
      responses: {201: {description: Stored}, default: *problem}
  /v1/blobs/{id}/check:
    parameters: *id
    post:
      summary: Read a blob again, and drop it if it is damaged
      x-roles: *downloading
      responses: {200: {description: '{"intact": BOOLEAN}'}, default: *problem}

  /v1/sources:
    post:
      summary: Fetch a git source, and say what a client needs to plan its jobs
      description: A prefix that is not allowed gets 403, and a git server's failure, a missing ref or a timeout 424.
      x-roles: &building [build, admin]
      parameters: [&watch {name: watch, in: query, schema: {type: string}, description: 'A name for GET /v1/fetches/{id}'}]
      requestBody:
        content:
          application/json:
            schema: {required: [git], properties: {git: {type: string}, ref: {type: string}, manifest: {type: object}}}
      responses:
        200: {description: '"source" resolved, its "manifest", and the "recipe" and "targets" that its files suggest'}
        default: *problem
  /v1/jobs:
    post:
      summary: Submit a job
      description: >-
        A kept result comes back at once, or once the servers that it fetched from have confirmed it. With no fitting
        toolchain the answer is 422, and lists what there is.
      x-roles: *building
      parameters: [*watch]
      requestBody:
        content:
          application/json:
            schema:
              required: [target, source]
              additionalProperties: false
              properties:
                target: {type: string, description: 'A target, or an entry of the manifest''s targets'}
                source: {$ref: '#/components/schemas/Source'}
                manifest: {$ref: accelfarm.schema.json, description: By default the source's accelfarm.json}
                no_cache: {type: boolean}
                update: {type: boolean, description: Solve an environment that is not pinned anew}
                abandon_after: {type: integer, description: Cancel the job once nobody has asked about it for this many seconds}
      responses: {201: &job {$ref: '#/components/responses/Job'}, default: *problem}
    get:
      summary: Recent jobs, newest first, without their manifest, misses and provenance
      security: *viewers
      x-roles: *reading
      parameters:
        - {name: state, in: query, schema: {type: string}, description: 'A state, or "cached"'}
        - {name: target, in: query, schema: {type: string}}
        - {name: key, in: query, schema: {type: string}, description: 'The name of the key that submitted them, in either case'}
        - {name: commit, in: query, schema: {type: string}, description: 'The commit of a git source, or its start'}
        - {name: before, in: query, schema: {type: string}, description: The "next" of the page before}
        - {name: brief, in: query, schema: {enum: [0, 1]}, description: 'Leaves out the result and waiting_for, and so is quick for jobs of any size'}
        - {name: limit, in: query, schema: {type: integer, default: 50, maximum: 1000}}
      responses:
        200:
          description: Jobs
          content: {application/json: {schema: {required: [jobs], properties: {next: {type: string, description: Absent on the last page}, jobs: {items: {$ref: '#/components/schemas/Job'}}}}}}
        default: *problem
  /v1/jobs/{id}:
    parameters: *id
    get:
      summary: One job; with wait, once it has ended
      security: *viewers
      x-roles: *reading
      parameters: [&wait {$ref: '#/components/parameters/Wait'}]
      responses: {200: *job, default: *problem}
  /v1/jobs/{id}/log:
    parameters: *id
    get:
      summary: About 1 MiB of the log; with wait, once there is more
      security: *viewers
      x-roles: *reading
      parameters:
        - *wait
        - {name: offset, in: query, schema: {type: integer, default: 0}}
        - {name: state, in: query, schema: {type: string}, description: Also answer once the job's state is not this one}
      responses:
        200:
          description: Bytes as the job printed them, terminal escapes included
          headers:
            Accelfarm-Job-State: {schema: {type: string}}
            Accelfarm-Log-Complete: {schema: {enum: ['?0', '?1']}, description: Whether nothing follows these bytes}
          content: {text/plain: {}}
        default: *problem
  /v1/jobs/{id}/units:
    parameters: *id
    get:
      summary: When and where the job's units ran; for a cached job, those of its build
      description: Times are milliseconds since 1970. A unit that ends is missing for up to a second.
      security: *viewers
      x-roles: *reading
      responses:
        200:
          description: The timeline
          content:
            application/json:
              schema:
                required: [now, queued, started, finished, waited, lost, units, truncated]
                properties:
                  waited: {type: integer, description: The job's time in the queue}
                  lost: {type: [integer, 'null'], description: What its earlier attempts spent on workers}
                  truncated: {type: boolean, description: Only the first 5000 to end are kept}
                  units:
                    items:
                      required: [id, worker, state, queued, started, finished]
                      properties: {name: {type: string}, output: {type: string}, pass: {type: boolean}, memory: {type: integer}, state: {enum: [running, kept, not kept]}}
        default: *problem
  /v1/jobs/{id}/artifact:
    parameters: *id
    get:
      summary: Download one artifact, always as an attachment
      security: *viewers
      x-roles: *reading
      parameters: [{name: path, in: query, required: true, schema: {type: string}}]
      responses: {200: {description: Its bytes, content: {application/octet-stream: {}}}, default: *problem}
  /v1/jobs/{id}/cancel:
    parameters: *id
    post:
      summary: Cancel one's own job, or as admin any; its work stops once no other job wants it
      x-roles: *building
      responses: {200: *job, default: *problem}
  /v1/purge:
    get:
      summary: When the namespace last had a purge. Launchers drop their copies of results when that changes
      x-roles: *reading
      responses: {200: {description: '"last", in microseconds since 1970, or 0'}, default: *problem}
    post:
      summary: Remove the results of a job; or as admin, those of a key or a worker
      x-roles: *building
      requestBody:
        content:
          application/json:
            schema: {maxProperties: 1, properties: {job: {type: string}, key: {type: string}, worker: {type: string}}}
      responses: {200: {description: 'How many of each kind were removed, such as "results" and "entries"'}, default: *problem}

  /v1/results/{id}:
    parameters: *id
    get:
      summary: The records kept for a unit's command, whose key is the SHA-256 of its canonical JSON
      description: common/observe/record.h and observation.h give a record's format.
      x-roles: *downloading
      parameters:
        - &lease {name: lease, in: query, schema: {type: string}, description: 'From a worker: the job that it asks for'}
        - {name: lineage, in: query, schema: {type: string}, description: Finds an earlier run where there is no record}
        - {name: place, in: query, schema: {type: string}, description: Chooses among those}
        - {name: kin, in: query, schema: {type: string}, description: 'Also lists, as "kin", records of other commands that were queued with it'}
      responses: {200: {$ref: '#/components/responses/Records'}, default: *problem}
  /v1/costs/{id}:
    parameters: *id
    get:
      summary: How long the compile of that lineage last took, as "microseconds"; 0 where that is unknown or short
      x-roles: [worker]
      parameters:
        - *lease
        - {name: place, in: query, schema: {type: string}, description: Chooses among those of one lineage}
      responses: {200: {description: The cost}, default: *problem}
  /v1/units:
    post:
      summary: Queue a unit, or join an equal one
      description: |
        With wait, it answers as a request for that unit would. A worker's unit belongs to the job whose lease it names, or is a
        pass of such a compile.
      x-roles: &running [build, admin, worker]
      parameters: [*wait, *lease]
      requestBody:
        content:
          application/vnd.accelfarm.blobs: {schema: {description: The JSON below as one line, and then a batch of blobs to store}}
          application/json:
            schema:
              required: [toolchain, command, inputs, lineage, place]
              properties:
                toolchain: {type: string, description: TARGET/NAME@VERSION}
                fingerprint: {type: string, description: 'The start of the IDENTITY:STAMP that the worker must have'}
                environment: {$ref: '#/components/schemas/Digest', description: 'Of one that a job has used; "machine" then names its CPU'}
                command: {type: object, description: As in a record}
                inputs: {type: array, description: '[PATH, KIND, VALUE] as in an observation, each folder before what it holds; for an exact command, a file''s mode follows, and then true for a compiler''s file'}
                times: {type: array, description: Each input's time in nanoseconds}
                lineage: {$ref: '#/components/schemas/Digest'}
                place: {$ref: '#/components/schemas/Digest'}
                kin: {$ref: '#/components/schemas/Digest'}
                roots: {type: array, description: The folders that may lie elsewhere for its kin}
                variables: {type: object, description: 'For a compiler that is among the inputs, beside those of the command'}
                search_path: {type: string, description: The PATH of such a compiler}
                unless_full: {type: boolean, description: Do not queue it if it would have to wait}
                terminal: {type: object, description: 'TERM and COLUMNS, to make stderr a terminal'}
                utc_offset: {type: integer, description: 'Of the caller''s time zone, in seconds'}
                memory: {type: string}
                no_cache: {type: boolean, description: Join no other unit}
                again: {type: boolean, description: Join none with other times}
      responses: {200: {description: '{"state": "full"}; or with wait, as for the unit'}, 201: {description: '{"id": ID}'}, default: *problem}
  /v1/units/{id}:
    parameters: *id
    get:
      summary: A unit; with wait, once it has ended. One that nobody asks about for 8 s is cancelled.
      x-roles: *running
      parameters: [*wait, *lease]
      responses: {200: {$ref: '#/components/responses/Records'}, default: *problem}

  /v1/environments:
    get:
      summary: The 200 environments and pushed images that the namespace has used last
      security: *viewers
      x-roles: *reading
      responses:
        200:
          description: Both lists, the latest first. A size is that of the blobs.
          content:
            application/json:
              schema:
                required: [environments, images]
                properties:
                  environments: {items: {required: [digest, declared, machine, packages, size, used, workers]}}
                  images: {items: {required: [image, size, pushed]}}
        default: *problem
  /v1/images:
    post:
      summary: Push an image
      x-roles: *building
      requestBody: {description: An OCI or a "docker save" archive, content: {application/x-tar: {}}}
      responses: {201: {description: '{"image": "sha256:HEX"}, and "name" where the archive has one'}, default: *problem}
  /v1/fetches:
    post:
      summary: Download a file into the store, or list a repository's refs, for the job that runs under a lease
      description: A refusal and a server's failure are answers too, and have a "failure".
      x-roles: [worker]
      parameters: &fetching [*watch, {name: lease, in: query, required: true, schema: {type: string}}]
      requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/Fetch'}}}}
      responses:
        200: {description: The answer, content: {application/json: {schema: {$ref: '#/components/schemas/Fetch'}}}}
        default: *problem
  /v1/fetches/pack:
    post:
      summary: Answer one request of git's upload-pack protocol, as a server with only the given refs would
      x-roles: [worker]
      parameters: *fetching
      requestBody:
        content:
          application/json:
            schema:
              required: [seen, text, wants]
              properties:
                seen: {$ref: '#/components/schemas/Fetch'}
                text: {type: string, description: The request's packets}
                version: {enum: [0, 2]}
                wants: {items: {type: string}}
                history: {type: boolean, description: It wants more than those commits alone}
      responses: {200: {description: The reply of git, content: {application/octet-stream: {}}}, default: *problem}
  /v1/fetches/{id}:
    parameters: *id
    get:
      summary: What this daemon is fetching for the request whose "watch" is this name
      x-roles: [build, admin, worker]
      responses: {200: {description: '{"address": URL, "bytes": COUNT}, or {}'}, default: *problem}

  /v1/keys:
    post:
      summary: Admit a public key
      x-roles: [admin]
      requestBody:
        content:
          application/json:
            schema:
              required: [name, public_key, role]
              properties:
                name: {type: string}
                public_key: {type: string}
                role: {$ref: '#/components/schemas/Role'}
                namespace: {type: string}
                scope: {type: string}
                expires_in: {type: integer, description: Seconds}
      responses: {201: {$ref: '#/components/responses/KeyAndFarm'}, default: *problem}
    get:
      summary: The keys that the caller manages
      x-roles: [admin]
      responses:
        200:
          description: Keys
          content: {application/json: {schema: {required: [keys], properties: {keys: {items: {$ref: '#/components/schemas/Key'}}}}}}
        default: *problem
  /v1/keys/{id}:
    parameters: *id
    delete:
      summary: Revoke the key with this name
      x-roles: [admin]
      parameters: [{name: namespace, in: query, schema: {type: string}}]
      responses: {200: {description: The key}, default: *problem}
  /v1/tokens:
    post:
      summary: Make a token
      x-roles: [admin]
      requestBody:
        content:
          application/json:
            schema:
              required: [name, role]
              properties:
                name: {type: string}
                role: {enum: [guest, read, cache]}
                namespace: {type: string}
                scope: {type: string}
                expires_in: {type: integer, description: Seconds, default: 7776000}
      responses: {201: {description: 'As in the list, with the secret as "token", "url", "install" as for a key, and any "tls_pin"'}, default: *problem}
    get:
      summary: The tokens that the caller manages
      x-roles: [admin]
      responses:
        200:
          description: Tokens
          content:
            application/json:
              schema: {required: [tokens], properties: {tokens: {items: {required: [name, role, namespace, scope, created, expires, revoked]}}}}
        default: *problem
  /v1/tokens/{id}:
    parameters: *id
    delete:
      summary: Revoke the token with this name
      x-roles: [admin]
      parameters: [{name: namespace, in: query, schema: {type: string}}]
      responses: {200: {description: The token's description}, default: *problem}

  /v1/workers/{id}:
    parameters: *id
    put:
      summary: Register a worker under an id that it chooses, or replace its toolchains
      x-roles: [worker]
      requestBody:
        content:
          application/json:
            schema:
              required: [name, slots, toolchains]
              properties:
                toolchains: {items: {$ref: '#/components/schemas/Toolchain'}, description: 'Each may list the architectures that it "runs"'}
                slots: {type: integer, minimum: 1, maximum: 1024}
                memory: {type: integer, description: Bytes for all that it runs}
                draining: {type: boolean, description: It takes only the units of its own jobs}
                restarted: {type: boolean, description: Its earlier leases are void}
      responses: {200: {description: Registered}, default: *problem}
    delete:
      summary: Leave, and hand unfinished work back
      x-roles: [worker]
      responses: {200: {description: Gone}, default: *problem}
  /v1/workers/{id}/heartbeat:
    parameters: *id
    post:
      summary: Stay registered for 20 s, extend leases by 15 s, and add to their logs
      x-roles: [worker]
      requestBody:
        content:
          application/json:
            schema:
              properties:
                leases: {items: {required: [lease], properties: {memory: {type: integer}, offset: {type: integer}, log: {contentEncoding: base64}}}}
      responses: {200: {description: '{"lost": [LEASE, ...]}'}, 410: {description: Register again}, default: *problem}
  /v1/workers/{id}/lease:
    parameters: *id
    post:
      summary: Take the next action that the worker can run; with wait, once there is one
      x-roles: [worker]
      parameters: [*wait, {name: kind, in: query, schema: {enum: [job, unit], default: job}}]
      responses:
        200: {description: '{"lease": null}, or "lease", "kind", "toolchain", "request", "farm_slots", "no_cache" and "purged_at". A batch of the unit''s small inputs may follow that line'}
        default: *problem
  /v1/workers/{id}/result:
    parameters: *id
    post:
      summary: End a lease. The state "error" blames the farm, and "crowded" a lack of memory; the action is then tried again.
      x-roles: [worker]
      requestBody:
        content:
          application/vnd.accelfarm.blobs: {schema: {description: The JSON below as one line, and then a batch of blobs to store}}
          application/json:
            schema:
              required: [lease, state]
              properties:
                state: {enum: [succeeded, failed, error, crowded]}
                message: {type: string}
                next: {type: boolean, description: Asks for another lease of the same kind}
                result: {description: '"toolchain", with a job''s "artifacts" and "had_hardware", or a unit''s "record", "blobs", "keep" and "peak_memory"; when crowded, "peak_memory" and "alone"'}
      responses: {200: {description: As for a lease}, 410: {description: The lease has ended}, default: *problem}

  /:
    get: &page
      summary: A status page; see web.md
      security: *viewers
      x-roles: *reading
      responses: {200: {description: The page, content: {text/html: {}}}, default: *problem}
  /jobs: {get: *page}
  /jobs/{id}: {parameters: *id, get: *page}
  /workers: {get: *page}
  /cache: {get: *page}
  /assets/{id}:
    parameters: *id
    get:
      summary: A script, a style sheet or an image of the pages
      security: *viewers
      x-roles: *reading
      responses: {200: {description: The file}, default: *problem}
  /v1/logins:
    post:
      summary: Make a link that logs one browser in, to read as the calling key
      x-roles: *reading
      responses: {201: {description: '{"url": URL, "expires_in": SECONDS}'}, default: *problem}
  /login:
    parameters: [{name: to, in: query, schema: {type: string, default: /}, description: The page to go on to}]
    get:
      summary: Trade a login link for a cookie; without a good code or a session the answer is 401
      security: []
      parameters: [{name: code, in: query, required: true, schema: {type: string}}]
      responses: {303: {description: With Set-Cookie}, default: *problem}
    post:
      summary: Trade a token with the role read or cache for a cookie
      security: []
      requestBody: {content: {application/x-www-form-urlencoded: {schema: {required: [token]}}}}
      responses: {303: {description: With Set-Cookie}, default: *problem}
  /logout:
    post:
      summary: End the session of the request's cookie
      security: *viewers
      x-roles: *reading
      responses: {303: {description: To the overview}, default: *problem}

components:
  securitySchemes:
    signature: {type: apiKey, in: header, name: Signature, description: RFC 9421}
    bearer: {type: http, scheme: bearer}
    basic: {type: http, scheme: basic}
    cookie: {type: apiKey, in: cookie, name: accelfarm-FARM, description: As /login sets it}
  parameters:
    Id: {name: id, in: path, required: true, schema: {type: string}}
    Wait: {name: wait, in: query, schema: {type: integer, default: 0}, description: 'Seconds to wait; at most 300 count'}
  requestBodies:
    Digests:
      content:
        application/json:
          schema: {required: [digests], properties: {digests: {maxItems: 10000, items: {$ref: '#/components/schemas/Digest'}}}}
  responses:
    Problem:
      description: An error
      content: {application/problem+json: {schema: {required: [type, title, status, detail], properties: {request_id: {type: string}}}}}
    Job:
      description: The job
      content: {application/json: {schema: {$ref: '#/components/schemas/Job'}}}
    KeyAndFarm:
      description: The key, and what goes into its client.json
      content:
        application/json:
          schema:
            required: [key, url, farm_key, version, time, install]
            properties:
              key: {$ref: '#/components/schemas/Key'}
              tls_pin: {type: string}
              install: {required: [command, ticket, machine], description: How to get the farm's own programs}
    Records:
      description: |
        A line of JSON, then a batch with the first record and, up to 32 MiB, its outputs. The line has "records", each
        with a digest as "record" and the farm's "signature" of "accelfarm unit record DIGEST". A lookup may add
        "earlier" and "fresh"; a unit adds "state" and perhaps "message".
      content: {application/vnd.accelfarm.blobs: {}}
  schemas:
    Digest: {type: string, pattern: '^[0-9a-f]{64}$'}
    Role: {enum: [guest, read, cache, build, admin, worker]}
    Key:
      required: [name, role, namespace, scope, public_key, created, expires, revoked]
      properties: {role: {$ref: '#/components/schemas/Role'}}
    Entry:
      required: [key, scope, listing, size, saved, saved_by]
      properties: {listing: {$ref: '#/components/schemas/Digest'}, size: {type: integer, description: Of its files}}
    Source:
      description: A request gives "tree", or "git" with perhaps "ref" and "commit". A job has what that came to.
      properties:
        tree: {$ref: '#/components/schemas/Digest'}
        history: {$ref: '#/components/schemas/Digest', description: The commit of an uploaded tree for commit_info}
        lock: {$ref: '#/components/schemas/Digest', description: The accelfarm.lock of an uploaded tree; a git source has its own}
        git: {type: string}
        ref: {type: string}
        commit: {type: string, description: The request is refused with 409 if the ref has moved from it}
        submodules: {items: {required: [git, commit, path]}}
    Fetch:
      description: What a job was given for one address
      oneOf: [{required: [url]}, {required: [git]}]
      properties:
        url: {type: string}
        sha256: {$ref: '#/components/schemas/Digest'}
        size: {type: integer}
        git: {type: string}
        refs: {additionalProperties: {type: string}, description: 'Ids by full name, as git ls-remote prints them'}
        head: {type: string, description: The branch that HEAD names}
        prefixes: {items: {type: string}, description: Of the refs that the job asked for}
        tips: {items: {type: string}, description: The branches and tags of which it cloned one commit}
        commits: {items: {type: string}, description: Those that it fetched by id}
        history: {type: boolean, description: It fetched more than single commits}
        pinned: {type: boolean, description: By the lock or by deps}
        failure: {enum: [refused, missing, broken], description: A result with a broken fetch is never a hit}
        message: {type: string}
    Toolchain:
      required: [target, name, version, identity]
      properties:
        identity: {$ref: '#/components/schemas/Digest'}
        stamp: {$ref: '#/components/schemas/Digest', description: Absent while the toolchain is changing}
        rank: {type: integer, description: Lower is preferred}
        archs: {items: {type: string}}
        features: {items: {type: string}}
        contents: {description: '"tools" (paths by name), "parts" (digests by path) and "roots" (its folders)'}
    Artifact:
      required: [path, sha256, size]
      properties:
        path: {type: string}
        sha256: {$ref: '#/components/schemas/Digest'}
        size: {type: integer}
        executable: {type: boolean}
        holds:
          description: What code it holds
          properties:
            machines: {items: {type: string}}
            instruction_set: {type: string}
            glibc: {type: string}
            gpu_archs: {items: {type: string}}
            kernel_count: {type: integer}
            kernels: {items: {type: string}}
            needs: {items: {type: string}, description: The shared libraries that it loads}
            farm_only: {items: {type: string}, description: Those of them that exist only on the farm}
        link: {type: string, description: 'For a symbolic link: its target, which the digest and size then describe'}
    Job:
      description: Only a brief list leaves out "artifacts" and "units".
      required: [id, url, name, target, state, cached, worker, message, key, source, created, started, finished]
      additionalProperties: false
      properties:
        id: {type: string}
        url: {type: string, description: Its page}
        project: {type: string, description: 'The name in its manifest, if that has one'}
        name: {type: string}
        target: {type: string}
        state: {enum: [queued, running, succeeded, failed, cancelled, error]}
        cached: {type: boolean}
        worker: {type: [string, 'null']}
        artifacts: {items: {$ref: '#/components/schemas/Artifact'}}
        worker_id: {type: string, description: 'While it runs, as in /v1/status'}
        units: {required: [compiled, cached]}
        passes: {required: [run, cached]}
        misses: {items: {required: [name, reasons]}, description: 'Why its first 1,000 compiled units missed, with their "output" and what they were "compared_with"'}
        message: {type: [string, 'null']}
        waiting_for: {type: string}
        exit_status: {type: integer}
        test: {enum: [passed, failed, not run]}
        tests: {required: [passed, failed, skipped, cases], description: The JUnit results among its reports}
        compile_commands: {$ref: '#/components/schemas/Digest'}
        key: {type: string, description: The name of the key that submitted it}
        source: {$ref: '#/components/schemas/Source'}
        deps: {items: {oneOf: [{required: [git, commit]}, {required: [url, sha256]}]}}
        fetched: {items: {$ref: '#/components/schemas/Fetch'}, description: What its build cloned and downloaded}
        environment: {required: [digest, declared, machine], description: 'With its "image" and "packages", as in accelfarm.lock'}
        manifest: {type: object, description: The settings of this one job}
        toolchain: {$ref: '#/components/schemas/Toolchain'}
        purged: {type: boolean, description: 'It has lost its artifacts and provenance, and its message says why'}
        provenance: {required: [payloadType, payload, signatures], description: 'A DSSE envelope, signed with farm_key'}
        created: {type: string}
        started: {type: [string, 'null'], description: 'For a cached job, these two are those of the build'}
        finished: {type: [string, 'null']}
