#include "execution/runtime_errors.h"

#include <string>

#include "execution/execution_error.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace lathe {
namespace {

TEST(ConvertOrtError, RemovesSourceLocationsAndSignatures) {
  const auto get_message = [](const std::string& text) {
    return std::string(ConvertOrtError(text).message());
  };
  EXPECT_EQ(
      get_message("Non-zero status code returned while running Add node. "
                  "Name:'sum' Status Message: "
                  "/src/ops.h:583 void ort::Iterator::Append(ptrdiff_t, "
                  "ptrdiff_t) axis == 1 was false. Cannot broadcast 2 by 3\n"),
      "Add node 'sum': Cannot broadcast 2 by 3");
  EXPECT_EQ(get_message("Load model from /a/b.onnx failed:/src/model.cc:181 "
                        "ort::Model::Model(onnx::ModelProto&&, const Path&) "
                        "Unsupported IR version: 99"),
            "Unsupported IR version: 99");
  EXPECT_EQ(
      get_message("/src/top.cc:7 ort::Status ort::TopK<T>::Compute(Context*) "
                  "const [with T = float] k is too large."),
      "k is too large");
  EXPECT_EQ(get_message("top.cc:7 Compute k is too large"), "k is too large");
}

TEST(ConvertOrtError, ClassifiesMessages) {
  const auto classify = [](const std::string& text) {
    return GetExecutionError(ConvertOrtError(text));
  };
  EXPECT_EQ(classify("while running Expand node: std::bad_alloc"),
            ExecutionError::kOutOfMemory);
  EXPECT_EQ(classify("Could not find an implementation for Erf(13)"),
            ExecutionError::kMissingKernel);
  EXPECT_EQ(classify("Non-zero status code returned while running Pad node."),
            ExecutionError::kRunFailed);
  EXPECT_EQ(classify("custom:Thing(-1) is not a registered function/op"),
            ExecutionError::kLoadFailed);
}

}  // namespace

}  // namespace lathe
