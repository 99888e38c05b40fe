// Turns a selector's text into tokens, and tokens back into text.
#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "broker/selector_syntax.h"
#include "spool/selector.h"

namespace spool::sql {
namespace {

using Kind = Token::Kind;

constexpr auto kKeywords = std::to_array<std::string_view>(
    {"AND", "BETWEEN", "CONTAINS", "ENDSWITH", "ESCAPE", "FALSE", "IN", "IS", "LIKE", "NOT", "NULL",
     "OR", "STARTSWITH", "TRUE"});
constexpr auto kSymbols = std::to_array<std::string_view>(
    {"<>", "!=", "<=", ">=", "<", ">", "=", "(", ")", ",", "+", "-"});

constexpr std::string_view kCurly = "use straight quotes, not curly ones";
constexpr auto kSlips = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"==", "use = instead of =="},
    {"&&", "use AND instead of &&"},
    {"||", "use OR instead of ||"},
    {"\u2018", kCurly},
    {"\u2019", kCurly},
    {"\u201C", kCurly},
    {"\u201D", kCurly},
    {"\u00A0", "use a plain space, not a no-break space"},
});

std::optional<std::string_view> slip_at(std::string_view text) {
  for (const auto& [slip, advice] : kSlips) {
    if (text.starts_with(slip)) return advice;
  }
  return std::nullopt;
}

bool is_digit(char c) { return c >= '0' && c <= '9'; }
char to_upper(char c) { return c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c; }

bool in_word(char c) {
  return is_digit(c) || (to_upper(c) >= 'A' && to_upper(c) <= 'Z') || c == '_' || c == '$' ||
         static_cast<unsigned char>(c) >= 0x80;
}

template <class T>
bool read_all(std::string_view text, T& value) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size();
}

class Lexer {
 public:
  explicit Lexer(std::string_view text) : rest_(text) {}

  Result<Token> next() {
    SPOOL_TRY(skip_blanks());
    if (rest_.empty()) return Token{.column = column_};
    if (const auto advice = slip_at(rest_)) return bad(column_, *advice);
    const char c = rest_[0];
    if (c == '\'') return quoted(Kind::string);
    if (c == '"') return quoted(Kind::name);
    if (is_digit(c) || (c == '.' && rest_.size() > 1 && is_digit(rest_[1]))) return number();
    if (in_word(c)) return word();
    for (const std::string_view symbol : kSymbols) {
      if (!rest_.starts_with(symbol)) continue;
      Token token = take(Kind::symbol, symbol.size());
      if (symbol == "!=") token.spelling = "<>";
      return token;
    }
    if (c < ' ' || c > '~') return bad(column_, "unexpected control character");
    return bad(column_, "unexpected character ", rest_.substr(0, 1));
  }

 private:
  void skip(size_t bytes) {
    for (const char c : rest_.substr(0, bytes)) column_ += continues(c) ? 0U : 1U;
    rest_.remove_prefix(std::min(bytes, rest_.size()));
  }

  Token take(Kind kind, size_t bytes) {
    Token token{.kind = kind, .spelling = std::string(rest_.substr(0, bytes)), .column = column_};
    skip(bytes);
    return token;
  }

  Result<void> skip_blanks() {
    for (;;) {
      skip(rest_.find_first_not_of(" \t\n\r\f\v"));
      if (rest_.starts_with("--")) {
        skip(rest_.find_first_of("\r\n"));
      } else if (rest_.starts_with("/*")) {
        const size_t end = rest_.find("*/", 2);
        if (end == rest_.npos) return bad(column_, "this comment has no closing */");
        skip(end + 2);
      } else {
        return {};
      }
    }
  }

  Result<Token> quoted(Kind kind) {
    const char mark = rest_[0];
    std::string value;
    for (size_t i = 1; i < rest_.size(); ++i) {
      const bool quote_mark = rest_[i] == mark;
      if (quote_mark) ++i;  // Doubled, it stands for itself.
      if (quote_mark && (i == rest_.size() || rest_[i] != mark)) {
        if (kind == Kind::name && value.empty()) return bad(column_, "a name cannot be empty");
        Token token = take(kind, i);
        token.value = std::move(value);
        return token;
      }
      value += rest_[i];
    }
    return bad(column_,
               kind == Kind::name ? "this name has no closing \"" : "this string has no closing '");
  }

  // Takes trailing letters too, so that 10L is one bad number and not a number and a name.
  Result<Token> number() {
    size_t size = 1;
    for (; size < rest_.size() && !slip_at(rest_.substr(size)); ++size) {
      const char c = rest_[size];
      const bool exponent_sign = (c == '+' || c == '-') && to_upper(rest_[size - 1]) == 'E';
      if (!in_word(c) && c != '.' && !exponent_sign) break;
    }
    Token token = take(Kind::number, size);
    if (to_number(token.spelling)) return token;
    return bad(token.column, token.spelling, " is not a decimal number in range");
  }

  Token word() {
    size_t size = 1;
    while (size < rest_.size() && in_word(rest_[size]) && !slip_at(rest_.substr(size))) ++size;
    Token token = take(Kind::name, size);
    token.value = token.spelling;
    for (const std::string_view keyword : kKeywords) {
      if (!equal_ignoring_case(token.value, keyword)) continue;
      token.kind = Kind::keyword;
      token.spelling = keyword;
    }
    return token;
  }

  std::string_view rest_;
  size_t column_ = 1;
};

bool needs_space(const Token& left, const Token& right) {
  if (left.spelling == "-") return right.spelling == "-";  // Together they would open a comment.
  return (left.kind == Kind::number || in_word(left.spelling.back())) && in_word(right.spelling[0]);
}

bool wants_space(const Token& left, const Token& right) {
  return left.spelling != "(" && left.spelling != "+" && left.spelling != "-" &&
         right.spelling != ")" && right.spelling != ",";
}

std::string join(std::span<const Token> tokens, bool roomy) {
  std::string text = tokens[0].spelling;
  for (size_t i = 1; tokens[i].kind != Kind::end; ++i) {
    if (needs_space(tokens[i - 1], tokens[i]) || (roomy && wants_space(tokens[i - 1], tokens[i])))
      text += ' ';
    text += tokens[i].spelling;
  }
  return text;
}

}  // namespace

bool equal_ignoring_case(std::string_view text, std::string_view upper) {
  return std::ranges::equal(text, upper, {}, to_upper);
}

std::optional<Number> to_number(std::string_view text) {
  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.remove_prefix(1);
  if (text.empty() || text[0] == '-') return std::nullopt;
  const Number sign = negative ? -1 : 1;
  if (uint64_t whole = 0; read_all(text, whole)) return sign * static_cast<Number>(whole);
  if (double real = 0; read_all(text, real) && std::isfinite(real)) return sign * real;
  return std::nullopt;
}

Result<std::vector<Token>> tokenize(std::string_view text) {
  Lexer lexer(text);
  std::vector<Token> tokens;
  do {
    SPOOL_ASSIGN(Token token, lexer.next());
    tokens.push_back(std::move(token));
  } while (tokens.back().kind != Kind::end);
  return tokens;
}

std::string spell(std::span<const Token> tokens) {
  // The text must parse again. Without optional spaces it is never longer than its source.
  std::string text = join(tokens, true);
  return text.size() <= kMaxSelectorBytes ? text : join(tokens, false);
}

}  // namespace spool::sql
