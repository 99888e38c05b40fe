#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "broker/context.h"
#include "broker/history.h"
#include "broker/journal.h"
#include "broker/names.h"
#include "spool/group.h"
#include "spool/selector.h"

namespace spool::broker {

// A group's way through one queue. Its number is that of its cursor in the journal.
struct Lane {
  enum class State : uint8_t { resting, unloaded, ready, held };

  State state = State::resting;
  bool retries = false;
  uint64_t topic = 0;    // The hash of its name.
  uint64_t next = 0;     // Everything below has been handed on, or acknowledged as unwanted.
  uint64_t end = 0;      // As of the last look at the whole topic.
  uint64_t old_end = 0;  // As of the first.
  std::vector<OffsetRange> acked;  // From before the group was loaded; the lowest last.

  std::shared_ptr<const Chunk> chunk;
  size_t index = 0;  // Of the next message in it.
  std::shared_ptr<ReadAhead::Request> ahead;

  const MessageView& head() const { return chunk->page[index]; }
};

// Reads the messages that a group has yet to finish and that pass its filter.
class Lanes {
 public:
  Lanes(Context& context, Journal& journal, const Names& names, const GroupSettings& settings,
        Selector selector, std::weak_ptr<Group> group);

  size_t size() const { return lanes_.size(); }
  Lane& operator[](uint32_t number) { return lanes_[number]; }

  // Learns how far the topics have come, and appends the resting lanes that have more to `woken`.
  // A topic's ends move together, so that merging its lanes by position gives its commit order.
  Result<void> refresh(std::vector<uint32_t>& woken);

  // Moves the lane's head to its next message. False if it has none before its end.
  Result<bool> seek_head(uint32_t number);

  // The same without reading: false if that would take a page.
  bool next_in_page(uint32_t number);

  // Whether any message from before the group was loaded is still unread.
  bool old_messages_unread() const;

  // One message, again.
  Result<std::shared_ptr<const Chunk>> reread(uint32_t number, uint64_t offset) const;

 private:
  struct Source {
    std::string name;
    std::vector<uint32_t> lanes;  // By queue.
  };
  Result<void> add_lanes(uint32_t source, const Topic& topic);
  bool wanted(Lane& lane, const MessageView& message, uint64_t offset) const;
  void pass_to(uint32_t number, uint64_t offset);
  Result<Page> next_page(uint32_t number);

  Store& store_;
  ReadAhead& read_ahead_;
  Journal& journal_;
  const Names& names_;
  const std::string tags_;
  const Selector selector_;
  const bool selects_;
  const std::weak_ptr<Group> group_;
  const Group* const owner_;
  std::vector<Source> sources_;  // The retry topic is the last.
  std::vector<Lane> lanes_;
  bool refreshed_ = false;
};

}  // namespace spool::broker
