#include "cli/input.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <system_error>

#include "cli/command.h"
#include "cli/interrupt.h"

namespace spool::cli {
namespace {

constexpr size_t kReadBytes = size_t{256} << 10;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

[[noreturn]] void cannot_read(Errc code, const std::string& name, int number) {
  raise(code, fmt::format("cannot read {}: {}", name, std::generic_category().message(number)));
}

[[noreturn]] void too_long(std::string_view what, size_t max_bytes) {
  raise(Errc::too_large,
        fmt::format("{} is longer than the limit of {} bytes (see --max-body)", what, max_bytes));
}

[[noreturn]] void line_too_long(size_t max_bytes, const LineOptions& options) {
  if (!options.body_limit) too_long("the line", max_bytes);
  raise(Errc::too_large,
        fmt::format("the line is too long for a message within the body limit of {} bytes (see "
                    "--max-body)",
                    *options.body_limit));
}

// By its byte-order mark, or because every other byte is NUL.
bool is_utf16(std::string_view line) {
  if (line.starts_with("\xFF\xFE") || line.starts_with("\xFE\xFF")) return true;
  const auto repeats = [](char a, char b) { return (a == '\0') == (b == '\0'); };
  return line.find('\0') != std::string_view::npos &&
         std::ranges::adjacent_find(line, repeats) == line.end();
}

}  // namespace

Input::Input(const std::string& path)
    : name_(path == "-" ? "standard input" : path),
      descriptor_(path == "-" ? dup(STDIN_FILENO)
                              : open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  struct stat status{};
  if (descriptor_ < 0 || fstat(descriptor_, &status) != 0) {
    cannot_read(Errc::invalid_argument, name_, errno);
  }
  if (S_ISDIR(status.st_mode)) cannot_read(Errc::invalid_argument, name_, EISDIR);
  if (S_ISREG(status.st_mode)) file_bytes_ = status.st_size;
}

Input::~Input() { close(descriptor_); }

bool Input::is_terminal() const { return isatty(descriptor_) != 0; }

std::optional<double> Input::fraction() const {
  if (!file_bytes_) return std::nullopt;
  return static_cast<double>(read_bytes_) /
         static_cast<double>(std::max<uint64_t>(*file_bytes_, 1));
}

bool Input::await_data(const std::function<void()>& before_waiting) const {
  std::array<pollfd, 2> watched{{{descriptor_, POLLIN, 0}, {interruption_descriptor(), POLLIN, 0}}};
  if (!file_bytes_ && poll(watched.data(), watched.size(), 0) <= 0) {
    if (before_waiting) before_waiting();
    while (poll(watched.data(), watched.size(), -1) < 0 && errno == EINTR) {
    }
  }
  return !interruption().stop_requested();
}

// False at the end of the input, and on an interruption.
bool Input::fill(const std::function<void()>& before_waiting) {
  if (begin_ != 0) {
    std::memmove(buffer_.data(), buffer_.data() + begin_, end_ - begin_);
    end_ -= std::exchange(begin_, 0);
  }
  if (buffer_.size() < end_ + kReadBytes) buffer_.resize(end_ + kReadBytes);
  while (!at_end_ && await_data(before_waiting)) {
    const ssize_t got = ::read(descriptor_, buffer_.data() + end_, kReadBytes);
    if (got < 0 && errno != EINTR && errno != EAGAIN) cannot_read(Errc::io, name_, errno);
    at_end_ = got == 0;
    if (got <= 0) continue;
    end_ += static_cast<size_t>(got);
    read_bytes_ += static_cast<size_t>(got);
    return true;
  }
  return false;
}

std::optional<std::string_view> Input::raw_line(size_t max_bytes, const LineOptions& options) {
  size_t length = pending().find('\n');
  while (length == std::string_view::npos) {
    const size_t searched = pending().size();
    if (searched > max_bytes + kByteOrderMark.size() + 1) line_too_long(max_bytes, options);
    if (fill(options.before_waiting)) {
      length = pending().find('\n', searched);
      continue;
    }
    // An interruption may have cut the last line short, and half a message is worse than none.
    if (!at_end_ || searched == 0 || interruption().stop_requested()) return std::nullopt;
    if (line_number_ == 1 && pending().find('\r') < searched - 1) {
      raise(Errc::invalid_argument,
            "the input's lines seem to end in a lone CR; convert them with tr '\\r' '\\n', or use "
            "--format raw for one message");
    }
    length = searched;
  }
  const std::string_view line = pending().substr(0, length);
  begin_ = std::min(begin_ + length + 1, end_);
  return line;
}

std::optional<std::string_view> Input::next_line(size_t max_bytes, const LineOptions& options) {
  while (true) {
    ++line_number_;
    auto line = raw_line(max_bytes, options);
    if (!line) return std::nullopt;
    if (!line->empty() && !std::exchange(seen_text_, true) && is_utf16(*line)) {
      raise(Errc::invalid_argument,
            "the input is UTF-16; convert it with iconv -f UTF-16 -t UTF-8");
    }
    if (line_number_ == 1 && line->starts_with(kByteOrderMark))
      line->remove_prefix(kByteOrderMark.size());
    if (line->ends_with('\r')) line->remove_suffix(1);
    if (line->size() > max_bytes) line_too_long(max_bytes, options);
    if (!line->empty() || options.keep_empty) return line;
  }
}

std::optional<std::string_view> Input::all(size_t max_bytes) {
  while (fill({})) {
    if (pending().size() > max_bytes) too_long("the input", max_bytes);
  }
  if (interruption().stop_requested()) return std::nullopt;
  return pending();
}

}  // namespace spool::cli
