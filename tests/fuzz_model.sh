#!/usr/bin/env bash
# Fuzzes the loader of model files under AddressSanitizer and UBSan: fuzz_model.sh SECONDS [OPTIONS]
# It needs clang with its runtime. Findings, and the inputs that it keeps, go to build/fuzz.
set -euo pipefail
cd "$(dirname "$0")/.."
mkdir -p build/fuzz/corpus
flags=(-std=c11 -D_POSIX_C_SOURCE=200809L -O1 -g -fopenmp -Iinclude -Isrc
  -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all -fno-sanitize-coverage=trace-cmp)
for bits in 64 32; do
  clang "${flags[@]}" -DEVM_REAL_BITS=$bits -DEVM_VECTOR_BITS=128 -DEVM_VARIANT=f$bits \
    -c src/cpu/attention/kernels.c -o build/fuzz/attention$bits.o
done
clang "${flags[@]}" tests/fuzz_model.c src/{base,file,models,models/*,tabulate}/*.c \
  build/fuzz/attention{64,32}.o -lm -o build/fuzz/fuzz_model
build/fuzz/fuzz_model -max_total_time="$1" -timeout=120 -malloc_limit_mb=512 -print_final_stats=1 \
  -artifact_prefix=build/fuzz/ "${@:2}" build/fuzz/corpus tests/models
