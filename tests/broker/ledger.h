// What one group has promised about each of its messages. A crash leaves some of that open: a
// verdict that was not known to be durable may be kept or lost. A broken promise throws.
#pragma once

#include <chrono>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include "spool/broker.h"

namespace spool::test {

inline void require(bool holds, std::string_view subject, const char* otherwise) {
  if (!holds) throw std::logic_error(std::string(subject) + ": " + otherwise);
}

// Messages are known by their bodies.
class Ledger {
 public:
  Ledger(std::string name, GroupSettings settings)
      : name_(std::move(name)), settings_(std::move(settings)) {}

  // In commit order, and only those that the group's filter lets through.
  void add(const std::string& topic, const MessageView& message);

  void delivered(const Delivery& delivery, uint64_t member, Timestamp now);
  void settled(std::string_view body, const Verdict& verdict, Timestamp now);
  void members_changed() { owners_.clear(); }
  void disposed_of(std::string_view body, bool resent);

  void durable(std::string_view body);
  void all_durable();
  void ack_was_lost(std::string_view body) { find(body).maybe_acked = false; }

  // Call `expect_dead_letters` next: the list tells which deaths were kept.
  void crashed();

  void expect_dead_letters(const std::vector<DeadLetter>& letters);
  void expect_nothing_ready(Timestamp now) const;
  void expect_all_finished() const;

 private:
  enum class State { waiting, out, acked, dead, purged };
  struct Entry {
    std::string body;
    std::string origin;
    std::string line;  // Names those that it must be in order with, if any.
    State state = State::waiting;
    bool resent = false;  // It has lost its place in the line.
    bool durable = true;
    bool maybe_acked = false;
    bool maybe_dead = false;
    std::string error{};

    // Attempts used: the bounds now, and those that a crash would leave.
    uint32_t least = 0;
    uint32_t most = 0;
    uint32_t least_stored = 0;
    uint32_t most_stored = 0;

    Timestamp not_before{};
    Timestamp ready_by{};
  };

  Entry& find(std::string_view body);
  void require(bool holds, const Entry& entry, const char* otherwise) const;
  bool may_be_gone(const Entry& entry) const;
  void expect_first_in_line(const Entry& entry) const;
  void expect_letter(Entry& entry, const DeadLetter& letter) const;

  std::string name_;
  GroupSettings settings_;
  std::vector<Entry> entries_;
  std::map<std::string, uint64_t> owners_;  // Of queues.
};

}  // namespace spool::test
