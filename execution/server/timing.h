#ifndef EXECUTION_SERVER_TIMING_H_
#define EXECUTION_SERVER_TIMING_H_

#include "execution/server/backend.h"
#include "execution/server/protocol.h"

namespace lathe::server {

// Throws if `backend` cannot load or run a model.
TimeModelsRequest::Response TimeModels(Backend& backend,
                                       const TimeModelsRequest& request);

}  // namespace lathe::server

#endif  // EXECUTION_SERVER_TIMING_H_
