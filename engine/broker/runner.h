#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>

#include "broker/member.h"
#include "io/worker.h"
#include "spool/consumer.h"

namespace spool::broker {

// Feeds a member's messages to a handler. Each of its slots takes one message at a time, so a slow
// one holds up nothing that another slot could take. A slot is a thread, or a chain of tasks on an
// executor; either way it sleeps only after asking the group to wake it.
class Runner : public std::enable_shared_from_this<Runner> {
 public:
  Runner(std::shared_ptr<Member> member, Handler handler, unsigned slots, Executor executor);

  void start();
  void stop();
  std::optional<Error> failure() const;

 private:
  struct Slot {
    io::Worker thread;
    std::vector<Delivery> taken;
  };

  // Held while the handler or the executor may be called. The last to end after a stop leaves the
  // group.
  class Turn {
   public:
    explicit Turn(Runner& runner) : runner_(runner) { ++runner_.turning_; }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

   private:
    Runner& runner_;
  };

  // Handles one message if there is one, and returns whether its thread should go on at once.
  bool turn(Slot& slot);
  bool take_and_handle(Slot& slot);
  void handle(Delivery& delivery);
  void resume(Slot& slot);
  void post(Slot& slot);
  void note(const Result<void>& outcome);
  void finish();

  const std::shared_ptr<Member> member_;
  const Handler handler_;
  const Executor executor_;
  std::deque<Slot> slots_;
  std::atomic<bool> stopping_{false};
  std::atomic<unsigned> turning_{0};
  std::atomic<bool> failing_{false};

  mutable std::mutex mutex_;
  std::condition_variable idle_;
  std::optional<Error> failure_;
  bool finished_ = false;
  bool threads_stopped_ = false;
};

}  // namespace spool::broker
