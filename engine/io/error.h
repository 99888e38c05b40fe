// Making and passing on errors, and asserting invariants.
#pragma once

#include <string>
#include <string_view>
#include <type_traits>

#include "spool/result.h"

namespace spool {

// A name as it appears in a message.
std::string quote(std::string_view name);

template <class... Parts>
std::string concat(const Parts&... parts) {
  std::string text;
  const auto add = [&text]<class Part>(const Part& part) {
    if constexpr (std::is_integral_v<Part>) {
      text += std::to_string(part);
    } else {
      text += part;
    }
  };
  (add(parts), ...);
  return text;
}

template <class... Parts>
[[gnu::cold]] tl::unexpected<Error> fail(Errc code, const Parts&... parts) {
  return tl::make_unexpected(Error{code, concat(parts...)});
}

inline tl::unexpected<Error> fail(Error error) { return tl::make_unexpected(std::move(error)); }

// "cannot <action> <path>: <what errno means>".
tl::unexpected<Error> fail_errno(int number, std::string_view action, std::string_view path);

}  // namespace spool

// Returns from the calling function if `result` is an error.
#define SPOOL_TRY(result)                                           \
  do {                                                              \
    if (auto&& spool_tried = (result); !spool_tried) [[unlikely]] { \
      return tl::make_unexpected(std::move(spool_tried.error()));   \
    }                                                               \
  } while (false)

#define SPOOL_JOIN_NOW(a, b) a##b
#define SPOOL_JOIN(a, b) SPOOL_JOIN_NOW(a, b)

// The same, and otherwise moves the value into `target`, which may be a declaration.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define SPOOL_ASSIGN(target, result)                                                    \
  auto SPOOL_JOIN(spool_result_, __LINE__) = (result);                                  \
  if (!SPOOL_JOIN(spool_result_, __LINE__)) [[unlikely]] {                              \
    return tl::make_unexpected(std::move(SPOOL_JOIN(spool_result_, __LINE__).error())); \
  }                                                                                     \
  target = std::move(*SPOOL_JOIN(spool_result_, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)

// On in every build: a bug in Spool must stop it before it writes a wrong log. No input and no
// state of the disk may trip one.
#define SPOOL_ASSERT(condition)                     \
  do {                                              \
    if (!static_cast<bool>(condition)) [[unlikely]] \
      __builtin_trap();                             \
  } while (false)
