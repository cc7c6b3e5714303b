#ifndef EXECUTION_CHANNEL_H_
#define EXECUTION_CHANNEL_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "ir/tensor.h"

namespace lathe {

// One end of a socket between this program and its worker process. After a
// failure, writes do nothing and reads give zeros; check status() at the end.
class Channel {
 public:
  explicit Channel(int socket) : socket_(socket) {}
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  const absl::Status& status() const { return status_; }

  void Write(int64_t number);
  void Write(std::string_view text);
  void Write(const Tensor& tensor);
  void Flush();

  int64_t ReadNumber();
  std::string ReadText();
  // A large tensor is kept in an unnamed file, not in memory.
  Tensor ReadTensor();

 private:
  void SendBytes(std::string_view bytes);
  std::string ReceiveBytes(size_t size);
  absl::StatusOr<std::shared_ptr<const Storage>> SpillToFile(size_t size);

  int socket_;
  std::string write_buffer_, read_buffer_;
  size_t read_offset_ = 0;
  absl::Status status_;
};

}  // namespace lathe

#endif  // EXECUTION_CHANNEL_H_
