#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <stop_token>
#include <string_view>
#include <vector>

#include "spool/message.h"
#include "spool/result.h"

namespace spool {

// A tag expression in one spelling for all that select the same tags, or why it is malformed.
Result<std::string> canonical_tags(std::string_view expression);

struct ReadOptions {
  // "*" or empty for every message, else the tags wanted: "order || pay".
  std::string_view tags{};
  size_t max_messages = 1024;

  // Counts whole records. The first message is returned whatever its size.
  size_t max_bytes = size_t{4} << 20;

  // How long to wait for a first match. When it runs out the page is empty, which is no error.
  std::chrono::milliseconds wait{0};

  // Ends the wait with `Errc::cancelled`.
  std::stop_token stop{};
};

// Consecutive matching messages of one queue, each verified against its checksum.
//
// A page keeps its messages' bytes valid, even after the topic is deleted or the store is closed,
// and never holds up a writer. Copies share the bytes. Any thread may read it.
class Page {
 public:
  using const_iterator = std::vector<MessageView>::const_iterator;

  const_iterator begin() const { return messages_.begin(); }
  const_iterator end() const { return messages_.end(); }
  size_t size() const { return messages_.size(); }
  bool empty() const { return messages_.empty(); }
  const MessageView& operator[](size_t i) const { return messages_[i]; }

  const Queue& queue() const { return queue_; }

  // Where to read next: past these messages and past those that the filter left out.
  uint64_t next_offset() const { return next_offset_; }

  // The queue's end when the page was read. The reader has caught up if `next_offset()` is there.
  uint64_t end_offset() const { return end_offset_; }

 private:
  friend struct Internal;

  Queue queue_;
  uint64_t next_offset_ = 0;
  uint64_t end_offset_ = 0;
  std::vector<MessageView> messages_;
  std::vector<std::shared_ptr<const void>> owners_;
};

}  // namespace spool
