// A group's settings: checking, combining and storing them.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "spool/group.h"
#include "spool/store.h"

namespace spool::broker {

Result<std::string> group_name(const Store& store, const GroupOptions& options);

// `stored`, with whatever the options give in place of its own, in canonical spelling.
Result<GroupSettings> combine(const Store& store, GroupSettings stored,
                              const GroupOptions& options);

bool same_subscription(const GroupSettings& a, const GroupSettings& b);
std::string describe_subscription(const GroupSettings& settings);

std::string encode(const GroupSettings& settings);
std::optional<GroupSettings> decode_settings(std::string_view bytes);

// The wait after this attempt has failed.
Result<std::chrono::milliseconds> backoff_after(const Store& store, const GroupSettings& settings,
                                                uint32_t attempt);

}  // namespace spool::broker
