#include "execution/runner_client.h"

#include <string>

#include "execution/execution_error.h"
#include "execution/sample_inputs.h"
#include "execution/speedup.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ir/io/model_io.h"

namespace lathe {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::EndsWith;
using ::testing::Gt;
using ::testing::HasSubstr;
using ::testing::SizeIs;

struct TestModel {
  explicit TestModel(const std::string& text) {
    const Graph graph =
        ParseModelText(R"(<ir_version: 8, opset_import: ["": 17]> g )" + text)
            .value();
    program = Program::FromGraph(graph).value();
    feeds = GenerateInputs(graph, {}).value();
  }
  TimedModel GetTimedModel() const { return {program, feeds}; }

  Program program;
  Feeds feeds;
};

class RunnerClientTest : public testing::Test {
 protected:
  absl::StatusOr<PairTimes> TimeAgainstFastModel(
      const TestModel& model, double seconds = 0,
      absl::Duration timeout = absl::Minutes(1)) {
    return client_.TimePair(model.GetTimedModel(), fast_.GetTimedModel(),
                            /*thread_count=*/1, seconds, /*min_run_count=*/5,
                            timeout);
  }

  const TestModel fast_{"(float[4] x) => (float[4] y) { y = Relu(x) }"};
  const TestModel slow_{
      "(float[256,256] x) => (float[256,256] y) { y = MatMul(x, x) }"};
  RunnerClient client_ = RunnerClient::Start({}).value();
};

TEST_F(RunnerClientTest, DescribesRuntime) {
  EXPECT_EQ(client_.description().name, "ONNX Runtime");
  EXPECT_THAT(client_.description().version, testing::StartsWith("1."));
  EXPECT_NE(client_.description().cpu_name, "");
}

TEST_F(RunnerClientTest, RunsEachModelMinRunCountTimes) {
  const PairTimes times = TimeAgainstFastModel(slow_).value();
  EXPECT_THAT(times.first_ns, AllOf(SizeIs(5), Each(Gt(0))));
  EXPECT_THAT(times.second_ns, AllOf(SizeIs(5), Each(Gt(0))));
}

TEST_F(RunnerClientTest, MeasuresSpeedup) {
  const Speedup speedup =
      MeasureSpeedup(client_, slow_.GetTimedModel(), fast_.GetTimedModel(), 0.1)
          .value();
  EXPECT_GT(speedup.low, 2);
  EXPECT_GT(speedup.before_ms, 2 * speedup.after_ms);
}

TEST_F(RunnerClientTest, ContinuesAfterRejectedModelAndTimeout) {
  TestModel invalid = fast_;
  invalid.program.bytes = "not a model";
  EXPECT_EQ(GetExecutionError(TimeAgainstFastModel(invalid).status()),
            ExecutionError::kLoadFailed);
  EXPECT_EQ(
      GetExecutionError(
          TimeAgainstFastModel(slow_, 60, absl::Milliseconds(50)).status()),
      ExecutionError::kTimeout);
  EXPECT_TRUE(TimeAgainstFastModel(slow_).ok());
}

std::string GetStartError(const std::string& command) {
  const absl::Status status =
      RunnerClient::Start({.runner_command = command}).status();
  EXPECT_TRUE(absl::IsUnavailable(status)) << status;
  return std::string(status.message());
}

TEST(RunnerCommand, ErrorHasExitStatusAndLastLineOfStderr) {
  EXPECT_THAT(GetStartError("printf 'first\\nlast\\n' >&2; exit 3"),
              EndsWith("exited with status 3; its last message: last"));
  EXPECT_THAT(GetStartError("kill -KILL $$"), EndsWith("signal: Killed"));
}

TEST(RunnerCommand, RejectsOutputThatIsNotAResponse) {
  EXPECT_THAT(GetStartError("echo Hi; exec sleep 60"),
              HasSubstr("printed \"Hi\" instead of a response"));
  EXPECT_THAT(GetStartError("cat"), HasSubstr("instead of a response"));
  EXPECT_THAT(GetStartError(R"(printf '\177LATHE!0')"),
              HasSubstr("another version"));
  EXPECT_THAT(GetStartError(R"(printf '\177LATHE!1xxxxxxxx')"),
              HasSubstr("invalid length"));
  EXPECT_THAT(GetStartError(R"(printf '\177LATHE!1\1\0\0\0\0\0\0\0x')"),
              HasSubstr("malformed response"));
}

}  // namespace
}  // namespace lathe
