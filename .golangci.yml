version: "2"

run:
  tests: true
  build-tags: [browser, examples, install]
  timeout: 20m

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - depguard
    - errorlint
    - forbidigo
    - misspell
    - nolintlint
    - unconvert
  exclusions:
    presets: [std-error-handling]
    rules:
      - {linters: [forbidigo], text: the tracker is given the time, path-except: collector/internal/tracker/}
  settings:
    forbidigo:
      forbid:
        - pattern: '^[tb]\.Skip(f|Now)?$'
          msg: a missing tool fails the run
        - pattern: '^time\.(Now|Since|Until|Sleep|After|NewTimer)$'
          msg: the tracker is given the time
    # The floors of docs/architecture.md. A test may import from any floor.
    depguard:
      rules:
        subjects:
          files: ["${config-path}/subjects/*.go"]
          list-mode: strict
          allow: [$gostd, github.com/decklog/decklog/subjects]
        record:
          files: ["${config-path}/record/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/decklog/decklog/subjects
          deny:
            - {pkg: github.com/decklog/decklog, desc: "record imports only subjects"}
        core:
          files: ["${config-path}/internal/core/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/decklog/decklog/subjects
            - github.com/decklog/decklog/record
            - github.com/decklog/decklog/internal/core
          deny:
            - {pkg: github.com/decklog/decklog, desc: "core is below history and the services"}
            - {pkg: k8s.io/client-go, desc: "readers of the log must not link client-go"}
        history:
          files: ["${config-path}/history/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/decklog/decklog/subjects
            - github.com/decklog/decklog/record
            - github.com/decklog/decklog/internal/core
            - github.com/decklog/decklog/history
          deny:
            - {pkg: github.com/decklog/decklog, desc: "history stands on core alone"}
            - {pkg: k8s.io/client-go, desc: "readers of the log must not link client-go"}
        collector:
          files: ["${config-path}/collector/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/decklog/decklog/subjects
            - github.com/decklog/decklog/record
            - github.com/decklog/decklog/internal/core
            - github.com/decklog/decklog/collector
          deny:
            - {pkg: github.com/decklog/decklog, desc: "a service stands on core alone"}
        tracker:
          files: ["${config-path}/collector/internal/tracker/**", "!$test"]
          deny:
            - {pkg: context, desc: "the tracker only decides"}
            - {pkg: sync, desc: "the tracker only decides"}
            - {pkg: math/rand, desc: "the tracker's decisions must be repeatable"}
            - {pkg: github.com/nats-io, desc: "the tracker does no I/O"}
            - {pkg: k8s.io/client-go, desc: "the tracker does no I/O"}
        replicator:
          files: ["${config-path}/replicator/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/decklog/decklog/subjects
            - github.com/decklog/decklog/record
            - github.com/decklog/decklog/internal/core
            - github.com/decklog/decklog/replicator
          deny:
            - {pkg: github.com/decklog/decklog, desc: "a service stands on core alone"}
        audit:
          files: ["${config-path}/internal/audit/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/decklog/decklog/subjects
            - github.com/decklog/decklog/record
            - github.com/decklog/decklog/internal/core
            - github.com/decklog/decklog/history
            - github.com/decklog/decklog/internal/audit
          deny:
            - {pkg: github.com/decklog/decklog, desc: "audit stands on history and core"}
        cli:
          files: ["${config-path}/internal/cli/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/decklog/decklog/subjects
            - github.com/decklog/decklog/record
            - github.com/decklog/decklog/internal/core
            - github.com/decklog/decklog/history
            - github.com/decklog/decklog/internal/audit
            - github.com/decklog/decklog/internal/cli
          deny:
            - {pkg: github.com/decklog/decklog, desc: "cli stands on audit, history and core"}
        commands:
          files: ["${config-path}/cmd/**", "!$test"]
          deny:
            - {pkg: github.com/decklog/decklog/internal/test, desc: "the product does not link its test tools"}

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/decklog/decklog]
