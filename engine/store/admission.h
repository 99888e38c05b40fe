// Decides whether a batch may follow a state. Changes nothing.
#pragma once

#include <cstdint>
#include <span>

#include "store/draft.h"
#include "store/state.h"

namespace spool::store {

// What one of a batch's topic names stands for. The id is the same throughout the batch.
struct Binding {
  uint32_t id = 0;  // 0 while there is no such topic.
  uint64_t queues = 0;
  bool deleted = false;
  TopicState* state = nullptr;  // Null for a topic that the batch creates.
};

// Whether a submitted record's topic is an index into the batch's topics. The records that end a
// timer have the id itself, since the topic may be gone.
inline bool names_topic(log::RecordType type) {
  using enum log::RecordType;
  return type <= delete_cursor || type == timer || type == duplicate;
}

// Where the batch that this one repeats lies, if it repeats one.
Result<std::optional<log::Location>> find_original(const State& state, const Submission& batch);

// Fills one binding for each of the batch's topics. If this passes, `State::apply` will take every
// one of the batch's records.
Result<void> admit(State& state, const Submission& batch, std::span<Binding> bindings);

Error just_deleted(std::string_view topic);

}  // namespace spool::store
