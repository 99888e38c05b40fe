#include "store/checks.h"

#include <utf8.h>

#include <algorithm>

#include "index/tag_filter.h"
#include "io/error.h"
#include "log/record.h"

namespace spool::store {
namespace {

Result<void> check_text(std::string_view what, std::string_view text, size_t limit) {
  SPOOL_TRY(check_size(what, text.size(), limit));
  const auto* const bad = utf8::find_invalid(text.begin(), text.end());
  if (bad == text.end()) return {};
  return fail(Errc::invalid_argument, "the ", what, " is not UTF-8 at byte ",
              bad - text.begin() + 1);
}

Result<void> check_extras(const Message& message) {
  SPOOL_TRY(check_size("list of properties and lookup keys", log::properties_bytes(message),
                       kMaxPropertiesBytes));
  for (const std::string_view key : message.lookup_keys) {
    if (key.empty()) return fail(Errc::invalid_argument, "a lookup key is empty");
    SPOOL_TRY(check_text("lookup key", key, kMaxKeyBytes));
  }
  std::vector<std::string_view> names;
  names.reserve(message.properties.size());
  for (const auto& [name, value] : message.properties) {
    SPOOL_TRY(check_name("property name", name));
    SPOOL_TRY(check_text("property value", value, kMaxPropertiesBytes));
    names.push_back(name);
  }
  std::ranges::sort(names);
  if (const auto twice = std::ranges::adjacent_find(names); twice != names.end()) {
    return fail(Errc::invalid_argument, "the property ", quote(*twice), " is given twice");
  }
  return {};
}

Result<void> check_timing(const Message& message) {
  if ((message.delay.count() != 0 ? 1 : 0) + (message.delay_level != 0 ? 1 : 0) +
          (message.due ? 1 : 0) >
      1) {
    return fail(Errc::invalid_argument,
                "a message has a delay, a delay level or a due time, not two of them");
  }
  constexpr std::chrono::sys_days kLatestDue = std::chrono::year(10'000) / 1 / 1;
  if (message.due >= Timestamp(kLatestDue))
    return fail(Errc::too_large, "the due time is after the year 9999");
  return check_delay(message.delay);
}

}  // namespace

Result<void> check_level(uint64_t level, size_t levels) {
  if (level <= levels) return {};
  return fail(Errc::invalid_argument, "there is no delay level ", level, "; the levels are 1 to ",
              levels);
}

Result<void> check_delay(std::chrono::milliseconds delay) {
  if (delay.count() >= 0 && delay <= kMaxDelay) return {};
  return fail(delay.count() < 0 ? Errc::invalid_argument : Errc::too_large, "a delay is from 0 to ",
              kMaxDelay.count(), " days, not ", delay.count(), " ms");
}

Result<void> check_size(std::string_view what, size_t bytes, size_t limit) {
  if (bytes <= limit) return {};
  return fail(Errc::too_large, "the ", what, " has ", bytes, " bytes; the limit is ", limit);
}

Result<void> check_name(std::string_view what, std::string_view name) {
  if (name.empty()) return fail(Errc::invalid_argument, "the ", what, " is empty");
  return check_text(what, name, kMaxNameBytes);
}

Result<void> check_queue_count(uint32_t queues) {
  if (queues >= 1 && queues <= kMaxQueues) return {};
  return fail(queues == 0 ? Errc::invalid_argument : Errc::too_large, "a topic has from 1 to ",
              kMaxQueues, " queues, not ", queues);
}

Result<void> check_message(const Message& message, size_t max_body_bytes) {
  SPOOL_TRY(check_size("body", message.body.size(), max_body_bytes));
  if (!message.tag.empty()) {
    SPOOL_TRY(check_text("tag", message.tag, kMaxNameBytes));
    if (!index::TagFilter::selectable(message.tag)) {
      return fail(Errc::invalid_argument, "no filter could select the tag ", quote(message.tag),
                  ": a tag has no \"|\" and no space at either end, and is not \"*\"");
    }
  }
  if (!message.key.empty()) SPOOL_TRY(check_text("key", message.key, kMaxKeyBytes));
  if (!message.id.empty()) SPOOL_TRY(check_text("id", message.id, kMaxNameBytes));
  SPOOL_TRY(check_size("annotation", message.annotation.size(), kMaxAnnotationBytes));
  if (is_delayed(message)) SPOOL_TRY(check_timing(message));
  if (message.lookup_keys.empty() && message.properties.empty()) return {};
  return check_extras(message);
}

}  // namespace spool::store
