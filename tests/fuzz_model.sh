#!/usr/bin/env bash
# Fuzzes the loader of model files under AddressSanitizer and UBSan: fuzz_model.sh SECONDS [OPTIONS]
# 0 seconds set no limit. It needs clang with its runtime. Findings, and the inputs that it keeps, go
# to build/fuzz.
set -euo pipefail
cd "$(dirname "$0")/.."
mkdir -p build/fuzz/corpus
flags=(-std=c11 -D_POSIX_C_SOURCE=200809L -O1 -g -fdebug-prefix-map="$PWD=." -fopenmp
  -Iinclude -Isrc -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all
  -fno-sanitize-coverage=trace-cmp)
objects=()
compile() { # NAME SOURCE [OPTIONS], through the build's cache if it has one
  objects+=("build/fuzz/$1.o")
  ${CMAKE_C_COMPILER_LAUNCHER:-} clang "${flags[@]}" -c "${@:2}" -o "${objects[-1]}"
}
for bits in 64 32; do
  compile attention$bits src/cpu/attention/kernels.c \
    -DEVM_REAL_BITS=$bits -DEVM_VECTOR_BITS=128 -DEVM_VARIANT=f$bits
done
for source in tests/fuzz_model.c src/{base,file,models,models/*,tabulate}/*.c; do
  compile "${source//\//_}" "$source"
done
clang "${flags[@]}" "${objects[@]}" -lm -o build/fuzz/fuzz_model
build/fuzz/fuzz_model -max_total_time="$1" -timeout=120 -malloc_limit_mb=512 -print_final_stats=1 \
  -artifact_prefix=build/fuzz/ "${@:2}" build/fuzz/corpus tests/models
