#include "execution/channel.h"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "ir/elements.h"
#include "ir/io/file/atomic_file.h"
#include "ir/io/file/mapped_file.h"
#include "ir/io/file/temporary_directory.h"

namespace lathe {
namespace {

constexpr size_t kBufferBytes = size_t{64} << 10;
constexpr size_t kSpillBytes = size_t{256} << 10;

}  // namespace

Channel::~Channel() { close(socket_); }

void Channel::SendBytes(std::string_view bytes) {
  write_buffer_.append(bytes);
  if (write_buffer_.size() >= kBufferBytes) Flush();
}

void Channel::Flush() {
  for (std::string_view rest = write_buffer_; status_.ok() && !rest.empty();) {
    const ssize_t sent = send(socket_, rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent >= 0) {
      rest.remove_prefix(sent);
    } else if (errno != EINTR) {
      status_ = absl::UnavailableError("the other process is gone");
    }
  }
  write_buffer_.clear();
}

std::string Channel::ReceiveBytes(size_t size) {
  std::string bytes;
  while (status_.ok() && bytes.size() < size) {
    if (read_offset_ == read_buffer_.size()) {
      char buffer[kBufferBytes];
      const ssize_t actual = recv(socket_, buffer, sizeof(buffer), 0);
      if (actual == 0 || (actual < 0 && errno != EINTR)) {
        status_ = absl::UnavailableError("the other process is gone");
      }
      read_buffer_.assign(buffer, std::max<ssize_t>(actual, 0));
      read_offset_ = 0;
    }
    const size_t taken =
        std::min(size - bytes.size(), read_buffer_.size() - read_offset_);
    bytes.append(read_buffer_, read_offset_, taken);
    read_offset_ += taken;
  }
  return bytes;
}

void Channel::Write(int64_t number) {
  SendBytes({reinterpret_cast<const char*>(&number), sizeof(number)});
}

void Channel::Write(std::string_view text) {
  Write(std::ssize(text));
  SendBytes(text);
}

void Channel::Write(const Tensor& tensor) {
  Write(static_cast<int64_t>(tensor.dtype()));
  Write(tensor.rank());
  for (const int64_t dim : tensor.dims()) Write(dim);
  if (tensor.dtype() == DataType::kString) {
    for (const std::string& text : tensor.strings()) Write(text);
  } else {
    tensor.ForEachChunk([&](std::string_view chunk) { SendBytes(chunk); });
  }
}

int64_t Channel::ReadNumber() {
  const std::string bytes = ReceiveBytes(sizeof(int64_t));
  return status_.ok() ? LoadElement<int64_t>(bytes.data(), 0) : 0;
}

std::string Channel::ReadText() { return ReceiveBytes(ReadNumber()); }

absl::StatusOr<std::shared_ptr<const Storage>> Channel::SpillToFile(
    size_t size) {
  ABSL_ASSIGN_OR_RETURN(const auto directory, TemporaryDirectory::Create());
  const std::string path = directory->GetPath("tensor");
  ABSL_ASSIGN_OR_RETURN(const auto file, AtomicFile::Create(path));
  for (size_t done = 0; done < size && status_.ok(); done += kSpillBytes) {
    file->Write(ReceiveBytes(std::min(kSpillBytes, size - done)));
  }
  ABSL_RETURN_IF_ERROR(status_);
  ABSL_RETURN_IF_ERROR(file->Commit());
  // The mapping outlives the file's name.
  ABSL_ASSIGN_OR_RETURN(const auto source, MappedFile::Open(path));
  return source->CreateStorage(source->bytes());
}

Tensor Channel::ReadTensor() {
  const auto dtype = static_cast<DataType>(ReadNumber());
  Ints dims(ReadNumber());
  for (int64_t& dim : dims) dim = ReadNumber();
  const int64_t count = CountElements(dims).value_or(0);
  if (dtype == DataType::kString) {
    std::vector<std::string> strings(count);
    for (std::string& text : strings) text = ReadText();
    return Tensor::FromStrings(std::move(dims), std::move(strings));
  }
  const size_t size = GetByteSize(dtype, count);
  if (size < kSpillBytes)
    return Tensor::FromBytes(dtype, std::move(dims), ReceiveBytes(size));
  const auto storage = SpillToFile(size);
  status_.Update(storage.status());
  return {dtype, std::move(dims), storage.value_or(nullptr)};
}

}  // namespace lathe
