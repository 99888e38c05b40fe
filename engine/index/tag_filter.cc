#include "index/tag_filter.h"

#include <algorithm>

#include "io/error.h"

namespace spool::index {
namespace {

constexpr std::string_view kSpace = " \t\r\n";

std::string_view trim(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

}  // namespace

bool TagFilter::selectable(std::string_view tag) {
  return tag != "*" && tag.find('|') == std::string_view::npos && trim(tag).size() == tag.size();
}

Result<TagFilter> TagFilter::parse(std::string_view expression) {
  TagFilter filter;
  if (const std::string_view whole = trim(expression); whole.empty() || whole == "*") return filter;

  const auto bad = [&](std::string_view at, std::string_view why) {
    return fail(Errc::invalid_argument, "bad tag expression at column ",
                at.data() - expression.data() + 1, ": ", why);
  };
  for (size_t begin = 0; begin <= expression.size();) {
    const size_t end = std::min(expression.find("||", begin), expression.size());
    const std::string_view tag = trim(expression.substr(begin, end - begin));
    if (tag.empty()) return bad(tag, "a tag must stand on each side of \"||\"");
    if (tag == "*") return bad(tag, "\"*\" means every message, and must stand alone");
    if (!selectable(tag)) return bad(tag.substr(tag.find('|')), "join tags with \"||\", not \"|\"");
    if (tag.size() > kMaxNameBytes) {
      return bad(tag, concat("a tag has at most ", kMaxNameBytes, " bytes"));
    }
    if (filter.tags_.size() == kMaxTags) {
      return fail(Errc::too_large, "a tag expression has at most ", kMaxTags, " tags");
    }
    filter.tags_.push_back(tag);
    filter.hashes_.push_back(tag_hash(tag));
    begin = end + 2;
  }
  std::ranges::sort(filter.tags_);
  filter.tags_.erase(std::unique(filter.tags_.begin(), filter.tags_.end()), filter.tags_.end());
  return filter;
}

std::string TagFilter::text() const {
  std::string joined;
  for (const std::string_view tag : tags_) joined += concat(joined.empty() ? "" : " || ", tag);
  return takes_all() ? "*" : joined;
}

uint32_t TagFilter::candidates(const Block& block) const {
  if (takes_all()) return UINT32_MAX;
  // Sixteen bytes: the vectors that every x86-64 and arm64 processor has.
  using Lanes = uint16_t __attribute__((vector_size(16)));
  constexpr size_t kLanes = sizeof(Lanes) / sizeof(uint16_t);
  constexpr Lanes kLaneBits = {1, 2, 4, 8, 16, 32, 64, 128};

  uint32_t found = 0;
  for (size_t first = 0; first < Block::kEntries; first += kLanes) {
    const auto column = io::load<Lanes>(reinterpret_cast<const char*>(&block.tag_hashes[first]));
    Lanes hits{};
    for (const uint16_t wanted : hashes_) hits |= std::bit_cast<Lanes>(column == wanted);
    // Each lane keeps its own bit; the multiplication adds the lanes up.
    const auto [low, high] = std::bit_cast<std::array<uint64_t, 2>>(hits & kLaneBits);
    found |= static_cast<uint32_t>((low | high) * 0x0001'0001'0001'0001 >> 48) << first;
  }
  return found;
}

bool TagFilter::matches(std::string_view tag) const {
  return takes_all() || std::ranges::binary_search(tags_, tag);
}

}  // namespace spool::index
