// Durations and times, as people write them.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "spool/group.h"

namespace spool::cli {

using Duration = std::chrono::milliseconds;

// These round up to a millisecond. `what` names the option or field in the error that they raise.
Duration parse_duration(std::string_view what, std::string_view text);  // "250ms", "1h30m", "30d"
std::vector<Duration> parse_durations(std::string_view what, std::string_view text);  // "1s,5s"
Timestamp parse_time(std::string_view what, std::string_view text);                   // RFC 3339
Start parse_start(std::string_view what, std::string_view text);  // Or "earliest" or "latest".

std::string duration_text(Duration duration);
std::string durations_text(const std::vector<Duration>& durations);
std::string time_text(Timestamp time);  // RFC 3339, in UTC.

}  // namespace spool::cli
