cmake_minimum_required(VERSION 3.18)
project(freespeed_driver CXX)

set(FREESPEED_PROTO_DIR "${CMAKE_CURRENT_SOURCE_DIR}/../../proto" CACHE PATH "FreeSpeed's proto/")

find_package(Protobuf REQUIRED)
find_package(gRPC CONFIG REQUIRED)

set(proto "${FREESPEED_PROTO_DIR}/freespeed/v1/speed_control.proto")
set(stub "${CMAKE_CURRENT_BINARY_DIR}/freespeed/v1/speed_control")
add_custom_command(
  OUTPUT "${stub}.pb.cc" "${stub}.pb.h" "${stub}.grpc.pb.cc" "${stub}.grpc.pb.h"
  COMMAND protobuf::protoc "--proto_path=${FREESPEED_PROTO_DIR}" --cpp_out=. --grpc_out=.
          "--plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>" "${proto}"
  DEPENDS "${proto}"
  VERBATIM)

# Link this into your controller.
add_library(freespeed_driver STATIC driver.cc link.cc "${stub}.pb.cc" "${stub}.grpc.pb.cc")
target_compile_features(freespeed_driver PUBLIC cxx_std_17)
target_include_directories(freespeed_driver PUBLIC . "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(freespeed_driver PUBLIC gRPC::grpc++ protobuf::libprotobuf)
# gRPC's headers are most of the work, so they are compiled once.
set_target_properties(freespeed_driver PROPERTIES UNITY_BUILD ON POSITION_INDEPENDENT_CODE ON)

add_executable(simulated_robot simulated_robot.cc)
target_link_libraries(simulated_robot PRIVATE freespeed_driver)
