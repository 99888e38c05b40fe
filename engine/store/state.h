#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "log/record.h"
#include "spool/result.h"
#include "store/acked.h"

namespace spool::store {

struct NameHash {
  using is_transparent = void;
  size_t operator()(std::string_view name) const { return io::hash(name); }
};
template <class T>
using NameMap = std::unordered_map<std::string, T, NameHash, std::equal_to<>>;

struct TopicState {
  uint32_t id = 0;  // Never used again, even if the name is.
  std::string name;
  std::vector<uint64_t> ends;  // Each queue's next offset.
  uint64_t timers = 0;
  std::map<std::string, std::map<uint32_t, Acked>, std::less<>> cursors;  // By name, then queue.

  const Acked* cursor(std::string_view cursor_name, uint32_t queue) const;
};

struct ClientBatch {
  uint64_t sequence = 0;
  log::Location location;
};

// What the log adds up to, apart from where the messages are. A function of the records alone.
// The sequencer keeps one that includes batches in flight, and the ledger one that does not.
class State {
 public:
  using Table = std::map<std::string, std::string, std::less<>>;

  // False, with nothing changed, for a record that no sequencer could have written here.
  [[nodiscard]] bool apply(const log::Change& change, uint64_t position);

  TopicState* topic(uint32_t id);
  const TopicState* topic(uint32_t id) const;
  TopicState* topic(std::string_view name);
  const std::unordered_map<uint32_t, TopicState>& topics() const { return topics_; }
  uint32_t next_topic_id() const { return next_topic_id_; }

  // These fail with `Errc::not_found`.
  Result<const TopicState*> find(std::string_view topic_name) const;
  Result<const TopicState*> find(const Queue& queue) const;
  Result<const Acked*> find(const Cursor& cursor) const;

  const std::vector<std::chrono::milliseconds>& delay_levels() const { return delay_levels_; }

  // Empty if the record's value is malformed.
  static std::vector<std::chrono::milliseconds> decode_levels(std::string_view value);

  const Table& table() const { return table_; }
  size_t table_bytes() const { return table_bytes_; }
  size_t table_bytes(std::string_view key) const;
  static size_t entry_bytes(std::string_view key, std::string_view value);

  // A client's remembered batches, oldest first and never none; or null.
  const std::deque<ClientBatch>* client(std::string_view name) const;

  void save(io::Encoder& out) const;
  static std::optional<State> restore(io::Decoder& in);

 private:
  static std::vector<std::chrono::milliseconds> default_levels();
  bool set_levels(std::string_view value);
  bool apply_to_topic(const log::Change& change);
  static bool apply_to_cursor(TopicState& topic, const log::Change& change);
  void set_entry(std::string_view key, std::optional<std::string_view> value);
  bool remember(std::string_view client_name, ClientBatch batch);
  bool restore_topic(io::Decoder& in);

  std::unordered_map<uint32_t, TopicState> topics_;
  NameMap<uint32_t> topic_ids_;
  uint32_t next_topic_id_ = 1;
  std::vector<std::chrono::milliseconds> delay_levels_ = default_levels();
  Table table_;
  size_t table_bytes_ = 0;
  NameMap<std::deque<ClientBatch>> clients_;
};

// The errors for things that are not there.
Error no_topic(std::string_view name);
Error no_queue(std::string_view topic, uint32_t index, std::optional<size_t> queues);
Error no_cursor(std::string_view name, std::string_view topic, uint32_t queue);
Error past_end(std::string_view topic, uint32_t queue, uint64_t offset, uint64_t end);

}  // namespace spool::store
