// What makes input well formed, whatever the store holds.
#pragma once

#include <cstdint>
#include <string_view>

#include "spool/message.h"
#include "spool/result.h"

namespace spool::store {

// `what` is the thing's description in an error, such as "topic name".
Result<void> check_size(std::string_view what, size_t bytes, size_t limit);
Result<void> check_name(std::string_view what, std::string_view name);
Result<void> check_queue_count(uint32_t queues);
Result<void> check_level(uint64_t level, size_t levels);
Result<void> check_delay(std::chrono::milliseconds delay);
Result<void> check_message(const Message& message, size_t max_body_bytes);

inline bool is_delayed(const Message& message) {
  return message.delay.count() != 0 || message.delay_level != 0 || message.due;
}

}  // namespace spool::store
