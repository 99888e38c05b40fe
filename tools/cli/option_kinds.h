// The kinds of value that options take. Only for main.cc: CLI11 is slow to compile.
#pragma once

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <string>
#include <vector>

#include "cli/command.h"

namespace spool::cli {

// CLI11 alone would read "010" as octal and "-1" as the largest number.
inline CLI::Validator decimal() {
  const auto check = [](std::string& text) -> std::string {
    if (text.empty() || text.find_first_not_of("0123456789") != std::string::npos) {
      return "\"" + text + "\" is not a whole number from 0";
    }
    text.erase(0, std::min(text.find_first_not_of('0'), text.size() - 1));
    return "";
  };
  return {check, ""};
}

template <class T>
CLI::Option* add_number(CLI::App& app, const std::string& name, T& value, const std::string& help) {
  return app.add_option(name, value, help)->transform(decimal())->type_name("N");
}

template <class T>
CLI::Option* add_size(CLI::App& app, const std::string& name, T& value, const std::string& help) {
  const auto to_bytes = [](std::string& text) -> std::string {
    const std::string given = text;
    try {
      // The same two traps as above.
      if (text == "0" || (!text.empty() && text[0] >= '1' && text[0] <= '9')) {
        return CLI::AsSizeValue(true)(text);
      }
    } catch (const CLI::ValidationError&) {  // NOLINT(bugprone-empty-catch): reworded below.
    }
    return "\"" + given + "\" is not a size such as 4096, 512KiB or 64MiB";
  };
  return app.add_option(name, value, help)
      ->transform(CLI::Validator(to_bytes, ""))
      ->type_name("SIZE");
}

// `parse` takes the option's name and its text, as those in times.h do.
template <class T, class Parse>
CLI::Option* add_parsed(CLI::App& app, const std::string& name, T& value, Parse parse,
                        const std::string& type, const std::string& help) {
  const auto set = [&value, name, parse = std::move(parse)](const std::string& given) {
    value = parse(name, given);
  };
  return app.add_option_function<std::string>(name, set, help)->type_name(type);
}

// Unlike CLI11's own, it tells an empty text from none.
inline CLI::Option* add_text(CLI::App& app, const std::string& name,
                             std::optional<std::string>& value, const std::string& type,
                             const std::string& help) {
  const auto as_given = [](std::string_view, const std::string& text) { return text; };
  return add_parsed(app, name, value, as_given, type, help);
}

inline uint32_t parse_retries(const std::string& name, const std::string& text) {
  if (text == "unlimited") return kUnlimitedRetries;
  uint32_t count = 0;
  const char* const end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data(), end, count);
  if (parsed.ec == std::errc() && parsed.ptr == end) return count;
  raise(Errc::invalid_argument, name + " \"" + text + "\" is not a whole number or unlimited");
}

template <class T>
using Choices = std::vector<std::pair<std::string, T>>;

template <class Value, class T>
CLI::Option* add_choice(CLI::App& app, const std::string& name, Value& value,
                        const Choices<T>& choices, const std::string& help) {
  std::vector<std::string> names;
  names.reserve(choices.size());
  for (const auto& choice : choices) names.push_back(choice.first);
  const auto find = [choices](std::string_view, const std::string& given) {
    return std::ranges::find(choices, given, &std::pair<std::string, T>::first)->second;
  };
  return add_parsed(app, name, value, find, CLI::detail::join(names, "|"), help)
      ->check(CLI::IsMember(names).description(""));
}

template <class Value>
CLI::Option* add_format(
    CLI::App& app, Value& format,
    const std::string& help = "A body a line (default), a JSON object a line, or bare bytes") {
  return add_choice(
      app, "--format", format,
      Choices<Format>{{"lines", Format::lines}, {"jsonl", Format::jsonl}, {"raw", Format::raw}},
      help);
}

inline CLI::Option* add_json(CLI::App& app, bool& json) {
  return app.add_flag("--json", json, "Print JSON");
}
inline void add_yes(CLI::App& app, bool& yes) { app.add_flag("--yes", yes, "Do not ask"); }

}  // namespace spool::cli
