#ifndef EXECUTION_SERVER_SERVER_H_
#define EXECUTION_SERVER_SERVER_H_

#include <string>

// This package is all of graphlathe-runner but its main(), so it may use only
// the standard library and ONNX Runtime's headers.

namespace lathe::server {

// Answers the requests of protocol.h, and exits the process when the client
// disconnects. Uploaded files go to `directory`, which the caller removes.
[[noreturn]] void Serve(int input_descriptor, int output_descriptor,
                        const std::string& directory) noexcept;

}  // namespace lathe::server

#endif  // EXECUTION_SERVER_SERVER_H_
