#include "cli/workloads.h"

#include <malloc.h>
#include <sys/stat.h>

#include <algorithm>
#include <ctime>
#include <fstream>
#include <future>
#include <random>

#include "spool/disk.h"
#include "spool/testing.h"

namespace spool::workloads {
namespace {

constexpr std::string_view kTopic = "bench";
constexpr size_t kNoiseBytes = size_t{4} << 20;

Instant now() { return std::chrono::steady_clock::now(); }
double microseconds_since(Instant start) {
  return std::chrono::duration<double, std::micro>(now() - start).count();
}

void check(const std::stop_token& stop) {
  if (stop.stop_requested()) throw Exception({Errc::cancelled, "interrupted"});
}

// Random bytes, aligned for direct I/O.
class Noise {
 public:
  explicit Noise(size_t bytes) : blocks_((bytes / kBlockBytes) + 1) {
    std::mt19937_64 random(std::random_device{}());
    for (Block& block : blocks_) std::ranges::generate(block.words, std::ref(random));
  }
  std::string_view slice(size_t offset, size_t bytes) const {
    return {reinterpret_cast<const char*>(blocks_.data()) + offset, bytes};
  }

 private:
  struct alignas(kBlockBytes) Block {
    std::array<uint64_t, kBlockBytes / sizeof(uint64_t)> words;
  };
  std::vector<Block> blocks_;
};

class Messages {
 public:
  explicit Messages(const Load& load) : load_(load), noise_(kNoiseBytes + load.body_bytes) {
    for (uint32_t index = 0; index < load.queues; ++index)
      queues_.push_back({std::string(kTopic), index});
  }
  const Queue& queue(uint64_t number) const { return queues_[number % queues_.size()]; }
  Message message(uint64_t number) const {
    constexpr uint64_t kRareEvery = 100;
    return {.body = noise_.slice(number * load_.body_bytes % kNoiseBytes, load_.body_bytes),
            .tag = number / queues_.size() % kRareEvery == 0 ? "rare" : "most"};
  }

 private:
  Load load_;
  Noise noise_;
  std::vector<Queue> queues_;
};

class Stopwatch {
 public:
  void stop(Measurement& into) const {
    into.seconds = microseconds_since(start_) / 1e6;
    into.cpu_seconds = cpu_seconds() - cpu_start_;
  }

 private:
  Instant start_ = now();
  double cpu_start_ = cpu_seconds();
};

std::unique_ptr<File> scratch_file(const Site& site, const std::string& directory, uint64_t bytes) {
  const std::string path = directory + "/raw";
  const auto fresh = must(system_disk().open(path, Disk::Open::create));
  must(fresh->allocate(bytes));
  must(fresh->flush());
  return must(
      system_disk().open(path, site.options.direct_io ? Disk::Open::direct : Disk::Open::existing));
}

// Times `body(store, measurement)` on a new store.
template <class Body>
Measurement on_store(const Site& site, const Load& load, const Body& body) {
  malloc_trim(0);  // Or what earlier runs freed would count as this one's memory.
  const testing::TempDir directory(site.parent);
  Measurement measured{.operations = load.messages, .body_bytes = load.messages * load.body_bytes};
  Store store = must(Store::open(directory.path(), site.options));
  must(store.create_topic(kTopic, {.queues = load.queues}));
  const uint64_t log_before = must(store.stats()).log_bytes;

  const Stopwatch stopwatch;
  body(store, measured);
  stopwatch.stop(measured);

  measured.disk_bytes = must(store.stats()).log_bytes - log_before;
  must(store.close());
  constexpr uint64_t kStatBlockBytes = 512;
  if (struct stat index{}; stat((directory.path() + "/index/queues").c_str(), &index) == 0) {
    measured.disk_bytes += static_cast<uint64_t>(index.st_blocks) * kStatBlockBytes;
  }
  std::ranges::sort(measured.latencies_us);
  return measured;
}

// Calls `sent(ticket, when it was submitted)` for about `samples` of the commits.
template <class Sent>
void commit_all(Store& store, const Load& load, const Messages& messages, uint64_t samples,
                const Sent& sent) {
  const uint64_t stride = std::max<uint64_t>(load.messages / load.batch / samples, 1);
  Batch batch;
  for (uint64_t next = 0, until_sample = 0; next < load.messages;) {
    const bool sampled = until_sample-- == 0;
    if (load.batch > 1) {
      batch.clear();
      for (const uint64_t end = std::min(next + load.batch, load.messages); next < end; ++next) {
        batch.append(messages.queue(next), messages.message(next));
      }
    }
    const Instant submitted = sampled ? now() : Instant();
    Ticket ticket =
        must(load.batch > 1 ? store.commit_async(batch)
                            : store.append_async(messages.queue(next), messages.message(next)));
    if (load.batch == 1) ++next;
    if (!sampled) continue;
    until_sample = stride - 1;
    sent(std::move(ticket), submitted);
  }
  must(store.commit(Batch()));
}

}  // namespace

double cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

uint64_t anonymous_bytes() {
  std::ifstream status("/proc/self/status");
  std::string word;
  uint64_t kibibytes = 0;
  while (status >> word && word != "RssAnon:") {
  }
  status >> kibibytes;
  return kibibytes << 10;
}

double Measurement::percentile_us(double percent) const {
  if (latencies_us.empty()) return 0;
  const auto rank = static_cast<size_t>(percent / 100 * static_cast<double>(latencies_us.size()));
  return latencies_us[std::min(rank, latencies_us.size() - 1)];
}

Measurement disk_bandwidth(const Site& site, uint64_t bytes) {
  constexpr size_t kWriteBytes = size_t{1} << 20;
  constexpr uint64_t kInFlight = 8;
  const uint64_t writes = std::max<uint64_t>(bytes / kWriteBytes, 1);
  const testing::TempDir directory(site.parent);
  const auto file = scratch_file(site, directory.path(), writes * kWriteBytes);
  const Noise noise(kInFlight * kWriteBytes);
  auto ring = system_disk().make_queue(Disk::Queue::uring);
  const auto queue = must(ring ? std::move(ring) : system_disk().make_queue(Disk::Queue::pwrite));

  Measurement measured{.operations = writes, .disk_bytes = writes * kWriteBytes};
  const Stopwatch stopwatch;
  Result<void> outcome;
  for (uint64_t submitted = 0, finished = 0; true;) {
    if (outcome && !site.stop.stop_requested() &&
        submitted < std::min(writes, finished + kInFlight)) {
      queue->submit({.file = file.get(),
                     .offset = submitted * kWriteBytes,
                     .bytes = noise.slice(submitted % kInFlight * kWriteBytes, kWriteBytes)});
      ++submitted;
    } else if (finished == submitted) {
      break;
    } else if (const auto completion = queue->reap()) {
      if (outcome) outcome = completion->result;
      ++finished;
    } else {
      queue->wait(std::nullopt);
    }
  }
  must(outcome);
  check(site.stop);
  must(file->flush());
  stopwatch.stop(measured);
  return measured;
}

Measurement disk_flushes(const Site& site, uint64_t count) {
  const testing::TempDir directory(site.parent);
  const auto file = scratch_file(site, directory.path(), count * kBlockBytes);
  const Noise noise(count * kBlockBytes);
  must(file->write(0, noise.slice(0, count * kBlockBytes), true));

  Measurement measured{.operations = count, .disk_bytes = count * kBlockBytes};
  const Stopwatch stopwatch;
  for (uint64_t block = 0; block < count; ++block) {
    check(site.stop);
    const Instant start = now();
    must(file->write(block * kBlockBytes,
                     noise.slice((count - 1 - block) * kBlockBytes, kBlockBytes), true));
    measured.latencies_us.push_back(microseconds_since(start));
  }
  stopwatch.stop(measured);
  std::ranges::sort(measured.latencies_us);
  return measured;
}

Measurement pipelined(const Site& site, const Load& load) {
  const Messages messages(load);
  return on_store(site, load, [&](Store& store, Measurement& measured) {
    constexpr uint64_t kSamples = 2000;
    constexpr uint64_t kSamplesPerMemoryReading = 32;
    uint64_t samples = 0;
    commit_all(store, load, messages, kSamples, [&](Ticket ticket, Instant submitted) {
      check(site.stop);
      std::move(ticket).then([&measured, submitted](const Result<Receipt>&) {
        measured.latencies_us.push_back(microseconds_since(submitted));
      });
      if (samples++ % kSamplesPerMemoryReading != 0) return;
      measured.anonymous_bytes = std::max(measured.anonymous_bytes, anonymous_bytes());
    });
    must(store.checkpoint());
  });
}

Measurement blocking(const Site& site, const Load& load, unsigned threads) {
  const Messages messages(load);
  return on_store(site, load, [&](Store& store, Measurement& measured) {
    measured.latencies_us.resize(load.messages);
    const auto write = [&](unsigned first) {
      for (uint64_t number = first; number < load.messages; number += threads) {
        check(site.stop);
        const Instant start = now();
        must(store.append(messages.queue(number), messages.message(number)));
        measured.latencies_us[number] = microseconds_since(start);
      }
    };
    std::vector<std::future<void>> others;
    for (unsigned first = 1; first < threads; ++first) {
      others.push_back(std::async(std::launch::async, write, first));
    }
    write(0);
    for (std::future<void>& other : others) other.get();
  });
}

void fill(Store& store, const Load& load) {
  must(store.create_topic(kTopic, {.queues = load.queues}));
  commit_all(store, load, Messages(load), 1, [](const Ticket&, Instant) {});
}

}  // namespace spool::workloads
