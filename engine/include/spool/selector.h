#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "spool/message.h"
#include "spool/result.h"

namespace spool {

inline constexpr size_t kMaxSelectorBytes = size_t{16} << 10;
inline constexpr size_t kMaxSelectorDepth = 64;  // Parentheses, NOTs and signs inside each other.

// An SQL92-style condition on a message's tag and properties; see docs/selectors.md.
// Immutable: copies share one program, and any number of threads may use it at once.
class Selector {
 public:
  // Matches everything.
  Selector() = default;

  // Keeps no reference to `text`. Blank text matches everything. Fails with `too_large` past a
  // limit above, and otherwise with `invalid_argument`: "bad selector at column N: ...".
  static Result<Selector> parse(std::string_view text);

  // Whether there is no condition at all. False for a condition that always holds, such as TRUE.
  bool matches_all() const { return program_ == nullptr; }

  // Whether the condition is TRUE, not FALSE or unknown. Neither form fails or allocates.
  bool matches(const MessageView& message) const;
  bool matches(std::string_view tag, std::span<const Property> properties) const;

  // A spelling that parses to the same selector, and does not depend on spacing, comments, the
  // case of keywords or `!=` versus `<>`. Empty if `matches_all()`.
  std::string text() const;

 private:
  struct Program;
  std::shared_ptr<const Program> program_;
};

}  // namespace spool
