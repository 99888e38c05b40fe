#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

namespace spool {

class Clock;
class Disk;

// How the log is written. The promises are the same for all.
enum class IoMode {
  automatic,  // io_uring, or pwrite where the kernel refuses it.
  uring,      // io_uring, or fail to open.
  pwrite,
};

enum class LogLevel { info, warning, error };

struct Options {
  // Without it, opening a directory that holds no store is `Errc::not_found`.
  bool create = true;

  // Sizes the write buffer (half of it), the index buffers and the number of files kept mapped.
  // Topics, cursors, the table and the pages that callers hold come on top. At least 64 KiB.
  size_t memory_budget = size_t{64} << 20;

  // The size of new log files: a multiple of 4 KiB from 16 KiB to 1 GiB. By default that of the
  // store's newest, or 64 MiB.
  std::optional<uint64_t> segment_bytes{};

  // By default 4 MiB, or less if the budget or the segments are too small for that. A value that
  // they cannot hold is refused. It limits commits only: what is stored can always be read.
  std::optional<size_t> max_body_bytes{};

  IoMode io = IoMode::automatic;

  // Write past the page cache where the file system allows it.
  bool direct_io = true;

  // Open on NFS, SMB, FUSE and the like. Safe only if one machine ever uses the directory and the
  // file system honours flushes.
  bool allow_network_disk = false;

  // Told of recoveries, fallbacks and background failures, like a ticket's callback.
  std::function<void(LogLevel, std::string_view)> log{};

  // For tests and simulations. The disk and the clock must outlive the store; null means the
  // system's. Without `threads` the store starts none: call `Store::step` to make progress. Calls
  // that block do the writing they wait for, and `IoMode::automatic` means pwrite.
  Disk* disk = nullptr;
  Clock* clock = nullptr;
  bool threads = true;
};

// What the options came to.
struct Limits {
  size_t max_body_bytes = 0;
  size_t max_batch_bytes = 0;
};

}  // namespace spool
