#include <algorithm>
#include <cstdlib>
#include <iostream>

#include "site.h"

namespace spool::bench {

workloads::Site site(Options options) {
  const char* const chosen = std::getenv("SPOOL_BENCH_DIR");  // NOLINT(concurrency-mt-unsafe)
  return {chosen != nullptr ? chosen : "build", std::move(options)};
}

void repeat(benchmark::internal::Benchmark* benchmark) {
  using Values = const std::vector<double>&;
  benchmark->Iterations(1)
      ->Repetitions(7)
      ->UseManualTime()
      ->Unit(benchmark::kMillisecond)
      ->ComputeStatistics("min", [](Values values) { return std::ranges::min(values); })
      ->ComputeStatistics("max", [](Values values) { return std::ranges::max(values); })
      ->DisplayAggregatesOnly();
}

}  // namespace spool::bench

int main(int count, char** words) try {
  benchmark::Initialize(&count, words);
  if (benchmark::ReportUnrecognizedArguments(count, words)) return 2;
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
