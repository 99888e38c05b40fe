// Where groups stand in the store: their cursors, retries and dead letters. The calls that take a
// batch add to it; those that commit need the group's lock.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "broker/names.h"
#include "spool/broker.h"

namespace spool::broker {

Result<void> place_cursors(const Store& store, Batch& batch, const Names& names,
                           const std::string& topic, const Start& start);

// Both lists are sorted.
Result<void> change_topics(const Store& store, Batch& batch, const Names& names,
                           std::span<const std::string> from, std::span<const std::string> to,
                           const Start& start);
Result<void> drop_retries(const Store& store, Batch& batch, const Names& names);

// Fills in the lag, and the numbers retrying and dead.
Result<void> count_unfinished(const Store& store, const Names& names, GroupInfo& info);

Result<std::vector<DeadLetter>> list_dead_letters(const Store& store, const Names& names,
                                                  const DeadLetterQuery& query);

enum class Disposal { resend, purge };
Result<size_t> dispose_of_dead_letters(Store& store, const Names& names,
                                       const std::optional<std::vector<uint64_t>>& numbers,
                                       Disposal how);

}  // namespace spool::broker
