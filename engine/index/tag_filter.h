#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "index/block.h"
#include "spool/result.h"

namespace spool::index {

// A parsed tag expression. It borrows the expression's text.
class TagFilter {
 public:
  static constexpr size_t kMaxTags = 1024;

  static Result<TagFilter> parse(std::string_view expression);

  // Whether an expression could select this tag, which is not empty.
  static bool selectable(std::string_view tag);

  std::string text() const;
  bool takes_all() const { return tags_.empty(); }

  // A bit for each entry whose hash is that of a wanted tag.
  uint32_t candidates(const Block& block) const;

  bool matches(std::string_view tag) const;

 private:
  std::vector<std::string_view> tags_;  // Sorted.
  std::vector<uint16_t> hashes_;
};

}  // namespace spool::index
