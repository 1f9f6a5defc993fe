#!/usr/bin/env bash
# Uses the committed tree as a stranger would, outside the checkout. It compiles everything afresh,
# so it is not part of the test command. Arguments go to `cargo install`; --debug halves the time.
set -euo pipefail
repository=$(cd "$(dirname "$0")/.." && pwd)
url="file://$repository"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export CARGO_TARGET_DIR="$work/target"
cd "$work"

# Prints the code blocks of one language in one section of the tutorial.
blocks() {
  awk -v heading="## $1" -v fence="\`\`\`$2" '
    /^## / { wanted = ($0 == heading) }
    /^```/ { inside = (wanted && $0 == fence); next }
    inside' "$repository/docs/tutorial.md"
}

git clone --quiet "$url" clone
(cd clone && cargo package --quiet --no-verify -p provisioner-lib)
mkdir packaged && tar -xzf "$CARGO_TARGET_DIR"/package/provisioner-lib-*.crate -C packaged --strip-components=1

for source in "--git $url" "--path $work/packaged"; do
  echo "== The tutorial, with provisioner-lib $source"
  rm -rf folder-provisioner
  eval "$(blocks "The crate" sh | sed "s|provisioner-lib --git URL|provisioner-lib $source|; s|URL|$url|")"
  mkdir tests
  blocks "The backend" rust > src/main.rs
  blocks "Conformance" rust > tests/conformance.rs
  if cargo tree --prefix none | grep '^aws-' | grep -v '^aws-lc-'; then
    echo "the library brings AWS crates with it" >&2
    exit 1
  fi
  cargo test --quiet
  cd ..
done

echo "== cargo install"
cargo install --quiet --locked --git "$url" --root installed "$@" ebs-provisioner fsx-provisioner hostpath-provisioner
class() { printf 'apiVersion: storage.k8s.io/v1\nkind: StorageClass\nmetadata: {name: a}\nprovisioner: %s\nparameters: {%s}\n' "$@"; }
class ebs.csi.aws.com "type: gp3" | installed/bin/ebs-provisioner check
class fsx.csi.aws.com "subnetId: subnet-0123456789abcdef0" | installed/bin/fsx-provisioner check
installed/bin/hostpath-provisioner --version
