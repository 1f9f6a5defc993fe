# A tag such as v0.2.0 becomes a GitHub release with the image, the chart and their checksums.
# With the variable IMAGE_REPOSITORY, and the secrets REGISTRY_USER and REGISTRY_PASSWORD, the image is pushed too.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

defaults:
  run:
    # A login shell, since that is where micromamba's environment is active.
    shell: bash -leo pipefail {0}

jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          # On PATH, for the tests to install their own programs with.
          micromamba-binary-path: /usr/local/bin/micromamba
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile default
      - name: Let buildah run a container without root
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run

  dependencies:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          environment-name: tools
          create-args: --channel conda-forge cargo-deny=0.19.0
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo-deny --locked check

  publish:
    needs: [test, dependencies]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    env:
      GH_TOKEN: ${{ github.token }}
      IMAGE_REPOSITORY: ${{ vars.IMAGE_REPOSITORY }}
      IMAGE_SOURCE: ${{ github.server_url }}/${{ github.repository }}
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          environment-name: tools
          create-args: --channel conda-forge kubernetes-helm=4.2.0
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal

      - name: Package the chart
        run: |
          version=${GITHUB_REF_NAME#v}
          if ! grep -qxF "appVersion: $version" deploy/chart/Chart.yaml; then
            echo "::error::The tag is not the appVersion of Chart.yaml" && exit 1
          fi
          sed -i -e "s|repository: \"\"|repository: \"$IMAGE_REPOSITORY\"|" \
            -e "s|docsUrl: \"\"|docsUrl: $IMAGE_SOURCE/blob/$GITHUB_REF_NAME/docs|" deploy/chart/values.yaml
          helm package deploy/chart --version "$version" --destination dist

      - name: Build the image
        run: |
          archive=dist/provisioners-${GITHUB_REF_NAME#v}-amd64.tar
          deploy/image.sh "oci-archive:$archive"
          if (($(stat --format=%s "$archive") > 30000000)); then
            echo "::error::The image is over 30 MB" && exit 1
          fi

      - name: Push the image
        if: vars.IMAGE_REPOSITORY != ''
        env:
          REGISTRY_USER: ${{ secrets.REGISTRY_USER }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          skopeo login --username "$REGISTRY_USER" --password-stdin "${IMAGE_REPOSITORY%%/*}" <<<"$REGISTRY_PASSWORD"
          skopeo copy --preserve-digests oci-archive:"$(echo dist/*.tar)" "docker://$IMAGE_REPOSITORY:${GITHUB_REF_NAME#v}"

      - name: Publish
        working-directory: dist
        run: |
          sha256sum -- *.tar *.tgz >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes -- *
