// Pages as deliveries hold them, and what a retry or a dead letter remembers of its past.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "spool/page.h"

namespace spool::broker {

class Group;

struct Chunk {
  Page page;
  bool copies = false;  // From a retry or dead-letter topic.
  std::weak_ptr<Group> group{};
  const Group* owner = nullptr;  // The same, to compare without locking it.
  mutable bool kept = false;     // The dispatcher has held on to it.
};

// A copy carries this as its annotation. It borrows from the message.
struct History {
  std::string_view topic;
  uint32_t queue = 0;
  uint64_t offset = 0;
  Timestamp timestamp;
  std::string_view id;  // Not the copy's own id, which would make a second retry a duplicate.
  uint32_t attempts = 0;
  std::string_view error;

  static History of(const Chunk& chunk, const MessageView& message);
  std::string encode() const;
};

}  // namespace spool::broker
