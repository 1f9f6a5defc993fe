#!/usr/bin/env bash
# Makes release builds and runs the benchmark. See --help, and docs/performance.md.
set -euo pipefail
manifest=$(dirname "$0")/../Cargo.toml

cargo build --manifest-path "$manifest" --release --workspace --bins
target=$(cargo metadata --manifest-path "$manifest" --no-deps --format-version 1 |
  sed 's/.*"target_directory":"\([^"]*\)".*/\1/')
exec "$target/release/bench" "$@"
