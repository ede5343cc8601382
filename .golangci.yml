version: "2"

run:
  tests: true
  build-tags: [browser, install]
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
  settings:
    forbidigo:
      forbid:
        - pattern: '^[tb]\.Skip(f|Now)?$'
          msg: a missing tool fails the run
    # The import rules of docs/architecture.md.
    depguard:
      rules:
        subjects:
          files: ["${config-path}/subjects/*.go"]
          list-mode: strict
          allow: [$gostd, github.com/decklog/decklog/subjects]
        record:
          files: ["${config-path}/record/*.go"]
          list-mode: lax
          allow: [github.com/decklog/decklog/subjects, github.com/decklog/decklog/record]
          deny:
            - {pkg: github.com/decklog/decklog, desc: record imports only subjects}
        history:
          files: ["${config-path}/history/**", "!$test"]
          list-mode: lax
          allow: [github.com/decklog/decklog/subjects, github.com/decklog/decklog/record, github.com/decklog/decklog/history]
          deny:
            - {pkg: github.com/decklog/decklog, desc: history imports only subjects and record}
            - {pkg: k8s.io/client-go, desc: history reads the log alone}
        collector:
          files: ["${config-path}/collector/**"]
          deny:
            - {pkg: github.com/decklog/decklog/replicator, desc: the services share only the streams}
            - {pkg: github.com/decklog/decklog/history, desc: the collector does not depend on its readers}
        replicator:
          files: ["${config-path}/replicator/**"]
          deny:
            - {pkg: github.com/decklog/decklog/collector, desc: the services share only the streams}
            - {pkg: github.com/decklog/decklog/history, desc: the replicator reads only the sync feed}
        internal:
          files: ["${config-path}/internal/**", "!$test"]
          deny:
            - {pkg: github.com/decklog/decklog/collector, desc: shared packages do not import a service}
            - {pkg: github.com/decklog/decklog/replicator, desc: shared packages do not import a service}

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/decklog/decklog]
