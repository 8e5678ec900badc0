// Runs a one-warp CUDA kernel on the CPU: each lane is a coroutine, and a shuffle lets every other lane catch up.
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

static struct { unsigned x, y, z; } threadIdx, blockIdx;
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

#include "eed.cu"

extern "C" void launch(int across, int down, int images, const float* source, float* target, const float* gaussian,
                       const float* gather, const float* spread, int height, int width, int strip, float inverse_kappa,
                       float rate, float momentum) {
    static char stacks[32][1 << 16];
    static int running;
    body = [&] { eed_step(source, target, gaussian, gather, spread, height, width, strip, inverse_kappa, rate, momentum); };
    for (int block = 0; block < across * down * images; ++block) {
        blockIdx = {unsigned(block % across), unsigned(block / across % down), unsigned(block / across / down)};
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
