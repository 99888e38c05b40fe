#pragma once

#include <array>
#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "io/process.h"
#include "log/record.h"
#include "spool/options.h"
#include "spool/ticket.h"

namespace spool::store {

class Core;

// Tells callers how their batches ended, and is the only place where their code runs. Tickets and
// the callback thread share it, so it may outlive the store. Thread-safe.
class Completions : public std::enable_shared_from_this<Completions> {
 public:
  using Logger = std::function<void(LogLevel, std::string_view)>;

  explicit Completions(Logger logger) : logger_(std::move(logger)) {}

  // Before any ticket exists. Without a thread, callbacks run in `step` and `finish`.
  void attach(std::weak_ptr<Core> core, bool threaded);

  // The writer's side.
  void committed(uint64_t group, uint64_t position);
  void failed(const Error& error);
  std::optional<Error> failure();

  bool settled(uint64_t end) const { return committed_ >= end || failed_ || stamp_.forked(); }

  // Blocks until the log is committed up to `end`, which lies in or before `group`.
  Result<void> wait(uint64_t group, uint64_t end);

  // The receipt of a committed batch, read back from the log.
  Result<Receipt> recall(log::Location batch) const;

  // Runs `callback` once `end` is settled.
  void post(uint64_t end, std::function<void()> callback);
  void log(LogLevel level, std::string text);

  bool step();

  // Runs or waits for all callbacks. Every batch must have settled. A callback may call it too.
  void finish();

 private:
  struct Pending {
    uint64_t end;
    std::function<void()> callback;
  };
  bool runnable() const { return !pending_.empty() && settled(pending_.front().end); }
  bool run_ready(std::unique_lock<std::mutex>& lock);
  void run_to_the_end();
  void call(const std::function<void()>& callback) const;

  const Logger logger_;
  const io::ProcessStamp stamp_;
  std::weak_ptr<Core> core_;
  bool threaded_ = false;
  std::atomic<uint64_t> committed_{0};
  std::atomic<bool> failed_{false};

  std::mutex mutex_;
  std::optional<Error> failure_;
  // By group number, so that a flush does not wake those who wait for the next.
  std::array<std::condition_variable, 4> group_done_;
  std::condition_variable changed_;
  std::deque<Pending> pending_;  // By `end`.
  std::thread::id runner_;       // Who is running callbacks now.
  bool finishing_ = false;
  bool finished_ = false;
  std::thread thread_;
};

}  // namespace spool::store
