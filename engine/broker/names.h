// What a group's things are called in the store; docs/format.md lists them.
#pragma once

#include <string>
#include <string_view>

#include "io/error.h"
#include "spool/group.h"

namespace spool::broker {

inline constexpr std::string_view kRetryPrefix = "%RETRY%";
inline constexpr std::string_view kDeadPrefix = "%DLQ%";
inline constexpr std::string_view kAttemptsPrefix = "%TRIED%";
inline constexpr std::string_view kSettingsPrefix = "%GROUP%";

struct Names {
  explicit Names(std::string_view name)
      : group(name),
        cursor(concat(kSettingsPrefix, name)),
        retry_topic(concat(kRetryPrefix, name)),
        dead_topic(concat(kDeadPrefix, name)),
        settings_key(cursor),
        exposure_key(concat("%OUT%", name)),
        // No UTF-8 name holds this byte, so no group's keys begin with another's prefix.
        attempts_prefix(concat(kAttemptsPrefix, name, "\xFF")) {}

  std::string group;
  std::string cursor;
  std::string retry_topic;
  std::string dead_topic;
  std::string settings_key;
  std::string exposure_key;
  std::string attempts_prefix;
};

inline Result<void> check_users_topic(std::string_view name) {
  if (!belongs_to_a_group(name)) return {};
  return fail(Errc::invalid_argument, "topics that start with ", kRetryPrefix, " or ", kDeadPrefix,
              " belong to groups");
}

}  // namespace spool::broker
