#!/usr/bin/env bash
# Builds the image with buildah alone: no Docker engine, and no base image.
set -euo pipefail

usage="usage: $0 [--binaries FOLDER] [DESTINATION...]

  --binaries FOLDER  Take the two programs from this folder, in place of a release build
  DESTINATION        docker://REPOSITORY:TAG or oci-archive:FILE; by default oci-archive:provisioners.tar"
programs=(ebs-provisioner fsx-provisioner)

fail() {
  echo "error: $*" >&2
  exit 2
}

binaries=
destinations=()
while (($#)); do
  case $1 in
    --binaries)
      [[ -d ${2:-} ]] || fail "--binaries needs a folder, not '${2:-}'"
      binaries=$2
      shift
      ;;
    -h | --help) echo "$usage" && exit ;;
    docker://?* | oci-archive:?*) destinations+=("$1") ;;
    *) fail "'$1' is no flag or destination"$'\n'"$usage" ;;
  esac
  shift
done
buildah=$(command -v buildah) || fail "buildah is not installed; Debian has it, and conda-forge with netavark"
# buildah wants netavark though it uses no network here, and does not look where conda puts it.
export CONTAINERS_HELPER_BINARY_DIR=${CONTAINERS_HELPER_BINARY_DIR:-${buildah%/*}/../lib/podman}

source=$(cd "$(dirname "$0")/.." && pwd)
if [[ -z $binaries ]]; then
  target=${CARGO_TARGET_DIR:-$source/target}
  cargo build --release --locked --manifest-path "$source/Cargo.toml" --target-dir "$target" "${programs[@]/#/--bin=}"
  binaries=$target/release
fi

work=$(mktemp -d)
trap 'chmod -R u+w "$work"; rm -rf "$work"' EXIT
files=$work/files
umask 022
mkdir -p "$files"/{etc/ssl/certs,usr/local/bin}

for program in "${programs[@]}"; do
  [[ -f $binaries/$program ]] || fail "$binaries has no $program"
  install "$binaries/$program" "$files/usr/local/bin/"
  version=$("$files/usr/local/bin/$program" --version) || fail "$program does not run on this machine"
done
install -D -m 644 "$source/LICENSE" "$files/usr/share/licenses/aws-provisioner/LICENSE"

mapfile -t needed < <(ldd "$files"/usr/local/bin/* | grep -o '/[^ ]* (0x' | cut -d ' ' -f 1 | sort -u)
for library in "${needed[@]}"; do
  install -D "$library" "$files$library"
  # Before 2.34, glibc loads the code that resolves names only once it needs it.
  if [[ $library == */libc.so.6 ]]; then
    for resolver in "${library%/*}"/{libnss_dns,libnss_files,libresolv}.so.2; do
      [[ ! -f $resolver ]] || install "$resolver" "$files$resolver"
    done
  fi
done
echo 'hosts: files dns' >"$files/etc/nsswitch.conf"

# Mozilla's own list where there is one, since a machine's bundle also has its owner's authorities.
bundle=$files/etc/ssl/certs/ca-certificates.crt
for authorities in '/usr/share/ca-certificates/mozilla/*.crt' /etc/ssl/certs/ca-{certificates,bundle}.crt; do
  if mapfile -t found < <(compgen -G "$authorities") && ((${#found[@]})); then
    awk 1 "${found[@]}" >"$bundle"
    break
  fi
done
[[ -s $bundle ]] || fail "this machine has no CA certificates to copy; install ca-certificates"

# A store of its own needs no set-up on the machine, and leaves no image there.
echo '{"default": [{"type": "insecureAcceptAnything"}]}' >"$work/policy.json"
policy=(--signature-policy "$work/policy.json")
buildah() { "$buildah" --root "$work/store" --runroot "$work/run" --storage-driver vfs "$@"; }
label=--label=org.opencontainers.image

container=$(buildah from "${policy[@]}" scratch)
buildah copy --quiet --chown 0:0 "$container" "$files" /
buildah config --user 65532:65532 --env PATH=/usr/local/bin --cmd '["ebs-provisioner", "--help"]' \
  "$label.title=aws-provisioner" \
  "$label.description=Kubernetes volume provisioners for Amazon EBS and FSx for Lustre" \
  "$label.licenses=Apache-2.0" \
  "$label.version=${version##* }" \
  "$label.revision=$(git -C "$source" rev-parse HEAD 2>/dev/null || echo unknown)" \
  ${IMAGE_SOURCE:+"$label.source=$IMAGE_SOURCE"} \
  "$container"
image=$(buildah commit --quiet "${policy[@]}" "$container")
for destination in "${destinations[@]:-oci-archive:provisioners.tar}"; do
  # With gzip it would be over 30 MB.
  buildah push --quiet "${policy[@]}" --compression-format zstd --compression-level 9 \
    --digestfile "$work/digest" "$image" "$destination"
  echo "$destination $(<"$work/digest")"
done
