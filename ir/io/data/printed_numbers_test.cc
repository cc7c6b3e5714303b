#include "ir/io/data/printed_numbers.h"

#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace lathe {
namespace {

using testing::DoubleEq;
using testing::ElementsAre;
using testing::HasSubstr;

TEST(PrintedNumbers, ParsesCommonFormats) {
  for (const char* text : {
           "6.125 -0.525",
           "6.125,-0.525",
           "\uff16\uff0e125\uff0c\uff0d0.525",
           "[ 6,125 -0,525 ]",
           "6,125; -0,525",
           "6,125, -0,525",
           "6,125,-0,525",
           "\"6,125\",\"-0,525\"",
           "6,125E+00\t-5,25E-01",
           "{6.125f, -.525f}",
           "612.5% -52.5%",
           "\xEF\xBB\xBFscore\r\n6.125\r\n\r\n\u22120.525\r\n",
           "I get 6.125\u00a0and -0.525.",
           "0: 6.125\n1: -0.525",
           "out[0] = 6.125, out[1] = -0.525",
           "{'class 1': 6.125, 'class 2': -0.525}",
           "Output 1 of 2 [6.125 -0.525]",
           "shape: [1, 2]\n6.125 -0.525",
           "[np.float32(6.125), np.float32(-0.525)]",
           "array([[ 6.125, -0.525]], dtype=float32)",
           "tensor([[6.1250, -0.5250]], device='cuda:0', grad_fn=<Addmm0>)",
           "<tf.Tensor: shape=(1, 2), numpy=array([[6.125, -0.525]])>",
           "torch.Size([1, 2]) tensor([[6.125, -0.525]])",
           "torch.Size([1, 2])\ntensor([[6.125, -0.525]])",
           "[0] 6.125\n[1] -0.525\n",
           "[0] 6.125 [1] -0.525",
           "[0, 0] 6.125\n[0, 1] -0.525",
           "y[0][0] -> 6.125\ny[0][1] -> -0.525",
           "[0] score 6.125\n[1] score -0.525",
           "Output 'y': float[1,2]\n  [6.125 -0.525]",
           "[1/1] [6.125 -0.525]",
           "[12:00:01] output: 6.125 -0.525",
           "[2026-01-02 12:00:01.250 7] [info] [6.125, -0.525]",
           "2026-01-02 12:00:01,250 INFO output 6.125 -0.525",
           "[   12.503100] output: 6.125 -0.525",
           "[6.125] [-0.525]",
           "[[6.125]\n [-0.525]]",
           ",0,1\n0,6.125,-0.525\n",
           "0,1\r\n6.125,-0.525\r\n",
           ",0\n0,6.125\n1,-0.525\n",
           "0,6.125\n1,-0.525\n",
           "Run 3\n,class 1,class 2\n7,6.125,-0.525\n,,\n",
           "class,score\n0,6.125\n1,-0.525\n",
           "```csv\n,0,1\n0,6.125,-0.525\n```\n",
           ";0;1\n0;6,125;-0,525\n",
           ",0,1\n0,\"6,125\",\"-0,525\"\n",
           "\t0\t1\n0\t6.125\t-0.525\n",
           "       0      1\n0  6.125 -0.525\n",
       }) {
    const absl::StatusOr<PrintedNumbers> numbers = PrintedNumbers::Parse(text);
    ASSERT_TRUE(numbers.ok()) << text << ": " << numbers.status();
    EXPECT_THAT(numbers->values, ElementsAre(DoubleEq(6.125), DoubleEq(-0.525)))
        << text;
  }
}

TEST(PrintedNumbers, SplitsIntegersAtCommas) {
  EXPECT_THAT(PrintedNumbers::Parse("0,0,1,0")->values,
              ElementsAre(0, 0, 1, 0));
  EXPECT_THAT(PrintedNumbers::Parse("[101,2023]", /*integers=*/true)->values,
              ElementsAre(101, 2023));
}

TEST(PrintedNumbers, InfersPrecisionDespiteDroppedZeros) {
  EXPECT_THAT(PrintedNumbers::Parse("[0.5 0. 0.123]")->rounding_errors,
              testing::Each(DoubleEq(1e-3)));
  EXPECT_THAT(PrintedNumbers::Parse("123.5 1.234e-05")->rounding_errors,
              ElementsAre(DoubleEq(0.1), DoubleEq(1e-8)));
}

TEST(PrintedNumbers, RecordsEllipsisIndex) {
  const PrintedNumbers numbers = *PrintedNumbers::Parse("[1,5 2,5 ... 9,5]");
  EXPECT_THAT(numbers.values, ElementsAre(1.5, 2.5, 9.5));
  EXPECT_EQ(numbers.ellipsis_index, 2);
}

TEST(PrintedNumbers, ReportsParseErrors) {
  const auto get_error_message = [](std::string_view text) {
    return std::string(PrintedNumbers::Parse(text).status().message());
  };
  EXPECT_THAT(get_error_message("1.2.3"), HasSubstr("'1.2.3' is not a number"));
  EXPECT_THAT(get_error_message("none"), HasSubstr("no numbers"));
  EXPECT_THAT(get_error_message("1 ... 2 ... 3"),
              HasSubstr("more than one ellipsis"));
  EXPECT_THAT(get_error_message({"1\0.\0", 4}), HasSubstr("UTF-16"));
}

TEST(PrintedNumbers, KeepsValuesThatResembleLabels) {
  for (const char* text :
       {"[0 1] [2 3]", "[[0, 1],\n [2, 3]]", "[0] [1] [2] [3]", "0 1\n2 3",
        "[0, 1, 2, 3] in 12 ms", ",0,1\n0,0,1\n1,2,3"}) {
    EXPECT_THAT(PrintedNumbers::Parse(text, /*integers=*/true)->values,
                ElementsAre(0, 1, 2, 3))
        << text;
  }
  EXPECT_THAT(PrintedNumbers::Parse("0,5\n1,25")->values,
              ElementsAre(0.5, 1.25));
  EXPECT_THAT(PrintedNumbers::Parse("0,0.5\n0,1.5")->values,
              ElementsAre(0, 0.5, 0, 1.5));
}

}  // namespace
}  // namespace lathe
