// The command line: every option and its help. What the subcommands do is in their own files.
#include <functional>

#include "cli/command.h"
#include "cli/interrupt.h"
#include "cli/option_kinds.h"
#include "cli/output.h"

namespace spool::cli {
namespace {

class CommandLine {
 public:
  CommandLine() {
    app_.require_subcommand(1)->fallthrough();
    app_.set_version_flag("--version", "spool " SPOOL_VERSION);
    app_.footer("Example:\n  echo hello | spool produce greetings && spool read greetings");
    add_globals();
    add_produce();
    add_read();
    add_consume();
    add_topic();
    add_group();
    add_delay();
    add_dlq();
    add_lag();
    add_config();
    add_stats();
    add_bench();
  }

  int execute(int count, char** words) {
    try {
      app_.parse(count, words);
    } catch (const CLI::Success& shown) {
      return app_.exit(shown);
    } catch (const CLI::ParseError& wrong) {
      const std::vector<std::string> unknown = app_.remaining(true);
      complain((unknown.empty() ? wrong.what()
                                : "unknown command or option \"" + unknown.front() + "\"") +
               std::string("; see --help"));
      return 2;
    }
    action_();
    return 0;
  }

 private:
  template <class Arguments>
  CLI::App& add_command(CLI::App& parent, const std::string& name, const std::string& help,
                        const std::string& example, void (*run)(const Globals&, const Arguments&),
                        const Arguments& arguments) {
    CLI::App& command = *parent.add_subcommand(name, help);
    command.footer(
        "The options of \"spool --help\", such as --dir, work here too.\n\nExample:\n  " + example);
    command.callback([this, run, &arguments] {
      action_ = [this, run, &arguments] { run(globals_, arguments); };
    });
    return command;
  }

  CLI::App& add_family(const std::string& name, const std::string& help,
                       const std::string& example) {
    return *app_.add_subcommand(name, help)
                ->require_subcommand(1)
                ->footer("Example:\n  " + example);
  }

  void add_globals() {
    Options& options = globals_.options;
    app_.add_option("--dir", globals_.directory, "The store (default ./spool-data)")
        ->envname("SPOOL_DIR")
        ->type_name("DIR");
    add_choice(
        app_, "--io", options.io,
        Choices<IoMode>{
            {"auto", IoMode::automatic}, {"uring", IoMode::uring}, {"pwrite", IoMode::pwrite}},
        "How to write the log (default auto)");
    app_.add_flag_callback(
        "--buffered", [&options] { options.direct_io = false; },
        "Write through the page cache; commits are still flushed");
    add_size(app_, "--segment-size", options.segment_bytes,
             "Size of new log files (default that of the newest, or 64MiB)");
    add_size(app_, "--memory", options.memory_budget, "Memory budget (default 64MiB)");
    add_size(app_, "--max-body", options.max_body_bytes, "Largest body to accept (default 4MiB)");
    app_.add_flag("--allow-network-disk", options.allow_network_disk,
                  "Use NFS, SMB or FUSE; safe only from one machine");
  }

  void add_produce() {
    CLI::App& command =
        add_command(app_, "produce", "Store a file or standard input as messages",
                    "spool produce orders orders.txt --tag order", produce, produce_);
    command.add_option("TOPIC", produce_.topic, "Created, with 4 queues, if it is new")->required();
    command.add_option("FILE", produce_.files, "One file. Default: standard input");
    add_format(command, produce_.format);
    command.add_option("--tag", produce_.tag, "The tag, unless a JSON line has its own");
    command.add_option("--key", produce_.key, "The key, likewise; it chooses the queue");
    command.add_option("--id", produce_.id,
                       "With --format raw: an id, to cancel it by and to store it once");
    add_number(command, "--queue", produce_.queue,
               "The queue, likewise (default: by key, else in turn)");
    auto* const delay =
        add_parsed(command, "--delay", produce_.delay, parse_duration, "DURATION",
                   "Hold each message back this long, likewise: 250ms, 90s, 1h30m, 30d");
    auto* const level = add_number(command, "--delay-level", produce_.delay_level,
                                   "Or by a level of \"spool config show\", from 1")
                            ->excludes(delay);
    add_parsed(command, "--at", produce_.due, parse_time, "TIME", "Or until this RFC 3339 time")
        ->excludes(delay, level);
    command.add_flag("--print-acks", produce_.print_acks,
                     "Print \"QUEUE OFFSET\" for each message once it is flushed");
  }

  void add_read() {
    CLI::App& command =
        add_command(app_, "read", "Print messages in the order they were committed",
                    "spool read orders --tags 'order || pay' --max 10", read, read_);
    command.add_option("TOPIC", read_.topic, "The topic to read")->required();
    add_number(command, "--queue", read_.queue, "Only this queue");
    command.add_option("--from", read_.from,
                       "earliest (default), latest, an offset or an RFC 3339 time");
    command.add_option("--tags", read_.tags, "Only these tags: 'a || b'");
    command.add_option("--where", read_.where,
                       "Only where this holds: \"region = 'eu' AND total > 100\"");
    add_number(command, "--max", read_.max, "Stop after this many");
    command.add_flag("--follow", read_.follow, "Wait for more until interrupted");
    add_format(command, read_.format);
  }

  void add_topic() {
    CLI::App& topic = add_family("topic", "Create, list, show, grow or delete topics",
                                 "spool topic create orders --queues 16");
    const auto named = [&](const std::string& name, const std::string& help,
                           const std::string& rest,
                           void (*run)(const Globals&, const TopicArguments&)) -> CLI::App& {
      CLI::App& command =
          add_command(topic, name, help, "spool topic " + name + " orders" + rest, run, topic_);
      command.add_option("NAME", topic_.name, "Any UTF-8, up to 255 bytes")->required();
      return command;
    };
    add_number(named("create", "Create a topic, unless it exists", " --queues 16", topic_create),
               "--queues", topic_.queues, "How many queues (default 4)");
    CLI::App& list = add_command(topic, "list", "List the topics", "spool topic list --json",
                                 topic_list, topic_);
    list.add_flag("--all", topic_.all, "Also the groups' own %RETRY% and %DLQ% topics");
    add_json(list, topic_.json);
    add_json(named("show", "Show a topic's queues, timers and cursors", "", topic_show),
             topic_.json);
    add_number(named("set", "Add queues to a topic", " --queues 32", topic_set), "--queues",
               topic_.queues, "How many it should have; keys then map to other queues")
        ->required();
    add_yes(named("delete", "Delete a topic and its messages", " --yes", topic_delete), topic_.yes);
  }

  static void add_group_settings(CLI::App& command, GroupArguments& arguments) {
    GroupOptions& options = arguments.options;
    add_text(command, "--tags", options.tags, "TAGS", "Only these tags: 'a || b'");
    add_text(command, "--where", options.where, "SQL", "Only where this holds: 'total > 100'");
    add_parsed(command, "--from", arguments.start, parse_start, "earliest|latest|TIME",
               "Where to begin in a topic that is new to the group (default earliest)");
    add_choice(command, "--ordered", options.order,
               Choices<Order>{{"key", Order::key}, {"queue", Order::queue}, {"none", Order::none}},
               "Which messages go out one at a time (a new group: key)");
    command.add_flag_callback(
        "--exclusive", [&options] { options.exclusive = true; },
        "Only the group's oldest member receives");
    add_parsed(command, "--max-retries", options.retry.max_retries, parse_retries, "N|unlimited",
               "Retries before a message is a dead letter (a new group: 16)");
    add_parsed(command, "--backoff", options.retry.backoff, parse_durations, "DURATIONS",
               "Waits before retries, such as 1s,5s; the last repeats");
    add_parsed(command, "--lease", options.lease, parse_duration, "DURATION",
               "How long a silent member keeps a message (a new group: 1m)");
  }

  void add_consume() {
    CLI::App& command =
        add_command(app_, "consume", "Print or handle a group's messages, and acknowledge them",
                    "spool consume orders --group billing --exec ./bill --backoff 1s,5s --wait 10s",
                    consume, consume_);
    GroupOptions& options = consume_.group.options;
    command.add_option("TOPIC", options.topics, "The group's topic, or all of its topics")
        ->required();
    command
        .add_option("--group", options.group,
                    "Created if it is new; settings left out are its stored ones")
        ->required();
    command
        .add_option("--broadcast", options.broadcast,
                    "Be the group GROUP@NAME, which gets every message itself")
        ->type_name("NAME");
    add_group_settings(command, consume_.group);
    auto* const exec = add_text(command, "--exec", consume_.exec, "COMMAND",
                                "Run this with the body on standard input and the rest in SPOOL_* "
                                "variables; exit 0 acknowledges, anything else retries");
    add_number(command, "--batch", consume_.batch,
               "Give the command up to this many at once, as JSON Lines")
        ->check(CLI::Range(size_t{1}, kMaxInFlight).description(""))
        ->needs(exec);
    add_number(command, "--workers", consume_.workers, "How many commands run at once (default 1)")
        ->check(CLI::Range(size_t{1}, size_t{256}).description(""));
    add_number(command, "--max", consume_.max, "Stop after this many deliveries");
    add_parsed(command, "--wait", consume_.wait, parse_duration, "DURATION",
               "End once nothing has been ready for this long (default 0)");
    command.add_flag("--follow", consume_.follow, "Wait for more until interrupted");
    add_format(command, consume_.format)->excludes(exec);
  }

  void add_group() {
    CLI::App& group = add_family("group", "Look at and change consumer groups",
                                 "spool group reset billing --to earliest");
    GroupOptions& options = group_.options;
    const auto named = [&](const std::string& name, const std::string& help,
                           const std::string& rest,
                           void (*run)(const Globals&, const GroupArguments&)) -> CLI::App& {
      CLI::App& command =
          add_command(group, name, help, "spool group " + name + " billing" + rest, run, group_);
      command.add_option("NAME", options.group, "The group")->required();
      return command;
    };
    add_json(add_command(group, "list", "List the groups", "spool group list --json", group_list,
                         group_),
             group_.json);
    add_json(named("show", "Show a group's settings and counts", "", group_show), group_.json);
    CLI::App& set = named("set", "Change a group's settings, or create it",
                          " --tags 'order || pay' --max-retries 5", group_set);
    set.add_option("--topic", options.topics, "Its topic; repeat it for several")
        ->allow_extra_args(false);
    add_group_settings(set, group_);
    set.add_flag_callback(
           "--shared", [&options] { options.exclusive = false; }, "Undo --exclusive")
        ->excludes("--exclusive");
    add_number(set, "--max-parked", options.max_parked,
               "How many may wait behind their keys (a new group: 10000)");
    add_yes(set, group_.yes);
    CLI::App& reset = named("reset", "Move a group, and drop its retries",
                            " --to 2027-01-31T09:00:00Z", group_reset);
    add_parsed(reset, "--to", group_.start, parse_start, "earliest|latest|TIME",
               "Where it goes on from")
        ->required();
    add_yes(reset, group_.yes);
    named("pause", "Hand out nothing until it is resumed", "", group_pause);
    named("resume", "Undo a pause", "", group_resume);
    add_yes(
        named("delete", "Delete a group, its retries and its dead letters", " --yes", group_delete),
        group_.yes);
  }

  void add_message_listing(CLI::App& command) {
    add_number(command, "--max", list_.max, "Stop after this many");
    auto* const json = add_json(command, list_.json);
    add_format(command, list_.format, "Print the messages rather than a table")->excludes(json);
  }

  void add_delay() {
    CLI::App& delay = add_family("delay", "List or cancel delayed messages",
                                 "spool delay cancel orders unpaid/42");
    CLI::App& list = add_command(delay, "list", "List them, each topic's in due order",
                                 "spool delay list orders --max 10", delay_list, list_);
    add_text(list, "TOPIC", list_.name, "TEXT", "Default: all topics");
    add_message_listing(list);
    CLI::App& cancel =
        add_command(delay, "cancel", "Cancel them by id",
                    "spool delay cancel orders unpaid/42 --yes", delay_cancel, cancel_);
    cancel.add_option("TOPIC", cancel_.topic, "Their topic")->required();
    cancel.add_option("ID", cancel_.ids, "The ids that they were sent with");
    cancel.add_flag("--all", cancel_.all, "All of the topic's, with or without an id");
    add_yes(cancel, cancel_.yes);
  }

  void add_dlq() {
    CLI::App& dlq = add_family("dlq", "List, resend or purge a group's dead letters",
                               "spool dlq list --group billing");
    CLI::App& list = add_command(dlq, "list", "List them, oldest first",
                                 "spool dlq list --group billing --format jsonl", dlq_list, list_);
    add_text(list, "--group", list_.name, "TEXT", "The group")->required();
    add_message_listing(list);
    const auto numbered = [&](const std::string& name, const std::string& help,
                              void (*run)(const Globals&, const DeadLetterArguments&)) {
      CLI::App& command =
          add_command(dlq, name, help, "spool dlq " + name + " --group billing 0 3", run, letters_);
      command.add_option("--group", letters_.group, "The group")->required();
      add_number(command, "NUMBER", letters_.numbers, "As listed (default: all)");
      add_yes(command, letters_.yes);
    };
    numbered("resend", "Give them to this group again, with all their retries", dlq_resend);
    numbered("purge", "Discard them", dlq_purge);
  }

  void add_lag() {
    CLI::App& command = add_command(app_, "lag", "Show how far behind each group is",
                                    "spool lag --max 1000", lag, list_);
    add_text(command, "--group", list_.name, "TEXT", "Only this group");
    add_number(command, "--max", list_.max, "Exit 1 if a group's lag is above this");
    add_json(command, list_.json);
  }

  void add_config() {
    const std::string example = "spool config set --delay-levels 1s,10s,1m,1h,1d";
    CLI::App& config =
        add_family("config", "Show or change the settings kept in the store", example);
    add_json(
        add_command(config, "show", "Show them", "spool config show --json", config_show, config_),
        config_.json);
    add_parsed(add_command(config, "set", "Change them", example, config_set, config_),
               "--delay-levels", config_.delay_levels, parse_durations, "DURATIONS",
               "The levels, from 1; timers keep their due times")
        ->required();
  }

  void add_stats() {
    add_json(add_command(app_, "stats", "Show what the store holds and how it was opened",
                         "spool stats --json", stats, stats_),
             stats_.json);
  }

  void add_bench() {
    CLI::App& command = add_command(app_, "bench", "Measure the disk under --dir, then Spool on it",
                                    "spool bench --dir /mnt/nvme --sizes 256,4KiB", bench, bench_);
    add_size(command, "--sizes", bench_.body_sizes, "Body sizes (default 128,1KiB,16KiB)")
        ->delimiter(',');
    add_size(command, "--bytes", bench_.bytes, "How much each run writes (default 1GiB)");
    add_json(command, bench_.json);
  }

  CLI::App app_{"Spool: a persistent message store that flushes every message.", "spool"};
  Globals globals_;
  ProduceArguments produce_;
  ReadArguments read_;
  ConsumeArguments consume_;
  TopicArguments topic_;
  GroupArguments group_;
  ListArguments list_;
  CancelArguments cancel_;
  DeadLetterArguments letters_;
  ConfigArguments config_;
  StatsArguments stats_;
  BenchArguments bench_;
  std::function<void()> action_;
};

}  // namespace
}  // namespace spool::cli

int main(int count, char** words) {
  using namespace spool::cli;
  try {
    reserve_standard_streams();
    watch_signals();
    return CommandLine().execute(count, words);
  } catch (const ClosedPipe&) {
    return 0;
  } catch (const spool::Exception& failure) {
    complain(failure.what());
    return exit_status(failure.error().code);
  } catch (const std::exception& failure) {
    complain(failure.what());
    return 1;
  }
}
