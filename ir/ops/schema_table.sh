#!/usr/bin/env bash
# Prints the definition of GetSchemaFactories(). Usage: schema_table.sh onnx/defs/operator_sets.h
set -euo pipefail

declaration='^class ONNX_OPERATOR_SET_SCHEMA_CLASS_NAME\(Onnx, ([0-9]+), (\w+)\);$'
cat <<CODE
#include "ir/ops/schema_table.h"
#include "onnx/defs/operator_sets.h"

std::span<const lathe::SchemaFactory> lathe::GetSchemaFactories() {
  static constexpr SchemaFactory kMakers[] = {
$(sed -nE "s/$declaration/{\"\2\", \1, onnx::GetOpSchema<onnx::\2_Onnx_ver\1>},/p" "$1")
  };
  return kMakers;
}
CODE
