#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "spool/outbox.h"
#include "spool/store.h"

namespace spool::broker {

struct TopicRoute {
  std::string name;
  uint32_t queues = 0;
  std::atomic<bool> outdated{false};
  std::atomic<uint64_t> turn{0};

  Result<uint32_t> pick(const Message& message, const Route& route);
};

// Chooses queues, from a cache of the topics that have been sent to. Thread-safe.
class Router {
 public:
  explicit Router(std::shared_ptr<const Store> store) : store_(std::move(store)) {}

  const Store& store() const { return *store_; }
  Result<std::shared_ptr<TopicRoute>> find(std::string_view topic);

  // Call after the topic has grown or been deleted.
  void forget(std::string_view topic);

 private:
  const std::shared_ptr<const Store> store_;
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<TopicRoute>, std::less<>> routes_;
};

}  // namespace spool::broker
