// Timed loads for a disk and for a store on it. Each works in a new directory under `parent`, and
// deletes it. They report failure by throwing, and `stop` with `Errc::cancelled`.
#pragma once

#include <cstdint>
#include <stop_token>
#include <string>
#include <vector>

#include "spool/store.h"

namespace spool::workloads {

struct Site {
  std::string parent;
  Options options{};
  std::stop_token stop{};
};

struct Measurement {
  double seconds = 0;
  double cpu_seconds = 0;   // Of the whole process.
  uint64_t operations = 0;  // Messages, or the disk's writes.
  uint64_t body_bytes = 0;
  uint64_t disk_bytes = 0;             // What the log and the index grew by.
  uint64_t anonymous_bytes = 0;        // The most that the process was seen to hold.
  std::vector<double> latencies_us{};  // Sorted.

  double per_second(uint64_t count) const { return static_cast<double>(count) / seconds; }
  double percentile_us(double percent) const;
};

// Large writes, several in flight, into a newly allocated file, then one flush.
Measurement disk_bandwidth(const Site& site, uint64_t bytes);

// One block at a time, each flushed, over blocks that were written before.
Measurement disk_flushes(const Site& site, uint64_t count);

// Messages have incompressible bodies and a tag, and go round the queues of one topic.
struct Load {
  size_t body_bytes = 0;
  uint64_t messages = 0;
  size_t batch = 1;
  uint32_t queues = 16;
};

// One thread commits as fast as the store accepts. The clock stops when the log and the index are
// both flushed.
Measurement pipelined(const Site& site, const Load& load);

// Each thread waits for one message's flush before it sends the next.
Measurement blocking(const Site& site, const Load& load, unsigned threads);

// Creates the topic "bench" and commits the load to it. One message in a hundred is tagged "rare".
void fill(Store& store, const Load& load);

// Of the whole process.
double cpu_seconds();
uint64_t anonymous_bytes();

}  // namespace spool::workloads
