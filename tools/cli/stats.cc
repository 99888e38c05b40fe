#include <fmt/format.h>

#include "cli/command.h"
#include "cli/listing.h"

namespace spool::cli {

void stats(const Globals& globals, const StatsArguments& arguments) {
  const Broker broker = open_broker(globals, Create::no);
  const Store& store = broker.store();
  const Stats now = must(store.stats());
  const RecoveryReport recovery = store.recovery();
  const double open_ms = std::chrono::duration<double, std::milli>(recovery.duration).count();
  if (arguments.json) {
    print_json(
        Json::object({{"topics", now.topics},
                      {"queues", now.queues},
                      {"messages", now.messages},
                      {"timers", now.timers},
                      {"cursors", now.cursors},
                      {"table_bytes", now.table_bytes},
                      {"log_bytes", now.log_bytes},
                      {"segments", now.segments},
                      {"segment_bytes", now.segment_bytes},
                      {"io", now.io},
                      {"io_fallback", now.io_fallback},
                      {"direct_io", now.direct_io},
                      {"recovery", Json::object({{"milliseconds", open_ms},
                                                 {"replayed_bytes", recovery.replayed_bytes},
                                                 {"replayed_messages", recovery.replayed_messages},
                                                 {"discarded_bytes", recovery.discarded_bytes},
                                                 {"rebuild_reason", recovery.rebuild_reason}})}}));
    return;
  }

  std::vector<std::vector<std::string>> rows{
      {"topics", fmt::format("{} with {}", now.topics, count_of(now.queues, "queue"))},
      {"messages", std::to_string(now.messages)},
      {"timers", std::to_string(now.timers)},
      {"cursors", std::to_string(now.cursors)},
      {"table", size_text(now.table_bytes)},
      {"log", fmt::format("{} in {}; new ones take {}", size_text(now.log_bytes),
                          count_of(now.segments, "segment"), size_text(now.segment_bytes))},
      {"writes", fmt::format("{}, {}", now.io, now.direct_io ? "direct" : "buffered")},
      {"opened", fmt::format("in {:.1f} ms, replaying {}", open_ms,
                             count_of(recovery.replayed_messages, "message"))}};
  if (!now.io_fallback.empty()) rows.push_back({"fallback", now.io_fallback});
  if (!recovery.rebuild_reason.empty()) rows.push_back({"rebuilt", recovery.rebuild_reason});
  if (recovery.discarded_bytes != 0) {
    rows.push_back({"cut", size_text(recovery.discarded_bytes) + " of an unfinished write"});
  }
  print_table(rows, Align::left);
}

}  // namespace spool::cli
