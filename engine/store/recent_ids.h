#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string_view>
#include <unordered_map>

#include "log/record.h"
#include "spool/ticket.h"

namespace spool::store {

// The ids of the latest messages, for recognising one that is sent again. An id is kept as 128 bits
// of hash, seeded with the store's random identity. What is remembered depends on the log alone.
class RecentIds {
 public:
  explicit RecentIds(uint64_t store_id) : store_id_(store_id) {}

  // Does nothing for a message or timer without an id.
  void add(log::Record record, uint64_t position);

  // Only if the id is still that of the record at `position`.
  void forget(uint32_t topic, std::string_view id, uint64_t position);

  std::optional<Placement> find(uint32_t topic, std::string_view id, Timestamp now) const;

  void save(io::Encoder& out) const;
  void restore(io::Decoder& in);

 private:
  enum class Kind : uint32_t { forgotten, message, timer };
  struct Entry {
    uint64_t hash;
    uint64_t second_hash;
    uint64_t position;
    uint64_t place;  // Its offset, or its due time.
    int64_t stored_ms;
    uint32_t queue;
    Kind kind;
  };
  static_assert(std::has_unique_object_representations_v<Entry>);

  std::pair<uint64_t, uint64_t> hashes(uint32_t topic, std::string_view id) const;
  std::optional<size_t> index_of(uint32_t topic, std::string_view id) const;
  void push(const Entry& entry);

  uint64_t store_id_;
  std::deque<Entry> entries_;
  uint64_t dropped_ = 0;                            // From the front, ever.
  std::unordered_map<uint64_t, uint64_t> by_hash_;  // To `dropped_` plus the index.
};

}  // namespace spool::store
