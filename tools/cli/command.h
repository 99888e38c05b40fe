// The subcommands, and what they share. They report failure by throwing `spool::Exception`.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/times.h"
#include "spool/broker.h"

namespace spool::cli {

enum class Format { lines, jsonl, raw };

struct Globals {
  std::string directory = "spool-data";
  Options options;
};

[[noreturn]] void raise(Errc code, std::string message);
int exit_status(Errc code);

// Only commands that add something may create the store.
enum class Create { no, yes };
Broker open_broker(const Globals& globals, Create create);

uint64_t offset_at(const Store& store, const Topic& topic, uint32_t queue, const Start& start);

struct ProduceArguments {
  std::string topic;
  std::vector<std::string> files;
  Format format = Format::lines;
  std::string tag;
  std::string key;
  std::string id;
  std::optional<uint32_t> queue;
  Duration delay{0};
  std::optional<uint32_t> delay_level;
  std::optional<Timestamp> due;
  bool print_acks = false;
};
void produce(const Globals& globals, const ProduceArguments& arguments);

struct ReadArguments {
  std::string topic;
  std::optional<uint32_t> queue;
  std::string from = "earliest";
  std::string tags;
  std::string where;
  uint64_t max = UINT64_MAX;
  bool follow = false;
  Format format = Format::lines;
};
void read(const Globals& globals, const ReadArguments& arguments);

struct TopicArguments {
  std::string name;
  std::optional<uint32_t> queues;
  bool all = false;
  bool json = false;
  bool yes = false;
};
void topic_create(const Globals& globals, const TopicArguments& arguments);
void topic_list(const Globals& globals, const TopicArguments& arguments);
void topic_show(const Globals& globals, const TopicArguments& arguments);
void topic_set(const Globals& globals, const TopicArguments& arguments);
void topic_delete(const Globals& globals, const TopicArguments& arguments);

struct GroupArguments {
  GroupOptions options;
  std::optional<Start> start;
  bool json = false;
  bool yes = false;
};
void group_list(const Globals& globals, const GroupArguments& arguments);
void group_show(const Globals& globals, const GroupArguments& arguments);
void group_set(const Globals& globals, const GroupArguments& arguments);
void group_reset(const Globals& globals, const GroupArguments& arguments);
void group_pause(const Globals& globals, const GroupArguments& arguments);
void group_resume(const Globals& globals, const GroupArguments& arguments);
void group_delete(const Globals& globals, const GroupArguments& arguments);

struct ConsumeArguments {
  GroupArguments group;
  std::optional<std::string> exec;
  std::optional<size_t> batch;
  unsigned workers = 1;
  uint64_t max = UINT64_MAX;
  Duration wait{0};
  bool follow = false;
  Format format = Format::lines;
};
void consume(const Globals& globals, const ConsumeArguments& arguments);

struct ListArguments {
  std::optional<std::string> name;  // Of the topic or group.
  uint64_t max = UINT64_MAX;
  std::optional<Format> format;
  bool json = false;
};
void delay_list(const Globals& globals, const ListArguments& arguments);
void dlq_list(const Globals& globals, const ListArguments& arguments);
void lag(const Globals& globals, const ListArguments& arguments);

struct CancelArguments {
  std::string topic;
  std::vector<std::string> ids;
  bool all = false;
  bool yes = false;
};
void delay_cancel(const Globals& globals, const CancelArguments& arguments);

struct DeadLetterArguments {
  std::string group;
  std::vector<uint64_t> numbers;  // None means all.
  bool yes = false;
};
void dlq_resend(const Globals& globals, const DeadLetterArguments& arguments);
void dlq_purge(const Globals& globals, const DeadLetterArguments& arguments);

struct ConfigArguments {
  std::vector<Duration> delay_levels;
  bool json = false;
};
void config_show(const Globals& globals, const ConfigArguments& arguments);
void config_set(const Globals& globals, const ConfigArguments& arguments);

struct StatsArguments {
  bool json = false;
};
void stats(const Globals& globals, const StatsArguments& arguments);

struct BenchArguments {
  std::vector<uint64_t> body_sizes{128, 1024, 16384};
  uint64_t bytes = uint64_t{1} << 30;
  bool json = false;
};
void bench(const Globals& globals, const BenchArguments& arguments);

}  // namespace spool::cli
