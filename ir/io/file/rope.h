#ifndef IR_IO_FILE_ROPE_H_
#define IR_IO_FILE_ROPE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "ir/io/file/atomic_file.h"
#include "ir/tensor.h"
#include "support/progress.h"

namespace lathe {

// The bytes of an output file, in which tensors are held by reference and read
// only as the file is streamed out.
class Rope {
 public:
  Rope() = default;
  explicit Rope(std::string_view bytes) { Append(bytes); }

  int64_t size() const { return size_; }

  void Append(std::string_view bytes);
  void Append(const Tensor& tensor);
  // These append a length-delimited protobuf field.
  void AppendField(int number, std::string_view bytes);
  void AppendField(int number, const Rope& message);

  void ForEachChunk(absl::FunctionRef<void(std::string_view)> sink) const;
  std::string Flatten() const;
  // Fills an empty file. Tensors are computed on all cores.
  absl::Status WriteTo(AtomicFile& file,
                       const ProgressCallback& progress) const;

 private:
  struct Piece {
    std::string bytes;
    std::optional<Tensor> tensor;  // Follows the bytes.
  };

  struct Job;

  void AppendFieldHeader(int number, int64_t size);
  std::vector<Job> SplitIntoJobs() const;

  std::vector<Piece> pieces_;
  int64_t size_ = 0;
};

}  // namespace lathe

#endif  // IR_IO_FILE_ROPE_H_
