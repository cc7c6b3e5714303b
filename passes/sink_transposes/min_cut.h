#ifndef PASSES_SINK_TRANSPOSES_MIN_CUT_H_
#define PASSES_SINK_TRANSPOSES_MIN_CUT_H_

#include <cstdint>
#include <vector>

namespace lathe {

// Assigns boolean variables at minimum total cost, by a minimum cut (Dinic's
// algorithm). Ties resolve to false. kSourceVertex is a variable fixed to
// false, and kSinkVertex one fixed to true.
class MinCutSolver {
 public:
  static constexpr int kSourceVertex = 0, kSinkVertex = 1;

  // Adds a variable that costs `cost` if true, or, if `cost` is negative,
  // -`cost` if false.
  int AddVariable(double cost);
  // Adds `cost` unless all `variables` are equal.
  void AddDisagreementCost(const std::vector<int>& variables, double cost);

  // Returns the value of each variable.
  std::vector<bool> Solve();

 private:
  struct Arc {
    int to;
    int next;  // The next arc from the same vertex, or -1.
    int64_t residual_capacity;
  };

  int AddVertex();
  void AddArc(int from, int to, int64_t capacity);
  // Each vertex's distance to the sink in the residual graph, or -1.
  std::vector<int> ComputeDistances() const;
  void PushBlockingFlow(const std::vector<int>& distances);

  std::vector<Arc> arcs_;  // Arc i ^ 1 is the reverse of arc i.
  std::vector<int> first_arc_ = {-1, -1};
};

}  // namespace lathe

#endif  // PASSES_SINK_TRANSPOSES_MIN_CUT_H_
