version: 2
project_name: decklog

builds:
  - main: ./cmd/decklog
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64]
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    tags: [timetzdata]
    ldflags: ["-s -w -X main.release={{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - formats: [tar.gz]
    name_template: "decklog_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    files: [LICENSE, README*, docs, deploy/helm, deploy/manifests, deploy/*.yaml]

checksum:
  name_template: checksums.txt

release:
  github: {owner: decklog, name: decklog}
  draft: true
