#!/usr/bin/env bash
# Builds the stand-ins for NVIDIA's libraries into a folder, to be put on LD_LIBRARY_PATH.
set -euo pipefail
out=${1:?usage: build.sh FOLDER}
here=$(dirname "$0")
mkdir -p "$out"
# Fortified longjmp refuses to change stacks, and the builtin free would drop the poison before it.
flags=(-std=c++20 -O2 -shared -fPIC -Wall -Werror -Wno-unknown-pragmas -U_FORTIFY_SOURCE -fno-builtin-free)
# The kernels read one type as another, which CUDA's compiler allows.
flags+=(-fno-strict-aliasing -fvect-cost-model=dynamic)
c++ "${flags[@]}" -fno-semantic-interposition -Wl,-Bsymbolic,-z,nodelete "$here/driver.cpp" -o "$out/libcuda.so"
ln -sf libcuda.so "$out/libcublas.so"
mpicxx "${flags[@]}" "$here/nccl.cpp" -L"$out" -lcuda -o "$out/libnccl.so.2"
# What a system with an old toolkit has on its library path.
mkdir -p "$out/old"
echo 'extern "C" int nvrtcVersion(int* major, int* minor) { *major = 11; *minor = 5; return 0; }' |
    c++ "${flags[@]}" -x c++ - -o "$out/old/libnvrtc.so"
