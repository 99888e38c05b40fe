#include "broker/ledger.h"

#include <algorithm>
#include <set>

namespace spool::test {
namespace {

template <class M>
std::string origin_of(std::string_view topic, const M& message) {
  return std::string(topic) + "/" + std::to_string(message.queue()) + "/" +
         std::to_string(message.offset()) + "/" + std::string(message.key()) + "/" +
         std::string(message.tag()) + "/" + std::string(message.id());
}

}  // namespace

void Ledger::require(bool holds, const Entry& entry, const char* otherwise) const {
  if (!holds) test::require(false, name_ + ", " + entry.body + " at " + entry.origin, otherwise);
}

Ledger::Entry& Ledger::find(std::string_view body) {
  const auto found = std::ranges::find(entries_, body, &Entry::body);
  test::require(found != entries_.end(), body, "it reached a group that does not want it");
  return *found;
}

void Ledger::add(const std::string& topic, const MessageView& message) {
  std::string line;
  if (settings_.order == Order::queue) line = topic + "/" + std::to_string(message.queue());
  if (settings_.order == Order::key && !message.key().empty())
    line = topic + "/" + std::string(message.key());
  entries_.push_back({std::string(message.body()), origin_of(topic, message), line});
}

// A crash during the last attempt makes a dead letter, which shows only once it is flushed.
bool Ledger::may_be_gone(const Entry& entry) const {
  return entry.maybe_acked || entry.most > settings_.max_retries;
}

void Ledger::expect_first_in_line(const Entry& entry) const {
  for (const Entry& other : entries_) {
    if (&other == &entry || other.line != entry.line) continue;
    require(other.state != State::out, entry, "another of its key or queue is out");
    if (entry.resent || other.resent) continue;
    if (&other < &entry) {
      require(other.state != State::waiting || may_be_gone(other), entry, "it overtook another");
    } else {
      require(other.state == State::waiting, entry, "it was overtaken");
    }
  }
}

void Ledger::delivered(const Delivery& delivery, uint64_t member, Timestamp now) {
  Entry& entry = find(delivery.body());
  require(entry.state != State::out, entry, "it is out twice");
  require(entry.state == State::waiting, entry, "it returned after it was finished");
  require(origin_of(delivery.topic(), delivery) == entry.origin, entry, "its origin changed");
  require(now >= entry.not_before, entry, "its retry is early");
  const uint32_t used = delivery.attempt() - 1;
  require(entry.least <= used && used <= entry.most, entry, "its attempt is miscounted");
  require(used <= settings_.max_retries, entry, "it is past its limit");
  if (!entry.line.empty()) expect_first_in_line(entry);
  if (settings_.order == Order::queue) {
    require(owners_.try_emplace(entry.line, member).first->second == member, entry,
            "its queue moved to another member");
  }
  entry.state = State::out;
  entry.maybe_acked = false;
  entry.least = entry.most = used;
  entry.most_stored = std::max(entry.most_stored, used + 1);
}

void Ledger::settled(std::string_view body, const Verdict& verdict, Timestamp now) {
  Entry& entry = find(body);
  entry.durable = false;
  entry.state = verdict.kind == Verdict::Kind::ack ? State::acked : State::waiting;
  if (verdict.kind == Verdict::Kind::ack || verdict.kind == Verdict::Kind::release) return;
  entry.most = ++entry.least;
  entry.error = verdict.error;
  if (verdict.kind == Verdict::Kind::dead_letter || entry.least > settings_.max_retries) {
    entry.state = State::dead;
    return;
  }
  const size_t step = std::min<size_t>(entry.least, settings_.backoff.size()) - 1;
  entry.not_before = entry.ready_by = now + verdict.delay.value_or(settings_.backoff[step]);
}

void Ledger::disposed_of(std::string_view body, bool resent) {
  Entry& entry = find(body);
  entry = {entry.body, entry.origin, entry.line, resent ? State::waiting : State::purged, resent};
  if (settings_.order == Order::queue) entry.line = "the resent letters";
}

void Ledger::durable(std::string_view body) {
  Entry& entry = find(body);
  if (entry.maybe_acked) entry.state = State::acked;
  entry.durable = true;
  entry.least_stored = entry.least;
}

void Ledger::all_durable() {
  for (Entry& entry : entries_) {
    entry.durable = true;
    entry.least_stored = entry.least;
    entry.most_stored = entry.most + (entry.state == State::out ? 1 : 0);
  }
}

void Ledger::crashed() {
  for (Entry& entry : entries_) {
    if (entry.durable && entry.state != State::waiting && entry.state != State::out) continue;
    entry.maybe_acked |= entry.state == State::acked;
    entry.maybe_dead = entry.state == State::dead;
    entry.state = State::waiting;
    entry.least = entry.least_stored;
    entry.most = std::max(entry.most, entry.most_stored);
    if (!std::exchange(entry.durable, true)) entry.not_before = {};
  }
}

void Ledger::expect_letter(Entry& entry, const DeadLetter& letter) const {
  if (entry.state == State::waiting) {
    if (letter.error() == "the process died while handling it") {
      require(letter.attempts() > settings_.max_retries, entry, "a crash killed it too soon");
      entry.error = letter.error();
    } else {
      require(entry.maybe_dead, entry, "it is a dead letter for no reason");
    }
    require(letter.attempts() <= entry.most, entry, "its letter counts too many attempts");
    entry.state = State::dead;
    entry.maybe_acked = false;
    entry.least = entry.most = letter.attempts();
  }
  require(entry.state == State::dead, entry, "it is a dead letter as well");
  require(letter.attempts() == entry.least, entry, "its letter miscounts its attempts");
  require(letter.error() == entry.error, entry, "its letter lacks its last error");
  require(origin_of(letter.topic(), letter) == entry.origin, entry, "its letter lacks its origin");
}

void Ledger::expect_dead_letters(const std::vector<DeadLetter>& letters) {
  std::set<std::string_view> listed;
  for (const DeadLetter& letter : letters) {
    Entry& entry = find(letter.body());
    require(listed.insert(letter.body()).second, entry, "it has two dead letters");
    expect_letter(entry, letter);
  }
  for (Entry& entry : entries_) {
    entry.maybe_dead = false;
    require(entry.state != State::dead || listed.contains(entry.body), entry, "it has no letter");
  }
}

void Ledger::expect_nothing_ready(Timestamp now) const {
  for (const Entry& entry : entries_) {
    if (entry.state != State::waiting || may_be_gone(entry) || entry.ready_by > now) continue;
    const auto blocks = [&](const Entry& other) {
      return &other != &entry && other.line == entry.line &&
             (other.state == State::waiting || other.state == State::out) &&
             (&other < &entry || other.resent || entry.resent);
    };
    require(!entry.line.empty() && std::ranges::any_of(entries_, blocks), entry,
            "it is due, but was held back");
  }
}

void Ledger::expect_all_finished() const {
  for (const Entry& entry : entries_)
    require(entry.state != State::waiting || entry.maybe_acked, entry, "it was lost");
}

}  // namespace spool::test
