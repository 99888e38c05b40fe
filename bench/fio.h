// The disk's limits, as fio finds them in a new file in the benchmarks' directory.
#pragma once

#include <cstdint>

namespace spool::bench {

// Bytes a second: large direct writes, several in flight, and one flush at the end.
double fio_bandwidth(uint64_t bytes);

// Writes a second: one block at a time, each flushed, over blocks that were written before.
double fio_flush_rate(uint64_t writes);

}  // namespace spool::bench
