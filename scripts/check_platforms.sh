#!/usr/bin/env bash
# Runs the engine's tests for aarch64 under qemu, and type-checks it for macOS and Windows.
# Needs micromamba, and Debian's qemu-user, gcc-aarch64-linux-gnu and libc6-dev-arm64-cross.
set -euo pipefail
cd "$(dirname "$0")/.."

# The newest Rust for which conda-forge has the standard library of all these targets.
version=1.94.0
others=(aarch64-apple-darwin x86_64-pc-windows-msvc)
toolchain=${TOOLCHAIN:-$PWD/target/cross-rust}
if [ ! -d "$toolchain" ]; then
  packages=("rust=$version")
  for target in x86_64-unknown-linux-gnu aarch64-unknown-linux-gnu "${others[@]}"; do
    packages+=("rust-std-$target=$version")
  done
  micromamba create --quiet --yes --no-deps --prefix "$toolchain" --channel conda-forge "${packages[@]}"
fi
export PATH=$toolchain/bin:$PATH CARGO_TARGET_DIR=$PWD/target/cross
# sysinfo uses cfg_select, which this older compiler has only as an unstable feature.
export RUSTC_BOOTSTRAP=1 RUSTFLAGS='-Zcrate-attr=feature(cfg_select)'
flags=(--locked --ignore-rust-version --package kr1-engine)

export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER=qemu-aarch64 QEMU_LD_PREFIX=/usr/aarch64-linux-gnu
# The skipped test starts its own binary again, which the host cannot run.
arm_tests=(cargo test "${flags[@]}" --target aarch64-unknown-linux-gnu --lib --)
QEMU_CPU=neoverse-n1 "${arm_tests[@]}" --skip finds_no_room
# A processor without the dot product instructions.
QEMU_CPU=cortex-a72 "${arm_tests[@]}" int8

for target in aarch64-unknown-linux-gnu "${others[@]}"; do
  cargo clippy "${flags[@]}" --target "$target" --lib --tests -- -D warnings
done
