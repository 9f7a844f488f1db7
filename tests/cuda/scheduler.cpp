// Runs a grid on one CPU thread. Each CUDA thread is a fiber, which runs up to its next barrier.
// A warp gets as far ahead of the others as barriers allow, which exposes any that are missing.

#include <math.h>
#include <setjmp.h>
#include <stdlib.h>
#include <ucontext.h>

struct Dimensions {
    unsigned x, y;
};

extern "C" {
Dimensions threadIdx, blockIdx, blockDim, gridDim;
}

namespace {

enum Stop { FINISHED, AT_WARP, AT_BLOCK };
enum Error { NONE, WARP_PARTED, BLOCK_PARTED, BAD_ADDRESS, OVERFLOWED };

constexpr int MOST_THREADS = 1024, STACK_BYTES = 256 * 1024;

struct Fiber {
    jmp_buf resume;
    Stop stop;
    unsigned exchanges;
    bool made;
} fibers[MOST_THREADS];

jmp_buf scheduler;
void (*kernel)(const void*);
const void* argument;
struct Extent {
    unsigned long start, end, bytes_read;
}* extents;
Error error;

// Two sets in turn, so that no thread overwrites a word that another has yet to read.
unsigned long long words[2][32];

// Unlike swapcontext, these jumps make no system call.
void stop(Stop where) {
    Fiber& fiber = fibers[threadIdx.x];
    fiber.stop = where;
    if (!_setjmp(fiber.resume)) _longjmp(scheduler, 1);
}

void run_kernels() {
    for (;;) {
        kernel(argument);
        stop(FINISHED);
    }
}

__attribute__((noinline)) void resume(unsigned thread) {
    threadIdx.x = thread;
    if (_setjmp(scheduler)) return;
    if (fibers[thread].made) _longjmp(fibers[thread].resume, 1);
    fibers[thread].made = true;
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = malloc(STACK_BYTES);
    context.uc_stack.ss_size = STACK_BYTES;
    makecontext(&context, run_kernels, 0);
    setcontext(&context);
}

unsigned nth(unsigned n, unsigned count, bool backwards) { return backwards ? count - 1 - n : n; }

Stop run_warp(unsigned first, bool backwards) {
    do {
        for (unsigned lane = 0; lane < 32; ++lane) resume(first + nth(lane, 32, backwards));
        for (unsigned lane = 1; lane < 32; ++lane) {
            if (fibers[first + lane].stop != fibers[first].stop) error = WARP_PARTED;
        }
    } while (!error && fibers[first].stop == AT_WARP);
    return fibers[first].stop;
}

void run_block(bool backwards) {
    const unsigned warps = blockDim.x / 32;
    for (unsigned waiting = warps; waiting && !error;) {
        waiting = 0;
        for (unsigned warp = 0; warp < warps && !error; ++warp) {
            waiting += run_warp(32 * nth(warp, warps, backwards), backwards) == AT_BLOCK;
        }
        if (waiting % warps && !error) error = BLOCK_PARTED;
    }
}

}  // namespace

extern "C" {

void __syncthreads() { stop(AT_BLOCK); }

const unsigned long long* exchange(unsigned mask, unsigned long long word) {
    if (mask != ~0u) error = WARP_PARTED;
    unsigned long long* const set = words[fibers[threadIdx.x].exchanges++ % 2];
    set[threadIdx.x % 32] = word;
    stop(AT_WARP);
    return set;
}

void check_address(const void* pointer, unsigned long size) {
    const unsigned long address = (unsigned long)pointer;
    for (Extent* array = extents; array->end && address % size == 0; ++array) {
        if (array->start <= address && address + size <= array->end) {
            array->bytes_read += size;
            return;
        }
    }
    error = BAD_ADDRESS;
    stop(FINISHED);
}

// Kernels are built with the sanitiser that calls these. A GPU's compiler assumes no overflow.
void __ubsan_handle_add_overflow() { error = OVERFLOWED; }
void __ubsan_handle_sub_overflow() { error = OVERFLOWED; }
void __ubsan_handle_mul_overflow() { error = OVERFLOWED; }
void __ubsan_handle_negate_overflow() { error = OVERFLOWED; }
void __ubsan_handle_divrem_overflow() { error = OVERFLOWED; }

float from_float16(unsigned short bits) {
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    const double size = exponent == 31 ? (fraction ? NAN : INFINITY)
                        : exponent     ? ldexp(1024 + fraction, exponent - 25)
                                       : ldexp(fraction, -24);
    return bits >> 15 ? -size : size;
}

// An empty extent ends the list of arrays.
int launch(void (*entry)(const void*), const void* packed, Extent* arrays,
           unsigned across, unsigned down, unsigned threads, bool backwards) {
    kernel = entry, argument = packed, extents = arrays, error = NONE;
    gridDim = {across, down}, blockDim = {threads, 1};
    for (unsigned n = 0; n < across * down && !error; ++n) {
        const unsigned block = nth(n, across * down, backwards);
        blockIdx = {block % across, block / across};
        run_block(backwards);
    }
    if (error) {
        for (Fiber& fiber : fibers) fiber = {};  // They stopped in the middle of the kernel.
    }
    return error;
}
}
