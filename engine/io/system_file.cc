#include "io/system_file.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <mutex>
#include <vector>

#include "io/bytes.h"
#include "io/error.h"

namespace spool::io {
namespace {

template <class Call>
auto retry_interrupted(const Call& call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

// A forked child shares its parent's locks through the descriptors that it inherits, and would keep
// the store locked after the parent had died. So the child closes them all as it starts.
class OpenDescriptors {
 public:
  static OpenDescriptors& all() {
    static auto* const instance = new OpenDescriptors;  // A fork may come during exit.
    return *instance;
  }

  void add(int descriptor) {
    const std::lock_guard lock(mutex_);
    descriptors_.push_back(descriptor);
  }
  void remove(int descriptor) {
    const std::lock_guard lock(mutex_);
    std::erase(descriptors_, descriptor);
  }

 private:
  OpenDescriptors() {
    pthread_atfork([] { all().mutex_.lock(); }, [] { all().mutex_.unlock(); },
                   [] {
                     for (const int descriptor : all().descriptors_) close(descriptor);
                     all().descriptors_.clear();
                     all().mutex_.unlock();
                   });
  }

  std::mutex mutex_;
  std::vector<int> descriptors_;
};

off_t to_off(uint64_t value) { return static_cast<off_t>(value); }

class SystemMapping final : public Mapping {
 public:
  explicit SystemMapping(std::span<char> bytes) : bytes_(bytes) {
    // The kernel's readahead would cache blocks that direct writes have yet to fill.
    madvise(bytes_.data(), bytes_.size(), MADV_RANDOM);
  }
  SystemMapping(const SystemMapping&) = delete;
  SystemMapping& operator=(const SystemMapping&) = delete;
  ~SystemMapping() override { munmap(bytes_.data(), bytes_.size()); }

  std::span<const char> bytes() const override { return bytes_; }

  bool resident(ByteRange range) const override {
    std::array<unsigned char, 1024> flags;
    return each_chunk(range, flags.size() * page_bytes_, [&](char* begin, size_t size) {
      if (mincore(begin, size, flags.data()) != 0) return false;
      return std::ranges::all_of(std::span(flags).first(size / page_bytes_),
                                 [](unsigned char page) { return (page & 1) != 0; });
    });
  }

  void prefetch(ByteRange range) const override {
    // One call reads no more than the device's readahead window, which is at least this by default.
    constexpr size_t kWindowBytes = size_t{128} << 10;
    each_chunk(range, kWindowBytes,
               [](char* begin, size_t size) { return madvise(begin, size, MADV_WILLNEED) == 0; });
  }

  bool load(ByteRange range) const override {
    return each_chunk(range, SIZE_MAX, [](char* begin, size_t size) {
      return retry_interrupted([&] { return madvise(begin, size, MADV_POPULATE_READ); }) == 0;
    });
  }

 private:
  template <class Visit>
  bool each_chunk(ByteRange range, size_t chunk_bytes, const Visit& visit) const {
    SPOOL_ASSERT(range.offset + range.bytes <= bytes_.size());
    const uint64_t end = round_up(range.offset + range.bytes, page_bytes_);
    for (uint64_t at = round_down(range.offset, page_bytes_); at < end;) {
      const size_t size = std::min<uint64_t>(chunk_bytes, end - at);
      if (!visit(bytes_.data() + at, size)) return false;
      at += size;
    }
    return true;
  }

  std::span<char> bytes_;
  size_t page_bytes_ = static_cast<size_t>(sysconf(_SC_PAGESIZE));
};

}  // namespace

Result<std::unique_ptr<File>> SystemFile::open(const std::string& path, Disk::Open mode) {
  int flags = O_CLOEXEC | O_RDWR;
  if (mode == Disk::Open::create) flags |= O_CREAT | O_TRUNC | O_NOFOLLOW;
  if (mode == Disk::Open::directory) flags = O_CLOEXEC | O_RDONLY | O_DIRECTORY;
  int descriptor = retry_interrupted([&] { return ::open(path.c_str(), flags, 0666); });
  if (descriptor >= 0 && descriptor <= STDERR_FILENO) {
    // The host closed a standard stream. Whatever it prints next must not land in the store.
    const int low = descriptor;
    descriptor = fcntl(low, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(low);
  }
  if (descriptor < 0) return fail_errno(errno, "open", path);
  auto file = std::make_unique<SystemFile>(descriptor, path);
  file->directory_ = mode == Disk::Open::directory;
  if (mode == Disk::Open::direct) file->try_direct();
  return file;
}

void SystemFile::try_direct() {
#ifdef STATX_DIOALIGN
  struct statx status{};
  if (statx(descriptor_, "", AT_EMPTY_PATH, STATX_DIOALIGN, &status) == 0 &&
      (status.stx_mask & STATX_DIOALIGN) != 0 &&
      (status.stx_dio_offset_align == 0 || status.stx_dio_offset_align > kBlockBytes ||
       status.stx_dio_mem_align > kBlockBytes)) {
    return;
  }
#endif
  direct_ = fcntl(descriptor_, F_SETFL, O_DIRECT) == 0;
}

SystemFile::SystemFile(int descriptor, std::string path)
    : descriptor_(descriptor), path_(std::move(path)) {
  OpenDescriptors::all().add(descriptor_);
}

SystemFile::~SystemFile() {
  if (opener_.forked()) return;
  // A child on its way to an exec may still share the lock, so closing alone would leave it held.
  if (locked_) flock(descriptor_, LOCK_UN);
  OpenDescriptors::all().remove(descriptor_);
  close(descriptor_);
}

Result<uint64_t> SystemFile::size() const {
  struct stat status{};
  if (fstat(descriptor_, &status) != 0) return fail_errno(errno, "measure", path_);
  return static_cast<uint64_t>(status.st_size);
}

Result<size_t> SystemFile::read(uint64_t offset, std::span<char> out) const {
  size_t done = 0;
  while (done < out.size()) {
    const ssize_t got = retry_interrupted([&] {
      return pread(descriptor_, out.data() + done, out.size() - done, to_off(offset + done));
    });
    if (got < 0) return fail_errno(errno, concat("read offset ", offset + done, " of"), path_);
    done += static_cast<size_t>(got);
    // A direct read stops inside a block only at the end of the file, and cannot resume there.
    if (got == 0 || (direct_ && done % kBlockBytes != 0)) break;
  }
  return done;
}

Result<void> SystemFile::write(uint64_t offset, std::span<const char> bytes, bool flush) {
  while (!bytes.empty()) {
    const iovec part{const_cast<char*>(bytes.data()), bytes.size()};
    const ssize_t wrote = retry_interrupted(
        [&] { return pwritev2(descriptor_, &part, 1, to_off(offset), flush ? RWF_DSYNC : 0); });
    if (wrote <= 0) return fail_errno(wrote < 0 ? errno : EIO, "write", path_);
    offset += static_cast<size_t>(wrote);
    bytes = bytes.subspan(static_cast<size_t>(wrote));
  }
  return {};
}

Result<void> SystemFile::flush() {
  const auto call = [this] { return directory_ ? fsync(descriptor_) : fdatasync(descriptor_); };
  if (retry_interrupted(call) != 0) return fail_errno(errno, "flush", path_);
  return {};
}

Result<void> SystemFile::allocate(uint64_t bytes) {
  int error = EINTR;
  while (error == EINTR) error = posix_fallocate(descriptor_, 0, to_off(bytes));
  if (error != 0) return fail_errno(error, concat("reserve ", bytes, " bytes for"), path_);
  return {};
}

Result<std::optional<uint64_t>> SystemFile::next_data(uint64_t offset) const {
  const off_t found = lseek(descriptor_, to_off(offset), SEEK_DATA);
  if (found >= 0) return static_cast<uint64_t>(found);
  if (errno == ENXIO) return std::nullopt;
  return fail_errno(errno, "seek in", path_);
}

void SystemFile::drop_cache(uint64_t offset) {
  posix_fadvise(descriptor_, to_off(offset), 0, POSIX_FADV_DONTNEED);
}

Result<void> SystemFile::lock(bool wait) {
  if (retry_interrupted([&] { return flock(descriptor_, LOCK_EX | (wait ? 0 : LOCK_NB)); }) != 0) {
    if (errno != EWOULDBLOCK) return fail_errno(errno, "lock", path_);
    return fail(Errc::locked, path_, " is in use: a store can be open in one place at a time");
  }
  locked_ = true;
  return {};
}

Result<std::unique_ptr<Mapping>> SystemFile::map() const {
  SPOOL_ASSIGN(const uint64_t bytes, size());
  void* memory = mmap(nullptr, bytes, PROT_READ, MAP_SHARED, descriptor_, 0);
  if (memory == MAP_FAILED) return fail_errno(errno, "map", path_);
  return std::make_unique<SystemMapping>(std::span(static_cast<char*>(memory), bytes));
}

}  // namespace spool::io
