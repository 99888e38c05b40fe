// Random producers, members and administrators on a simulated disk, through reopens and crashes.
// Each group's `Ledger` judges what it is given.
//
// SPOOL_SEED sets the first seed and SPOOL_SEEDS how many to run.
#include <gtest/gtest.h>

#include <algorithm>
#include <list>

#include "broker/ledger.h"
#include "spool/testing.h"
#include "support/seeds.h"
#include "support/sim_disk.h"

namespace spool::test {
namespace {

using namespace std::chrono_literals;
using std::chrono::milliseconds;
using Kind = Verdict::Kind;

constexpr int kLives = 8;
constexpr const char* kHome = "/data/broker";

class Trial {
 public:
  explicit Trial(uint64_t seed) : dice_(seed), disk_(dice_.next()) {}

  void run() {
    open();
    for (const auto& [topic, ends] : ends_) must(broker_->create_topic(topic, {.queues = 2}));
    for (const Order order : {Order::key, Order::queue, Order::none}) create_group(order);
    create_group(dice_.pick({Order::key, Order::queue, Order::none}));
    for (int life = 0; life < kLives; ++life) {
      for (uint64_t left = dice_.below(120); left > 0; --left) step();
      dice_.one_in(3) ? reopen() : crash();
    }
    drain();
  }

 private:
  struct Group {
    GroupInfo info;
    Ledger ledger;
    std::map<uint64_t, Consumer> members{};
    std::vector<uint64_t> heard{};  // Oldest first, without those silent since a lease ran out.
  };
  struct Held {
    Group* group;
    uint64_t member;
    Timestamp deadline;
    Delivery delivery;
  };
  struct Sent {
    std::string topic;
    Timestamp due;
    enum class Fate { unknown, promised, stored, never } fate = Fate::unknown;
    Group* staged_by = nullptr;
    std::string staged_on{};
  };
  using Fate = Sent::Fate;

  void open() {
    broker_ = must(Broker::open(kHome, {.memory_budget = size_t{256} << 10,
                                        .segment_bytes = uint64_t{32} << 10,
                                        .disk = &disk_,
                                        .clock = &clock_,
                                        .threads = false}));
  }

  void create_group(Order order) {
    GroupOptions options{
        .group = std::string(to_string(order)) + std::to_string(groups_.size()),
        .topics = {"a"},
        .tags = dice_.pick({"*", "*", "x || y"}),
        .where = dice_.pick({"", "", "size > 2"}),
        .order = order,
        .exclusive = dice_.one_in(4),
        .retry = {.max_retries = dice_.pick({0U, 1U, 3U}), .backoff = {{100ms, 500ms}}},
        .lease = dice_.pick({500ms, 3000ms}),
        .max_parked = dice_.pick<size_t>({3, 1000, 1000})};
    if (dice_.one_in(2)) options.topics.emplace_back("b");
    const GroupInfo info = must(broker_->update_group(options));
    groups_.push_back({info, Ledger(info.name, info.settings)});
  }

  static bool wants(const GroupSettings& settings, const std::string& topic,
                    const MessageView& message) {
    return std::ranges::count(settings.topics, topic) != 0 &&
           (settings.tags == "*" || message.tag() != "z") &&
           (settings.where.empty() || message.property("size") > "2");
  }

  template <class Range>
  auto any_of(Range& range) {
    return std::next(range.begin(), static_cast<ptrdiff_t>(dice_.below(range.size())));
  }

  void step() {
    Group& group = *any_of(groups_);
    const uint64_t roll = dice_.below(100);
    if (roll < 12) return send();
    if (roll < 42) return group.members.empty() ? join(group) : receive(group);
    if (roll < 72) return settle();
    if (roll < 76) return ack_together(group);
    if (roll < 80) return join(group);
    if (roll < 83) return leave(group);
    if (roll < 90) return advance(dice_.pick({1ms, 99ms, 100ms, 400ms, 499ms}));
    if (roll < 93) return settle_stale();
    if (roll < 95) return dispose_of_letter(group);
    if (roll < 97) return pause(group, dice_.one_in(3));
    if (roll < 98) return grow();
    flush();
  }

  // Producers.

  template <class Send>
  Sent& compose(milliseconds delay, const Send& send) {
    const std::string body = "m" + std::to_string(sent_.size());
    Sent& sent = sent_[body] = {dice_.pick({"a", "a", "b"}), clock_.now() + delay};
    send(sent, Message{.body = body,
                       .tag = dice_.pick({"x", "y", "z"}),
                       .key = dice_.pick({"", "k1", "k1", "k2", "k3"}),
                       .properties = {{"size", dice_.pick({"1", "3", "5"})}},
                       .id = body,
                       .delay = delay});
    return sent;
  }

  void send() {
    if (!sent_.empty() && dice_.one_in(8)) {
      const auto& [id, first] = *any_of(sent_);
      if (first.fate != Fate::promised && first.fate != Fate::stored) return;
      require(must(broker_->send(first.topic, {.body = "again", .id = id})).duplicate, id,
              "its id was forgotten");
      return;
    }
    const Route route = dice_.one_in(3) ? Route(RoundRobin{}) : Route(ByKey{});
    compose(dice_.pick({0ms, 0ms, 0ms, 100ms, 1000ms}), [&](Sent& sent, const Message& message) {
      must(broker_->send(sent.topic, message, route));
    }).fate = Fate::promised;
  }

  void grow() {
    const auto& [topic, ends] = *any_of(ends_);
    const size_t queues = must(broker_->store().topic(topic)).queues.size();
    must(broker_->grow_topic(topic, static_cast<uint32_t>(queues + 1)));
  }

  // Tells the ledgers of the messages that have become readable.
  void learn() {
    for (auto& [topic, ends] : ends_) {
      const Topic found = must(broker_->store().topic(topic));
      ends.resize(found.queues.size());
      std::list<Page> pages;
      std::map<uint64_t, const MessageView*> by_position;
      for (uint32_t queue = 0; queue < ends.size(); ++queue) {
        require(ends[queue] <= found.queues[queue].end, topic, "it lost messages");
        while (ends[queue] < found.queues[queue].end) {
          pages.push_back(must(broker_->store().read({topic, queue}, ends[queue])));
          for (const MessageView& message : pages.back())
            by_position[message.position()] = &message;
          ends[queue] = pages.back().next_offset();
        }
      }
      for (const auto& [position, message] : by_position) learn(topic, *message);
    }
  }

  void learn(const std::string& topic, const MessageView& message) {
    Sent& sent = sent_.at(std::string(message.body()));
    require(sent.fate != Fate::stored, message.body(), "it was stored twice");
    require(sent.fate != Fate::never, message.body(), "it was cancelled or dropped, but came");
    require(sent.due <= clock_.now(), message.body(), "it is early");
    sent.fate = Fate::stored;
    if (sent.staged_by != nullptr) sent.staged_by->ledger.durable(sent.staged_on);
    for (Group& group : groups_) {
      if (wants(group.info.settings, topic, message)) group.ledger.add(topic, message);
    }
  }

  // Members.

  void join(Group& group) {
    if (group.members.size() == 3) return;
    group.members.emplace(++joins_, must(broker_->join({.group = group.info.name})));
    group.heard.push_back(joins_);
    group.ledger.members_changed();
  }

  void leave(Group& group) {
    if (group.members.empty()) return;
    const uint64_t member = any_of(group.members)->first;
    take_back([&](const Held& held) { return held.member == member; }, {Kind::release});
    group.members.erase(member);
    group.ledger.members_changed();
  }

  template <class Test>
  void take_back(const Test& test, const Verdict& verdict) {
    std::erase_if(held_, [&](Held& held) {
      if (!test(held)) return false;
      held.group->ledger.settled(held.delivery.body(), verdict, clock_.now());
      stale_.push_back(std::move(held.delivery));
      return true;
    });
  }

  void receive(Group& group) {
    const GroupSettings& settings = group.info.settings;
    const bool flushed = dice_.one_in(2);
    if (flushed) flush();
    auto& [member, consumer] = *any_of(group.members);
    const size_t max = dice_.pick<size_t>({1, 2, 8});
    std::erase_if(group.heard, [&](uint64_t id) { return !group.members.contains(id); });
    if (std::ranges::count(group.heard, member) == 0) {
      group.heard.push_back(member);
      group.ledger.members_changed();
    }
    auto deliveries = must(consumer.receive({.max = max}));
    if (settings.paused || (settings.exclusive && member != group.heard.front()))
      return require(deliveries.empty(), group.info.name, "a paused or standby member received");
    learn();
    for (Delivery& delivery : deliveries) {
      group.ledger.delivered(delivery, member, clock_.now());
      held_.push_back({&group, member, clock_.now() + settings.lease, std::move(delivery)});
    }
    // After a crash, whatever is out may hold the others back.
    const bool sees_all =
        settings.order != Order::queue || settings.exclusive || group.heard.size() == 1;
    if (flushed && sees_all && deliveries.size() < max && (!has_crashed_ || held_.empty()) &&
        must(broker_->group(group.info.name)).parked < settings.max_parked) {
      group.ledger.expect_nothing_ready(clock_.now());
    }
  }

  void settle() {
    if (held_.empty()) return;
    const auto chosen = any_of(held_);
    Group& group = *chosen->group;
    Delivery delivery = std::move(chosen->delivery);
    held_.erase(chosen);
    const std::string body(delivery.body());
    Verdict verdict{dice_.pick({Kind::ack, Kind::ack, Kind::ack, Kind::ack, Kind::retry,
                                Kind::retry, Kind::retry, Kind::release, Kind::dead_letter}),
                    "error " + std::to_string(dice_.below(1000))};
    if (verdict.kind == Kind::retry && dice_.one_in(3)) verdict.delay = dice_.pick({0ms, 400ms});
    if (dice_.one_in(doomed_ ? 2 : 5)) stage_send(group, delivery, verdict.kind == Kind::ack);
    group.ledger.settled(body, verdict, clock_.now());

    if (!dice_.one_in(doomed_ ? 5 : 2)) {
      Settled settled;
      if (verdict.kind == Kind::ack && dice_.one_in(2)) {
        settled = [&group, body](const Result<void>& stored) {
          if (stored) group.ledger.durable(body);
        };
      }
      must(delivery.settle_async(verdict, settled));
    } else {
      Sent* const timer = doomed_ ? nullptr : stage_cancel(delivery);
      if (verdict.kind == Kind::ack) must(delivery.ack());
      if (verdict.kind == Kind::retry) must(delivery.retry(verdict.error, verdict.delay));
      if (verdict.kind == Kind::release) must(delivery.release());
      if (verdict.kind == Kind::dead_letter) must(delivery.dead_letter(verdict.error));
      if (timer != nullptr && verdict.kind == Kind::ack) timer->fate = Fate::never;
      group.ledger.durable(body);
    }
    stale_.push_back(std::move(delivery));
  }

  void stage_send(Group& group, Delivery& delivery, bool will_ack) {
    Sent& sent = compose(0ms, [&](Sent& staged, const Message& message) {
      staged.fate = Fate::never;
      must(delivery.send(staged.topic, message));
    });
    if (will_ack)
      sent = {sent.topic, sent.due, Fate::unknown, &group, std::string(delivery.body())};
  }

  Sent* stage_cancel(Delivery& delivery) {
    auto& [id, sent] = *any_of(sent_);
    if (sent.fate != Fate::promised || sent.due <= clock_.now()) return nullptr;
    must(delivery.cancel(sent.topic, id));
    return &sent;
  }

  void ack_together(Group& group) {
    if (group.members.empty()) return;
    auto& [member, consumer] = *any_of(group.members);
    const size_t first = stale_.size();
    take_back([id = member](const Held& held) { return held.member == id; }, {});
    const auto deliveries = std::span(stale_).subspan(first);
    if (dice_.one_in(2)) return must(consumer.ack_async(deliveries));
    must(consumer.ack(deliveries));
    for (const Delivery& delivery : deliveries) group.ledger.durable(delivery.body());
  }

  void settle_stale() {
    if (stale_.empty()) return;
    Delivery& delivery =
        stale_[stale_.size() - 1 - dice_.below(std::min<size_t>(stale_.size(), 8))];
    const auto outcome = delivery.settle_async(
        {dice_.pick({Kind::ack, Kind::retry, Kind::release, Kind::dead_letter})});
    require(!outcome && outcome.error().code == Errc::conflict, delivery.body(),
            "a stale verdict was not refused");
  }

  // Time and administration.

  void advance(milliseconds by) {
    clock_.advance(by);
    for (const Held& held : held_) {
      if (held.deadline > clock_.now()) continue;
      std::erase(held.group->heard, held.member);
      held.group->ledger.members_changed();
    }
    take_back([this](const Held& held) { return held.deadline <= clock_.now(); },
              {Kind::retry, "its lease ran out", 0ms});
    flush();
  }

  void flush() {
    must(broker_->run_due());
    if (disk_.down()) return;
    learn();
    for (const auto& [body, sent] : sent_) {
      require(sent.fate != Fate::promised || sent.due > clock_.now(), body, "it is late or lost");
      require(sent.fate != Fate::unknown || sent.staged_by == nullptr, body,
              "it did not commit with its acknowledgement");
    }
    for (Group& group : groups_) {
      group.ledger.expect_dead_letters(must(broker_->dead_letters(group.info.name)));
      group.ledger.all_durable();
    }
  }

  void pause(Group& group, bool paused) {
    must(paused ? broker_->pause_group(group.info.name) : broker_->resume_group(group.info.name));
    group.info.settings.paused = paused;
  }

  void dispose_of_letter(Group& group) {
    flush();
    const std::string& name = group.info.name;
    const auto letters = must(broker_->dead_letters(name));
    if (letters.empty()) return;
    const DeadLetter& letter = *any_of(letters);
    const std::vector numbers{letter.number()};
    const bool resend = !dice_.one_in(3);
    const size_t count = must(resend ? broker_->resend_dead_letters(name, numbers)
                                     : broker_->purge_dead_letters(name, numbers));
    require(count == 1, letter.body(), "its disposal was miscounted");
    group.ledger.disposed_of(letter.body(), resend);
  }

  // Ends of lives.

  void restart() {
    held_.clear();
    stale_.clear();
    for (Group& group : groups_) {
      group.members.clear();
      group.ledger.members_changed();
    }
    broker_.reset();
    disk_.disarm();
    disk_.restart();
    if (dice_.one_in(5)) {
      for (const std::string& name : must(disk_.list(kHome))) {
        if (name != "log") must(disk_.remove(std::string(kHome) + "/" + name));
      }
    }
    open();
  }

  void reopen() {
    take_back([](const Held&) { return true; }, {Kind::release});
    must(broker_->close());
    restart();
    flush();
  }

  void crash() {
    using Fault = SimDisk::Fault;
    for (Group& group : groups_) group.members.empty() ? join(group) : receive(group);
    disk_.schedule(dice_.pick({Fault::kill, Fault::power_cut}), 1 + dice_.below(30));
    doomed_ = true;
    try {
      for (uint64_t left = dice_.below(12); left > 0 && !disk_.down(); --left)
        dice_.one_in(4) ? send() : settle();
    } catch (const Exception&) {
      if (!disk_.down()) throw;
    }
    if (!disk_.down()) dice_.one_in(2) ? disk_.kill() : disk_.cut_power();
    doomed_ = false;
    has_crashed_ = true;
    restart();
    for (Group& group : groups_) group.ledger.crashed();
    learn();
    for (auto& [body, sent] : sent_) {
      if (sent.fate != Fate::unknown || sent.staged_by == nullptr) continue;
      sent.fate = Fate::never;
      sent.staged_by->ledger.ack_was_lost(sent.staged_on);
    }
    flush();
  }

  void drain() {
    advance(1000ms);
    for (Group& group : groups_) {
      pause(group, false);
      Consumer consumer = must(broker_->join({.group = group.info.name}));
      group.ledger.members_changed();
      for (bool more = true; more;) {
        auto deliveries = must(consumer.receive({.max = 64}));
        for (const Delivery& delivery : deliveries)
          group.ledger.delivered(delivery, 0, clock_.now());
        for (const Delivery& delivery : deliveries)
          group.ledger.settled(delivery.body(), {}, clock_.now());
        must(consumer.ack_async(deliveries));
        more = !deliveries.empty();
      }
      flush();
      group.ledger.expect_all_finished();
      const GroupInfo info = must(broker_->group(group.info.name));
      require(info.lag == 0 && info.retrying == 0 && info.parked == 0, info.name,
              "it is drained, but its stats say otherwise");
    }
  }

  Dice dice_;
  SimDisk disk_;
  testing::ManualClock clock_;
  std::list<Group> groups_;
  std::optional<Broker> broker_;
  std::map<std::string, std::vector<uint64_t>> ends_{{"a", {}}, {"b", {}}};  // As far as learnt.
  std::map<std::string, Sent> sent_;
  std::list<Held> held_;
  std::vector<Delivery> stale_;
  uint64_t joins_ = 0;
  bool doomed_ = false;
  bool has_crashed_ = false;
};

TEST(BrokerModel, RandomMembersVerdictsAndCrashesKeepEveryPromise) { run_seeds<Trial>(40); }

}  // namespace
}  // namespace spool::test
