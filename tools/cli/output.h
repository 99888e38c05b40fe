// Standard output for data, and standard error for people.
#pragma once

#include <chrono>
#include <cstdint>
#include <exception>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "spool/clock.h"

namespace spool::cli {

// Thrown when whoever was reading standard output has gone.
struct ClosedPipe : std::exception {};

// Call before anything is opened. A standard stream that is closed stays unusable, but no file can
// take its number and be written to by mistake.
void reserve_standard_streams();

bool output_is_terminal();
bool output_is_closed();  // By its reader.

// Writes all of it to standard output.
void print(std::string_view bytes);

// The same, but false if the command is interrupted and the reader has stopped taking any.
bool print_unless_stuck(std::string_view bytes);

// How much that writes at a time. A pipe takes so much whole or not at all.
size_t output_piece_bytes();

// Collects output, and prints it in large pieces.
class Printer {
 public:
  std::string& text() { return text_; }
  void print_if_full();
  void print_all();

 private:
  std::string text_;
};

// The text, with anything escaped that a terminal would act on or could not show. Tabs stay.
std::string printable(std::string_view text);

// The same in place, for the lines from `begin` on. Anyone may have written a message, so it must
// not be able to drive the terminal.
void escape_lines(std::string& text, size_t begin);

// A line on standard error: always, or only if that is a terminal.
void complain(std::string_view text);
void remark(std::string_view text);

// Asks on the terminal; fails unless the answer is yes.
void confirm(std::string_view question);

// Prints aligned columns: the first to the left and the others to the right, or all to the left.
enum class Align { left, right };
void print_table(const std::vector<std::vector<std::string>>& rows, Align align = Align::right);

std::string count_of(uint64_t count, std::string_view noun);  // "1 queue", "4 queues"
std::string size_text(uint64_t bytes);                        // "1.5 MiB"

// One line on standard error that is redrawn during a long job, on a terminal only.
class Progress {
 public:
  explicit Progress(bool wanted);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void show(std::string_view text, std::optional<double> fraction = std::nullopt);

 private:
  bool enabled_;
  bool drawn_ = false;
  Instant next_draw_;
};

}  // namespace spool::cli
