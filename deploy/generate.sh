#!/usr/bin/env bash
# Writes the chart, with its default values, as plain manifests. Usage: generate.sh HELM FOLDER
set -euo pipefail

helm=$1 out=$2 chart=$(dirname "$0")/helm/decklog
notice='# Generated from deploy/helm/decklog by `make manifests`. Do not edit.'

{
  echo "$notice"
  # Helm's versions differ in the blank lines that they leave.
  "$helm" template decklog "$chart" --namespace decklog --kube-version 1.34.0 | sed '/^[[:space:]]*$/d'
} >"$out/decklog.yaml"

{
  echo "$notice"
  cat <<'END'
# Apply this first. It is not in the kustomization, because deleting it would
# delete the log's volume, the key and every SecretGenerator.
apiVersion: v1
kind: Namespace
metadata:
  name: decklog
  labels:
    pod-security.kubernetes.io/enforce: restricted
END
  for definition in "$chart"/crds/*.yaml; do
    echo ---
    sed '/^---$/d' "$definition"
  done
} >"$out/permanent.yaml"
