#include <fmt/format.h>

#include <atomic>
#include <future>

#include "cli/command.h"
#include "cli/feed.h"
#include "cli/interrupt.h"
#include "cli/listing.h"
#include "cli/shell.h"

namespace spool::cli {
namespace {

using namespace std::chrono_literals;

constexpr size_t kPrintBatch = 4096;

struct Tally {
  std::atomic<uint64_t> acknowledged{0};
  std::atomic<uint64_t> failed{0};
};

// A lease can still run out, say while the process is stopped. The message then comes again.
void must_unless_stale(Result<void> settled) {
  if (!settled && settled.error().code == Errc::conflict) return complain(settled.error().message);
  must(std::move(settled));
}

// What it leaves unsettled is released when the consumer leaves.
void print_messages(Feed& feed, Consumer& consumer, Format format, Tally& tally) {
  MessageFormatter formatter(format);
  std::string text;
  feed.work(kPrintBatch, [&](std::span<Delivery> deliveries) {
    size_t written = 0;
    const auto write_up_to = [&](size_t end, size_t bytes) {
      if (interruption().stop_requested() || !print_unless_stuck({text.data(), bytes}))
        return false;
      text.erase(0, bytes);
      must_unless_stale(consumer.ack_async(deliveries.subspan(written, end - written)));
      tally.acknowledged += end - written;
      written = end;
      return true;
    };
    // Each write holds whole messages, so that it is known which of them are out.
    for (size_t i = 0; i < deliveries.size(); ++i) {
      const size_t before = text.size();
      formatter.append(text, deliveries[i]);
      if (text.size() > output_piece_bytes() && i > written && !write_up_to(i, before)) return;
    }
    write_up_to(deliveries.size(), text.size());
  });
}

Variables variables_of(const Delivery& delivery) {
  Json::Fields properties;
  for (const auto& [name, value] : delivery.properties()) properties.emplace_back(name, value);
  const std::vector<std::string_view> lookup_keys = delivery.lookup_keys();
  return {{"SPOOL_TOPIC", std::string(delivery.topic())},
          {"SPOOL_QUEUE", std::to_string(delivery.queue())},
          {"SPOOL_OFFSET", std::to_string(delivery.offset())},
          {"SPOOL_TIMESTAMP", time_text(delivery.timestamp())},
          {"SPOOL_ATTEMPT", std::to_string(delivery.attempt())},
          {"SPOOL_TAG", std::string(delivery.tag())},
          {"SPOOL_KEY", std::string(delivery.key())},
          {"SPOOL_ID", std::string(delivery.id())},
          {"SPOOL_PROPERTIES", Json::object(properties).text()},
          {"SPOOL_LOOKUP_KEYS", Json::array({lookup_keys.begin(), lookup_keys.end()}).text()}};
}

std::optional<ShellFailure> run_for(std::span<Delivery> deliveries, const std::string& group,
                                    const ConsumeArguments& arguments) {
  Variables variables = arguments.batch ? Variables() : variables_of(deliveries[0]);
  variables["SPOOL_GROUP"] = group;
  variables["SPOOL_COUNT"] = std::to_string(deliveries.size());
  if (!arguments.batch) return run_shell(*arguments.exec, deliveries[0].body(), variables);
  std::string lines;
  JsonlWriter writer;
  for (const Delivery& delivery : deliveries) {
    writer.append(lines, delivery);
    lines += '\n';
  }
  return run_shell(*arguments.exec, lines, variables);
}

// Whether the command failed only because everything is being shut down.
bool is_blameless(const ShellFailure& failure) {
  if (output_is_closed()) interruption().request_stop();
  // Ctrl-C reaches the command too, which may die of it before this process has noticed.
  if (failure.signalled)
    system_clock().sleep_until(system_clock().deadline_after(100ms), interruption().get_token());
  return interruption().stop_requested();
}

void run_commands(Feed& feed, Consumer& consumer, const std::string& group,
                  const ConsumeArguments& arguments, Tally& tally) {
  const auto handle = [&](std::span<Delivery> deliveries) {
    const auto failure = run_for(deliveries, group, arguments);
    if (!failure) {
      must_unless_stale(consumer.ack(deliveries));
      tally.acknowledged += deliveries.size();
    } else if (!is_blameless(*failure)) {
      // Waiting for the last verdict covers the others.
      for (Delivery& delivery : deliveries.first(deliveries.size() - 1))
        must_unless_stale(delivery.settle_async({Verdict::Kind::retry, failure->error}));
      must_unless_stale(deliveries.back().retry(failure->error));
      tally.failed += deliveries.size();
    }
  };
  std::vector<std::future<void>> workers(arguments.workers);
  for (auto& worker : workers) {
    worker =
        std::async(std::launch::async, [&] { feed.work(arguments.batch.value_or(1), handle); });
  }
  for (auto& worker : workers) worker.get();
}

Consumer join(Broker& broker, const std::string& name, const GroupArguments& arguments) {
  const bool existed = broker.group(name).has_value();
  GroupOptions options = arguments.options;
  options.start = arguments.start.value_or(Earliest{});
  auto consumer = broker.join(options);
  if (!consumer && consumer.error().code == Errc::conflict)
    raise(Errc::invalid_argument, consumer.error().message + " (\"spool group set\")");
  if (consumer && !existed) complain(fmt::format("created group \"{}\"", name));
  if (consumer && existed && arguments.start)
    complain("--from is only for a new group; \"spool group reset\" moves this one");
  return must(std::move(consumer));
}

}  // namespace

void consume(const Globals& globals, const ConsumeArguments& arguments) {
  const GroupOptions& options = arguments.group.options;
  const std::string name =
      options.broadcast.empty() ? options.group : options.group + '@' + options.broadcast;
  // An unset variable would otherwise acknowledge the whole backlog unseen.
  if (arguments.exec && arguments.exec->find_first_not_of(" \t\n") == std::string::npos) {
    raise(Errc::invalid_argument, "the command of --exec is empty");
  }
  Broker broker = open_broker(globals, Create::no);
  for (const std::string& topic : options.topics) must(broker.store().topic(topic));
  Consumer consumer = join(broker, name, arguments.group);
  const GroupSettings settings = must(broker.group(name)).settings;
  if (settings.paused)
    complain(fmt::format(R"(group "{}" is paused; see "spool group resume")", name));

  Tally tally;
  try {
    Feed feed(consumer,
              {arguments.max, arguments.follow ? kForever : arguments.wait, settings.lease});
    if (arguments.exec) {
      run_commands(feed, consumer, name, arguments, tally);
    } else {
      print_messages(feed, consumer, arguments.format, tally);
    }
  } catch (const ClosedPipe&) {  // NOLINT(bugprone-empty-catch): closing may still fail.
  }
  const GroupInfo after = must(broker.group(name));
  must(broker.close());
  const std::string done = count_of(tally.acknowledged, "message") + " acknowledged";
  if (tally.failed == 0 && after.retrying == 0) return remark(done);
  complain(fmt::format("{}, {} failed; the group has {} to retry and {}", done,
                       count_of(tally.failed, "attempt"), after.retrying,
                       count_of(after.dead, "dead letter")));
}

}  // namespace spool::cli
