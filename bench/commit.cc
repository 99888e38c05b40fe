// Commits beside fio. Each repetition runs both, and they take turns to go first.
#include <thread>

#include "fio.h"
#include "site.h"
#include "spool/testing.h"

namespace spool::bench {
namespace {

using workloads::Measurement;

template <class Limit, class Run>
std::pair<double, Measurement> side_by_side(const Limit& limit, const Run& run) {
  static bool limit_first = false;
  limit_first = !limit_first;
  const double before = limit_first ? limit() : 0;
  Measurement measured = run();
  return {limit_first ? before : limit(), std::move(measured)};
}

void pipelined(benchmark::State& state, IoMode io, bool direct) {
  constexpr uint64_t kOverheadBytes = 48;
  const auto body_bytes = static_cast<size_t>(state.range(0));
  const workloads::Load load{body_bytes, kRunBytes / (body_bytes + kOverheadBytes),
                             static_cast<size_t>(state.range(1))};
  while (state.KeepRunning()) {
    const auto [limit, got] = side_by_side(
        [] { return fio_bandwidth(kRunBytes); },
        [&] { return workloads::pipelined(site({.io = io, .direct_io = direct}), load); });
    state.SetIterationTime(got.seconds);
    state.counters = {
        {"messages/s", got.per_second(got.operations)},
        {"MiB/s", got.per_second(got.disk_bytes) / kMiB},
        {"fio_MiB/s", limit / kMiB},
        {"%fio", 100 * got.per_second(got.disk_bytes) / limit},
        {"cpu_s/GiB", got.cpu_seconds / (static_cast<double>(got.disk_bytes) / kMiB / 1024)},
        {"anon_MiB", static_cast<double>(got.anonymous_bytes) / kMiB}};
  }
}

void blocking(benchmark::State& state) {
  constexpr uint64_t kFlushes = 16'384;
  const auto threads = static_cast<unsigned>(state.range(1));
  const workloads::Load load{static_cast<size_t>(state.range(0)), kFlushes * (threads > 1 ? 8 : 1)};
  while (state.KeepRunning()) {
    const auto [limit, got] =
        side_by_side([] { return fio_flush_rate(kFlushes); },
                     [&] { return workloads::blocking(site(), load, threads); });
    state.SetIterationTime(got.seconds);
    state.counters = {{"messages/s", got.per_second(got.operations)},
                      {"fio_flushes/s", limit},
                      {"%fio", 100 * got.per_second(got.operations) / limit},
                      {"p50_us", got.percentile_us(50)},
                      {"p99_us", got.percentile_us(99)}};
  }
}

void idle(benchmark::State& state) {
  using namespace std::chrono_literals;
  const testing::TempDir directory(site().parent);
  Store store = must(Store::open(directory.path()));
  workloads::fill(store, {128, 100'000});
  std::this_thread::sleep_for(500ms);  // Past the witness's write.
  while (state.KeepRunning()) {
    const double before = workloads::cpu_seconds();
    std::this_thread::sleep_for(1s);
    state.counters["cpu_us/s"] = (workloads::cpu_seconds() - before) * 1e6;
    state.SetIterationTime(1);
  }
}

void sizes(benchmark::internal::Benchmark* benchmark) {
  benchmark->ArgNames({"bytes", "batch"})->Args({128, 128})->Args({128, 1});
  benchmark->Args({1024, 1})->Args({16384, 1})->Apply(repeat);
}

BENCHMARK_CAPTURE(pipelined, default, IoMode::automatic, true)->Apply(sizes);
BENCHMARK_CAPTURE(pipelined, pwrite, IoMode::pwrite, true)->Args({1024, 1})->Apply(repeat);
BENCHMARK_CAPTURE(pipelined, buffered, IoMode::pwrite, false)->Args({1024, 1})->Apply(repeat);
BENCHMARK(blocking)
    ->ArgNames({"bytes", "threads"})
    ->Args({128, 1})
    ->Args({1024, 1})
    ->Args({128, 64})
    ->Apply(repeat)
    ->Repetitions(15);  // A flush's time drifts by a fifth from one second to the next.
BENCHMARK(idle)->Apply(repeat);

}  // namespace
}  // namespace spool::bench
