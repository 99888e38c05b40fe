#include "cli/output.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <system_error>

#include "cli/command.h"
#include "cli/input.h"
#include "cli/interrupt.h"

namespace spool::cli {
namespace {

using namespace std::chrono_literals;

constexpr size_t kPrintBytes = size_t{128} << 10;

void to_stderr(const std::string& text) { (void)std::fputs(text.c_str(), stderr); }

size_t display_width(std::string_view text) {
  // Padding is counted in columns, so what is added to reach a width shows how wide the text is.
  return (2 * text.size()) - (fmt::formatted_size("{:<{}}", text, 2 * text.size()) - text.size());
}

}  // namespace

void reserve_standard_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    // It gets the lowest free number, and is open the wrong way round.
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", stream == STDIN_FILENO ? O_WRONLY : O_RDONLY);
  }
}

bool output_is_terminal() {
  static const bool terminal = isatty(STDOUT_FILENO) != 0;
  return terminal;
}

bool output_is_closed() {
  pollfd output{STDOUT_FILENO, 0, 0};
  return poll(&output, 1, 0) > 0;
}

void print(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t wrote = write(STDOUT_FILENO, bytes.data(), bytes.size());
    if (wrote >= 0) {
      bytes.remove_prefix(static_cast<size_t>(wrote));
    } else if (errno == EPIPE) {
      throw ClosedPipe();
    } else if (errno == EAGAIN) {
      pollfd output{STDOUT_FILENO, POLLOUT, 0};
      poll(&output, 1, -1);
    } else if (errno != EINTR) {
      raise(Errc::io, "cannot write to standard output: " + std::generic_category().message(errno));
    }
  }
}

size_t output_piece_bytes() {
  static const size_t bytes = [] {
    struct stat status{};
    const bool file = fstat(STDOUT_FILENO, &status) == 0 && S_ISREG(status.st_mode);
    return file ? kPrintBytes : size_t{PIPE_BUF};
  }();
  return bytes;
}

bool print_unless_stuck(std::string_view bytes) {
  constexpr int kGraceMs = 500;
  for (size_t at = 0; at < bytes.size(); at += output_piece_bytes()) {
    std::array<pollfd, 2> watched{
        {{STDOUT_FILENO, POLLOUT, 0}, {interruption_descriptor(), POLLIN, 0}}};
    while (poll(watched.data(), watched.size(), -1) < 0 && errno == EINTR) {
    }
    if (watched[0].revents == 0 && poll(watched.data(), 1, kGraceMs) == 0) return false;
    print(bytes.substr(at, output_piece_bytes()));
  }
  return true;
}

void Printer::print_if_full() {
  if (text_.size() >= kPrintBytes) print_all();
}

void Printer::print_all() {
  print(text_);
  text_.clear();
}

std::string printable(std::string_view text) {
  std::string shown;
  while (true) {
    // The debug format would escape these three as well, and adds quotes.
    const size_t plain = std::min(text.find_first_of("\"\\\t"), text.size());
    const std::string escaped = fmt::format("{:?}", text.substr(0, plain));
    shown.append(escaped, 1, escaped.size() - 2);
    if (plain == text.size()) return shown;
    shown += text[plain];
    text.remove_prefix(plain + 1);
  }
}

void escape_lines(std::string& text, size_t begin) {
  const std::string added = text.substr(begin);
  text.resize(begin);
  for (size_t at = 0; at < added.size();) {
    const size_t end = std::min(added.find('\n', at), added.size());
    text += printable(std::string_view(added).substr(at, end - at));
    if (end < added.size()) text += '\n';
    at = end + 1;
  }
}

void complain(std::string_view text) { to_stderr(fmt::format("spool: {}\n", printable(text))); }

void remark(std::string_view text) {
  if (isatty(STDERR_FILENO) != 0) complain(text);
}

void confirm(std::string_view question) {
  if (isatty(STDIN_FILENO) == 0) {
    raise(Errc::invalid_argument,
          fmt::format("{} Pass --yes to do it; nothing was changed", question));
  }
  to_stderr(fmt::format("{} [y/N] ", printable(question)));
  Input terminal("-");
  const auto answer = terminal.next_line(kMaxNameBytes, {.keep_empty = true});
  constexpr std::array<std::string_view, 5> kYes{"y", "Y", "yes", "Yes", "YES"};
  if (!answer || std::ranges::count(kYes, *answer) == 0)
    raise(Errc::cancelled, "nothing was changed");
}

void print_table(const std::vector<std::vector<std::string>>& rows, Align align) {
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], display_width(printable(row[i])));
    }
  }
  Printer printer;
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const char* const cell = i == 0 || align == Align::left ? "{:<{}}  " : "{:>{}}  ";
      line += fmt::format(fmt::runtime(cell), printable(row[i]), widths[i]);
    }
    printer.text().append(line, 0, line.find_last_not_of(' ') + 1) += '\n';
    printer.print_if_full();
  }
  printer.print_all();
}

std::string count_of(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string size_text(uint64_t bytes) {
  constexpr std::array kUnits{"B", "KiB", "MiB", "GiB", "TiB"};
  auto value = static_cast<double>(bytes);
  size_t unit = 0;
  for (; value >= 1024 && unit + 1 < kUnits.size(); ++unit) value /= 1024;
  return fmt::format("{:.4g} {}", value, kUnits.at(unit));
}

Progress::Progress(bool wanted)
    : enabled_(wanted && isatty(STDERR_FILENO) != 0),
      next_draw_(system_clock().deadline_after(300ms)) {}

Progress::~Progress() {
  if (drawn_) to_stderr("\r\x1b[K");
}

void Progress::show(std::string_view text, std::optional<double> fraction) {
  if (!enabled_ || system_clock().monotonic() < next_draw_) return;
  next_draw_ = system_clock().deadline_after(100ms);
  drawn_ = true;
  std::string bar;
  if (fraction) {
    constexpr size_t kWidth = 24;
    const double done = std::clamp(*fraction, 0.0, 1.0);
    bar = fmt::format("[{:<{}}] {:3.0f}%  ", std::string(static_cast<size_t>(done * kWidth), '#'),
                      kWidth, done * 100);
  }
  to_stderr(fmt::format("\r{}{}\x1b[K", bar, printable(text)));
}

}  // namespace spool::cli
