// JSON for reports. A value is its own text, so only json.cc has to compile the JSON library.
#pragma once

#include <concepts>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace spool::cli {

class Json {
 public:
  using Fields = std::vector<std::pair<std::string_view, Json>>;

  // Strings come out as ASCII, with U+FFFD for bytes that are not UTF-8.
  Json(std::string_view text);
  Json(const std::string& text) : Json(std::string_view(text)) {}
  Json(const char* text) : Json(std::string_view(text)) {}
  Json(double number);
  Json(bool truth) : text_(truth ? "true" : "false") {}
  Json(std::integral auto number) : text_(std::to_string(number)) {}

  static Json object(const Fields& fields);
  static Json array(const std::vector<Json>& items);
  static Json verbatim(std::string text);

  const std::string& text() const { return text_; }

 private:
  Json() = default;

  std::string text_;
};

// Appends UTF-8 text as a JSON string, escaping no more than it must.
void append_json_string(std::string& out, std::string_view text);

}  // namespace spool::cli
