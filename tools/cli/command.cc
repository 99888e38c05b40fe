#include "cli/command.h"

#include <chrono>

#include "cli/interrupt.h"
#include "cli/output.h"

namespace spool::cli {

void raise(Errc code, std::string message) { throw Exception({code, std::move(message)}); }

int exit_status(Errc code) {
  switch (code) {
    case Errc::invalid_argument:
    case Errc::too_large:
    case Errc::not_found:
    case Errc::out_of_range:
    case Errc::not_a_store: return 2;
    case Errc::corrupt: return 3;
    default: return 1;
  }
}

Broker open_broker(const Globals& globals, Create create) {
  using namespace std::chrono_literals;
  Options options = globals.options;
  options.create = create == Create::yes;
  options.log = [](LogLevel level, std::string_view text) {
    // An error also fails the command, which prints it.
    if (level == LogLevel::warning) complain(text);
    if (level == LogLevel::info) remark(text);
  };
  // Another command may be about to finish, or a killed one may not be gone yet.
  Clock& clock = system_clock();
  const Instant give_up = clock.deadline_after(2s);
  while (true) {
    auto broker = Broker::open(globals.directory, options);
    if (broker || broker.error().code != Errc::locked || clock.monotonic() >= give_up ||
        interruption().stop_requested()) {
      return must(std::move(broker));
    }
    clock.sleep_until(clock.deadline_after(5ms), interruption().get_token());
  }
}

uint64_t offset_at(const Store& store, const Topic& topic, uint32_t queue, const Start& start) {
  if (const auto* const time = std::get_if<Timestamp>(&start))
    return must(store.seek(topic.queue(queue), *time));
  const OffsetRange& offsets = topic.queues[queue];
  return std::holds_alternative<Latest>(start) ? offsets.end : offsets.begin;
}

}  // namespace spool::cli
