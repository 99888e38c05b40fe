#include <fmt/compile.h>
#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <mutex>

#include "cli/command.h"
#include "cli/input.h"
#include "cli/interrupt.h"
#include "cli/jsonl.h"
#include "cli/output.h"

namespace spool::cli {
namespace {

constexpr size_t kBatchBytes = size_t{128} << 10;

// Bounds memory when whoever reads the acknowledgements is slower than the disk.
constexpr size_t kMaxUnsettledBatches = 256;

// Sends messages in pipelined batches, and counts and reports those that are committed.
class Sender {
 public:
  Sender(Broker& broker, std::string topic, bool print_acks)
      : broker_(broker),
        topic_(std::move(topic)),
        batch_bytes_(std::min(kBatchBytes, broker.store().limits().max_batch_bytes)),
        print_acks_(print_acks),
        batch_(broker.outbox()) {}
  Sender(const Sender&) = delete;
  Sender& operator=(const Sender&) = delete;
  ~Sender() { await_unsettled(0); }

  // Returns whether it began a new batch. `source_bytes` is the size of the message's line.
  // A bad message is refused here, alone, so it cannot fail the batch of those before it.
  bool add(const Outgoing& outgoing, size_t source_bytes) {
    const Message& message = outgoing.message;
    constexpr size_t kHeaderBytes = 64;
    const bool full =
        batch_.bytes() + source_bytes + message.tag.size() + message.key.size() + kHeaderBytes >
        batch_bytes_;
    if (full) send();
    must(batch_.send(topic_, message, outgoing.queue ? Route(ToQueue{*outgoing.queue}) : Route()));
    return full;
  }

  // A failure interrupts the command, and `finish` returns it.
  void send() {
    if (batch_.messages() == 0) return;
    await_unsettled(kMaxUnsettledBatches - 1);
    auto ticket = refused_ ? tl::make_unexpected(*refused_) : broker_.commit_async(batch_);
    batch_.clear();
    if (!ticket) {
      refused_ = ticket.error();
      interruption().request_stop();
      return;
    }
    std::unique_lock lock(mutex_);
    ++unsettled_;
    lock.unlock();
    std::move(*ticket).then([this](const Result<Receipt>& receipt) { settle(receipt); });
  }

  std::optional<Error> finish() {
    send();
    await_unsettled(0);
    return failure_ ? failure_ : refused_;
  }

  uint64_t stored() const { return stored_; }
  uint64_t duplicates() const { return duplicates_; }

 private:
  void await_unsettled(size_t at_most) {
    std::unique_lock lock(mutex_);
    settled_.wait(lock, [&] { return unsettled_ <= at_most; });
  }

  // On the store's callback thread, in the order sent.
  void settle(const Result<Receipt>& receipt) {
    if (receipt) {
      const auto duplicates =
          static_cast<uint64_t>(std::ranges::count(receipt->messages, true, &Placement::duplicate));
      duplicates_ += duplicates;
      stored_ += receipt->messages.size() - duplicates;
    }
    if (!receipt && (!failure_ || failure_->code != Errc::outcome_unknown))
      failure_ = receipt.error();
    if (!failure_ && print_acks_) failure_ = print_acks(*receipt);
    if (failure_) interruption().request_stop();
    const std::lock_guard lock(mutex_);
    --unsettled_;
    settled_.notify_all();
  }

  static std::optional<Error> print_acks(const Receipt& receipt) {
    fmt::memory_buffer lines;
    for (const Placement& placed : receipt.messages) {
      const std::string_view end = placed.duplicate ? " duplicate\n" : "\n";
      if (placed.due) {
        fmt::format_to(fmt::appender(lines), "{} {}{}", placed.queue, time_text(*placed.due), end);
      } else {
        fmt::format_to(fmt::appender(lines), FMT_COMPILE("{} {}{}"), placed.queue, placed.offset,
                       end);
      }
    }
    try {
      if (print_unless_stuck({lines.data(), lines.size()})) return std::nullopt;
      return Error{Errc::cancelled, "interrupted"};
    } catch (const ClosedPipe&) {
      return Error{Errc::io, "nobody is reading the acknowledgements"};
    } catch (const Exception& failure) {
      return failure.error();
    }
  }

  Broker& broker_;
  const std::string topic_;
  const size_t batch_bytes_;
  const bool print_acks_;
  Outbox batch_;
  std::optional<Error> refused_;  // Nothing may follow a batch that was not stored.

  std::atomic<uint64_t> stored_{0};
  std::atomic<uint64_t> duplicates_{0};
  std::optional<Error> failure_;  // The callbacks' alone, until all have run.
  std::mutex mutex_;
  std::condition_variable settled_;
  size_t unsettled_ = 0;
};

void check_queue(const std::string& topic, size_t queues, std::optional<uint32_t> queue) {
  if (!queue || *queue < queues) return;
  raise(
      Errc::not_found,
      fmt::format(
          R"(topic "{0}" has no queue {1}; its queues are 0 to {2} ("spool topic create )"
          R"(--queues {3}" makes a topic with more, and "spool topic set --queues {3}" grows one))",
          topic, *queue, queues - 1, uint64_t{*queue} + 1));
}

// Refuses bad options before the topic is created.
Outgoing checked_defaults(const Store& store, const ProduceArguments& arguments) {
  Outgoing defaults{{.tag = arguments.tag,
                     .key = arguments.key,
                     .id = arguments.id,
                     .delay = arguments.delay,
                     .delay_level = arguments.delay_level.value_or(0),
                     .due = arguments.due},
                    arguments.queue};
  must(store.check(defaults.message));
  if (!arguments.id.empty() && arguments.format != Format::raw) {
    raise(Errc::invalid_argument,
          "--id names one message, so it needs --format raw; JSON lines have \"id\"");
  }
  if (arguments.delay_level == 0U)
    raise(Errc::invalid_argument, "there is no delay level 0; they start at 1");
  const auto existing = store.topic(arguments.topic, Store::Due::as_they_are);
  check_queue(arguments.topic, existing ? existing->queues.size() : kDefaultQueues,
              arguments.queue);
  return defaults;
}

Broker open_unless_interrupted(const Globals& globals) try {
  return open_broker(globals, Create::yes);
} catch (const Exception&) {
  if (interruption().stop_requested()) raise(Errc::cancelled, "interrupted; 0 messages stored");
  throw;
}

void send_lines(const Store& store, const Topic& topic, const Outgoing& defaults, Format format,
                Input& input, Sender& sender, Progress& progress) {
  const size_t max_body_bytes = store.limits().max_body_bytes;
  const size_t max_line_bytes =
      format == Format::jsonl ? JsonlParser::max_line_bytes(max_body_bytes) : max_body_bytes;
  const LineOptions options{
      .body_limit = format == Format::jsonl ? std::optional(max_body_bytes) : std::nullopt,
      .before_waiting = [&sender] { sender.send(); }};
  JsonlParser parser;
  Outgoing next = defaults;
  while (const auto line = input.next_line(max_line_bytes, options)) {
    if (format == Format::jsonl) {
      next = defaults;
      if (!parser.parse(*line, next)) continue;
      check_queue(topic.name, topic.queues.size(), next.queue);
    } else {
      next.message.body = *line;
    }
    if (sender.add(next, line->size())) {
      progress.show(count_of(sender.stored(), "message"), input.fraction());
    }
  }
}

}  // namespace

void produce(const Globals& globals, const ProduceArguments& arguments) {
  if (arguments.files.size() > 1) {
    raise(Errc::invalid_argument,
          fmt::format("produce takes one file, not {}; run it for each, or join them with cat",
                      arguments.files.size()));
  }
  Input input(arguments.files.empty() ? "-" : arguments.files.front());
  Broker broker = open_unless_interrupted(globals);
  const Store& store = broker.store();
  Outgoing defaults = checked_defaults(store, arguments);
  const Topic topic = must(broker.create_topic(arguments.topic));

  Sender sender(broker, topic.name, arguments.print_acks);
  std::optional<Error> problem;
  try {
    if (arguments.format == Format::raw) {
      const auto body = input.all(store.limits().max_body_bytes);
      defaults.message.body = body.value_or("");
      if (body) sender.add(defaults, body->size());
    } else {
      Progress progress(!input.is_terminal() && !(arguments.print_acks && output_is_terminal()));
      send_lines(store, topic, defaults, arguments.format, input, sender, progress);
    }
  } catch (const Exception& bad_input) {
    problem = bad_input.error();
    if (arguments.format != Format::raw) {
      problem->message = fmt::format("line {}: {}", input.line_number(), problem->message);
    }
  }
  const bool interrupted = interruption().stop_requested();
  if (auto failure = sender.finish()) problem = std::move(failure);
  // At a terminal, Ctrl-C is one way to say that there is no more.
  if (!problem && interrupted && !input.is_terminal())
    problem = Error{Errc::cancelled, "interrupted"};

  std::string stored = count_of(sender.stored(), "message") + " stored";
  if (sender.duplicates() != 0)
    stored += fmt::format(" and {} left out", count_of(sender.duplicates(), "duplicate"));
  if (problem) {
    raise(problem->code,
          fmt::format("{}; {}{}", problem->message,
                      problem->code == Errc::outcome_unknown ? "at least " : "", stored));
  }
  must(broker.close());
  if (interrupted) return complain("interrupted; " + stored);
  const bool unseen = sender.duplicates() != 0 && !arguments.print_acks;
  (unseen ? complain : remark)(fmt::format("topic \"{}\": {}", topic.name, stored));
}

}  // namespace spool::cli
