#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "log/intake.h"
#include "log/recovery.h"
#include "log/witness.h"
#include "spool/clock.h"

namespace spool::log {

// The disk's side of group commit: takes groups from the intake, writes and flushes them, and
// hands them on in order once they and all before them are durable.
//
// No timer holds a group back. When the disk is idle the open group leaves at once, as one write
// that flushes itself. While it is busy, groups that have grown large go too, several at a time,
// and one flush at a time follows behind them. No block is written again once it has carried a
// group.
class Writer {
 public:
  struct Config {
    Directory& directory;
    Ring& ring;
    Clock& clock;
    std::unique_ptr<WriteQueue> queue;
    Witness witness;
    Tail tail;
    uint64_t segment_bytes;

    // Both run on whichever thread is driving the writer, one call at a time.
    std::function<void(const GroupView& group, uint64_t number)> on_durable;
    std::function<void(const Error& error)> on_failure;  // Once. No group becomes durable after.
  };

  explicit Writer(Config config);

  // Flushes an empty group, which begins this run's epoch. Call before `start`.
  Result<void> begin_epoch();

  // Starts the threads. Without them, someone must call `step` or `help`.
  void start();

  // Commits what has been reserved, updates the witness, and lets go of every file.
  Result<void> close();

  Intake& intake() { return intake_; }
  uint64_t epoch() const { return epoch_; }

  // Hands over a filled reservation. One that leads is written on the spot, which saves a caller
  // who would wait for it anyway two hand-offs between threads.
  void publish(const Intake::Reservation& reservation);

  // Collects what has finished and starts what can start.
  bool step();

  // A step, or else a short wait for the disk.
  void help();

  std::string_view io_name() const { return io_name_; }
  bool direct() const { return direct_; }
  uint64_t flushes() const { return flushes_; }
  uint64_t written_bytes() const { return written_bytes_; }

 private:
  enum class Stage { writing, written, flushing, durable };
  struct Flight {
    Group* group;
    Stage stage;
    bool flushes_itself;
  };
  // Other tokens are group numbers.
  enum Chore : uint64_t { kFlush = UINT64_MAX, kZeroFill = kFlush - 1, kWitness = kFlush - 2 };

  void run();
  bool write_here();
  bool advance();
  bool start_group(bool here);
  bool start_flush();
  bool zero_fill();
  bool start_witness();

  std::optional<Instant> witness_due() const;
  void issue(const WriteQueue::Request& request, bool here);
  void finish(const WriteQueue::Completion& completion);
  bool deliver();
  void fail_with(const Error& error);

  Directory& directory_;
  Ring& ring_;
  Clock& clock_;
  const std::unique_ptr<WriteQueue> queue_;
  const std::string io_name_;
  const std::function<void(const GroupView&, uint64_t)> on_durable_;
  const std::function<void(const Error&)> on_failure_;
  const uint64_t epoch_;

  // Whoever holds this drives the writer, and owns the fields from here to the intake.
  std::mutex driving_;
  std::optional<Witness> witness_;
  std::shared_ptr<Segment> segment_;  // Of the last group taken.
  uint64_t previous_epoch_;
  uint64_t submitted_;
  uint64_t durable_;
  uint64_t durable_segment_;
  std::deque<Flight> flights_;
  unsigned requests_ = 0;
  unsigned writes_ = 0;
  bool flushing_ = false;
  bool witnessing_ = false;
  bool timer_set_ = false;  // The thread will wake for the witness by itself.
  bool closing_ = false;
  Instant last_group_at_;
  std::optional<Error> failure_;
  bool failure_reported_ = false;

  io::Buffer zeros_;
  uint64_t zeroed_until_ = 0;
  unsigned small_groups_ = 0;  // In a row, and close together.

  Intake intake_;
  std::atomic<bool> direct_;
  std::atomic<uint64_t> flushes_{0};
  std::atomic<uint64_t> written_bytes_{0};
  std::atomic<bool> stopping_{false};
  std::thread thread_;
};

}  // namespace spool::log
