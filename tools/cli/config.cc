#include "cli/command.h"
#include "cli/listing.h"

namespace spool::cli {

void config_show(const Globals& globals, const ConfigArguments& arguments) {
  const Broker broker = open_broker(globals, Create::no);
  const std::vector<Duration> levels = must(broker.store().delay_levels());
  const uint64_t segment_bytes = must(broker.store().stats()).segment_bytes;
  if (arguments.json) {
    return print_json(Json::object(
        {{"delay_levels_ms", in_milliseconds(levels)}, {"segment_bytes", segment_bytes}}));
  }
  print_table(
      {{"delay levels", durations_text(levels)}, {"segment size", size_text(segment_bytes)}},
      Align::left);
}

void config_set(const Globals& globals, const ConfigArguments& arguments) {
  must(open_broker(globals, Create::yes).set_delay_levels(arguments.delay_levels));
}

}  // namespace spool::cli
