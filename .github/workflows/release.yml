name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  check:
    uses: ./.github/workflows/check.yml

  # Only the platform on which the tests run. An older Ubuntu makes a binary that asks for an older
  # C library.
  binary:
    needs: check
    runs-on: ubuntu-22.04
    timeout-minutes: 120
    permissions:
      contents: write
    env:
      NAME: samovar-${{ github.ref_name }}-x86_64-unknown-linux-gnu
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal
      - run: cargo +1.95 build --release --locked
      - name: Try it
        run: |
          test "$(target/release/samovar --version)" = "samovar ${GITHUB_REF_NAME#v}"
          target/release/samovar run examples/revenue.yaml
      - name: Pack it
        run: |
          mkdir "$NAME"
          cp -R target/release/samovar README.md CHANGELOG.md LICENSE docs examples "$NAME"
          tar czf "$NAME.tar.gz" "$NAME"
          sha256sum "$NAME.tar.gz" > "$NAME.tar.gz.sha256"
      - name: Attach it
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh release view "$GITHUB_REF_NAME" ||
            gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file CHANGELOG.md
          gh release upload "$GITHUB_REF_NAME" --clobber "$NAME.tar.gz" "$NAME.tar.gz.sha256"
