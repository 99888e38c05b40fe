#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace spool::cli {

struct LineOptions {
  bool keep_empty = false;

  // The limit to name when a line is too long, if the line's own limit only derives from it.
  std::optional<size_t> body_limit{};

  // Called before waiting for a slow pipe or for a person.
  std::function<void()> before_waiting{};
};

// A file, or standard input for "-". It never holds much more than the limit it is given, and an
// interruption ends it early. Views are valid until the next call.
class Input {
 public:
  explicit Input(const std::string& path);
  Input(const Input&) = delete;
  Input& operator=(const Input&) = delete;
  ~Input();

  // The next line, without its LF or CRLF or a leading byte-order mark.
  std::optional<std::string_view> next_line(size_t max_bytes, const LineOptions& options);

  // Everything, byte for byte.
  std::optional<std::string_view> all(size_t max_bytes);

  // Of the line last returned or refused, from 1.
  uint64_t line_number() const { return line_number_; }
  bool is_terminal() const;

  // How much has been read, if this is a regular file.
  std::optional<double> fraction() const;

 private:
  std::string_view pending() const { return {buffer_.data() + begin_, end_ - begin_}; }
  bool fill(const std::function<void()>& before_waiting);
  bool await_data(const std::function<void()>& before_waiting) const;
  std::optional<std::string_view> raw_line(size_t max_bytes, const LineOptions& options);

  std::string name_;
  int descriptor_ = -1;
  std::optional<uint64_t> file_bytes_;
  uint64_t read_bytes_ = 0;
  uint64_t line_number_ = 0;
  bool at_end_ = false;
  bool seen_text_ = false;

  std::string buffer_;
  size_t begin_ = 0;
  size_t end_ = 0;
};

}  // namespace spool::cli
