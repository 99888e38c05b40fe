// Lists of any length, printed in bounded memory.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/command.h"
#include "cli/json.h"
#include "cli/jsonl.h"
#include "cli/output.h"

namespace spool::cli {

using Cells = std::vector<std::string>;

void print_json(const Json& json);
Json in_milliseconds(const std::vector<Duration>& durations);

// The start of a text, for a cell.
std::string excerpt(std::string_view text);

// One JSON array, or a table whose columns are aligned a page at a time.
class Listing {
 public:
  Listing(bool json, Cells heading, Align align = Align::right);

  void add(const Json& object, Cells cells);
  void finish();

 private:
  const bool json_;
  const Align align_;
  bool empty_ = true;
  Printer printer_;
  std::vector<Cells> rows_;
};

// Puts messages into one of the formats.
class MessageFormatter {
 public:
  explicit MessageFormatter(Format format) : format_(format) {}

  // Takes what `JsonlWriter::append` takes.
  void append(std::string& out, const auto& message, const auto&... topic) {
    const size_t begin = out.size();
    if (format_ == Format::jsonl) {
      jsonl_.append(out, message, topic...);
    } else {
      out += message.body();
    }
    if (format_ != Format::raw) out += '\n';
    if (terminal_) escape_lines(out, begin);
  }

 private:
  const Format format_;
  const bool terminal_ = output_is_terminal();
  JsonlWriter jsonl_;
};

// Timers or dead letters: a `Listing` of them, or the messages themselves in a format.
class MessageListing {
 public:
  MessageListing(const ListArguments& arguments, Cells heading)
      : listing_(arguments.json, std::move(heading), Align::left), left_(arguments.max) {
    if (arguments.format) formatter_.emplace(*arguments.format);
  }

  // False once `--max` is reached, or the command is interrupted.
  bool wants_more() const;

  void add(Cells cells, const auto&... message) {
    --left_;
    if (formatter_) {
      formatter_->append(printer_.text(), message...);
      printer_.print_if_full();
      return;
    }
    std::string object;
    jsonl_.append(object, message...);
    listing_.add(Json::verbatim(std::move(object)), std::move(cells));
  }

  void finish();

 private:
  Listing listing_;
  uint64_t left_;
  JsonlWriter jsonl_;
  std::optional<MessageFormatter> formatter_;
  Printer printer_;
};

}  // namespace spool::cli
