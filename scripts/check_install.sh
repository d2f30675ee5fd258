#!/usr/bin/env bash
# Installs the last commit from a git URL and from the packaged crates, and runs each binary's demo
# offline in an empty folder. The model must be in the cache. Arguments go to `kr1 demo`.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
# The dependencies' builds are reused. Ours are removed, or cargo would take them for these sources'.
export CARGO_TARGET_DIR=$PWD/target
forget() { cargo clean --quiet --release -p kr1 -p kr1-engine; }
trap 'rm -rf "$work"; forget' EXIT

forget
cargo install --locked --root "$work/git" --git "file://$PWD" --rev "$(git rev-parse HEAD)" kr1

cargo package --locked --workspace --no-verify
version=$(cargo pkgid | sed 's/.*[#@]//')
for crate in kr1 kr1-engine; do
  tar -xzf "target/package/$crate-$version.crate" -C "$work"
done
# The packaged lock file expects the engine from a registry; here it lies beside it.
sed -i.old '/^name = "kr1-engine"$/,/^dependencies/{/^source/d;/^checksum/d;}' "$work/kr1-$version/Cargo.lock"
forget
cargo install --locked --root "$work/crate" --path "$work/kr1-$version" \
  --config "patch.crates-io.kr1-engine.path='$work/kr1-engine-$version'"

for source in git crate; do
  mkdir "$work/$source/empty"
  (cd "$work/$source/empty" && HF_HUB_OFFLINE=1 ../bin/kr1 demo "$@" && test -s kr1-demo/report.html)
done
