#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include "io/worker.h"
#include "log/directory.h"
#include "log/mark.h"
#include "log/ring.h"

namespace spool::log {

// A group from when it opens in the ring until it is durable.
struct Group {
  static constexpr uint32_t kSealed = 1U << 31;

  uint64_t number = 0;  // From 1 in each run of the store.
  uint64_t position = 0;
  uint64_t address = 0;  // In the ring.
  uint64_t record_bytes = 0;
  std::shared_ptr<Segment> segment;
  bool opens_segment = false;

  // Producers still filling their part, plus `kSealed` once no more may join.
  std::atomic<uint32_t> filling{0};

  uint64_t bytes() const { return group_bytes(record_bytes); }
  uint64_t end() const { return position + bytes(); }
};

// The producers' side of group commit: gives each batch its place in the ring and in the log.
// A batch is refused here, before it has a place, or not at all; that includes a full disk.
class Intake {
 public:
  using Lock = std::unique_lock<std::mutex>;

  // When no next segment can be had, the end of this one is kept back, and batches stop in this
  // order: new messages; those that move messages on; and last those that only settle or delete.
  enum class Claim : uint8_t { last = 0, second = 1, first = 2 };
  struct Request {
    size_t bytes = 0;
    Claim claim = Claim::last;
  };

  struct Reservation {
    char* bytes = nullptr;
    uint64_t position = 0;
    uint64_t group_number = 0;
    Group* group = nullptr;
    bool wakes_writer = false;
    bool leads = false;  // The disk is idle, and the group is kept for this producer to write.
  };

  // `segment` is the one that `position` lies in, if any. Until `start`, a caller that has to wait
  // runs `help`, which must move the writer along.
  Intake(Directory& directory, Ring& ring, uint64_t segment_bytes, uint64_t position,
         std::shared_ptr<Segment> segment, std::function<void()> help);

  // Starts the thread that allocates segments.
  void start();

  // Allocates the next segment if it is due.
  bool step();

  static size_t max_batch_bytes(size_t ring_bytes, uint64_t segment_bytes);

  // Producers. Hold the lock from `await_room`, which may release it for a while, to `reserve`;
  // whatever else is done under it is ordered as the log is. Then fill the bytes, and publish.

  Lock lock() { return Lock(mutex_); }
  Result<void> await_room(Lock& lock, Request request, bool wait);
  Reservation reserve(const Lock& lock, size_t bytes, bool may_lead);

  // Returns whether the caller must now get the writer going.
  static bool publish(const Reservation& reservation);

  // The writer.

  // The next group if it is filled, and is sealed or has `min_bytes`. If there is none, the
  // producer who changes that is told to wake the writer.
  Group* take(size_t min_bytes);

  // A leader has arrived, so its group may be taken.
  void end_lead();

  // Whether there is nothing to take. If so the next producer is told to wake the writer.
  bool rest();

  // The oldest group is done with.
  void release();
  void spare_was_named();

  // From now on, `await_room` fails with this.
  void refuse(Error reason);

  // Refuses, waits for the allocating thread, and gives up the segments.
  void close();

  uint64_t unflushed_bytes();

 private:
  static constexpr size_t kNever = SIZE_MAX;

  struct Place {
    bool joins = false;  // The open group.
    bool rolls = false;
    bool needs_spare = false;
    uint64_t address = 0;
    uint64_t end_address = 0;
  };
  Place place(Request request) const;
  bool fits(const Place& place) const;
  Result<void> wait_in_line(Lock& lock, Request request);
  void open_group(const Place& place);
  void seal();
  void want_spare();

  Directory& directory_;
  Ring& ring_;
  const uint64_t segment_bytes_;
  const uint64_t first_position_;
  const size_t max_group_bytes_;
  const std::function<void()> help_;

  std::mutex mutex_;
  std::condition_variable changed_;
  bool threaded_ = false;
  std::optional<Error> refusal_;

  std::deque<Group> groups_;
  Group* open_ = nullptr;  // The last of them, until it is sealed.
  size_t taken_ = 0;
  uint64_t group_count_ = 0;
  uint64_t end_position_;
  uint64_t end_address_ = 0;
  std::shared_ptr<Segment> segment_;
  size_t wake_at_bytes_ = 0;
  bool led_ = false;

  // Waiting producers are served in turn, or small batches would starve a large one.
  uint64_t next_turn_ = 0;
  uint64_t serving_turn_ = 0;

  std::optional<Segment> spare_;
  std::optional<Error> spare_error_;  // From the last attempt.
  uint64_t spare_attempts_ = 0;
  bool spare_wanted_ = false;
  bool spare_name_taken_ = false;
  io::Worker allocator_;
};

}  // namespace spool::log
