// Groups and timers, at 128 bytes a message.
#include "spool/broker.h"

#include <malloc.h>
#include <unistd.h>

#include <atomic>
#include <future>
#include <random>
#include <thread>

#include "site.h"
#include "spool/testing.h"

namespace spool::bench {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t kBacklog = 4'000'000;
constexpr uint64_t kTenMillion = 10'000'000;

// Sends `count` messages, each changed by `shape(number, message)`, and waits for them.
template <class Shape>
void send_many(Broker& broker, const std::string& topic, uint64_t count, const Shape& shape) {
  const std::string body(128, 'x');
  must(broker.create_topic(topic, {.queues = kQueues}));
  Outbox outbox = broker.outbox();
  for (uint64_t number = 0; number < count; ++number) {
    Message message{.body = body};
    shape(number, message);
    must(outbox.send(topic, message));
    if (outbox.messages() < 512) continue;
    must(broker.commit_async(outbox));
    outbox.clear();
  }
  must(broker.commit(outbox));
}

// A backlog that is in the page cache and not in the write buffer. With `keys`, each message has
// one of that many, drawn at random.
Broker with_backlog(const std::string& directory, uint64_t count, uint64_t keys) {
  {
    Broker filling = must(Broker::open(directory));
    std::mt19937_64 random(keys);
    std::string key;
    send_many(filling, "bench", count, [&](uint64_t, Message& message) {
      if (keys != 0) message.key = key = std::to_string(random() % keys);
    });
  }
  Broker broker = must(Broker::open(directory));
  read_queues(broker.store(), kQueues, "*");
  return broker;
}

// Until this many are acknowledged, and that is flushed.
void drain(Consumer& consumer, uint64_t count) {
  while (count > 0) {
    std::vector<Delivery> batch = must(consumer.receive({.max = 1024, .wait = kForever}));
    count -= batch.size();
    must(count == 0 ? consumer.ack(batch) : consumer.ack_async(batch));
  }
}

void drain_in_batches(benchmark::State& state) {
  const testing::TempDir directory(site().parent);
  Broker broker = with_backlog(directory.path(), kBacklog, static_cast<uint64_t>(state.range(0)));
  while (state.KeepRunning()) {
    const double raw = seconds_of([&] { read_queues(broker.store(), kQueues, "*"); });
    Consumer consumer = must(broker.join({.group = "g", .topics = {"bench"}}));
    const double seconds = seconds_of([&] { drain(consumer, kBacklog); });
    state.SetIterationTime(seconds);
    state.counters = {{"messages/s", kBacklog / seconds},
                      {"raw_read/s", kBacklog / raw},
                      {"%raw", 100 * raw / seconds}};
  }
}

void drain_through_handler(benchmark::State& state) {
  const testing::TempDir directory(site().parent);
  Broker broker = with_backlog(directory.path(), kBacklog, static_cast<uint64_t>(state.range(0)));
  while (state.KeepRunning()) {
    const double seconds = seconds_of([&] {
      std::atomic<uint64_t> handled = 0;
      std::promise<void> all;
      const Subscription subscription = must(broker.subscribe(
          {.group = "g", .topics = {"bench"}, .workers = static_cast<unsigned>(state.range(1))},
          [&](Delivery&) -> Result<void> {
            if (++handled == kBacklog) all.set_value();
            return {};
          }));
      all.get_future().wait();
    });  // The last member's leaving waits for the flush.
    if (must(broker.group("g")).lag != 0) state.SkipWithError("some were not acknowledged");
    state.SetIterationTime(seconds);
    state.counters["messages/s"] = kBacklog / seconds;
  }
}

// From before the send until the handler has the message, beside a send that nobody receives.
void send_to_receive(benchmark::State& state) {
  constexpr size_t kSends = 2000;
  const testing::TempDir directory(site().parent);
  Broker broker = must(Broker::open(directory.path()));
  for (const char* topic : {"heard", "unheard"})
    must(broker.create_topic(topic, {.queues = kQueues}));
  std::atomic<Instant> arrived;
  const Subscription subscription =
      must(broker.subscribe({.group = "g", .topics = {"heard"}}, [&](Delivery&) -> Result<void> {
        arrived = system_clock().monotonic();
        return {};
      }));
  const std::string body(128, 'x');
  while (state.KeepRunning()) {
    workloads::Measurement flush;
    workloads::Measurement delivery;
    for (size_t i = 0; i < kSends; ++i) {
      flush.latencies_us.push_back(
          1e6 * seconds_of([&] { must(broker.send("unheard", {.body = body})); }));
      std::this_thread::sleep_for(300us);
      const Instant sent = system_clock().monotonic();
      must(broker.send("heard", {.body = body}));
      do {
        std::this_thread::sleep_for(300us);  // Also lets the acknowledgement's flush pass.
      } while (arrived.load() < sent);
      delivery.latencies_us.push_back(
          std::chrono::duration<double, std::micro>(arrived.load() - sent).count());
    }
    for (auto* measured : {&flush, &delivery}) std::ranges::sort(measured->latencies_us);
    state.SetIterationTime(delivery.percentile_us(50) / 1e6);
    state.counters = {{"p50_us", delivery.percentile_us(50)},
                      {"p99_us", delivery.percentile_us(99)},
                      {"flush_p50_us", flush.percentile_us(50)},
                      {"over_flush_us", delivery.percentile_us(50) - flush.percentile_us(50)}};
  }
}

void stuck_message(benchmark::State& state) {
  const testing::TempDir directory(site().parent);
  Broker broker = with_backlog(directory.path(), kTenMillion + 1, 0);
  const auto run = [&](const char* group, bool stuck) {
    Consumer consumer = must(broker.join({.group = group, .topics = {"bench"}, .lease = 1h}));
    std::vector<Delivery> first = must(consumer.receive());
    if (!stuck) must(consumer.ack(first));
    malloc_trim(0);
    const uint64_t before = workloads::anonymous_bytes();
    const double seconds = seconds_of([&] { drain(consumer, kTenMillion); });
    const double grown =
        static_cast<double>(workloads::anonymous_bytes()) - static_cast<double>(before);
    return std::pair(seconds, grown / kMiB);
  };
  while (state.KeepRunning()) {
    const auto [free_seconds, free_grown] = run("free", false);
    const auto [stuck_seconds, stuck_grown] = run("stuck", true);
    state.SetIterationTime(stuck_seconds);
    state.counters = {{"%free_rate", 100 * free_seconds / stuck_seconds},
                      {"free_grown_MiB", free_grown},
                      {"stuck_grown_MiB", stuck_grown}};
  }
}

// How long after its due time each of 5,000 timers, due over two seconds, can be read.
workloads::Measurement lateness(Broker& broker) {
  constexpr uint64_t kTimers = 5000;
  const Timestamp first_due = system_clock().now() + 500ms;
  const auto due = [&](uint64_t number) {
    return first_due + std::chrono::milliseconds(number * 2000 / kTimers);
  };
  const Queue queue = must(broker.create_topic("soon", {.queues = 1})).queue(0);
  send_many(broker, "soon", kTimers,
            [&](uint64_t number, Message& message) { message.due = due(number); });
  workloads::Measurement late;
  while (late.latencies_us.size() < kTimers) {
    const Page page =
        must(broker.store().read(queue, late.latencies_us.size(), {.wait = kForever}));
    const auto now = std::chrono::system_clock::now();
    for (const MessageView& message : page) {
      late.latencies_us.push_back(
          std::chrono::duration<double, std::micro>(now - due(message.offset())).count());
    }
  }
  std::ranges::sort(late.latencies_us);
  return late;
}

enum class Timers { by_level, at_random, at_random_with_ids };

// Ten million pending timers, beside a store of as many plain messages.
void pending_timers(benchmark::State& state, Timers kind) {
  const auto open_ms = [](const std::string& directory) {
    std::optional<Broker> opened;
    return 1e3 * seconds_of([&] { opened = must(Broker::open(directory)); });
  };
  const auto fill = [](const std::string& directory, const auto& shape) {
    malloc_trim(0);  // Or this fill could live in what the last one freed.
    Broker broker = must(Broker::open(directory));
    const double seconds = seconds_of([&] { send_many(broker, "bench", kTenMillion, shape); });
    return std::pair(seconds, static_cast<double>(workloads::anonymous_bytes()) / kMiB);
  };
  while (state.KeepRunning()) {
    const testing::TempDir plain(site().parent);
    const testing::TempDir timed(site().parent);
    std::string id;
    const auto name = [&](uint64_t number, Message& message) {
      if (kind == Timers::at_random_with_ids) message.id = id = std::to_string(number);
    };
    const auto [plain_seconds, plain_mib] = fill(plain.path(), name);
    std::mt19937_64 random(1);
    const auto [seconds, timed_mib] = fill(timed.path(), [&](uint64_t number, Message& message) {
      if (kind == Timers::by_level) {
        message.delay_level = static_cast<uint32_t>(14 + (number % 5));
      } else {
        message.delay =
            1h + std::chrono::milliseconds(random() % std::chrono::milliseconds(8760h).count());
      }
      name(number, message);
    });
    state.SetIterationTime(seconds);
    state.counters = {{"timers/s", kTenMillion / seconds},
                      {"plain/s", kTenMillion / plain_seconds},
                      {"more_anon_MiB", timed_mib - plain_mib},
                      {"plain_open_ms", open_ms(plain.path())},
                      {"open_ms", open_ms(timed.path())}};
    sync();  // The file system is still discarding what the fills deleted.
    Broker broker = must(Broker::open(timed.path()));
    const workloads::Measurement late = lateness(broker);
    state.counters["late_p50_ms"] = late.percentile_us(50) / 1e3;
    state.counters["late_p99_ms"] = late.percentile_us(99) / 1e3;
  }
}

// These fill a large store each time.
void thrice(benchmark::internal::Benchmark* benchmark) { benchmark->Apply(repeat)->Repetitions(3); }

BENCHMARK(drain_in_batches)->ArgName("keys")->Arg(0)->Arg(100'000)->Apply(thrice);
BENCHMARK(drain_through_handler)
    ->ArgNames({"keys", "workers"})
    ->Args({0, 1})
    ->Args({100'000, 1})
    ->Args({10, 1})
    ->Args({100'000, 4})
    ->Apply(thrice);
BENCHMARK(send_to_receive)->Apply(thrice);
BENCHMARK(stuck_message)->Apply(thrice);
BENCHMARK_CAPTURE(pending_timers, by_level, Timers::by_level)->Apply(thrice);
BENCHMARK_CAPTURE(pending_timers, at_random, Timers::at_random)->Apply(thrice);
BENCHMARK_CAPTURE(pending_timers, with_ids, Timers::at_random_with_ids)->Apply(thrice);

}  // namespace
}  // namespace spool::bench
