#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "spool/clock.h"

namespace spool {

// Limits that are the same for every store; `Store::limits()` has the others.
inline constexpr size_t kMaxNameBytes = 255;  // Topics, cursors, clients, tags, ids, properties.
inline constexpr size_t kMaxKeyBytes = 1024;  // Message keys, lookup keys and table keys.
inline constexpr size_t kMaxPropertiesBytes = size_t{64} << 10;  // With lookup keys, as encoded.
inline constexpr size_t kMaxValueBytes = size_t{64} << 10;       // One value in the table.
inline constexpr size_t kMaxTableBytes = size_t{32} << 20;       // Keys, values and 64 per entry.
inline constexpr uint32_t kMaxQueues = 1U << 20;                 // In one topic.
inline constexpr uint32_t kDefaultQueues = 4;
inline constexpr size_t kMaxAnnotationBytes = 2048;
inline constexpr size_t kMaxDelayLevels = 64;
inline constexpr std::chrono::days kMaxDelay{36'525};  // A hundred years.

// A message's id is remembered until it is this old, or this many others have followed it.
inline constexpr std::chrono::hours kIdWindow{1};
inline constexpr size_t kRememberedIds = 100'000;

// Names one queue of a topic. A plain value: `{"orders", 0}`.
struct Queue {
  std::string topic{};
  uint32_t index = 0;

  friend bool operator==(const Queue&, const Queue&) = default;
};

// The queue, of `queues`, that messages with this key belong in. The same in every build.
uint32_t queue_for_key(std::string_view key, uint32_t queues);

struct Property {
  std::string_view name{};
  std::string_view value{};

  friend bool operator==(const Property&, const Property&) = default;
};

// A message to store. It borrows its bytes; the call that takes it copies them before returning.
// The body and the annotation are any bytes. Everything else is UTF-8, and empty means absent.
struct Message {
  std::string_view body{};
  std::string_view tag{};  // For filters. No '|', no space at either end, and not "*".
  std::string_view key{};  // For order and lookup.
  std::vector<std::string_view> lookup_keys{};
  std::vector<Property> properties{};  // Names are unique and not empty.
  // While its topic remembers this id, the message is a duplicate and is not stored again. A
  // delayed message is also cancelled by it, which makes the topic forget it.
  std::string_view id{};

  // At most one of these. The message then waits as a timer, and joins its queue when it is due.
  std::chrono::milliseconds delay{0};
  uint32_t delay_level = 0;  // From 1, in `Store::delay_levels()`.
  std::optional<Timestamp> due{};

  // For whatever is built on the store: the broker keeps a retry's history here.
  std::string_view annotation{};
};

// A stored message. The view and all that it returns are valid while its `Page` exists.
class MessageView {
 public:
  std::string_view body() const { return {record_ + body_at_, body_bytes_}; }
  std::string_view tag() const;
  std::string_view key() const { return {record_ + key_at_, key_bytes_}; }
  std::string_view id() const;
  std::string_view annotation() const;
  std::vector<std::string_view> lookup_keys() const;
  std::vector<Property> properties() const;  // In the order given.
  std::optional<std::string_view> property(std::string_view name) const;

  // Its queue's index, and its place there, from 0. A timer has no place yet, and says 0.
  uint32_t queue() const;
  uint64_t offset() const { return offset_; }

  // Only a timer has one.
  std::optional<Timestamp> due() const;

  // Its place in the log: names it for ever, and orders it among all of the store's messages.
  uint64_t position() const { return position_; }

  // The store's clock when it accepted the message, or released it if it was delayed.
  Timestamp timestamp() const;

 private:
  friend struct Internal;
  MessageView(const char* record, uint64_t position);

  const char* record_;
  // What is asked of nearly every message is kept here, since its record may have left the cache.
  uint64_t position_;
  uint64_t offset_;
  uint32_t body_at_;
  uint32_t body_bytes_;
  uint16_t key_at_;
  uint16_t key_bytes_;
};

}  // namespace spool
