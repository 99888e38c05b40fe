#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <variant>

#include "spool/batch.h"
#include "spool/result.h"

namespace spool {
namespace broker {
class Router;
struct TopicRoute;
struct Access;
}  // namespace broker

// By `queue_for_key` if the message has a key, and otherwise the queues in turn.
struct ByKey {};
struct RoundRobin {};
struct ToQueue {
  uint32_t index = 0;
};
using QueueSelector = std::function<uint32_t(const Message& message, uint32_t queues)>;

// Which queue of its topic a message goes to.
using Route = std::variant<ByKey, RoundRobin, ToQueue, QueueSelector>;

// Sends and cancellations that `Broker::commit` stores together or not at all. It copies what it is
// given, and a call that fails adds nothing. Only one thread may use it at a time.
class Outbox {
 public:
  [[nodiscard]] Result<void> send(std::string_view topic, const Message& message,
                                  const Route& route = {});

  // As `Batch::cancel`.
  [[nodiscard]] Result<void> cancel(std::string_view topic, std::string_view id);
  [[nodiscard]] Result<void> cancel(std::string_view topic, const MessageView& timer);

  size_t messages() const { return batch_.messages(); }
  size_t bytes() const { return batch_.bytes(); }
  void clear() { batch_.clear(); }

 private:
  friend struct broker::Access;
  explicit Outbox(std::shared_ptr<broker::Router> router) : router_(std::move(router)) {}
  Result<void> aim_at(std::string_view topic);

  std::shared_ptr<broker::Router> router_;
  std::shared_ptr<broker::TopicRoute> route_;  // Of `queue_.topic`.
  Queue queue_;
  Batch batch_;
};

}  // namespace spool
