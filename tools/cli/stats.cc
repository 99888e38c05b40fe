#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/command.h"
#include "cli/output.h"

namespace spool::cli {

void stats(const Globals& globals, const StatsArguments& arguments) {
  const Store store = open_store(globals, Create::no);
  const Stats now = must(store.stats());
  const RecoveryReport recovery = store.recovery();
  const double open_ms = std::chrono::duration<double, std::milli>(recovery.duration).count();
  if (arguments.json) {
    const nlohmann::ordered_json report{{"topics", now.topics},
                                        {"queues", now.queues},
                                        {"messages", now.messages},
                                        {"cursors", now.cursors},
                                        {"table_bytes", now.table_bytes},
                                        {"log_bytes", now.log_bytes},
                                        {"segments", now.segments},
                                        {"segment_bytes", now.segment_bytes},
                                        {"io", now.io},
                                        {"io_fallback", now.io_fallback},
                                        {"direct_io", now.direct_io},
                                        {"recovery",
                                         {{"milliseconds", open_ms},
                                          {"replayed_bytes", recovery.replayed_bytes},
                                          {"replayed_messages", recovery.replayed_messages},
                                          {"discarded_bytes", recovery.discarded_bytes},
                                          {"rebuild_reason", recovery.rebuild_reason}}}};
    print(report.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace) + '\n');
    return;
  }

  std::vector<std::vector<std::string>> rows{
      {"topics", fmt::format("{} with {}", now.topics, count_of(now.queues, "queue"))},
      {"messages", std::to_string(now.messages)},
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
