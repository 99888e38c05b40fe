#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <functional>

#include "cli/command.h"
#include "cli/interrupt.h"
#include "cli/listing.h"
#include "cli/workloads.h"
#include "spool/disk.h"
#include "spool/testing.h"

namespace spool::cli {
namespace {

using workloads::Measurement;

constexpr size_t kRounds = 3;
constexpr double kMiB = 1 << 20;

struct Row {
  std::string name;
  size_t limit_row;  // The disk's row that it is held against.
  std::function<Measurement()> run;
  std::vector<Measurement> rounds{};

  const Measurement& median() const { return rounds[rounds.size() / 2]; }
};
constexpr size_t kBandwidthRow = 0;
constexpr size_t kFlushRow = 1;

// The store's directory may not exist yet, and is not this command's to create.
std::string existing_ancestor(const std::string& directory) {
  std::filesystem::path path = std::filesystem::absolute(directory);
  while (!std::filesystem::exists(path)) path = path.parent_path();
  return path.lexically_normal();
}

// Checks the sizes against the store's limits, and returns how it writes.
Stats probe(const workloads::Site& site, const BenchArguments& arguments) {
  const testing::TempDir directory(site.parent);
  const Store store = must(Store::open(directory.path(), site.options));
  for (const uint64_t size : arguments.body_sizes) {
    if (size != 0 && size <= store.limits().max_body_bytes) continue;
    raise(Errc::invalid_argument,
          fmt::format("--sizes takes from 1 to {} bytes (see --max-body), not {}",
                      store.limits().max_body_bytes, size));
  }
  Stats stats = must(store.stats());
  const uint64_t needed = arguments.bytes + (arguments.bytes / 4) + (2 * stats.segment_bytes);
  if (const uint64_t free = std::filesystem::space(site.parent).available; free < needed) {
    raise(Errc::no_space, fmt::format("the run needs {} in {}, which has {}; try a smaller --bytes",
                                      size_text(needed), site.parent, size_text(free)));
  }
  return stats;
}

std::vector<Row> plan(const workloads::Site& site, const BenchArguments& arguments,
                      uint64_t segment_bytes) {
  // About a second's worth, but no more than the other rows write.
  constexpr uint64_t kTrial = 32;
  const Measurement trial = workloads::disk_flushes(site, kTrial);
  const uint64_t flushes = std::clamp<uint64_t>(
      std::min(static_cast<uint64_t>(trial.per_second(kTrial)), arguments.bytes / kBlockBytes),
      kTrial, 20'000);

  std::vector<Row> rows{
      {"disk: large writes", kBandwidthRow,
       [=] { return workloads::disk_bandwidth(site, arguments.bytes); }},
      {"disk: write and flush", kFlushRow, [=] { return workloads::disk_flushes(site, flushes); }}};
  for (const uint64_t size : arguments.body_sizes) {
    constexpr uint64_t kOverheadBytes = 48;
    const size_t batch = size < 1024 ? std::clamp<size_t>(segment_bytes / 4096, 1, 128) : 1;
    const workloads::Load load{
        size, std::max<uint64_t>(arguments.bytes / (size + kOverheadBytes), 1), batch};
    rows.push_back({fmt::format("{} {}", size_text(size), batch > 1 ? "batched" : "pipelined"),
                    kBandwidthRow, [=] { return workloads::pipelined(site, load); }});
  }
  const workloads::Load lone{128, flushes};
  rows.push_back(
      {"128 B one at a time", kFlushRow, [=] { return workloads::blocking(site, lone, 1); }});
  return rows;
}

void report(const std::vector<Row>& rows, const std::string& directory, const Stats& store,
            bool json) {
  std::vector<Json> results;
  std::vector<std::vector<std::string>> table{
      {"", "PER SECOND", "MiB/s", "OF DISK", "p50 us", "p99 us", "p99.9 us", "CPU"}};
  for (const Row& row : rows) {
    const Measurement& got = row.median();
    const Measurement& limit = rows[row.limit_row].median();
    const auto count =
        row.limit_row == kFlushRow ? &Measurement::operations : &Measurement::disk_bytes;
    const double percent = 100 * got.per_second(got.*count) / limit.per_second(limit.*count);
    const double rate = got.per_second(got.operations);
    const double bandwidth = got.per_second(got.disk_bytes) / kMiB;
    const double cpu = 100 * got.cpu_seconds / got.seconds;
    Json::Fields fields{{"name", row.name},
                        {"per_second", rate},
                        {"disk_mib_per_second", bandwidth},
                        {"body_mib_per_second", got.per_second(got.body_bytes) / kMiB},
                        {"percent_of_disk", percent},
                        {"cpu_percent", cpu}};
    table.push_back({row.name, fmt::format("{:.0f}", rate), fmt::format("{:.0f}", bandwidth),
                     &got == &limit ? "" : fmt::format("{:.0f}%", percent)});
    for (const auto& [name, rank] :
         {std::pair("p50_us", 50.0), {"p99_us", 99.0}, {"p999_us", 99.9}}) {
      const bool timed = !got.latencies_us.empty();
      if (timed) fields.emplace_back(name, got.percentile_us(rank));
      table.back().push_back(timed ? fmt::format("{:.0f}", got.percentile_us(rank)) : "");
    }
    table.back().push_back(fmt::format("{:.0f}%", cpu));
    results.push_back(Json::object(fields));
  }
  if (json) {
    print_json(Json::object({{"directory", directory},
                             {"io", store.io},
                             {"direct_io", store.direct_io},
                             {"results", Json::array(results)}}));
    return;
  }
  print(fmt::format("{}: {}, {}; medians of {} rounds\n\n", printable(directory), store.io,
                    store.direct_io ? "direct" : "buffered", kRounds));
  print_table(table);
  print(
      "\nMiB/s counts the log and the index. CPU is in percent of one core. Pipelined\n"
      "latency is at full rate, so it is mostly time spent queued for the disk.\n");
}

}  // namespace

void bench(const Globals& globals, const BenchArguments& arguments) {
  if (arguments.bytes < uint64_t{1} << 20)
    raise(Errc::invalid_argument, "--bytes must be at least 1MiB; less measures nothing");
  const workloads::Site site{existing_ancestor(globals.directory), globals.options,
                             interruption().get_token()};
  const Stats store = probe(site, arguments);
  std::vector<Row> rows = plan(site, arguments, store.segment_bytes);
  {
    // A disk's speed drifts, so the rows take turns.
    Progress progress(true);
    for (size_t turn = 0; turn < kRounds * rows.size(); ++turn) {
      Row& row = rows[turn % rows.size()];
      progress.show(row.name,
                    static_cast<double>(turn) / static_cast<double>(kRounds * rows.size()));
      row.rounds.push_back(row.run());
    }
  }
  for (Row& row : rows) std::ranges::sort(row.rounds, {}, &Measurement::seconds);
  report(rows, site.parent, store, arguments.json);
}

}  // namespace spool::cli
