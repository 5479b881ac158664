// What tests may ask of the stand-in for libcuda.so.1, besides the driver's own functions.
#ifndef TESTS_CUDA_STAND_IN_CONTROL_H_
#define TESTS_CUDA_STAND_IN_CONTROL_H_

#include <cstddef>

extern "C" {

// Queues `body(data)` as a kernel would be queued. Returns a CUresult.
int stand_in_kernel(void* stream, void (*body)(void*), void* data);

// Runs all queued work.
void stand_in_finish();

// Makes one call fail: the next of `function` ("" for any but a release) after `skip` of them have
// passed.
void stand_in_fail(const char* function, int skip, int result);

// Whether that failure was still to come. Cancels it.
bool stand_in_disarm();

void stand_in_set_device_count(int count);

// Every GPU's compute capability, such as 86.
void stand_in_set_architecture(int number);

// Makes cuMemAlloc refuse blocks larger than this.
void stand_in_set_largest_block(size_t bytes);

// A context that is not a primary one, as cuCtxCreate gives.
void* stand_in_other_context();

// The calls since the last answer, without "cu" and "_v2", and with spaces between them.
const char* stand_in_calls();

// Each misuse since the last answer. A real driver may hide these, or corrupt memory.
const char* stand_in_misuses();

// How many blocks, streams, events and graphs exist.
int stand_in_live();

// Whether this thread is in the stand-in, whose own use of the heap is not the runtime's.
bool stand_in_busy();
}

#endif  // TESTS_CUDA_STAND_IN_CONTROL_H_
