#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "spool/disk.h"

namespace spool::log {

inline constexpr uint64_t kMinSegmentBytes = uint64_t{16} << 10;
inline constexpr uint64_t kMaxSegmentBytes = uint64_t{1} << 30;

// An open log file. Its first block is a header; byte N of the file has position `base + N`.
// The next segment's base is where this one's last group ends, so positions have no gaps.
struct Segment {
  uint64_t base = 0;
  uint64_t bytes = 0;  // As allocated.
  std::unique_ptr<File> file;

  uint64_t end() const { return base + bytes; }
};

// The positions from `begin` up to `end` that belong to one segment, or to one epoch.
struct Stretch {
  uint64_t begin = 0;
  uint64_t end = 0;
  uint64_t epoch = 0;

  bool holds(uint64_t position) const { return begin <= position && position < end; }
};

struct Epoch {
  uint64_t position = 0;  // Of its first group.
  uint64_t id = 0;
};

// All that recovery needs to start at `position` and skip what lies before.
struct Bookmark {
  uint64_t position = 0;
  uint64_t last_group = 0;  // The position of the group that ends there.
  std::vector<uint64_t> segments{};
  std::vector<Epoch> epochs{};
};

// The files in `log/`, and which segment and epoch each position belongs to. Thread-safe.
class Directory {
 public:
  Directory(Disk& disk, std::string path, uint64_t store_id, bool direct)
      : disk_(disk), path_(std::move(path)), store_id_(store_id), direct_(direct) {}

  Disk& disk() const { return disk_; }
  const std::string& path() const { return path_; }
  uint64_t store_id() const { return store_id_; }
  std::string segment_path(uint64_t base) const;
  static std::optional<uint64_t> parse_segment_name(std::string_view name);

  // Learns the segments from the files that are there. Call it first, and `close` last.
  Result<void> list();
  Result<void> flush() { return handle_->flush(); }
  void close() { handle_.reset(); }
  std::vector<uint64_t> segments() const;
  std::optional<Stretch> segment_at(uint64_t position) const;
  Result<Segment> open_segment(uint64_t base) const;

  // Without looking at its header, for readers: each record vouches for itself.
  Result<std::unique_ptr<File>> open_segment_file(uint64_t base) const;
  Result<void> remove_segments_after(uint64_t base);

  // A segment is allocated and flushed under a spare name before it is needed, and gets its own
  // name once its base is known. There is one spare at a time. It comes locked, and naming it
  // opens nothing: by then batches have been accepted, and the process may be out of descriptors.
  Result<Segment> make_spare(uint64_t bytes) const;
  Result<void> name_spare(Segment& spare);
  Result<void> remove_spare() const;

  // Notes the epoch of each durable group, in order.
  void note_epoch(Epoch epoch);
  Stretch epoch_at(uint64_t position) const;

  Bookmark bookmark(uint64_t position, uint64_t last_group) const;

  // `Errc::corrupt`, with the file and offset of `position`.
  Error damage_at(uint64_t position, std::string_view what) const;

 private:
  std::string spare_path() const { return path_ + "/spare"; }
  Result<std::unique_ptr<File>> open_file(const std::string& path) const;

  Disk& disk_;
  const std::string path_;
  const uint64_t store_id_;
  const bool direct_;
  std::unique_ptr<File> handle_;

  mutable std::mutex mutex_;
  std::vector<uint64_t> segments_;  // Ascending.
  std::vector<Epoch> epochs_;       // Ascending.
};

}  // namespace spool::log
