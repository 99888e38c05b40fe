#include "delay/run.h"

#include <algorithm>

#include "io/envelope.h"
#include "io/error.h"
#include "io/files.h"

namespace spool::delay {
namespace {

constexpr std::string_view kMagic = "SPOOLRUN";
// Each write flushes itself: one flush of a whole large run would hold up the log's behind it.
constexpr size_t kPagesPerWrite = 128;

uint64_t offset_of(uint64_t page) { return (page + 1) * kBlockBytes; }

uint64_t checksum(const Run::Page& page, uint64_t run_id, uint64_t number) {
  const std::string_view bytes(reinterpret_cast<const char*>(&page), sizeof page);
  return io::hash(bytes.substr(sizeof page.checksum), run_id + number);
}

}  // namespace

std::string RunFolder::file(uint64_t run_id) const { return concat(path, "/", run_id, ".run"); }

Run::Run(uint64_t id, std::vector<Entry> entries)
    : summary_{id, entries.size(),
               static_cast<uint64_t>(std::ranges::count_if(entries, &Entry::erases))},
      memory_(std::move(entries)) {}

Result<std::shared_ptr<const Run>> Run::open(const RunFolder& folder, Summary summary) {
  const std::string path = folder.file(summary.id);
  SPOOL_ASSIGN(auto file, folder.disk.open(path, Disk::Open::existing));
  std::string first(kBlockBytes, '\0');
  SPOOL_TRY(file->read(0, first));
  SPOOL_TRY(io::unseal(kMagic, first, path));
  SPOOL_ASSIGN(const uint64_t size, file->size());
  if (summary.entries > size || size < offset_of(summary.pages())) {
    return fail(Errc::corrupt, path, " is cut short");
  }
  return std::make_shared<const Run>(summary, std::move(file));
}

Result<void> Run::read(uint64_t number, Page& page) const {
  SPOOL_ASSIGN(const size_t got,
               file_->read(offset_of(number), {reinterpret_cast<char*>(&page), sizeof page}));
  if (got == sizeof page && page.checksum == checksum(page, summary_.id, number) &&
      page.count >= 1 && page.count <= Page::kEntries) {
    return {};
  }
  return fail(Errc::corrupt, file_->path(), " is damaged at offset ", offset_of(number));
}

// The last page that starts at or before the key, or else the first.
Result<uint64_t> Run::page_for(Key key, Page& scratch) const {
  const std::lock_guard lock(mutex_);
  first_keys_.resize(summary_.pages());
  uint64_t low = 0;
  for (uint64_t high = summary_.pages(); high - low > 1;) {
    const uint64_t middle = low + ((high - low) / 2);
    if (first_keys_[middle] == Key()) {  // No record has position 0.
      SPOOL_TRY(read(middle, scratch));
      first_keys_[middle] = scratch.entries[0].key;
    }
    (first_keys_[middle] <= key ? low : high) = middle;
  }
  return low;
}

Result<Run::Cursor> Run::Cursor::at(std::shared_ptr<const Run> run, Key from) {
  Cursor cursor;
  cursor.rest_ = run->memory_;
  cursor.run_ = std::move(run);
  if (!cursor.run_->in_memory()) {
    cursor.page_ = std::make_unique<Page>();
    SPOOL_ASSIGN(cursor.next_page_, cursor.run_->page_for(from, *cursor.page_));
    SPOOL_TRY(cursor.load_next());
  }
  cursor.rest_ = {std::ranges::lower_bound(cursor.rest_, from, {}, &Entry::key),
                  cursor.rest_.end()};
  SPOOL_TRY(cursor.load_next());
  return cursor;
}

Result<void> Run::Cursor::advance() {
  rest_ = rest_.subspan(1);
  return load_next();
}

Result<void> Run::Cursor::load_next() {
  if (!rest_.empty() || !page_ || next_page_ == run_->summary_.pages()) return {};
  SPOOL_TRY(run_->read(next_page_++, *page_));
  rest_ = std::span(page_->entries).first(page_->count);
  return {};
}

Result<Merger> Merger::over(std::span<const std::shared_ptr<const Run>> runs, Key from) {
  Merger merger;
  for (const std::shared_ptr<const Run>& run : runs) {
    SPOOL_ASSIGN(auto cursor, Run::Cursor::at(run, from));
    if (cursor.get() != nullptr) merger.cursors_.push_back(std::move(cursor));
  }
  return merger;
}

// A key is added once and erased once, so two entries with one key are always such a pair.
Result<std::optional<Entry>> Merger::next(Key last) {
  while (true) {
    Run::Cursor* lowest = nullptr;
    Run::Cursor* twin = nullptr;
    for (Run::Cursor& cursor : cursors_) {
      if (cursor.get() == nullptr) continue;
      if (lowest == nullptr || cursor.get()->key < lowest->get()->key) {
        lowest = &cursor;
        twin = nullptr;
      } else if (cursor.get()->key == lowest->get()->key) {
        twin = &cursor;
      }
    }
    if (lowest == nullptr || lowest->get()->key > last) return std::nullopt;
    const Entry entry = *lowest->get();
    SPOOL_TRY(lowest->advance());
    if (twin == nullptr) return entry;
    SPOOL_TRY(twin->advance());
  }
}

Result<RunWriter> RunWriter::create(const RunFolder& folder, uint64_t id) {
  RunWriter writer;
  writer.summary_.id = id;
  SPOOL_TRY(io::make_directories(folder.disk, folder.path));
  SPOOL_ASSIGN(writer.file_, folder.disk.open(folder.file(id), Disk::Open::create));
  std::string header = io::seal(kMagic, {.store_id = folder.store_id, .payload = {}});
  header.resize(kBlockBytes);
  SPOOL_TRY(writer.file_->write(0, header, false));
  return writer;
}

Result<void> RunWriter::add(const Entry& entry) {
  if (summary_.entries % Run::Page::kEntries == 0) {
    if (pages_.size() == kPagesPerWrite) SPOOL_TRY(write_pages());
    pages_.emplace_back();
  }
  Run::Page& page = pages_.back();
  page.entries[page.count++] = entry;
  ++summary_.entries;
  summary_.erasures += entry.erases() ? 1U : 0U;
  return {};
}

Result<void> RunWriter::write_pages() {
  const uint64_t first = written_pages_;
  for (Run::Page& page : pages_) page.checksum = checksum(page, summary_.id, written_pages_++);
  SPOOL_TRY(file_->write(
      offset_of(first), {reinterpret_cast<const char*>(pages_.data()), pages_.size() * kBlockBytes},
      true));
  pages_.clear();
  return {};
}

Result<std::shared_ptr<const Run>> RunWriter::finish(const RunFolder& folder) && {
  if (!pages_.empty()) SPOOL_TRY(write_pages());
  SPOOL_TRY(file_->flush());
  SPOOL_TRY(io::flush_directory(folder.disk, folder.path));
  return std::make_shared<const Run>(summary_, std::move(file_));
}

}  // namespace spool::delay
