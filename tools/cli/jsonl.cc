#include "cli/jsonl.h"

#include <absl/strings/escaping.h>
#include <fmt/format.h>
#include <simdjson.h>

#include <algorithm>
#include <array>
#include <bitset>
#include <cmath>
#include <nlohmann/json.hpp>

#include "cli/command.h"
#include "cli/output.h"

namespace spool::cli {
namespace {

using simdjson::dom::element;

// The last three are written with each message, and mean nothing on the way in.
enum Field : size_t { kBody, kBase64, kTag, kKey, kLookupKeys, kProperties, kQueue };
constexpr std::array<std::string_view, 10> kFields{"body",        "body_base64", "tag",   "key",
                                                   "lookup_keys", "properties",  "queue", "topic",
                                                   "offset",      "timestamp"};

[[noreturn]] void bad(std::string why) { raise(Errc::invalid_argument, std::move(why)); }

template <class T>
T as(element value, std::string_view field, std::string_view expected) {
  T result{};
  if (value.get(result) != simdjson::SUCCESS) {
    bad(fmt::format("\"{:.255}\" must be {}", field, expected));
  }
  return result;
}

std::string_view as_text(element value, std::string_view field) {
  return as<std::string_view>(value, field, "a string");
}

// `text` is UTF-8.
void append_string(std::string& out, std::string_view text) {
  unsigned special = 0;  // Summed without branches, so that the loop is vectorised.
  for (const char c : text) {
    special |= static_cast<unsigned>(static_cast<unsigned char>(c) < 0x20) |
               static_cast<unsigned>(c == '"') | static_cast<unsigned>(c == '\\');
  }
  if (special != 0) {
    out += nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  } else {
    out.append(1, '"').append(text) += '"';
  }
}

void append_field(std::string& out, std::string_view lead, std::string_view text) {
  append_string(out += lead, text);
}

void append_number(std::string& out, std::string_view lead, uint64_t number) {
  const fmt::format_int digits(number);
  out.append(lead).append(digits.data(), digits.size());
}

}  // namespace

struct JsonlParser::Buffers {
  simdjson::dom::parser parser;
  std::string body;

  void set(Field field, element value, Outgoing& into);
};

JsonlParser::JsonlParser() : buffers_(std::make_unique<Buffers>()) {}
JsonlParser::~JsonlParser() = default;

size_t JsonlParser::max_line_bytes(size_t max_body_bytes) {
  constexpr size_t kLongestEscape = 6;  // \u0001
  return kLongestEscape * (max_body_bytes + (2 * kMaxPropertiesBytes));
}

void JsonlParser::Buffers::set(Field field, element value, Outgoing& into) {
  const std::string_view name = kFields.at(field);
  Message& message = into.message;
  switch (field) {
    case kBody: message.body = as_text(value, name); break;
    case kBase64: {
      const std::string_view text = as_text(value, name);
      if (!absl::Base64Unescape({text.data(), text.size()}, &body))
        bad("\"body_base64\" is not Base64");
      message.body = body;
      break;
    }
    case kTag: message.tag = as_text(value, name); break;
    case kKey: message.key = as_text(value, name); break;
    case kLookupKeys:
      for (const element key : as<simdjson::dom::array>(value, name, "an array of strings")) {
        message.lookup_keys.push_back(as<std::string_view>(key, name, "an array of strings"));
      }
      break;
    case kProperties:
      for (const auto [key, text] :
           as<simdjson::dom::object>(value, name, "an object of strings")) {
        message.properties.push_back(
            {key, as<std::string_view>(text, key, "a string, as a property")});
      }
      break;
    case kQueue: {
      // Data frames write a column with gaps as 1.0, 2.0.
      const auto queue = as<double>(value, name, "a whole number from 0, without quotes");
      if (queue < 0 || queue != std::floor(queue)) bad("\"queue\" must be a whole number from 0");
      if (queue >= kMaxQueues) bad(fmt::format("no topic has a queue {}", queue));
      into.queue = static_cast<uint32_t>(queue);
      break;
    }
  }
}

bool JsonlParser::parse(std::string_view line, Outgoing& into) {
  element document;
  const auto error = buffers_->parser.parse(line.data(), line.size()).get(document);
  if (error == simdjson::EMPTY) return false;
  const char first = line[line.find_first_not_of(" \t\r")];
  if (first != '{') {
    bad(fmt::format(R"(each line must be one JSON object, such as {{"body":"text"}}, {})",
                    first == '[' ? "not an array (jq -c '.[]' splits one)"
                                 : fmt::format("but this one starts {:?}", line.substr(0, 20))));
  }
  if (error != simdjson::SUCCESS) {
    bad(fmt::format("not JSON, or not a whole object on one line: {}",
                    simdjson::error_message(error)));
  }
  const simdjson::dom::object object = document.get_object().value();

  std::bitset<kFields.size()> seen;
  for (const auto [name, value] : object) {
    const auto field = static_cast<size_t>(std::ranges::find(kFields, name) - kFields.begin());
    if (field == kFields.size()) {
      bad(fmt::format(
          "unknown field \"{:.255}\"; the fields are {} (--format lines stores each line as it is)",
          name, fmt::join(kFields.begin(), kFields.begin() + kQueue + 1, ", ")));
    }
    if (value.is_null()) continue;
    if (seen[field]) bad(fmt::format("\"{}\" is given twice", name));
    seen[field] = true;
    if (field <= kQueue) buffers_->set(static_cast<Field>(field), value, into);
  }
  if (seen[kBody] == seen[kBase64]) bad(R"(a message needs either "body" or "body_base64")");
  return true;
}

void JsonlWriter::append(std::string& out, const Queue& queue, const MessageView& message) {
  if (message.timestamp() != last_time_) {
    last_time_ = message.timestamp();
    last_time_text_ = time_text(last_time_);
  }
  append_field(out, R"({"topic":)", queue.topic);
  append_number(out, R"(,"queue":)", queue.index);
  append_number(out, R"(,"offset":)", message.offset());
  append_field(out, R"(,"timestamp":)", last_time_text_);
  if (!message.tag().empty()) append_field(out, R"(,"tag":)", message.tag());
  if (!message.key().empty()) append_field(out, R"(,"key":)", message.key());

  if (const auto keys = message.lookup_keys(); !keys.empty()) {
    std::string_view lead = R"(,"lookup_keys":[)";
    for (const std::string_view key : keys) append_field(out, std::exchange(lead, ","), key);
    out += ']';
  }
  if (const auto properties = message.properties(); !properties.empty()) {
    std::string_view lead = R"(,"properties":{)";
    for (const auto& [name, value] : properties) {
      append_field(out, std::exchange(lead, ","), name);
      append_field(out, ":", value);
    }
    out += '}';
  }
  const std::string_view body = message.body();
  if (simdjson::validate_utf8(body)) {
    append_field(out, R"(,"body":)", body);
  } else {
    append_field(out, R"(,"body_base64":)", absl::Base64Escape({body.data(), body.size()}));
  }
  out += "}\n";
}

}  // namespace spool::cli
