// The part of XLA's C interface for foreign functions that our handlers use, so that the build
// needs no JAX. A test holds each offset and number to jaxlib's xla/ffi/api/c_api.h.
//
// XLA makes all of these but the two requests. So a struct here ends at the last field that we use.
#pragma once

#include <cstddef>
#include <cstdint>

namespace sb::xla {

constexpr int kMajorVersion = 0, kMinorVersion = 3;
constexpr int kMetadataExtension = 1, kExecuteStage = 3, kStringKind = 4;
constexpr std::uint32_t kSuitsCommandBuffers = 1;
enum Status : int {
  kCancelled = 1,
  kInvalidArgument = 3,
  kResourceExhausted = 8,
  kFailedPrecondition = 9,
  kInternal = 13,
};

struct Error;
struct Context;

struct Extension {
  size_t size;
  int kind;
  Extension* next;
};

// How most structs begin.
struct Head {
  size_t size;
  Extension* extension;
};

struct Version {
  Head head;
  int major, minor;
};

struct Metadata {
  size_t size;
  Version version;
  std::uint32_t traits;
};

struct MetadataQuery {
  Extension extension;
  Metadata* answer;
};

struct ErrorRequest {
  Head head;
  const char* message;
  Status status;
};

struct StreamRequest {
  Head head;
  Context* context;
  void* stream;
};

struct Api {
  Head head;
  Version version;
  const void* internal;
  Error* (*make_error)(ErrorRequest*);
  const void* unused[3];
  Error* (*get_stream)(StreamRequest*);
};

struct Buffer {
  Head head;
  int type;
  void* data;
};

struct Buffers {
  Head head;
  std::int64_t count;
  const int* kinds;
  const Buffer* const* items;
};

struct Text {
  const char* data;
  size_t length;
};

struct Attributes {
  Head head;
  std::int64_t count;
  const int* kinds;
  const Text* const* names;
  const void* const* values;
};

struct CallFrame {
  Head head;
  const Api* api;
  Context* context;
  int stage;
  Buffers operands, results;
  Attributes attributes;
};

}  // namespace sb::xla
