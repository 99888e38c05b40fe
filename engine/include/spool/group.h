#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "spool/clock.h"

namespace spool {

inline constexpr size_t kMaxGroupNameBytes = 240;
inline constexpr size_t kMaxInFlight = 65'536;  // Unsettled deliveries in one group.
inline constexpr uint32_t kUnlimitedRetries = UINT32_MAX;

// For finding a group's things through `Broker::store()`.
bool belongs_to_a_group(std::string_view topic);  // Its retry or its dead-letter topic.
std::string group_cursor_name(std::string_view group);

// Which messages a group has out only one at a time, in the order they were committed.
enum class Order {
  key,    // Those of a topic with the same key, whichever queues they are in.
  queue,  // Those of a queue, which also stays with one member while the members stay the same.
  none,
};
std::string_view to_string(Order order);

struct Earliest {};
struct Latest {};
using Start = std::variant<Earliest, Latest, Timestamp>;

struct RetryOptions {
  std::optional<uint32_t> max_retries{};  // By default 16; then the message is a dead letter.

  // The wait before each retry; the last repeats. By default the store's delay levels from the
  // third.
  std::optional<std::vector<std::chrono::milliseconds>> backoff{};
};

// Runs a task later, on any thread, but not before returning.
using Executor = std::function<void(std::function<void()>)>;

// What is left out is as the group has it stored, or for a new group as the default.
struct GroupOptions {
  std::string group{};

  // These five are the subscription. It belongs to the group: a member that brings another is
  // refused with `Errc::conflict`, and only `Broker::update_group` changes it.
  std::vector<std::string> topics{};
  std::optional<std::string> tags{};   // By default "*".
  std::optional<std::string> where{};  // A `Selector`.
  std::optional<Order> order{};        // By default by key.
  std::optional<bool> exclusive{};     // Only the oldest member receives; the others stand by.

  // Where to begin in topics that the group has not read before.
  Start start = Earliest{};

  // A member that brings these three changes them for the group.
  RetryOptions retry{};
  std::optional<std::chrono::milliseconds> lease{};  // To settle a delivery. By default a minute.
  std::optional<size_t> max_parked{};  // Waiting for their keys. By default 10,000; then all wait.

  // Joins the group "<group>@<broadcast>" instead, so each such name gets every message.
  std::string broadcast{};

  // For `Broker::subscribe`: how many handlers run at once, and where. Without an executor each has
  // a thread of its own.
  unsigned workers = 1;
  Executor executor{};
};

// What a group has stored.
struct GroupSettings {
  std::vector<std::string> topics{};  // Sorted.
  std::string tags = "*";
  std::string where{};
  Order order = Order::key;
  bool exclusive = false;
  uint32_t max_retries = 16;
  std::vector<std::chrono::milliseconds> backoff{};  // Empty for the default.
  std::chrono::milliseconds lease = std::chrono::minutes(1);
  size_t max_parked = 10'000;
  bool paused = false;

  friend bool operator==(const GroupSettings&, const GroupSettings&) = default;
};

// A group as it was when asked for.
struct GroupInfo {
  std::string name{};
  GroupSettings settings{};

  // Messages that it has not finished, including those retrying and any that its filter will leave
  // out.
  uint64_t lag = 0;
  uint64_t retrying = 0;
  uint64_t dead = 0;

  size_t members = 0;
  size_t in_flight = 0;
  size_t parked = 0;
  uint64_t expired_leases = 0;  // Since the broker was opened.
  std::string waiting{};        // Why it is holding messages back, if it is.
};

}  // namespace spool
