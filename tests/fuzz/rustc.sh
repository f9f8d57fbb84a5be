#!/usr/bin/env bash
# Stands in for rustc, and adds coverage counters and overflow checks to our own crates alone.
case ${CARGO_PKG_NAME:-} in
samovar*)
    exec "$@" -Copt-level=1 -Ccodegen-units=256 -Coverflow-checks -Cstrip=none \
        -Cincremental="$CARGO_TARGET_DIR/incremental" -Cpasses=sancov-module \
        -Cllvm-args=-sanitizer-coverage-{level=3,inline-8bit-counters,pc-table,trace-compares}
    ;;
*) exec "$@" ;;
esac
