#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <mutex>
#include <optional>
#include <span>
#include <thread>
#include <vector>

#include "cli/times.h"
#include "spool/consumer.h"

namespace spool::cli {

// Shares one consumer's messages among workers, keeps their leases, and decides when to end.
class Feed {
 public:
  struct Limits {
    uint64_t messages;
    Duration wait;  // With nothing ready and no worker busy.
    Duration lease;
  };
  Feed(Consumer& consumer, const Limits& limits);

  // Calls `handle` with up to `batch` deliveries at a time, until the feed ends or the command is
  // interrupted. It may settle them but not move them. A failure interrupts the other workers.
  void work(size_t batch, const std::function<void(std::span<Delivery>)>& handle);

 private:
  using Batches = std::list<std::vector<Delivery>>;

  std::optional<Batches::iterator> take(size_t batch);
  void finish(Batches::iterator batch);
  void keep_leases(const std::stop_token& stop);

  Consumer& consumer_;
  const Limits limits_;

  std::mutex turn_;  // One worker receives at a time, and owns `left_` meanwhile.
  uint64_t left_;

  std::mutex mutex_;
  Batches out_;
  std::stop_source alarm_;  // Tells the worker that is waiting that another has finished.
  std::jthread keeper_;
};

}  // namespace spool::cli
