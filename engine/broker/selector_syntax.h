// What the selector's lexer, parser and evaluator share.
#pragma once

#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/error.h"

namespace spool::sql {

// Holds every 64-bit integer and every double, so that mixed comparisons are exact.
using Number = long double;
static_assert(std::numeric_limits<Number>::digits >= 64);

// All of `text` as a finite decimal number.
std::optional<Number> to_number(std::string_view text);

bool equal_ignoring_case(std::string_view text, std::string_view upper);

// Whether a byte of UTF-8 is not the first of its character.
inline bool continues(char c) { return (static_cast<unsigned char>(c) & 0xC0) == 0x80; }

template <class... Parts>
tl::unexpected<Error> bad(size_t column, const Parts&... parts) {
  return fail(Errc::invalid_argument, "bad selector at column ", column, ": ", parts...);
}

struct Token {
  enum class Kind { end, keyword, symbol, name, string, number };
  Kind kind = Kind::end;
  std::string spelling{};  // Canonical, with any quotes.
  std::string value{};     // Of a name or string: without the quoting.
  size_t column = 0;
};

// The last token is always `end`.
Result<std::vector<Token>> tokenize(std::string_view text);

// The canonical text of tokens that parse.
std::string spell(std::span<const Token> tokens);

enum class Op {
  // Values.
  null,
  string,
  number,
  tag,
  property,
  plus,
  minus,
  // Conditions.
  yes,
  no,
  any,
  all,
  negate,
  is_null,
  equal,
  less,
  less_equal,
  greater,
  greater_equal,
  between,
  in,
  contains,
  starts_with,
  ends_with,
  like,
};

// In a compiled LIKE pattern, every other element is a literal byte.
inline constexpr char16_t kAnyRun = 256;
inline constexpr char16_t kAnyCharacter = 257;

// A chain of ANDs or ORs is one node, so only nesting, which is limited, deepens the tree.
struct Node {
  Op op = Op::null;
  size_t column = 0;
  std::vector<Node> operands{};
  std::string text{};  // A string, a property's name or a substring to look for.
  std::u16string pattern{};
  Number number = 0;
};

Result<Node> parse(std::span<const Token> tokens);

// A message, in whichever form the caller has it.
class Subject {
 public:
  virtual std::string_view tag() const = 0;
  virtual std::optional<std::string_view> property(std::string_view name) const = 0;

 protected:
  ~Subject() = default;
};

bool holds(const Node& condition, const Subject& subject);

}  // namespace spool::sql
