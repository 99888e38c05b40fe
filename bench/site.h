#pragma once

#include <benchmark/benchmark.h>

#include "cli/workloads.h"

namespace spool::bench {

inline constexpr double kMiB = 1 << 20;
inline constexpr uint64_t kRunBytes = uint64_t{1} << 30;

// The directory is $SPOOL_BENCH_DIR, or build/.
workloads::Site site(Options options = {});

// One timed run a repetition, reported as the median and the spread of the repetitions.
void repeat(benchmark::internal::Benchmark* benchmark);

}  // namespace spool::bench
