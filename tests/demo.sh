#!/usr/bin/env bash
# Builds what the demo needs and runs it. See --help.
set -euo pipefail
cd "$(dirname "$0")/.."

case " $* " in
  # The whole workspace, so that the AWS SDK is compiled once for this and for the tests.
  *" ebs "* | *" fsx "*) cargo build --bins ;;
  *) cargo build -p test-tools -p hostpath-provisioner --bin demo --bin hostpath-provisioner ;;
esac
target=$(cargo metadata --no-deps --format-version 1 | sed 's/.*"target_directory":"\([^"]*\)".*/\1/')
exec "$target/debug/demo" "$@"
