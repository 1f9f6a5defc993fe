#!/usr/bin/env bash
# `cargo test --workspace`, two suites at a time, since most of them wait more than they compute.
# Arguments go to cargo.
set -euo pipefail

# Two cargos have this script start each suite, and whichever comes to one first runs it.
if [[ ${1-} == --suite ]]; then
  mkdir "$TAKEN_SUITES/$(cksum <<<"$2" | cut -d' ' -f1)" 2>/dev/null || exit 0
  case $(basename "$2") in
    ebs-* | ebs_fleet-* | chaos-*) company=--exclusive ;; # These need the whole machine.
    *) company=--shared ;;
  esac
  status=0
  output=$(flock --close "$company" "$TAKEN_SUITES" "${@:2}" 2>&1) || status=$?
  printf '== %s\n%s\n' "$(basename "$2")" "$output"
  exit "$status"
fi

script=$(realpath "$0")
cd "$(dirname "$script")/.."
TAKEN_SUITES=$(mktemp -d)
export TAKEN_SUITES
trap 'rm -rf "$TAKEN_SUITES"' EXIT

lane() {
  cargo --config "target.'cfg(all())'.runner = ['$script', '--suite']" test --workspace --no-fail-fast "$@"
}
cargo test --workspace --no-run "$@"
lane "$@" &
status=0
lane "$@" || status=$?
wait $! || status=$?
exit "$status"
