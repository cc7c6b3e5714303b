#include "target/registry.h"

#include <memory>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "target/onnxruntime/bug_tracker.h"
#include "target/onnxruntime/ort_runtime_model.h"
#include "target/openvino/openvino_profile.h"
#include "target/openvino/openvino_runtime_model.h"
#include "target/plain/plain_runtime_model.h"
#include "target/tensorflow/tensorflow.h"

namespace lathe {

std::unique_ptr<RuntimeModel> CreateRuntimeModel(const Runtime& runtime) {
  // ONNX Runtime may load any ONNX file, so its bugs count for other runtimes.
  if (runtime.name.starts_with(kOpenVino))
    return CreateOpenVinoRuntimeModel(runtime, CreateOrtBugTracker);
  if (runtime.optimizes) return CreateOrtRuntimeModel(runtime);
  if (runtime.name == kTensorFlow) return CreateTensorFlowRuntimeModel();
  return CreatePlainRuntimeModel(CreateOrtBugTracker);
}

RuntimeCapabilities GetRuntimeCapabilities(const Profile& profile) {
  return CreateRuntimeModel(profile.runtime)->GetCapabilities();
}

CostModel CreateCostModel(const Graph& graph, const Target& target) {
  std::vector<ProfileModel> profiles;
  for (const Profile& profile : target.profiles) {
    const auto same_runtime =
        absl::c_find_if(profiles, [&](const ProfileModel& other) {
          return other.profile->runtime == profile.runtime;
        });
    profiles.push_back({&profile,
                        same_runtime != profiles.end()
                            ? same_runtime->runtime_model
                            : CreateRuntimeModel(profile.runtime),
                        target.thread_count.value_or(1)});
  }
  for (size_t p = 0; p < target.profiles.size() && !target.thread_count; ++p) {
    const ProfileModel model = profiles[p];
    if (model.profile->threads <= 1 &&
        model.runtime_model->GetCapabilities().splits_kernels) {
      profiles.push_back({model.profile, model.runtime_model, kManyThreadCount,
                          /*is_constraint=*/true});
    }
  }
  // Each further typical shape repeats all of them, as constraints.
  const size_t count = profiles.size();
  for (int set = 1; set < graph.info().sample_set_count; ++set) {
    for (size_t p = 0; p < count; ++p) {
      ProfileModel model = profiles[p];
      model.is_constraint = true;
      model.sample_set = set;
      profiles.push_back(std::move(model));
    }
  }
  return {graph, std::move(profiles)};
}

}  // namespace lathe
