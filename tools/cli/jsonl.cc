#include "cli/jsonl.h"

#include <absl/strings/escaping.h>
#include <fmt/format.h>
#include <simdjson.h>

#include <algorithm>
#include <array>
#include <bitset>
#include <cmath>

#include "cli/command.h"
#include "cli/json.h"

namespace spool::cli {
namespace {

using simdjson::dom::element;

// Those after "queue" are written with messages, and mean nothing on the way in.
enum Field : size_t {
  kBody,
  kBase64,
  kTag,
  kKey,
  kId,
  kDelay,
  kDue,
  kLookupKeys,
  kProperties,
  kQueue
};
constexpr std::array<std::string_view, 18> kFields{
    "body",      "body_base64", "tag",        "key",   "id",       "delay",
    "due",       "lookup_keys", "properties", "queue", "topic",    "offset",
    "timestamp", "attempt",     "number",     "died",  "attempts", "error"};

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

void append_field(std::string& out, std::string_view lead, std::string_view text) {
  append_json_string(out += lead, text);
}

void append_number(std::string& out, std::string_view lead, uint64_t number) {
  const fmt::format_int digits(number);
  out.append(lead).append(digits.data(), digits.size());
}

// Ends the object.
void append_content(std::string& out, const auto& message) {
  if (!message.tag().empty()) append_field(out, R"(,"tag":)", message.tag());
  if (!message.key().empty()) append_field(out, R"(,"key":)", message.key());
  if (!message.id().empty()) append_field(out, R"(,"id":)", message.id());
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
  out += '}';
}

// A line's own timing replaces the command line's.
void set_timing(Message& message, Duration delay, std::optional<Timestamp> due) {
  message.delay = delay;
  message.delay_level = 0;
  message.due = due;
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
    case kId: message.id = as_text(value, name); break;
    case kDelay:
      set_timing(message,
                 parse_duration("the delay",
                                as<std::string_view>(value, name, R"(a string such as "90s")")),
                 {});
      break;
    case kDue: set_timing(message, {}, parse_time("the due time", as_text(value, name))); break;
    case kLookupKeys:
      for (const element key : as<simdjson::dom::array>(value, name, "an array of strings")) {
        message.lookup_keys.push_back(as<std::string_view>(key, name, "an array of strings"));
      }
      break;
    case kProperties:
      for (const auto [key, text] :
           as<simdjson::dom::object>(value, name, "an object of strings")) {
        if (text.is_null()) continue;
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
  if (seen[kDelay] && seen[kDue]) bad(R"(a message has "delay" or "due", not both)");
  return true;
}

void JsonlWriter::append_origin(std::string& out, std::string_view topic, uint32_t queue,
                                std::optional<uint64_t> offset, Timestamp time) {
  if (time != last_time_) {
    last_time_ = time;
    last_time_text_ = time_text(time);
  }
  append_field(out, R"({"topic":)", topic);
  append_number(out, R"(,"queue":)", queue);
  if (offset) append_number(out, R"(,"offset":)", *offset);
  append_field(out, R"(,"timestamp":)", last_time_text_);
}

void JsonlWriter::append(std::string& out, const MessageView& message, std::string_view topic) {
  const std::optional<Timestamp> due = message.due();
  append_origin(out, topic, message.queue(), due ? std::nullopt : std::optional(message.offset()),
                message.timestamp());
  if (due) append_field(out, R"(,"due":)", time_text(*due));
  append_content(out, message);
}

void JsonlWriter::append(std::string& out, const Delivery& delivery) {
  append_origin(out, delivery.topic(), delivery.queue(), delivery.offset(), delivery.timestamp());
  append_number(out, R"(,"attempt":)", delivery.attempt());
  append_content(out, delivery);
}

void JsonlWriter::append(std::string& out, const DeadLetter& letter) {
  append_origin(out, letter.topic(), letter.queue(), letter.offset(), letter.timestamp());
  append_number(out, R"(,"number":)", letter.number());
  append_field(out, R"(,"died":)", time_text(letter.died()));
  append_number(out, R"(,"attempts":)", letter.attempts());
  out.append(R"(,"error":)") += Json(letter.error()).text();  // It may not be UTF-8.
  append_content(out, letter);
}

}  // namespace spool::cli
