#pragma once

#include <memory>

#include "broker/group.h"

namespace spool::broker {

// A place in a group, given up on destruction.
class Member {
 public:
  Member(std::shared_ptr<Group> group, uint64_t id) : group_(std::move(group)), id_(id) {}
  Member(const Member&) = delete;
  Member& operator=(const Member&) = delete;
  ~Member() { group_->leave(id_); }

  Group& group() const { return *group_; }
  uint64_t id() const { return id_; }

 private:
  std::shared_ptr<Group> group_;
  uint64_t id_;
};

// Settles one delivery, with what it has staged.
Result<void> settle(Delivery& delivery, const Verdict& verdict, Group::Settling how);

}  // namespace spool::broker
