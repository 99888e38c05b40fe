#pragma once

#include <benchmark/benchmark.h>

#include "cli/workloads.h"

namespace spool::bench {

inline constexpr uint32_t kQueues = 16;
inline constexpr double kMiB = 1 << 20;
inline constexpr uint64_t kRunBytes = uint64_t{1} << 30;

// The directory is $SPOOL_BENCH_DIR, or build/.
workloads::Site site(Options options = {});

// One timed run a repetition, reported as the median and the spread of the repetitions.
void repeat(benchmark::internal::Benchmark* benchmark);

template <class Work>
double seconds_of(const Work& work) {
  const Instant start = system_clock().monotonic();
  work();
  return std::chrono::duration<double>(system_clock().monotonic() - start).count();
}

struct Totals {
  uint64_t scanned = 0;
  uint64_t body_bytes = 0;
};

// Reads the first queues of the topic "bench", one after another.
Totals read_queues(const Store& store, uint32_t queues, std::string_view tags);

}  // namespace spool::bench
