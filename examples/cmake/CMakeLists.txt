cmake_minimum_required(VERSION 3.16)
project(optimize_model CXX)

find_package(GraphLathe 0.2 REQUIRED)
add_executable(optimize_model optimize_model.cc)
target_link_libraries(optimize_model PRIVATE GraphLathe::graphlathe)
