// Messages as JSON Lines. Whatever is written can be read back.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "spool/delivery.h"

namespace spool::cli {

// A message on its way in, and the queue that it asks for.
struct Outgoing {
  Message message;
  std::optional<uint32_t> queue;
};

class JsonlParser {
 public:
  JsonlParser();
  JsonlParser(const JsonlParser&) = delete;
  JsonlParser& operator=(const JsonlParser&) = delete;
  ~JsonlParser();

  // The longest line that a message within this limit can need.
  static size_t max_line_bytes(size_t max_body_bytes);

  // Sets the fields that the line has; they are valid until the next call. False for a blank line.
  bool parse(std::string_view line, Outgoing& into);

 private:
  struct Buffers;
  std::unique_ptr<Buffers> buffers_;
};

// Appends one object, without a newline.
class JsonlWriter {
 public:
  void append(std::string& out, const MessageView& message, std::string_view topic);  // Or a timer.
  void append(std::string& out, const Delivery& delivery);
  void append(std::string& out, const DeadLetter& letter);

 private:
  void append_origin(std::string& out, std::string_view topic, uint32_t queue,
                     std::optional<uint64_t> offset, Timestamp time);

  // Neighbours mostly share a timestamp, and formatting one is slow.
  Timestamp last_time_ = Timestamp::min();
  std::string last_time_text_;
};

}  // namespace spool::cli
