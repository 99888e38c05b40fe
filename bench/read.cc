// Reads of a store that was filled and reopened, so that nothing comes from the write buffer.
#include <fcntl.h>
#include <unistd.h>

#include <filesystem>

#include "site.h"
#include "spool/testing.h"

namespace spool::bench {
namespace {

class Filled {
 public:
  explicit Filled(size_t body_bytes) : body_bytes_(body_bytes), directory_(site().parent) {
    Store store = open();
    workloads::fill(store, {body_bytes, kRunBytes / (body_bytes + 48), 128, kQueues});
  }

  // One at a time is kept, for all the repetitions that use it.
  static const Filled& with(size_t body_bytes) {
    static std::optional<Filled> kept;
    if (!kept || kept->body_bytes_ != body_bytes) kept.emplace(body_bytes);
    return *kept;
  }

  Store open() const { return must(Store::open(directory_.path())); }

  void evict() const {
    for (const auto& entry : std::filesystem::recursive_directory_iterator(directory_.path())) {
      const int file = ::open(entry.path().c_str(), O_RDONLY | O_CLOEXEC);
      posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
      close(file);
    }
  }

 private:
  size_t body_bytes_;
  testing::TempDir directory_;
};

void read(benchmark::State& state, bool warm, uint32_t queues, const char* tags) {
  const Filled& filled = Filled::with(static_cast<size_t>(state.range(0)));
  if (!warm) filled.evict();
  const Store store = filled.open();
  if (warm) read_queues(store, queues, tags);
  while (state.KeepRunning()) {
    Totals totals;
    const double seconds = seconds_of([&] { totals = read_queues(store, queues, tags); });
    state.SetIterationTime(seconds);
    state.counters = {{"entries/s", static_cast<double>(totals.scanned) / seconds},
                      {"body_MiB/s", static_cast<double>(totals.body_bytes) / kMiB / seconds}};
  }
}

void read_sizes(benchmark::internal::Benchmark* benchmark) {
  benchmark->ArgName("bytes")->Arg(128)->Arg(16384)->Apply(repeat);
}

BENCHMARK_CAPTURE(read, warm, true, kQueues, "*")->Apply(read_sizes);
BENCHMARK_CAPTURE(read, warm_tag_1_in_100, true, kQueues, "rare")->Apply(read_sizes);
BENCHMARK_CAPTURE(read, cold, false, kQueues, "*")->Apply(read_sizes);
BENCHMARK_CAPTURE(read, cold_one_queue, false, 1, "*")->Apply(read_sizes);

}  // namespace

Totals read_queues(const Store& store, uint32_t queues, std::string_view tags) {
  Totals totals;
  for (uint32_t index = 0; index < queues; ++index) {
    for (uint64_t offset = 0, end = 1; offset < end;) {
      const Page page = must(store.read({"bench", index}, offset, {.tags = tags}));
      for (const MessageView& message : page) totals.body_bytes += message.body().size();
      totals.scanned += page.next_offset() - offset;
      offset = page.next_offset();
      end = page.end_offset();
    }
  }
  return totals;
}

}  // namespace spool::bench
