#!/usr/bin/env bash
# Makes the named programs available in the cache's bin folder. Each comes from
# KUBEBUILDER_ASSETS or PATH if it is there, else from conda-forge if micromamba
# or conda is present (promtool: from apt), else from the Go modules pinned beside this script.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
cache=${DECKLOG_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/decklog}
bin=$cache/bin
mkdir -p "$bin"

# describe NAME sets the conda package (empty where conda-forge's is missing or
# too old), the Go module's folder (empty where the package has its version),
# the Go package, and how long it takes to build.
describe() {
  case $1 in
    etcd) set -- "" etcd go.etcd.io/etcd/server/v3 "2 minutes" ;;
    kube-apiserver) set -- kubernetes-server=1.34.3 kubernetes k8s.io/kubernetes/cmd/kube-apiserver "7 minutes" ;;
    kube-controller-manager) set -- kubernetes-server=1.34.3 kubernetes k8s.io/kubernetes/cmd/kube-controller-manager "2 minutes" ;;
    kubectl) set -- kubernetes-client=1.34.3 kubernetes k8s.io/kubernetes/cmd/kubectl "1 minute" ;;
    golangci-lint) set -- golangci-lint=2.12.2 golangci-lint github.com/golangci/golangci-lint/v2/cmd/golangci-lint "3 minutes" ;;
    controller-gen) set -- "" controller-gen sigs.k8s.io/controller-tools/cmd/controller-gen "2 minutes" ;;
    helm) set -- kubernetes-helm=4.2.0 helm helm.sh/helm/v4/cmd/helm "6 minutes" ;;
    promtool) set -- "" promtool github.com/prometheus/prometheus/cmd/promtool "10 minutes" ;;
    goreleaser) set -- goreleaser=2.11.2 "" github.com/goreleaser/goreleaser/v2@v2.15.1 "15 minutes" ;;
    *) echo "install.sh: unknown tool $1" >&2; exit 2 ;;
  esac
  conda_package=$1 module=$2 go_package=$3 build_time=$4
}

from_machine() {
  local path=${KUBEBUILDER_ASSETS:-/nonexistent}/$1
  [ -x "$path" ] || path=$(command -v "$1") || return 1
  # Version 1 of the linter cannot read this project's configuration.
  [ "$1" != golangci-lint ] || "$path" version 2>&1 | grep -q 'version v\?2\.' || return 1
  ln -sf "$path" "$bin/$1"
}

from_conda() {
  local conda prefix=$cache/conda/${conda_package%=*}
  [ -n "$conda_package" ] && conda=$(command -v micromamba || command -v conda) || return 1
  if [ ! -x "$prefix/bin/$1" ]; then
    echo "Installing $conda_package from conda-forge" >&2
    "$conda" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$conda_package" >&2 || return 1
  fi
  [ -x "$prefix/bin/$1" ] && ln -sf "$prefix/bin/$1" "$bin/$1"
}

# conda-forge has no promtool. Debian's is unpacked, not installed, so this needs no root.
from_debian() {
  local package unpacked=$cache/debian
  [ "$1" = promtool ] && command -v apt-get >/dev/null && mkdir -p "$unpacked" || return 1
  for package in promtool prometheus; do
    if (cd "$unpacked" && apt-get download -qq "$package" && dpkg-deb -x "$package"_*.deb . && usr/bin/promtool --version) >/dev/null 2>&1; then
      ln -sf "$unpacked/usr/bin/promtool" "$bin/$1"
      return
    fi
  done
  return 1
}

from_source() {
  local ldflags="-s -w" version
  echo "Building $1 from Go modules. This happens once and takes about $build_time on two cores." >&2
  if [ "$module" = kubernetes ]; then
    # Kubernetes learns its own version at link time.
    version=$(go -C "$here/$module" list -m -f '{{.Version}}' k8s.io/kubernetes)
    ldflags+=" -X k8s.io/component-base/version.gitVersion=$version -X k8s.io/client-go/pkg/version.gitVersion=$version"
  fi
  rm -f "$bin/$1"
  if [ -z "$module" ]; then
    GOBIN=$bin go install -ldflags "$ldflags" "$go_package"
  else
    go -C "$here/$module" build -ldflags "$ldflags" -o "$bin/$1" "$go_package"
  fi
}

for tool in "$@"; do
  if [ "$tool" = nats-server ]; then
    # Always the version that decklog embeds: distributions ship far older ones.
    [ -x "$bin/$tool" ] || echo "Building nats-server. This takes about 2 minutes on two cores." >&2
    go -C "$here/../.." build -o "$bin/$tool" github.com/nats-io/nats-server/v2
  elif [ "$tool" = controller-gen ]; then
    # Always the pinned version: another would write a different CRD.
    describe "$tool"
    [ -x "$bin/$tool" ] || echo "Building $tool. This takes about $build_time on two cores." >&2
    go -C "$here/$module" build -o "$bin/$tool" "$go_package"
  elif [ ! -x "$bin/$tool" ]; then
    describe "$tool"
    from_machine "$tool" || from_conda "$tool" || from_debian "$tool" || from_source "$tool"
  fi
done
