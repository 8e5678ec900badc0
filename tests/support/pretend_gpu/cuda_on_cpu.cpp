// Runs the CUDA kernels on the CPU: each lane is a coroutine, and a shuffle lets every other lane catch up.
#include <math.h>
#include <ucontext.h>

#include <algorithm>
#include <functional>

using std::max;
using std::min;
#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(threads)

static struct { unsigned x, y, z; } threadIdx, blockIdx, blockDim;
static ucontext_t host, lanes[32];
static float exchange[2][32];
static int shuffles[32];
static std::function<void()> body;

static float rsqrtf(float value) { return 1 / sqrtf(value); }

static float __shfl_sync(unsigned, float value, int from) {
    const int lane = threadIdx.x, turn = shuffles[lane]++ % 2;
    exchange[turn][lane] = value;
    swapcontext(&lanes[lane], &host);
    return exchange[turn][from];
}

#include "kernels.cu"

extern "C" void launch_mirror_rims(int blocks, int threads, float* state, const long long* rims, long long count) {
    blockDim.x = threads;
    for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x)
        for (threadIdx.x = 0; threadIdx.x < threads; ++threadIdx.x) mirror_rims(state, rims, count);
}

extern "C" void launch_eed_step(int blocks, int, const float* source, float* target, const Strip* strips,
                                const float* tables, float inverse_kappa, float rate, float momentum) {
    static char stacks[32][1 << 16];
    static int running;
    body = [&] { eed_step(source, target, strips, tables, inverse_kappa, rate, momentum); };
    for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
        for (int lane = 0; lane < 32; ++lane) {
            getcontext(&lanes[lane]);
            lanes[lane].uc_stack = {stacks[lane], 0, sizeof stacks[lane]};
            lanes[lane].uc_link = &host;
            makecontext(&lanes[lane], [] { body(), --running; }, 0);
        }
        for (running = 32; running;)
            for (threadIdx.x = 0; threadIdx.x < 32; ++threadIdx.x) swapcontext(&host, &lanes[threadIdx.x]);
    }
}
