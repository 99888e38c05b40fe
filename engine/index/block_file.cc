#include "index/block_file.h"

#include "io/envelope.h"
#include "io/error.h"
#include "io/files.h"
#include "io/process.h"

namespace spool::index {
namespace {

constexpr std::string_view kMagic = "SPOOLIDX";

uint64_t offset_of(uint64_t slot) { return kBlockBytes + (slot * sizeof(Block)); }

std::span<char> bytes_of(std::span<Block> blocks) {
  return {reinterpret_cast<char*>(blocks.data()), blocks.size_bytes()};
}

}  // namespace

BlockFile::BlockFile(Disk& disk, std::string directory, uint64_t store_id)
    : disk_(disk),
      directory_(std::move(directory)),
      store_id_(store_id),
      generation_(io::random_id()) {}

Result<void> BlockFile::adopt(uint64_t generation, uint64_t slots) {
  SPOOL_ASSIGN(auto file, disk_.open(path(), Disk::Open::existing));
  std::string first(kBlockBytes, '\0');
  SPOOL_TRY(file->read(0, first));
  SPOOL_ASSIGN(const auto header, io::unseal(kMagic, first, path()));
  if (header.store_id != store_id_ || io::Decoder(header.payload).fixed<uint64_t>() != generation) {
    return fail(Errc::corrupt, path(), " is not the file that the checkpoint describes");
  }
  SPOOL_ASSIGN(const uint64_t size, file->size());
  if (slots != 0 && size < offset_of(slots)) return fail(Errc::corrupt, path(), " is cut short");
  generation_ = generation;
  file_ = std::move(file);
  return {};
}

Result<std::shared_ptr<File>> BlockFile::writable() {
  const std::lock_guard lock(mutex_);
  if (closed_) return fail(Errc::closed, "the store is closed");
  if (file_) return file_;
  std::string payload;
  io::Encoder(payload).fixed<uint64_t>(generation_);
  SPOOL_TRY(io::make_directories(disk_, directory_));
  SPOOL_ASSIGN(auto file, disk_.open(path(), Disk::Open::create));
  SPOOL_TRY(file->write(0, io::seal(kMagic, {store_id_, payload}), false));
  SPOOL_TRY(io::flush_directory(disk_, directory_));
  file_ = std::move(file);
  return file_;
}

// Seeded, so that a block which is intact but in the wrong place fails too.
uint64_t BlockFile::checksum(const Block& block, QueueId queue, uint64_t number) const {
  constexpr uint64_t kSpread = 0x9E37'79B9'7F4A'7C15;
  const std::string_view bytes(reinterpret_cast<const char*>(&block), sizeof block);
  return io::hash(bytes.substr(sizeof block.checksum)) ^
         (((generation_ ^ queue.packed()) * kSpread) + number);
}

Result<void> BlockFile::write(Address address, std::span<Block> blocks) {
  SPOOL_ASSIGN(const auto file, writable());
  for (Block& block : blocks) block.checksum = checksum(block, address.queue, address.block++);
  return file->write(offset_of(address.slot), bytes_of(blocks), false);
}

Result<void> BlockFile::read(Address address, std::span<Block> blocks) const {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<File> file = file_;
  lock.unlock();
  if (!file) return fail(Errc::closed, "the store is closed");
  SPOOL_ASSIGN(const size_t got, file->read(offset_of(address.slot), bytes_of(blocks)));
  const auto intact = [&](const Block& block) {
    return block.checksum == checksum(block, address.queue, address.block++);
  };
  if (got == blocks.size_bytes() && std::ranges::all_of(blocks, intact)) return {};
  return fail(Errc::corrupt, path(), " is damaged after offset ", offset_of(address.slot));
}

Result<void> BlockFile::flush() {
  SPOOL_ASSIGN(const auto file, writable());
  return file->flush();
}

void BlockFile::close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  file_.reset();
}

}  // namespace spool::index
