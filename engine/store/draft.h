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
  std::vector<ExpectedFloor> floors;
  std::vector<ExpectedValue> values;
  std::string client;
  uint64_t sequence = 0;
  std::optional<Error> error;

  Submission submission() const {
    return {records, {}, topics, messages, floors, values, client, sequence};
  }
};

}  // namespace spool::store
