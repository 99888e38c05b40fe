#pragma once

#include <utility>

#include "log/record.h"
#include "spool/batch.h"
#include "spool/page.h"
#include "spool/ticket.h"

namespace spool {

// The store's way into the private parts of its public types.
struct Internal {
  static const store::Draft* draft(const Batch& batch) { return batch.draft_.get(); }

  static Ticket ticket(std::shared_ptr<store::Completions> completions, uint64_t group,
                       uint64_t end, log::Location batch, Receipt receipt) {
    Ticket ticket;
    ticket.completions_ = std::move(completions);
    ticket.group_ = group;
    ticket.end_ = end;
    ticket.position_ = batch.position;
    ticket.bytes_ = batch.bytes;
    ticket.receipt_ = std::move(receipt);
    return ticket;
  }
  static Result<Receipt> outcome(Ticket&& ticket) { return std::move(ticket).outcome(); }

  static MessageView view(const char* record, uint64_t position) { return {record, position}; }

  static Page page(Queue queue, OffsetRange rest, std::vector<MessageView> messages,
                   std::vector<std::shared_ptr<const void>> owners) {
    Page page;
    page.queue_ = std::move(queue);
    page.next_offset_ = rest.begin;
    page.end_offset_ = rest.end;
    page.messages_ = std::move(messages);
    page.owners_ = std::move(owners);
    return page;
  }
};

}  // namespace spool
