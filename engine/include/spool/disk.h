// Everything the store asks of the operating system's files. Most programs never need this header:
// implement it to run a store on a simulated disk, or wrap `system_disk()` to inject faults.
//
// Calls may come from any thread unless stated. A full disk is reported as `Errc::no_space` and a
// missing file as `Errc::not_found`.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "spool/result.h"

namespace spool {

// Buffers, offsets and sizes given to a direct file are multiples of this.
inline constexpr size_t kBlockBytes = 4096;

struct ByteRange {
  uint64_t offset = 0;
  uint64_t bytes = 0;
};

// A read-only view of a whole file. It outlives the `File`, and the file's name.
class Mapping {
 public:
  virtual ~Mapping() = default;
  virtual std::span<const char> bytes() const = 0;

  // Whether the range can be touched without reading the disk.
  virtual bool resident(ByteRange range) const = 0;

  // Starts reading the range, and nothing beyond it, without waiting.
  virtual void prefetch(ByteRange range) const = 0;

  // Makes the range resident. False if touching it could raise a signal.
  virtual bool load(ByteRange range) const = 0;
};

class File {
 public:
  virtual ~File() = default;
  // For errors. `renamed` changes it, while nothing else is using the file.
  virtual const std::string& path() const = 0;
  virtual void renamed(std::string path) = 0;

  // Whether reads and writes bypass the page cache.
  virtual bool direct() const = 0;
  virtual Result<uint64_t> size() const = 0;

  // Returns the bytes read: fewer than asked only at the end of the file.
  virtual Result<size_t> read(uint64_t offset, std::span<char> out) const = 0;

  // Writes all of `bytes`. With `flush`, they are on stable storage on return.
  virtual Result<void> write(uint64_t offset, std::span<const char> bytes, bool flush) = 0;

  // Puts all completed writes, and the file's size, on stable storage.
  virtual Result<void> flush() = 0;

  // Reserves the first `bytes` of the file, so that writing them cannot run out of space.
  virtual Result<void> allocate(uint64_t bytes) = 0;

  // The first offset at or after `offset` that may hold other than zeros, if any.
  virtual Result<std::optional<uint64_t>> next_data(uint64_t offset) const = 0;

  // Forgets cached pages from `offset` on, so that the next read shows what the disk holds.
  virtual void drop_cache(uint64_t offset) = 0;

  // Takes an exclusive lock that lasts until this file is destroyed, or its process is dead and
  // all its writes have landed. Without `wait`, a lock held elsewhere is `Errc::locked`.
  virtual Result<void> lock(bool wait) = 0;

  virtual Result<std::unique_ptr<Mapping>> map() const = 0;
};

// Writes and flushes that run while their caller does something else, and finish in any order.
// One thread at a time submits and reaps; it must live until its requests have finished.
class WriteQueue {
 public:
  // No more requests than this are in flight at once.
  static constexpr unsigned kDepth = 16;

  struct Request {
    uint64_t token = 0;
    File* file = nullptr;
    uint64_t offset = 0;
    std::span<const char> bytes{};  // Empty: flush the whole file instead.
    bool flush = false;             // As for `File::write`.
  };
  struct Completion {
    uint64_t token = 0;
    Result<void> result{};
  };

  virtual ~WriteQueue() = default;

  // "io_uring" or "pwrite" for the system's disk.
  virtual std::string_view name() const = 0;

  // The file and the bytes must stay valid until the request's completion is reaped.
  virtual void submit(const Request& request) = 0;

  // Returns a finished request, if there is one, without waiting.
  virtual std::optional<Completion> reap() = 0;

  // Returns once `reap` may have something, `wake` was called, or the timeout has passed.
  virtual void wait(std::optional<std::chrono::nanoseconds> timeout) = 0;

  // Ends the current or the next `wait`. Any thread may call it.
  virtual void wake() = 0;
};

class Disk {
 public:
  enum class Open {
    existing,  // To read and write, through the page cache.
    direct,    // The same, but past the page cache if the file system allows it.
    create,    // A new, empty file, in place of any other of that name.
    directory  // To `lock`, and to `flush` its entries.
  };
  enum class Queue { uring, pwrite };

  virtual ~Disk() = default;
  virtual Result<std::unique_ptr<File>> open(const std::string& path, Open mode) = 0;
  virtual Result<std::vector<std::string>> list(const std::string& directory) = 0;

  // These three are durable once the parent directory is flushed. Making a directory that exists
  // and removing a file that does not both succeed.
  virtual Result<void> make_directory(const std::string& path) = 0;
  virtual Result<void> rename(const std::string& from, const std::string& to) = 0;
  virtual Result<void> remove(const std::string& path) = 0;

  // The file system's name if other machines may share it, which defeats locks and mappings.
  virtual std::optional<std::string> network_file_system(const std::string& directory) = 0;

  virtual Result<std::unique_ptr<WriteQueue>> make_queue(Queue kind) = 0;
};

// The kernel's file systems. Lives as long as the process.
Disk& system_disk();

}  // namespace spool
