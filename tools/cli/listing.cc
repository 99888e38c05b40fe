#include "cli/listing.h"

#include <fmt/format.h>

#include "cli/interrupt.h"

namespace spool::cli {

void print_json(const Json& json) { print(json.text() + '\n'); }

Json in_milliseconds(const std::vector<Duration>& durations) {
  std::vector<Json> items;
  items.reserve(durations.size());
  for (const Duration duration : durations) items.emplace_back(duration.count());
  return Json::array(items);
}

std::string excerpt(std::string_view text) {
  constexpr size_t kCharacters = 60;
  constexpr size_t kMostBytes = 4 * kCharacters;  // Bounds text that is not UTF-8.
  const std::string start = fmt::format("{:.{}}", text.substr(0, kMostBytes), kCharacters);
  return start.size() < text.size() ? start + "..." : start;
}

Listing::Listing(bool json, Cells heading, Align align) : json_(json), align_(align) {
  rows_.push_back(std::move(heading));
}

void Listing::add(const Json& object, Cells cells) {
  if (json_) {
    std::string& out = printer_.text();
    const size_t begin = out.size();
    out.append(std::exchange(empty_, false) ? "[" : ",") += object.text();
    if (output_is_terminal()) escape_lines(out, begin);
    printer_.print_if_full();
    return;
  }
  constexpr size_t kPageRows = 1024;
  rows_.push_back(std::move(cells));
  if (rows_.size() == kPageRows) print_table(std::exchange(rows_, {}), align_);
}

void Listing::finish() {
  if (!json_) return print_table(rows_, align_);
  printer_.text() += empty_ ? "[]\n" : "]\n";
  printer_.print_all();
}

bool MessageListing::wants_more() const { return left_ > 0 && !interruption().stop_requested(); }

void MessageListing::finish() { formatter_ ? printer_.print_all() : listing_.finish(); }

}  // namespace spool::cli
