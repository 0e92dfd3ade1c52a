# Builds the wheels and the npm packages that hold the server, and tries each one. A tag such as v0.1.0
# also publishes them. PyPI must list this workflow and the environment `pypi` as a trusted publisher.
# The environment `npm` needs the secret NPM_TOKEN, which may publish `taskhold` and `@taskhold/*`.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  npm-package:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      - name: Check that the tag names this version
        if: github.ref_type == 'tag'
        run: test "$(jq --raw-output .version typescript/package.json)" = "${GITHUB_REF_NAME#v}"
      - run: typescript/check build && typescript/pack npm
      - uses: actions/upload-artifact@v4
        with:
          name: npm-taskhold
          path: npm

  wheel:
    needs: npm-package
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: macos-15, target: aarch64-apple-darwin }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: PyO3/maturin-action@v1
        with:
          maturin-version: v1.17.3
          rust-toolchain: "1.95"
          target: ${{ matrix.target }}
          manylinux: "2_28"
          args: --release --strip --out dist
      - name: Try the wheel as a new user would
        run: |
          python -m venv "$RUNNER_TEMP/venv"
          source "$RUNNER_TEMP/venv/bin/activate"
          pip install dist/*.whl pytest
          taskhold init --python "$RUNNER_TEMP/project"
          cd "$RUNNER_TEMP/project"
          pytest
      - name: Check that the tag names this version
        if: github.ref_type == 'tag'
        run: test "$("$RUNNER_TEMP/venv/bin/taskhold" --version)" = "taskhold ${GITHUB_REF_NAME#v}"
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.target }}
          path: dist

      - uses: actions/setup-node@v5
        with:
          node-version: 24
      - uses: actions/download-artifact@v5
        with:
          name: npm-taskhold
          path: npm
      - name: Pack the wheel's server for npm
        run: typescript/pack npm "$RUNNER_TEMP/venv/bin/taskhold"
      - name: Try the npm packages as a new user would
        run: |
          mkdir "$RUNNER_TEMP/npm-project"
          cd "$RUNNER_TEMP/npm-project"
          npm install "$GITHUB_WORKSPACE"/npm/*.tgz
          npx taskhold init --typescript
          npm pkg set type=module
          node --test
      - uses: actions/upload-artifact@v4
        with:
          name: npm-${{ matrix.target }}
          path: npm/taskhold-server-*.tgz

  # pip takes this wheel only where none of the others fits, such as on Alpine or Windows. A worker
  # can run there, with its server elsewhere.
  wheel-without-server:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: pip wheel --no-deps --wheel-dir dist ./python
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-any
          path: dist

  publish:
    if: github.ref_type == 'tag'
    needs: [wheel, wheel-without-server]
    runs-on: ubuntu-24.04
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          pattern: wheel-*
          merge-multiple: true
          path: dist
      - uses: pypa/gh-action-pypi-publish@release/v1

  publish-to-npm:
    if: github.ref_type == 'tag'
    needs: wheel
    runs-on: ubuntu-24.04
    environment: npm
    steps:
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      - uses: actions/download-artifact@v5
        with:
          pattern: npm-*
          merge-multiple: true
      # The servers go first, so that nobody installs the package before its server is there.
      - env:
          NPM_TOKEN: ${{ secrets.NPM_TOKEN }}
        run: |
          registry=$(npm config get registry)
          npm config set "${registry#https:}:_authToken" "$NPM_TOKEN"
          for tarball in ./taskhold-server-*.tgz ./taskhold.tgz; do
            npm publish --access public "$tarball"
          done
