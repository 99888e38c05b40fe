#include <fmt/format.h>

#include <set>

#include "cli/command.h"
#include "cli/listing.h"

namespace spool::cli {
namespace {

std::optional<std::vector<uint64_t>> chosen(const DeadLetterArguments& arguments) {
  return arguments.numbers.empty() ? std::nullopt : std::optional(arguments.numbers);
}

std::string letters_of(const std::string& group, uint64_t count) {
  return fmt::format("{} of group \"{}\"", count_of(count, "dead letter"), group);
}

}  // namespace

void dlq_list(const Globals& globals, const ListArguments& arguments) {
  const Broker broker = open_broker(globals, Create::no);
  MessageListing listing(arguments,
                         {"NUMBER", "DIED", "TOPIC", "KEY", "ATTEMPTS", "BODY", "ERROR"});
  // Few at a time, since each may have a large body.
  for (DeadLetterQuery query{.max = 64}; listing.wants_more();) {
    const std::vector<DeadLetter> letters = must(broker.dead_letters(*arguments.name, query));
    if (letters.empty()) break;
    for (const DeadLetter& letter : letters) {
      if (!listing.wants_more()) break;
      listing.add(
          {std::to_string(letter.number()), time_text(letter.died()), std::string(letter.topic()),
           excerpt(letter.key()), std::to_string(letter.attempts()), excerpt(letter.body()),
           excerpt(letter.error())},
          letter);
    }
    query.from = letters.back().number() + 1;
  }
  listing.finish();
}

void dlq_resend(const Globals& globals, const DeadLetterArguments& arguments) {
  Broker broker = open_broker(globals, Create::no);
  const size_t count = must(broker.resend_dead_letters(arguments.group, chosen(arguments)));
  complain("resent " + letters_of(arguments.group, count));
}

void dlq_purge(const Globals& globals, const DeadLetterArguments& arguments) {
  Broker broker = open_broker(globals, Create::no);
  const uint64_t all = must(broker.group(arguments.group)).dead;
  const size_t named = std::set(arguments.numbers.begin(), arguments.numbers.end()).size();
  if (!arguments.yes)
    confirm(fmt::format("Purge {}?", letters_of(arguments.group, named != 0 ? named : all)));
  const size_t count = must(broker.purge_dead_letters(arguments.group, chosen(arguments)));
  complain("purged " + letters_of(arguments.group, count));
}

}  // namespace spool::cli
