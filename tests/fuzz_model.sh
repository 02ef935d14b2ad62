#!/usr/bin/env bash
# Fuzzes the loader of model files under AddressSanitizer and UBSan: fuzz_model.sh SECONDS [OPTIONS]
# It needs clang with its runtime. Findings, and the inputs that it keeps, go to build/fuzz.
set -euo pipefail
cd "$(dirname "$0")/.."
mkdir -p build/fuzz/corpus
clang -std=c11 -D_POSIX_C_SOURCE=200809L -O1 -g -fopenmp -Iinclude -Isrc \
  -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
  -fno-sanitize-coverage=trace-cmp \
  tests/fuzz_model.c src/{base,file,models,models/*,tabulate}/*.c -lm -o build/fuzz/fuzz_model
build/fuzz/fuzz_model -max_total_time="$1" -timeout=120 -malloc_limit_mb=512 -print_final_stats=1 \
  -artifact_prefix=build/fuzz/ "${@:2}" build/fuzz/corpus tests/models
