#include "cli/json.h"

#include <nlohmann/json.hpp>

namespace spool::cli {
namespace {

std::string quoted_json(std::string_view text, bool ascii) {
  return nlohmann::json(text).dump(-1, ' ', ascii, nlohmann::json::error_handler_t::replace);
}

}  // namespace

Json::Json(std::string_view text) : text_(quoted_json(text, true)) {}
Json::Json(double number) : text_(nlohmann::json(number).dump()) {}

Json Json::object(const Fields& fields) {
  std::string text = "{";
  const char* lead = "";
  for (const auto& [name, value] : fields) {
    text.append(std::exchange(lead, ",")).append(Json(name).text_).append(":") += value.text_;
  }
  return verbatim(text + '}');
}

Json Json::array(const std::vector<Json>& items) {
  std::string text = "[";
  const char* lead = "";
  for (const Json& item : items) text.append(std::exchange(lead, ",")) += item.text_;
  return verbatim(text + ']');
}

Json Json::verbatim(std::string text) {
  Json json;
  json.text_ = std::move(text);
  return json;
}

void append_json_string(std::string& out, std::string_view text) {
  unsigned special = 0;  // Summed without branches, so that the loop is vectorised.
  for (const char c : text) {
    special |= static_cast<unsigned>(static_cast<unsigned char>(c) < 0x20) |
               static_cast<unsigned>(c == '"') | static_cast<unsigned>(c == '\\');
  }
  if (special != 0) {
    out += quoted_json(text, false);
  } else {
    out.append(1, '"').append(text) += '"';
  }
}

}  // namespace spool::cli
