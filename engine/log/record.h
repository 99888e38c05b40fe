// The records of the commit log. docs/format.md specifies them; these are the offsets.
//
//   every record  0 u32 checksum | 4 u32 size | 8 u8 type and flags | 9 u24 queue | 12 u32 topic
//   a message     16 u56 offset | 23 u8 tag size | 24 u48 timestamp | 30 u16 key size
//                 32 tag, key, [number: extras size, extras], body
//   a timer       the same, with its due time in place of the offset
//   a change      16 u64 first | 24 u64 second | 32 u16 name size | 34 name, value
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "io/bytes.h"
#include "spool/message.h"

namespace spool::log {

enum class RecordType : uint8_t {
  message = 1,
  create_topic = 2,  // name; first: queues
  grow_topic = 3,    // first: queues
  delete_topic = 4,
  create_cursor = 5,  // name; first: floor
  reset_cursor = 6,   // name; first: floor
  ack = 7,            // name; first and second: the range
  delete_cursor = 8,  // name
  put = 9,            // name, value
  erase = 10,         // name
  client = 11,        // name; first: sequence; second: the size of the batch that this starts
  timer = 12,
  release_timer = 13,  // name: its id; first: due; second: position. Its message comes next.
  cancel_timer = 14,   // The same, without the message.
  duplicate = 15,      // In place of a message; first, second and queue: see `Original`.
  delay_levels = 16,   // value: numbers, in milliseconds
};

// What a message may carry besides its tag, key and body.
enum class Extra : uint8_t { lookup_key = 1, property = 2, id = 3, annotation = 4 };

// The one-byte name of a duplicate's record, which says what `first` is. `second` is the original's
// position, unless it is in the same batch.
enum class Original : char {
  message = 'm',
  timer = 't',
  in_this_batch = 'b'
};  // Offset, due, index.

inline constexpr size_t kMessageHeaderBytes = 32;
inline constexpr size_t kChangeHeaderBytes = 34;
inline constexpr int64_t kMaxTimestampMs = (int64_t{1} << 48) - 1;

// Every record but a message or a timer.
struct Change {
  RecordType type{};
  uint32_t topic = 0;
  uint32_t queue = 0;
  uint64_t first = 0;
  uint64_t second = 0;
  std::string_view name{};
  std::string_view value{};
};

// Where a record, or a run of them, lies in the log.
struct Location {
  uint64_t position = 0;
  uint32_t bytes = 0;

  uint64_t end() const { return position + bytes; }
};

// Reads the fields of a record that this process encoded or `verify_record` passed.
class Record {
 public:
  static constexpr uint8_t kEndsBatch = 0x80;
  static constexpr uint8_t kHasExtras = 0x40;

  explicit Record(const char* at) : at_(at) {}

  const char* data() const { return at_; }
  uint32_t size() const { return io::load<uint32_t>(at_ + 4); }
  RecordType type() const { return RecordType(flags() & 0x3F); }
  bool is_message() const { return type() == RecordType::message; }
  bool is_timer() const { return type() == RecordType::timer; }
  bool is_change() const { return !is_message() && !is_timer(); }
  bool ends_batch() const { return (flags() & kEndsBatch) != 0; }
  uint32_t queue() const { return io::load<uint32_t>(at_ + 8) >> 8; }
  uint32_t topic() const { return io::load<uint32_t>(at_ + 12); }

  uint64_t offset() const { return io::load<uint64_t>(at_ + 16) << 8 >> 8; }
  uint64_t due_ms() const { return offset(); }
  int64_t timestamp_ms() const { return io::load<int64_t>(at_ + 24) & kMaxTimestampMs; }
  std::string_view tag() const { return {at_ + kMessageHeaderBytes, io::load<uint8_t>(at_ + 23)}; }
  std::string_view key() const { return {tag().end(), io::load<uint16_t>(at_ + 30)}; }
  bool has_extras() const { return (flags() & kHasExtras) != 0; }
  std::string_view extras() const { return has_extras() ? io::Decoder(after_key()).text() : ""; }
  std::string_view body() const {
    return {has_extras() ? extras().end() : key().end(), at_ + size()};
  }
  std::string_view id() const { return has_extras() ? extra(Extra::id) : ""; }
  std::string_view extra(Extra kind) const;  // The first of its kind.
  std::string_view after_key() const { return {key().end(), at_ + size()}; }

  Change change() const;

 private:
  uint8_t flags() const { return io::load<uint8_t>(at_ + 8); }

  const char* at_;
};

// Calls `visit(kind, name, value)` for each of a message's extras. False if they are malformed.
template <class Visit>
bool for_each_extra(std::string_view extras, const Visit& visit) {
  io::Decoder in(extras);
  while (!in.rest().empty()) {
    const auto kind = in.fixed<Extra>();
    if (kind < Extra::lookup_key || kind > Extra::annotation) return false;
    const std::string_view name = in.text();
    const std::string_view value = kind == Extra::property ? in.text() : "";
    if (in.ok()) visit(kind, name, value);
  }
  return in.ok();
}

// Calls `visit(record, position)` for each of a run of trusted records that starts at `position`.
template <class Visit>
void for_each_record(std::string_view records, uint64_t position, const Visit& visit) {
  for (size_t at = 0; at < records.size();) {
    const Record record(records.data() + at);
    visit(record, position + at);
    at += record.size();
  }
}

// The encoded size of a message's lookup keys and properties, and of its whole record.
size_t properties_bytes(const Message& message);
size_t message_bytes(const Message& message);

// These append a record that still lacks its checksum, and for a message its offset, its timestamp
// and its body, which the caller places next. The fields must be within their limits.
void encode_message_head(std::string& out, uint32_t topic, uint32_t queue, const Message& message);
void encode_change(std::string& out, const Change& change);

// Completing a record in place.
inline void set_topic(char* record, uint32_t topic) { io::store<uint32_t>(record + 12, topic); }
inline void set_type(char* record, RecordType type) {
  io::store<uint8_t>(record + 8, (io::load<uint8_t>(record + 8) & Record::kHasExtras) |
                                     static_cast<uint8_t>(type));
}
inline void set_ends_batch(char* record) {
  io::store<uint8_t>(record + 8, io::load<uint8_t>(record + 8) | Record::kEndsBatch);
}
inline void set_offset_and_time(char* record, uint64_t offset, int64_t timestamp_ms) {
  std::memcpy(record + 16, &offset, 7);
  std::memcpy(record + 24, &timestamp_ms, 6);
}

// Ties a record to one store, one run of its writer and one place, so that neither stale bytes nor
// a copy inside a message's body can pass for a record.
constexpr uint64_t record_seed(uint64_t store_id, uint64_t epoch, uint64_t position) {
  return (store_id ^ epoch) + position;
}
void set_checksum(char* record, uint64_t seed);

// The record at the front of untrusted bytes, if its checksum holds and its fields lie within it.
std::optional<Record> verify_record(std::string_view bytes, uint64_t seed);

// How many bytes at the front are whole, valid records. `seed` is that of the first.
size_t verify_records(std::string_view bytes, uint64_t seed);

}  // namespace spool::log
