#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <string>

#include "io/worker.h"
#include "spool/store.h"

namespace spool::broker {

// Reads and verifies a backlog's next pages on a thread of its own, while the last are handled.
// Thread-safe.
class ReadAhead {
 public:
  // Whoever gets to it first does the reading. Dropping it withdraws it.
  class Request {
   public:
    Request(const Store& store, Queue queue, uint64_t offset, const ReadOptions& options)
        : store_(store),
          queue_(std::move(queue)),
          offset_(offset),
          tags_(options.tags),
          options_(options) {
      options_.tags = tags_;
    }

    uint64_t offset() const { return offset_; }

    // Once, by its owner.
    Result<Page> take() {
      read();
      return std::move(page_);
    }

   private:
    friend class ReadAhead;
    void read() {
      const std::lock_guard lock(mutex_);
      if (!std::exchange(done_, true)) page_ = store_.read(queue_, offset_, options_);
    }

    const Store& store_;
    const Queue queue_;
    const uint64_t offset_;
    const std::string tags_;
    ReadOptions options_;
    std::mutex mutex_;
    bool done_ = false;
    Result<Page> page_;
  };

  // Before any other call. Without it, a request is read when it is taken.
  void start() {
    started_ = true;
    worker_.start("spool-read", [this] { return step(); });
  }
  void stop() { worker_.stop(); }

  void add(const std::shared_ptr<Request>& request) {
    if (!started_) return;
    std::unique_lock lock(mutex_);
    requests_.push_back(request);
    lock.unlock();
    worker_.wake();
  }

 private:
  bool step() {
    std::unique_lock lock(mutex_);
    if (requests_.empty()) return false;
    const std::shared_ptr<Request> request = requests_.front().lock();
    requests_.pop_front();
    lock.unlock();
    if (request) request->read();
    return true;
  }

  bool started_ = false;
  std::mutex mutex_;
  std::deque<std::weak_ptr<Request>> requests_;
  io::Worker worker_;
};

}  // namespace spool::broker
