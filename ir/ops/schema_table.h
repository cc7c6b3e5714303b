#ifndef IR_OPS_SCHEMA_TABLE_H_
#define IR_OPS_SCHEMA_TABLE_H_

#include <span>
#include <string_view>

#include "onnx/defs/schema.h"

namespace lathe {

struct SchemaFactory {
  std::string_view op;
  int since_version;
  onnx::OpSchema (*make)();
};

// Every version of every operator of the default domain, oldest opset first.
// ONNX's registry makes all 600 on first use, which takes longer than
// optimizing most models. The build writes this table from ONNX's own list.
std::span<const SchemaFactory> GetSchemaFactories();

}  // namespace lathe

#endif  // IR_OPS_SCHEMA_TABLE_H_
