# Publishes the image and the chart to GitHub's registry, and the archives as a release. It has never run.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          # The compatibility tests build the previous release from history.
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 20
          package-manager-cache: false
      - name: Check that the tag is the package's version
        run: diff <(echo "$GITHUB_REF_NAME") <(jq --raw-output '"v" + .version' package.json)
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run
      - run: npm run test:package
      - name: Make the published image the chart's default
        run: yq --inplace ".image.repository = \"ghcr.io/${GITHUB_REPOSITORY,,}\"" manifests/chart/values.yaml
      - run: npm run release -- --url "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME"
      - run: npm run test:release
      - uses: actions/upload-artifact@v4
        with:
          name: release
          path: release
          compression-level: 0
          if-no-files-found: error

  # A job of its own, so that no test runs with a token that can write.
  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - name: Push the image
        run: |
          docker buildx build --file manifests/Dockerfile --platform linux/amd64,linux/arm64 \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --tag "ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}" --push .
      - uses: actions/download-artifact@v4
        with:
          name: release
          path: release
      - name: Push the chart
        run: helm push "release/aks-karpenter-chart-${GITHUB_REF_NAME#v}.tgz" "oci://ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts"
      - name: Publish the archives
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" release/* --verify-tag --generate-notes
