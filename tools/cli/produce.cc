#include <fmt/compile.h>
#include <fmt/format.h>
#include <unistd.h>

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
  Sender(Store& store, const Topic& topic, bool print_acks)
      : store_(store),
        queue_{topic.name, 0},
        queues_(static_cast<uint32_t>(topic.queues.size())),
        batch_bytes_(std::min(kBatchBytes, store.limits().max_batch_bytes)),
        print_acks_(print_acks) {
    // Carries on where the last run stopped, or runs of one message would all fill queue 0.
    uint64_t messages = 0;
    for (const OffsetRange& offsets : topic.queues) messages += offsets.end;
    next_queue_ = static_cast<uint32_t>(messages % queues_);
  }
  Sender(const Sender&) = delete;
  Sender& operator=(const Sender&) = delete;
  ~Sender() { await_unsettled(0); }

  // Returns whether it began a new batch. `source_bytes` is the size of the message's line.
  bool add(const Outgoing& outgoing, size_t source_bytes) {
    const Message& message = outgoing.message;
    constexpr size_t kHeaderBytes = 64;
    const bool full =
        batch_.bytes() + source_bytes + message.tag.size() + message.key.size() + kHeaderBytes >
        batch_bytes_;
    if (full) send();
    if (outgoing.queue) {
      queue_.index = *outgoing.queue;
    } else if (!message.key.empty()) {
      queue_.index = queue_for_key(message.key, queues_);
    } else {
      queue_.index = next_queue_;
      if (++next_queue_ == queues_) next_queue_ = 0;
    }
    batch_.append(queue_, message);
    if (print_acks_) batch_queues_.push_back(queue_.index);
    return full;
  }

  // A failure interrupts the command, and `finish` returns it.
  void send() {
    if (batch_.messages() == 0) return;
    await_unsettled(kMaxUnsettledBatches - 1);
    auto ticket = refused_ ? tl::make_unexpected(*refused_) : store_.commit_async(batch_);
    batch_.clear();
    if (!ticket) {
      refused_ = ticket.error();
      interruption().request_stop();
      return;
    }
    std::unique_lock lock(mutex_);
    ++unsettled_;
    lock.unlock();
    std::move(*ticket).then([this, queues = std::exchange(batch_queues_, {})](
                                const Result<Receipt>& receipt) { settle(receipt, queues); });
  }

  std::optional<Error> finish() {
    send();
    await_unsettled(0);
    return failure_ ? failure_ : refused_;
  }

  uint64_t stored() const { return stored_; }

 private:
  void await_unsettled(size_t at_most) {
    std::unique_lock lock(mutex_);
    settled_.wait(lock, [&] { return unsettled_ <= at_most; });
  }

  // On the store's callback thread, in the order sent.
  void settle(const Result<Receipt>& receipt, const std::vector<uint32_t>& queues) {
    if (receipt) stored_ += receipt->messages.size();
    if (!receipt && (!failure_ || failure_->code != Errc::outcome_unknown))
      failure_ = receipt.error();
    if (!failure_ && print_acks_) failure_ = print_acks(*receipt, queues);
    if (failure_) interruption().request_stop();
    const std::lock_guard lock(mutex_);
    --unsettled_;
    settled_.notify_all();
  }

  static std::optional<Error> print_acks(const Receipt& receipt,
                                         const std::vector<uint32_t>& queues) {
    fmt::memory_buffer lines;
    for (size_t i = 0; i < queues.size(); ++i) {
      fmt::format_to(fmt::appender(lines), FMT_COMPILE("{} {}\n"), queues[i],
                     receipt.messages[i].offset);
    }
    try {
      print({lines.data(), lines.size()});
      return std::nullopt;
    } catch (const ClosedPipe&) {
      return Error{Errc::io, "nobody is reading the acknowledgements"};
    } catch (const Exception& failure) {
      return failure.error();
    }
  }

  Store& store_;
  Queue queue_;
  const uint32_t queues_;
  const size_t batch_bytes_;
  const bool print_acks_;
  uint32_t next_queue_ = 0;
  Batch batch_;
  std::vector<uint32_t> batch_queues_;
  std::optional<Error> refused_;  // Nothing may follow a batch that was not stored.

  std::atomic<uint64_t> stored_{0};
  std::optional<Error> failure_;  // The callbacks' alone, until all have run.
  std::mutex mutex_;
  std::condition_variable settled_;
  size_t unsettled_ = 0;
};

void check_queue(const std::string& topic, size_t queues, std::optional<uint32_t> queue) {
  if (!queue || *queue < queues) return;
  raise(Errc::not_found, fmt::format("topic \"{}\" has no queue {}; its queues are 0 to {}", topic,
                                     *queue, queues - 1));
}

void send_lines(const Store& store, const Topic& topic, const Outgoing& defaults, Format format,
                Input& input, Sender& sender, Progress& progress) {
  const size_t max_body_bytes = store.limits().max_body_bytes;
  const size_t max_line_bytes =
      format == Format::jsonl ? JsonlParser::max_line_bytes(max_body_bytes) : max_body_bytes;
  const LineOptions options{.before_waiting = [&sender] { sender.send(); }};
  JsonlParser parser;
  Outgoing next = defaults;
  while (const auto line = input.next_line(max_line_bytes, options)) {
    if (format == Format::jsonl) {
      next = defaults;
      if (!parser.parse(*line, next)) continue;
      must(store.check(next.message));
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
  Input input(arguments.file);
  Store store = open_store(globals, Create::yes);
  Outgoing defaults{{.tag = arguments.tag, .key = arguments.key}, arguments.queue};
  must(store.check(defaults.message));
  const auto existing = store.topic(arguments.topic);
  check_queue(arguments.topic, existing ? existing->queues.size() : kDefaultQueues,
              arguments.queue);
  const Topic topic = must(store.create_topic(arguments.topic));

  Sender sender(store, topic, arguments.print_acks);
  std::optional<Error> problem;
  bool cut_short = false;
  try {
    if (arguments.format == Format::raw) {
      const auto body = input.all(store.limits().max_body_bytes);
      defaults.message.body = body.value_or("");
      if (body) sender.add(defaults, body->size());
      cut_short = !body;
    } else {
      Progress progress(!input.is_terminal() &&
                        !(arguments.print_acks && isatty(STDOUT_FILENO) != 0));
      send_lines(store, topic, defaults, arguments.format, input, sender, progress);
      // A stream has no end that it could have fallen short of.
      cut_short = input.fraction() && interruption().stop_requested();
    }
  } catch (const Exception& bad_input) {
    problem = bad_input.error();
    if (arguments.format != Format::raw) {
      problem->message = fmt::format("line {}: {}", input.line_number(), problem->message);
    }
  }
  if (auto failure = sender.finish()) problem = std::move(failure);
  if (!problem && cut_short) problem = Error{Errc::cancelled, "interrupted"};

  const std::string stored = count_of(sender.stored(), "message");
  if (problem) {
    raise(problem->code,
          fmt::format("{}; {}{} stored", problem->message,
                      problem->code == Errc::outcome_unknown ? "at least " : "", stored));
  }
  must(store.close());
  remark(fmt::format("{} stored in topic \"{}\"", stored, topic.name));
}

}  // namespace spool::cli
