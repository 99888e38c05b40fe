// Random timers, cancellations and repeated ids on a simulated disk, ended by random faults.
//
// The store chooses when to release, so each batch begins with a message to a journal. Log
// positions then order the batches among the releases, and a model replays both in that order.
//
// SPOOL_SEED sets the first seed and SPOOL_SEEDS how many to run.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <deque>
#include <map>
#include <set>
#include <stdexcept>

#include "spool/store.h"
#include "spool/testing.h"
#include "support/seeds.h"
#include "support/sim_disk.h"

namespace spool::test {
namespace {

using Fault = SimDisk::Fault;
using std::to_string;
using std::chrono::milliseconds;

constexpr int kCrashesPerSeed = 10;
constexpr const char* kTimerHome = "/store";
constexpr std::array<const char*, 2> kTopics{"a", "b"};
constexpr uint32_t kQueues = 2;

void check(bool holds, const char* otherwise) {
  if (!holds) throw std::logic_error(otherwise);
}

// A message's body starts with its serial number, which rises in the order of sending.
uint64_t serial_of(const MessageView& view) { return std::stoull(std::string(view.body())); }
using TimerKey = std::pair<Timestamp, uint64_t>;  // The due time and the serial number.

struct Step {
  enum Kind { append, cancel_id, cancel_listed } kind = append;
  uint64_t serial = 0;
  uint32_t queue = 0;
  std::string id{};
  std::optional<Timestamp> due{};
};

// A batch that the store accepted. Besides the journal it names one topic.
struct Sent {
  uint64_t number = 0;
  uint64_t settled = 0;  // The batches up to this one were committed before any later release.
  size_t topic = 0;
  bool deletes = false;
  std::vector<Step> steps{};
  std::optional<Ticket> ticket{};
  std::optional<Receipt> receipt{};
};

// The clock never moves as far as `kIdWindow`, so only a cancellation frees an id.
struct TopicModel {
  struct Timer {
    Step step;
    uint64_t batch;
  };

  void replay(const Sent& sent) {
    size_t cancelled = 0;
    size_t appends = 1;
    for (const Step& step : sent.steps) {
      if (step.kind != Step::append) {
        cancelled += cancel(step) ? 1U : 0U;
        continue;
      }
      const Placement* given = sent.receipt ? &sent.receipt->messages.at(appends++) : nullptr;
      Placement expected = append(step, sent.number, given != nullptr ? given->position : 0);
      if (given == nullptr) continue;
      if (expected.position == 0) expected.position = given->position;  // No receipt had told it.
      check(*given == expected, "a placement is wrong");
    }
    check(!sent.receipt || sent.receipt->cancelled == cancelled, "a receipt miscounts its cancels");
  }

  Placement append(const Step& step, uint64_t batch, uint64_t position) {
    if (ids.contains(step.id)) return ids.at(step.id);
    Placement placed{step.due ? 0 : queues[step.queue].size(), position, step.queue, false,
                     step.due};
    if (step.due) timers.emplace(TimerKey(*step.due, step.serial), Timer{step, batch});
    if (!step.due) queues[step.queue].push_back(step.serial);
    if (!step.id.empty()) ids.emplace(step.id, placed).first->second.duplicate = true;
    return placed;
  }

  bool cancel(const Step& step) {
    const auto timer = std::ranges::find_if(timers, [&](const auto& other) {
      return step.kind == Step::cancel_id ? other.second.step.id == step.id
                                          : other.first.second == step.serial;
    });
    if (timer == timers.end()) return false;
    ids.erase(timer->second.step.id);
    timers.erase(timer);
    return true;
  }

  void release(const MessageView& message, uint64_t settled) {
    const uint64_t serial = serial_of(message);
    auto timer = timers.begin();
    bool overtook = false;
    for (; timer != timers.end() && timer->first.second != serial; ++timer) {
      overtook |= timer->second.batch <= settled;
    }
    check(timer != timers.end(), "a timer was released twice, or after it was cancelled");
    check(!overtook, "a timer was released out of due order");
    check(message.timestamp() >= timer->first.first, "a timer was released early");
    check(message.queue() == timer->second.step.queue && message.id() == timer->second.step.id,
          "a release changed the message");
    queues[message.queue()].push_back(serial);
    timers.erase(timer);
  }

  std::array<std::vector<uint64_t>, kQueues> queues;
  std::map<TimerKey, Timer> timers;
  std::map<std::string, Placement> ids;
};

// One store, from its creation through many crashes.
class TimerTrial {
 public:
  explicit TimerTrial(uint64_t seed) : dice_(seed), disk_(dice_.next()) {}

  void run() {
    open();
    must(store_->create_topic(journal_.topic, {.queues = 1}));
    for (int crashes = 0; crashes < kCrashesPerSeed; ++crashes) {
      if (!dice_.one_in(6)) work();
      stop();
      if (dice_.one_in(3)) move_clock();
      if (dice_.one_in(8)) delete_derived_files();
      if (dice_.one_in(3)) open_into_a_fault();
      open();
      audit();
      check_none_due();
      for (const Sent& lost : sent_) check(!lost.receipt, "a committed batch was lost");
      sent_.clear();
    }
    clock_.advance(kMaxDelay);
    must(store_->release_due());
    audit();
    for (const TopicModel& model : models_) check(model.timers.empty(), "a timer never ended");
  }

 private:
  Options options() {
    return {.memory_budget = size_t{64} << 10,
            .segment_bytes = dice_.pick<uint64_t>({16, 64, 256}) << 10,
            .direct_io = dice_.one_in(2),
            .disk = &disk_,
            .clock = &clock_,
            .threads = false};
  }

  void open() {
    failures_before_ = disk_.failures();
    store_ = must(Store::open(kTimerHome, options()));
    levels_ = must(store_->delay_levels());
  }

  void schedule_fault(uint64_t within) {
    disk_.schedule(dice_.pick({Fault::io_error, Fault::kill, Fault::power_cut}),
                   1 + dice_.below(within));
  }

  // The fault may also strike the releases that the first read waits for.
  void open_into_a_fault() {
    schedule_fault(150);
    if (auto opened = Store::open(kTimerHome, options())) {
      (void)opened->topics();
    } else {
      excuse(opened.error());
    }
    disk_.disarm();
    disk_.restart();
  }

  void stop() {
    if (!disk_.down() && dice_.one_in(5)) excuse(store_->close());
    if (!disk_.down()) dice_.one_in(2) ? disk_.kill() : disk_.cut_power();
    store_.reset();
    collect();
    disk_.disarm();
    disk_.restart();
    disk_.set_free_bytes(SimDisk::kUnlimited);
  }

  void delete_derived_files() {
    for (const std::string& name : must(disk_.list(kTimerHome))) {
      if (name != "log") must(disk_.remove(std::string(kTimerHome) + "/" + name));
    }
  }

  // An error needs a fault to blame, and no fault here damages what was flushed.
  void excuse(const Error& error) const {
    const bool expected = error.code == Errc::io || error.code == Errc::no_space ||
                          error.code == Errc::outcome_unknown || error.code == Errc::needs_reopen;
    if (!expected || disk_.failures() == failures_before_) throw Exception(error);
  }
  void excuse(const Result<void>& result) const {
    if (!result) excuse(result.error());
  }

  void move_clock() {
    const milliseconds by(dice_.below(dice_.pick<uint64_t>({10, 300, 300, 4000})));
    if (dice_.one_in(3)) return clock_.set(clock_.now() + (dice_.one_in(2) ? by : -by));
    clock_.advance(by);
  }

  void work() {
    if (!dice_.one_in(4)) schedule_fault(500);
    if (dice_.one_in(6)) disk_.set_free_bytes(dice_.below(60'000));
    const uint64_t blocking_percent = dice_.pick<uint64_t>({0, 10, 70});
    for (uint64_t left = dice_.below(90); left > 0 && !disk_.down(); --left) {
      try {
        dice_.one_in(2) ? other_call() : send(dice_.below(100) < blocking_percent);
      } catch (const Exception& failed) {
        excuse(failed.error());
      }
    }
  }

  void other_call() {
    const uint64_t kind = dice_.below(30);
    if (kind < 2) return must(store_->checkpoint());
    if (kind < 3) return disk_.set_free_bytes(SimDisk::kUnlimited);
    if (kind < 14) return move_clock();
    if (kind < 16) {
      must(store_->commit(Batch()));
      must(store_->release_due());
      audit();
      return check_none_due();
    }
    for (uint64_t left = 1 + dice_.below(8); left > 0; --left) store_->step();
  }

  Step append(Batch& batch, const char* topic, const std::vector<milliseconds>& levels) {
    Step step{.serial = ++serials_, .queue = static_cast<uint32_t>(dice_.below(kQueues))};
    if (!dice_.one_in(3)) step.id = dice_.one_in(2) ? any_id() : "id" + to_string(step.serial);
    const std::string body = to_string(step.serial) + std::string(dice_.below(60), '.');
    Message message{.body = body, .id = step.id};
    const milliseconds span(1 + dice_.below(dice_.pick<uint64_t>({5, 500, 5000, 100'000})));
    const Timestamp now = clock_.now();
    if (const uint64_t kind = dice_.below(8); kind < 3) {
      step.due = now + (message.delay = span);
    } else if (kind < 5) {
      message.delay_level = static_cast<uint32_t>(1 + dice_.below(levels.size()));
      step.due = now + levels[message.delay_level - 1];
    } else if (kind < 7) {
      message.due = now + span - milliseconds(100);
      step.due = std::max(*message.due, now);
    }
    batch.append({topic, step.queue}, message);
    return step;
  }

  std::string any_id() {
    const uint64_t back = dice_.below(dice_.pick<uint64_t>({5, 30, 500}));
    return "id" + to_string(serials_ - std::min(serials_, back));
  }

  void compose(Batch& batch, Sent& sent, const std::vector<milliseconds>& levels) {
    const char* const topic = kTopics[sent.topic];
    batch.create_topic(topic, kQueues);
    sent.deletes = dice_.one_in(100);
    if (sent.deletes) return batch.delete_topic(topic);
    const std::vector<MessageView>& listed = listed_[sent.topic];
    std::set<std::string> added;
    for (uint64_t left = dice_.pick<uint64_t>({1, 2, 5, 20}); left > 0; --left) {
      if (const uint64_t kind = dice_.below(10); kind < 7) {
        added.insert(sent.steps.emplace_back(append(batch, topic, levels)).id);
      } else if (kind == 7 && !listed.empty()) {
        const MessageView& timer = listed[dice_.below(1 + dice_.below(listed.size()))];
        batch.cancel(topic, timer);
        sent.steps.push_back({.kind = Step::cancel_listed, .serial = serial_of(timer)});
      } else if (const std::string id = any_id(); !added.contains(id)) {
        batch.cancel(topic, id);
        sent.steps.push_back({.kind = Step::cancel_id, .id = id});
      }
    }
  }

  void send(bool blocking) {
    Sent sent{.number = ++batches_, .topic = dice_.below(kTopics.size())};
    Batch batch;
    batch.append(journal_, {to_string(sent.number)});
    std::vector<milliseconds> levels = levels_;
    if (dice_.one_in(20)) {
      levels.resize(1 + dice_.below(4));
      for (milliseconds& level : levels) level = milliseconds(dice_.below(3000));
      batch.set_delay_levels(levels);
    }
    compose(batch, sent, levels);
    sent.ticket = must(store_->commit_async(batch));
    levels_ = levels;
    collect();
    sent.settled = committed_;
    sent_.push_back(std::move(sent));
    if (blocking) must(sent_.back().ticket->wait());
  }

  void collect() {
    for (Sent& sent : sent_) {
      if (!sent.ticket || !sent.ticket->ready()) continue;
      const auto receipt = std::exchange(sent.ticket, std::nullopt)->wait();
      if (!receipt) excuse(receipt.error());
      if (!receipt) continue;
      sent.receipt = *receipt;
      committed_ = sent.number;
    }
  }

  // All that the store shows. It is read first, so that a failed read leaves the model as it was.
  struct Shown {
    std::vector<Page> pages;
    std::vector<MessageView> journal;
    std::map<uint64_t, std::pair<size_t, MessageView>> messages;  // By position, with the topic.
    std::array<std::vector<MessageView>, kTopics.size()> timers;
    std::array<uint64_t, kTopics.size()> counts{};
  };

  std::vector<MessageView> read(const Queue& queue, uint64_t offset, std::vector<Page>& pages) {
    std::vector<MessageView> all;
    while (!pages.emplace_back(must(store_->read(queue, offset + all.size()))).empty()) {
      all.insert(all.end(), pages.back().begin(), pages.back().end());
    }
    return all;
  }

  Shown look() {
    Shown shown;
    shown.journal = read(journal_, journal_end_, shown.pages);
    for (size_t t = 0; t < kTopics.size(); ++t) {
      const auto topic = store_->topic(kTopics[t]);
      if (!topic) continue;
      shown.counts[t] = topic->timers;
      for (uint32_t queue = 0; queue < kQueues; ++queue) {
        for (const MessageView& message : read(topic->queue(queue), 0, shown.pages)) {
          shown.messages.emplace(message.position(), std::pair(t, message));
        }
      }
      std::vector<MessageView>& timers = shown.timers[t];
      TimerQuery query{.max = dice_.pick<size_t>({40, 1024})};
      while (!shown.pages.emplace_back(must(store_->timers(kTopics[t], query))).empty()) {
        timers.insert(timers.end(), shown.pages.back().begin(), shown.pages.back().end());
        query.after_due = timers.back().due().value();
        query.after_position = timers.back().position();
      }
    }
    return shown;
  }

  void replay(const Shown& shown) {
    // What a topic released before its deletion cannot be read, so its history starts again there.
    std::array<uint64_t, kTopics.size()> deleted_by{};
    for (size_t i = 0; i < shown.journal.size(); ++i) {
      check(i < sent_.size() && serial_of(shown.journal[i]) == sent_[i].number,
            "the journal is not a prefix of the accepted batches");
      if (!sent_[i].deletes) continue;
      deleted_by[sent_[i].topic] = sent_[i].number;
      models_[sent_[i].topic] = {};
    }
    auto next = shown.journal.begin();
    const auto replay_batches_before = [&](uint64_t position) {
      for (; next != shown.journal.end() && next->position() < position; ++next) {
        const Sent& sent = sent_.front();
        if (sent.number > deleted_by[sent.topic]) models_[sent.topic].replay(sent);
        settled_ = std::max(settled_, sent.settled);
        sent_.pop_front();
      }
    };
    for (const auto& [position, found] : shown.messages) {
      replay_batches_before(position);
      const auto& [topic, message] = found;
      const std::vector<uint64_t>& queue = models_[topic].queues[message.queue()];
      if (message.offset() == queue.size()) models_[topic].release(message, settled_);
      check(queue.at(message.offset()) == serial_of(message), "a queue holds the wrong message");
    }
    replay_batches_before(UINT64_MAX);
    if (!shown.journal.empty()) settled_ = serial_of(shown.journal.back());
    journal_end_ += shown.journal.size();
  }

  void audit() {
    Shown shown = look();
    collect();
    replay(shown);
    size_t messages = 0;
    for (size_t t = 0; t < kTopics.size(); ++t) {
      const auto same = [](const auto& timer, const MessageView& view) {
        return timer.first == TimerKey(view.due().value(), serial_of(view));
      };
      check(std::ranges::equal(models_[t].timers, shown.timers[t], same), "the listing is wrong");
      check(shown.counts[t] == models_[t].timers.size(), "a topic miscounts its timers");
      for (const auto& queue : models_[t].queues) messages += queue.size();
    }
    check(messages == shown.messages.size(), "a message is missing from its queue");
    listed_ = std::move(shown.timers);
    pages_ = std::move(shown.pages);
  }

  void check_none_due() const {
    for (const TopicModel& model : models_) {
      check(model.timers.empty() || model.timers.begin()->first.first > clock_.now(),
            "a timer that is due was not released");
    }
  }

  const Queue journal_{"journal", 0};
  Dice dice_;
  SimDisk disk_;
  testing::ManualClock clock_;
  std::optional<Store> store_;
  uint64_t failures_before_ = 0;

  std::vector<milliseconds> levels_;
  uint64_t serials_ = 0;
  uint64_t batches_ = 0;
  uint64_t committed_ = 0;  // The last batch with a receipt.
  std::deque<Sent> sent_;   // Those that the models have yet to replay.

  std::array<TopicModel, kTopics.size()> models_;
  uint64_t journal_end_ = 0;
  uint64_t settled_ = 0;
  std::array<std::vector<MessageView>, kTopics.size()> listed_;  // At the last audit.
  std::vector<Page> pages_;                                      // Keeps those valid.
};

TEST(TimerCrash, RandomTimersAndIdsEndedByRandomFaultsEachEndExactlyOnce) {
  run_seeds<TimerTrial>(40);
}

}  // namespace
}  // namespace spool::test
