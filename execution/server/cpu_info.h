#ifndef EXECUTION_SERVER_CPU_INFO_H_
#define EXECUTION_SERVER_CPU_INFO_H_

#include "execution/server/runtime_description.h"

namespace lathe::server {

// Sets the fields of `description` that concern this machine's CPU.
void DescribeCpu(RuntimeDescription& description);

}  // namespace lathe::server

#endif  // EXECUTION_SERVER_CPU_INFO_H_
