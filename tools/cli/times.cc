#include "cli/times.h"

#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/time/time.h>
#include <fmt/format.h>

#include "cli/command.h"

namespace spool::cli {
namespace {

constexpr std::string_view kATime = "a time with its zone, such as 2027-01-31T09:00:00Z";

[[noreturn]] void is_not(std::string_view what, std::string_view text, std::string_view expected) {
  raise(Errc::invalid_argument, fmt::format("{} \"{:.255}\" is not {}", what, text, expected));
}

Duration round_up(absl::Duration duration) {
  return absl::ToChronoMilliseconds(absl::Ceil(duration, absl::Milliseconds(1)));
}

std::optional<Timestamp> read_time(std::string_view text) {
  std::string rfc3339(text);
  constexpr size_t kDateLength = 10;
  if (text.size() > kDateLength && text[kDateLength] == ' ') rfc3339[kDateLength] = 'T';
  absl::Time time;
  if (text.find("infinite") != std::string_view::npos ||
      !absl::ParseTime(absl::RFC3339_full, rfc3339, &time, nullptr)) {
    return std::nullopt;
  }
  return Timestamp(round_up(time - absl::UnixEpoch()));
}

}  // namespace

Duration parse_duration(std::string_view what, std::string_view text) {
  // Abseil has no days, so those in front are read as hours and multiplied.
  const size_t unit = text.find_first_not_of("0123456789.");
  const bool has_days = unit != std::string_view::npos && text[unit] == 'd';
  const std::string rest =
      absl::StrReplaceAll(std::string(has_days ? text.substr(unit + 1) : text), {{"min", "m"}});
  absl::Duration days;
  absl::Duration others;
  const bool valid =
      rest.find_first_of("+-i") == std::string_view::npos &&  // No sign, and not "inf".
      (!has_days || absl::ParseDuration(std::string(text.substr(0, unit)) + 'h', &days)) &&
      ((has_days && rest.empty()) || absl::ParseDuration(rest, &others));
  if (!valid) is_not(what, text, "a duration such as 250ms, 90s, 1h30m or 30d");
  return round_up((24 * days) + others);
}

std::vector<Duration> parse_durations(std::string_view what, std::string_view text) {
  const std::vector<std::string> parts =
      absl::StrSplit(std::string(text), absl::ByAnyChar(", "), absl::SkipEmpty());
  if (parts.empty()) is_not(what, text, "a list of durations such as 1s,5s,1m");
  std::vector<Duration> durations;
  durations.reserve(parts.size());
  for (const std::string& part : parts) durations.push_back(parse_duration(what, part));
  return durations;
}

Timestamp parse_time(std::string_view what, std::string_view text) {
  const auto time = read_time(text);
  if (!time) is_not(what, text, kATime);
  return *time;
}

Start parse_start(std::string_view what, std::string_view text) {
  if (text == "earliest") return Earliest{};
  if (text == "latest") return Latest{};
  const auto time = read_time(text);
  if (!time) is_not(what, text, fmt::format("earliest, latest, or {}", kATime));
  return *time;
}

std::string duration_text(Duration duration) {
  const auto days = std::chrono::floor<std::chrono::days>(duration);
  const Duration rest = duration - days;
  const std::string text = days.count() == 0 ? "" : fmt::format("{}d", days.count());
  if (rest.count() == 0) return text.empty() ? "0s" : text;
  return text + absl::FormatDuration(absl::FromChrono(rest));
}

std::string durations_text(const std::vector<Duration>& durations) {
  std::string text;
  for (const Duration duration : durations)
    text.append(text.empty() ? "" : ",") += duration_text(duration);
  return text;
}

std::string time_text(Timestamp time) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ",
                          absl::FromUnixMillis(time.time_since_epoch().count()),
                          absl::UTCTimeZone());
}

}  // namespace spool::cli
