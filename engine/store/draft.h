#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "store/state.h"

namespace spool::store {

struct ExpectedFloor {
  Cursor cursor;
  uint64_t floor = 0;
};

struct ExpectedValue {
  std::string key;
  std::optional<std::string> value;
};

// When a timer is due, as its record says it until the sequencer, who has the clock and the delay
// levels, puts the time in its place.
struct Timing {
  enum Kind : uint8_t { delay, level, due };
  static constexpr unsigned kValueBits = 48;

  Kind kind = delay;
  uint64_t value = 0;

  static Timing of(log::Record timer) {
    return {static_cast<Kind>(timer.due_ms() >> kValueBits), timer.due_ms() & log::kMaxTimestampMs};
  }
  uint64_t packed() const { return (uint64_t{kind} << kValueBits) | value; }
};

// The size of the smallest batch that stores the message, or that releases it if it is delayed.
size_t least_batch_bytes(const Message& message);

// Appends the record of a checked message, without its body.
void draft_message_head(std::string& out, uint32_t topic, uint32_t queue, const Message& message);

// A batch as the sequencer takes it. The records are laid out as in the log, except that a record's
// topic is an index into `topics`, and that offsets, times and checksums are still to come.
struct Submission {
  std::string_view records{};
  std::string_view last_body{};  // Completes the last record, to save a lone message one copy.
  std::span<const std::string> topics{};  // Each once.
  size_t messages = 0;
  std::span<const ExpectedFloor> floors{};
  std::span<const ExpectedValue> values{};
  std::string_view client{};
  uint64_t sequence = 0;

  // It has ids or cancellations, and must go through the `Resolver`. Until then a cancellation's
  // record names an id, or a due time and a position, that may match any number of timers.
  bool unresolved = false;

  // Its messages take the place of others, which it acknowledges or releases.
  bool finishes_messages = false;

  // If not empty, one for each topic: the id that it must have, or 0. Set to the id that it has.
  std::span<uint32_t> topic_ids{};

  size_t bytes() const {
    return (client.empty() ? 0 : log::kChangeHeaderBytes + client.size()) + records.size() +
           last_body.size();
  }
};

// What a `Batch` holds.
struct Draft {
  std::string records;
  std::vector<std::string> topics;
  NameMap<uint32_t> topic_indexes;
  uint32_t last_topic = 0;
  size_t messages = 0;
  size_t largest_body_bytes = 0;
  size_t largest_release_bytes = 0;
  std::vector<ExpectedFloor> floors;
  std::vector<ExpectedValue> values;
  std::string client;
  uint64_t sequence = 0;
  bool unresolved = false;
  bool acks = false;
  bool cancels = false;
  std::optional<Error> error;

  Submission submission() const {
    return {records, {}, topics, messages, floors, values, client, sequence, unresolved, acks};
  }
};

}  // namespace spool::store
