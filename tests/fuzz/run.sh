#!/usr/bin/env bash
# Usage: tests/fuzz/run.sh TARGET SECONDS [libFuzzer's flags]
#
# Fuzzes csv, json, masks, formula, java, kettle or checkpoint. Needs Linux and a C++ compiler.
# The corpus and the inputs that fail are kept in target/fuzz/TARGET. To see one fail again:
#
#   FUZZ_TARGET=csv target/fuzz/release/samovar-fuzz target/fuzz/csv/found/crash-…
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"

export FUZZ_TARGET=${1:?name a target} CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/../../target/fuzz}
readonly TIME=${2:?give the seconds} WORK=$CARGO_TARGET_DIR/$1
readonly FUZZER=$CARGO_TARGET_DIR/release/samovar-fuzz
shift 2

# With the project's versions and profile, a copy of its release build spares the dependencies.
mkdir -p "$WORK"/{corpus,found,tmp}
cp ../../Cargo.lock .
sed -n '/^\[profile.release]/,$p' ../../Cargo.toml >"$WORK/profile.toml"
RUSTC_WRAPPER=$PWD/rustc.sh cargo build --release --config "$WORK/profile.toml"

cd "$WORK"
: >panics
export TMPDIR=$WORK/tmp
FUZZ_SEEDS=corpus "$FUZZER"
# An allocation past 2 GiB fails, which ends the process and so is a finding.
ulimit -d $((2 << 20))
readonly END=$((SECONDS + TIME))
# A finding ends the process. Starting it again costs less than libFuzzer's `-fork` does.
time while ((END - SECONDS > 1)); do
    FUZZ_PANICS=$WORK/panics "$FUZZER" corpus -artifact_prefix=found/ -timeout=10 -len_control=100 \
        -max_total_time=$((END - SECONDS)) -print_final_stats=1 "$@" </dev/null || true
done
rm -r tmp
cat panics
! find found -type f ! -name 'slow-*' | grep .
