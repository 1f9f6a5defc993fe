#!/usr/bin/env bash
# `cargo test --workspace`, two suites at a time, since most of them wait more than they compute.
# Arguments, such as --locked, go to cargo.
set -euo pipefail

# Each cargo below has this script start its suites, and whichever comes to one first runs it.
if [[ ${1-} == --suite ]]; then
  case $COMPANY/$(basename "$2") in
    shared/ebs-* | shared/ebs_fleet-* | shared/chaos-*) exit 0 ;; # These need the whole machine.
  esac
  mkdir "$TAKEN_SUITES/$(cksum <<<"$2" | cut -d' ' -f1)" 2>/dev/null || exit 0
  status=0
  output=$("${@:2}" 2>&1) || status=$?
  printf '== %s\n%s\n' "$(basename "$2")" "$output"
  exit "$status"
fi

script=$(realpath "$0")
cd "$(dirname "$script")/.."
TAKEN_SUITES=$(mktemp -d)
export TAKEN_SUITES
trap 'rm -rf "$TAKEN_SUITES"' EXIT

status=0
lane() {
  COMPANY=$1 cargo --config "target.'cfg(all())'.runner = ['$script', '--suite']" \
    test --workspace --no-fail-fast "${@:2}" || status=$?
}
cargo test --workspace --no-run "$@"
(
  lane shared --test framework "$@" # The longest, so it starts first.
  lane shared --tests "$@"
  exit "$status"
) &
lane shared "$@"
wait $! || status=$?
lane alone --tests "$@"
exit "$status"
