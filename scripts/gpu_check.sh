#!/usr/bin/env bash
# Every check that needs a real 80 GB NVIDIA GPU, from a prebuilt kr1 and with no network:
#
#   scripts/gpu_check.sh target/release/kr1 [FOLDER FOR LOGS]
#
# It needs compute-sanitizer, and a python3 with torch, transformers and peft. Each check has a
# time limit, and the limits add up to under ten minutes.
set -u
kr1=${1:?usage: gpu_check.sh KR1 [FOLDER FOR LOGS]}
logs=${2:-$(mktemp -d)}
mkdir -p "$logs"
: >"$logs/failed"

# check NAME SECONDS COMMAND...
check() {
    local name=$1 limit=$2 started=$SECONDS verdict=ok
    shift 2
    if ! timeout "$limit" "$@" >"$logs/$name.out" 2>"$logs/$name.err"; then
        verdict=FAILED
        echo "$name" >>"$logs/failed"
        tail -qn 12 "$logs/$name.out" "$logs/$name.err"
    fi
    printf '%-14s%-8s%4d s\n' "$name" "$verdict" $((SECONDS - started))
}

# The doctor holds the kernels against their references, whole steps against the CPU, and NCCL.
check doctor 45 "$kr1" doctor --device cuda
check nccl 1 grep -E 'NCCL on one rank +ok' "$logs/doctor.out"
for tool in memcheck racecheck synccheck initcheck; do
    # cuBLAS's kernels could use up the time of these two, or fail them falsely. The other two
    # must see what those kernels write.
    case $tool in
        racecheck | synccheck) only_ours=(--kernel-name kns=kr1_) ;;
        *) only_ours=() ;;
    esac
    # NCCL tries features that a GPU may lack, which would count as errors.
    check $tool 120 compute-sanitizer --tool $tool --report-api-errors no --error-exitcode 1 \
        "${only_ours[@]}" "$kr1" doctor --device cuda &
done
wait
# A fixed activation memory gives the two runs the same batches, and keeps a larger card to 80 GB.
bench=("$kr1" bench --device cuda --activation-gib 48 --steps 1 --json)
check kr1-3b 55 "${bench[@]}" gpu
check kr1-3b-again 55 "${bench[@]}" gpu
check pytorch-3b 190 python3 "$(dirname "$0")/bench/peer_gpu.py" 1
check kr1-7b 100 "${bench[@]}" gpu-7b --warm-steps 0
check goals 5 python3 "$(dirname "$0")/bench/gpu_goals.py" "$logs"/{kr1-3b,kr1-3b-again,pytorch-3b,kr1-7b}.out

cat "$logs/doctor.out" "$logs/goals.out"
echo "$(wc -l <"$logs/failed") failed; the logs are in $logs"
[ ! -s "$logs/failed" ]
